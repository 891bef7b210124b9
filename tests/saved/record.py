"""Save a result of every kind, from simulated data: python tests/saved/record.py NEW_FOLDER.

Run it once for each new format, with the release that introduces it. A folder is never rewritten.
For a new saved type, add a result that has it and give that result's name after the folder.
"""

import gzip
import json
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from uses import as_record, computations, numbers_in, tables

import ogive
from ogive.analyses.reports import Subscales

YS, ZS, CS = ([f"{stem}{k}" for k in range(1, 5)] for stem in "yzc")
ITEMS = [f"q{k}" for k in range(1, 6)]
MPLUS = """
TITLE: An Mplus run;
DATA: FILE = wide.dat;
VARIABLE: NAMES = y1-y4 x; CATEGORICAL = y1-y4; MISSING = ALL (-9);
{define}
ANALYSIS: ESTIMATOR = ML; LINK = PROBIT;
MODEL: i s | y1@0 y2@1 y3@2 y4@3; s@0; i WITH s@0; i ON x (a); s ON x (b);
MODEL CONSTRAINT: NEW(late); late = a + 3 * b;
MODEL TEST: a = b;
OUTPUT: STDYX CINTERVAL SAMPSTAT TECH4;
"""


def wide_data(rng: np.random.Generator, n: int = 160) -> pd.DataFrame:
    x, arm = rng.normal(size=n).round(1), np.arange(n) % 2
    level, slope = rng.normal(0.5 * x, 1), rng.normal(0.3, 0.3, n)
    columns: dict[str, Any] = {"x": x, "arm": np.array(["a", "b"])[arm], "site": np.arange(n) // 4}
    columns["w"] = rng.choice([0.5, 1, 2], n)
    for t in range(4):
        y, z, c = level + slope * t + rng.normal(size=(3, n))
        columns[YS[t]] = np.where(rng.random(n) < 0.05 * t, np.nan, np.digitize(y, [0, 1]))
        columns[ZS[t]], columns[CS[t]] = 1 * (z > 0.5), c.round(1)
    return pd.DataFrame(columns).assign(d=(0.5 * level + rng.normal(size=n)).round(1))


def long_data(rng: np.random.Generator, n: int = 240) -> pd.DataFrame:
    """q1 is harder for boys, q2 has three categories and q5 is keyed the other way."""
    person, wave = np.repeat(np.arange(n), 3), np.tile(np.arange(3), n)
    boy = person % 2
    trait = rng.normal(0, 0.8, n)[person] + 0.3 * (wave - 1) + rng.normal(0, 0.5, 3 * n)
    star = 1.8 * trait[:, None] + rng.logistic(size=(3 * n, 5))
    star[:, 0] += 1 - 2.2 * boy
    data = pd.DataFrame(1 * (star > 0), columns=ITEMS)
    return data.assign(
        q2=data["q2"] + (star[:, 1] > 1.5),
        q5=1 - data["q5"],
        answer=np.where(star[:, 2] > 0, "yes", "no"),
        id=person,
        wave=wave,
        age=(wave + rng.random(3 * n)).round(2),
        boy=boy,
        stress=rng.normal(size=3 * n).round(1),
    )


def growth_results(wide: pd.DataFrame, long: pd.DataFrame) -> Iterator[tuple[str, Any]]:
    flat = ogive.growth(wide, YS, random=["i"])
    line = ogive.growth(wide, YS)
    yield "ml", ogive.growth(wide, YS, covariates=["x", "C(arm)"], distal="d")
    yield "ml_with_data", flat
    yield "ml_at_a_bound", ogive.growth(wide, CS, link="identity", shape="quadratic")
    bent = wide.assign(c2=wide["c2"] + 1)
    yield "ml_with_an_alert", ogive.growth(bent, CS, link="identity", random=["i"])
    yield "ml_free_scores", ogive.growth(wide, YS, shape="free", random=["i"], link="probit")
    yield "mlr", ogive.growth(wide, CS, link="identity", group="arm", cluster="site", weights="w")
    yield "wlsmv", ogive.growth(wide, YS, estimator="WLSMV")
    yield "wlsmv_smaller", ogive.growth(wide, YS, estimator="WLSMV", random=["i"])
    yield "wlsmv_parallel", ogive.growth(wide, {"y": YS, "z": ZS}, estimator="WLSMV", random=["i"])
    own_times = {"id": "id", "time": "age", "knots": [1.5], "time_varying": ["stress"]}
    yes = {"no": 0, "yes": 1}
    yield "long", ogive.growth(long, "answer", **own_times, random=["i"], collapse=yes)
    yield "long_items", ogive.growth(long, items=ITEMS[:3], id="id", time="wave", random=["i"])
    yield "comparison", ogive.compare(flat, line)
    yield "side_by_side", ogive.side_by_side({"Flat": flat, "Line": line})
    yield "invariance", ogive.threshold_invariance(flat)
    yield "bootstrap", flat.bootstrap(5, workers=1)
    yield "bootstrap_test", flat.bootstrap_fit_test(5, workers=1)
    yield "power", flat.power([100, 200], replications=4, workers=1)


def mplus_results(wide: pd.DataFrame, scratch: Path) -> Iterator[tuple[str, Any]]:
    wide[[*YS, "x"]].to_csv(scratch / "wide.dat", sep=" ", na_rep="-9", header=False, index=False)
    repeated = "DEFINE: IF (x GT 1) THEN x = 1; STANDARDIZE x; CUT y1-y4 (0);"
    defines = {"mplus": "", "mplus_define": "DEFINE: x = x / 2;", "mplus_reading": repeated}
    for name, define in defines.items():
        (scratch / "model.inp").write_text(MPLUS.format(define=define))
        yield name, ogive.run(scratch / "model.inp")
    yield "mplus_groups", ogive.fit("f BY z1 z2 z3 z4;", wide, categorical=ZS, group="arm")


def scale_results(long: pd.DataFrame) -> Iterator[tuple[str, Any]]:
    first, keyed = long[long["wave"] == 1], {"reverse": ["q5"]}
    twins = long.assign(q6=long["q3"].where(long.index % 8 > 0, long["q4"]))
    yield "dimensionality", ogive.dimensionality(twins, [*ITEMS, "q6"], "boy", max_factors=1)
    yield "calibration_with_data", ogive.irt(first, ITEMS, group="boy", **keyed)
    moderators = {"covariates": ["age"], "dif": {"q1": ["boy"]}}
    yield "calibration_moderated", ogive.irt(first, ITEMS, **moderators, **keyed)
    yield "dif", ogive.dif(first, ITEMS, by="boy", **keyed)
    shared = {"id": "id", "age": "wave", **keyed}
    study = ogive.harmonize(long, ITEMS, by=["boy"], **shared)
    yield "study", study
    yield "study_with_data", study
    yield "study_item_growth", study.growth(random=["i"])
    yield "study_growth", (curves := study.growth("scores", random=["i"]))
    yield "study_drift", study.drift(random=["i"], anchors=["q1", "q2", "q3"])
    yield "studies", ogive.harmonize(long, {"a": ITEMS[:3], "b": ITEMS[2:]}, by=[], **shared)
    yield "subscales", Subscales({"a": curves.fits["dif"]})


def main(folder: Path, scratch: Path, names: list[str]) -> None:
    folder.mkdir()
    rng = np.random.default_rng(1)
    wide, long = wide_data(rng), long_data(rng)
    wide.head().to_csv(folder / "wide.csv", index=False)
    long.head(12).to_csv(folder / "long.csv", index=False)
    results = (*growth_results(wide, long), *mplus_results(wide, scratch), *scale_results(long))
    record = {}
    for name, result in results:
        if names and name not in names:
            continue
        saved = result.save(scratch / "result.json", data=name.endswith("with_data"))
        (folder / f"{name}.json.gz").write_bytes(gzip.compress(saved.read_bytes(), mtime=0))
        uses = tables(result) | computations(name, result, folder)
        record[name] = {use: as_record(run()) for use, run in uses.items()}
        record[name]["summary"] = numbers_in(result.summary())
    (folder / "record.json.gz").write_bytes(gzip.compress(json.dumps(record).encode(), mtime=0))


if __name__ == "__main__":
    warnings.simplefilter("ignore", ogive.OgiveWarning)
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary), sys.argv[2:])
