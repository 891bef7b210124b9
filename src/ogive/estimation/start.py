"""Starting values: the rows' guesses, made to agree with the model's labels and constraints.

They follow the units of the data and of time, so that rescaling either changes no step.
"""

import warnings
from itertools import pairwise

import numpy as np

from ogive.data.sample import Sample
from ogive.estimation.start_guess import EXPLAINED, Guess
from ogive.model.system import CONSTANT, LinearSystem
from ogive.numerics import jet
from ogive.numerics.arrays import FloatArray


def starting_values(
    system: LinearSystem, sample: Sample, explained: float = EXPLAINED
) -> FloatArray:
    """A value for each free parameter, whatever values the model itself states."""
    parameters = system.parameters
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # outcomes that some group lacks
        guess = Guess(system, sample, explained)
        wanted = np.array([guess.row(row) if row.free else 0.0 for row in system.model.parameters])
        held = np.array([-1 if k is None else k for k in parameters.row_position], np.intp) + 1
        totals = np.bincount(held, wanted, parameters.size + 1)
        theta = (totals / np.maximum(np.bincount(held, minlength=parameters.size + 1), 1))[1:]
        theta = _fit_definitions(system, guess, theta, wanted)
        return _fit_locations(system, guess, theta)


def _fit_definitions(
    system: LinearSystem, guess: Guess, theta: FloatArray, wanted: FloatArray
) -> FloatArray:
    """Choose new parameters so that the rows they define come near their own guesses."""
    parameters, model = system.parameters, system.model
    new = [parameters.position[each.name] for each in model.new if each.name in parameters.position]
    if not new:
        return theta
    targets = {
        row.label: value
        for row, value in zip(model.parameters, wanted, strict=True)
        if row.free and row.label in parameters.definitions
    }
    columns = {
        name: guess.columns[name][:: 1 + len(guess.group) // 50] for name in model.moderators
    }
    basis = np.eye(len(theta))[:, new]

    def misses(point: jet.Value) -> jet.Value:
        lookup, rows = parameters.lookup(point, columns), np.ones((1, 1))
        parts = [
            ((lookup(name) - value) * rows).reshape(-1) / (abs(value) + 0.1)
            for name, value in targets.items()
        ]
        return jet.concatenate([np.zeros(0), *parts])

    def size(point: FloatArray) -> float:
        return float(np.nan_to_num(np.linalg.norm(misses(point)), nan=np.inf, posinf=np.inf))

    # Mplus starts new parameters at 0.5, but a moderator's coefficient belongs at 0.
    options = [
        theta + basis.sum(1) * value for value in ((0.0, 0.5) if model.moderators else (0.5, 0.0))
    ]
    theta = next((point for point in options if size(point) < np.inf), options[0])
    for _ in range(8):
        now = size(theta)
        if not 0.05 < now < np.inf:
            break
        miss = misses(jet.variable(theta, basis))
        jacobian = np.nan_to_num(jet.tangent(miss, len(new)))
        step = basis @ np.linalg.lstsq(jacobian, -jet.value(miss), rcond=1e-10)[0]
        trials = (theta + step * share for share in (1, 0.5, 0.2, 0.05))
        theta = next((trial for trial in trials if size(trial) < now), theta)
    return theta


def _fit_locations(system: LinearSystem, guess: Guess, theta: FloatArray) -> FloatArray:
    """Choose means and thresholds by least squares, to match the outcomes' own."""
    model, parameters = system.model, system.parameters
    rows = list(zip(model.parameters, parameters.row_position, strict=True))
    places = [k for row, k in rows if row.op == "|"]
    means = any(row.op == "~1" and (row.free or row.value) for row, _ in rows)
    if None not in places and len(set(places)) == len(places) and not means:
        return theta  # each threshold is its own, and already in its place
    located = sorted({k for row, k in rows if row.op in ("~1", "|") and k is not None})
    if not located:
        return theta
    point = jet.variable(theta, np.eye(len(theta))[:, located])
    typical = {
        name: np.nan_to_num(np.nanmean(guess.columns[name], keepdims=True))
        for name in (*model.person_columns, *system.predictors[1:])
    }
    centre = np.array([1.0 if name == CONSTANT else typical[name][0] for name in system.predictors])
    spreads = np.array([guess.spread[name] for name in model.outcomes])
    weights = np.sqrt(guess.seen.mean(1) + 1e-6) / spreads
    split, misses = len(model.continuous), []
    for group in range(len(model.groups)):
        moments = system.at(point, group, typical)
        means = (moments.coefficients(model.outcomes)[0] @ centre[:, None])[:, 0]
        if split:
            observed = np.array([guess.mean[name] for name in model.continuous])
            misses.append((means[:split] - observed) * weights[:split])
        if model.categorical:
            item, step = np.nonzero(
                np.arange(system.threshold_totals.max()) < system.threshold_totals[:, None]
            )
            cuts = np.concatenate([guess.cuts(name) for name in model.categorical])
            implied = moments.thresholds(model.categorical)[0, item, step] - means[split + item]
            misses.append((implied - cuts) * weights[split + item])
    miss = jet.concatenate(misses)
    jacobian = np.nan_to_num(jet.tangent(miss, len(located)))
    scale = np.maximum(np.linalg.norm(jacobian, axis=0), 1e-300)
    theta = theta.copy()
    theta[located] -= (
        np.linalg.lstsq(jacobian / scale, np.nan_to_num(jet.value(miss)), rcond=1e-10)[0] / scale
    )
    return _ordered(system, theta)


def _ordered(system: LinearSystem, theta: FloatArray) -> FloatArray:
    """Move free thresholds that least squares left out of order."""
    parameters = system.parameters
    pool = parameters.pool(theta)
    for entries in system.entries:
        for name, count in system.threshold_counts.items():
            places = [entries["threshold"].get((name, f"t{k + 1}")) for k in range(count)]
            if any(place and place.moderated for place in places):
                continue
            spots = [place.pool if place else 0 for place in places]
            for low, high in pairwise(spots):
                if pool[high] <= pool[low] and 0 < high <= len(theta):
                    pool[high] = pool[low] + 0.3
            for high, low in pairwise(spots[::-1]):
                if pool[high] <= pool[low] and 0 < low <= len(theta):
                    pool[low] = pool[high] - 0.3
    return pool[1 : 1 + len(theta)]
