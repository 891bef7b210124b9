"""Standard errors as if no bound held, which give a variance at zero its interval."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from ogive.data.sample import Sample
from ogive.data.sampling import total_covariance
from ogive.estimation.objective import Solution
from ogive.estimation.optimiser import whitened_basis
from ogive.inference import least_squares
from ogive.model.options import Options
from ogive.numerics.arrays import FloatArray
from ogive.numerics.threads import serial_blas


def unbounded_errors(solution: Solution, sample: Sample, options: Options) -> FloatArray | None:
    """Of the free parameters, or None if the model would then not be identified.

    Across a bound the curvature of a likelihood can have either sign, so the scores stand in.
    """
    try:
        with serial_blas(), np.errstate(all="ignore"):
            variances = _covariance(solution, sample, options).diagonal()
    except np.linalg.LinAlgError:
        return None
    return np.sqrt(variances) if (variances >= 0).all() else None


def _covariance(solution: Solution, sample: Sample, options: Options) -> FloatArray:
    objective, theta = solution.objective, solution.theta
    basis = whitened_basis(objective, theta, objective.people)
    basis = basis @ least_squares.open_directions(objective.system.parameters, theta, basis)
    if options.least_squares:
        return least_squares.covariance(replace(solution, basis=basis, bounds=()), sample, options)
    scores = cast(Any, objective).scores(theta, basis)
    root = np.linalg.cholesky((scores.T * sample.row_weights) @ scores)
    influence = np.linalg.solve(root.T, np.linalg.solve(root, scores.T)).T
    return basis @ total_covariance(influence, sample) @ basis.T
