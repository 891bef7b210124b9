"""Laying out new data as a growth fit laid out its own, to score new people."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive.analyses.growth_builder import Builder, curve_loadings
from ogive.analyses.growth_panel import Columns, Layout, Panel, Track
from ogive.data.frame import Frame
from ogive.data.recoding import Answer
from ogive.data.sample import Sample
from ogive.errors import InputError, listing
from ogive.inference.estimated import Estimated
from ogive.model.curve import Source
from ogive.numerics.arrays import FloatArray, IntArray


@dataclass(frozen=True)
class Recipe:
    layout: Layout
    shared: tuple[bool | None, ...]
    """For each process, whether occasions are distinct times; None where waves stay as given."""
    codes: dict[str, tuple[tuple[Answer, float], ...]]
    """For each categorical column of the data, the code of each answer."""
    distal: tuple[str, ...]
    constant: tuple[Source, ...]
    varying: tuple[Source, ...]

    @classmethod
    def of(cls, builder: Builder) -> "Recipe":
        origins = {name: name for name in builder.distal} | {
            column: track.slots[0][measure]
            for track in builder.tracks
            for measure, columns in track.series.measures.items()
            for column in columns
        }
        codes = {}
        for column, slot in origins.items():
            if values := builder.category_values.get(slot):
                recode = builder.recodes.get(column) or {value: float(value) for value in values}
                codes[column] = tuple(
                    (answer, float(values.index(to)) if to in values else np.nan)
                    for answer, to in recode.items()
                    if to in values or to != to
                )
        layouts = (track.occasions for track in builder.tracks)
        return cls(
            builder.layout,
            tuple(None if each.shared and each.rows is None else each.shared for each in layouts),
            codes,
            tuple(builder.distal),
            tuple(builder.predictors.constant.sources.values()),
            tuple(builder.predictors.varying.sources.values()),
        )

    def sample(self, fit: Estimated, data: Any) -> Sample:
        """A row for every person. Occasions and distal outcomes that the data lack are missing."""
        model, panel = fit.model, Panel(Frame(data), self.layout)
        people = panel.people
        given = [c for each in self.layout.series for cs in each.measures.values() for c in cs]
        varying = {
            source.column: _read(panel.stacked, source, self.varying) for source in self.varying
        }
        known = ~np.isnan(sum(varying.values())) if varying else None
        tracks = panel.lay_out({c: self._coded(panel.frame, c) for c in given}, known, self.shared)
        self._check_occasions(fit, panel, tracks)
        for name, stacked in varying.items():
            panel.spread(name, stacked, tracks[0], fill=True)
        panel.add({name: self._coded(people, name) for name in self.distal if name in people})
        panel.add({source.column: _read(people, source, self.constant) for source in self.constant})
        absent, curve = np.full(len(people), np.nan), model.curves[0]
        columns = {source.column: np.ones(len(people)) for source in curve.sources} | panel.columns
        for term in curve.terms:
            columns |= term.values(columns)
        for curve in model.curves:
            if isinstance(curve.times[0], str):
                columns = dict.fromkeys(map(str, curve.times), absent) | columns
                tags = [str(name).rpartition("[")[2][:-1] for name in curve.times]
                columns |= curve_loadings(curve, tags, columns)[1]
        columns = dict.fromkeys(model.outcomes, absent) | columns
        return Sample(columns, self._groups(fit, people), people.index, fit.facts.categories)

    def _coded(self, frame: Frame, name: str) -> FloatArray:
        if name in self.codes:
            return frame.recoded(name, dict(self.codes[name]))
        return frame.numbers(name)

    def _groups(self, fit: Estimated, people: Frame) -> IntArray:
        if self.layout.group is None:
            return np.zeros(len(people), np.intp)
        return people.positions(self.layout.group, fit.model.groups, "groups")

    def _check_occasions(self, fit: Estimated, panel: Panel, tracks: list[Track]) -> None:
        columns: Columns = panel.columns
        laid_out = [c for track in tracks for slot in track.slots for c in slot.values()]
        if extra := [
            c for c in laid_out if c not in fit.model.outcomes and not np.isnan(columns[c]).all()
        ]:
            raise InputError(
                f"The new data have occasions that the fit does not: {listing(extra)}. Leave them "
                "out, or fit the model to the old and new data together."
            )


def _read(frame: Frame, source: Source, among: tuple[Source, ...]) -> FloatArray:
    if source.level is None:
        return frame.numbers(source.variable)
    levels = tuple(s.level for s in among if s.variable == source.variable and s.level is not None)
    positions = frame.positions(source.variable, levels, "levels")
    return np.where(positions < 0, np.nan, positions == levels.index(source.level))
