"""The one document model. Text, HTML, Word, LaTeX, Markdown and CSV all render these blocks."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, slots=True)
class PValue:
    """A probability, shown as `<0.001` when it is that small."""

    value: float


Cell: TypeAlias = str | int | float | PValue | None
"""None and NaN are shown as blanks."""


@dataclass(frozen=True, slots=True)
class Heading:
    text: str
    level: int = 2
    """1 is the title of the whole document."""


@dataclass(frozen=True, slots=True)
class Paragraph:
    text: str


@dataclass(frozen=True, slots=True)
class Alert:
    """Something that needs the reader's attention."""

    text: str


@dataclass(frozen=True, slots=True)
class Table:
    """A row with one cell, in a table of several columns, is a subheading across the table."""

    columns: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]
    title: str = ""
    note: str = ""
    digits: int = 3

    @classmethod
    def of(
        cls,
        columns: Iterable[object],
        rows: Iterable[Iterable[Any]],
        title: str = "",
        note: str = "",
        digits: int = 3,
    ) -> Table:
        """From any iterables, with NumPy's numbers made plain."""
        cells = tuple(tuple(map(_plain, row)) for row in rows)
        return cls(tuple(map(str, columns)), cells, title, note, digits)

    @classmethod
    def from_frame(
        cls, frame: pd.DataFrame, title: str = "", note: str = "", digits: int = 3
    ) -> Table:
        """Without the index. Float columns named `p` or `p_...` hold p-values."""
        rows = zip(*(_cells(column) for _, column in frame.items()), strict=True)
        return cls(tuple(map(str, frame.columns)), tuple(rows), title, note, digits)

    def is_subheading(self, row: Sequence[Cell]) -> bool:
        return len(row) == 1 < len(self.columns)

    @property
    def numeric(self) -> tuple[bool, ...]:
        """Whether each column holds numbers, and so is aligned to the right."""
        body = [row for row in self.rows if not self.is_subheading(row)]
        return tuple(
            any(isinstance(row[k], int | float | PValue) for row in body)
            for k in range(len(self.columns))
        )

    @property
    def text_rows(self) -> list[list[str]]:
        """Every cell as it is shown."""
        return [[cell_text(cell, self.digits) for cell in row] for row in self.rows]


Block: TypeAlias = Heading | Paragraph | Alert | Table


def cell_text(cell: Cell, digits: int = 3) -> str:
    """A number too small or too large for `digits` decimals is given an exponent."""
    if isinstance(cell, PValue):
        return "" if math.isnan(cell.value) else p_text(cell.value)
    if not isinstance(cell, float):
        return "" if cell is None else str(cell)
    if math.isnan(cell):
        return ""
    if abs(cell) >= 1e9 or (digits >= 3 and 1e-10 < abs(cell) < 0.5 * 10.0**-digits):
        return f"{cell:.1e}"
    return f"{cell:z.{digits}f}"


def p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def p_phrase(p: float) -> str:
    """`p = 0.012` or `p < 0.001`, for a sentence."""
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def as_section(blocks: Iterable[Block]) -> list[Block]:
    """The same blocks with every heading one level down, to stand inside another document."""
    return [Heading(b.text, b.level + 1) if isinstance(b, Heading) else b for b in blocks]


def alerts_first(blocks: Iterable[Block]) -> list[Block]:
    """The same blocks with every alert moved up to just below the title."""
    blocks = list(blocks)
    titled = bool(blocks) and isinstance(blocks[0], Heading) and blocks[0].level == 1
    title, rest = blocks[:titled], blocks[titled:]
    return [*title, *sorted(rest, key=lambda block: not isinstance(block, Alert))]


def data_frame(columns: Mapping[str, Any], index: Any = None) -> pd.DataFrame:
    """A DataFrame, with pandas imported only now."""
    import pandas as pd

    return pd.DataFrame(columns, index=index)


def _cells(column: pd.Series) -> list[Cell]:
    values = column.astype(object).where(column.notna(), None).tolist()
    if column.dtype.kind == "f" and str(column.name).split("_")[0] == "p":
        return [None if value is None else PValue(float(value)) for value in values]
    return values if column.dtype.kind in "iuf" else list(map(_plain, values))


def _plain(cell: Any) -> Cell:
    cell = cell.item() if hasattr(cell, "item") else cell
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    return cell if cell is None or isinstance(cell, str | int | float | PValue) else str(cell)
