"""What the summary says, factor scores, and the text that tables become."""

import dataclasses
from dataclasses import replace

import engine_models
import numpy as np
import pandas as pd
import pytest
from engine_models import free
from pytest import approx
from results.builders import DATA, WAVES, by_name, curve, fitted, flat, in_two_groups, simulated

import ogive
from ogive.errors import InputError
from ogive.model.table import Constraint
from ogive.report.table import Alert, Heading, Paragraph, PValue, Table, alerts_first, cell_text
from ogive.report.text import to_text

OUTPUT = ("stdyx", "stdy", "std", "cinterval", "sampstat", "patterns", "residual", "tech1", "tech4")


@pytest.fixture(scope="module")
def binary():
    data = simulated(engine_models.growth(waves=5), 300).assign(x=np.tile([0.0, 1.0], 150))
    data.loc[:2, "x"] = np.nan
    return ogive.growth(data, [f"y{k}" for k in range(5)], times=range(5), covariates=["x"])


@pytest.fixture(scope="module")
def parallel_lines():
    """Residuals that alternate in sign, so that the unbounded slope variance is negative."""
    rng = np.random.default_rng(0)
    level, wobble = rng.normal(size=(2, 300, 1))
    waves = level + wobble * [1, -1, -1, 1] * 0.6 + rng.normal(size=(300, 4)) * 0.5
    return pd.DataFrame(waves, columns=WAVES)


def _without_covariance():
    model = curve(covariates=(), residual_label="e")
    return replace(model, parameters=tuple(r for r in model.parameters if r.name != "i ~~ s"))


def test_the_summary_says_who_was_dropped_and_how_the_model_was_fitted(binary):
    text = flat(binary.summary())
    assert "Dropped 3: missing covariate x" in text
    assert f"Integration {binary.integration.rule}" in text
    assert "s BY y0, y1, y2, y3, y4 at 0, 1, 2, 3, 4" in text
    assert "y0$1 ... y4$1 (5 equal) 0.000 fixed" in text


def test_odds_ratios_are_put_in_words_and_labelled_conditional(binary):
    ratio, text = np.exp(by_name(binary)["s~1"]), flat(binary.summary())
    assert f"multiplied by {ratio:.3g}" in text
    assert f"a fall of {100 * (1 - ratio):.2g}%" in text
    assert "conditional on the person" in text
    table = binary.odds_ratios().set_index(["lhs", "op"])
    assert table.odds_ratio["s", "~1"] == approx(ratio)
    assert table.upper["i", "~"] == approx(np.exp(by_name(binary, "upper")["i~x"]))


def test_a_variance_at_its_bound_is_named_first_and_has_no_wald_statistics(parallel_lines):
    fit = fitted(_without_covariance(), parallel_lines)
    row = fit.parameters.query("lhs == 's' and op == '~~'").iloc[0]
    assert row.at_bound
    assert row.estimate == approx(0, abs=1e-9)
    assert row[["se", "z", "p"]].isna().all()
    assert row.lower == 0 < row.upper
    assert "variance of s is at its bound of zero" in fit.blocks()[1].text
    assert "is conservative" in flat(fit.summary())
    with pytest.raises(InputError, match="at a bound"):
        fit.wald("s ~~ s")


def test_an_improper_solution_is_flagged(parallel_lines):
    fit = fitted(_without_covariance(), parallel_lines, improper=True)
    assert by_name(fit)["s~~s"] < 0
    assert "improper: the variance of s is negative" in fit.blocks()[1].text
    assert not fit.headline()["proper"]


def test_a_binding_constraint_is_named():
    model = curve([free("y0", "~", "x", 0, "b")])
    fit = fitted(replace(model, constraints=(Constraint("b", ">", 1.0),)))
    assert "holds as an equality" in fit.blocks()[1].text
    assert by_name(fit, "at_bound")["y0~x"]


def test_the_summary_says_how_a_categorical_predictor_entered():
    model = curve([free("u", "|", "t1", 0), free("i", "~", "u", 0)])
    text = flat(fitted(replace(model, categorical=("u",))).summary())
    assert "As a predictor, u enters as its observed value" in text


def test_equal_rows_of_many_occasions_share_a_line():
    model = engine_models.second_order(waves=6)
    (table,) = (
        block
        for block in fitted(model, simulated(model, 150)).blocks()
        if isinstance(block, Table) and "S.E." in block.columns
    )
    assert sum(not table.is_subheading(row) for row in table.rows) < 0.4 * len(model.parameters)


@pytest.mark.parametrize(
    "model",
    [engine_models.conditional(), engine_models.moderated(), engine_models.continuous(True)],
)
def test_every_output_option_adds_its_part(model):
    fit = fitted(model, simulated(model, 250), output=OUTPUT)
    headings = [block.text for block in fit.requested if isinstance(block, Heading)]
    assert len(headings) == len(OUTPUT) + 1
    assert "nan" not in flat(fit.summary()).split()


def test_sample_statistics_of_complete_data_are_the_plain_ones():
    data = DATA.dropna()
    blocks = fitted(curve(), data, output=("sampstat",)).requested
    covariances = next(b for b in blocks if isinstance(b, Table) and b.title == "Covariances")
    assert covariances.rows[-1][1:] == approx(data[[*WAVES, "x"]].cov(ddof=0).x.tolist())


def test_results_cannot_be_changed(binary):
    table, measures = binary.parameters, binary.measures
    table.loc[:, "estimate"], measures["aic"] = 0.0, 0.0
    assert binary.parameters.estimate.any()
    assert binary.measures["aic"] > 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        binary.title = "other"


def test_scores_keep_the_index_and_match_the_regression_formula():
    data = DATA.dropna().set_axis([f"p{k}" for k in range(len(DATA.dropna()))])
    fit = fitted(curve(covariates=()), data)
    value, loadings = by_name(fit), np.array([[1, t] for t in range(4)])
    mean = np.array([value["i~1"], value["s~1"]])
    prior = np.array([[value["i~~i"], value["i~~s"]], [value["i~~s"], value["s~~s"]]])
    total = loadings @ prior @ loadings.T + np.diag([value[f"{y}~~{y}"] for y in WAVES])
    gain = prior @ loadings.T @ np.linalg.inv(total)
    scores = fit.scores()
    assert scores.index.equals(data.index)
    wanted = mean + (data[list(WAVES)].to_numpy() - loadings @ mean) @ gain.T
    assert scores[["i", "s"]].to_numpy() == approx(wanted)
    assert scores.s_se.to_numpy() == approx(np.sqrt((prior - gain @ loadings @ prior)[1, 1]))


def test_new_rows_are_scored_by_column_name_and_group():
    fit = fitted(in_two_groups(curve()), group="arm")
    new = DATA[5:15].rename(columns=str.upper).assign(side=DATA.arm.map({0: "a", 1: "b"}))
    new.loc[5, "X"] = np.nan
    scores = fit.scores(new, group="side")
    assert scores.loc[5].isna().all()
    pd.testing.assert_frame_equal(scores.loc[6:], fit.scores().loc[6:14])
    with pytest.raises(InputError, match="Name the column"):
        fit.scores(new)
    with pytest.raises(InputError, match="model's groups are a, b"):
        fit.scores(new, group="ARM")


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (-1e-15, "0.000"),
        (0.00012, "1.2e-04"),
        (np.nan, ""),
        (7, "7"),
        (PValue(1e-5), "<0.001"),
        (PValue(np.nan), ""),
    ],
)
def test_cells(cell, text):
    assert cell_text(cell) == text


def test_text_puts_alerts_first_and_aligns_numbers():
    frame = pd.DataFrame({"item": ["a", "long"], "df": pd.array([10, None]), "p": [0.5, 0.0]})
    blocks = [Heading("Title", 1), Paragraph("Words."), Table.from_frame(frame), Alert("Look.")]
    assert to_text(alerts_first(blocks)).splitlines() == [
        *("Title", "=====", "", "*** Look.", "", "Words.", ""),
        "  item  df       p",
        "  a     10   0.500",
        "  long      <0.001",
    ]


def test_a_wide_table_continues_below():
    table = Table.of(["", *(f"column{k}" for k in range(30))], [["row", *range(30)]])
    lines = to_text([table]).splitlines()
    assert max(map(len, lines)) <= 100
    assert [int(word) for line in lines if "row" in line for word in line.split()[1:]] == [
        *range(30)
    ]
