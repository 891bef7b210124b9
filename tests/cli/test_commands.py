import contextlib
import json
import os
import signal
import subprocess
import sys

import docx
import pandas as pd
import pyreadstat
import pytest

import ogive
from ogive.cli import main
from ogive.cli.words import Columns

YS, ZS = ([f"{stem}{k}" for k in range(1, 6)] for stem in "yz")
ITEMS = [f"item{k}" for k in range(3, 8)]


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a line in an empty folder, checks its exit status, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["ogive", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = " ".join("".join(capsys.readouterr()).split())
        assert stop.value.code == status, printed
        return printed

    return run


@pytest.fixture
def long():
    data = ogive.example("cross_study")
    data = data[data["id"] % 2 == 0].reset_index(drop=True)
    data.to_csv("long.csv", index=False)
    return data


def loglik(path):
    with open(path) as file:
        return pytest.approx(json.load(file)["fit"]["loglik"], abs=1e-6)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("y1-y10", ["y1", "y2", "y10"]),
        ("Y1 - y2, AGE", ["y1", "y2", "age"]),
        ("age-x1", ["age", "y1", "x1"]),
        ("pre-test y2", ["pre-test", "y2"]),
        ("t1_dep-t2_dep", ["t1_dep", "t2_dep"]),
        ("my score", ["my score"]),
    ],
)
def test_column_ranges(typed, meant):
    names = ["age", "y1", "x1", "y10", "y2", "pre-test", "t1_dep", "t1_anx", "t2_dep", "my score"]
    assert Columns(names).several([typed]) == meant


def test_a_labelled_spss_file_becomes_a_word_table_and_a_figure(command):
    data = ogive.example("ordinal_probit")
    labels = {0: "never", 1: "last year", 2: "last half-year", 3: "last quarter", 9: "refused"}
    pyreadstat.write_sav(
        data.fillna(9),
        "data.sav",
        variable_value_labels=dict.fromkeys(YS, labels),
        missing_ranges={name: [9] for name in YS},
    )
    printed = command(
        "growth data.sav y1-y5 --times 0,1,2,3,5 --link probit --json fit.json --table t.docx "
        "--figure f.png --figure path=p.svg --scores s.csv --predictions p.csv"
    )
    fit = ogive.growth(data, YS, times=[0, 1, 2, 3, 5], link="probit")
    assert fit.loglik == loglik("fit.json")
    assert "never < last year < last half-year < last quarter" in printed
    cells = [cell.text for row in docx.Document("t.docx").tables[0].rows for cell in row.cells]
    assert f"{-2 * fit.loglik:.2f}" in cells
    assert min(map(os.path.getsize, ["f.png", "p.svg"])) > 5000
    assert pd.read_csv("s.csv")["s"].tolist() == pytest.approx(fit.scores()["s"].tolist())
    assert pd.read_csv("p.csv")["estimate"].sum() == pytest.approx(5)


def test_parallel_processes_from_an_mplus_data_file(command):
    data = ogive.example("parallel")
    data.fillna(-999).to_csv("d.dat", sep=" ", header=False, index=False)
    command(
        "growth d.dat wife=y1-y5 husband=z1-z5 --names y1-y5,z1-z5 --missing -999 --times "
        "-2,-1,0,1,3 --estimator wlsmv --residual-correlations same-wave=free "
        "--shape husband=quadratic --random husband=i,s --collapse 0=0,1=1,2=2,3=2 --json f.json"
    )
    fit = ogive.growth(
        data,
        {"wife": YS, "husband": ZS},
        times=[-2, -1, 0, 1, 3],
        estimator="WLSMV",
        residual_correlations={"same-wave": "free"},
        shape={"husband": "quadratic"},
        random={"husband": ["i", "s"]},
        collapse={0: 0, 1: 1, 2: 2, 3: 2},
    )
    assert ogive.load("f.json").start == pytest.approx(fit.start)


def test_long_data_with_covariates_by_factor(command, long):
    command(
        "growth long.csv item1 --id ID --time age --knots 7 --center 12 --random i "
        "--covariates i=male*coa --covariates s2=C(study) --json f.json"
    )
    covariates = {"i": ["male*coa"], "s2": ["C(study)"]}
    fit = ogive.growth(
        long, "item1", id="id", time="age", knots=[7], center=12, random="i", covariates=covariates
    )
    assert fit.loglik == loglik("f.json")


def test_examples_then_compare(command):
    assert "cross_study" in command("example")
    for name in ("ordinal_probit", "ordinal_intercept", "binary_probit"):
        command(f"example {name} --out copied --json {name}.json")
    assert "chi-bar-square" in command("compare ordinal_probit.json ordinal_intercept.json")
    unlike = "compare ordinal_probit.json binary_probit.json"
    assert "add --no-test" in command(unlike, 2)
    command(f"{unlike} --no-test --labels A,B --table t.csv")
    with open("t.csv", encoding="utf-8-sig") as file:
        assert "Indicators,Ordinal,Binary\n" in file.readlines()


@pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")
def test_irt_and_dif(command, long):
    people = long.groupby("id").head(1)
    people.to_excel("one.xlsx", index=False)
    command("irt one.xlsx item3-item7 --json cal.json --scores s.csv --id id --method eap")
    scores = ogive.irt(people, ITEMS).scores(method="eap")
    assert pd.read_csv("s.csv")["score"].tolist() == pytest.approx(scores["score"].tolist())
    assert pd.read_csv("s.csv")["id"].tolist() == people["id"].tolist()
    assert "would overwrite" in command(
        "irt one.xlsx item3-item7 --fixed cal.json --json cal.json", 2
    )
    command("irt one.xlsx item3-item7 --model 1PL --json equal.json")
    gain = 2 * (ogive.load("cal.json").loglik - ogive.load("equal.json").loglik)
    assert f"likelihood-ratio test {gain:.3f} 4 " in command("compare equal.json cal.json")
    command("dif one.xlsx item3-item7 --by male --anchors item6,item7 --table d.csv")
    tests = ogive.dif(people, ITEMS, "male", anchors=["item6", "item7"]).table
    written = pd.read_csv("d.csv", skiprows=1, nrows=3)
    assert written["g2"].tolist() == pytest.approx(tests["g2"][:3].tolist())


@pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")
def test_harmonize_by_the_papers_procedure(command, long):
    command(
        "harmonize long.csv item3-item7 --id id --by age>=12 --seed 3 --procedure paper --time age "
        "--center 12 --random i --scores s.csv --table t.md --report r.txt --json study.json"
    )
    assert "earlier calibration" in command("irt long.csv item3-item7 --fixed study.json")
    study = ogive.harmonize(long, ITEMS, id="id", by=["age>=12"], seed=3, procedure="paper")
    pd.testing.assert_frame_equal(pd.read_csv("s.csv"), study.scores, check_dtype=False)
    with open("t.md", encoding="utf-8") as table, open("r.txt", encoding="utf-8") as report:
        assert "Scores, no DIF" in table.read()
        assert "ogive harmonize long.csv item3-item7" in report.read()


def test_labelled_levels_can_be_given_by_number(command, long):
    people = long.groupby("id").head(1)
    pyreadstat.write_sav(people, "one.sav", variable_value_labels={"male": {0: "girl", 1: "boy"}})
    assert "variance 1 in male=boy" in command("irt one.sav item3-item7 --group male --reference 1")
    command(
        "growth one.sav item3-item5 --random i --covariates male --at male=1 --predictions p.csv"
    )
    assert set(pd.read_csv("p.csv")["male"]) == {"boy"}


def test_irt_does_not_take_occasions_for_people(command, long):
    assert "id repeats" in command("irt long.csv item3-item7 --id id", 2)


def test_a_study_is_kept_when_its_growth_curve_fails(command, long):
    line = "harmonize long.csv item3-item6 --id id --by male --time age --covariates sex"
    assert "no column 'sex'" in command(f"{line} --scores s.csv --json s.json --table t.md", 2)
    assert sorted(os.listdir()) == ["long.csv", "s.csv", "s.json"]


def test_growth_with_a_bootstrap(command):
    data = ogive.example("binary_logit")
    data.to_csv("d.csv", index=False)
    command("growth d.csv y1-y5 --random i --bootstrap 4 --json f.json")
    resampled = ogive.growth(data, YS, random="i").bootstrap(4)
    assert ogive.load("f.json").covariance == pytest.approx(resampled.covariance)


def test_files_named_like_the_keywords_of_compare(command):
    ogive.example("binary_logit").to_csv("d.csv", index=False)
    command("growth d.csv y1-y5 --shape intercept --json seed.json")
    command("growth d.csv y1-y5 --random i --json bootstrap.json")
    assert "seed against bootstrap" in command("compare seed.json bootstrap.json")


def test_an_identifier_named_like_a_p_value(command):
    data = ogive.example("binary_logit")
    people = [f"a{k}" for k in data.index]
    data.assign(p_id=people).to_csv("d.csv", index=False)
    command("growth d.csv y1-y5 --random i --id p_id --scores s.csv")
    assert pd.read_csv("s.csv")["p_id"].tolist() == people


def test_advice_on_an_unidentified_model_names_the_option(command):
    ogive.example("binary_logit").to_csv("d.csv", index=False)
    assert "as in --random i." in command("growth d.csv y1-y2", 3)


def test_a_figure_that_does_not_apply_loses_no_other_output(command, long):
    line = "irt long.csv item3-item7 --figure scree=f.png --scores s.csv"
    assert "f.png was not written" in command(line, 2)
    assert len(pd.read_csv("s.csv")) == len(long)


@pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")
def test_each_subscale_gets_its_own_title_and_files(command, long):
    (few := long[long["id"] % 6 == 0]).to_csv("few.csv", index=False)
    printed = command(
        "harmonize few.csv a=item3-item7 b=item8-item12 --id id --by male --time age --center 12 "
        "--random i --figure trajectories=f.png --growth-json g.json --plausible-values pv.csv"
    )
    assert "Growth of trait: b" in printed
    assert {"f-a.png", "f-b.png", "g-a.json", "g-b.json"} <= set(os.listdir())
    study = ogive.harmonize(few, ITEMS, id="id", by=["male"])
    fit = study.growth(center=12, random="i")
    assert fit.loglik == loglik("g-a.json")
    written = pd.read_csv("pv.csv")
    assert written["id"].tolist() == few["id"].tolist()
    drawn = study.plausible_values(fit, 1)["pv1"]
    assert written["a_pv1"].tolist() == pytest.approx(drawn.tolist(), nan_ok=True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("growth long.csv", "Name the outcome"),
        ("growth long.csv item1-item99", "no column 'item99'"),
        ("growth long.csv item5-item1", "runs backwards"),
        ("growth long.csv item1 --time age", "Long data need --id"),
        ("growth long.csv item1-item3 --times 0,1,x", "--times takes numbers"),
        ("growth long.csv item1-item3 --collapse 0", "--collapse cannot use"),
        ("growth long.csv item1-item3 --table ./long.csv", "would overwrite the input"),
        ("growth long.csv item1-item3 --table a.csv --scores a.csv", "both named"),
        ("growth long.csv item1-item3 --report r.pdf", "which format"),
        ("growth long.csv item1-item3 --figure pth=f.png", "Did you mean 'path'"),
        ("growth long.csv item1-item3 --figure f.docx", "End the name"),
        ("growth long.csv item1-item3 --times ,", "empty value"),
        ("growth long.csv male --id id --time age", "Give the order as in --collapse"),
        ("irt lung.csv item1-item3", "Did you mean 'long.csv'"),
        ("harmonize long.csv item1-item3 --id id --by male --knots 7", "needs --time"),
        ("harmonize long.csv item1-item3 --id id --by male age", "age follows --by male"),
        ("growth long.csv item1-item3 --covariates=age male", "male follows --covariates age"),
        ("dif long.csv item1-item3 --by male --by age", "--by is given twice"),
        ("dif long.csv item1-item3 --by male,age", "dif tests one variable"),
        ("growth long.csv item1-item3 id-male", "For parallel processes name each"),
        ("growth long.csv item1-item3 --at age=2", "--predictions or --figure"),
        ("harmonize long.csv item1-item3 --id id --by male --time age --growth x", "Choose items"),
        ("compare long.csv", "not valid JSON"),
        ("example paralel", "Did you mean 'parallel'"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(command, line, message):
    with open("long.csv", "w") as file:
        file.write("id,age,male,item1,item2,item3,item5\n1,2,no,0,1,0,1\n2,3,yes,1,0,1,0\n")
    assert message in command(line, 2)
    assert os.listdir() == ["long.csv"]


def test_an_unquoted_cut_is_not_run_as_another_analysis(command):
    with open("=12", "w") as file, contextlib.redirect_stdout(file):
        assert 'as in "age>=12"' in command("dif long.csv item1-item5 --by age", 2)


@pytest.mark.parametrize("name", ["growth", "irt", "dif", "harmonize", "compare", "example"])
def test_help_shows_an_example(command, name):
    assert f"Examples: ogive {name}" in command(f"{name} --help")


def test_help_imports_no_heavy_library():
    code = "import sys, ogive.cli; ogive.cli.make_app(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "ogive.cli.items" in loaded
    assert {"numpy", "pandas", "matplotlib"}.isdisjoint(loaded.split())


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_shows_progress_and_ctrl_c_is_clean(command, long):
    reader, terminal = os.openpty()
    line = "harmonize long.csv item1-item13 --id id --by male,study --time age --report r.html"
    start = "import signal, ogive.cli as c; signal.signal(2, signal.default_int_handler); c.main()"
    process = subprocess.Popen(
        [sys.executable, "-c", start, *line.split()],
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    )
    os.close(terminal)
    shown = b""
    with open(reader, "rb", buffering=0) as screen:
        while b"%" not in shown:
            shown += screen.read(1024)
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(OSError):  # Linux ends a closed terminal with an error.
            while more := screen.read(1024):
                shown += more
    assert process.wait() == 130
    assert b"Traceback" not in shown
    assert os.listdir() == ["long.csv"]
