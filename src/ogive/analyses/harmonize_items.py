"""A study's calibrated items as the measurement part of a growth model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ogive.analyses.growth import specify
from ogive.analyses.growth_recipe import Recipe
from ogive.analyses.irt_data import Coding, Responses, frame_of
from ogive.analyses.irt_fitting import Fitted, Fitter
from ogive.analyses.irt_result import Calibration
from ogive.analyses.plausible import latent_draws
from ogive.analyses.result import Fit
from ogive.data.frame import Frame
from ogive.data.sample import Sample
from ogive.errors import InputError, in_full
from ogive.inference.estimated import Estimated
from ogive.inference.predict_profile import occasion_times
from ogive.model.expression import Expression
from ogive.model.growth_items import hold_metric
from ogive.model.items import Item, Rows, Scale, Values
from ogive.model.table import Model, Parameter

ROW = "row of the data"
_METRIC = (
    "Estimates are on the calibration's metric ({}), as the study's scores are. Item parameters "
    "are estimated with the curve; only the sum of the slopes and the sum of the first thresholds "
    "are held at the calibration's{}."
)


@dataclass(frozen=True)
class StudyRecipe:
    """Makes the subitems of new data, and then lays them out as the growth fit's were."""

    coding: Coding
    scale: Scale
    layout: Recipe | None
    rows: Mapping[str, str]
    """For each occasion's factor, the sample column that holds its row number in the data."""

    def sample(self, fit: Estimated, data: Any) -> Sample:
        if self.layout is None or fit.model.moderators:
            raise InputError(
                "A growth model with continuously moderated items scores only its own people. "
                "Fit it to the old and new data together."
            )
        frame = frame_of(data)
        responses = self.coding.read(frame, self.scale)
        return self.layout.sample(fit, _with_subitems(frame.data, responses, self.scale.items))


class ItemGrowth(Fitter):
    """Fits one growth curve under the calibration's items, or under more moderated ones.

    `untie` gives subitems slopes of their own.
    """

    always_limited = False

    def __init__(
        self,
        calibration: Calibration,
        table: pd.DataFrame,
        responses: Responses,
        max_slope: float,
        keywords: Mapping[str, Any],
        untie: bool = False,
    ) -> None:
        self.calibration, self.max_slope = calibration, max_slope
        start = calibration.fitted.untied() if untie else calibration.fitted
        items = [item for item in start.scale.items if responses.counts(item).any()]
        # A near-vertical item needs a hundred times the nodes, and a lower limit biases the curve.
        placed = [item for item in items if item.name not in calibration.capped]
        self._diverged = [i.name for i in items if i not in placed] if len(placed) > 1 else []
        if self._diverged:
            items, start = placed, start._replace(capped=())
        self.start = start._replace(scale=Scale(tuple(items), limits=start.scale.limits))
        carried = {_carried(term): column for term, column in responses.terms.items()}
        carried[ROW] = np.arange(len(table), dtype=float)
        table = _with_subitems(table, responses, items).assign(**carried)
        names = [item.name for item in items]
        self._open = specify(table, items=names, carry=list(carried), **keywords)
        self.options = self._open.options
        self._check_categories(items)
        self._terms, self._sample = self._moderators(list(responses.terms))
        self._linking = linking_items(calibration, items)

    def build(self, scale: Scale, starts: Values) -> tuple[Model, Sample]:
        model, slots = self._open.model, self._open.slots
        answers = {c for slot in slots.values() for name, c in slot.items() if name != ROW}
        rest = tuple(
            replace(row, value=starts.get(self._name(row), row.value)) if row.free else row
            for row in model.parameters
            if (row.rhs if row.op == "=~" else row.lhs) not in answers
        )
        columns = [c for each in self._terms.values() for c in each.values() if isinstance(c, str)]
        rows = Rows(starts, {}, columns)
        for group in range(len(model.groups)):
            for factor, slot in slots.items():
                for item in (each for each in scale.items if each.name in slot):
                    rows.add_item(item, factor, slot[item.name], group, self._terms[factor])
        slopes = list(dict.fromkeys(item.slope for item in self._linking))
        locations = [item.thresholds[0] for item in self._linking]
        model = rows.finish(replace(model, parameters=rest))
        held = hold_metric(model, self.start.values, slopes, locations).constraints
        return replace(model, constraints=held), self._sample

    def estimate(self, model: Model, sample: Sample) -> Fit:
        loose = [item.name for item in self.start.scale.items if item not in self._linking]
        note = _METRIC.format(self.calibration.metric, f", without {in_full(loose)}" * bool(loose))
        if self._diverged:
            note += f" Left out, as the calibration's slope diverged: {in_full(self._diverged)}."
        rows = {factor: slot[ROW] for factor, slot in self._open.slots.items()}
        recipe = StudyRecipe(self.calibration.coding, self.start.scale, self._open.recipe, rows)
        changes: dict[str, Any] = {"notes": (note, *self._open.notes), "recipe": recipe}
        return replace(self._open, model=model, sample=sample, **changes).fit()

    def first(self) -> tuple[Fitted, Fit]:
        return self.fit(self.start.scale, self.start)

    def _name(self, row: Parameter) -> str:
        return row.label or self._open.model.name_of(row)

    def _moderators(self, terms: Sequence[str]) -> tuple[dict[str, dict[str, Expression]], Sample]:
        """Each term at each occasion: a number if everyone shares it, or else a column."""
        sample = self._open.sample
        found: dict[str, dict[str, Expression]] = {}
        columns = dict(sample.columns)
        for factor, slot in self._open.slots.items():
            found[factor] = {}
            for term in terms:
                name = slot[_carried(term)]
                values = np.unique(columns[name][~np.isnan(columns[name])])
                found[factor][term] = name if len(values) > 1 else float(values.sum())
                columns[name] = np.nan_to_num(columns[name])
        return found, replace(sample, columns=columns)

    def _check_categories(self, items: Sequence[Item]) -> None:
        spec = self._open
        counts = {
            name: len(spec.sample.categories[column])
            for slot in spec.slots.values()
            for name, column in slot.items()
            if column in spec.sample.categories
        }
        if short := [i.name for i in items if counts.get(i.name, 0) < len(i.categories)]:
            raise InputError(
                f"The rows that this growth model can use lack a category of {in_full(short)}. "
                "Harmonise only the rows that have the time and covariates, or collapse categories."
            )


def occasion_draws(fit: Fit, frame: Frame, id: str, draws: int, seed: int) -> pd.DataFrame:
    """Plausible values, put back in the rows of the data that they belong to."""
    if not isinstance(getattr(fit, "recipe", None), StudyRecipe):
        raise InputError(
            "Plausible values come from the fit that study.growth(method='items') gives."
        )
    values, sample = latent_draws(fit, draws, seed), fit.data("Drawing plausible values")
    result, ids = np.full((len(frame), draws), np.nan), frame.column(id).to_numpy()
    (curve,) = fit.model.curves
    own = dict(zip(curve.outcomes, occasion_times(fit.model, curve, sample, 0), strict=True))
    times = frame.numbers(curve.time_name)
    for factor, column in fit.recipe.rows.items():
        people = np.flatnonzero(~np.isnan(sample.columns[column]))
        rows = sample.columns[column][people].astype(np.intp)
        fitted_times = np.broadcast_to(own[factor], len(sample))[people]
        if (
            (rows >= len(frame)).any()
            or (ids[rows] != np.asarray(sample.index)[people]).any()
            or not np.allclose(times[rows], fitted_times, rtol=1e-12)
        ):
            raise InputError(
                "The fit was made from other rows. As data=, pass its table in the same order."
            )
        result[rows] = values[:, people, fit.model.latent.index(factor)].T
    return pd.DataFrame(result, frame.index, [f"pv{k + 1}" for k in range(draws)])


def _with_subitems(table: pd.DataFrame, rows: Responses, items: Sequence[Item]) -> pd.DataFrame:
    columns = pd.DataFrame({item.name: rows.codes(item) for item in items}, index=table.index)
    return pd.concat([table.drop(columns=columns.columns, errors="ignore"), columns], axis=1)


def _carried(term: str) -> str:
    return f"centred {term}"


def linking_items(calibration: Calibration, items: Sequence[Item]) -> list[Item]:
    """Items whose estimates are precise enough to carry the metric: a noisy one would blur it."""
    table = calibration.items.set_index("item")
    errors = table["a_logistic_se"].fillna(np.inf)
    good = (errors <= 3 * errors.median()) & (table["a_logistic"] > 0) & np.isfinite(errors)
    return [item for item in items if good[item.name]] or list(items)
