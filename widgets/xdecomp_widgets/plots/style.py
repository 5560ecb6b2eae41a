"""The one style of all plots. A *panel* is an Overlay that has been through `panel`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import count
from typing import Any, TypeAlias

import holoviews as hv
from bokeh import palettes
from bokeh.models import BasicTickFormatter, ColorBar, FactorRange, PrintfTickFormatter

Panel: TypeAlias = Any

# Okabe and Ito's palette, and ColorBrewer's ramps, which all stay distinct with colour blindness.
BLUE, ORANGE, GREEN, PINK, SKY, AMBER = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#E69F00"
INK, GREY, MASK, GRID = "#222222", "#A9B4BE", "#C9C5BC", "#ECEFF1"
PALE = "#CFE3F1"
CYCLE = (BLUE, ORANGE, GREEN, PINK, SKY, AMBER, INK, "#882255", "#999933", "#332288")
SEQUENTIAL = list(palettes.interp_palette(palettes.Blues9[::-1], 128))
VIRIDIS = list(palettes.Viridis256)
DIVERGING = list(palettes.interp_palette(palettes.RdBu11, 127))

# Two panels and their toolbar fit a window of 900 pixels.
WIDTH, WIDE, HEIGHT = 425, 850, 320
_STRETCH = 100

# A word joiner has no width, and splits a delimiter without changing how it reads.
_INVISIBLE = "\u2060"
_SCRIPT_DELIMITER = re.compile(r"(?<=<)(?=/script|!--)", re.IGNORECASE)
_MATH_DELIMITER = re.compile(r"(?<=\$)(?=\$)|(?<=\\)(?=[\[(])")

_serial_numbers = count()
_INVISIBLE_DIGITS = str.maketrans("01", "\u2060\u2063")


def inert(text: object) -> str:
    """Text that cannot end the script in which Panel sends a plot to a notebook, unescaped."""
    return _SCRIPT_DELIMITER.sub(_INVISIBLE, str(text))


def plain(text: object) -> str:
    """The same for a title or a tick, which Bokeh must not take for LaTeX either."""
    return _MATH_DELIMITER.sub(_INVISIBLE, inert(text))


def shorten(text: object, most: int = 28) -> str:
    """One line of at most this length. Both ends stay, since similar names often differ only at the end."""
    line = " ".join(str(text).splitlines())
    tail = most // 3
    return line if len(line) <= most else f"{line[: most - tail - 1]}…{line[-tail:]}"


def height_for(rows: int) -> int:
    """The height of a panel that has a name on each of these rows."""
    return max(HEIGHT, 14 * rows + 110)


def bar_width(count: int) -> float:
    """The share of its row that each of this many bars fills. A few stay as thin as eight would be."""
    return 0.75 * min(count / 8, 1)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def styled(element: Any, hover: Sequence[tuple[str, str]] = (), **options: Any) -> Any:
    """`hover` pairs a caption with a field such as ``"@value"``. Bokeh shows both as text."""
    if hover:
        options["hover_tooltips"] = [(inert(caption), field) for caption, field in hover]
    return element.opts(
        backend="bokeh",
        framewise=True,
        default_tools=["box_zoom", "pan", "reset", "save"],
        **options,
    )


def _tidy(plot: Any, element: Any) -> None:
    figure = plot.state
    if figure.toolbar.logo is None:
        return
    for bar in figure.select(ColorBar):
        bar.formatter = PrintfTickFormatter(format="%.6g")
    figure.toolbar.logo = None
    # Plots are thinned, so WebGL would gain nothing, and its lines are rougher.
    figure.update(outline_line_color=None, output_backend="canvas")
    if isinstance(figure.y_range, FactorRange):
        # Names narrow the frame, so the title must be free to reach out over them.
        figure.title.align = "right"
        figure.xaxis.ticker.desired_num_ticks = 4
    for axis in figure.axis:
        if type(axis.formatter) is BasicTickFormatter:
            axis.formatter = PrintfTickFormatter(format="%.9g")
        axis.update(
            axis_label_text_font_style="normal",
            axis_line_color=GREY,
            major_tick_line_color=GREY,
            minor_tick_line_color=None,
        )


def _whole_ticks(plot: Any, element: Any) -> None:
    plot.state.xaxis.ticker.min_interval = 1


def panel(
    layers: Sequence[Any],
    title: str,
    xlabel: str,
    ylabel: str,
    width: int = WIDTH,
    whole: bool = False,
    **options: Any,
) -> Panel:
    """It fills the room that it is given, up to a little over `width`, until `arrange` fixes its size.

    With `whole`, the ticks across fall on whole numbers.
    """
    defaults = {
        # HoloViews fills in a title's braces.
        "title": plain(title).replace("{", "{{").replace("}", "}}"),
        "xlabel": plain(shorten(xlabel, 60)),
        "ylabel": plain(shorten(ylabel, 36)),
        "responsive": True,
        "max_width": width + _STRETCH,
        "height": HEIGHT,
        "fontsize": {"title": "10pt", "labels": "9pt", "ticks": "8pt", "legend": "8pt"},
        "show_grid": True,
        "gridstyle": {"grid_line_color": GRID},
        "legend_position": "bottom",
        "legend_opts": {
            "border_line_color": None,
            "padding": 0,
            "margin": 2,
            "spacing": 8,
            "label_standoff": 2,
            "glyph_height": 18,
            "label_height": 18,
            "location": "center",
        },
        "active_tools": ["box_zoom"],
        "autohide_toolbar": True,
        "framewise": True,
        "hooks": [_tidy, _whole_ticks] if whole else [_tidy],
    }
    return hv.Overlay(list(layers)).opts(backend="bokeh", **(defaults | options))


def options_of(item: Any) -> dict[str, Any]:
    """The plot options of a panel or of one of its layers."""
    return dict(hv.Store.lookup_options("bokeh", item, "plot").kwargs)


def width_of(one: Panel) -> int:
    return options_of(one)["max_width"] - _STRETCH


def has_whole_ticks(one: Panel) -> bool:
    return _whole_ticks in options_of(one)["hooks"]


def columns_for(panels: Sequence[Panel]) -> int:
    return 1 if max(map(width_of, panels)) > WIDTH else 2


def apart(one: Panel) -> Panel:
    """Plots that a user puts side by side share the ranges of dimensions with one label, so these get their own.

    The options meant for this, `axiswise` and `shared_axes`, would freeze the ranges inside a DynamicMap. The
    labels of the axes stay readable, since any other backend shows them: they differ by an invisible number.
    """
    options, serial = options_of(one), f"{next(_serial_numbers):b}".translate(_INVISIBLE_DIGITS)

    def relabelled(layer: Any) -> Any:
        across, up, *others = layer.dimensions()
        labels = [options["xlabel"], options["ylabel"] + " " * (options["xlabel"] == options["ylabel"])]
        labels += [dim.name + " " * (dim.name in labels) for dim in others]
        dims = [
            dim.clone(label=label + serial) for dim, label in zip((across, up, *others), labels, strict=True)
        ]
        return layer.clone(kdims=dims[: layer.ndims], vdims=dims[layer.ndims :])

    return one.map(relabelled, hv.Element)


def arrange(panels: Sequence[Panel]) -> Any:
    """One panel as it is, and several in two columns, or in one if any needs the whole width."""
    width = max(map(width_of, panels))
    sized = [
        apart(one).opts(backend="bokeh", responsive=False, width=width, max_width=width) for one in panels
    ]
    if len(sized) == 1:
        return sized[0]
    layout = hv.Layout(sized).cols(columns_for(panels))
    return layout.opts(backend="bokeh", shared_axes=False, toolbar="right", title="")
