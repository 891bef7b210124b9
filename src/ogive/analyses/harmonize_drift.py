"""Tests of whether items drift over time, within the item-level growth model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ogive.analyses.base import Result
from ogive.analyses.dif import Plan, linking
from ogive.analyses.dif_contrast import AlongTerm
from ogive.analyses.dif_models import Models
from ogive.analyses.dif_search import Progress, Search
from ogive.analyses.harmonize_growth import growth_keywords
from ogive.analyses.harmonize_items import ItemGrowth
from ogive.analyses.irt_data import Responses, frame_of
from ogive.errors import InputError, in_full, warn
from ogive.model.items import Effect, Item, Scale
from ogive.report.table import Alert, Block, Heading, Paragraph, Table

if TYPE_CHECKING:
    from ogive.analyses.harmonize_study import Study


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Drift(Result):
    """The result of `study.drift`."""

    time: str
    table: pd.DataFrame
    anchors: tuple[str, ...]
    alerts: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Drift over {self.time}: {len(self.flagged)} of {len(self.table)} items flagged>"

    @property
    def flagged(self) -> tuple[str, ...]:
        return tuple(self.table["item"][self.table["flagged"]])

    def blocks(self) -> list[Block]:
        found = f"{in_full(self.flagged)} drift." if self.flagged else "No item drifts."
        note = (
            f"The changes are for each unit of {self.time}, in the logistic metric; a rising "
            "threshold makes the item harder. p_adjusted is Benjamini-Hochberg's."
        )
        return [
            Heading(f"Item drift over {self.time}", 1),
            *map(Alert, self.alerts),
            Paragraph(f"{found} Anchors: {in_full(self.anchors)}."),
            Table.from_frame(self.table, "Likelihood-ratio tests in the growth model", note),
        ]


class _OverTime(AlongTerm):
    """An item that the calibration already moderates by time cannot drift further."""

    def __init__(self, term: str, responses: Responses, time: str) -> None:
        super().__init__(term, responses)
        self.time = time

    def differences(self, item: Item) -> int:
        return all(each.term != self.time for each in item.effects) and super().differences(item)


def drift(
    study: "Study",
    data: Any,
    anchors: Any,
    alpha: float,
    progress: Progress | None,
    keywords: Mapping[str, Any],
) -> Drift:
    keywords, frame = growth_keywords(study, keywords), frame_of(data)
    calibration, time = study.calibration, keywords["time"]
    plan = Plan.read(anchors, alpha, list(calibration.coding.categories), progress)
    responses = calibration.coding.read(frame, Scale(calibration.scale.items))
    times, term = frame.numbers(time), f"{time} (drift)"
    centred = np.nan_to_num(times - np.nanmean(times))
    responses = replace(responses, terms={**responses.terms, term: centred})
    # A slope wrongly shared between subitems would pass for drift.
    fitter = ItemGrowth(calibration, frame.data, responses, study.max_slope, keywords, untie=True)
    if fitter.options.estimator != "ML":
        raise InputError("Drift is tested by plain ML. Leave out the survey design and estimator.")
    contrast = _OverTime(term, responses, time)
    search = Search(Models(fitter, fitter.first()[0], contrast), plan.alpha, plan.progress)
    tested, rows = plan.run(search), []
    for test, adjusted in zip(tested.tests, tested.adjusted, strict=True):
        name, values = test.item.name, test.free.values if test.free else {}
        labels = (Effect(part, term, name).label() for part in ("slope", "severity"))
        changes = (values.get(label, np.nan) for label in labels)
        rows.append((name, test.g2, test.df, test.p, adjusted, name in tested.flagged, *changes))
    columns = ["item", "g2", "df", "p", "p_adjusted", "flagged", "slope_change", "threshold_change"]
    chosen, _, alerts = linking(search, tested, plan)
    for alert in (alerts := [*alerts, *search.failure_alerts()]):
        warn(alert)
    table = pd.DataFrame(rows, columns=columns)
    return Drift(time=time, table=table, anchors=chosen, alerts=tuple(alerts))
