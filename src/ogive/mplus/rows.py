"""The rows that an input analyses: selected, transformed by DEFINE, coded and identified."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ogive.data.coding import Design, build_sample
from ogive.data.sample import Sample
from ogive.model.expression import Call, names_in
from ogive.mplus.commands import Input
from ogive.mplus.datafile import read_missing
from ogive.mplus.define import Transformer, Variables
from ogive.mplus.reading import Reading, Step
from ogive.mplus.roles import Roles
from ogive.mplus.scales import empty_category_notes, find_scales
from ogive.mplus.source import SourceError
from ogive.mplus.specification import Specification
from ogive.mplus.variables import Groups, Selection
from ogive.numerics.arrays import BoolArray, FloatArray, IntArray


class Coder:
    """Selects rows, runs DEFINE and codes the sample, whose index counts the selected rows."""

    def __init__(self, given: Input, data: Variables, selection: Selection) -> None:
        self._given, self._data, self._selection = given, data, selection
        selected = self._holds("USEOBSERVATIONS", data)
        self.rows = np.arange(data.size) if selected is None else np.flatnonzero(selected)
        if not len(self.rows):
            at = given.value("VARIABLE", "USEOBSERVATIONS")
            raise SourceError("No row meets this condition. Check it against the data.", at)
        self._define(None)

    def sample(self, specification: Specification, roles: Roles, groups: Groups) -> Sample:
        sample, notes = self._coded(specification, roles, groups)
        if self._transformer.used_basis and len(sample) < len(self.rows):
            # Centre on the people analysed, who are known only now.
            self._define(np.isin(np.arange(len(self.rows)), sample.index))
            sample, notes = self._coded(specification, roles, groups)
        self._given.notes += [*self._transformer.notes, *notes]
        for k in np.flatnonzero(np.bincount(sample.group, minlength=len(groups.names)) == 0):
            raise SourceError(
                f"No row of the group {groups.names[k]} can be used. Remove the group, or check "
                "its missing values.",
                None,
            )
        return sample

    def reading(self, specification: Specification, groups: Groups, sample: Sample) -> Reading:
        """What was done to the sample's columns."""
        powers = (
            Step(name, Call("**", (str(time), float(power))), creates=True)
            for name, (time, power) in specification.powers.items()
        )
        group = self._selection.design.get("GROUPING")
        whole = Reading(steps=(*self._transformer.steps, *powers))
        wanted = [*sample.columns, *([group] if group else ())]
        steps = whole.steps_for(wanted)
        read = {*wanted, *(name for step in steps for name in step.sources)}
        codes = read_missing(self._given, self._data.names).codes
        return Reading(
            {name: tuple(ranges) for name, ranges in codes.items() if name in read},
            steps,
            tuple(pair for pair in _timed(specification) if pair[0] in sample.columns),
            group,
            groups.values,
        )

    def _define(self, basis: BoolArray | None) -> None:
        self.variables = self._data.take(
            self.rows if len(self.rows) < self._data.size else slice(None)
        )
        self._transformer = Transformer(
            self._given, self.variables, self._selection.analysed, basis
        )
        self._transformer.run()

    def _holds(self, option: str, variables: Variables) -> BoolArray | None:
        value = self._given.value("VARIABLE", option)
        if value is None:
            return None
        transformer = Transformer(self._given, variables, self._selection.analysed)
        condition = self._given.parse("condition", value)
        if isinstance(condition, str):
            message = f"{option} needs a comparison. Write NE for `!=`, as `!` starts a comment."
            raise SourceError(message, value)
        return transformer.holds(condition)

    def _subpopulation(self) -> BoolArray | None:
        """Judged on the data as read, unless it names a variable that DEFINE creates."""
        value = self._given.value("VARIABLE", "SUBPOPULATION")
        named = names_in(self._given.parse("condition", value)) if value else ()
        if any(x in self.variables.names and x not in self._data.names for x in named):
            return self._holds("SUBPOPULATION", self.variables)
        return self._holds("SUBPOPULATION", self._data.take(self.rows)) if value else None

    def _coded(
        self, specification: Specification, roles: Roles, groups: Groups
    ) -> tuple[Sample, list[str]]:
        variables, selection = self.variables, self._selection
        conditioned = list(
            dict.fromkeys(
                [*roles.covariates, *roles.slope_predictors, *map(str, selection.moderators)]
            )
        )
        columns = {
            name: variables[name] for name in (*roles.continuous, *roles.categorical, *conditioned)
        }
        complete = np.ones(variables.size, bool)
        if self._given.choice("DATA", "LISTWISE", "ON OFF") == "ON":
            complete = ~np.any([np.isnan(column) for column in columns.values()], 0)
            if not complete.any():
                raise SourceError(
                    "No row is complete. Remove LISTWISE.", self._given.value("DATA", "LISTWISE")
                )
        notes = _add_times(specification, variables, columns)
        rows: Any = slice(None) if complete.all() else complete
        named = {option: variables[name][rows] for option, name in selection.design.items()}
        subpopulation = self._subpopulation()
        design = Design(
            None if groups.membership is None else groups.membership[rows],
            named.get("WEIGHT"),
            named.get("FREQWEIGHT"),
            named.get("CLUSTER"),
            named.get("STRATIFICATION"),
            None if subpopulation is None else subpopulation[rows],
        )
        columns = {name: column[rows] for name, column in columns.items()}
        scales = find_scales(specification, roles.categorical, selection.shared_scales, columns)
        waves = [
            x.outcomes
            for x in specification.growth
            if set(x.outcomes) <= set(roles.continuous) and isinstance(x.times[0], str)
        ]
        alone = [name for name in roles.continuous if not any(name in each for each in waves)]
        sample = build_sample(
            columns,
            continuous=[*waves, *alone],
            scales=scales,
            covariates=conditioned,
            design=design,
            index=np.flatnonzero(complete),
        )
        earlier = [
            ("not selected by USEOBSERVATIONS", self._data.size - len(self.rows)),
            ("incomplete, under LISTWISE = ON", int((~complete).sum())),
        ]
        dropped = (*(each for each in earlier if each[1]), *sample.dropped)
        return replace(sample, dropped=dropped), notes + empty_category_notes(sample, scales)


def _timed(specification: Specification) -> Iterator[tuple[str, str]]:
    """Each variable of an occasion that has individual times, with their column."""
    loadings = [row for row, _ in specification.every_mention() if row.op == "=~"]
    for growth in specification.growth:
        for outcome, time in zip(growth.outcomes, growth.times, strict=True):
            if isinstance(time, str):
                for name in [outcome, *(row.rhs for row in loadings if row.lhs == outcome)]:
                    yield str(name), str(time)


def _add_times(
    specification: Specification, variables: Variables, columns: dict[str, FloatArray]
) -> list[str]:
    """Add the columns of individual times. An outcome with no time is made missing."""
    notes = []
    for name, time in _timed(specification):
        columns[time] = variables[time]
        if (np.abs(columns[time]) > 1e15).any():
            raise SourceError(
                f"{time} has a time above 1e15. Rescale it, or declare it missing.", None
            )
        if name in columns and (untimed := np.isnan(columns[time]) > np.isnan(columns[name])).any():
            columns[name] = np.where(untimed, np.nan, columns[name])
            notes.append(
                f"{untimed.sum()} values of {name} have no time in {time}, and were left out."
            )
    with np.errstate(over="ignore"):
        columns |= {
            name: variables[time] ** power for name, (time, power) in specification.powers.items()
        }
    return notes


def identifiers(column: FloatArray) -> np.ndarray:
    whole = (np.abs(column) < 2**53).all() and (column == np.round(column)).all()
    return column.astype(np.int64) if whole else column


def check_identifiers(
    given: Input, name: str, ids: FloatArray, data: Variables, rows: IntArray, sample: Sample
) -> None:
    _, person, counts = np.unique(ids, return_inverse=True, return_counts=True, equal_nan=False)
    repeated = np.flatnonzero(counts[person] > 1)
    if not len(repeated):
        return
    # Rows of a file can be compared whole; a DataFrame may hold columns that are not numbers.
    compared = (
        data.names if given.value("VARIABLE", "NAMES") else sample.columns.keys() & set(data.names)
    )
    table = np.column_stack([ids[repeated], *(data[each][repeated] for each in compared)])
    seen: dict[bytes, int] = {}
    for k, row in zip(repeated.tolist(), np.nan_to_num(table, nan=np.inf), strict=True):
        if (first := seen.setdefault(row.tobytes(), k)) != k:
            raise SourceError(
                f"Rows {rows[first] + 1} and {rows[k] + 1} of the data are the same person "
                f"({name} = {ids[k]:.15g}) repeated exactly. Remove the copy.",
                given.value("VARIABLE", "IDVARIABLE"),
            )
    given.notes.append(
        f"{(counts > 1).sum()} values of {name} are on several rows, which were analysed as "
        "different people."
    )
