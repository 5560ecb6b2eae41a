"""Bokeh figures as text that draws itself in any page: offline, and whatever else the page has loaded."""

from __future__ import annotations

import base64
import gzip
import json
import uuid
from functools import cache
from importlib.resources import files
from typing import Any

import holoviews as hv

LOADER = files(__package__).joinpath("embedding.js").read_text()
_UNDRAWN = "This plot needs JavaScript. Trust the notebook, or run the cell again."


@cache
def packed_bokeh() -> dict[str, str]:
    """BokehJS from the installed package, as `loadBokeh` takes it. Compressed, it is half a megabyte."""
    import bokeh
    from bokeh.resources import Resources

    source = Resources("inline", components=["bokeh"]).js_raw[0]
    packed = base64.b64encode(gzip.compress(source.encode(), mtime=0)).decode()
    return {"version": bokeh.__version__, "packed": packed}


def stretched(panel: Any) -> tuple[Any, int]:
    """A panel's Bokeh figure, made to fill the width that it is given; and the width that it was drawn for."""
    figure = hv.render(panel, backend="bokeh")
    width = figure.width or figure.max_width
    figure.update(sizing_mode="stretch_width", width=None, max_width=None)
    return figure, width


def as_json(figure: Any) -> str:
    from bokeh.embed import json_item

    return json.dumps(json_item(figure, theme=hv.renderer("bokeh").theme), separators=(",", ":"))


def html(plot: Any, columns: int | None) -> str | None:
    """A plot with the script that draws it, or None if it needs more than the core of BokehJS.

    With `columns`, each panel is a figure of its own, and they wrap and shrink to fit a narrow page.
    """
    if columns is None:
        figures, style = [(hv.render(plot, backend="bokeh"), 0)], "width: 100%; overflow-x: auto"
        modules = {type(model).__module__ for model in figures[0][0].references()}
        if any(not name.startswith("bokeh.") or ".widgets." in name for name in modules):
            return None
    else:
        figures = [stretched(one) for one in (plot if isinstance(plot, hv.Layout) else [plot])]
        widest = max(width for _, width in figures)
        style = f"display: flex; flex-wrap: wrap; width: 100%; max-width: {columns * widest}px"
    name = f"xdecomp-{uuid.uuid4().hex}"
    boxes = "".join(
        f'<div style="flex: 1 1 {0.75 * width:.0f}px; max-width: {width}px; min-width: 0"></div>'
        if width
        else '<div style="width: 100%"></div>'
        for _, width in figures
    )
    # An escaped "<" cannot end the script, whatever the labels hold.
    items = ",".join(as_json(figure) for figure, _ in figures).replace("<", "\\u003c")
    return (
        f'<div class="{name}" style="{style}"><p>{_UNDRAWN}</p>{boxes}</div>'
        f"<script>(() => {{{LOADER}\ndrawOutput({name!r}, {json.dumps(packed_bokeh())}, [{items}]);}})();</script>"
    )
