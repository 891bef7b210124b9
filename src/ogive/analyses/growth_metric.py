"""The metric of an item-level growth model: that of a calibration of the pooled occasions."""

from dataclasses import replace

import numpy as np

from ogive.analyses.growth_builder import Builder
from ogive.analyses.growth_panel import Track
from ogive.data.sample import Sample
from ogive.errors import listing
from ogive.estimation.solve import solve
from ogive.model.growth import Rows
from ogive.model.growth_items import Items, hold_metric, slope_label, threshold_label
from ogive.model.options import Options
from ogive.model.table import Model


def calibrate_metric(model: Model, builder: Builder) -> Model:
    """The model with each trait's origin and unit set."""
    for track in builder.tracks:
        items = list(track.series.measures)
        values = _calibrate(model, builder.sample, track)
        slopes = [slope_label(item) for item in items]
        model = hold_metric(model, values, slopes, [threshold_label(item, 1) for item in items])
        if negative := [item for item in items if values[slope_label(item)] < 0]:
            builder.notes.append(
                f"Higher answers to {listing(negative)} go with a lower {track.series.name}. If "
                "they are reverse-keyed, name them in reverse=."
            )
    builder.notes.append(
        "Estimates are on the metric of a calibration of all occasions pooled, in which the trait "
        "has mean 0 and variance 1. Item parameters are estimated with the curve; only the sums of "
        "their slopes and of their first thresholds are held at the calibration's."
    )
    return model


def _calibrate(model: Model, sample: Sample, track: Track) -> dict[str, float]:
    """The item parameters, by label, of one standard normal trait."""
    items, occasions = tuple(track.series.measures), len(track.slots)
    stacked = {item: sample.matrix(track.columns_of(item)).T.ravel() for item in items}
    first = track.slots[0]
    categories = {i: sample.categories[first[i]] for i in items if first[i] in sample.categories}
    pooled = Sample(
        stacked,
        group=np.zeros(occasions * len(sample), np.intp),
        index=np.arange(occasions * len(sample)),
        categories=categories,
        weights=None if sample.weights is None else np.tile(sample.weights, occasions),
    ).take(np.flatnonzero(~np.isnan(list(stacked.values())).all(0)))
    counts = {item: len(categories.get(item, (0,))) - 1 for item in items}
    trait, rows = f"{track.series.name}[pooled]", Rows()
    rows.fix(trait, "~~", trait, 1.0)
    Items({trait: {item: item for item in items}}, counts).add(rows)
    calibration = Model(tuple(rows.rows), latent=(trait,), link=model.link)
    kind = "categorical" if categories else "continuous"
    solution = solve(replace(calibration, **{kind: items}), pooled, Options())  # type: ignore[arg-type]
    positions = solution.objective.system.parameters.position
    values = {label: float(solution.theta[k]) for label, k in positions.items()}
    slopes = [slope_label(item) for item in items]
    direction = np.sign(sum(values[label] for label in slopes))
    return values | {label: float(direction * values[label]) for label in slopes}
