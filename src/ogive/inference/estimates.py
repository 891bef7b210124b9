"""Every row of the table with its estimate, standard error, test and interval."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive.errors import InputError
from ogive.inference.covariance import delta_se
from ogive.inference.estimated import Estimated
from ogive.inference.indices import normal_p, normal_quantile
from ogive.model.expression import to_text
from ogive.model.table import Parameter
from ogive.numerics import jet
from ogive.numerics.arrays import BoolArray, FloatArray


@dataclass(frozen=True, eq=False)
class Estimates:
    """The model's rows in their order, then its new parameters. NaN stands where nothing applies:
    the standard error of a fixed row or one at its bound, and a value that differs by person."""

    group: list[int]
    lhs: list[str]
    op: list[str]
    rhs: list[str]
    label: list[str]
    free: BoolArray
    at_bound: BoolArray
    estimate: FloatArray
    se: FloatArray
    jacobian: FloatArray
    """Of the estimates, by the free parameters."""
    floored: BoolArray
    """Variances that may not be negative."""
    zero_se: FloatArray
    """For a variance at zero, the standard error that it would have without the bound."""

    @property
    def z(self) -> FloatArray:
        return self.estimate / self.se

    @property
    def p(self) -> FloatArray:
        return normal_p(self.z)

    def interval(self, level: float = 0.95) -> tuple[FloatArray, FloatArray]:
        if not 0 < level < 1:
            raise InputError(f"The level is {level!r}. Give a number between 0 and 1, like 0.95.")
        z = normal_quantile(level)
        lower, upper = self.estimate - z * self.se, self.estimate + z * self.se
        rows, se = self.floored, np.fmax(self.se, self.zero_se)
        lower[rows], upper[rows] = variance_interval(self.estimate[rows], se[rows], z)
        return lower, upper

    def columns(self, groups: tuple[str, ...]) -> dict[str, Any]:
        lower, upper = self.interval()
        return {
            "group": [groups[group] for group in self.group],
            **{name: getattr(self, name) for name in ("lhs", "op", "rhs", "label", "free")},
            **{name: getattr(self, name) for name in ("estimate", "se", "z", "p")},
            "lower": lower,
            "upper": upper,
            "at_bound": self.at_bound,
        }


def variance_interval(
    variance: FloatArray, se: FloatArray, z: float
) -> tuple[FloatArray, FloatArray]:
    """A Wald interval for `log(variance + 2 se)`, cut at zero.

    A variance's standard error grows with the variance, so a symmetric interval is too low. It
    does not vanish with the variance, so an interval for the plain logarithm is too high.
    """
    scale = variance + 2 * se
    below, above = np.expm1(-z * se / scale), np.expm1(z * se / scale)
    return np.maximum(variance + scale * below, 0.0), variance + scale * above


def estimates(fit: Estimated) -> Estimates:
    model, parameters = fit.model, fit.system.parameters
    rows, new = model.parameters, [each.name for each in model.new]
    theta = jet.variable(fit.theta)
    values = parameters.row_values(theta)
    by_person = np.array([*parameters.person_specific, *(n in parameters.moderated for n in new)])
    if new:
        lookup = parameters.lookup(theta)
        with np.errstate(all="ignore"):
            defined = [0.0 if name in parameters.moderated else lookup(name) for name in new]
            values = jet.concatenate([values, jet.stack(defined)])
            jet.tangent(values, len(fit.theta))
    estimate = np.where(by_person, np.nan, jet.value(values))
    jacobian = jet.tangent(values, len(fit.theta))
    se = delta_se(jacobian, fit.covariance)
    free = np.array([row.free and not row.column for row in rows] + [True] * len(new))
    at_bound = _at_bound(fit, se) & free & ~by_person
    is_variance = np.array([r.op == "~~" and r.lhs == r.rhs for r in rows] + [False] * len(new))
    zero_se = np.full(len(se), np.nan)
    if fit.unbounded_se is not None:
        for k, position in enumerate(parameters.row_position):
            if position is not None and is_variance[k] and _is_zero(fit, rows[k]):
                zero_se[k] = fit.unbounded_se[position]
    return Estimates(
        group=[row.group for row in rows] + [0] * len(new),
        lhs=[row.lhs for row in rows] + new,
        op=[row.op for row in rows] + [":="] * len(new),
        rhs=[row.rhs for row in rows]
        + [to_text(parameters.definitions.get(name, "")) for name in new],
        label=[row.label or "" for row in rows] + new,
        free=free,
        at_bound=at_bound,
        estimate=estimate,
        se=np.where(free & ~at_bound & (se > 0), se, np.nan),
        jacobian=jacobian,
        floored=is_variance & (estimate >= 0) & (not fit.options.allow_improper),
        zero_se=zero_se,
    )


def _at_bound(fit: Estimated, se: FloatArray) -> BoolArray:
    """Zero variances with their covariances, and whatever a binding constraint leaves no room."""
    if not fit.bounds:
        return np.zeros(len(se), bool)
    zero = [_is_zero(fit, row) for row in fit.model.parameters] + [False] * len(fit.model.new)
    return (se == 0) | zero


def _is_zero(fit: Estimated, row: Parameter) -> bool:
    """Whether the row is a variance at zero, or one of its covariances."""
    return row.op == "~~" and any(
        bound.kind == "variance"
        and not {row.lhs, row.rhs}.isdisjoint(bound.names)
        and (row.group in bound.groups or not bound.groups)
        for bound in fit.bounds
    )
