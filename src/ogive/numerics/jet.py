"""Arrays that carry exact first and second derivatives.

Code written with `+ - * / ** @`, indexing and the functions here runs on plain arrays, and on
jets made by `variable`. A jet gives its Jacobian as `tangent`, with the directions on a last
axis. `pull_back` gives the gradient and Hessian of a weighted sum of jets in one reverse sweep.
"""

import heapq
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np

from ogive.numerics.arrays import FloatArray, identity

Map: TypeAlias = Callable[[np.ndarray], np.ndarray]
Edge: TypeAlias = tuple["Jet", Map, Map]
"""A parent, the map from its tangent to the child's, and from the child's adjoint to its own."""
Value: TypeAlias = Any
"""A jet, an array or a number."""

_creation = itertools.count()


class Jet:
    __slots__ = ("_tangent", "curvature", "edges", "order", "value")
    __array_ufunc__ = None  # makes `array + jet` call the jet's reflected operator

    def __init__(
        self, value: np.ndarray, edges: Sequence[Edge], curvature: Map | None = None
    ) -> None:
        self.value = value
        self.edges = edges
        self.curvature = curvature
        """From an adjoint to C, where C + C' is this step's share of the Hessian."""
        self.order = next(_creation)
        self._tangent: np.ndarray | None = None

    @property
    def tangent(self) -> np.ndarray:
        if self._tangent is None:
            for node in reversed(_ancestry([self], lambda jet: jet._tangent is None)):
                parts = [forward(parent.tangent) for parent, forward, _ in node.edges]
                total = sum(parts[1:], parts[0])
                if total.shape[:-1] != node.shape:
                    total = np.broadcast_to(total, (*node.shape, total.shape[-1]))
                node._tangent = total
        assert self._tangent is not None
        return self._tangent

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def ndim(self) -> int:
        return self.value.ndim

    @property
    def mT(self) -> "Jet":
        edge = (self, lambda d: d.swapaxes(-2, -3), lambda g: g.swapaxes(-1, -2))
        return Jet(self.value.swapaxes(-1, -2), [edge])

    def reshape(self, *shape: int) -> "Jet":
        value, old = self.value.reshape(shape), self.shape
        full = value.shape
        return Jet(
            value, [(self, lambda d: d.reshape(*full, d.shape[-1]), lambda g: g.reshape(old))]
        )

    def sum(self, axis: int | None = None) -> "Jet":
        axes = tuple(range(self.ndim)) if axis is None else (axis % self.ndim,)
        shape = self.shape

        def backward(adjoint: np.ndarray) -> np.ndarray:
            return np.broadcast_to(np.expand_dims(adjoint, axes), shape)

        return Jet(self.value.sum(axes), [(self, lambda d: d.sum(axes), backward)])

    def __getitem__(self, key: Any) -> "Jet":
        key = key if isinstance(key, tuple) else (key,)
        kinds = set(map(type, key))
        whole = (*key, slice(None)) if EllipsisType in kinds else key
        repeats = np.ndarray in kinds or list in kinds
        shape, size = self.value.shape, self.value.size

        def backward(adjoint: np.ndarray) -> np.ndarray:
            if repeats:
                places = np.arange(size).reshape(shape)[key].ravel()
                return np.bincount(places, np.ravel(adjoint), size).reshape(shape)
            spread = np.zeros(shape)
            spread[key] = adjoint
            return spread

        return Jet(self.value[key], [(self, lambda d: d[whole], backward)])

    def __add__(self, other: Value) -> "Jet":
        edges = [_passing(each) for each in (self, other) if isinstance(each, Jet)]
        return Jet(self.value + value(other), edges)

    __radd__ = __add__

    def __neg__(self) -> "Jet":
        return Jet(-self.value, [_negating(self)])

    def __sub__(self, other: Value) -> "Jet":
        if not isinstance(other, Jet):
            return Jet(self.value - other, [_passing(self)])
        return Jet(self.value - other.value, [_passing(self), _negating(other)])

    def __rsub__(self, other: Value) -> "Jet":
        return Jet(other - self.value, [_negating(self)])

    def __mul__(self, other: Value) -> "Jet":
        factor = value(other)
        if not isinstance(other, Jet):
            return Jet(self.value * factor, [scaling(self, factor)])
        edges = [scaling(self, factor), scaling(other, self.value)]
        return Jet(
            self.value * factor, edges, lambda g: gram(self.tangent, other.tangent * g[..., None])
        )

    __rmul__ = __mul__

    def __truediv__(self, other: Value) -> "Jet":
        return self * (1.0 / other)

    def __rtruediv__(self, other: Value) -> "Jet":
        return self**-1.0 * other

    def __pow__(self, power: Value) -> "Jet":
        if isinstance(power, Jet):
            return exp(log(self) * power)
        x = self.value
        # A zero factor must win over an infinite power at x = 0.
        first = power * x ** np.where(power == 0, 0.0, power - 1.0)
        bend = power * (power - 1.0)
        return chain(self, x**power, first, lambda: bend * x ** np.where(bend == 0, 0.0, power - 2))

    def __rpow__(self, base: Value) -> "Jet":
        return exp(self * np.log(base))

    def __matmul__(self, other: Value) -> "Jet":
        return _product(self, other)

    def __rmatmul__(self, other: Value) -> "Jet":
        return _product(other, self)


def variable(point: FloatArray, basis: FloatArray | None = None) -> Jet:
    """A vector to differentiate by, along the columns of `basis` (by default, its own axes)."""
    root = Jet(np.asarray(point, float), [])
    root._tangent = np.eye(len(point)) if basis is None else basis
    return root


def value(x: Value) -> np.ndarray:
    return x.value if isinstance(x, Jet) else np.asarray(x)


def tangent(x: Value, directions: int) -> np.ndarray:
    """The Jacobian of a jet, or zeros for a constant."""
    return x.tangent if isinstance(x, Jet) else np.zeros((*np.shape(x), directions))


def pull_back(
    root: Jet, seeds: Iterable[tuple[Value, np.ndarray]], second: bool = False
) -> tuple[FloatArray, Any]:
    """Gradient and (if `second`, else zero) Hessian of `sum(weight * jet)` over the seeds."""
    gradient, hessian = sweep(root, seeds, second)
    return gradient @ root.tangent, hessian


def sweep(
    root: Jet, seeds: Iterable[tuple[Value, np.ndarray]], second: bool
) -> tuple[FloatArray, Any]:
    """As `pull_back`, but the gradient is by the root's own entries."""
    adjoints: dict[Jet, np.ndarray] = {}
    waiting: list[tuple[int, Jet]] = []  # a heap, with the newest first

    def add(node: Jet, adjoint: np.ndarray) -> None:
        if adjoint.shape != node.value.shape:
            adjoint = _summed_to(adjoint, node.value.shape)
        if node in adjoints:
            adjoint = adjoints[node] + adjoint
        elif node is not root:
            heapq.heappush(waiting, (-node.order, node))
        adjoints[node] = adjoint

    for node, weight in seeds:
        if isinstance(node, Jet):
            add(node, np.asarray(weight))
    half = np.zeros((root.tangent.shape[1] * second,) * 2)
    while waiting:
        node = heapq.heappop(waiting)[1]
        adjoint = adjoints.pop(node)
        if second and node.curvature:
            half += node.curvature(adjoint)
        for parent, _, backward in node.edges:
            add(parent, backward(adjoint))
    return adjoints.get(root, np.zeros(root.shape)), half + half.T if second else 0.0


def forget_tangents(x: Jet) -> None:
    """Free the memory of every tangent that `x` was computed from, but the root's."""
    for node in _ancestry([x], lambda each: bool(each.edges)):
        node._tangent = None


def gram(left: np.ndarray, right: np.ndarray) -> FloatArray:
    """The sum of `left[..., a] * right[..., b]` over every axis but the last."""
    if left.shape[:-1] != right.shape[:-1]:
        depth = max(left.ndim, right.ndim)
        shapes = [(1,) * (depth - each.ndim) + each.shape[:-1] for each in (left, right)]
        common = tuple(map(min, *shapes))
        left = _summed_to(left, (*common, left.shape[-1]))
        right = _summed_to(right, (*common, right.shape[-1]))
    count = math.prod(left.shape[:-1])
    return left.reshape(count, left.shape[-1]).T @ right.reshape(count, right.shape[-1])


def chain(x: Jet, result: np.ndarray, first: np.ndarray, second: Callable[[], np.ndarray]) -> Jet:
    """An elementwise function of `x`, from its value and its first two derivatives."""

    def curvature(adjoint: np.ndarray) -> np.ndarray:
        return gram(x.tangent, x.tangent * (0.5 * adjoint * second())[..., None])

    return Jet(result, [scaling(x, np.asarray(first))], curvature)


def _elementwise(
    function: Map, first: Callable[..., Any], second: Callable[..., Any]
) -> Callable[[Value], Value]:
    """`first` and `second` take the argument and the function's value."""

    def apply(x: Value) -> Value:
        if not isinstance(x, Jet):
            return function(x)
        result = function(x.value)
        return chain(x, result, first(x.value, result), lambda: second(x.value, result))

    return apply


def _ndtr(x: np.ndarray) -> np.ndarray:
    from scipy.special import ndtr

    return ndtr(x)


def normal_density(x: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * x * x) / np.sqrt(2 * np.pi)


exp = _elementwise(np.exp, lambda x, y: y, lambda x, y: y)
log = _elementwise(np.log, lambda x, y: 1 / x, lambda x, y: -1 / x**2)
sqrt = _elementwise(np.sqrt, lambda x, y: 0.5 / y, lambda x, y: -0.25 / (x * y))
absolute = _elementwise(np.abs, lambda x, y: np.sign(x), lambda x, y: 0 * x)
sin = _elementwise(np.sin, lambda x, y: np.cos(x), lambda x, y: -y)
cos = _elementwise(np.cos, lambda x, y: -np.sin(x), lambda x, y: -y)
tanh = _elementwise(np.tanh, lambda x, y: 1 - y * y, lambda x, y: -2 * y * (1 - y * y))
arcsin = _elementwise(np.arcsin, lambda x, y: 1 / np.cos(y), lambda x, y: x / np.cos(y) ** 3)
arctan = _elementwise(
    np.arctan, lambda x, y: 1 / (1 + x * x), lambda x, y: -2 * x / (1 + x * x) ** 2
)
normal_cdf = _elementwise(
    _ndtr, lambda x, y: normal_density(x), lambda x, y: -x * normal_density(x)
)
logistic_cdf = _elementwise(
    lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),
    lambda x, y: y * (1 - y),
    lambda x, y: y * (1 - y) * (1 - 2 * y),
)


def concatenate(parts: Sequence[Value], axis: int = -1) -> Value:
    """Join arrays of one dimension count along `axis`, broadcasting their other axes."""
    values = [value(part) for part in parts]
    axis %= values[0].ndim
    shape = [
        max(sizes) if all(sizes) else 0 for sizes in zip(*(v.shape for v in values), strict=True)
    ]
    keys, shape[axis], before = [], 0, (slice(None),) * axis
    for each in values:
        keys.append((*before, slice(shape[axis], shape[axis] + each.shape[axis])))
        shape[axis] += each.shape[axis]
    joined = np.empty(shape)
    for key, each in zip(keys, values, strict=True):
        joined[key] = each
    live = [(key, part) for key, part in zip(keys, parts, strict=True) if isinstance(part, Jet)]
    if not live:
        return joined

    def forward(first: np.ndarray) -> np.ndarray:
        stacked = np.zeros((*shape, first.shape[-1]))
        for key, part in live:
            stacked[key] = part.tangent
        return stacked

    # The first edge builds the whole tangent; the others only carry adjoints.
    edges: list[Edge] = [
        (part, forward if k == 0 else _nothing, _picker(key)) for k, (key, part) in enumerate(live)
    ]
    return Jet(joined, edges)


def embed(x: Value, into: FloatArray, start: int) -> Value:
    """A copy of the vector `into`, with `x` in it from `start` on."""
    span, result = slice(start, start + x.shape[0]), into.copy()
    result[span] = value(x)
    if not isinstance(x, Jet):
        return result

    def forward(change: np.ndarray) -> np.ndarray:
        whole = np.zeros((len(into), change.shape[1]))
        whole[span] = change
        return whole

    return Jet(result, [(x, forward, _picker((span,)))])


def less_first(x: Value, amount: Value) -> Value:
    """`x` with `amount` taken from the first entry of its last axis."""
    result = value(x) - value(amount)[..., None] * identity(x.shape[-1])[0]
    edges = [_passing(x)] if isinstance(x, Jet) else []
    if isinstance(amount, Jet):
        first = -identity(x.shape[-1])[:, :1]
        edges.append((amount, lambda d: d[..., None, :] * first, lambda g: -g[..., 0]))
    return Jet(result, edges) if edges else result


def stack(parts: Sequence[Value]) -> Value:
    """Join arrays of one shape along a new last axis."""
    return concatenate([(x if isinstance(x, Jet) else np.asarray(x))[..., None] for x in parts])


def diagonal(matrix: Value) -> Value:
    steps = np.arange(matrix.shape[-1])
    return matrix[..., steps, steps]


def inverse(matrix: Value) -> Value:
    if not isinstance(matrix, Jet):
        return np.linalg.inv(matrix)
    inv = np.linalg.inv(matrix.value)

    def curvature(adjoint: np.ndarray) -> np.ndarray:
        moved = _between(inv, matrix.tangent, inv)
        return gram(
            left_product(inv, matrix.tangent), left_product(adjoint, moved.swapaxes(-2, -3))
        )

    edge = (matrix, lambda d: -_between(inv, d, inv), lambda g: -inv.mT @ g @ inv.mT)
    return Jet(inv, [edge], curvature)


def cholesky(matrix: Value) -> Value:
    """The lower triangular factor of a symmetric positive definite matrix."""
    factor = np.linalg.cholesky(value(matrix))
    if not isinstance(matrix, Jet):
        return factor
    inv = np.linalg.inv(factor)
    size = factor.shape[-1]
    half = np.tri(size) - 0.5 * np.eye(size)

    def forward(change: np.ndarray) -> np.ndarray:
        return left_product(factor, half[..., None] * _between(inv, change, inv.mT))

    def backward(adjoint: np.ndarray) -> np.ndarray:
        pulled = inv.mT @ (half * (factor.mT @ adjoint)) @ inv
        return 0.5 * (pulled + pulled.mT)

    def curvature(adjoint: np.ndarray) -> np.ndarray:
        moved = forward(matrix.tangent)
        return -gram(moved, left_product(backward(adjoint), moved))

    return Jet(factor, [(matrix, forward, backward)], curvature)


def _product(left: Value, right: Value) -> Jet:
    """The matrix product of two operands that each have at least two axes."""
    a, b = value(left), value(right)
    edges: list[Edge] = []
    if isinstance(left, Jet):
        edges.append((left, lambda d: right_product(d, b), lambda g: g @ b.mT))
    if isinstance(right, Jet):
        edges.append((right, lambda d: left_product(a, d), lambda g: a.mT @ g))

    def curvature(adjoint: np.ndarray) -> np.ndarray:
        if a.size < b.size:
            return gram(left_product(adjoint.mT, left.tangent), right.tangent.swapaxes(-2, -3))
        return gram(left.tangent, left_product(adjoint, right.tangent.swapaxes(-2, -3)))

    return Jet(a @ b, edges, curvature if len(edges) == 2 else None)


def left_product(matrix: np.ndarray, change: np.ndarray) -> np.ndarray:
    """`matrix @ change` for each direction."""
    *batch, rows, columns, directions = change.shape
    moved = matrix @ change.reshape(*batch, rows, columns * directions)
    return moved.reshape(*moved.shape[:-1], columns, directions)


def right_product(change: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`change @ matrix` for each direction."""
    return left_product(matrix.mT, change.swapaxes(-2, -3)).swapaxes(-2, -3)


def _between(left: np.ndarray, change: np.ndarray, right: np.ndarray) -> np.ndarray:
    return right_product(left_product(left, change), right)


def _same(array: np.ndarray) -> np.ndarray:
    return array


def _nothing(_: np.ndarray) -> np.ndarray:
    return np.zeros(1)


def _picker(key: tuple[slice, ...]) -> Map:
    return lambda adjoint: adjoint[key]


def _passing(parent: Jet) -> Edge:
    return parent, _same, _same


def _negating(parent: Jet) -> Edge:
    return parent, np.negative, np.negative


def scaling(parent: Jet, factor: np.ndarray) -> Edge:
    return parent, lambda d: d * factor[..., None], lambda g: g * factor


def _summed_to(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Undo broadcasting: sum over the axes that `shape` lacks or holds once."""
    if array.shape == shape:
        return array
    if (extra := array.ndim - len(shape)) > 0:
        array = array.sum(tuple(range(extra)))
    elif extra:
        array = array.reshape((1,) * -extra + array.shape)
    if axes := tuple(k for k, size in enumerate(shape) if size == 1 != array.shape[k]):
        array = array.sum(axes, keepdims=True)
    return array if array.shape == shape else np.broadcast_to(array, shape)


def _ancestry(start: Sequence[Jet], wanted: Callable[[Jet], bool]) -> list[Jet]:
    """The wanted jets that `start` was computed from, itself included, newest first."""
    found = {node for node in start if wanted(node)}
    pending = list(found)
    while pending:
        for parent, _, _ in pending.pop().edges:
            if parent not in found and wanted(parent):
                found.add(parent)
                pending.append(parent)
    return sorted(found, key=lambda node: -node.order)
