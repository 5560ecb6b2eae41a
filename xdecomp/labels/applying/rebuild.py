"""From scores and loadings back to data."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...matrix import Array
from ...matrix.opening import is_lazy, reshaped
from ...runtime import blas_threads, memory_budget
from ..axis import Axis
from ..reading.dataframes import is_table, like_table
from ..reading.frame import Labelled
from ..recording.layout import units_of_field
from .fitted import Fitted
from .new_data import NewData, on_axes

_LAZY_CHUNK_BYTES = 2**26


def expand(
    fitted: Fitted,
    scores: Any,
    loadings: Array,
    order: Array | slice = slice(None),
    covariates: Array | None = None,
) -> Any:
    """``scores @ loadings`` in the data's units, for the flat features in `order`; NaN where that is -1.

    It is lazy if the scores are, and where it would not fit the memory budget, as with sparse data. The
    effects of `covariates`, which an adjusted fit needs, are added back.
    """
    center, *slopes = fitted.baseline()
    loadings = np.vstack([fitted.in_data_units(loadings), *slopes, center])[:, order]
    if covariates is not None:
        scores = np.concatenate([scores, covariates], axis=1)
    if not isinstance(order, slice):
        loadings[:, order < 0] = np.nan
    row_bytes = 8 * loadings.shape[1]
    if not is_lazy(scores) and len(scores) * row_bytes <= memory_budget():
        with blas_threads(scores.size * row_bytes > 2**28):
            return _with_centre(scores, loadings)
    import dask.array as da

    rows = max(int(min(_LAZY_CHUNK_BYTES, memory_budget() / 8) // row_bytes), 1)
    scores = da.asarray(scores)
    scores = scores.rechunk((rows, -1)) if max(scores.chunks[0]) > rows else scores.rechunk({1: -1})
    shared = da.from_array(loadings, chunks=-1, name=False)
    return da.blockwise(
        _with_centre, "ik", scores, "ij", shared, "lk", concatenate=True, meta=np.empty((0, 0))
    )


def _with_centre(scores: Array, loadings: Array) -> Array:
    return np.hstack([scores, np.ones((len(scores), 1))]) @ loadings


def in_fitted_form(
    fitted: Fitted, observations: Axis, scores: Any, loadings: Array, covariates: Array | None = None
) -> xr.DataArray:
    """A DataArray over these observations and the result's own feature dimensions."""
    layout, values = fitted.layout, expand(fitted, scores, loadings, covariates=covariates)
    return on_axes(values, observations, layout.features, layout.name, layout.units)


def in_own_form(new: NewData, scores: Any, loadings: Array) -> Any:
    """The same kind of object as the new data, in its own order, less the features that the fit lacks."""
    found = np.flatnonzero(new.positions >= 0)
    data, source, features = new.data, new.table.source, new.table.layout.features
    positions = _covering(new, np.sort(new.positions[found]))
    order = np.full(features.size, -1)
    order[new.positions[found]] = found
    values = expand(new.fitted, scores, loadings, order[positions], new.covariates)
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
    if is_table(table := source.values) and source.dims[1] in features.dims and not is_lazy(values):
        return like_table(
            data, pd.DataFrame(values, table.index, _columns(table, source, features, positions))
        )
    part = features if len(positions) == features.size else features.subset(positions, features.dims[0])
    return on_axes(values, new.observations, part, units=new.fitted.layout.units)


def _covering(new: NewData, positions: Array) -> Array:
    """These flat positions and, on a curvilinear grid, the others that it takes to make whole rows and columns."""
    features, source = new.table.layout.features, new.table.source
    if len(positions) == features.size:
        return positions
    shapes = [features.shape]
    if isinstance(source, xr.Dataset):
        shapes = [tuple(source.sizes[dim] for dim in dims) for dims in new.table.fields.values()]
    start, parts = 0, []
    for shape in shapes:
        first, last = np.searchsorted(positions, [start, start + math.prod(shape)])
        own = positions[first:last] - start
        if len(shape) > 1:
            own = np.ravel_multi_index(np.ix_(*map(np.unique, np.unravel_index(own, shape))), shape).ravel()
        parts.append(own + start)
        start += math.prod(shape)
    return np.concatenate(parts)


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


def _shaped(new: NewData, name: Hashable, like: Any, grid: dict[Hashable, int], values: Any) -> xr.Variable:
    rows = new.observations
    # A pint quantity holds its units itself, and was converted to the fit's.
    units = units_of_field(new.table.layout.units, name)
    attrs = like.attrs if units is None else {**like.attrs, "units": units}
    variable = xr.Variable(
        (*rows.dims, *grid), reshaped(values, (*rows.shape, *grid.values())), attrs, fastpath=bool(rows.dims)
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
    return xr.DataArray(_shaped(new, data.name, data, grid, values), coords, name=data.name)


def _as_dataset(new: NewData, data: xr.Dataset, values: Any, positions: Array) -> xr.Dataset:
    start, variables, sizes = 0, {}, dict(data.sizes)
    indexers: dict[Hashable, Array] = {}
    for name, dims in new.table.fields.items():
        shape = tuple(sizes[dim] for dim in dims)
        first, last = np.searchsorted(positions, [start, start + math.prod(shape)])
        indexers |= (own := _indexers(dims, shape, positions[first:last] - start))
        grid = {dim: len(own[dim]) if own else sizes[dim] for dim in dims}
        variables[name] = _shaped(new, name, data.variables[name], grid, values[:, first:last])
        start += math.prod(shape)
    used = {dim for variable in variables.values() for dim in variable.dims}
    frame = data.coords.to_dataset().isel(indexers, missing_dims="ignore")
    return xr.Dataset(variables, frame.drop_dims(set(frame.dims) - used).coords, data.attrs)
