"""Standard errors, tests and residuals of a least-squares fit.

All of it is algebra on whitened statistics, whose weight matrix is the identity. The tests are
Satorra and Bentler's (1994) scaled one, and Asparouhov and Muthén's (2010) scaled and shifted one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from ogive.data.sample import Sample
from ogive.errors import EstimationError, InputError, listing
from ogive.estimation.ending import NOT_IDENTIFIED
from ogive.estimation.least_squares import LeastSquares
from ogive.estimation.objective import Solution
from ogive.estimation.polychoric import COEFFICIENT, COVARIANCE, THRESHOLD, Index
from ogive.inference.estimated import Estimated
from ogive.inference.identification import idle_parameters
from ogive.inference.indices import Measures, chisq_measures, srmr
from ogive.model.options import Options
from ogive.model.parameters import ParameterMap
from ogive.model.table import Model
from ogive.numerics import jet
from ogive.numerics.arrays import FloatArray, IntArray


class Test(NamedTuple):
    statistic: float
    df: int
    scaling: float


@dataclass(frozen=True, eq=False)
class DifferenceBasis:
    """What a difference test needs from a fit. It holds nobody's data."""

    labels: tuple[str, ...]
    statistics: FloatArray
    variances: FloatArray
    root_weights: FloatArray
    places: IntArray
    derivatives: FloatArray
    """The statistics' Jacobian, as its entries at the flat `places` where it is not zero."""
    gradient_covariance: FloatArray

    @property
    def jacobian(self) -> FloatArray:
        jacobian = np.zeros((len(self.labels), len(self.gradient_covariance)))
        jacobian.flat[self.places] = self.derivatives
        return jacobian


def covariance(solution: Solution, sample: Sample, options: Options) -> FloatArray:
    """The sandwich covariance of the free parameters."""
    objective = cast(LeastSquares, solution.objective)
    if any(bound.kind != "turning" for bound in solution.bounds):
        _check_identified(objective, solution.theta)
    axes, triangle = np.linalg.qr(
        objective.whiten(objective.jacobian(solution.theta, solution.basis))
    )
    spread = np.linalg.solve(triangle.T, solution.basis.T).T
    return spread @ (axes.T @ whitened_covariance(objective) @ axes) @ spread.T


def _check_identified(objective: LeastSquares, theta: FloatArray) -> None:
    """A level ridge can end at a bound, which then looks like a unique solution."""
    jacobian = objective.whiten(objective.jacobian(theta, np.eye(len(theta))))
    if idle := idle_parameters(jacobian, objective.system.parameters, theta):
        raise EstimationError(NOT_IDENTIFIED.format(listing(idle)), idle)


def measures(fit: Estimated) -> Measures:
    return solution_measures(*solved(fit))


def solution_measures(objective: LeastSquares, theta: FloatArray) -> Measures:
    """The estimator's chi-square test and the indices that follow from it."""
    statistics, spread = objective.statistics, whitened_covariance(objective)
    implied = objective.implied(theta)
    residuals, axes = objective.whiten(statistics.values - implied), _model_axes(objective, theta)
    moved = spread @ axes
    inside = axes.T @ moved
    test = corrected_test(
        objective.estimator,
        float(residuals @ residuals),
        len(residuals) - axes.shape[1],
        np.trace(spread) - np.trace(inside),
        np.vdot(spread, spread) - 2 * np.vdot(moved, moved) + np.vdot(inside, inside),
    )
    sizes = statistics.sizes
    baseline = _baseline(objective, spread)[:2]
    found = chisq_measures(test.statistic, test.df, sizes.sum(), len(sizes), baseline)
    if objective.estimator != "WLS":
        found["chisq_scaling"] = test.scaling
    return found | {"srmr": srmr(list(_srmr_terms(objective, implied)), sizes.tolist())}


def corrected_test(estimator: str, raw: float, df: int, trace: float, square: float) -> Test:
    """`raw` is distributed as a weighted sum of chi-squares. Its weights sum to `trace`, and
    their squares to `square`."""
    if estimator == "WLS" or df <= 0 or min(trace, square) <= 0:
        return Test(float(raw), df, 1.0)
    scaling = float(trace / df if estimator == "WLSM" else np.sqrt(square / df))
    return Test(float((raw - trace) / scaling + df), df, scaling)


def residual_z(objective: LeastSquares, theta: FloatArray) -> FloatArray:
    """Each residual over its standard error, or NaN where the model fits it exactly."""
    statistics = objective.statistics
    jacobian = objective.jacobian(theta, open_directions(objective.system.parameters, theta))
    # The implied statistics move with the sample's by `back @ axes.T @ whitening`.
    axes = _span(objective.whiten(jacobian))
    back = jacobian @ np.linalg.pinv(axes.T @ objective.whiten(jacobian), 1e-13)
    shared = axes.T @ objective.whiten(statistics.covariance)
    inside = axes.T @ objective.whiten(shared.T)
    total = np.diag(statistics.covariance)
    variances = total + ((back @ inside - 2 * shared.T) * back).sum(1)
    errors = np.sqrt(np.where(variances > 1e-7 * total, variances, np.nan))
    return (statistics.values - objective.implied(theta)) / errors


def difference_basis(fit: Estimated) -> DifferenceBasis:
    objective, theta = solved(fit)
    statistics = objective.statistics
    jacobian = objective.jacobian(theta, open_directions(fit.system.parameters, theta))
    whitened, places = objective.whiten(jacobian), np.flatnonzero(jacobian)
    return DifferenceBasis(
        _identities(fit.model, statistics.index),
        statistics.values,
        np.diag(statistics.covariance).copy(),
        objective.whiten(np.ones(len(jacobian))),
        places,
        jacobian.flat[places],
        whitened.T @ whitened_covariance(objective) @ whitened,
    )


def difference_test(
    small: Estimated, large: Estimated, small_basis: DifferenceBasis, large_basis: DifferenceBasis
) -> tuple[float, int]:
    """The corrected test of `small` within `large` (Satorra, 2000), as Mplus's DIFFTEST has it."""
    estimator = small.options.estimator
    if large.options.estimator != estimator:
        raise InputError(
            f"One fit is by {estimator} and the other by {large.options.estimator}. Fit both "
            "with one estimator."
        )
    order = _alignment(small_basis, large_basis)
    raw, df = 2 * (large.value - small.value), large.n_parameters - small.n_parameters
    if df <= 0 or raw < -1e-4:
        why = "has no more parameters" if df <= 0 else "fits worse"
        raise InputError(
            f"The models are not nested: the one that should be more general {why}. The other "
            "must be the same model with restrictions added."
        )
    if estimator == "WLS":
        return max(raw, 0.0), df
    jacobian = large_basis.jacobian
    embedding = np.linalg.lstsq(jacobian, small_basis.jacobian[order], rcond=1e-11)[0]
    _, lengths, turn = np.linalg.svd(jacobian * large_basis.root_weights[:, None], False)
    kept = lengths > 1e-11 * lengths[0]
    lengths, turn = lengths[kept, None], turn[kept]
    # The directions that the restrictions close, in coordinates where the information is 1.
    closed = np.linalg.svd(lengths * turn @ embedding)[0][:, -df:].T @ (turn / lengths)
    spread = closed @ large_basis.gradient_covariance @ closed.T
    test = corrected_test(estimator, max(raw, 0.0), df, np.trace(spread), np.vdot(spread, spread))
    return test.statistic, df


def solved(fit: Estimated) -> tuple[LeastSquares, FloatArray]:
    if fit.solution is not None:
        return cast(LeastSquares, fit.solution.objective), fit.theta
    return LeastSquares(fit.model, fit.data("This result"), fit.options), fit.theta


def whitened_covariance(objective: LeastSquares) -> FloatArray:
    return objective.whiten(objective.whiten(objective.statistics.covariance).T)


def open_directions(
    parameters: ParameterMap, theta: FloatArray, basis: FloatArray | None = None
) -> FloatArray:
    """The directions that equality constraints leave open, whatever bounds hold.

    With a square `basis`, they are in its coordinates.
    """
    if not parameters.equalities:
        return np.eye(len(theta))
    lookup = parameters.lookup(jet.variable(theta, basis))
    normals = np.array([jet.tangent(lookup(each), len(theta)) for each in parameters.equalities])
    normals = _span(normals.T)
    return np.linalg.qr(normals, "complete")[0][:, normals.shape[1] :]


def _span(matrix: FloatArray) -> FloatArray:
    """Orthonormal columns with the same span."""
    unit = matrix / np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)
    axes, lengths, _ = np.linalg.svd(unit, full_matrices=False)
    return axes[:, lengths > 1e-10]


def _model_axes(objective: LeastSquares, theta: FloatArray) -> FloatArray:
    directions = open_directions(objective.system.parameters, theta)
    return np.linalg.qr(objective.whiten(objective.jacobian(theta, directions)))[0]


def _baseline(objective: LeastSquares, spread: FloatArray) -> Test:
    """The model in which the outcomes are unrelated to each other and to the covariates."""
    statistics, index = objective.statistics, objective.statistics.index
    zero = (index.kind == COEFFICIENT) & (index.column > 0)
    zero |= (index.kind == COVARIANCE) & (index.column != index.outcome)
    values, block = statistics.values[zero], np.ix_(zero, zero)
    if objective.estimator == "WLS":
        raw = values @ np.linalg.solve(statistics.covariance[block], values)
    else:
        raw = (objective.whiten(statistics.values)[zero] ** 2).sum()
    spread = spread[block]
    return corrected_test(
        objective.estimator, raw, len(values), np.trace(spread), np.vdot(spread, spread)
    )


def _srmr_terms(objective: LeastSquares, implied: FloatArray) -> Iterator[FloatArray]:
    """Each group's standardised residual covariances, with those of the diagonal."""
    model, statistics = objective.system.model, objective.statistics
    for group in range(len(model.groups)):
        sample = covariance_matrix(model, statistics.index, statistics.values, group)
        left = covariance_matrix(model, statistics.index, statistics.values - implied, group)
        known = np.diag(left).copy()
        np.fill_diagonal(left, np.nan_to_num(known))
        scale = np.sqrt(np.nan_to_num(np.diag(sample), nan=1.0))
        terms = (left / np.outer(scale, scale))[np.triu_indices(len(left))]
        yield terms[~np.isnan(terms)]


def covariance_matrix(model: Model, index: Index, values: FloatArray, group: int) -> FloatArray:
    """The values that belong to one group's covariances, with NaN where there is no statistic."""
    matrix = np.full((len(model.outcomes),) * 2, np.nan)
    chosen = (index.group == group) & (index.kind == COVARIANCE)
    rows, columns = index.outcome[chosen], index.column[chosen]
    matrix[rows, columns] = matrix[columns, rows] = values[chosen]
    return matrix


def statistic_labels(model: Model, index: Index) -> list[str]:
    labels = []
    for kind, outcome, column in zip(*(each.tolist() for each in index[1:4]), strict=True):
        name = model.outcomes[outcome]
        if kind == THRESHOLD:
            labels.append(f"{name} | t{column + 1}")
        elif kind == COEFFICIENT:
            labels.append(f"{name} ~ {model.covariates[column - 1]}" if column else f"{name} ~1")
        else:
            labels.append(" ~~ ".join(sorted((name, model.outcomes[column]), key=str.lower)))
    return labels


def _identities(model: Model, index: Index) -> tuple[str, ...]:
    groups = [model.groups[group] for group in index.group]
    return tuple(
        f"{g}: {label}" for g, label in zip(groups, statistic_labels(model, index), strict=True)
    )


def _alignment(small: DifferenceBasis, large: DifferenceBasis) -> IntArray:
    """Where each of `large`'s statistics is among `small`'s, which must be the same ones."""
    own, other = small.labels, large.labels
    if set(own) != set(other):
        own, other = (tuple(label.lower() for label in each) for each in (own, other))
    for label in sorted(set(own) ^ set(other)):
        raise InputError(
            f"Only one of the fits has the statistic '{label}'. A difference test needs the same "
            "outcomes, covariates and groups in both, under the same names. Keep a covariate in "
            "the smaller model with its effects fixed at 0, or test them with fit.wald(); keep "
            "the groups, with their parameters held equal."
        )
    position = {label: k for k, label in enumerate(own)}
    order = np.array([position[label] for label in other], np.intp)
    same = np.allclose(small.statistics[order], large.statistics, rtol=1e-5, atol=1e-6)
    if not same or not np.allclose(small.variances[order], large.variances, rtol=1e-3, atol=0):
        raise InputError(
            "The two fits have different sample statistics. A difference test needs the same "
            "people, coding, weights and clusters in both."
        )
    return order
