"""Integration on one grid that everyone shares.

Category probabilities are tabulated once for each node, so the likelihood and its derivatives are
matrix products with the indicator matrix of the answers. Covariates that only move the centre of
the latent variables change the weights and leave the table alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ogive.numerics.answers import Answers
from ogive.numerics.arrays import BoolArray, FloatArray, IntArray
from ogive.numerics.integral import Integral, Terms, normalise
from ogive.numerics.jet import gram
from ogive.numerics.quadrature import Rule
from ogive.numerics.tables import IntervalTable, PairTable, Table
from ogive.numerics.threads import map_chunks, slices

CHUNK = 200_000
"""Rows times nodes, or rows times categories, handled at once."""
MANY_ROWS = 10_000
"""Among so many, neighbours are alike, and most nodes are far from all the rows of a chunk."""
FEW_CONTRASTS = 80
MANY_NODES = 10_000
MOST_VISITS = 8e7
"""Rows times nodes, up to which a wide shifted grid lists who may be at each node."""
MOST_PAIRS = 2_000_000
"""Pairs of contrasts times nodes, up to which their counts are summed over chunks."""
FEW_VISITORS = 60
"""With more people likely to be at a node, they share the work on its slopes."""
NEGLIGIBLE = {np.float64: 1e-7, np.float32: 5e-6}
"""The posterior weight below which a node is left out of a row's second derivatives."""

_Visits = tuple[np.ndarray, np.ndarray, FloatArray]
"""Rows, nodes that they may be at, and the root of how many people are expected there."""


def integrate_shared(
    link: str,
    answers: Answers,
    terms: Terms[FloatArray],
    rule: Rule,
    order: int,
    tangents: Terms[FloatArray] | None = None,
    regular: bool = False,
) -> Integral:
    """Tangents are needed for scores and for order 2. `regular` is as for `Grid`."""
    grid = Grid(link, answers, terms, rule, order, tangents, regular)
    count, directions = len(answers.weights), tangents.tops.shape[-1] if tangents else 0
    logs, sums = np.empty(count), Sums()
    scores = np.empty((count, directions), grid.precision if order > 1 else float)

    def integrate(rows: slice) -> Sums:
        logs[rows], posterior = grid.weigh(rows)
        scores[rows], share = grid.expect(rows, posterior)
        return share

    for share in map_chunks(integrate, slices(count, grid.most_rows)):
        sums.add(share)
    if not order:
        return Integral(logs)
    gradient, hessian = grid.derivatives(sums)
    return Integral(logs, gradient, scores if tangents else None, hessian)


@dataclass(slots=True)
class Sums:
    """What a chunk of rows adds to the derivatives."""

    counts: Any = 0.0
    """Contrasts by nodes: the expected number of people."""
    pairs: Any = 0.0
    """Nodes by pairs of contrasts: the same, unless the chunk has put it in `hessian` already."""
    by_shifts: Any = 0.0
    hessian: Any = 0.0
    visits: list[_Visits] = field(default_factory=list)

    def add(self, other: "Sums") -> None:
        self.counts += other.counts
        self.pairs += other.pairs
        self.by_shifts += other.by_shifts
        self.hessian += other.hessian
        self.visits += other.visits


class Grid:
    """A table at the nodes of a rule. Chunks of rows are weighed, and then add to the sums.

    `regular` says that no axis is nearly singular, where the Hessian's terms are large and cancel.
    A large Hessian then takes single precision, which is ample and twice as fast.
    """

    def __init__(
        self,
        link: str,
        answers: Answers,
        terms: Terms[FloatArray],
        rule: Rule,
        order: int,
        tangents: Terms[FloatArray] | None,
        regular: bool,
    ) -> None:
        self.answers, self.shifts, self.order = answers, terms.shifts, order
        self.tangents, self.nodes = tangents, rule.nodes
        self.basis = np.ones((len(rule.nodes), 1 + rule.nodes.shape[1]))
        self.basis[:, 1:] = rule.nodes
        self.table: Table = (
            PairTable(answers.corners, terms, self.basis, order, tangents)
            if answers.corners
            else IntervalTable(link, terms, self.basis, order, tangents)
        )
        self.log_table = answers.contrasted(self.table.log)
        self.log_table[0] += rule.log_weights
        self._by_node = len(self.log_table) > FEW_CONTRASTS
        if self.shifts is not None:
            self._by_node |= MANY_NODES <= len(rule.nodes) < MOST_VISITS / len(answers.weights)
            self.log_table = np.vstack([self.log_table, rule.nodes.T])
        large = answers.chosen.size * len(rule.nodes) > 5e6
        self.precision: Any = np.float32 if regular and large else np.float64
        if tangents:
            self.table.slopes(slice(0))  # fills the table's caches before threads share them

    @property
    def most_rows(self) -> float:
        """For one chunk. Each adds whole tables to the sums, which needs enough rows to pay."""
        by_item = self.order > 1 and not self._by_node and len(self.nodes) < MANY_NODES
        widest = max(len(self.nodes), self.answers.chosen.shape[1])
        return max(CHUNK / widest, 400 if by_item else 100)

    def weigh(self, rows: slice) -> tuple[FloatArray, FloatArray]:
        """The logs of these rows' integrals, and their posterior weights by node."""
        design, offset = self.answers.design(rows), 0.0
        if self.shifts is not None:
            centres = self._centres(rows)
            design, offset = np.hstack([design, centres]), 0.5 * (centres * centres).sum(1)
        # NumPy is quick along the longer axis only.
        tall = len(design) > len(self.nodes)
        posterior = (self.log_table.T @ design.T).T if tall else design @ self.log_table
        if len(self.answers.weights) < MANY_ROWS:
            return normalise(posterior) - offset, posterior
        posterior -= (peak := posterior.max(1))[:, None]
        span = _span(posterior.max(0) > -36)
        posterior[:, : span.start] = posterior[:, span.stop :] = 0
        return normalise(posterior[:, span]) + peak - offset, posterior

    def expect(self, rows: slice, posterior: FloatArray) -> tuple[FloatArray | float, Sums]:
        """These rows' scores, and their share of the sums."""
        if not self.order:
            return 0.0, Sums()
        weights, covariates = self.answers.weights[rows], self.answers.covariates[rows]
        mass, span = posterior * weights[:, None], slice(0, len(self.nodes))
        if self.tangents or len(self.answers.weights) >= MANY_ROWS:
            span = _span(np.abs(posterior).max(0) > 1e-13)
        sums = Sums(np.zeros((self.answers.contrasts.shape[1], len(self.nodes))))
        sums.counts[:, span] = self.answers.design(rows).T @ mass[:, span]
        if self.shifts is not None:
            centres = self._centres(rows)
            offsets = posterior @ self.nodes - centres
            sums.by_shifts = (offsets.T * weights) @ covariates
        if self.tangents is None:
            return 0.0, sums
        chosen = self.answers.chosen[rows].astype(self.precision if self.order > 1 else float)
        if self.order > 1 and self._by_node:
            people, nodes = np.nonzero(posterior[:, span] > NEGLIGIBLE[self.precision])
            nodes += span.start
            compact = nodes.astype(np.min_scalar_type(len(self.nodes)))  # and quicker to sort
            roots = np.sqrt(mass[people, nodes], dtype=self.precision)
            sums.visits.append(((people + rows.start).astype(np.int32), compact, roots))
        elif self.order > 1:
            both = self.answers.both(rows, self.precision).T
            across = mass.T.astype(self.precision, copy=False)
            if len(mass) < len(self.answers.weights) and both.shape[1] * len(across) < MOST_PAIRS:
                sums.pairs = (across @ both).astype(float, copy=False)
            else:
                sums.hessian = self._square_by_item(lambda at: across[at] @ both, sums.counts, span)
        scores = self.table.scores(chosen, posterior, span)
        if self.tangents.shifts is not None:
            moves = np.tensordot(covariates, self.tangents.shifts, (1, 1))
            if self.order > 1:
                sums.hessian += self._moving(chosen, posterior, span, centres, moves, weights)
            scores += (offsets[:, None, :] @ moves)[:, 0]
        return scores, sums

    def derivatives(self, sums: Sums) -> tuple[Terms[FloatArray], FloatArray | None]:
        """From all rows' sums: the gradient, and at order 2 `Integral.hessian`."""
        gradient, curvature = self.table.derivatives(self.answers.by_category(sums.counts))
        gradient = Terms(gradient.tops, gradient.gaps, sums.by_shifts)
        if self.order < 2:
            return gradient, None
        if np.ndim(sums.pairs):
            every = slice(0, len(self.nodes))
            curvature += self._square_by_item(lambda at: sums.pairs[at], sums.counts, every)
        return gradient, curvature + sums.hessian + self._square_by_node(sums.visits)

    def slopes(self, nodes: slice) -> np.ndarray:
        """Nodes by contrasts by directions: a row's contrasts give its log integrand's gradient."""
        slopes = self.answers.contrasted(self.table.slopes(nodes))
        return slopes.swapaxes(0, 1).astype(self.precision, copy=False)

    def _centres(self, rows: slice) -> FloatArray:
        assert self.shifts is not None
        return self.answers.covariates[rows] @ self.shifts.T

    def _square_by_node(self, visits: list[_Visits]) -> FloatArray | float:
        """As `_square_by_item`, for long scales, where each person's posterior covers few nodes."""
        if not visits:
            return 0.0
        rows, nodes, roots = map(np.concatenate, zip(*visits, strict=True))
        order = np.argsort(nodes, kind="stable")
        rows, nodes, roots = rows[order], nodes[order], roots[order]
        edges = np.searchsorted(nodes, np.arange(len(self.nodes) + 1))
        chosen, contrasts = self.answers.chosen, self.answers.contrasts
        crowded = np.diff(edges) > FEW_VISITORS

        def square(node: int) -> FloatArray | float:
            start, stop = edges[node : node + 2]
            slope, present = self.slopes(slice(node, node + 1))[0], contrasts[rows[start:stop]]
            # On a long scale of which each person answers a part, neighbours answer the same part.
            if not (used := present.any(0)).all():
                slope, present = slope[used], present[:, used]
            parts = slices(len(present), 1000)
            answers = (present[part] * roots[start:stop][part, None] for part in parts)
            if len(present) > len(slope) / 2:
                return (slope.T @ (sum(map(_square, answers)) @ slope)).astype(float)
            return sum(_square(each @ slope).astype(float) for each in answers)

        def square_scattered(visits: IntArray) -> FloatArray | float:
            batches = (visits[part] for part in slices(len(visits), 1000))
            return self.table.square((chosen[rows[b]] * roots[b, None], nodes[b]) for b in batches)

        busy, scattered = np.flatnonzero(crowded), np.flatnonzero(~crowded[nodes])
        runs = [busy[part] for part in slices(len(busy), len(busy) / 16)]
        shares = [scattered[part] for part in slices(len(scattered), 10_000)]
        total = sum(map_chunks(lambda run: sum(map(square, run)), runs))
        return total + sum(map_chunks(square_scattered, shares))

    def _square_by_item(
        self, together: Callable[[slice], np.ndarray], counts: FloatArray, span: slice
    ) -> FloatArray:
        """The expected squared gradient of the log integrand, from counts of pairs of answers.

        `together` gives those counts at some nodes.
        """
        assert self.tangents is not None
        size, directions = len(counts), self.tangents.tops.shape[-1]
        first, second = self.answers.pairs
        half, own = np.zeros((directions, directions)), np.arange(size)
        parts = slices(span.stop - span.start, CHUNK / (size * max(directions, size)))
        pairs = np.zeros((parts[-1].stop - parts[-1].start + 1, size, size), self.precision)
        for part in parts:
            nodes = slice(span.start + part.start, span.start + part.stop)
            slopes = np.ascontiguousarray(self.slopes(nodes))
            held = pairs[: len(slopes)]
            held[:, first, second] = together(nodes)
            held[:, 0] = counts[:, nodes].T
            held[:, own, own] = 0.5 * counts[:, nodes].T
            half += gram(slopes, held @ slopes)
        return half + half.T

    def _moving(
        self,
        chosen: FloatArray,
        posterior: FloatArray,
        span: slice,
        centres: FloatArray,
        moves: FloatArray,
        weights: FloatArray,
    ) -> FloatArray:
        """The second derivatives that involve the moving centres."""
        half = np.zeros((moves.shape[-1],) * 2)
        for axis, centre in enumerate(centres.T):
            tilted = posterior * (self.nodes[:, axis] - centre[:, None])
            moments = tilted @ self.basis
            spread = moments[:, 1:] - moments[:, :1] * centres
            spread[:, axis] -= 1
            other = self.table.scores(chosen, tilted, span) + 0.5 * (spread[:, None] @ moves)[:, 0]
            half += (moves[:, axis].T * weights) @ other
        return half + half.T


def _span(used: BoolArray) -> slice:
    return slice(used.argmax(), len(used) - used[::-1].argmax())


def _square(rows: np.ndarray) -> np.ndarray:
    return rows.T @ rows
