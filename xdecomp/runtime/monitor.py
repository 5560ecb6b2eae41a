"""The scope of one fit: its progress bar, its callback, and what to release when it ends."""

from __future__ import annotations

import inspect
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from .options import OPTIONS
from .reuse import is_reusing
from .threads import hold_blas

_BAR_DELAY_SECONDS = 2.0
_READING_INTERVAL_SECONDS = 0.1


class Cancelled(Exception):
    """A fit stopped because its callback returned True."""


@dataclass(frozen=True)
class State:
    """What ``callback(state)`` receives. The callback cancels the fit by returning True, or by raising.

    Attributes
    ----------
    method : str
        The function that is running, such as ``"cur"``.
    stage : str
        What it is doing. ``"reading"`` reports on a pass over the data.
    iteration, total : int
        The steps done in this stage, and their number where it is known in advance, else None.
    values : mapping
        Figures particular to the stage. Arrays are the solver's own: copy what you keep.
    """

    method: str
    stage: str
    iteration: int
    total: int | None = None
    values: Mapping[str, Any] = field(default_factory=dict)
    fraction: float = 0.0
    seconds_left: float | None = None


Callback = Callable[[State], object]


class _Monitor:
    def __init__(self, method: str, progress: bool, callback: Callback | None, cleanup: ExitStack) -> None:
        self.method, self.progress, self.callback, self.cleanup = method, progress, callback, cleanup
        self.started = self.last_report = time.monotonic()
        self.bar: Any = None

    def report(self, stage: str, iteration: int, total: int | None, values: Mapping[str, Any]) -> None:
        self.last_report = time.monotonic()
        if self.progress and self.last_report - self.started > _BAR_DELAY_SECONDS:
            self._draw(stage, iteration, total)
        if self.callback is not None:
            verdict = self.callback(State(self.method, stage, iteration, total, values))
            # Only a real (or NumPy) True cancels: a callback such as `log.write` returns a count.
            if verdict is True or (getattr(verdict, "dtype", None) == "bool" and verdict):
                raise Cancelled(f"The callback cancelled {self.method} at step {iteration} of {stage}.")

    def _draw(self, stage: str, iteration: int, total: int | None) -> None:
        description = f"{self.method}: {stage}"
        if self.bar is None:
            from tqdm.auto import tqdm

            bar = tqdm(desc=description, total=total, leave=False, miniters=0)
            self.bar = self.cleanup.enter_context(bar)
        if (description, total) != (self.bar.desc, self.bar.total) or iteration < self.bar.n:
            self.bar.desc, self.bar.total = description, total
            self.bar.reset(total)
        self.bar.update(iteration - self.bar.n)


_current: ContextVar[_Monitor | None] = ContextVar("monitor", default=None)
_collected: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


@contextmanager
def running(method: str, progress: bool | None = None, callback: Callback | None = None) -> Iterator[None]:
    """Wrap the body of a public call."""
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of one argument, the state, not {callback!r}.")
    if progress not in (None, True, False):
        raise TypeError(f"progress must be True, False or None, not {progress!r}.")
    with hold_blas(), ExitStack() as cleanup:
        shown = OPTIONS["progress"] if progress is None else progress
        token = _current.set(_Monitor(method, shown, callback, cleanup))
        try:
            yield
        finally:
            _current.reset(token)


def report(stage: str, iteration: int, total: int | None = None, **values: Any) -> None:
    """Tell the running fit's bar and callback of one step. Raises `Cancelled` on their behalf."""
    if monitor := _current.get():
        monitor.report(stage, iteration, total, values)


def expect(stage: str, share: float) -> None:
    """Say that the stage that starts now is about this share of the work that is left in this fit."""


def has_callback() -> bool:
    """Whether anything will look at the values given to `report`."""
    monitor = _current.get()
    return monitor is not None and monitor.callback is not None


def report_reading(done: int, total: int) -> None:
    """Report from inside a pass, rarely enough to cost nothing, so that a long pass can be cancelled."""
    monitor = _current.get()
    if monitor and time.monotonic() - monitor.last_report > _READING_INTERVAL_SECONDS:
        monitor.report("reading", done, total, {})


def on_finish(release: Callable[[], object]) -> None:
    """Run `release` when the fit ends, however it ends. A traceback would keep mere references alive.

    What a `Reuse` may keep for later fits is freed with it instead.
    """
    if (monitor := _current.get()) and not is_reusing():
        monitor.cleanup.callback(release)


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Gather this thread's warnings in place of issuing them. `warnings.catch_warnings` takes every thread's."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line, however deep the call."""
    if (messages := _collected.get()) is not None:
        return messages.append(message)
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "xdecomp":
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


class ConvergenceWarning(UserWarning):
    """An iterative method reached its limit of steps before its tolerance."""


def warn_not_converged(method: str, n_iter: int, remedy: str) -> None:
    warn(f"{method} did not converge in {n_iter:,} iterations. {remedy}", ConvergenceWarning)
