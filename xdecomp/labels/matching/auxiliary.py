"""Auxiliary coordinates as labels, for dimensions that have none of their own."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from ..axis import Axis
from ..conventions import geographic_kind


def identified(source: Axis, target: Axis) -> tuple[Axis, Axis]:
    """Both axes, with the coordinates that they share as the labels of dimensions that either leaves bare."""
    # A result stores a coordinate such as `center` as `data_center`.
    stored = {f"data_{name}": coord for name, coord in source.coords.items() if name not in target.coords}
    source = replace(source, coords={**stored, **source.coords})
    for dim in set(source.dims) & set(target.dims):
        if (source.is_labelled(dim) and target.is_labelled(dim)) or dim == "feature" in target.levels:
            continue
        ours, theirs = source.along(dim), target.along(dim)
        if names := most_telling(target, [name for name in theirs if name in ours]):
            source, target = _labelled_by(source, dim, names), _labelled_by(target, dim, names)
        elif target.is_labelled(dim):
            source = _labelled_by(source, dim, _holding_labels(source, target, dim))
        elif source.is_labelled(dim):
            target = _labelled_by(target, dim, _holding_labels(target, source, dim))
    return source, target


def most_telling(axis: Axis, names: Iterable[str]) -> list[str]:
    """Of these coordinates, distinct names; or else places; or else all, since a statistic may change."""
    coords = {name: axis.coords[name] for name in names}
    distinct = [
        name
        for name, coord in coords.items()
        if coord.dtype.kind in "OS" and pd.Index(coord.values.ravel()).is_unique
    ]
    places = [name for name, coord in coords.items() if geographic_kind(name, coord)]
    return distinct or (places if len(places) > 1 else list(coords))


def spanning(source: Axis, target: Axis) -> list[str]:
    """The shared coordinates of several dimensions that must agree, such as a curvilinear grid's."""
    shared = [
        name
        for name, coord in target.coords.items()
        if coord.ndim > 1 and name in source.coords and set(source.coords[name].dims) == set(coord.dims)
    ]
    bare = {dim for dim in target.dims if not (source.is_labelled(dim) and target.is_labelled(dim))}
    places = [name for name in shared if geographic_kind(name, target.coords[name])]
    return places or [name for name in shared if bare.intersection(target.coords[name].dims)]


def _labelled_by(axis: Axis, dim: str, names: list[str]) -> Axis:
    return replace(axis, levels={**axis.levels, dim: names}) if names else axis


def _holding_labels(bare: Axis, labelled: Axis, dim: str) -> list[str]:
    """The coordinate that holds the other side's labels under another name. Numbers could do so by chance."""
    labels, *levels = labelled.keys(dim)
    if levels or labels.dtype.kind not in "OM":
        return []
    indexes = {name: pd.Index(bare.coords[name].values) for name in bare.along(dim)}
    counts = {name: index.isin(labels).sum() for name, index in indexes.items() if index.dtype.kind in "OM"}
    return [max(counts, key=counts.__getitem__)] if any(counts.values()) else []
