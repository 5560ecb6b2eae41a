"""Finding one axis's labels on another."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..matrix import Array
from .axis import POSITION_ATTRS, Axis, listing

_MISSING, _AMBIGUOUS = -1, -2


def match(
    source: Axis, target: Axis, what: str, required: Array | None = None, one_to_one: bool = True
) -> Array:
    """The flat position in `source` of each position of `target`; negative where an optional one is lacking.

    `what` names the source in errors. Unless `one_to_one`, a label may serve several positions, and
    dimensions that the source lacks are broadcast.
    """
    have, want = set(source.dims), set(target.dims)
    if (have == want and not target.is_flat) if one_to_one else have <= want:
        positions = _match_grid(source, target, what, one_to_one)
    else:
        positions = _match_points(source, target, what, one_to_one)
    needed = np.arange(target.size) if required is None else required
    if (lacking := needed[positions[needed] == _MISSING]).size:
        raise ValueError(
            f"{what} lacks {len(lacking):,} of the labels it needs along {listing(target.dims)}: "
            f"{target.describe(lacking)}. Labelled data is matched by label; a plain array, by position."
        )
    if (repeated := needed[positions[needed] == _AMBIGUOUS]).size:
        raise ValueError(
            f"{what} cannot be matched along {listing(target.dims)}, because these labels are duplicated and so "
            f"ambiguous: {target.describe(repeated)}. Make the labels unique."
        )
    return positions


def _match_grid(source: Axis, target: Axis, what: str, one_to_one: bool) -> Array:
    positions, fault = np.zeros(target.shape, dtype=np.intp), np.zeros(target.shape, dtype=np.intp)
    for number, dim in enumerate(target.dims):
        if dim in source.dims:
            place = source.dims.index(dim)
            index = _match_dim(source, target, dim, what, one_to_one)
            index = index.reshape([-1 if other == number else 1 for other in range(len(target.dims))])
            positions += index * int(np.prod(source.shape[place + 1 :]))
            np.minimum(fault, index, out=fault)
    return np.where(fault < 0, fault, positions).ravel()


def _match_dim(source: Axis, target: Axis, dim: str, what: str, one_to_one: bool) -> Array:
    have, want, names = source.keys(dim), target.keys(dim), target.key_names(dim)
    if names and all(name in source.coords and source.coords[name].dims == (dim,) for name in names):
        have = [source.coords[name].values for name in names]
    size, wanted_size = source.shape[source.dims.index(dim)], target.shape[target.dims.index(dim)]
    if not want and one_to_one and len(have) == 1 and _are_positions(have[0], wanted_size):
        # A selection from an unlabelled dimension carries its positions as labels.
        want = [np.arange(wanted_size)]
    if not have and len(want) == 1 and POSITION_ATTRS.items() <= target.coords[names[0]].attrs.items():
        have = [np.arange(size)]
    if not have or not want:
        if size != wanted_size:
            raise ValueError(
                f"{what} has {size:,} entries along {dim!r}, but {wanted_size:,} are needed. Without labels on "
                "both sides, entries are matched by position."
            )
        return np.arange(size)
    if len(have) != len(want):
        raise ValueError(
            f"{what} is labelled by {listing(source.key_names(dim))}, but must be by {listing(names)}."
        )
    return _lookup(have, want, one_to_one)


def _are_positions(labels: Array, size: int) -> bool:
    return labels.dtype.kind in "iu" and labels.min(initial=0) >= 0 and labels.max(initial=0) < size


def _match_points(source: Axis, target: Axis, what: str, one_to_one: bool) -> Array:
    """Match a list of points, such as a selection from a grid, by the coordinates that describe them."""
    want, have = target.flat_keys(), source.flat_keys()
    if len(source.dims) == 1:
        have |= {name: coord.values for name, coord in source.coords.items() if coord.ndim}
    if target.is_flat and "variable" in have:
        # Fields that are not needed may be absent, and their coordinates with them.
        want = {name: values for name, values in want.items() if name in have}
    if not want.keys() <= have.keys():
        raise ValueError(
            f"{what} must have the dimensions {listing(target.dims)}, but it has {listing(source.dims) or 'none'}."
        )
    return _lookup([have[name] for name in want], list(want.values()), one_to_one)


def _lookup(have: Sequence[Array], want: Sequence[Array], one_to_one: bool) -> Array:
    pairs = [_comparable(ours, theirs) for ours, theirs in zip(have, want, strict=True)]
    size = len(have[0])
    if all(ours.equals(theirs) for ours, theirs in pairs):
        return np.arange(size)
    codes = np.zeros(size + len(want[0]), dtype=np.intp)
    for ours, theirs in pairs:
        level, distinct = ours.append(theirs).factorize(use_na_sentinel=False)
        codes = pd.factorize(codes * len(distinct) + level)[0] if len(pairs) > 1 else level
    place = np.full(len(codes), _MISSING)
    place[codes[:size]] = np.arange(size)
    place[np.bincount(codes[:size], minlength=len(codes)) > 1] = _AMBIGUOUS
    if one_to_one:
        place[(np.bincount(codes[size:], minlength=len(codes)) > 1) & (place >= 0)] = _AMBIGUOUS
    return place[codes[size:]]


def _comparable(ours: Array, theirs: Array) -> tuple[pd.Index, pd.Index]:
    if ours.dtype.kind == theirs.dtype.kind == "f":
        # The same grid, stored once in single and once in double precision.
        coarser = min(ours.dtype, theirs.dtype, key=lambda dtype: dtype.itemsize)
        ours, theirs = ours.astype(coarser), theirs.astype(coarser)
    return pd.Index(ours, dtype=ours.dtype), pd.Index(theirs, dtype=theirs.dtype)
