"""The scope of one fit: its progress bar, its callback, and what to release when it ends."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from .bar import NotebookBar, TerminalBar, open_bar
from .options import option
from .progress import Progress
from .reuse import is_reusing
from .threads import check_stopped, hold_blas

_BAR_DELAY_SECONDS = 2.0
# How soon a long pass notices that it is cancelled.
READING_INTERVAL_SECONDS = 0.1
# Less of the work than this says nothing of the time left.
_ESTIMATED_FROM = 0.01
WAITING = "waiting for workers"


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
        What it is doing. ``"reading"`` reports on a pass over the data, and ``"waiting for workers"`` on a
        cluster that has none.
    iteration, total : int
        The steps done in this stage, and their number where it is known in advance, else None.
    values : mapping
        Figures particular to the stage. Arrays are the solver's own: copy what you keep.
    fraction : float
        An estimate of the share of the whole call that is done. It never falls.
    seconds_left : float or None
        The time that the rest will take at the same pace. None at first.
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
    def __init__(self, method: str, shown: bool, callback: Callback | None, cleanup: ExitStack) -> None:
        self.method, self.shown, self.callback, self.cleanup = method, shown, callback, cleanup
        self.started = self.last_report = time.monotonic()
        self.progress, self.fraction, self.lock = Progress(), 0.0, threading.RLock()
        self.thread = threading.get_ident()
        self.bar: NotebookBar | TerminalBar | None = None

    def report(self, stage: str, iteration: int, total: int | None, values: Mapping[str, Any]) -> None:
        """The fits of a batch report one at a time, so that a callback needs no lock of its own."""
        with self.lock:
            now = time.monotonic()
            is_due, elapsed = now - self.last_report > READING_INTERVAL_SECONDS, now - self.started
            if self.callback is None and not is_due:
                return
            self.last_report, self.fraction = now, max(self.fraction, self.progress.fraction)
            has_pace = self.fraction >= _ESTIMATED_FROM and stage != WAITING
            left = elapsed * (1 / self.fraction - 1) if has_pace else None
            if self.shown and elapsed > _BAR_DELAY_SECONDS:
                if self.bar is None:
                    self.bar = self.cleanup.enter_context(closing(open_bar()))
                doing = stage if stage == WAITING else self.progress.stage or stage
                self.bar.show(f"{self.method}: {doing}", self.fraction, left)
            if self.callback is None:
                return
            check_stopped()
            verdict = self.callback(State(self.method, stage, iteration, total, values, self.fraction, left))
        # Only a real (or NumPy) True cancels: a callback such as `log.write` returns a count.
        if verdict is True or (getattr(verdict, "dtype", None) == "bool" and verdict):
            raise Cancelled(f"The callback cancelled {self.method} at step {iteration} of {stage}.")


_current: ContextVar[tuple[_Monitor, Progress] | None] = ContextVar("monitor", default=None)


@contextmanager
def running(method: str, progress: bool | None = None, callback: Callback | None = None) -> Iterator[None]:
    """Wrap the body of a public call."""
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of one argument, the state, not {callback!r}.")
    if progress not in (None, True, False):
        raise TypeError(f"progress must be True, False or None, not {progress!r}.")
    with hold_blas(), ExitStack() as cleanup:
        monitor = _Monitor(method, option("progress") if progress is None else progress, callback, cleanup)
        cleanup.callback(_current.reset, _current.set((monitor, monitor.progress)))
        yield


def expect(stage: str, share: float, total: int | None = None) -> None:
    """Say that the stage that starts now is about this share of the work that is left in this fit."""
    if current := _current.get():
        with current[0].lock:
            current[1].begin(stage, share, total, is_expected=True)


def report(stage: str, iteration: int, total: int | None = None, **values: Any) -> None:
    """Tell the running fit's bar and callback of one step. Raises `Cancelled` on their behalf."""
    check_stopped()
    if current := _current.get():
        with current[0].lock:
            current[1].step(stage, iteration, total)
        current[0].report(stage, iteration, total, values)


def report_reading(done: int, total: int, stage: str = "reading") -> None:
    """Report from inside a pass, rarely enough to cost nothing, so that a long pass can be cancelled."""
    check_stopped()
    if not (current := _current.get()) or current[0].thread != threading.get_ident():
        return
    if time.monotonic() - current[0].last_report > READING_INTERVAL_SECONDS:
        current[1].within_step(done / total)
        current[0].report(stage, done, total, {})


def as_stage(calls: Sequence[Callable[[], Any]]) -> list[Callable[[], Any]]:
    """The same calls, which now count as equal parts of one stage."""
    if not (current := _current.get()):
        return list(calls)

    def run(call: Callable[[], Any], part: Progress) -> Any:
        token = _current.set((current[0], part))
        try:
            return call()
        finally:
            with current[0].lock:
                part.finish()
            _current.reset(token)

    with current[0].lock:
        return [partial(run, *pair) for pair in zip(calls, current[1].split(len(calls)), strict=True)]


def has_callback() -> bool:
    """Whether anything will look at the values given to `report`."""
    return (current := _current.get()) is not None and current[0].callback is not None


def on_finish(release: Callable[[], object]) -> None:
    """Run `release` when the fit ends, however it ends. A traceback would keep mere references alive.

    What a `Reuse` may keep for later fits is freed with it instead.
    """
    if (current := _current.get()) and not is_reusing():
        current[0].cleanup.callback(release)
