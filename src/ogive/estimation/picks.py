"""Where each answer finds its coefficients. This depends on the data alone, so it is kept."""

import numpy as np

from ogive.model.system import LinearSystem
from ogive.numerics.arrays import IntArray
from ogive.numerics.jet import Value
from ogive.numerics.links import OPEN


class Picks:
    """`items` and `codes` are people by blocks by answers: outcomes, and categories or -1."""

    def __init__(self, system: LinearSystem, items: IntArray, codes: IntArray) -> None:
        self.items, self.codes = items, codes
        # The highest category is mirrored, so that it too is an interval open below.
        highest = codes == system.threshold_totals[items]
        self.signs = np.where(codes < 0, 0.0, np.where(highest, -1.0, 1.0))
        self.upper, self.lower = codes - highest, np.maximum(codes - 1, 0)
        """The thresholds around each answer."""
        self.middle = (codes > 0) & ~highest
        self.open_gaps = OPEN * ~self.middle if self.middle.any() else None
        """None if no answer lies between two thresholds."""
        self.blanks = (codes < 0)[..., None] if codes.min() < 0 else None
        self.parents = _parents(system, items, codes)
        self._people = np.arange(len(items))

    def of(self, matrix: Value, *index: IntArray) -> Value:
        """Entries of a matrix that everyone shares, or of each person's own."""
        shared = matrix.shape[0] == 1
        lead = 0 if shared else self._people.reshape(-1, *[1] * (index[0].ndim - 1))
        return matrix[(lead, *index)]


def _parents(system: LinearSystem, items: IntArray, codes: IntArray) -> IntArray | None:
    """People by blocks by the causes with a path to the block, padded with other causes.

    None where there are so few causes that every block reads them all.
    """
    linked = system.categorical_parents
    if linked.shape[1] < 4:
        return None
    used = (linked[items] & (codes >= 0)[..., None]).any(2)
    return np.argsort(~used, 2, kind="stable")[..., : used.sum(2).max()]
