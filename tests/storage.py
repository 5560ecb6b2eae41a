"""The same numbers in every kind of storage, and ways to watch what a fit does with them."""

import importlib.util
import tracemalloc
from functools import partial

import array_api_strict
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import sparse
import xarray as xr

import xdecomp
from xdecomp.labels.reading.categories import with_categorical


def _chunked(values, rows=3, columns=1):
    return da.from_array(values, chunks=(-(-values.shape[0] // rows), -(-values.shape[1] // columns)))


def _with_chunks(convert, array):
    return array.map_blocks(convert, meta=convert(np.empty((0, 0), dtype=array.dtype)))


STORAGES = {
    "numpy": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "coo": sparse.COO.from_numpy,
    "csr": sp.csr_array,
    "csc": sp.csc_matrix,
    "dask_rows": _chunked,
    "dask_columns": lambda values: _chunked(values, 1, 3),
    "dask_grid": lambda values: _chunked(values, 3, 2),
    "dask_coo": lambda values: _with_chunks(sparse.COO.from_numpy, _chunked(values, 2, 2)),
    "dask_scipy": lambda values: _with_chunks(sp.csr_matrix, _chunked(values)),
}


def _strict(values):
    """On a second device, where any stray mixing with NumPy is an error."""
    return array_api_strict.asarray(values, device=array_api_strict.Device("device1"))


# Ways onto a device. CuPy's is among them where it is installed and has a GPU.
DEVICES = {"strict": _strict}
if importlib.util.find_spec("cupy") and (cupy := importlib.import_module("cupy")).is_available():
    DEVICES["cupy"] = cupy.asarray


def _chunks_on(move, values):
    # Dask cannot make the strict library's empty arrays, so those chunks are declared as NumPy's.
    empty = np.empty((0, 0), values.dtype)
    return _chunked(values, 3, 2).map_blocks(move, meta=empty if move is _strict else move(empty))


DEVICE_STORAGES = DEVICES | {f"dask_{name}": partial(_chunks_on, move) for name, move in DEVICES.items()}

MAIN_STORAGES = ["numpy", "csr", "dask_grid", "dask_scipy"]


def stored(values, storage):
    return (STORAGES | DEVICE_STORAGES)[storage](np.asarray(values))


def labelled(values, storage="numpy", columns=None):
    """A DataArray (observation, variable) with labels on both axes."""
    array = xdecomp.as_dataarray(stored(values, storage))
    names = [f"x{j}" for j in range(array.shape[1])] if columns is None else list(columns)
    return array.assign_coords(observation=np.arange(array.shape[0]), variable=names)


@pytest.fixture
def streamed(monkeypatch):
    """Dask input stays lazy, as if it were too large to gather, whatever the budget."""
    from xdecomp.matrix.chunked import Chunked

    monkeypatch.setattr(Chunked, "settle", lambda store: store)


class CountingSource:
    """A lazy array over `values` that counts how often it is read, in whole reads."""

    def __init__(self, values, chunks):
        self.values, self.shape, self.dtype, self.ndim = values, values.shape, values.dtype, values.ndim
        self._cells = []
        meta = sp.csr_array((0, 0)) if sp.issparse(values) else np.empty((0,) * values.ndim, values.dtype)
        self.array = da.from_array(self, chunks=chunks, name=False, meta=meta, asarray=False)

    def __getitem__(self, key):
        block = self.values[key]
        self._cells.append(np.prod(block.shape))
        return block.copy()

    @property
    def reads(self):
        return sum(self._cells) / np.prod(self.shape)


def peak_bytes(function):
    """The most memory that a call holds at once, beyond what was held before."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def round_trip(result, folder, kind):
    path = folder / f"result.{kind}"
    if kind == "nc":
        result.to_netcdf(path)
    else:
        result.to_zarr(path, consolidated=False)
    with xr.open_dataset(
        path, **({} if kind == "nc" else {"engine": "zarr", "consolidated": False})
    ) as opened:
        return opened.load()


def categorical(coordinate):
    """A coordinate's values as the methods read them."""
    return with_categorical(coordinate.values, coordinate.attrs)
