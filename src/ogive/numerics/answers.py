"""Rows of answers that share one table of category probabilities."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.numerics.arrays import BoolArray, FloatArray, IntArray
from ogive.numerics.tables import Corners

KEPT = 400_000
"""The size up to which a matrix made from the answers is kept between evaluations."""
FEW_CATEGORIES = 60


@dataclass(frozen=True)
class Answers:
    """Sums over a row's chosen categories are products with its `contrasts`.

    These are dummy codes: a constant, and every category but the commonest of each item that
    everyone answered. That halves the columns of a binary scale, and quarters their pairs.
    """

    chosen: BoolArray
    """Rows by categories: which category of each item was chosen."""
    item_ends: IntArray
    """Where each item's categories end."""
    weights: FloatArray
    covariates: FloatArray
    """Rows by the centred covariates that shift the latent variables."""
    corners: Corners | None = None
    """Set when the items are pairs with correlated residuals."""

    @cached_property
    def contrasts(self) -> BoolArray:
        contrasts = np.ones((len(self.chosen), 1 + len(self._coding[0])), bool)
        contrasts[:, 1:] = self.chosen[:, self._coding[0]]
        return contrasts

    def design(self, rows: slice) -> FloatArray:
        """These rows' contrasts as numbers."""
        small = self.contrasts.size <= KEPT
        return self._design[rows] if small else self.contrasts[rows].astype(float)

    def contrasted(self, table: FloatArray) -> FloatArray:
        """A table by categories as one by contrasts, which gives each row the same sum."""
        if len(table) < FEW_CATEGORIES:
            return (self._expansion @ table.reshape(len(table), -1)).reshape(-1, *table.shape[1:])
        return self._contrasted(table)

    def _contrasted(self, table: FloatArray) -> FloatArray:
        kept, against, omitted = self._coding
        result = np.empty((1 + len(kept), *table.shape[1:]))
        result[0], result[1:] = table[omitted].sum(0), table[kept]
        result[1 : 1 + len(against)] -= table[against]
        return result

    def by_category(self, totals: FloatArray) -> FloatArray:
        """Sums over rows for each contrast, as sums for each category."""
        return self._expansion.T @ totals

    @cached_property
    def pairs(self) -> tuple[IntArray, ...]:
        """Every two contrasts of different items."""
        item = self._items[self._coding[0]]
        return tuple(each + 1 for each in np.nonzero(item[:, None] < item))

    def both(self, rows: slice, precision: type) -> np.ndarray:
        """Pairs by rows: who has both contrasts."""
        if precision is np.float64 and len(self.pairs[0]) * len(self.chosen) <= KEPT:
            return self._all_both[:, rows]
        return self._both(rows).astype(precision)

    def _both(self, rows: slice) -> BoolArray:
        columns = np.ascontiguousarray(self.contrasts[rows].T)
        return columns[self.pairs[0]] & columns[self.pairs[1]]

    @cached_property
    def _all_both(self) -> FloatArray:
        return self._both(slice(None)).astype(float)

    @cached_property
    def _design(self) -> FloatArray:
        return self.contrasts.astype(float)

    @cached_property
    def _expansion(self) -> FloatArray:
        return self._contrasted(np.eye(self.chosen.shape[1]))

    @cached_property
    def _items(self) -> IntArray:
        return np.searchsorted(self.item_ends, np.arange(self.chosen.shape[1]), "right")

    @cached_property
    def _coding(self) -> tuple[IntArray, IntArray, IntArray]:
        """The categories kept, what the first of them are set against, and those omitted."""
        items, counts = self._items, np.count_nonzero(self.chosen, 0)
        complete = np.bincount(items, counts) == len(self.chosen)
        commonest = np.lexsort((counts, items))[self.item_ends - 1]
        contrasted = np.flatnonzero(complete[items] & (commonest[items] != np.arange(len(items))))
        kept = np.concatenate([contrasted, np.flatnonzero(~complete[items])])
        return kept, commonest[items[contrasted]], commonest[complete]
