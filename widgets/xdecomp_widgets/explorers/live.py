"""A plot that is displayed once, and afterwards changes in place.

This uses Panel's private `_on_msg`, `_comms` and `_comm`. The public way, `panel.ipywidget`, needs jupyter_bokeh,
which sends each changed property as a patch of its own and takes over twice as long to repaint.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import Any

import holoviews as hv
import ipywidgets
from panel import config, pane

from ..notebook import DRAWING, in_kernel
from ..plots.style import WIDTH, Panel, options_of, width_of

_RETRY_SECONDS = 0.1


class _Pane(pane.HoloViews):
    def _on_msg(self, *arguments: Any) -> None:
        # This runs on another thread, and would discard the changes of an update that is under way.
        with DRAWING:
            super()._on_msg(*arguments)


class LivePlot(ipywidgets.Output):
    """`panel` is what it shows, and `dynamic` the DynamicMap that shows it."""

    def __init__(self, post: Callable[..., None], on_tap: Callable[[float, float], None] | None) -> None:
        super().__init__(layout={"min_width": "0", "overflow": "hidden"})
        self._post: Callable[..., None] = post
        self._on_tap = on_tap
        self.panel: Panel = None
        self._sent: Panel = None
        self._pipe: Any = None
        self._structure: Any = None
        self._content = b""
        self._comm_to_page: Any = None
        self._retrying = False

    def show(self, panel: Panel) -> None:
        # Only a fingerprint, to skip a plot that has not changed. It is never loaded.
        content = pickle.dumps((options_of(panel), [(layer.data, _style_of(layer)) for layer in panel]))
        if content == self._content:
            return
        # A map would lose its shape if it gave up room to a neighbour.
        narrow = f"0 1 {WIDTH + 30}px" if panel.traverse(specs=[hv.Image, hv.QuadMesh]) else "1 1 350px"
        self.layout.flex = "1 1 100%" if width_of(panel) > WIDTH else narrow
        self.panel, self._content = panel, content
        if (structure := _structure(panel)) == self._structure:
            self._push()
        else:
            # A DynamicMap cannot change its layers, its tools or its kinds of axis.
            self._structure = structure
            self._render()

    def close(self) -> None:
        """HoloViews and Panel keep this plot through its hook, so it must let go of the explorer."""
        self._post, self._on_tap = lambda *arguments: None, None
        super().close()

    def _render(self) -> None:
        hooks = [*options_of(self.panel)["hooks"], self._listen]
        self._pipe = hv.streams.Pipe(self.panel.opts(backend="bokeh", hooks=hooks, clone=True))
        self._sent = self.panel
        self.dynamic = hv.DynamicMap(lambda data: data, streams=[self._pipe])
        if in_kernel():
            self._pane = _Pane(self.dynamic, backend="bokeh", sizing_mode="stretch_width", margin=0)
            with config.set(inline=True, console_output="disable"):
                data, metadata = self._pane._repr_mimebundle_()
            ((self._comm_to_page, _),) = self._pane._comms.values()
            self.outputs = ({"output_type": "display_data", "data": data, "metadata": metadata},)

    def _listen(self, plot: Any, element: Any) -> None:
        """HoloViews' own Tap stream never reaches a DynamicMap of overlays."""
        if self._on_tap:
            plot.state.on_event("tap", self._tapped)

    def _tapped(self, event: Any) -> None:
        across, up = event.model.x_range, event.model.y_range
        if across.start <= event.x <= across.end and up.start <= event.y <= up.end:
            self.tap(event.x, event.y)

    def tap(self, x: float, y: float) -> None:
        """Tap the plot at these data coordinates."""
        if on_tap := self._on_tap:
            self._post(lambda: on_tap(x, y))

    def _push(self) -> None:
        """Panel would queue updates for a page that is not listening yet, and then send them in any order."""
        if self._sent is self.panel or self.comm is None:
            return
        if self._comm_to_page is None or self._comm_to_page._comm:
            self._sent = self.panel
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
