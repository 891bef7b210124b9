"""`ogive power`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import ogive
from ogive.cli import words
from ogive.cli.growth import Layout, Structure
from ogive.cli.options import (
    Answers,
    Curve,
    Design,
    Many,
    Source,
    flag,
    keywords_of,
    option,
    stated,
)
from ogive.cli.outputs import Outputs
from ogive.cli.working import working
from ogive.errors import InputError
from ogive.report.table import Table

EXAMPLES = (
    "ogive power ordinal_probit --n 100,200,400 --waves 3,5 --figure power.png",
    'ogive power pilot.csv y1-y4 --covariates drug --n 200,400 --value "s ~ drug=0.3"',
    "ogive power model.inp --n 451 --dropout 0.05 --checkpoint run.jsonl",
)
STUDY, RUN = "The study to plan", "Running the replications"


@dataclass(frozen=True)
class Study:
    n: Annotated[Many, option(STUDY, "SIZES", "Sample sizes. Default: the fit's.", "--n")] = None
    waves: Annotated[Many, option(STUDY, "COUNTS", "Numbers of waves: 3,5,7.")] = None
    schedule: Annotated[
        Many, option(STUDY, "TIMES", "The times of one design's waves. Repeat it for others.")
    ] = None
    value: Annotated[
        Many, option(STUDY, "NAME=VALUE", 'A true value other than the estimate: "s ~ x=0.2".')
    ] = None
    complete: Annotated[bool, flag(STUDY, "--complete", "Fill in the data's own gaps.")] = False
    dropout: Annotated[
        Many, option(STUDY, "CHANCES", "Of leaving before each later wave: one, or one for each.")
    ] = None
    dropout_odds: Annotated[
        float | None, option(STUDY, "RATIO", "Of leaving, for one unit more in the last answer.")
    ] = None
    skipped: Annotated[float | None, option(STUDY, "CHANCE", "That any one answer is missing.")] = (
        None
    )
    form: Annotated[
        Many, option(STUDY, "OUTCOMES", "What one planned form leaves out: y2,y4, or none.")
    ] = None
    alpha: Annotated[float, option(STUDY, "LEVEL", "The level of the tests.")] = 0.05

    def keywords(self) -> dict[str, Any]:
        def counts(name: str, values: Many) -> list[float]:
            return [int(x) if x.is_integer() else x for x in words.numbers(name, values or ())]

        values = {}
        for name, _, number in (each.rpartition("=") for each in self.value or ()):
            if not name:
                raise InputError('--value needs a parameter and a number, as in "s ~ x=0.2".')
            values[name.strip()] = words.number("--value", [number])
        schedules = [words.numbers("--schedule", [each]) for each in self.schedule or ()]
        forms = [words.pieces([each]) for each in self.form or ()]
        return stated(
            n=counts("--n", self.n),
            waves=[*counts("--waves", self.waves), *schedules],
            values=values,
            complete=self.complete,
            dropout=words.numbers("--dropout", self.dropout or ()),
            dropout_odds=self.dropout_odds,
            missing=self.skipped,
            planned=[[name for name in form if name.lower() != "none"] for form in forms],
            alpha=self.alpha,
        )


@dataclass(frozen=True)
class Running:
    replications: Annotated[int, option(RUN, "N", "For each design.")] = 1000
    seed: Annotated[int, option(RUN, "N", "The same seed gives the same result.")] = 0
    workers: Annotated[int | None, option(RUN, "N", "Processes. Default: all cores.")] = None
    client: Annotated[
        str | None, option(RUN, "ADDRESS", "A Dask scheduler to run on.", "--scheduler")
    ] = None
    checkpoint: Annotated[
        Path | None, option(RUN, "FILE", "Keeps finished replications, so a killed run resumes.")
    ] = None


def power(
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA",
            help="Pilot data, as for ogive growth; an Mplus input; a saved fit; or an example.",
        ),
    ],
    layout: Layout,
    study: Study,
    running: Running,
    structure: Structure,
    curve: Curve,
    answers: Answers,
    design: Design,
    outputs: Outputs,
    source: Source,
) -> None:
    """Simulate a planned study: power, bias and coverage for each parameter.

    The model is fitted first, and its estimates are taken as the truth.

    Figures: power, coverage, bias.
    """
    path, keywords = Path(data), study.keywords() | vars(running)
    outputs.check([path], others=[running.checkpoint])
    model = (layout, structure, curve, answers, design)
    with working("Fitting") as progress:
        truth: Any = data
        if path.suffix.lower() not in ("", ".inp", ".json"):
            frame, columns = source.read(path)
            truth = ogive.growth(frame, **keywords_of(columns, *model))
        elif any(group != type(group)() for group in (*model, source)):
            raise InputError(f"{data} has its own model and data. Leave out the options for those.")
        elif path.suffix:
            truth = ogive.run(path) if path.suffix.lower() == ".inp" else ogive.load(path)
            outputs.check(truth.inputs, others=[running.checkpoint])
        result = ogive.power(truth, **keywords, progress=progress)
    outputs.deliver([result], [path], lambda: [Table.from_frame(result.table)])
