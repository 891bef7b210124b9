"""What the two integrators share.

Both integrate a product of interval probabilities over standard normal variables `u`. The upper
end of each interval is `tops @ (1, u)`, and its lower end lies `gaps` from there.
"""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ogive.numerics.arrays import BoolArray, FloatArray
from ogive.numerics.jet import gram
from ogive.numerics.links import Interval

Entry = TypeVar("Entry")


class Terms(NamedTuple, Generic[Entry]):
    """An integrand's coefficients, or their tangents, or the gradient by them."""

    tops: Entry
    gaps: Entry | None = None
    shifts: Entry | None = None
    """How a person's covariates move the centre of `u`."""
    correlations: Entry | None = None
    """Between the variables of two halves of the answers, where each half has its own."""


@dataclass(slots=True)
class Integral:
    """The log of each row's integral, and derivatives of their weighted sum."""

    logs: FloatArray
    gradient: Terms[FloatArray] | None = None
    scores: FloatArray | None = None
    """Each row's unweighted gradient along the tangents."""
    hessian: FloatArray | None = None
    """The integrals' own second derivatives along the tangents, each relative to its integral.

    Less the squared scores, this is the Hessian of the logs, were the terms linear.
    """


def live_directions(tangents: Terms[FloatArray]) -> BoolArray | None:
    """Which directions move these terms, if so many do not that it pays to leave them out."""
    count = tangents.tops.shape[-1]
    if count < 40:
        return None
    live = np.any([each.reshape(-1, count).any(0) for each in tangents if each is not None], 0)
    return live if 0 < live.sum() < 0.8 * count else None


def widened(integral: Integral, live: BoolArray) -> Integral:
    """An integral along the live directions, as one along all."""
    assert integral.scores is not None
    scores, hessian = np.zeros((len(integral.logs), len(live))), None
    scores[:, live] = integral.scores
    if integral.hessian is not None:
        hessian = np.zeros((len(live),) * 2)
        hessian[np.ix_(live, live)] = integral.hessian
    return Integral(integral.logs, integral.gradient, scores, hessian)


def normalise(logs: FloatArray, axis: int = -1) -> FloatArray:
    """Turn log weights into proportions, in place, and return the log of their sum."""
    peak = logs.max(axis, keepdims=True)
    logs -= peak
    # Denormal numbers, also in single precision, are slow in every product that follows.
    np.exp(np.maximum(logs, -69.0, out=logs), out=logs)
    total = logs.sum(axis, keepdims=True)
    logs *= 1 / total
    return (np.log(total) + peak).squeeze(axis)


def flat_product(left: FloatArray, right: FloatArray) -> FloatArray:
    """`left @ right` as one BLAS call, however many leading axes `left` has."""
    return (left.reshape(-1, left.shape[-1]) @ right).reshape(*left.shape[:-1], right.shape[1])


def expected_slopes(at: Interval, mass: FloatArray, basis: FloatArray) -> Terms[FloatArray]:
    """The gradient by the terms, given each node's `mass` and the nodes as rows of (1, u)."""
    tops = flat_product(at.by_top * mass, basis)
    return Terms(tops, None if at.by_gap is None else (at.by_gap * mass).sum(-1))


def expected_curvature(
    at: Interval, mass: FloatArray, basis: FloatArray, tangents: Terms[FloatArray]
) -> FloatArray:
    """The Hessian of the log integrand along the tangents, summed over nodes by `mass`."""
    size = basis.shape[1]
    squares = (basis[:, :, None] * basis[:, None, :]).reshape(len(basis), -1)
    moments = flat_product(at.by_top_top * mass, squares)
    hessian = gram(tangents.tops, moments.reshape(*moments.shape[:-1], size, size) @ tangents.tops)
    if tangents.gaps is not None:
        mixed = (flat_product(at.by_top_gap * mass, basis)[..., None, :] @ tangents.tops)[..., 0, :]
        own = (at.by_gap_gap * mass).sum(-1)[..., None] * tangents.gaps
        half = gram(tangents.gaps, mixed + own / 2)
        hessian += half + half.T
    return hessian
