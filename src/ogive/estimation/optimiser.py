"""Newton's method with a trust radius, within the restrictions.

It works in coordinates where a unit step changes each person's standardised moments by about 1,
so the units of time and of covariates make no difference to it.
"""

from contextlib import suppress
from typing import Literal

import numpy as np

from ogive.estimation.objective import Evaluation, Objective, RunawayError
from ogive.estimation.restrictions import Restrictions
from ogive.estimation.steps import (
    Step,
    face,
    face_step,
    newton_step,
    restore,
    restriction_curvature,
)
from ogive.numerics.arrays import FloatArray, identity

CONVERGED = 1e-6
"""The gain left to a Newton step at a solution: it is then 0.001 standard errors long."""
EXACT = 1e-10
"""The same for an objective with no integral."""
CLOSE = 2e-3
"""The same for a step within `NEAR`. The step is still taken, which leaves far less."""
CLOSE_EACH = 3e-7
"""And for each person, unless evaluations are costly: a small sample's Hessian changes fast."""
NEAR = 0.002
"""Within this `_reach`, a Hessian is as good as the point's own."""
GOOD_START = 0.1
"""A first step within this `_reach` changes the Hessian so little that it serves for the second."""
MOST_ITERATIONS = 250
SINGULAR = 1e-13

Outcome = Literal["converged", "stalled", "runaway", "exhausted"]


def whitened_basis(objective: Objective, theta: FloatArray, people: float) -> FloatArray:
    """Directions along which the metric for one person is the identity.

    Directions that change nothing get the length of a typical one.
    """
    basis = identity(len(theta))
    for _ in range(2):  # a second pass recovers what rounding hid in the first
        metric = objective.metric(theta, basis) / people
        scale = np.sqrt(np.abs(metric.diagonal()))
        scale = np.where(scale > 1e-100, scale, 1) if _ == 0 else np.ones(len(theta))
        sizes, axes = np.linalg.eigh(metric / scale / scale[:, None])
        if _ == 0:
            stretch = np.maximum(sizes, SINGULAR) ** -0.5
            first = stretch
        else:
            # What is still flat is truly flat: undo its stretching.
            was = np.sqrt(first**2 @ axes**2)
            stretch = np.where(sizes > 1e-7, np.maximum(sizes, 1e-7) ** -0.5, 1 / was)
        basis = basis @ (axes * stretch / scale[:, None])
        if sizes[0] > 1e-8:
            break
    return basis


class Climb:
    """The state of one maximisation."""

    def __init__(
        self, objective: Objective, restrictions: Restrictions, theta: FloatArray, basis: FloatArray
    ) -> None:
        self.objective, self.restrictions = objective, restrictions
        self.origin, self.theta, self.basis = theta, theta, basis
        self.iterations, self.radius = 0, 2.0 + np.sqrt(len(theta))
        self.step: Step | None = None
        self.drift = np.zeros(len(theta))
        """The latest move, in the optimiser's coordinates."""
        self.here: Evaluation
        self.scoring: FloatArray | None = None
        """From the latest evaluation that had one."""
        self.staleness = np.inf
        """How far the climb has moved since the Hessian in `here` was computed."""
        self._per_parameter = basis / np.linalg.norm(basis, axis=1, keepdims=True)
        self._far = True
        self._trend: FloatArray | None = None
        """How the curvature changed over the latest move."""
        self._touched: set[int] = set()
        self._runaways = 0

    def evaluate(self, theta: FloatArray, order: int) -> Evaluation | None:
        try:
            found = self.objective.evaluate(theta, self.basis, order)
        except np.linalg.LinAlgError as error:
            self._runaways += isinstance(error, RunawayError)
            return None
        if not all(np.isfinite(part).all() for part in found[:3]):
            return None
        self.scoring = found.scoring if order > 1 else self.scoring
        return found

    def settle(self, order: int = 2) -> bool:
        """Evaluate afresh at the current point. Order 1 keeps the Hessian that is held."""
        found, self._trend = self.evaluate(self.theta, order), None
        if found is None:
            return False
        if order > 1:
            self.here, self.staleness = found, 0.0
        else:
            self.here = self.here._replace(value=found.value, gradient=found.gradient)
        return True

    def run(self) -> Outcome:
        """Climb until a step would gain nothing that the objective's accuracy can show."""
        noise, provisional = self.objective.noise, self.objective.provisional
        self.radius = max(self.radius, 1.0)
        best, height, patience = np.inf, -np.inf, 0
        while self.iterations < MOST_ITERATIONS:
            step = self._propose()
            if step is None:
                return "stalled"
            self.step = step
            if provisional and step.gain < max(
                noise / 2 if noise >= 0.5 else min(noise / 5, 0.02), CLOSE
            ):
                return "converged"
            if self.is_last(step):
                if noise and self._touched - step.contacts.keys() and self._leave_bound():
                    continue
                if self.staleness < NEAR:
                    return "converged"
                if not self.settle():
                    return "stalled"
                continue
            idle = step.gain > best / 2 and self.here.value < height + noise / 20
            patience, height = patience + 1 if idle else 0, max(height, self.here.value)
            fast, best = step.gain < best / 4, min(best, step.gain)
            if self._runaways > 4:
                return "runaway"
            if patience > 6 or not self._advance(step, noise, self._order(step, fast)):
                if provisional or not self.staleness or not self.settle():
                    return "stalled"
                patience = 0
            self.iterations += 1
        return "exhausted"

    def try_from(self, offset: FloatArray) -> bool:
        """Move by `offset` if that is higher, or level and promises to lead higher."""
        trial = restore(self.restrictions, self.theta + offset, self.basis)
        if trial is None or (found := self.evaluate(trial, 2)) is None:
            return False
        step = newton_step(self.restrictions, trial, self.basis, found.gradient, -found.hessian)
        rise = found.value - self.here.value
        if step is None or not (rise > 0 or (rise > -1e-3 and step.gain > 1e-3)):
            return False
        self.theta, self.here, self.staleness, self.step = trial, found, 0.0, None
        self._trend = None
        return True

    def information(self) -> FloatArray:
        """The negative Hessian of the Lagrangian."""
        bending = restriction_curvature(self.restrictions, self.theta, self.basis, self.step)
        return bending - (self.here.hessian + self.here.hessian.T) / 2

    def _leave_bound(self) -> bool:
        """Move a little way inside, for a maximum that is barely so.

        On a bound, the curvature across it magnifies the integral's error beyond all use.
        """
        self._touched = set()
        if self.scoring is None:
            return False
        gradient = self.here.gradient
        step = newton_step(self.restrictions, self.theta, self.basis, gradient, self.scoring)
        if step is None or not step.gain > 0:
            return False
        direction = step.direction * max(1.0, (CLOSE / 4 / step.gain) ** 0.5)
        trial = restore(self.restrictions, self.theta + self.basis @ direction, self.basis)
        found = None if trial is None else self.evaluate(trial, 2)
        if trial is None or found is None or found.value < self.here.value - CLOSE:
            return False
        self._move(trial, found, direction, 2)
        self._trend = None
        return True

    def _propose(self) -> Step | None:
        self._curvature = curvature = self.information()
        gradient, contacts = self.here.gradient, self.step.contacts if self.step else {}
        if contacts and contacts.keys() == self._touched:
            step = face_step(
                self.restrictions, self.theta, self.basis, gradient, curvature, contacts
            )
            if step is not None and np.linalg.norm(step.direction) <= self.radius:
                return step
        normals = None if self.step is None else self.step.normals
        scoring = self.here.scoring if self._far and normals is None else None
        if scoring is not None and not at_least(curvature, 0.25 * scoring):
            curvature = scoring
        elif self._trend is not None and normals is None:
            curvature = self._looking_ahead(curvature, self._trend)
        self._curvature = curvature
        return newton_step(self.restrictions, self.theta, self.basis, gradient, curvature, normals)

    def _looking_ahead(self, curvature: FloatArray, trend: FloatArray) -> FloatArray:
        """The curvature halfway along the next step, from how it changed over the last.

        A likelihood flattens as variances grow, so plain Newton steps keep falling short.
        """
        curved = at_least(curvature, 1e-6 * np.eye(len(trend)))
        if curved and not self.restrictions.system.parameters.equalities:
            ahead = np.linalg.solve(curvature, self.here.gradient)
            along = (ahead @ curvature @ self.drift) / (self.drift @ curvature @ self.drift)
            for share in (0.5, 0.25):
                expected = curvature + share * np.clip(along, -1, 1) * trend
                if at_least(expected, 0.5 * curvature):
                    return expected
        return curvature

    def _within_radius(self, step: Step) -> FloatArray:
        """The step, turned towards the gradient and shortened if it is too long."""
        if np.linalg.norm(step.direction) <= self.radius:
            return step.direction
        sizes, axes = np.linalg.eigh(self._curvature)
        sizes, pull = np.abs(sizes), axes.T @ self.here.gradient
        if step.contacts or step.equality_multipliers is not None:
            pull = sizes * (axes.T @ step.direction)
        dampings = np.linalg.norm(pull) / self.radius * 0.5 ** np.arange(40)
        lengths = np.linalg.norm(pull / (sizes + dampings[:, None]), axis=1)
        damping = dampings[max(int((lengths <= self.radius).sum()) - 1, 0)]
        damped = axes * (sizes + damping) @ axes.T
        turned = newton_step(self.restrictions, self.theta, self.basis, self.here.gradient, damped)
        direction = (turned or step).direction
        return direction * min(1.0, self.radius / max(float(np.linalg.norm(direction)), 1e-300))

    def _approach(self, step: Step) -> float:
        """The share of a step to take.

        On a bound, a free path from the lost direction has no effect, and could be left where
        it hides a better point. Such bounds are touched only when nothing else is left to gain.
        """
        new = step.contacts.keys() - self._touched
        delicate = step.gain > CLOSE / 10 and any(map(self.restrictions.carries_free_paths, new))
        return 0.7 if delicate else 1.0

    def _reach(self, direction: FloatArray) -> float:
        """The largest change of a parameter, as a share of the most that a unit step makes."""
        return float(np.abs(self._per_parameter @ direction).max())

    def is_last(self, step: Step) -> bool:
        """Whether the step is so short that it can be taken without looking."""
        costly = self.objective.costly_hessian
        if not self.objective.noise and not costly:
            return step.gain < EXACT
        if self.objective.noise > 0.01:  # quasi-Monte Carlo, whose gradient is as noisy
            return step.gain < self.objective.noise / 10
        short = self._reach(step.direction) < NEAR
        close = CLOSE if costly else min(CLOSE, CLOSE_EACH * self.objective.people)
        return bool(step.gain < CONVERGED or (short and step.gain < close))

    def _order(self, step: Step, fast: bool) -> int:
        """A costly Hessian is kept for as long as the steps it gives shrink fast."""
        length = self._reach(step.direction)
        if not self.iterations and self.objective.noise and 10 * NEAR < length < GOOD_START:
            return 1
        if not self.objective.costly_hessian or not fast or self._far:
            return 2
        # A last point needs a Hessian from nearby in any case.
        ending = length < 10 * NEAR and not self.objective.provisional
        return 2 if ending and self.staleness + length > NEAR else 1

    def _advance(self, step: Step, noise: float, order: int) -> bool:
        """Move to a higher point along the step, if there is one."""
        slack = (3 * noise if step.gain < 3 * noise else noise) + 1e-13 * abs(self.here.value)
        cautious = self._far and self.objective.costly_hessian
        for attempt in range(25):
            probing = cautious or attempt > 0  # look at the value before paying for derivatives
            direction = self._within_radius(step) * self._approach(step)
            length, slope = float(np.linalg.norm(direction)), float(self.here.gradient @ direction)
            trial = self._arrive(self.theta + self.basis @ direction, step, not attempt)
            found = None if trial is None else self.evaluate(trial, 0 if probing else order)
            rise = -np.inf if found is None else found.value - self.here.value
            if trial is not None and rise >= 0.05 * slope - (0 if attempt else slack):
                order = 2 if probing else order
                if found := self.evaluate(trial, 2) if probing else found:
                    if rise > 0.3 * slope:
                        self.radius = max(self.radius, 3 * length)
                    self._far = abs(2 * rise - slope) > 0.3 * slope and step.gain > 0.1
                    whole = self._approach(step) == 1 and not attempt
                    self._touched = step.contacts.keys() & (
                        step.contacts if whole else self._touched
                    )
                    self._move(trial, found, direction, order)
                    return True
            self.radius = length * (0.4 if rise > -3 * slope else 0.25)
            if slope < max(1e-3 * noise, EXACT):
                break
        self.radius = max(self.radius, 1.0)
        return False

    def _arrive(self, theta: FloatArray, step: Step, whole: bool) -> FloatArray | None:
        if step.on_face and whole:
            with suppress(np.linalg.LinAlgError):
                theta = face(self.restrictions, theta, self.basis, step).theta
        return restore(self.restrictions, theta, self.basis)

    def _move(
        self, theta: FloatArray, found: Evaluation, direction: FloatArray, order: int
    ) -> None:
        exact = order > 1 and not self.staleness and direction.any()
        self._trend = self.here.hessian - found.hessian if exact else None
        self.staleness = 0.0 if order > 1 else self.staleness + self._reach(direction)
        if order < 2:
            hessian = self.here.hessian
            if self.staleness >= NEAR:
                bending = restriction_curvature(
                    self.restrictions, self.theta, self.basis, self.step
                )
                change = found.gradient - self.here.gradient
                hessian = bfgs_update(bending - self._curvature, direction, change)
            found = found._replace(hessian=hessian, scoring=None)
        self.theta, self.here, self.drift = theta, found, direction


def at_least(one: FloatArray, other: FloatArray) -> bool:
    """Whether the difference of two symmetric matrices is positive definite."""
    try:
        np.linalg.cholesky(one - other)
    except np.linalg.LinAlgError:
        return False
    return True


def bfgs_update(hessian: FloatArray, move: FloatArray, change: FloatArray) -> FloatArray:
    """The BFGS update, skipped where the curvature along the move has the wrong sign."""
    predicted = hessian @ move
    seen, foreseen = move @ change, move @ predicted
    if seen >= 0 or foreseen >= 0:
        return hessian
    vectors = np.array([change, predicted])
    return hessian + vectors.T / [seen, -foreseen] @ vectors
