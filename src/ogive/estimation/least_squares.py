"""The least-squares objective: the distance from the first-stage statistics to the model's."""

from typing import NamedTuple

import numpy as np

from ogive.data.recoding import label
from ogive.data.sample import Sample
from ogive.errors import EstimationError, InputError, listing
from ogive.estimation.objective import Evaluation
from ogive.estimation.polychoric import (
    COVARIANCE,
    THRESHOLD,
    Index,
    Statistics,
    first_stage,
)
from ogive.model.options import Options
from ogive.model.system import LinearSystem
from ogive.model.table import Model
from ogive.numerics import jet
from ogive.numerics.arrays import FloatArray, IntArray
from ogive.numerics.jet import Value


class _Places(NamedTuple):
    """Where one group's statistics are found among its flattened moments, after a zero."""

    moment: IntArray
    last: IntArray | None
    intercept: IntArray
    first_scale: IntArray
    second_scale: IntArray


class ImpliedStatistics:
    """The model's value for each statistic."""

    def __init__(self, system: LinearSystem, statistics: Statistics) -> None:
        self.system, model, index = system, system.model, statistics.index
        self._aliases = statistics.aliases
        self._powers = np.repeat([0.0, -0.5], [len(model.continuous), len(model.categorical)])
        self._places = [
            self._locate(Index(*(each[index.group == group] for each in index)))
            for group in range(len(model.groups))
        ]

    def __call__(self, theta: Value) -> Value:
        parts = [self._group(theta, group) for group in range(len(self._places))]
        return parts[0] if len(parts) == 1 else jet.concatenate(parts)

    def _group(self, theta: Value, group: int) -> Value:
        model, places = self.system.model, self._places[group]
        moments = self.system.at(theta, group)
        covariance = moments.covariance(model.outcomes)
        coefficients = moments.coefficients(model.outcomes)
        if (aliases := self._aliases[group]) is not None:
            coefficients = coefficients @ aliases
        blocks = [moments.thresholds(model.categorical), coefficients]
        flat = jet.concatenate([np.zeros(1), *(each.reshape(-1) for each in (*blocks, covariance))])
        scales = jet.concatenate([jet.diagonal(covariance)[0] ** self._powers, np.ones(1)])
        raw = flat[places.moment]
        if places.last is not None:
            raw = 0.5 * (raw + flat[places.last])
        scale = scales[places.first_scale] * scales[places.second_scale]
        return (raw - flat[places.intercept]) * scale

    def _locate(self, index: Index) -> _Places:
        model = self.system.model
        outcomes, predictors = len(model.outcomes), len(self.system.predictors)
        cuts = max(self.system.threshold_counts.values(), default=0)
        coefficients = 1 + len(model.categorical) * cuts
        starts = [
            1 - len(model.continuous) * cuts,
            coefficients,
            coefficients + outcomes * predictors,
        ]
        widths = np.array([cuts, predictors, outcomes])
        row = np.array(starts)[index.kind] + widths[index.kind] * index.outcome
        return _Places(
            row + index.column,
            row + index.last if (index.last != index.column).any() else None,
            np.where(index.kind == THRESHOLD, coefficients + predictors * index.outcome, 0),
            index.outcome,
            np.where(index.kind == COVARIANCE, index.column, outcomes),
        )


class LeastSquares:
    """Minus half the weighted sum of squares, which for full weights is the chi-square."""

    costly_hessian = False
    provisional = False
    noise = 0.0

    def __init__(
        self, model: Model, sample: Sample, options: Options, statistics: Statistics | None = None
    ) -> None:
        """Given `statistics`, the model may have parameters that they say nothing about."""
        _check_supported(model, options)
        self.system, self.estimator = LinearSystem(model), options.estimator
        self.statistics = statistics or first_stage(model, sample)
        self.notes, self.people = self.statistics.notes, sample.size
        if statistics is None:
            _check_redundant(self.system, self.statistics)
        if self.notes and statistics is None:
            _check_informed(self.system, self.statistics.index, sample)
        self.implied = ImpliedStatistics(self.system, self.statistics)
        self._precision = np.maximum(np.diag(self.statistics.covariance), 1e-300) ** -0.5
        self._root = self._precision
        if self.estimator == "ULSMV":
            self._root = np.sqrt(self.statistics.sizes[self.statistics.index.group])
        elif self.estimator == "WLS":
            self._root = _inverse_factor(self.statistics.covariance, self._precision)

    def whiten(self, values: FloatArray) -> FloatArray:
        """Multiply, along the first axis, by a square root of the weight matrix."""
        return self._root @ values if self._root.ndim == 2 else (values.T * self._root).T

    def jacobian(self, theta: FloatArray, basis: FloatArray) -> FloatArray:
        return jet.tangent(self.implied(jet.variable(theta, basis)), basis.shape[1])

    def evaluate(self, theta: FloatArray, basis: FloatArray, order: int) -> Evaluation:
        size, point = basis.shape[1], jet.variable(theta, basis)
        with np.errstate(all="ignore"):
            implied = self.implied(point if order else theta)
            residuals = self.whiten(self.statistics.values - jet.value(implied))
            value = -0.5 * float(residuals @ residuals)
        if not order or not np.isfinite(value):
            return Evaluation(value, np.zeros(size), np.zeros((size, size)))
        pull = residuals @ self._root if self._root.ndim == 2 else residuals * self._root
        gradient, hessian = jet.pull_back(point, [(implied, pull)], second=order > 1)
        if order < 2:
            return Evaluation(value, gradient, hessian)
        jacobian = self.whiten(jet.tangent(implied, size))
        scoring = jacobian.T @ jacobian
        return Evaluation(value, gradient, hessian - scoring, scoring)

    def metric(self, theta: FloatArray, basis: FloatArray) -> FloatArray:
        jacobian = self.jacobian(theta, basis) * self._precision[:, None]
        return jacobian.T @ jacobian

    def refine(self, theta: FloatArray) -> bool:
        return False


def _inverse_factor(covariance: FloatArray, precision: FloatArray) -> FloatArray:
    roots, axes = np.linalg.eigh(covariance * np.outer(precision, precision))
    if roots[0] < 1e-11 * roots[-1]:
        raise EstimationError(
            f"WLS inverts the covariance matrix of {len(roots)} statistics, which is singular "
            "with so few people, clusters or distinct responses. Use the estimator WLSMV."
        )
    return (axes / np.sqrt(roots)).T * precision


def _check_supported(model: Model, options: Options) -> None:
    if model.person_columns:
        raise InputError(
            f"{options.estimator} needs one model for everyone in a group, but times, slopes or "
            f"parameters differ by person ({listing(model.person_columns)}). Use the estimator ML."
        )
    if model.categorical and model.link != "probit":
        raise InputError(
            f"{options.estimator} has only the probit link. Choose that, or the estimator ML."
        )


def _check_redundant(system: LinearSystem, statistics: Statistics) -> None:
    """A redundant covariate's effect must be shared with another wave's or another group's."""
    model = system.model
    redundant = {
        (group, name)
        for group, aliases in enumerate(statistics.aliases)
        if aliases is not None
        for name, column in zip(model.covariates, aliases.T[1:], strict=True)
        if not column.any()
    }
    places: dict[int, set[tuple[int, str]]] = {}
    for row, free in zip(model.parameters, system.parameters.row_position, strict=True):
        if redundant and free is not None:
            places.setdefault(free, set()).add((row.group, row.rhs))
    for (group, name), *others in places.values():
        if not others and (group, name) in redundant:
            place = model.in_group(group)
            raise InputError(
                f"The covariate {name} is constant or follows from the other covariates{place}, "
                "so its effect cannot be estimated. Leave it out."
            )


def _check_informed(system: LinearSystem, index: Index, sample: Sample) -> None:
    """Name the gap in the data when it leaves a free parameter with nothing to estimate it."""
    model, parameters = system.model, system.parameters
    present = set(zip(*(each.tolist() for each in index[:4]), strict=True))
    position = {name: k for k, name in enumerate(model.outcomes)}
    tied = [*parameters.equalities, *parameters.definitions.values()]
    informed = {parameters.position.get(n) for each in tied for n in parameters.underlying(each)}
    causes: dict[int, str] = {}
    for row, free in zip(model.parameters, parameters.row_position, strict=True):
        if free is None:
            continue
        place = model.in_group(row.group)
        pair = sorted({position.get(row.lhs, -1), position.get(row.rhs, -1)})
        cut = int(row.rhs[1:]) - 1 if row.op == "|" else -1
        if cut >= 0 and (row.group, THRESHOLD, position[row.lhs], cut) not in present:
            given = sample.columns[row.lhs][sample.group == row.group]
            answer = label(sample.categories[row.lhs][cut + bool((given == cut).any())])
            causes[free] = (
                f"nobody{place} has {row.lhs} = {answer}. Merge that category with its neighbour, "
                "or hold the threshold equal to another"
            )
        elif (
            row.op == "~~"
            and pair[0] >= 0
            and len(pair) == 2
            and {row.lhs, row.rhs}.isdisjoint(system.causes)
            and (row.group, COVARIANCE, *pair) not in present
        ):
            causes[free] = (
                f"{row.lhs} and {row.rhs} are never observed together{place}, or do not both vary "
                "when they are. Fix their covariance, or hold it equal to another"
            )
        else:
            informed.add(free)
    for free in sorted(causes.keys() - informed):
        name = parameters.names[free]
        raise EstimationError(f"{name} is not identified: {causes[free]}.", [name])
