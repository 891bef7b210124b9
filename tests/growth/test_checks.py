"""What a growth model's summary checks."""

import re

import numpy as np
import pandas as pd
import pytest
from growth.panels import long_panel, waves, widen

import ogive
from ogive.analyses import checks_larger
from ogive.estimation.likelihood import Likelihood
from ogive.report.table import Alert, Table

LONG = long_panel(7, 200)
NORMAL = {"id": "id", "time": "t", "link": "identity"}


def alerts(fit):
    return " ".join(block.text for block in fit.checks if isinstance(block, Alert))


def table(fit, title):
    return next(b for b in fit.checks if isinstance(b, Table) and b.title.startswith(title))


def test_the_shape_test_is_the_likelihood_ratio_against_free_wave_means():
    data = LONG.assign(y=LONG.y + (LONG.wave == 1))
    fit = ogive.growth(data, "y", **NORMAL)
    free = ogive.growth(data, "y", **NORMAL, time_varying="I(t == 0) + I(t == 1) + I(t == 2)")
    assert "does not fit (against a free mean at each wave" in alerts(fit)
    assert f"chi-square {2 * (free.loglik - fit.loglik):.2f} on 3 df" in alerts(fit)
    assert "The shape of y does not fit" in fit.summary()[:150]


@pytest.mark.parametrize("estimator", ["ML", "MLR"])
def test_own_times_are_checked_against_a_spline(estimator):
    data = long_panel(8, 200, own_times=True)
    bent = data.assign(y=data.y + 0.12 * (data.t - 3) ** 2)
    options = {**NORMAL, "estimator": estimator}
    assert not alerts(ogive.growth(data, "y", **options))
    assert "against a spline" in alerts(ogive.growth(bent, "y", **options))
    assert not alerts(ogive.growth(bent, "y", **options, shape="quadratic", random=["i", "s"]))


def test_the_shape_of_a_least_squares_fit_is_checked():
    bent = LONG.assign(u=np.where(LONG.wave == 3, np.minimum(LONG.u + LONG.b, 2), LONG.u))
    assert "does not fit" in alerts(ogive.growth(bent, "u", id="id", time="t", estimator="WLSMV"))


def score_statistic(fit):
    return float(re.search(r"score chi-square (\S+) on 3 df", " ".join(fit.summary().split()))[1])


def test_the_score_test_is_near_the_likelihood_ratio_and_allows_for_clusters():
    data, options = (
        LONG.assign(t=LONG.t.replace({0: 0.95})),
        {"id": "id", "time": "t", "random": "i"},
    )
    fit, free = (ogive.growth(data, "u", **options, shape=shape) for shape in ("linear", "free"))
    assert score_statistic(fit) == pytest.approx(2 * (free.loglik - fit.loglik), rel=0.1)
    twins = pd.concat([data, data.assign(id=-data.id)]).assign(pair=lambda x: x.id.abs())
    assert score_statistic(ogive.growth(twins, "u", **options, cluster="pair")) == pytest.approx(
        score_statistic(ogive.growth(data, "u", **options, estimator="MLR")), rel=0.01
    )


def test_a_costly_score_test_agrees_with_the_one_from_the_hessian(monkeypatch):
    exact = score_statistic(ogive.growth(LONG, "u", id="id", time="t"))
    fit = ogive.growth(LONG, "u", id="id", time="t")
    monkeypatch.setattr(Likelihood, "costly_hessian", True)
    assert score_statistic(fit) == pytest.approx(exact, rel=0.01)


def test_a_saturated_curve_has_no_shape_test():
    for fit in (
        ogive.growth(LONG, "y", **NORMAL, shape="free"),
        ogive.growth(LONG.query("wave < 3"), "y", **NORMAL, random="i"),
    ):
        assert "There is no test of the shape of y" in fit.summary()


def test_checks_wait_for_the_summary_and_never_break_it(monkeypatch):
    calls = []

    def fail(*arguments, **keywords):
        calls.append(arguments)
        raise ogive.EstimationError("It did not converge.")

    monkeypatch.setattr(checks_larger, "estimate", fail)
    fit = ogive.growth(LONG, "y", **NORMAL)
    assert not calls
    assert "could not be fitted. It did not converge." in " ".join(fit.summary().split())


@pytest.mark.parametrize(
    "how", [{"covariates": {"i": "sex"}}, {"covariates": {"i": "C(sex)"}}, {"group": "sex"}]
)
def test_people_compared_at_different_times(how):
    apart = LONG.assign(t=LONG.t + 4.5 * LONG.sex)
    assert "barely overlap in t" in alerts(ogive.growth(apart, "y", **NORMAL, **how))
    assert "overlap" not in alerts(ogive.growth(LONG, "y", **NORMAL, **how))


def test_cohorts_on_one_curve_are_not_being_compared():
    apart = LONG.assign(t=LONG.t + 4.5 * LONG.sex)
    assert "overlap" not in alerts(ogive.growth(apart, "y", **NORMAL, group="sex", equal="all"))


def test_people_remaining_at_each_wave():
    wide = widen(LONG, "b")
    rows = table(ogive.growth(wide, waves("b")), "People at each wave").rows
    seen = wide[waves("b")].notna()
    assert [row[1] for row in rows] == seen.sum().tolist()
    assert [row[3] for row in rows] == [seen.iloc[:, k:].any(axis=1).sum() for k in range(5)]


def test_a_categorical_covariates_joint_test_ignores_the_reference():
    fit, other = (ogive.growth(LONG, "y", **NORMAL, covariates=x) for x in ("arm", "C(arm, 'low')"))
    rows = table(fit, "Joint tests").rows
    assert [(row[1], row[3]) for row in rows] == [("i", 2), ("s", 2), ("all", 4)]
    assert rows[0][2] == pytest.approx(fit.wald("i ~ arm[low]", "i ~ arm[placebo]").statistic)
    statistics = [row[2] for row in table(other, "Joint tests").rows]
    assert statistics == pytest.approx([row[2] for row in rows], rel=1e-3)


@pytest.mark.parametrize("estimator", ["ML", "WLSMV"])
def test_cohorts_on_one_curve_show_a_bend_that_none_shows_alone(estimator):
    rng = np.random.default_rng(0)
    cohort, level = rng.integers(0, 4, 600), rng.normal(size=600)
    times = {k: [k, k + 1] for k in range(4)}
    options = {"group": "cohort", "times": times, "equal": "all", "random": "i"}
    for bend in (0.0, 0.35):
        age = cohort + np.array([[0], [1]])
        first, second = level + 0.2 * age - bend * (age - 2) ** 2 + rng.normal(size=(2, 600)) > 0
        data = {"cohort": cohort, "y1": first, "y2": second}
        fit = ogive.growth(data, ["y1", "y2"], **options, estimator=estimator)
        assert ("does not fit" in alerts(fit)) == bool(bend)
        assert "on 3 df" in " ".join(fit.summary().split()).split("shape of y")[1]
        assert not fit.notes


def test_a_missing_code_in_a_continuous_variable_is_pointed_out():
    coded = LONG.assign(age=LONG.age.mask(LONG.id == 101, 999), y=LONG.y.mask(LONG.index == 7, -99))
    text = alerts(ogive.growth(coded, "y", **NORMAL, covariates="log(age)"))
    assert "The value 999 in age" in text and "The value -99 in y[" in text
    assert "The value" not in alerts(ogive.growth(LONG, "y", **NORMAL, covariates="age"))


def test_checks_do_not_inherit_a_stated_number_of_nodes(monkeypatch):
    stated = []

    def watched(model, sample, options):
        stated.append(options.min_nodes)
        return Likelihood(model, sample, options)

    monkeypatch.setattr("ogive.analyses.checks_larger.Likelihood", watched)
    data = ogive.example("parallel").head(150)
    ys, zs = list(data)[:3], list(data)[5:8]
    text = f"i | {' '.join(ys)}; j | {' '.join(zs)};\nANALYSIS: INTEGRATION = 40;"
    fit = ogive.fit(text, data, categorical=ys + zs, estimator="ML")
    assert "same-wave" in fit.summary()
    assert fit.options.min_nodes == 40 and set(stated) == {0}


def test_missing_codes_in_times_and_in_new_rows_are_named():
    own = LONG.assign(t=LONG.t + np.random.default_rng(0).random(len(LONG)) / 2)
    coded = own.assign(t=own.t.mask(np.arange(len(own)) < 1, -999))
    assert "-999 in" in alerts(ogive.growth(coded, "y", **NORMAL, random=["i"]))
    fit = ogive.growth(LONG, "y", **NORMAL)
    with pytest.warns(ogive.OgiveWarning, match="-999 in y"):
        fit.scores(LONG.head(1).assign(y=-999))
