"""Integration over two halves of the answers, each on a shared grid of its own variables.

In canonical coordinates each variable of one half correlates with at most one of the other. By
Mehler's formula the integral is then the sum of `c[k] d[k] rho**k`, where `c` and `d` are the
Hermite coefficients of the halves' likelihoods. That holds up to a correlation of 1, and costs
what the larger half costs. By Price's theorem a derivative by one correlation is the same sum
for the likelihoods' derivatives along its two variables.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ogive.numerics.answers import Answers
from ogive.numerics.arrays import FloatArray, IntArray
from ogive.numerics.hermite import Expansion
from ogive.numerics.integral import Integral, Terms, flat_product
from ogive.numerics.jet import gram
from ogive.numerics.quadrature import Rule
from ogive.numerics.shared_grid import Grid, Sums
from ogive.numerics.threads import map_chunks, slices

BLOCK = 64
"""Nodes whose gradients are held at once,"""
HELD = 600_000
"""for as many rows as make this many numbers."""
NEGLIGIBLE = 1e-12


class Half(NamedTuple):
    answers: Answers
    categories: IntArray
    """Its rows of the terms, whose leading columns are for its own variables."""
    rule: Rule
    turn: FloatArray
    """From the rule's axes to the canonical ones."""


def integrate_coupled(
    link: str,
    halves: Sequence[Half],
    terms: Terms[FloatArray],
    degrees: IntArray,
    order: int,
    tangents: Terms[FloatArray] | None = None,
    regular: bool = False,
) -> Integral:
    """As `integrate_shared`. The first half has no more variables than the second.

    The value of `terms.correlations` is diagonal, and `degrees` are the series' terms. A row's log
    is NaN where they are too few to make its sum positive.
    """
    assert terms.correlations is not None
    sides = [_Side(link, half, terms, degrees, order, tangents, regular) for half in halves]
    strengths = np.prod(terms.correlations.diagonal() ** degrees, 1)
    weights, moves = halves[0].answers.weights, tangents.correlations if tangents else None

    def integrate(rows: slice) -> _Chunk:
        first, second = (side.expand(rows) for side in sides)
        ratio = (first.series * second.series) @ strengths
        logs = first.logs + second.logs + np.log(ratio)
        if not order:
            return _Chunk(logs, 0.0, [Sums(), Sums()])
        share = strengths / ratio[:, None]
        own = first.expect(second.series * share), second.expect(first.series * share)
        by_correlations = first.slopes() * share[:, None] @ second.slopes().mT
        scores: FloatArray | float = 0.0
        hessian: FloatArray | float = 0.0
        if moves is not None:
            scores = np.tensordot(by_correlations, moves)
            scores += own[0][0] @ first.side.directions.T + own[1][0] @ second.side.directions.T
        if moves is not None and order > 1:
            hessian = _between(first, second, share * weights[rows, None], moves)
        gradient = np.tensordot(weights[rows], by_correlations, 1)
        return _Chunk(logs, scores, [own[0][1], own[1][1]], gradient, hessian)

    count, sums = len(weights), [Sums(), Sums()]
    logs, scores = np.empty(count), np.empty((count, 0 if moves is None else moves.shape[-1]))
    by_correlations, hessian = np.zeros(terms.correlations.shape), np.zeros(())
    chunks = slices(count, min(side.grid.most_rows for side in sides))
    for rows, chunk in zip(chunks, map_chunks(integrate, chunks), strict=True):
        logs[rows], scores[rows] = chunk.logs, chunk.scores
        by_correlations, hessian = by_correlations + chunk.gradient, hessian + chunk.hessian
        for total, part in zip(sums, chunk.sums, strict=True):
            total.add(part)
    if not order:
        return Integral(logs)
    by_tops, by_gaps = np.zeros(terms.tops.shape), np.zeros(len(terms.tops))
    for half, side, total in zip(halves, sides, sums, strict=True):
        gradient, curvature = side.grid.derivatives(total)
        by_tops[half.categories, : gradient.tops.shape[1]] = gradient.tops
        by_gaps[half.categories] = 0 if gradient.gaps is None else gradient.gaps
        if curvature is not None:
            hessian = hessian + side.directions @ curvature @ side.directions.T
    gradient = Terms(by_tops, by_gaps, correlations=by_correlations)
    return Integral(logs, gradient, scores if tangents else None, hessian if order > 1 else None)


class _Chunk(NamedTuple):
    logs: FloatArray
    scores: FloatArray | float
    sums: list[Sums]
    gradient: FloatArray | float = 0.0
    """By the correlations."""
    hessian: FloatArray | float = 0.0
    """All but each half's own share."""


class _Side:
    """One half's grid, with the polynomials at its nodes."""

    def __init__(
        self,
        link: str,
        half: Half,
        terms: Terms[FloatArray],
        degrees: IntArray,
        order: int,
        tangents: Terms[FloatArray] | None,
        regular: bool,
    ) -> None:
        def own(whole: Terms[FloatArray]) -> Terms[FloatArray]:
            gaps = None if whole.gaps is None else whole.gaps[half.categories]
            return Terms(whole.tops[half.categories, : 1 + len(half.turn)], gaps)

        self.directions: FloatArray
        """From derivatives along this half's own few tangents to those along the caller's."""
        self.directions, moves = _narrowed(own(tangents)) if tangents else (np.zeros((0, 0)), None)
        self.grid = Grid(link, half.answers, own(terms), half.rule, order, moves, regular)
        self.expansion = Expansion(half.rule.nodes @ half.turn, degrees, order)
        self.precision = np.float32 if regular else np.float64
        self.blocks: list[tuple[slice, np.ndarray, np.ndarray]] = []
        """Nodes; directions by contrasts by those nodes; and the nodes by terms."""
        for nodes in slices(len(half.rule.nodes), BLOCK) if order > 1 else []:
            slopes = self.grid.slopes(nodes).T.astype(self.precision, order="C")
            values = self.expansion.values[: self.expansion.sizes[1], nodes].T
            self.blocks.append((nodes, slopes, values.astype(self.precision, order="C")))

    def expand(self, rows: slice) -> "_Expanded":
        logs, posterior = self.grid.weigh(rows)
        return _Expanded(self, rows, logs, posterior, posterior @ self.expansion.values.T)


class _Expanded(NamedTuple):
    """Some rows' likelihoods in one half, each relative to its own integral."""

    side: _Side
    rows: slice
    logs: FloatArray
    posterior: FloatArray
    """Given this half's answers alone."""
    coefficients: FloatArray

    @property
    def series(self) -> FloatArray:
        return self.coefficients[:, : self.side.expansion.sizes[0]]

    def slopes(self) -> FloatArray:
        """Rows by axes by terms."""
        return self.side.expansion.derivative(self.coefficients)

    def bends(self) -> FloatArray:
        """Rows by axes by axes by terms."""
        expansion = self.side.expansion
        return expansion.derivative(expansion.derivative(self.coefficients, 1))

    def expect(self, other: FloatArray) -> tuple[FloatArray | float, Sums]:
        """As `Grid.expect`, once the other half's series has reweighted the posterior."""
        posterior = other @ self.side.expansion.values[: other.shape[1]]
        posterior *= self.posterior
        return self.side.grid.expect(self.rows, posterior)

    def moved(self, part: slice) -> np.ndarray:
        """Directions by part of the rows by terms: the tangents of the coefficients."""
        precision = self.side.precision
        design = self.side.grid.answers.contrasts[self.rows][part].astype(precision)
        posterior, (_, slopes, values) = self.posterior[part].astype(precision), self.side.blocks[0]
        total = np.zeros((len(slopes), len(design), values.shape[1]), precision)
        for nodes, slopes, values in self.side.blocks:
            if posterior[:, nodes].max() < NEGLIGIBLE:
                continue
            gradients = design @ slopes
            gradients *= posterior[:, nodes]
            total += flat_product(gradients, values)
        return total


def _between(
    first: _Expanded, second: _Expanded, share: FloatArray, moves: FloatArray
) -> FloatArray:
    """The second derivatives that involve both halves, or the correlations."""
    size, precision = share.shape[1], first.side.precision
    own, others = first.side.directions, second.side.directions
    twice = np.tensordot(first.bends() * share[:, None, None], second.bends(), ((0, 3), (0, 3)))
    half = 0.5 * gram(moves, np.tensordot(twice, moves, ((1, 3), (0, 1))))
    # What each half's coefficients are multiplied by in the derivatives by the correlations.
    on_first = first.side.expansion.raised(second.slopes().swapaxes(0, 1) * share, precision)
    on_second = second.side.expansion.raised(first.slopes().swapaxes(0, 1) * share, precision)
    for part in slices(len(share), max(HELD / (BLOCK * others.shape[1]), 16)):
        one, other = first.moved(part), second.moved(part)
        weighted = other[..., :size] * share[part].astype(precision)
        half += own @ _inner(one[..., :size], weighted) @ others.T
        mixed = _inner(on_first[:, :, part], one) @ own.T
        mixed += _inner(on_second[:, :, part], other).swapaxes(0, 1) @ others.T
        half += gram(moves, mixed)
    return half + half.T


def _narrowed(tangents: Terms[FloatArray]) -> tuple[FloatArray, Terms[FloatArray]]:
    """As few orthonormal tangents as span these, and first the matrix that restores these.

    They also keep single precision safe, however the caller's directions are scaled.
    """
    tops, gaps = tangents.tops, tangents.gaps
    joined = tops if gaps is None else np.concatenate([tops, gaps[:, None]], 1)
    axes, sizes, mixes = np.linalg.svd(joined.reshape(-1, joined.shape[2]), full_matrices=False)
    kept = sizes >= 1e-12 * sizes[0]
    narrow = axes[:, kept].reshape(*joined.shape[:2], -1)
    narrowed = Terms(narrow) if gaps is None else Terms(narrow[:, :-1], narrow[:, -1])
    return mixes[kept].T * sizes[kept], narrowed


def _inner(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Sums of products over the rows and terms, which are the last two axes."""
    return flat_product(left.reshape(*left.shape[:-2], -1), right.reshape(len(right), -1).T)
