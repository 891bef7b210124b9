"""A least-squares fit's sample statistics and residuals, laid out for OUTPUT."""

from collections.abc import Iterator

import numpy as np

from ogive.estimation.least_squares import LeastSquares
from ogive.estimation.polychoric import COEFFICIENT, THRESHOLD
from ogive.inference.estimated import Estimated
from ogive.inference.least_squares import covariance_matrix, residual_z, solved, statistic_labels
from ogive.numerics.arrays import FloatArray

Listing = tuple[str, tuple[str, ...], FloatArray]
"""A title, names, and a value for each name or for each two."""


def sample_statistics(fit: Estimated) -> list[Listing]:
    objective, _ = solved(fit)
    return list(_listings("Sample", objective, objective.statistics.values))


def residuals(fit: Estimated) -> list[Listing]:
    """Sample less model, and the same over its standard error."""
    objective, theta = solved(fit)
    left = objective.statistics.values - objective.implied(theta)
    return [
        *_listings("Residual", objective, left),
        *_listings("z of the residual", objective, residual_z(objective, theta)),
    ]


def _listings(what: str, objective: LeastSquares, values: FloatArray) -> Iterator[Listing]:
    model, index = objective.system.model, objective.statistics.index
    labels = np.array(statistic_labels(model, index))
    pairs = "correlations" if model.categorical else "covariances"
    pairs += " and covariances" if model.continuous and model.categorical else ""
    pairs += ", given the covariates" if model.covariates else ""
    own = (index.kind == THRESHOLD) | ((index.kind == COEFFICIENT) & (index.column == 0))
    lists = {"thresholds and means": own, "slopes": (index.kind == COEFFICIENT) & ~own}
    for group, name in enumerate(model.groups):
        place = f" ({name})" if len(model.groups) > 1 else ""
        for title, wanted in lists.items():
            if (chosen := wanted & (index.group == group)).any():
                yield f"{what} {title}{place}", tuple(labels[chosen].tolist()), values[chosen]
        matrix = covariance_matrix(model, index, values, group)
        yield f"{what} {pairs}{place}", model.outcomes, matrix
