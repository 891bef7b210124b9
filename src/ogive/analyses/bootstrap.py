"""Standard errors and intervals from resampling people or clusters."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import compress
from operator import add
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from scipy.special import ndtr, ndtri

from ogive.analyses.arguments import choice
from ogive.analyses.replication import Failures, Running, failure_blocks, replicate
from ogive.analyses.result import Fit, as_fit
from ogive.analyses.simulate_population import bare, whole_frequencies
from ogive.data.sample import Sample
from ogive.errors import InputError
from ogive.estimation.solve import solve
from ogive.inference.estimated import Estimated
from ogive.inference.estimates import Estimates, estimates
from ogive.model.options import Options
from ogive.model.simulation_design import with_theta
from ogive.model.table import Model
from ogive.numerics.arrays import FloatArray, IntArray
from ogive.report.summary_estimates import in_groups
from ogive.report.table import Alert, Block, Heading, Paragraph, Table, alerts_first

if TYPE_CHECKING:
    import pandas as pd

INTERVALS = ("percentile", "bias-corrected", "symmetric")
_ENOUGH = 500


def bootstrap(
    fit: Fit, replications: int = 1000, *, interval: str = "percentile", **running: Unpack[Running]
) -> BootstrapFit:
    """The fit with bootstrap standard errors and intervals, in its tables and predictions.

    People are resampled within their groups, or clusters within their strata if the fit has
    them. `interval` is "percentile", "bias-corrected", or "symmetric" about the estimate.
    `seed`, `workers`, `client` and `checkpoint` say how the replications run.
    """
    if not isinstance(fit := as_fit(fit), Fit):
        raise InputError(f"bootstrap takes a fitted model, not a {type(fit).__name__}.")
    interval = choice(interval, INTERVALS, "interval")
    if not len(fit.theta):
        raise InputError("The model has no free parameters, so there is nothing to bootstrap.")
    sample = bare(fit.data("The bootstrap"))
    whole_frequencies(sample)
    task = _Resampling(with_theta(fit.model, fit.theta), sample, fit.options)
    (runs,) = replicate([task], replications, running)
    runs.require_some()
    thetas = runs.values["theta"]
    kept = {each.name: getattr(fit, each.name) for each in fields(Fit)}
    kept["covariance"] = np.atleast_2d(np.cov(thetas.T))
    return BootstrapFit(
        **kept,
        interval=interval,
        thetas=thetas,
        rows=runs.values["rows"],
        on_boundary=int(runs.values["bounded"].sum()),
        failures=runs.failures,
    )


def limits(
    draws: FloatArray, estimate: FloatArray, level: float, corrected: bool
) -> tuple[FloatArray, FloatArray]:
    """Percentiles of each column; `corrected` moves them for median bias (Efron, 1981)."""
    count = len(draws)
    tails = np.array([[0.5 - level / 2], [0.5 + level / 2]]) * np.ones(draws.shape[1])
    if corrected:
        tied = np.abs(draws - estimate) <= 1e-7 * draws.std(0)
        below = ((draws < estimate) & ~tied).mean(0) + tied.mean(0) / 2
        # An estimate on its bound has no draws beyond it, which is not bias.
        bias = np.where(
            tied.mean(0) > 0.05, 0.0, ndtri(np.clip(below, 0.5 / count, 1 - 0.5 / count))
        )
        tails = ndtr(2 * bias + ndtri(tails))
    found = [np.quantile(d, p, method="weibull") for d, p in zip(draws.T, tails.T, strict=True)]
    lower, upper = np.array(found).T
    return lower, upper


@dataclass(frozen=True, eq=False)
class _ResampledEstimates(Estimates):
    draws: FloatArray
    method: str

    def interval(self, level: float = 0.95) -> tuple[FloatArray, FloatArray]:
        lower, upper = super().interval(level)
        if self.method != "symmetric" and (shown := self.draws.std(0) > 0).any():
            shown &= self.free
            corrected = self.method == "bias-corrected"
            found = limits(self.draws[:, shown], self.estimate[shown], level, corrected)
            lower[shown], upper[shown] = found
        return lower, upper


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BootstrapFit(Fit):
    """A fit whose covariance matrix, standard errors and intervals come from resamples."""

    interval: str
    thetas: FloatArray
    """The free parameters in each resample that could be fitted."""
    rows: FloatArray
    """Likewise for every row of `parameters`."""
    on_boundary: int
    failures: Failures

    @property
    def draws(self) -> pd.DataFrame:
        """The free parameters in each resample, for intervals of any function of them."""
        import pandas as pd

        return pd.DataFrame(self.thetas, columns=self.system.parameters.names)

    @property
    def error_source(self) -> str:
        return f"from {len(self.thetas):,} bootstrap resamples"

    @cached_property
    def estimates(self) -> Estimates:
        plain = estimates(self)
        spread = self.rows.std(0, ddof=1)
        varies = spread > 1e-9 * np.abs(plain.estimate)
        se = np.where(plain.free & ~plain.at_bound & varies, spread, np.nan)
        floored = plain.floored & (self.interval != "symmetric")
        parts: dict[str, Any] = vars(plain) | {"se": se, "floored": floored}
        return _ResampledEstimates(**parts, draws=self.rows, method=self.interval)

    def predict(self, **options: Any) -> pd.DataFrame:
        """As for any fit, with the prediction repeated in every resample."""
        from ogive.inference.predict import predict

        table = super().predict(**options)
        names = ["estimate", "person"]
        repeats = np.array([predict(f, self.profile, **options)[names] for f in self._resamples()])
        table["se"] = repeats[..., 0].std(0, ddof=1)
        if self.interval != "symmetric":
            level, corrected = options.get("level", 0.95), self.interval == "bias-corrected"
            for k, prefix in enumerate(("", "person_")):
                found = limits(repeats[..., k], table[names[k]].to_numpy(), level, corrected)
                table[f"{prefix}lower"], table[f"{prefix}upper"] = found
        return table

    def blocks(self) -> list[Block]:
        count, facts = len(self.thetas), self.facts
        units = "clusters" if facts.clusters else "people"
        within = " within strata" if facts.strata else ""
        text = f"{count:,} resamples of {units}{within} give {self.interval} intervals."
        blocks: list[Block] = [Heading("Bootstrap"), Paragraph(text)]
        if self.on_boundary:
            blocks.append(
                Paragraph(
                    f"{self.on_boundary:,} of them ended on a boundary, and are kept. Percentile "
                    "intervals stay within the bounds, but they do not test whether a variance is "
                    "zero: use compare(small, large, bootstrap=1000) for that."
                )
            )
        if (rows := self.estimates).at_bound.any() and self.interval != "symmetric":
            names = map(" ".join, zip(rows.lhs, rows.op, rows.rhs, strict=True))
            groups = (in_groups(self.model, [group]) for group in rows.group)
            lines = zip(map(add, names, groups), rows.estimate, *rows.interval(), strict=True)
            columns = ("At a bound", "Estimate", "Lower", "Upper")
            blocks.append(Table.of(columns, compress(lines, rows.at_bound)))
        if count < _ENOUGH and self.interval != "symmetric":
            blocks.append(Alert(f"Intervals from {count} resamples are rough. Use 1,000 or more."))
        total = count + sum(failed for _, failed in self.failures)
        return alerts_first([*super().blocks(), *blocks, *failure_blocks(self.failures, total)])

    def headline(self) -> dict[str, Any]:
        failed = sum(count for _, count in self.failures)
        about = {"resamples": len(self.thetas), "failed": failed, "interval": self.interval}
        return super().headline() | {"bootstrap": about}

    def _resamples(self) -> Iterator[Fit]:
        for theta in self.thetas:
            moved = replace(self, theta=theta)
            vars(moved).update(system=self.system, facts=self.facts)
            yield moved


@dataclass(frozen=True, eq=False)
class _Resampling:
    model: Model
    sample: Sample
    options: Options

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        sample = resample(self.sample, rng)
        solution = solve(self.model, sample, self.options)
        fit = Estimated(
            model=self.model,
            options=self.options,
            theta=solution.theta,
            covariance=np.zeros((len(solution.theta),) * 2),
            value=solution.value,
            n_parameters=solution.n_parameters,
            sample=sample,
            solution=solution,
        )
        rows = estimates(fit).estimate
        return {"theta": fit.theta, "rows": rows, "bounded": [len(solution.bounds) > 0]}


def resample(sample: Sample, rng: np.random.Generator) -> Sample:
    if sample.cluster is not None:
        return _resample_clusters(sample, sample.cluster, rng)
    counts = whole_frequencies(sample)
    for group in np.unique(sample.group):
        own = counts[members := sample.group == group]
        counts[members] = rng.multinomial(own.sum(), own / own.sum())
    if sample.frequencies is None:
        return _rescaled(sample.take(np.repeat(np.arange(len(sample)), counts)), 1.0)
    return _rescaled(replace(sample, frequencies=counts.astype(float)).take(counts > 0), 1.0)


def _resample_clusters(sample: Sample, cluster: IntArray, rng: np.random.Generator) -> Sample:
    """Draw one cluster fewer than each stratum has, and weight them up (Rao and Wu, 1988).

    Drawing all would halve the variance of a stratum with two. A lone cluster is doubled or
    left out, which is as conservative as the sandwich estimator is with it.
    """
    order = np.argsort(cluster, kind="stable")
    _, first, sizes = np.unique(cluster[order], return_index=True, return_counts=True)
    stratum = (
        np.zeros(len(first), np.intp) if sample.strata is None else sample.strata[order[first]]
    )
    totals = np.bincount(stratum) if sample.stratum_clusters is None else sample.stratum_clusters
    chosen = []
    for code in np.unique(stratum):
        members, total = np.flatnonzero(stratum == code), max(totals[code], 2)
        picks = rng.integers(total, size=total - 1)
        chosen.append(members[picks[picks < len(members)]])  # The rest hold nobody in the sample.
    drawn = np.concatenate(chosen)
    if not len(drawn):
        raise InputError("The resample holds nobody.")
    copy = np.repeat(np.arange(len(drawn)), sizes[drawn])
    within = np.arange(len(copy)) - (np.cumsum(sizes[drawn]) - sizes[drawn])[copy]
    taken = replace(sample.take(order[first[drawn][copy] + within]), cluster=copy)
    total = np.maximum(totals, 2)[stratum[drawn][copy]]
    return _rescaled(taken, total / (total - 1))


def _rescaled(sample: Sample, factor: FloatArray | float) -> Sample:
    if sample.weights is None and np.ptp(factor) == 0:
        return sample
    weights = factor * (np.ones(len(sample)) if sample.weights is None else sample.weights)
    return replace(sample, weights=weights / np.average(weights, weights=sample.frequencies))
