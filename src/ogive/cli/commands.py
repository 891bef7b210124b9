"""The commands beside `run`. Each imports its analysis only when it is called."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import ogive
from ogive.cli import growth, harmonize, items, power, words
from ogive.cli.options import Many, with_groups
from ogive.cli.outputs import Outputs, main_table
from ogive.cli.slips import CarefulCommand
from ogive.cli.working import working
from ogive.errors import InputError
from ogive.report.table import Table
from ogive.report.text import to_text

COMPARE_EXAMPLES = (
    "ogive compare flat.json linear.json",
    "ogive compare logit.json probit.json --labels Logit,Probit --no-test --table table1.docx",
)
EXAMPLE_EXAMPLES = ("ogive example", "ogive example ordinal_probit --out tutorial")


def register(app: typer.Typer) -> None:
    for command, examples in (
        (growth.growth, growth.EXAMPLES),
        (items.irt, items.IRT_EXAMPLES),
        (items.dif, items.DIF_EXAMPLES),
        (harmonize.harmonize, harmonize.EXAMPLES),
        (power.power, power.EXAMPLES),
        (compare, COMPARE_EXAMPLES),
        (example, EXAMPLE_EXAMPLES),
    ):
        epilog = "\n\n".join(["Examples:", *examples])
        app.command(cls=CarefulCommand, epilog=epilog)(with_groups(command))


def compare(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILES", help="Fits that were saved with --json.")
    ],
    outputs: Outputs,
    labels: Annotated[
        Many, typer.Option(metavar="NAMES", help="A heading for each. Default: the files' names.")
    ] = None,
    test: Annotated[
        bool, typer.Option(help="Test nested models. Without the test their data may differ.")
    ] = True,
    digits: Annotated[int, typer.Option(metavar="N", help="Decimals in the table.")] = 2,
) -> None:
    """Set saved models side by side, and test those that are nested.

    Figures: trajectories.
    """
    from ogive.analyses.compare import compare_named

    outputs.check(files)
    stems = [path.stem for path in files]
    names = words.pieces(labels) or (stems if len({*stems}) == len(files) else [*map(str, files)])
    if len(set(names)) != len(files) or len(names) != len(files):
        raise InputError(f"Give {len(files)} different files, and a different label for each.")
    fits = {name: ogive.load(path) for name, path in zip(names, files, strict=True)}
    results = [table := ogive.side_by_side(fits, digits=digits)]
    if test and len(fits) > 1:
        try:
            results.insert(0, compare_named(fits.items()))
        except InputError as error:
            raise InputError(f"{error} For the table alone, add --no-test.") from None
    outputs.deliver(results, files, table.blocks)


def example(
    outputs: Outputs,
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Omit it for a list.")] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to copy it to.")] = Path(),
) -> None:
    """Copy a bundled example with its simulated data, and run it."""
    from ogive.analyses import examples

    if name is None:
        typer.echo(to_text([Table.of(("Example", "On simulated data"), examples.names().items())]))
        return
    files = examples.copy_example(name, out)
    for path in files:
        outputs.announce(path)
    outputs.check(files)
    with working("Fitting") as progress:
        if files[0].suffix == ".inp":
            result = ogive.run(files[0])
            table = ogive.side_by_side({name: result}).blocks
        else:
            data, by = ogive.read(files[0]), ["age>=12", "male", "study"]
            scale = [column for column in data if column.startswith("item")]
            result = ogive.harmonize(data, scale, id="id", by=by, seed=1, progress=progress)
            table = partial(main_table, result.calibration)
    outputs.deliver([result], files, table)
