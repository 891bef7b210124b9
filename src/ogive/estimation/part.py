"""What the two kinds of categorical part have in common."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ogive.estimation.conditional import Conditional, Given
from ogive.estimation.objective import Integration
from ogive.estimation.rows import Evaluated, Rows
from ogive.estimation.structure import Structure
from ogive.model.options import Options
from ogive.model.system import LINK_VARIANCE, LinearSystem
from ogive.numerics import jet
from ogive.numerics.arrays import FloatArray
from ogive.numerics.integral import Integral, Terms
from ogive.numerics.jet import Jet, Value, gram, left_product
from ogive.numerics.threads import map_chunks, slices

COARSE_DEPTH = 5.0
STEEP = 5.0
"""The `steepness` above which posteriors have sharp edges."""
CURVATURE = {"logit": (0.25, 0.33), "probit": (0.7, 0.9)}
"""About the most information that a binary and an ordinal answer give on the latent response."""


class Part(Protocol):
    """Some people's categorical answers, with the rule that integrates them."""

    rows: Rows

    def evaluate(
        self, theta: Value, order: int, by_row: bool = False, rough: bool = False
    ) -> Evaluated:
        """`rough` asks for the last rule that was not final, which serves for a Hessian."""

    def metric(self, theta: Jet) -> FloatArray: ...

    def refine(self, theta: FloatArray, tolerance: float, final: bool) -> bool:
        """Make the rule finer until a still finer one changes less than `tolerance`.

        A final rule also has the nodes that the options ask for. Says whether the rule changed.
        """

    @property
    def work(self) -> float:
        """About how many nanoseconds the latest evaluation took."""

    @property
    def integration(self) -> Integration:
        """The rule in use. Its error is infinite until it has been checked."""


@dataclass(frozen=True)
class Setting:
    """What every part of one group shares."""

    system: LinearSystem
    structure: Structure
    options: Options
    group: int
    people: float
    curvature: FloatArray

    @property
    def link(self) -> str:
        return self.system.model.link

    @property
    def least_nodes(self) -> int:
        """For each dimension, as the options state it."""
        dimensions = max(self.structure.dimensions, 1)
        from_draws = np.ceil(self.options.min_draws ** (1 / dimensions) - 1e-9)
        return max(self.options.min_nodes, int(from_draws))

    def conditional(self, theta: Value, given: Given) -> Conditional:
        return Conditional(self.system, self.structure, theta, self.group, given, self.curvature)


def answer_curvature(system: LinearSystem, rows: Rows) -> FloatArray:
    binary, ordinal = CURVATURE[system.model.link]
    answered = np.maximum((rows.codes[:: 1 + len(rows) // 5000] >= 0).mean(0), 0.05)
    each = np.where(system.threshold_totals > 1, ordinal, binary)
    return each if rows.columns else each * answered


def steepness(setting: Setting, tops: FloatArray) -> float:
    """The largest ratio of a latent response's explained to its residual variance."""
    return float((tops[..., 1:] ** 2).sum(-1).max()) / LINK_VARIANCE[setting.link]


def values_of(terms: Terms[Value]) -> Terms[FloatArray]:
    return Terms(*(None if each is None else jet.value(each) for each in terms))  # type: ignore[arg-type]


def tangents_of(terms: Terms[Value], theta: Jet) -> Terms[FloatArray]:
    count = theta.tangent.shape[1]
    gaps = terms.gaps.tangent if isinstance(terms.gaps, Jet) else None
    rest = (None if each is None else jet.tangent(each, count) for each in terms[2:])
    return Terms(jet.tangent(terms.tops, count), gaps, *rest)


def through_terms(
    theta: Value, terms: Terms[Value], integral: Integral, weights: FloatArray, order: int
) -> Evaluated:
    """Carry an integral's derivatives back to the parameters."""
    result = Evaluated(float(weights @ integral.logs), logs=integral.logs, scores=integral.scores)
    if integral.gradient is None:
        return result
    seeds = zip(terms, integral.gradient, strict=True)
    result.gradient, hessian = jet.pull_back(theta, seeds, order > 1)  # type: ignore[arg-type]
    if integral.hessian is not None and (scores := integral.scores) is not None:

        def square(rows: slice) -> FloatArray:
            scaled = scores[rows] * np.sqrt(weights[rows])[:, None]
            return scaled.T @ scaled

        result.scoring = sum(map_chunks(square, slices(len(weights), 2000)))
        result.hessian = hessian + integral.hessian - result.scoring
    return result


def moment_metric(
    setting: Setting, terms: Terms[Value], theta: Jet, weights: FloatArray
) -> FloatArray:
    """Squared change in standardised thresholds and covariances; `weights` for each answer."""
    tops, (by_tops, by_gaps, *_) = jet.value(terms.tops), tangents_of(terms, theta)
    rows, size, count = len(tops), tops.shape[-1], by_tops.shape[-1]
    shared = slice(1, size - setting.structure.nested)
    variance = 1 + (tops[..., 1:] ** 2).sum(-1)
    scale = np.sqrt(weights / variance)[..., None]
    changes = [by_tops[..., 0, :] * scale]
    if by_gaps is not None:
        changes.append(by_gaps * scale)
    if setting.structure.nested:
        changes.append(by_tops[..., -1, :] * scale * (tops[..., -1] / np.sqrt(variance))[..., None])
    metric = sum(gram(change, change) for change in changes)
    # The covariances' share is tr(dS dS) for S = F F', averaged over one of its two indices.
    total = np.maximum(weights.sum((1, 2)), 1e-300)[:, None, None, None]
    scale = scale / total**0.25
    answers, width = scale[0].size, shared.stop - 1
    factor = (tops[..., shared] * scale).reshape(rows, answers, width)
    moved = (by_tops[..., shared, :] * scale[..., None]).reshape(rows, answers, width, count)
    inner = left_product(factor.mT, moved)
    metric += gram(moved, jet.right_product(moved, factor.mT @ factor))
    return metric + gram(inner, inner.swapaxes(1, 2))


def disagreement(one: FloatArray, other: FloatArray, weights: FloatArray) -> float:
    """How far two rules' log-likelihoods differ, counting errors that cancel by chance."""
    change = one - other
    return float(abs(weights @ change) + np.sqrt(weights @ change**2))
