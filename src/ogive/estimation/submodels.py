"""Many models nested in one, as a run of likelihood-ratio tests needs.

They share the large model's objective and one Hessian of it, so each costs a few gradients.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from ogive.errors import EstimationError
from ogive.estimation.objective import Evaluation, Objective, refine_fully
from ogive.estimation.optimiser import bfgs_update
from ogive.estimation.restrictions import Restrictions
from ogive.numerics.arrays import BoolArray, FloatArray, IntArray
from ogive.numerics.threads import serial_blas

LAST_GAIN = 0.02
"""A step predicted to gain less than this is taken on trust."""
MOST_STEPS = 100
STEPS_PER_HESSIAN = 15
PEOPLE_EACH = 15
"""With this many people for each parameter, the squared scores estimate the information well. Their
average with the Hessian then guides long steps better than either."""


class Submodel(NamedTuple):
    """Each of the large model's parameters is one of the submodel's own, or fixed."""

    owner: IntArray
    """The position among the submodel's parameters, or -1 where it stays at its start."""
    start: FloatArray
    """Of the large model's parameters, equal where they share an owner."""


class Peak(NamedTuple):
    """A submodel's maximum, in the large model's parameters."""

    theta: FloatArray
    value: float
    seen: FloatArray
    gradient: FloatArray
    """The last point that was evaluated, and the large model's gradient there."""


class Submodels:
    """`lower` and `upper` limit each parameter. A maximum that breaks any other restriction
    raises EstimationError, and needs the full optimiser.
    """

    def __init__(self, objective: Objective, lower: FloatArray, upper: FloatArray) -> None:
        self.objective, self.lower, self.upper = objective, lower, upper
        self._identity = np.eye(len(lower))
        self._centre: FloatArray
        self._there: Evaluation
        self._restrictions: Restrictions

    def centre_on(self, theta: FloatArray) -> None:
        """Take the Hessian here, near the submodels to come."""
        with serial_blas(), np.errstate(all="ignore"):
            refine_fully(self.objective, theta)
            found = self._evaluate(theta, 2)
        if found is None:
            raise EstimationError("The likelihood cannot be computed at the estimates.")
        if found.scoring is not None and self.objective.people > PEOPLE_EACH * len(theta):
            found = found._replace(hessian=(found.hessian - found.scoring) / 2)
        self._centre, self._there = theta, found
        self._restrictions = Restrictions(self.objective.system, theta, None)

    @property
    def central_value(self) -> float:
        return self._there.value

    def maximise(self, submodel: Submodel, near: Peak | None = None) -> Peak:
        """`near` is another submodel's maximum, by default the centre."""
        with serial_blas(), np.errstate(all="ignore"):
            peak = self._climb(_Space(submodel), near)
            state = self._restrictions.at(peak.theta)
        if state.violated() or (np.abs(state.equalities) > 1e-6).any():
            raise EstimationError("The nested model's maximum lies at a restriction.")
        return peak

    def _climb(self, space: "_Space", near: Peak | None) -> Peak:
        lower, upper = self.lower[space.first], self.upper[space.first]
        x, here, hessian = self._begin(space, near)
        damping = 0.0  # shortens steps most along flat directions, as steep items have
        for count in range(1, MOST_STEPS):
            if here is None:
                break
            if count % STEPS_PER_HESSIAN == 0 and (exact := self._evaluate(space.at(x), 2)):
                hessian = space.hessian(exact.hessian)
            gradient = space.gradient(here.gradient)
            held = ((x <= lower) & (gradient <= 0)) | ((x >= upper) & (gradient >= 0))
            step, hessian = _newton_step(gradient, hessian, held)
            if (gain := float(gradient @ step) / 2) < LAST_GAIN:
                last = np.clip(x + step, lower, upper)
                value = here.value + max(float(gradient @ (last - x)) / 2, 0.0)
                return Peak(space.at(last), value, space.at(x), here.gradient)
            before, here = here, None
            for _ in range(12):
                if damping:
                    step = _newton_step(gradient, hessian - damping * np.eye(len(x)), held)[0]
                trial = np.clip(x + step, lower, upper)
                found = self._evaluate(space.at(trial), 1)
                if found and found.value > before.value - 1e-4 * min(gain, 1):
                    change = space.gradient(found.gradient) - gradient
                    hessian, x, here = bfgs_update(hessian, trial - x, change), trial, found
                    damping /= 4
                    break
                damping = max(6 * damping, 2 * float(gradient @ step) / float(step @ step))
        raise EstimationError("The nested model did not converge.")

    def _begin(
        self, space: "_Space", near: Peak | None
    ) -> tuple[FloatArray, Evaluation | None, FloatArray]:
        """A first point, the evaluation there, and a Hessian."""
        x, hessian = space.start[space.first], self._there.hessian
        if np.array_equal(space.start, self._centre):
            return x, self._there, space.hessian(hessian)
        if near and space.fixes_as(near.seen) and space.fixes_as(self._centre):
            # The quadratic around the other maximum says where this one is, at no cost.
            change = near.gradient - self._there.gradient
            hessian = bfgs_update(hessian, near.seen - self._centre, change)
            gradient = space.gradient(near.gradient + hessian @ (space.start - near.seen))
            step = _newton_step(gradient, space.hessian(hessian), np.zeros(len(x), bool))[0]
            ahead = np.clip(x + step, self.lower[space.first], self.upper[space.first])
            found = self._evaluate(space.at(ahead), 1)
            if found and found.value > min(self._there.value, near.value) - 1:
                return ahead, found, space.hessian(hessian)
        return x, self._evaluate(space.start, 1), space.hessian(self._there.hessian)

    def _evaluate(self, theta: FloatArray, order: int) -> Evaluation | None:
        try:
            found = self.objective.evaluate(theta, self._identity, order)
        except np.linalg.LinAlgError:
            return None
        return found if np.isfinite(found.value + found.gradient.sum()) else None


class _Space:
    """Maps between a submodel's parameters and the large model's."""

    def __init__(self, submodel: Submodel) -> None:
        self.start, owner = submodel.start, submodel.owner
        self._moving = np.argsort(owner, kind="stable")[np.count_nonzero(owner < 0) :]
        self._owner, self._fixed = owner[self._moving], owner < 0
        self._runs = self._owner.searchsorted(np.arange(owner.max() + 1))
        self.first = self._moving[self._runs]

    def at(self, x: FloatArray) -> FloatArray:
        theta = self.start.copy()
        theta[self._moving] = x[self._owner]
        return theta

    def fixes_as(self, theta: FloatArray) -> bool:
        """Whether the point has the values that the submodel fixes, or none far from them."""
        return bool(np.abs(theta - self.start)[self._fixed].max(initial=0.0) < 10)

    def gradient(self, large: FloatArray) -> FloatArray:
        return np.add.reduceat(large[self._moving], self._runs)

    def hessian(self, large: FloatArray) -> FloatArray:
        rows = np.add.reduceat(large[self._moving], self._runs)
        return np.add.reduceat(rows.T[self._moving], self._runs)


def _newton_step(
    gradient: FloatArray, hessian: FloatArray, held: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Also gives the Hessian, made negative definite if it was not."""
    free: Any = np.flatnonzero(~held) if held.any() else slice(None)
    block = np.ix_(free, free) if held.any() else free
    curvature, step = -hessian[block], np.zeros(len(gradient))
    _, step[free], indefinite = dposv(curvature.T, gradient[free])
    if indefinite:
        scale = np.sqrt(np.abs(curvature.diagonal()) + 1e-6)
        sizes, axes = np.linalg.eigh(curvature / scale / scale[:, None])
        axes *= scale[:, None]
        curvature = axes * np.maximum(np.abs(sizes), 1e-3) @ axes.T
        hessian = hessian.copy()
        hessian[block] = -curvature
        step[free] = np.linalg.solve(curvature, gradient[free])
    return step, hessian
