"""ML against pairwise-present WLSMV when dropout depends on the previous answer (simulated)."""

import numpy as np
import pandas as pd
from replications import study

import ogive

PEOPLE, TIMES, CUTS = 1000, [0, 1, 2, 3, 5], [0, 1.08, 1.77]
MEANS, COVARIANCE = [0.03, -0.27], [[0.68, 0.10], [0.10, 0.05]]
WAVES = [f"y{k + 1}" for k in range(len(TIMES))]
LEAVING = {"unrelated": [0.14, 0.14, 0.14, 0.14], "after high answers": [0.05, 0.2, 0.35, 0.5]}
"""The chance of leaving for good after giving each answer."""


def slopes(dropout, rng):
    i, s = rng.multivariate_normal(MEANS, COVARIANCE, PEOPLE).T
    latent = i[:, None] + np.outer(s, TIMES) + rng.normal(size=(PEOPLE, len(TIMES)))
    answers = np.digitize(latent, CUTS)
    leaves = rng.random(latent.shape) < np.array(LEAVING[dropout])[answers]
    gone = leaves.cumsum(1) - leaves > 0
    data, found = pd.DataFrame(np.where(gone, np.nan, answers), columns=WAVES), {}
    for estimator in ("ML", "WLSMV"):
        fit = ogive.growth(data, WAVES, times=TIMES, link="probit", estimator=estimator)
        row = fit.parameters.query("lhs == 's' and op == '~1'").iloc[0]
        covered = abs(row.estimate - MEANS[1]) < 1.96 * row.se
        found[estimator] = np.array([gone[:, -1].mean(), row.estimate, covered])
    return found


if __name__ == "__main__":
    rows = [
        (dropout, estimator, *values.mean(0), values[:, 1].std(ddof=1) / len(values) ** 0.5)
        for dropout, results in study("dropout-bias", __doc__, slopes, LEAVING)
        for estimator, values in results.items()
    ]
    names = ["dropout", "estimator", "lost by the last wave", "mean slope", "coverage", "error"]
    print(f"True mean slope {MEANS[1]}; samples of {PEOPLE} people")
    print(pd.DataFrame(rows, columns=names).round(3).to_string(index=False))
