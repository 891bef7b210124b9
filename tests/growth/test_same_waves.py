"""Parallel processes are paired wave by wave, however their times are given."""

import re

import numpy as np
import pandas as pd
import pytest

import ogive

YS, ZS, AGES = ([f"{letter}{k}" for k in range(1, 5)] for letter in "yza")


def couples(own_times, people=500):
    """Residuals covary 0.5 within a wave."""
    rng = np.random.default_rng(5)
    times = np.arange(4) + own_times * rng.uniform(-0.4, 0.4, (people, 4))
    levels = rng.normal(size=(people, 1, 2)) + rng.normal(size=(people, 1, 1))
    residuals = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], (people, 4))
    values = levels + 0.2 * times[..., None] + residuals
    return pd.DataFrame(np.hstack([values[..., 0], values[..., 1], times]), columns=YS + ZS + AGES)


def statistic(fit):
    text = " ".join(fit.summary().split())
    return float(re.search(r"positive; likelihood-ratio chi-square (\S+) on 1 df", text)[1])


@pytest.mark.parametrize(
    ("later", "times", "own_times"),
    [
        (ZS[1:], {"y": AGES, "z": AGES[1:]}, True),
        (ZS, AGES, True),
        (ZS, {"y": AGES, "z": ["a1", "b2", "b3", "b4"]}, True),
        (ZS[1:], {"y": [0, 1, 2, 3], "z": [1, 2, 3]}, False),
        (ZS[1:], None, False),
    ],
)
def test_a_process_that_starts_later_is_paired_with_its_own_waves(later, times, own_times):
    data = couples(own_times).assign(z1=np.nan)
    data[["b2", "b3", "b4"]] = data[AGES[1:]] + 0.01
    both, options = {"y": YS, "z": later}, {"times": times, "link": "identity", "random": "i"}
    fit = ogive.growth(data, both, residual_correlations="same-wave", **options)
    pairs = fit.parameters.query("op == '~~' and lhs in @YS and rhs in @ZS")
    assert (list(pairs.lhs), list(pairs.rhs)) == (YS[1:], ZS[1:])
    assert pairs.estimate.to_numpy() == pytest.approx(0.5, abs=0.1)
    plain = ogive.growth(data, both, **options)
    assert statistic(plain) == pytest.approx(2 * (fit.loglik - plain.loglik), abs=0.02)


def test_the_check_of_an_mplus_input_does_not_depend_on_the_time_scores():
    def fit(scores):
        waves = " ".join(f"{name}@{score}" for name, score in zip(ZS, scores, strict=True))
        text = f"i s | y1@0 y2@1 y3@2 y4@3; j t | {waves}; s@0; t@0;"
        return ogive.fit(text, couples(False)[YS + ZS])

    found = [statistic(fit(x)) for x in ([0, 1, 2, 3], [-1, 0, 1, 2], [-1.5, -0.5, 0.5, 1.5])]
    assert found == pytest.approx([found[0]] * 3, abs=0.02)


@pytest.mark.parametrize("last", ["y4*3;", "y4@3; [y3];"])
def test_one_free_wave_leaves_the_others_to_be_tested(last):
    data = couples(False)[YS].assign(y2=lambda x: x.y2 + 1)
    text = " ".join(ogive.fit(f"i s | y1@0 y2@1 y3@2 {last} s@0;", data).summary().split())
    assert re.search(r"The shape of y does not fit \(.*? on 1 df", text)
