"""The whole cross-study analysis, against simulated truth and its separate steps."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from item_data import ITEMS, SEVERITIES, SLOPES, answers, panel
from numpy.testing import assert_allclose

import ogive
from ogive.analyses.plausible import plausible_values, pool

DATA = panel(0, 600).set_axis(np.arange(2400)[::-1] + 5000)
CURVE = {"random": ["i"], "covariates": {"i": ["x"]}}


@pytest.fixture(scope="module")
def study():
    return ogive.harmonize(DATA, ITEMS, id="id", by=["x", "time>=2"], age="time", seed=1)


@pytest.fixture(scope="module")
def three(study):
    return study.growth("all", **CURVE)


def test_one_seeded_occasion_for_each_person(study):
    drawn = DATA.iloc[study.drawn]
    assert sorted(drawn["id"]) == list(range(600))
    assert drawn["time"].value_counts().min() > 110
    assert study.calibration_no_dif.loglik == pytest.approx(ogive.irt(drawn, ITEMS).loglik)
    again, other = (ogive.harmonize(DATA, ITEMS, id="id", by=[], seed=seed) for seed in (1, 2))
    assert again.drawn.tolist() == study.drawn.tolist() != other.drawn.tolist()


def test_dif_is_carried_forward_as_subitems(study):
    assert study.dif["x"].flagged == ("q1",)
    assert study.dif["time>=2"].table["item"][:2].tolist() == ["q1[x=0]", "q1[x=1]"]
    assert study.dif["time>=2"].table["g2"].notna().all()
    first, second = study.calibration.items.head(2).itertuples()
    assert first.a_logistic == second.a_logistic
    assert second.b - first.b == pytest.approx(1.2, abs=0.4)


def test_the_whole_calibration_sample_has_mean_0_and_variance_1(study):
    groups = study.calibration.groups
    assert np.average(groups["mean"], weights=groups["n"]) == pytest.approx(0, abs=1e-3)
    total = np.average(groups["variance"] + groups["mean"] ** 2, weights=groups["n"])
    assert total == pytest.approx(1, abs=2e-3)
    assert study.calibration.loglik == pytest.approx(
        study.dif["time>=2"].calibration.loglik, abs=0.01
    )


def test_every_occasion_is_scored_and_compared_by_age(study):
    scores = study.scores
    assert scores.index.equals(DATA.index)
    gap = scores.groupby(DATA["x"])[["score_no_dif", "score"]].mean().diff().iloc[1]
    assert gap["score"] > gap["score_no_dif"] + 0.05
    by_time = study.comparison.set_index("age")
    assert by_time["mean"]["2"] == pytest.approx(scores["score"][DATA["time"] == 2].mean())
    assert by_time["correlation"]["all"] == pytest.approx(
        scores["score"].corr(scores["score_no_dif"])
    )


def test_the_papers_procedure_is_its_separate_steps():
    paper = ogive.harmonize(DATA, ITEMS, id="id", by=["x"], procedure="paper")
    drawn = DATA.iloc[paper.drawn]
    steps = ogive.dif(drawn, ITEMS, "x", anchors="all-others")
    assert_allclose(paper.dif["x"].table["g2"], steps.table["g2"], atol=1e-6)
    assert paper.calibration.groups[["mean", "variance"]].to_numpy().tolist() == [[0, 1]]
    assert list(paper.growth(time="time", **CURVE).fits) == ["no_dif", "dif"]


def test_growth_of_items_is_unbiased_where_that_of_scores_is_shrunk(study, three):
    table = three.table.set_index(["lhs", "op", "rhs"])
    unit = DATA["true"].std()
    for key, truth in [(("s", "~1", ""), 0.3), (("i", "~", "x"), 0.5)]:
        row = table.loc[key]
        assert abs(row["estimate_items"] - truth / unit) < 0.15 * truth / unit + row["se_items"]
        assert row["estimate_dif"] < 0.8 * row["estimate_items"]
    by_hand = ogive.growth(
        DATA.assign(y=study.scores["score"]), "y", id="id", time="time", link="identity", **CURVE
    )
    assert three.fits["dif"].loglik == pytest.approx(by_hand.loglik)
    assert "calibration's metric" in " ".join(three.fits["items"].notes)


def test_item_parameters_are_estimated_with_the_curve_on_the_calibrations_metric(study, three):
    fit = three.fits["items"]
    slopes = fit.parameters.query("op == '=~' and se > 0")["estimate"].unique()
    calibrated = study.calibration.items["a_logistic"].unique()
    assert slopes.sum() == pytest.approx(calibrated.sum())
    assert np.abs(slopes - SLOPES).mean() < np.abs(calibrated - SLOPES).mean()
    assert_allclose(fit.scores(DATA.head(8))["i"], fit.scores()["i"].head(2), atol=2e-3)


def test_plausible_values_and_informed_scores_undo_the_shrinkage(study, three):
    fit = three.fits["items"]
    slope = three.table.query("lhs == 's'")["estimate_items"].item()
    draws = study.plausible_values(fit, draws=6, seed=1)
    assert draws.index.equals(DATA.index)
    assert np.polyfit(DATA["time"], draws.mean(axis=1), 1)[0] == pytest.approx(slope, abs=0.02)
    assert draws.std().mean() == pytest.approx(1, abs=0.1)
    informed = study.score(method="eap", covariates=["time", "x"])["score"]
    assert np.polyfit(DATA["time"], informed, 1)[0] == pytest.approx(slope, abs=0.03)
    people = plausible_values(fit, draws=2)
    assert people.index.names[0] == "draw"
    assert people.shape == (1200, len(fit.model.latent))
    with pytest.raises(ogive.InputError, match="method='items'"):
        study.plausible_values(three.fits["dif"])
    backwards = DATA.iloc[np.lexsort((-DATA["time"], pd.factorize(DATA["id"])[0]))]
    with pytest.raises(ogive.InputError, match="in the same order"):
        study.plausible_values(fit, data=backwards)


def test_rubins_rules_by_hand():
    results = [pd.DataFrame({"estimate": [q], "se": [0.5]}) for q in (1.0, 1.4, 1.8)]
    pooled = pool(results).iloc[0]
    between = 4 / 3 * 0.16
    assert pooled["estimate"] == pytest.approx(1.4)
    assert pooled["se"] ** 2 == pytest.approx(0.25 + between)
    assert pooled["df"] == pytest.approx(2 * (1 + 0.25 / between) ** 2)
    assert pool(results, df=10)["df"][0] < 10 * 0.25 / (0.25 + between)


def test_drift_finds_the_item_that_grows_harder():
    drifting = ogive.harmonize(panel(1, 900, drift=0.3).query("x == 0"), ITEMS, id="id", by=[])
    result = drifting.drift(time="time", random=["i"])
    assert result.flagged == ("q6",)
    assert result.table["threshold_change"][5] == pytest.approx(0.3 * SLOPES[5], abs=0.25)


def test_a_continuous_moderator_reaches_scores_and_growth():
    rng = np.random.default_rng(2)
    person, time = np.repeat(np.arange(400), 3), np.tile(np.arange(3), 400)
    ses = rng.normal(size=400)[person]
    theta = rng.normal(0, 0.7, 400)[person] + 0.3 * (time - 1) + rng.normal(0, 0.65, 1200)
    data = answers(rng, theta, SLOPES, SEVERITIES + 0.6 * np.outer(ses, np.arange(8) == 3))
    result = ogive.harmonize(data.assign(id=person, t=time, ses=ses), ITEMS, id="id", by=["ses"])
    assert result.dif["ses"].flagged == ("q4",)
    assert abs(result.scores["score"].corr(pd.Series(ses))) < 0.08
    rows = result.growth(time="t", random=["i"]).parameters.set_index("lhs")
    effect = rows.loc["severity_q4_ses"]
    assert abs(effect["estimate"] - 0.6 * SLOPES[3]) < 3 * effect["se"] < 0.5


@pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")
def test_subscales_collapsing_and_incomplete_rows():
    data = panel(3, 300).astype(float)
    data["q2"] *= 1 + data["q3"]
    data.loc[4, ITEMS], data.loc[9, "x"] = np.nan, np.nan
    scales = {"first": ITEMS[:4], "second": ITEMS[4:]}
    both = ogive.harmonize(data, scales, id="id", by=["x"], collapse={0: 0, 1: 1, 2: 1})
    alone = ogive.harmonize(data.assign(q2=data["q2"].clip(0, 1)), ITEMS[:4], id="id", by="x")
    pd.testing.assert_series_equal(
        both.scores["first_score"], alone.scores["score"], check_names=False
    )
    assert both.scores["second_score"].isna().sum() == 1
    pd.testing.assert_frame_equal(both.score(data.tail(9)), both.scores.tail(9))
    with pytest.raises(ogive.InputError, match="items of second as anchors"):
        ogive.harmonize(data, scales, id="id", by=[], anchors=["q1"])
    assert "index 4" in both["first"].notes[0]
    assert "index 9" in both["first"].notes[1]


def test_a_study_saves_with_or_without_its_data(study, three, tmp_path):
    bare = ogive.load(study.save(tmp_path / "bare.json"))
    assert bare.summary() == study.summary()
    pd.testing.assert_frame_equal(bare.score(DATA), study.scores)
    with pytest.raises(ogive.InputError, match="saved without its data"):
        bare.growth()
    whole = ogive.load(study.save(tmp_path / "whole.json", data=True))
    assert_allclose(
        whole.growth("scores", **CURVE).table["estimate_dif"], three.table["estimate_dif"].dropna()
    )
    assert ogive.load(three.save(tmp_path / "growth.json")).summary() == three.summary()


def test_a_study_saved_in_format_1_still_scores(study):
    saved = ogive.load(Path(__file__).parent / "study.json")
    assert_allclose(saved.score(DATA)["score"], study.scores["score"], atol=5e-3)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"id": "person"}, "no column 'person'"),
        ({"procedure": "flora"}, "procedure"),
        ({"procedure": "paper", "anchors": "auto"}, "Leave anchors out"),
        ({"procedure": "paper", "by": ["true"]}, "true is continuous"),
        ({"by": ["x", "C(x)"]}, "twice"),
        ({"reverse": ["q9"]}, "q9"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_arguments_are_named(keywords, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.harmonize(DATA, ITEMS, **{"id": "id", "by": ["x"], **keywords})


def test_bad_growth_arguments_are_named(study):
    with pytest.raises(ogive.InputError, match="Choose from items, scores, all"):
        study.growth("sums")
    with pytest.raises(ogive.InputError, match="already sets link"):
        study.growth(link="probit")


def test_time_varying_and_distal_effects_are_in_the_table(study):
    data = DATA.assign(later=DATA.groupby("id")["true"].transform("last"))
    result = study.growth("scores", data=data, random=["i"], time_varying=["true"], distal="later")
    effects = result.table.query("op == '~'").set_index(["lhs", "rhs"])["estimate_dif"]
    assert sorted(effects.index) == [("later", "i"), ("occasion", "true")]
    assert 0.6 < effects["occasion", "true"] < 0.8


def test_parameters_drawn_beside_a_singular_covariance_matrix_keep_their_spread(monkeypatch):
    rng, times = np.random.default_rng(0), np.arange(4)
    curves = rng.normal(size=(200, 1)) + 0.5 * rng.normal(size=(200, 1)) * times
    data = pd.DataFrame(np.tile(curves, 2) + rng.normal(size=(200, 8)), columns=list("abcdwxyz"))
    fit = ogive.growth(data, {"y": list("abcd"), "z": list("wxyz")}, link="identity")
    drawn = []

    def noted(model, sample, theta, count, rng):
        drawn.append(theta)
        return np.zeros((count, len(sample), len(model.latent)))

    monkeypatch.setattr("ogive.analyses.plausible.posterior_draws", noted)
    plausible_values(fit, draws=60)
    assert [bound.kind for bound in fit.bounds] == ["singular"]
    ratios = np.std(drawn, 0) / np.sqrt(fit.covariance.diagonal())
    assert ratios.min() > 0.7 and ratios.max() < 1.4
