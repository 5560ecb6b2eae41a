"""One side of the matrix: the dimensions that were flattened into it, and their labels."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..matrix import Array

_LISTED = 5
# Marks the coordinate that a selection from an unlabelled dimension gets.
POSITION_ATTRS = {"xdecomp_labels": "positions"}


def is_positions(coord: xr.Variable) -> bool:
    return coord.attrs.get("xdecomp_labels") == "positions"


def is_blank(coord: xr.Variable) -> Array:
    """In a list of points, those of the fields that lack this coordinate."""
    return pd.isna(coord.values) | (coord.values == "" if coord.dtype.kind == "O" else False)


def listing(labels: Iterable[Any], total: int | None = None, most: int = _LISTED) -> str:
    """The first few labels, for a message."""
    labels = list(labels)
    shown = ", ".join(repr(str(label)) if isinstance(label, str) else str(label) for label in labels[:most])
    hidden = (len(labels) if total is None else total) - most
    return f"{shown} and {hidden:,} more" if hidden > 0 else shown


@dataclass(frozen=True, eq=False)
class Axis:
    """Observations or features, flattened in C order.

    `levels` names the coordinates that together label a dimension, where its own coordinate does not,
    as with a MultiIndex. `kept` holds the flat positions that are in the matrix (None for all of them).
    `absent` marks what was missing, and comes back as NaN. The rest, such as constants, is idle.
    `numbered` says that the labels are pandas' default row numbers, which the user never chose.
    """

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    coords: Mapping[str, xr.Variable]
    levels: Mapping[str, Sequence[str]]
    kept: Array | None = None
    absent: Array | None = None
    numbered: bool = False

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.dims, self.shape, strict=True))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_flat(self) -> bool:
        """Whether this is a list of the points of several fields."""
        return self.dims == ("feature",) and "variable" in self.levels.get("feature", ())

    @property
    def n_present(self) -> int:
        return self.size - (0 if self.absent is None else int(self.absent.sum()))

    @property
    def positions(self) -> Array:
        """The flat position of each line of the matrix."""
        return np.arange(self.size) if self.kept is None else self.kept

    def keeping(self, kept: Array, absent: Array) -> Axis:
        return replace(
            self, kept=None if kept.all() else np.flatnonzero(kept), absent=absent if absent.any() else None
        )

    def renamed(self, dim: str) -> Axis:
        """A one-dimensional axis under another name. Its labels also stay under their old one."""
        (old,) = self.dims
        if old == dim:
            return self
        coords = {
            name: xr.Variable(dim, coord.values, coord.attrs)
            for name, coord in self.coords.items()
            if coord.ndim and (name != dim or name in self.levels.get(old, ()))
        }
        coords |= {dim: coords[old]} if old in coords else {}
        return replace(
            self, dims=(dim,), coords=coords, levels={dim: self.levels[old]} if old in self.levels else {}
        )

    def key_names(self, dim: str) -> Sequence[str]:
        return self.levels.get(dim) or ((dim,) if dim in self.coords else ())

    def is_labelled(self, dim: str) -> bool:
        """Whether a dimension has labels, other than the positions that a selection remembers."""
        return any(not is_positions(self.coords[name]) for name in self.key_names(dim))

    def along(self, dim: str) -> list[str]:
        """The coordinates of this dimension alone, less positions."""
        return [
            name for name, coord in self.coords.items() if coord.dims == (dim,) and not is_positions(coord)
        ]

    def flat_coord(self, name: str) -> Array:
        """A coordinate's value at each flat position."""
        return self.coords[name].set_dims(self.sizes).values.ravel()

    def keys(self, dim: str) -> list[Array]:
        """The arrays that label a dimension: none, one, or one for each level."""
        return [self.coords[name].values for name in self.key_names(dim)]

    def checksums(self) -> dict[str, list[int]]:
        """For each labelled dimension, its length and a checksum of its labels in their order."""
        return {
            dim: [size, zlib.crc32(b"".join(map(label_bytes, self.keys(dim))))]
            for dim, size in zip(self.dims, self.shape, strict=True)
            if self.key_names(dim)
        }

    def flat_keys(self, positions: Array | None = None) -> dict[str, Array]:
        """The labels at flat positions, by coordinate. A dimension without any is labelled by position."""
        flat = np.arange(self.size) if positions is None else positions
        keys: dict[str, Array] = {}
        for dim, index in zip(
            self.dims, np.unravel_index(flat, self.shape) if self.dims else (), strict=True
        ):
            keys |= {name: self.coords[name].values[index] for name in self.key_names(dim)} or {dim: index}
        return keys

    def labels(self, positions: Array | None = None) -> pd.Index:
        """An index of the labels at flat positions."""
        keys = self.flat_keys(positions)
        if len(keys) > 1:
            return pd.MultiIndex.from_arrays(list(keys.values()), names=list(keys))
        name, values = keys.popitem() if keys else (None, [0])
        return pd.Index(values, name=name)

    def describe(self, positions: Array) -> str:
        first = self.labels(positions[:_LISTED])
        if isinstance(first, pd.MultiIndex):
            return listing((_Point(first.names, point) for point in first), len(positions))
        return listing(first, len(positions))

    def wrap(self, values: Array, *others: str, idle: Any = 0, first: bool = False) -> xr.Variable:
        """Values for the matrix's lines, on their last axis, as a variable over `others` and these dims.

        With `first`, this axis comes before the others instead, in `values` and in the variable.
        """
        if self.kept is not None:
            lines = values if first else np.moveaxis(values, -1, 0)
            full = np.full((self.size, *lines.shape[1:]), idle, dtype=values.dtype)
            if self.absent is not None and values.dtype.kind == "f":
                full[self.absent] = np.nan
            full[self.kept] = lines
            values = full if first else np.moveaxis(full, 0, -1)
        if first:
            return xr.Variable(
                (*self.dims, *others), values.reshape(*self.shape, *values.shape[1:]), fastpath=True
            )
        return xr.Variable(
            (*others, *self.dims), values.reshape(*values.shape[:-1], *self.shape), fastpath=True
        )

    def flatten(self, variable: xr.DataArray | xr.Variable) -> Array:
        """A variable's values with these dims flattened into the last axis."""
        values = variable.transpose(..., *self.dims).values
        return values.reshape(*values.shape[: values.ndim - len(self.dims)], self.size)

    def subset(self, positions: Array, dim: str) -> Axis:
        """Flat positions as an axis of one dimension, `dim`, with every coordinate taken point by point."""
        index = dict(zip(self.dims, np.unravel_index(positions, self.shape), strict=True))
        keys = self.flat_keys(positions)
        coords = {name: xr.Variable(dim, values, POSITION_ATTRS) for name, values in keys.items()}
        for name, coord in self.coords.items():
            if coord.ndim:
                coords[name] = xr.Variable(
                    dim, coord.values[tuple(index[str(d)] for d in coord.dims)], coord.attrs
                )
        return Axis((dim,), (len(positions),), coords, {} if list(keys) == [dim] else {dim: list(keys)})


def label_bytes(labels: Array) -> bytes:
    """The same bytes for labels in any precision that a file may give them."""
    if labels.dtype.kind in "mM":
        return labels.astype(f"{labels.dtype.kind}8[s]").tobytes()
    if labels.dtype.kind in "biuf":
        return labels.astype(np.float32).tobytes()
    return "\n".join(map(str, labels.tolist())).encode(errors="replace")


class _Point:
    def __init__(self, names: Sequence[Any], labels: Sequence[Any]) -> None:
        self.parts = [
            f"{name}={listing([label])}" for name, label in zip(names, labels, strict=True) if pd.notna(label)
        ]

    def __str__(self) -> str:
        return f"({', '.join(self.parts)})"
