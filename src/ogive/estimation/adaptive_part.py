"""People integrated each by themselves: the general path."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from ogive.estimation.adaptive_rule import AdaptiveRule, Effort
from ogive.estimation.conditional import Given
from ogive.estimation.objective import Integration
from ogive.estimation.part import (
    STEEP,
    Setting,
    moment_metric,
    steepness,
    tangents_of,
    through_terms,
    values_of,
)
from ogive.estimation.picks import Picks
from ogive.estimation.prior_grid import Grade, PriorGrid
from ogive.estimation.rows import Evaluated, Rows
from ogive.numerics import jet
from ogive.numerics.adaptive import AnyNodes, Nodes, integrate_adaptive
from ogive.numerics.arrays import FloatArray
from ogive.numerics.integral import Terms
from ogive.numerics.jet import Jet, Value
from ogive.numerics.laplace import laplace
from ogive.numerics.threads import map_chunks, slices

CHUNK = 1_500_000
"""The size of the largest tangent held at once."""
CHECKED_ROWS = 2000
MOST_GRID_NODES = 30_000

Choice = Grade | Effort


class Chunk(NamedTuple):
    rows: Rows
    given: Given
    picks: Picks


class AdaptivePart:
    """Nodes follow each person's posterior, unless a few steep answers make it far from normal.

    Then a mode says little about it, and a grid over the prior is both safer and smaller.
    """

    def __init__(self, setting: Setting, rows: Rows) -> None:
        self.setting, self.rows = setting, rows
        system, structure = setting.system, setting.structure
        seen = (rows.codes >= 0)[:, structure.blocks] & (structure.blocks >= 0)
        self._answers = float(seen.sum())
        # People with as many answers as each other share a chunk, so that little is padding.
        self._order = np.lexsort((seen.sum(2).max(1), seen.any(2).sum(1)))
        width = seen.sum((1, 2)).max() + len(system.causes) + len(system.model.continuous) ** 2
        size = width * (structure.dimensions + 2) * max(system.parameters.size, 1)
        most = min(CHUNK / size, max(len(rows) / 2, 4e4 / (width * 3**structure.dimensions)))
        self.chunks = [
            _pack(setting, rows.take(self._order[part])) for part in slices(len(rows), most)
        ]
        self._probe = _pack(setting, rows.take(slice(None, None, 1 + len(rows) // 60)))
        self._rule, self._grid = AdaptiveRule(setting, len(rows), self._answers), PriorGrid(setting)
        self._steep, self._checked_at, self._nodes = False, np.zeros(0), 0

    @property
    def work(self) -> float:
        return 30 * self._answers * self._nodes

    @property
    def integration(self) -> Integration:
        structure, effort = self.setting.structure, self._rule.effort
        rule, error = "adaptive Gauss-Hermite quadrature", self._rule.error
        if self._steep:
            rule, error = "a grid for each person", self._grid.error
        elif effort and effort.draws:
            rule = f"adaptive quasi-Monte Carlo (seed {self.setting.options.seed})"
        if structure.nested:
            rule += ", with one inner dimension for each block of outcomes"
        return Integration(rule, structure.dimensions + structure.nested, self._nodes, error)

    def evaluate(
        self, theta: Value, order: int, by_row: bool = False, rough: bool = False
    ) -> Evaluated:
        link = self.setting.link
        choice, nodes = self.rule_at(jet.value(theta), rough)
        self._nodes = self._nodes if rough else len(nodes.basis)

        def evaluate_chunk(chunk: Chunk) -> Evaluated:
            terms = self.terms(theta, chunk)
            tangents = tangents_of(terms, theta) if order > 1 or (order and by_row) else None
            values, weights = values_of(terms), chunk.rows.weights
            placement, own = self.placement(values, choice), self.own_nodes(chunk, choice, nodes)
            integral = integrate_adaptive(link, values, weights, placement, own, order, tangents)
            result = through_terms(theta, terms, integral, weights, order)
            return result if by_row else replace(result, logs=None, scores=None)

        return Evaluated.total(map_chunks(evaluate_chunk, self.chunks), self._order)

    def metric(self, theta: Jet) -> FloatArray:
        def chunk_metric(chunk: Chunk) -> FloatArray:
            weights = (chunk.picks.codes >= 0) * chunk.rows.weights[:, None, None]
            return moment_metric(self.setting, self.terms(theta, chunk), theta, weights)

        return sum(map_chunks(chunk_metric, self.chunks), np.zeros((theta.tangent.shape[1],) * 2))

    def refine(self, theta: FloatArray, tolerance: float, final: bool) -> bool:
        information, ratio = self._spread(theta)
        # The error depends on the spread of the latent responses, and hardly on the rest.
        spread = np.append(information, [ratio, final]) + 0.1
        if self._checked_at.size and np.allclose(spread, self._checked_at, rtol=0.07):
            return False
        before = (self._steep, self._grid.grade, self._rule.effort, self._checked_at.size)
        check = _Check(self, theta, information)

        def affordable(grade: Grade) -> bool:
            return self._grid.size(information, grade) < MOST_GRID_NODES

        self._steep = self._wants_grid(information, ratio) and self._grid.refine(
            check.logs, affordable, check.weights, tolerance, final
        )
        if not self._steep:
            self._rule.refine(information, check.logs, check.weights, tolerance, final)
        self._checked_at = spread
        self._nodes = len(self.rule_at(theta)[1].basis)
        return before != (self._steep, self._grid.grade, self._rule.effort, spread.size)

    def terms(self, theta: Value, chunk: Chunk) -> Terms[Value]:
        return self.setting.conditional(theta, chunk.given).terms(chunk.picks)

    def rule_at(self, theta: FloatArray, rough: bool = False) -> tuple[Choice, Nodes]:
        information, ratio = self._spread(theta)
        steep, grade = self._steep, self._grid.grade_for(rough)
        if not self._checked_at.size:
            steep = self._steep = self._wants_grid(information, ratio)
        elif not steep and self._wants_grid(information, ratio / 2):  # far from the last check
            steep, grade = True, self._grid.likely_final
        if steep and self._grid.size(information, grade) < 2 * MOST_GRID_NODES:
            return grade, self.nodes(information, grade)
        effort = self._rule.effort_for(information, rough)
        return effort, self.nodes(information, effort)

    def nodes(self, information: FloatArray, choice: Choice) -> Nodes:
        if isinstance(choice, Grade):
            return Nodes(self._grid.rule(information, choice))
        return self._rule.nodes(choice, 0)

    def placement(self, terms: Terms[FloatArray], choice: Choice) -> FloatArray:
        if isinstance(choice, Effort):
            return laplace(self.setting.link, terms, self.setting.structure.nested)
        size = terms.tops.shape[-1]
        return np.broadcast_to(np.eye(size), (len(terms.tops), 1, size, size))

    def own_nodes(self, chunk: Chunk, choice: Choice, nodes: Nodes) -> AnyNodes:
        """The nodes, or for quasi-Monte Carlo each person's own version of them."""
        if isinstance(choice, Effort) and choice.draws:
            return lambda row: self._rule.nodes(choice, int(chunk.rows.ids[row]))
        return nodes

    def _spread(self, theta: FloatArray) -> tuple[FloatArray, float]:
        """Each axis's information, and the steepest answer's explained to residual variance."""
        conditional = self.setting.conditional(theta, self._probe.given)
        tops = conditional.terms(self._probe.picks).tops
        return conditional.information, steepness(self.setting, tops)

    def _wants_grid(self, information: FloatArray, ratio: float) -> bool:
        few = len(information) <= 3 and not self.setting.structure.nested
        return few and ratio > STEEP * (0.6 if self._steep else 1)


class _Check:
    """Tries rules at one point: on everyone, or on evenly spread people when they are many."""

    def __init__(self, part: AdaptivePart, theta: FloatArray, information: FloatArray) -> None:
        self.part, self.information, chunks = part, information, part.chunks
        if (stride := len(part.rows) // CHECKED_ROWS) > 1:
            chunks = AdaptivePart(part.setting, part.rows.take(slice(None, None, stride))).chunks
        self.chunks = [(chunk, part.terms(theta, chunk)) for chunk in chunks]
        weights = np.concatenate([chunk.rows.weights for chunk in chunks])
        self.weights = weights * (part.rows.weights.sum() / weights.sum())
        self.logs = cache(self._logs)
        self._placements: dict[tuple[int, type], FloatArray] = {}

    def _logs(self, choice: Choice) -> FloatArray:
        nodes, link = self.part.nodes(self.information, choice), self.part.setting.link

        def logs(k: int) -> FloatArray:
            (chunk, terms), key = self.chunks[k], (k, type(choice))
            if key not in self._placements:
                self._placements[key] = self.part.placement(terms, choice)
            placement, own = self._placements[key], self.part.own_nodes(chunk, choice, nodes)
            return integrate_adaptive(link, terms, chunk.rows.weights, placement, own, 0).logs

        return np.concatenate(list(map_chunks(logs, range(len(self.chunks)))))


def _pack(setting: Setting, rows: Rows) -> Chunk:
    """Move each person's answered blocks, and the answers within them, to the front."""
    blocks = setting.structure.blocks
    codes = np.where(blocks < 0, -1, rows.codes[:, blocks])
    seen = codes >= 0
    within = np.argsort(~seen, 2, kind="stable")[:, :, : max(seen.sum(2).max(), 1)]
    used = seen.any(2)
    among = np.argsort(~used, 1, kind="stable")[:, : max(used.sum(1).max(), 1), None]
    people = np.arange(len(rows))[:, None, None]
    within = within[people[..., 0], among[..., 0]]
    items, codes = blocks[among, within], codes[people, among, within].astype(np.intp)
    return Chunk(rows, rows.given(), Picks(setting.system, items, codes))
