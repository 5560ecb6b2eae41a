"""The directions of a map of the features, and sets of features written as conditions on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray as Array

from xdecomp.labels import Axis

from ..plots.coordinates import geographic, has_stations, listed_along, ruler
from .live import Span

_MOST_INTERVALS = 12


@dataclass(frozen=True)
class Side:
    """One direction of the map: a coordinate, with its value at each flat feature."""

    name: str
    values: Array
    is_longitude: bool

    def beside(self, middle: float) -> Array:
        """The values as a map around `middle` draws them: longitudes within half a turn of it."""
        values = self.values.astype(float)
        return values - 360 * np.round((values - middle) / 360) if self.is_longitude else values

    def within(self, span: Span) -> Array:
        places = self.beside(sum(span) / 2)
        return (span[0] <= places) & (places <= span[1])

    def intervals(self, inside: Array, data: str) -> list[str]:
        """Conditions whose union is the features `inside`, written with values of the coordinate itself."""
        coord, values = f"{data}[{self.name!r}]", np.unique(self.values[~np.isnan(self.values)])
        edges = np.flatnonzero(np.diff(np.isin(values, self.values[inside]), prepend=False, append=False))
        written = []
        for first, end in edges.reshape(-1, 2):
            low, high = f"({coord} >= {values[first]!s})", f"({coord} <= {values[end - 1]!s})"
            if end == first + 1:
                written.append(f"({coord} == {values[first]!s})")
            else:
                written.append(low if end == len(values) else high if first == 0 else f"{low} & {high}")
        return written


def sides_of(axis: Axis) -> list[Side]:
    """Across and up, where the features are drawn at their coordinates. A curve has only the first."""
    long = [dim for dim, size in zip(axis.dims, axis.shape, strict=True) if size > 1]
    if axis.is_flat:
        return []
    if place := geographic(axis) if has_stations(axis) or not listed_along(axis) else None:
        names = list(place)
    else:
        names = long[::-1] if len(long) == 2 or (len(long) == 1 and ruler(axis, long[0]).is_scale) else []
        for name in names:
            coord = axis.coords.get(name)
            if (
                coord is None
                or coord.dtype.kind not in "iuf"
                or any(ruler(axis, name).places != coord.values)
            ):
                return []
    return [Side(name, axis.flat_coord(name), bool(place) and name == names[0]) for name in names]


def box_text(sides: Sequence[Side], insides: Sequence[Array], data: str) -> str:
    """The features that are inside on every side. A side that leaves none out needs no condition."""
    pairs = list(zip(sides, insides, strict=True))
    parts = [side.intervals(inside, data) for side, inside in pairs if not inside.all()]
    parts = parts or [sides[0].intervals(insides[0], data)]
    return " & ".join(part[0] if len(part) == 1 else f"({' | '.join(part)})" for part in parts)


def boxes_text(sides: Sequence[Side], mask: Array, data: str) -> str | None:
    """A mask as a few boxes, or None if it is no such thing."""
    across, up = sides[0], sides[-1].values if len(sides) > 1 else np.zeros(mask.size)
    left, boxes = mask.copy(), list[str]()
    while left.any() and len(boxes) < _MOST_INTERVALS:
        # The marked part of one line, and every line that has all of that part marked.
        wide = np.isin(across.values, across.values[left & (up == up[left.argmax()])])
        tall = ~np.isin(up, up[wide & ~mask])
        if not (wide & tall & left).any():
            return None
        left &= ~(wide & tall)
        boxes.append(box_text(sides, (wide, tall)[: len(sides)], data))
    text = " | ".join(boxes)
    return None if left.any() or text.count(" | ") >= _MOST_INTERVALS else text


def runs_text(mask: Array) -> str:
    """Any mask, as a list of the flat features."""
    return " + ".join(f"[{value}] * {len(list(run))}" for value, run in groupby(mask.tolist()))
