"""Simulated data from any model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ogive.analyses.arguments import whole_number
from ogive.analyses.harmonize_items import ROW, StudyRecipe
from ogive.analyses.irt_result import Calibration
from ogive.analyses.new_data import DEFINED
from ogive.analyses.replication import generator
from ogive.analyses.result import Fit
from ogive.analyses.simulate_frame import coded_table, own_table
from ogive.analyses.simulate_items import calibration_table, in_own_units, study_table
from ogive.analyses.simulate_request import MAX_PEOPLE, fit_or_text, population
from ogive.analyses.simulate_scale import Scaling
from ogive.data.sample import Sample
from ogive.model.table import Model
from ogive.mplus.reading import Reading


def simulate(
    source: Fit | Calibration | str,
    n: int | None = None,
    *,
    seed: int | None = None,
    latent: bool = False,
    **design: Any,
) -> pd.DataFrame:
    """Draw data from a fit, from a bundled example's fit, or from Mplus text with values.

    >>> fit.simulate(seed=1)
    >>> simulate("i s | y1@0 y2@1 y3@2; [y1$1-y3$1*0 s*-.5]; i*1.5 s*.4; i WITH s*.5;", 451,
    ...          estimator="ML", dropout=0.05)

    A fit gives data in the form that it was given, so the same call fits them. Its people keep
    their covariates, times and missing answers. People are independent, even within a cluster.

    Args:
        source: The population.
        n: The number of people. With a fit, they are drawn from its people with replacement.
        seed: Makes the draw repeatable.
        latent: Add each person's true factor values, as `true_i` and so on.
        values: Other values for free parameters, such as {"s ~ x": 0.2, "s ~~ s": 0}.
        complete: Fill in the answers that the fit's people lack.
        missing: The chance that any one answer is missing.
        planned: For each form, the outcomes that it leaves out. People get forms at random.
        dropout: The chance of leaving for good before each later wave: one, or one for each.
        dropout_odds: The odds ratio of leaving for one category or unit more in the last answer.
        dif: By item, {"by": "male", "shift": 0.5, "slope": 1.2}, or a list of those. `by` is a
            column, a group, the time, or a cut such as "age>=12". For each unit of it the latent
            response moves by `shift` and the loadings are multiplied by `slope`.
        covariates: Without fitted people, {"x": (mean, sd), "drug": 0.5} or a DataFrame of people.
        groups: For text, the groups' names, or a dict of their relative sizes.
        categorical, estimator, link, parameterization: For text, as in `ogive.fit`. An outcome
            whose thresholds are given is categorical anyway.
    """
    calibration = source if isinstance(source, Calibration) and source.responses else None
    source = fit_or_text(source)
    truth = population(source, **design)
    if calibration and (people := truth.people):
        numbered = {**people.columns, ROW: np.arange(len(people), dtype=float)}
        truth = replace(truth, people=replace(people, columns=numbered))
    n = None if n is None else whole_number(n, "n", 1, MAX_PEOPLE)
    if n is not None and truth.people is not None:  # Each row brings its weight along.
        truth = replace(truth, people=replace(truth.people, weights=None))
    rng = np.random.default_rng() if seed is None else generator(seed)
    sample = truth.draw(rng, truth.size if n is None and isinstance(source, str) else n)
    if calibration:
        table, person = calibration_table(calibration, sample), slice(None)
    else:
        table, person = _table(source, truth.model, sample, n is not None)
        if not isinstance(source, str) and (source.sample is None or source.calibrated):
            table = in_own_units(table, Scaling.of(source), truth.model)
    if latent:
        return table.assign(**{f"true_{f}": sample.columns[f][person] for f in truth.model.latent})
    return table


def _table(source: Fit | str, model: Model, sample: Sample, new: bool) -> tuple[pd.DataFrame, Any]:
    """The data in the nearest form to the caller's, and the person of each row."""
    if isinstance(source, str):
        return coded_table(model, sample, sample.categories), slice(None)
    if isinstance(source.recipe, StudyRecipe) and source.frame is not None:
        return study_table(source, sample, new)
    if own := own_table(source, sample, new):
        return own
    table = coded_table(model, sample, source.facts.categories)
    if isinstance(source.recipe, Reading) and source.recipe.steps:
        table.attrs[DEFINED] = [x.target for x in source.recipe.steps if x.target in table]
    return table, slice(None)
