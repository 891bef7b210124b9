"""Testing whether a fitted model needs some further rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive.analyses.result import Fit, estimate
from ogive.data.sample import Sample
from ogive.data.sampling import total_covariance
from ogive.errors import EstimationError
from ogive.estimation.likelihood import Likelihood
from ogive.estimation.objective import Solution, refine_fully
from ogive.inference.indices import chisq_p
from ogive.inference.wald import WaldTest, wald_test
from ogive.model.options import Options
from ogive.model.table import Model, Parameter
from ogive.numerics.arrays import FloatArray
from ogive.report.table import p_phrase


class Finding(NamedTuple):
    kind: str
    test: WaldTest
    estimates: FloatArray
    """Of the added parameters. A score test gives the first step towards them."""

    def __str__(self) -> str:
        statistic, df, p = self.test
        return f"{self.kind} chi-square {statistic:.2f} on {df} df, {p_phrase(p)}"


def assess_rows(
    fit: Fit,
    rows: Sequence[Parameter],
    latent: Sequence[str] = (),
    columns: Mapping[str, FloatArray] | None = None,
) -> Finding:
    """Test that the free ones among `rows` are zero.

    A likelihood that needs integration gets a score test, which saves fitting the larger model.
    """
    model, sample = fit.model, fit.data("Checking the model")
    model = replace(model, parameters=(*model.parameters, *rows), latent=(*model.latent, *latent))
    if columns:  # otherwise least squares reuses the sample's statistics
        sample = replace(sample, columns={**sample.columns, **columns})
    if fit.integration and fit.solution:
        return _score_test(fit, fit.solution, model, sample)
    larger = estimate(model, sample, check_options(fit), start=fit.start)
    added = [k for k, name in enumerate(larger.start) if name not in fit.start]
    if fit.options.estimator != "ML":
        return Finding("Wald", wald_of(larger, added), larger.theta[added])
    statistic = max(2 * (larger.value - fit.value), 0.0)
    test = WaldTest(statistic, len(added), chisq_p(statistic, len(added)))
    return Finding("likelihood-ratio", test, larger.theta[added])


def check_options(fit: Fit) -> Options:
    """Without a stated number of nodes, which can cost the larger model thousands of times more."""
    return replace(fit.options, min_nodes=0, min_draws=0)


def wald_of(fit: Fit, positions: Sequence[int]) -> WaldTest:
    """The test that these free parameters are all zero."""
    chosen = np.eye(len(fit.theta))[list(positions)]
    return wald_test(chosen @ fit.theta, chosen, fit.covariance)


def _score_test(fit: Fit, solution: Solution, model: Model, sample: Sample) -> Finding:
    """From the added parameters' scores, less the part that the others can make up for."""
    likelihood = Likelihood(model, sample, check_options(fit))
    names = likelihood.system.parameters.names
    added = np.array([name not in fit.start for name in names])
    axes, count = np.eye(len(names)), int(added.sum())
    theta = axes[:, ~added] @ fit.theta
    basis = np.hstack([axes[:, added], axes[:, ~added] @ solution.basis])
    refine_fully(likelihood, theta)
    scores = likelihood.scores(theta, basis)
    outer = (scores.T * sample.row_weights) @ scores
    information = -likelihood.evaluate(theta, basis, 2).hessian
    information[count:, count:] = solution.information
    # Far from the larger model's maximum the curvature can have the wrong sign.
    if not _is_definite(information):
        information = outer
    if not _is_definite(outer):
        raise EstimationError("The larger model is not identified.")
    made_up = np.linalg.solve(information[count:, count:], information[count:, :count])
    directions = np.vstack([np.eye(count), -made_up])
    efficient, curvature = scores @ directions, directions.T @ information @ directions
    gradient = sample.row_weights @ efficient
    spread = total_covariance(efficient, sample) if fit.options.estimator == "MLR" else curvature
    if fit.facts.clusters:
        # Cluster totals vary about zero under the hypothesis, not about their own mean.
        spread = spread + np.outer(gradient, gradient) / fit.facts.clusters
    test = wald_test(gradient, np.eye(count), spread)
    return Finding("score", test, np.linalg.solve(curvature, gradient).astype(float))


def _is_definite(matrix: FloatArray) -> bool:
    scale = np.sqrt(np.abs(np.diag(matrix))) + 1e-150
    scaled = matrix / np.outer(scale, scale)
    return bool(np.isfinite(scaled).all() and np.linalg.eigvalsh(scaled)[0] > 1e-12)
