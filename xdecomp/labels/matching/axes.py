"""Finding one axis's labels on another."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ...matrix import Array
from ..axis import Axis, is_blank, is_positions, listing
from ..lookup import AMBIGUOUS, MISSING, lookup
from .auxiliary import identified, most_telling, spanning


def match(
    source: Axis, target: Axis, what: str, required: Array | None = None, one_to_one: bool = True
) -> Array:
    """The flat position in `source` of each position of `target`; negative where an optional one is lacking.

    `what` names the source in errors. Unless `one_to_one`, a label may serve several positions, and
    dimensions that the source lacks are broadcast.
    """
    source, target = identified(source, target)
    have, want = set(source.dims), set(target.dims)
    if (have == want and not target.is_flat) if one_to_one else have <= want:
        others = spanning(source, target)
        positions = _match_grid(source, target, others, what, one_to_one)
    else:
        positions, others = _match_points(source, target, what, one_to_one)
    needed = np.arange(target.size) if required is None else required
    along = listing(target.dims) + (f", where {listing(others)} must agree too" if others else "")
    if (lacking := needed[positions[needed] == MISSING]).size:
        raise ValueError(
            f"{what} lacks {len(lacking):,} of the labels it needs along {along}: "
            f"{target.describe(lacking)}. Labelled data is matched by label; a plain array, by position."
        )
    if (repeated := needed[positions[needed] == AMBIGUOUS]).size:
        names = [name for dim in target.dims for name in target.key_names(dim) if name != dim] + others
        raise ValueError(
            f"{what} cannot be matched along {listing(target.dims)}, because these labels are duplicated and so "
            f"ambiguous: {target.describe(repeated)}. Make the labels{f' ({listing(names)})' * bool(names)} unique."
        )
    return positions


def _match_grid(source: Axis, target: Axis, others: Sequence[str], what: str, one_to_one: bool) -> Array:
    """Each dimension by itself, except that those which the coordinates in `others` span go together."""
    spanned = {dim for name in others for dim in target.coords[name].dims}
    groups = [[dim] for dim in target.dims if dim in source.dims and dim not in spanned]
    groups += [[dim for dim in target.dims if dim in spanned]] if spanned else []
    positions, fault = np.zeros(target.shape, dtype=np.intp), np.zeros(target.shape, dtype=np.intp)
    for dims in groups:
        if len(dims) == 1:
            index = _match_dim(source, target, dims[0], what, one_to_one)
        else:
            index = _match_together(source, target, dims, others, one_to_one)
        index = index.reshape([size if dim in dims else 1 for dim, size in target.sizes.items()])
        parts = np.unravel_index(np.maximum(index, 0).ravel(), [source.sizes[dim] for dim in dims])
        for dim, part in zip(dims, parts, strict=True):
            positions += part.reshape(index.shape) * math.prod(source.shape[source.dims.index(dim) + 1 :])
        np.minimum(fault, index, out=fault)
    return np.where(fault < 0, fault, positions).ravel()


def _match_together(
    source: Axis, target: Axis, dims: Sequence[str], others: Sequence[str], one_to_one: bool
) -> Array:
    labels = [name for dim in dims if target.is_labelled(dim) for name in target.key_names(dim)]
    names = [*others, *(name for name in labels if name in source.coords)]
    have, want = (
        [axis.coords[name].set_dims({dim: axis.sizes[dim] for dim in dims}).values.ravel() for name in names]
        for axis in (source, target)
    )
    return lookup(have, want, one_to_one)


def _match_dim(source: Axis, target: Axis, dim: str, what: str, one_to_one: bool) -> Array:
    have, want, names = source.keys(dim), target.keys(dim), target.key_names(dim)
    if names and all(name in source.coords and source.coords[name].dims == (dim,) for name in names):
        have = [source.coords[name].values for name in names]
    size, wanted_size = source.sizes[dim], target.sizes[dim]
    if not want and one_to_one and _are_positions(source, dim, wanted_size):
        want = [np.arange(wanted_size)]
    if not have and len(want) == 1 and is_positions(target.coords[names[0]]):
        have = [np.arange(size)]
    if not have or not want:
        if size != wanted_size:
            numbered = one_to_one and len(have) == 1 and have[0].dtype.kind in "iu"
            raise ValueError(
                f"{what} has {size:,} entries along {dim!r}, but {wanted_size:,} are needed. Without labels on "
                "both sides, entries are matched by position."
                + " Its numbers may count from 0 or from 1: pass every feature (n_features in read_svmlight)."
                * numbered
            )
        return np.arange(size)
    if len(have) != len(want):
        raise ValueError(
            f"{what} is labelled by {listing(source.key_names(dim))}, but must be by {listing(names)}."
        )
    return lookup(have, want, one_to_one)


def _are_positions(source: Axis, dim: str, size: int) -> bool:
    """Whether labels are positions on an unlabelled dimension. Numbers that lack 0 may count from 1."""
    if len(names := source.key_names(dim)) != 1:
        return False
    coord = source.coords[names[0]]
    labels = coord.values
    return labels.dtype.kind in "iu" and (is_positions(coord) or labels.min() == 0) and labels.max() < size


def _match_points(source: Axis, target: Axis, what: str, one_to_one: bool) -> tuple[Array, list[str]]:
    """Match a list of points, such as a selection from a grid. Also gives the auxiliary coordinates used."""
    want, have = target.flat_keys(), source.flat_keys()
    if len(source.dims) == 1:
        have |= {name: coord.values for name, coord in source.coords.items() if coord.ndim}
    broadcast = not one_to_one and set(source.dims) <= want.keys()
    if target.is_flat and ("variable" in have or broadcast):
        # Fields that are not needed may be absent, and their coordinates with them.
        want = {name: values for name, values in want.items() if name in have}
    bare = [name for name in want if name not in target.coords or is_positions(target.coords[name])]
    shared = [name for name, coord in target.coords.items() if coord.ndim and name in source.coords]
    others = [
        name for name in shared if name not in want and any(_varies_with(target, name, d) for d in bare)
    ]
    others = others if target.is_flat else most_telling(target, others)
    ours, theirs = ([axis.flat_coord(name) for name in others] for axis in (source, target))
    if want.keys() <= have.keys():
        found = lookup([have[name] for name in want], list(want.values()), one_to_one)
        known = np.flatnonzero(found >= 0)
        if all(_agree(a[found[known]], b[known]) for a, b in zip(ours, theirs, strict=True)):
            return found, []
    names = [key for key in want if key not in bare or not any(_varies_with(target, n, key) for n in others)]
    if not set(names) <= have.keys():
        raise ValueError(
            f"{what} must have the dimensions {listing(target.dims)}, but it has {listing(source.dims) or 'none'}."
        )
    return lookup(ours + [have[n] for n in names], theirs + [want[n] for n in names], one_to_one), others


def _agree(first: Array, second: Array) -> bool:
    return np.array_equal(lookup([first], [second]), np.arange(len(first)))


def _varies_with(axis: Axis, name: str, key: str) -> bool:
    """Whether a coordinate lies along a dimension. In a list of points, it is then blank wherever that is."""
    if not axis.is_flat:
        return key in axis.coords[name].dims
    return not np.any(is_blank(axis.coords[key]) & ~is_blank(axis.coords[name]))
