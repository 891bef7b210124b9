"""Array types, identity matrices, and the grouping of equal rows."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.intp]
BoolArray = NDArray[np.bool_]


@lru_cache(maxsize=64)
def identity(size: int) -> FloatArray:
    """Read-only, and quicker than `np.eye` where small models ask for it at every step."""
    matrix = np.eye(size)
    matrix.flags.writeable = False
    return matrix


def distinct_rows(table: np.ndarray) -> tuple[IntArray, IntArray]:
    """The first row of each distinct kind, and each row's kind. Equal means equal bytes."""
    if not table.shape[1] or not len(table):
        return np.zeros(min(len(table), 1), np.intp), np.zeros(len(table), np.intp)
    packed = np.ascontiguousarray(table)
    keys = packed.view(np.dtype((np.void, packed.itemsize * packed.shape[1]))).ravel()
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    return first, kind
