"""Making HoloViews ready to draw, in a notebook or outside one."""

from __future__ import annotations

import sys
import threading
from typing import Any

import holoviews as hv

# HoloViews keeps options in one global table, and a kernel runs widgets' callbacks on threads of their own.
DRAWING = threading.RLock()


def shell() -> Any:
    """The running IPython shell, or None."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def in_kernel() -> bool:
    return hasattr(shell(), "kernel")


def set_up_notebook() -> None:
    """Send Bokeh's JavaScript to the page from the installed package, so that plots need no network."""
    from holoviews.ipython import notebook_extension
    from panel.viewable import Viewable

    if _inline_styles not in Viewable._preprocessing_hooks:
        Viewable._preprocessing_hooks.append(_inline_styles)
    notebook_extension("bokeh", inline=True, logo=False)


def _inline_styles(viewable: Any, root: Any) -> None:
    """HoloViews would fetch Panel's style sheets from a CDN, and keep a plot hidden until it answers."""
    from bokeh.models import UIElement
    from panel.io.notebook import patch_inline_stylesheets

    for model in root.select({"type": UIElement}):
        patch_inline_stylesheets(model)


def load_backend() -> None:
    """Do whatever is still needed before a plot is built. A user's own `hv.extension` call is respected."""
    if in_kernel():
        from holoviews.ipython import notebook_extension

        if not (notebook_extension._loaded and "bokeh" in hv.Store.renderers):
            set_up_notebook()
    elif "bokeh" not in hv.Store.renderers:
        # Importing a backend makes it the current one only if there is no other.
        import holoviews.plotting.bokeh  # noqa: F401

        if len(hv.Store.renderers) == 1:
            hv.Store.set_current_backend("bokeh")
