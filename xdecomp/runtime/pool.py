"""Threads that wait for work, and share no lock with the thread that gives it.

A KeyboardInterrupt can arrive between any two steps of Python code, and so leave held a lock of the standard
library's pool, which every later task would wait for. Here it costs at most one idle thread.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

Outcome = TypeVar("Outcome")

# The inboxes of the threads that have nothing to do.
_idle: list[SimpleQueue[Callable[[], object]]] = []
if hasattr(os, "register_at_fork"):
    # A forked child inherits the inboxes, but not the threads behind them.
    os.register_at_fork(after_in_child=_idle.clear)


def _serve(inbox: SimpleQueue[Callable[[], object]]) -> None:
    while True:
        inbox.get()()
        _idle.append(inbox)


def _start(call: Callable[[], object]) -> None:
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="xdecomp", daemon=True).start()
    inbox.put(call)


class Task(Generic[Outcome]):
    """A call that starts at once on another thread. One thread may wait for it, and again after an interrupt."""

    def __init__(self, call: Callable[[], Outcome]) -> None:
        self._ended: tuple[Any, BaseException | None] | None = None
        self._signal: SimpleQueue[None] = SimpleQueue()
        _start(partial(self._run, call))

    def _run(self, call: Callable[[], Outcome]) -> None:
        try:
            self._ended = call(), None
        except BaseException as error:
            self._ended = None, error
        self._signal.put(None)

    def wait(self) -> tuple[Outcome, BaseException | None]:
        while self._ended is None:
            self._signal.get()
        return self._ended

    def result(self) -> Outcome:
        outcome, error = self.wait()
        if error is not None:
            raise error
        return outcome


def submit(function: Callable[..., Outcome], *arguments: Any) -> Future[Outcome]:
    """As an executor's, for dask. A future has a lock, but no other task ever waits for it."""
    future: Future[Outcome] = Future()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    _start(run)
    return future
