"""Calibration and scores, against R mirt and against a dense grid."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from item_data import (
    GRID,
    ITEMS,
    SEVERITIES,
    SLOPES,
    answers,
    pattern_likelihoods,
    prior,
    reported,
    two_groups,
)
from numpy.testing import assert_allclose

import ogive

HERE = Path(__file__).parent
MIRT = json.loads((HERE / "mirt.json").read_text())
DATA = pd.read_csv(HERE / "simulated.csv")
SIX = ITEMS[:6]


@pytest.fixture(scope="module")
def mixed():
    return ogive.irt(DATA, SIX)


def test_graded_and_binary_items_match_mirt(mixed):
    assert mixed.loglik == pytest.approx(MIRT["loglik"], abs=0.005)
    table = mixed.items.set_index("item")
    for name, (estimates, errors) in MIRT["items"].items():
        columns = ["a_logistic", "b1", "b2"][: len(estimates)]
        assert_allclose(table.loc[name, columns].astype(float), estimates, atol=2e-3)
        assert_allclose(table.loc[name, [f"{c}_se" for c in columns]].astype(float), errors, 5e-3)
    assert_allclose(table["a_normal"] * 1.7, table["a_logistic"])
    assert_allclose(table["endorsed"], (DATA[SIX] > 0).sum() / DATA[SIX].count())


@pytest.mark.parametrize("method", ["map", "eap"])
def test_scores_match_mirt_and_keep_the_index(mixed, method):
    rows = DATA.head(8).set_axis(list("hgfedcaa"))
    scores = mixed.scores(rows, method=method)
    assert list(scores.index) == list(rows.index)
    assert_allclose(scores[["score", "se"]], MIRT[method], atol=2e-3)


def test_information_matches_mirt_and_trace_lines_sum_to_one(mixed):
    assert_allclose(mixed.test_information(range(-2, 3))["all"], MIRT["information"], rtol=3e-3)
    lines = mixed.trace_lines()
    assert_allclose(lines.groupby(["item", "theta"])["probability"].sum(), 1)
    middle = mixed.trace_lines(mixed.items["b1"][3]).query("item == 'q4'")
    assert_allclose(middle["probability"], 0.5)


def test_groups_match_mirt_and_the_reference_can_change():
    first = ogive.irt(DATA, SIX, group="group")
    assert first.loglik == pytest.approx(MIRT["groups_loglik"], abs=0.005)
    assert_allclose(
        first.groups.loc[1, ["mean", "variance"]].astype(float), MIRT["focal"], atol=2e-3
    )
    second = ogive.irt(DATA, SIX, group="group", reference=1)
    assert second.groups["group"][0] == "group=1"
    assert second.groups["variance"][1] == pytest.approx(1 / MIRT["focal"][1], abs=5e-3)


def test_1pl_items_share_a_slope_beside_others():
    result = ogive.irt(DATA, SIX, model={"q4": "1PL", "q5": "1pl", "q6": "1PL", "q1": "graded"})
    assert result.items["a_logistic"].nunique() == 4
    dense = np.log((pattern_likelihoods(DATA, reported(result)) * prior()).sum(1)).sum()
    assert result.loglik == pytest.approx(dense, abs=0.005)


def test_fixed_items_carry_their_metric_to_new_people_and_items():
    rng = np.random.default_rng(2)
    earlier = ogive.irt(answers(rng, rng.normal(size=6000)), ITEMS[:5])
    later = ogive.irt(answers(rng, rng.normal(0.8, 1.3, 3000)), ITEMS[1:], fixed=earlier)
    assert_allclose(later.items["b"][:4], earlier.items["b"][1:])
    assert later.items["a_logistic_se"][:4].isna().all()
    assert_allclose(later.groups.loc[0, ["mean", "variance"]].astype(float), [0.8, 1.69], atol=0.2)
    assert_allclose(later.items["b"][4:], SEVERITIES[5:], atol=0.15)


def test_items_that_only_one_study_asked_are_linked_and_named():
    data = two_groups(3, 4000).astype(float)
    data.loc[data["group"] == 0, ["q7", "q8"]] = data.loc[data["group"] == 1, "q1"] = np.nan
    result = ogive.irt(data, ITEMS, group="group")
    assert_allclose(result.items["b"], SEVERITIES, atol=0.15)
    assert "Items not answered in group=0: q7, q8." in result.notes
    data.loc[data["group"] == 1, ITEMS[:6]] = np.nan
    with pytest.raises(ogive.InputError, match="group=1 cannot be put on the same scale"):
        ogive.irt(data, ITEMS, group="group")


def test_reliability_is_the_squared_correlation_with_the_true_trait():
    rng = np.random.default_rng(4)
    theta = rng.normal(size=5000)
    result = ogive.irt(answers(rng, theta), ITEMS)
    found = np.corrcoef(result.scores(method="eap")["score"], theta)[0, 1] ** 2
    assert result.reliability == pytest.approx(found, abs=0.02)


def test_item_fit_holds_its_level_and_finds_a_misshapen_item():
    rng, p = np.random.default_rng(5), []
    for _ in range(25):
        data = answers(rng, rng.normal(size=700), graded=3).mask(rng.random((700, 8)) < 0.1)
        p += ogive.irt(data, ITEMS).item_fit["p"].tolist()
    assert np.mean(np.array(p) < 0.05) < 0.09
    assert 0.42 < np.mean(p) < 0.6
    theta = rng.normal(size=2000)
    data = answers(rng, theta).assign(q2=(rng.logistic(size=2000) < theta + theta**2 - 1) * 1)
    fit = ogive.irt(data, ITEMS).item_fit
    assert fit["item"][fit["p"] < 1e-4].tolist() == ["q2"]


def test_weights_act_as_repeated_rows():
    times = 1 + np.arange(len(DATA)) % 3
    weighted = ogive.irt(DATA.assign(w=times), SIX, weights="w")
    repeated = ogive.irt(DATA.loc[DATA.index.repeat(times)], SIX)
    assert_allclose(weighted.items["a_logistic"], repeated.items["a_logistic"], atol=2e-3)
    assert weighted.fit.options.estimator == "MLR"


@pytest.fixture(scope="module")
def moderated():
    rng = np.random.default_rng(6)
    age, site = rng.uniform(8, 16, 1500), rng.choice(["north", "south"], 1500)
    x = age - 12
    theta = rng.normal(0.15 * x + 0.4 * (site == "south"), np.exp(0.05 * x))
    slopes = SLOPES + 0.2 * np.outer(x, np.arange(8) == 0)
    data = answers(rng, theta, slopes, SEVERITIES + 0.2 * np.outer(x, np.arange(8) == 3), graded=2)
    data = data.assign(age=age, site=site)
    covariates = {"mean": ["age", "site"], "variance": ["age"]}
    return data, ogive.irt(
        data, ITEMS, covariates=covariates, dif={"q1": ["age"], "q4": {"severity": ["age"]}}
    )


def test_moderated_model_recovers_its_effects(moderated):
    effects = moderated[1].effects.set_index(["of", "parameter", "covariate"])
    truth = {
        ("trait", "mean", "age"): 0.15,
        ("trait", "mean", "site=south"): 0.4,
        ("trait", "log variance", "age"): 0.1,
        ("q1", "slope", "age"): 0.2,
        ("q4", "thresholds", "age"): 0.4,
    }
    for key, value in truth.items():
        assert abs(effects["estimate"][key] - value) < 3 * effects["se"][key] < 1.1 * value


def test_moderated_likelihood_and_informed_scores_match_a_dense_grid(moderated):
    data, result = moderated
    effect = result.effects.set_index(["of", "parameter", "covariate"])["estimate"]
    x = data["age"].to_numpy() - result.coding.terms[0].centre
    items = reported(result)
    a, (b1, b2) = items["q1"]
    slope = a + effect["q1", "slope", "age"] * x
    low = a * b1 + effect["q1", "thresholds", "age"] * x
    high = low + a * (b2 - b1) * np.exp(effect["q1", "log gap 1", "age"] * x)
    items["q1"] = slope, [low / slope, high / slope]
    a, (b,) = items["q4"]
    items["q4"] = a, [b + effect["q4", "thresholds", "age"] * x / a]
    south = (data["site"] == "south").to_numpy()
    mean = effect["trait", "mean", "age"] * x + effect["trait", "mean", "site=south"] * south
    variance = np.exp(effect["trait", "log variance", "age"] * x)
    joint = pattern_likelihoods(data, items) * prior(mean, variance)
    assert result.loglik == pytest.approx(np.log(joint.sum(1)).sum(), abs=0.005)
    chosen = data[south].head(20)
    expected = (joint @ GRID / joint.sum(1))[chosen.index]
    assert_allclose(result.scores(chosen, method="eap")["score"], expected, atol=2e-3)


def test_a_calibration_saves_loads_and_scores_later_data(moderated, tmp_path):
    data, result = moderated
    loaded = ogive.load(result.save(tmp_path / "calibration.json"))
    pd.testing.assert_frame_equal(loaded.scores(data.tail(30)), result.scores().tail(30))
    assert loaded.summary() == result.summary()
    with pytest.raises(ogive.InputError, match="saved without its data"):
        loaded.scores()


def test_a_calibration_saved_in_format_1_still_scores():
    scores = ogive.load(HERE / "calibration.json").scores(DATA.head(8), method="map")
    assert_allclose(scores[["score", "se"]], MIRT["map"], atol=2e-3)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"items": ["q1", "q22", "q3"]}, "no column 'q22'.*q2"),
        ({"items": ["q1", "q1", "q3"]}, "q1 more than once"),
        ({"items": "q1"}, "at least two items"),
        ({"items": []}, "at least two items"),
        ({"model": "3PL"}, "model cannot be '3PL'"),
        ({"model": "2PL"}, "q1 has 3 categories"),
        ({"group": "group", "reference": 7}, "groups are group=0, group=1"),
        ({"reference": 1}, "needs group"),
        ({"fixed": {"q1": 1}}, "must be a calibration"),
        ({"dif": {"q9": ["group"]}}, "q9"),
        ({"dif": {"q1": {"loading": ["group"]}}}, "key 'loading'"),
        ({"covariates": ["q1"]}, "names an item"),
        ({"estimator": "WLSMV"}, "cannot be 'WLSMV'"),
        ({"max_slope": 0}, "max_slope"),
    ],
)
def test_bad_arguments_are_named(keywords, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.irt(DATA, **{"items": SIX, **keywords})
