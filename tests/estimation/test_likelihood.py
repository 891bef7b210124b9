"""The likelihood against brute force, and its derivatives against finite differences."""

from dataclasses import replace

import engine_models as models
import numpy as np
import pytest

from ogive.errors import InputError
from ogive.estimation import adaptive_rule
from ogive.estimation import likelihood as likelihood_module
from ogive.estimation.adaptive_part import AdaptivePart
from ogive.estimation.likelihood import Likelihood
from ogive.estimation.posterior import posterior, posterior_draws
from ogive.model.options import Options
from ogive.numerics import shared_grid
from ogive.numerics.arrays import identity

CASES = {
    "binary logit": models.growth(),
    "binary probit": models.growth("probit"),
    "ordinal logit": models.growth("logit", (0.0, 1.0, 1.8)),
    "ordinal probit": models.growth("probit", (0.0, 1.0, 1.8)),
    "large variance": models.growth("logit", spread=(20.0, 1.0, 1.5)),
    "own times": models.growth("probit", (0.0, 1.0), own_times=True),
    "conditional": models.conditional(),
    "direct effect": models.direct_effect(),
    "items": models.items(),
    "many items": models.items(count=40),
    "moderated": models.moderated(),
    "continuous": models.continuous(),
    "continuous own times": models.continuous(own_times=True),
    "binary distal": models.binary_distal(),
    "mediated": models.mediated(),
    "second order": models.second_order(),
    "paired": models.paired(),
    "three factors": models.factors(3),
}


def exact(model, sample, tolerance=1e-5, monkeypatch=None):
    monkeypatch.setattr(likelihood_module, "TOLERANCE", tolerance)
    likelihood = Likelihood(model, sample, Options())
    likelihood.refine(models.truth(model))
    return likelihood


@pytest.mark.parametrize("name", CASES)
def test_log_likelihood_matches_brute_force(name, monkeypatch):
    model = CASES[name]
    sample = models.simulate(model, 150)
    logs = exact(model, sample, 1e-4, monkeypatch).row_logliks(models.truth(model))
    for k in range(0, 150, 25):
        assert logs[k] == pytest.approx(models.brute_force(model, sample, k)[0], abs=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_derivatives_match_finite_differences(name, monkeypatch):
    model = CASES[name]
    sample = models.simulate(model, 100, seed=1)
    sample = replace(sample, weights=np.random.default_rng(0).uniform(0.5, 1.5, 100))
    likelihood, theta = exact(model, sample, monkeypatch=monkeypatch), models.truth(model)
    basis = np.random.default_rng(2).normal(size=(len(theta), 3))
    here = likelihood.evaluate(theta, basis, 2)
    for k, step in enumerate(1e-4 * basis.T):
        up, down = (likelihood.evaluate(theta + sign * step, basis, 1) for sign in (1, -1))
        assert here.gradient[k] == pytest.approx((up.value - down.value) / 2e-4, rel=1e-4, abs=2e-3)
        slope = (up.gradient - down.gradient) / 2e-4
        np.testing.assert_allclose(here.hessian[k], slope, atol=1e-4 * np.abs(here.hessian).max())
    scores = likelihood.scores(theta, basis)
    np.testing.assert_allclose(sample.weights @ scores, here.gradient, rtol=1e-8)
    up, down = (likelihood.row_logliks(theta + sign * 1e-4 * basis[:, 0]) for sign in (1, -1))
    np.testing.assert_allclose(scores[:, 0], (up - down) / 2e-4, atol=1e-3)


@pytest.mark.parametrize("own_times", [False, True])
def test_gradient_at_a_singular_covariance_is_the_one_sided_slope(own_times, monkeypatch):
    model = models.growth("probit", (0.0, 1.0), spread=(1.0, 0.3, 0.09), own_times=own_times)
    sample = models.simulate(model, 200)
    likelihood, theta = exact(model, sample, monkeypatch=monkeypatch), models.truth(model)
    inward = np.eye(len(theta))[:, [4]]
    here = likelihood.evaluate(theta, inward, 2)
    further = likelihood.evaluate(theta + 1e-3 * inward[:, 0], inward, 1)
    mean_slope = (here.gradient[0] + further.gradient[0]) / 2
    assert (further.value - here.value) / 1e-3 == pytest.approx(mean_slope, rel=2e-3)
    assert (further.gradient - here.gradient) / 1e-3 == pytest.approx(here.hessian[0], rel=0.02)


@pytest.mark.parametrize("name", ["ordinal probit", "conditional", "items", "three factors"])
def test_shared_grid_equals_adaptive_nodes(name, monkeypatch):
    model = CASES[name]
    sample, theta = models.simulate(model, 300), models.truth(model)
    basis = np.eye(len(theta))
    fast = exact(model, sample, monkeypatch=monkeypatch)
    assert "shared grid" in fast.integration.rule
    monkeypatch.setattr(likelihood_module, "plan", AdaptivePart)
    general = exact(model, sample, monkeypatch=monkeypatch)
    assert general.integration.rule == "adaptive Gauss-Hermite quadrature"
    for ours, theirs in zip(
        fast.evaluate(theta, basis, 2), general.evaluate(theta, basis, 2), strict=True
    ):
        np.testing.assert_allclose(
            ours, theirs, atol=1e-4 * max(1, np.abs(theirs).max() * np.ndim(ours))
        )


def test_nested_blocks_equal_the_general_path(monkeypatch):
    model = models.second_order(link="logit")
    sample, theta = models.simulate(model, 30), models.truth(model)
    nested = exact(model, sample, monkeypatch=monkeypatch)
    assert nested.integration.dimensions == 3
    find = likelihood_module.find_structure

    def flat(system, group):
        found = find(system, group)
        everything = np.arange(len(model.categorical))[None]
        return replace(found, shared=system.causes, dimensions=4, specific=(), blocks=everything)

    monkeypatch.setattr(likelihood_module, "find_structure", flat)
    general = exact(model, sample, monkeypatch=monkeypatch)
    assert general.integration.dimensions == 4
    assert nested.row_logliks(theta).sum() == pytest.approx(
        general.row_logliks(theta).sum(), abs=1e-4
    )


def test_quasi_monte_carlo_is_seeded_and_reports_its_error():
    model = models.factors(9)
    sample, theta = models.simulate(model, 6), models.truth(model)
    runs = [Likelihood(model, sample, Options(seed=seed)) for seed in (0, 0, 1)]
    for run in runs:
        run.refine(theta)
    first, again, other = (run.row_logliks(theta) for run in runs)
    assert "quasi-Monte Carlo" in runs[0].integration.rule
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert abs(first.sum() - other.sum()) < 5 * runs[0].integration.error
    assert first[0] == pytest.approx(models.brute_force(model, sample, 0)[0], abs=5e-3)


def test_quasi_monte_carlo_errors_are_as_large_as_reported(monkeypatch):
    model = models.factors(3, "logit")
    sample, theta = models.simulate(model, 120), 2 * models.truth(model)
    dense = Likelihood(model, sample, Options(min_nodes=25))
    dense.refine(theta)
    monkeypatch.setattr(likelihood_module, "plan", AdaptivePart)
    monkeypatch.setattr(adaptive_rule, "MOST_NODES", 1)
    monkeypatch.setattr(adaptive_rule, "DRAWS", (256, 256, 256))
    scores, exact_logs = [], dense.row_logliks(theta)
    for seed in range(8):
        run = Likelihood(model, sample, Options(seed=seed))
        run.refine(theta)
        miss = (run.row_logliks(theta) - exact_logs).sum()
        scores.append(miss / run.integration.error)
    assert 0.3 < np.sqrt(np.mean(np.square(scores))) < 1.6


@pytest.mark.parametrize("own_times", [False, True])
def test_stated_nodes_are_a_lower_limit(own_times):
    model = models.growth(own_times=own_times)
    sample, theta = models.simulate(model, 80), models.truth(model)
    runs = [Likelihood(model, sample, Options(min_nodes=nodes)) for nodes in (0, 2, 40)]
    for run in runs:
        run.refine(theta)
    assert runs[2].integration.nodes >= 1600
    totals = [run.row_logliks(theta).sum() for run in runs]
    assert totals == pytest.approx([totals[2]] * 3, abs=0.005)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"link": "logit"}, "under the logit link"),
        (
            {"parameters": (*models.paired().parameters, models.free("y0", "~~", "y1", 0.1))},
            "another",
        ),
    ],
)
def test_residual_patterns_that_cannot_be_integrated_point_to_least_squares(change, words):
    sample = models.simulate(models.paired(), 20)
    with pytest.raises(InputError, match=f"{words}.*WLSMV"):
        Likelihood(replace(models.paired(), **change), sample, Options())


@pytest.mark.parametrize(
    "name",
    ["ordinal logit", "own times", "conditional", "moderated", "continuous", "binary distal"],
)
def test_posterior_means_match_brute_force(name):
    model = CASES[name]
    sample = models.simulate(model, 40)
    means, _ = posterior(model, sample, models.truth(model))
    for k in range(0, 40, 4):
        np.testing.assert_allclose(means[k], models.brute_force(model, sample, k)[1], atol=1e-3)


@pytest.mark.parametrize("name", ["conditional", "second order", "paired"])
def test_posterior_draws_have_the_posterior_moments(name):
    model = CASES[name]
    theta = models.truth(model)
    sample = models.simulate(model, 3).take(np.repeat(np.arange(3), 1500))
    means, covariances = posterior(model, sample, theta)
    draws = posterior_draws(model, sample, theta, 1, np.random.default_rng(0))[0]
    for own, mean, covariance in zip(
        np.split(draws, 3), means[::1500], covariances[::1500], strict=True
    ):
        spread = np.sqrt(covariance.diagonal())
        np.testing.assert_allclose((own.mean(0) - mean) / spread, 0, atol=0.1)
        np.testing.assert_allclose(
            (np.cov(own.T) - covariance) / np.outer(spread, spread), 0, atol=0.13
        )


def test_posterior_variances_and_means_add_up_to_the_prior():
    model = models.second_order()
    sample = models.simulate(model, 3000)
    means, covariances = posterior(model, sample, models.truth(model))
    prior = models.person_system(model, {})[1][:6, :6]
    np.testing.assert_allclose(np.cov(means.T) + covariances.mean(0), prior, rtol=0.08, atol=0.02)


def test_map_scores_maximise_the_posterior():
    model = models.items(thresholds=(0.2,))
    sample = models.simulate(model, 5, missing=0)
    modes, _ = posterior(model, sample, models.truth(model), "map")
    slopes, cuts = models.truth(model).reshape(-1, 2).T
    chances = 1 / (1 + np.exp(cuts - modes * slopes))
    np.testing.assert_allclose(
        (sample.matrix(model.categorical) - chances) @ slopes, modes[:, 0], atol=1e-8
    )


@pytest.mark.parametrize("name", ["items", "ordinal logit", "paired"])
@pytest.mark.parametrize("missing", [0, 0.4])
@pytest.mark.parametrize(
    "limits",
    [
        {"CHUNK": 1},
        {"FEW_CONTRASTS": 0, "FEW_VISITORS": 0},
        {"FEW_CONTRASTS": 0},
        {"CHUNK": 1, "MANY_ROWS": 0},
    ],
    ids=["summed pairs", "crowded nodes", "scattered visits", "near nodes only"],
)
def test_every_way_to_the_hessian_on_a_grid_agrees(name, missing, limits, monkeypatch):
    model = CASES[name]
    sample, theta = models.simulate(model, 900, missing=missing), models.truth(model)
    likelihood, basis = Likelihood(model, sample, Options()), np.eye(len(theta))
    usual = likelihood.evaluate(theta, basis, 2).hessian
    for limit, value in limits.items():
        monkeypatch.setattr(shared_grid, limit, value)
    other = likelihood.evaluate(theta, basis, 2).hessian
    np.testing.assert_allclose(other, usual, atol=1e-4 * np.abs(usual).max())


def test_derivatives_after_the_metric_are_those_along_the_basis():
    model = CASES["items"]
    sample, theta = models.simulate(model, 300), models.truth(model)
    basis = np.eye(len(theta)) + 0.1 * np.random.default_rng(0).normal(size=(len(theta),) * 2)
    direct = Likelihood(model, sample, Options()).evaluate(theta, basis, 2)
    measured = Likelihood(model, sample, Options())
    measured.metric(theta, identity(len(theta)))
    for one, other in zip(measured.evaluate(theta, basis, 2), direct, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-8)
