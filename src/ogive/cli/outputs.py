"""What a command prints and writes. Every target is checked before the work starts."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ogive.cli.options import Many, flag, option
from ogive.cli.working import in_options
from ogive.errors import InputError
from ogive.report.documents import report_format, write_report
from ogive.report.markup import to_csv
from ogive.report.table import Alert, Block, Table
from ogive.report.text import to_text
from ogive.report.writing import check_distinct, check_target, write_file

if TYPE_CHECKING:
    from ogive.analyses.base import Result

PANEL = "Output"
Paths = list[Path] | None
FORMATS = ".html, .docx, .tex, .md, .csv or .txt"


@dataclass(frozen=True)
class Outputs:
    report: Annotated[Paths, option(PANEL, "FILE", f"The full report: {FORMATS}.")] = None
    table: Annotated[Paths, option(PANEL, "FILE", "The main table, in the same formats.")] = None
    figure: Annotated[
        Many,
        option(PANEL, "[KIND=]FILE", "A figure as .png, .svg or .pdf: the main one, or a KIND."),
    ] = None
    json: Annotated[
        Path | None, option(PANEL, "FILE", "Save the result, for ogive compare or ogive.load.")
    ] = None
    quiet: Annotated[bool, flag(PANEL, "--quiet", "Print only what needs attention.")] = False

    def check(
        self,
        inputs: Sequence[Path],
        sheets: Sequence[Path | None] = (),
        others: Sequence[Path | None] = (),
    ) -> None:
        """`sheets` are the command's CSV files, and `others` any more that it writes."""
        _check_quoting()
        documents = [*(self.report or ()), *(self.table or ())]
        pictures = [path for _, path in self._figures]
        targets = filter(None, [*documents, *pictures, self.json, *sheets, *others])
        check_distinct(check_target(path, inputs) for path in targets)
        for path in documents:
            report_format(path)
        for path in filter(None, sheets):
            if path.suffix.lower() != ".csv":
                raise InputError(f"{path} will be a CSV file. End its name in .csv.")
        if pictures:
            from ogive.analyses.figures import check_request

            for kind, path in self._figures:
                check_request(kind, path)

    def deliver(
        self,
        results: Sequence["Result"],
        inputs: Sequence[Path],
        table: Callable[[], list[Block]],
        sheets: Mapping[Path | None, Any] | None = None,
        **drawing: Any,
    ) -> None:
        """Print and write. `results[0]` is the one that is saved, and the others follow it.

        `sheets` holds a DataFrame for each CSV file, under None if it was not asked for, and
        `drawing` options for the figures that take them. Figures come last, so that asking for one
        that does not apply loses nothing else.
        """
        from ogive.analyses.reports import joined_blocks, report

        blocks = [
            Alert(in_options(block.text)) if isinstance(block, Alert) else block
            for block in joined_blocks(results)
        ]
        if not self.quiet:
            typer.echo(to_text(blocks))
        elif alerts := [block for block in blocks if isinstance(block, Alert)]:
            typer.echo(to_text(alerts), err=True)
        if self.json:
            self.announce(results[0].save(self.json))
        for path, frame in (sheets or {}).items():
            if path is not None:
                self.announce(write_file(path, to_csv([Table.from_frame(frame)])))
        for path in self.table or ():
            self.announce(write_report(table(), path))
        command = shlex.join(["ogive", *sys.argv[1:]])
        for path in self.report or ():
            self.announce(report(results[0], path, inputs, more=results[1:], command=command))
        for kind, path in self._figures:
            from ogive.analyses.figures import save_figures

            for written in save_figures(results, kind, path, **drawing):
                self.announce(written)

    def announce(self, path: Path) -> None:
        if not self.quiet:
            typer.echo(f"Wrote {path}", err=True)

    @property
    def _figures(self) -> list[tuple[str | None, Path]]:
        matches = (re.fullmatch(r"(?:([\w:-]+)=)?(.*)", each, re.S) for each in self.figure or ())
        return [(match[1], Path(match[2])) for match in matches if match]


def main_table(result: Any) -> list[Block]:
    """Whatever needs attention, and the first table."""
    blocks = result.blocks()
    tables = [block for block in blocks if isinstance(block, Table)]
    return [*(block for block in blocks if isinstance(block, Alert)), *tables[:1]]


def with_people(scores: Any, id_column: str | None) -> Any:
    """Scores led by the person: the identifier, or else the row of the data, from 1."""
    people = scores.index if id_column else scores.index + 1
    return scores.set_axis(people).reset_index(names=id_column or "row")


def _check_quoting() -> None:
    """Unquoted, `--by age>=12` runs as `--by age` with the output sent to a file named `=12`."""
    try:
        output = os.fstat(sys.stdout.fileno())
        files = [path for path in Path().glob("[=0-9]*") if os.path.samestat(path.lstat(), output)]
    except (OSError, ValueError):
        return
    if files and re.fullmatch(r"=.*|[\d.]+", cut := files[0].name):
        raise InputError(
            f"The shell took >{cut} to mean 'write to the file {cut}'. Put the cut in double "
            f'quotes, as in "age>{cut}", and delete that file.'
        )
