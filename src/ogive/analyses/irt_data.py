"""From a caller's table to item responses, in a way that can be repeated on later data."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ogive.data.coding import Design, build_sample, scale_categories
from ogive.data.frame import Frame
from ogive.data.recoding import Answer, Recode, label
from ogive.data.sample import Sample
from ogive.errors import InputError, in_full, listing, warn
from ogive.model.items import TRAIT, Group, Item, Scale
from ogive.numerics.arrays import BoolArray, FloatArray, IntArray, distinct_values

MOST_LEVELS = 12
"""A numeric `by` variable with more values than this is a continuous moderator."""
_WRAPPED = re.compile(r"\s*(C|continuous)\((.+)\)\s*")


class Grouping(NamedTuple):
    """A variable that sorts people into levels, such as `male=0` and `male=1`."""

    term: str
    levels: tuple[str, ...]


class Term(NamedTuple):
    """A covariate: a numeric column less its centre, or the indicator of one level."""

    name: str
    source: str
    centre: float | None = None


@dataclass(frozen=True, eq=False)
class Responses:
    """Answers after reversing and collapsing, with each row's levels and covariates."""

    answers: Mapping[str, FloatArray]
    members: Mapping[str, BoolArray]
    terms: Mapping[str, FloatArray]
    index: Any

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: IntArray) -> "Responses":
        def taken(columns: Mapping[str, np.ndarray]) -> dict[str, Any]:
            return {name: column[rows] for name, column in columns.items()}

        answers, members, terms = map(taken, (self.answers, self.members, self.terms))
        return Responses(answers, members, terms, self.index[rows])

    @property
    def answered(self) -> BoolArray:
        if len(self.answers) < 2:
            raise InputError("A scale needs at least two items. Give their columns as a list.")
        return ~np.logical_and.reduce([np.isnan(each) for each in self.answers.values()])

    def among(self, where: Iterable[Iterable[str]]) -> BoolArray:
        """Who is in one level of each list."""
        inside = np.ones(len(self), bool)
        for levels in where:
            inside &= np.logical_or.reduce([self.members[level] for level in levels])
        return inside

    def group_codes(self, groups: Sequence[Group]) -> IntArray:
        codes = np.full(len(self), -1)
        for position, group in enumerate(groups):
            for cell in group.cells:
                codes[self.among([level] for level in cell)] = position
        return codes

    def codes(self, item: Item) -> FloatArray:
        """Each answer's category, the nearest one if need be; NaN where the item does not apply."""
        key = (item.source, item.where, item.categories, item.effects)
        if key not in self._coded:
            answers = self.answers[item.source]
            codes = answers - answers  # zero, or NaN
            for low, high in pairwise(item.categories):
                codes += answers > (low + high) / 2
            if item.where:
                codes[~self.among(item.where)] = np.nan
            for effect in item.effects:
                codes[np.isnan(self.terms[effect.term])] = np.nan
            self._coded[key] = codes
        return self._coded[key]

    def counts(self, item: Item, among: BoolArray | None = None) -> IntArray:
        codes = self.codes(item) if among is None else self.codes(item)[among]
        return np.array([np.count_nonzero(codes == k) for k in range(len(item.categories))])

    def sample(self, scale: Scale, design: Sample | None = None) -> Sample:
        """`design` holds the weights and clusters of these rows."""
        columns = {item.name: self.codes(item) for item in scale.items}
        columns |= {term: np.nan_to_num(self.terms[term]) for term in scale.terms}
        parts: dict[str, Any] = {
            "columns": columns,
            "group": self.group_codes(scale.groups),
            "index": self.index,
            "categories": {item.name: item.categories for item in scale.items},
        }
        return Sample(**parts) if design is None else replace(design, **parts)

    @cached_property
    def _coded(self) -> dict[tuple[Any, ...], FloatArray]:
        return {}


@dataclass(frozen=True)
class Coding:
    """How a table's columns become responses."""

    categories: Mapping[str, tuple[float, ...]]
    """Each question's values after recoding."""
    recodes: Mapping[str, Recode] = field(default_factory=dict)
    groupings: tuple[Grouping, ...] = ()
    terms: tuple[Term, ...] = ()

    def read(self, frame: Frame, scale: Scale) -> Responses:
        """Later data, of which only the columns that `scale` uses are needed."""
        sources = list(dict.fromkeys(item.source for item in scale.items))
        absent = [name for name in sources if name not in frame]
        if len(absent) == len(sources):
            raise InputError(f"The data have none of the items ({listing(sources)}).")
        if absent:
            warn(f"The data have no column for {in_full(absent)}, counted as unanswered.")
        blank = np.full(len(frame), np.nan)
        answers = {n: blank if n in absent else self._answers(frame, n) for n in sources}
        return self.around(frame, answers, scale)

    def lacking(self, frame: Frame, scale: Scale) -> list[str]:
        """The groupings and covariates of the scale that have no column in the frame."""
        needed = _variables(scale)
        sources = [each.term for each in self.groupings if not needed.isdisjoint(each.levels)]
        sources += [term.source for term in self.terms if term.name in needed]
        columns = (n if n in frame else re.split("[<>=!]", n)[0].strip() for n in sources)
        return [name for name in dict.fromkeys(columns) if name not in frame]

    def around(
        self, frame: Frame, answers: Mapping[str, FloatArray], scale: Scale | None = None
    ) -> Responses:
        """These answers with the frame's levels and covariates, or those that `scale` uses."""
        needed = None if scale is None else _variables(scale)
        members: dict[str, BoolArray] = {}
        for grouping in self.groupings:
            if needed is None or not needed.isdisjoint(grouping.levels):
                members |= _members(frame, grouping)
        terms = {}
        for term in self.terms:
            if needed is not None and term.name not in needed:
                continue
            if term.centre is None:
                known = frame.levels(term.source).codes >= 0
                terms[term.name] = np.where(known, members[term.name], np.nan)
            else:
                terms[term.name] = _finite(frame, term.source) - term.centre
        return Responses(answers, members, terms, frame.index)

    def with_grouping(self, frame: Frame, term: str) -> tuple["Coding", Grouping]:
        term = _unwrapped(frame, term)[1]
        for grouping in self.groupings:
            if grouping.term == term:
                return self, grouping
        names, codes = _levels(frame, term)
        present = np.unique(codes[codes >= 0])
        if len(present) < 2:
            raise InputError(f"{term} makes fewer than two groups. Check it, or leave it out.")
        grouping = Grouping(term, tuple(names[k] for k in present))
        return replace(self, groupings=(*self.groupings, grouping)), grouping

    def with_covariate(self, frame: Frame, text: str) -> tuple["Coding", tuple[str, ...]]:
        """Also gives the names of its terms. A number is centred unless it is only 0 or 1."""
        wrapper, source = _unwrapped(frame, text)
        if source in self.categories or source == TRAIT:
            raise InputError(f"{source} cannot be a covariate: it names an item or the trait.")
        coding = self
        if wrapper == "C" or (not wrapper and (source not in frame or frame.is_nominal(source))):
            coding, grouping = self.with_grouping(frame, source)
            terms = [Term(level, source) for level in grouping.levels[1:]]
        else:
            values = _finite(frame, source)
            values = values[~np.isnan(values)]
            if not len(values) or values.min() == values.max():
                raise InputError(f"The covariate {source} does not vary. Leave it out.")
            centre = 0.0 if np.isin(values, (0, 1)).all() else float(f"{values.mean():.4g}")
            terms = [Term(source, source, centre)]
        known = {term.name for term in self.terms}
        added = (*self.terms, *(term for term in terms if term.name not in known))
        return replace(coding, terms=added), tuple(term.name for term in terms)

    def with_moderator(self, frame: Frame, text: str) -> tuple["Coding", Grouping | str]:
        """A `by` variable, as a grouping or as the name of a continuous term."""
        wrapper, source = _unwrapped(frame, text)
        if source in self.categories:
            raise InputError(f"{source} is an item, so it cannot also be tested for DIF.")
        if not wrapper and source in frame and not frame.is_nominal(source):
            values = frame.numbers(source)
            wrapper = "continuous" * (len(distinct_values(values)) > MOST_LEVELS)
        if wrapper != "continuous":
            return self.with_grouping(frame, source)
        coding, terms = self.with_covariate(frame, f"continuous({source})")
        return coding, terms[0]

    def _answers(self, frame: Frame, name: str) -> FloatArray:
        if name in self.recodes:
            answers = frame.recoded(name, self._widened(name))
        else:
            answers = frame.numbers(name)
        odd = ~np.isin(answers, self.categories[name]) & ~np.isnan(answers)
        # A value that another item has is a rare answer. Any other is a slip or a missing code.
        stray = odd & ~np.isin(answers, np.concatenate(list(self.categories.values())))
        if stray.any():
            raise InputError(
                f"{name} is {answers[stray][0]:g} in row {stray.argmax() + 1}, but its categories "
                f"are {listing(map(label, self.categories[name]))}. Correct it, or make it missing."
            )
        if odd.any():
            warn(
                f"{name} was calibrated without the answer {answers[odd][0]:g}, which is scored "
                "as the nearest category."
            )
        return answers

    def _widened(self, name: str) -> Recode:
        """The item's recoding, extended to the answers that only other items had."""
        own = self.recodes[name]
        known = {answer: to for answer, to in own.items() if to == to}
        numbers = [answer for answer in known if not isinstance(answer, str)]
        nearest: dict[Answer, float] = {}
        alike: dict[Answer, float] = {}
        for other, values in self.categories.items():
            recode = self.recodes.get(other) or {value: value for value in values}
            if all(recode.get(answer) == to for answer, to in known.items()):
                alike |= recode
            for answer, to in recode.items():
                if numbers and not isinstance(answer, str):
                    closest = numbers[int(np.abs(np.subtract(numbers, answer)).argmin())]
                    nearest[answer] = known[closest] if to == to else to
        return {**nearest, **alike, **own}


def read_items(
    frame: Frame,
    items: Iterable[str],
    reverse: Iterable[str] = (),
    collapse: Mapping[Any, Any] | None = None,
) -> tuple[Coding, dict[str, FloatArray]]:
    names = names_of(items, "items")
    if TRAIT in names:
        raise InputError(f"An item cannot be named {TRAIT}, which names the trait. Rename it.")
    coded = frame.answers([[name] for name in names], collapse, names_of(reverse, "reverse"))
    categories = {name: tuple(distinct_values(column)) for name, column in coded.columns.items()}
    checked = set()
    for name, values in categories.items():
        if len(values) > 1 and values not in checked:
            scale_categories([name], [np.array(values)])
            checked.add(values)
    return Coding(categories, coded.recodes), coded.columns


def usable(
    responses: Responses, groups: Sequence[Group], design: Design | None = None
) -> tuple[Responses, Sample, list[str]]:
    """The rows that can be calibrated, their design, and notes on who was left out."""
    answered = responses.answered
    if answered.sum() < 2:
        raise InputError("Fewer than two rows have any answer. Check the items' columns.")
    # The row number stands in for the answers, so that the sample says which rows it kept.
    columns = {"": np.where(answered, np.arange(len(answered)), np.nan), **responses.terms}
    design = replace(design or Design(), group=responses.group_codes(groups))
    kept = build_sample(columns, continuous=[""], covariates=list(responses.terms), design=design)
    notes = [unanswered_note(responses.index[~answered])] if not answered.all() else []
    notes += [
        f"Rows left out ({reason}): {count}."
        for reason, count in kept.dropped
        if reason != "no observed outcome"
    ]
    if kept.dropped:
        responses = responses.take(kept.columns[""].astype(np.intp))
    return responses, kept, notes


def unanswered_note(labels: Sequence[Any]) -> str:
    return f"Rows with no answers, which get no score: {len(labels)} (index {listing(labels)})."


def frame_of(data: Any) -> Frame:
    """With every column named by text."""
    frame = Frame(data)
    named = all(isinstance(name, str) for name in frame.data.columns.tolist())
    return frame if named else Frame(frame.data.rename(columns=str))


def names_of(names: Any, option: str) -> list[str]:
    """One name or several, as a list."""
    if names is None:
        return []
    listed = [str(n) for n in names] if np.iterable(names) and not isinstance(names, str) else None
    listed = [str(names)] if listed is None else listed
    if repeated := [name for name, count in Counter(listed).items() if count > 1]:
        raise InputError(f"{option} names {listing(repeated)} more than once. Give each once.")
    return listed


def _variables(scale: Scale) -> set[str]:
    """The levels and terms that it uses."""
    cells = [
        *(c for g in scale.groups for c in g.cells),
        *(w for i in scale.items for w in i.where),
    ]
    return set(scale.terms).union(*cells)


def _unwrapped(frame: Frame, text: str) -> tuple[str, str]:
    """`C(x)` and `continuous(x)` say how to treat `x`."""
    match = None if text in frame else _WRAPPED.fullmatch(text)
    return (match[1], match[2].strip()) if match else ("", text)


def _levels(frame: Frame, term: str) -> tuple[list[str], IntArray]:
    levels = frame.levels(term)
    return [f"{term}={name}" if term in frame else name for name in levels.names], levels.codes


def _members(frame: Frame, grouping: Grouping) -> dict[str, BoolArray]:
    names, codes = _levels(frame, grouping.term)
    members = {name: codes == k for k, name in enumerate(names)}
    for name, rows in members.items():
        if name not in grouping.levels and rows.any():
            raise InputError(
                f"Row {rows.argmax() + 1} has {name}, but the calibration knows only "
                f"{listing(grouping.levels)}. Recode it, or calibrate with this group."
            )
    return {level: members.get(level, np.zeros(len(codes), bool)) for level in grouping.levels}


def _finite(frame: Frame, name: str) -> FloatArray:
    values = frame.numbers(name)
    if np.isinf(values).any():
        raise InputError(
            f"{name} is infinite in row {np.isinf(values).argmax() + 1}. Correct the value, or "
            "make it missing."
        )
    return values
