"""The parameter table of a growth model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, combinations_with_replacement, pairwise
from typing import Protocol

import numpy as np

from ogive.errors import InputError
from ogive.model.curve import Curve, same_waves
from ogive.model.table import Link, Model, Operator, Parameter

KINDS = ("means", "variances", "effects", "residuals")
"""The kinds of parameter that differ between groups unless they are held equal."""
MEASUREMENT = "measurement"
"""Thresholds, loadings and time scores, which every group shares."""


@dataclass
class Rows:
    """Collects a table, giving every group its own copy of each row."""

    groups: int = 1
    equal: frozenset[str] = frozenset()
    rows: list[Parameter] = field(default_factory=list)

    def fix(self, lhs: str, op: Operator, rhs: str, to: float | str) -> None:
        """Fix at a number, or person by person at a sample column."""
        value, column = (None, to) if isinstance(to, str) else (to, None)
        for group in range(self.groups):
            self.rows.append(Parameter(lhs, op, rhs, group, False, value, None, column))

    def free(
        self,
        kind: str,
        lhs: str,
        op: Operator,
        rhs: str = "",
        label: str | None = None,
        start: float | None = None,
        groups: Sequence[int] | None = None,
    ) -> None:
        """Rows with one label are equal within a group, and across groups if their kind is."""
        shared = kind == MEASUREMENT or kind in self.equal
        if shared and self.groups > 1:
            label = label or f"{lhs}{op}{rhs}"
        for group in range(self.groups) if groups is None else groups:
            own = f"{label}_g{group + 1}" if label and self.groups > 1 and not shared else label
            self.rows.append(Parameter(lhs, op, rhs, group, True, start, own))

    def free_after_first(self, kind: str, lhs: str, op: Operator, rhs: str, value: float) -> None:
        """Fix in the first group to set a scale, and in the others only if their kind is equal."""
        if kind in self.equal:
            self.fix(lhs, op, rhs, value)
        else:
            self.rows.append(Parameter(lhs, op, rhs, 0, False, value))
            self.free(kind, lhs, op, rhs, groups=range(1, self.groups))


class Measurement(Protocol):
    """How the variable that a curve runs through is seen at each occasion."""

    @property
    def observed(self) -> tuple[str, ...]:
        """The sample columns that it explains."""

    @property
    def categorical(self) -> bool: ...

    def add(self, rows: Rows, first_threshold_zero: bool) -> None: ...


@dataclass(frozen=True)
class Direct:
    """One outcome at each occasion. Continuous ones have no thresholds."""

    name: str
    observed: tuple[str, ...]
    thresholds: int = 0

    @property
    def categorical(self) -> bool:
        return self.thresholds > 0

    def add(self, rows: Rows, first_threshold_zero: bool) -> None:
        for outcome in self.observed:
            if first_threshold_zero and self.categorical:
                rows.fix(outcome, "|", "t1", 0.0)
            for k in range(1 + first_threshold_zero, self.thresholds + 1):
                rows.free(MEASUREMENT, outcome, "|", f"t{k}", f"{self.name}_t{k}")


@dataclass(frozen=True)
class Process:
    curve: Curve
    measurement: Measurement
    random: tuple[str, ...]
    """The factors that vary between people."""
    predictors: Mapping[str, tuple[str, ...]]
    """The covariate columns of each factor."""
    loadings: Mapping[str, Sequence[float | str]]
    """For each growth factor and random slope, a number or a sample column for each occasion."""
    varying: Mapping[str, Sequence[str]]
    """Time-varying covariates with one effect for everyone: a sample column for each occasion."""
    residuals: Sequence[Sequence[int]] | None
    """By group, a key for each occasion; equal keys share a variance. None is the link's own."""

    @property
    def is_observed(self) -> bool:
        return not set(self.curve.outcomes).isdisjoint(self.measurement.observed)

    @property
    def is_categorical(self) -> bool:
        """Whether the curve runs through latent responses, whose scale must be set."""
        return self.is_observed and self.measurement.categorical


@dataclass(frozen=True)
class Growth:
    processes: Sequence[Process]
    link: Link = "logit"
    groups: tuple[str, ...] = ("all",)
    equal: frozenset[str] = frozenset()
    first_threshold_zero: bool = True
    distal: Mapping[str, int] = field(default_factory=dict)
    """Each distal outcome's count of thresholds, which is 0 for a continuous one."""
    correlations: Mapping[str, str] = field(default_factory=dict)
    """"equal" or "free", for "same-wave" and "adjacent" residuals."""
    categorical_distals_covary: bool = False

    def model(self) -> Model:
        rows = Rows(len(self.groups), self.equal)
        for process in self.processes:
            _add_loadings(rows, process)
            _add_means_and_effects(rows, process, self.first_threshold_zero)
        random = [factor for process in self.processes for factor in process.random]
        for first, second in combinations_with_replacement(random, 2):
            rows.free("variances", first, "~~", second)
        for process in self.processes:
            process.measurement.add(rows, self.first_threshold_zero)
            _add_residuals(rows, process)
        self._add_correlations(rows)
        constant = _distinct(c for p in self.processes for cs in p.predictors.values() for c in cs)
        varying = _distinct(c for p in self.processes for cs in p.varying.values() for c in cs)
        self._add_distal(rows, [*random, *constant])
        return Model(
            tuple(sorted(rows.rows, key=lambda row: row.group)),
            continuous=self._outcomes(categorical=False),
            categorical=self._outcomes(categorical=True),
            latent=(
                *(factor for process in self.processes for factor in process.loadings),
                *(f for p in self.processes if not p.is_observed for f in p.curve.outcomes),
            ),
            covariates=constant + varying,
            groups=self.groups,
            link=self.link,
            curves=tuple(process.curve for process in self.processes),
        )

    def _outcomes(self, categorical: bool) -> tuple[str, ...]:
        parts = [p.measurement for p in self.processes if p.measurement.categorical == categorical]
        distal = [name for name, count in self.distal.items() if bool(count) == categorical]
        return (*(name for part in parts for name in part.observed), *distal)

    def _add_correlations(self, rows: Rows) -> None:
        sets: list[tuple[str, str, Sequence[tuple[str, str]]]] = []
        if "same-wave" in self.correlations:
            for one, other in combinations(self.processes, 2):
                if not (pairs := same_waves(one.curve, other.curve)):
                    raise InputError(
                        f"{one.curve.name} and {other.curve.name} share no time, so they have no "
                        "same-wave residuals to correlate. Check the times."
                    )
                sets.append(("same-wave", f"wave_{one.curve.name}_{other.curve.name}", pairs))
        if "adjacent" in self.correlations:
            for curve in (process.curve for process in self.processes):
                sets.append(("adjacent", f"lag_{curve.name}", list(pairwise(curve.outcomes))))
        for kind, label, members in sets:
            shared = label if self.correlations[kind] == "equal" else None
            for first, second in members:
                rows.free("residuals", first, "~~", second, shared)

    def _add_distal(self, rows: Rows, predictors: Sequence[str]) -> None:
        for name, thresholds in self.distal.items():
            for predictor in predictors:
                rows.free("effects", name, "~", predictor)
            for k in range(1, thresholds + 1):
                rows.free("means", name, "|", f"t{k}")
            if not thresholds:
                rows.free("means", name, "~1")
        for first, second in combinations_with_replacement(self.distal, 2):
            continuous = not (self.distal[first] or self.distal[second])
            if continuous or (first != second and self.categorical_distals_covary):
                rows.free("residuals", first, "~~", second)


def _add_loadings(rows: Rows, process: Process) -> None:
    curve = process.curve
    for factor, loadings in process.loadings.items():
        estimated = curve.shape and curve.shape.kind == "free" and factor == curve.factors[1]
        anchors = _anchors(np.array(loadings)) if estimated else range(len(loadings))
        for k, (outcome, loading) in enumerate(zip(curve.outcomes, loadings, strict=True)):
            if k in anchors or loading in (loadings[anchor] for anchor in anchors):
                rows.fix(factor, "=~", outcome, loading)
            else:
                label = f"{factor}_score{loadings.index(loading) + 1}"
                rows.free(MEASUREMENT, factor, "=~", outcome, label, float(loading))


def _anchors(scores: np.ndarray) -> tuple[int, int]:
    """The two time scores that stay fixed: at the centre or the start, and furthest from it."""
    origin = int(np.argmin(np.abs(scores)) if (scores == 0).any() else np.argmin(scores))
    return origin, int(np.argmax(np.abs(scores - scores[origin])))


def _add_means_and_effects(rows: Rows, process: Process, first_threshold_zero: bool) -> None:
    curve = process.curve
    for factor in process.loadings:
        if factor == curve.factors[0] and process.is_categorical and not first_threshold_zero:
            rows.free_after_first("means", factor, "~1", "", 0.0)
        else:
            rows.free("means", factor, "~1")
    for factor, columns in process.predictors.items():
        for column in columns:
            rows.free("effects", factor, "~", column)
    for name, by_occasion in process.varying.items():
        for outcome, column in zip(curve.outcomes, by_occasion, strict=True):
            rows.free("effects", outcome, "~", column, f"{curve.name}~{name}")


def _add_residuals(rows: Rows, process: Process) -> None:
    outcomes = process.curve.outcomes
    for group, keys in enumerate(process.residuals or ()):
        for outcome, key in zip(outcomes, keys, strict=True):
            sets_scale = key == keys[0] and (group == 0 or "residuals" in rows.equal)
            if process.is_categorical and sets_scale:
                rows.rows.append(Parameter(outcome, "~~", outcome, group, False, 1.0))
            else:
                label = f"{process.curve.name}_residual{key + 1}"
                rows.free("residuals", outcome, "~~", outcome, label, groups=[group])


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))
