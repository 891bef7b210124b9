"""From a model and a sample to a converged, identified solution, or an error that says why not."""

from collections.abc import Collection, Mapping
from contextlib import suppress

import numpy as np

from ogive.data.sample import Sample
from ogive.errors import EstimationError, InputError
from ogive.estimation.ending import Ending
from ogive.estimation.equivalent import (
    as_regressions,
    saturated_regressions,
    with_covariances,
)
from ogive.estimation.likelihood import Likelihood
from ogive.estimation.objective import Objective, Solution, refine_fully
from ogive.estimation.optimiser import Climb, Outcome, whitened_basis
from ogive.estimation.restrictions import Restrictions
from ogive.estimation.start import starting_values
from ogive.estimation.steps import restore
from ogive.model.options import Options
from ogive.model.table import Model
from ogive.numerics.arrays import FloatArray
from ogive.numerics.threads import serial_blas

WEAK = 3.0
"""Information below this is a standard error of over 0.6 in the standardised moments. On a
bound, where rival maxima are more common, half that error counts as weak."""
FEW_PARAMETERS = 60
MOST_ROUNDS = 12


def solve(
    model: Model, sample: Sample, options: Options, start: Mapping[str, float] | None = None
) -> Solution:
    """`start` gives starting values by the names of the free parameters."""
    with serial_blas(), np.errstate(all="ignore"):
        objective: Objective
        if options.least_squares:
            from ogive.estimation.least_squares import LeastSquares

            objective = LeastSquares(model, sample, options)
        else:
            objective = Likelihood(model, sample, options)
            if regressions := saturated_regressions(model):
                with suppress(EstimationError, np.linalg.LinAlgError):
                    easier = solve(with_covariances(model, regressions), sample, options)
                    solution = as_regressions(easier, regressions, objective)
                    refine_fully(objective, solution.theta)
                    return solution
        own = starting_values(objective.system, sample)
        if not len(own):
            return _without_parameters(objective, own)
        parameters = objective.system.parameters
        stated = [
            (start or {}).get(name, value)
            for name, value in zip(parameters.names, parameters.starts, strict=True)
        ]
        theta = np.array([a if b is None else b for a, b in zip(own, stated, strict=True)])
        starts = [own] if np.array_equal(theta, own) else [theta, own]
        return _best_of(objective, starts, sample, options)


def _best_of(
    objective: Objective, starts: list[FloatArray], sample: Sample, options: Options
) -> Solution:
    """The first solution, if the data determine it well. Weak data can have several maxima.

    The last of `starts` is ogive's own, well inside the bounds.
    """
    solutions: list[Solution] = []
    errors: list[EstimationError] = []

    def settled_from(theta: FloatArray) -> bool:
        try:
            ending = _maximum(objective, theta, options, starts[-1])
            solutions.append(ending.solution())
        except EstimationError as error:
            errors.append(error)
            return False
        return bool(
            ending.strengths.min(initial=np.inf) > WEAK * (4 if solutions[-1].bounds else 1)
        )

    settled = settled_from(starts[0])
    if len(starts) > 1 and errors and not (objective.costly_hessian and errors[0].parameters):
        settled = settled_from(starts[1])
    if not (settled or objective.costly_hessian or len(starts[0]) > FEW_PARAMETERS):
        wide, narrow = (starting_values(objective.system, sample, share) for share in (0.9, 0.15))
        others = [wide, narrow]
        if solutions:  # the same curve, with much more variance in every direction
            spreads = np.array([" ~~ " in name for name in objective.system.parameters.names])
            others.append(
                np.where(spreads, 2 * solutions[0].theta + wide, 1.3 * solutions[0].theta)
            )
        for theta in others:
            settled_from(theta)
    if not solutions:
        raise errors[0]
    highest = max(solution.value for solution in solutions)
    best = next(solution for solution in solutions if solution.value > highest - 0.003)
    if len(solutions) + len(errors) > 1:  # the rule was last checked somewhere else
        objective.refine(best.theta)
    return best


def _maximum(
    objective: Objective, theta: FloatArray, options: Options, reference: FloatArray
) -> Ending:
    """`reference` is a point well inside the bounds."""
    proper: Collection[str] | None = None
    if options.allow_improper:
        proper = objective.integrated if isinstance(objective, Likelihood) else ()
    climb = _begin(objective, Restrictions(objective.system, reference, proper), theta)
    for _ in range(3):
        ending = Ending(climb, _climb_and_refine(climb))
        if not ending.escape():
            break
    return ending


def _without_parameters(objective: Objective, theta: FloatArray) -> Solution:
    nothing = np.zeros((0, 0))
    try:
        refine_fully(objective, theta)
        value = objective.evaluate(theta, nothing, 0).value
    except np.linalg.LinAlgError:
        value = np.nan
    if not np.isfinite(value):
        raise InputError(
            "The model's fixed values give the data no probability. Check that thresholds "
            "rise and that variances are positive."
        )
    integration = objective.integration if isinstance(objective, Likelihood) else None
    return Solution(objective, theta, value, nothing, nothing, 0, (), 0, integration)


def _begin(objective: Objective, restrictions: Restrictions, theta: FloatArray) -> Climb:
    """Start at the nearest point that meets the restrictions."""
    try:
        basis = whitened_basis(objective, theta, objective.people)
    except np.linalg.LinAlgError:
        basis = np.diag(np.maximum(np.abs(theta), 0.1))
    feasible = restore(restrictions, theta, basis)
    if feasible is None:
        raise EstimationError(
            "No parameter values were found that meet the constraints with proper variances. "
            "Check the constraints for contradictions, or state starting values that meet them."
        )
    climb = Climb(objective, restrictions, feasible, basis)
    if not climb.settle():
        raise EstimationError(
            "The model gives the data no probability at its starting values. Check that fixed "
            "thresholds rise, that every outcome has some variance, and that constraints can be "
            "computed; or state starting values."
        )
    return climb


def _climb_and_refine(climb: Climb) -> Outcome:
    objective = climb.objective
    for _ in range(MOST_ROUNDS):
        provisional, rough = objective.provisional, objective.noise >= 0.5
        outcome = climb.run()
        if outcome in ("runaway", "exhausted"):
            return outcome
        if not objective.refine(climb.theta) and not provisional:
            if outcome == "converged" and climb.step and not climb.is_last(climb.step):
                continue  # the check showed that the rule is finer than was assumed
            return outcome
        if rough:  # a Hessian from a rough rule may guide the next steps, but no more
            climb.staleness = np.inf
        if not climb.settle(1 if objective.costly_hessian else 2):
            return "stalled"
    return "exhausted"
