"""What the optimiser needs from an objective, and what it gives back."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from numpy.linalg import LinAlgError

from ogive.model.system import LinearSystem
from ogive.numerics.arrays import FloatArray


class Evaluation(NamedTuple):
    """An objective's value, with derivatives along the columns of the basis it was given."""

    value: float
    gradient: FloatArray
    hessian: FloatArray
    scoring: FloatArray | None = None
    """A positive semidefinite stand-in for `-hessian`, safer far from the maximum."""


class RunawayError(LinAlgError):
    """The point lies so far out that estimates heading there have no finite maximum."""


class Objective(Protocol):
    """A function to maximise, on the scale of a log-likelihood."""

    system: LinearSystem
    people: float

    def evaluate(self, theta: FloatArray, basis: FloatArray, order: int) -> Evaluation:
        """Derivatives above `order` (0, 1 or 2) may be zeros.

        Outside its domain it gives a value that is not finite, or raises LinAlgError.
        """

    def metric(self, theta: FloatArray, basis: FloatArray) -> FloatArray:
        """Squared change in the standardised moments along the basis, summed over people.

        It sets the optimiser's units and is the yardstick of identification.
        """

    def refine(self, theta: FloatArray) -> bool:
        """Make the objective more exact near `theta` if need be, and say whether it changed."""

    @property
    def costly_hessian(self) -> bool:
        """Whether a Hessian takes so much longer than a gradient that it is worth reusing."""

    @property
    def provisional(self) -> bool:
        """Whether `refine` is sure to change it, so that a rough maximum is enough for now."""

    @property
    def noise(self) -> float:
        """How far the value may be from exact."""


def refine_fully(objective: Objective, theta: FloatArray) -> None:
    """Make the objective as exact near `theta` as it is at the end of a fit."""
    while objective.refine(theta):
        pass


@dataclass(frozen=True, slots=True)
class Bound:
    """A limit of the parameter space that holds at the solution."""

    kind: Literal["variance", "singular", "constraint", "turning"]
    names: tuple[str, ...]
    """The variable whose variance is zero, those whose covariance matrix is singular, the text
    of the inequality that binds, or parameters at a turning point of the moments, as a square
    has at zero."""
    groups: tuple[int, ...] = ()
    deficiency: int = 1
    """The number of dimensions that the covariance matrix lacks."""


@dataclass(frozen=True, slots=True)
class Integration:
    """How a likelihood was integrated."""

    rule: str
    dimensions: int
    nodes: int
    """The most nodes used for one person."""
    error: float
    """The change in log-likelihood under a finer rule."""


@dataclass(frozen=True, eq=False)
class Solution:
    """A converged, identified maximum."""

    objective: Objective
    theta: FloatArray
    value: float
    basis: FloatArray
    """Free parameters by the directions left open by equalities and by the bounds that hold."""
    information: FloatArray
    """The negative Hessian along `basis`, so that `basis @ inv(information) @ basis.T` is the
    covariance of the estimates under ML."""
    n_parameters: int
    """Free parameters less independent equalities. Bounds do not change it."""
    bounds: tuple[Bound, ...]
    iterations: int
    integration: Integration | None = None
