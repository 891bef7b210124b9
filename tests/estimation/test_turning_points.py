"""A parameter that enters as a square can end at zero, where it moves no moment."""

import numpy as np
import pandas as pd
import pytest

import ogive

TWINS = """[y1-y2] (mean); y1-y2 (total); y1 WITH y2 (mz);
MODEL 2: y1 WITH y2 (dz);
MODEL CONSTRAINT: NEW(a c e); total = a**2 + c**2 + e**2; mz = a**2 + c**2; dz = .5*a**2 + c**2;
"""


def twins():
    rng = np.random.default_rng(1)
    pairs = [rng.multivariate_normal([0, 0], [[1, r], [r, 1]], 500) for r in (0.6, 0.2)]
    return pd.DataFrame(np.vstack(pairs), columns=["y1", "y2"]).assign(g=np.repeat([1, 2], 500))


@pytest.mark.parametrize("estimator", ["ML", "MLR"])
def test_a_component_at_zero_gives_the_model_without_it(estimator):
    fit, without = (
        ogive.fit(text, twins(), group="g", estimator=estimator)
        for text in (TWINS, TWINS.replace(" + c**2", "").replace("a c e", "a e"))
    )
    assert fit.loglik == pytest.approx(without.loglik, abs=1e-6)
    assert fit.n_parameters == without.n_parameters + 1
    found, expected = (
        each.parameters.query("op == ':='").set_index("lhs") for each in (fit, without)
    )
    assert found.at_bound["c"] and found.estimate["c"] == pytest.approx(0, abs=1e-5)
    assert list(found.se[["a", "e"]]) == pytest.approx(list(expected.se), rel=1e-3)
    assert "The estimate of c is where the model turns back" in fit.summary()


def test_a_parameter_that_moves_nothing_anywhere_is_still_refused():
    with pytest.raises(ogive.EstimationError, match="cannot determine c"):
        ogive.fit(TWINS.replace("c**2", "0*c"), twins(), group="g")
