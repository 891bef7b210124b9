"""Least squares, correlated residuals, and growth fitted to items."""

import re

import numpy as np
import pandas as pd
import pytest
from growth.panels import estimate, factor_moments, normal_grid
from scipy.special import expit

import ogive

YS, ZS = ["y1", "y2", "y3", "y4"], ["z1", "z2", "z3", "z4"]
ITEMS = ["a", "b", "c", "e"]


def couples(people, same_wave=0.0, adjacent=0.0, last_sd=1.0):
    rng = np.random.default_rng(3)
    factors = rng.multivariate_normal([0.3, 0.0], [[1, 0.4], [0.4, 1]], people)
    lags = np.abs(np.subtract.outer(range(4), range(4)))
    within = np.eye(4) + adjacent * (lags == 1)
    residual = np.block([[within, same_wave * np.eye(4)], [same_wave * np.eye(4), within]])
    noise = rng.multivariate_normal(np.zeros(8), residual, people) * np.tile([1, 1, 1, last_sd], 2)
    star = np.repeat(factors, 4, 1) - 0.2 * np.tile(range(4), 2) + noise
    return pd.DataFrame(np.searchsorted([0, 1], star), columns=YS + ZS)


def test_least_squares_is_on_the_scale_of_ml_probit():
    data = couples(3000)
    ml = ogive.growth(data, YS, link="probit", random="i")
    wls = ogive.growth(data, YS, estimator="WLSMV", random="i")
    assert (wls.model.link, wls.model.parameterization) == ("probit", "theta")
    assert wls.start == pytest.approx(ml.start, abs=0.03)


def test_least_squares_recovers_residual_correlations_and_variances():
    both = {"y": YS, "z": ZS}
    options = {"estimator": "WLSMV", "random": "i"}
    kinds = {"same-wave": "equal", "adjacent": "free"}
    fit = ogive.growth(couples(6000, 0.4, 0.25), both, residual_correlations=kinds, **options)
    assert estimate(fit, "y1 ~~ z1") == estimate(fit, "y4 ~~ z4") == pytest.approx(0.4, abs=0.04)
    lags = [estimate(fit, name) for name in ("y1 ~~ y2", "y3 ~~ y4", "z2 ~~ z3")]
    assert lags == pytest.approx([0.25] * 3, abs=0.08)
    assert len(set(lags)) == 3
    freed = ogive.growth(couples(6000, last_sd=1.5), YS, residual_variances="free", **options)
    assert [estimate(freed, f"{y} ~~ {y}") for y in YS] == pytest.approx([1, 1, 1, 2.25], rel=0.2)


def test_ml_finds_and_fits_a_same_wave_correlation():
    data, options = couples(400, 0.5), {"link": "probit", "random": "i"}
    plain = ogive.growth(data, {"y": YS, "z": ZS}, **options)
    fit = ogive.growth(data, {"y": YS, "z": ZS}, residual_correlations="same-wave", **options)
    assert estimate(fit, "y2 ~~ z2") == pytest.approx(0.5, abs=0.1)
    text = " ".join(plain.summary().split())
    assert "The model needs a same-wave residual correlation between y and z" in text[:300]
    statistic = float(re.search(r"chi-square (\S+) on 1 df", text)[1])
    assert statistic == pytest.approx(2 * (fit.loglik - plain.loglik), rel=0.25)
    assert "same-wave residual correlation between" not in " ".join(fit.summary().split())


@pytest.mark.parametrize("design", [{}, {"group": "arm"}, {"covariates": "x"}])
def test_the_same_wave_test_is_near_the_likelihood_ratio_under_either_link(design):
    data = couples(600, 0.2).assign(arm=np.arange(600) % 2, x=np.arange(600) % 13 / 13)
    both, options = {"y": YS, "z": ZS}, {"random": "i", **design}
    text = {}
    for link in ("logit", "probit"):
        plain = ogive.growth(data, both, link=link, **options)
        text[link] = " ".join(plain.summary().split())
    larger = ogive.growth(data, both, link="probit", residual_correlations="same-wave", **options)
    assert "It needs the probit link" in text["logit"] and "It needs" not in text["probit"]
    for each in text.values():
        statistic = float(re.search(r"positive; score chi-square (\S+) on 1 df", each)[1])
        assert statistic == pytest.approx(2 * (larger.loglik - plain.loglik), rel=0.2)


def item_panel(people=250):
    rng = np.random.default_rng(4)
    who, time = np.repeat(np.arange(people), 3), np.tile([0.0, 1, 2], people)
    trait = rng.normal(0, 0.8, people)[who] + 0.3 * (time - 1) + rng.normal(0, 0.55, len(who))
    star = trait[:, None] * [1.2, 1.6, 2.0, 1.4] + rng.logistic(size=(len(who), 4))
    answers = (star > [-0.5, 0, 0.5, 0]).astype(int)
    answers[:, 3] += star[:, 3] > 1.2
    return pd.DataFrame(answers, columns=ITEMS).assign(id=who, t=time)


@pytest.fixture(scope="module")
def item_fit():
    return ogive.growth(item_panel(), items=ITEMS, id="id", time="t", center=1, random="i")


def test_item_level_likelihood_is_a_nested_integral(item_fit):
    fit, data = item_fit, item_panel()
    slopes, covariance = factor_moments(fit, ["i", "s"], [])
    levels, level_weights = normal_grid(covariance[:1, :1])
    shocks, shock_weights = normal_grid(np.array([[estimate(fit, "trait[1] ~~ trait[1]")]]))
    trait = (slopes[0] + slopes[1] * (data.t.to_numpy() - 1))[:, None, None] + levels + shocks.T
    chance = np.ones(trait.shape)
    for item in ITEMS:
        inner = [estimate(fit, f"{item}[2] | t{k + 1}") for k in range(data[item].max())]
        cuts, codes = np.array([-np.inf, *inner, np.inf])[:, None, None], data[item].to_numpy()
        star = estimate(fit, f"trait[0] =~ {item}[0]") * trait
        chance *= expit(cuts[codes + 1] - star) - expit(cuts[codes] - star)
    by_person = (chance @ shock_weights).reshape(-1, 3, len(levels)).prod(1) @ level_weights
    assert fit.loglik == pytest.approx(np.log(by_person).sum(), abs=0.01)
    assert fit.n_parameters == 4 + 5 + 4 - 2


def test_item_level_estimates_are_on_the_pooled_standard_metric(item_fit):
    slope = estimate(item_fit, "s ~1")
    variance = estimate(item_fit, "i ~~ i") + estimate(item_fit, "trait[0] ~~ trait[0]")
    assert estimate(item_fit, "i ~1") == pytest.approx(0, abs=0.02)
    assert variance + slope**2 * 2 / 3 == pytest.approx(1, abs=0.03)
    assert slope == pytest.approx(0.3, abs=0.1)
    assert item_fit.predict().estimate.diff().iloc[1] == pytest.approx(slope)
    assert "mean 0 and variance 1" in " ".join(item_fit.summary().split())


def test_wide_and_reversed_items_give_the_same_fit(item_fit):
    wide = item_panel().eval("e = 2 - e").pivot(index="id", columns="t")
    wide.columns = [f"{item}{time:.0f}" for item, time in wide.columns]
    by_wave = [[f"{item}{time}" for item in ITEMS] for time in range(3)]
    fit = ogive.growth(wide, items=by_wave, center=1, random="i", reverse=["e"])
    assert fit.loglik == pytest.approx(item_fit.loglik, abs=0.01)
    assert estimate(fit, "s ~1") == pytest.approx(estimate(item_fit, "s ~1"), abs=0.002)


def test_continuous_items_recover_their_slopes():
    rng = np.random.default_rng(6)
    who, time = np.repeat(np.arange(400), 3), rng.uniform(0, 2, 1200)
    trait = rng.normal(0, 0.8, 400)[who] + 0.3 * time + rng.normal(0, 0.575, 1200)
    answers = 3 + trait[:, None] * [1, 1.5, 2] + rng.normal(size=(1200, 3))
    data = pd.DataFrame(answers, columns=ITEMS[:3]).assign(id=who, t=time)
    fit = ogive.growth(data, items=ITEMS[:3], id="id", time="t", link="identity", random="i")
    slopes = [estimate(fit, f"trait[#1] =~ {item}[#1]") for item in ITEMS[:3]]
    assert slopes == pytest.approx([1, 1.5, 2], rel=0.1)
