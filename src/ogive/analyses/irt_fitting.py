"""Fitting a scale, with its slopes kept within limits."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from ogive.analyses.irt_data import Responses
from ogive.analyses.result import Fit, estimate
from ogive.data.sample import Sample
from ogive.errors import EstimationError, InputError, listing
from ogive.estimation.likelihood import Likelihood
from ogive.estimation.submodels import Submodel, Submodels
from ogive.model.items import (
    ANY,
    Scale,
    Values,
    held_sum,
    mean_effect,
    variance_effect,
    within_limits,
)
from ogive.model.options import Options
from ogive.model.parameters import ParameterMap
from ogive.model.table import Model
from ogive.numerics.arrays import FloatArray

MAX_SLOPE = 25.0
LEAST_LIMIT = 2.5
LONG_SCALE = 40


class Fitted(NamedTuple):
    scale: Scale
    values: dict[str, float]
    loglik: float
    capped: tuple[str, ...]
    """The labels of slopes at the limit."""

    def untied(self) -> "Fitted":
        """As a start for subitems with slopes of their own."""
        items = tuple(item.untied() for item in self.scale.items)
        pairs = zip(items, self.scale.items, strict=True)
        values = self.values | {own.slope: self.values[tied.slope] for own, tied in pairs}
        return self._replace(scale=replace(self.scale, items=items), values=values)


class Fitter(ABC):
    """Fits models that differ only in their items, keeping each slope within a limit."""

    max_slope: float
    options: Options
    always_limited: ClassVar[bool] = True
    """Otherwise the limits, which clutter a summary, are added only once a fit needs them."""

    @abstractmethod
    def build(self, scale: Scale, starts: Values) -> tuple[Model, Sample]: ...

    @abstractmethod
    def estimate(self, model: Model, sample: Sample) -> Fit: ...

    def fit(self, scale: Scale, near: Fitted | None = None) -> tuple[Fitted, Fit]:
        """The maximum, starting from `near`."""
        starts = near.values if near else {}
        if not (self.always_limited or (near and near.capped)):
            # A failure may be a slope that diverged. Any other cause recurs with the limits.
            with suppress(EstimationError):
                fitted, fit = self._solve(scale, *self.build(scale, starts), starts)
                if not fitted.capped:
                    return fitted, fit
        fitted, fit, vague = self._within_limits(scale, starts)
        if vague:
            # The failure that lowered the limits was no item's own, and may not recur from here.
            with suppress(EstimationError):
                return self._solve(scale, *self._limited_model(scale, fitted.values))
        return fitted, fit

    def _limited_model(self, scale: Scale, starts: Values) -> tuple[Model, Sample, Values]:
        limits = scale.slope_limits(self.max_slope)
        starts = _flattened(scale, starts, limits)
        model, sample = self.build(scale, starts)
        constraints = (*model.constraints, *within_limits(limits))
        return replace(model, constraints=constraints), sample, starts

    def _within_limits(self, scale: Scale, starts: Values) -> tuple[Fitted, Fit, bool]:
        """Lowers the limits of the items that a failure names. True if one named most of them."""
        vague = False
        while True:
            limits = scale.slope_limits(self.max_slope)
            model, sample, starts = self._limited_model(scale, starts)
            try:
                return *self._solve(scale, model, sample, starts), vague
            except EstimationError as error:
                # A very steep item's threshold can lie anywhere in a gap between people.
                parameters = ParameterMap(model)
                labels = dict(zip(parameters.names, free_labels(parameters), strict=True))
                named = {labels.get(name) for name in error.parameters}
                lowered = {
                    item.source: min(limits[item.slope], abs(starts.get(item.slope, np.inf))) / 2
                    for item in scale.items
                    if item.slope in limits and not named.isdisjoint(item.labels)
                }
                lowered = {name: limit for name, limit in lowered.items() if limit >= LEAST_LIMIT}
                if not lowered:
                    raise
                vague |= 2 * len(lowered) > len({item.source for item in scale.items})
                scale = replace(scale, limits={**scale.limits, **lowered})

    def family(self, scale: Scale) -> tuple[Submodels, list[str]]:
        """The models nested in this one, and the labels of its parameters."""
        likelihood = Likelihood(*self.build(scale, {}), self.options)
        labels = free_labels(likelihood.system.parameters)
        limits = scale.slope_limits(self.max_slope)
        variances = np.isin(labels, [group.variance for group in scale.groups])
        upper = np.array([limits.get(label, np.inf) for label in labels])
        return Submodels(likelihood, np.where(variances, 1e-6, -upper), upper), labels

    def capped(self, scale: Scale, values: Values) -> tuple[str, ...]:
        limits = scale.slope_limits(self.max_slope)
        return tuple(a for a, limit in limits.items() if abs(values[a]) > limit * (1 - 1e-6))

    def _solve(
        self, scale: Scale, model: Model, sample: Sample, starts: Values
    ) -> tuple[Fitted, Fit]:
        fit = self.estimate(model, sample)
        parameters = fit.system.parameters
        found = dict(zip(free_labels(parameters), fit.theta.tolist(), strict=True))
        lookup = parameters.lookup(fit.theta)
        found |= {a: float(lookup(a)) for a in scale.free_slopes if a in parameters.definitions}
        values = {**starts, **scale.fixed, **found}
        return Fitted(scale, values, fit.value, self.capped(scale, values)), fit


class Calibrator(Fitter):
    """Fits scales to one set of rows. `design` holds their weights and clusters."""

    def __init__(
        self, responses: Responses, design: Sample, max_slope: float, options: Options | None = None
    ) -> None:
        if not isinstance(max_slope, int | float) or not 1 <= max_slope <= 1000:
            raise InputError(f"max_slope is {max_slope!r}. Give a number from 1 to 1000.")
        self.responses, self.design = responses, design
        self.max_slope, self.options = max_slope, options or Options()

    def build(self, scale: Scale, starts: Values) -> tuple[Model, Sample]:
        return scale.model(starts), self.responses.sample(scale, self.design)

    def estimate(self, model: Model, sample: Sample) -> Fit:
        return estimate(model, sample, self.options, title="Item calibration")

    def calibrate(self, scale: Scale, near: Fitted | None = None) -> tuple[Fitted, Fit]:
        """A first fit, with the trait pointing the way that most items do.

        `near` may have values for the items on any metric, on which their limits then stay.
        """
        self._check_linked(scale)
        held = any(item.slope in scale.fixed for item in scale.items)
        if len(scale.items) > LONG_SCALE and (scale.groups[1:] or scale.terms) and not held:
            start = self._in_stages(scale, near)
            fitted, fit = self.fit(start.scale, start)
            limits = dict(fitted.scale.limits)
            # The stages moved the limit with the metric. It stays lower only if it has to.
            if near is None and limits.pop(ANY, np.inf) < self.max_slope and fitted.capped:
                with suppress(EstimationError):
                    freer = self.fit(replace(fitted.scale, limits=limits), fitted)
                    fitted, fit = max((fitted, fit), freer, key=lambda each: each[0].loglik)
        else:
            fitted, fit = self.fit(scale)
        signs = [np.sign(fitted.values[item.slope]) for item in scale.items]
        if sum(signs) < 0 and not held:
            return self.fit(fitted.scale, self._moved(fitted, 0, -1))
        return fitted, fit

    def pooled(self, fitted: Fitted) -> tuple[Fitted, Fit]:
        """The same model on the metric where the whole sample has mean 0 and variance 1."""
        mean, variance = priors(fitted.scale, fitted.values, self.responses)
        start = self._moved(fitted, mean.mean(), np.sqrt(variance.mean() + mean.var()))
        scale, values = start.scale, start.values
        sizes = np.bincount(self.responses.group_codes(scale.groups)).tolist()
        means = {group.mean: size for group, size in zip(scale.groups, sizes, strict=True)}
        spreads = {group.variance: size for group, size in zip(scale.groups, sizes, strict=True)}
        if len(scale.groups) == 1:
            held = replace(scale, fixed={name: float(values[name]) for name in means | spreads})
        else:
            sums = (held_sum(means, values), held_sum(spreads, values))
            held = replace(scale, fixed={}, constraints=sums)
        return self.fit(held, start)

    def _in_stages(self, scale: Scale, near: Fitted | None) -> Fitted:
        """A start from the items in one population, and then the groups given those items.

        On a long scale the groups can lie far apart, and reaching them all at once is slow.
        """
        plain = near or self.fit(Scale(scale.items).standardised())[0]
        known = {label: plain.values[label] for item in scale.items for label in item.labels}
        values, first = self.fit(replace(scale, fixed=known))[0].values, scale.groups[0]
        start = plain._replace(scale=replace(scale, limits=plain.scale.limits), values=values)
        start = self._moved(start, values[first.mean], np.sqrt(values[first.variance]) or 1.0)
        return self._nearer(start)

    def _nearer(self, start: Fitted) -> Fitted:
        """Among many very steep items, the full optimiser's steps would be short and dear."""
        family, labels = self.family(start.scale)
        if not start.values.keys() >= set(labels):
            return start
        theta = np.clip([start.values[label] for label in labels], family.lower, family.upper)
        try:
            family.centre_on(theta)
            peak = family.maximise(Submodel(np.arange(len(theta)), theta))
        except EstimationError:
            return start
        return start._replace(
            values=start.values | dict(zip(labels, peak.theta.tolist(), strict=True))
        )

    def _moved(self, fitted: Fitted, origin: float, unit: float) -> Fitted:
        """The same model on another metric. Limits move with it once a slope has reached one."""
        scale = fitted.scale
        if fitted.capped:
            limits = {ANY: self.max_slope, **scale.limits}
            scale = replace(scale, limits={k: float(abs(unit) * limits[k]) for k in limits})
        return fitted._replace(scale=scale, values=scale.rescaled(fitted.values, origin, unit))

    def _check_linked(self, scale: Scale) -> None:
        if len(scale.groups) == 1:
            return
        codes = self.responses.group_codes(scale.groups)
        asked = [set(codes[~np.isnan(self.responses.codes(i))].tolist()) for i in scale.items]
        known = [a for a, i in zip(asked, scale.items, strict=True) if i.slope in scale.fixed]
        linked = set().union(*known) or {0}
        for _ in scale.groups:
            linked = linked.union(*(groups for groups in asked if groups & linked))
        if apart := [group.name for g, group in enumerate(scale.groups) if g not in linked]:
            raise InputError(
                f"{listing(apart)} cannot be put on the same scale as the rest: no item links "
                "them. Add items that the groups share, or analyse them apart."
            )


def _flattened(scale: Scale, starts: Values, limits: Values) -> dict[str, float]:
    """Starting values whose slopes are within the limits, at the same severities."""
    shrunk = {
        a: most / abs(starts[a]) for a, most in limits.items() if abs(starts.get(a, 0)) > most
    }
    labels = {cut: item.slope for item in scale.items for cut in (item.slope, *item.thresholds)}
    return {name: value * shrunk.get(labels.get(name, ""), 1) for name, value in starts.items()}


def free_labels(parameters: ParameterMap) -> list[str]:
    """Each free parameter's label, or its name if it has none."""
    labels = {position: label for label, position in parameters.position.items()}
    return [labels.get(position, name) for position, name in enumerate(parameters.names)]


def priors(scale: Scale, values: Values, responses: Responses) -> tuple[FloatArray, FloatArray]:
    """Each row's trait mean and variance, given its group and covariates."""
    codes = responses.group_codes(scale.groups)
    mean = np.array([values[group.mean] for group in scale.groups])[codes]
    variance = np.array([values[group.variance] for group in scale.groups])[codes]
    for term in scale.mean_terms:
        mean = mean + values[mean_effect(term)] * responses.terms[term]
    for term in scale.variance_terms:
        variance = variance * np.exp(values[variance_effect(term)] * responses.terms[term])
    return mean, variance
