"""The active dask cluster, found without importing dask."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import weakref
from collections.abc import Iterable
from typing import Any

# For each client, the workers that `shield_workers` has seen.
_shielded: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()


def active_client() -> Any:
    if "distributed" not in sys.modules:
        return None
    owner = getattr(sys.modules["dask.base"].get_scheduler(), "__self__", None)
    return owner if isinstance(owner, sys.modules["distributed"].Client) else None


def shield_workers(addresses: Iterable[str] | None = None) -> None:
    """Jupyter's Stop and Ctrl-C also reach the workers that this process started, and would end them.

    `addresses` are those of the active client's workers, where the caller has them already.
    """
    children = {child.pid for child in multiprocessing.active_children()}
    if not children or (client := active_client()) is None or client.asynchronous:
        return

    # Nested, so that a worker can run it at once, before it has imported xdecomp.
    def ignore() -> None:
        if os.getpid() in children:
            signal.signal(signal.SIGINT, signal.SIG_IGN)

    seen = _shielded.setdefault(client, set())
    if new := set(client.nthreads() if addresses is None else addresses) - seen:
        client.run(ignore, workers=list(new), on_error="ignore")
        seen |= new
