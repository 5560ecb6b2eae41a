"""Running one fit at a time in the background, and reporting back on the notebook's event loop."""

from __future__ import annotations

import asyncio
import contextvars
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from xdecomp import Reuse, State
from xdecomp.runtime import collect_warnings

from ..notebook import DRAWING, in_kernel

Work = Callable[[Callable[[State], bool]], Any]

# Fits shorter than this never show their progress, and longer ones do so this often.
_PROGRESS_SECONDS = 0.2


@dataclass(eq=False)
class Job:
    """`work` takes the fit's callback. The other fields are filled in as it runs."""

    work: Work
    stop: threading.Event = field(default_factory=threading.Event)
    ended: threading.Event = field(default_factory=threading.Event)
    state: State | None = None
    outcome: Any = None
    error: Exception | None = None
    warnings: list[str] = field(default_factory=list)
    seconds: float = 0.0


class Runner:
    """The last job wins: it stops those before it, and only its progress and its end are reported."""

    def __init__(self, on_progress: Callable[[State], None], on_end: Callable[[Job], None]) -> None:
        self._on_progress, self._on_end = on_progress, on_end
        self._job: Job | None = None
        self._turn, self._reuse, self._context = threading.Lock(), Reuse(), contextvars.copy_context()
        self._loop: asyncio.AbstractEventLoop | None = None
        if in_kernel():
            with suppress(RuntimeError):
                self._loop = asyncio.get_running_loop()

    @property
    def is_busy(self) -> bool:
        return self._job is not None

    def submit(self, work: Work) -> None:
        with DRAWING:
            self.cancel()
            self._job = job = Job(work)
        # A thread starts with no context, and so without the options that the explorer was made under.
        threading.Thread(
            target=self._context.copy().run, args=(self._run, job), name="xdecomp-explorer"
        ).start()

    def cancel(self) -> None:
        """Forget the job at once. Its thread ends at the fit's next step."""
        with DRAWING:
            if self._job is not None:
                self._job.stop.set()
            self._job = None

    def forget(self) -> None:
        """Free what earlier fits left for later ones."""
        self._reuse = Reuse()

    def wait(self) -> None:
        """Return when the last job has been reported. The event loop may be the one that is waiting."""
        while True:
            # Another thread may be halfway through reporting it.
            with DRAWING:
                if (job := self._job) is None:
                    return
            if job.ended.wait(0.05):
                self._finish(job)

    def post(self, action: Callable[[], None]) -> None:
        """Run `action` on the event loop. With none, there is no page either, so it runs here and now."""

        def locked() -> None:
            with DRAWING:
                action()

        if self._loop is None:
            locked()
        elif not self._loop.is_closed():
            self._loop.call_soon_threadsafe(locked, context=self._context.copy())

    def _run(self, job: Job) -> None:
        started = time.monotonic()
        due = started + _PROGRESS_SECONDS

        def show_progress() -> None:
            nonlocal due
            began = time.monotonic()
            if job is self._job and job.state is not None and not job.ended.is_set():
                self._on_progress(job.state)
            # Drawing holds the interpreter, so the fit gets at least twice as long before the next time.
            due = time.monotonic() + max(_PROGRESS_SECONDS, 2 * (time.monotonic() - began))

        def callback(state: State) -> bool:
            nonlocal due
            job.state = state
            if time.monotonic() > due:
                due = float("inf")
                self.post(show_progress)
            return job.stop.is_set() or not threading.main_thread().is_alive()

        try:
            with self._turn, self._reuse, collect_warnings() as job.warnings:
                if not job.stop.is_set():
                    job.outcome = job.work(callback)
        except Exception as error:
            # Its traceback would keep the fit's arrays alive.
            job.error = error.with_traceback(None)
        finally:
            job.seconds = time.monotonic() - started
            job.ended.set()
        self.post(lambda: self._finish(job))

    def _finish(self, job: Job) -> None:
        with DRAWING:
            if job is self._job:
                self._job = None
                self._on_end(job)
