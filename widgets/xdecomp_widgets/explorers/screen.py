"""An explorer's widgets: the status line, the controls, the plots and the table."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from html import escape
from importlib.resources import files
from typing import Any

import ipywidgets
import numpy as np
import pandas as pd

from xdecomp.labels import Axis
from xdecomp.results.summary import NO_MATH

from ..plots.coordinates import rounded, texts
from ..plots.style import Panel
from .controls import Controls
from .live import LivePlot, Span

_TABLE_ROWS = 1000
_STYLE = files(__package__).joinpath("style.css").read_text()


class Screen(ipywidgets.VBox):
    """It shows what it is told to, and knows nothing of fits."""

    def __init__(self, controls: Controls, on_pick: Callable[[str, Span, Span], None]) -> None:
        self.controls, self._on_pick = controls, on_pick
        self.plots: dict[str, LivePlot] = {}
        self.status = ipywidgets.HTML(layout={"flex": "1 1 240px"})
        self.progress = ipywidgets.FloatProgress(max=1, layout={"width": "120px"})
        self.cancel_button = ipywidgets.Button(description="Cancel", layout={"width": "72px"})
        self.run_button = ipywidgets.Button(description="Run", layout={"width": "56px"})
        self.table, self.facts, self.calls, self.note = (ipywidgets.HTML() for _ in range(4))
        self._gallery = _box("plots")
        super().__init__(
            [
                ipywidgets.HTML(f"<style>{_STYLE}</style>", layout={"display": "none"}),
                _box("bar", self.run_button, self.cancel_button, self.progress, self.status),
                _box("body", _box("side", *_laid_out(controls), self.note), self._gallery),
                _box("report", self.facts, self.table),
                self.calls,
            ]
        )
        self.add_class("xdecomp-explorer")

    def close(self) -> None:
        """ipywidgets holds every open widget, and through their callbacks that would hold the explorer."""
        for child in getattr(self, "children", ()):
            _close_all(child)
        super().close()

    def say(
        self, text: str, running: bool = False, trouble: bool = False, warnings: Sequence[str] = ()
    ) -> None:
        classes = f"xdecomp-status {NO_MATH}" + " xdecomp-trouble" * trouble
        lines = "".join(f'<div class="xdecomp-warning">{escape(warning)}</div>' for warning in warnings)
        self.status.value = f'<div role="status" class="{classes}">{escape(text)}{lines}</div>'
        self.cancel_button.disabled, self.run_button.disabled = not running, not trouble

    def show_note(self, text: str) -> None:
        self.note.value = f'<div role="note" class="{NO_MATH}">{escape(text)}</div>' if text else ""

    def show_calls(self, calls: Sequence[str]) -> None:
        self.calls.value = "<br>".join(f"<code>{escape(call)}</code>" for call in calls)

    def show_table(self, selection: pd.DataFrame, features: Axis) -> None:
        rows = selection.head(_TABLE_ROWS).reset_index(allow_duplicates=True)
        for place, name in enumerate(rows.columns):
            values, coord = rows.iloc[:, place].to_numpy(), features.coords.get(name)
            is_label = place < selection.index.nlevels
            if is_label and coord is not None and coord.dtype.kind == "f":
                exact = np.unique(coord.values)
                values = rounded(exact)[np.searchsorted(exact, values).clip(max=len(exact) - 1)]
            if is_label or coord is not None:
                rows.isetitem(place, texts(values))
        html = rows.to_html(index=False, border=0, float_format="{:.4g}".format, na_rep="")
        hidden = len(selection) - len(rows)
        more = f"<p>… and {hidden:,} more, in <code>.shown.decomp.selected()</code></p>" if hidden else ""
        self.table.value = f'<div class="xdecomp-table {NO_MATH}">{html}{more}</div>'

    def draw(self, panels: Mapping[str, Panel], marks: Mapping[str, Any], only: bool = True) -> None:
        """With `only`, these plots replace all others. `marks` holds what to add to some of them."""
        for name, panel in panels.items():
            if name not in self.plots:
                self.plots[name] = LivePlot(partial(self._on_pick, name))
                self.plots[name].add_class(f"xdecomp-{name.replace(' ', '-')}")
            self.plots[name].show(panel, marks.get(name))
        old = self.plots
        self.plots = {name: old[name] for name in panels} if only else old
        self._gallery.children = list(self.plots.values())
        for name in old.keys() - self.plots.keys():
            old[name].close()


def _box(name: str, *children: Any) -> Any:
    return ipywidgets.Box(children).add_class(f"xdecomp-{name}")


def _laid_out(controls: Controls) -> list[Any]:
    folded = controls.folded
    widgets = [widget for name, widget in controls.items() if name not in folded]
    if folded:
        more = _box("folded", *(controls[name] for name in folded))
        opened = 0 if controls.started.intersection(folded) else None
        widgets.append(ipywidgets.Accordion([more], titles=["Constraints and more"], selected_index=opened))
    return widgets


def _close_all(widget: Any) -> None:
    for child in getattr(widget, "children", ()):
        _close_all(child)
    widget.close()
