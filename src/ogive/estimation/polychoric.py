"""The statistics that least squares fits, and their sampling covariance (Muthén, 1984)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ogive.data.recoding import label
from ogive.data.sample import Sample
from ogive.data.sampling import total_covariance
from ogive.errors import InputError, listing
from ogive.estimation.polychoric_margins import (
    Margin,
    NormalMargin,
    OrdinalMargin,
    People,
    redundant_columns,
)
from ogive.estimation.polychoric_pairs import Margins
from ogive.model.table import Model
from ogive.numerics.arrays import FloatArray, IntArray

THRESHOLD, COEFFICIENT, COVARIANCE = range(3)
MAX_STATISTICS = 8000
MAX_INFLUENCES = 500_000_000


class Index(NamedTuple):
    """What each statistic is."""

    group: IntArray
    kind: IntArray
    outcome: IntArray
    """Its position among the model's outcomes."""
    column: IntArray
    """The position of the threshold, of the predictor (the intercept first), or of the second
    outcome."""
    last: IntArray
    """Equal to `column`, except that across empty categories one sample threshold stands for
    the model's thresholds from `column` to `last`."""


@dataclass(frozen=True, eq=False)
class Statistics:
    """Thresholds, regressions on the covariates, and residual covariances, group by group.

    Each latent response has a residual variance of 1. What the data say nothing about is absent.
    """

    index: Index
    values: FloatArray
    covariance: FloatArray
    sizes: FloatArray
    """The people in each group."""
    notes: tuple[str, ...]
    aliases: tuple[FloatArray | None, ...]
    """For a group with redundant covariates, each predictor as a blend of those that are not."""


_known: WeakKeyDictionary[Sample, dict[tuple[tuple[str, ...], ...], Statistics]]
_known = WeakKeyDictionary()


def first_stage(model: Model, sample: Sample) -> Statistics:
    """Each statistic uses everyone who has its one or two outcomes.

    Models of the same variables in the same sample share the result while the sample lives.
    """
    key = (model.continuous, model.categorical, model.covariates, model.groups)
    known = _known.setdefault(sample, {})
    if key not in known:
        known[key] = _estimate(model, sample)
    return known[key]


def _estimate(model: Model, sample: Sample) -> Statistics:
    if problem := too_large(model, sample):
        raise InputError(f"{problem} Use the estimator ML, or fewer outcomes.")
    members = [np.flatnonzero(sample.group == g) for g in range(len(model.groups))]
    samples = [sample] if len(members) == 1 else [sample.take(rows) for rows in members]
    groups = [_Group(model, part, g) for g, part in enumerate(samples)]
    ends = np.cumsum([len(group.values) for group in groups])
    spans = [slice(end - len(each.values), end) for end, each in zip(ends, groups, strict=True)]
    if len(groups) > 1 and sample.cluster is not None:
        influence = np.zeros((ends[-1], len(sample)))
        for span, rows, group in zip(spans, members, groups, strict=True):
            influence[span, rows] = group.influence
        covariance = total_covariance(influence.T, sample)
    else:
        covariance = np.zeros((ends[-1], ends[-1]))
        for span, part, group in zip(spans, samples, groups, strict=True):
            covariance[span, span] = total_covariance(group.influence.T, part)
    return Statistics(
        Index(*np.array([entry for group in groups for entry in group.entries], np.intp).T),
        np.concatenate([group.values for group in groups]),
        covariance,
        np.array([part.size for part in samples], float),
        tuple(note for group in groups for note in group.notes),
        tuple(group.aliases for group in groups),
    )


def too_large(model: Model, sample: Sample) -> str:
    """Why the statistics' covariance would not fit in memory, or ''."""
    outcomes, groups = len(model.outcomes), len(model.groups)
    count = sum(len(sample.categories[name]) - 1 for name in model.categorical)
    count += 2 * len(model.continuous) + outcomes * len(model.covariates)
    count += outcomes * (outcomes - 1) // 2
    held = count * len(sample) * (1 if sample.cluster is None else groups)
    if count * groups <= MAX_STATISTICS and held <= MAX_INFLUENCES:
        return ""
    return (
        f"Least squares would fit {count * groups:,} statistics from {len(sample):,} rows; the "
        f"limits are {MAX_STATISTICS:,} statistics and {MAX_INFLUENCES:,} statistics times rows."
    )


def correlation_matrix(model: Model, sample: Sample) -> FloatArray:
    """One group's correlations alone, with NaN where the data say nothing."""
    people = People(sample.row_weights, sample.matrix(model.covariates), model.covariates)
    margins, positions = _fit_margins(model, sample, people)
    matrix = np.where(np.eye(len(model.outcomes)), 1.0, np.nan)
    for pairs in margins.batches():
        first, second = positions[pairs.first], positions[pairs.second]
        matrix[first, second] = matrix[second, first] = pairs.rho
    return matrix


def _fit_margins(model: Model, sample: Sample, people: People) -> tuple[Margins, IntArray]:
    """The margins of the outcomes that vary, and their positions among the outcomes."""
    margins: dict[int, Margin] = {}
    for k, name in enumerate(model.outcomes):
        column = sample.columns[name]
        if len(column) and np.fmin.reduce(column) < np.fmax.reduce(column):
            kind = NormalMargin if k < len(model.continuous) else OrdinalMargin
            margins[k] = kind(name, column, people)
    if not margins:
        raise InputError(f"No outcome varies{people.place}. Leave the group out, or merge it.")
    return Margins(list(margins.values()), people), np.array(list(margins))


class _Group:
    """One group's statistics, and each person's influence on them."""

    def __init__(self, model: Model, sample: Sample, group: int) -> None:
        self._place = model.in_group(group)
        x = sample.matrix(model.covariates)
        kept = np.flatnonzero(~redundant_columns(x)) if len(x) else np.arange(x.shape[1])
        self.aliases = _aliases(x, kept)
        names = [model.covariates[k] for k in kept]
        people = People(sample.row_weights, x[:, kept], names, self._place)
        margins, positions = _fit_margins(model, sample, people)
        self._names = [each.name for each in margins.margins]
        self.entries = [
            (group, *entry)
            for each, position in zip(margins.margins, positions.tolist(), strict=True)
            for entry in _margin_entries(each, position, kept)
        ]
        own = len(self.entries)
        size = own + np.count_nonzero(np.triu(margins.informative, 1))
        self.values, self.influence = np.empty(size), np.empty((size, len(sample)))
        # Mplus estimates information by the outer product of scores. Where every outcome is
        # continuous the expected information gives Browne's distribution-free covariance.
        outer = bool(model.categorical)
        for each, start in zip(margins.margins, margins.offsets, strict=False):
            span = slice(start, start + len(each.estimates))
            self.values[span] = each.estimates
            self.influence[span] = (
                each.influence(outer) if isinstance(each, NormalMargin) else each.influence()
            )
        filled, extreme = [], []
        for pairs in margins.batches():
            span = slice(len(self.entries), len(self.entries) + len(pairs.rho))
            self.values[span] = pairs.covariances
            self.influence[span] = pairs.influence(self.influence[:own], outer)
            both = zip(positions[pairs.first].tolist(), positions[pairs.second], strict=True)
            self.entries += [(group, COVARIANCE, i, j, j) for i, j in both]
            filled += self._pairs(pairs.first[pairs.filled], pairs.second[pairs.filled])
            extreme += self._pairs(pairs.first[pairs.extreme], pairs.second[pairs.extreme])
        self.notes = self._notes(model, sample, margins, filled, extreme)

    def _pairs(self, first: IntArray, second: IntArray) -> list[str]:
        names = self._names
        return [f"{names[i]} with {names[j]}" for i, j in zip(first, second, strict=True)]

    def _notes(
        self,
        model: Model,
        sample: Sample,
        margins: Margins,
        filled: Sequence[str],
        extreme: Sequence[str],
    ) -> list[str]:
        empty = [
            f"{each.name} = {label(sample.categories[each.name][code])}"
            for each in margins.margins
            if isinstance(each, OrdinalMargin)
            for code in range(len(sample.categories[each.name]))
            if code not in each.categories
        ]
        findings = {
            "These outcomes do not vary{}, so they contribute nothing there": [
                name
                for name in model.outcomes
                if name not in self._names and not np.isnan(sample.columns[name]).all()
            ],
            "Nobody gave these answers{}, so each leaves one threshold fewer to fit": empty,
            "These pairs are not observed together{}, or do not both vary when they are, so "
            "their correlations are not fitted": self._pairs(
                *np.nonzero(np.triu(~margins.informative, 1))
            ),
            "Half a person was moved into the empty cell of these two-by-two tables{}": filled,
            "The likelihood of these correlations{} is highest at 1 or -1, so a small penalty "
            "holds them inside; consider merging categories or dropping one outcome": extreme,
        }
        return [
            f"{text.format(self._place)}: {listing(names)}."
            for text, names in findings.items()
            if names
        ]


def _aliases(x: FloatArray, kept: IntArray) -> FloatArray | None:
    if len(kept) == x.shape[1]:
        return None
    design, columns = np.column_stack([np.ones(len(x)), x]), np.append(0, kept + 1)
    aliases = np.zeros((design.shape[1],) * 2)
    aliases[:, columns] = np.linalg.lstsq(design[:, columns], design)[0].T
    return aliases


def _margin_entries(margin: Margin, outcome: int, covariates: IntArray) -> list[tuple[int, ...]]:
    slopes = [(COEFFICIENT, outcome, k + 1, k + 1) for k in covariates.tolist()]
    if isinstance(margin, NormalMargin):
        return [(COEFFICIENT, outcome, 0, 0), *slopes, (COVARIANCE, outcome, outcome, outcome)]
    cuts = pairwise(margin.categories.tolist())
    return [*((THRESHOLD, outcome, below, above - 1) for below, above in cuts), *slopes]
