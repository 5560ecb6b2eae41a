"""A plot that is displayed once, and afterwards changes in place."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import Any

import holoviews as hv
import ipywidgets
from panel import config, pane

from ..notebook import in_kernel
from ..plots.style import WIDTH, Panel, options_of, width_of

_RETRY_SECONDS = 0.1


class LivePlot(ipywidgets.Output):
    """`panel` is what it shows, and `tap` the stream of taps on it."""

    def __init__(self, post: Callable[..., None], on_tap: Callable[[float, float], None] | None) -> None:
        super().__init__(layout={"min_width": "0", "overflow": "hidden"})
        self._post, self._on_tap = post, on_tap
        self.panel: Panel = None
        self.tap: Any = None
        self._pipe: Any = None
        self._structure: Any = None
        self._content = b""
        self._comm_to_page: Any = None
        self._retrying = False

    def show(self, panel: Panel) -> None:
        content = pickle.dumps((options_of(panel), [(layer.data, _style_of(layer)) for layer in panel]))
        if content == self._content:
            return
        self.layout.flex = "1 1 100%" if width_of(panel) > WIDTH else "1 1 350px"
        self.panel, self._content = panel, content
        if (structure := _structure(panel)) == self._structure:
            self._push()
        else:
            # A DynamicMap cannot change its layers, its tools or its kinds of axis.
            self._structure = structure
            self.render()

    def render(self) -> None:
        self._pipe = hv.streams.Pipe(self.panel)
        plot = hv.DynamicMap(lambda data: data, streams=[self._pipe])
        if self._on_tap:
            self.tap = hv.streams.Tap(source=plot)
            self.tap.add_subscriber(self._tapped)
        if in_kernel():
            self._pane = pane.HoloViews(plot, backend="bokeh", sizing_mode="stretch_width", margin=0)
            with config.set(inline=True, console_output="disable"):
                data, metadata = self._pane._repr_mimebundle_()
            ((self._comm_to_page, _),) = self._pane._comms.values()
            self.outputs = ({"output_type": "display_data", "data": data, "metadata": metadata},)

    def _tapped(self, x: float | None, y: float | None) -> None:
        if self._on_tap and x is not None and y is not None:
            on_tap = self._on_tap
            self._post(lambda: on_tap(x, y))

    def _push(self) -> None:
        """Panel would queue updates for a page that is not listening yet, and then send them in any order."""
        if self._pipe.data is self.panel or self.comm is None:
            return
        if self._comm_to_page is None or self._comm_to_page._comm:
            self._pipe.send(self.panel)
        elif not self._retrying:
            self._retrying = True
            self._post(self._retry, _RETRY_SECONDS)

    def _retry(self) -> None:
        self._retrying = False
        self._push()


def _style_of(layer: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    return options_of(layer), dict(hv.Store.lookup_options("bokeh", layer, "style").kwargs)


def _structure(panel: Panel) -> Any:
    options = options_of(panel)
    layers = [(type(layer), layer.label, options_of(layer).get("hover_tooltips")) for layer in panel]
    ticked = [name in options for name in ("xticks", "yticks")]
    return (
        layers,
        ticked,
        [options.get(name) for name in ("height", "max_width", "logx", "logy", "invert_yaxis")],
    )
