"""A variance at zero has no Wald statistics, but it has an interval."""

import numpy as np
import pandas as pd
import pytest

import ogive

PEOPLE, WAVES, Z = 4000, ["y1", "y2", "y3", "y4"], 1.959964


def unrelated():
    """Waves that correlate a little below zero, so that the intercept's variance ends at zero."""
    values = np.random.default_rng(2).normal(size=(PEOPLE, 4))
    return pd.DataFrame(values - 0.04 * values.mean(1, keepdims=True), columns=WAVES)


def variance(fit):
    return fit.parameters.query("lhs == 'i' and op == '~~' and rhs == 'i'").iloc[0]


def upper_limit(se):
    return 2 * se * np.expm1(Z / 2)


@pytest.mark.parametrize(
    "equal", ["y1-y4 (e);", "y1 (a); y2-y4 (b);\nMODEL CONSTRAINT: 0 = a - b;"]
)
@pytest.mark.parametrize("estimator", ["ML", "MLR"])
def test_the_limit_matches_the_closed_form_of_a_random_intercept(equal, estimator):
    row = variance(ogive.fit(f"i | y1-y4; {equal}", unrelated(), estimator=estimator))
    assert row.at_bound and np.isnan([row.se, row.p]).all()
    assert row.lower == pytest.approx(0, abs=1e-8)
    assert row.upper == pytest.approx(upper_limit(np.sqrt(2 / (PEOPLE * 4 * 3))), rel=0.1)


@pytest.mark.parametrize("estimator", ["ML", "WLSMV"])
def test_the_limit_matches_that_of_tetrachoric_correlations_and_is_saved(estimator, tmp_path):
    data = (unrelated() > 0).astype(int)
    fit = ogive.growth(data, WAVES, shape="intercept", link="probit", estimator=estimator)
    # Six independent correlations of items that split people evenly.
    assert variance(fit).upper == pytest.approx(upper_limit(np.pi / 2 / (6 * PEOPLE) ** 0.5), 0.1)
    assert f"{variance(fit).upper:.3f}" in fit.summary()
    assert variance(ogive.load(fit.save(tmp_path / "fit.json"))).upper == variance(fit).upper
