"""Trait scores from calibrated items."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from ogive.analyses.arguments import choice
from ogive.analyses.irt_data import Responses
from ogive.estimation.posterior import posterior
from ogive.model.items import Group, Scale, Values
from ogive.numerics.arrays import FloatArray


def score(scale: Scale, values: Values, responses: Responses, method: str) -> pd.DataFrame:
    """Rows whose group or covariates are unknown get a standard normal prior."""
    method = choice(method, ("map", "eap"), "method")
    answered = sum(~np.isnan(responses.codes(item)) for item in scale.items)
    informed = responses.group_codes(scale.groups) >= 0
    for term in (*scale.mean_terms, *scale.variance_terms):
        informed &= ~np.isnan(responses.terms[term])
    plain = Scale(scale.items, (Group("standard"),)).standardised()
    results = np.full((2, len(responses)), np.nan)
    for each, chosen in ((scale, informed), (plain, ~informed)):
        rows = np.flatnonzero(chosen & (answered > 0))
        if len(rows):
            part = responses if len(rows) == len(responses) else responses.take(rows)
            results[:, rows] = _posterior(each, values, part, method)
    columns = {"score": results[0], "se": results[1], "answered": answered}
    return pd.DataFrame(columns, index=responses.index)


def _posterior(
    scale: Scale, values: Values, responses: Responses, method: str
) -> tuple[FloatArray, FloatArray]:
    known = replace(scale, fixed={**values, **scale.fixed}, constraints=())
    means, covariances = posterior(
        known.model({}), responses.sample(known), np.empty(0), cast(Any, method)
    )
    return means[:, 0], np.sqrt(covariances[:, 0, 0])
