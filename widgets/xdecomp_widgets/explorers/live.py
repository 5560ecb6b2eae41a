"""A plot whose whole state is a widget's, so that every view of it, and a reloaded page, shows the same."""

from __future__ import annotations

import json
import pickle
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any

import anywidget
import holoviews as hv
import ipywidgets

from .. import embedding
from ..plots.style import WIDTH, Panel

Span = tuple[float, float]


class _Drawing(anywidget.AnyWidget):
    """Draws the text that the widget `figure` holds, with the BokehJS that `library` holds.

    These are plain ipywidgets, since an anywidget ignores every update for good if the page was too busy to
    start it within two seconds.
    """

    _esm = embedding.LOADER + files(__package__).joinpath("live.js").read_text()
    figure = anywidget.WidgetTrait().tag(sync=True)
    library = anywidget.WidgetTrait().tag(sync=True)


@cache
def _library() -> ipywidgets.Label:
    """BokehJS goes to the page once, for all live plots."""
    return ipywidgets.Label(json.dumps(embedding.packed_bokeh()))


class LivePlot(ipywidgets.Box):
    """`panel` is what it shows. `on_pick` gets the x and y spans of each box, which for a tap have no length."""

    def __init__(self, on_pick: Callable[[Span, Span], None]) -> None:
        # `Widget.close_all` closes the library too.
        if _library().comm is None:
            _library.cache_clear()
        self._figure = ipywidgets.Label()
        self._drawing = _Drawing(figure=self._figure, library=_library(), layout={"width": "100%"})
        self._drawing.on_msg(lambda widget, spans, buffers: self.box(spans["x"], spans["y"]))
        super().__init__([self._drawing])
        self.panel: Panel = None
        self._on_pick, self._content = on_pick, b""

    def close(self) -> None:
        super().close()
        self._drawing.close()
        self._figure.close()

    def show(self, panel: Panel, marks: Any = None) -> None:
        """`marks.draw(figure, width)` adds to the panel's Bokeh figure."""
        # Only a fingerprint, to skip a plot that has not changed. It is never loaded.
        content = pickle.dumps((panel.traverse(_looks), panel.traverse(_data, [hv.Element]), marks))
        if content == self._content:
            return
        figure, width = embedding.stretched(panel)
        if marks is not None:
            marks.draw(figure, width)
        self.panel, self._content, self._figure.value = panel, content, embedding.as_json(figure)
        self.layout.flex = "1 1 100%" if width >= 2 * WIDTH else "1 1 340px"
        self.layout.max_width = f"{max(width, WIDTH + 100)}px"

    def tap(self, x: float, y: float) -> None:
        """Tap the plot at these data coordinates."""
        self._on_pick((x, x), (y, y))

    def box(self, x: Span, y: Span) -> None:
        """Draw a box over these spans of data coordinates."""
        self._on_pick((min(x), max(x)), (min(y), max(y)))


def _looks(item: Any) -> list[Any]:
    return [dict(hv.Store.lookup_options("bokeh", item, group).kwargs) for group in ("plot", "style")]


def _data(element: Any) -> Any:
    return element.label, element.data
