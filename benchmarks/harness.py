"""Declaring a case, and measuring it beside its peers."""

from __future__ import annotations

import os
import time
import tracemalloc
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from numba.core import event

DATA = Path(os.environ.get("XDECOMP_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass(frozen=True)
class Row:
    """One line of the table. `target` is the least ratio of the peer's time to ours, if there is one."""

    work: str
    seconds: float
    peer: str
    peer_seconds: float
    target: float | None = None
    quality: str = ""
    peak_bytes: float | None = None
    input_bytes: float | None = None


@dataclass(frozen=True)
class Case:
    run: Callable[[], Iterable[Row]]
    long: bool


CASES: dict[str, Case] = {}


def case(
    name: str, long: bool = False
) -> Callable[[Callable[[], Iterable[Row]]], Callable[[], Iterable[Row]]]:
    """Register a generator of rows. A `long` case takes minutes, and runs only by name or with --all."""

    def register(run: Callable[[], Iterable[Row]]) -> Callable[[], Iterable[Row]]:
        CASES[name] = Case(run, long)
        return run

    return register


def read_table(name: str) -> pd.DataFrame:
    return pd.read_csv(DATA / f"{name}.csv.gz")


def timed(call: Callable[[], Any], seconds: float = 1.5, most: int = 200) -> tuple[float, Any]:
    """The best time, and the outcome. A call is repeated unless it alone takes several times `seconds`."""
    # A BLAS pool spins for a while after its last call, which would slow whoever comes next.
    time.sleep(0.3)
    with event.install_recorder("numba:compile") as compiled:
        start = time.perf_counter()
        outcome = call()
    # Compiling happens once after installing, and has a case of its own.
    times = [] if compiled.buffer else [time.perf_counter() - start]
    while len(times) < most and sum(times) < seconds * (3 if len(times) < 3 else 1):
        start = time.perf_counter()
        outcome = call()
        times.append(time.perf_counter() - start)
    return min(times), outcome


def peak_bytes(call: Callable[[], Any]) -> int:
    """The most that a call holds at once in Python and NumPy allocations, beyond its input."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def compare(
    work: str,
    ours: Callable[[], Any],
    peers: Mapping[str, tuple[Callable[[], Any], float | None]],
    quality: Callable[[Any, Any], str],
    input_bytes: float | None = None,
) -> Iterator[Row]:
    """A row for each peer, given as its call and the target ratio. `quality` sees both outcomes."""
    seconds, outcome = timed(ours)
    peak = peak_bytes(ours)
    for peer, (call, target) in peers.items():
        peer_seconds, theirs = timed(call)
        yield Row(work, seconds, peer, peer_seconds, target, quality(outcome, theirs), peak, input_bytes)


def beside_plain(
    method: str, title: str, plain: Callable[[], Any], calls: Mapping[str, Callable[[], Any]], most: float = 2
) -> Iterator[Row]:
    """A row for each call, which should take at most this many times the plain one."""
    plain_seconds = timed(plain, 0.3)[0]
    for name, call in calls.items():
        yield Row(
            f"`{method}`, {title}: {name}", timed(call, 0.3)[0], "the plain call", plain_seconds, 1 / most
        )
