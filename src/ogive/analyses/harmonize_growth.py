"""Growth curves of a harmonised trait, fitted to its items or to its scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from ogive.analyses.arguments import choice
from ogive.analyses.base import Result
from ogive.analyses.growth import growth as fit_growth
from ogive.analyses.harmonize_items import ItemGrowth
from ogive.analyses.irt_data import frame_of
from ogive.analyses.result import Fit
from ogive.errors import InputError, listing
from ogive.model.items import Scale
from ogive.report.table import Alert, Block, Heading, Paragraph, PValue, Table

if TYPE_CHECKING:
    from ogive.analyses.harmonize_study import Study

TITLES = {"no_dif": "Scores, no DIF", "dif": "Scores, DIF", "items": "Items"}
_SET_BY_STUDY = ("outcome", "items", "id", "times", "link", "collapse", "reverse", "carry")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GrowthComparison(Result):
    """One growth curve fitted in two or three ways."""

    fits: Mapping[str, Fit]
    """By the keys "no_dif" and "dif" for the two sets of scores, and "items"."""
    metric: str

    def __repr__(self) -> str:
        return str(self.summary())

    @property
    def table(self) -> pd.DataFrame:
        """The curve's parameters and effects, with an estimate, error and p from each fit."""
        parts = [_curve_rows(fit).add_suffix(f"_{name}") for name, fit in self.fits.items()]
        table, model = pd.concat(parts, axis=1).reset_index(), next(iter(self.fits.values())).model
        sections = [*model.curves[0].factors, *table["lhs"]]
        ranks = {"group": list(model.groups), "lhs": sections, "op": ["~1", "~", "~~"]}
        return table.sort_values(
            list(ranks), key=lambda c: c.map(ranks[c.name].index), kind="stable", ignore_index=True
        )

    def blocks(self) -> list[Block]:
        alerts = [
            Alert(f"{TITLES[name]}: {block.text}")
            for name, fit in self.fits.items()
            for block in fit.blocks()
            if isinstance(block, Alert)
        ]
        people = next(iter(self.fits.values())).n_observations
        return [
            Heading("Growth with and without DIF", 1),
            *alerts,
            Paragraph(
                f"{people} people. The trait's metric: {self.metric}. MAP scores are shrunk "
                "towards the mean, so slopes and effects fitted to them are too small; those "
                "fitted to the items (method='items') are not."
            ),
            self._side_by_side(),
        ]

    def _side_by_side(self) -> Table:
        table, rows = self.table, list[list[Any]]()
        several = table["group"].nunique() > 1
        for (group, factor), part in table.groupby(["group", "lhs"], sort=False):
            rows.append([f"{factor} in {group}" if several else factor])
            predicted = (part["op"] == "~").any()
            for _, _, op, rhs, *numbers in part.itertuples(index=False):
                cells = [PValue(x) if k % 3 == 2 else x for k, x in enumerate(numbers)]
                rows.append([_line(factor, op, rhs, predicted), *cells])
        columns = [column for name in self.fits for column in (TITLES[name], "SE", "p")]
        return Table.of(["Parameter", *columns], rows, "The growth curve")


def growth(study: "Study", data: Any, method: str, keywords: Mapping[str, Any]) -> Any:
    method = choice(method, ("items", "scores", "all"), "method")
    keywords, fits = growth_keywords(study, keywords), {}
    frame = frame_of(data)
    if method != "items":
        scores = study.scores if data is study.data else study.score(data)
        for name, column in (("no_dif", "score_no_dif"), ("dif", "score")):
            table = frame.data.assign(theta=scores[column].to_numpy())
            fits[name] = fit_growth(table, "theta", link="identity", **keywords)
    if method != "scores":
        calibration = study.calibration
        responses = calibration.coding.read(frame, Scale(calibration.scale.items))
        fitter = ItemGrowth(calibration, frame.data, responses, study.max_slope, keywords)
        fits["items"] = fitter.first()[1]
    if method == "items":
        return fits["items"]
    return GrowthComparison(fits=fits, metric=study.calibration.metric)


def growth_keywords(study: "Study", keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The caller's keywords with those that the study knows."""
    if taken := [name for name in keywords if name in _SET_BY_STUDY]:
        raise InputError(f"The study already sets {listing(taken)}. Leave that out.")
    time = keywords.get("time", study.age)
    if not isinstance(time, str):
        raise InputError("Name the column of times, as in time='age'.")
    if not str(keywords.get("estimator", "ML")).upper().startswith("ML"):
        raise InputError("A study's growth is fitted by ML, MLR or MLF. Choose one of them.")
    return {**keywords, "id": study.id, "time": time}


def _curve_rows(fit: Fit) -> pd.DataFrame:
    """Without the items' parameters and the occasions' residual variances."""
    rows, occasions = fit.parameters, fit.model.curves[0].outcomes
    factors = rows["lhs"].isin(set(fit.model.latent).difference(occasions))
    rows = rows[rows["free"] & (rows["op"] != "=~") & (factors | (rows["op"] == "~"))].copy()
    # A time-varying covariate has one effect, repeated in a row for each occasion.
    repeated = rows["lhs"].isin(occasions)
    rows.loc[repeated, "rhs"] = [name.rpartition("[")[0] for name in rows["rhs"][repeated]]
    rows.loc[repeated, "lhs"] = "occasion"
    keys = ["group", "lhs", "op", "rhs"]
    return rows.drop_duplicates(keys).set_index(keys)[["estimate", "se", "p"]]


def _line(factor: str, op: str, other: str, predicted: bool) -> str:
    if op == "~":
        return f"Effect of {other}"
    if op == "~1":
        return "Intercept" if predicted else "Mean"
    spread = "variance" if other == factor else f"cov. with {other}"
    return f"Res. {spread}" if predicted else spread[0].upper() + spread[1:]
