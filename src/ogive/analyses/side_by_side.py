"""One table of several fitted models, as a paper prints it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from ogive.analyses.base import Result
from ogive.analyses.result import Fit, as_fit
from ogive.errors import InputError
from ogive.report.model_table import Column, models_table
from ogive.report.table import Alert, Block, Table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SideBySide(Result):
    """The result of `ogive.side_by_side`."""

    fits: Mapping[str, Fit]
    title: str = ""
    digits: int = 2

    @property
    def table(self) -> pd.DataFrame:
        """The cells as they are printed, indexed by section and line."""
        table, section, lines = self._table(), "Model", {}
        for name, *cells in table.text_rows:
            if cells:
                lines[section, name] = cells
            else:
                section = name
        return pd.DataFrame(lines, index=list(self.fits)).T

    def blocks(self) -> list[Block]:
        alerts = [
            Alert(f"{name}: {block.text}" if len(self.fits) > 1 else block.text)
            for name, fit in self.fits.items()
            for block in fit.blocks()
            if isinstance(block, Alert)
        ]
        return [*alerts, self._table()]

    def __repr__(self) -> str:
        return str(self.summary())

    def _table(self) -> Table:
        columns = {n: Column(fit, fit.estimates, fit.measures) for n, fit in self.fits.items()}
        return models_table(columns, self.title, self.digits)


def side_by_side(
    *fits: Fit | Sequence[Fit] | Mapping[str, Fit],
    title: str = "Parameter estimates and fit statistics",
    digits: int = 2,
) -> SideBySide:
    """Set models side by side. A dict gives each column its heading.

    >>> side_by_side({"Logit": logit, "Probit": probit}).report("table1.docx")

    The models need not be nested or share their data; `ogive.compare` tests those that do.
    """
    given = fits[0] if len(fits) == 1 and isinstance(fits[0], Mapping | list | tuple) else fits
    pairs = given.items() if isinstance(given, Mapping) else enumerate(given, 1)
    named = {}
    for name, result in pairs:
        if not isinstance(fit := as_fit(result), Fit):
            raise InputError(f"Only fitted models go side by side, not a {type(fit).__name__}.")
        named[str(name) if isinstance(given, Mapping) else f"Model {name}"] = fit
    if not named:
        raise InputError("Give at least one fitted model.")
    if digits not in range(1, 9):
        raise InputError(f"digits is {digits!r}. Give a whole number from 1 to 8.")
    return SideBySide(fits=named, title=title, digits=int(digits))
