"""How an input's columns became its model's, in a form that is saved and repeated on new rows.

NaN is missing, and in a condition, unknown.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ogive.data.recoding import Answer
from ogive.model.expression import COMPARISONS, FUNCTIONS, Call, Expression, names_in
from ogive.numerics.arrays import FloatArray

Column = Callable[[str], FloatArray]
Ranges = Iterable[tuple[float, float]]

OPERATIONS: dict[str, Callable[..., Any]] = {
    **FUNCTIONS,
    **COMPARISONS,
    "/=": COMPARISONS["!="],
    "%": np.fmod,
    "**": lambda a, b: np.where(np.isnan(a + b), np.nan, a**b),
    "not": lambda a: np.where(np.isnan(a), np.nan, a == 0),
    "and": lambda a, b: np.where((a == 0) | (b == 0), 0.0, np.abs(np.sign(a * b))),
    "or": lambda a, b: np.where((abs(a) > 0) | (abs(b) > 0), 1.0, a * b),
    "sum": lambda *each: np.sum(each, 0),
    "mean": lambda *each: np.nansum(each, 0) / (~np.isnan(each)).sum(0),
    "is missing": lambda a: 1.0 * np.isnan(a),
    "cut at": lambda a, *cuts: np.where(np.isnan(a), np.nan, np.searchsorted(cuts, a)),
}


class Step(NamedTuple):
    """One assignment, with names spelled as declared and the fitted rows' means as numbers."""

    target: str
    value: Expression | None
    """None if it takes a cluster's mean, which new rows cannot repeat."""
    condition: Expression | None = None
    creates: bool = False

    @property
    def sources(self) -> list[str]:
        parts = [each for each in (self.value, self.condition) if each is not None]
        kept = [] if self.creates or self.condition is None else [self.target]
        return [*kept, *(name for part in parts for name in names_in(part))]


@dataclass(frozen=True)
class Reading:
    missing: Mapping[str, tuple[tuple[float, float], ...]] = field(default_factory=dict)
    """For each column, the ranges of numbers that mean missing."""
    steps: tuple[Step, ...] = ()
    timed: tuple[tuple[str, str], ...] = ()
    """Each outcome that counts only where a column has its time, with that column."""
    group: str | None = None
    group_values: tuple[float, ...] = ()
    """Each group's number in `group`. Without them, the column's levels name the groups."""
    numbered: Mapping[str, tuple[tuple[Answer, float], ...]] = field(default_factory=dict)
    """For each column of ordered categories, the numbers that DEFINE saw."""

    def steps_for(self, names: Iterable[str], given: Collection[str] = ()) -> tuple[Step, ...]:
        """The steps behind these variables, leaving out those of the variables `given`."""
        needed, steps = set(names), []
        for step in reversed(self.steps):
            if step.target in needed and step.target not in given:
                needed.remove(step.target)
                needed.update(step.sources)
                steps.append(step)
        return tuple(reversed(steps))


def without_codes(column: FloatArray, codes: Ranges) -> FloatArray:
    for low, high in codes:
        column = np.where((column >= low) & (column <= high), np.nan, column)
    return column


def value_of(
    expression: Expression,
    column: Column,
    operations: Mapping[str, Callable[..., Any]] = OPERATIONS,
) -> Any:
    if isinstance(expression, str):
        return column(expression)
    if not isinstance(expression, Call):
        return np.float64(expression)
    values = [value_of(each, column, operations) for each in expression.arguments]
    with np.errstate(all="ignore"):
        return operations[expression.function](*values)


def assigned(step: Step, value: Any, holds: Any, column: Column) -> Any:
    """The step's target afterwards, from its value and its condition's."""
    before = np.nan if step.creates or step.condition is None else column(step.target)
    return np.where(np.abs(holds) > 0, np.where(np.isinf(value), np.nan, value), before)
