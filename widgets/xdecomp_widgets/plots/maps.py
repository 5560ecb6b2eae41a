"""A layer over a grid, or over scattered places, as a map."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import holoviews as hv
import numpy as np
from numpy.typing import NDArray as Array

from xdecomp.labels import Axis

from .coordinates import (
    Ruler,
    caption,
    geographic,
    has_stations,
    labels,
    listed_along,
    rounded,
    ruler,
    texts,
    ticks,
    unwrapped,
)
from .layer import Layer, magnitude, thinned
from .marks import haloed, is_numbered, numbers
from .style import (
    DIVERGING,
    GREY,
    MASK,
    SEQUENTIAL,
    WIDE,
    WIDTH,
    Panel,
    panel,
    plain,
    shorten,
    styled,
)

# A browser draws an image quickly, and each cell of a mesh and each point slowly.
_MOST_PIXELS, _MOST_CELLS, _MOST_POINTS = 120_000, 12_000, 5000
_MOST_SHEETS = 4
_WIDE_ASPECT = 2.6
_MOST_SIGNED_MARKS = 60


def colours(values: Array, signed: bool, quantity: str) -> dict[str, Any]:
    top = float(magnitude(values).max(initial=0)) or 1.0
    return {
        "cmap": DIVERGING if signed else SEQUENTIAL,
        "clim": (-top if signed else 0, top),
        "clipping_colors": {"NaN": MASK},
        "colorbar": True,
        "clabel": plain(quantity),
        "colorbar_opts": {
            "width": 10,
            "padding": 6,
            "title_standoff": 6,
            "bar_line_color": None,
            "title_text_font_style": "normal",
            "title_text_font_size": "9pt",
            "major_label_text_font_size": "8pt",
        },
    }


def maps(layer: Layer) -> list[Panel]:
    """A map for each sheet of a grid or of a list of stations.

    Many sheets fold into one, of the strongest value in each cell.
    """
    axis = layer.axis
    plane = (str(listed_along(axis)),) if has_stations(axis) else _plane(axis)
    one_map = _map if len(plane) == 2 else _point_map
    others = [dim for dim in axis.dims if dim not in plane]
    cells = (
        np.arange(axis.size).reshape(axis.shape).transpose([axis.dims.index(d) for d in (*others, *plane)])
    )
    sheets = cells.reshape(-1, *cells.shape[-len(plane) :])
    if len(sheets) > _MOST_SHEETS:
        best = magnitude(layer.values[sheets]).argmax(axis=0)
        title = f"{layer.title}\nlargest over {shorten(' and '.join(others))}"
        return [one_map(replace(layer, title=title), np.take_along_axis(sheets, best[None], 0)[0], plane)]
    panels = []
    for sheet in sheets:
        corner = axis.subset(sheet.ravel()[:1], "point")
        keys = [name for dim in others for name in axis.key_names(dim) or (dim,)]
        name = "".join(labels(replace(corner, levels={"point": keys}), np.arange(1))) if keys else ""
        name = f"{keys[0]} {name}" if len(keys) == 1 and keys != ["variable"] else name
        marked = layer.marked if layer.marked is None else layer.marked[np.isin(layer.marked, sheet)]
        title = f"{shorten(name, 16)} · {layer.title}" if name else layer.title
        panels.append(one_map(replace(layer, title=title, marked=marked), sheet, plane))
    return panels


def _plane(axis: Axis) -> tuple[str, str]:
    """The dimensions that run up and across."""
    if place := geographic(axis):
        across, up = (axis.coords[name].dims for name in place)
        if len(dims := list(dict.fromkeys(map(str, (*up, *across))))) == 2:
            return dims[0], dims[1]
    by_use = sorted(axis.dims, key=lambda dim: axis.shape[axis.dims.index(dim)] > 1)
    return by_use[-2], by_use[-1]


def _map(layer: Layer, cells: Array, plane: tuple[str, ...]) -> Panel:
    """`cells` holds the flat position that each (up, across) cell shows."""
    axis = layer.axis
    marks = np.unravel_index(layer.marks, axis.shape)
    up, across = (marks[axis.dims.index(dim)] for dim in plane)
    if curved := _curvilinear(axis, plane):
        (x, y), titles = curved
        shown, middles = _coarsened(layer.values, cells, _MOST_CELLS)
        base = _mesh(layer, x[np.ix_(*middles)], y[np.ix_(*middles)], shown)
        places, aspect = (x[up, across], y[up, across]), np.ptp(x) / (np.ptp(y) or 1)
        return _framed(layer, base, places, titles, aspect, bgcolor=MASK)
    rows, columns = (_numeric(ruler(axis, dim)) for dim in plane)
    y_order, x_order = np.argsort(rows.places), np.argsort(columns.places)
    cells, y, x = cells[np.ix_(y_order, x_order)], rows.places[y_order], columns.places[x_order]
    options: dict[str, Any] = {"invert_yaxis": not rows.is_scale}
    for dim, line, option in ((plane[0], rows, "yticks"), (plane[1], columns, "xticks")):
        if (keys := axis.keys(dim)) and not line.is_scale and not np.array_equal(keys[0], line.places):
            options[option] = ticks(line.places, texts(keys[0]), 16, 12, side_by_side=line is columns)
    if _is_even(x) and _is_even(y) and len(options) == 1:
        base = _image(layer, x, y, cells, plane)
    else:
        shown, middles = _coarsened(layer.values, cells, _MOST_CELLS)
        place = geographic(axis) or ()
        y_edges, y_breaks = _broken_edges(y[middles[0]], plane[0] in place)
        x_edges, x_breaks = _broken_edges(x[middles[1]], plane[1] in place)
        shown = np.insert(np.insert(shown, y_breaks, -1, axis=0), x_breaks, -1, axis=1)
        base = [*_mesh(layer, x_edges, y_edges, shown), *_gaps(x_edges, x_breaks, y_edges, y_breaks)]
    aspect = np.ptp(_edges(x)) / np.ptp(_edges(y)) if geographic(axis) else len(x) / len(y)
    places = columns.places[across], rows.places[up]
    return _framed(layer, base, places, (columns.title, rows.title), aspect, **options)


def _numeric(line: Ruler) -> Ruler:
    """A map's sides are distinct numbers. Dates and repeated values are counted, and named by ticks."""
    if line.places.dtype.kind == "M" or len(np.unique(line.places)) < len(line.places):
        return Ruler(np.arange(len(line.places), dtype=float), line.title, False)
    return replace(line, places=line.places.astype(float))


def _curvilinear(axis: Axis, plane: tuple[str, ...]) -> tuple[list[Array], tuple[str, str]] | None:
    """The two-dimensional coordinates across and up, and their titles, where the grid has usable ones."""
    spanning = [
        name
        for name, coord in axis.coords.items()
        if set(coord.dims) == set(plane) and coord.dtype.kind == "f" and min(coord.shape) > 1
    ]
    place = geographic(axis)
    # Without geography, a pair of such coordinates places the cells only if the dimensions do not.
    names = place or (spanning if len(spanning) == 2 and not set(plane) & axis.coords.keys() else [])
    if not names or not set(names) <= set(spanning):
        return None
    x, y = (axis.coords[name].transpose(*plane).values.astype(float) for name in names)
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        return None
    if place:
        # A cell that spans the jump from 180 to -180 would be drawn right across the map.
        x = np.unwrap(x, period=360, axis=1)
        middle = x[:, x.shape[1] // 2]
        x += (np.unwrap(middle, period=360) - middle)[:, None]
    return [x, y], (caption(axis, names[0]), caption(axis, names[1]))


def _is_even(places: Array) -> bool:
    if len(places) < 2:
        return False
    even, step = np.linspace(places[0], places[-1], len(places), retstep=True)
    return bool(np.abs(places - even).max() < 0.1 * step)


def _edges(places: Array) -> Array:
    if len(places) == 1:
        return places + np.array([-0.5, 0.5])
    middles = (places[1:] + places[:-1]) / 2
    return np.concatenate([[2 * places[0] - middles[0]], middles, [2 * places[-1] - middles[-1]]])


def _broken_edges(places: Array, is_geographic: bool) -> tuple[Array, Array]:
    """The cells' edges, and the cells before which an empty one stands for the gap between two regions."""
    steps = np.diff(places)
    beside = np.fmax(np.append(np.nan, steps[:-1]), np.append(steps[1:], np.nan))
    breaks = np.flatnonzero(steps > 2.5 * beside) + 1 if is_geographic and steps.size else np.empty(0, int)
    return np.concatenate([_edges(region) for region in np.split(places, breaks)]), breaks


def _gaps(x: Array, x_breaks: Array, y: Array, y_breaks: Array) -> list[Any]:
    """White over the empty cells between regions, which would otherwise have the grey of land."""
    boxes = [(x[at], y[0], x[at + 1], y[-1]) for at in x_breaks + np.arange(len(x_breaks))]
    boxes += [(x[0], y[at], x[-1], y[at + 1]) for at in y_breaks + np.arange(len(y_breaks))]
    blank = hv.Rectangles(boxes, ["x", "y", "right", "top"])
    return [styled(blank, color="white", line_color=None, show_legend=False)] if boxes else []


def _block_shape(shape: tuple[int, ...], most: int) -> tuple[int, int]:
    """The least block that leaves about this many cells, and spares a short side."""
    excess = shape[0] * shape[1] / most
    short = min(math.ceil(math.sqrt(excess)), max(min(shape) // 16, 1))
    long = math.ceil(excess / short)
    return (short, long) if shape[0] < shape[1] else (long, short)


def _coarsened(values: Array, cells: Array, most: int) -> tuple[Array, list[Array]]:
    """The strongest cell of each block, so that no peak is averaged away, and the blocks' middle lines."""
    block = _block_shape(cells.shape, most)
    padded = np.pad(cells, [(0, -size % step) for size, step in zip(cells.shape, block, strict=True)], "edge")
    shape = padded.shape[0] // block[0], padded.shape[1] // block[1]
    blocks = padded.reshape(shape[0], block[0], shape[1], block[1]).swapaxes(1, 2).reshape(*shape, -1)
    best = magnitude(values[blocks]).argmax(axis=2)
    middles = [
        np.minimum(np.arange(count) * step + step // 2, size - 1)
        for count, step, size in zip(shape, block, cells.shape, strict=True)
    ]
    return np.take_along_axis(blocks, best[..., None], 2)[..., 0], middles


def _image(layer: Layer, x: Array, y: Array, cells: Array, plane: tuple[str, ...]) -> list[Any]:
    axis = layer.axis
    shown, _ = _coarsened(layer.values, cells, _MOST_PIXELS)
    block = _block_shape(cells.shape, _MOST_PIXELS)
    top, right = (
        _edges(places)[0] + np.ptp(_edges(places)) / len(places) * count * step
        for places, count, step in zip((y, x), shown.shape, block, strict=True)
    )
    index = np.unravel_index(shown, axis.shape)
    up, across = (rounded(ruler(axis, dim).places)[index[axis.dims.index(dim)]] for dim in plane)
    image = hv.Image(
        np.dstack([layer.values[shown], up, across])[::-1].astype(np.float32),
        ["x", "y"],
        ["value", "up", "across"],
        bounds=(_edges(x)[0], _edges(y)[0], right, top),
    )
    hover = [(plane[0], "@{up}{%.6g}"), (plane[1], "@{across}{%.6g}"), (layer.quantity, "@image")]
    formats = {"@{up}": "printf", "@{across}": "printf"}
    whites = (
        []
        if layer.blank is None
        else [_white(hv.Image(_ones(layer.blank[shown])[::-1], ["x", "y"], "blank", bounds=image.bounds))]
    )
    look = colours(layer.values, layer.signed, layer.quantity)
    return [styled(image, hover, hover_formatters=formats, **look), *whites]


def _mesh(layer: Layer, x: Array, y: Array, shown: Array) -> list[Any]:
    """`shown` is -1 for an empty cell."""
    names = labels(layer.axis, np.maximum(shown, 0).ravel(), located=True).reshape(shown.shape)
    columns = np.where(shown < 0, np.nan, layer.values[shown]), np.where(shown < 0, "", names)
    mesh = hv.QuadMesh((x, y, *columns), ["x", "y"], ["value", "name"])
    mesh = styled(mesh, _hover(layer), line_color=None, **colours(layer.values, layer.signed, layer.quantity))
    if layer.blank is None:
        return [mesh]
    return [
        mesh,
        _white(hv.QuadMesh((x, y, _ones(layer.blank[shown])), ["x", "y"], "blank"), line_color=None),
    ]


def _ones(mask: Array) -> Array:
    return np.where(mask, np.float32(1), np.nan)


def _white(cells: Any, **look: Any) -> Any:
    """White over the cells that hold a number, and nothing over the others."""
    # Matplotlib would make any other clear colour opaque on a mesh.
    clear = {"NaN": (0, 0, 0, 0)}
    return styled(cells, cmap=["white"] * 2, clim=(0, 1), clipping_colors=clear, show_legend=False, **look)


def _hover(layer: Layer) -> list[tuple[str, str]]:
    return [("at", "@name"), (layer.quantity, "@value")]


def _points(layer: Layer, places: tuple[Array, Array], positions: Array, label: str = "") -> Any:
    columns = (*places, layer.values[positions], labels(layer.axis, positions, located=True))
    return hv.Points(columns, ["x", "y"], ["value", "name"], label=label)


def _framed(
    layer: Layer,
    base: list[Any],
    marks: tuple[Array, Array],
    titles: tuple[str, str],
    aspect: float,
    **options: Any,
) -> Panel:
    """A map with its selection marked, in a frame as near to its true shape as stays readable."""
    width = WIDE if aspect > _WIDE_ASPECT else WIDTH
    frame = width - 150, int(np.clip((width - 150) / aspect, 110, 300))
    # Where colour already tells zero from non-zero, many rings would only hide it.
    is_marked = layer.marked is not None and not (layer.signed and len(layer.marked) > _MOST_SIGNED_MARKS)
    layers = list(base)
    if is_marked and is_numbered(layer):
        points = _points(layer, marks, layer.marks, layer.mark_name())
        layers += numbers(layer, points, _hover(layer), base[0], frame)
        # Picks often lie on the edge, where the frame would cut their numbers.
        options = {"padding": (0.015, 0.09 if aspect > _WIDE_ASPECT else 0.04)} | options
    elif is_marked:
        layers += _rings(layer, marks)
    options = {"show_legend": is_marked, "padding": 0, "show_grid": False} | options
    return panel(layers, layer.title, *titles, width=width, height=frame[1] + 105 + 20 * is_marked, **options)


def _rings(layer: Layer, places: tuple[Array, Array]) -> list[Any]:
    size = 9 if layer.signed else 11 if len(layer.marks) <= _MOST_SIGNED_MARKS else 6
    rings = haloed(_points(layer, places, layer.marks, layer.mark_name()), size, _hover(layer))
    if not layer.signed:
        return rings
    # A cell may be smaller than a pixel, so its mark repeats its colour. The strongest goes on top.
    fills = hv.Scatter(np.c_[*places, layer.values[layer.marks]][::-1], "x", ["y", "value"])
    look = colours(layer.values, True, layer.quantity)
    look.update(colorbar=False, show_legend=False)
    return [rings[0], styled(fills, size=size, fill_color="value", line_alpha=0, **look), rings[1]]


def _point_map(layer: Layer, cells: Array, plane: tuple[str, ...]) -> Panel:
    """Stations or the cells of an unstructured mesh, by longitude and latitude. `cells` are their flat positions."""
    place = geographic(layer.axis)
    assert place is not None
    x, y = unwrapped(layer.axis.flat_coord(place[0])), layer.axis.flat_coord(place[1])
    shown = cells[thinned(layer.values[cells], _MOST_POINTS)]
    shown = shown[np.argsort(np.abs(layer.values[shown]))]
    few = len(shown) < 500
    base = styled(
        _points(layer, (x[shown], y[shown]), shown),
        _hover(layer),
        color="value",
        size=12 if few else 5,
        line_color=GREY if few else None,
        **colours(layer.values, layer.signed, layer.quantity),
    )
    spans = [np.nanmax(values) - np.nanmin(values) or 1 for values in (x, y)]
    titles = caption(layer.axis, place[0]), caption(layer.axis, place[1])
    return _framed(
        layer,
        [base],
        (x[layer.marks], y[layer.marks]),
        titles,
        spans[0] / spans[1],
        padding=0.05,
        bgcolor=None if few else MASK,
    )
