"""Plausible values of latent variables, and pooling the analyses that use them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ogive.analyses.arguments import whole_number
from ogive.analyses.irt_result import Calibration
from ogive.analyses.result import Fit, as_fit
from ogive.errors import EstimationError, InputError
from ogive.estimation.posterior import posterior_draws
from ogive.estimation.restrictions import Restrictions
from ogive.estimation.steps import restore
from ogive.numerics.arrays import FloatArray

MOST_DRAWS = 1000


def plausible_values(fit: Fit | Calibration, draws: int = 20, seed: int = 0) -> pd.DataFrame:
    """Draws of each person's latent variables, indexed by draw and person.

    Each draw has its own parameters, from their sampling distribution, so that results pooled
    by `ogive.pool` carry that uncertainty too.
    """
    fit = as_fit(fit)
    values = latent_draws(fit, draws, seed)
    people = fit.data("Drawing plausible values").index
    parts = {
        k: pd.DataFrame(each, people, list(fit.model.latent)) for k, each in enumerate(values, 1)
    }
    return pd.concat(parts, names=["draw"])


def latent_draws(fit: Fit, draws: int, seed: int) -> FloatArray:
    """Draws by people by `fit.model.latent`."""
    if not isinstance(fit, Fit) or fit.options.least_squares or not fit.model.latent:
        raise InputError("Plausible values need a Fit with latent variables, estimated by ML.")
    draws = whole_number(draws, "draws", 1, MOST_DRAWS)
    seed = whole_number(seed, "seed", 0)
    sample, rng = fit.data("Drawing plausible values"), np.random.default_rng(seed)
    restrictions = Restrictions(fit.system, fit.theta, None)
    scale = np.sqrt(fit.covariance.diagonal()) + 1e-300
    sizes, axes = np.linalg.eigh(fit.covariance / scale / scale[:, None])
    root = scale[:, None] * axes * np.sqrt(np.maximum(sizes, 0))
    # A draw along a curved bound lies just outside it, and the way back is across the bound.
    moves = np.hstack([root, np.diag(scale)]) if fit.bounds else root
    values = []
    for _ in range(20 * draws):
        theta = restore(restrictions, fit.theta + root @ rng.standard_normal(len(root)), moves)
        try:
            drawn = np.nan if theta is None else posterior_draws(fit.model, sample, theta, 1, rng)
        except np.linalg.LinAlgError:
            continue
        if np.isfinite(drawn).all() and _ordered(fit, theta):
            values.append(drawn)
        if len(values) == draws:
            return np.concatenate(values)
    raise EstimationError(
        "The parameters are too uncertain to draw proper values of them. Simplify the model."
    )


def pool(results: Iterable[Any], df: float = np.inf) -> pd.DataFrame:
    """Combine one analysis of each draw by Rubin's rules.

    A result is a `Fit`, a statsmodels result, or a DataFrame with the columns `estimate` and
    `se`. `df` is the analysis's degrees of freedom with complete data, for Barnard and Rubin's
    small-sample correction.
    """
    from scipy.special import stdtr, stdtrit

    tables = [_estimates(each) for each in results]
    if len(tables) < 2:
        raise InputError("Pooling needs the results of at least two draws, as a list.")
    if not all(each.index.equals(tables[0].index) for each in tables):
        raise InputError("The results have different parameters. Run one analysis on each draw.")
    if not df > 0:
        raise InputError(f"df is {df!r}. Give a positive number, or leave it out.")
    estimates, errors = np.moveaxis(np.array([each.to_numpy(float) for each in tables]), 2, 0)
    count, mean = len(tables), estimates.mean(0)
    between = (1 + 1 / count) * estimates.var(0, ddof=1)
    total = (errors**2).mean(0) + between
    with np.errstate(divide="ignore", invalid="ignore"):
        share, se = between / total, np.sqrt(total)
        observed = np.inf if np.isinf(df) else (df + 1) / (df + 3) * df * (1 - share)
        freedom = 1 / (share**2 / (count - 1) + 1 / observed)
        margin = stdtrit(np.minimum(freedom, 1e9), 0.975) * se
        columns = {
            "estimate": mean,
            "se": se,
            "df": freedom,
            "p": 2 * stdtr(np.minimum(freedom, 1e9), -abs(mean) / se),
            "lower": mean - margin,
            "upper": mean + margin,
            "missing_information": share + (1 - share) * 2 / (freedom + 3),
        }
    return pd.DataFrame(columns, index=tables[0].index)


def _ordered(fit: Fit, theta: Any) -> bool:
    """Whether thresholds rise, where any moderators are zero."""
    system, names = fit.system, fit.model.categorical
    columns = dict.fromkeys(fit.model.person_columns, np.zeros(1))
    for group in range(len(fit.model.groups) * bool(names)):
        gaps = np.diff(system.at(theta, group, columns).thresholds(names)[0])
        real = np.arange(1, gaps.shape[1] + 1) < system.threshold_totals[:, None]
        if (gaps[real] <= 0).any():
            return False
    return True


def _estimates(result: Any) -> pd.DataFrame:
    if isinstance(result, Fit):
        rows = result.parameters
        return rows[rows["free"]].set_index(["group", "lhs", "op", "rhs"])[["estimate", "se"]]
    if isinstance(result, pd.DataFrame) and {"estimate", "se"} <= set(result.columns):
        return result[["estimate", "se"]]
    if hasattr(result, "params") and hasattr(result, "bse"):
        return pd.DataFrame({"estimate": result.params, "se": result.bse})
    raise InputError(
        f"A {type(result).__name__} cannot be pooled. Give a list of fits, statsmodels results, "
        "or DataFrames with the columns estimate and se."
    )
