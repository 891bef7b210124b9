"""Checks against a larger model: a more flexible curve, and same-wave residual correlations."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ogive.analyses.checks_larger import Finding, assess_pairs, assess_rows
from ogive.analyses.result import Fit
from ogive.errors import OgiveError, listing
from ogive.inference.predict_profile import occasion_times, presence
from ogive.model.curve import Curve, Shape, same_waves, spline_knots
from ogive.model.table import Model, Parameter
from ogive.numerics import jet
from ogive.numerics.arrays import FloatArray
from ogive.report.table import Alert, Block, Paragraph

ALPHA = 0.05
MOST_FREE_WAVES = 8
"""With more distinct times than this, the flexible curve is a spline."""
SPLINE_KNOTS = 3
_FAILURES = (OgiveError, np.linalg.LinAlgError)


def shape_check(fit: Fit, curve: Curve) -> list[Block]:
    """Test the mean curve against one with a level for each wave, or against a spline."""
    what = f"shape of {curve.name}"
    rows, columns, rival = _flexible_rows(fit, curve)
    if not rows:
        return [Paragraph(f"There is no test of the {what}: its mean is free at each wave.")]
    try:
        found = assess_rows(fit, rows, list(dict.fromkeys(row.lhs for row in rows)), columns)
    except _FAILURES as error:
        return [_not_fitted(f"the {what}", error)]
    result = f"against {rival}, {found}"
    return _verdict(
        found,
        f"The data do not contradict the {what} ({result}).",
        f"The {what} does not fit ({result}). Slopes and covariate effects can mislead: compare "
        "the expected with the observed values, and try a more flexible shape.",
    )


def same_wave_check(fit: Fit, one: Curve, other: Curve) -> list[Block]:
    """Test one covariance between the two processes' residuals at the same wave."""
    model, pairs = fit.model, same_waves(one, other)
    stated = {frozenset((row.lhs, row.rhs)) for row in model.parameters if row.op == "~~"}
    if not stated.isdisjoint(map(frozenset, pairs)):
        return []
    what = f"a same-wave residual correlation between {one.name} and {other.name}"
    sample = fit.data("Checking")
    seen = {
        name: rows
        for curve in (one, other)
        for name, rows in zip(curve.outcomes, presence(model, curve, sample), strict=True)
    }
    if not (pairs := [pair for pair in pairs if (seen[pair[0]] & seen[pair[1]]).any()]):
        return [Paragraph(f"There is no test of {what}: nobody has both at one wave.")]
    if len(set(pairs[0]) & set(model.categorical)) == 1 and not fit.options.least_squares:
        why = "ML cannot fit one between a continuous and a categorical outcome, but WLSMV can"
        return [Paragraph(f"There is no test of {what}: {why}.")]
    rows = [
        Parameter(first, "~~", second, group, value=0.0, label="same wave")
        for group in range(len(model.groups))
        for first, second in pairs
    ]
    by_score = bool(fit.integration and fit.solution) and set(pairs[0]) <= set(model.categorical)
    try:
        found = assess_pairs(fit, pairs) if by_score else assess_rows(fit, rows)
    except _FAILURES as error:
        return [_not_fitted(what, error)]
    result = f"{'positive' if found.estimates[0] > 0 else 'negative'}; {found}"
    if not one.waves:
        result = f"pairing {listing(map(' with '.join, pairs), 3)}: {result}"
    needs = " It needs the probit link." if by_score and model.link == "logit" else ""
    if len(model.curves) > 2 and model.categorical and not fit.options.least_squares:
        needs = " With more than two processes and categorical outcomes, that option needs WLSMV."
    return _verdict(
        found,
        f"The data do not call for {what} ({result}).",
        f"The model needs {what} ({result}). Leaving it out distorts the correlations between "
        "their growth factors. Add residual_correlations='same-wave', or in an Mplus input a "
        f"PWITH statement.{needs}",
    )


def _verdict(found: Finding, sound: str, faulty: str) -> list[Block]:
    return [Paragraph(sound) if found.test.p >= ALPHA else Alert(faulty)]


def _flexible_rows(fit: Fit, curve: Curve) -> tuple[list[Parameter], dict[str, FloatArray], str]:
    """Factors with a mean and no variance that bend the curve, their columns, and a name.

    Cohorts on one curve bend together, since each may span too little time to show a bend.
    """
    groups, together = range(len(fit.model.groups)), shares_means(fit.model, curve)
    rows, columns, rival = [], {}, "a free mean at each wave"
    for members in [groups] if together else [[group] for group in groups]:
        departures, spline = _departures(fit, curve, members)
        rival = "a spline" if spline else rival
        for group, bends in departures.items():
            for k, loadings in enumerate(bends):
                bend = f"{curve.name} bend {k + 1}"
                label = bend if together else None
                rows.append(Parameter(bend, "~1", "", group, value=0.0, label=label))
                for outcome, loading in zip(curve.outcomes, loadings, strict=True):
                    row = Parameter(bend, "=~", outcome, group, False, float(loading[0]))
                    if len(loading) > 1:
                        name = f"{bend} {outcome} {group}"
                        columns[name], row = loading, replace(row, value=None, column=name)
                    rows.append(row)
    return rows, columns, rival


def shares_means(model: Model, curve: Curve) -> bool:
    """Whether every group follows one mean curve, as cohorts do."""
    means = {
        (row.lhs, (row.label or f"group {row.group}") if row.free else row.value)
        for row in model.parameters
        if row.op == "~1" and row.lhs in curve.factors
    }
    return len(means) <= len(curve.factors)


def _departures(
    fit: Fit, curve: Curve, groups: Sequence[int]
) -> tuple[dict[int, FloatArray], bool]:
    """By group, loadings for what a flexible curve through them all has and this one lacks."""
    used, times, loadings = zip(*(_observations(fit, curve, g) for g in groups), strict=True)
    seen = np.concatenate(times)
    distinct = np.unique(seen)
    if not len(seen):
        return {}, False
    spline = len(distinct) > MOST_FREE_WAVES
    if spline:
        inner = spline_knots(seen, max(SPLINE_KNOTS, len(curve.factors) - 1))
        flexible = Shape("spline", (distinct[0], *inner, distinct[-1])).loadings(seen)
    else:
        flexible = (seen[:, None] == distinct).astype(float)
    free = _free_levels(fit, curve, dict(zip(groups, used, strict=True)))
    own, flexible = _span(np.hstack([np.concatenate(loadings), free])), _span(flexible)
    # Directions that the curve nearly has already would cost degrees of freedom for nothing.
    extra = _span(flexible - own @ (own.T @ flexible), least=0.2 if spline else 1e-6)
    parts = np.split(extra * np.sqrt(len(seen)), np.cumsum([len(each) for each in times])[:-1])
    departures = {}
    for group, mask, part in zip(groups, used, parts, strict=True):
        departures[group] = np.zeros((extra.shape[1], *mask.shape))
        departures[group][:, mask] = part.T
    return departures, spline


def _observations(fit: Fit, curve: Curve, group: int) -> tuple[np.ndarray, FloatArray, FloatArray]:
    """Which occasions a group has, by person if times are their own; their times and loadings."""
    model, sample = fit.model, fit.data("Checking the shape")
    times = occasion_times(model, curve, sample, group)
    used = presence(model, curve, sample) & (sample.group == group)
    used = used if times.shape[1] > 1 else used.any(1, keepdims=True)
    columns = sample.columns if times.shape[1] > 1 else _first_person(fit)
    loadings = fit.system.at(fit.theta, group, columns).block("path", curve.outcomes, curve.factors)
    present = np.broadcast_to(jet.value(loadings).swapaxes(0, 1), (*used.shape, len(curve.factors)))
    return used, times[used], present[used]


def _span(columns: FloatArray, least: float | None = None) -> FloatArray:
    """Orthonormal columns for the directions whose singular values are above `least`."""
    directions, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return directions[:, sizes > (least or 1e-10 * sizes.max(initial=0))]


def _free_levels(fit: Fit, curve: Curve, masks: dict[int, np.ndarray]) -> FloatArray:
    """By observation, what each estimated time score, intercept or first threshold moves."""
    place = {name: k for k, name in enumerate(curve.outcomes)}
    group_of = np.concatenate([np.full(mask.sum(), group) for group, mask in masks.items()])
    occasion = np.concatenate([mask.nonzero()[0] for mask in masks.values()])
    moved: dict[int, np.ndarray] = {}
    for row, position in zip(fit.model.parameters, fit.system.parameters.row_position, strict=True):
        score = row.op == "=~" and row.lhs in curve.factors
        name = row.rhs if score else row.lhs if row.op == "~1" or row.rhs == "t1" else None
        if position is not None and name in place:
            own = (group_of == row.group) & (occasion == place[name])
            moved[position] = own | moved.get(position, False)
    return np.array(list(moved.values()), float).reshape(-1, len(occasion)).T


def _first_person(fit: Fit) -> dict[str, FloatArray]:
    return {name: fit.data("Checking").columns[name][:1] for name in fit.model.person_columns}


def _not_fitted(what: str, error: Exception) -> Paragraph:
    """The rest of the error is advice about a model that the reader never asked for."""
    cause = re.split(r"[:;.] ", str(error))[0].rstrip(".")
    return Paragraph(f"The larger model for testing {what} could not be fitted. {cause}.")
