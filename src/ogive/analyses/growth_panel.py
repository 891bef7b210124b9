"""A caller's repeated measures as sample columns, one for each variable and occasion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ogive.analyses.growth_request import Series
from ogive.data.frame import Frame
from ogive.data.occasions import Occasions, People, Stacked, arrange, arrange_wide
from ogive.errors import InputError, listing
from ogive.numerics.arrays import BoolArray, FloatArray

Columns = dict[str, FloatArray]


@dataclass(frozen=True)
class Layout:
    """How the data are arranged."""

    series: tuple[Series, ...]
    id: str | None
    time: str | None
    """The column of times in long data; None for wide."""
    group: str | None
    waves: dict[str, tuple[str, ...]]
    """In wide data, the columns of each time-varying covariate."""

    @property
    def time_name(self) -> str:
        return self.time or "time"


@dataclass(frozen=True)
class Track:
    """One process, laid out."""

    series: Series
    occasions: Occasions
    tags: tuple[str, ...]
    slots: tuple[dict[str, str], ...]
    """For each occasion, the sample column of each measure."""
    times: tuple[float | str, ...]

    def columns_of(self, measure: str) -> list[str]:
        return [slot[measure] for slot in self.slots]


def at_occasion(name: str, tag: str) -> str:
    return f"{name}[{tag}]"


def wave_labels(track: Track, tracks: Sequence[Track], states_times: bool) -> Sequence[str]:
    """For each occasion, a label that the same wave has in every process.

    Tags only count a process's own columns when times are left out or are each person's own. The
    numbers in the columns' names, or the columns of times, then show one that starts later.
    """
    by_column = all(isinstance(each.series.times, tuple) for each in tracks)
    if not states_times:
        numbers = [each.series.wave_numbers for each in tracks]
        if set(numbers[0]).intersection(*numbers[1:]):
            return [f"{number:g}" for number in track.series.wave_numbers]
    elif track.occasions.rows is None and not track.occasions.shared and by_column:
        places = {place for each in tracks for place in enumerate(each.series.times)}
        aligned = len(places) == len({time for _, time in places})
        if not aligned or len({each.series.waves for each in tracks}) > 1:
            return [str(column) for column in track.series.times]
    return track.tags


class Panel:
    """Gathers the columns of a sample."""

    def __init__(self, frame: Frame, layout: Layout) -> None:
        self.frame, self.layout = frame, layout
        self.columns: Columns = {}
        self.notes: list[str] = []
        self.people: Frame = frame
        """One row for each person."""
        self.stacked: Frame = Stacked(frame, layout.waves, layout.series[0].waves)
        """One row for each person and occasion."""
        if layout.id is not None:
            self.people = People(frame, layout.id)
        if layout.time is not None:
            self.stacked = frame
        elif isinstance(self.people, People):
            self._check_one_row_each(self.people)

    def lay_out(
        self,
        values: Mapping[str, FloatArray],
        known: BoolArray | None = None,
        shared: Sequence[bool | None] | None = None,
    ) -> list[Track]:
        """Spread the outcomes, given by data column, over occasions.

        `known` marks the stacked rows that have every time-varying covariate. `shared` says for
        each process whether occasions are distinct times; by default the data decide.
        """
        series, tracks = self.layout.series, {}
        for k, first in enumerate(series):
            if first.name in tracks:
                continue
            alike = [each for each in series if each.times == first.times]
            stacks = [stack(each, values) for each in alike]
            answered = np.logical_or.reduce([~np.isnan(x) for s in stacks for x in s.values()])
            usable = self._keep(answered, known, "a missing time-varying covariate")
            occasions, usable = self._occasions(first, usable, shared[k] if shared else None)
            for each, stacked in zip(alike, stacks, strict=True):
                tracks[each.name] = self._track(each, occasions, stacked, usable)
        return [tracks[each.name] for each in series]

    def spread(self, name: str, stacked: FloatArray, track: Track, fill: bool = False) -> list[str]:
        """Add a column for each occasion. `fill` puts a stand-in where a value is missing."""
        names = [at_occasion(name, tag) for tag in track.tags]
        table = track.occasions.spread(stacked)
        if fill and np.isnan(table).any():
            group, table = self.layout.group, table.copy()
            codes = np.zeros(len(self.people)) if group is None else self.people.levels(group).codes
            for members in codes == np.unique(codes)[:, None]:
                table[:, members] = _filled(table[:, members], float(np.nanmean(stacked)))
        self.add(dict(zip(names, table, strict=True)))
        return names

    def add(self, columns: Mapping[str, FloatArray]) -> None:
        for name in self.columns.keys() & columns.keys():
            raise InputError(f"{name} has two roles in the model. Use a copy of it for one.")
        self.columns |= columns

    def _track(
        self, series: Series, occasions: Occasions, stacked: Columns, usable: BoolArray
    ) -> Track:
        tags, as_given = tuple(occasions.tags), occasions.rows is None
        slots: tuple[dict[str, str], ...] = tuple({} for _ in tags)
        for measure, values in stacked.items():
            names = (
                series.measures[measure] if as_given else [at_occasion(measure, t) for t in tags]
            )
            spread = occasions.spread(np.where(usable, values, np.nan) if as_given else values)
            for slot, name, column in zip(slots, map(str, names), spread, strict=True):
                self.add({name: column})
                slot[measure] = name
        if occasions.shared:
            return Track(series, occasions, tags, slots, tuple(occasions.times.tolist()))
        times = tuple(at_occasion(self.layout.time_name + series.suffix, tag) for tag in tags)
        self.add(dict(zip(times, occasions.times, strict=True)))
        return Track(series, occasions, tags, slots, times)

    def _occasions(
        self, series: Series, usable: BoolArray, shared: bool | None
    ) -> tuple[Occasions, BoolArray]:
        people = self.people
        if isinstance(series.times, tuple) and series.times and isinstance(series.times[0], float):
            return Occasions(len(people), np.array(series.times)), usable
        times = self._times(series)
        if (huge := np.abs(times) > 1e15).any():
            raise InputError(f"A time is {times[huge][0]:g}. Correct it, or make it missing.")
        usable = self._keep(usable, ~np.isnan(times), "a missing time")
        if isinstance(people, People) and self.layout.time is not None:
            usable = self._keep(usable, people.of_row >= 0, f"a missing {self.layout.id}")
            _check_any(usable)
            occasions = arrange(people.of_row, times, usable, len(people), shared)
            if occasions.repeats:
                people.refuse_copies(times, usable)
        else:
            _check_any(usable)
            occasions = arrange_wide(times.reshape(series.waves, -1), usable, shared)
        if occasions.repeats:
            self.notes.append(
                f"Rows that share a person and a time with another row: {occasions.repeats}. "
                "Each counts as an occasion of its own."
            )
        return occasions, usable

    def _times(self, series: Series) -> FloatArray:
        """The time of each stacked row."""
        if self.layout.time is not None:
            return self.frame.numbers(self.layout.time)
        if isinstance(series.times, tuple):
            return np.concatenate([self.frame.numbers(str(name)) for name in series.times])
        levels = self.frame.levels(str(self.layout.group))
        if lacking := [name for name in levels.names if name not in series.times]:
            raise InputError(f"times has no entry for the group {listing(lacking)}. Add one.")
        table = [*(series.times[name] for name in levels.names), [np.nan] * series.waves]
        return np.array(table)[levels.codes].T.ravel()

    def _keep(self, usable: BoolArray, known: BoolArray | None, reason: str) -> BoolArray:
        if known is None or not (lost := np.count_nonzero(usable & ~known)):
            return usable
        self.notes.append(f"Occasions left out for {reason}: {lost}.")
        return usable & known

    def _check_one_row_each(self, people: People) -> None:
        if len(people) < np.count_nonzero(people.of_row >= 0):
            people.refuse_copies(np.zeros(len(self.frame)), people.of_row >= 0)
            raise InputError(
                f"Some values of {self.layout.id} have several rows, but wide data have one row "
                "for each person. For long data give one outcome column and time=."
            )
        self.frame.index = pd.Index(self.frame.column(str(self.layout.id)))
        self.people = self.frame


def stack(series: Series, values: Mapping[str, FloatArray]) -> Columns:
    """Each measure's columns end to end."""
    return {
        measure: values[names[0]] if len(names) == 1 else np.concatenate([values[n] for n in names])
        for measure, names in series.measures.items()
    }


def _filled(table: FloatArray, default: float) -> FloatArray:
    """Occasions by people, with each gap given its occasion's mean.

    But neighbours that agree for everyone seen at both fill each other's gaps first. Means there
    would make equal columns nearly equal, which costs least squares its precision.
    """
    differences = np.abs(np.diff(table, axis=0))
    breaks = np.flatnonzero(np.fmax.reduce(differences, 1) != 0) + 1
    parts = []
    for run in np.split(table, breaks):
        twins = np.fmax.reduce(run, 0)
        mean = default if np.isnan(twins).all() else np.nanmean(twins)
        parts.append(np.where(np.isnan(run), np.where(np.isnan(twins), mean, twins), run))
    return np.vstack(parts)


def _check_any(usable: BoolArray) -> None:
    if not usable.any():
        raise InputError("No row has both a time and an outcome. Check the data's missing codes.")
