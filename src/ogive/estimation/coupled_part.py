"""People who share their item parameters, where the items fall into two halves.

Each half reads fewer latent variables than the whole, as parallel processes and the subscales of a
questionnaire do. So each gets a grid of its own, and a series couples them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import factorial, prod

import numpy as np

from ogive.estimation.objective import Integration
from ogive.estimation.part import Part, Setting, values_of
from ogive.estimation.prior_grid import Grade, PriorGrid
from ogive.estimation.rows import Rows
from ogive.estimation.table_part import SMALL_WORK, Point, TablePart
from ogive.numerics import jet
from ogive.numerics.answers import Answers
from ogive.numerics.arrays import FloatArray, IntArray
from ogive.numerics.coupled import Half, integrate_coupled
from ogive.numerics.hermite import degrees_within
from ogive.numerics.integral import Integral, Terms
from ogive.numerics.jet import Value
from ogive.numerics.quadrature import Rule, nodes_needed

WEAK = 0.25
"""Where a half has less information than this on some axis, derivatives magnify the series' error
by about the -1.5th power of it, and the rule is made finer to match."""
LEAST_INFORMATION = 0.01
FURTHER = 4.0
"""How much deeper than the grids the series goes, for people whose halves disagree."""
MOST_VALUES = 1.5e8
"""Of polynomials at nodes."""


@dataclass(frozen=True)
class _Split(Point):
    """A point whose terms are on each half's own axes."""

    informations: tuple[FloatArray, FloatArray]
    """On each axis of each half, from all the answers."""
    turn: FloatArray
    """From the second half's axes to the canonical ones, which the first has already."""
    rates: FloatArray
    """How fast the series' terms fall with each degree."""
    least: float
    """The least information that a half has on any of its axes, by itself."""


class CoupledPart(TablePart):
    """Where one grid is cheaper, or a half is nearly singular, `alternative` makes the part."""

    def __init__(self, setting: Setting, rows: Rows, alternative: Callable[[], Part]) -> None:
        super().__init__(setting, rows, np.zeros(0, np.intp), alternative)
        items = self.tabled.items
        self._categories = [np.flatnonzero(np.isin(items, h)) for h, _ in setting.structure.halves]
        self._answers = [self._half_of_answers(each) for each in self._categories]
        self._grids = PriorGrid(setting), PriorGrid(setting)
        self._weights = np.sqrt(setting.curvature[items] / np.bincount(items)[items])[:, None]

    @property
    def integration(self) -> Integration:
        found = super().integration
        if self._handed_over:
            return found
        return replace(found, rule="two shared grids, coupled by a Hermite series")

    def refine(self, theta: FloatArray, tolerance: float, final: bool) -> bool:
        if not self._handed_over and isinstance(point := self._at(theta), _Split):
            self._strictness = min(point.least / WEAK, 1) ** 1.5
        return super().refine(theta, tolerance, final)

    def _half_of_answers(self, categories: IntArray) -> Answers:
        ends = np.flatnonzero(np.diff(self.tabled.items[categories], append=-1)) + 1
        return replace(self.answers, chosen=self.answers.chosen[:, categories], item_ends=ends)

    def _new_point(self, theta: Value) -> Point:
        joint = super()._new_point(theta)
        tops, ranks = joint.terms.tops, [rank for _, rank in self.setting.structure.halves]
        weighted = [(jet.value(tops)[:, 1:] * self._weights)[each] for each in self._categories]
        if any(len(each) < rank for each, rank in zip(weighted, ranks, strict=True)):
            return joint
        found = [np.linalg.svd(each, full_matrices=False) for each in weighted]
        own = [each.S[:rank] ** 2 for each, rank in zip(found, ranks, strict=True)]
        if (least := float(min(each[-1] for each in own))) < LEAST_INFORMATION:
            return joint
        between = found[0].Vh[: ranks[0]] @ found[1].Vh[: ranks[1]].T
        first, correlations, second = np.linalg.svd(between)
        sizes, axes = np.linalg.eigh(_with_other(own[1], own[0], between.T))
        turns = first, axes[:, ::-1]
        informations = (
            (first.T @ _with_other(own[0], own[1], between) @ first).diagonal(),
            sizes[::-1],
        )
        along = own[0] @ first**2, (second**2 @ own[1])[: ranks[0]]
        rates = np.log1p(2 / np.array(along)).mean(0) - np.log(np.maximum(correlations, 1e-3))
        pieces, readers = [], []
        for categories, svd, turn in zip(self._categories, found, turns, strict=True):
            # The combinations are constants of this point, chosen to make orthonormal rows.
            combine = (
                svd.U[:, : len(turn)] / svd.S[: len(turn)] @ turn * self._weights[categories]
            ).T
            reader = combine @ tops[categories, 1:]
            readers.append(jet.inverse(jet.cholesky(reader @ reader.mT)) @ reader)
            padding = np.zeros((1, ranks[1] - len(turn)))
            slopes = tops[categories, 1:] @ readers[-1].mT
            pieces.append(jet.concatenate([tops[categories, :1], slopes, padding]))
        turn = turns[1].T @ second.T
        terms = Terms(
            jet.concatenate(pieces, 0)[np.argsort(np.concatenate(self._categories))],
            joint.terms.gaps,
            correlations=readers[0] @ readers[1].mT @ turn,
        )
        return _Split(joint.key, terms, joint.information, None, informations, turn, rates, least)

    def _integral(
        self, point: Point, grade: Grade, order: int, tangents: Terms[FloatArray] | None
    ) -> Integral:
        assert isinstance(point, _Split)
        turns = np.eye(len(point.rates)), point.turn
        halves = list(map(Half, self._answers, self._categories, self._rules(point, grade), turns))
        degrees = degrees_within(1 / _highest(point, grade), 1)
        link, values = self.setting.link, values_of(point.terms)
        return integrate_coupled(link, halves, values, degrees, order, tangents, point.least > 0.05)

    def _rules(self, point: _Split, grade: Grade) -> list[Rule]:
        halves = zip(self._grids, point.informations, strict=True)
        return [grid.rule(information, grade) for grid, information in halves]

    def _node_count(self, point: Point, grade: Grade) -> int:
        assert isinstance(point, _Split)
        return prod(len(rule.nodes) for rule in self._rules(point, grade))

    def _cost(self, point: Point, grade: Grade) -> float:
        if not isinstance(point, _Split):
            return np.inf
        reaches = _highest(point, grade) + len(point.rates) / 2
        terms, cost = np.prod(reaches) / factorial(len(reaches)), SMALL_WORK / 2
        for grid, information in zip(self._grids, point.informations, strict=True):
            nodes = grid.size(information, grade)
            values = nodes * terms * (2 + len(information) - len(reaches))
            if values > MOST_VALUES:
                return np.inf
            cost += self._grid_cost(nodes) + values * (5 + len(self.rows) / 20)
        return float(cost)

    def _excess(self, point: Point, grade: Grade) -> float:
        """The cost as a share of that of one grid, or of own nodes.

        Against one grid it counts double, for its dearer Hessian.
        """
        if (cost := self._cost(point, grade)) == np.inf:
            return cost
        final = max(grade, self.grid.likely_final)
        one_grid = 2 * self._cost(point, final) / super()._cost(point, final)
        return max(one_grid if one_grid < np.inf else 0.0, cost / self._own_cost(point, grade))


def _highest(point: _Split, grade: Grade) -> FloatArray:
    """The series' degree on each axis: as high as it matters, and the first grid resolves."""
    resolved = np.array(nodes_needed(point.informations[0], grade.depth)) - 1
    return np.minimum((grade.depth + FURTHER) / point.rates, resolved)


def _with_other(own: FloatArray, other: FloatArray, between: FloatArray) -> FloatArray:
    """The information on one half's variables, counting what the other's answers tell of them."""
    noise = np.diag(1 + 1 / other) - between.T @ between
    return np.diag(own) + between @ np.linalg.solve(noise, between.T)
