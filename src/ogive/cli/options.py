"""Groups of options that several commands share."""

import dataclasses
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from ogive.cli import words
from ogive.cli.words import Columns

Many = list[str] | None
Data = Annotated[
    Path,
    typer.Argument(metavar="DATA", help="A CSV, Excel, SPSS, Stata, SAS, Parquet or Mplus file."),
]


def option(panel: str, metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel)


def flag(panel: str, name: str, help: str) -> Any:
    """A switch with no --no- form."""
    return typer.Option(name, help=help, rich_help_panel=panel)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options of the command itself."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        each.name: each.annotation for each in own if dataclasses.is_dataclass(each.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def gathered(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in fields[name]})
        command(**given)

    flat = [
        each.replace(kind=each.KEYWORD_ONLY)
        for parameter in own
        for each in fields.get(parameter.name, {"": parameter}).values()
    ]
    gathered.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    gathered.__annotations__ = {each.name: each.annotation for each in flat}
    return gathered


def stated(**keywords: Any) -> dict[str, Any]:
    """The keywords that the user gave, so that the others keep the library's defaults."""
    return {name: value for name, value in keywords.items() if value not in (None, [], {})}


def keywords_of(columns: Columns, *groups: Any) -> dict[str, Any]:
    """The library keywords of several groups of options."""
    return {name: value for group in groups for name, value in group.keywords(columns).items()}


def by_name(values: Many, read: Callable[[list[str]], Any], what: str) -> Any:
    """One value for everything, or a dict where each is given as NAME=VALUE."""
    found = words.named(values)
    if "" in found and len(found) > 1:
        raise typer.BadParameter(f"Give every {what} a NAME=, or none of them.")
    return read(found[""]) if "" in found else {name: read(each) for name, each in found.items()}


def level(frame: Any, name: str, text: str) -> float | str:
    """A value of a column. One with value labels can be given by its label or by its number."""
    from ogive.data.frame import Frame

    value = words.number_or_text(text)
    labels = Frame(frame).value_labels([name]) if name in frame else {}
    return text if text in labels.values() else labels.get(value, value)


FILE = "Reading the file"


@dataclass(frozen=True)
class Source:
    missing: Annotated[Many, option(FILE, "CODES", "Values that mean missing: -999,99.")] = None
    names: Annotated[
        Many, option(FILE, "NAMES", "The columns of an Mplus data file: id,y1-y5.")
    ] = None
    sheet: Annotated[str | None, option(FILE, "NAME", "The Excel worksheet.")] = None
    decimal: Annotated[
        str | None, option(FILE, "MARK", "The decimal mark, where the file leaves it open.")
    ] = None
    encoding: Annotated[
        str | None, option(FILE, "NAME", "The text encoding, if not UTF-8: cp1252, utf-16.")
    ] = None

    def read(self, path: Path) -> tuple[Any, Columns]:
        from ogive.data.files import read

        frame = read(
            path,
            names=words.new_names(self.names) if self.names else None,
            missing=[words.number_or_text(code) for code in words.pieces(self.missing)],
            sheet=self.sheet,
            decimal=self.decimal,
            encoding=self.encoding,
        )
        frame = frame.reset_index(drop=not any(frame.index.names)).rename(columns=str)
        return frame, Columns(frame.columns)


ANSWERS = "Answers"


@dataclass(frozen=True)
class Answers:
    collapse: Annotated[
        str | None,
        option(
            ANSWERS, "MAP", "Merge or order answers: 0=0,1=1,2=1 or no=0,yes=1,refused=missing."
        ),
    ] = None
    reverse: Annotated[Many, option(ANSWERS, "COLUMNS", "Items keyed the other way.")] = None

    def keywords(self, columns: Columns) -> dict[str, Any]:
        return stated(collapse=words.recoding(self.collapse), reverse=columns.several(self.reverse))


DESIGN = "Survey design and estimator"


@dataclass(frozen=True)
class Design:
    cluster: Annotated[str | None, option(DESIGN, "COLUMN", "Clusters.")] = None
    strata: Annotated[str | None, option(DESIGN, "COLUMN", "Strata.")] = None
    weights: Annotated[str | None, option(DESIGN, "COLUMN", "Sampling weights.")] = None
    estimator: Annotated[
        str | None,
        option(
            DESIGN, "NAME", "ML (default), MLR or MLF; for growth also WLS, WLSM, WLSMV, ULSMV."
        ),
    ] = None

    def keywords(self, columns: Columns) -> dict[str, Any]:
        given = stated(cluster=self.cluster, strata=self.strata, weights=self.weights)
        return {key: columns.one(name) for key, name in given.items()} | stated(
            estimator=self.estimator
        )


CURVE = "The curve"


@dataclass(frozen=True)
class Curve:
    shape: Annotated[
        Many,
        option(
            CURVE,
            "SHAPE",
            "intercept, linear (default), quadratic, cubic, free, step or spline. Here and below, "
            "PROCESS=VALUE sets one process.",
        ),
    ] = None
    knots: Annotated[
        Many, option(CURVE, "TIMES", "Where the slope changes, a step comes or a spline bends.")
    ] = None
    center: Annotated[
        Many, option(CURVE, "TIME", "The time at which the intercept factor i is the level.")
    ] = None
    random: Annotated[
        Many, option(CURVE, "FACTORS", "The factors that vary between people: i,s1; or none.")
    ] = None
    covariates: Annotated[
        Many,
        option(
            CURVE,
            "TERMS",
            "Predictors of the factors: drug,C(arm),age*sex. s=drug sets one factor's.",
        ),
    ] = None
    time_varying: Annotated[
        Many, option(CURVE, "TERMS", "Predictors of each occasion. For wide data: x=x1-x5.")
    ] = None
    residual_variances: Annotated[
        Many, option(CURVE, "HOW", "free for one at each time, or equal.")
    ] = None
    constraint: Annotated[Many, option(CURVE, "TEXT", 'Such as "cov(i, s) = 0".')] = None

    def keywords(self, columns: Columns) -> dict[str, Any]:
        def factors(values: list[str]) -> tuple[str, ...]:
            return tuple(name for name in words.pieces(values) if name.lower() != "none")

        return stated(
            shape=by_name(self.shape, words.one_or_list, "--shape"),
            knots=by_name(self.knots, lambda each: words.numbers("--knots", each), "--knots"),
            center=by_name(self.center, lambda each: words.number("--center", each), "--center"),
            random=by_name(self.random, factors, "--random"),
            covariates=by_name(self.covariates, columns.terms, "--covariates"),
            time_varying=by_name(self.time_varying, columns.terms, "--time-varying"),
            residual_variances=by_name(
                self.residual_variances, words.one_or_list, "--residual-variances"
            ),
            constraints=self.constraint,
        )
