"""A layer, drawn as its labels suggest: named bars, a curve, or a map."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import holoviews as hv
import numpy as np
from numpy.typing import NDArray as Array

from xdecomp.labels.recording.grid import Grid

from .coordinates import Ruler, distinct, fields, has_stations, labels, ruler
from .layer import Layer, magnitude, outline, strongest
from .maps import maps
from .marks import is_numbered, numbers
from .style import BLUE, GREY, HEIGHT, ORANGE, PALE, WIDTH, Panel, bar_width, height_for, panel, styled

TOP = 20
_MOST_BARS, _MOST_DEFAULT_BARS = 500, 100
_RUNNERS_UP = 5
_MOST_FIELDS = 6


def check_top(top: int) -> int:
    if isinstance(top, bool) or not isinstance(top, Integral) or not 1 <= top <= _MOST_BARS:
        raise ValueError(f"top must be a number of bars from 1 to {_MOST_BARS}, not {top!r}.")
    return top


def top_of(layer: Layer, top: int | None) -> int:
    """How many names to show. By default the whole selection, and some runners-up."""
    if top is not None:
        return check_top(top)
    return max(TOP, min(len(layer.marks) + _RUNNERS_UP, _MOST_DEFAULT_BARS))


def draw(layer: Layer, top: int | None = None, overview: bool = False) -> list[Panel]:
    """A table shows `top` names. With `overview`, one that has more also gets a panel of everything."""
    top = top_of(layer, top)
    axis = layer.axis
    if axis.is_flat:
        parts = [layer.part(*field) for field in fields(axis)]
        if len(parts) > _MOST_FIELDS:
            return _table(layer, top, overview)
        return [one for part in parts for one in draw(part, top)]
    if is_mapped(layer):
        return maps(layer)
    return [along(layer)] if line_of(layer).is_scale else _table(layer, top, overview)


def on_grid(grid: Grid | None, values: Array, title: str, quantity: str, signed: bool = True) -> list[Panel]:
    """Values along the flat dimension of a second field, such as a target, as its maps. Nothing, if it has none."""
    if grid is None:
        return []
    layer = Layer(grid.axis, grid.axis.wrap(values).values.ravel(), title, quantity, signed=signed)
    return draw(layer) if is_mapped(layer) else []


def is_mapped(layer: Layer) -> bool:
    return sum(size > 1 for size in layer.axis.shape) > 1 or has_stations(layer.axis)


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
    pool = max(len(marked), int(np.sum(magnitude(layer.values) > 0)))
    pool = len(layer.marked) if layer.signed and layer.marked is not None else pool
    rest = strongest(layer.values, 2 * top)
    shown = np.append(marked, rest[~np.isin(rest, marked)])[: max(min(top, pool), 1)]
    names, values = labels(layer.axis, shown), layer.values[shown]
    if layer.signed:
        groups, palette = np.where(values < 0, "negative", "positive"), {"negative": BLUE, "positive": ORANGE}
    else:
        groups = np.where(np.isin(shown, marked), "selected", "not selected")
        palette = {"selected": ORANGE, "not selected": BLUE if layer.marked is None else GREY}
    hover = [(line_of(layer).title, "@name"), (layer.quantity, "@value")]
    also = {f"also{number}": caption for number, caption in enumerate(layer.also)}
    hover += [(caption, f"@{name}") for name, caption in also.items()]
    columns = distinct(names), values, names, groups, *(other[shown] for other in layer.also.values())
    thickness = bar_width(len(shown))
    low, high = np.nanmin([0, *values]), np.nanmax([0, *values])
    element = hv.Bars(columns, "label", ["value", "name", "status", *also])
    element = styled(element, hover, color="status", cmap=palette, line_color=None, bar_width=thickness)
    pale = []
    if layer.behind:
        caption, larger = layer.behind[0], layer.behind[1][shown]
        back = hv.Bars((columns[0], larger, names), "label", ["value", "name"], label=caption)
        pale = [
            styled(back, [hover[0], (caption, "@value")], color=PALE, line_color=None, bar_width=thickness)
        ]
    title = layer.title + (f" · top {len(shown)}" if len(shown) < pool else "")
    return panel(
        [*pale, element],
        title,
        line_of(layer).title,
        layer.quantity,
        invert_axes=True,
        invert_yaxis=True,
        show_legend=not layer.signed and layer.marked is not None,
        height=height_for(len(shown)),
        ylim=(1.05 * low, layer.ceiling or (1.05 * high if high > low else 1)),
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
        if is_numbered(layer):
            layers += numbers(layer, marks, hover, layers[0], (WIDTH - 90, HEIGHT - 120))
        else:
            layers.append(styled(marks, hover, color=ORANGE, size=6 if len(layer.marks) < 200 else 3))
    keys = layer.axis.flat_keys(np.array([0, layer.axis.size - 1]))
    numbered = len(keys) == 1 and np.array_equal(keys.popitem()[1], line.places[[0, -1]])
    xlabel = line.title if line.is_scale or numbered else f"{line.title}, by position"
    return panel(layers, layer.title, xlabel, layer.quantity, padding=(0.02, 0.06))
