"""From the columns of a DataFrame to numbers, ordered answers, groups and a survey design."""

import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ogive.data.coding import Design, far_code_alerts
from ogive.data.labels import Label
from ogive.data.recoding import (
    Answer,
    Recode,
    as_answer,
    category_names,
    is_numbered,
    label,
    merge_orders,
    read_collapse,
    recoding,
    reversal,
)
from ogive.data.sample import Sample
from ogive.errors import InputError, listing, suggestion, warn
from ogive.numerics.arrays import FloatArray, IntArray

NAME_TYPES = (str, Real)
"""Pivoting long data names the columns by their times."""
MAX_LEVELS = 100
CUT = re.compile(r"\s*([^<>=!]+?)\s*(>=|<=|==|!=|>|<)\s*([-+]?(?:\d+\.?\d*|\.\d+))\s*")
_RELATIONS = {
    ">=": (operator.ge, "<"),
    ">": (operator.gt, "<="),
    "<=": (operator.le, ">"),
    "<": (operator.lt, ">="),
    "==": (operator.eq, "!="),
    "!=": (operator.ne, "=="),
}


@dataclass(frozen=True)
class Levels:
    """A variable that sorts rows into named levels. The first level is the reference."""

    codes: IntArray
    """Each row's level, or -1 where it is missing."""
    names: tuple[str, ...]


@dataclass(frozen=True)
class Answers:
    """Categorical outcomes as ordered numbers, ready for `build_sample`."""

    columns: dict[str, FloatArray]
    recodes: dict[str, Recode]
    """For each column whose answers were changed, the change. `Frame.recoded` repeats it."""
    texts: dict[str, dict[Answer, str]]
    """For each column with value labels, the label of each answer."""

    def name_categories(self, sample: Sample) -> Sample:
        """The sample with the data's own answers as the names of its categories."""
        named = {
            name: category_names(self.recodes[name], values, self.texts.get(name, {}))
            for name, values in sample.categories.items()
            if name in self.recodes
        }
        return replace(sample, categories={**sample.categories, **named}) if named else sample


class Frame:
    """A caller's table, read with checks. It is never changed."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, Mapping):
            try:
                data = pd.DataFrame(data)
            except ValueError as error:
                raise InputError(f"The data do not form a table: {error}.") from None
        if not isinstance(data, pd.DataFrame):
            raise InputError(
                f"The data must be a pandas DataFrame, not {type(data).__name__}. Read the file "
                "first, as in pandas.read_csv(path)."
            )
        if not len(data):
            raise InputError("The data have no rows. Check the file, and any selection of rows.")
        self.data = data
        self.index = data.index

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, NAME_TYPES) and name in self.data.columns

    def column(self, name: str) -> pd.Series:
        if not isinstance(name, NAME_TYPES):
            raise InputError(f"Expected the name of a column, but got a {type(name).__name__}.")
        if name not in self.data.columns:
            if name in self.data.index.names:
                raise InputError(f"{name} is in the index. Make it a column with reset_index().")
            hint = suggestion(name, self.data.columns) or f" They have {listing(self.data)}."
            raise InputError(f"The data have no column {name!r}.{hint}")
        column = self.data[name]
        if column.ndim > 1:
            raise InputError(f"The data have several columns named {name!r}. Rename or drop one.")
        return column

    def numbers(self, name: str) -> FloatArray:
        """A numeric column, with NaN for missing. Digits stored as text count as numbers."""
        column = self.column(name)
        if (numbers := _plain_numbers(column)) is not None:
            return numbers
        if column.dtype.kind in "mM":
            raise InputError(
                f"{name} holds dates or durations. Convert it to a number, such as years since "
                "the first wave."
            )
        codes, answers = _factorize(column)
        for code, answer in enumerate(answers):
            if isinstance(answer, str):
                raise InputError(
                    f"{name} should be numeric, but row {(codes == code).argmax() + 1} has the "
                    f"text {answer!r}. Correct the value, or make it missing."
                )
        return np.array([*answers, np.nan])[codes]

    def is_nominal(self, name: str) -> bool:
        """Whether the column holds levels, as text and pandas categoricals do, not amounts."""
        column = self.column(name)
        if isinstance(column.dtype, pd.CategoricalDtype):
            return True
        if column.dtype.kind in "biufmM":
            return False
        if pd.api.types.infer_dtype(column).startswith("mixed"):
            return False
        codes, answers = _factorize(column)
        is_text = np.array([isinstance(answer, str) for answer in answers], bool)
        # Many different numbers with a stray word among them are a numeric column with a fault.
        stray = (~is_text).sum() > 10 or is_text[codes[codes >= 0]].sum() < 0.1 * (codes >= 0).sum()
        return bool(is_text.any() and not stray)

    def levels(self, term: str) -> Levels:
        """The levels of a column, or of a numeric column cut on the spot, as in `age>=12`."""
        if term not in self and (cut := CUT.fullmatch(str(term))):
            name, relation, limit = cut.groups()
            holds, opposite = _RELATIONS[relation]
            values = self.numbers(name)
            for alert in far_code_alerts({name: values}):
                warn(alert)
            codes = np.where(np.isnan(values), -1, holds(values, float(limit)))
            return Levels(codes, (f"{name}{opposite}{limit}", f"{name}{relation}{limit}"))
        column = self.column(term)
        codes, answers = _factorize(column)
        if len(answers) > MAX_LEVELS:
            raise InputError(
                f"{term} has {len(answers)} different values; the limit for groups and "
                f"categories is {MAX_LEVELS}. Combine them, or cut a number as in '{term}>=12'."
            )
        spelled: dict[str, str] = {}
        for answer in map(label, answers):
            if spelled.setdefault(answer.casefold(), answer) != answer:
                raise InputError(
                    f"{term} has both {spelled[answer.casefold()]!r} and {answer!r}, which differ "
                    "only in letter case. Spell each level one way."
                )
        order = list(range(len(answers)))
        if not isinstance(column.dtype, pd.CategoricalDtype):
            order.sort(key=lambda k: (isinstance(answers[k], str), answers[k]))
        ranks = np.append(np.argsort(order), -1).astype(np.intp)
        texts = self.value_labels([term])
        return Levels(ranks[codes], tuple(label(texts.get(answers[k], answers[k])) for k in order))

    def positions(self, term: str, known: Sequence[str], what: str) -> IntArray:
        """Each row's position among a model's levels, or -1. `what` names them in a message."""
        levels = self.levels(term)
        if new := [name for name in levels.names if name not in known]:
            raise InputError(
                f"{term} has the level {listing(new)}, but the model's {what} are "
                f"{listing(known)}. Recode it to one of those."
            )
        return np.array([*map(known.index, levels.names), -1], np.intp)[levels.codes]

    def value_labels(self, names: Iterable[str]) -> dict[Answer, str]:
        """The text of each labelled number in these columns."""
        listed = (getattr(self.column(name).dtype, "categories", ()) for name in names)
        return {x.number: str.__str__(x) for each in listed for x in each if isinstance(x, Label)}

    def identifiers(self, name: str) -> FloatArray:
        """A number for each distinct value of any type, with NaN for missing."""
        codes = pd.factorize(self.column(name))[0]
        return np.where(codes < 0, np.nan, codes)

    def design(
        self,
        group: str | None = None,
        cluster: str | None = None,
        strata: str | None = None,
        weights: str | None = None,
    ) -> tuple[Design, tuple[str, ...]]:
        """The design for `build_sample`, and the names of its groups."""
        levels = None if group is None else self.levels(group)
        if levels and len(np.unique(levels.codes[levels.codes >= 0])) < 2:
            raise InputError(f"{group} makes fewer than two groups. Check it, or leave it out.")
        design = Design(
            group=levels.codes if levels else None,
            weights=None if weights is None else self.numbers(weights),
            cluster=None if cluster is None else self.identifiers(cluster),
            strata=None if strata is None else self.identifiers(strata),
        )
        return design, levels.names if levels else ("all",)

    def answers(
        self,
        scales: Sequence[Sequence[str]],
        collapse: Mapping[Any, Any] | None = None,
        reverse: Iterable[str] = (),
    ) -> Answers:
        """Categorical outcomes. The columns of one scale share their categories.

        A scale with a column in `reverse` is turned round, and then `collapse` maps answers to
        numbers. Answers that it leaves out stay as they are.
        """
        names = [name for scale in scales for name in scale]
        reverse = set([reverse] if isinstance(reverse, str) else reverse)
        for name in reverse.difference(names):
            raise InputError(f"reverse names {name!r}, which is no item.{suggestion(name, names)}")
        merges = read_collapse(collapse)
        plain = {name: _plain_numbers(self.column(name)) for name in names}
        columns = {name: numbers for name, numbers in plain.items() if numbers is not None}
        changed = [
            scale
            for scale in scales
            if merges or reverse.intersection(scale) or not all(name in columns for name in scale)
        ]
        texts: dict[str, dict[Answer, str]] = {}
        for scale in changed:
            if labelled := self.value_labels(scale):
                texts |= dict.fromkeys(scale, labelled)
                numbered = {n: merges[text] for n, text in labelled.items() if text in merges}
                merges = {**numbered, **merges}
        orders = [self._order(scale, merges) for scale in changed]
        # One collapse implies one response scale, whose ends a single item may not reach.
        span = [a for order in orders for a in order if not isinstance(a, str)] if merges else []
        recodes: dict[str, Recode] = {}
        for scale, order in zip(changed, orders, strict=True):
            turned = {}
            if reverse.intersection(scale):
                self._check_reversible(scale, merges)
                turned = reversal(scale, order, span, merges)
            recode = recoding(scale, order, turned, merges)
            if not turned and is_numbered(order):  # Later data may have what this item lacks.
                recode = {**recode, **{each: merges[each] for each in span if each in merges}}
            columns |= {name: self.recoded(name, recode) for name in scale}
            recodes |= dict.fromkeys(scale, recode)
        if merges and merges.keys().isdisjoint(a for order in orders for a in order):
            raise InputError(
                f"collapse names {listing(map(label, merges))}, but no answer is one of them. "
                "Map the answers as the data hold them, as in {0: 0, 1: 1, 2: 1}."
            )
        return Answers({name: columns[name] for name in names}, recodes, texts)

    def recoded(self, name: str, recode: Recode) -> FloatArray:
        """A column's answers as the numbers that `recode` gives them."""
        codes, answers = _factorize(self.column(name))
        for answer in answers:
            if answer not in recode:
                raise InputError(
                    f"{name} has the answer {label(answer)}, which is not among "
                    f"{listing(map(label, recode))}. Correct it, or make it missing."
                )
        return np.array([*(recode[answer] for answer in answers), np.nan])[codes]

    def _check_reversible(self, scale: Sequence[str], merges: Recode) -> None:
        """Text answers that `collapse` merges have no order among themselves to turn round."""
        for name in scale:
            if getattr((column := self.column(name)).dtype, "ordered", False):
                continue
            text = [answer for answer in _factorize(column)[1] if isinstance(answer, str)]
            kept = [merges[answer] for answer in text if not np.isnan(merges[answer])]
            if len(set(kept)) < len(kept):
                raise InputError(
                    f"{name} cannot be reversed: collapse merges some of its text answers "
                    f"({listing(sorted(text))}), so their order is unknown. Store its answers as "
                    "numbers or ordered categories, or give each its own number in collapse."
                )

    def _order(self, scale: Sequence[str], merges: Recode) -> list[Answer]:
        """Every answer of a scale, lowest first."""
        stated: list[list[Answer]] = []
        found: dict[Answer, str] = {}
        for name in scale:
            column = self.column(name)
            if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
                stated.append([as_answer(each) for each in column.dtype.categories])
            else:
                found |= dict.fromkeys(_factorize(column)[1], name)
        order = merge_orders(scale, stated)
        text = [answer for answer in found if isinstance(answer, str) and answer not in order]
        if unordered := [answer for answer in text if answer not in merges]:
            name = found[unordered[0]]
            if not self.is_nominal(name):
                self.numbers(name)
            raise InputError(
                f"The outcome {name} has text answers ({listing(unordered)}) in no stated order. "
                "Give the order with pandas.Categorical(column, categories=[lowest, ..., highest], "
                "ordered=True), or map each answer to a number with collapse."
            )
        if not stated:
            numbers = sorted(answer for answer in found if not isinstance(answer, str))
            return [*numbers, *sorted(text, key=lambda answer: merges[answer])]
        if extra := [answer for answer in found if answer not in order]:
            if any(isinstance(answer, str) for answer in order + extra):
                raise InputError(
                    f"{found[extra[0]]} has the answer {label(extra[0])}, which is not among the "
                    f"ordered categories of {listing(scale)}. Code these columns alike."
                )
            return sorted(order + extra)
        return order


def _plain_numbers(column: pd.Series) -> FloatArray | None:
    if column.dtype.kind not in "biuf":
        return None
    if isinstance(column.dtype, np.dtype):
        return np.asarray(column.values, float)
    return column.to_numpy(float, na_value=np.nan)


def _factorize(column: pd.Series) -> tuple[IntArray, list[Answer]]:
    """Each row's position among the answers present, or -1. A categorical keeps its order."""
    codes, values = pd.factorize(column, sort=isinstance(column.dtype, pd.CategoricalDtype))
    position: dict[Answer, int] = {}
    merged = [
        position.setdefault(answer, len(position)) if answer == answer else -1
        for answer in map(as_answer, values)
    ]
    return np.array([*merged, -1], np.intp)[codes], list(position)
