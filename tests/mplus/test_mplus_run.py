"""Whole runs: files, the command, text on a DataFrame, and written syntax."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from mplus_support import DATA, write_input

import ogive
from ogive.cli import main

CURVE = "i s | y1@0 y2@1 y3@2 y4@3;"
BINARY = ["b1", "b2", "b3", "b4"]
ORDINAL = ["u1", "u2", "u3", "u4"]
REGRESSION = "USEVARIABLES = d x z;\nMODEL: d ON x z;\n"


def estimate(fit, name):
    lhs, op, rhs = (*name.split("|"), "")[:3]
    rows = fit.parameters
    return rows.estimate[
        (rows.lhs == lhs) & (rows.op == op) & ((rows.rhs == rhs) | (op == ":="))
    ].item()


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["run", *map(str, arguments)])
    return stop.value.code, *capsys.readouterr()


def test_regression_is_least_squares(tmp_path):
    fit = ogive.run(write_input(tmp_path, REGRESSION))
    exact = np.linalg.lstsq(np.column_stack([np.ones(len(DATA)), DATA.x, DATA.z]), DATA.d)[0]
    assert [estimate(fit, x) for x in ("d|~1", "d|~|x", "d|~|z")] == pytest.approx(exact, abs=1e-5)


def test_text_pasted_from_a_paper_matches_growth(tmp_path):
    data = DATA[BINARY].mask(np.random.default_rng(0).random((len(DATA), 4)) < 0.1)
    data.fillna(-999).to_csv(tmp_path / "example.dat", header=False, index=False, sep="\t")
    (tmp_path / "paper.inp").write_bytes(
        "\ufeffDATA: FILE IS “EXAMPLE\r\n   .dat”;\r\nVARIABLE:NAMES ARE B1-B4;\r\n⋮\r\n"
        "CATEGORICAL VARIABLES ARE B1-B4;\r\nANALYSIS:\tESTIMATOR=ML;\r\nLINK=LOGIT;\r\n"
        "MISSING = ALL (−999);\r\nMODEL:\r\nI S | B1@0 B2@1 B3@2 B4@3;\r\n"
        "I WITH S; [B1$1− B4$1@0];; [I]".encode()
    )
    fit, direct = ogive.run(tmp_path / "paper.inp"), ogive.growth(data, BINARY, times=range(4))
    assert fit.loglik == pytest.approx(direct.loglik, abs=0.005)
    assert estimate(fit, "I|~1") == pytest.approx(estimate(direct, "i|~1"), abs=0.002)


def test_a_foreign_path_points_to_the_data_option(tmp_path, capsys):
    path = write_input(tmp_path, REGRESSION)
    path.write_text(path.read_text().replace("data.dat", '"C:\\Users\\me\\My\n  Study\\x.dat"'))
    status, _, error = command(capsys, path)
    assert status == 2 and "--data" in error and "line 1" in error
    assert command(capsys, path, "--data", tmp_path / "data.dat")[0] == 0


@pytest.mark.parametrize("name", ["data.pq", "data.por", "data.dta"])
def test_tables_are_matched_by_name_but_a_dta_file_is_mplus_data(tmp_path, name):
    path = write_input(tmp_path, REGRESSION)
    turned = DATA[DATA.columns[::-1]]
    turned.to_parquet(tmp_path / "data.pq")
    pyreadstat.write_por(turned, tmp_path / "data.por")
    (tmp_path / "data.dta").write_bytes((tmp_path / "data.dat").read_bytes())
    assert ogive.run(path, tmp_path / name).loglik == pytest.approx(ogive.run(path).loglik)


@pytest.mark.parametrize(
    ("report", "message"), [("r.pdf", "which format"), ("r.txt", "both named")]
)
def test_outputs_are_checked_before_the_fit(tmp_path, report, message):
    path = write_input(tmp_path, REGRESSION)
    with pytest.raises(ogive.InputError, match=message):
        ogive.run(path, json=tmp_path / "r.txt", report=tmp_path / report)
    assert not (tmp_path / "r.txt").exists()


def test_an_efa_does_not_overwrite_its_input_or_save_where_that_is(tmp_path):
    path = write_input(tmp_path, "USEVARIABLES = y1-y4;\nANALYSIS: TYPE = EFA 1 1;")
    result = ogive.run(path)
    with pytest.raises(ogive.InputError, match="would overwrite the input"):
        result.save(path)
    assert "model.inp" not in result.save(tmp_path / "efa.json").read_text()


def test_exit_statuses(tmp_path, capsys, monkeypatch):
    path = write_input(tmp_path, REGRESSION + "OUTPUT: TECH8 STDYX;")
    status, text, _ = command(capsys, path, "--json", tmp_path / "fit.json")
    assert status == 0 and "does not print TECH8" in text and "STDYX" in text
    assert json.loads((tmp_path / "fit.json").read_text())["fit"]["n_parameters"] == 4
    assert command(capsys, tmp_path / "absent.inp")[0] == 2
    status, _, error = command(capsys, write_input(tmp_path, "USEV = y1-y4;\nMODEL: f BY y1-y4*;"))
    assert status == 3 and "not identified" in error and "f" in error

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("ogive.analyses.run.estimate", interrupt)
    assert command(capsys, path)[0] == 130


def test_a_plain_run_needs_no_heavy_library(tmp_path):
    path = write_input(tmp_path, f"USEV = y1-y4;\nMODEL: {CURVE}")
    script = f"import sys, ogive; ogive.run({str(path)!r}).summary(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert {"pandas", "matplotlib", "scipy.stats", "scipy.optimize"}.isdisjoint(
        loaded.stdout.split()
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.assign(b2=DATA.b2.mask(DATA.index < 5, -999)), "b2 has the value -999"),
        (DATA.assign(**dict.fromkeys(BINARY, 1.0)), "always 1"),
        (pd.concat([DATA, DATA[7:8]]), "Rows 8 and 301"),
    ],
)
def test_bad_data(tmp_path, data, message):
    text = "USEV = b1-b4; CATEGORICAL = ALL; IDVARIABLE = id;\nMODEL: i | b1-b4;"
    with pytest.raises(ogive.InputError, match=message):
        ogive.run(write_input(tmp_path, text, data))


def test_scoring_with_no_free_parameters(tmp_path):
    data = DATA.assign(y2=DATA.y2.mask(DATA.index == 0))
    text = (
        "USEV = y1 y2; IDVARIABLE = id; AUXILIARY = z; MISSING = .;\n"
        "MODEL: f BY y1-y2@1; f@1; y1-y2@1; [y1-y2@0];\n"
        "SAVEDATA: FILE = ..\\..\\scores.dat; SAVE = FSCORES; MISSFLAG = -99;"
    )
    fit = ogive.run(write_input(tmp_path, text, data), out=tmp_path / "out")
    y1, y2, z, person, score, spread = np.loadtxt(tmp_path / "out" / "scores.dat").T
    assert fit.n_parameters == 0 and "y1 y2 z id f f_se" in " ".join(fit.notes)
    assert y2[0] == -99 and np.array_equal(person, data.id) and np.array_equal(z, data.z)
    np.testing.assert_allclose(score, [y1[0] / 2, *(y1 + y2)[1:] / 3], atol=1e-9)
    np.testing.assert_allclose(spread[1:], 3**-0.5)
    assert fit.scores().index[0] == 101


@pytest.mark.parametrize("name", ["data.dat", "model.inp"])
def test_inputs_are_never_overwritten(tmp_path, name):
    path = write_input(tmp_path, f"{REGRESSION}SAVEDATA: FILE = {name};")
    before = (tmp_path / name).read_bytes()
    with pytest.raises(ogive.InputError, match="overwrite"):
        ogive.run(path)
    with pytest.raises(ogive.InputError, match="overwrite"):
        ogive.run(path, out=tmp_path / "out", json=tmp_path / name)
    assert (tmp_path / name).read_bytes() == before


def test_difference_test_across_two_inputs(tmp_path):
    head = "USEV = u1-u4; CATEGORICAL = u1-u4;\n"
    general = ogive.run(
        write_input(tmp_path, f"{head}MODEL: f BY u1-u4;\nSAVEDATA: DIFFTEST = d.dat;")
    )
    tested = ogive.run(
        write_input(tmp_path, f"{head}MODEL: f BY u1-u4@1;\nANALYSIS: DIFFTEST = d.dat;")
    )
    shown = tested.summary().partition("Difference test")[2]
    assert f"{ogive.compare(tested, general).statistic:.3f}" in shown
    with pytest.raises(ogive.InputError, match="not nested"):
        ogive.run(
            write_input(tmp_path, f"{head}MODEL: f BY u1-u4; u1 WITH u2;\nANAL: DIFF = d.dat;")
        )


def test_indirect_effects_multiply_the_paths():
    fit = ogive.fit("y1 ON x; y2 ON x y1; d ON y2;\nMODEL INDIRECT: d IND x; d VIA y1 x;", DATA)
    a, b, c, e = (estimate(fit, x) for x in ("y1|~|x", "y2|~|y1", "y2|~|x", "d|~|y2"))
    assert estimate(fit, "d VIA y1 x|:=") == pytest.approx(a * b * e)
    assert estimate(fit, "d IND x, total|:=") == pytest.approx((a * b + c) * e)


def test_a_continuous_mediator_is_standardised_by_its_implied_variance(tmp_path):
    fit = ogive.fit("y1 ON x@0; y1@4; b1 ON y1;", DATA, categorical="b1", estimator="ML")
    slope = estimate(fit, "b1|~|y1")
    for each in (fit, ogive.load(fit.save(tmp_path / "fit.json"))):
        found = each.parameters.query("lhs == 'b1' and op == '~'").std_estimate.item()
        assert found == pytest.approx(2 * slope / np.sqrt(4 * slope**2 + np.pi**2 / 3))


def test_bootstrap_and_efa_run():
    fit = ogive.fit("d ON x;\nANALYSIS: BOOTSTRAP = 20;\nOUTPUT: CINTERVAL (BCBOOT);", DATA)
    assert (fit.interval, len(fit.thetas)) == ("bias-corrected", 20)
    explored = ogive.fit("VARIABLE: USEV = y1-y4 d;\nANALYSIS: TYPE = EFA 1 1;", DATA)
    exact = np.linalg.eigvalsh(DATA[["y1", "y2", "y3", "y4", "d"]].corr())[::-1]
    assert explored.headline()["eigenvalues"] == pytest.approx(exact, abs=1e-4)


def test_frames_with_text_give_the_numeric_result():
    words = ["never", "sometimes", "often"]
    data = DATA.assign(u4=DATA.u4.replace(1, 0))
    text = (
        data.assign(
            **{
                x: pd.Categorical.from_codes(
                    data[x].astype(int), words, ordered=True
                ).remove_unused_categories()
                for x in ORDINAL
            },
            g=data.g.map({1: "a boy", 2: "girl"}),
            school="s" + data.school.astype(str),
        )
        .rename(columns={"x": "my x"})
        .set_index("id")
    )
    model = "i | u1-u4; i ON {};\nMODEL {}: i@1;"
    shared = {"categorical": ORDINAL, "group": "g", "cluster": "school", "estimator": "MLR"}
    plain = ogive.fit(model.format("x", 1), data, **shared)
    fit = ogive.fit(model.format("my_x", "a_boy"), text, **shared)
    np.testing.assert_allclose(fit.parameters.se, plain.parameters.se, rtol=1e-6)
    assert fit.model.groups == ("a boy", "girl") and fit.sample.categories["u4"] == tuple(words)
    assert fit.scores().index.equals(text.index)


def test_a_fit_to_labelled_answers_scores_the_same_file(tmp_path):
    named = {name: {0: "never", 1: "sometimes", 2: "often"} for name in ORDINAL}
    pyreadstat.write_sav(DATA, tmp_path / "data.sav", variable_value_labels=named)
    data = ogive.read(tmp_path / "data.sav")
    fit = ogive.fit("f BY u1-u4;", data, categorical=ORDINAL, estimator="ML")
    pd.testing.assert_frame_equal(fit.scores(data), fit.scores())


def test_columns_that_mplus_text_spells_otherwise_are_scored_and_simulated():
    data = DATA[BINARY].rename(columns=lambda name: f"wave {name[1]}")
    fit = ogive.fit("f BY wave_1-wave_4;", data, categorical=list(data), estimator="ML")
    pd.testing.assert_frame_equal(fit.scores(data), fit.scores())
    assert list(fit.simulate(seed=1)) == list(data)


def test_a_variance_fixed_at_zero_takes_its_default_covariances_with_it():
    fit = ogive.fit(f"{CURVE} s@0;", DATA)
    same = ogive.growth(DATA, ["y1", "y2", "y3", "y4"], link="identity", random=["i"])
    assert (fit.n_parameters, fit.loglik) == (same.n_parameters, pytest.approx(same.loglik))
    in_one = ogive.fit(f"{CURVE}\nMODEL 1: s@0;", DATA, group="g").parameters
    assert in_one.query("op == '~~' and lhs != rhs").free.tolist() == [False, True]
    with pytest.raises(ogive.InputError, match="s has no variance but covaries"):
        ogive.fit(f"{CURVE} s@0; i WITH s;", DATA)


def long_form(stem):
    long = pd.wide_to_long(DATA, [stem, "t"], "id", "wave").reset_index()
    return long.assign(arm=long.g.map({1: "new drug", 2: "placebo"})).sample(
        frac=0.9, random_state=1
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: ogive.fit(
            f"{CURVE} i s ON x (a b); y1 WITH y2;\nMODEL CONSTRAINT: NEW(r); r = a / b; a > "
            "-1;\nMODEL TEST: a = b;",
            DATA,
        ),
        lambda: ogive.fit(
            "f BY u1-u4; f ON x;\nMODEL 2: [u2$1];", DATA, categorical=ORDINAL, group="g"
        ),
        lambda: ogive.fit("f BY y1-y4;\nVARIABLE: CLASSES = c (2); KNOWNCLASS = c (g);", DATA),
        lambda: ogive.fit(
            "f BY y1-y4; f (v);\nVARIABLE: CONSTRAINT = x;\nMODEL CONSTRAINT: NEW(a b); v = EXP(a "
            "+ b*x);",
            DATA,
        ),
        lambda: ogive.fit(
            "i s | y1-y4 AT t1-t4;",
            DATA,
            times=["t1", "t2", "t3", "t4"],
            cluster="school",
            weights="w",
        ),
        lambda: ogive.growth(
            DATA.assign(u2=DATA.u2.replace(1, 2)), ORDINAL, times=[0, 1, 2, 3], random=["i"]
        ),
        lambda: ogive.growth(DATA, ORDINAL, times=[0, 1, 2, 3], estimator="WLSMV", group="g"),
        lambda: ogive.growth(
            long_form("b"), "b", id="id", time="wave", random=["i"], covariates=["C(arm)", "x*z"]
        ),
        lambda: ogive.growth(
            long_form("y"),
            "y",
            id="id",
            time="t",
            link="identity",
            shape="quadratic",
            center=1,
            random=["i", "s"],
        ),
        lambda: ogive.growth(
            long_form("y"), "y", id="id", time="t", link="identity", knots=[1.5], random=["i"]
        ),
    ],
)
def test_written_syntax_refits_to_the_same_answer(tmp_path, make):
    fit = make()
    text = fit.syntax(data=tmp_path / "refit.dat")
    (tmp_path / "refit.inp").write_text(text)
    again = ogive.run(tmp_path / "refit.inp")
    assert max(map(len, text.splitlines())) <= 90
    assert (again.n_parameters, again.n_observations) == (fit.n_parameters, fit.n_observations)
    assert again.value == pytest.approx(fit.value, abs=0.005)
    errors = [np.sort(np.diag(each.covariance)) for each in (again, fit)]
    np.testing.assert_allclose(*errors, rtol=0.01)


def test_written_syntax_runs_on_the_same_frame():
    data = DATA.rename(columns={f"y{k}": f"wave {k}" for k in range(1, 5)})
    fit = ogive.growth(data, [f"wave {k}" for k in range(1, 5)], times=range(4), link="identity")
    assert ogive.fit(fit.syntax(), data).loglik == pytest.approx(fit.loglik, abs=1e-5)
