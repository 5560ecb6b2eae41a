"""Reading and writing sparse files, from the page cache, beside anndata and scikit-learn."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

import xdecomp

from ..harness import Row, case, compare


def _matrix(n_rows: int, n_columns: int, per_row: int, dtype: type) -> sp.csr_array:
    rng, band = np.random.default_rng(0), n_columns // per_row
    indices = rng.integers(band, size=(n_rows, per_row), dtype=np.int32) + band * np.arange(
        per_row, dtype=np.int32
    )
    indptr = per_row * np.arange(n_rows + 1, dtype=np.int32)
    return sp.csr_array(
        (rng.standard_normal(indices.size, dtype), indices.ravel(), indptr), (n_rows, n_columns)
    )


def _same(ours: Any, theirs: Any) -> str:
    return "same values" if not (ours.data.to_scipy_sparse() != theirs).nnz else "**different values**"


def _load(path: Path) -> Any:
    return xdecomp.open_sparse(path).compute()


def _count_values(data: Any) -> int:
    """One pass that keeps nothing, as a streamed fit makes."""
    counts = data.data.map_blocks(
        lambda block: np.array([[block.nnz]]), chunks=(1, 1), meta=np.empty((0, 0), int)
    )
    return int(counts.sum().compute())


def _count_backed(group: Any, chunks: tuple[int, int]) -> int:
    from anndata.experimental import read_elem_lazy
    from xarray import Variable

    return _count_values(Variable(("row", "column"), read_elem_lazy(group, chunks)))


def _size(folder: Path) -> str:
    return f"{sum(file.stat().st_size for file in folder.rglob('*') if file.is_file()) / 1e6:.0f} MB"


@case("io-store")
def store() -> Iterator[Row]:
    import anndata
    import zarr

    warnings.filterwarnings("ignore", module="anndata|functools")
    cells = anndata.AnnData(_matrix(300_000, 30_000, 100, np.float32))
    work = "sparse 300,000 × 30,000, 30M values, named rows and columns"
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs, hdf5 = (Path(folder, name) for name in ("ours.zarr", "theirs.zarr", "theirs.h5ad"))
        yield from compare(
            f"`to_sparse_zarr`, {work}",
            lambda: xdecomp.to_sparse_zarr(cells, ours, overwrite=True),
            {"anndata `write_zarr`": (lambda: cells.write_zarr(theirs), None)},
            lambda *_: f"{_size(ours)} against {_size(theirs)}",
        )
        cells.write_h5ad(hdf5)
        for path, peer in ((theirs, anndata.read_zarr), (hdf5, anndata.read_h5ad)):
            yield from compare(
                f"`open_sparse(...).compute()`, the same as anndata's {path.suffix}",
                partial(_load, path),
                {f"anndata `{peer.__name__}`": (partial(peer, path), None)},
                lambda loaded, adata: _same(loaded, adata.X),
            )
        opened = xdecomp.open_sparse(ours)
        lazily = partial(_count_backed, zarr.open_group(ours / "X", mode="r"), opened.data.chunksize)
        yield from compare(
            "one streamed pass over our store of the same",
            partial(_count_values, opened),
            {"anndata `read_elem_lazy`, equal blocks": (lazily, None)},
            lambda count, their_count: f"{count:,} and {their_count:,} values",
        )


@case("io-svmlight")
def svmlight() -> Iterator[Row]:
    from sklearn.datasets import dump_svmlight_file, load_svmlight_file

    decimals = _matrix(50_000, 1_000_000, 100, np.float64)
    counts = (9 * abs(decimals)).ceil()
    workloads = {"5M 16-digit values": decimals, "5M counts": counts, "30,000 counts": counts[:300]}
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "data.svm"))
        for name, matrix in workloads.items():
            dump_svmlight_file(matrix, np.ones(matrix.shape[0]), path, zero_based=False)
            yield from compare(
                f"`read_svmlight(...).compute()`, {name}",
                lambda: xdecomp.read_svmlight(path).compute(),
                {"scikit-learn `load_svmlight_file`": (lambda: load_svmlight_file(path)[0], None)},
                _same,
            )
