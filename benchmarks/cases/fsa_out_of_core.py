"""FSA on a sparse store that is larger than the budget. The case makes its own data, with planted features."""

from __future__ import annotations

import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse as sp

import xdecomp

from ..harness import Row, case

BLOCK_ROWS, COMMON_PER_ROW, RARE_PER_ROW = 25_000, 20, 80


@dataclass(frozen=True)
class Corpus:
    """Like a bag of words: 20·k common features, of which k matter, among a great many rare ones."""

    rows: int
    columns: int
    k: int

    def common(self) -> np.ndarray:
        return np.random.default_rng(0).choice(self.columns, 20 * self.k, replace=False)

    def block(self, block_id: tuple[int, int]) -> Any:
        rng = np.random.default_rng([1, block_id[0]])
        common = rng.choice(self.common(), (BLOCK_ROWS, COMMON_PER_ROW))
        indices = np.hstack([common, rng.integers(self.columns, size=(BLOCK_ROWS, RARE_PER_ROW))])
        starts = np.arange(0, indices.size + 1, indices.shape[1], dtype=np.int32)
        values = rng.random(indices.size, np.float32) + 0.5
        block = sp.csr_array((values, indices.ravel().astype(np.int32), starts), (BLOCK_ROWS, self.columns))
        block.sum_duplicates()
        return block

    def write(self, folder: Path) -> None:
        chunks = (BLOCK_ROWS,) * (self.rows // BLOCK_ROWS), (self.columns,)
        X = da.map_blocks(
            self.block, chunks=chunks, meta=sp.csr_array((0, 0), dtype=np.float32), name="corpus"
        )
        xdecomp.to_sparse_zarr(X, folder / "X.zarr")
        rng, coef = np.random.default_rng(2), np.zeros(self.columns)
        coef[self.common()[: self.k]] = rng.choice([-1, 1], self.k) * rng.uniform(0.5, 2, self.k)
        signal = np.concatenate([self.block((number, 0)) @ coef for number in range(len(chunks[0]))])
        np.save(folder / "y.npy", signal + rng.logistic(size=self.rows) > 0)


def _read(folder: Path) -> float:
    X, start = xdecomp.open_sparse(folder / "X.zarr").data, time.perf_counter()
    X.map_blocks(lambda block: np.array([[block.nnz]]), chunks=(1, 1), meta=np.empty((0, 0), int)).compute()
    return time.perf_counter() - start


def _fit(corpus: Corpus, folder: Path, budget: str) -> tuple[float, str, int]:
    data, y, rows_read = xdecomp.open_sparse(folder / "X.zarr"), np.load(folder / "y.npy"), []

    def counted(block: Any) -> Any:
        rows_read.append(block.shape[0])
        return block

    data = data.copy(data=data.data.map_blocks(counted, meta=data.data._meta, name="counted"))
    with xdecomp.set_options(memory_budget=budget, progress=False):
        start = time.perf_counter()
        fit = data.decomp.fsa(y, "binomial", k=corpus.k)
        seconds = time.perf_counter() - start
    found = int(fit.support.values[corpus.common()[: corpus.k]].sum())
    quality = f"{sum(rows_read) / corpus.rows:.3g} reads; {found:,} of {corpus.k:,} planted features"
    return seconds, quality, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def _alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a new process, whose peak memory is then this call's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _measure(corpus: Corpus, budget: str) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        _alone(corpus.write, Path(name))
        reading = _alone(_read, Path(name))
        seconds, quality, peak = _alone(_fit, corpus, Path(name), budget)
    values = corpus.rows * (COMMON_PER_ROW + RARE_PER_ROW) / 1e6
    shape = f"{corpus.rows:,} × {corpus.columns:,}"
    work = f"`fsa`, sparse {shape} on disk, {values:.0f}M values, k={corpus.k:,}, budget {budget}"
    yield Row(
        work, seconds, "one plain read", reading, None, f"{quality}; the peak is the whole process's", peak
    )


@case("fsa-disk-tenth")
def a_tenth() -> Iterator[Row]:
    return _measure(Corpus(200_000, 320_000, 100), "51 MB")


@case("fsa-disk", long=True)
def in_full() -> Iterator[Row]:
    return _measure(Corpus(2_000_000, 3_200_000, 1000), "512 MB")
