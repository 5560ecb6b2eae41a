"""One level of parallelism at a time.

A fit runs with BLAS on one thread and spreads tiles over as many threads as BLAS was allowed. Fused
steps then stay in each core's cache, and the pools of NumPy and SciPy cannot fight each other.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_serial: ContextVar[bool] = ContextVar("serial", default=False)
_lock = threading.Lock()
_holders = 0
_user_threads: list[int] = []


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  # SciPy's own BLAS must be loaded before it can be found.
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_blas(counts: Sequence[int]) -> None:
    for library, count in zip(_blas_libraries(), counts, strict=True):
        library.set_num_threads(count)


@contextmanager
def hold_blas() -> Iterator[None]:
    """Keep BLAS on one thread. Fits may overlap, so the last one out restores the user's setting."""
    global _holders, _user_threads
    with _lock:
        if not _holders:
            _user_threads = [library.num_threads for library in _blas_libraries()]
            _set_blas([1] * len(_user_threads))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _set_blas(_user_threads)


@contextmanager
def blas_threads(worthwhile: bool = True) -> Iterator[None]:
    """Give one large factorisation or product the user's BLAS threads back."""
    with _lock:
        lend = worthwhile and _holders == 1 and not _serial.get()
        if lend:
            _set_blas(_user_threads)
    try:
        yield
    finally:
        if lend:
            with _lock:
                _set_blas([1] * len(_user_threads))


@contextmanager
def single_threaded() -> Iterator[None]:
    """For work that is already one of several parallel tasks."""
    token = _serial.set(True)
    try:
        with hold_blas():
            yield
    finally:
        _serial.reset(token)


def thread_count() -> int:
    if _serial.get():
        return 1
    allowed = _user_threads if _holders else [library.num_threads for library in _blas_libraries()]
    return max(allowed, default=os.cpu_count() or 1)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="xdecomp")


def _run_serially(function: Callable[[Item], Outcome], item: Item) -> Outcome:
    with single_threaded():
        return function(item)


def map_threads(function: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """Run one item a thread. The caller takes the first, so it can report progress and be interrupted."""
    if len(items) == 1 or _serial.get():
        return [function(item) for item in items]
    others = [_pool(os.getpid()).submit(_run_serially, function, item) for item in items[1:]]
    first = _run_serially(function, items[0])
    wait(others)
    return [first, *(future.result() for future in others)]
