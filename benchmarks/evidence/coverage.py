#!/usr/bin/env python3
"""Bias, coverage and the size of deviance tests for the categorical growth paper's models.

The true values are the paper's estimates, and 3% drop out before each later wave.
A killed run resumes from the files in --cache. The exit status is 1 if a fit failed.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

import ogive
from ogive.analyses.power import Trial, summarise
from ogive.analyses.replication import generator, replicate
from ogive.analyses.result import estimate
from ogive.analyses.simulate_population import Population
from ogive.analyses.simulate_request import population

DROPOUT = 0.03


def curve(i, s, y, means, variances, cuts=()):
    """Mplus text for one process, with the first threshold at 0."""
    text = f"{i} {s} | {y}1@0 {y}2@1 {y}3@2 {y}4@3 {y}5@5; [{y}1$1-{y}5$1@0];"
    text += "".join(f"[{y}1${k}-{y}5${k}*{cut}] ({y}cut{k});" for k, cut in enumerate(cuts, 2))
    text += f"[{i}*{means[0]} {s}*{means[1]}];"
    return text + "{0}*{2}; {1}*{3}; {0} WITH {1}*{4};".format(i, s, *variances)


BINARY_PROBIT = curve("i", "s", "y", (0.04, -0.32), (0.57, 0.13, 0.18))
MODELS = {
    "binary_logit": ("logit", curve("i", "s", "y", (0.11, -0.57), (1.49, 0.40, 0.55))),
    "binary_probit": ("probit", BINARY_PROBIT),
    "ordinal_probit": (
        "probit",
        curve("i", "s", "y", (0.03, -0.27), (0.68, 0.05, 0.10), (1.08, 1.77)),
    ),
    # The intercepts keep the binary logit model's means at the mean of x.
    "conditional": (
        "logit",
        curve("i", "s", "y", (-0.095, -1.134), (1.49, 0.40, 0.55))
        + "i ON x*.04; s ON x*.11; d ON i*.09 s*.30 x*.05; [d*2]; d*.64;",
    ),
    "parallel": (
        "probit",
        curve("iw", "sw", "y", (0.04, -0.29), (0.84, 0.08, 0.07), (1.16, 1.86))
        + curve("ih", "sh", "z", (-0.02, -0.37), (0.96, 0.09, 0.12), (1.24, 1.98))
        + "iw WITH ih*.72 sh*.07; sw WITH ih*.07 sh*.07;",
    ),
}
NO_VARIANCE = "s@0; i WITH s@0;"
NO_SLOPE = f"{NO_VARIANCE} [s@0];"
HYPOTHESES = {
    ("binary_logit", "no slope"): NO_SLOPE,
    ("binary_logit", "no slope variance"): NO_VARIANCE,
    ("binary_probit", "no slope"): NO_SLOPE,
    ("ordinal_probit", "no slope"): NO_SLOPE,
    ("ordinal_probit", "no slope variance"): NO_VARIANCE,
    ("conditional", "no effect of x on s"): "s ON x@0; [s*-.57];",
}


def truth(name, restriction=""):
    link, text = MODELS[name]
    covariates = {"x": (5.13, 1.26)} if name == "conditional" else None
    return population(
        text + restriction, estimator="ML", link=link, covariates=covariates, dropout=DROPOUT
    )


def unstated(model):
    """Without the true values, so that each fit starts as a user's does."""
    rows = tuple(replace(row, value=None) if row.free else row for row in model.parameters)
    return replace(model, parameters=rows)


@dataclass(frozen=True, eq=False)
class ColdTrial(Trial):
    def fit(self, rng):
        known = self.population
        return estimate(unstated(known.model), known.draw(rng, self.n), known.options)


@dataclass(frozen=True, eq=False)
class DevianceTest:
    null: Population
    larger: Population
    n: int

    def __call__(self, rng):
        sample, options = self.null.draw(rng, self.n), self.null.options
        fits = (estimate(unstated(x.model), sample, options) for x in (self.null, self.larger))
        test = ogive.compare(*fits)
        return {"p": [test.p, test.p_plain]}


def run(label, task, given):
    checkpoint = given.cache / f"{label} {given.people} {given.seed}.jsonl".replace(" ", "_")
    running = {"seed": given.seed, "workers": given.workers, "checkpoint": checkpoint}
    (runs,) = replicate([task], given.samples, running)
    for number, reason in runs.failed.items():
        known = task.population if isinstance(task, Trial) else task.null
        sample = known.draw(generator(given.seed, 0, number), given.people)
        path = checkpoint.with_suffix(f".failed{number}.csv")
        names = [*known.model.outcomes, *known.model.covariates]
        pd.DataFrame(sample.matrix(names), columns=names).to_csv(path, index=False)
        print(f"FAILED {path}: {reason}")
    return runs


def coverage(name, given):
    trial = ColdTrial(truth(name), given.people)
    runs = run(name, trial, given)
    found, true = runs.values, trial.truth()
    table = pd.DataFrame(summarise(found, true), index=list(trial.parameters()))
    table["symmetric"] = (np.abs(found["estimate"] - true) <= 1.959964 * found["se"]).mean(0)
    table["median_bias"] = np.median(found["estimate"], 0) - true
    table["no_interval"] = np.isnan(found["lower"]).mean(0)
    table["z"] = (table.coverage - 0.95) / np.sqrt(0.95 * 0.05 / len(found["se"]))
    print(f"\n{name}: {len(runs.failed)} failed, {found['bounded'].mean():.1%} on a boundary")
    shown = ["true", "bias", "bias_error", "median_bias", "sd", "mean_se", "coverage", "z"]
    shown += ["symmetric", "no_interval"]
    print(table[shown].to_string(float_format="%.3f"), flush=True)
    return table[table.index.str.contains(" ~1| ~ ")], len(runs.failed)


def size(name, hypothesis, given):
    task = DevianceTest(truth(name, HYPOTHESES[name, hypothesis]), truth(name), given.people)
    runs = run(f"{name} {hypothesis}", task, given)
    default, plain = (runs.values["p"] < 0.05).mean(0)
    print(
        f"Size at 5%, {hypothesis}: {default:.3f} by default, {plain:.3f} by the plain "
        f"chi-square; {len(runs.failed)} failed",
        flush=True,
    )
    return len(runs.failed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--people", type=int, default=451)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int)
    cache = Path(tempfile.gettempdir()) / "ogive-coverage"
    parser.add_argument("--cache", type=Path, default=cache, help="delete it after a code change")
    given = parser.parse_args()
    if unknown := set(given.models) - set(MODELS):
        parser.error(f"unknown model {unknown.pop()}")
    effects, failed = [], 0
    for name in given.models or MODELS:
        table, lost = coverage(name, given)
        effects.append(table)
        failed += lost + sum(size(*key, given) for key in HYPOTHESES if key[0] == name)
    pooled = pd.concat(effects)
    print(
        f"\n{len(pooled)} means and effects: coverage averages {pooled.coverage.mean():.3f}, from "
        f"{pooled.coverage.min():.3f} to {pooled.coverage.max():.3f}; the furthest is "
        f"{pooled.z.abs().max():.1f} Monte Carlo errors from 0.95. {failed} fits failed."
    )
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
