"""A DataFrame as the data of an Mplus input."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ogive.data.frame import Answers, Frame
from ogive.data.sample import Sample
from ogive.errors import InputError, listing, suggestion
from ogive.mplus.commands import Input
from ogive.mplus.datafile import declared_names, read_missing
from ogive.mplus.define import Variables
from ogive.mplus.names import Names, legal_names
from ogive.mplus.reading import Reading
from ogive.mplus.source import SourceError
from ogive.mplus.translate import Analysis, translate
from ogive.mplus.variables import select_variables
from ogive.numerics.arrays import FloatArray


class FrameData:
    """Columns are found by name in any letter case. `wave 1` is known to the model as wave_1."""

    def __init__(self, data: Any, text: str) -> None:
        self.frame = Frame(data)
        columns = list(dict.fromkeys(self.frame.data.columns))
        words = set(re.findall(r"[\w.]+", text))
        # Of two columns that differ only in case, the one spelled as in the text comes first.
        self._legal = legal_names(sorted(map(str, columns), key=lambda name: name not in words))
        self._spelling = {
            column: str(column)
            if re.fullmatch(r"[^\W\d][\w.]*", str(column))
            else self._legal[str(column)]
            for column in columns
        }
        self._columns: dict[str, list[Any]] = {}
        for column, name in self._spelling.items():
            self._columns.setdefault(name.lower(), []).append(column)
        for column in columns:
            self._columns.setdefault(self._legal[str(column)].lower(), [column])
        self._words = words
        self._group: Any = None
        self._group_term: str | None = None
        self._own_values = False
        self.groups: tuple[str, ...] = ()
        """The levels of the column given as `group`."""
        self._categorical: list[str] = []
        self._identifiers: set[str] = set()

    def spelling(self, name: Any) -> str:
        """A column as Mplus text names it."""
        if isinstance(name, str) and name not in self.frame and name.lower() in self._columns:
            return name
        self.frame.column(name)
        self._words.add(str(name))
        return self._spelling[name]

    def grouping(self, group: str) -> str:
        """The GROUPING option for a column, or for a cut such as `age>=12`."""
        design, self.groups = self.frame.design(group=group)
        name = self.spelling(group) if group in self.frame else "group_"
        values = self._group_values(group, design.group)
        self._group, self._group_term = (name, np.array([*values, np.nan])[design.group]), group
        legal = legal_names(self.groups)
        labels = [
            x
            if re.fullmatch(r"-?[A-Za-z0-9_.]+", x) and len(Names(self.groups)) == len(legal)
            else legal[x]
            for x in self.groups
        ]
        return f"{name} ({' '.join(map('{} = {}'.format, values, labels))})"

    def _group_values(self, group: str, codes: Any) -> list[int]:
        """The column's own whole numbers where it has them, as DEFINE may use it; else 0, 1, ..."""
        counted, frame = list(range(len(self.groups))), self.frame
        if group in frame and (not frame.is_nominal(group) or frame.value_labels([group])):
            with suppress(InputError):
                own = frame.numbers(group)[[(codes == k).argmax() for k in counted]]
                if (np.diff(own) > 0).all() and (abs(own) < 1e12).all() and not (own % 1).any():
                    self._own_values = True
                    return own.astype(int).tolist()
        return counted

    def variables(self, given: Input) -> Variables:
        names = declared_names(given) or Names(self._spelling.values(), "a column of the data")
        if self._group:
            names.add(self._group[0])
        missing = read_missing(given, names)
        selection = select_variables(given, names, False)
        self._categorical = [str(name) for name in selection.categorical if name in names]
        self._identifiers = {
            selection.design.get(x, "") for x in ("CLUSTER", "STRATIFICATION", "IDVARIABLE")
        }
        return Variables(
            names, len(self.frame), lambda name: missing.apply(name, self._fetch(name))
        )

    def name_categories(self, sample: Sample, changed: Sequence[str]) -> Sample:
        """The sample with the data's own text, where it has any, as the names of categories."""
        recodes, texts = {}, {}
        for answers in self._answers:
            for name in self._categorical:
                if (column := self._column(name)) in answers.recodes and name not in changed:
                    recodes[name], texts[name] = (
                        answers.recodes[column],
                        answers.texts.get(column, {}),
                    )
        return Answers({}, recodes, texts).name_categories(sample)

    def completed(self, reading: Reading) -> Reading:
        """With how this table's groups and ordered categories became numbers."""
        sources = {name for step in reading.steps for name in step.sources}
        numbered = {
            name: tuple(recode.items())
            for name in sources.intersection(self._categorical)
            for answers in self._answers
            if (recode := answers.recodes.get(self._column(name)))
            and any(answer != to for answer, to in recode.items())
        }
        if self._group and not self._own_values:
            reading = replace(reading, group=self._group_term, group_values=())
        return replace(reading, numbered=numbered)

    def _column(self, name: str) -> Any:
        found = self._columns.get(name.lower())
        if not found:
            hint = (
                suggestion(name, self._spelling.values())
                or f" They have {listing(self._spelling)}."
            )
            raise SourceError(f"The data have no column {name}.{hint}", None)
        exact = [column for column in found if str(column) in self._words]
        if len(found) > 1 and len(exact) != 1:
            raise InputError(
                f"Mplus text cannot tell the columns {listing(found)} apart. Rename one."
            )
        return (exact or found)[0]

    def _fetch(self, name: str) -> FloatArray:
        if self._group and name.lower() == self._group[0].lower():
            return self._group[1]
        column = self._column(name)
        if self.frame.column(column).dtype.kind not in "biuf":
            if name in self._identifiers:
                return self.frame.identifiers(column)
            for answers in self._answers if name in self._categorical else ():
                if column in answers.columns:
                    return answers.columns[column]
        return self.frame.numbers(column)

    @cached_property
    def _answers(self) -> list[Answers]:
        """Ordered text as numbers. Columns whose answers are among another's are coded with it."""
        columns = [
            self._column(name) for name in self._categorical if name.lower() in self._columns
        ]
        ordered = {
            column: set(dtype.categories)
            for column in columns
            if getattr(dtype := self.frame.column(column).dtype, "ordered", False)
        }
        scales: dict[Any, list[Any]] = {}
        for column in sorted(ordered, key=lambda column: -len(ordered[column])):
            widest = next((each for each in scales if ordered[column] <= ordered[each]), column)
            scales.setdefault(widest, []).append(column)
        others = [[x] for x in columns if x not in ordered and self.frame.is_nominal(x)]
        return [self.frame.answers([scale]) for scale in (*scales.values(), *others)]


def translate_frame(given: Input, frame: FrameData, allow_improper: bool) -> tuple[Analysis, Any]:
    """The analysis, and the table that it was made from."""
    analysis = translate(
        given,
        frame.variables(given),
        index=frame.frame.index,
        use_all=given.value("VARIABLE", "NAMES") is not None,
        allow_improper=allow_improper,
    )
    model = replace(analysis.model, groups=frame.groups) if frame.groups else analysis.model
    sample = frame.name_categories(analysis.sample, analysis.redefined)
    reading = frame.completed(analysis.reading)
    analysis = replace(analysis, model=model, sample=sample, reading=reading)
    return analysis, frame.frame.data.copy(deep=False)
