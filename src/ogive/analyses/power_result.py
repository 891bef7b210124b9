"""What a power study found."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ogive.analyses.base import Result
from ogive.analyses.replication import Failures, failure_blocks
from ogive.numerics.arrays import FloatArray
from ogive.report.table import Alert, Block, Heading, Paragraph, Table, alerts_first, data_frame

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = {
    "true": "True",
    "bias": "Bias",
    "bias_error": "±",
    "sd": "SD",
    "mean_se": "Mean S.E.",
    "coverage": "Coverage",
    "coverage_error": "±",
    "power": "Power",
    "power_error": "±",
}


@dataclass(frozen=True, eq=False)
class Cell:
    """One design."""

    n: int
    waves: int
    """Zero without a growth curve."""
    times: tuple[float, ...]
    """If they were stated."""
    names: tuple[str, ...]
    measures: dict[str, FloatArray]
    """Each with a value for every name."""
    fitted: int
    on_boundary: int
    failures: Failures

    @property
    def schedule(self) -> str:
        if self.times:
            return f"times {' '.join(f'{time:g}' for time in self.times)}"
        return f"{self.waves} waves" if self.waves else ""


@dataclass(frozen=True, eq=False, repr=False)
class Power(Result):
    cells: tuple[Cell, ...]
    replications: int
    alpha: float
    description: tuple[tuple[str, str], ...]
    clustered: bool = False
    """Whether the fit had a survey design, which the simulated studies lack."""
    inputs: tuple[str, ...] = ()

    UNSAVED = ("inputs",)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each design and parameter. A column `x_error` is the Monte Carlo error of x."""
        rows = self.headline()["designs"]
        return data_frame({key: [row[key] for row in rows] for key in rows[0]})

    def headline(self) -> dict[str, Any]:
        rows = [
            {"n": cell.n, "waves": cell.waves, "schedule": cell.schedule, "parameter": name}
            | {key: float(values[k]) for key, values in cell.measures.items()}
            | {"failed": self.replications - cell.fitted, "on_boundary": cell.on_boundary}
            for cell in self.cells
            for k, name in enumerate(cell.names)
        ]
        return {"replications": self.replications, "alpha": self.alpha, "designs": rows}

    def blocks(self) -> list[Block]:
        failures: Counter[str] = Counter()
        blocks: list[Block] = [
            Heading("Power, bias and coverage", 1),
            Table.of(
                ("", ""), [("Replications", f"{self.replications:,} each"), *self.description]
            ),
            Paragraph(
                f"Power is the share of {100 - 100 * self.alpha:g}% intervals that exclude zero, "
                "and coverage the share that hold the true value. SD is that of the estimates, and "
                "± is a Monte Carlo standard error. For a variance, the test of compare() has more "
                "power than this. In the names, ~1 is a mean or intercept, ~ a regression (ON), ~~ "
                "a variance or covariance (WITH), =~ a loading (BY) and | a threshold."
            ),
        ]
        for cell in self.cells:
            failures.update(dict(cell.failures))
            rows = zip(cell.names, *(cell.measures[key] for key in _COLUMNS), strict=True)
            title = ", ".join(filter(None, [f"N = {cell.n:,}", cell.schedule]))
            failed = self.replications - cell.fitted
            note = f"{failed:,} failed; {cell.on_boundary:,} ended on a boundary and are kept."
            blocks.append(Table.of(("", *_COLUMNS.values()), rows, title, note))
        if self.clustered:
            blocks.append(
                Alert(
                    "The fit has clusters or weights, but the simulated people are independent and "
                    "unweighted. Multiply each sample size by the design effect."
                )
            )
        total = self.replications * len(self.cells)
        return alerts_first([*blocks, *failure_blocks(tuple(failures.most_common()), total)])

    def __repr__(self) -> str:
        return str(self.summary())
