"""Category log-probabilities at each node of a shared grid, with their derivatives.

`counts` are categories by nodes: how many people are expected to be at each.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from ogive.numerics import jet
from ogive.numerics.arrays import FloatArray, IntArray
from ogive.numerics.integral import Terms, expected_curvature, expected_slopes
from ogive.numerics.jet import Jet, Value, gram
from ogive.numerics.links import interval
from ogive.numerics.threads import map_chunks, slices

CHUNK = 200_000


class Table(Protocol):
    log: FloatArray

    def slopes(self, nodes: slice) -> FloatArray:
        """Categories by nodes by directions: the gradient of each log-probability."""

    def scores(self, chosen: FloatArray, weights: FloatArray, nodes: slice) -> FloatArray:
        """Each row's gradient through the table, summed over these nodes by its weights."""

    def square(self, visits: Iterable[tuple[np.ndarray, IntArray]]) -> FloatArray | float:
        """The sum of squared gradients, for batches of weighted answers that each have a node."""

    def derivatives(self, counts: FloatArray) -> tuple[Terms[FloatArray], FloatArray | float]:
        """Of the counts times the table: the gradient by the terms, and at order 2 the Hessian."""


class IntervalTable:
    """Terms have a row for each category of each item. `basis` is nodes by (1, u)."""

    def __init__(
        self,
        link: str,
        terms: Terms[FloatArray],
        basis: FloatArray,
        order: int,
        tangents: Terms[FloatArray] | None,
    ) -> None:
        self.basis, self.order, self.tangents = basis, order, tangents
        gaps = None if terms.gaps is None else terms.gaps[:, None]
        self.at = interval(link, terms.tops @ basis.T, gaps, order)
        self.log = self.at.log
        self._flat: dict[np.dtype, list[np.ndarray]] = {}

    @cached_property
    def factors(self) -> tuple[FloatArray, FloatArray]:
        """For each category, its derivatives by its terms at each node, and their tangents."""
        assert self.tangents is not None
        features = self.at.by_top[:, None, :] * self.basis.T
        if self.tangents.gaps is None:
            return features, np.ascontiguousarray(self.tangents.tops)
        return (
            np.concatenate([features, self.at.by_gap[:, None, :]], 1),
            np.concatenate([self.tangents.tops, self.tangents.gaps[:, None, :]], 1),
        )

    def slopes(self, nodes: slice) -> FloatArray:
        features, tangents = self.factors
        return features[:, :, nodes].mT @ tangents

    def scores(self, chosen: FloatArray, weights: FloatArray, nodes: slice) -> FloatArray:
        """In the precision of `chosen`."""
        if chosen.dtype not in self._flat:
            # Terms lead, so that masking by the answers is one contiguous product.
            leading = (each.swapaxes(0, 1).astype(chosen.dtype, order="C") for each in self.factors)
            self._flat[chosen.dtype] = [each.reshape(-1, each.shape[2]) for each in leading]
        features, tangents = self._flat[chosen.dtype]
        local = weights[:, nodes].astype(chosen.dtype, copy=False) @ features[:, nodes].T
        masked = local.reshape(len(chosen), -1, chosen.shape[1])
        masked *= chosen[:, None, :]
        return local @ tangents

    def square(self, visits: Iterable[tuple[np.ndarray, IntArray]]) -> FloatArray | float:
        features, tangents = self.factors
        flat, by_node = tangents.swapaxes(0, 1).reshape(-1, tangents.shape[2]), features.T.copy()
        few = 2 * flat.shape[1] < len(flat)  # otherwise the terms' own squares are the cheaper
        total: FloatArray | float = 0.0
        for chosen, nodes in visits:
            local = np.multiply(by_node[nodes], chosen[:, None], dtype=chosen.dtype, order="C")
            local = local.reshape(len(nodes), -1)
            local = local @ flat.astype(chosen.dtype) if few else local
            total += (local.T @ local).astype(float)
        return total if few or not np.ndim(total) else flat.T @ total @ flat

    def derivatives(self, counts: FloatArray) -> tuple[Terms[FloatArray], FloatArray | float]:
        gradient = expected_slopes(self.at, counts, self.basis)
        if self.order < 2 or self.tangents is None:
            return gradient, 0.0
        return gradient, expected_curvature(self.at, counts, self.basis, self.tangents)


class Corners(NamedTuple):
    """How the probabilities of pairs of answers are made from distribution functions."""

    first: IntArray
    second: IntArray
    """For each corner, the two thresholds that meet there."""
    signs: FloatArray
    """Categories by corners, then single thresholds, then the constant 1."""


class PairTable:
    """Pairs of probit items with correlated residuals, each pair of answers being one category.

    Terms have a row for each threshold; the last column is the loading on what the pair shares.
    """

    def __init__(
        self,
        corners: Corners,
        terms: Terms[FloatArray],
        basis: FloatArray,
        order: int,
        tangents: Terms[FloatArray] | None,
    ) -> None:
        self.corners, self.basis, self.order, self.shape = corners, basis, order, terms.tops.shape
        directions = tangents.tops.reshape(terms.tops.size, -1) if tangents else None
        self.parts = slices(len(basis), CHUNK / corners.signs.shape[1] / 5)

        def tabulate(part: slice) -> tuple[Jet, Value]:
            point = jet.variable(terms.tops.ravel(), directions)
            return point, self._tabulate(
                point.reshape(*self.shape) if order else terms.tops, basis[part]
            )

        self.pieces = list(map_chunks(tabulate, self.parts))
        self.log = np.concatenate([jet.value(piece) for _, piece in self.pieces], 1)

    @cached_property
    def _slopes(self) -> FloatArray:
        slopes = np.empty((*self.log.shape, self.pieces[0][0].tangent.shape[1]))

        def fill(k: int) -> None:
            slopes[:, self.parts[k]] = self.pieces[k][1].tangent
            jet.forget_tangents(self.pieces[k][1])

        list(map_chunks(fill, range(len(self.parts))))
        return slopes

    def slopes(self, nodes: slice) -> FloatArray:
        return self._slopes[:, nodes]

    def scores(self, chosen: FloatArray, weights: FloatArray, nodes: slice) -> FloatArray:
        scores = np.zeros((len(chosen), self._slopes.shape[2]))
        for column, slopes in zip(chosen.T, self._slopes, strict=True):
            rows = np.flatnonzero(column)
            scores[rows] += weights[rows, nodes] @ slopes[nodes]
        return scores

    def square(self, visits: Iterable[tuple[np.ndarray, IntArray]]) -> FloatArray | float:
        total: FloatArray | float = 0.0
        for chosen, nodes in visits:
            gradients = np.zeros((len(nodes), self._slopes.shape[2]))
            for column, slopes in zip(chosen.T, self._slopes, strict=True):
                rows = np.flatnonzero(column)
                gradients[rows] += column[rows, None] * slopes[nodes[rows]]
            total += gradients.T @ gradients
        return total

    def derivatives(self, counts: FloatArray) -> tuple[Terms[FloatArray], FloatArray | float]:
        def sweep(k: int) -> tuple[FloatArray, FloatArray]:
            point, piece = self.pieces[k]
            found = jet.sweep(point, [(piece, counts[:, self.parts[k]])], self.order > 1)
            jet.forget_tangents(piece)
            return found

        gradients, hessians = zip(*map_chunks(sweep, range(len(self.parts))), strict=True)
        return Terms(np.sum(gradients, 0).reshape(self.shape)), np.sum(hessians, 0)

    def _tabulate(self, tops: Value, basis: FloatArray) -> Value:
        first, second, signs = self.corners
        tops = tops * (1 + tops[:, -1:] ** 2) ** -0.5
        limits = tops[:, :-1] @ basis.T
        joint = _bivariate(limits[first], limits[second], tops[first, -1:] * tops[second, -1:])
        probability = signs @ jet.concatenate([joint, jet.normal_cdf(limits), np.ones((1, 1))], 0)
        # Differences of distribution functions keep no digits below this.
        return jet.log(probability + np.maximum(1e-13 - jet.value(probability), 0))


def _bivariate(h: Value, k: Value, correlation: Value) -> Value:
    """The bivariate normal distribution function, differentiated by Plackett's identities."""
    from ogive.numerics.bivariate import bivariate_cdf

    x, y, rho = jet.value(h), jet.value(k), jet.value(correlation)
    probability = bivariate_cdf(x, y, rho)
    if not isinstance(h, Jet):
        return probability
    spread = np.sqrt(1 - rho * rho)
    x_given_y, y_given_x = (x - rho * y) / spread, (y - rho * x) / spread
    by_x = jet.normal_density(x) * jet.normal_cdf(y_given_x)
    by_y = jet.normal_density(y) * jet.normal_cdf(x_given_y)
    density = jet.normal_density(x) * jet.normal_density(y_given_x) / spread

    def curvature(adjoint: np.ndarray) -> np.ndarray:
        dx, dy, dr = h.tangent, k.tangent, correlation.tangent
        mass = adjoint * density
        own_x = -(adjoint * x * by_x + rho * mass) / 2
        own_y = -(adjoint * y * by_y + rho * mass) / 2
        own_rho = (mass * (rho + x_given_y * y_given_x) / spread**2).sum(1)[:, None, None] / 2
        with_rho = -((mass * x_given_y)[:, None] @ dx + (mass * y_given_x)[:, None] @ dy)
        half = gram(dx, dx * own_x[..., None] + dy * mass[..., None]) + gram(
            dy, dy * own_y[..., None]
        )
        return half + gram(dr, with_rho / spread[..., None] + dr * own_rho)

    edges = [jet.scaling(h, by_x), jet.scaling(k, by_y), jet.scaling(correlation, density)]
    return Jet(probability, edges, curvature)
