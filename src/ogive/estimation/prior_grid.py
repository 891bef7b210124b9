"""A grid over the latent variables, as dense as the information in the answers needs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ogive.estimation.part import COARSE_DEPTH, Setting, disagreement
from ogive.numerics.arrays import FloatArray
from ogive.numerics.quadrature import Rule, nodes_needed, product_rule, rule_size, shifted_rule

DEEPER = 1.3
DEEPEST = 60.0


_Plan = tuple[tuple[int, ...], float, int]
"""Nodes for each axis, the reach, and the least number of nodes."""


class Grade(NamedTuple):
    depth: float
    """The exponent of the error aimed at for one person."""
    least: int = 0
    """Nodes for each dimension."""

    def finer(self) -> "Grade":
        return Grade(round(self.depth * DEEPER), round(self.least * DEEPER))


class PriorGrid:
    """`information` is `Conditional.information`; `centres` are people's shifts, if any."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.grade = Grade(COARSE_DEPTH)
        self.rough: Grade | None = None
        self.error = np.inf
        self._held: dict[Grade, tuple[int, ...]] = {}
        self._planned: tuple[object, _Plan] = (None, ((), 0, 0))

    @property
    def likely_final(self) -> Grade:
        """Logistic curves have poles, which slow a product rule more than their curvature says."""
        margin = (
            9 if self.setting.link == "logit" and self.setting.structure.dimensions > 1 else 6.5
        )
        return Grade(round(margin + np.log(self.setting.people)), self.setting.least_nodes)

    def grade_for(self, rough: bool) -> Grade:
        return (rough and self.rough) or self.grade

    def rule(
        self, information: FloatArray, grade: Grade, centres: FloatArray | None = None
    ) -> Rule:
        counts, reach, least = self._plan(information, grade, centres is not None)
        self._held[grade] = counts
        if centres is None:
            return product_rule(counts, reach, least)
        while len((rule := shifted_rule(counts, reach, centres)).nodes) < least:
            counts = tuple(2 * count for count in counts)
        return rule

    def size(
        self, information: FloatArray, grade: Grade, centres: FloatArray | None = None
    ) -> float:
        """About how many nodes the rule would have."""
        counts, reach, least = self._plan(information, grade, centres is not None)
        if centres is None:
            return max(rule_size(counts, reach), least)
        widths = np.ptp(centres, 0) + 2 * np.sqrt(2 * reach)
        size = np.prod(widths * np.sqrt(counts) / np.pi) * 0.85 ** (len(counts) - 1)
        return max(float(size), least)

    def refine(
        self,
        logs_with: Callable[[Grade], FloatArray],
        affordable: Callable[[Grade], bool],
        weights: FloatArray,
        tolerance: float,
        final: bool,
    ) -> bool:
        """Deepen until a finer grid agrees. False if no affordable grid does."""
        least = max(self.grade.least, self.setting.least_nodes * final)
        depth = max(self.grade.depth, COARSE_DEPTH + 1 + 2 * final)
        if self.setting.structure.dimensions == 1:  # spare nodes cost less than a failed check
            depth = max(depth, round(np.log(weights.sum() / tolerance) - 2.4))
        grade = Grade(depth, least)
        if self.rough == self.grade and self.error > tolerance:
            grade = max(grade, self._deeper(self.grade, tolerance)._replace(least=least))
        while affordable(grade) and grade.depth < DEEPEST:
            error = 1.1 * disagreement(logs_with(grade), logs_with(grade.finer()), weights)
            self.error = np.inf if np.isnan(error) else error
            if self.error < tolerance:
                self.grade, self.rough = grade, self.rough if final else grade
                return True
            grade = self._deeper(grade, tolerance)
        return False

    def _deeper(self, grade: Grade, tolerance: float) -> Grade:
        """The error falls about as exp(-depth), and in many dimensions each step is dear."""
        needed = grade.depth + np.ceil(np.log(self.error / tolerance) + 0.3)
        return grade._replace(depth=min(round(1.7 * grade.depth), needed))

    def _plan(self, information: FloatArray, grade: Grade, even: bool) -> _Plan:
        if self._planned[0] != (key := (information.tobytes(), grade, even)):
            self._planned = key, self._new_plan(information, grade, even)
        return self._planned[1]

    def _new_plan(self, information: FloatArray, grade: Grade, even: bool) -> _Plan:
        # An even grid must resolve the prior as well.
        counts = nodes_needed(information + 0.5 if even else information, grade.depth)
        # A rule that is still good is kept, so that small steps meet no jumps.
        held = zip(counts, self._held.get(grade, counts), strict=True)
        counts = tuple(
            max(old if 0.88 * n <= old <= 1.14 * n else n, grade.least) for n, old in held
        )
        return counts, round(grade.depth + len(counts) + 1), grade.least ** len(counts)
