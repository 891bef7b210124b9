"""From a DataFrame and the arguments of `growth()` to a model and its sample."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ogive.analyses.arguments import choice
from ogive.analyses.growth_covariates import Predictors
from ogive.analyses.growth_panel import Columns, Layout, Panel, Track, at_occasion, wave_labels
from ogive.analyses.growth_request import LINKS, Request, listed_names
from ogive.analyses.growth_shapes import (
    FEWEST_FOR_A_VARIANCE,
    choose_shape,
    hides_a_residual,
    variance_keys,
)
from ogive.data.coding import Design, build_sample
from ogive.data.frame import Answers, Frame
from ogive.data.recoding import Recode, category_names
from ogive.data.sample import Sample
from ogive.errors import InputError, listing, suggestion
from ogive.model.curve import Curve, Shape
from ogive.model.growth import Direct, Growth, Measurement, Process
from ogive.model.growth_items import Items
from ogive.model.table import Model


class Builder:
    """Reads the data when made; `model()` then builds the table."""

    def __init__(self, data: Any, request: Request, carry: Sequence[str] = ()) -> None:
        self.request, frame = request, Frame(data)
        time = request.time if request.is_long else None
        self.layout = Layout(request.series, request.id, time, request.group, request.varying[1])
        self.panel = panel = Panel(frame, self.layout)
        self.notes = panel.notes
        self.recodes: dict[str, Recode] = {}
        """The recoding of each data column whose answers were changed."""
        self._texts: dict[str, dict[Any, str]] = {}
        self.values = self._outcomes(frame)
        self.predictors = Predictors(panel, request)
        self.tracks = panel.lay_out(self.values, self.predictors.known)
        self.shapes = [choose_shape(request, t.series, t.occasions.times) for t in self.tracks]
        self.predictors.read(self.tracks, [factors for _, factors in self.shapes])
        self.carried = {n: panel.spread(n, panel.stacked.numbers(n), self.tracks[0]) for n in carry}
        self.distal = self._distal()
        design, self.groups = panel.people.design(
            request.group, request.cluster, request.strata, request.weights
        )
        self.sample = self._sample(design)
        self.slots: dict[str, dict[str, str]] = {}
        """For each occasion's factor in an item-level model, the columns of what was read."""

    def model(self) -> Model:
        request, sample = self.request, self.sample
        processes = [self._process(t, *s) for t, s in zip(self.tracks, self.shapes, strict=True)]
        identification = choice(request.identification, ("threshold", "mean"), "identification")
        if identification == "mean" and not any(each.is_categorical for each in processes):
            raise InputError("identification= applies to a categorical outcome. Leave it out.")
        model = Growth(
            processes,
            request.categorical_link(self.distal.values()),
            self.groups,
            request.equal_kinds,
            first_threshold_zero=identification == "threshold",
            distal={name: len(sample.categories.get(name, (0,))) - 1 for name in self.distal},
            correlations=request.correlations,
            categorical_distals_covary=request.options.least_squares,
        ).model()
        for name in set(model.latent).intersection(sample.columns):
            raise InputError(f"The column {name} has the name of a growth factor. Rename it.")
        self.predictors.check_vary(self.sample)
        self._check_estimator(model, processes)
        self._note_assumptions(model)
        return model

    def _outcomes(self, frame: Frame) -> Columns:
        """Every outcome column of the data as numbers."""
        request = self.request
        values: Columns = {}
        reverse = listed_names(request.reverse, "reverse")
        measures = {m: c for series in request.series for m, c in series.measures.items()}
        for name in reverse:
            if name not in measures and not any(name in each for each in measures.values()):
                raise InputError(f"reverse names {name!r}, no item.{suggestion(name, measures)}")
        turned = {column for name in reverse for column in measures.get(name, (name,))}
        for series in request.series:
            scales = list(series.measures.values())
            columns = [column for scale in scales for column in scale]
            collapse = request.of(series, "collapse")
            if twice := [name for name in columns if name in values]:
                raise InputError(f"The column {twice[0]} is in two processes. Name it once.")
            if request.link_of(series) != "identity":
                answers = frame.answers(scales, collapse, turned.intersection(columns))
                values |= self._recorded(answers)
                continue
            for_others = collapse is request.collapse and any(
                request.link_of(each) != "identity" for each in request.series
            )
            if turned.intersection(columns) or (collapse is not None and not for_others):
                raise InputError("collapse= and reverse= need categories, not link='identity'.")
            values |= {name: frame.numbers(name) for name in columns}
        return values

    def _recorded(self, answers: Answers) -> Columns:
        self.recodes |= answers.recodes
        self._texts |= answers.texts
        return answers.columns

    def _distal(self) -> dict[str, str]:
        """Each distal outcome's link, or "categorical" for whichever the model has."""
        people, given = self.panel.people, self.request.distal
        asked = (
            given if isinstance(given, Mapping) else dict.fromkeys(listed_names(given, "distal"))
        )
        kinds = {}
        for name, kind in asked.items():
            if kind is None:
                two = people.is_nominal(name) or people.column(name).nunique() == 2
                kind = "categorical" if two else "continuous"
                self.notes.append(f"The distal outcome {name} is treated as {kind}.")
            kind = choice(kind, ("continuous", "categorical", *LINKS), f"The distal outcome {name}")
            kinds[name] = "identity" if kind == "continuous" else kind
            if kinds[name] == "identity":
                self.panel.add({name: people.numbers(name)})
            else:
                self.panel.add(self._recorded(people.answers([[name]])))
        return kinds

    def _sample(self, design: Design) -> Sample:
        continuous: list[list[str]] = []
        scales: list[list[str]] = []
        origins = []
        measures = [
            (self.request.link_of(track.series), track.columns_of(measure), columns[0])
            for track in self.tracks
            for measure, columns in track.series.measures.items()
        ]
        for link, columns, origin in measures + [(k, [n], n) for n, k in self.distal.items()]:
            (continuous if link == "identity" else scales).append(columns)
            origins += [(columns, origin)] if origin in self.recodes else []
        try:
            sample = build_sample(
                self.panel.columns,
                continuous=continuous,
                scales=scales,
                covariates=list(self.predictors.constant.sources),
                design=design,
                index=self.panel.people.index,
            )
        except InputError as error:
            advice = str(error).replace("as continuous", "as continuous with link='identity'")
            raise InputError(advice) from None
        categories = dict(sample.categories)
        for columns, origin in origins:
            texts = self._texts.get(origin, {})
            names = category_names(self.recodes[origin], categories[columns[0]], texts)
            categories |= dict.fromkeys(columns, names)
        self.category_values = sample.categories
        for name in np.array(self.groups)[np.bincount(sample.group, None, len(self.groups)) == 0]:
            raise InputError(f"The group {name} has no rows that can be used. Leave it out.")
        return replace(sample, categories=categories)

    def _process(self, track: Track, shape: Shape, factors: Sequence[str]) -> Process:
        series, sample = track.series, self.sample
        seen = [{m: ~np.isnan(sample.columns[c]) for m, c in slot.items()} for slot in track.slots]
        kept = [k for k, slot in enumerate(seen) if any(each.any() for each in slot.values())]
        if track.occasions.rows is None and len(kept) < len(seen):
            empty = (
                c for k, slot in enumerate(track.slots) if k not in kept for c in slot.values()
            )
            self.notes.append(f"Nobody has a value of {listing(empty)}, so that wave is left out.")
        outcomes, measurement = self._measurement(track, kept, seen)
        waves = wave_labels(track, self.tracks, self.request.states_times)
        times, tags = tuple(track.times[k] for k in kept), tuple(track.tags[k] for k in kept)
        curve = Curve(
            series.name,
            tuple(factors),
            outcomes,
            times,
            shape,
            self.layout.time_name,
            *self.predictors.described(tags),
            waves=tuple(waves[k] for k in kept),
        )
        loadings, columns = curve_loadings(curve, tags, sample.columns)
        self.sample = replace(sample, columns={**sample.columns, **columns})
        self._note_far_center(curve, track)
        slopes, varying = self.predictors.by_occasion(series, tags)
        present = np.array([np.logical_or.reduce(list(seen[k].values())) for k in kept])
        return Process(
            curve,
            measurement,
            random=self.predictors.random[series.name],
            predictors=self.predictors.by_factor[series.name],
            loadings={**loadings, **slopes},
            varying=varying,
            residuals=self._residuals(track, curve, present),
        )

    def _measurement(
        self, track: Track, kept: Sequence[int], seen: Sequence[Mapping[str, np.ndarray]]
    ) -> tuple[tuple[str, ...], Measurement]:
        """The variable that the curve runs through at each occasion, and how it is seen."""
        series, categories = track.series, self.sample.categories
        counts = {m: len(categories.get(c, (0,))) - 1 for m, c in track.slots[0].items()}
        if not series.has_items:
            ((measure, thresholds),) = counts.items()
            outcomes = tuple(track.slots[k][measure] for k in kept)
            return outcomes, Direct(series.name, outcomes, thresholds)
        slots = {}
        for k in kept:
            factor = at_occasion(series.name, track.tags[k])
            slots[factor] = {m: c for m, c in track.slots[k].items() if seen[k][m].any()}
            self.slots[factor] = slots[factor] | {n: c[k] for n, c in self.carried.items()}
        return tuple(slots), Items(slots, counts)

    def _residuals(self, track: Track, curve: Curve, present: np.ndarray) -> list[list[int]] | None:
        """Which occasions share a residual variance, in each group."""
        request, series, sample = self.request, track.series, self.sample
        asked = request.of(series, "residual_variances")
        if asked is not None:
            asked = choice(asked, ("equal", "free"), "residual_variances")
        if request.link_of(series) != "identity" and not series.has_items:
            if asked == "free" and not request.options.least_squares:
                raise InputError(
                    f"Under ML the link sets the residual variances of {series.name}. To free "
                    "them, use estimator='WLSMV'."
                )
            if asked != "free":
                return None
        by_wave = track.occasions.shared or not request.is_long
        if asked == "free" and not by_wave:
            raise InputError(
                "People do not share times, so there can only be one residual variance. Round the "
                "times, or use residual_variances='equal'."
            )
        if asked == "equal" or not (asked or (by_wave and not series.has_items)):
            return [[0] * len(present)] * len(self.groups)
        if not asked and hides_a_residual(curve, self.predictors.random[series.name]):
            self.notes.append(
                f"A random factor of {series.name} rests on a single wave, whose residual "
                "variance cannot be told from it. So all waves share one residual variance."
            )
            return [[0] * len(present)] * len(self.groups)
        times = [k if isinstance(time, str) else time for k, time in enumerate(curve.times)]
        pooled = "residuals" in request.equal_kinds or len(self.groups) == 1
        members = [slice(None) if pooled else sample.group == g for g in range(len(self.groups))]
        counts = [np.count_nonzero(present[:, rows], 1) for rows in members]
        keys = [variance_keys(times, each) for each in counts]
        if request.link_of(series) == "identity" and not series.has_items:
            _check_waves_vary(curve, sample, present)
        if sparse := {
            curve.outcomes[k]: None
            for own, count in zip(keys, counts, strict=True)
            for k, key in enumerate(own)
            if count[k] and times[key] != times[k]
        }:
            self.notes.append(
                f"With under {FEWEST_FOR_A_VARIANCE} observations, {listing(sparse)} shares the "
                "residual variance of the nearest time."
            )
        return keys

    def _note_far_center(self, curve: Curve, track: Track) -> None:
        first, last = np.nanmin(track.occasions.times), np.nanmax(track.occasions.times)
        shape = curve.shape
        margin = 0.1 * (last - first)
        if shape and len(curve.factors) > 1 and not first - margin <= shape.center <= last + margin:
            self.notes.append(
                f"{curve.factors[0]} is the level at {curve.time_name} {shape.center:g}, outside "
                f"the observed {first:g} to {last:g}. Use center= to move it."
            )

    def _note_assumptions(self, model: Model) -> None:
        request = self.request
        categorical = [name for name in self.distal if name in model.categorical]
        if categorical and len(self.distal) > 1 and not request.options.least_squares:
            self.notes.append(
                f"Under ML the residual of {listing(categorical)} is taken to be unrelated to "
                "those of the other distal outcomes. WLSMV estimates their covariances."
            )
        for series in request.series if not request.states_times else ():
            if len(set(np.diff(numbers := series.wave_numbers))) > 1:
                self.notes.append(
                    f"The waves of {series.name} are taken to be evenly spaced, though their "
                    f"names end in {listing(f'{x:g}' for x in numbers)}. To change that, give "
                    "times=."
                )

    def _check_estimator(self, model: Model, processes: Sequence[Process]) -> None:
        request = self.request
        if request.options.least_squares:
            if model.person_columns:
                raise InputError(
                    f"{request.options.estimator} cannot fit individually varying times or random "
                    "slopes of covariates. Use estimator='ML', or times that people share, such "
                    "as the wave's number, and one effect of each covariate."
                )
        elif categorical := [each for each in processes if each.is_categorical]:
            instead = "estimator='WLSMV'"
            if model.person_columns:
                instead += " with times that people share and no random slope of a covariate"
            if "adjacent" in request.correlations:
                raise InputError(
                    "ML cannot integrate residuals that correlate across the waves of a "
                    f"categorical outcome. Use {instead}."
                )
            if request.correlations and not len(categorical) == len(processes) == 2:
                raise InputError(
                    "ML can integrate same-wave residual correlations only between two "
                    "categorical processes, or among continuous ones. For "
                    f"{listing(each.curve.name for each in processes)}, use {instead}."
                )
            if request.correlations and model.link == "logit":
                raise InputError(
                    "Under ML, same-wave residual correlations need link='probit'. Use that, or "
                    f"{instead}."
                )


def _check_waves_vary(curve: Curve, sample: Sample, present: np.ndarray) -> None:
    for name, rows in zip(curve.outcomes, present, strict=True):
        values = sample.columns[name][rows]
        if len(values) >= FEWEST_FOR_A_VARIANCE and values.min() == values.max():
            raise InputError(
                f"The outcome {name} is always {values[0]:g}, so that wave can have no variance "
                "of its own. Leave it out, or use residual_variances='equal'."
            )


def curve_loadings(
    curve: Curve, tags: Sequence[str], columns: Mapping[str, np.ndarray]
) -> tuple[dict[str, Sequence[float | str]], Columns]:
    """Each growth factor's loading at each occasion, and any new columns that these name."""
    shape = curve.shape or Shape()
    if not isinstance(curve.times[0], str):
        table = shape.loadings(np.array(curve.times)).T.tolist()
        return dict(zip(curve.factors, table, strict=True)), {}
    loadings: dict[str, Sequence[float | str]] = {curve.factors[0]: [1.0] * len(tags)}
    own = shape.loadings(np.array([columns[str(name)] for name in curve.times]))
    added: Columns = {}
    for k, factor in enumerate(curve.factors[1:], 1):
        if k == 1 and not shape.knots and not shape.center:
            loadings[factor] = curve.times
        else:
            loadings[factor] = names = [at_occasion(factor, tag) for tag in tags]
            added |= dict(zip(names, np.ascontiguousarray(own[..., k]), strict=True))
    return loadings, added
