"""The arguments of `growth()`, checked and put in one form."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any, cast, get_args

from ogive.analyses.arguments import choice, finite_numbers, listed
from ogive.data.frame import NAME_TYPES
from ogive.data.recoding import label
from ogive.errors import InputError, listing
from ogive.model.curve import SHAPES, numbers_in_names
from ogive.model.growth import KINDS
from ogive.model.options import Estimator, Options
from ogive.model.table import Link

LINKS = ("logit", "probit", "identity")
Times = tuple[float, ...] | tuple[str, ...] | dict[str, tuple[float, ...]]
"""For wide data: each wave's time, the column that holds it, or each group's times."""


@dataclass(frozen=True)
class Series:
    """Where one process is in the data."""

    name: str
    measures: dict[str, tuple[str, ...]]
    """The outcome, or each item, with its column: one in long data, one a wave in wide."""
    times: Times
    has_items: bool
    suffix: str
    """What ends the names of its factors."""

    @property
    def waves(self) -> int:
        return len(next(iter(self.measures.values())))

    @property
    def wave_numbers(self) -> list[float]:
        return numbers_in_names(next(iter(self.measures.values())))


@dataclass(frozen=True)
class Request:
    """`growth()` documents the fields."""

    outcome: Any
    items: Any
    times: Any
    id: str | None
    time: Any
    link: Any
    shape: Any
    knots: Any
    center: Any
    random: Any
    covariates: Any
    time_varying: Any
    distal: Any
    group: str | None
    equal: Any
    constraints: Any
    identification: str
    residual_variances: Any
    residual_correlations: Any
    collapse: Any
    reverse: Any
    cluster: str | None
    strata: str | None
    weights: str | None
    estimator: str
    allow_improper: bool

    @property
    def is_long(self) -> bool:
        return isinstance(self.time, str)

    @property
    def states_times(self) -> bool:
        return self.time is not None or self.times is not None

    @cached_property
    def series(self) -> tuple[Series, ...]:
        if (self.outcome is None) == (self.items is None):
            raise InputError("Give either the outcome or items=, as in growth(df, ['y1', 'y2']).")
        if self.time is not None and self.times is not None:
            raise InputError("Give time= for long data or times= for wide data, but not both.")
        if self.is_long and self.id is None:
            raise InputError("Long data need id=, the column that says whose row each one is.")
        given = self.items if self.outcome is None else self.outcome
        if self.is_long and self.items is None and not isinstance(given, Mapping):
            given = {name: name for name in listed_names(given, "The outcome")}
        named = dict(given) if isinstance(given, Mapping) else {"": given}
        if not named:
            raise InputError("The model has no outcome. Name at least one.")
        return tuple(self._series(name, named) for name in named)

    def of(self, series: Series, option: str) -> Any:
        """An option's value for one process. A dict gives each process its own."""
        value, names = getattr(self, option), [each.name for each in self.series]
        if option in ("shape", "link") and value is not None and not isinstance(value, Mapping):
            if len(values := listed(value)) not in (1, len(names)):
                raise InputError(f"Give one {option}, or one for each of {listing(names)}.")
            return values[names.index(series.name) % len(values)]
        if not isinstance(value, Mapping):
            return value
        if option == "collapse" and not any(isinstance(each, Mapping) for each in value.values()):
            return value
        for key in value:
            choice(key, names, f"A process in {option}")
        return value.get(series.name)

    def shape_of(self, series: Series) -> str:
        return choice(self.of(series, "shape") or "linear", SHAPES, "shape")

    def link_of(self, series: Series) -> str:
        default = "probit" if self.options.least_squares else "logit"
        return choice(self.of(series, "link") or default, LINKS, "link")

    def categorical_link(self, distal_links: Iterable[str]) -> Link:
        """The one link of every categorical outcome."""
        links = {*map(self.link_of, self.series), *distal_links}.intersection(get_args(Link))
        if len(links) > 1:
            raise InputError("A model cannot mix the logit and probit links. Choose one of them.")
        if self.options.least_squares and "logit" in links:
            raise InputError(
                f"{self.options.estimator} fits the probit link only. Use link='probit', or keep "
                "the logit link with estimator='ML'."
            )
        default = "probit" if self.options.least_squares else "logit"
        return cast(Link, links.pop() if links else default)

    @property
    def is_survey(self) -> bool:
        return any(each is not None for each in (self.cluster, self.strata, self.weights))

    @cached_property
    def options(self) -> Options:
        estimator = choice(self.estimator, get_args(Estimator), "estimator")
        if self.is_survey and estimator == "MLF":
            raise InputError("MLF cannot allow for clusters, strata or weights. Use 'MLR'.")
        robust = "MLR" if self.is_survey and estimator == "ML" else estimator
        return Options(cast(Estimator, robust), allow_improper=bool(self.allow_improper))

    @property
    def equal_kinds(self) -> frozenset[str]:
        kinds = {choice(kind, (*KINDS, "all"), "equal") for kind in listed(self.equal)}
        if kinds and self.group is None:
            raise InputError("equal= holds parameters equal across groups, so it needs group=.")
        return frozenset(KINDS if "all" in kinds else kinds)

    @property
    def correlations(self) -> dict[str, str]:
        given = self.residual_correlations
        option = "residual_correlations"
        if not isinstance(given, Mapping):
            given = dict.fromkeys(listed_names(given, option), "equal")
        chosen = {
            choice(kind, ("same-wave", "adjacent"), option): choice(how, ("equal", "free"), option)
            for kind, how in given.items()
        }
        if "same-wave" in chosen and len(self.series) < 2:
            raise InputError("Same-wave residual correlations need at least two processes.")
        return chosen

    @cached_property
    def varying(self) -> tuple[list[str], dict[str, tuple[str, ...]]]:
        """The time-varying terms, and for wide data the columns of each variable in them."""
        entries = listed(self.time_varying)
        if self.is_long:
            return entries, {}
        if entries and all(isinstance(entry, str) for entry in entries):
            entries = [entries]
        terms: list[str] = []
        waves: dict[str, tuple[str, ...]] = {}
        for entry in entries:
            if isinstance(entry, str):
                terms.append(entry)
                continue
            named = entry if isinstance(entry, Mapping) else {stem(listed(entry), waves): entry}
            waves |= {name: tuple(listed(columns)) for name, columns in named.items()}
            terms += named
        for name, columns in waves.items():
            if len(columns) != self.series[0].waves:
                raise InputError(
                    f"The time-varying covariate {name} needs a column for each of the "
                    f"{self.series[0].waves} waves, as in time_varying={{'x': ['x1', 'x2', ...]}}."
                )
        return terms, waves

    def _series(self, key: str, named: Mapping[str, Any]) -> Series:
        if isinstance(named[key], set | frozenset) and not self.is_long:
            raise InputError("A set has no order. List the waves' columns from first to last.")
        has_items, given = self.items is not None, listed(named[key])
        measures = self._items(given) if has_items else {str(key) or stem(given): tuple(given)}
        columns = [column for each in measures.values() for column in each]
        if twice := [name for k, name in enumerate(columns) if name in columns[:k]]:
            raise InputError(f"The column {twice[0]} is named twice. Name each column once.")
        waves = len(columns) // len(measures)
        if self.is_long and waves != 1:
            raise InputError(f"In long data an outcome is one column, but {key} has {waves}.")
        if not self.is_long and waves < 2:
            raise InputError(
                "A growth curve needs repeated measures. For wide data list a column for each "
                "wave; for long data give id= and time=."
            )
        if self.is_long and not has_items:
            measures = {str(columns[0]): (columns[0],)}
        name = str(key) or ("trait" if has_items else next(iter(measures)))
        times = self.time if self.times is None else self.times
        if isinstance(times, Mapping) and set(times) == set(named):
            times = times[key]
        read = () if self.is_long else self._times(times, waves)
        return Series(name, measures, read, has_items, f"_{name}" if len(named) > 1 else "")

    def _items(self, given: list[Any]) -> dict[str, tuple[str, ...]]:
        by_wave = [listed_names(wave, "items") for wave in ([given] if self.is_long else given)]
        if len({len(wave) for wave in by_wave}) != 1 or len(by_wave[0]) < 2:
            raise InputError(
                "items= needs two or more items: their columns in long data (with id= and time=), "
                "or for wide data a list of the same items' columns for each wave."
            )
        measures: dict[str, tuple[str, ...]] = {}
        for columns in zip(*by_wave, strict=True):
            measures[stem(columns, measures) if len(columns) > 1 else str(columns[0])] = columns
        if len(measures) < len(by_wave[0]):
            raise InputError("items= names a column twice. Name each item once.")
        return measures

    def _times(self, times: Any, waves: int) -> Times:
        if isinstance(times, Mapping):
            if self.group is None:
                raise InputError("A dict of times needs a key for each process, or for each group.")
            return {label(key): _wave_times(each, waves) for key, each in times.items()}
        columns = listed(times)
        if len(columns) == waves and all(isinstance(each, str) for each in columns):
            return tuple(columns)
        return _wave_times(range(waves) if times is None else times, waves)


def listed_names(value: Any, option: str) -> list[str]:
    names = listed(value)
    if not all(isinstance(name, NAME_TYPES) for name in names):
        raise InputError(f"{option} must be a name or a plain list of names.")
    return names


def stem(columns: Sequence[Any], taken: Iterable[str] = ()) -> str:
    """A name for a variable's waves: `y` for y1, y2 and y3."""
    if not all(isinstance(name, NAME_TYPES) for name in columns):
        raise InputError(f"Expected the names of columns, but got {listing(columns, 3)}.")
    letters = zip(*map(str, columns), strict=False)
    prefix = "".join(each[0] for each in takewhile(lambda each: len(set(each)) == 1, letters))
    names = (prefix.rstrip("0123456789_. "), prefix.rstrip("_. "), *map(str, columns), "y")
    return next(name for name in names if name and name not in taken)


def _wave_times(times: Any, waves: int) -> tuple[float, ...]:
    if isinstance(times, set | frozenset):
        raise InputError("A set has no order. List the times in the order of the waves.")
    if len(listed(times)) != waves:
        raise InputError(
            f"There are {waves} waves but {len(listed(times))} times. Give a time, or a column of "
            "times, for each wave."
        )
    numbers = finite_numbers(times, "times")
    if len(set(numbers)) < 2:
        raise InputError("Every wave has the same time. Give each wave's own time.")
    return numbers
