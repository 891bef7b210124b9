"""The VARIABLE command: which columns are analysed, and how rows fall into groups."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from lark import Token

from ogive.mplus import limits
from ogive.mplus.commands import Input
from ogive.mplus.define import Variables, defined_names
from ogive.mplus.names import Names, spell_out
from ogive.mplus.parser import Term, number, whole_number
from ogive.mplus.source import SourceError, like, past_limit, unsupported
from ogive.numerics.arrays import IntArray

_DESIGN = ("IDVARIABLE", "CLUSTER", "STRATIFICATION", "WEIGHT", "FREQWEIGHT")


@dataclass(frozen=True)
class Selection:
    everything: Names
    """The columns of the data, then those that DEFINE creates."""
    analysed: Names
    """The variables that MODEL may name, in the order that its lists follow."""
    required: frozenset[str]
    """Those that are analysed even if MODEL leaves them out."""
    categorical: list[Token]
    shared_scales: list[list[str]]
    """Categorical variables that `(*)` codes together."""
    moderators: list[Token]
    auxiliary: list[str]
    design: dict[str, str]
    """The variable that each option such as CLUSTER names."""


class Groups(NamedTuple):
    names: tuple[str, ...] = ("all",)
    membership: IntArray | None = None
    values: tuple[float, ...] = ()


def select_variables(given: Input, columns: Names, use_all: bool) -> Selection:
    """Without USEVARIABLES, `use_all` analyses every column that has no other role."""
    everything = Names([*columns, *defined_names(given)], f"{columns.what} or DEFINE")
    design = {each: everything[word] for each in _DESIGN if (word := given.word("VARIABLE", each))}
    if grouping := _grouping_variable(given):
        design["GROUPING"] = everything[grouping]

    def listed(option: str) -> list[Token]:
        return everything.select(_with_new_ranges(given.terms("VARIABLE", option), columns))

    used = given.terms("VARIABLE", "USEVARIABLES")
    stated = columns.select(_with_new_ranges(used, columns), wider=everything)
    auxiliary, moderators = list(map(str, listed("AUXILIARY"))), listed("CONSTRAINT")
    other_roles = {*design.values(), *auxiliary, *map(str, listed("TSCORES"))}
    candidates = map(str, stated or everything)
    analysed = Names((x for x in candidates if x not in other_roles), "an analysis variable")
    required = set(map(str, stated or (columns if use_all else ()))) - set(map(str, moderators))
    categorical, scales = _categorical(given, analysed, everything)
    return Selection(
        everything,
        analysed,
        frozenset(required),
        categorical,
        scales,
        moderators,
        auxiliary,
        design,
    )


def read_groups(given: Input, variables: Variables) -> Groups:
    name = _grouping_variable(given)
    if name is None:
        return Groups()
    column = variables[name]
    present = np.unique(column[~np.isnan(column)]).tolist()
    known = given.value("VARIABLE", "KNOWNCLASS") is not None
    values = _classes(given, present) if known else _grouping(given, present)
    if len(values) > limits.GROUPS:
        raise past_limit("groups", limits.GROUPS, name)
    if len(Names(values.values())) < len(values):
        raise SourceError("Two groups have the same label. Rename one.", name)
    membership = np.full(variables.size, -1, np.intp)
    for k, (value, label) in enumerate(values.items()):
        if value not in present:
            raise SourceError(
                f"No row has {name} = {value:g}, so the group {label} is empty. Remove it, or "
                "check the data.",
                name,
            )
        membership[column == value] = k
    if not values:
        raise SourceError(
            f"{name} is missing in every row, so there are no groups. Check it.", name
        )
    return Groups(tuple(map(str, values.values())), membership, tuple(values))


def _with_new_ranges(terms: list[Term], columns: Names) -> list[Term]:
    """A range of variables that DEFINE creates counts upwards, as one in NAMES does."""
    written: list[Term] = []
    for term in terms:
        is_new = term.last and term.first not in columns and term.last not in columns
        try:
            written += map(Term, spell_out([term])) if is_new else [term]
        except SourceError:
            written.append(term)
        if len(written) > limits.NAMES:
            raise past_limit("names in a list", limits.NAMES, term.first)
    return written


def _categorical(
    given: Input, analysed: Names, everything: Names
) -> tuple[list[Token], list[list[str]]]:
    entries = given.entries("VARIABLE", "CATEGORICAL")
    scales: list[list[str]] = []
    waiting: list[Term] = []
    for item in entries:
        if isinstance(item, Term):
            waiting.append(item)
        elif item[1:-1].strip() == "*":
            scales.append(list(map(str, analysed.select(waiting, wider=everything))))
            waiting = []
        else:
            raise unsupported(
                f"{item.upper()} in CATEGORICAL",
                item,
                "Remove it for a graded model of the categories in the data.",
            )
    terms = [item for item in entries if isinstance(item, Term)]
    return [name for name in analysed.select(terms, wider=everything) if name in analysed], scales


def _name_and_bracket(given: Input, option: str, example: str) -> tuple[Token, Token | None]:
    entries = given.entries("VARIABLE", option)
    name, bracket, extra = [*entries, None, None, None][:3]
    if not isinstance(name, Term) or name.last or isinstance(bracket, Term) or extra:
        at = given.value("VARIABLE", option) or given.value("VARIABLE", "KNOWNCLASS")
        raise SourceError(
            f"ogive takes one variable in {option}, as in `{option} = {example};`.", at
        )
    return name.first, bracket


def _known_class(given: Input) -> tuple[Token, Token]:
    name, bracket = _name_and_bracket(given, "KNOWNCLASS", "c (g = 1 g = 2)")
    if bracket is None or not bracket[1:-1].strip():
        raise SourceError("KNOWNCLASS needs its groups, as in `c (g = 1 g = 2)`.", name)
    return name, bracket


def _grouping_variable(given: Input) -> Token | None:
    grouping = given.value("VARIABLE", "GROUPING")
    if given.value("VARIABLE", "KNOWNCLASS"):
        if grouping:
            raise SourceError("GROUPING and KNOWNCLASS cannot be combined. Keep one.", grouping)
        bracket = _known_class(given)[1]
        return like(bracket, bracket[1:-1].partition("=")[0].strip())
    return _name_and_bracket(given, "GROUPING", "g (1 = male 2 = female)")[0] if grouping else None


def _grouping(given: Input, present: list[float]) -> dict[float, str]:
    """Each group's value and label. The lowest value is the first group."""
    name, bracket = _name_and_bracket(given, "GROUPING", "")
    if bracket and "=" in bracket:
        pairs = given.parse("groups", bracket)
        labels = {number(value): label for value, label in pairs}
        if len(labels) < len(pairs):
            raise SourceError("Two groups have the same value. Correct one.", bracket)
        return dict(sorted(labels.items()))
    ranges = given.parse("numbers", bracket) if bracket else []
    if len(ranges) == 1 and ranges[0][1] is None:
        if number(ranges[0][0]) != len(present):
            raise SourceError(
                f"{name} has {len(present)} different values. Correct the count.", bracket
            )
    elif ranges:
        ends = [(number(low), number(high or low)) for low, high in ranges]
        ends, values = ends[: limits.GROUPS + 1], np.array(present)
        listed = np.any([(values >= low) & (values <= high) for low, high in ends], 0)
        return {value: f"{value:.12g}" for value in values[listed].tolist()}
    return {value: f"g{k}" for k, value in enumerate(present, 1)}


def _classes(given: Input, present: list[float]) -> dict[float, str]:
    name, bracket = _known_class(given)
    declared, count = _name_and_bracket(given, "CLASSES", f"{name} (2)")
    if declared.lower() != name.lower() or count is None:
        raise SourceError(f"CLASSES must give {name} and its number of classes.", declared)
    values = present
    if "=" in bracket:
        pairs, values = given.parse("groups", bracket), []
        for variable, value in pairs:
            if variable.lower() != pairs[0][0].lower():
                raise SourceError(
                    "Known classes come from one variable. Combine them in DEFINE.", variable
                )
            low, _, high = value[1:].partition("-")
            first = number(like(value, value[0] + low))
            values += (
                [x for x in present if first <= x <= number(like(value, high))] if high else [first]
            )
    if len(set(values)) != whole_number(like(count, count[1:-1].strip())):
        raise SourceError(
            f"KNOWNCLASS gives {len(set(values))} classes. Make CLASSES agree.", count
        )
    return {value: f"{declared}#{k}" for k, value in enumerate(dict.fromkeys(values), 1)}
