"""A result as a document: its summary, its figures, and what is needed to repeat it."""

import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ogive import __version__
from ogive.analyses.base import Result
from ogive.analyses.result import Fit
from ogive.analyses.side_by_side import SideBySide
from ogive.data.recoding import label
from ogive.errors import InputError
from ogive.report.documents import ILLUSTRATED, report_format, write_report
from ogive.report.parts import Code, Part
from ogive.report.table import Alert, Block, Heading, Table, alerts_first, as_section
from ogive.report.writing import PathLike, check_target

MOST_SYNTAX_LINES = 150
_SETTINGS = {
    "id": "Person",
    "by": "Tested by",
    "procedure": "Procedure",
    "method": "Method",
    "alpha": "False discovery rate",
    "max_slope": "Limit on slopes",
    "rotation": "Rotation",
    "replications": "Replications",
    "seed": "Seed",
}


@dataclass(frozen=True, eq=False)
class Subscales(Result):
    """A result for each subscale, in which every title and alert says which."""

    results: Mapping[str, Result]

    def blocks(self) -> list[Block]:
        def named(name: str, block: Block) -> Block:
            if isinstance(block, Alert):
                return Alert(f"{name}: {block.text}")
            if isinstance(block, Heading) and block.level == 1:
                return Heading(f"{block.text}: {name}", 1)
            return block

        return [named(name, b) for name, each in self.results.items() for b in each.blocks()]


def report(
    result: Result,
    path: PathLike,
    inputs: Iterable[PathLike] = (),
    *,
    more: Sequence[Result] = (),
    command: str = "",
) -> Path:
    """`more` are results that follow in the same document."""
    inputs, suffix = [*inputs], report_format(path)
    check_target(path, inputs)
    results = [result, *more]
    parts: list[Part] = [*joined_blocks(results)]
    # Models side by side go into a manuscript as they are, except on a page of their own.
    if not isinstance(result, SideBySide) or suffix.startswith(".htm"):
        parts += _missingness(result)
        if suffix in ILLUSTRATED:
            from ogive.analyses.figures import pictures

            figures = [picture for each in results for picture in pictures(each)]
            parts += [Heading("Figures"), *figures] if figures else []
        settings = Table.of(("", ""), _settings(result, inputs, command))
        parts += [
            Heading("Settings"),
            settings,
            *(_syntax(result) if suffix in ILLUSTRATED else ()),
        ]
    return write_report(parts, path, inputs)


def joined_blocks(results: Sequence[Result]) -> list[Block]:
    """The first result's summary, with the others as sections of it."""
    later = as_section(block for result in results[1:] for block in result.blocks())
    return alerts_first([*results[0].blocks(), *later])


def _missingness(result: Result) -> list[Block]:
    """A growth curve's own summary counts people by wave, and a scale's by item."""
    if not isinstance(result, Fit) or result.model.curves:
        return []
    people = result.facts.people
    seen = {name: sum(counts) for name, counts in result.facts.counts.items()}
    rows = [(name, round(n), round(people - n), 100 * (1 - n / people)) for name, n in seen.items()]
    return [Heading("Missing values"), Table.of(("", "Observed", "Missing", "%"), rows, digits=1)]


def _settings(result: Any, inputs: Sequence[PathLike], command: str) -> Iterator[tuple[str, str]]:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("NumPy", "SciPy", "pandas"))
    yield "Version", f"ogive {__version__}; Python {platform.python_version()}, {libraries}"
    if command:
        yield "Command", command
    if inputs:
        yield "Input", ", ".join(Path(each).name for each in inputs)
    for field, name in _SETTINGS.items():
        if isinstance(value := getattr(result, field, None), str | int | float):
            yield name, str(value)
    calibration = getattr(result, "calibration", result)
    if isinstance(fit := getattr(calibration, "fit", result), Fit):
        options = fit.options
        yield "Estimator", options.estimator
        yield "Improper solutions", "allowed" if options.allow_improper else "not allowed"
        if least := options.min_nodes or options.min_draws:
            yield "Least number of nodes", str(least)
        if fit.integration is not None:
            yield "Integration seed", str(options.seed)
    if recodes := getattr(getattr(calibration, "coding", None), "recodes", None):
        yield from _recodings(recodes)


def _recodings(recodes: dict[str, dict[Any, float]]) -> Iterator[tuple[str, str]]:
    items: dict[str, list[str]] = {}
    for item, recode in recodes.items():
        text = ", ".join(f"{label(answer)} = {to:g}" for answer, to in recode.items())
        items.setdefault(text.replace("= nan", "= missing"), []).append(item)
    return (("Recoded", f"{', '.join(names)}: {text}") for text, names in items.items())


def _syntax(result: Result) -> list[Part]:
    try:
        text = result.syntax() if isinstance(result, Fit) else ""
    except InputError:  # Mplus text cannot state every model.
        return []
    short = 0 < text.count("\n") <= MOST_SYNTAX_LINES
    return [Heading("The model as an Mplus input", 3), Code(text)] if short else []
