"""Power, bias and coverage by simulation, over sample sizes and numbers of waves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive.analyses.arguments import finite_numbers, listed, whole_number
from ogive.analyses.power_result import Cell, Power
from ogive.analyses.replication import Replications, Running, replicate
from ogive.analyses.result import Fit, estimate
from ogive.analyses.simulate_population import Population
from ogive.analyses.simulate_request import MAX_PEOPLE, fit_or_text, population
from ogive.errors import EstimationError, InputError
from ogive.model.simulation_design import waves_of
from ogive.numerics.arrays import FloatArray

MAX_DESIGNS = 200


def power(
    source: Fit | str,
    n: int | Sequence[int] | None = None,
    *,
    waves: int | Sequence[int | Sequence[float]] | None = None,
    replications: int = 1000,
    alpha: float = 0.05,
    **options: Any,
) -> Power:
    """Simulate a study many times, fit each, and see how every parameter fares.

    >>> power(fit, n=[200, 400, 800], waves=[3, 5], values={"s ~ drug": 0.2}, dropout=0.05)

    Args:
        source: The population: a fit, the name of an example, or Mplus text with values.
        n: Sample sizes; by default the fit's.
        waves: Numbers of waves, or lists of their times. Waves past the model's last are copies
            of it, as far apart as its last two.
        replications: For each design.
        alpha: The level of the tests. Intervals have the level 1 - alpha.
        options: Those of `simulate`, and `seed`, `workers`, `client` and `checkpoint`.
    """
    running: Any = {name: options.pop(name) for name in Running.__annotations__ if name in options}
    if not isinstance(alpha, float) or not 0 < alpha < 1:
        raise InputError(f"alpha must be between 0 and 1, such as 0.05, not {alpha!r}.")
    source = fit_or_text(source)
    truth = population(source, **options)
    if not (sizes := listed(truth.size if n is None else n)):
        raise InputError("Say which sample sizes to try, as in n=[200, 400, 800].")
    sizes = sorted({whole_number(size, "n", 2, MAX_PEOPLE) for size in sizes})
    schedules = list(dict.fromkeys(map(_schedule, listed(waves))))
    if len(sizes) * len(schedules) > MAX_DESIGNS:
        raise InputError(f"That makes over {MAX_DESIGNS} designs. Ask for fewer at once.")
    designs = {each: truth.with_waves(each) for each in schedules} or {
        len(waves_of(truth.model)): truth
    }
    for design in designs.values():  # Refuse impossible values once, and not in each replication.
        design.draw(np.random.default_rng(0), sizes[0])
    plan = [(w, Trial(design, size, alpha)) for w, design in designs.items() for size in sizes]
    runs = replicate([trial for _, trial in plan], replications, running)
    if not any(each.values for each in runs):
        raise EstimationError(f"No replication could be fitted. {runs[0].failures[0][0]}")
    return Power(
        tuple(_cell(*each, found) for each, found in zip(plan, runs, strict=True)),
        replications,
        alpha,
        _description(truth),
        clustered=truth.people is not None and not isinstance(source, str) and _is_survey(source),
        inputs=() if isinstance(source, str) else source.inputs,
    )


@dataclass(frozen=True, eq=False)
class Trial:
    """One simulated study, analysed as `fit.parameters` would be."""

    population: Population
    n: int
    alpha: float = 0.05

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        return self.findings(self.fit(rng))

    def fit(self, rng: np.random.Generator) -> Fit:
        truth = self.population
        return estimate(truth.model, truth.answered(truth.draw(rng, self.n)), truth.options)

    def findings(self, fit: Fit) -> dict[str, Any]:
        rows, shown = fit.estimates, list(self.parameters().values())
        lower, upper = rows.interval(1 - self.alpha)
        found = {"estimate": rows.estimate, "se": rows.se, "lower": lower, "upper": upper}
        return {key: x[shown] for key, x in found.items()} | {"bounded": [len(fit.bounds) > 0]}

    def parameters(self) -> dict[str, int]:
        """Each free or defined parameter's name, and its first row among the estimates."""
        parameters, model = self.population.system.parameters, self.population.model
        found: dict[str, int] = {}
        for row, position in enumerate(parameters.row_position):
            if position is not None:
                found.setdefault(parameters.names[position], row)
        for row, new in enumerate(model.new, len(model.parameters)):
            if new.name not in parameters.moderated:
                found[new.name] = row
        return found

    def truth(self) -> FloatArray:
        parameters, theta = self.population.system.parameters, self.population.theta
        free, lookup = dict(zip(parameters.names, theta, strict=True)), parameters.lookup(theta)
        return np.array([free[n] if n in free else lookup(n) for n in self.parameters()], float)


def summarise(found: dict[str, FloatArray], truth: FloatArray) -> dict[str, FloatArray]:
    """Each measure with its Monte Carlo error. No interval, as at a bound, is a miss."""
    estimates, count = found["estimate"], len(found["estimate"])
    sd, has_se = estimates.std(0, ddof=1), ~np.isnan(found["se"])
    exact = np.isclose(estimates, truth, rtol=0, atol=1e-9)
    covered = ((found["lower"] <= truth) & (truth <= found["upper"]) | exact).mean(0)
    significant = ((found["lower"] > 0) | (found["upper"] < 0)).mean(0)
    return {
        "true": truth,
        "mean": estimates.mean(0),
        "bias": estimates.mean(0) - truth,
        "bias_error": sd / count**0.5,
        "sd": sd,
        "mean_se": np.nansum(found["se"], 0) / np.where(has_se.any(0), has_se.sum(0), np.nan),
        "coverage": covered,
        "coverage_error": np.sqrt(covered * (1 - covered) / count),
        "power": significant,
        "power_error": np.sqrt(significant * (1 - significant) / count),
    }


def _cell(waves: int | tuple[float, ...], trial: Trial, runs: Replications) -> Cell:
    truth, found = trial.truth(), runs.values
    fitted = len(found.get("estimate", ()))
    if fitted < 2:
        blank = dict.fromkeys(("estimate", "se", "lower", "upper"), np.zeros((2, len(truth))))
        measures = {key: x * np.nan for key, x in summarise(blank, truth).items()} | {"true": truth}
    else:
        measures = summarise(found, truth)
    count, times = (waves, ()) if isinstance(waves, int) else (len(waves), waves)
    bounded = int(np.sum(found.get("bounded", 0)))
    names = tuple(trial.parameters())
    return Cell(trial.n, count, times, names, measures, fitted, bounded, runs.failures)


def _schedule(waves: Any) -> int | tuple[float, ...]:
    if not np.iterable(waves):
        return whole_number(waves, "A number of waves", 2, 10**6)
    return tuple(sorted(finite_numbers(waves, "The times of the waves")))


def _is_survey(fit: Fit) -> bool:
    return bool(fit.facts.clusters or fit.facts.weighted)


def _description(truth: Population) -> tuple[tuple[str, str], ...]:
    model, lost, people = truth.model, truth.missingness, truth.people
    own = [people.columns[n] for n in model.outcomes if n in people.columns] if people else []
    gaps = float(np.isnan(own).mean()) if own else 0.0
    odds = f", odds ratio {lost.dropout_odds:g} for the last answer" * (lost.dropout_odds != 1)
    missing = [
        f"as in the fitted data ({gaps:.0%})" * (gaps > 0),
        f"{len(lost.forms)} planned forms" * bool(lost.forms),
        f"{lost.chance:g} by chance" * (lost.chance > 0),
        f"dropout {', '.join(f'{x:g}' for x in lost.dropout)} a wave{odds}" * bool(lost.dropout),
    ]
    biased = len({bias.outcome for bias in truth.biases})
    lines = {
        "Estimator": truth.options.estimator + f", {model.link} link" * bool(model.categorical),
        "Missing answers": "; ".join(filter(None, missing)) or "none",
        "DIF": f"in {biased} of the outcomes, ignored by the analysis" * (biased > 0),
    }
    return tuple((name, text) for name, text in lines.items() if text)
