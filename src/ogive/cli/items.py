"""`ogive irt` and `ogive dif`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import ogive
from ogive.cli import words
from ogive.cli.options import (
    Answers,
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
from ogive.cli.outputs import PANEL, Outputs, main_table, with_people
from ogive.cli.words import Columns
from ogive.cli.working import working
from ogive.errors import InputError

IRT_EXAMPLES = (
    "ogive irt scale.sav item1-item13 --table items.docx --json calibration.json",
    "ogive irt later.sav item1-item13 --fixed calibration.json --id id --scores scores.csv",
)
DIF_EXAMPLES = ('ogive dif scale.csv item1-item13 --by "age>=12" --figure trace-lines.png',)
SCALE, TESTS = "The scale", "DIF tests"

Items = Annotated[list[str], typer.Argument(metavar="ITEMS", help="Columns, such as item1-item13.")]
Reference = Annotated[
    str | None, option(SCALE, "GROUP", "The group with mean 0 and variance 1. Default: the first.")
]


@dataclass(frozen=True)
class Scale:
    model: Annotated[
        Many, option(SCALE, "MODEL", "1PL, 2PL or graded; or MODEL=ITEMS for some items.")
    ] = None
    max_slope: Annotated[
        float | None, option(SCALE, "NUMBER", "The limit on a slope in the logistic metric.")
    ] = None

    def keywords(self, columns: Columns) -> dict[str, Any]:
        model = by_name(self.model, lambda values: values, "--model")
        if isinstance(model, dict):
            model = {item: kind for kind, items in model.items() for item in columns.several(items)}
        else:
            model = ",".join(model)
        return stated(model=model, max_slope=self.max_slope)


@dataclass(frozen=True)
class Tests:
    anchors: Annotated[
        Many, option(TESTS, "ITEMS", "auto (default), all-others, or items known to have no DIF.")
    ] = None
    alpha: Annotated[
        float | None, option(TESTS, "NUMBER", "The false discovery rate. Default 0.05.")
    ] = None

    def keywords(self, columns: Columns) -> dict[str, Any]:
        word = ",".join(self.anchors or ()).lower()
        anchors = word if word in ("auto", "all-others") else columns.several(self.anchors)
        return stated(anchors=anchors, alpha=self.alpha)


def irt(
    data: Data,
    items: Items,
    scale: Scale,
    answers: Answers,
    design: Design,
    outputs: Outputs,
    source: Source,
    group: Annotated[
        str | None, option(SCALE, "COLUMN", "Groups with their own trait mean and variance.")
    ] = None,
    reference: Reference = None,
    covariates: Annotated[
        Many, option(SCALE, "TERMS", "Of the trait's mean and variance; or mean=..., variance=...")
    ] = None,
    dif: Annotated[
        Many, option(SCALE, "ITEM=TERMS", "Covariates of one item's slope and thresholds.")
    ] = None,
    fixed: Annotated[
        Path | None,
        option(SCALE, "FILE", "A saved calibration or study, whose items keep their values."),
    ] = None,
    dimensionality: Annotated[
        bool, flag(SCALE, "--dimensionality", "Check for one dimension.")
    ] = False,
    scores: Annotated[Path | None, option(PANEL, "FILE", "Every row's score, as CSV.")] = None,
    method: Annotated[str, option(PANEL, "METHOD", "How to score: map or eap.")] = "map",
    id: Annotated[str | None, option(PANEL, "COLUMN", "An identifier to go with scores.")] = None,
) -> None:
    """Calibrate 1PL, 2PL or graded items, from one row for each person.

    Figures: trace-lines, information, and with --dimensionality scree.
    """
    inputs = [data, *filter(None, [fixed])]
    outputs.check(inputs, [scores])
    frame, columns = source.read(data)
    names, person = columns.several(items), id and columns.one(id)
    if person and not (fixed or design.cluster) and frame[person].dropna().duplicated().any():
        raise InputError(
            f"{person} repeats, but irt takes one row for each person. For long data use ogive "
            f"harmonize, or add --cluster {person}."
        )
    group, earlier = group and columns.term(group), fixed and ogive.load(fixed)
    if isinstance(earlier, Mapping):
        raise InputError(
            f"{fixed} holds several subscales, and --fixed takes one. Harmonise and save the one "
            "that you need."
        )
    coding = answers.keywords(columns)
    keywords = keywords_of(columns, scale, design) | coding
    keywords |= stated(
        group=group,
        reference=reference and level(frame, group or "", reference),
        covariates=by_name(covariates, columns.terms, "--covariates"),
        dif={columns.one(item): columns.terms(terms) for item, terms in words.named(dif).items()},
        fixed=getattr(earlier, "calibration", earlier),
    )
    with working("Calibrating"):
        results = [ogive.irt(frame, names, **keywords)]
        if dimensionality:
            results.append(ogive.dimensionality(frame, names, group or None, **coding))
        scored: Any = scores and results[0].scores(method=method.lower())
    if scores:
        scored = with_people(scored.set_axis(frame[person]) if person else scored, person)
    outputs.deliver(results, inputs, lambda: main_table(results[0]), {scores: scored})


def dif(
    data: Data,
    items: Items,
    by: Annotated[
        str, option(TESTS, "COLUMN", 'Groups, a cut such as "age>=12", or a continuous moderator.')
    ],
    tests: Tests,
    scale: Scale,
    answers: Answers,
    outputs: Outputs,
    source: Source,
    reference: Reference = None,
) -> None:
    """Test items for differential functioning, from one row for each person.

    Figures: trace-lines, information.
    """
    outputs.check([data])
    frame, columns = source.read(data)
    keywords = keywords_of(columns, tests, scale, answers)
    if len(words.pieces([by])) > 1 and not columns.find(by):
        raise InputError("dif tests one variable. To test several in turn, use ogive harmonize.")
    variable = columns.term(by)
    keywords |= stated(reference=reference and level(frame, variable, reference))
    with working("Testing for DIF") as progress:
        result = ogive.dif(frame, columns.several(items), variable, progress=progress, **keywords)
    outputs.deliver([result], [data], lambda: main_table(result))
