"""Comparing models that were fitted to the same data."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.analyses.base import Result
from ogive.analyses.result import Fit, as_fit
from ogive.errors import EstimationError, InputError, listing
from ogive.inference.boundary import Boundary, boundary
from ogive.inference.indices import chisq_p
from ogive.inference.nesting import NotNested, null_point
from ogive.report.summary import MEASURE_NAMES
from ogive.report.table import (
    Alert,
    Block,
    Heading,
    Paragraph,
    PValue,
    Table,
    alerts_first,
    data_frame,
    p_phrase,
)

if TYPE_CHECKING:
    import pandas as pd

_SHOWN = ("n_parameters", "loglik", "deviance", "aic", "bic", "chisq", "df", "rmsea", "cfi")
_SLACK = 0.05
"""How far integration error may leave the larger model's log-likelihood below the smaller's."""


@dataclass(frozen=True)
class Step:
    """The test of one model against the next larger. Without nesting its numbers are None."""

    small: str
    large: str
    test: str
    statistic: float | None = None
    df: int | None = None
    p: float | None = None
    p_plain: float | None = None
    """From a chi-square with `df` degrees of freedom, whether or not on a boundary."""
    note: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Models from the fewest parameters to the most, each tested against the next.

    `test`, `statistic`, `df`, `p` and `p_plain` belong to the last step.
    """

    measures: Mapping[str, Mapping[str, float]]
    steps: tuple[Step, ...]

    test = property(lambda self: self.steps[-1].test)
    statistic = property(lambda self: self.steps[-1].statistic)
    df = property(lambda self: self.steps[-1].df)
    p = property(lambda self: self.steps[-1].p)
    p_plain = property(lambda self: self.steps[-1].p_plain)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each model, with its test against the one above."""
        models = self.measures.values()
        columns: dict[str, list] = {"model": list(self.measures)}
        columns |= {key: [each.get(key) for each in models] for key in self._keys}
        for key in ("test", "statistic", "df", "p", "p_plain"):
            name = "test_df" if key == "df" else key
            columns[name] = [None, *(getattr(step, key) for step in self.steps)]
        return data_frame(columns)

    def blocks(self) -> list[Block]:
        names = {"chisq": "Chi-square", "df": "df"} | MEASURE_NAMES
        rows = ((name, *map(each.get, self._keys)) for name, each in self.measures.items())
        blocks: list[Block] = [
            Heading("Model comparison", 1),
            Table.of(("", *(names[key] for key in self._keys)), rows),
        ]
        for step in self.steps:
            pair = f"{step.small} against {step.large}"
            if step.p is None or step.p_plain is None:
                blocks.append(Alert(f"There is no test of {pair}. {step.note}"))
                continue
            line = (step.test, step.statistic, step.df, PValue(step.p), PValue(step.p_plain))
            width = 4 + (step.p != step.p_plain)
            columns = ("Test", "Chi-square", "df", "p", "Plain p")[:width]
            verdict = "fits better" if step.p < 0.05 else "does not fit significantly better"
            blocks += [
                Heading(pair),
                Table.of(columns, [line[:width]], note=step.note),
                Paragraph(f"The larger model, {step.large}, {verdict} ({p_phrase(step.p)})."),
            ]
        return alerts_first(blocks)

    def headline(self) -> dict[str, Any]:
        return {"models": self.measures, "tests": [vars(step) for step in self.steps]}

    def __repr__(self) -> str:
        return str(self.summary())

    @property
    def _keys(self) -> list[str]:
        return [key for key in _SHOWN if any(key in each for each in self.measures.values())]


def compare(*fits: Fit, bootstrap: int = 0, seed: int = 0, **named: Fit) -> Comparison:
    """Test nested models against each other, in any order. Keywords give them names.

    The data must be the same. Models that are not nested get their fit measures and no test.
    `bootstrap` is a number of parametric-bootstrap samples to take the p-values from.
    """
    titled = [(getattr(as_fit(fit), "title", ""), fit) for fit in fits]
    return compare_named([*titled, *named.items()], bootstrap, seed)


def compare_named(
    models: Collection[tuple[str, Any]], bootstrap: int = 0, seed: int = 0
) -> Comparison:
    """`compare` for names that are not keywords, such as those of files."""
    names, given = [name for name, _ in models], [as_fit(fit) for _, fit in models]
    for each in given:
        if not isinstance(each, Fit):
            raise InputError(
                f"compare takes fitted models, not a {type(each).__name__}. Give each fit as its "
                "own argument, and read a saved one with ogive.load."
            )
    if len(given) < 2:
        raise InputError("compare needs at least two fitted models, as in compare(small, large).")
    names = [
        name if name and len(name) <= 40 and names.count(name) == 1 else f"Model {k + 1}"
        for k, name in enumerate(names)
    ]
    ranked = sorted(zip(names, given, strict=True), key=lambda each: each[1].n_parameters)
    steps = tuple(_step(*small, *large, bootstrap, seed) for small, large in pairwise(ranked))
    return Comparison({name: fit.measures for name, fit in ranked}, steps)


def _step(first: str, small: Fit, second: str, large: Fit, bootstrap: int, seed: int) -> Step:
    _check_comparable(f"{first} and {second}", small, large)
    advice = "" if small.options.least_squares else " Prefer the one with the lower AIC or BIC."
    try:
        point = null_point(small, large)
    except NotNested as reason:
        return Step(first, second, "none", note=f"They are not nested: {reason}.{advice}")
    if small.n_parameters == large.n_parameters:
        return Step(first, second, "none", note="They are the same model, written in two ways.")
    if small.options.least_squares:
        from ogive.inference.least_squares import difference_test

        statistic, df = difference_test(
            small, large, small.difference_basis, large.difference_basis
        )[:2]
        test, note = f"corrected difference test ({small.options.estimator})", ""
    else:
        df = large.n_parameters - small.n_parameters
        statistic, test, note = _likelihood_ratio(small, large, second)
    p = plain = chisq_p(statistic, df)
    if bootstrap:
        from ogive.analyses.bootstrap_tests import bootstrap_compare

        drawn = bootstrap_compare(small, large, bootstrap, seed=seed)
        p, test, note = drawn.p, "parametric bootstrap", drawn.note
    elif edge := boundary(small, large, point):
        p = sum(weight * chisq_p(statistic, df - k) for k, weight in enumerate(edge.weights))
        test, note = f"{test}, chi-bar-square", f"{_boundary_note(edge, df)} {note}".strip()
    return Step(first, second, test, float(statistic), int(df), min(p, 1.0), plain, note)


def _check_comparable(pair: str, small: Fit, large: Fit) -> None:
    ours, theirs = small.fingerprint, large.fingerprint
    if small.facts.people != large.facts.people:
        raise InputError(
            f"{pair} were fitted to different data: {small.n_observations} and "
            f"{large.n_observations} people. A covariate with missing values drops people from "
            "one model only; fit both to the same rows."
        )
    if ours.answers != theirs.answers or (
        len(small.model.categorical) * len(large.model.continuous)
        != len(large.model.categorical) * len(small.model.continuous)
    ):
        raise InputError(
            f"{pair} were fitted to different data: their outcomes or weights differ. Fit both to "
            "the same outcomes, coded alike."
        )
    if small.options.estimator != large.options.estimator or ours.design != theirs.design:
        raise InputError(
            f"{pair} differ in their estimator ({small.options.estimator} and "
            f"{large.options.estimator}), clusters or strata. Fit both in the same way."
        )
    classes = [
        sorted(f.fingerprint.groups) if f.model.known_classes else [] for f in (small, large)
    ]
    if classes[0] != classes[1]:
        raise InputError(
            f"{pair} have different known classes, whose proportions are part of the likelihood. "
            "Give both the same classes."
        )


def _likelihood_ratio(small: Fit, large: Fit, name: str) -> tuple[float, str, str]:
    gain = large.value - small.value
    error = sum(fit.integration.error for fit in (small, large) if fit.integration)
    if gain < -_SLACK - 2 * error:
        if small.options.allow_improper and not large.options.allow_improper:
            raise InputError("Only the smaller model may be improper. Give both the same bounds.")
        raise EstimationError(
            f"{name} contains the smaller model but fits worse, so it stopped at a local maximum. "
            "Fit it again with the smaller model's estimates as starting values."
        )
    statistic = 2 * max(gain, 0.0)
    if large.scaling is None:
        return statistic, "likelihood-ratio test", ""
    traces = np.array([(fit.scaling or 0.0) * fit.n_parameters for fit in (small, large)])
    scaling = float(traces[1] - traces[0]) / (large.n_parameters - small.n_parameters)
    note = f"The deviance difference, {statistic:.3f}, is divided by the MLR correction"
    if scaling <= 0:
        scaling = large.scaling
        note += " of the larger model, because that of the difference is negative"
    return statistic / scaling, "scaled likelihood-ratio test", f"{note}, {scaling:.3f}."


def _boundary_note(edge: Boundary, df: int) -> str:
    mixture = " + ".join(
        f"{weight:.2g} chi-square({df - k})"
        for k, weight in reversed(list(enumerate(edge.weights)))
    )
    verdict = ", which here gives an upper bound" * (not edge.exact) + ". The plain p is too large"
    if edge.idle:
        verdict = (
            f". That is only rough, because the smaller model leaves {listing(edge.idle)} "
            "undefined. For a p that holds, use bootstrap=1000"
        )
    return (
        f"The smaller model lies on the boundary of the larger: {'; '.join(edge.held)}. So p comes "
        f"from {mixture}{verdict}."
    )
