"""A plot whose whole state is a widget's, so that every view of it, and a reloaded page, shows the same."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from importlib.resources import files
from typing import Any, ClassVar

import anywidget
import holoviews as hv
import traitlets

from .. import embedding
from ..plots.style import WIDTH, Panel

Span = tuple[float, float]


class _Library(anywidget.AnyWidget):
    """Carries BokehJS to the page, once for all live plots."""

    _esm = "export default {}"
    bokeh = traitlets.Dict().tag(sync=True)
    latest: ClassVar[_Library | None] = None

    @classmethod
    def shared(cls) -> _Library:
        # `Widget.close_all` closes this one too.
        if cls.latest is None or cls.latest.comm is None:
            cls.latest = cls(bokeh=embedding.packed_bokeh())
        return cls.latest


class LivePlot(anywidget.AnyWidget):
    """`panel` is what it shows. `on_pick` gets the x and y spans of each box, which for a tap have no length."""

    _esm = embedding.LOADER + files(__package__).joinpath("live.js").read_text()
    figure = traitlets.Unicode().tag(sync=True)
    library = anywidget.WidgetTrait().tag(sync=True)

    def __init__(self, on_pick: Callable[[Span, Span], None]) -> None:
        super().__init__(library=_Library.shared())
        self.panel: Panel = None
        self._on_pick, self._content = on_pick, b""
        self.on_msg(lambda widget, spans, buffers: self.box(spans["x"], spans["y"]))

    def show(self, panel: Panel, marks: Any = None) -> None:
        """`marks.draw(figure)` adds to the panel's Bokeh figure."""
        # Only a fingerprint, to skip a plot that has not changed. It is never loaded.
        content = pickle.dumps((panel.traverse(_looks), panel.traverse(_data, [hv.Element]), marks))
        if content == self._content:
            return
        figure, width = embedding.stretched(panel)
        if marks is not None:
            marks.draw(figure)
        self.panel, self._content, self.figure = panel, content, embedding.as_json(figure)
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
