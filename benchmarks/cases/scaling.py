"""Dense data on disk that is larger than the budget, on threads and on a cluster. Each case makes its own data."""

from __future__ import annotations

import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

import xdecomp

from ..harness import Row, case

COLUMNS, BLOCK_ROWS, RANK, GROUP = 1000, 4000, 5, 10
PLANTED = set(range(RANK * GROUP))


def _write(folder: Path, rows: int) -> None:
    """Five factors, each in ten columns of its own, over unit noise. The covariates are the noisy factors."""
    rng, covariates = np.random.default_rng(0), []
    for block in range(rows // BLOCK_ROWS):
        values, factors = rng.standard_normal((BLOCK_ROWS, COLUMNS)), rng.standard_normal((BLOCK_ROWS, RANK))
        values[:, : RANK * GROUP] += np.repeat(factors * np.linspace(2, 1, RANK), GROUP, axis=1)
        np.save(folder / f"{block}.npy", values)
        target = values[:, : RANK * GROUP].sum(axis=1) + rng.standard_normal(BLOCK_ROWS)
        covariates.append(np.column_stack([target, factors + rng.standard_normal(factors.shape)]))
    np.save(folder / "y.npy", np.vstack(covariates))


@contextmanager
def _on_disk(rows: int) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        _write(Path(name), rows)
        yield Path(name)


def _load(folder: Path, block_id: tuple[int, int]) -> np.ndarray:
    with (folder / "reads").open("ab") as log:
        log.write(b".")
    return np.load(folder / f"{block_id[0]}.npy")


def _open(folder: Path) -> tuple[Any, np.ndarray]:
    y = np.load(folder / "y.npy")
    chunks = (BLOCK_ROWS,) * (len(y) // BLOCK_ROWS), (COLUMNS,)
    return da.map_blocks(_load, folder, chunks=chunks, meta=np.empty((0, 0))), y


CALLS: dict[str, Callable[[Any, np.ndarray], Any]] = {
    "read": lambda X, y: X.map_blocks(
        lambda block: block[:1].copy(), chunks=(1, COLUMNS), meta=np.empty((0, 0))
    ).compute(),
    "cur": lambda X, y: xdecomp.cur(X, RANK, n_columns=50, n_rows=200, center=True),
    "dcur": lambda X, y: xdecomp.dcur(X, RANK, n_columns=[10, 30, 50], n_rows=[50, 200], center=True),
    "gpower": lambda X, y: xdecomp.gpower(X, RANK, n_nonzero=GROUP),
    "supsvd": lambda X, y: xdecomp.supsvd(X, y[:, 1:], RANK),
    "fsa": lambda X, y: xdecomp.fsa(X, y[:, 0], k=50),
    'fsa(family="binomial")': lambda X, y: xdecomp.fsa(X, y[:, 0] > 0, "binomial", k=50),
    "cv_fsa": lambda X, y: xdecomp.cv_fsa(X, y[:, 0], k=[50, 25], nfolds=3),
}


def _recovery(fit: Any) -> str:
    if not isinstance(fit, xr.Dataset):
        return ""
    if fit.attrs["xdecomp_method"] == "dcur":
        return f"least error {float(fit.relative_error.min()):.4f}"
    return f"{len(PLANTED & set(fit.decomp.selected().index[:50]))} of 50 planted features"


def _measure(method: str, folder: Path, budget: str | None) -> tuple[float, str, int]:
    """The time, the reads and recovery, and this process's peak resident memory."""
    X, y = _open(folder)
    (folder / "reads").write_bytes(b"")
    with xdecomp.set_options(memory_budget=budget, progress=False):
        start = time.perf_counter()
        fit = CALLS[method](X, y)
        seconds = time.perf_counter() - start
    reads = (folder / "reads").stat().st_size / X.numblocks[0]
    return (
        seconds,
        f"{reads:.3g} reads; {_recovery(fit)}",
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
    )


@case("scaling-disk", long=True)
def on_disk() -> Iterator[Row]:
    def alone(method: str) -> tuple[float, str, int]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(_measure, method, folder, "512MB").result()

    with _on_disk(1_000_000) as folder:
        reading = min(alone("read")[0] for _ in range(2))
        for method in ("cur", "gpower", "supsvd", "fsa"):
            seconds, quality, peak = alone(method)
            work = f"`{method}`, dense 1,000,000 × 1,000 (8 GB) on disk, budget 512 MB"
            yield Row(
                work,
                seconds,
                "one plain read",
                reading,
                None,
                f"{quality}; the peak is the whole process's",
                peak,
            )


@case("scaling-cluster", long=True)
def on_a_cluster() -> Iterator[Row]:
    from distributed import Client, LocalCluster

    def best(method: str) -> tuple[float, str, int]:
        return min(_measure(method, folder, None) for _ in range(2))

    methods = [method for method in CALLS if method != "read"]
    with _on_disk(252_000) as folder:
        on_threads = {method: best(method)[0] for method in methods}
        options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "10GB"}
        with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
            for method in methods:
                seconds, quality, _ = best(method)
                yield Row(
                    f"`{method}`, 2 GB on two workers",
                    seconds,
                    "the same call on threads",
                    on_threads[method],
                    1 / 1.3,
                    quality,
                )
