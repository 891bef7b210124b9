"""Coding new rows as a fitted model's own were, by column name."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from ogive.data.frame import CUT, Frame
from ogive.data.recoding import as_answer, label
from ogive.data.sample import Sample
from ogive.errors import InputError, listing
from ogive.inference.estimated import Estimated
from ogive.mplus.names import legal_names
from ogive.mplus.reading import Reading, assigned, value_of, without_codes
from ogive.numerics.arrays import FloatArray, IntArray

DEFINED = "ogive_defined"
"""In a table's `attrs`: the columns that are already as DEFINE leaves them."""


def new_sample(fit: Estimated, recipe: Any, data: Any, group: str | None) -> Sample:
    """Every row of `data`."""
    if recipe is not None and not isinstance(recipe, Reading):
        return recipe.sample(fit, data)
    model, reading = fit.model, recipe or Reading()
    names = (*model.outcomes, *model.covariates, *model.person_columns)
    rows = _Rows(Frame(data), reading)
    rows.define([*names, *([reading.group] if reading.group and group is None else ())])
    columns = {}
    for name in names:
        if name in model.categorical:
            columns[name] = rows.codes(name, fit.facts.categories[name])
        else:
            columns[name] = rows.numbers(name)
            if np.isinf(columns[name]).any():
                raise InputError(f"{name} has an infinite value. Correct it, or make it missing.")
    for name, time in reading.timed:
        columns[name] = np.where(np.isnan(rows.numbers(time)), np.nan, columns[name])
    return Sample(columns, rows.groups(model.groups, group), rows.frame.index, fit.facts.categories)


class _Rows:
    """New data under an input's MISSING and DEFINE."""

    def __init__(self, frame: Frame, reading: Reading) -> None:
        self.frame, self._reading = frame, reading
        self._column = _finder(frame.data.columns)
        self._defined: dict[str, FloatArray] = {}

    def define(self, names: Iterable[str]) -> None:
        created = (step.target for step in self._reading.steps if step.creates)
        given = {name for name in created if self._column(name) in self.frame}
        given.update(self.frame.data.attrs.get(DEFINED, ()))
        for step in self._reading.steps_for(names, given):
            if step.value is None:
                raise InputError(
                    f"DEFINE made {step.target} from the means of the fitted clusters, which new "
                    "rows cannot repeat. Have DEFINE put the result in a new variable, and give "
                    "the new data that column."
                )
            holds = 1.0 if step.condition is None else value_of(step.condition, self.numbers)
            column = assigned(step, value_of(step.value, self.numbers), holds, self.numbers)
            self._defined[step.target] = np.broadcast_to(column, len(self.frame))

    def numbers(self, name: str) -> FloatArray:
        if name in self._defined:
            return self._defined[name]
        source, numbered = self._column(name), self._reading.numbered.get(name)
        column = (
            self.frame.recoded(source, dict(numbered)) if numbered else self.frame.numbers(source)
        )
        return without_codes(column, self._reading.missing.get(name, ()))

    def codes(self, name: str, categories: Sequence[float | str]) -> FloatArray:
        codes = {answer: float(k) for k, answer in enumerate(categories)}
        if name in self._defined:
            return Frame({name: self._defined[name]}).recoded(name, codes)
        source = self._column(name)
        labels = self.frame.value_labels([source])
        codes |= {number: codes[text] for number, text in labels.items() if text in codes}
        return self.frame.recoded(source, dict.fromkeys(self._flags(name, source), np.nan) | codes)

    def groups(self, names: tuple[str, ...], given: str | None) -> IntArray:
        if len(names) == 1:
            return np.zeros(len(self.frame), np.intp)
        own, values = self._reading.group, self._reading.group_values
        if given is None and own in self._defined:
            return _positions(self._defined[own], values)
        column = given if own is None or given is not None else self._column(own)
        if column is None or (given is None and not (column in self.frame or CUT.match(column))):
            raise InputError(
                f"The model has the groups {listing(names)}. Name the column that holds them, as "
                "in fit.scores(data, group='sex')."
            )
        if own is None or not values or set(self.frame.levels(column).names) <= set(names):
            return self.frame.positions(column, names, "groups")
        if self.frame.is_nominal(column) and not self.frame.value_labels([column]):
            return self.frame.positions(column, names, "groups")
        numbers = without_codes(self.frame.numbers(column), self._reading.missing.get(own, ()))
        return _positions(numbers, values)

    def _flags(self, name: str, source: str) -> list[float]:
        """The column's answers that mean missing."""
        found = map(as_answer, self.frame.column(source).dropna().unique())
        numbers = np.array([each for each in found if not isinstance(each, str)])
        kept = without_codes(numbers, self._reading.missing.get(name, ()))
        return numbers[np.isnan(kept)].tolist()


def _positions(column: FloatArray, values: Sequence[float]) -> IntArray:
    """As in the fit, a row with any other value is in no group."""
    found = column[:, None] == np.array(values)
    if not found.any() and not np.isnan(column).all():
        raise InputError(
            f"No row is in a group: they are numbered {listing(map(label, values))}. Recode the "
            "column that holds them."
        )
    return np.where(found.any(1), found.argmax(1), -1)


def columns_named(names: Iterable[str], columns: Collection[Any]) -> dict[str, Any]:
    """Each name's column, in any letter case and with wave_1 for `wave 1`; or else the name."""
    column = _finder(columns)
    return {name: column(name) for name in names}


def _finder(columns: Collection[Any]) -> Callable[[str], Any]:
    legal = legal_names(map(str, columns))
    spelled = {legal[str(column)].lower(): column for column in columns}
    spelled |= {str(column).lower(): column for column in columns}
    return lambda name: name if name in columns else spelled.get(name.lower(), name)
