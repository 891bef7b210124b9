"""The figures of a power study."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from ogive.analyses.arguments import listed
from ogive.analyses.power_result import Power
from ogive.errors import InputError, listing, suggestion
from ogive.report.figures import Panel, Points, Series, line_chart

KINDS = ("power", "coverage", "bias")
MOST_PANELS = 9


def by_sample_size(
    result: Power, kind: str, parameters: Sequence[str] | str | None = None
) -> Figure:
    """Power, coverage or bias against sample size, with 95% Monte Carlo bars."""
    panels = []
    for name in _plotted(result, parameters):
        series = []
        for schedule in dict.fromkeys(cell.schedule for cell in result.cells):
            found = [
                (c.n, c.measures[kind][k], 1.96 * c.measures[f"{kind}_error"][k])
                for c in result.cells
                if c.schedule == schedule and name in c.names
                for k in [c.names.index(name)]
            ]
            if found:
                n, y, half = np.array(found).T
                series.append(Series(schedule, Points(n, y), Points(n, y, y - half, y + half)))
        limits = (0.0, 1.0) if kind == "power" else None
        panels.append(Panel(series, name, "Sample size", kind.capitalize(), limits))
    return line_chart(panels)


def _plotted(result: Power, asked: Sequence[str] | str | None) -> list[str]:
    names = list(dict.fromkeys(name for cell in result.cells for name in cell.names))
    if asked is None:
        effects = [name for name in names if " | " not in name and " =~ " not in name]
        return sorted(effects or names, key=lambda name: " ~~ " in name)[:MOST_PANELS]
    for name in (chosen := listed(asked)) or [""]:
        if name not in names:
            hint = suggestion(name, names) or f" They are {listing(names)}."
            raise InputError(f"There is no parameter {name!r}.{hint}")
    return chosen
