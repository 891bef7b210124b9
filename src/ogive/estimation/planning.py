"""Chooses how each person is integrated, from the model's structure and who shares what."""

from collections.abc import Sequence

import numpy as np

from ogive.estimation.adaptive_part import AdaptivePart
from ogive.estimation.coupled_part import CoupledPart
from ogive.estimation.objective import Integration
from ogive.estimation.part import Part, Setting
from ogive.estimation.rows import Evaluated, Rows
from ogive.estimation.table_part import TablePart
from ogive.numerics.arrays import FloatArray, IntArray, distinct_rows
from ogive.numerics.jet import Jet, Value

FEWEST_ROWS = 40
"""A table pays for itself when this many distinct rows share it,"""
FEWEST_TERMS = 5000
"""and it saves this many answers times nodes."""
FEW_CELLS = 3
MOST_DIMENSIONS = 6
"""Of one grid. Coupled grids may have two fewer each."""
COUPLED_CELLS = 8
"""Up to this many cells, coupled grids for each cost less than one grid that is shifted."""


class Parts:
    """Several parts that act as one. `places` lists their rows' positions in `rows`, in order."""

    def __init__(self, rows: Rows, parts: Sequence[Part], places: IntArray) -> None:
        self.rows, self.parts, self.places = rows, parts, places

    def evaluate(
        self, theta: Value, order: int, by_row: bool = False, rough: bool = False
    ) -> Evaluated:
        results = (part.evaluate(theta, order, by_row, rough) for part in self.parts)
        return Evaluated.total(results, self.places if by_row else None)

    def metric(self, theta: Jet) -> FloatArray:
        return np.sum([part.metric(theta) for part in self.parts], 0)

    def refine(self, theta: FloatArray, tolerance: float, final: bool) -> bool:
        return refine_all(self.parts, theta, tolerance, final)

    @property
    def work(self) -> float:
        return sum(part.work for part in self.parts)

    @property
    def integration(self) -> Integration:
        return joint_integration(self.parts)


def refine_all(parts: Sequence[Part], theta: FloatArray, tolerance: float, final: bool) -> bool:
    """Share the tolerance among the parts, half by their size and half equally."""
    sizes = np.array([part.rows.weights.sum() for part in parts])
    shares = (sizes / sizes.sum() + 1 / len(parts)) / 2
    changed = [
        part.refine(theta, tolerance * share, final)
        for part, share in zip(parts, shares, strict=True)
    ]
    return any(changed)


def joint_integration(parts: Sequence[Part]) -> Integration:
    each = [part.integration for part in parts]
    return Integration(
        " and ".join(dict.fromkeys(rule for one in each for rule in one.rule.split(" and "))),
        max(one.dimensions for one in each),
        max(one.nodes for one in each),
        sum(one.error for one in each),
    )


def plan(setting: Setting, rows: Rows, shift: bool = True) -> Part:
    """Tables for cells of people who share item parameters, adaptive nodes for the rest."""
    structure = setting.structure
    widest = structure.halves[1][1] + 2 if structure.halves else structure.dimensions
    if structure.specific or min(widest, structure.dimensions) > MOST_DIMENSIONS:
        return _adaptive(setting, rows)
    values = rows.values
    shifts = np.append(structure.shifting, np.ones(rows.continuous.shape[1], bool))
    shifts &= shift and structure.dimensions > 0
    if structure.halves and shifts.any():
        shifts &= len(distinct_rows(values)[0]) > COUPLED_CELLS
    seen = ~np.isnan(rows.continuous)
    first, cell = distinct_rows(np.column_stack([values[:, ~shifts], seen, rows.person_values]))
    if len(first) == 1:
        return _table(setting, rows, shifts)
    sizes = np.bincount(cell)
    each = rows.codes.shape[1] * 9**structure.dimensions
    tabled = sizes >= max(FEWEST_ROWS, FEWEST_TERMS / each)
    if (~tabled).sum() <= FEW_CELLS:
        tabled[:] = True
    if not tabled.any():
        return _adaptive(setting, rows)
    ordered = np.split(np.argsort(cell, kind="stable"), np.cumsum(sizes)[:-1])
    members = [ordered[k] for k in np.flatnonzero(tabled)]
    parts: list[Part] = [_table(setting, rows.take(each), shifts) for each in members]
    if not tabled.all():
        members.append(np.flatnonzero(~tabled[cell]))
        parts.append(_adaptive(setting, rows.take(members[-1])))
    return Parts(rows, parts, np.concatenate(members))


def _table(setting: Setting, rows: Rows, shifts: np.ndarray) -> Part:
    shifting = np.flatnonzero(shifts & (np.ptp(rows.values, 0) > 0))

    def alternative() -> Part:
        return plan(setting, rows, shift=False) if len(shifting) else _adaptive(setting, rows)

    def one_grid() -> Part:
        if setting.structure.dimensions > MOST_DIMENSIONS:
            return _adaptive(setting, rows)
        return TablePart(setting, rows, shifting, alternative)

    coupled = setting.structure.halves and not len(shifting)
    return CoupledPart(setting, rows, one_grid) if coupled else one_grid()


def _adaptive(setting: Setting, rows: Rows) -> Part:
    """People who always gave an end category have lopsided posteriors, and need more nodes."""
    highest = (rows.codes == setting.system.threshold_totals) | (rows.codes < 0)
    extreme = (rows.codes <= 0).all(1) | highest.all(1)
    members = [np.flatnonzero(extreme), np.flatnonzero(~extreme)]
    effort = len(members[1]) * 5 ** (setting.structure.dimensions + setting.structure.nested)
    if not len(members[0]) or effort < 4000:
        return AdaptivePart(setting, rows)
    parts = [AdaptivePart(setting, rows.take(each)) for each in members]
    return Parts(rows, parts, np.concatenate(members))
