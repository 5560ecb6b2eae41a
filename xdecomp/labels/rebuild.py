"""From scores and loadings back to data."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..matrix import Array
from ..matrix.opening import is_lazy
from ..runtime import blas_threads, memory_budget
from .axis import Axis
from .fitted import Fitted
from .frame import Labelled
from .new_data import NewData, on_axes

_LAZY_CHUNK_BYTES = 2**26


def expand(fitted: Fitted, scores: Any, loadings: Array, order: Array | slice = slice(None)) -> Any:
    """``scores @ loadings`` in the data's units, for the flat features in `order`.

    It is lazy if the scores are, and where it would not fit the memory budget, as with sparse data.
    """
    loadings = np.vstack([fitted.in_data_units(loadings), fitted.center])[:, order]
    row_bytes = 8 * loadings.shape[1]
    if not is_lazy(scores) and len(scores) * row_bytes <= memory_budget():
        with blas_threads(scores.size * row_bytes > 2**28):
            return _with_centre(scores, loadings)
    import dask.array as da

    rows = max(int(min(_LAZY_CHUNK_BYTES, memory_budget() / 8) // row_bytes), 1)
    scores = da.asarray(scores)
    scores = scores.rechunk((rows, -1)) if max(scores.chunks[0]) > rows else scores
    shared = da.from_array(loadings, chunks=-1, name=False)
    return da.blockwise(
        _with_centre, "ik", scores, "ij", shared, "lk", concatenate=True, meta=np.empty((0, 0))
    )


def _with_centre(scores: Array, loadings: Array) -> Array:
    return np.hstack([scores, np.ones((len(scores), 1))]) @ loadings


def in_fitted_form(fitted: Fitted, observations: Axis, scores: Any, loadings: Array) -> xr.DataArray:
    """A DataArray over these observations and the result's own feature dimensions."""
    return on_axes(expand(fitted, scores, loadings), observations, fitted.features, fitted.layout.name)


def in_own_form(new: NewData, scores: Any, loadings: Array) -> Any:
    """The same kind of object as the new data, in its own order, less the features that the fit lacks."""
    found = np.flatnonzero(new.positions >= 0)
    order = found[np.argsort(new.positions[found])]
    values, positions = expand(new.fitted, scores, loadings, order), new.positions[order]
    data, source, features = new.data, new.table.source, new.table.layout.features
    if isinstance(source, xr.Dataset):
        return _as_dataset(new, source, values, positions)
    if isinstance(data, xr.Dataset):
        return (
            _as_array(new, data[source.name], features, values, positions)
            .to_dataset()
            .assign_attrs(data.attrs)
        )
    if isinstance(data, xr.DataArray):
        return _as_array(new, data, features, values, positions)
    if isinstance(data, pd.DataFrame) and source.dims[1] in features.dims and not is_lazy(values):
        return pd.DataFrame(values, data.index, _columns(data, source, features, positions))
    part = features if len(positions) == features.size else features.subset(positions, features.dims[0])
    return on_axes(values, new.observations, part)


def _columns(data: pd.DataFrame, source: Labelled, features: Axis, positions: Array) -> pd.Index:
    if features.size == data.shape[1]:
        return data.columns[positions]
    return data.columns[source.frame.axis(features.dims).labels().isin(features.labels(positions))]


def _indexers(dims: tuple[Hashable, ...], shape: tuple[int, ...], positions: Array) -> dict[Hashable, Array]:
    """Per dimension, the entries that these flat positions cover, where that is not all of them."""
    if len(positions) == math.prod(shape):
        return {}
    return {
        dim: np.unique(index) for dim, index in zip(dims, np.unravel_index(positions, shape), strict=True)
    }


def _shaped(new: NewData, like: Any, grid: dict[Hashable, int], values: Any) -> xr.Variable:
    rows = new.observations
    variable = xr.Variable(
        (*rows.dims, *grid), values.reshape(*rows.shape, *grid.values()), like.attrs, fastpath=bool(rows.dims)
    )
    return variable if variable.dims == like.dims else variable.transpose(*like.dims)


def _as_array(
    new: NewData, data: xr.DataArray, features: Axis, values: Any, positions: Array
) -> xr.DataArray:
    indexers = _indexers(features.dims, features.shape, positions)
    grid: dict[Hashable, int] = {
        dim: len(indexers[dim]) if indexers else data.sizes[dim] for dim in features.dims
    }
    coords = data.coords.to_dataset().isel(indexers, missing_dims="ignore").coords
    return xr.DataArray(_shaped(new, data, grid, values), coords, name=data.name)


def _as_dataset(new: NewData, data: xr.Dataset, values: Any, positions: Array) -> xr.Dataset:
    start, variables, sizes = 0, {}, dict(data.sizes)
    indexers: dict[Hashable, Array] = {}
    for name, dims in new.table.fields.items():
        shape = tuple(sizes[dim] for dim in dims)
        first, last = np.searchsorted(positions, [start, start + math.prod(shape)])
        indexers |= (own := _indexers(dims, shape, positions[first:last] - start))
        grid = {dim: len(own[dim]) if own else sizes[dim] for dim in dims}
        variables[name] = _shaped(new, data.variables[name], grid, values[:, first:last])
        start += math.prod(shape)
    used = {dim for variable in variables.values() for dim in variable.dims}
    frame = data.coords.to_dataset().isel(indexers, missing_dims="ignore")
    return xr.Dataset(variables, frame.drop_dims(set(frame.dims) - used).coords, data.attrs)
