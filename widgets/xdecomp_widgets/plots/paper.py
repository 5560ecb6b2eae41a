"""Panels as figures for a paper. Each is described once, in Bokeh's options, which are translated here."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import holoviews as hv
import matplotlib
import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.ticker import Formatter, FuncFormatter, MaxNLocator, NullLocator

from . import page
from .marks import DISC, NUMBERS
from .style import GRID, WIDE, Panel, apart, columns_for, has_whole_ticks, options_of, width_of

# Two panels side by side then fill the seven inches of a journal's page.
_PIXELS_PER_INCH = WIDE / 7
_POINTS_PER_PIXEL = 0.65
_PIXELS_PER_LETTER = 7.5
_SMALL, _LARGE, _HEADING = 7, 8, 9
# Stands for the aspect "auto", with which HoloViews cannot size a layout.
_FILL = 1.001

_SAME_IN_BOTH = (
    *("title", "xlabel", "ylabel", "xlim", "ylim", "logx", "logy"),
    *("padding", "bgcolor", "invert_axes"),
)


def figure(panels: Sequence[Panel]) -> Any:
    """The counterpart of `style.arrange`."""
    # Journals refuse Matplotlib's default, Type 3. It reads this as a file is written, so no figure can hold it.
    matplotlib.rcParams.update({"pdf.fonttype": 42, "ps.fonttype": 42})
    columns = min(columns_for(panels), len(panels))
    heights = [options_of(one)["height"] for one in panels]
    rows = [max(heights[first : first + columns]) for first in range(0, len(panels), columns)]
    inches = columns * max(map(width_of, panels)) / _PIXELS_PER_INCH, sum(rows) / _PIXELS_PER_INCH
    styled = [_restyled(apart(one), heights) for one in panels]
    if len(styled) == 1:
        return styled[0].opts(backend="matplotlib", fig_inches=inches)
    layout = hv.Layout(styled).cols(columns)
    return layout.opts(
        backend="matplotlib",
        fig_inches=inches,
        shared_axes=False,
        sublabel_format="",
        title="",
        fontsize={"title": _HEADING},
    )


def _restyled(panel: Panel, heights: Sequence[int]) -> Panel:
    options = options_of(panel)
    numbers = [layer for layer in panel if layer.group == NUMBERS and isinstance(layer, hv.Labels)]
    panel = panel.clone([layer for layer in panel if layer.group != NUMBERS])
    for layer in panel:
        layer.opts(backend="matplotlib", framewise=True, axiswise=True, show_legend=False, **_look(layer))
    shared = {name: options[name] for name in _SAME_IN_BOTH if options.get(name) is not None}
    if options.get("invert_axes"):
        # Bokeh swaps these along with the axes, and Matplotlib does not.
        shared |= {"xlabel": options["ylabel"], "ylabel": options["xlabel"]}
    finish = partial(
        _finish,
        options=options,
        whole=has_whole_ticks(panel),
        width=width_of(panel),
        heights=heights,
        numbers=numbers,
        dates=panel.get(0).dimension_values(0, expanded=False).dtype.kind == "M",
        keys=[key for layer in panel for key in _legend_keys(layer)]
        if options.get("show_legend", True)
        else [],
        bar=next(((n, o["clabel"]) for n, o in enumerate(map(options_of, panel)) if o.get("colorbar")), None),
    )
    sizes = {"title": _LARGE, "labels": _LARGE, "ticks": _SMALL}
    return panel.opts(
        backend="matplotlib", aspect=_FILL, show_legend=False, fontsize=sizes, hooks=[finish], **shared
    )


def _style_of(layer: Any) -> dict[str, Any]:
    return dict(hv.Store.lookup_options("bokeh", layer, "style", defaults=False).kwargs)


def _look(layer: Any) -> dict[str, Any]:
    """Matplotlib's options for one layer."""
    style, options = _style_of(layer), options_of(layer)
    colour: Any = style.get("fill_color", style.get("color", style.get("text_color")))
    look: dict[str, Any] = {"alpha": style.get("alpha", style.get("fill_alpha") or 1)}
    if isinstance(palette := style.get("cmap"), dict):
        colour = hv.dim(colour).categorize(palette)
    elif palette:
        limits = {name: options[name] for name in ("clim", "clipping_colors")}
        look |= {"cmap": ListedColormap(palette), "colorbar": False, **limits}
    width = _POINTS_PER_PIXEL * style.get("line_width", 1)
    if isinstance(layer, hv.Labels):
        return {"color": colour, "size": 0.8 * int(style["text_font_size"].removesuffix("pt"))}
    if isinstance(layer, hv.Image):
        return look | {"interpolation": "none"}
    if isinstance(layer, hv.QuadMesh):
        return look | {"hooks": [_rasterise]}
    if _is_line(layer):
        # HoloViews warns of any line style on a curve along dates.
        dashes = {} if style.get("line_dash", "solid") == "solid" else {"linestyle": style["line_dash"]}
        return look | dashes | {"color": colour, "linewidth": width}
    if isinstance(layer, hv.Rectangles) and palette:
        return look | {"color": colour, "linewidth": 0}
    edge = None if style.get("line_alpha") == 0 else style.get("line_color")
    if isinstance(layer, hv.Scatter | hv.Points):
        marker = "*" if style.get("marker") == "star" else "o"
        fill = {"facecolors": "none"} if style.get("fill_alpha") == 0 else {"color": colour}
        size = (_POINTS_PER_PIXEL * style["size"] * (1.4 if marker == "*" else 1)) ** 2
        return look | fill | {"marker": marker, "s": size, "edgecolors": edge or "none", "linewidth": width}
    if isinstance(layer, hv.Bars):
        colours = colour.apply(layer) if palette else [colour] * len(layer)
        return {"bar_padding": 1 - style["bar_width"], "hooks": [partial(_colour_bars, colours=colours)]}
    return look | {
        "facecolor": colour,
        "edgecolor": "face" if edge == colour else edge or "none",
        "linewidth": 0.3,
    }


def _is_line(layer: Any) -> bool:
    return isinstance(layer, hv.Curve | hv.Spikes | hv.Contours | hv.Segments) and not isinstance(
        layer, hv.Area
    )


def _rasterise(plot: Any, element: Any) -> None:
    """As vectors, a mesh's cells show seams in a PDF."""
    plot.handles["artist"].set_rasterized(True)


def _colour_bars(plot: Any, element: Any, colours: Sequence[str]) -> None:
    """HoloViews would give every bar the colour of the first."""
    for bar, colour in zip(plot.handles["artist"][0], colours, strict=True):
        bar.set(facecolor=colour, linewidth=0)


def _legend_keys(layer: Any) -> list[tuple[str, Any]]:
    """Each label that the layer adds to the legend, with its symbol."""
    if not len(layer) or not options_of(layer).get("show_legend", True):
        return []
    style, look = _style_of(layer), _look(layer)
    if style.get("alpha") == 0:
        return []
    if isinstance(palette := style.get("cmap"), dict):
        present = set(layer.dimension_values(style["color"], expanded=False))
        colours = {label: colour for label, colour in palette.items() if label in present}
    else:
        colours = {layer.label: style.get("fill_color", style.get("color", "none"))} if layer.label else {}

    def symbol(colour: str) -> Any:
        if _is_line(layer):
            return Line2D(
                [], [], color=colour, linewidth=look["linewidth"], linestyle=look.get("linestyle", "-")
            )
        if "marker" in look:
            edge, size = look["edgecolors"], min(look["s"] ** 0.5, 9)
            fill = "none" if palette and not isinstance(palette, dict) else colour
            return Line2D([], [], linestyle="", marker=look["marker"], ms=size, mfc=fill, mec=edge)
        return Patch(facecolor=colour, alpha=look.get("alpha"))

    return [(label, symbol(colour)) for label, colour in colours.items()]


def _finish(
    plot: Any,
    element: Any,
    *,
    options: dict[str, Any],
    whole: bool,
    width: int,
    heights: Sequence[int],
    numbers: Sequence[Any],
    dates: bool,
    keys: list[tuple[str, Any]],
    bar: tuple[int, str] | None,
) -> None:
    """What HoloViews has no option for, or places where Matplotlib's layout cannot make room for it."""
    axes, canvas = plot.handles["axis"], plot.handles["fig"]
    canvas.set_layout_engine("constrained")
    page.regrid(axes, heights)
    grid = axes.get_gridspec()
    if (
        grid.ncols > 1
        and grid.get_height_ratios()[axes.get_subplotspec().rowspan.start] > 1.4 * options["height"]
    ):
        # Beside a long list of names, a curve would be stretched to its length.
        axes.set(box_aspect=options["height"] / width, anchor="N")
    if plot.aspect == _FILL:
        axes.set_aspect("auto")
    if options.get("invert_axes"):
        # HoloViews ends the axis at the outer bars, so that one alone would fill the frame.
        axes.set_ylim(axes.get_yticks().min() - 0.6, axes.get_yticks().max() + 0.6)
    axes.yaxis.set_inverted(options.get("invert_yaxis", False))
    _set_ticks(axes, options, whole, dates)
    for words in numbers:
        places = np.c_[axes.convert_xunits(words["at_x"]), words["at_y"]]
        axes.add_artist(page.Numbers(places, words["text"], _POINTS_PER_PIXEL * DISC))
    axes.spines[["top", "right"]].set_visible(bar is not None)
    axes.spines[:].set_linewidth(0.5)
    axes.grid(False)
    if options["show_grid"]:
        axes.grid(axis="x" if options.get("invert_axes") else "both", color=GRID, linewidth=0.5)
    for axis in (axes.xaxis, axes.yaxis):
        # HoloViews numbers its layers from 0, which is under the grid.
        axis.set_zorder(-1)
        axis.label.set_size(_LARGE)
    if bar and "colour bar" not in plot.handles:
        artist = list(plot.subplots.values())[bar[0]].handles["artist"]
        scale = plot.handles["colour bar"] = canvas.colorbar(
            artist, ax=axes, pad=0.015, fraction=0.05, aspect=14
        )
        scale.set_label(bar[1], size=_LARGE)
        scale.ax.tick_params(labelsize=_SMALL, width=0.5, length=2)
        scale.outline.set_linewidth(0.5)
    if keys:
        # A curve and its dots have one label, and the curve stands for both.
        symbols = {label: next(one for other, one in keys if other == label) for label, _ in keys}
        lengths = [len(label) + 6 for label in symbols]
        room = page.column_width(axes) * _PIXELS_PER_INCH / _PIXELS_PER_LETTER
        per_row = len(symbols) if sum(lengths) <= 1.1 * room else max(int(room // max(lengths)), 1)
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 3.9, "borderpad": 0}
        look = {
            "frameon": False,
            "fontsize": _SMALL,
            "columnspacing": 1,
            "handletextpad": 0.4,
            "handlelength": 1.6,
        }
        axes.legend(symbols.values(), symbols, ncols=min(per_row, len(symbols)), **place, **look)
    # Labels are the user's, so a dollar sign in them is no formula.
    for text in canvas.findobj(Text):
        text.set_parse_math(False)
    if axes is page.panels_beside(axes)[-1]:
        page.make_room(axes, plot.subplot)
    # HoloViews remembers each figure's crop by its address, which a later figure may have too.
    plot.renderer.drawn.pop(id(canvas), None)


def _set_ticks(axes: Any, options: dict[str, Any], whole: bool, dates: bool) -> None:
    axes.tick_params(labelsize=_SMALL, width=0.5, length=2)
    for side, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        given = options.get(f"{side}ticks")
        axis.set_minor_locator(NullLocator())
        if isinstance(given, list):
            limits = axis.get_view_interval().copy()
            axis.set_ticks(*zip(*given, strict=True))
            axis.set_view_interval(*limits, ignore=True)
        elif axis.get_scale() == "log":
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        elif dates and side == "x":
            axis.set_major_formatter(ConciseDateFormatter(locator := AutoDateLocator(minticks=3, maxticks=7)))
            axis.set_major_locator(locator)
        elif not (side == "y" and options.get("invert_axes")):
            axis.set_major_locator(
                MaxNLocator(
                    given or (7 if side == "x" else "auto"),
                    steps=[1, 2, 5, 10],
                    integer=whole and side == "x",
                    min_n_ticks=1 if whole and side == "x" else 2,
                )
            )
            axis.set_major_formatter(FuncFormatter(lambda value, _: Formatter.fix_minus(f"{value:.9g}")))
