"""The result of `ogive.harmonize`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ogive.analyses.base import Result
from ogive.analyses.dif_result import DifResult
from ogive.analyses.irt import irt
from ogive.analyses.irt_data import frame_of
from ogive.analyses.irt_result import Calibration
from ogive.analyses.result import Fit
from ogive.errors import InputError, suggestion
from ogive.numerics.arrays import IntArray
from ogive.report.table import Alert, Block, Heading, Paragraph, Table, alerts_first, as_section

MOST_AGES = 30
"""With more distinct ages than this, scores are compared in ten bands."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Study(Result):
    """One scale, calibrated with and without DIF."""

    KEPT = ("comparison",)
    RAW = ("data", "drawn")

    name: str
    id: str
    age: str | None
    seed: int
    procedure: str
    max_slope: float
    n_occasions: int
    dimensionality: Result | None
    calibration_no_dif: Calibration
    dif: Mapping[str, DifResult]
    calibration: Calibration
    alerts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    data: pd.DataFrame | None = None
    drawn: IntArray | None = None
    """The positions in `data` of the calibration sample."""

    def __repr__(self) -> str:
        items = self.calibration.scale.items
        return f"<Study of {len({i.source for i in items})} items as {len(items)} subitems>"

    @property
    def linked(self) -> bool:
        return all(test.linked for test in self.dif.values())

    @property
    def scores(self) -> pd.DataFrame:
        """MAP scores for every occasion, ignoring DIF and allowing for it."""
        return self._scores.copy()

    def score(
        self, data: Any = None, method: str = "map", covariates: Sequence[str] = ()
    ) -> pd.DataFrame:
        """Both sets of scores for the rows of `data`, by default the study's own.

        The prior is N(0, 1). With `covariates`, its mean and variance are regressed on them in
        the rows that are scored.
        """
        frame = frame_of(self.table(data))

        def scored(calibration: Calibration) -> pd.DataFrame:
            if not len(covariates):
                return calibration.scores(frame.data, method, prior="standard")
            sources = dict.fromkeys(item.source for item in calibration.scale.items)
            items = [name for name in sources if name in frame]
            informed = irt(frame.data, items, fixed=calibration, covariates=covariates)
            return informed.scores(method=method)

        plain, split = scored(self.calibration_no_dif), scored(self.calibration)
        columns = {n: frame.column(n).array for n in (self.id, self.age) if n and n in frame}
        columns |= {f"{name}_no_dif": plain[name].to_numpy() for name in ("score", "se")}
        columns |= {name: split[name].to_numpy() for name in split}
        return pd.DataFrame(columns, index=frame.index)

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """The two sets of scores at each age, and overall."""
        plain, split = (self._scores[name].to_numpy() for name in ("score_no_dif", "score"))
        scored = ~np.isnan(plain + split)
        rows = []
        for name, chosen in [*self._age_bands(), ("all", scored)]:
            x, y = plain[chosen & scored], split[chosen & scored]
            if len(x):
                sds = [each.std(ddof=1) if len(x) > 1 else np.nan for each in (x, y)]
                r = np.corrcoef(x, y)[0, 1] if min(sds) > 1e-9 else np.nan
                rows.append((name, len(x), x.mean(), y.mean(), (y - x).mean(), *sds, r))
        names = ["n", "mean_no_dif", "mean", "difference", "sd_no_dif", "sd", "correlation"]
        return pd.DataFrame(rows, columns=["age", *names])

    def growth(self, method: str | None = None, *, data: Any = None, **keywords: Any) -> Any:
        """A growth curve of the trait. The keywords are those of `ogive.growth` for long data.

        "items" fits it to the items and gives a `Fit`. "scores" fits it to both sets of scores,
        and "all" does all three; these give a `GrowthComparison`.
        """
        from ogive.analyses.harmonize_growth import growth

        default = "scores" if self.procedure == "paper" else "items"
        return growth(self, self.table(data), default if method is None else method, keywords)

    def drift(
        self,
        *,
        anchors: str | Iterable[str] = "auto",
        alpha: float = 0.05,
        data: Any = None,
        progress: Any = None,
        **keywords: Any,
    ) -> Any:
        """Test whether items change linearly with time, in the item-level growth model.

        `anchors` is as in `ogive.dif`, and the keywords are those of `growth`.
        """
        from ogive.analyses.harmonize_drift import drift

        return drift(self, self.table(data), anchors, alpha, progress, keywords)

    def plausible_values(
        self, fit: Fit, draws: int = 20, seed: int = 0, *, data: Any = None
    ) -> pd.DataFrame:
        """Draws `pv1`, `pv2`, ... of the trait in each row, from the item-level growth `fit`."""
        from ogive.analyses.harmonize_items import occasion_draws

        return occasion_draws(fit, frame_of(self.table(data)), self.id, draws, seed)

    def table(self, data: Any = None) -> Any:
        """`data`, or else the table that the study was made from."""
        if data is None and self.data is None:
            raise InputError(
                "This study was saved without its data. Pass them, as in score(data) or "
                "growth(data=...), or save the study with data=True."
            )
        return self.data if data is None else data

    @property
    def every_alert(self) -> list[str]:
        tests = (alert for test in self.dif.values() for alert in test.alerts)
        return list(dict.fromkeys([*self.alerts, *tests, *self.calibration.alerts]))

    def headline(self) -> dict[str, Any]:
        flagged = {by: list(test.flagged) for by, test in self.dif.items()}
        return {"converged": True, "n_observations": self.n_occasions, "flagged": flagged}

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [
            Heading(f"Harmonised scale{': ' if self.name else ''}{self.name}", 1),
            *map(Alert, self.every_alert),
            Paragraph(
                f"{self.n_occasions} occasions. The calibration sample has one, drawn with seed "
                f"{self.seed}, for each of {sum(self.calibration.sizes)} people."
                + (" The paper's procedure was followed." if self.procedure == "paper" else "")
            ),
            *map(Paragraph, self.notes),
        ]
        if self.dimensionality is not None:
            blocks += as_section(self.dimensionality.blocks())
        blocks += [Heading("Calibration without DIF"), *self.calibration_no_dif.body()]
        for by, test in self.dif.items():
            blocks += [Heading(f"DIF by {by}"), *test.body()]
        if self.dif:
            blocks += [Heading("Calibration with DIF"), *self.calibration.body()]
        title = f"MAP scores by {self.age}" if self.age else "MAP scores"
        blocks += [*self.calibration.diagnostics(), Heading("Scores with and without DIF")]
        return alerts_first([*blocks, Table.from_frame(self.comparison, title)])

    @cached_property
    def _scores(self) -> pd.DataFrame:
        return self.score()

    def _age_bands(self) -> list[tuple[str, np.ndarray]]:
        if self.age is None:
            return []
        ages = frame_of(self.table()).numbers(self.age)
        known = np.isfinite(ages)
        edges = np.unique(ages[known])
        if len(edges) > MOST_AGES:
            edges = np.unique(np.quantile(ages[known], np.arange(10) / 10, method="lower"))
        bands = [
            known & (np.searchsorted(edges, ages, "right") == k + 1) for k in range(len(edges))
        ]
        spans = (dict.fromkeys([ages[band].min(), ages[band].max()]) for band in bands)
        names = [" to ".join(f"{age:g}" for age in span) for span in spans]
        return list(zip(names, bands, strict=True))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Studies(Result, Mapping[str, Study]):
    """A study for each subscale, by name."""

    studies: Mapping[str, Study]

    def __getitem__(self, name: str) -> Study:
        if name not in self.studies:
            raise KeyError(f"There is no subscale {name!r}.{suggestion(name, self.studies)}")
        return self.studies[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.studies)

    def __len__(self) -> int:
        return len(self.studies)

    def __repr__(self) -> str:
        return f"<Studies of {', '.join(self.studies)}>"

    @property
    def scores(self) -> pd.DataFrame:
        """Every subscale's scores side by side, each column led by the subscale's name."""
        return self._joined([study.scores for study in self.values()])

    def score(
        self, data: Any = None, method: str = "map", covariates: Sequence[str] = ()
    ) -> pd.DataFrame:
        """The same for the rows of `data`, as in `Study.score`."""
        return self._joined([study.score(data, method, covariates) for study in self.values()])

    def growth(self, method: str | None = None, **keywords: Any) -> dict[str, Any]:
        """Each subscale's growth model, by name."""
        return {name: study.growth(method, **keywords) for name, study in self.studies.items()}

    def blocks(self) -> list[Block]:
        sections = (block for study in self.values() for block in as_section(study.blocks()))
        return [Heading("Harmonised scales", 1), *sections]

    def _joined(self, tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
        columns = {
            column if column in (study.id, study.age) else f"{name}_{column}": values.array
            for (name, study), table in zip(self.items(), tables, strict=True)
            for column, values in table.items()
        }
        return pd.DataFrame(columns, index=tables[0].index)
