"""The cases that features.py times, and their simulated data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import simulate
from headline import CROSS_STUDY, ITEMS, WORKLOADS

import ogive


@dataclass(frozen=True)
class Case:
    data: Callable
    """Takes a generator, a number of people and, if `wider` is set, a `width` factor."""
    people: int
    job: Callable | str
    """A function of the data or of what `before` returns, or the arguments of `ogive`."""
    before: Callable | None = None
    """Takes the data and is not timed. It runs in the folder where the job will run."""
    wider: str = ""
    """What there can be ten times as many of: "waves" or "items"."""
    scales: tuple[int, ...] = (1, 10, 100)
    peer: str = ""
    """A case of peers.R or, after "python.", of peers.py; or R code after "Rscript -e "."""
    peer_fits: int = 1
    peer_data: Callable | None = None
    """Takes a generator. By default the peer gets the case's data."""
    patience: int = 1
    """The case may take this many time limits."""
    fresh: bool = False
    """Install ogive in a new environment, and time its first command only."""


def drawn(rng, n, statements, **design):
    seed = int(rng.integers(2**31))
    return ogive.simulate("\n".join(statements), n, seed=seed, estimator="ML", **design)


def cohort(rng, n, width=1, processes="y"):
    """Ordinal growth on two continuous covariates, with a group, weights and clusters."""
    waves, statements = 5 * width, []
    for y in processes:
        scores = " ".join(f"{y}{k + 1}@{time:.4f}\n" for k, time in enumerate(spaced(waves)))
        statements += [
            f"i{y} s{y} | {scores}; [i{y}*0 s{y}*-.25]; i{y}*.8 s{y}*.1; i{y} WITH s{y}*.05;",
            f"i{y} ON x1*.3 x2*-.2; s{y} ON x1*.05 x2*.1;",
            *(f"[{y}1${k}-{y}{waves}${k}@{cut}];" for k, cut in enumerate([0, 1.1, 1.8], 1)),
        ]
    for y, z in combinations(processes, 2):
        statements += [f"i{y} WITH i{z}*.4 s{z}*.02; s{y} WITH i{z}*.02 s{z}*.04;"]
    normal = {"x1": (0, 1), "x2": (0, 1)}
    data = drawn(rng, n, statements, link="probit", covariates=normal, missing=0.05)
    design = {"arm": np.arange(n) % 3, "weight": rng.uniform(0.5, 2, n), "site": np.arange(n) // 10}
    return data.assign(**design).round(4)


def visits(rng, n, width=1):
    """Long format: a binary outcome and a score at each person's own times."""
    time = spaced(5 * width) + rng.uniform(-0.4, 0.4, (n, 5 * width))
    level, slope = rng.multivariate_normal([0.1, -0.4], [[1.5, 0.2], [0.2, 0.2]], n).T
    stress = rng.normal(size=time.shape)
    trait = level[:, None] + slope[:, None] * time + 0.3 * stress
    columns = {
        "id": np.arange(n).repeat(5 * width),
        "time": time,
        "stress": stress,
        "y": (trait > rng.logistic(size=time.shape)).astype(int),
        "score": trait + rng.normal(size=time.shape),
    }
    return pd.DataFrame({name: each.ravel() for name, each in columns.items()}).round(4)


def scales(rng, n, factors, items):
    """Binary items, each of which measures one of several correlated factors."""
    statements = [f"f{a} WITH f{b}*.4;" for a, b in combinations(range(factors), 2)]
    statements += [f"f{factor}@1;" for factor in range(factors)]
    for k in range(factors * items):
        slope, cut = rng.uniform(1, 2.2), rng.normal(0, 0.8)
        statements += [f"f{k // items} BY u{k + 1}*{slope:.2f}; [u{k + 1}$1*{cut:.2f}];"]
    return drawn(rng, n, statements)


def graded(rng, n, width=1, items=10):
    return simulate.graded(rng, n, items * width)


def two_groups(rng, n):
    """Forty binary items, of which the first five are harder in the second group."""
    group = np.arange(n) % 2
    shift = 0.5 * np.outer(group, np.arange(40) < 5)
    distance = rng.normal(0.3 * group)[:, None] - rng.normal(0, 0.8, 40) - shift
    answers = rng.logistic(size=(n, 40)) < rng.uniform(1, 2.2, 40) * distance
    return simulate.columns("item", answers.astype(int)).assign(group=group)


def by_age(rng, n, items):
    """Binary items whose trait rises and widens with age, and the first of which gets easier."""
    age, group = rng.uniform(-1.5, 1.5, n), np.arange(n) % 2
    trait = rng.normal(0.4 * age + 0.3 * group, np.exp(0.1 * age))
    distance = (
        trait[:, None] - rng.normal(0, 0.8, items) + 0.3 * np.outer(age, np.arange(items) < 1)
    )
    answers = rng.logistic(size=(n, items)) < rng.uniform(1, 2.2, items) * distance
    return simulate.columns("item", answers.astype(int)).assign(age=age, group=group)


def couples(rng, n):
    """Two rising processes of three categories, whose residuals correlate 0.5 at each wave."""
    covariance = np.kron([[1, 0.7], [0.7, 1]], [[1.5, -0.1], [-0.1, 0.15]])
    factors = rng.multivariate_normal([-1, 0.35, -0.2, 0.35], covariance, n).reshape(n, 1, 2, 2)
    trait = factors[..., 0] + factors[..., 1] * spaced(5)[:, None]
    answers = np.digitize(
        trait + rng.multivariate_normal([0, 0], np.eye(2) / 2 + 0.5, (n, 5)), [0, 1.2]
    )
    return pd.concat([simulate.columns(y, answers[..., k]) for k, y in enumerate("yz")], axis=1)


def spaced(waves):
    return np.linspace(0, 4, waves)


def named(data, prefix):
    return list(data.filter(regex=rf"^{prefix}\d+$"))


def growth(data, processes="y", **options):
    outcomes = {y: named(data, y) for y in processes}
    times = spaced(len(outcomes["y"]))
    outcome = outcomes if len(outcomes) > 1 else outcomes["y"]
    return ogive.growth(data, outcome, times=times, link="probit", **options)


def irt(data):
    return ogive.irt(data, named(data, "item"))


def with_table(result, name):
    """The result, once it has made a table that it makes only when asked."""
    getattr(result, name)
    return result


def harmonize(data):
    study = ogive.harmonize(data, ITEMS, id="id", by=["age>=12", "male", "study"])
    return with_table(study, "scores")


def factor_text(factors, items):
    return "".join(f"f{k} BY u{k * items + 1}-u{(k + 1) * items};\n" for k in range(factors))


def factor_case(factors, items, people, estimator="ML", **case):
    def job(data):
        text = factor_text(factors, items)
        return ogive.fit(text, data, categorical=list(data), estimator=estimator)

    return Case(partial(scales, factors=factors, items=items), people, job, **case)


def growth_case(processes="y", wider="", **options):
    job = partial(growth, processes=processes, **options)
    return Case(partial(cohort, processes=processes), 500, job, wider=wider)


def headline_case(name, **case):
    workload = WORKLOADS[name]
    make = getattr(simulate, workload.file)
    return Case(make, simulate.WORKLOADS[make], workload.fit, **case)


def long_case(outcome, wider="", **options):
    job = partial(ogive.growth, outcome=outcome, id="id", time="time", **options)
    return Case(visits, 500, job, wider=wider)


def after_growth(job, wider=""):
    return Case(cohort, 500, job, partial(growth, covariates=["x1", "x2"]), wider)


def file_case(suffix, write, **options):
    def before(data):
        write(data.astype(float), f"file.{suffix}")
        return {"names": list(data)} if suffix == "dat" else {}

    return Case(
        cohort, 2000, lambda given: ogive.read(f"file.{suffix}", **given), before, **options
    )


def write_dat(data, path):
    data.to_csv(path, sep=" ", header=False, index=False, na_rep="-999")


def write_sav(data, path):
    import pyreadstat

    pyreadstat.write_sav(data, path)


def write_csv(data):
    data.to_csv("data.csv", index=False)


def command(data, people, arguments, **case):
    return Case(data, people, f"{arguments} --json result.json", write_csv, **case)


def run_case(data, categorical, estimator, model):
    def before(data):
        write_dat(data, "data.dat")
        with open("model.inp", "w") as file:
            file.write(
                f"DATA: FILE = data.dat;\nVARIABLE: NAMES = {' '.join(data)};\n"
                f"MISSING = ALL (-999); {categorical}\n"
                f"ANALYSIS: ESTIMATOR = {estimator};\nMODEL: {model}\n"
            )

    return Case(data, 500, "run model.inp --json result.json", before)


def example_case(**case):
    def before(data):
        from ogive.analyses.examples import copy_example

        copy_example("ordinal_probit")

    arguments, peer = "run ordinal_probit.inp", "Rscript -e library(OpenMx)"
    return Case(simulate.ordinal_probit, 451, arguments, before, scales=(1,), peer=peer, **case)


LINEAR = "i s | y1@0 y2@1 y3@2 y4@3 y5@4; i s ON x1 x2;"
ORDINAL = "USEVARIABLES = y1-y5 x1 x2; CATEGORICAL = y1-y5;"
GROWTH = "growth data.csv y1-y5 --times 0,1,2,3,4 --link probit"

CASES = {
    # Estimators and models
    "ml-binary": headline_case("binary_logit", peer="binary_logit.lme4"),
    "ml-ordinal": headline_case("ordinal_probit", peer="ordinal_probit.openmx"),
    "ml-continuous": headline_case("piecewise", peer="piecewise.lavaan"),
    "ml-waves": growth_case(wider="waves"),
    "mlr": growth_case(estimator="MLR"),
    "mlf": growth_case(estimator="MLF"),
    "wls": growth_case(estimator="WLS"),
    "wlsm": growth_case(estimator="WLSM"),
    "wlsmv": growth_case(estimator="WLSMV", wider="waves"),
    "ulsmv": growth_case(estimator="ULSMV"),
    "covariates": growth_case(covariates=["x1", "x2"], wider="waves"),
    "covariates-wlsmv": growth_case(covariates=["x1", "x2"], estimator="WLSMV"),
    "distal": headline_case("conditional", peer="conditional.openmx"),
    "own-times": long_case("y", "waves"),
    "own-times-continuous": long_case("score", "waves", link="identity"),
    "time-varying": long_case("y", time_varying=["stress"]),
    "groups": growth_case(group="arm"),
    "weights-clusters": growth_case(weights="weight", cluster="site"),
    "two-processes": headline_case("parallel"),
    "two-processes-wlsmv": headline_case("parallel_wlsmv", peer="parallel.lavaan_wlsmv"),
    "two-processes-covariates": growth_case("yz", covariates=["x1", "x2"]),
    "same-wave": Case(
        couples,
        300,
        partial(growth, processes="yz", residual_correlations="same-wave"),
        scales=(1, 10),
        peer="calibration.mirt_dif",
        peer_data=partial(simulate.calibration, n=1026),
    ),
    "three-processes": growth_case("yzw"),
    "three-processes-wlsmv": growth_case("yzw", estimator="WLSMV"),
    **{f"factors-{count}": factor_case(count, 5, 500) for count in range(3, 7)},
    "factors-6-wlsmv": factor_case(6, 5, 500, "WLSMV"),
    # Items
    "irt-2pl": headline_case("calibration", peer="python.calibration"),
    "irt-graded": Case(graded, 1000, lambda data: with_table(irt(data), "items"), wider="items"),
    "irt-moderated": Case(
        partial(by_age, items=8),
        1000,
        lambda data: ogive.irt(
            data, named(data, "item"), covariates=["age", "group"], dif={"item1": ["age", "group"]}
        ),
        peer="binary_logit.lme4",
        peer_data=partial(simulate.binary_logit, n=451),
    ),
    "dimensionality": Case(graded, 1000, lambda data: ogive.dimensionality(data, list(data))),
    "dif-13": headline_case("dif", peer="python.dif"),
    "dif-40": Case(two_groups, 1000, lambda data: ogive.dif(data, named(data, "item"), "group")),
    "harmonize": Case(simulate.cross_study, 1026, harmonize),
    "item-growth": Case(
        simulate.cross_study,
        1026,
        lambda data: ogive.growth(data, items=ITEMS, id="id", time="age", **CROSS_STUDY),
    ),
    # After the fit
    "summary": after_growth(lambda fit: fit.summary(), "waves"),
    "summary-irt": Case(graded, 1000, lambda scale: scale.summary(), irt, "items"),
    "scores-eap": after_growth(lambda fit: fit.scores(), "waves"),
    "scores-map": after_growth(lambda fit: fit.scores(method="map")),
    "scores-irt": Case(graded, 1000, lambda scale: scale.scores(), irt, "items"),
    "predictions": after_growth(lambda fit: fit.predict(), "waves"),
    "save-load": after_growth(lambda fit: ogive.load(fit.save("fit.json"))),
    "report-html": after_growth(lambda fit: fit.report("fit.html")),
    "report-word": after_growth(lambda fit: fit.report("fit.docx")),
    # Files
    "read-csv": file_case("csv", partial(pd.DataFrame.to_csv, index=False), wider="waves"),
    "read-mplus": file_case("dat", write_dat),
    "read-spss": file_case("sav", write_sav),
    "read-stata": file_case("dta", pd.DataFrame.to_stata),
    "read-parquet": file_case("parquet", pd.DataFrame.to_parquet),
    "read-excel": file_case("xlsx", partial(pd.DataFrame.to_excel, index=False), scales=(1, 10)),
    # Whole commands
    "command-run-ml": run_case(cohort, ORDINAL, "ML", LINEAR),
    "command-run-wlsmv": run_case(cohort, ORDINAL, "WLSMV", LINEAR),
    "command-run-factors": run_case(
        partial(scales, factors=3, items=5), "CATEGORICAL = u1-u15;", "ML", factor_text(3, 5)
    ),
    "command-growth": command(
        cohort, 500, f"{GROWTH} --covariates x1,x2 --scores s.csv --predictions p.csv"
    ),
    "command-groups-weights": command(cohort, 500, f"{GROWTH} --group arm --weights weight"),
    "command-own-times": command(visits, 500, "growth data.csv y --id id --time time"),
    "command-three-processes": command(
        partial(cohort, processes="yzw"),
        500,
        "growth data.csv y=y1-y5 z=z1-z5 w=w1-w5 --times 0,1,2,3,4 --link probit",
    ),
    "command-report": command(cohort, 500, f"{GROWTH} --report fit.html --table fit.docx"),
    "command-irt": command(graded, 1000, "irt data.csv item1-item10 --scores s.csv"),
    "command-dif-40": command(two_groups, 1000, "dif data.csv item1-item40 --by group"),
    "command-harmonize": command(
        simulate.cross_study, 1026, "harmonize data.csv item1-item13 --id id --by age>=12,male"
    ),
    "command-example": example_case(),
    "command-after-install": example_case(fresh=True),
    # At scale
    "million-people": Case(
        cohort, 1_000_000, partial(growth, covariates=["x1", "x2"]), scales=(1,), patience=6
    ),
    "three-long-scales": factor_case(
        3,
        27,
        10_000,
        scales=(1,),
        peer="python.graded",
        peer_data=partial(simulate.graded, n=100_000),
        patience=4,
    ),
    "wlsmv-40-items": Case(
        partial(graded, items=40),
        20_000,
        lambda data: (
            ogive.fit(
                "f BY item1-item40;", data, categorical=list(data), estimator="WLSMV"
            ).measures
        ),
        scales=(1,),
        peer="graded.lavaan_wlsmv",
    ),
    "power-1000": Case(
        simulate.ordinal_probit,
        451,
        lambda fit: fit.power(seed=1),
        WORKLOADS["ordinal_probit"].fit,
        scales=(1,),
        peer="ordinal_probit.openmx",
        peer_fits=20,
        patience=4,
    ),
}
