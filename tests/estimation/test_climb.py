"""The optimiser on a quadratic that has the faults of a numerical integral."""

import numpy as np
import pytest

from ogive.estimation import solve
from ogive.estimation.objective import Evaluation
from ogive.model.options import Options
from ogive.model.system import LinearSystem
from ogive.model.table import Model, Parameter

INFORMATION = 400.0


class Quadratic:
    """In a mean and a variance. Until it is refined its peak is `rough`, and its noise large."""

    people, costly_hessian = 1000.0, False

    def __init__(self, peak, rough, provisional):
        rows = (Parameter("y", "~1", "", 0, True), Parameter("y", "~~", "y", 0, True))
        self.system = LinearSystem(Model(rows, continuous=("y",)))
        self.peak, self.final = np.array(rough), np.array(peak)
        self.noise, self.provisional = 0.08, provisional

    def evaluate(self, theta, basis, order):
        away, square = theta - self.peak, INFORMATION * basis.T @ basis
        across = 1e5 * np.outer(basis[1], basis[1]) * (theta[1] < 1e-6)
        gradient = -INFORMATION * away @ basis
        return Evaluation(-INFORMATION * away @ away / 2, gradient, across - square, square)

    def metric(self, theta, basis):
        return self.people * basis.T @ basis

    def refine(self, theta):
        changed = self.provisional
        self.peak, self.noise, self.provisional = self.final, 0.001, False
        return changed


def maximum(objective, start):
    return solve._maximum(objective, np.array(start), Options(), np.ones(2)).solution()


def test_a_rule_that_proves_finer_than_assumed_is_climbed_to_its_own_accuracy():
    objective = Quadratic([0, 1], [0, 1], provisional=False)
    assert maximum(objective, [0.005, 1]).theta == pytest.approx([0, 1], abs=1e-9)


def test_a_maximum_barely_inside_a_bound_does_not_use_the_curvature_on_it():
    solution = maximum(Quadratic([0, 3e-4], [0, -0.1], provisional=True), [0, 0.5])
    assert not solution.bounds
    assert solution.theta == pytest.approx([0, 3e-4], abs=1e-9)
    covariance = solution.basis @ np.linalg.solve(solution.information, solution.basis.T)
    np.testing.assert_allclose(covariance, np.eye(2) / INFORMATION, atol=1e-9)
