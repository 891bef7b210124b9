"""Newton steps within the restrictions, and the directions they leave open at a solution."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ogive.estimation.restrictions import Restrictions, State
from ogive.numerics import jet
from ogive.numerics.arrays import FloatArray
from ogive.numerics.cone import semidefinite_multipliers
from ogive.numerics.jet import gram, left_product, right_product

FLATTEST = 1e-7


class Contact(NamedTuple):
    """A cone that a step ends on."""

    multiplier: FloatArray
    deficiency: int


@dataclass
class Step:
    direction: FloatArray
    gain: float
    """The rise that the quadratic model predicts."""
    contacts: dict[int, Contact] = field(default_factory=dict)
    equality_multipliers: FloatArray | None = None
    normals: FloatArray | None = None
    """Rows that point off the boundary which the step ends on."""
    on_face: bool = False
    """Whether it is tangent to that boundary, and must be brought back onto it."""


class Face(NamedTuple):
    """The part of the boundary that a solution lies on."""

    theta: FloatArray
    directions: FloatArray
    """Orthonormal columns, in the optimiser's coordinates, that stay on it."""
    bending: FloatArray
    """What its curvature adds to the information."""
    equalities: int


def newton_step(
    restrictions: Restrictions,
    theta: FloatArray,
    basis: FloatArray,
    gradient: FloatArray,
    curvature: FloatArray,
    normals: FloatArray | None = None,
) -> Step | None:
    """The maximum of the quadratic model under the linearised restrictions, if there is one."""
    count, state = len(gradient), None
    if restrictions.system.parameters.equalities:
        state = restrictions.at(jet.variable(theta, basis))
        rows = jet.tangent(state.equalities, count)
        offset, free = _solve_and_null(rows, -jet.value(state.equalities))
        normals = None if normals is None else normals @ free
        inverse = free @ _convex_inverse(free.T @ curvature @ free, normals) @ free.T
    else:
        offset, inverse = np.zeros(count), _convex_inverse(curvature, normals)
    pull = gradient - curvature @ offset
    step = Step(offset + inverse @ pull, 0.0)
    ahead = None if restrictions.empty else restrictions.at(theta + basis @ step.direction)
    if ahead is not None and (not ahead.finite or ahead.violated()):
        state = state or restrictions.at(jet.variable(theta, basis))
        # Stopping short suits variances. It would push a parameter off a limit that it needs.
        spare = 0.0 if restrictions.system.parameters.inequalities else pull @ inverse @ pull / 2
        force = _keep_in_cones(state, step, inverse, float(spare))
        if force is None:
            return None
        # The model's gain, written so that it holds for a convexified curvature too.
        step.gain = float((pull - force) @ (step.direction - offset)) / 2
        gradient = gradient + force
    else:
        step.gain = float(pull @ (step.direction - offset)) / 2
    if restrictions.system.parameters.equalities:
        left_over = gradient - curvature @ step.direction
        step.equality_multipliers = -np.linalg.lstsq(rows.T, left_over, rcond=1e-12)[0]
    return step


def restriction_curvature(
    restrictions: Restrictions, theta: FloatArray, basis: FloatArray, step: Step | None
) -> FloatArray | float:
    """What nonlinear restrictions add to the negative Hessian, by the step's multipliers."""
    if step is None or not restrictions.curved:
        return 0.0
    if not step.contacts and step.equality_multipliers is None:
        return 0.0
    point = jet.variable(theta, basis)
    state = restrictions.at(point)
    seeds = [(state.cone(cone), contact.multiplier) for cone, contact in step.contacts.items()]
    if step.equality_multipliers is not None:
        seeds.append((state.equalities, step.equality_multipliers))
    return -jet.pull_back(point, seeds, second=True)[1]


def restore(restrictions: Restrictions, theta: FloatArray, basis: FloatArray) -> FloatArray | None:
    """The nearest point that meets the restrictions, or None if none is found."""
    if restrictions.empty:
        return theta
    count = basis.shape[1]
    for _ in range(50):
        state = restrictions.at(theta)
        if not state.finite:
            return None
        met = not state.violated()
        if met and not state.equalities.any():
            return theta
        step = newton_step(restrictions, theta, basis, np.zeros(count), np.eye(count))
        if step is None:
            return None
        length = float(np.linalg.norm(step.direction))
        if length < 1e-10:
            # Equalities that a step cannot reach contradict each other.
            return theta if met and np.abs(state.equalities).max() < 1e-5 else None
        theta = theta + basis @ step.direction * min(1.0, 2 / length if restrictions.curved else 1)
    return None


def face(restrictions: Restrictions, theta: FloatArray, basis: FloatArray, step: Step) -> Face:
    """Put a point exactly on the bounds that a step ended on."""
    count = basis.shape[1]
    if not step.contacts and not restrictions.system.parameters.equalities:
        return Face(theta, np.eye(count), np.zeros((count, count)), 0)
    for _ in range(8):
        local = _Boundary(restrictions.at(jet.variable(theta, basis)), step.contacts, count)
        correction, directions = _solve_and_null(local.rows, -local.errors)
        theta = theta + basis @ correction
        if np.abs(local.errors).max() < 1e-8:
            break
    # What the bounds pin at zero is zero but for rounding.
    size = np.maximum(np.abs(theta), np.linalg.norm(basis @ directions, axis=1) / 100)
    theta = np.where(size < 1e-11 * np.linalg.norm(basis, axis=1), 0.0, theta)
    equalities = local.rows[: local.equalities]
    rank = count - _solve_and_null(equalities, np.zeros(len(equalities)))[1].shape[1]
    return Face(theta, directions, local.bending, rank)


def face_step(
    restrictions: Restrictions,
    theta: FloatArray,
    basis: FloatArray,
    gradient: FloatArray,
    curvature: FloatArray,
    contacts: dict[int, Contact],
) -> Step | None:
    """Newton's step along the bounds that the point is on. None if they are the wrong ones.

    Across a bound the curvature may have either sign, so only this step converges quickly there.
    """
    count = len(gradient)
    state = restrictions.at(jet.variable(theta, basis))
    local = _Boundary(state, contacts, count)
    if not np.isfinite(local.bending).all():
        return None
    offset, free = _solve_and_null(local.rows, -local.errors)
    curvature = curvature + local.bending
    pull = free.T @ (gradient - curvature @ offset)
    along = _convex_inverse(free.T @ curvature @ free, None) @ pull
    step = Step(offset + free @ along, float(pull @ along) / 2, normals=local.rows, on_face=True)
    forces = np.linalg.lstsq(local.rows.T, curvature @ step.direction - gradient, rcond=1e-12)[0]
    step.equality_multipliers = forces[: local.equalities] if local.equalities else None
    start, ahead = local.equalities, _moved(state, step.direction)
    for (cone, contact), (null, rest) in zip(contacts.items(), local.axes, strict=True):
        upper = np.triu_indices(contact.deficiency)
        force = np.zeros((contact.deficiency,) * 2)
        force[upper], start = forces[start : start + len(upper[0])] / 2, start + len(upper[0])
        kept = np.linalg.eigvalsh(rest.T @ ahead.cone(cone) @ rest)
        if np.linalg.eigvalsh(force + force.T)[0] < 0 or (kept < 0.3).any():
            return None
        step.contacts[cone] = Contact(null @ (force + force.T) @ null.T, contact.deficiency)
    return step if contacts.keys() >= set(ahead.violated()) else None


class _Boundary:
    """The equalities and the touched cones, as equations `rows @ step + errors = 0`."""

    def __init__(self, state: State, contacts: dict[int, Contact], count: int) -> None:
        rows, errors = [jet.tangent(state.equalities, count)], [jet.value(state.equalities)]
        self.equalities = len(errors[0])
        self.bending = np.zeros((count, count))
        self.axes: list[tuple[FloatArray, FloatArray]] = []
        """For each cone, its null space, and the rest scaled to make the matrix an identity."""
        for cone, (multiplier, deficiency) in contacts.items():
            matrix = state.cone(cone)
            tangent = jet.tangent(matrix, count)
            sizes, axes = np.linalg.eigh(jet.value(matrix))
            null, rest = axes[:, :deficiency], axes[:, deficiency:] / np.sqrt(sizes[deficiency:])
            rows.append(_restricted(tangent, null))
            errors.append(np.diag(sizes[:deficiency])[np.triu_indices(deficiency)])
            self.axes.append((null, rest))
            if rest.size:
                turned = left_product(null.T, right_product(tangent, rest))
                self.bending += 2 * gram(turned, left_product(null.T @ multiplier @ null, turned))
        self.rows, self.errors = np.concatenate(rows), np.concatenate(errors)


def _moved(state: State, direction: FloatArray) -> State:
    """The linearised cones after a step."""

    def ahead(value: jet.Value) -> FloatArray:
        return jet.value(value) + jet.tangent(value, len(direction)) @ direction

    return State(np.zeros(0), ahead(state.scalars), [ahead(matrix) for matrix in state.matrices])


def _keep_in_cones(state: State, step: Step, inverse: FloatArray, gain: float) -> FloatArray | None:
    """Bend the step so that no linearised cone is left. Returns the force that it took."""
    count, unbent = len(step.direction), step.direction

    working: list[int] = []
    force = np.zeros(count)
    while True:
        ahead = _moved(state, step.direction)
        if not ahead.finite:
            return None
        if not (new := [cone for cone in ahead.violated() if cone not in working]):
            break
        working += new
        tangents = [jet.tangent(state.cone(cone), count) for cone in working]
        rows = np.concatenate([tangent.reshape(-1, count) for tangent in tangents])
        starts = list(map(_moved(state, unbent).cone, working))
        multipliers = semidefinite_multipliers(starts, rows @ inverse @ rows.T, gain)
        if multipliers is None:
            return None
        force = np.concatenate([each.ravel() for each in multipliers]) @ rows
        step.direction = unbent + inverse @ force
    normals = []
    for k, cone in enumerate(working):
        sizes, axes = np.linalg.eigh(ahead.cone(cone))
        slopes = np.einsum("ia,ijp,ja->ap", axes, tangents[k], axes)
        errors = np.sqrt(np.maximum(((slopes @ inverse) * slopes).sum(1), 0))
        if deficiency := int((sizes < np.minimum(1e-4 * errors, 1e-5)).sum()):
            step.contacts[cone] = Contact(multipliers[k], deficiency)  # type: ignore[index]
            normals.append(_restricted(tangents[k], axes[:, :deficiency]))
    step.normals = np.concatenate(normals) if normals else None
    return force


def _restricted(tangent: FloatArray, axes: FloatArray) -> FloatArray:
    """The tangents of the distinct entries of `axes' M axes`."""
    return left_product(axes.T, right_product(tangent, axes))[np.triu_indices(axes.shape[1])]


def _solve_and_null(rows: FloatArray, targets: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The shortest solution of `rows @ x = targets`, and a basis of the rows' null space."""
    lengths = np.linalg.norm(rows, axis=1)
    live = lengths > 1e-12 * lengths.max(initial=0.0)
    if not live.any():
        return np.zeros(rows.shape[1]), np.eye(rows.shape[1])
    left, strength, right = np.linalg.svd(rows[live] / lengths[live, None])
    rank = int((strength > 1e-7).sum())
    shortest = right[:rank].T @ (
        left[:, :rank].T @ (targets[live] / lengths[live]) / strength[:rank]
    )
    return shortest, right[rank:].T


def _convex_inverse(curvature: FloatArray, normals: FloatArray | None) -> FloatArray:
    """The inverse of the curvature, made positive definite if it is not."""
    try:
        inverse_root = np.linalg.inv(np.linalg.cholesky(curvature))
        if np.abs(inverse_root).max(initial=0.0) < FLATTEST**-0.5:
            return inverse_root.T @ inverse_root
    except np.linalg.LinAlgError:
        pass
    sizes, axes = np.linalg.eigh(curvature)
    if normals is not None and sizes[0] < 0:
        # Stiffening the normals leaves a step along the boundary as it was.
        unit = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)
        for stiffness in (3, 30, 300):
            stiffer = np.linalg.eigh(curvature - stiffness * sizes[0] * unit.T @ unit)
            if stiffer[0][0] > 0:
                sizes, axes = stiffer
                break
    return axes / np.maximum(np.abs(sizes), FLATTEST) @ axes.T
