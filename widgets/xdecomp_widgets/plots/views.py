"""A layer, drawn as its labels suggest: named bars, a curve, or a map."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import holoviews as hv
import numpy as np
from numpy.typing import NDArray as Array

from .coordinates import Ruler, distinct, fields, geographic, labels, ruler
from .layer import Layer, outline, strongest
from .maps import grid_maps, point_map
from .style import BLUE, GREY, HEIGHT, ORANGE, Panel, panel, styled

TOP = 20
_MOST_BARS = 500
_MOST_FIELDS = 6


def check_top(top: int) -> int:
    if isinstance(top, bool) or not isinstance(top, Integral) or not 1 <= top <= _MOST_BARS:
        raise ValueError(f"top must be a number of bars from 1 to {_MOST_BARS}, not {top!r}.")
    return top


def draw(layer: Layer, top: int = TOP, overview: bool = False) -> list[Panel]:
    """A table shows `top` names. With `overview`, one that has more also gets a panel of everything."""
    check_top(top)
    axis = layer.axis
    if axis.is_flat:
        parts = [layer.part(*field) for field in fields(axis)]
        if len(parts) > _MOST_FIELDS:
            return _table(layer, top, overview)
        return [one for part in parts for one in draw(part, top)]
    if is_mapped(layer):
        return grid_maps(layer) if len(axis.dims) > 1 else [point_map(layer)]
    return [along(layer)] if line_of(layer).is_scale else _table(layer, top, overview)


def is_mapped(layer: Layer) -> bool:
    axis = layer.axis
    if sum(size > 1 for size in axis.shape) > 1:
        return True
    return len(axis.dims) == 1 and geographic(axis) is not None and not line_of(layer).is_scale


def is_table(layer: Layer) -> bool:
    """Whether the positions have names and no places."""
    return not (is_mapped(layer) or line_of(layer).is_scale)


def line_of(layer: Layer) -> Ruler:
    """The ruler of the one dimension that has any length. Several are counted off together."""
    axis = layer.axis
    long = [dim for dim, size in zip(axis.dims, axis.shape, strict=True) if size > 1]
    if len(long) == 1:
        return ruler(axis, long[0])
    return Ruler(np.arange(axis.size), ", ".join(axis.dims), False)


def _table(layer: Layer, top: int, overview: bool) -> list[Panel]:
    return [bars(layer, top), *([along(layer)] if overview and layer.axis.size > top else [])]


def bars(layer: Layer, top: int) -> Panel:
    """The selection, best first, and then the strongest of the rest. Zeros of a sparse vector stay out."""
    marked = layer.marks[:top]
    pool = len(layer.marked) if layer.signed and layer.marked is not None else np.isfinite(layer.values).sum()
    rest = strongest(layer.values, 2 * top)
    shown = np.append(marked, rest[~np.isin(rest, marked)])[: max(min(top, pool), 1)]
    names, values = labels(layer.axis, shown), layer.values[shown]
    if layer.signed:
        groups, palette = np.where(values < 0, "negative", "positive"), {"negative": BLUE, "positive": ORANGE}
    else:
        groups = np.where(np.isin(shown, marked), "selected", "not selected")
        palette = {"selected": ORANGE, "not selected": GREY}
    hover = [(line_of(layer).title, "@name"), (layer.quantity, "@value")]
    also = {f"also{number}": caption for number, caption in enumerate(layer.also)}
    hover += [(caption, f"@{name}") for name, caption in also.items()]
    columns = distinct(names), values, names, groups, *(other[shown] for other in layer.also.values())
    thickness = 0.75 * min(len(shown) / 8, 1)
    low, high = np.nanmin([0, *values]), np.nanmax([0, *values])
    element = hv.Bars(columns, "label", ["value", "name", "status", *also])
    element = styled(element, hover, color="status", cmap=palette, line_color=None, bar_width=thickness)
    title = layer.title + (f" · top {len(shown)}" if len(shown) < pool else "")
    return panel(
        [element],
        title,
        line_of(layer).title,
        layer.quantity,
        invert_axes=True,
        invert_yaxis=True,
        show_legend=not layer.signed,
        height=max(HEIGHT, 13 * len(shown) + 100),
        ylim=(1.05 * low, 1.05 * high if high > low else 1),
    )


def series(layer: Layer, kind: Any = hv.Curve, label: str = "") -> Any:
    """The layer in the order of its ruler, thinned to what a screen can show."""
    places = line_of(layer).places
    order = np.argsort(places, kind="stable")
    return _at(layer, kind, places, order[outline(layer.values[order])], label)


def _at(layer: Layer, kind: Any, places: Array, positions: Array, label: str) -> Any:
    columns = places[positions], layer.values[positions], labels(layer.axis, positions)
    return kind(columns, "x", ["value", "name"], label=label)


def along(layer: Layer) -> Panel:
    """Every value: a curve along a scale, and spikes in the data's order otherwise."""
    line = line_of(layer)
    hover = [(line.title, "@name"), (layer.quantity, "@value")]
    if line.is_scale:
        layers = [styled(series(layer), hover, color=BLUE, line_width=1.5)]
    else:
        colour = BLUE if layer.marked is None else GREY
        layers = [styled(series(layer, hv.Spikes), hover, color=colour, line_width=1.5)]
    if layer.marked is not None:
        marks = _at(layer, hv.Scatter, line.places, layer.marks, layer.mark_name())
        layers.append(styled(marks, hover, color=ORANGE, size=6 if len(layer.marks) < 200 else 3))
    keys = layer.axis.flat_keys(np.array([0, layer.axis.size - 1]))
    numbered = len(keys) == 1 and np.array_equal(keys.popitem()[1], line.places[[0, -1]])
    xlabel = line.title if line.is_scale or numbered else f"{line.title}, by position"
    return panel(layers, layer.title, xlabel, layer.quantity, padding=(0.02, 0.06))
