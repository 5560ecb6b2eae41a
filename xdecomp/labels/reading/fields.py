"""Choosing a Dataset's fields, and labelling them as one feature axis."""

from __future__ import annotations

import difflib
import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from ...matrix import Array
from ..axis import Axis, listing
from ..lookup import lookup
from .frame import Frame
from .values import as_numbers, is_real, portable_labels

Dim: TypeAlias = str | Sequence[str] | None
Variables: TypeAlias = Iterable[Hashable] | slice | None


def observation_dims(dim: Dim, available: Sequence[Hashable]) -> tuple[Hashable, ...]:
    if dim is None:
        return tuple(available[:1])
    if not isinstance(dim, Iterable):
        raise TypeError(
            f"dim must be the name of a dimension, or several, not {dim!r}. Choose from {listing(available)}."
        )
    dims = (dim,) if isinstance(dim, str) else tuple(dim)
    if not dims or len(set(dims)) < len(dims) or not set(dims) <= set(available):
        raise ValueError(
            f"dim={dim!r} must name distinct dimensions of the data, which has {listing(available, most=20)}."
        )
    return dims


def unknown_names(argument: str, names: Sequence[Any], known: Iterable[Any]) -> ValueError:
    known = list(known)
    spellings = {str(name).casefold(): str(name) for name in known[:20_000]}
    close = [spellings[name] for name in difflib.get_close_matches(str(names[0]).casefold(), spellings, n=1)]
    hint = (
        f"Did you mean {close[0]!r}?" if close and close[0] != str(names[0]) else f"It has {listing(known)}."
    )
    return ValueError(f"{argument} names {listing(names)}, which the data does not have. {hint}")


def locate(variables: Iterable[Hashable] | slice, labels: pd.Index, argument: str = "variables") -> Array:
    """The positions of a list of labels, or of an inclusive slice of them."""
    if isinstance(variables, slice):
        ordered_numbers = labels.dtype.kind in "iufmM" and (
            labels.is_monotonic_increasing or labels.is_monotonic_decreasing
        )
        if not ordered_numbers:
            locate(
                [end for end in dict.fromkeys((variables.start, variables.stop)) if end is not None],
                labels,
                argument,
            )
        positions = np.arange(len(labels))[
            labels.slice_indexer(variables.start, variables.stop, variables.step)
        ]
        if not positions.size:
            raise ValueError(
                f"{argument}={variables} selects nothing. Give its ends in the data's own order."
            )
        return positions
    if isinstance(variables, xr.DataArray):
        variables = variables.values.ravel()
    single = isinstance(variables, str) or not isinstance(variables, Iterable)
    names = pd.Index(
        [variables] if single else list(variables), tupleize_cols=isinstance(labels, pd.MultiIndex)
    )
    if 1 < names.nlevels != labels.nlevels:
        raise unknown_names(argument, list(names), labels)
    if names.has_duplicates:
        raise ValueError(f"{argument} names {listing(names[names.duplicated()].unique())} more than once.")
    if labels.dtype.kind == "f" and names.dtype.kind == "f":
        names = names.astype(labels.dtype)
    positions, missing = (
        labels.get_indexer_non_unique(names) if labels.has_duplicates else (labels.get_indexer(names), None)
    )
    missing = np.flatnonzero(positions < 0) if missing is None else missing
    if missing.size and len(positions) == len(names) and names.nlevels == labels.nlevels:
        # Floats may differ by rounding.
        have, want = (
            [np.asarray(index.get_level_values(j)) for j in range(index.nlevels)] for index in (labels, names)
        )
        if any(level.dtype.kind == "f" for level in have):
            positions = lookup(have, want)
            missing = np.flatnonzero(positions < 0)
    if missing.size:
        raise unknown_names(argument, list(names[missing]), labels)
    if len(positions) > len(names):
        found = labels[positions]
        repeated = listing(found[found.duplicated()].unique())
        raise ValueError(
            f"{argument} names {repeated}, which is ambiguous: the data has duplicate labels. Make them unique."
        )
    return positions


def not_numeric(names: Sequence[Any], any_numbers: bool = True) -> TypeError:
    misread = " If it was read from a file, check the separator, the decimal mark and the header rows."
    return TypeError(
        f"Only numbers can be features, but {listing(names)} holds text, categories or dates. Convert it "
        f"(pandas.to_numeric, pandas.get_dummies), or leave it out of `variables`.{'' if any_numbers else misread}"
    )


def candidate_fields(
    data: xr.Dataset, dim: Dim, variables: Variables, reserved: Collection[Hashable]
) -> tuple[tuple[Hashable, ...], dict[Hashable, xr.Variable]]:
    """The observation dimensions, and the variables that may be features."""
    # `data[name]` takes time in proportion to the number of variables.
    everything = dict(data.variables)
    candidates = {name: everything[name] for name in data.data_vars}
    if variables is None:
        unwanted = {*reserved, *_bounds(everything.values())}
        candidates = {name: variable for name, variable in candidates.items() if name not in unwanted}
    else:
        names = pd.Index(list(candidates), dtype=object, tupleize_cols=False)
        candidates = {name: everything[name] for name in names[locate(variables, names)]}
    if not candidates:
        raise ValueError("The data has no variables to use as features.")
    largest = max(
        candidates.values(), key=lambda variable: (is_real(variable.dtype), math.prod(variable.shape))
    )
    return observation_dims(dim, largest.dims if dim is None else list(data.sizes)), candidates


def choose_fields(
    data: xr.Dataset, dim: Dim, variables: Variables, reserved: Collection[Hashable]
) -> tuple[tuple[Hashable, ...], dict[Hashable, xr.Variable], list[Hashable]]:
    """The observation dimensions, the numeric variables that are features, and those that hold no numbers."""
    dims, candidates = candidate_fields(data, dim, variables, reserved)
    needed = set(dims)
    fields, lacking, other = {}, [], []
    for name, variable in candidates.items():
        if not (dims and needed.issubset(variable.dims)):
            lacking.append(name)
        elif is_real(variable.dtype):
            fields[name] = variable
        elif (numbers := as_numbers(variable.data, name)) is None:
            other.append(name)
        else:
            fields[name] = xr.Variable(variable.dims, numbers, variable.attrs)
    if variables is not None and other:
        raise not_numeric(other)
    if lacking and (variables is not None or not (fields or other)):
        raise ValueError(
            f"{listing(lacking)} cannot be features: they lack the observation dimension {listing(dims)}. Check `dim`."
        )
    if not fields:
        raise not_numeric(other, any_numbers=False)
    return dims, fields, other


def _bounds(variables: Iterable[xr.Variable]) -> set[Any]:
    described = (variable.attrs for variable in variables if variable.attrs)
    return {
        attrs[key]
        for attrs in described
        for key in ("bounds", "climatology")
        if isinstance(attrs.get(key), str)
    }


def feature_axis(
    frame: Frame, fields: Mapping[Hashable, Sequence[Hashable]], form: str | None = None
) -> tuple[Axis, str]:
    """The axis over fields with these feature dims, and its form: "field", "stacked" or "flat"."""
    grids = set(map(tuple, fields.values()))
    grid = next(iter(grids))
    if len(grids) > 1:
        form = "flat"
    form = form or ("field" if grid and len(fields) == 1 else "stacked")
    if form == "field":
        return frame.axis(grid), form
    if any("variable" in dims for dims in grids):
        raise ValueError(
            "The dimension 'variable' clashes with the one that names the fields. Rename it first."
        )
    names = portable_labels(pd.Index(list(fields), tupleize_cols=False))
    if form == "flat":
        return _flat_axis(names, [frame.axis(dims) for dims in fields.values()]), form
    axis = frame.axis(grid)
    coords = {**axis.coords, "variable": xr.Variable("variable", names, fastpath=True)}
    return Axis(("variable", *axis.dims), (len(names), *axis.shape), coords, axis.levels), form


def _flat_axis(names: Array, axes: Sequence[Axis]) -> Axis:
    """Each feature is described by its field and its coordinates; those of other fields are blank."""
    sizes = [axis.size for axis in axes]
    points = [axis.subset(np.arange(axis.size), "feature") if axis.dims else axis for axis in axes]
    coords = {"variable": xr.Variable("feature", np.repeat(names, sizes))}
    for name, example in {name: coord for point in points for name, coord in point.coords.items()}.items():
        kind: Any
        if example.dtype.kind == "O" and not all(name in point.coords for point in points):
            blank, kind = np.array("", dtype=object), np.frompyfunc(str, 1, 1)
        else:
            blank, kind = np.array("NaT" if example.dtype.kind in "mM" else np.nan), np.asarray
            blank = blank.astype(example.dtype if example.dtype.kind in "mMf" else float)
        parts = [
            kind(point.coords[name].values) if name in point.coords else np.full(size, blank)
            for point, size in zip(points, sizes, strict=True)
        ]
        coords[name] = xr.Variable("feature", np.concatenate(parts), example.attrs)
    keys = ["variable", *dict.fromkeys(name for point in points for name in point.key_names("feature"))]
    return Axis(("feature",), (sum(sizes),), coords, {"feature": keys})
