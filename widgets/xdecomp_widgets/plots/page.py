"""Fitting a Matplotlib figure's panels to the size that was asked for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.collections import LineCollection
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import IdentityTransform
from numpy.typing import NDArray as Array

from .marks import spread
from .style import ORANGE

# In inches.
_NARROWEST_PANEL, _LOWEST_FRAME, _NAME_HEIGHT, _PAD, _TITLE_HEIGHT = 2.6, 0.8, 0.115, 0.06, 0.25
_COLOUR_BAR = 0.7
# `hv.save` crops a figure to its contents, and adds this margin.
_MARGIN = 0.1


def panels_beside(axes: Any) -> list[Any]:
    """The axes on the same grid, these included. Colour bars are on none."""
    return [one for one in axes.figure.axes if one.get_gridspec() is axes.get_gridspec()]


def column_width(axes: Any) -> float:
    """The inches that each column of panels has, beside the colour bars that are drawn so far."""
    figure = axes.figure
    has_bar = len(figure.axes) > len(panels_beside(axes))
    return (figure.get_figwidth() - _COLOUR_BAR * has_bar) / axes.get_gridspec().ncols


def regrid(axes: Any, heights: Sequence[int]) -> None:
    """Put the panels in as many columns as the figure's width has room for.

    `heights` holds each panel's. A layout that the user made of other panels keeps its rows equal.
    """
    figure, old, panels = axes.figure, axes.get_gridspec(), panels_beside(axes)
    columns = min(old.ncols, max(int(figure.get_figwidth() / _NARROWEST_PANEL), 1))
    if columns < old.ncols:
        grid = figure.add_gridspec(-(-len(panels) // columns), columns)
        for place, panel in enumerate(panels):
            panel.set_subplotspec(grid[place])
    grid = axes.get_gridspec()
    grid.figure, grid.wspace, grid.hspace = figure, None, None
    rows = [max(heights[first : first + columns]) for first in range(0, len(heights), columns)]
    if len(panels) == len(heights) and len(rows) == grid.nrows:
        grid.set_height_ratios(rows)


def make_room(axes: Any, is_layout: bool) -> None:
    """Keep the figure's width, and add to its height if any frame would be too low to read."""
    figure, grid = axes.figure, axes.get_gridspec()
    frames, around = np.zeros((2, grid.nrows))
    for panel in panels_beside(axes):
        row, label = panel.get_subplotspec().rowspan.start, panel.yaxis.label.get_window_extent().height
        names = len(panel.get_yticks()) if isinstance(panel.yaxis.get_major_locator(), FixedLocator) else 0
        frames[row] = max(frames[row], _LOWEST_FRAME, names * _NAME_HEIGHT, 0.8 * label / figure.dpi)
        whole = panel.get_tightbbox(for_layout_only=True).height
        around[row] = max(around[row], (whole - panel.bbox.height) / figure.dpi + 2 * _PAD)
    rest = around.sum() + 2 * _MARGIN + _TITLE_HEIGHT * is_layout
    figure.set_figheight(max(figure.get_figheight(), frames.sum() + rest))
    # The rows keep their proportions as far as that leaves each its least.
    shares = np.array(grid.get_height_ratios()) / sum(grid.get_height_ratios())
    spare = figure.get_figheight() - rest - frames.sum()
    wanted = np.maximum(shares * (figure.get_figheight() - rest) - frames, 1e-9)
    grid.set_height_ratios(frames + spare * wanted / wanted.sum())
    left, bottom = (_MARGIN - _PAD) / figure.get_size_inches()
    engine = _Engine(w_pad=_PAD, h_pad=_PAD, hspace=0, rect=(left, bottom, 1 - 2 * left, 1 - 2 * bottom))
    engine.height = figure.get_figheight() if is_layout else None
    figure.set_layout_engine(engine)


class _Engine(ConstrainedLayoutEngine):
    """After the last hook, HoloViews gives a layout a height of its own choice. This puts `height` back, once."""

    height: float | None = None

    def execute(self, fig: Any) -> Any:
        if self.height not in (None, fig.get_figheight()):
            fig.set_figheight(self.height)
            self.height = None
        return super().execute(fig)


class Numbers(Artist):
    """Numbered discs at these data coordinates (n, 2). They are spread as they are drawn, when sizes are known."""

    zorder = 100

    def __init__(self, places: Array, texts: Array, points: float) -> None:
        super().__init__()
        self.places, self.texts, self.points = places, texts, points
        self.set_in_layout(False)

    def centres(self) -> Array:
        """In display coordinates."""
        axes: Any = self.axes
        diameter = self.points * axes.figure.dpi / 72
        places = (axes.transData.transform(self.places) - axes.bbox.p0) / diameter
        return spread(places, axes.bbox.size / diameter) * diameter + axes.bbox.p0

    def draw(self, renderer: Any) -> None:
        axes: Any = self.axes
        places, centres = axes.transData.transform(self.places), self.centres()
        shown = np.flatnonzero([axes.bbox.padded(1).contains(*place) for place in places])
        lines = LineCollection(
            list(np.stack([places, centres], axis=1)[shown]), colors=ORANGE, linewidths=0.6
        )
        x, y = centres[shown].T
        discs = Line2D(
            x, y, marker="o", linestyle="", markersize=self.points, mfc=ORANGE, mec="white", mew=0.6
        )
        words = [
            Text(across, up, text, color="white", size=0.58 * self.points, ha="center", va="center_baseline")
            for across, up, text in zip(x, y, self.texts[shown], strict=True)
        ]
        for part in (lines, discs, *words):
            part.set(figure=axes.figure, transform=IdentityTransform())
            part.draw(renderer)
