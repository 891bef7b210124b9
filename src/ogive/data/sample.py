"""The coded data of one analysis: one row for each person."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ogive.numerics.arrays import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Sample:
    columns: Mapping[str, FloatArray]
    """Every column that the model names. NaN is missing; categories are coded 0, 1, ..."""
    group: IntArray
    """Each person's position in the model's groups."""
    index: Any
    """The caller's label for each person: an array or a pandas index."""
    categories: Mapping[str, tuple[float | str, ...]] = field(default_factory=dict)
    """For each categorical outcome, the value or name behind each code."""
    weights: FloatArray | None = None
    """Sampling weights, scaled to sum to the number of people."""
    frequencies: FloatArray | None = None
    """How many people each row stands for."""
    cluster: IntArray | None = None
    strata: IntArray | None = None
    stratum_clusters: IntArray | None = None
    """Clusters in each stratum of the whole design, including those outside a subpopulation."""
    positions: IntArray | None = None
    """Where each row stood among those that were given."""
    dropped: tuple[tuple[str, int], ...] = ()
    """Each reason for leaving people out, with its count."""
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.group)

    @property
    def size(self) -> float:
        """The number of people."""
        return len(self) if self.frequencies is None else float(self.frequencies.sum())

    @property
    def row_weights(self) -> FloatArray:
        """What each row's log-likelihood is multiplied by."""
        weights = np.ones(len(self)) if self.weights is None else self.weights
        return weights if self.frequencies is None else weights * self.frequencies

    def matrix(self, names: Sequence[str]) -> FloatArray:
        """The named columns side by side."""
        if not names:
            return np.empty((len(self), 0))
        return np.array([self.columns[name] for name in names]).T

    def take(self, rows: np.ndarray) -> "Sample":
        """The same sample with only these rows."""
        by_row = ("group", "index", "positions", "weights", "frequencies", "cluster", "strata")
        kept = {name: each[rows] for name in by_row if (each := getattr(self, name)) is not None}
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, **kept)
