"""Threads for work on chunks of people. NumPy releases the interpreter lock, so they scale."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

from ogive.errors import InputError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_limit: ContextVar[int | None] = ContextVar("thread limit", default=None)
_serial = ContextVar("serial BLAS", default=False)


def thread_count() -> int:
    """The limit in force, else OGIVE_THREADS, else the cores that this process may use."""
    if limit := _limit.get():
        return limit
    if stated := os.environ.get("OGIVE_THREADS"):
        if not stated.isdecimal() or not int(stated):
            raise InputError(f"OGIVE_THREADS is {stated!r}. Set it to a whole number from 1.")
        return int(stated)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 8)


@contextmanager
def thread_limit(count: int) -> Iterator[None]:
    token = _limit.set(count)
    try:
        yield
    finally:
        _limit.reset(token)


@contextmanager
def serial_blas() -> Iterator[None]:
    """A context in which BLAS uses one thread: its own threads only slow small products."""
    if _serial.get():
        yield
        return
    token = _serial.set(True)
    try:
        with _blas().limit(limits=1, user_api="blas"):
            yield
    finally:
        _serial.reset(token)


def map_chunks(function: Callable[[Item], Outcome], items: Sequence[Item]) -> Iterator[Outcome]:
    """Results in the order of `items`, so that sums do not depend on the number of threads."""
    if len(items) < 2 or (workers := thread_count()) < 2:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers)
    context = copy_context()  # carries NumPy's error state
    context.run(_limit.set, 1)
    try:
        yield from pool.map(lambda item: context.copy().run(function, item), items)
    finally:
        pool.shutdown(cancel_futures=True)


def slices(count: int, most: float) -> list[slice]:
    """Near-equal consecutive slices of `range(count)`, none longer than `most` or empty."""
    parts = min(count, -(-count // max(int(most), 1)))
    return [slice(count * k // parts, count * (k + 1) // parts) for k in range(parts)]


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
