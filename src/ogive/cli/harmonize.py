"""`ogive harmonize`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import ogive
from ogive.cli import words
from ogive.cli.items import TESTS, Scale, Tests
from ogive.cli.options import (
    CURVE,
    Answers,
    Curve,
    Data,
    Source,
    by_name,
    keywords_of,
    option,
)
from ogive.cli.outputs import PANEL, Outputs, main_table
from ogive.cli.working import working
from ogive.errors import InputError, OgiveError
from ogive.report.table import Block, Heading
from ogive.report.writing import for_part

EXAMPLES = (
    'ogive harmonize long.csv item1-item13 --id id --by "age>=12,male,study" --scores scores.csv',
    "ogive harmonize long.csv item1-item13 --id id --by study --time age --knots 7 --center 12 "
    "--covariates male --growth all --report study.html",
)


def harmonize(
    data: Data,
    items: Annotated[
        list[str],
        typer.Argument(metavar="ITEMS", help="Columns, or NAME=COLUMNS for each subscale."),
    ],
    id: Annotated[str, option(TESTS, "COLUMN", "The person.")],
    by: Annotated[list[str], option(TESTS, "COLUMNS", 'What to test, in turn: "age>=12,male".')],
    tests: Tests,
    scale: Scale,
    answers: Answers,
    curve: Curve,
    outputs: Outputs,
    source: Source,
    procedure: Annotated[
        str, option(TESTS, "NAME", "default, or paper for that of Flora et al. (2008).")
    ] = "default",
    seed: Annotated[int, option(TESTS, "NUMBER", "Draws one occasion for each person.")] = 0,
    age: Annotated[
        str | None, option(PANEL, "COLUMN", "Compare scores by it. Default: --time, or age.")
    ] = None,
    time: Annotated[str | None, option(CURVE, "COLUMN", "Fit a growth curve in this time.")] = None,
    growth: Annotated[
        str | None, option(CURVE, "METHOD", "Fit it to the items (default), the scores, or all.")
    ] = None,
    scores: Annotated[
        Path | None, option(PANEL, "FILE", "Every occasion's scores with and without DIF, as CSV.")
    ] = None,
    plausible_values: Annotated[
        Path | None, option(PANEL, "FILE", "20 draws of each occasion's trait, as CSV.")
    ] = None,
    growth_json: Annotated[
        Path | None, option(PANEL, "FILE", "Save the growth curve, for ogive compare.")
    ] = None,
) -> None:
    """Put studies on one scale: calibrate, find DIF, score every occasion, and fit growth.

    Figures: scores, trace-lines, information, scree, and with --time trajectories.
    """
    saves = {name: for_part(growth_json, name) for name in words.named(items) if growth_json}
    outputs.check([data], [scores, plausible_values], list(saves.values()))
    frame, columns = source.read(data)
    shape, procedure = curve.keywords(columns), procedure.lower()
    if (shape or growth or growth_json or plausible_values) and not time:
        raise InputError("A growth curve needs --time, the column of times, as in --time age.")
    method = (growth or ("scores" if procedure == "paper" else "items")).lower()
    if method not in ("items", "scores", "all"):
        raise InputError(f"--growth is {growth!r}. Choose items, scores or all.")
    if plausible_values and method == "scores":
        raise InputError("Plausible values come from growth in the items. Use --growth items.")
    keywords = keywords_of(columns, tests, scale, answers)
    age, time = (age or time or columns.find("age")), time and columns.one(time)
    with working("Harmonizing") as progress:
        study = ogive.harmonize(
            frame,
            by_name(items, columns.several, "subscale"),
            id=columns.one(id),
            by=columns.terms(by),
            age=age and columns.one(age),
            seed=seed,
            procedure=procedure,
            progress=progress,
            **keywords,
        )
    studies = {"": study} if "" in words.named(items) else dict(study)
    results, sheets = [study], {scores: study.scores}
    try:
        with working("Fitting growth"):
            curves = {n: s.growth(method, time=time, **shape) for n, s in studies.items() if time}
            if plausible_values:
                sheets[plausible_values] = _draws(studies, curves, seed)
    except OgiveError:  # The study itself stands, and may have taken long.
        Outputs(json=outputs.json, quiet=outputs.quiet).deliver(results, [data], list, sheets)
        raise
    for name, path in saves.items():
        outputs.announce(curves[name].save(path))
    if curves:
        from ogive.analyses.reports import Subscales

        results.append(curves[""] if "" in curves else Subscales(curves))
    outputs.deliver(results, [data], lambda: _study_tables(studies, curves), sheets)


def _draws(studies: dict[str, Any], curves: dict[str, Any], seed: int) -> Any:
    """Each occasion with its plausible values, led by the subscale's name if there are several."""
    first = next(iter(studies.values()))
    table = first.scores.filter([first.id, first.age])
    for k, (name, study) in enumerate(studies.items()):
        fit = curves[name] if isinstance(curves[name], ogive.Fit) else curves[name].fits["items"]
        draws = study.plausible_values(fit, seed=seed + k)
        table = table.join(draws.add_prefix(name and f"{name}_"))
    return table


def _study_tables(studies: dict[str, Any], curves: dict[str, Any]) -> list[Block]:
    """For each subscale, its growth estimates if there are any, or else its item parameters."""
    blocks: list[Block] = []
    for name, study in studies.items():
        blocks += [Heading(study.name)] * (len(studies) > 1)
        shown = curves[name] if curves else study.calibration
        is_fit = isinstance(shown, ogive.Fit)
        blocks += ogive.side_by_side({"Items": shown}).blocks() if is_fit else main_table(shown)
    return blocks
