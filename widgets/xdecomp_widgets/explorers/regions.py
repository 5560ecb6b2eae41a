"""Keeping and barring features by tapping or boxing their map: the arguments `include` and `exclude`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import ipywidgets
import numpy as np
import traitlets
from numpy.typing import NDArray as Array

from xdecomp.labels import Axis
from xdecomp.labels.matching.feature_sets import feature_positions

from ..plots.coordinates import geographic, ruler
from ..plots.style import INK
from .code import Expression
from .live import Span

_TOOLS = {"include": "keep", "exclude": "bar"}
_MOST_MARKS = 4000
# Up to this many features are written as a list of labels, which reads better than a mask.
_MOST_LISTED = 6


@dataclass(frozen=True)
class Side:
    """One direction of the map: a coordinate, with its value at each flat feature."""

    name: str
    values: Array
    is_longitude: bool

    def beside(self, middle: float) -> Array:
        """The values as a map around `middle` draws them: longitudes within half a turn of it."""
        return (self.values - middle + 180) % 360 + middle - 180 if self.is_longitude else self.values

    def within(self, span: Span) -> Array:
        places = self.beside(sum(span) / 2)
        return (span[0] <= places) & (places <= span[1])

    def text(self, span: Span, data: str) -> str:
        """`within`, written with values of the coordinate itself."""
        coord, inside = f"{data}[{self.name!r}]", self.within(span)
        low, high = self.values[inside].min(), self.values[inside].max()
        # A region that crosses the end of the longitudes leaves a gap between its two parts.
        if (gap := self.values[~inside & (low < self.values) & (self.values < high)]).size:
            return f"(({coord} < {gap.min()!s}) | ({coord} > {gap.max()!s}))"
        return f"({coord} == {low!s})" if low == high else f"({coord} >= {low!s}) & ({coord} <= {high!s})"


def sides_of(axis: Axis) -> list[Side]:
    """Across and up, where the features are drawn at their coordinates. A curve has only the first."""
    long = [dim for dim, size in zip(axis.dims, axis.shape, strict=True) if size > 1]
    if axis.is_flat:
        return []
    if place := geographic(axis):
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
    sizes = dict(zip(axis.dims, axis.shape, strict=True))
    return [
        Side(name, axis.flatten(axis.coords[name].set_dims(sizes)), bool(place) and name == names[0])
        for name in names
    ]


@dataclass(frozen=True)
class Region:
    """What one tap or box chose for `argument`. A tap has no `spans`; one that undoes a choice has no argument."""

    argument: str | None
    positions: tuple[int, ...]
    spans: tuple[Span, ...] = ()


@dataclass(frozen=True)
class Marks:
    """The kept and barred features, as (x, y) places, and whether dragging draws a box in place of zooming."""

    kept: list[Side]
    barred: list[Side]
    is_boxing: bool

    def draw(self, figure: Any) -> None:
        from bokeh.models import BoxSelectTool

        across, up = figure.x_range, figure.y_range
        for sides, look in (
            (self.barred, {"marker": "x", "size": 4, "line_alpha": 0.3}),
            (self.kept, {"marker": "square", "size": 21, "line_width": 2, "fill_color": None}),
        ):
            if sides[0].values.size:
                x = sides[0].beside((across.start + across.end) / 2)
                y = sides[1].values if len(sides) > 1 else np.full(len(x), (up.start + up.end) / 2)
                figure.scatter(x, y, line_color=INK, **look)
        if self.is_boxing:
            figure.add_tools(tool := BoxSelectTool(renderers=[], dimensions="both"))
            figure.toolbar.active_drag = tool


class MapTool(ipywidgets.HBox, ipywidgets.ValueWidget):
    """`value` holds the regions in the order of their choice, and a later one overrides an earlier."""

    disabled = False
    value = traitlets.Tuple()

    def __init__(self, features: Axis, sides: list[Side], start: Mapping[str, Any]) -> None:
        """`start` holds the starting value of each argument that this control sets."""
        self._features, self._sides, self._start = features, sides, start
        self._given = {name: feature_positions(features, name, spec) for name, spec in start.items()}
        tools = [("zoom", ""), *((_TOOLS[name], name) for name in start)]
        self.tool = ipywidgets.ToggleButtons(options=tools)
        self.undo = ipywidgets.Button(icon="undo", tooltip="Undo", disabled=True)
        super().__init__([ipywidgets.Label("on the map"), self.tool, self.undo])
        self.add_class("xdecomp-map")
        self.undo.on_click(lambda button: self.set_trait("value", self.value[:-1]))
        self.observe(lambda change: self.undo.set_trait("disabled", not self.value), "value")

    def pick(self, spans: tuple[Span, ...], usable: Array) -> None:
        """Apply the tool to a tap or a box. Features that are not `usable`, such as land, are passed over."""
        if not (argument := self.tool.value):
            return
        spans = spans[: len(self._sides)]
        pairs = list(zip(self._sides, spans, strict=True))
        if all(low == high for low, high in spans):
            distance = sum((side.beside(low) - low) ** 2 for side, (low, _) in pairs)
            chosen, spans = distance == np.nanmin(distance), ()
        else:
            chosen = np.logical_and.reduce([side.within(span) for side, span in pairs])
        positions = np.flatnonzero(chosen if spans and argument == "exclude" else chosen & usable)
        if usable[positions].any():
            is_repeated = not spans and self._masks(self.value)[argument][positions].all()
            self.value = (*self.value, Region(None if is_repeated else argument, tuple(positions), spans))

    def _masks(self, regions: tuple[Region, ...]) -> dict[str, Array]:
        masks = {name: np.zeros(self._features.size, bool) for name in self._given}
        for name, mask in masks.items():
            mask[self._given[name]] = True
            for region in regions:
                mask[list(region.positions)] = region.argument == name
        return masks

    def arguments(self) -> dict[str, Any]:
        masks, first = self._masks(self.value), self._masks(())
        return {
            name: self._start[name] if np.array_equal(mask, first[name]) else self._written(name, mask)
            for name, mask in masks.items()
        }

    def _written(self, name: str, mask: Array) -> Any:
        """The features as labels, or as a mask that is written with the coordinates."""
        regions, positions = self.value, np.flatnonzero(mask)
        is_gridded = {dim for side in self._sides for dim in self._features.coords[side.name].dims}
        is_plain = not self._given[name].size and is_gridded == set(self._features.dims)
        if name == "include" or len(positions) <= _MOST_LISTED or not is_plain:
            return self._features.labels(positions).tolist() or None

        def text(data: str) -> str:
            written, so_far = "", set[int]()
            for region in regions:
                spans = region.spans or [(side.values[region.positions[0]],) * 2 for side in self._sides]
                part = " & ".join(
                    side.text(span, data) for side, span in zip(self._sides, spans, strict=True)
                )
                if region.argument == name:
                    written = f"({written}) | ({part})" if written else part
                    so_far.update(region.positions)
                elif not so_far.isdisjoint(region.positions):
                    written = f"({written}) & ~({part})"
            return written

        return Expression(mask, text)

    def marks(self, regions: tuple[Region, ...], usable: Array) -> Marks:
        """The marks of a fit that was made with these regions."""
        masks, places = self._masks(regions), []
        for name in _TOOLS:
            positions = np.flatnonzero(masks.get(name, False) & usable)
            if len(positions) > _MOST_MARKS:
                positions = np.random.default_rng(0).choice(positions, _MOST_MARKS, replace=False)
            places.append(
                [Side(side.name, side.values[positions], side.is_longitude) for side in self._sides]
            )
        return Marks(places[0], places[1], bool(self.tool.value))
