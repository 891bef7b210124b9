"""The DATA command, with NAMES and MISSING: from a file to named columns."""

import os
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from lark import Token

from ogive.data.dat import Field, read_fixed, read_free
from ogive.errors import InputError, suggestion
from ogive.mplus import limits
from ogive.mplus.commands import Input
from ogive.mplus.define import Variables
from ogive.mplus.names import Names, spell_out
from ogive.mplus.parser import Term, number, whole_number
from ogive.mplus.reading import without_codes
from ogive.mplus.source import SourceError, like, past_limit, unsupported
from ogive.numerics.arrays import FloatArray


class Missing(NamedTuple):
    flags: str
    """The symbols that mean missing in every column."""
    blank: bool
    codes: dict[str, list[tuple[float, float]]]
    """For each variable, the ranges of numbers that mean missing."""

    def apply(self, name: str, column: FloatArray) -> FloatArray:
        return without_codes(column, self.codes.get(name, ()))


def read_text(path: Path) -> str:
    """Bytes that are not UTF-8 do no harm in comments, and are refused elsewhere."""
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(
            f"Cannot read {path}: {reason}.{_nearby(path) or ' Check the path.'}"
        ) from None


def stated_path(given: Input, value: Token, at_breaks: str = "") -> PureWindowsPath:
    """A path as an input states it: quoted or not, over several lines, with either slash."""
    text = at_breaks.join(line.strip() for line in given.original(value).split("\n"))
    return PureWindowsPath(re.sub(r'^[\'"“”‘’]|[\'"“”‘’]$|"', "", text).strip())


def find_file(given: Input, value: Token, folders: list[Path], advice: str) -> Path:
    """The file that an option names. As on Windows, its name may be in any letter case."""
    # A path that is split across lines may or may not have had a space there.
    for folder, gap in product(folders, ("", " ")):
        stated = stated_path(given, value, gap)
        path = folder / stated.as_posix()
        if os.path.isfile(path):
            return path
        alike = [name for name in _names_beside(path) if name.lower() == path.name.lower()]
        if len(alike) == 1 and os.path.isfile(path.with_name(alike[0])):
            return path.with_name(alike[0])
    typed = " ".join(given.original(value).split())
    if "=" in typed or re.search(r"\s(is|are)\s", typed, re.I):
        advice = f"Is the semicolon after its name missing? {advice}"
    raise SourceError(
        f"There is no file {typed} on this computer.{_nearby(folders[0] / stated.name)} {advice}",
        value,
    )


def data_path(given: Input, folder: Path) -> Path:
    value = given.value("DATA", "FILE")
    if value is None:
        raise SourceError(
            "No data file is named. Add `DATA: FILE = ...;`, or use --data FILE.", None
        )
    if value.startswith("("):
        raise unsupported("a FILE for each group", value, "Join the files, and use GROUPING.")
    return find_file(given, value, [folder], "Give the data with --data FILE (data= in Python).")


def declared_names(given: Input) -> Names:
    names = Names()
    for name in spell_out(given.terms("VARIABLE", "NAMES")):
        if not name.replace(".", "_").isidentifier():
            raise SourceError(f"{name} cannot be a name. Start it with a letter.", name)
        if name in names:
            raise SourceError(f"{name} comes twice in NAMES. Rename one.", name)
        names.add(name)
    return names


def read_missing(given: Input, names: Names) -> Missing:
    flags, blank = "", False
    codes: dict[str, list[tuple[float, float]]] = {}
    waiting: list[Term] = []
    for item in given.entries("VARIABLE", "MISSING"):
        text = item.first if isinstance(item, Term) else item[1:-1].strip()
        if text in (".", "*"):
            flags += text
        elif text.upper() == "BLANK" and text not in names:
            blank = True
        elif isinstance(item, Term) and (text[0].isalpha() or text[0] == "_"):
            waiting.append(item)
            continue
        else:
            pairs = [item[:2]] if isinstance(item, Term) else given.parse("numbers", item)
            ends = [sorted((number(low), number(high or low))) for low, high in pairs]
            for name in names.select(waiting) if waiting else names:
                codes.setdefault(str(name), []).extend((low, high) for low, high in ends)
                if len(codes[name]) > limits.MISSING_CODES:
                    raise past_limit("missing-value codes", limits.MISSING_CODES, name)
        waiting = []
    if waiting:
        raise SourceError(
            "MISSING needs the codes in brackets, as in ALL (-999).", waiting[-1].first
        )
    return Missing(flags, blank, codes)


def read_variables(given: Input, path: Path) -> Variables:
    names = declared_names(given)
    if not names:
        raise SourceError("The data's columns have no names. Add `VARIABLE: NAMES = ...;`.", None)
    missing, layout = read_missing(given, names), _layout(given, len(names))
    text = read_text(path)
    try:
        if layout:
            records = read_fixed(text, list(names), *layout, missing.flags, missing.blank)
        else:
            records = read_free(text, list(names), missing.flags)
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    given.notes += records.notes
    table, position = records.values, {name: k for k, name in enumerate(names)}
    if count := given.word("DATA", "NOBSERVATIONS"):
        if whole_number(count, 1) > len(table):
            raise SourceError(
                f"{path} has only {len(table)} records. Correct NOBSERVATIONS.", count
            )
        table = table[: int(count)]
    return Variables(
        names, len(table), lambda name: missing.apply(name, table[:, position[name]].copy())
    )


def _layout(given: Input, needed: int) -> tuple[list[Field], int] | None:
    """A Fortran format's fields, and its number of lines to a record."""
    value = given.value("DATA", "FORMAT")
    if value is None or value.strip().upper() == "FREE":
        return None
    fields: list[Field] = []
    line = column = 0
    for steps, descriptor in enumerate(_descriptors(given.parse("format", value), 0)):
        found = re.fullmatch(r"(\d*)([a-z/]?)(\d*)\.?(\d*)", descriptor.lower())
        count, kind, width, decimals = found.groups() if found else ("", "", "", "")
        repeats, size, places = (
            whole_number(like(descriptor, x)) for x in (count or "1", width or "0", decimals or "0")
        )
        if not kind:
            repeats, size = 1, repeats
        if kind == "/":
            line, column = line + 1, 0
        elif kind in ("x", "t"):
            column = column + repeats if kind == "x" else max(size - 1, 0)
        elif size and places <= 30:
            fields += [
                Field(line, column + k * size, size, places)
                for k in range(min(repeats, needed - len(fields)))
            ]
            column += repeats * size
        else:
            raise SourceError(
                "This field has no width, or too many decimals. Correct it.", descriptor
            )
        if max(steps, column) > limits.RECORD_WIDTH:
            raise past_limit("columns in a record", limits.RECORD_WIDTH, descriptor)
    if len(fields) < needed:
        raise SourceError(
            f"FORMAT has {len(fields)} fields, but NAMES has {needed}. Make them agree.", value
        )
    return fields, line + 1


def _descriptors(items: list[Any], depth: int) -> Iterator[Token]:
    for item in items:
        if isinstance(item, Token):
            yield item
            continue
        opening, inner = item
        if depth > limits.FORMAT_NESTING:
            raise past_limit("brackets inside one another", limits.FORMAT_NESTING, opening)
        if not inner:
            raise SourceError("These brackets hold no field. Remove them.", opening)
        for _ in range(whole_number(like(opening, opening[:-1] or "1"), 1)):
            yield from _descriptors(inner, depth + 1)


def _names_beside(path: Path) -> list[str]:
    try:
        return os.listdir(path.parent)
    except (OSError, ValueError):
        return []


def _nearby(path: Path) -> str:
    suffix = path.suffix.lower()
    return suggestion(
        path.name, (name for name in _names_beside(path) if name.lower().endswith(suffix))
    )
