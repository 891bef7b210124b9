"""What a calibration knows beyond its model: its covariates' own units, and whose subitems are."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ogive.analyses.harmonize_items import StudyRecipe
from ogive.analyses.irt_data import Coding
from ogive.data.frame import CUT, Frame
from ogive.errors import InputError
from ogive.model.expression import Expression, call, total
from ogive.model.items import Group, Item
from ogive.model.table import Model
from ogive.numerics.arrays import BoolArray, FloatArray


@dataclass(frozen=True)
class Scaling:
    """Empty for a model that comes from no calibration."""

    coding: Coding = field(default_factory=lambda: Coding({}))
    subitems: tuple[Item, ...] = ()
    groups: tuple[Group, ...] = ()
    centres: Mapping[str, float] = field(default_factory=dict)
    """For each covariate that the model centres under the caller's own name for it."""

    @classmethod
    def of(cls, source: Any) -> "Scaling":
        if calibrated := getattr(source, "calibrated", None):
            coding, scale = calibrated
            groups = scale.groups
            centres = {term.name: term.centre for term in coding.terms if term.centre}
        elif isinstance(recipe := getattr(source, "recipe", None), StudyRecipe):
            coding, scale, centres = recipe.coding, recipe.scale, {}
            by = recipe.layout.layout.group if recipe.layout else None
            groups = tuple(Group(name, ((name, f"{by}={name}"),)) for name in source.model.groups)
        else:
            return cls()
        return cls(coding, tuple(item for item in scale.items if item.where), groups, centres)

    def origins(self, model: Model) -> dict[str, tuple[str, float]]:
        """For each centred column of the model, the caller's column and its centre."""
        found = {name: (name, centre) for name, centre in self.centres.items()}
        times = {curve.time_name for curve in model.curves}
        for name, source, centre in self.coding.terms:
            if centre is not None and source not in times:
                carried = (each for each in model.moderators if each.startswith(f"centred {name}["))
                found |= dict.fromkeys(carried, (source, centre))
        return found

    def levels(self, frame: Frame) -> dict[str, FloatArray]:
        """Who is in each level of the groupings that the frame has a column for."""
        present = tuple(each for each in self.coding.groupings if _column(each.term) in frame)
        members = replace(self.coding, groupings=present, terms=()).around(frame, {}).members
        for term, levels in present:
            if not np.any([members[level] for level in levels], 0).all():
                raise InputError(f"The covariate {term} has missing values. Drop those rows.")
        return {level: rows.astype(float) for level, rows in members.items()}

    def eligible(self, model: Model, levels: Mapping[str, FloatArray], count: int) -> BoolArray:
        """Groups by rows: whether a row's known levels let it be in the group."""
        found = np.ones((len(model.groups), count), bool)
        for k, group in enumerate(self.groups):
            known = ([levels.get(n, np.ones(count)) for n in cell] for cell in group.cells)
            found[k] &= np.any([np.all([found[k], *each], 0) for each in known], 0)
            if not found[k].any():
                raise InputError(f"covariates has nobody in the group {group.name}. Add some.")
        return found

    def in_groups(self, levels: Collection[str]) -> Expression | None:
        """1 for people in one of these levels, if every group lies wholly in or out of them."""
        alike = next(set(g.levels) for g in self.coding.groupings if set(levels) & set(g.levels))
        inside: list[Expression] = [0.0]
        for group in self.groups:
            verdicts = {not set(levels).isdisjoint(cell) for cell in group.cells}
            if len(verdicts) > 1 or any(alike.isdisjoint(cell) for cell in group.cells):
                return None
            inside += [group.name] if True in verdicts else []
        return total(inside)

    def as_cut(self, level: str, binary: Collection[str], times: Collection[str]) -> str:
        """A level of the time or of a 0/1 column, such as `male=1`, as a cut of that column."""
        for term, levels in self.coding.groupings:
            is_binary = term in binary and set(levels) == {f"{term}=0", f"{term}=1"}
            if level in levels and (is_binary or term in times):
                return f"{term}={level.removeprefix(term)}"
        return level

    def centred(self, model: Model, given: Collection[str]) -> dict[str, Expression]:
        """The model's centred columns, from those given in the caller's units."""
        return {
            name: call("-", source, centre)
            for name, (source, centre) in self.origins(model).items()
            if source in given and (name == source or name not in given)
        }


def _column(term: str) -> str:
    return cut[1] if (cut := CUT.fullmatch(term)) else term
