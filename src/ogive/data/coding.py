"""From numeric columns to a sample: who is kept, and how categories and the design are coded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive.data.sample import Sample
from ogive.errors import InputError, listing
from ogive.numerics.arrays import BoolArray, FloatArray, IntArray

MAX_CATEGORIES = 30
MISSING_CODES = (9, 77, 88, 97, 98, 99, 777, 888, 997, 998, 999, 9998, 9999, 99999, 999999)


@dataclass(frozen=True)
class Design:
    """Groups and the survey design, one value for each row given. NaN is missing."""

    group: IntArray | None = None
    """Each row's position in the model's groups, or -1 for none."""
    weights: FloatArray | None = None
    frequencies: FloatArray | None = None
    cluster: FloatArray | None = None
    strata: FloatArray | None = None
    subpopulation: BoolArray | None = None


def build_sample(
    columns: Mapping[str, FloatArray],
    *,
    continuous: Sequence[str | Sequence[str]] = (),
    scales: Sequence[Sequence[str]] = (),
    covariates: Sequence[str] = (),
    design: Design | None = None,
    index: Any = None,
) -> Sample:
    """Drop the rows that cannot be used, count why, and code what is left.

    Each entry of `scales` lists categorical outcomes that share one set of categories, such as
    the waves of one question; an entry of `continuous` may list waves in the same way, which
    need only vary between them. Columns that are not named are carried along as they are.
    """
    design = design or Design()
    measures = [[each] if isinstance(each, str) else each for each in continuous]
    measured = [name for measure in measures for name in measure]
    outcomes = [*measured, *(name for scale in scales for name in scale)]
    if not outcomes:
        raise InputError("The model has no outcome. Name at least one.")
    size = len(columns[outcomes[0]])
    for name in [*measured, *covariates]:
        _check_finite(name, columns[name])
    keep, dropped = _usable_rows(columns, outcomes, covariates, design)
    rows = np.flatnonzero(keep) if dropped else slice(None)
    kept = {name: column[rows] for name, column in columns.items()}
    for measure in measures:
        pooled = np.concatenate([kept[name] for name in measure])
        extremes = np.array([np.fmin.reduce(pooled), np.fmax.reduce(pooled)])
        _check_varies(measure, np.unique(extremes[~np.isnan(extremes)]))
    categories: dict[str, tuple[float | str, ...]] = {}
    for scale in scales:
        values = scale_categories(scale, [kept[name] for name in scale])
        for name in scale:
            kept[name] = category_codes(kept[name], values)
            categories[name] = tuple(values.tolist())
    frequencies = None if design.frequencies is None else design.frequencies[rows]
    weights = None if design.weights is None else design.weights[rows]
    if weights is not None:
        weights = weights / np.average(weights, weights=frequencies)
    cluster, strata, stratum_clusters = _sampling_units(design, size)
    return Sample(
        kept,
        group=(np.zeros(size, np.intp) if design.group is None else design.group)[rows],
        index=(np.arange(size) if index is None else index)[rows],
        categories=categories,
        weights=weights,
        frequencies=frequencies,
        cluster=None if cluster is None else cluster[rows],
        strata=None if strata is None else strata[rows],
        stratum_clusters=stratum_clusters,
        positions=np.arange(size)[rows],
        dropped=dropped,
    )


def category_codes(column: FloatArray, values: FloatArray) -> FloatArray:
    """Each entry's position among the sorted `values`, which hold every entry; NaN stays."""
    if values[-1] - values[0] == len(values) - 1:
        return column - values[0]
    return np.where(np.isnan(column), np.nan, np.searchsorted(values, column))


def _usable_rows(
    columns: Mapping[str, FloatArray],
    outcomes: Sequence[str],
    covariates: Sequence[str],
    design: Design,
) -> tuple[BoolArray, tuple[tuple[str, int], ...]]:
    reasons: list[tuple[str, BoolArray]] = []
    if design.subpopulation is not None:
        reasons.append(("outside the subpopulation", ~design.subpopulation))
    if design.group is not None:
        reasons.append(("in none of the groups", design.group < 0))
    for what, column in (("weight", design.weights), ("frequency", design.frequencies)):
        if column is not None:
            if (bad := (column < 0) | np.isinf(column)).any():
                raise InputError(
                    f"Row {bad.argmax() + 1} has the {what} {column[bad][0]:g}. A {what} must be "
                    "finite and not negative: correct it, or declare it missing."
                )
            reasons.append((f"missing or zero {what}", ~(column > 0)))
    for what, column in (("cluster", design.cluster), ("stratum", design.strata)):
        if column is not None:
            reasons.append((f"missing {what}", np.isnan(column)))
    reasons += [(f"missing covariate {name}", np.isnan(columns[name])) for name in covariates]
    unanswered = np.logical_and.reduce([np.isnan(columns[name]) for name in outcomes])
    reasons.append(("no observed outcome", unanswered))
    keep, dropped = np.ones(len(unanswered), bool), []
    for reason, unusable in reasons:
        if count := int((keep & unusable).sum()):
            dropped.append((reason, count))
            keep &= ~unusable
    if not keep.any():
        why = "; ".join(f"{reason}: {count}" for reason, count in dropped) or "there are none"
        raise InputError(f"No rows can be used ({why}). Check the data and its missing codes.")
    return keep, tuple(dropped)


def scale_categories(scale: Sequence[str], columns: Sequence[FloatArray]) -> FloatArray:
    pooled = np.concatenate(columns)
    values = np.unique(pooled[~np.isnan(pooled)])
    _check_varies(scale, values)

    def holder(value: float) -> str:
        return next(n for n, column in zip(scale, columns, strict=True) if (column == value).any())

    if len(odd := values[(values != np.round(values)) | np.isinf(values)]):
        raise InputError(
            f"The categorical outcome {holder(odd[0])} has the value {odd[0]:g}, which is not a "
            "whole number. Recode it into categories, or treat it as continuous."
        )
    if (code := _stray_code(values)) is not None:
        raise InputError(
            f"The categorical outcome {holder(code)} has the value {code:g}, far from its other "
            "categories, which looks like a missing-value code. Declare it missing, or recode "
            "the categories as consecutive numbers."
        )
    if len(values) > MAX_CATEGORIES:
        raise InputError(
            f"The categorical outcome {listing(scale)} has {len(values)} categories; the limit "
            f"is {MAX_CATEGORIES}. Collapse them, or treat it as continuous."
        )
    return values


def far_code_alerts(columns: Mapping[str, FloatArray]) -> list[str]:
    """For values such as -999 in continuous variables, which could be real and so are no error."""
    holders: dict[float, list[str]] = {}
    for name, column in columns.items():
        values = np.unique(column[~np.isnan(column)])
        ends = [(values[0], values[1:]), (values[-1], values[:-1])] if len(values) > 2 else []
        far = [code for code, rest in ends if np.abs(rest - code).min() > 2 * np.ptp(rest)]
        # With too few values to judge by, only a large negative code stands out.
        for code in far if ends else values[values <= -99]:
            if abs(code) in MISSING_CODES:
                holders.setdefault(code, []).append(name)
    return [
        f"The value {code:g} in {listing(names)} lies far from the others and was analysed as a "
        "real one. If it is a missing-value code, make it missing and run this again."
        for code, names in holders.items()
    ]


def _stray_code(values: FloatArray) -> float | None:
    """A value that stands apart from the other categories the way missing codes do."""
    if values[-1] - values[0] < len(values):
        return None
    gaps = np.diff(values)
    usual = gaps.min() if len(gaps) > 1 else 1
    for k in np.flatnonzero(gaps > 3 * usual):
        if values[k] < 0 <= values[k + 1] and -values[k] != values[k + 1]:
            return float(values[k])
        if values[k + 1] in MISSING_CODES or gaps[k] > 50 * usual > 0 < len(gaps) - 1:
            return float(values[k + 1])
    return None


def _check_varies(names: Sequence[str], values: FloatArray) -> None:
    if len(values) < 2:
        state = f"is always {values[0]:g}" if len(values) else "has no observed values"
        raise InputError(
            f"The outcome {listing(names)} {state} in the rows used, so it cannot be modelled. "
            "Leave it out, or check its coding."
        )


def _check_finite(name: str, column: FloatArray) -> None:
    if (huge := np.abs(column) > 1e100).any():
        raise InputError(
            f"{name} is {column[huge][0]:g} in row {huge.argmax() + 1}. Correct the value, or "
            "declare it missing."
        )


def _sampling_units(
    design: Design, size: int
) -> tuple[IntArray | None, IntArray | None, IntArray | None]:
    """Cluster and stratum codes, and the clusters in each stratum before any row is dropped."""
    if design.cluster is None and design.strata is None:
        return None, None, None
    labels = np.zeros(size) if design.strata is None else design.strata
    units = np.arange(size) if design.cluster is None else design.cluster
    known = ~np.isnan(labels + units)
    strata = np.unique(labels, return_inverse=True)[1]
    # The same cluster number in two strata means two clusters.
    nested = strata * size + np.unique(units, return_inverse=True)[1]
    _, first, cluster = np.unique(
        np.where(known, nested, -1), return_index=True, return_inverse=True
    )
    counts = np.bincount(strata[first[known[first]]])
    return cluster, None if design.strata is None else strata, counts
