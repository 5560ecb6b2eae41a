"""Targets, covariates and weights: anything given for each observation, by name or as values."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...matrix import Array, Matrix
from ...matrix.device import to_host
from ..axis import Axis, listing
from ..reading.categories import with_categorical
from ..reading.dataframes import is_table, table_columns
from ..reading.fields import locate, unknown_names
from ..reading.frame import Labelled
from ..reading.spreadsheets import misread_numbers
from ..reading.values import as_numbers, column_array, is_real, native, plain_values, units_of
from ..table import Table, array_table
from .alignment import aligned
from .units import as_recorded, joined, with_units


def observation_values(table: Table, spec: Any, argument: str) -> pd.DataFrame:
    """One row for each of the table's observations, in flat order, with dtypes and gaps as they were given.

    `spec` is a name, a list of names, a labelled object or a plain array.
    """
    return as_recorded(_values_of(table, spec, argument), table.wanted_units.get(argument, {}), argument)


def _values_of(table: Table, spec: Any, argument: str) -> pd.DataFrame:
    observations = table.layout.observations
    if isinstance(spec, str | int) and not isinstance(spec, bool):
        return _named(table, spec, argument)
    are_text = isinstance(spec, list | tuple) and spec and all(isinstance(name, str) for name in spec)
    # As many strings as observations are class labels, unless they are all names.
    if are_text and (len(spec) != observations.size or known_names(table).issuperset(spec)):
        return joined([_named(table, name, argument) for name in spec])
    check_not_along(spec, table.layout.features, observations, argument)
    return aligned(spec, observations, argument)


def check_not_along(spec: Any, wrong: Axis, right: Axis, argument: str) -> None:
    """A dimension may go by another name, but not by that of the data's other side."""
    dims = spec.dims if isinstance(spec, xr.DataArray) else ()
    if set(dims[:1]) & set(wrong.dims) and not set(dims) & set(right.dims):
        raise ValueError(
            f"{argument} must lie along {listing(right.dims)}, but has the dimension {dims[0]!r}."
        )


def target_units(table: Table, spec: Any) -> str | None:
    """The units of a target, where it has them."""
    if isinstance(spec, str):
        spec = _variables(table.source if table.beside is None else table.beside).get(spec)
    if isinstance(spec, xr.Variable | xr.DataArray):
        return units_of(spec.data, spec.attrs)
    return units_of(spec, {})


def _variables(source: xr.Dataset | Labelled) -> Any:
    return source.variables if isinstance(source, xr.Dataset) else source.frame.coords


def column_labels(source: xr.Dataset | Labelled, observation_dims: Sequence[Hashable]) -> pd.Index:
    """The labels by which a matrix's columns can be named."""
    dims = (
        [] if isinstance(source, xr.Dataset) else [dim for dim in source.dims if dim not in observation_dims]
    )
    if isinstance(source, xr.Dataset) or len(dims) != 1:
        return pd.Index([])
    axis = source.frame.axis(dims)
    return axis.labels().to_flat_index() if axis.key_names(axis.dims[0]) else pd.Index([])


def known_names(table: Table) -> set[Hashable]:
    beside = () if table.beside is None else table.beside.variables
    return {*_variables(table.source), *beside, *column_labels(table.source, table.layout.observations.dims)}


def _named(table: Table, name: Hashable, argument: str) -> pd.DataFrame:
    source = table.beside if table.beside is not None and name in table.beside.variables else table.source
    return named_values(source, table.layout.observations, [name], argument)[0]


def named_values(
    source: xr.Dataset | Labelled, observations: Axis, names: Sequence[Hashable], argument: str
) -> list[pd.DataFrame]:
    """The values of each name. The names are all variables or coordinates, or all columns of the matrix."""
    variables = _variables(source)
    if all(name in variables for name in names):
        return [_variable_values(variables, observations, name, argument) for name in names]
    labels = column_labels(source, observations.dims)
    if (unknown := [name for name in names if name not in labels]) or isinstance(source, xr.Dataset):
        raise unknown_names(argument, unknown, [*variables, *labels])
    positions = locate(list(names), labels, argument)
    if is_table(source.values) and source.dims[0] in observations.dims:
        values = table_columns(source.values, positions)
    else:
        others = [dim for dim in source.dims if dim not in observations.dims]
        store = array_table(source, observations.dims, others, positions, strict=True).store
        values = pd.DataFrame(Matrix(store).to_dense(), columns=pd.Index(names, tupleize_cols=False))
    return [values.iloc[:, [position]] for position in range(len(names))]


def _variable_values(variables: Any, observations: Axis, name: Hashable, argument: str) -> pd.DataFrame:
    variable = variables[name]
    if not variable.ndim and not observations.dims:
        values = pd.DataFrame({name: native(np.atleast_1d(to_host(plain_values(variable.data))))})
        return with_units(values, variable.data, variable.attrs)
    if not set(variable.dims) & set(observations.dims):
        raise ValueError(f"{argument} names {name!r}, which does not lie along {listing(observations.dims)}.")
    if variable.dims == observations.dims and isinstance(variable.data, np.ndarray):
        # The usual case, in which there is nothing to line up.
        values = pd.DataFrame({name: with_categorical(native(variable.data.reshape(-1)), variable.attrs)})
        return with_units(values, variable.data, variable.attrs)
    others = {
        dim: variables[dim] for dim in variable.dims if dim in variables and dim not in observations.dims
    }
    # Without the observations' labels, so that duplicates among them do no harm.
    return aligned(
        xr.DataArray(variable.to_base_variable(), coords=others, name=name), observations, argument
    )


def numeric_values(values: pd.DataFrame, axis: Axis, argument: str) -> Array:
    """Aligned values as floats, with NaN for gaps. Text and infinities are errors."""
    if all(map(is_real, set(values.dtypes))):
        result = np.array(values.to_numpy(dtype=np.float64), order="C")
    else:
        result = np.stack([_numbers(column, argument) for _, column in values.items()], axis=1).astype(
            np.float64
        )
    if (infinite := np.flatnonzero(np.isinf(result).any(axis=1))).size:
        raise ValueError(
            f"{argument} is infinite at {axis.describe(infinite)}. Replace those values, with NaN if they are missing."
        )
    return result


def _numbers(column: pd.Series, argument: str) -> Array:
    if (numbers := as_numbers(column_array(column), column.name)) is None:
        cause = misread_numbers(column) or f"has dtype {column.dtype}"
        raise TypeError(f"{argument} must be numeric, but {column.name!r} {cause}. Convert it to numbers.")
    return numbers


def gaps_in(values: pd.DataFrame, argument: str) -> dict[str, Array]:
    """The observations with a gap, for `prepare`'s `targets`: under a name that says which columns have one."""
    gaps = values.isna().to_numpy()
    names = [name for name in values.columns[gaps.any(axis=0)] if name != argument]
    return {f"{listing(names)} in {argument}" if names else argument: gaps.any(axis=1)}
