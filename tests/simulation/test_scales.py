"""Simulating from calibrations and studies: whose DIF, whose subitem, and in which units."""

import numpy as np
import pandas as pd
import pytest

import ogive

pytestmark = pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")
ITEMS = [f"q{k}" for k in range(1, 7)]


@pytest.fixture(scope="module")
def data():
    """Four shuffled rows a person. q2 has DIF by m, and q4 along x."""
    rng, n = np.random.default_rng(0), 300
    person, wave = np.repeat(np.arange(n), 4), np.tile(np.arange(4), n)
    m, x = rng.integers(0, 2, n)[person], rng.normal(40, 10, n).round()[person]
    trait = rng.normal(size=n)[person] + 0.2 * wave + 0.03 * (x - 40) + rng.normal(0, 0.5, 4 * n)
    shifts = {"q2": 1.5 * m, "q4": 0.09 * (x - 40)}
    answers = {
        name: 1 * (1.5 * (trait - shifts.get(name, 0)) + rng.logistic(size=4 * n) > 0)
        for name in ITEMS
    }
    others = {"id": person, "wave": wave, "m": m, "x": x, "z": 1 * (person >= 150)}
    table = pd.DataFrame(answers | others).assign(g=np.array(["a", "b"])[m])
    return table.sample(frac=1, random_state=1, ignore_index=True)


@pytest.fixture(scope="module")
def study_fit(data):
    return ogive.harmonize(data, ITEMS, id="id", by=["m", "x"]).growth(time="wave", random=["i"])


@pytest.fixture
def loaded(tmp_path):
    return lambda result, **options: ogive.load(result.save(tmp_path / "saved.json", **options))


def moved(source, item, by, **options):
    """The data, and whose answer an overwhelming shift raises."""
    plain = ogive.simulate(source, seed=1, **options)
    biased = ogive.simulate(source, seed=1, dif={item: {"by": by, "shift": 50}}, **options)
    return plain, biased[item] > plain[item]


@pytest.mark.parametrize("item", ["q1", "q2"])
def test_a_study_gives_dif_to_the_right_people(study_fit, item):
    plain, raised = moved(study_fit, item, "z")
    assert raised.equals((plain.z == 1) & (plain[item] == 0))
    with pytest.raises(ogive.InputError, match="changes within"):
        study_fit.simulate(dif={item: {"by": "q3", "shift": 1}})


def test_a_form_leaves_out_every_subitem(study_fit):
    assert "q2[m=1][0]" in study_fit.model.outcomes
    drawn = study_fit.simulate(seed=1, planned=[["q2"], []])
    assert drawn.q2.isna().groupby(drawn.id).mean().value_counts().to_dict() == {0: 150, 1: 150}


def test_fewer_waves_keep_the_moderated_items(study_fit):
    assert study_fit.model.moderators
    table = study_fit.power(400, waves=[3], replications=4, workers=1).table.set_index("parameter")
    row = table.loc["severity_q4_x"]
    assert row["failed"] == 0 and row["mean"] == pytest.approx(row["true"], rel=0.25)


def test_covariates_are_in_the_callers_units(data, loaded):
    calibration = ogive.irt(data, ITEMS, covariates=["x", "g"])
    saved, people = loaded(calibration), data[["x", "g"]]
    for source, options in ((calibration, {}), (saved, {"covariates": people})):
        plain, raised = moved(source, "q1", "x>=40", **options)
        assert raised.equals((plain.x >= 40) & (plain.q1 == 0))
        assert list(plain.x) == list(data.x) and list(plain.g) == list(data.g)
        assert plain.q1.mean() == pytest.approx(data.q1.mean(), abs=0.04)
        assert moved(source, "q1", "x", **options)[1].equals(plain.q1 == 0)
    drawn = ogive.simulate(saved, 20000, seed=1, covariates={"x": (40, 10), "g=b": 0.5})
    assert drawn.x.mean() == pytest.approx(40, abs=0.3)
    assert drawn.q1.mean() == pytest.approx(data.q1.mean(), abs=0.03)


def test_a_loaded_calibration_gives_each_group_its_subitem(data, loaded):
    calibration = ogive.dif(data, ITEMS, by="g").calibration
    saved = loaded(calibration)
    for people in (None, data[["g"]]):
        drawn = ogive.simulate(saved, seed=1, covariates=people)
        for level in "ab":
            assert drawn[f"q2[g={level}]"].notna().equals(drawn.group == f"g={level}")
    assert list(drawn.g) == list(data.g)
    before, after = (ogive.power(x, replications=4, workers=1).table for x in (calibration, saved))
    split = before.parameter.str.contains("q2")
    np.testing.assert_allclose(after.mean_se[split], before.mean_se[split], rtol=0.15)


def test_a_loaded_study_needs_to_know_whose_subitems_are(data, study_fit, loaded):
    saved = loaded(study_fit)
    with pytest.raises(ogive.InputError, match="data=True"):
        saved.simulate(covariates={"x": (40, 10)})
    for people in ({"x": (40, 10), "m": 0.5}, data[["x", "m"]]):
        drawn = saved.simulate(5000, seed=1, covariates=people)
        assert drawn["q2[m=1][0]"].notna().equals(drawn.m == 1)
        assert drawn["q2[m=0][3]"].notna().equals(drawn.m == 0)
        assert drawn.filter(like="q4").mean(axis=None) == pytest.approx(data.q4.mean(), abs=0.04)
    drawn = loaded(study_fit, data=True).simulate(seed=1)
    assert (drawn["q2[m=0][0]"].isna() != drawn["q2[m=1][0]"].isna()).all()


@pytest.mark.parametrize("by", ["wave>=2", "continuous(wave)"])
def test_dif_by_the_time(data, loaded, by):
    rng = np.random.default_rng(1)
    data = data.assign(q1=data.q1 * (rng.random(len(data)) > 0.25 * data.wave))
    fit = ogive.harmonize(data, ITEMS, id="id", by=[by]).growth(time="wave", random=["i"])
    assert fit.power(waves=[3], replications=2, workers=1).table.failed.max() == 0
    if by == "wave>=2":
        with pytest.raises(ogive.InputError, match="only a dropped wave has"):
            fit.power(waves=[2], replications=2, workers=1)
    drawn = loaded(fit).simulate(5000, seed=1)
    for wave, rate in data.groupby("wave").q1.mean().items():
        answers = drawn.filter(regex=rf"^q1.*\[{wave}\]$")
        assert (answers.count(axis=1) == 1).all()
        assert answers.sum(axis=1).mean() == pytest.approx(rate, abs=0.1)


def test_a_calibrations_own_fit_simulates_as_the_calibration_does(data, loaded):
    calibration = ogive.irt(data, ITEMS, covariates=["x"])
    plain, raised = moved(calibration.fit, "q1", "x>=40")
    assert plain.x.to_numpy() == pytest.approx(data.x.to_numpy())
    assert raised.equals((plain.x >= 39.5) & (plain.q1 == 0))
    split = loaded(ogive.dif(data, ITEMS, by="g").calibration)
    answered = split.fit.simulate(200, seed=1).filter(like="q2[").notna().sum(axis=1)
    assert (answered == 1).all()
