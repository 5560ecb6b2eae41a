"""Running a graph of tasks on the active dask scheduler."""

from __future__ import annotations

import threading
import time
import uuid
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.core import flatten
from dask.local import get_async
from dask.system import CPU_COUNT

from ..runtime import memory_budget, on_finish, pool, report_reading
from ..runtime.cluster import active_client, shield_workers
from ..runtime.monitor import WAITING
from ..runtime.notices import warn_in_passing

# Larger operands go straight to the workers, since dask warns of a graph over 10 MB. Repeating a 512th of
# this in every task costs less than waiting for one worker to pass it on.
_GRAPH_OPERAND_BYTES = 2**23
# A pass that takes longer than this asks whether the cluster has workers, and again as often.
_PATIENCE_SECONDS = 2.0
_NO_WORKERS = (
    "Waiting for workers: the dask cluster has none. If none are on their way, interrupt this call, and start "
    "a new cluster or call client.close() to run on threads."
)


class Capacity(NamedTuple):
    """The processes that run tasks, the threads and the budget of each, and their `distributed.Client` if any."""

    workers: int
    threads: int
    budget: int
    client: Any = None


def capacity() -> Capacity:
    if (client := active_client()) is None:
        return Capacity(1, dask.config.get("num_workers", None) or CPU_COUNT, memory_budget())
    by_address = client.scheduler_info(n_workers=-1)["workers"]
    shield_workers(by_address)
    workers = list(by_address.values())
    limit = min((worker["memory_limit"] or 0 for worker in workers), default=0)
    threads = max((worker["nthreads"] for worker in workers), default=1)
    return Capacity(len(workers), threads, memory_budget(limit), client)


def await_workers() -> None:
    """Return once the active cluster, if any, has a worker. An empty task makes an adaptive one start some."""
    if (room := capacity()).client is not None and not room.workers:
        compute(lambda graph: [graph.add(int)], room)


class Parcel:
    """An operand on its way to a task. Dask neither hashes it nor looks into it."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def __sizeof__(self) -> int:
        return _size(self.content)


def _size(operand: Any) -> int:
    if isinstance(operand, list | tuple):
        return sum(map(_size, operand))
    if isinstance(operand, np.ndarray):
        return operand.nbytes
    return sum(
        part.nbytes for part in getattr(operand, "__dict__", {}).values() if isinstance(part, np.ndarray)
    )


class Graph:
    """Tasks under construction. With a client, large operands are sent ahead, and listed in `sent`."""

    def __init__(self, client: Any = None) -> None:
        self.tasks: dict[Any, Any] = {}
        self.client, self.sent, self._bytes, self._token = client, list[Any](), 0, uuid.uuid4().hex

    def add(self, function: Callable[..., Any], *arguments: Any) -> Any:
        key = f"{function.__name__.strip('_')}-{self._token}", len(self.tasks)
        self.tasks[key] = function, *arguments
        return key

    def send(self, operands: Sequence[Any], everywhere: bool = False) -> list[Any]:
        """For each operand, what arrives in a task as a `Parcel`."""
        parcels, size = [Parcel(operand) for operand in operands], _size(operands)
        if self.client is not None and self._bytes + size > _GRAPH_OPERAND_BYTES:
            self.sent += self.client.scatter(parcels, broadcast=everywhere, hash=False)
            return self.sent[-len(parcels) :]
        self._bytes += size
        if everywhere and size > _GRAPH_OPERAND_BYTES // 512:
            return [self.add(_operand, parcel) for parcel in parcels]
        return parcels


def _operand(parcel: Parcel) -> Parcel:
    return parcel


def lazy_array(graph: dict[Any, Any], tasks: list[Any], shape: tuple[int, ...], rows: Any, dtype: Any) -> Any:
    """A dask array with a task for each chunk of these `rows`, or with one chunk.

    Under query planning an array cannot be made from a graph, but either kind can be rebuilt on one.
    """
    chunks = (rows, *shape[1:]) if rows else -1
    like = da.empty(shape, chunks=chunks, dtype=dtype)
    # The random argument gives it keys of its own.
    like = like.map_blocks(np.add, uuid.uuid4().hex, meta=np.empty((0,) * len(shape), dtype))
    rebuild, arguments = like.__dask_postpersist__()
    return rebuild(graph | dict(zip(flatten(like.__dask_keys__()), tasks, strict=True)), *arguments)


def compute(build: Callable[[Graph], list[Any]], room: Capacity) -> list[Any]:
    """The outcomes of the tasks whose keys ``build(graph)`` returns."""
    if room.client is None:
        return _compute_locally(build, room.threads)
    for _ in range(2 if room.workers else 0):
        # Operands sent straight to a worker die with it, which cancels their tasks. Those in a graph do not.
        with suppress(CancelledError):
            return _compute_on_cluster(build, room.client, Graph(room.client))
    return _compute_on_cluster(build, room.client, Graph())


def _compute_on_cluster(build: Callable[[Graph], list[Any]], client: Any, graph: Graph) -> list[Any]:
    with ExitStack() as cleanup:
        cleanup.callback(_release, graph.sent)
        keys = build(graph)
        futures = client.get(graph.tasks, keys, sync=False)
        cleanup.callback(_release, futures)
        _wait(futures, client)
        return list(client.gather(futures))


def keep_on_workers(build: Callable[[Graph], list[Any]], client: Any) -> list[tuple[Any, str]]:
    """Run the tasks, and give each one's future and its worker. They stay while in use, or until the fit ends."""
    # Operands stay in the graph, so that dask can recompute what a lost worker held.
    keys = build(graph := Graph())
    futures = client.get(graph.tasks, keys, sync=False)
    references = [weakref.ref(future) for future in futures]
    on_finish(lambda: _release([future for reference in references if (future := reference())]))
    _wait(futures, client)
    owners = client.who_has(futures)
    return [(future, min(owners.get(future.key) or [""])) for future in futures]


def _release(futures: list[Any]) -> None:
    # Unwanted tasks stop by themselves. `Client.cancel` breaks the connection if a key's dependents are gone.
    for future in futures:
        future.release()


def _wait(futures: list[Any], client: Any) -> None:
    """Polls, so that the callback can cancel in mid-pass. A timeout on `result` would race with its arrival."""
    from distributed import rejoin, secede

    with ExitStack() as stack:
        # A fit that is itself a task gives up its thread, or a full cluster would deadlock. Others have none.
        with suppress(AttributeError, ValueError):
            secede()
            stack.callback(rejoin)
        started = asked = time.monotonic()
        is_waiting = False
        while (done := sum(future.done() for future in futures)) < len(futures):
            if failed := [future for future in futures if future.status == "error"]:
                failed[0].result()
            if time.monotonic() - asked > _PATIENCE_SECONDS:
                was_waiting, is_waiting, asked = is_waiting, not client.nthreads(), time.monotonic()
                if is_waiting and not was_waiting:
                    warn_in_passing(_NO_WORKERS)
            report_reading(done, len(futures), WAITING if is_waiting else "reading")
            time.sleep(min(0.0005 + (time.monotonic() - started) / 50, 0.02))
    for future in futures:
        if future.status in ("error", "cancelled"):
            future.result()


def _compute_locally(build: Callable[[Graph], list[Any]], threads: int) -> list[Any]:
    def after_task(key: Any, outcome: Any, graph: Any, state: dict[str, Any], worker: Any) -> None:
        done = len(state["finished"])
        report_reading(done, done + sum(len(state[name]) for name in ("ready", "waiting", "running")))

    # Passed to this call alone: entering a Callback would attach it to every thread's work.
    callbacks = [*Callback.active, (None, None, None, after_task, None)]
    get, keys = get_scheduler() or dask.threaded.get, build(graph := Graph())
    if get is dask.threaded.get and dask.config.get("pool", None) is None:
        # Dask's own pool survives neither a fork nor every interrupt.
        get = partial(get_async, pool.submit, threads, get_id=threading.get_ident)
    else:
        get = partial(get, num_workers=threads)
    return list(get(graph.tasks, keys, callbacks=callbacks))
