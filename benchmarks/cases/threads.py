"""Each method at 1, 2, 4, ... threads, up to the machine's cores."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

import xdecomp

from ..harness import Row, case, timed


def planted(rows: int, columns: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Five factors over unit noise, and a target that follows k columns."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal((rows, columns))
    values[:, -500:] += np.repeat(rng.standard_normal((rows, 5)) * np.linspace(2, 1, 5), 100, axis=1)
    return values, values[:, : 10 * k : 10].sum(axis=1) + rng.standard_normal(rows)


def _sparse(rows: int, columns: int, values: int, k: int) -> tuple[Any, np.ndarray]:
    data = sp.random_array((rows, columns), density=values / (rows * columns), format="csr", rng=0)
    signal = data[:, :k] @ np.resize([8.0, -8.0], k)
    return data, signal + np.random.default_rng(0).logistic(size=rows)


def _calls() -> Iterator[tuple[str, Callable[[], Any]]]:
    """One data set is held at a time."""
    X, y = planted(10_000, 10_000, 50)
    yield "`fsa`, 10,000 × 10,000, k=50, gaussian, `s=0`", partial(xdecomp.fsa, X, y, k=50, s=0)
    yield "the same, binomial", partial(xdecomp.fsa, X, y > 0, "binomial", k=50, s=0)
    X, y = planted(200_000, 1000, 20)
    yield (
        "`fsa`, 200,000 × 1,000, binomial, k=20, `s=0`",
        partial(xdecomp.fsa, X, y > 0, "binomial", k=20, s=0),
    )
    yield "`cur`, the same, leverage", partial(xdecomp.cur, X, 5, n_columns=50, method="leverage")
    yield "`cur`, the same, greedy, 50 columns", partial(xdecomp.cur, X, n_columns=50, method="greedy")
    yield "`supsvd`, the same, k=5", partial(xdecomp.supsvd, X, X[:, -500::100] + X[:, :5], 5)
    for rows in (1000, 50_000):
        X, y = planted(rows, 1000, 10)
        yield (
            f"`cv_fsa`, {rows:,} × 1,000, binomial, `s=0`",
            partial(xdecomp.cv_fsa, X, y > 0, "binomial", s=0),
        )
    X, y = _sparse(200_000, 30_000, 20_000_000, 50)
    work = "`fsa`, sparse 200,000 × 30,000, 20M values, binomial, k=50, `s=0`"
    yield work, partial(xdecomp.fsa, X, y > 0, "binomial", k=50, s=0)
    X, y = planted(20_000, 10_000, 1)
    yield "`gpower`, 20,000 × 10,000, k=5, 100 weights each", partial(xdecomp.gpower, X, 5, n_nonzero=100)


@case("threads", long=True)
def threads() -> Iterator[Row]:
    """The serial share s is the one that Amdahl's law implies: t(n) / t(1) = s + (1 − s) / n.

    It includes whatever the threads lose to a shared memory bus.
    """
    cores = os.cpu_count() or 1
    counts = sorted({*(2**power for power in range(cores.bit_length())), cores})
    for work, call in _calls():
        seconds = {}
        for count in counts:
            with threadpool_limits(count):
                seconds[count] = timed(call, most=2)[0]
        serial = (seconds[cores] / seconds[1] - 1 / cores) / (1 - 1 / cores) if cores > 1 else 1
        times = ", ".join(f"{count}: {time:.3g} s" for count, time in seconds.items())
        quality = f"by threads, {times}; serial share {serial:.0%}"
        yield Row(work, seconds[cores], "the same on one thread", seconds[1], None, quality)
