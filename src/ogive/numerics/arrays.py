"""Array types, identity matrices, and the grouping of equal values and rows."""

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


def distinct_values(column: FloatArray) -> list[float]:
    """In order, without NaN. For short columns it is much quicker than `np.unique`."""
    ordered = np.sort(column)
    ordered = ordered[: ordered.searchsorted(np.nan)]
    return ordered[:1].tolist() + ordered[1:][ordered[1:] > ordered[:-1]].tolist()


def distinct_rows(table: np.ndarray) -> tuple[IntArray, IntArray]:
    """The first row of each distinct kind, and each row's kind. Equal means equal bytes."""
    if not table.shape[1] or not len(table):
        return np.zeros(min(len(table), 1), np.intp), np.zeros(len(table), np.intp)
    if (table[-1] == table[0]).all() and (table == table[0]).all():
        return np.zeros(1, np.intp), np.zeros(len(table), np.intp)
    packed = np.ascontiguousarray(table)
    keys = packed.view(np.dtype((np.void, packed.itemsize * packed.shape[1]))).ravel()
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    return first, kind
