"""Small charts that several methods share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import holoviews as hv
import numpy as np
import xarray as xr
from numpy.typing import NDArray as Array

from .coordinates import texts, ticks
from .layer import outline
from .maps import colours
from .marks import haloed
from .style import BLUE, CYCLE, HEIGHT, INK, ORANGE, Panel, bar_width, counted, height_for, panel, styled

_MOST_DOTS, _FEWEST_ROWS = 60, 4
_MOST_LINEAR_COUNTS, _PLACE_OF_ZERO = 30, 0.5


def log_counts(side: str, low: float, high: float) -> dict[str, Any]:
    """Options for a logarithmic "x" or "y" axis of counts, with ticks that read as counts."""
    leading = (1, 2, 5) if high <= 1000 * low else (1,)
    marks = [
        digit * 10**power for power in range(10) for digit in leading if low <= digit * 10**power <= high
    ]
    marks = marks if len(marks) > 1 else sorted({int(low), int(high)})
    if side == "x" and high > 1.4 * marks[-1]:
        marks.append(int(high))
    margin = max((high / low) ** 0.04, 1.02)
    return {
        f"log{side}": True,
        f"{side}ticks": [(mark, f"{mark:,}") for mark in marks],
        f"{side}lim": (low / margin, high * margin),
        "padding": 0.06,
    }


def count_axis(counts: Array) -> tuple[Array, dict[str, Any]]:
    """Where ascending counts lie across a panel, and its options.

    The axis is logarithmic, with 0 one step before 1. A short run of counts from 0 gets a linear one.
    """
    if counts[0] > 0:
        return counts, log_counts("x", counts[0], counts[-1])
    if counts[-1] <= _MOST_LINEAR_COUNTS:
        return counts, {"whole": True, "padding": 0.06}
    options = log_counts("x", _PLACE_OF_ZERO, counts[-1])
    options["xticks"].insert(0, (_PLACE_OF_ZERO, "0"))
    return np.maximum(counts, _PLACE_OF_ZERO), options


def curve(
    x: Array,
    y: Array,
    names: Sequence[str],
    colour: str = BLUE,
    label: str = "",
    *,
    counts: Array | None = None,
    **look: Any,
) -> list[Any]:
    """A line, with a dot on each point while there are few.

    `names` captions x and y in the hover, which shows `counts` for x where `count_axis` placed them.
    """
    kept = outline(np.asarray(y, dtype=float))
    points = np.asarray(x)[kept], np.asarray(y)[kept]
    hover = [(names[0], "@x" if counts is None else "@count"), (label or names[1], "@y")]
    line = styled(hv.Curve(points, "x", "y", label=label), color=colour, line_width=2, **look)
    if counts is None:
        dots = hv.Scatter(points, "x", "y", label=label)
    else:
        dots = hv.Scatter((*points, counts[kept]), "x", ["y", "count"], label=label)
    return [line, styled(dots, hover, color=colour, size=5, alpha=float(len(kept) <= _MOST_DOTS))]


def curves(
    x: Array, lines: Mapping[str, Array], names: Sequence[str], dashed: Sequence[str] = ()
) -> list[Any]:
    return [
        layer
        for (label, y), colour in zip(lines.items(), cycle(CYCLE))
        for layer in curve(x, y, names, colour, label, line_dash="dashed" if label in dashed else "solid")
    ]


def star(x: Any, y: Any, label: str) -> Any:
    points = hv.Scatter(([x], [y]), "x", "y", label=label)
    return styled(points, marker="star", size=15, fill_color=ORANGE, line_color="white")


def ring(x: Any, y: Any, label: str) -> Any:
    return hv.Overlay(haloed(hv.Scatter(([x], [y]), "x", "y", label=label), 19, width=2))


def rule(x: float, low: float, high: float, label: str, colour: str = INK, dash: str = "dashed") -> Any:
    """A vertical line that the legend names."""
    return styled(
        hv.Curve(([x, x], [low, high]), "x", "y", label=label), color=colour, line_dash=dash, line_width=1.5
    )


def level(y: float, left: float, right: float, label: str, colour: str = INK) -> Any:
    """A horizontal line to compare with, which the legend names."""
    line = hv.Curve(([left, right], [y, y]), "x", "y", label=label)
    return styled(line, color=colour, line_dash="dashed", line_width=1)


def band(x: Array, middle: Array, spread: Array) -> Any:
    area = hv.Area((x, middle - spread, middle + spread), "x", ["y", "upper"])
    return styled(area, color=BLUE, fill_alpha=0.15, line_alpha=0)


def upright_bars(x: Array, y: Array, names: Sequence[str], label: str = "") -> Any:
    """Bars on a numeric axis, which curves can share."""
    kept = outline(y)
    x, y, half = x[kept], y[kept], bar_width(2 * len(kept)) / 2
    bars = hv.Rectangles((x - half, 0 * y, x + half, y, x), ["x", "y", "right", "top"], "place", label=label)
    hover = [(names[0], "@place"), (names[1], "@top")]
    return styled(bars, hover, color=BLUE, line_color=None, show_legend=bool(label))


def notice(title: str, text: str, xlabel: str, ylabel: str) -> Panel:
    """In the place of a plot that has nothing to show."""
    words = styled(hv.Labels(([0], [0], [text]), ["x", "y"], "text"), text_color=INK, text_font_size="10pt")
    blank: dict[str, Any] = {"xticks": [(0, " ")], "yticks": [(0, " ")], "xlim": (-1, 1), "ylim": (-1, 1)}
    return panel([words], title, xlabel, ylabel, show_grid=False, **blank)


def convergence(fit: xr.Dataset) -> str:
    steps = counted(int(fit["n_iter"]), "step")
    return f"Converged in {steps}" if fit["converged"] else f"Not converged after {steps}"


def component_places(fit: xr.Dataset) -> tuple[Array, dict[str, Any]]:
    """Where the components lie across a panel, and its options. A user may have given them names."""
    components = np.atleast_1d(fit["component"])
    if components.dtype.kind in "iuf":
        return components, {"whole": True, "xlim": (components.min() - 0.6, components.max() + 0.6)}
    places = np.arange(1, len(components) + 1)
    names = ticks(places, texts(components), 12, 12, side_by_side=True)
    return places, {"xticks": names, "xlim": (0.4, len(places) + 0.6)}


def heat_map(
    values: Array,
    across: tuple[str, Sequence[str]],
    up: tuple[str, Sequence[str]],
    title: str,
    quantity: str,
    marks: Sequence[Any] = (),
    signed: bool = False,
) -> Panel:
    """Values (up, across), with cell (i, j) at x = j and y = i. Each side is its title and its labels."""
    y, x = np.indices(values.shape).reshape(2, -1)
    names = np.array(across[1], dtype=object)[x], np.array(up[1], dtype=object)[y]
    cells = hv.Rectangles(
        (x - 0.5, y - 0.5, x + 0.5, y + 0.5, values.ravel(), *names),
        ["x", "y", "right", "top"],
        ["value", "across", "up"],
    )
    look = colours(values, signed, quantity)
    if not signed and np.nanmin(values) < np.nanmax(values):
        look["clim"] = float(np.nanmin(values)), float(np.nanmax(values))
    hover = [(across[0], "@across"), (up[0], "@up"), (quantity, "@value")]
    layers = [styled(cells, hover, color="value", line_color="value", **look), *marks]
    if signed and len(values) <= 20 and values.shape[1] <= 5:
        flat = values.ravel()
        ink = np.where(np.abs(flat) > 0.6 * np.abs(flat).max(), "white", INK)
        # Three digits of the largest, and as many decimals of the others.
        decimals = 2 - int(np.floor(np.log10(np.abs(flat).max() or 1)))
        written = [f"{value:z.{decimals}f}" if 0 <= decimals <= 4 else f"{value:.3g}" for value in flat]
        figures = hv.Labels((x, y, written, ink), ["x", "y"], ["text", "ink"])
        layers.append(styled(figures, text_color="ink", text_font_size="8pt"))
    # A row or two would otherwise fill the frame.
    margin = 0.5 + signed * max(_FEWEST_ROWS - len(values), 0) / 2
    return panel(
        layers,
        title,
        across[0],
        up[0],
        xticks=ticks(np.arange(values.shape[1]), across[1], 12, 12, side_by_side=True),
        yticks=ticks(np.arange(values.shape[0]), up[1], len(values) if signed else 10, 28),
        xlim=(-0.5, values.shape[1] - 0.5),
        ylim=(-margin, len(values) - 1 + margin),
        invert_yaxis=signed,
        height=height_for(len(values)) if signed else HEIGHT,
        show_grid=False,
    )
