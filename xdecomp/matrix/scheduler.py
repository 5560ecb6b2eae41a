"""Running tasks on the active dask scheduler. Dask is imported only when there are tasks to run."""

from __future__ import annotations

import sys
import time
import uuid
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from ..runtime import memory_budget, on_finish, report_reading, set_options, single_threaded

# Larger operands go straight to the workers, since a graph passes through the scheduler.
_GRAPH_OPERAND_BYTES = 2**21
# Repeating this much in every task costs less than waiting for one worker to pass it on.
_REPEATED_BYTES = 2**14
_ATTEMPTS = 3
_POLL_SECONDS = 0.02

Send = Callable[..., Any]


def active_client() -> Any:
    """The `distributed.Client` that dask would use, or None."""
    if "distributed" not in sys.modules:
        return None
    from dask.base import get_scheduler

    owner = getattr(get_scheduler(), "__self__", None)
    return owner if isinstance(owner, sys.modules["distributed"].Client) else None


def capacity() -> tuple[int, int, int]:
    """The number of processes that run tasks, the threads in each, and the memory budget of each."""
    import dask
    from dask.system import CPU_COUNT

    if (client := active_client()) is None:
        return 1, dask.config.get("num_workers", None) or CPU_COUNT, memory_budget()
    workers = list(client.scheduler_info(n_workers=-1)["workers"].values())
    limit = min((worker["memory_limit"] or 0 for worker in workers), default=0)
    threads = max((worker["nthreads"] for worker in workers), default=1)
    return max(len(workers), 1), threads, memory_budget(limit)


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    import dask

    return dask.delayed(function, pure=False)(*arguments)


def in_graph(operand: Any, everywhere: bool = False) -> Any:
    """Dask neither hashes a parcel nor looks into it. A large one that many tasks use is a node of its own."""
    import dask

    if not everywhere or _size(operand) < _REPEATED_BYTES:
        return Parcel(operand)
    return dask.delayed(Parcel(operand), name=f"operand-{uuid.uuid4().hex}", traverse=False)


class Parcel:
    """An operand on its way to a task."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def __sizeof__(self) -> int:
        return _size(self.content)


def _size(operand: Any) -> int:
    if isinstance(operand, list | tuple):
        return sum(map(_size, operand))
    if hasattr(operand, "nbytes"):
        return int(operand.nbytes)
    return sum(
        value.nbytes for value in getattr(operand, "__dict__", {}).values() if isinstance(value, np.ndarray)
    )


def compute(build: Callable[[Send], list[Any]], threads: int | None = None) -> list[Any]:
    """Run the tasks that ``build(send)`` returns.

    ``send(operand, everywhere=False)`` gives a handle that arrives in a task as a `Parcel`. On a cluster
    an operand travels once to each worker that needs it, and is released when the tasks end.
    """
    if (client := active_client()) is None:
        return _compute_locally(build(in_graph), threads)
    for _ in range(_ATTEMPTS - 1):
        # Operands sent straight to a worker die with it, which cancels their tasks.
        with suppress(CancelledError), ExitStack() as cleanup:
            return _run(client, build, cleanup)
    with ExitStack() as cleanup:
        return _run(client, build, cleanup)


def keep_on_workers(build: Callable[[Send], list[Any]]) -> tuple[list[Any], list[str]]:
    """Run the tasks, and say which worker has each outcome. They stay while in use, or until the fit ends."""
    from distributed import futures_of

    client = active_client()
    # Operands stay in the graph, so that dask can recompute what a lost worker held.
    kept = client.persist(build(in_graph))
    futures = [futures_of(outcome)[0] for outcome in kept]
    references = [weakref.ref(future) for future in futures]
    on_finish(lambda: _release([future for reference in references if (future := reference())]))
    _wait(futures)
    owners = client.who_has(futures)
    return list(kept), [min(owners.get(future.key) or [""]) for future in futures]


def _release(futures: list[Any]) -> None:
    # Unwanted tasks stop by themselves. `Client.cancel` breaks the connection if a key's dependents are gone.
    for future in futures:
        future.release()


def _run(client: Any, build: Callable[[Send], list[Any]], cleanup: ExitStack) -> list[Any]:
    held: list[Any] = []
    cleanup.callback(_release, held)
    graph_bytes = 0

    def send(operand: Any, everywhere: bool = False) -> Any:
        nonlocal graph_bytes
        size = _size(operand)
        if graph_bytes + size <= _GRAPH_OPERAND_BYTES or size < 1024:
            graph_bytes += size
            return in_graph(operand, everywhere)
        held.extend(client.scatter([Parcel(operand)], broadcast=everywhere, hash=False))
        return held[-1]

    futures = client.compute(build(send))
    held.extend(futures)
    _wait(futures)
    return list(client.gather(futures))


def _wait(futures: list[Any]) -> None:
    """Polls, so that the callback can cancel in mid-pass. A timeout on `result` would race with its arrival."""
    started = time.monotonic()
    while (done := sum(future.done() for future in futures)) < len(futures):
        if failed := [future for future in futures if future.status == "error"]:
            failed[0].result()
        report_reading(done, len(futures))
        time.sleep(min(0.001 + (time.monotonic() - started) / 50, _POLL_SECONDS))
    for future in futures:
        if future.status in ("error", "cancelled"):
            future.result()


def _compute_locally(tasks: list[Any], threads: int | None) -> list[Any]:
    import dask
    from dask.callbacks import Callback

    def after_task(key: Any, outcome: Any, graph: Any, state: dict[str, Any], worker: Any) -> None:
        done = len(state["finished"])
        report_reading(done, done + sum(len(state[name]) for name in ("ready", "waiting", "running")))

    # Passed to this call alone: entering a Callback would attach it to every thread's work.
    callbacks = [*Callback.active, (None, None, None, after_task, None)]
    return list(dask.compute(*tasks, callbacks=callbacks, num_workers=threads))


def _run_item(job: Parcel, item: Parcel) -> Any:
    function, budget, shared = job.content
    with single_threaded(), ExitStack() as stack:
        if budget != memory_budget():
            stack.enter_context(set_options(memory_budget=budget))
        return function(item.content, *shared)


def parallel_map(
    function: Callable[..., Any], items: Sequence[Any], *shared: Any, small_steps: bool = False
) -> list[Any]:
    """``[function(item, *shared) for item in items]`` on the active dask scheduler.

    The tasks of a process share one copy of `shared`. A streamed matrix among them already keeps the
    scheduler busy with its own passes, so there the items run in turn. So do `small_steps`, which only a
    cluster speeds up: threads would spend their time handing the interpreter to each other.
    """
    is_lazy = not all(getattr(operand, "in_memory", True) for operand in shared)
    if len(items) < 2 or is_lazy or (small_steps and active_client() is None):
        outcomes = []
        for item in items:
            outcomes.append(function(item, *shared))
            report_reading(len(outcomes), len(items))
        return outcomes

    def build(send: Send) -> list[Any]:
        job = send((function, capacity()[2], shared), everywhere=True)
        return [task(_run_item, job, send(item)) for item in items]

    return compute(build)
