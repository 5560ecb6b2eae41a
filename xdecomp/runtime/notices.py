"""Warnings: issued at the user's own line, or gathered for an explorer, and kept for a `Reuse` to repeat."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Notice = tuple[str, type[Warning]]

_collected: ContextVar[list[str] | None] = ContextVar("warnings", default=None)
_records: ContextVar[tuple[list[Notice], ...]] = ContextVar("records", default=())


class ConvergenceWarning(UserWarning):
    """An iterative method reached its limit of steps before its tolerance."""


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Gather this thread's warnings in place of issuing them. `warnings.catch_warnings` takes every thread's."""
    messages: list[str] = []
    tokens = _collected.set(messages), _records.set(())
    try:
        yield messages
    finally:
        _collected.reset(tokens[0])
        _records.reset(tokens[1])


@contextmanager
def record_warnings() -> Iterator[list[Notice]]:
    """Keep the arguments of each `warn` that leaves this block."""
    notices: list[Notice] = []
    token = _records.set((*_records.get(), notices))
    try:
        yield notices
    finally:
        _records.reset(token)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line, however deep the call."""
    for notices in _records.get():
        notices.append((message, category))
    warn_in_passing(message, category)


def warn_in_passing(message: str, category: type[Warning] = UserWarning) -> None:
    """The same, about this run and not about its outcome, so that a `Reuse` does not repeat it."""
    if (messages := _collected.get()) is not None:
        return messages.append(message)
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "xdecomp":
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def warn_not_converged(method: str, n_iter: int, remedy: str) -> None:
    warn(f"{method} did not converge in {n_iter:,} iterations. {remedy}", ConvergenceWarning)
