"""`ogive growth`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import ogive
from ogive.cli import words
from ogive.cli.options import (
    CURVE,
    Answers,
    Curve,
    Data,
    Design,
    Many,
    Source,
    by_name,
    flag,
    keywords_of,
    level,
    option,
    stated,
)
from ogive.cli.outputs import PANEL, Outputs, with_people
from ogive.cli.words import Columns
from ogive.cli.working import working
from ogive.errors import InputError

EXAMPLES = (
    "ogive growth wide.sav y1-y5 --times 0,1,2,3,5 --table table1.docx --figure curve.png",
    "ogive growth long.csv y --id id --time month --covariates drug --random i",
    "ogive growth wide.dta wife=y1-y5 husband=z1-z5 --link probit --report couples.html",
)
LAYOUT, MODEL = "Where the data are", "More of the model"


@dataclass(frozen=True)
class Layout:
    outcome: Annotated[
        Many,
        typer.Argument(
            metavar="OUTCOME",
            help="A column a wave (y1-y5), one long column, or NAME=COLUMNS for each process.",
        ),
    ] = None
    times: Annotated[
        Many,
        option(
            LAYOUT, "TIMES", "Wide data: each wave's time, or columns of times. Default 0,1,2..."
        ),
    ] = None
    id: Annotated[str | None, option(LAYOUT, "COLUMN", "The person.")] = None
    time: Annotated[str | None, option(LAYOUT, "COLUMN", "Long data: the time.")] = None
    items: Annotated[
        Many,
        option(
            LAYOUT, "COLUMNS", "Items in place of an outcome. For wide data, once for each wave."
        ),
    ] = None

    def keywords(self, columns: Columns) -> dict[str, Any]:
        def outcome(values: list[str]) -> str | list[str]:
            names = columns.several(values)
            runs = [run for part in words.pieces(values) if len(run := columns.several([part])) > 2]
            if len({re.sub(r"\d", "", run[0]) for run in runs}) > 1 and not self.times:
                raise InputError(
                    f"{' and '.join(words.pieces(values))} would be {len(names)} waves of one "
                    "outcome. For parallel processes name each, as in wife=y1-y5 husband=z1-z5. "
                    "For one outcome, give --times."
                )
            return names[0] if len(names) == 1 else names

        def items(values: list[str]) -> list[Any]:
            return columns.several(values) if self.time else [columns.several([v]) for v in values]

        def times(values: list[str]) -> list[Any]:
            is_number = re.match(r"\s*[-−.\d]", values[0])
            return words.numbers("--times", values) if is_number else columns.several(values)

        if not (self.outcome or self.items):
            raise InputError(f"Name the outcome's columns after the file, as in: {EXAMPLES[0]}")
        return stated(
            outcome=by_name(self.outcome, outcome, "outcome"),
            items=by_name(self.items, items, "--items"),
            times=by_name(self.times, times, "--times"),
            id=self.id and columns.one(self.id),
            time=self.time and columns.one(self.time),
        )


@dataclass(frozen=True)
class Structure:
    link: Annotated[Many, option(CURVE, "LINK", "logit (default), probit or identity.")] = None
    distal: Annotated[
        Many,
        option(MODEL, "COLUMNS", "Later outcomes; or continuous=COLUMNS, categorical=COLUMNS."),
    ] = None
    group: Annotated[str | None, option(MODEL, "COLUMN", 'Groups, or a cut: "age>=12".')] = None
    equal: Annotated[
        Many, option(MODEL, "WHAT", "What groups share: means, variances, effects, residuals, all.")
    ] = None
    residual_correlations: Annotated[
        Many, option(MODEL, "WHICH", "same-wave or adjacent; add =free to let them vary over time.")
    ] = None
    identification: Annotated[
        str | None,
        option(MODEL, "WHAT", "Fix the first threshold (default) or the mean of i at 0."),
    ] = None
    allow_improper: Annotated[
        bool, flag(MODEL, "--allow-improper", "Lift the bounds on variances.")
    ] = False

    def keywords(self, columns: Columns) -> dict[str, Any]:
        distal = by_name(self.distal, columns.several, "--distal")
        if isinstance(distal, dict):
            distal = {name: kind for kind, names in distal.items() for name in names}
        correlations = (part.partition("=") for part in words.pieces(self.residual_correlations))
        return stated(
            link=by_name(self.link, words.one_or_list, "--link"),
            distal=distal,
            group=self.group and columns.term(self.group),
            equal=words.pieces(self.equal),
            residual_correlations={kind: how or "equal" for kind, _, how in correlations},
            identification=self.identification,
            allow_improper=self.allow_improper,
        )


def growth(
    data: Data,
    layout: Layout,
    structure: Structure,
    curve: Curve,
    answers: Answers,
    design: Design,
    outputs: Outputs,
    source: Source,
    predictions: Annotated[
        Path | None, option(PANEL, "FILE", "Expected and observed proportions over time, as CSV.")
    ] = None,
    at: Annotated[
        Many,
        option(PANEL, "NAME=VALUES", "Covariate values for predictions and figures: drug=0,1."),
    ] = None,
    scores: Annotated[Path | None, option(PANEL, "FILE", "Factor scores, as CSV.")] = None,
    bootstrap: Annotated[
        int | None, option(MODEL, "N", "Standard errors and intervals from N resamples.")
    ] = None,
    test_thresholds: Annotated[
        bool,
        flag(MODEL, "--test-thresholds", "Test whether the thresholds are the same at every wave."),
    ] = False,
) -> None:
    """Fit a latent growth curve to binary, ordinal or continuous repeated measures.

    Figures: proportions, trajectories, latent-response, path.
    """
    outputs.check([data], [predictions, scores])
    if at and not (predictions or outputs.figure):
        raise InputError("--at sets covariates for --predictions or --figure. Add one of those.")
    frame, columns = source.read(data)
    keywords = keywords_of(columns, layout, structure, curve, answers, design)
    settings = {}
    for name, values in words.named(at).items():
        column = columns.find(name) or name
        settings[column] = [level(frame, column, each) for each in words.pieces(values)]
    with working("Fitting") as progress:
        fit = ogive.growth(frame, **keywords)
        tests = [ogive.threshold_invariance(fit)] if test_thresholds else []
        if bootstrap is not None:
            fit = ogive.bootstrap(fit, bootstrap, progress=progress)
        scored = scores and with_people(fit.scores(), keywords.get("id"))
        predicted = fit.predict(at=settings) if settings or predictions else None
        fit.blocks()  # The summary's checks fit further models.
    outputs.deliver(
        [fit, *tests],
        [data],
        ogive.side_by_side({"Estimate (SE)": fit}).blocks,
        {predictions: predicted, scores: scored},
        **stated(at=settings),
    )
