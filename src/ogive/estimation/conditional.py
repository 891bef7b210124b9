"""The categorical outcomes given the covariates and the continuous outcomes.

Given those, the causes are normal in closed form. Writing them as a mean plus a factor of their
covariance times standard normal variables gives the terms that the integrators take.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.estimation.objective import RunawayError
from ogive.estimation.picks import Picks
from ogive.estimation.structure import Structure
from ogive.model.parameters import Columns
from ogive.model.system import LINK_VARIANCE, LinearSystem, Moments, Names
from ogive.numerics import jet
from ogive.numerics.arrays import BoolArray, FloatArray, IntArray, identity
from ogive.numerics.integral import Terms
from ogive.numerics.jet import Value
from ogive.numerics.links import OPEN

FLOOR = 1e-6
"""The least variance of any axis, in units of the information that the answers hold on it. With
it a singular covariance matrix is an ordinary point; it moves the log-likelihood by about 1e-5."""
WIDEST = (60.0, 25.0)
"""The largest ratio of a latent response's explained to its residual standard deviation, in one
dimension and in more. Beyond it the estimates are taken to be running off."""


@dataclass(frozen=True)
class Given:
    """What is known of some people, apart from their categorical answers."""

    values: FloatArray
    """People by predictors, then by continuous outcomes with zero for missing."""
    patterns: BoolArray
    """Which continuous outcomes are observed, in each distinct pattern or for each person."""
    pattern: IntArray | None
    """Each person's pattern; None when there is only one, or one each."""
    columns: Columns
    answered: BoolArray | bool = True
    """With person-specific entries, people by outcomes: those of a missing answer mean nothing."""


class Conditional:
    def __init__(
        self,
        system: LinearSystem,
        structure: Structure,
        theta: Value,
        group: int,
        given: Given,
        curvature: FloatArray,
    ) -> None:
        """`curvature` is the information that each outcome gives on its own latent response."""
        self.system, self.structure, self.given = system, structure, given
        self.moments: Moments = system.at(theta, group, given.columns)
        self.outcomes = system.model.categorical
        self.loadings = self.moments.block("path", self.outcomes, system.causes)
        self.information = np.zeros(0)
        """How much the answers can tell about each axis, relative to its prior. Largest first."""
        self.reader = np.zeros((1, 0, len(structure.shared)))
        """From the shared residuals to the standard normal variables."""
        self.means = self.moments.coefficients(system.causes)
        """The causes' regression on `given.values`."""
        self.factor: Value = np.zeros((1, len(system.causes), 0))
        spread = self._spread_of(structure.shared)
        covariance = self.moments.residuals(structure.shared, structure.shared)
        if system.model.continuous:
            with_outcomes = self.moments.residual_with(structure.shared, system.model.continuous)
            gain = with_outcomes @ self.precision
            covariance = covariance - gain @ with_outcomes.mT
            self.means = self.widened(self.means) + spread @ gain @ self.surprise
        if structure.shared:
            self._factorise(spread, covariance, curvature)

    @cached_property
    def precision(self) -> Value:
        """Of the observed continuous outcomes, with zeros for the missing ones."""
        seen = self.given.patterns
        both = seen[:, :, None] & seen[:, None, :]
        covariance = self.moments.covariance(self.system.model.continuous)
        return jet.inverse(covariance * both + np.eye(seen.shape[1]) * ~both) * both

    @cached_property
    def surprise(self) -> Value:
        """From `given.values` to the continuous outcomes less their expected values."""
        continuous = self.system.model.continuous
        return jet.concatenate(
            [-self.moments.coefficients(continuous), np.eye(len(continuous))[None]]
        )

    def widened(self, coefficients: Value) -> Value:
        """Coefficients on the predictors, as coefficients on `given.values`."""
        if not (count := len(self.system.model.continuous)):
            return coefficients
        return jet.concatenate([coefficients, np.zeros((1, 1, count))])

    def by_person(self, matrix: Value) -> Value:
        """A matrix for each pattern, as one for each person (or one for all)."""
        shared = self.given.pattern is None or matrix.shape[0] == 1
        return matrix if shared else matrix[self.given.pattern]

    def terms(self, picks: Picks) -> Terms[Value]:
        items, parents = picks.items, picks.parents
        thresholds = self.moments.thresholds(self.outcomes)
        self._check_order(jet.value(thresholds))
        scale: Value = picks.of(self._residual_split[1], items) if self.structure.scaled else 1.0
        upper = picks.of(thresholds, items, picks.upper)
        # Each block of answers reads the few causes that have paths to it.
        if parents is None:
            tops = picks.of(self.loadings, items) @ self._sources()[:, None]
        else:
            loadings = picks.of(self.loadings, items[..., None], parents[:, :, None])
            tops = loadings @ picks.of(self._sources(), parents)
        axes = identity(tops.shape[-1])
        if len(self.structure.pairs):
            tops = tops + picks.of(self._residual_split[0], items)[..., None] * axes[-1]
        level = upper
        if self._has_direct_effects:
            level = upper - picks.of((self._direct @ self.given.values[:, :, None])[..., 0], items)
        tops = jet.less_first(tops, level) * (-picks.signs * scale)[..., None]
        if picks.blanks is not None:
            tops = tops + picks.blanks * (-OPEN / 2 * axes[0])
        slopes, widest = jet.value(tops)[..., 1:], WIDEST[len(axes) > 2]
        if np.vecdot(slopes, slopes).max() > widest**2 * self._link_variance:
            raise RunawayError
        if picks.open_gaps is None:
            return Terms(tops)
        lower = picks.of(thresholds, items, picks.lower)
        return Terms(tops, (lower - upper) * (picks.middle * scale) + picks.open_gaps)

    def shifts(self, columns: IntArray) -> Value:
        """How these columns of `given.values` move the centre of the standard normal variables."""
        moves = self.loadings @ self.means[:, :, columns]
        if self._has_direct_effects:
            moves = moves + self._direct[:, :, columns]
        spread = self.loadings @ self.factor
        return (jet.inverse(spread.mT @ spread) @ (spread.mT @ moves))[0]

    @cached_property
    def specific_deviations(self) -> Value:
        """The standard deviation of each specific residual, kept off zero."""
        names = self.structure.specific
        variance = jet.diagonal(self.moments.residuals(names, names))
        reach = jet.value(self.loadings) @ jet.value(self._spread_of(names))
        least = FLOOR / np.maximum((reach * reach).sum(1), 1e-8)
        return jet.sqrt(variance + _shortfall(jet.value(variance) / least, 1.0) * least)

    def _sources(self) -> Value:
        """Each cause, as coefficients on (1, u)."""
        parts = [
            self.by_person(self.means) @ self.given.values[:, :, None],
            self.by_person(self.factor),
        ]
        if self.structure.specific:
            spread = self._spread_of(self.structure.specific)
            parts.append(spread @ self.specific_deviations[..., None])
        elif self.structure.nested:
            parts.append(np.zeros((1, 1, 1)))
        return jet.concatenate(parts)

    @property
    def _has_direct_effects(self) -> bool:
        return self.system.has(self.moments.group, "slope", self.outcomes, self.system.predictors)

    @cached_property
    def _direct(self) -> Value:
        return self.widened(self.moments.block("slope", self.outcomes, self.system.predictors))

    @property
    def _link_variance(self) -> float:
        return LINK_VARIANCE[self.system.model.link]

    def _spread_of(self, names: Names) -> Value:
        """The effect of each named cause's residual on every cause."""
        causes = self.system.causes
        if names == causes:
            return self.moments.propagation
        return self.moments.propagation[:, :, np.array([causes.index(n) for n in names], np.intp)]

    def _factorise(self, spread: Value, covariance: Value, curvature: FloatArray) -> None:
        """Choose axes in order of information, and factor the covariance along them.

        The axes are constants of this one point: the integral does not depend on them.
        """
        weight = np.sqrt(curvature * self.given.answered)[..., None]
        if self.structure.scaled:
            weight = weight * jet.value(self._residual_split[1]).mean(0)[:, None]
        reach = jet.value(self.loadings) @ jet.value(spread) * weight
        dimensions = self.structure.dimensions
        if len(self.structure.shared) == dimensions == 1:
            strength = max(float(np.vdot(reach, reach)) / len(reach), 1e-8)
            information = jet.value(covariance)[:, 0] * strength
            if information.min() >= FLOOR and information.max() < np.inf:  # nothing to choose
                root = jet.sqrt(covariance)
                self.factor, self.reader = spread * root, 1 / jet.value(root)
                self.information = information.max(0)
                return
        if dimensions < len(self.structure.shared):
            # Only some combinations of the residuals reach the outcomes.
            combine = np.linalg.svd(reach[0], full_matrices=False)[0][:, :dimensions].T
            combine = combine * weight.reshape(-1, len(curvature))[0]
            whiten = combine @ (self.loadings @ spread)
            restore = whiten.mT @ jet.inverse(whiten @ whiten.mT)
        else:
            whiten, restore = _whitener(reach.reshape(-1, dimensions) / np.sqrt(len(reach)))
        whitened = jet.value(whiten) @ jet.value(covariance) @ jet.value(whiten).mT
        information, turn = np.linalg.eigh(whitened)
        information, turn = information[:, ::-1], turn[:, :, ::-1]
        whiten, restore = turn.mT @ whiten, restore @ turn
        if not np.isfinite(information).all():
            raise np.linalg.LinAlgError("a variance cannot be computed")
        turned = whiten @ covariance @ whiten.mT
        if information.min() < FLOOR:
            turned = turned + _shortfall(information, FLOOR)[:, None, :] * identity(dimensions)
        root = jet.cholesky(turned)
        self.factor = spread @ restore @ root
        self.information = np.maximum(information.max(0), FLOOR)
        self.reader = jet.value(whiten) / jet.value(root).diagonal(0, 1, 2)[..., None]

    @cached_property
    def _residual_split(self) -> tuple[Value, Value]:
        """Each outcome's loading on what it shares with its pair, and 1 / what is left."""
        residuals = self.moments.residuals(self.outcomes, self.outcomes)
        variance = jet.diagonal(residuals)
        one, other = self.structure.pairs.T
        covariance = residuals[:, one, other]
        known = jet.value(variance)
        correlation = np.abs(jet.value(covariance)) / np.sqrt(known[:, one] * known[:, other])
        first = np.sqrt(np.maximum(correlation, 0.02) * known[:, one])
        place = np.eye(len(self.outcomes))
        loading = first @ place[one] + (covariance / first) @ place[other]
        return loading, ((variance - loading * loading) / self._link_variance) ** -0.5

    def _check_order(self, thresholds: FloatArray) -> None:
        if thresholds.shape[2] < 2:
            return
        real = np.arange(1, thresholds.shape[2]) < self.system.threshold_totals[:, None]
        if (real & (thresholds[..., 1:] < thresholds[..., :-1])).any():
            raise np.linalg.LinAlgError("thresholds are out of order")


def _whitener(reach: FloatArray) -> tuple[FloatArray, FloatArray]:
    """W with `W' W = reach' reach`, kept clear of singular, and its inverse."""
    size = reach.shape[1]
    padded = np.vstack([reach, np.zeros((size, size))])  # there may be fewer outcomes than axes
    _, strength, axes = np.linalg.svd(padded, full_matrices=False)
    strength = np.maximum(strength, max(1e-10 * strength[0], 1e-4))
    return strength[:, None] * axes, axes.T / strength


def _shortfall(variances: FloatArray, least: float) -> FloatArray:
    """What lifts variances to `least`. One that is negative beyond rounding has no integral."""
    if variances.min(initial=0.0) < -100 * least * max(1.0, 1e-3 * least * variances.max()):
        raise np.linalg.LinAlgError("a variance is negative")
    return np.maximum(least - variances, 0.0)
