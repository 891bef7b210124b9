"""The standard bivariate normal distribution, elementwise, for correlations inside (-1, 1)."""

from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtr, owens_t

from ogive.numerics.arrays import FloatArray

FAR = 1e3
"""Stands for an infinite limit, so that a limit times a density of zero is zero."""
_SMALL = 1e-7
"""Below this, a difference of distribution functions has lost too many digits."""
_POINTS = ((0.3, 6), (0.6, 10), (0.75, 12), (0.925, 20))
"""Gauss-Legendre points that give full precision up to each correlation."""
_legendre = cache(np.polynomial.legendre.leggauss)
_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)


def bivariate_cdf(h: ArrayLike, k: ArrayLike, rho: ArrayLike) -> FloatArray:
    """P(X < h, Y < k), to an absolute error of about 1e-15."""
    h, k, rho = _finite(h), _finite(k), np.asarray(rho, float)
    largest = np.abs(rho).max(initial=0.0)
    for limit, count in _POINTS:
        if largest < limit:
            return _from_independence(h, k, rho, count)
    h, k, rho = np.broadcast_arrays(h, k, rho)
    result = np.asarray(ndtr(np.minimum(h, k)))
    inside = (np.abs(h) < FAR) & (np.abs(k) < FAR)
    h, k, rho = h[inside], k[inside], rho[inside]
    # Owen's (1956) formula divides by h and k, and is continuous from the right at zero.
    h, k = np.where(np.abs(h) < 1e-100, 1e-100, h), np.where(np.abs(k) < 1e-100, 1e-100, k)
    spread = _spread(rho)
    wedges = owens_t(h, (k - rho * h) / (h * spread)) + owens_t(k, (h - rho * k) / (k * spread))
    result[inside] = np.maximum(0.5 * (ndtr(h) + ndtr(k) - (h * k < 0)) - wedges, 0)
    return result


def _from_independence(h: FloatArray, k: FloatArray, rho: FloatArray, count: int) -> FloatArray:
    """Sheppard's integral of the density over the arcsine of the correlation."""
    product, square, angle = h * k, 0.5 * (h * h + k * k), np.arcsin(rho)
    total = np.zeros(np.broadcast_shapes(product.shape, rho.shape))
    for node, weight in zip(*_legendre(count), strict=True):
        sine = np.sin(angle * (node + 1) / 2)
        total += weight * _exp((product * sine - square) * (1 / (1 - sine * sine)))
    return np.maximum(ndtr(h) * ndtr(k) + total * (angle / (4 * np.pi)), 0)


def log_interval(lower: FloatArray, upper: FloatArray) -> FloatArray:
    """log P(lower < Z < upper), accurate in both tails."""
    top = log_ndtr(np.minimum(upper, -lower))
    with np.errstate(divide="ignore"):
        return top + np.log(-np.expm1(log_ndtr(np.minimum(lower, -upper)) - top))


def log_density(z: FloatArray) -> FloatArray:
    return -0.5 * z * z - _LOG_ROOT_TWO_PI


class Rectangle:
    """log P(lower1 < X < upper1, lower2 < Y < upper2) and its derivatives.

    It keeps its relative accuracy however small the probability. Limits may be infinite.
    """

    def __init__(
        self,
        lower1: ArrayLike,
        upper1: ArrayLike,
        lower2: ArrayLike,
        upper2: ArrayLike,
        rho: ArrayLike,
    ) -> None:
        *limits, self._rho = np.broadcast_arrays(
            *map(_finite, (lower1, upper1, lower2, upper2)), np.asarray(rho, float)
        )
        self._x, self._y = np.array(limits[:2]), np.array(limits[2:])
        self._spread = _spread(self._rho)
        corners = bivariate_cdf(self._x[:, None], self._y, self._rho)
        probability = _across_corners(corners)
        self.log_probability = np.asarray(np.log(np.maximum(probability, _SMALL)))
        if (small := probability < _SMALL).any():
            self.log_probability[small] = _log_small_rectangle(
                self._x[:, small], self._y[:, small], self._rho[small]
            )

    @cached_property
    def by_rho(self) -> FloatArray:
        return _across_corners(self._corner_densities)

    @cached_property
    def by_rho_twice(self) -> FloatArray:
        x, z, rho, spread = self._x[:, None], self._conditional, self._rho, self._spread
        log_slope = x * z / spread + rho * (1 - z * z) / spread**2
        return _across_corners(self._corner_densities * log_slope) - self.by_rho**2

    @cached_property
    def by_limits(self) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """In the order of the arguments."""
        first, second = (
            self._edge_densities(self._x, self._y),
            self._edge_densities(self._y, self._x),
        )
        return -first[0], first[1], -second[0], second[1]

    @cached_property
    def _conditional(self) -> FloatArray:
        """Each corner's y, standardised given its x."""
        return (self._y - self._rho * self._x[:, None]) / self._spread

    @cached_property
    def _corner_densities(self) -> FloatArray:
        margin = log_density(self._x) - self.log_probability
        return _exp(margin[:, None] + log_density(self._conditional)) / self._spread

    def _edge_densities(self, at: FloatArray, across: FloatArray) -> FloatArray:
        lower, upper = (across[:, None] - self._rho * at) / self._spread
        return _exp(log_density(at) + log_interval(lower, upper) - self.log_probability)


def _log_small_rectangle(x: FloatArray, y: FloatArray, rho: FloatArray) -> FloatArray:
    """Integrate P(Y in its interval | x) over x, on nodes that thin out from the densest point."""
    nodes, weights = _legendre(48)
    spread = _spread(rho)
    peak = np.clip(0.0, *x)
    for _ in range(2):
        peak = np.clip(rho * np.clip(rho * peak, *y), *x)
    finest = spread / (1 + np.abs(np.clip(rho * peak, *y) - rho * peak) / spread + np.abs(peak))
    reach = np.arcsinh(np.clip(x - peak, -9, 9) / finest)
    steps = 0.5 * (nodes + 1)[:, None, None] * reach
    points = peak + finest * np.sinh(steps)
    terms = log_density(points) + log_interval(*((end - rho * points) / spread for end in y))
    top = np.maximum(terms.max((0, 1)), -1e300)
    widths = 0.5 * weights[:, None, None] * np.abs(reach) * finest * np.cosh(steps)
    with np.errstate(divide="ignore"):
        return top + np.log((widths * np.exp(terms - top)).sum((0, 1)))


def _across_corners(values: FloatArray) -> FloatArray:
    return values[1, 1] - values[1, 0] - values[0, 1] + values[0, 0]


def _exp(exponent: FloatArray) -> FloatArray:
    """Underflow is slow, and infinite limits are common."""
    return np.exp(np.maximum(exponent, -300.0))


def _spread(rho: FloatArray) -> FloatArray:
    return np.sqrt((1 - rho) * (1 + rho))


def _finite(limit: ArrayLike) -> FloatArray:
    return np.minimum(np.maximum(np.asarray(limit, float), -FAR), FAR)
