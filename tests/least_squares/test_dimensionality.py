import numpy as np
import pandas as pd
import pytest

import ogive
from ogive.analyses.result import estimate
from ogive.errors import InputError
from ogive.numerics.rotation import ROTATIONS, rotate

ITEMS = [f"u{k}" for k in range(10)]
SIMPLE = np.kron(np.eye(2), np.linspace(0.55, 0.8, 5)[:, None])


def answers(seed, size, correlation=1.0, doublet=0.0):
    """Two factors of five items each; `doublet` is the residual correlation of u1 with u7."""
    rng = np.random.default_rng(seed)
    common = SIMPLE @ [[1, correlation], [correlation, 1]] @ SIMPLE.T
    matrix = common + np.diag(unique := 1 - np.diag(common))
    matrix[[1, 7], [7, 1]] += doublet * np.sqrt(unique[1] * unique[7])
    latent = rng.normal(size=(size, 10)) @ np.linalg.cholesky(matrix).T
    return pd.DataFrame(np.digitize(latent, [-0.3, 0.8]), columns=ITEMS, dtype=float)


def in_booklets(data):
    """Each person answers five neighbouring items."""
    start = 5 * (np.arange(len(data)) % 3) // 2
    place = np.arange(10) - start[:, None]
    return data.where((place >= 0) & (place < 5))


@pytest.mark.parametrize("rotation", ROTATIONS)
def test_rotation_recovers_simple_structure(rotation):
    correlation = 0.4 if ROTATIONS[rotation][1] else 0.0
    factors = np.array([[1, correlation], [correlation, 1]])
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(2, 2)))[0]
    loadings, found = rotate(SIMPLE @ np.linalg.cholesky(factors) @ turn, rotation)
    assert loadings == pytest.approx(SIMPLE, abs=1e-3)
    assert found == pytest.approx(factors, abs=1e-3)


def test_groups_with_one_factor_and_with_two(tmp_path):
    data = pd.concat([answers(1, 900).assign(site="a"), answers(2, 900, 0.3).assign(site="b")])
    data.loc[data.site == "a", "u0"] = 0
    result = ogive.dimensionality(data, ITEMS, by="site", max_factors=2)
    one, two = result.groups["site=a"], result.groups["site=b"]
    assert (one.n_factors, two.n_factors) == (1, 2)
    assert "u0" in one.alerts[0] and not one.pairs and not two.pairs
    assert two.loadings[2].to_numpy() == pytest.approx(SIMPLE, abs=0.12)
    assert two.eigenvalues.eigenvalue.sum() == pytest.approx(10)
    assert list(two.fit.df) == [35, 26]
    assert ogive.load(result.save(tmp_path / "check.json")).summary() == result.summary()


@pytest.mark.parametrize("method", ["least-squares", "likelihood"])
def test_a_dependent_pair_is_found(method):
    result = ogive.dimensionality(
        answers(3, 1500, doublet=0.5), ITEMS, method=method, max_factors=1
    )
    assert result.method == method
    assert result.dependent_pairs[["item", "other"]].to_numpy().tolist() == [["u1", "u7"]]
    assert result.pairs[0].residual_correlation == pytest.approx(0.45, abs=0.12)


@pytest.mark.parametrize(("correlation", "factors"), [(1.0, 1), (0.3, 2)])
def test_many_unseen_pairs_turn_the_check_to_likelihood(correlation, factors):
    order = [ITEMS[k] for k in (0, 5, 1, 6, 2, 7, 3, 8, 4, 9)]
    result = ogive.dimensionality(in_booklets(answers(4, 1500, correlation)[order]), order)
    assert (result.method, result.n_factors) == ("likelihood", factors)
    assert "never seen together" in result.summary() and not result.pairs


def test_a_few_unseen_pairs_leave_the_eigenvalues_much_the_same():
    data = answers(5, 3000)
    whole = ogive.dimensionality(data, ITEMS, max_factors=1)
    data.loc[:1499, ["u0", "u1"]] = data.loc[1500:, ["u8", "u9"]] = np.nan
    result = ogive.dimensionality(data, ITEMS, max_factors=1)
    assert result.method == "least-squares" and result.fit.df[0] == 31
    assert result.roots == pytest.approx(whole.roots, abs=0.1)


def test_bad_input_is_named():
    data = answers(6, 200)
    apart = data.copy()
    apart.loc[:99, ITEMS[:4]] = apart.loc[100:, ITEMS[4:]] = np.nan
    for message, frame, items, options in [
        ("three items", data, ITEMS[:2], {}),
        ("no column 'u10'", data, [*ITEMS, "u10"], {}),
        ("max_factors is 0", data, ITEMS, {"max_factors": 0}),
        ("method cannot be", data, ITEMS, {"method": "pca"}),
        ("Nobody who answered u0, u1, u2, u3", apart, ITEMS, {}),
    ]:
        with pytest.raises(InputError, match=message):
            ogive.dimensionality(frame, items, **options)


def test_one_factor_is_tried_again_with_a_lower_limit(monkeypatch):
    data, fitted = in_booklets(answers(3, 400)), []
    expected = ogive.dimensionality(data, ITEMS, max_factors=1, method="likelihood")

    def failing_at_first(model, sample, options):
        fitted.append(model)
        if len(fitted) == 1:
            raise ogive.EstimationError("The fit did not converge.")
        return estimate(model, sample, options)

    monkeypatch.setattr("ogive.analyses.dimensionality.estimate", failing_at_first)
    found = ogive.dimensionality(data, ITEMS, max_factors=1, method="likelihood")
    assert fitted[0].constraints != fitted[1].constraints
    assert found.solutions[0].loadings == pytest.approx(expected.solutions[0].loadings, abs=1e-3)
