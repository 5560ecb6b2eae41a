"""Choosing features by tapping or boxing their map: the arguments `include`, `exclude` and `target`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import ipywidgets
import numpy as np
import traitlets
import xarray as xr
from numpy.typing import NDArray as Array

from xdecomp.labels import Axis
from xdecomp.labels.matching.feature_sets import feature_positions

from ..plots.style import INK
from .code import Expression, literal, name_in_use
from .live import Span
from .sides import Side, box_text, boxes_text, runs_text

_TOOLS = {"include": "keep", "exclude": "bar", "target": "target"}
_LOOKS: dict[str, dict[str, Any]] = {
    "barred": {"marker": "x", "size": 4},
    "kept": {"marker": "square", "size": 21, "fill_color": None},
}
_PIXELS_PER_MARK = 11
# Up to this many features are written as a list of labels, which reads better than a mask.
_MOST_LISTED = {"include": 30, "exclude": 6, "target": 6}


@dataclass(frozen=True, eq=False)
class Region:
    """What one tap or box chose for `argument`. One that `clears` undoes that choice.

    `insides` holds a mask of the flat features for each side, and `cells` is what they share. Those of its
    features that hold no data are `idle`, and cannot be kept.
    """

    argument: str
    insides: tuple[Array, ...]
    idle: Array
    clears: bool = False

    @property
    def cells(self) -> Array:
        return np.logical_and.reduce(self.insides)

    def applied(self, argument: str, mask: Array) -> Array:
        """An argument's mask after this choice. A cell is never kept and barred, but may be in the target too."""
        if self.adds_to(argument):
            return mask | self.cells & ~(self.idle & (argument == "include"))
        return mask & ~self.cells if (argument == "target") == (self.argument == "target") else mask

    def adds_to(self, argument: str) -> bool:
        return argument == self.argument and not self.clears


@dataclass(frozen=True)
class Marks:
    """The places of the "kept" and "barred" features, and whether dragging draws a box in place of zooming."""

    places: Mapping[str, list[Side]]
    is_boxing: bool

    def draw(self, figure: Any, width: int) -> None:
        from bokeh.models import BoxSelectTool, Legend, LegendItem

        count = len(figure.renderers)
        if not figure.legend:
            figure.add_layout(Legend(orientation="horizontal", border_line_color=None, padding=0), "below")
        for label, look in _LOOKS.items():
            if self.places[label][0].values.size:
                x, y = _spaced(self.places[label], figure, width)
                halo = figure.scatter(x, y, line_color="white", line_width=3, **look)
                mark = figure.scatter(x, y, line_color=INK, line_width=1.25, **look)
                figure.legend[0].items.append(LegendItem(label=label, renderers=[halo, mark]))
        # The numbers of the picks, which start with their lines, stay on top.
        kinds = [type(one.glyph).__name__ for one in figure.renderers[:count]]
        first = kinds.index("Segment") if "Segment" in kinds else count
        figure.renderers = [
            *figure.renderers[:first],
            *figure.renderers[count:],
            *figure.renderers[first:count],
        ]
        if self.is_boxing:
            figure.add_tools(tool := BoxSelectTool(renderers=[], dimensions="both"))
            figure.toolbar.active_drag = tool


def _spaced(sides: list[Side], figure: Any, width: int) -> Array:
    """One place (2, n) for each patch of the screen, since marks on every cell of a fine grid would blot it out."""
    (left, right), (low, high) = ((side.start, side.end) for side in (figure.x_range, figure.y_range))
    x = sides[0].beside((left + right) / 2)
    places = np.array([x, sides[1].values if len(sides) > 1 else np.full(len(x), (low + high) / 2)])
    pixels = (places.T - places.min(axis=1)) * [
        (width - 150) / (right - left),
        (figure.height - 120) / (high - low),
    ]
    return places[:, np.unique((pixels // _PIXELS_PER_MARK) @ [1, 1j], return_index=True)[1]]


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
        pairs = list(zip(self._sides, spans, strict=False))
        if is_tap := all(low == high for _, (low, high) in pairs):
            nearest = np.nanargmin(sum((side.beside(low) - low) ** 2 for side, (low, _) in pairs))
            insides = tuple(side.values == side.values[nearest] for side in self._sides)
        else:
            insides = tuple(side.within(span) for side, span in pairs)
        region = Region(argument, insides, ~usable)
        if (cells := region.cells & usable).any():
            is_repeated = is_tap and self._mask(argument, self.value)[cells].all()
            self.value = (*self.value, replace(region, clears=bool(is_repeated)))

    def _mask(self, name: str, regions: tuple[Region, ...]) -> Array:
        mask = np.zeros(self._features.size, bool)
        if name in self._given:
            mask[self._given[name]] = True
        for region in regions:
            mask = region.applied(name, mask)
        return mask

    def arguments(self) -> dict[str, Any]:
        return {name: self._argument(name) for name in self._given}

    def _argument(self, name: str) -> Any:
        """The features as they were given, as a few labels, or as a mask with the text that makes it."""
        start, mask = self._start[name], self._mask(name, self.value)
        is_unchanged = np.array_equal(mask, self._mask(name, ()))
        if is_unchanged and literal(start) is not None:
            return start
        if not is_unchanged and mask.sum() <= _MOST_LISTED[name]:
            return self._features.labels(np.flatnonzero(mask)).tolist() or None
        text = partial(self._text, name, () if is_unchanged else self.value)
        return Expression(start if is_unchanged else mask, text, mask.tobytes())

    def _text(self, name: str, regions: tuple[Region, ...], data: str) -> str:
        """The starting mask, with each region added or taken away. Where that cannot be written, a list."""
        start, so_far = self._start[name], self._mask(name, ())
        own = name_in_use(start) if isinstance(start, xr.DataArray) or not regions else None
        if own and (not regions or start.dtype == bool):
            written: str | None = own
        else:
            written = boxes_text(self._sides, so_far, data)
        for region in regions:
            part, cells = box_text(self._sides, region.insides, data), region.cells
            if written is not None and region.adds_to(name):
                written, so_far = f"{written} | ({part})" if written else part, so_far | cells
            elif written and (so_far != region.applied(name, so_far)).any():
                written, so_far = f"({written}) & ~({part})", so_far & ~cells
        mask = self._mask(name, regions)
        return written if written and np.array_equal(so_far, mask) else runs_text(mask)

    def marks(self, regions: tuple[Region, ...], usable: Array) -> Marks:
        """The marks of a fit that was made with these regions."""
        masks = {"kept": self._mask("include", regions), "barred": self._mask("exclude", regions)}
        places = {
            label: [replace(side, values=side.values[mask & usable]) for side in self._sides]
            for label, mask in masks.items()
        }
        return Marks(places, bool(self.tool.value))
