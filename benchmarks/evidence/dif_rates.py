"""False alarms and power of three ways to choose DIF anchors, on simulated data."""

import numpy as np
import pandas as pd
from replications import study
from simulate import columns, one_sided_dif

import ogive

ITEMS = [f"item{k + 1}" for k in range(13)]
SLOPES = 1.7 * np.array([0.9, 0.6, 0.7, 0.7, 0.9, 1.5, 0.9, 1.2, 1.1, 0.8, 1.3, 1.2, 1.0])
SEVERITIES = np.array([0.3, 0.0, 0.8, 0.1, 0.2, 0.4, 0.1, 0.4, 0.6, -0.8, 0.2, -0.3, 0.5])


def variant(rng, n_dif=4, rarer=0.0, harder=0.6, slope_ratio=1.0, n=1026):
    """`one_sided_dif` with every item more severe, or with DIF in the slopes."""
    has_dif = np.isin(np.arange(13), rng.choice(13, n_dif, replace=False))
    group = np.arange(n) % 2
    differs = np.outer(group, has_dif)
    distance = rng.normal(0.3 * group, 1)[:, None] - SEVERITIES - rarer - harder * differs
    answers = rng.logistic(size=(n, 13)) < SLOPES * slope_ratio**differs * distance
    return columns("item", answers.astype(int)).assign(group=group), has_dif


CONDITIONS = {
    "4 items harder": one_sided_dif,
    "no DIF": lambda rng: one_sided_dif(rng, n_dif=0),
    "rarer symptoms, 4 harder": lambda rng: variant(rng, rarer=1.0),
    "rarer symptoms, no DIF": lambda rng: variant(rng, n_dif=0, rarer=1.0),
    "4 slopes halved": lambda rng: variant(rng, harder=0.0, slope_ratio=0.5),
}


def one_sample(condition, rng):
    data, has_dif = CONDITIONS[condition](rng)
    tables = {"auto": ogive.dif(data, ITEMS, "group").table}
    tables["all-others"] = ogive.dif(data, ITEMS, "group", anchors="all-others").table
    least = tables["all-others"].nsmallest(4, "g2")["item"]
    tables["four least G2"] = ogive.dif(data, ITEMS, "group", anchors=least).table
    return {"truth": has_dif.tolist()} | {k: each["flagged"].tolist() for k, each in tables.items()}


def main():
    rows = []
    for condition, results in study("dif-rates", __doc__, one_sample, CONDITIONS):
        truth = results.pop("truth") > 0
        for method, flags in results.items():
            flagged = flags > 0
            power = flagged[truth].mean() if truth.any() else np.nan
            shares = flagged[~truth].mean(), power, (flagged & ~truth).any(1).mean()
            rows.append((condition, method, *(100 * share for share in shares)))
    names = ["condition", "anchors", "clean flagged %", "DIF flagged %", "any false flag %"]
    print(pd.DataFrame(rows, columns=names).to_string(index=False, float_format="%.1f", na_rep=""))


if __name__ == "__main__":
    main()
