"""Rough items and people are handled, and reported by name."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from item_data import ITEMS, two_groups
from numpy.testing import assert_allclose

import ogive
from ogive.analyses.irt_fitting import Calibrator

SHARED = Path(__file__).parents[3] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="needs the shared data sets")


@pytest.fixture
def data():
    return two_groups(0, graded=2)


def test_constant_and_empty_items_are_left_out(data):
    with pytest.warns(ogive.OgiveWarning) as caught:
        result = ogive.irt(data.assign(same=1, blank=np.nan), [*ITEMS, "same", "blank"])
    assert "same (always 1)" in str(caught[0].message)
    assert "nobody answered: blank" in result.summary()
    assert result.loglik == pytest.approx(ogive.irt(data, ITEMS).loglik)


@pytest.mark.parametrize("turned", [["q1"], ["q1", "q2", "q4"]])
def test_a_reverse_keyed_item_is_named_and_only_reversed_on_request(data, turned):
    clean = ogive.irt(data, ITEMS)
    data[turned] = data[turned].max() - data[turned]
    with pytest.warns(ogive.OgiveWarning, match=f"Negative slope: {', '.join(turned)}\\."):
        left = ogive.irt(data, ITEMS)
    assert left.items["a_logistic"][0] == pytest.approx(-clean.items["a_logistic"][0], abs=2e-3)
    mended = ogive.irt(data, ITEMS, reverse=turned)
    pd.testing.assert_frame_equal(mended.items, clean.items)
    pd.testing.assert_frame_equal(mended.scores(data.head(5)), clean.scores().head(5))


def test_a_diverging_slope_is_held_at_the_limit_and_named(data):
    data["copy"] = data["q4"]
    with pytest.warns(ogive.OgiveWarning, match="So steep.*q4, copy"):
        result = ogive.irt(data, [*ITEMS, "copy"])
    table = result.items.set_index("item")
    assert_allclose(table["a_logistic"][["q4", "copy"]], 25)
    assert np.isnan(table["a_logistic_se"]["copy"])
    assert result.scores()["score"].abs().max() < 3
    with pytest.warns(ogive.OgiveWarning, match="So steep"):
        assert (ogive.dif(data, [*ITEMS, "copy"], "group").table["g2"] >= 0).all()


def test_an_item_unrelated_to_the_trait_is_named(data):
    data["noise"] = np.random.default_rng(1).integers(0, 2, len(data))
    with pytest.warns(ogive.OgiveWarning) as caught:
        ogive.irt(data, [*ITEMS, "noise"])
    assert any("severity means little: noise" in str(each.message) for each in caught)


def test_a_person_with_no_answers_is_named_and_gets_no_score(data):
    data = data.astype(float).rename(index="person{}".format)
    data.loc["person7", ITEMS] = np.nan
    result = ogive.irt(data, ITEMS)
    assert "person7" in result.summary()
    assert result.loglik == pytest.approx(ogive.irt(data.drop("person7"), ITEMS).loglik)
    assert result.scores()["score"].isna().tolist() == (data.index == "person7").tolist()


def test_two_hundred_items_mostly_missing():
    rng = np.random.default_rng(2)
    theta, severities = rng.normal(size=900), rng.normal(0, 0.7, 200)
    full = pd.DataFrame((rng.logistic(size=(900, 200)) < 1.5 * (theta[:, None] - severities)) * 1)
    result = ogive.irt(full.mask(rng.random((900, 200)) < 0.8), range(200))
    assert np.corrcoef(result.items["b"], severities)[0, 1] > 0.95
    assert np.corrcoef(result.scores()["score"], theta)[0, 1] > 0.95


def test_later_data_may_lack_items_but_not_hold_strange_answers(data):
    result = ogive.irt(data, ITEMS, group="group")
    with pytest.warns(ogive.OgiveWarning, match="no column for q8"):
        assert set(result.scores(data.drop(columns="q8"))["answered"]) == {7}
    with pytest.warns(ogive.OgiveWarning, match="q8 was calibrated without the answer 2"):
        rare = result.scores(data.assign(q8=2))
    pd.testing.assert_frame_equal(rare, result.scores(data.assign(q8=1)))
    with pytest.raises(ogive.InputError, match="q3 is 99 in row 1"):
        result.scores(data.assign(q3=99))
    with pytest.raises(ogive.InputError, match="Row 1 has group=5"):
        result.scores(data.assign(group=5))
    unknown = result.scores(data.assign(group=np.nan))
    pd.testing.assert_frame_equal(unknown, result.scores(data[ITEMS], prior="standard"))


def test_text_answers_and_collapsing_repeat_on_later_data(data, tmp_path):
    words = data[ITEMS].map(["never", "sometimes", "often"].__getitem__)
    result = ogive.irt(words, ITEMS, collapse={"never": 0, "sometimes": 1, "often": 1})
    plain = ogive.irt(data[ITEMS].clip(0, 1), ITEMS)
    loaded = ogive.load(result.save(tmp_path / "words.json"))
    pd.testing.assert_frame_equal(loaded.scores(words), plain.scores())
    assert ogive.irt(words, ITEMS, fixed=loaded).loglik == pytest.approx(plain.loglik, abs=0.005)


@needs_shared
def test_published_answers_for_promis_and_the_workloads():
    promis = pd.read_csv(SHARED / "data/promis_anxiety.csv")
    assert ogive.irt(promis, promis.columns[4:]).loglik == pytest.approx(-17420.413, abs=0.01)
    data = pd.read_csv(SHARED / "workloads/seed1/calibration.csv")
    with pytest.warns(ogive.OgiveWarning, match="minority"):
        result = ogive.dif(data, data.filter(like="item").columns, "old", anchors="all-others")
    mirt = [19.84, 76.95, 3.47, 35.90, 9.91, 8.91, 0.67, 10.17, 14.29, 0.68, 1.38, 3.09, 2.20]
    assert_allclose(result.table["g2"], mirt, atol=0.02)


@pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")
@pytest.mark.parametrize("collapse", [None, {0: 0, 1: 1, 2: 1}, {0: 0, 1: 1, 2: 2}])
def test_a_recoded_item_may_later_have_an_answer_that_it_lacked(data, collapse):
    lacking = data.assign(q1=data["q1"].clip(0, 1))
    expected = ogive.irt(lacking, ITEMS, collapse=collapse).scores(lacking)
    turned = ogive.irt(lacking.assign(q1=2 - lacking["q1"]), ITEMS, collapse=collapse, reverse="q1")
    pd.testing.assert_frame_equal(turned.scores(data.assign(q1=2 - data["q1"])), expected)
    with pytest.raises(ogive.InputError, match="q1 has the answer 9"):
        turned.scores(data.assign(q1=9))


def test_later_data_without_the_group_get_the_standard_prior(data):
    result = ogive.irt(data, ITEMS, group="group>=1")
    with pytest.warns(ogive.OgiveWarning, match="no column for group, so the prior"):
        scores = result.scores(data[ITEMS])
    pd.testing.assert_frame_equal(scores, result.scores(prior="standard"))


def test_sets_of_items_that_nobody_links_are_named(data):
    data = data.astype(float)
    data.loc[data["group"] == 1, ITEMS[:4]] = data.loc[data["group"] == 0, ITEMS[4:]] = np.nan
    with pytest.warns(ogive.OgiveWarning, match="Nobody who answered q5, q6, q7, q8 answered"):
        ogive.irt(data, ITEMS)


def test_a_missing_code_in_a_covariate_is_named(data):
    clean = data.assign(age=30 + np.arange(len(data)) % 23)
    coded = clean.assign(age=clean.age.mask(clean.index < 20, -999))
    for use in (
        lambda: ogive.irt(coded, ITEMS, covariates={"mean": ["age"]}),
        lambda: ogive.irt(coded, ITEMS, group="age>=40"),
        lambda: ogive.irt(clean, ITEMS, covariates={"mean": ["age"]}).scores(coded.head(1)),
    ):
        with pytest.warns(ogive.OgiveWarning, match="-999 in age"):
            use()


def test_a_failure_that_names_every_item_leaves_no_low_limit(data, monkeypatch):
    estimate, failures = Calibrator.estimate, [1, 2, 3]
    steep = data.assign(q4=(data.true + np.random.default_rng(0).logistic(0, 0.2, 800) > 0) * 1)
    expected = ogive.irt(steep, ITEMS)

    def failing_at_first(self, model, sample):
        if failures and failures.pop():
            raise ogive.EstimationError("No convergence.", expected.fit.start)
        return estimate(self, model, sample)

    monkeypatch.setattr(Calibrator, "estimate", failing_at_first)
    found = ogive.irt(steep, ITEMS)
    assert expected.items.a_logistic.max() > 25 / 8 and not failures
    assert not found.capped and found.loglik == pytest.approx(expected.loglik, abs=0.01)


def test_the_slope_limit_of_a_long_scale_is_on_its_own_metric():
    """In one population these slopes pass the limit. Within the first group they are well below."""
    rng, group = np.random.default_rng(0), np.repeat([0, 1], 300)
    distance = rng.normal(2.5 * group - 1.2)[:, None] - rng.normal(0, 0.8, 41)
    data = pd.DataFrame(rng.logistic(size=(600, 41)) < 1.9 * distance).astype(int).add_prefix("q")
    limited, free = (
        ogive.irt(data.assign(g=group), list(data), group="g", max_slope=most) for most in (3, 25)
    )
    assert not limited.capped
    assert limited.loglik == pytest.approx(free.loglik, abs=0.01)


def test_item_growth_leaves_out_and_names_an_item_that_diverged():
    rng, time = np.random.default_rng(0), np.tile(np.arange(3), 200)
    trait = rng.normal(0, 0.8, 200).repeat(3) + 0.3 * (time - 1) + rng.normal(0, 0.5, 600)
    data = (
        pd.DataFrame(rng.logistic(size=(600, 6)) < 2 * trait[:, None]).astype(int).add_prefix("q")
    )
    data = data.assign(q0=(trait > 0) * 1, q1=(trait > 0) * 1)
    long = data.assign(id=np.arange(600) // 3, time=time)
    with pytest.warns(ogive.OgiveWarning, match="So steep"):
        study = ogive.harmonize(long, list(data), id="id", by=[])
    fit = study.growth(time="time", random="i")
    assert "slope diverged: q0, q1" in " ".join(fit.notes)
    slope = fit.parameters.query("lhs == 's' and op == '~1'").estimate.item()
    assert slope == pytest.approx(np.polyfit(time, trait / trait.std(), 1)[0], abs=0.08)
