"""Series in the orthonormal Hermite polynomials of independent standard normal variables."""

import numpy as np

from ogive.numerics.arrays import FloatArray, IntArray, distinct_rows


def degrees_within(rates: FloatArray, depth: float) -> IntArray:
    """Terms by axes: all degrees `k` for which `k @ rates` is at most `depth`."""
    degrees, spent = np.zeros((1, 0), np.intp), np.zeros(1)
    for rate in rates:
        further = spent[:, None] + rate * np.arange(int(depth / rate) + 1)
        old, new = np.nonzero(further <= depth)
        degrees, spent = np.column_stack([degrees[old], new]), further[old, new]
    return degrees


class Expansion:
    """The polynomials of `degrees` at `points`, then those that `order` derivatives need too.

    Axes that `degrees` leaves out have degree zero.
    """

    def __init__(self, points: FloatArray, degrees: IntArray, order: int) -> None:
        axes = points.shape[1]
        degrees = np.pad(degrees, [(0, 0), (0, axes - degrees.shape[1])])
        self.sizes = [len(degrees)]
        """How many terms each order of derivative needs. They come first."""
        self._above = np.zeros((axes, 0), np.intp)
        for _ in range(order):
            raised = degrees + np.eye(axes, dtype=np.intp)[:, None]
            every = np.concatenate([degrees, raised.reshape(-1, axes)])
            first, kind = distinct_rows(every)
            self._above = np.argsort(np.argsort(first))[kind[len(degrees) :]].reshape(axes, -1)
            degrees = every[np.sort(first)]
            self.sizes.append(len(degrees))
        self._roots = np.sqrt(degrees.T + 1.0)
        self.values = np.ones((len(degrees), len(points)))
        """Terms by points."""
        for coordinate, own in zip(points.T, degrees.T, strict=True):
            used = np.flatnonzero(own)
            self.values[used] *= _polynomials(coordinate, own.max())[own[used]]

    def derivative(self, coefficients: np.ndarray, order: int = 0) -> np.ndarray:
        """A series' derivative along each axis, in the terms that `order` more derivatives need.

        The coefficients are on the last axis, and the new axis comes before it.
        """
        size = self.sizes[order]
        return coefficients[..., self._above[:, :size]] * self._roots[:, :size]

    def raised(self, weights: FloatArray, precision: type) -> np.ndarray:
        """The transpose of `derivative`: weights on each derivative's terms, as on the series'.

        The new axis comes first.
        """
        size, shape = self.sizes[0], (len(self._above), *weights.shape[:-1], self.sizes[1])
        result: np.ndarray = np.zeros(shape, precision)
        for along, above, roots in zip(result, self._above, self._roots, strict=True):
            along[..., above[:size]] = weights * roots[:size]
        return result


def _polynomials(x: FloatArray, highest: int) -> FloatArray:
    values = np.ones((highest + 2, len(x)))
    values[1] = x
    for k in range(1, highest):
        values[k + 1] = (x * values[k] - k**0.5 * values[k - 1]) * (k + 1) ** -0.5
    return values
