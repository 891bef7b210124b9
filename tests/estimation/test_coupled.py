"""Two halves of the answers on grids of their own, against one grid and against brute force."""

from dataclasses import replace
from math import factorial

import engine_models as models
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ogive.estimation import likelihood as likelihood_module
from ogive.estimation import planning
from ogive.estimation.likelihood import Likelihood
from ogive.estimation.objective import refine_fully
from ogive.estimation.solve import solve
from ogive.estimation.structure import find_structure
from ogive.model.options import Options
from ogive.model.system import LinearSystem
from ogive.model.table import Model
from ogive.numerics.hermite import Expansion, degrees_within
from ogive.numerics.quadrature import product_rule


def parallel(link="probit", between=(0.4, 0.05, -0.03, 0.06), second=(0.8, 0.1, 0.15)):
    ys, zs = (tuple(f"{letter}{k}" for k in range(4)) for letter in "yz")
    rows = [*models.line(ys), *models.cuts(ys, (0.0, 0.9))]
    rows += [*models.line(zs, "j", "t", second), *models.cuts(zs, (0.0,))]
    pairs = [(a, b) for a in "is" for b in "jt"]
    rows += [models.free(a, "~~", b, value) for (a, b), value in zip(pairs, between, strict=True)]
    return Model(tuple(rows), categorical=ys + zs, latent=tuple("isjt"), link=link)


CASES = {
    "parallel": parallel(),
    "unrelated": parallel(between=(0.0, 0.0, 0.0, 0.0)),
    "three factors": models.factors(3),
    "five factors": models.factors(5),
}


def checked(model, sample, tolerance, monkeypatch, options=None):
    monkeypatch.setattr(likelihood_module, "TOLERANCE", tolerance)
    likelihood = Likelihood(model, sample, options or Options())
    refine_fully(likelihood, models.truth(model))
    return likelihood


@pytest.fixture
def always_coupled(monkeypatch):
    """Even where one grid would be cheaper, and with no lighter rule for the Hessian."""
    monkeypatch.setattr(planning.CoupledPart, "_excess", lambda *_: 0.0)
    monkeypatch.setattr(likelihood_module, "STAGED_WORK", np.inf)


@pytest.mark.parametrize("name", CASES)
def test_logs_match_brute_force(name, monkeypatch, always_coupled):
    model = CASES[name]
    sample = models.simulate(model, 60)
    likelihood = checked(model, sample, 1e-4, monkeypatch)
    assert "coupled" in likelihood.integration.rule
    logs = likelihood.row_logliks(models.truth(model))
    for k in range(0, 60, 20):
        assert logs[k] == pytest.approx(models.brute_force(model, sample, k)[0], abs=3e-4)


@pytest.mark.parametrize("name", CASES)
def test_derivatives_match_finite_differences(name, monkeypatch, always_coupled):
    model = CASES[name]
    sample = models.simulate(model, 100, seed=1)
    sample = replace(sample, weights=np.random.default_rng(0).uniform(0.5, 1.5, 100))
    likelihood, theta = checked(model, sample, 1e-5, monkeypatch), models.truth(model)
    basis = np.random.default_rng(2).normal(size=(len(theta), 3))
    here = likelihood.evaluate(theta, basis, 2)
    for k, step in enumerate(1e-4 * basis.T):
        up, down = (likelihood.evaluate(theta + sign * step, basis, 1) for sign in (1, -1))
        assert here.gradient[k] == pytest.approx((up.value - down.value) / 2e-4, rel=1e-4, abs=2e-3)
        slope = (up.gradient - down.gradient) / 2e-4
        np.testing.assert_allclose(here.hessian[k], slope, atol=1e-4 * np.abs(here.hessian).max())
    np.testing.assert_allclose(sample.weights @ likelihood.scores(theta, basis), here.gradient)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_identical_processes_are_one_process(link, monkeypatch, always_coupled):
    """Both canonical correlations are 1, so two dimensions hold the whole integral."""
    model = parallel(link, between=(0.8, 0.1, 0.1, 0.15))
    sample = models.simulate(model, 40)
    logs = checked(model, sample, 1e-4, monkeypatch).row_logliks(models.truth(model))
    for k in range(0, 40, 10):
        assert logs[k] == pytest.approx(models.brute_force(model, sample, k)[0], abs=1e-4)


@pytest.mark.parametrize("second", [(0.8, 0.1, 0.15), (0.8, 0.0, 0.0)])
def test_fits_equal_those_on_one_grid(second, monkeypatch):
    model = parallel(between=(0.5, 0.0, 0.1, 0.0), second=second)
    sample = models.simulate(model, 400, seed=3)
    coupled = solve(models.unstated(model), sample, Options())
    monkeypatch.setattr(planning, "CoupledPart", lambda setting, rows, one_grid: one_grid())
    single = solve(models.unstated(model), sample, Options())
    errors = [
        np.sqrt((each.basis @ np.linalg.solve(each.information, each.basis.T)).diagonal())
        for each in (coupled, single)
    ]
    assert coupled.value == pytest.approx(single.value, abs=0.005)
    assert np.abs((coupled.theta - single.theta) / errors[1]).max() < 0.02
    np.testing.assert_allclose(*errors, rtol=0.01)


def test_people_whose_halves_contradict_each_other_are_integrated_exactly(monkeypatch):
    names = tuple(f"{letter}{k}" for letter in "ab" for k in range(12))
    rows = [models.fixed(name[0], "=~", name, 1.5) for name in names]
    rows += [models.free(name, "|", "t1", 0.1 * int(name[1:]) - 0.5) for name in names]
    rows += [models.free(f, "~~", g, 1.0 if f == g else 0.9) for f, g in ("aa", "ab", "bb")]
    model = Model(tuple(rows), categorical=names, latent=("a", "b"), link="probit")
    sample = models.simulate(model, 2000, missing=0)
    for name in names:
        sample.columns[name][0] = name[0] == "a"
    logs = checked(model, sample, 0.004, monkeypatch).row_logliks(models.truth(model))
    assert logs[0] == pytest.approx(models.brute_force(model, sample, 0)[0], abs=0.004)


def test_stated_nodes_hold_on_every_axis(monkeypatch):
    model = parallel()
    likelihood = checked(
        model, models.simulate(model, 200), 0.004, monkeypatch, Options(min_nodes=15)
    )
    assert "coupled" in likelihood.integration.rule
    assert likelihood.integration.nodes >= 15**4


@pytest.mark.parametrize(
    ("model", "ranks"),
    [
        (models.factors(5), [2, 3]),
        (parallel(), [2, 2]),
        (models.growth(), []),
        (models.paired(), []),
        (models.second_order(), []),
    ],
)
def test_halves_follow_the_structure(model, ranks):
    halves = find_structure(LinearSystem(model), 0).halves
    assert [rank for _, rank in halves] == ranks
    if halves:
        outcomes = np.concatenate([each for each, _ in halves])
        assert sorted(outcomes) == list(range(len(model.categorical)))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.floats(-1, 1), min_size=2, max_size=2))
def test_the_series_of_an_exponential_and_of_its_derivatives(slopes):
    """exp(t'u - t't/2) has the coefficients t^k / sqrt(k!), and each derivative is t times it."""
    slopes, rule = np.array(slopes), product_rule((30, 30), np.inf)
    degrees = degrees_within(np.array([1.0, 2.0]), 6)
    expansion = Expansion(rule.nodes, degrees, 1)
    found = expansion.values @ np.exp(rule.nodes @ slopes - slopes @ slopes / 2 + rule.log_weights)
    exact = np.prod(slopes**degrees / np.sqrt(np.vectorize(factorial)(degrees)), 1)
    np.testing.assert_allclose(found[: len(degrees)], exact, atol=1e-12)
    np.testing.assert_allclose(expansion.derivative(found), np.outer(slopes, exact), atol=1e-12)
