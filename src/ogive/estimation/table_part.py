"""People who share their item parameters, integrated on one grid."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive.estimation.categories import paired_categories, single_categories
from ogive.estimation.conditional import Given
from ogive.estimation.objective import Integration
from ogive.estimation.part import (
    STEEP,
    Part,
    Setting,
    moment_metric,
    steepness,
    tangents_of,
    through_terms,
    values_of,
)
from ogive.estimation.picks import Picks
from ogive.estimation.prior_grid import DEEPEST, Grade, PriorGrid
from ogive.estimation.rows import Evaluated, Rows
from ogive.numerics import jet
from ogive.numerics.answers import Answers
from ogive.numerics.arrays import FloatArray, IntArray
from ogive.numerics.integral import Integral, Terms, live_directions, widened
from ogive.numerics.jet import Jet, Value
from ogive.numerics.quadrature import nodes_needed
from ogive.numerics.shared_grid import integrate_shared

SMALL_WORK = 3e6
"""Below this a coarse grid saves less time than the extra steps cost."""


@dataclass(frozen=True)
class Point:
    key: bytes
    terms: Terms[Value]
    information: FloatArray
    centres: FloatArray | None


class TablePart:
    """`shifting` lists the columns of the rows' values that differ, and only move the factors.

    Where a grid would cost too much, the part hands over to the one that `alternative` makes.
    """

    def __init__(
        self, setting: Setting, rows: Rows, shifting: IntArray, alternative: Callable[[], Part]
    ) -> None:
        self.setting, self.rows, self.shifting = setting, rows, shifting
        self._make_alternative, self._handed_over = alternative, False
        values = rows.values
        centre = values[:1].copy()
        centre[0, shifting] = rows.weights @ values[:, shifting] / rows.weights.sum()
        one = rows.take(slice(1)).given()
        answered = rows.codes.max(0, keepdims=True) >= 0 if rows.columns else True
        self.given = Given(centre, one.patterns, None, one.columns, answered)
        thresholds, pairs = setting.system.threshold_totals, setting.structure.pairs
        self.singles = single_categories(rows.codes, thresholds)
        self.tabled = (
            paired_categories(rows.codes, thresholds, pairs) if len(pairs) else self.singles
        )
        items, codes, chosen, item_ends, corners = self.tabled
        self._picks = Picks(setting.system, items[None, None], codes[None, None])
        covariates = values[:, shifting] - centre[:, shifting]
        self.answers = Answers(chosen, item_ends, rows.weights, covariates, corners)
        self.grid = PriorGrid(setting)
        self._nodes, self._work, self._checked_at = 0, 0.0, np.zeros(0)
        self._strictness = 1.0
        """The share of a tolerance that the grid may use."""
        self._strays = 0
        """Evaluations since the last check that were beyond a grid."""
        self._point: tuple[Value, Point] | None = None
        self._latest: tuple[bytes, Grade | None, FloatArray] = (b"", None, np.zeros(0))

    @cached_property
    def alternative(self) -> Part:
        return self._make_alternative()

    @property
    def work(self) -> float:
        if self._handed_over or not self._nodes:
            return self.alternative.work if "alternative" in self.__dict__ else 0.0
        return self._work + len(self.rows) * self.answers.chosen.shape[1] ** 2 / 3

    @property
    def integration(self) -> Integration:
        if self._handed_over:
            return self.alternative.integration
        dimensions = self.setting.structure.dimensions
        return Integration("a shared grid", dimensions, self._nodes, self.grid.error)

    def evaluate(
        self, theta: Value, order: int, by_row: bool = False, rough: bool = False
    ) -> Evaluated:
        if self._handed_over:
            return self.alternative.evaluate(theta, order, by_row, rough)
        point, grid = self._at(theta), self.grid
        if not self._nodes and self._cost(point, grid.likely_final) < SMALL_WORK:
            grid.grade, grid.error = grid.likely_final, 0.01
        grade, tangents = grid.grade_for(rough), None
        while self._excess(point, grade) <= 1 and grade.depth < DEEPEST:
            if order > 1 or (order and by_row):
                tangents = tangents_of(point.terms, theta)
            integral = self._integrate(point, grade, order, tangents)
            if point.terms.correlations is None or np.isfinite(integral.logs).all():
                return through_terms(theta, point.terms, integral, self.rows.weights, order)
            grade = grade.finer()  # a series too short to be positive for everyone
        self._strays += 1
        return self.alternative.evaluate(theta, order, by_row, rough)

    def metric(self, theta: Jet) -> FloatArray:
        """Measured at a few made-up people who have the covariates' means and covariances."""
        weights, covariates = self.rows.weights, self.answers.covariates
        values = self.given.values
        plain = not len(self.shifting) and self.tabled is self.singles
        if plain and self._at(theta).terms.correlations is None:
            tops, gaps, *_ = self._at(theta).terms
            terms = Terms(tops[None, None], None if gaps is None else gaps[None, None])
            return moment_metric(self.setting, terms, theta, self._counts[None, None])
        if count := len(self.shifting):
            root = np.linalg.qr(covariates * np.sqrt(weights / weights.sum())[:, None]).R
            values = np.repeat(values, 2 * len(root), 0)
            values[:, self.shifting] += np.sqrt(count) * np.concatenate([root, -root])
        given = replace(self.given, values=values)
        items, codes = (np.tile(each, (len(values), 1, 1)) for each in self.singles[:2])
        picks = Picks(self.setting.system, items, codes)
        terms = self.setting.conditional(theta, given).terms(picks)
        counts = np.broadcast_to(self._counts / len(values), items.shape)
        return moment_metric(self.setting, terms, theta, counts)

    def refine(self, theta: FloatArray, tolerance: float, final: bool) -> bool:
        if self._handed_over:
            return self.alternative.refine(theta, tolerance, final)
        point, before = self._at(theta), self.grid.grade
        # A costly check is not repeated for a curve that has barely moved.
        spread, checked = np.append(point.information, final) + 0.1, self._checked_at
        strays, self._strays = self._strays, 0
        costly = checked.size and not strays and self.work > SMALL_WORK
        if costly and np.allclose(spread, checked, rtol=0.03):
            return False
        self._checked_at = spread

        def logs_with(grade: Grade) -> FloatArray:
            known = self._latest[:2] == (point.key, grade)
            return self._latest[2] if known else self._integrate(point, grade, 0).logs

        # Handing over a little early keeps later steps from flipping between the two rules.
        def affordable(grade: Grade) -> bool:
            return strays < 3 and self._excess(point, grade) < 0.8

        if self.grid.refine(
            logs_with, affordable, self.rows.weights, tolerance * self._strictness, final
        ):
            self._note_size(point)
            return self.grid.grade != before
        self._handed_over = True
        if final and self.grid.rough:
            self.alternative.refine(theta, 10 * tolerance, False)
        self.alternative.refine(theta, tolerance, final)
        return True

    @cached_property
    def _counts(self) -> FloatArray:
        return np.einsum("n,nk->k", self.rows.weights, self.singles.chosen)

    def _at(self, theta: Value) -> Point:
        if self._point and self._point[0] is theta and isinstance(theta, Jet):
            return self._point[1]
        if self._point and isinstance(theta, np.ndarray) and self._point[1].key == theta.tobytes():
            return self._point[1]
        self._point = (theta, self._new_point(theta))
        return self._point[1]

    def _new_point(self, theta: Value) -> Point:
        conditional = self.setting.conditional(theta, self.given)
        tops, gaps, *_ = conditional.terms(self._picks)
        # Near a singular covariance matrix a shift is too long to follow by weights alone.
        follows = len(self.shifting) and conditional.information.min() > 1e-3
        shifts = conditional.shifts(self.shifting) if follows else None
        centres = self.answers.covariates @ jet.value(shifts).T if follows else None
        terms = Terms(
            tops[0, 0], None if gaps is None or self.answers.corners else gaps[0, 0], shifts
        )
        return Point(jet.value(theta).tobytes(), terms, conditional.information, centres)

    def _integrate(
        self, point: Point, grade: Grade, order: int, tangents: Terms[FloatArray] | None = None
    ) -> Integral:
        live = None if tangents is None else live_directions(tangents)
        if tangents is None or live is None:
            integral = self._integral(point, grade, order, tangents)
        else:
            rest = (None if each is None else each[..., live] for each in tangents[1:])
            narrow = Terms(tangents.tops[..., live], *rest)
            integral = widened(self._integral(point, grade, order, narrow), live)
        self._latest = (point.key, grade, integral.logs)
        # The size of a small grid decides nothing until it is checked.
        if grade == self.grid.grade and not 0 < self._work < SMALL_WORK / 4:
            self._note_size(point)
        return integral

    def _note_size(self, point: Point) -> None:
        grade = self.grid.grade
        self._nodes, self._work = self._node_count(point, grade), self._cost(point, grade)

    def _integral(
        self, point: Point, grade: Grade, order: int, tangents: Terms[FloatArray] | None
    ) -> Integral:
        rule = self.grid.rule(point.information, grade, point.centres)
        link, values = self.setting.link, values_of(point.terms)
        regular = bool(point.information.min(initial=1) > 0.05)
        return integrate_shared(link, self.answers, values, rule, order, tangents, regular)

    def _node_count(self, point: Point, grade: Grade) -> int:
        return len(self.grid.rule(point.information, grade, point.centres).nodes)

    def _size(self, point: Point, grade: Grade) -> float:
        if len(self.shifting) and point.centres is None:
            return np.inf
        return self.grid.size(point.information, grade, point.centres)

    def _cost(self, point: Point, grade: Grade) -> float:
        """About the nanoseconds that a gradient takes."""
        return self._grid_cost(self._size(point, grade))

    def _grid_cost(self, nodes: float) -> float:
        categories = self.answers.chosen.shape[1]
        tabulating = 200 if self.answers.corners else 100
        # Shifts in many dimensions make the Hessian dear, so they count extra.
        shifted = max(self.setting.structure.dimensions - 2, 1) if len(self.shifting) else 1
        return nodes * (len(self.rows) * (6 + categories / 10) * shifted + tabulating * categories)

    def _excess(self, point: Point, grade: Grade) -> float:
        """The grid's cost as a share of the most that it may be before own nodes pay."""
        size = self._size(point, grade)
        if (cost := self._grid_cost(size)) < SMALL_WORK:
            return 0.0
        memory = size * self.answers.chosen.shape[1] / 1.5e7
        return max(cost / self._own_cost(point, grade), memory)

    def _own_cost(self, point: Point, grade: Grade) -> float:
        """As `_cost`, for each person's own nodes."""
        typical = grade.depth + 2 if len(point.information) < 5 else grade.depth / 2 + 0.5
        counts = np.minimum(nodes_needed(point.information, grade.depth), typical)
        own = float(np.prod(np.maximum(counts, grade.least))) * (6 if self.answers.corners else 1)
        if len(counts) < 3 or steepness(self.setting, jet.value(point.terms.tops)) > STEEP:
            own = max(
                own, min(self.grid.size(point.information, grade), self._size(point, grade)) / 2
            )
        return 1e7 + len(self.rows) * len(self.singles.item_ends) * (own * 60.0 + 2000)
