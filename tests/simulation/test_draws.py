"""Simulated data against closed forms, and against the likelihood's scores."""

import engine_models as models
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import ogive
from ogive.analyses.simulate_population import Population
from ogive.estimation.likelihood import Likelihood
from ogive.model.options import Options

N = 100_000
near = lambda expected, within=0.006: pytest.approx(expected, abs=within)  # noqa: E731


@pytest.mark.parametrize("model", [*models.one_of_each_kind(), models.second_order(3)])
def test_the_scores_at_the_true_values_have_mean_zero(model):
    given = (*model.covariates, *model.person_columns)
    laws = {name: (float(name[4:] or 0), 0.8) for name in given}
    truth = Population(model, Options(), laws=laws)
    likelihood = Likelihood(model, truth.draw(np.random.default_rng(1), 2500), Options())
    likelihood.refine(truth.theta)
    scores = likelihood.scores(truth.theta, np.eye(len(truth.theta)))
    statistic = scores.sum(0) @ np.linalg.solve(scores.T @ scores, scores.sum(0))
    assert stats.chi2.sf(statistic, len(truth.theta)) > 0.002


def test_the_papers_proportions(ordinal):
    shares = ogive.simulate(ordinal, N, seed=1).y1.value_counts(normalize=True).sort_index()
    assert shares.tolist() == near([0.491, 0.300, 0.119, 0.090])


def test_continuous_moments_and_true_factors(line):
    data = ogive.simulate(line, N, seed=1, latent=True)
    loadings = np.vander(np.arange(4), 2, increasing=True)
    implied = loadings @ [[1, 0.1], [0.1, 0.25]] @ loadings.T + 0.5 * np.eye(4)
    np.testing.assert_allclose(data.filter(like="y").cov(), implied, rtol=0.02)
    assert (data.y4 - data.true_i - 3 * data.true_s).var() == near(0.5, 0.01)


def test_variances_in_very_different_units():
    data = ogive.simulate("a*1e10; b*1e-10; a WITH b*.6; [a*0 b*0];", N, seed=1)
    np.testing.assert_allclose(data.cov(), [[1e10, 0.6], [0.6, 1e-10]], rtol=0.02)


@pytest.mark.parametrize(("scale", "total"), [("delta", 1.0), ("theta", 1.64)])
def test_parameterizations_and_residual_correlations(scale, total):
    text = "f BY a*.8 b*.8; f@1; a WITH b*.2; [a$1*0 b$1*0]; g BY c*.8; g@1; g WITH f@0; [c$1*1];"
    data = ogive.simulate(text, N, seed=2, parameterization=scale)
    assert data.c.mean() == near(special.ndtr(-1 / total**0.5))
    assert (data.a * data.b).mean() == near(0.25 + np.arcsin(0.84 / total) / (2 * np.pi))


def test_a_categorical_mediator_is_observed_under_ml_and_latent_under_least_squares():
    text = "u ON x*0; y ON u*2; [u$1*0 y*0]; y*1;"
    options = {"seed": 3, "covariates": {"x": 0.5}}
    for estimator, gap in (("ML", 2.0), ("WLSMV", 4 * (2 / np.pi) ** 0.5)):
        means = ogive.simulate(text, N, estimator=estimator, **options).groupby("u").y.mean()
        assert means[1] - means[0] == near(gap, 0.03)


def test_groups_have_their_own_values_and_shares():
    text = "y ON x*1; [y*0]; y*1; MODEL b: y ON x*-1; [y*3];"
    data = ogive.simulate(text, 30_000, seed=4, groups={"a": 2, "b": 1}, covariates={"x": (1, 2)})
    assert data.group.value_counts().tolist() == [20_000, 10_000]
    lines = [np.polyfit(each.x, each.y, 1) for _, each in data.groupby("group", observed=True)]
    np.testing.assert_allclose(lines, [[1, 0], [-1, 3]], atol=0.03)


def test_individual_times_from_a_table_of_people():
    people = pd.DataFrame({"t1": [0.0, 1.0], "t2": [2.0, np.nan]})
    text = "i s | y1 y2 AT t1 t2; [i*1 s*2]; i@0; s@0; i WITH s@0; y1-y2*1e-8;"
    data = ogive.simulate(text, 50, seed=1, covariates=people)
    np.testing.assert_allclose(data[["y1", "y2"]], 1 + 2 * data[["t1", "t2"]], atol=1e-3)


def test_dropout_is_for_good_and_follows_the_last_answer(ordinal):
    data = ogive.simulate(ordinal, N, seed=5, dropout=[0.1, 0.3], dropout_odds=2)
    gone = data.isna()
    assert not gone.y1.any() and (np.diff(gone.to_numpy(int)) >= 0).all()
    expected = special.expit(special.logit(0.1) + np.log(2) * (np.arange(4) - data.y1.mean()))
    assert gone.y2.groupby(data.y1).mean().tolist() == near(expected, 0.015)
    plain = ogive.simulate(ordinal, N, seed=5, dropout=[0.1, 0.3]).notna().mean()
    assert plain.tolist() == near([1, 0.9, 0.63, 0.441, 0.3087])


def test_planned_forms_and_chance(ordinal):
    gone = ogive.simulate(ordinal, 900, seed=6, planned=[["y2", "y3"], ["y4"], []]).isna()
    assert gone.sum().tolist() == [0, 300, 300, 300, 0] and not (gone.y2 & gone.y4).any()
    assert ogive.simulate(ordinal, N, seed=6, missing=0.2).isna().mean().tolist() == near([0.2] * 5)


def test_dif_moves_and_steepens_one_item_in_one_group():
    text = "f BY a*1 b*1; f@1; [a$1*.5 b$1*.5];"
    dif = {"a": {"by": "age>=12", "shift": 1.0, "slope": 2.0}}
    options = {"estimator": "ML", "link": "probit", "covariates": {"age": (12, 3)}}
    data = ogive.simulate(text, 2 * N, seed=7, dif=dif, **options)
    rates = data.groupby(data.age >= 12)[["a", "b"]].mean().to_numpy().ravel()
    assert rates.tolist() == near(special.ndtr([-0.5 / 2**0.5] * 2 + [0.5 / 5**0.5, -0.5 / 2**0.5]))


def test_values_can_be_named_as_mplus_names_them(line):
    ours = {"s ~1": 2, "s ~~ s": 3, "i ~~ s": 0.5}
    theirs = {"[S]": 2, "s": 3, "s WITH i": 0.5}
    drawn = [ogive.simulate(line, 5, seed=1, values=each) for each in (ours, theirs, {})]
    assert drawn[0].equals(drawn[1]) and not drawn[0].equals(drawn[2])


def test_a_seed_repeats_and_no_seed_does_not(line):
    assert ogive.simulate(line, 5, seed=1).equals(ogive.simulate(line, 5, seed=1))
    assert not ogive.simulate(line, 5).equals(ogive.simulate(line, 5))


def test_an_example_is_a_population():
    data = ogive.simulate("binary_logit", 30, seed=1, values={"i ~1": 40}, complete=True)
    assert len(data) == 30 and (data.Y1 == 1).all() and data.Y5.notna().all()


@pytest.mark.parametrize(
    ("more", "options", "message"),
    [
        ("i ON x;", {"covariates": {"x": 0.5}}, "no population value for i ~ x"),
        ("i ON x*1;", {}, "how x is distributed"),
        ("i WITH s*3;", {}, "covariances of i, s are impossible"),
        ("", {"values": {"s ~~ s": -1}}, "variance of s is negative"),
        ("", {"values": {"slope": 1}}, "no free parameter"),
        ("", {"dropout": 5}, "chances from 0"),
        ("", {"dropout_odds": 2}, "needs a rate"),
        ("", {"planned": ["y1"]}, "for each form"),
        ("", {"dif": {"y9": {"by": "x", "shift": 1}}}, "no outcome"),
        ("", {"dif": {"y1": {"by": "x", "shift": 1}}}, "not in covariates"),
        ("", {"drop_out": 0.1}, "Did you mean 'dropout'"),
        ("DEFINE: y1 = y1/2;", {}, "no data for DEFINE"),
        ("i (a); MODEL CONSTRAINT: a > 2;", {"values": {"a": 1}}, "break the model's constraints"),
    ],
)
def test_bad_populations_are_refused(line, more, options, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.simulate(line + more, 10, **options)
