"""A Newton step that keeps matrices positive semidefinite."""

from collections.abc import Sequence

import numpy as np

from ogive.numerics.arrays import FloatArray

FAR = 2.0
SHORTFALL = 0.1


def semidefinite_multipliers(
    matrices: Sequence[FloatArray], response: FloatArray, gain: float = 0.0
) -> list[FloatArray] | None:
    """Find Y >= 0 such that Z = matrices + response @ Y is >= 0 too, and Z Y = 0.

    These are the optimality conditions of a quadratic programme over the semidefinite cone, with
    `matrices` their values at its unconstrained optimum. `response` acts on all their entries,
    flattened and joined. The method is a primal-dual interior point; None means infeasible.

    `gain` is the programme's value at its unconstrained optimum. While much of it would remain,
    the path stops inside the cone, which is both quicker and a safer place to step to.
    """
    sizes = [len(matrix) for matrix in matrices]
    block = np.repeat(np.arange(len(sizes)), sizes)
    rows, columns = np.nonzero(block[:, None] == block)
    start = np.concatenate([matrix.ravel() for matrix in matrices])
    z_unit = np.abs(start).max()
    y_unit = z_unit / max(np.abs(response).max(), 1e-300)
    start, response = start / z_unit, response * (y_unit / z_unit)
    by_rows, by_columns = np.ix_(rows, rows), np.ix_(columns, columns)
    pair = np.stack([2 * np.eye(len(block))] * 2)
    change = np.zeros_like(pair)
    centring, feasible = 0.1, False
    for _ in range(80):
        z, y = pair[:, rows, columns]
        residual = z - start - response @ y
        gap = z @ y / len(block)
        rounding = min(1e-15 * np.abs(y).max(), 1e-6)  # large where `response` is nearly singular
        feasible = np.abs(residual).max() < 1e-9 * (1 + np.abs(z).max()) + rounding
        left = gain / (z_unit * y_unit) - y @ response @ y / 2 - z @ y
        enough = SHORTFALL * left / len(block) if left * z_unit * y_unit > FAR else 0.0
        if feasible and gap < max(2 * enough, 1e-13):
            break
        try:
            roots = np.linalg.inv(np.linalg.cholesky(pair))
            z_inverse = roots[0].T @ roots[0]
            coupling = z_inverse[by_rows] * pair[1][by_columns]
            coupling = (coupling + pair[1][by_rows] * z_inverse[by_columns]) / 2
            # A gap that closes ahead of the residual would jam the path against the boundary.
            target = max(centring * gap, enough, 0.2 * min(np.abs(residual).max(), gap * 5))
            aim = target * z_inverse[rows, columns] - y + coupling @ residual
            y_step = np.linalg.solve(np.eye(len(y)) + coupling @ response, aim)
            change[0, rows, columns], change[1, rows, columns] = (
                response @ y_step - residual,
                y_step,
            )
            change = (change + change.mT) / 2
            steepest = -np.linalg.eigvalsh(roots @ change @ roots.mT).min()
        except np.linalg.LinAlgError:  # rounding ends the path just short of the boundary
            break
        length = min(1.0, 0.95 / max(steepest, 1e-9))
        pair = pair + length * change
        centring = max((1 - length) ** 2, 0.01)
    if not feasible:
        return None
    return [pair[1][np.ix_(block == k, block == k)] * y_unit for k in range(len(sizes))]
