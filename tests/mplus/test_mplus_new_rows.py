"""New rows are read as the fitted rows were, so the fitted rows must get their own scores."""

import numpy as np
import pandas as pd
import pytest
from mplus_support import DATA, write_input

import ogive

CURVE = "MODEL: i s | y1@0 y2@1 y3@2 y4@3;"
ROW = np.arange(len(DATA))
CODED = DATA.assign(
    y2=DATA.y2.mask(ROW % 5 == 0, -999),
    u1=DATA.u1.mask(ROW % 4 == 0, -999),
    x=DATA.x.mask(ROW % 7 == 0, -999),
    t3=DATA.t3.mask(ROW % 6 == 0, -999),
    g=DATA.g.mask(ROW % 11 == 0, -999),
)
FACTOR = "ANALYSIS: ESTIMATOR = ML;\nMODEL: f BY u1-u4;"
INPUTS = {
    "codes": f"USEV = y1-y4 x;\n{CURVE} i ON x;",
    "categorical": f"USEV = u1-u4; CATEGORICAL = u1-u4;\n{FACTOR}",
    "cut": f"USEV = u1-u4; CATEGORICAL = u1-u4;\nDEFINE: CUT u1-u4 (0);\n{FACTOR}",
    "centred": f"USEV = y1-y4 x z;\nDEFINE: CENTER x (GRANDMEAN); STANDARDIZE z;\n"
    f"{CURVE} i ON x z;",
    "created": "USEV = y1-y4 m big;\nDEFINE: m = MEAN(u1-u3) + LOG(2); big = 0; "
    "IF (x GT 0 OR x EQ _MISSING) THEN big = 1; IF (z GT 1) THEN y1 = _MISSING;\n"
    f"{CURVE} i ON m big;",
    "groups": f"USEV = y1-y4; GROUPING = g (1 = boys 2 = girls);\n{CURVE}",
    "made groups": f"USEV = y1-y4; GROUPING = h (0 = a 5 = b);\nDEFINE: h = 5 * (g - 1);\n{CURVE}",
    "times": "USEV = y1-y4; TSCORES = t1-t4;\nANALYSIS: TYPE = RANDOM;\n"
    "MODEL: i s q | y1-y4 AT t1-t4; q@0; q WITH i@0 s@0;",
}


@pytest.mark.parametrize("text", INPUTS.values(), ids=INPUTS)
def test_a_few_of_the_fitted_rows_get_their_own_scores(text, tmp_path):
    fit = ogive.run(write_input(tmp_path, f"MISSING = ALL (-999); {text}", CODED))
    expected = fit.scores().reindex(range(30))  # Other rows may be integrated on other nodes.
    for each in (fit, ogive.load(fit.save(tmp_path / "fit.json"))):
        pd.testing.assert_frame_equal(each.scores(CODED.head(30)), expected, atol=1e-3)


def test_a_created_variable_and_group_labels_can_be_given(tmp_path):
    text = f"USEV = y1-y4 w2; GROUPING = g (1 = a 2 = b);\nDEFINE: w2 = 2 * x;\n{CURVE} i ON w2;"
    fit = ogive.run(write_input(tmp_path, text, DATA))
    new = DATA.assign(W2=2 * DATA.x, sex=DATA.g.map({1: "a", 2: "b"})).drop(columns=["x", "g"])
    np.testing.assert_allclose(fit.scores(new, group="sex"), fit.scores())
    with pytest.raises(ogive.InputError, match="Name the column"):
        fit.scores(new)
    with pytest.raises(ogive.InputError, match="numbered 1"):
        fit.scores(new.assign(g=7))


def test_simulated_rows_are_not_transformed_twice():
    fit = ogive.fit(f"{CURVE} i ON x;\nDEFINE: x = x + 10; y1 = y1 / 2;", DATA)
    plain = ogive.fit(f"{CURVE} i ON x;", DATA.assign(x=DATA.x + 10, y1=DATA.y1 / 2))
    simulated = fit.simulate(seed=1).head(20)
    np.testing.assert_allclose(fit.scores(simulated), plain.scores(simulated), atol=1e-6)


def test_cluster_means_are_refused_by_name():
    fit = ogive.fit(f"{CURVE} i ON x;\nDEFINE: CENTER x (GROUPMEAN);", DATA, cluster="school")
    with pytest.raises(ogive.InputError, match="DEFINE made x from the means"):
        fit.scores(DATA)


def test_define_sees_ordered_text_as_it_did():
    words = pd.CategoricalDtype(["never", "sometimes", "often"], ordered=True)
    data = DATA.assign(
        **{
            f"u{k}": pd.Categorical.from_codes(DATA[f"u{k}"].astype(int), dtype=words)
            for k in "1234"
        }
    )
    fit = ogive.fit(f"DEFINE: CUT u1 (1);\n{FACTOR}", data, categorical=["u1", "u2", "u3", "u4"])
    np.testing.assert_allclose(fit.scores(data.head(9)), fit.scores().head(9), atol=1e-4)


@pytest.mark.parametrize("group", ["g", "z>=0"])
def test_define_sees_the_grouping_column_as_the_data_have_it(group):
    fit = ogive.fit(f"{CURVE}\nDEFINE: IF (g EQ 1) THEN y1 = y1 + 1;", DATA, group=group)
    by_hand = ogive.fit(CURVE, DATA.assign(y1=DATA.y1 + (DATA.g == 1)), group=group)
    assert fit.loglik == pytest.approx(by_hand.loglik, abs=1e-6)
    np.testing.assert_allclose(fit.scores(DATA), by_hand.scores(), atol=1e-5)
