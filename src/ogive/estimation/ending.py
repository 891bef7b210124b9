"""Whether the point where a climb ended is a result, and if not, which parameters are why."""

from typing import NoReturn

import numpy as np

from ogive.errors import EstimationError, listing
from ogive.estimation.likelihood import Likelihood
from ogive.estimation.objective import Bound, Solution
from ogive.estimation.optimiser import Climb, Outcome, at_least
from ogive.estimation.steps import Step, face
from ogive.numerics.arrays import BoolArray, FloatArray

LEAST_INFORMATION = 0.001
"""Less than this means a standard error of over 30 in the standardised moments."""
LARGEST_ERROR = 0.01
LARGEST_SCATTER = 0.03
"""For quasi-Monte Carlo: the largest standard error of one person's log-likelihood."""
FIRM = 0.05
"""The least curvature that tells a turning point from a ridge."""
FAR_OUT = 2.5
"""Estimates that went this far in a flat direction are on their way to infinity."""

NOT_IDENTIFIED = (
    "The model is not identified: the data cannot determine {}. Fix or constrain one of them, or "
    "simplify the model."
)
UNBOUNDED = (
    "The model has no finite estimate of {}: the fit keeps improving as they grow. This happens "
    "when a category is empty or the answers are predicted perfectly. Collapse categories, drop "
    "the predictor or item, or constrain these parameters."
)
NOT_CONVERGED = (
    "The fit did not converge; the trouble is in {}. Simplify the model there, or state starting "
    "values."
)


class Ending:
    """Directions here are columns in the optimiser's coordinates."""

    def __init__(self, climb: Climb, outcome: Outcome) -> None:
        self.climb, self.objective = climb, climb.objective
        self.step = step = climb.step or Step(np.zeros(len(climb.theta)), np.inf)
        close = max(2e-3, self.objective.noise / 10)
        self.converged = outcome in ("converged", "stalled") and step.gain <= close
        self.runaway = outcome == "runaway"
        self.gain = step.gain * (outcome == "converged")
        theta = climb.theta + climb.basis @ step.direction * (outcome == "converged")
        unbounded = Step(step.direction, step.gain)
        self.face = face(
            climb.restrictions, theta, climb.basis, step if self.converged else unbounded
        )
        self.along, self.curvature = self.face.directions, climb.information()
        self.metric = self.objective.metric(climb.theta, climb.basis) / self.objective.people
        whitener, self.inert = self._whitened(self.along)
        self.turning = self._turning(whitener) if self.converged and self.inert.size else []
        if self.turning:
            moves = (climb.basis @ self.along)[self.turning]
            self.along = self.along @ np.linalg.svd(moves).Vh[len(moves) :].T
            whitener, self.inert = self._whitened(self.along)
        self.information = self.along.T @ (self.curvature + self.face.bending) @ self.along
        self.strengths, axes = np.linalg.eigh(
            whitener.T @ (self.curvature + self.face.bending) @ whitener
        )
        self.axes = whitener @ axes
        if step.contacts:
            whitener, _ = self._whitened(
                face(climb.restrictions, theta, climb.basis, unbounded).directions
            )
        self.ridges = self._ridges(whitener)

    def escape(self) -> bool:
        """Leave a point that only looks like a maximum, and say whether there was a way out."""
        lengths: tuple[float, ...] = ()
        if self.converged and self.inert.size and self.step.contacts:
            # Somewhere along a level ridge it may pay to step off the bound.
            lengths, direction = (3, -3, 15, -15), self.inert.sum(1)
        elif self.converged and self.strengths.min(initial=0.0) < -0.1:
            lengths, direction = (0.2, -0.2, 0.02, -0.02), self.axes[:, 0]
        return any(self.climb.try_from(length * self.climb.basis @ direction) for length in lengths)

    def solution(self) -> Solution:
        climb, objective = self.climb, self.objective
        self._check()
        integration = objective.integration if isinstance(objective, Likelihood) else None
        scattered = integration and "Monte Carlo" in integration.rule
        allowed = LARGEST_SCATTER * objective.people**0.5 if scattered else LARGEST_ERROR
        if integration and integration.error > allowed:
            raise EstimationError(
                f"The likelihood could not be integrated accurately (error {integration.error:.2g})"
                ". The latent variances are extreme: simplify the model, or use WLSMV."
            )
        bounds = [
            climb.restrictions.bound(cone, contact.deficiency, self.face.theta)
            for cone, contact in sorted(self.step.contacts.items())
        ]
        if self.turning:
            names = objective.system.parameters.names
            bounds.append(Bound("turning", tuple(names[k] for k in self.turning)))
        basis = climb.basis @ self.along
        # A parameter that the restrictions pin down has no error at all.
        basis[np.linalg.norm(basis, axis=1) < 1e-9 * np.linalg.norm(climb.basis, axis=1)] = 0
        return Solution(
            objective,
            self.face.theta,
            climb.here.value + self.gain,
            basis,
            self.information,
            len(climb.theta) - self.face.equalities,
            tuple(bounds),
            climb.iterations,
            integration,
        )

    def _whitened(self, directions: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Their span, as unit changes of the moments and as directions that change none."""
        sizes, axes = np.linalg.eigh(directions.T @ self.metric @ directions)
        inert = sizes <= 1e-12 * min(sizes.max(initial=0.0), 1.0)
        return directions @ axes[:, ~inert] / np.sqrt(sizes[~inert]), directions @ axes[:, inert]

    def _turning(self, whitener: FloatArray) -> list[int]:
        """Parameters that move no moment just here, yet are held firmly, as `c` in `c**2` at 0."""
        idle = np.flatnonzero(self._own_sizes()[1])
        if len(idle) != self.inert.shape[1]:
            return []
        both = np.hstack([self.inert, whitener])
        firmness = np.linalg.eigvalsh(both.T @ (self.curvature + self.face.bending) @ both)[0]
        held = np.linalg.matrix_rank((self.climb.basis @ self.inert)[idle]) == len(idle)
        return idle.tolist() if held and firmness > FIRM + 10 * self.objective.noise else []

    def _own_sizes(self) -> tuple[FloatArray, BoolArray]:
        """How much each parameter moves the standardised moments, and which move none.

        Those are sized as they were at the start.
        """
        climb = self.climb
        own = np.abs(self.objective.metric(climb.theta, np.eye(len(climb.theta))).diagonal())
        sizes = np.sqrt(own / self.objective.people)
        at_start = np.linalg.norm(np.linalg.inv(climb.basis), axis=0)
        moving = sizes > 1e-6 * at_start
        return np.where(moving, sizes, at_start), ~moving

    def _ridges(self, whitener: FloatArray) -> FloatArray:
        """Directions that move the moments but nobody's likelihood.

        Along a curved ridge the Hessian is only nearly zero, but every score is exactly so.
        """
        if self.climb.scoring is None or at_least(self.climb.scoring, 1e-4 * self.metric):
            return whitener[:, :0]
        sizes, axes = np.linalg.eigh(whitener.T @ self.climb.scoring @ whitener)
        if not (level := whitener @ axes[:, sizes < 1e-4]).size:
            return level
        curved, axes = np.linalg.eigh(level.T @ (self.curvature + self.face.bending) @ level)
        # A ridge's curvature is of the order of the gradient that was left.
        left = np.linalg.norm(whitener.T @ self.curvature @ self.step.direction)
        return level @ axes[:, np.abs(curved) < min(0.02 + 5 * left, 1)]

    def _check(self) -> None:
        drift = self.climb.drift
        if self.runaway:
            self._fail(UNBOUNDED, drift[:, None])
        if self.inert.size:
            self._fail(NOT_IDENTIFIED, self.inert)
        flat = self.axes[:, np.abs(self.strengths) < LEAST_INFORMATION]
        if (flat := flat if flat.size else self.ridges).size:
            travelled = np.linalg.solve(self.climb.basis, self.climb.theta - self.climb.origin)
            growing = np.linalg.norm(np.linalg.qr(flat).Q.T @ travelled) > FAR_OUT
            self._fail(UNBOUNDED if growing else NOT_IDENTIFIED, flat)
        if not self.converged or (self.strengths < 0).any() or not self._value_holds():
            self._fail(NOT_CONVERGED, self.axes[:, :1] if self.axes.size else drift[:, None])

    def _value_holds(self) -> bool:
        """Whether the last step and the move onto the bounds were as harmless as foreseen."""
        climb = self.climb
        moved = np.linalg.solve(climb.basis, self.face.theta - climb.theta)
        if moved @ self.metric @ moved < 1e-4 * len(moved):
            return True
        found = climb.evaluate(self.face.theta, 0)
        allowed = 0.003 + self.objective.noise
        return found is not None and abs(found.value - climb.here.value - self.gain) < allowed

    def _fail(self, message: str, directions: FloatArray) -> NoReturn:
        """Name the parameters that take most part in these directions."""
        shares = np.abs(self.climb.basis @ directions) * self._own_sizes()[0][:, None]
        shares = (shares / np.maximum(shares.max(0), 1e-300)).max(1)
        names = self.objective.system.parameters.names
        culprits = [names[k] for k in np.argsort(-shares, kind="stable") if shares[k] > 0.1]
        raise EstimationError(message.format(listing(culprits)), culprits)
