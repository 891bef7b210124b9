"""The distinct rows of one group, as the likelihood reads them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ogive.data.sample import Sample
from ogive.estimation.conditional import Given
from ogive.model.parameters import Columns
from ogive.model.system import LinearSystem
from ogive.numerics.arrays import FloatArray, IntArray, distinct_rows


@dataclass(frozen=True)
class Rows:
    group: int
    ids: IntArray
    """Each row's number among the distinct rows of all groups."""
    weights: FloatArray
    codes: np.ndarray
    """Rows by categorical outcomes; -1 is missing."""
    predictors: FloatArray
    continuous: FloatArray
    columns: Columns

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: np.ndarray | slice) -> "Rows":
        by_row = ("ids", "weights", "codes", "predictors", "continuous")
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, **{n: getattr(self, n)[rows] for n in by_row})

    @property
    def person_values(self) -> FloatArray:
        return np.column_stack([np.empty((len(self), 0)), *self.columns.values()])

    @property
    def values(self) -> FloatArray:
        known = np.where(np.isnan(self.continuous), 0, self.continuous)
        return np.column_stack([self.predictors, known])

    def given(self) -> Given:
        seen = ~np.isnan(self.continuous)
        if self.columns:
            patterns = seen[:1] if seen.all() else seen
            return Given(self.values, patterns, None, self.columns, self.codes >= 0)
        if seen.all():
            return Given(self.values, seen[:1], None, self.columns)
        first, pattern = distinct_rows(seen)
        return Given(self.values, seen[first], pattern, self.columns)


@dataclass(slots=True)
class Evaluated:
    """One part's share of the log-likelihood."""

    value: float
    gradient: FloatArray | float = 0.0
    hessian: FloatArray | float = 0.0
    scoring: FloatArray | float = 0.0
    logs: FloatArray | None = None
    scores: FloatArray | None = None

    @classmethod
    def total(cls, parts: Iterable["Evaluated"], places: IntArray | None = None) -> "Evaluated":
        """The sum. With `places`, the parts' rows in turn go to those positions."""
        total, logs, scores = cls(0.0), [], []
        for part in parts:
            total.value += part.value
            total.gradient = total.gradient + part.gradient
            total.hessian = total.hessian + part.hessian
            total.scoring = total.scoring + part.scoring
            if places is not None and part.logs is not None:
                logs.append(part.logs)
                scores += [] if part.scores is None else [part.scores]
        if logs and places is not None:
            back = np.argsort(places)
            total.logs = np.concatenate(logs)[back]
            total.scores = np.concatenate(scores)[back] if scores else None
        return total


def collapse(system: LinearSystem, sample: Sample) -> tuple[list[Rows], IntArray]:
    """Each group's distinct rows, and the number of the row that stands for each person."""
    model = system.model
    codes = np.empty((len(model.categorical), len(sample)), np.int8)
    for coded, name in zip(codes, model.categorical, strict=True):
        np.fmax(sample.columns[name], -1, out=coded, casting="unsafe")
    names = (*system.predictors[1:], *model.continuous, *model.person_columns)
    numbers = np.ascontiguousarray(sample.matrix(names))
    # Rows sort by group, then by their mean answer, so that neighbours have like posteriors.
    answered = (codes >= 0).sum(0, np.int32)
    level = (codes.sum(0, np.int32) + len(codes) - answered) * 64 // np.maximum(answered, 1)
    leading = np.column_stack([sample.group, level]).astype(">u2")
    keys = [leading.view(np.uint8), codes.T.view(np.uint8)]
    first, number = distinct_rows(np.concatenate([*keys, numbers.view(np.uint8)], 1))
    weights = np.bincount(number, sample.row_weights).astype(float)
    slopes = len(system.predictors) - 1
    numbers = numbers[first]
    # A missing categorical predictor goes with missing outcomes, so any finite value serves.
    predictors = np.ones((len(first), 1 + slopes))
    predictors[:, 1:] = np.where(np.isnan(numbers[:, :slopes]), 0, numbers[:, :slopes])
    continuous = numbers[:, slopes : slopes + len(model.continuous)]
    person = numbers[:, slopes + len(model.continuous) :]
    columns = dict(zip(model.person_columns, person.T, strict=True))
    everyone = Rows(
        0, np.arange(len(first)), weights, codes.T[first], predictors, continuous, columns
    )
    edges = np.searchsorted(sample.group[first], np.arange(len(model.groups) + 1))
    groups = [
        replace(everyone.take(slice(edges[group], edges[group + 1])), group=group)
        for group in range(len(model.groups))
    ]
    return [rows for rows in groups if len(rows)], number
