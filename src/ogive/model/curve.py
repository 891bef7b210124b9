"""Which parts of a model form a growth curve. Estimation never looks at this."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ogive.model.expression import COMPARISONS, FUNCTIONS, Expression, evaluate, names_in
from ogive.numerics.arrays import FloatArray

POLYNOMIALS = ("intercept", "linear", "quadratic", "cubic")
SHAPES = (*POLYNOMIALS, "piecewise", "step", "spline", "free")


_TERM_FUNCTIONS = {**FUNCTIONS, **COMPARISONS}


@dataclass(frozen=True, slots=True)
class Shape:
    """The growth factors' loadings as a function of time."""

    kind: str = "linear"
    knots: tuple[float, ...] = ()
    center: float = 0.0
    """The time at which the intercept factor is the level."""

    def loadings(self, times: FloatArray) -> FloatArray:
        """The loadings on a new last axis, intercept first. Free time scores start linear."""
        times = np.asarray(times, float)
        if self.knots:
            changes = self._changes(times) - self._changes(np.array(self.center))
            return np.concatenate([np.ones((*times.shape, 1)), changes], -1)
        degree = 1 if self.kind == "free" else POLYNOMIALS.index(self.kind)
        return np.stack([(times - self.center) ** power for power in range(degree + 1)], -1)

    def _changes(self, times: FloatArray) -> FloatArray:
        if self.kind == "step":
            return np.heaviside(times[..., None] - self.knots, 1.0)
        if self.kind == "piecewise":
            pieces = pairwise([-np.inf, *self.knots, np.inf])
            return np.stack([np.clip(times, *piece) for piece in pieces], -1)
        # A natural cubic spline: time, then terms that are straight beyond the outer knots.
        knots = np.array(self.knots)
        cubes = np.maximum(times[..., None] - knots, 0) ** 3
        bends = (cubes[..., :-1] - cubes[..., -1:]) / (knots[-1] - knots[:-1])
        curved = (bends[..., :-1] - bends[..., -1:]) / (knots[-1] - knots[0])
        return np.concatenate([times[..., None], curved], -1)


def spline_knots(times: FloatArray, count: int) -> tuple[float, ...]:
    """Inner knots at quantiles of the distinct times."""
    return tuple(np.quantile(np.unique(times), np.arange(1, count + 1) / (count + 1)).tolist())


def isolates_a_wave(loadings: FloatArray) -> bool:
    """Whether some blend of factors with these loadings moves one occasion and no other."""
    return bool(np.diagonal(loadings @ np.linalg.pinv(loadings)).max() > 1 - 1e-9)


@dataclass(frozen=True, slots=True)
class Source:
    """A sample column that holds one of the caller's variables, or marks one of its levels."""

    column: str
    variable: str
    level: str | None = None


@dataclass(frozen=True, slots=True)
class Term:
    """A covariate as the caller wrote it: the sample columns it became, and how."""

    name: str
    columns: tuple[str, ...]
    formulas: tuple[Expression, ...]
    """Each column in terms of source columns."""

    @property
    def source_columns(self) -> list[str]:
        return sorted(set().union(*map(names_in, self.formulas)))

    def values(self, sources: Mapping[str, FloatArray]) -> dict[str, FloatArray]:
        with np.errstate(all="ignore"):
            return {
                column: evaluate(formula, sources.__getitem__, _TERM_FUNCTIONS)
                for column, formula in zip(self.columns, self.formulas, strict=True)
            }


@dataclass(frozen=True, slots=True)
class Curve:
    """One growth process."""

    name: str
    factors: tuple[str, ...]
    """The growth factors, intercept first."""
    outcomes: tuple[str, ...]
    """One variable for each occasion: observed, or a factor that items measure."""
    times: tuple[float | str, ...]
    """Each occasion's time, or the sample column that holds each person's."""
    shape: Shape | None = None
    """Where it is known, the curve can be predicted between occasions."""
    time_name: str = "time"
    terms: tuple[Term, ...] = ()
    """A time-varying covariate has one for each occasion."""
    sources: tuple[Source, ...] = ()
    waves: tuple[str, ...] = ()
    """A label for each occasion, which other curves use for the same wave. Mplus text has none."""


def same_waves(one: Curve, other: Curve) -> list[tuple[str, str]]:
    """The outcomes of two curves that belong to one wave.

    Mplus's time scores are no common clock, as each curve can have its own origin and unit.
    """

    def matched(first: Iterable[Hashable], second: Iterable[Hashable]) -> list[tuple[str, str]]:
        partner = dict(zip(second, other.outcomes, strict=False))
        mine = zip(first, one.outcomes, strict=False)
        return [(name, partner[key]) for key, name in mine if key in partner]

    if one.waves and other.waves:
        return matched(one.waves, other.waves)
    if isinstance(one.times[0], str) and (pairs := matched(one.times, other.times)):
        return pairs
    if pairs := matched(numbers_in_names(one.outcomes), numbers_in_names(other.outcomes)):
        return pairs
    if len(one.outcomes) == len(other.outcomes):
        return list(zip(one.outcomes, other.outcomes, strict=True))
    return matched(one.times, other.times)


def numbers_in_names(names: Sequence[object]) -> list[float]:
    """The numbers that end the names of a process's waves, if each has one of its own."""
    found = [re.search(r"\d+(\.\d+)?$", str(name)) for name in names]
    numbers = [float(each[0]) for each in found if each]
    return numbers if len(set(numbers)) == len(names) else []
