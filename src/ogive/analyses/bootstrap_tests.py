"""Tests whose null distribution is simulated from the fitted model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ogive.analyses.base import Result
from ogive.analyses.compare import compare
from ogive.analyses.replication import Failures, Running, failure_blocks, replicate
from ogive.analyses.result import Fit, as_fit, estimate
from ogive.analyses.simulate_population import Population, bare
from ogive.data.sample import Sample
from ogive.errors import EstimationError, InputError
from ogive.estimation.likelihood import Likelihood
from ogive.estimation.objective import refine_fully
from ogive.estimation.solve import solve
from ogive.inference.nesting import null_point
from ogive.model.simulation_design import with_theta
from ogive.model.table import Model
from ogive.numerics.arrays import FloatArray
from ogive.report.table import Block, Heading, PValue, Table, alerts_first, data_frame

if TYPE_CHECKING:
    import pandas as pd

_FIT_TESTS = {
    "chisq": ("Chi-square test of fit", "p"),
    "lr_chisq": ("Likelihood ratio, response table", "lr_p"),
    "pearson_chisq": ("Pearson, response table", "pearson_p"),
    "pairs": ("Pearson, two-way tables", ""),
}
_MOST_PAIR_CELLS = 20_000
_SLACK = 0.05


@dataclass(frozen=True, eq=False)
class Statistic:
    name: str
    observed: float
    simulated: FloatArray
    p_asymptotic: float | None

    @property
    def p(self) -> float:
        """The data count as one more sample, so it is never zero. Near-ties count against them."""
        beyond = np.count_nonzero(self.simulated >= self.observed - 1e-4)
        return (1 + int(beyond)) / (1 + len(self.simulated))

    @property
    def p_error(self) -> float:
        """The Monte Carlo standard error of `p`."""
        return float(np.sqrt(self.p * (1 - self.p) / len(self.simulated)))


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapTest(Result):
    """`statistic` and `p` belong to the first of the statistics."""

    title: str
    statistics: tuple[Statistic, ...]
    failures: Failures
    remark: str = ""

    statistic = property(lambda self: self.statistics[0].observed)
    p = property(lambda self: self.statistics[0].p)

    @property
    def table(self) -> pd.DataFrame:
        rows = self.headline()["tests"]
        return data_frame({key: [row[key] for row in rows] for key in rows[0]})

    @property
    def note(self) -> str:
        first, failed = self.statistics[0], sum(count for _, count in self.failures)
        text = (
            f"p comes from {len(first.simulated):,} samples simulated under the hypothesis, with "
            f"a Monte Carlo error of {first.p_error:.3f}; {failed:,} more could not be fitted."
        )
        if len(first.simulated) < 20:
            text += " With under 20 samples p cannot fall below 0.05: draw more."
        return f"{text} {self.remark}".strip()

    def blocks(self) -> list[Block]:
        columns = ("Test", "Statistic", "Simulated mean", "p", "Monte Carlo error", "Asymptotic p")
        rows = [
            (s.name, s.observed, s.simulated.mean(), PValue(s.p), s.p_error, PValue(plain))
            for s in self.statistics
            for plain in [np.nan if s.p_asymptotic is None else s.p_asymptotic]
        ]
        total = len(self.statistics[0].simulated) + sum(count for _, count in self.failures)
        table = Table.of(columns, rows, note=self.note)
        return alerts_first([Heading(self.title, 1), table, *failure_blocks(self.failures, total)])

    def headline(self) -> dict[str, Any]:
        keys = ("p", "p_error", "p_asymptotic")
        return {
            "tests": [
                {
                    "test": each.name,
                    "statistic": each.observed,
                    **{k: getattr(each, k) for k in keys},
                }
                for each in self.statistics
            ]
        }

    def __repr__(self) -> str:
        return str(self.summary())


def bootstrap_compare(
    small: Fit, large: Fit, replications: int = 1000, **running: Unpack[Running]
) -> BootstrapTest:
    """Test two nested models by fitting both to samples drawn from the smaller one."""
    asymptotic = compare(small, large)
    if asymptotic.p is None:
        raise InputError(f"There is no test of these models. {asymptotic.steps[0].note}")
    small, large = sorted(map(as_fit, (small, large)), key=lambda fit: fit.n_parameters)
    null, theirs = _null_population(small), _null_population(large).people
    if small.fingerprint.order != large.fingerprint.order or theirs is None:
        raise InputError("The two fits have their people in different orders. Sort them alike.")
    ours, marks = small.fingerprint.columns, large.fingerprint.columns
    alike = {ours[name]: name for name in small.model.outcomes}
    names = {n: n if ours.get(n) == marks[n] else alike[marks[n]] for n in large.model.outcomes}
    model = with_theta(large.model, null_point(small, large))
    (runs,) = replicate([_Difference(null, model, theirs, names)], replications, running)
    runs.require_some()
    name = (
        "Difference in the fit function" if small.options.least_squares else "Deviance difference"
    )
    observed = 2 * max(large.value - small.value, 0.0)
    statistic = Statistic(name, observed, runs.values["statistic"][:, 0], asymptotic.p)
    return BootstrapTest("Parametric-bootstrap comparison", (statistic,), runs.failures)


def bootstrap_fit_test(
    fit: Fit, replications: int = 1000, **running: Unpack[Running]
) -> BootstrapTest:
    """Test a model's fit where the chi-square distribution fails, as in a sparse response table."""
    if not isinstance(fit := as_fit(fit), Fit):
        raise InputError(f"The test takes a fitted model, not a {type(fit).__name__}.")
    null = _null_population(fit)
    if not (observed := _fit_statistics(fit)):
        raise InputError(
            "This model has no test of fit: under ML, a response table needs categorical outcomes "
            "alone, with no covariates or individual times. Use estimator='WLSMV', or compare it "
            "with a larger model."
        )
    (runs,) = replicate([_Refit(null, tuple(observed))], replications, running)
    runs.require_some()
    statistics = tuple(
        Statistic(_FIT_TESTS[key][0], value, simulated, fit.measures.get(_FIT_TESTS[key][1]))
        for (key, value), simulated in zip(observed.items(), runs.values["fit"].T, strict=True)
    )
    remark = ""
    if "pairs" in observed and np.isnan(fit.data("Testing").matrix(fit.model.outcomes)).any():
        remark = "The two-way tables also misfit when dropout depends on earlier answers."
    return BootstrapTest("Parametric-bootstrap test of fit", statistics, runs.failures, remark)


def _null_population(fit: Fit) -> Population:
    sample = fit.data("The parametric bootstrap")
    if sample.cluster is not None or sample.weights is not None:
        raise InputError(
            "The parametric bootstrap draws independent people, so it cannot allow for clusters, "
            "strata or weights. Use compare() without it, or fit.bootstrap() for intervals."
        )
    return Population.of(fit)


@dataclass(frozen=True, eq=False)
class _Difference:
    null: Population
    model: Model
    """The larger one, stating the values that make it the smaller."""
    people: Sample
    names: dict[str, str]
    """The smaller model's name for each outcome."""

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        options, sample = self.null.options, self.null.draw(rng)
        answers = {name: sample.columns[own] for name, own in self.names.items()}
        same = replace(self.people, columns={**self.people.columns, **answers})
        small, large = solve(self.null.model, sample, options), solve(self.model, same, options)
        if large.value < small.value - _SLACK:
            raise EstimationError("The larger model stopped at a local maximum.")
        return {"statistic": [2 * max(large.value - small.value, 0.0)]}


@dataclass(frozen=True, eq=False)
class _Refit:
    null: Population
    keys: tuple[str, ...]

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        fit = estimate(self.null.model, self.null.draw(rng), self.null.options)
        found = _fit_statistics(fit)
        if not found.keys() >= set(self.keys):
            raise EstimationError(" ".join(fit.assessment.gaps))
        return {"fit": [found[key] for key in self.keys]}


def _fit_statistics(fit: Fit) -> dict[str, float]:
    measures, model = fit.measures, fit.model
    if 0 in (measures.get("df"), measures.get("table_df")):
        raise InputError("The model has no degrees of freedom, so its fit cannot be tested.")
    found = {key: measures[key] for key in _FIT_TESTS if key in measures}
    if not (fit.options.least_squares or model.continuous or model.person_columns):
        sizes = fit.system.threshold_totals + 1
        cells = (sizes.sum() ** 2 - sizes @ sizes) // 2
        if 0 < cells <= _MOST_PAIR_CELLS and len(fit.system.predictors) == 1:
            found["pairs"] = _pairs_statistic(fit)
    return found


def _pairs_statistic(fit: Fit) -> float:
    """Pearson's statistic summed over the two-way tables, which are seldom sparse."""
    model, sample = fit.model, bare(fit.data("Testing"))
    sizes, answers = fit.system.threshold_totals + 1, sample.matrix(model.categorical)
    pairs = list(combinations(range(len(sizes)), 2))
    cells = np.array([(i, j, *c) for i, j in pairs for c in product(*map(range, sizes[[i, j]]))])
    table = np.full((len(cells), len(sizes)), np.nan)
    np.put_along_axis(table, cells[:, :2], cells[:, 2:], 1)
    groups = len(model.groups)
    group = np.repeat(np.arange(groups), len(cells))
    columns = dict(zip(model.categorical, np.tile(table.T, groups), strict=True))
    likelihood = Likelihood(model, Sample(columns, group, group, sample.categories), fit.options)
    refine_fully(likelihood, fit.theta)
    chances, total, start = np.exp(likelihood.row_logliks(fit.theta)), 0.0, 0
    for k, (i, j) in product(range(groups), pairs):
        code = answers[:, i] * sizes[j] + answers[:, j]
        seen = (sample.group == k) & ~np.isnan(code)
        counts = np.bincount(
            code[seen].astype(np.intp), sample.row_weights[seen], sizes[i] * sizes[j]
        )
        expected = np.maximum(counts.sum() * chances[start : start + len(counts)], 1e-12)
        total, start = total + ((counts - expected) ** 2 / expected).sum(), start + len(counts)
    return float(total)
