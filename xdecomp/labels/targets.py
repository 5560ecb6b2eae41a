"""Targets, covariates and weights: anything given per observation, or per feature, and matched by label."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..matrix import Array, Matrix
from ..matrix.blocks import densify, is_sparse
from ..runtime import warn
from .axis import Axis, listing
from .fields import locate, unknown_names
from .frame import Labelled, frame_of, frame_of_indexes
from .matching import match
from .table import Table, array_table
from .values import as_numbers, column_array


def names_in(*specs: Any) -> list[Hashable]:
    """The names that these arguments give, for `open_table` to reserve. Labelled objects give their own."""
    names: list[Hashable] = []
    for spec in specs:
        if isinstance(spec, str | int):
            names.append(spec)
        elif isinstance(spec, xr.DataArray | pd.Series):
            names += [spec.name] if isinstance(spec.name, str) else []
        elif isinstance(spec, xr.Dataset | pd.DataFrame):
            names += [name for name in spec if isinstance(name, str)]
        elif isinstance(spec, list | tuple) and all(isinstance(name, str) for name in spec):
            names += spec
    return names


def observation_values(table: Table, spec: Any, argument: str) -> pd.DataFrame:
    """One row for each of the table's observations, in flat order, with dtypes and gaps as they were given.

    `spec` is a name, a list of names, a labelled object or a plain array.
    """
    observations = table.layout.observations
    if isinstance(spec, str | int) and not isinstance(spec, bool):
        return _named(table, spec, argument)
    are_text = isinstance(spec, list | tuple) and spec and all(isinstance(name, str) for name in spec)
    # As many strings as observations are class labels, unless they are all names.
    if are_text and (len(spec) != observations.size or _names(table).issuperset(spec)):
        return pd.concat([observation_values(table, name, argument) for name in spec], axis=1)
    values = aligned(spec, observations, argument)
    if isinstance(spec, xr.Dataset | pd.DataFrame):
        _warn_of_namesakes(table, values, argument)
    return values


def _warn_of_namesakes(table: Table, values: pd.DataFrame, argument: str) -> None:
    """Two tables may share column names, as two assays share genes, without holding the same thing."""
    shared = [name for name in values.columns.unique() if name in table.reserved]
    known = _names(table) if shared else set()
    others = [
        name for name in shared if name in known and _differ(_named(table, name, argument), values[[name]])
    ]
    if others:
        warn(
            f"{listing(others)} are left out of the features because {argument} has columns of those names, "
            f"although their values differ. To keep them, rename those in {argument}, or list them in `variables`."
        )


def _differ(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    return not first.astype(object).equals(second.astype(object))


def aligned(spec: Any, axis: Axis, argument: str) -> pd.DataFrame:
    """A labelled object or a plain array, with one row for each flat position of `axis`."""
    if isinstance(spec, xr.Dataset):
        if not spec.data_vars:
            raise ValueError(f"{argument} is a Dataset with no variables.")
        return pd.concat([aligned(array, axis, argument) for array in spec.data_vars.values()], axis=1)
    if isinstance(spec, xr.DataArray):
        source, values = _from_dataarray(spec, axis, argument)
    elif isinstance(spec, pd.Series | pd.DataFrame):
        values = (
            spec.to_frame(argument if spec.name is None else spec.name)
            if isinstance(spec, pd.Series)
            else spec
        )
        source = _onto(spec.index, axis)
    else:
        return _from_plain(spec, axis, argument)
    return values.iloc[match(source, axis, argument, one_to_one=False)].reset_index(drop=True)


def _onto(index: pd.Index, axis: Axis) -> Axis:
    """A pandas index as an axis, whatever it is called."""
    frame = frame_of_indexes(index.rename(axis.dims[0]) if index.nlevels == 1 else index)
    source = frame.axis(list(frame.sizes))
    if len(axis.dims) == 1:
        return source.renamed(axis.dims[0])
    if index.nlevels == 1 and index.name in axis.dims:
        return source.renamed(str(index.name))
    return source.renamed("point")


def _from_dataarray(spec: xr.DataArray, axis: Axis, argument: str) -> tuple[Axis, pd.DataFrame]:
    frame = frame_of(spec)
    shared: list[Hashable] = [dim for dim in spec.dims if dim in axis.dims]
    if not shared and (len(axis.dims) > 1 or not spec.ndim):
        raise ValueError(
            f"{argument} must lie along {listing(axis.dims)}, but its dimensions are {listing(spec.dims) or 'none'}."
        )
    along = shared or list(spec.dims[:1])
    others = [dim for dim in spec.dims if dim not in along]
    source = frame.axis(along) if shared else frame.axis(along).renamed(axis.dims[0])
    values = spec.variable.transpose(*along, *others).compute().data
    if is_sparse(values):
        values = values.todense() if hasattr(values, "fill_value") else densify(values)
    if not others:
        flat = values.reshape(-1) if isinstance(values, np.ndarray) else values
        return source, pd.DataFrame({argument if spec.name is None else spec.name: flat})
    return source, pd.DataFrame(values.reshape(source.size, -1), columns=frame.axis(others).labels())


def _from_plain(spec: Any, axis: Axis, argument: str) -> pd.DataFrame:
    if isinstance(spec, pd.Index | pd.api.extensions.ExtensionArray) and len(spec) == axis.size:
        return pd.DataFrame({argument: pd.Series(spec).array})
    values = np.asarray(densify(spec))
    if values.shape[: len(axis.shape)] == axis.shape:
        values = values.reshape(axis.size, *values.shape[len(axis.shape) :])
    if values.ndim not in (1, 2) or len(values) != axis.size:
        raise ValueError(
            f"{argument} has shape {values.shape}, but a plain array is matched by position and needs "
            f"{axis.size:,} entries, one for each along {listing(axis.dims)}."
        )
    return pd.DataFrame({argument: values}) if values.ndim == 1 else pd.DataFrame(values)


def _feature_dims(table: Table) -> list[Hashable]:
    assert isinstance(table.source, Labelled)
    return [dim for dim in table.source.dims if dim not in table.layout.observations.dims]


def _feature_labels(table: Table) -> pd.Index:
    if (
        isinstance(table.source, xr.Dataset)
        or len(dims := _feature_dims(table)) > 1
        or dims[0] not in table.source.frame.coords
    ):
        return pd.Index([])
    return table.source.frame.axis(dims).labels()


def _names(table: Table) -> set[Hashable]:
    source = table.source
    return {
        *(source.variables if isinstance(source, xr.Dataset) else source.frame.coords),
        *_feature_labels(table),
    }


def _named(table: Table, name: Hashable, argument: str) -> pd.DataFrame:
    source, observations = table.source, table.layout.observations
    variables = source.variables if isinstance(source, xr.Dataset) else source.frame.coords
    if name in variables:
        variable = variables[name]
        if not set(variable.dims) & set(observations.dims):
            raise ValueError(
                f"{argument} names {name!r}, which does not lie along {listing(observations.dims)}."
            )
        if variable.dims == observations.dims and isinstance(variable.data, np.ndarray):
            # The usual case, in which there is nothing to line up.
            return pd.DataFrame({name: variable.data.reshape(-1)})
        others = {
            dim: variables[dim] for dim in variable.dims if dim in variables and dim not in observations.dims
        }
        # Without the observations' labels, so that duplicates among them do no harm.
        return aligned(
            xr.DataArray(variable.to_base_variable(), coords=others, name=name), observations, argument
        )
    labels = _feature_labels(table)
    if name not in labels or isinstance(source, xr.Dataset):
        raise unknown_names(argument, [name], [*variables, *labels])
    position = locate([name], labels, argument)
    if isinstance(source.values, pd.DataFrame) and source.dims[0] in observations.dims:
        return source.values.iloc[:, position].reset_index(drop=True)
    column = array_table(source, observations.dims, _feature_dims(table), position, strict=True)
    return pd.DataFrame({name: Matrix(column.store).to_dense()[:, 0]})


def numeric_values(values: pd.DataFrame, axis: Axis, argument: str) -> Array:
    """Aligned values as floats, with NaN for gaps. Text and infinities are errors."""
    columns = []
    for name, column in values.items():
        numbers = as_numbers(column_array(column), name)
        if numbers is None:
            raise TypeError(
                f"{argument} must be numeric, but {name!r} has dtype {column.dtype}. Convert it to numbers."
            )
        columns.append(numbers)
    result = np.stack(columns, axis=1).astype(np.float64)
    if (infinite := np.flatnonzero(np.isinf(result).any(axis=1))).size:
        raise ValueError(
            f"{argument} is infinite at {axis.describe(infinite)}. Replace those values, with NaN if they are missing."
        )
    return result


def feature_values(table: Table, spec: Any) -> Array:
    """`feature_weights`, with one value for each flat feature."""
    features, source = table.layout.features, table.source
    if isinstance(spec, str):
        if spec not in (known := source.variables if isinstance(source, xr.Dataset) else features.coords):
            raise unknown_names("feature_weights", [spec], known)
        spec = source[spec] if isinstance(source, xr.Dataset) else xr.DataArray(known[spec])
    if isinstance(spec, xr.DataArray) and features.is_flat and "feature" not in spec.dims:
        return _flat_weights(spec, features)
    if isinstance(spec, xr.DataArray) and (extra := [dim for dim in spec.dims if dim not in features.dims]):
        raise ValueError(
            f"feature_weights has the dimension {extra[0]!r}, but the features' are {features.dims}."
        )
    weights = numeric_values(aligned(spec, features, "feature_weights"), features, "feature_weights")
    if weights.shape[1] != 1:
        raise ValueError(f"feature_weights must hold one value for each feature, not {weights.shape[1]}.")
    return weights[:, 0]


def _flat_weights(spec: xr.DataArray, features: Axis) -> Array:
    """Fields of different shapes: a weight applies to those that have all its dimensions."""
    keys = features.flat_keys()
    if extra := [dim for dim in spec.dims if dim not in keys]:
        raise ValueError(f"feature_weights has the dimension {extra[0]!r}, which no field has.")
    described = [
        ~xr.Variable("feature", keys[str(dim)]).isnull().values & (keys[str(dim)].astype(object) != "")
        for dim in spec.dims
    ]
    applies, weights = np.logical_and.reduce(described), np.ones(features.size)
    try:
        weights[applies] = spec.sel(
            {dim: xr.Variable("feature", keys[str(dim)][applies]) for dim in spec.dims}
        )
    except KeyError as error:
        raise ValueError(f"feature_weights lacks some labels of the features: {error}") from None
    return weights
