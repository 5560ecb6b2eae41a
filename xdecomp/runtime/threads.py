"""One level of parallelism at a time.

A fit spreads its work over as many threads as BLAS was allowed, and holds BLAS itself to one. Threaded BLAS
cannot serve sparse products or many fits at once, and its idle threads spin on the cores that those need.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, TypeVar

from .machine import allowed_threads
from .options import budget_of, memory_budget
from .pool import Task

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Threads are started only as they are needed, so this is only a ceiling.
MOST_THREADS = 256

_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_stops: ContextVar[tuple[threading.Event, ...]] = ContextVar("stops", default=())
# By thread, the BLAS libraries that it has lowered, and their former thread counts.
_lowered: dict[int, list[tuple[Any, int]]] = {}


class Stopped(BaseException):
    """Ends work whose caller has failed or was interrupted. It never reaches the user."""


def check_stopped() -> None:
    if any(stop.is_set() for stop in _stops.get()):
        raise Stopped


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  # SciPy's own BLAS must be loaded before it can be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _lock(process: int) -> threading.RLock:
    """Keyed by process, since a forked child may inherit it held. An interrupted block's clean-up may re-enter."""
    return threading.RLock()


@contextmanager
def hold_blas() -> Iterator[None]:
    """Keep BLAS on one thread.

    Only the thread that lowered a limit can raise it again, so each undoes its own change and no other. Where
    BLAS has one limit for the process, a fit that overlaps another finds nothing to lower.
    """
    own: list[tuple[Any, int]] = []
    try:
        with _lock(os.getpid()):
            for library in _blas().lib_controllers:
                if (count := library.num_threads) > 1:
                    _lowered.setdefault(threading.get_ident(), own)
                    own.append((library, count))
                    library.set_num_threads(1)
                    if library.num_threads > 1:
                        # Another thread has the say over this library.
                        own.pop()
        yield
    finally:
        for library, count in own:
            library.set_num_threads(count)
        if _lowered.get(threading.get_ident()) is own:
            # Leaving a limit's block lets other threads set limits again.
            with _lock(os.getpid()), _blas().limit():
                del _lowered[threading.get_ident()]


@contextmanager
def blas_threads(worthwhile: bool = True) -> Iterator[None]:
    """Give one large factorisation or product the user's BLAS threads back."""
    lent = _lowered.get(threading.get_ident(), []) if worthwhile and _threads.get() is None else []
    try:
        for library, count in lent:
            library.set_num_threads(count)
        yield
    finally:
        for library, _ in lent:
            library.set_num_threads(1)


def thread_count() -> int:
    """The threads that this work may use."""
    if count := _threads.get():
        return count
    with _lock(os.getpid()):
        counts = [count for own in _lowered.values() for _, count in own]
        counts += [library.num_threads for library in _blas().lib_controllers]
    return min(max(counts) if counts else allowed_threads(), MOST_THREADS)


@contextmanager
def limited(threads: int, budget: int, stop: threading.Event | None = None) -> Iterator[None]:
    """For one of several parallel tasks: its share of the threads and the budget, and what ends it early."""
    tokens = _threads.set(threads), _stops.set(_stops.get() + ((stop,) if stop else ()))
    try:
        with budget_of(budget), hold_blas():
            yield
    finally:
        _threads.reset(tokens[0])
        _stops.reset(tokens[1])


def map_threads(function: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """Run one item a thread. The caller takes the first, so it can report progress and be interrupted."""
    if len(items) == 1 or thread_count() == 1:
        return [function(item) for item in items]
    budget, stop = memory_budget() // len(items), threading.Event()

    def run(item: Item) -> Outcome:
        with limited(1, budget, stop):
            return function(item)

    others: list[Task[Outcome]] = []
    with hold_blas():
        try:
            others.extend(Task(partial(copy_context().run, run, item)) for item in items[1:])
            # In a copy too, so that no interrupt can leave the caller with this share and its stop.
            return [copy_context().run(run, items[0]), *(task.result() for task in others)]
        finally:
            stop.set()
            for task in others:
                task.wait()


def map_queue(
    function: Callable[[Item], Outcome], items: Sequence[Item], most: int = MOST_THREADS
) -> list[Outcome]:
    """``[function(item) for item in items]``. Up to so many threads each take the next item when they are free."""
    count = min(thread_count(), len(items), most)
    if count < 2:
        return [function(item) for item in items]
    # A list's iterator gives each item to one thread, and ends for all of them once the list is emptied.
    numbers, outcomes, share = list(range(len(items))), {}, thread_count() // count
    waiting = iter(numbers)

    def work(_: int) -> None:
        try:
            with limited(share, memory_budget()):
                for number in waiting:
                    outcomes[number] = function(items[number])
        finally:
            numbers.clear()

    map_threads(work, range(count))
    return [outcomes[number] for number in range(len(items))]
