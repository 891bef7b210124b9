"""What a factor model leaves unexplained: further factors, and dependent pairs of items."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr, ndtri

from ogive.data.sample import Sample
from ogive.estimation.polychoric import correlation_matrix
from ogive.inference.estimated import Estimated
from ogive.inference.least_squares import covariance_matrix, residual_z, solved
from ogive.model.table import Model
from ogive.numerics.arrays import FloatArray
from ogive.numerics.bivariate import log_density

DRAWS = 8
CHANCE_ROUNDS = 39


class Dependence(NamedTuple):
    """For each two outcomes, the correlation of their residuals and its z; NaN where unknown."""

    correlations: FloatArray
    z: FloatArray


def chance_eigenvalues(model: Model, sample: Sample, rng: np.random.Generator) -> FloatArray:
    """Parallel analysis: each eigenvalue's 95th percentile once every item's answers are shuffled.

    Shuffling keeps each item's distribution and who answered it.
    """
    if sample.frequencies is not None:
        people = np.repeat(np.arange(len(sample)), np.ceil(sample.frequencies).astype(np.intp))
        sample = replace(sample.take(people), frequencies=None)
    pairs = len(model.outcomes) ** 2 / 2
    rounds = int(np.clip(4e7 / (pairs * (len(sample) + 2000)), 20, 100))
    roots = []
    for _ in range(rounds):
        columns = {name: sample.columns[name].copy() for name in model.outcomes}
        for column in columns.values():
            seen = ~np.isnan(column)
            column[seen] = rng.permutation(column[seen])
        matrix = correlation_matrix(model, replace(sample, columns=columns))
        roots.append(np.linalg.eigvalsh(np.nan_to_num(matrix))[::-1])
    return np.quantile(roots, 0.95, axis=0)


def least_squares_dependence(fit: Estimated) -> Dependence:
    objective, theta = solved(fit)
    model, statistics, moments = fit.model, objective.statistics, fit.system.at(theta)
    unique = np.diag(moments.residuals(model.outcomes, model.outcomes)[0])
    # A residual variance near zero would make any leftover look like a large correlation.
    unique = np.maximum(unique, 0.1 * np.diag(moments.covariance(model.outcomes)[0]))
    left, z = (
        covariance_matrix(model, statistics.index, each, 0)
        for each in (statistics.values - objective.implied(theta), residual_z(objective, theta))
    )
    return Dependence(np.clip(left / np.sqrt(np.outer(unique, unique)), -1, 1), z)


class DrawnResiduals:
    """Item residuals of a likelihood fit, at traits drawn from each person's posterior.

    Answers and a drawn trait have the model's own joint distribution, so if the model holds the
    residuals are independent. Residuals at estimated scores would not be.
    """

    def __init__(self, fit: Estimated, rng: np.random.Generator) -> None:
        from ogive.estimation.posterior import posterior_draws

        model, sample, self._rng = fit.model, fit.data("Checking residuals"), rng
        moments, names = fit.system.at(fit.theta), model.categorical
        answers = sample.matrix(names)
        self._shape, self._places = answers.shape, np.nonzero(~np.isnan(answers))
        self._codes = answers[self._places].astype(np.intp)
        thresholds = np.array(moments.thresholds(names)[0])
        counts = np.array([fit.system.threshold_counts[name] for name in names])
        thresholds[np.arange(thresholds.shape[1]) >= counts[:, None]] = np.inf
        self._thresholds, self._link = thresholds[self._places[1]], model.link
        loadings = moments.block("path", names, model.latent)[0]
        traits = posterior_draws(model, sample, fit.theta, DRAWS, rng)
        self._draws = [self._categories((each @ loadings.T)[self._places]) for each in traits]

    def dependence(self) -> Dependence:
        """One scoring step from independence, and the score test, averaged over the draws."""
        products = sum(self._products(self._codes, *draw) for draw in self._draws) / DRAWS
        total, observed, expected = np.asarray(products)
        expected = np.where(expected > 1e-8, expected, np.nan)
        z = total / np.sqrt(np.maximum(observed, expected))
        return Dependence(np.clip(total / expected, -1, 1), z)

    def largest_root(self) -> tuple[float, float]:
        """The largest eigenvalue of the pairs' z, and its 95th percentile if the model holds."""
        seen = np.mean([self._root(self._codes, *draw) for draw in self._draws])
        chance = []
        for k in range(CHANCE_ROUNDS):
            below, scores, information = self._draws[k % DRAWS]
            codes = (self._rng.random(len(below))[:, None] > below).sum(1)
            chance.append(self._root(codes, below, scores, information))
        return float(seen), float(np.quantile(chance, 0.95))

    def _categories(self, predictor: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """For each answer: cumulative probabilities, each category's normal score, its variance."""
        below = (expit if self._link == "logit" else ndtr)(self._thresholds - predictor[:, None])
        edges = np.pad(below, ((0, 0), (1, 1)), constant_values=(0, 1))
        shares = np.diff(edges)
        scores = -np.diff(np.exp(log_density(ndtri(edges)))) / np.maximum(shares, 1e-12)
        return below, scores, (shares * scores**2).sum(1)

    def _products(
        self, codes: np.ndarray, _: FloatArray, scores: FloatArray, information: FloatArray
    ) -> FloatArray:
        """For each pair, the summed products of residuals, of their squares, and of variances."""
        residuals = scores[np.arange(len(codes)), codes]
        spread = np.zeros((3, *self._shape))
        spread[:, self._places[0], self._places[1]] = residuals, residuals**2, information
        return np.array([each.T @ each for each in spread])

    def _root(self, codes: np.ndarray, *draw: FloatArray) -> float:
        total, observed, expected = self._products(codes, *draw)
        z = total / np.sqrt(np.maximum(np.maximum(observed, expected), 1e-8))
        np.fill_diagonal(z, 0)
        return float(np.linalg.eigvalsh(z)[-1])
