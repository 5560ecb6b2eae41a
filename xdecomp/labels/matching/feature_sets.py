"""Arguments that speak of features: sets of them, their groups, and a number for each."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...arguments import plain
from ...matrix import Array
from ...matrix.device import on_device, to_host
from ..axis import Axis, is_blank, listing
from ..conventions import geographic_kind
from ..reading.dataframes import UNLABELLED, as_pandas
from ..reading.dummy_coding import SOURCE
from ..reading.fields import locate, unknown_names
from ..reading.values import label_text
from ..table import Table
from .alignment import aligned
from .auxiliary import most_telling
from .targets import check_not_along, numeric_values


def feature_positions(features: Axis, argument: str, spec: Any) -> Array:
    """The flat positions of features given by label, as (lat, lon) tuples, by their field, or by a mask."""
    if spec is None:
        return np.empty(0, np.intp)
    if isinstance(spec, xr.Dataset):
        return _masks_by_field(features, argument, spec)
    if isinstance(spec, list) and spec and all(isinstance(entry, bool | np.bool_) for entry in spec):
        spec = np.array(spec)
    spec = _on_host(as_pandas(spec))
    if getattr(getattr(spec, "dtype", None), "kind", None) == "b":
        # A mask on one field's grid says nothing of the other fields.
        dims = [dim for dim in getattr(spec, "dims", ()) if features.is_flat and dim in features.coords]
        blank = np.any([np.zeros(features.size), *(is_blank(features.coords[dim]) for dim in dims)], axis=0)
        values = aligned(_for_dummies(features, spec), features, argument, np.flatnonzero(~blank)).iloc[:, 0]
        return np.flatnonzero(values.astype("boolean").to_numpy(dtype=bool, na_value=False))
    if isinstance(spec := plain(spec), Sized) and not isinstance(spec, str) and not len(spec):
        return np.empty(0, np.intp)
    labels = features.labels()
    if isinstance(spec, slice):
        return np.unique(locate(spec, labels, argument))
    is_point = isinstance(spec, tuple) and labels.nlevels > 1 and not isinstance(spec[0], tuple)
    is_single = is_point or isinstance(spec, str) or not isinstance(spec, Iterable)
    names = [spec] if is_single else list(spec.values.ravel() if isinstance(spec, xr.DataArray) else spec)
    if SOURCE in features.coords and labels.nlevels == 1:
        # Beside dummies, columns that were numbered are named by text.
        names = [label_text(name) for name in names]
    found = [np.empty(0, np.intp)]
    for owners in _other_names(features):
        if known := set(owners.intersection([name for name in names if isinstance(name, str)])):
            found.append(np.flatnonzero(owners.isin(known)))
            names = [name for name in names if not (isinstance(name, str) and name in known)]
    return np.unique(np.concatenate([*found, *([locate(names, labels, argument)] if names else [])]))


def feature_names(spec: Any) -> list[str]:
    """The names that `spec` lists, or none if it gives features in another way."""
    names = (
        [spec]
        if isinstance(spec, str)
        else list(spec)
        if isinstance(spec, list | tuple | set | pd.Index)
        else []
    )
    return names if all(isinstance(name, str) for name in names) else []


def excluded_positions(table: Table, spec: Any) -> Array:
    """`exclude` may also name columns that are no features in any case."""
    if table.omitted and (names := feature_names(spec)):
        spec = [name for name in names if name not in table.omitted]
    return feature_positions(table.layout.features, "exclude", spec)


def _on_host(spec: Any) -> Any:
    if isinstance(spec, xr.DataArray) and on_device(spec.data):
        return spec.copy(data=to_host(spec.data))
    return to_host(spec)


def _for_dummies(features: Axis, spec: Any) -> Any:
    """What is given for each column of a table, with a dummy-coded column's entry repeated for its dummies."""
    if SOURCE not in features.coords or len(features.dims) > 1 or features.is_flat or np.ndim(spec) != 1:
        return spec
    sources, labels = pd.Index(features.flat_coord(SOURCE)), features.labels()
    if isinstance(spec, xr.DataArray) and spec.dims[0] in spec.indexes:
        spec = spec.to_series()
    if not isinstance(spec, pd.Series) or spec.index.name is UNLABELLED:
        codes, columns = pd.factorize(sources)
        return np.asarray(spec)[codes] if len(spec) == len(columns) else spec
    spec = spec.rename(index=label_text).astype(object)
    lacking = (labels != sources) & ~labels.isin(spec.index)
    # A categorical column may have no entry, as when only the numbers are grouped.
    return pd.concat([spec, spec.reindex(sources[lacking]).set_axis(labels[lacking])])


def _other_names(features: Axis) -> Iterator[pd.Index]:
    """Names that stand for features: a dummy-coded column's, a field's, and those along an unlabelled dimension."""
    (dim, *others), names = features.dims, [SOURCE]
    if others or features.is_flat:
        names.append("variable")
    elif not features.is_labelled(dim):
        names += [
            name
            for name in most_telling(features, features.along(dim))
            if features.coords[name].dtype == object
        ]
    return (pd.Index(features.flat_coord(name)) for name in names if name in features.coords)


def _masks_by_field(features: Axis, argument: str, masks: xr.Dataset) -> Array:
    """A field that has no mask is not marked."""
    if "variable" not in features.coords:
        if len(masks) != 1:
            raise ValueError(f"{argument} must be one mask, as the data is one field, not {listing(masks)}.")
        return feature_positions(features, argument, next(iter(masks.values())))
    owners = pd.Index(features.flat_coord("variable"))
    if unknown := [name for name in masks if name not in owners]:
        raise unknown_names(argument, unknown, owners.unique())
    if other := [name for name in masks if masks.variables[name].dtype != bool]:
        raise TypeError(f"{argument} must hold boolean masks, but {listing(other)} does not.")
    marked = owners.isin([name for name in masks if not masks.variables[name].ndim and masks.variables[name]])
    for name in (name for name in masks if masks.variables[name].ndim):
        own = np.flatnonzero(owners == name)
        marked[own[feature_positions(features.subset(own, "feature"), argument, masks[name])]] = True
    return np.flatnonzero(marked)


def feature_column(table: Table, argument: str, spec: Any) -> pd.Series:
    """One value for each flat feature.

    `spec` is a coordinate's name, a labelled or plain array, or a Dataset or dict with an entry for each
    column or field. An entry for a field is a number, or an array on that field's grid.
    """
    features, beside = table.layout.features, table.beside
    if isinstance(spec, str) and spec in features.coords and not features.is_flat:
        spec = xr.DataArray(features.coords[spec].to_base_variable())
    elif isinstance(spec, str) and beside is not None and spec in beside.variables:
        spec = beside[spec]
    elif isinstance(spec, str):
        if spec not in features.coords:
            raise unknown_names(argument, [spec], features.coords)
        spec = features.coords[spec].values
    if isinstance(spec, xr.Dataset):
        spec = {name: spec[name] if spec.variables[name].ndim else spec.variables[name] for name in spec}
    if isinstance(spec, dict):
        fields = [table.layout.name] if table.layout.name in spec else list(table.fields)
        on_grids = table.layout.name in spec or any(table.fields.values())
        if on_grids and any(name in spec for name in fields):
            return _by_field(features, fields, argument, spec)
        spec = pd.Series({name: _number(value) for name, value in spec.items()})
    check_not_along(spec, table.layout.observations, features, argument)
    return _one_each(features, argument, _for_dummies(features, as_pandas(spec))).infer_objects()


def _number(value: Any) -> Any:
    return value.values[()] if isinstance(value, xr.Variable | xr.DataArray) else value


def _one_each(features: Axis, argument: str, spec: Any) -> pd.Series:
    if isinstance(spec, xr.DataArray) and (len(features.dims) > 1 or features.is_flat or spec.ndim > 1):
        known = (*features.dims, *(features.key_names("feature") if features.is_flat else ()))
        if extra := [dim for dim in spec.dims if dim not in known]:
            raise ValueError(
                f"{argument} has the dimension {extra[0]!r}, but the features' are {listing(known)}."
            )
        if features.is_flat and "feature" not in spec.dims:
            _check_covers_fields(features, argument, spec)
    values = aligned(spec, features, argument)
    if values.shape[1] != 1:
        raise ValueError(f"{argument} must hold one value for each feature, not {values.shape[1]}.")
    return values.iloc[:, 0]


def _check_covers_fields(features: Axis, argument: str, spec: xr.DataArray) -> None:
    blank = np.any([is_blank(features.coords[str(dim)]) for dim in spec.dims], axis=0)
    if np.any(blank):
        missed = pd.unique(features.coords["variable"].values[blank])
        raise ValueError(
            f"{argument} lies along {listing(spec.dims)}, so it says nothing of the fields {listing(missed)}. "
            "Pass a Dataset or a dict, with a number or an array for each field."
        )


def _by_field(features: Axis, fields: Sequence[Any], argument: str, spec: Mapping[Any, Any]) -> pd.Series:
    if lacking := [name for name in fields if name not in spec]:
        raise ValueError(
            f"{argument} lacks the fields {listing(lacking)}. Give each field a number or an array."
        )
    owners = pd.factorize(features.flat_coord("variable"))[0] if len(fields) > 1 else np.zeros(features.size)
    parts = []
    for number, name in enumerate(fields):
        positions, own = np.flatnonzero(owners == number), spec[name]
        if np.ndim(own):
            if not isinstance(own, xr.DataArray) and len(fields) > 1:
                raise TypeError(f"{argument} for the field {name!r} must be a number or a DataArray.")
            axis = features.subset(positions, "feature") if len(fields) > 1 else features
            parts.append(_one_each(axis, argument, own))
        else:
            parts.append(pd.Series(_number(own), range(len(positions))))
    return pd.concat(parts, ignore_index=True)


def feature_values(table: Table, spec: Any) -> Array:
    """`feature_weights`, with one number for each flat feature."""
    features = table.layout.features
    column = feature_column(table, "feature_weights", spec).to_frame()
    weights = numeric_values(column, features, "feature_weights")[:, 0]
    if np.isnan(weights).any():
        # In single precision the cosine of 90° is just below 0, so the usual weight by area is NaN at a pole.
        for name, coord in features.coords.items():
            if geographic_kind(name, coord) == "latitude":
                weights[np.isnan(weights) & (np.abs(features.flat_coord(name)) == 90)] = 0
    return weights


def feature_group_codes(table: Table, spec: Any) -> tuple[Array, pd.Index]:
    """`feature_groups` as a code for each flat feature, which is -1 where it has no group; and the groups' labels."""
    groups = feature_column(table, "feature_groups", spec)
    # A text coordinate holds its gaps as empty text.
    codes, labels = pd.factorize(groups.mask(groups.isin([""])))
    return codes, pd.Index(labels)
