"""Testing whether a fitted model needs some further rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ogive.analyses.result import Fit, estimate
from ogive.data.sample import Sample
from ogive.data.sampling import total_covariance
from ogive.errors import EstimationError
from ogive.estimation.likelihood import Likelihood
from ogive.inference.indices import chisq_p
from ogive.inference.wald import WaldTest, wald_test
from ogive.model.options import Options
from ogive.model.table import Model, Parameter
from ogive.numerics.arrays import FloatArray
from ogive.report.table import p_phrase

FEW_ADDED = 8
NUDGE = 0.1
"""How far latent responses are moved to measure a second derivative. Any size gives a score whose
mean is zero under the hypothesis."""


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
    model, sample = _with_rows(fit.model, rows, latent), fit.data("Checking the model")
    if columns:  # otherwise least squares reuses the sample's statistics
        sample = replace(sample, columns={**sample.columns, **columns})
    if fit.integration and fit.solution:
        return _score_test(fit, model, sample)
    larger = estimate(model, sample, check_options(fit), start=fit.start)
    added = [k for k, name in enumerate(larger.start) if name not in fit.start]
    if fit.options.estimator != "ML":
        return Finding("Wald", wald_of(larger, added), larger.theta[added])
    statistic = max(2 * (larger.value - fit.value), 0.0)
    test = WaldTest(statistic, len(added), chisq_p(statistic, len(added)))
    return Finding("likelihood-ratio", test, larger.theta[added])


def assess_pairs(fit: Fit, pairs: Sequence[tuple[str, str]]) -> Finding:
    """A score test of one covariance between the residuals of each pair of categorical outcomes.

    At zero, the likelihood's slope in a covariance is its mixed derivative in the two means
    (Price's theorem). So the integral stays that of the fitted model, under either link.
    """
    nudges = {name: f"nudge {name}" for pair in pairs for name in pair}
    rows = [
        row
        for name, nudge in nudges.items()
        for group in range(len(fit.model.groups))
        for row in (
            Parameter(nudge, "~1", "", group, value=0.0, label=nudge),
            Parameter(nudge, "=~", name, group, False, 1.0),
        )
    ]
    model = _with_rows(fit.model, rows, list(nudges.values()))
    assert fit.solution is not None
    likelihood, theta, added, others = _around(fit, model, sample := fit.data("Checking the model"))
    move, centre = dict(zip(nudges, NUDGE * added.T, strict=True)), likelihood.row_logliks(theta)
    score = sum(
        a * b * np.exp(likelihood.row_logliks(theta + a * move[one] + b * move[other]) - centre)
        for one, other in pairs
        for a, b in product((1, -1), repeat=2)
    ) / (4 * NUDGE**2)
    rest = likelihood.scores(theta, others)
    influence = np.linalg.solve(fit.solution.information, rest.T).T
    efficient = score - influence @ ((sample.row_weights * score) @ rest)
    gradient = np.atleast_1d(sample.row_weights @ efficient)
    # A person's own share in that regression makes the spread too small, and leaving it out makes
    # it as much too large.
    own = score * np.vecdot(influence, rest) * (1 if sample.weights is None else sample.weights)
    spread = _robust_spread(fit, (efficient + own / 2)[:, None], gradient)
    return Finding("score", wald_test(gradient, np.eye(1), spread), gradient / spread[0])


def check_options(fit: Fit) -> Options:
    """Without a stated number of nodes, which can cost the larger model thousands of times more."""
    return replace(fit.options, min_nodes=0, min_draws=0)


def wald_of(fit: Fit, positions: Sequence[int]) -> WaldTest:
    """The test that these free parameters are all zero."""
    chosen = np.eye(len(fit.theta))[list(positions)]
    return wald_test(chosen @ fit.theta, chosen, fit.covariance)


def _with_rows(model: Model, rows: Sequence[Parameter], latent: Sequence[str]) -> Model:
    return replace(model, parameters=(*model.parameters, *rows), latent=(*model.latent, *latent))


def _around(
    fit: Fit, model: Model, sample: Sample
) -> tuple[Likelihood, FloatArray, FloatArray, FloatArray]:
    """A larger model's likelihood, the fit's place in it, the added axes and the fit's basis."""
    assert fit.solution is not None
    likelihood = Likelihood(model, sample, check_options(fit))
    added = np.array([name not in fit.start for name in likelihood.system.parameters.names])
    axes = np.eye(len(added))
    theta = axes[:, ~added] @ fit.theta
    likelihood.refine_roughly(theta)
    return likelihood, theta, axes[:, added], axes[:, ~added] @ fit.solution.basis


def _curvature(
    likelihood: Likelihood, theta: FloatArray, basis: FloatArray, scores: FloatArray, count: int
) -> FloatArray:
    """The first `count` rows of the information. A few gradients cost less than a large Hessian."""
    if count > FEW_ADDED or not likelihood.costly_hessian:
        return -likelihood.evaluate(theta, basis, 2).hessian[:count]
    weights = likelihood.sample.row_weights
    steps = 0.05 / np.sqrt(weights @ scores[:, :count] ** 2 + 1e-100)
    ahead = [likelihood.evaluate(theta + move, basis, 1) for move in (basis[:, :count] * steps).T]
    return (weights @ scores - [each.gradient for each in ahead]) / steps[:, None]


def _score_test(fit: Fit, model: Model, sample: Sample) -> Finding:
    """From the added parameters' scores, less the part that the others can make up for."""
    assert fit.solution is not None
    likelihood, theta, added, others = _around(fit, model, sample)
    basis, count = np.hstack([added, others]), added.shape[1]
    scores = likelihood.scores(theta, basis)
    rows = _curvature(likelihood, theta, basis, scores, count)
    outer = (scores.T * sample.row_weights) @ scores
    own, across = rows[:, :count], rows[:, count:]
    information = np.block([[(own + own.T) / 2, across], [across.T, fit.solution.information]])
    # Far from the larger model's maximum the curvature can have the wrong sign.
    if not _is_definite(information):
        information = outer
    if not _is_definite(outer):
        raise EstimationError("The larger model is not identified.")
    made_up = np.linalg.solve(information[count:, count:], information[count:, :count])
    directions = np.vstack([np.eye(count), -made_up])
    efficient, curvature = scores @ directions, directions.T @ information @ directions
    gradient = sample.row_weights @ efficient
    spread = (
        _robust_spread(fit, efficient, gradient) if fit.options.estimator == "MLR" else curvature
    )
    test = wald_test(gradient, np.eye(count), spread)
    return Finding("score", test, np.linalg.solve(curvature, gradient).astype(float))


def _robust_spread(fit: Fit, scores: FloatArray, total: FloatArray) -> FloatArray:
    """Cluster totals vary about zero under the hypothesis, not about their own mean."""
    spread = total_covariance(scores, fit.data("Checking the model"))
    return spread + np.outer(total, total) / fit.facts.clusters if fit.facts.clusters else spread


def _is_definite(matrix: FloatArray) -> bool:
    scale = np.sqrt(np.abs(np.diag(matrix))) + 1e-150
    scaled = matrix / np.outer(scale, scale)
    return bool(np.isfinite(scaled).all() and np.linalg.eigvalsh(scaled)[0] > 1e-12)
