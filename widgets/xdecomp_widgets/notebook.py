"""Making HoloViews ready to draw, in a notebook or outside one."""

from __future__ import annotations

import sys
import threading
from importlib import import_module
from typing import Any

import holoviews as hv
from holoviews.core.dimension import LabelledData
from holoviews.plotting import Renderer

from . import embedding

# HoloViews keeps options in one global table, and a kernel runs widgets' callbacks on threads of their own.
DRAWING = threading.RLock()


def shell() -> Any:
    """The running IPython shell, or None."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def in_kernel() -> bool:
    return hasattr(shell(), "kernel")


def load_backend() -> None:
    """Do whatever is still needed before a plot is built. A backend that the user chose stays the current one."""
    if "bokeh" not in hv.Store.renderers:
        current = hv.Store.current_backend if hv.Store.renderers else "bokeh"
        import_module("holoviews.plotting.bokeh")
        hv.Store.set_current_backend(current)
    if in_kernel():
        # `hv.extension` sets the hook of LabelledData, which those of its subclasses override.
        for kind in (hv.Overlay, hv.Layout, *([] if Renderer.notebook_context else [LabelledData])):
            hv.Store.set_display_hook("html+js", kind, _display)


def _display(plot: Any) -> Any:
    """The output of a plot in a notebook.

    HoloViews' own output needs scripts that some other cell holds, and is blank once that cell has lost them.
    So it is used only where it must be, or for other plots than ours after the user has asked for it.
    """
    backends = {backend_of(one) for one in plot.traverse(specs=[hv.Overlay])} - {None}
    if not plot.traverse(specs=[hv.HoloMap]) and (backends or not Renderer.notebook_context):
        with DRAWING:
            if (backends or {hv.Store.current_backend}) == {"matplotlib"}:
                png, _ = hv.renderer("matplotlib")(plot, fmt="png")
                return {"image/png": png}, {}
            if html := embedding.html(plot, _columns(plot)):
                return {"text/html": html}, {}
    if not Renderer.notebook_context:
        hv.extension(hv.Store.current_backend, inline=True, logo=False)
    return import_module("holoviews.ipython.display_hooks").pprint_display(plot)


def backend_of(panel: Any) -> str | None:
    """The backend that one of our panels was styled for. They are known by their hooks."""
    # A panel for Matplotlib is made from one for Bokeh, and has the hooks of both.
    for backend in filter(hv.Store.renderers.__contains__, ("matplotlib", "bokeh")):
        hooks = hv.Store.lookup_options(backend, panel, "plot").kwargs.get("hooks", ())
        if any(str(getattr(hook, "func", hook).__module__).startswith(__package__) for hook in hooks):
            return backend
    return None


def _columns(plot: Any) -> int | None:
    """How many panels may stand side by side, if they are ours and share no axis or title."""
    if not isinstance(plot, hv.Layout):
        return 1 if backend_of(plot) else None
    titled = hv.Store.lookup_options("bokeh", plot, "plot").kwargs.get("title")
    return plot.shape[1] if all(map(backend_of, plot)) and not titled else None
