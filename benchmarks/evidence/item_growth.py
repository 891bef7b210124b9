"""Bias and coverage of growth fitted to items and to scores, on the simulated cross-study design.

Each sample is analysed with its true DIF pattern, and by the default pipeline with its own DIF
search. Estimates are put on the generating metric by the ratio of the summed item slopes, which
the item-level model holds constant.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import replications
from simulate import cross_study

# isort: split
from headline import CROSS_STUDY, ITEMS  # on the path once replications is imported

import ogive
from ogive.analyses.dif import population
from ogive.analyses.harmonize_items import linking_items
from ogive.analyses.irt_data import frame_of, usable
from ogive.analyses.irt_fitting import MAX_SLOPE, Calibrator
from ogive.analyses.irt_result import Calibration
from ogive.model.items import EVERYONE

YOUNG = 1.7 * np.array([0.9, 0.6, 0.7, 0.7, 0.9, 1.5, 0.9, 1.2, 1.1, 0.8, 1.3, 1.2, 1.0])
OLD = YOUNG + 1.7 * np.array([0, 0.4, 0.3, -0.25, 0.4, 0, 0, 0, 0, 0, 0, 0, 0])
TRUTH = {
    "s1 ~1": 0.12,
    "s2 ~1": -0.02,
    "i ~ study": 0.3,
    "i ~ male": -0.15,
    "i ~ coa": 0.25,
    "s1 ~ male": 0.0,
    "s1 ~ coa": 0.0,
    "s2 ~ study": 0.0,
    "s2 ~ male": -0.02,
    "s2 ~ coa": 0.025,
}


def true_subitems(item):
    """By age in seven items, four of them with two slopes, and by sex in two."""
    number = ITEMS.index(item.name) + 1
    if number not in (1, 2, 3, 4, 5, 8, 9):
        yield item
        return
    for age in ("age<12", "age>=12"):
        part = item.within([age], item.categories)
        part = part.untied() if number in (2, 3, 4, 5) else part
        if number == 2 or (number, age) == (8, "age>=12"):
            yield from (part.within([sex], item.categories) for sex in ("male=0", "male=1"))
        else:
            yield part


def with_true_pattern(data, seed):
    study = ogive.harmonize(data, ITEMS, id="id", by=[], seed=seed)
    plain, frame = study.calibration, frame_of(data)
    coding = plain.coding.with_grouping(frame, "age>=12")[0].with_grouping(frame, "male")[0]
    given = coding.around(frame, plain.given.answers)
    responses, design, _ = usable(given.take(study.drawn), [EVERYONE])
    items = [part for item in plain.scale.items for part in true_subitems(item)]
    calibrator = Calibrator(responses, design, MAX_SLOPE)
    fitted, _ = calibrator.calibrate(population(responses, items, coding.groupings)[0])
    known = Calibration.of(*calibrator.pooled(fitted), coding, responses, given)
    return replace(study, calibration=known)


def with_search(data, seed):
    return ogive.harmonize(data, ITEMS, id="id", by=["age>=12", "male", "study"], seed=seed)


PATTERNS = {"true-pattern": with_true_pattern, "dif-search": with_search}


def unit(calibration):
    """The calibration's unit on the generating metric."""
    rows, true = calibration.responses, {}
    for item in linking_items(calibration, calibration.scale.items):
        k, old = ITEMS.index(item.source), rows.members["age>=12"][rows.among(item.where)]
        true.setdefault(item.slope, []).extend(np.where(old, OLD[k], YOUNG[k]))
    return sum(calibration.values[a] for a in true) / sum(map(np.mean, true.values()))


def one_sample(pattern, rng):
    data = cross_study(rng, 1026).drop(columns="true_theta")
    study = PATTERNS[pattern](data, int(rng.integers(2**31)))
    fits = study.growth("all", **CROSS_STUDY).fits
    results = {}
    for method, fit in fits.items():
        rows = fit.parameters
        rows.index = (rows["lhs"] + " " + rows["op"] + " " + rows["rhs"]).str.strip()
        scaled = rows.loc[list(TRUTH), ["estimate", "se"]] * unit(study.calibration)
        results[method] = scaled.to_numpy().ravel()
    return results


def report(pattern, results):
    truth = np.array(list(TRUTH.values()))
    for method, values in results.items():
        estimate, se = values.reshape(len(values), -1, 2).T
        bias = estimate.mean(1) - truth
        columns = {
            "true": truth,
            "bias": bias,
            "Monte Carlo error": estimate.std(1, ddof=1) / np.sqrt(estimate.shape[1]),
            "bias %": 100 * bias / np.where(truth == 0, np.nan, truth),
            "coverage %": 100 * (abs(estimate - truth[:, None]) < 1.96 * se).mean(1),
        }
        table = pd.DataFrame(columns, index=list(TRUTH))
        print(f"\n{pattern}, {method}: {len(values)} samples")
        print(table.round(4).to_string(na_rep=""))
        print(f"mean coverage {table['coverage %'].mean():.1f}%")


if __name__ == "__main__":
    for found in replications.study("item-growth", __doc__, one_sample, PATTERNS):
        report(*found)
