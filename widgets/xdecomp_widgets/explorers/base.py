"""What all explorers share: the layout, the status line, and the way from a control to a new picture."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from html import escape
from importlib.resources import files
from typing import Any, ClassVar

import ipywidgets
import pandas as pd
import xarray as xr

import xdecomp
from xdecomp.labels import names_in, open_table
from xdecomp.results.summary import NO_MATH
from xdecomp.runtime import collect_warnings

from ..notebook import DRAWING, load_backend
from ..plots.coordinates import texts
from ..plots.style import Panel
from .code import call_text
from .controls import Controls
from .live import LivePlot
from .runner import Job, Runner

_TARGETS = ("y", "event", "correlation", "weights", "offset", "groups", "foldid")
_TABLE_ROWS = 100
_MOST_TARGETS = 1000
_STYLE = files(__package__).joinpath("style.css").read_text()


@dataclass(frozen=True)
class Fit:
    """A result with its call. `shown` is the part of it that a tap, `focus`, chose.

    `settings` holds every control's value, whether or not it is an argument.
    """

    function: str
    arguments: Mapping[str, Any]
    code: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    result: Any = None
    shown: Any = None
    focus: Mapping[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


class Explorer(ipywidgets.VBox):
    """A method's controls, beside live plots of its result and a table of the selection.

    Attributes
    ----------
    controls : dict
        The widgets, by argument. Setting one's `value` is the same as moving it.
    plots : dict
        The live plots, by name. Each one's `panel` is the HoloViews object on show.
    """

    function: ClassVar[str]
    # Controls that are no argument of the function.
    switches: ClassVar[tuple[str, ...]] = ()
    tappable: ClassVar[tuple[str, ...]] = ()
    hint = ""

    def __init__(self, data: xr.Dataset | xr.DataArray, start: Mapping[str, Any]) -> None:
        load_backend()
        self._check_names(start)
        self._data, self._fit, self._user_callback = data, Fit("", {}, ""), start.get("callback")
        with collect_warnings():
            reserved = names_in(*map(start.get, _TARGETS))
            layout = open_table(data, start.get("dim"), start.get("variables"), reserved).layout
        self._observations, self._features = layout.observations, layout.features
        self.controls = Controls(
            {name: v for name, v in start.items() if name not in ("progress", "callback")}
        )
        self.add_controls(self.controls, self._observations.size, self._features.size)
        self.plots: dict[str, LivePlot] = {}
        self._runner = Runner(self._progressed, self._ended)
        self._displayed = False
        self._later_views: list[Any] = []
        self._add_widgets()
        super().__init__(self._lay_out())
        self.add_class("xdecomp-explorer")
        for control in self.controls.values():
            control.observe(lambda change: self.run(), "value")
        self.run()

    @property
    def result(self) -> Any:
        """The current result, once any running fit has ended.

        After Cancel or an error it is the last one that finished, or None if none has.
        """
        self._runner.wait()
        return self._fit.result

    @property
    def shown(self) -> Any:
        """The fit whose selection is on show: the tapped stage or model, and otherwise `result` itself."""
        self._runner.wait()
        return self._fit.shown

    @property
    def code(self) -> str:
        """The call that reproduces `result`."""
        self._runner.wait()
        fit = self._fit
        return call_text(self._data, fit.function, fit.arguments) if fit.function else ""

    def run(self) -> None:
        """Fit with the controls as they stand."""
        with DRAWING:
            function, arguments = self.call()
            if "y" in arguments and arguments["y"] is None:
                self._runner.cancel()
                self._say("Choose y to start.")
                return
            wanted = Fit(function, arguments, call_text(self._data, function, arguments))
            fit = self._fit if wanted.code == self._fit.code else wanted
            self._start(replace(fit, focus={}, settings=self.controls.arguments()))

    def cancel(self) -> None:
        """Stop the running fit, as the Cancel button does."""
        with DRAWING:
            if self._runner.is_busy:
                self._runner.cancel()
                self._give_up("Cancelled.")

    def close(self) -> None:
        """Stop the running fit, and remove the widget."""
        if hasattr(self, "_runner"):
            self._runner.cancel()
            for widget in (*self.children, *self._later_views):
                _close_all(widget)
        super().close()

    def add_controls(self, controls: Controls, n_observations: int, n_features: int) -> None:
        raise NotImplementedError

    def panels(self, fit: Fit) -> dict[str, Panel]:
        raise NotImplementedError

    def call(self) -> tuple[str, dict[str, Any]]:
        """The function and the arguments that the controls stand for."""
        settings = self.controls.arguments()
        return self.function, {name: value for name, value in settings.items() if name not in self.switches}

    def compute(self, fit: Fit, callback: Callable[[xdecomp.State], bool]) -> xr.Dataset:
        """Runs in the background."""
        return getattr(xdecomp, fit.function)(self._data, **fit.arguments, progress=False, callback=callback)

    def part(self, fit: Fit, callback: Any) -> xr.Dataset:
        """The fit to show, given what was tapped. Runs in the background."""
        return fit.result

    def tapped(self, name: str, x: float, y: float) -> Mapping[str, int]:
        """What a tap on one of the `tappable` plots chooses."""
        raise NotImplementedError

    def while_running(self) -> dict[str, Panel]:
        return {}

    def selection(self, fit: Fit) -> pd.DataFrame:
        return fit.shown.decomp.selected()

    def targets(self) -> list[Any]:
        """The names of the variables and coordinates that have one value for each observation."""
        data, dims = self._data, set(self._observations.dims)
        variables = {**data.coords.variables, **(data.variables if isinstance(data, xr.Dataset) else {})}
        names = (name for name, variable in variables.items() if set(variable.dims) == dims)
        return [name for name in names if isinstance(name, str) and name not in dims][:_MOST_TARGETS]

    def _check_names(self, start: Mapping[str, Any]) -> None:
        known = [*inspect.signature(getattr(xdecomp, self.function)).parameters, *self.switches][1:]
        if unknown := [name for name in start if name not in known]:
            raise TypeError(f"{self.function} has no argument {unknown[0]!r}. It has {', '.join(known)}.")

    def _add_widgets(self) -> None:
        self.status = ipywidgets.HTML(layout={"flex": "1 1 0"})
        self.progress = ipywidgets.FloatProgress(max=1, layout={"width": "160px"})
        self.cancel_button = ipywidgets.Button(description="Cancel", layout={"width": "72px"})
        self.run_button = ipywidgets.Button(description="Run", layout={"width": "56px"})
        self.cancel_button.on_click(lambda button: self.cancel())
        self.run_button.on_click(lambda button: self.run())
        self.table, self._facts, self._call = ipywidgets.HTML(), ipywidgets.HTML(), ipywidgets.HTML()

    def _lay_out(self) -> list[Any]:
        self._gallery = ipywidgets.Box().add_class("xdecomp-plots")
        side = ipywidgets.VBox([*self.controls.values(), self._facts, self.table]).add_class("xdecomp-side")
        return [
            ipywidgets.HTML(f"<style>{_STYLE}</style>", layout={"display": "none"}),
            ipywidgets.HBox([self.run_button, self.cancel_button, self.progress, self.status]),
            ipywidgets.Box([side, self._gallery]).add_class("xdecomp-body"),
            self._call,
        ]

    def _repr_mimebundle_(self, **options: Any) -> Any:
        with DRAWING:
            view: Any = self._another_view() if self._displayed else super()
            self._displayed = True
        return view._repr_mimebundle_(**options) | {"text/plain": f"<xdecomp explorer of {self.function}>"}

    def _another_view(self) -> Any:
        """A live plot can be on the page only once, so the new view gets new ones."""
        self._gallery.children = [ipywidgets.HTML("The plots are in this explorer's latest view.")]
        panels = {name: plot.panel for name, plot in self.plots.items() if plot.layout.display is None}
        for plot in self.plots.values():
            plot.close()
        self.plots, view = {}, ipywidgets.VBox(self._lay_out()).add_class("xdecomp-explorer")
        self._later_views.append(view)
        self._draw(panels)
        return view

    def _start(self, fit: Fit) -> None:
        def work(callback: Callable[[xdecomp.State], bool]) -> Fit:
            def watched(state: xdecomp.State) -> Any:
                return callback(state) or (self._user_callback is not None and self._user_callback(state))

            done = replace(fit, result=self.compute(fit, watched)) if fit.result is None else fit
            return replace(done, shown=self.part(done, watched))

        self._wanted = fit
        self._say("Fitting…", running=True)
        self.progress.value = 0
        self._runner.submit(work)

    def _tap(self, name: str, x: float, y: float) -> None:
        # While a new fit is running, the plot that was tapped is on its way out.
        if not self._runner.is_busy or self._wanted.result is self._fit.result:
            self._start(replace(self._fit, focus=self.tapped(name, x, y)))

    def _progressed(self, state: xdecomp.State) -> None:
        steps = f"{state.iteration:,}" + (f" of {state.total:,}" if state.total else "")
        self._say(f"Fitting: {state.stage}, step {steps}…", running=True)
        # With no known end, the bar creeps toward full without reaching it.
        self.progress.value = state.iteration / (state.total or state.iteration + 10)
        self._draw(self.while_running(), only=False)

    def _ended(self, job: Job) -> None:
        if job.error is not None:
            self._give_up("Cancelled." if isinstance(job.error, xdecomp.Cancelled) else _sentence(job.error))
            return
        warnings = list(dict.fromkeys([*job.outcome.warnings, *job.warnings]))
        self._fit = fit = replace(job.outcome, warnings=warnings)
        try:
            self._draw(self.panels(fit))
            summary = replace(fit.shown.decomp.summary(), table=None)
            self._facts.value, self.table.value = summary._repr_html_(), _table(self.selection(fit))
        except Exception as error:
            self._say(f"The fit ended, but cannot be shown. {_sentence(error)}", trouble=True)
        else:
            decimals = 2 if job.seconds > 0.02 else 3
            self._say(" ".join([f"Done in {job.seconds:.{decimals}f} s.", self.hint, *warnings]))
        self._call.value = f"<code>{escape(fit.code)}</code>"
        self.progress.value = 1

    def _give_up(self, reason: str) -> None:
        has_result = self._fit.result is not None
        self._say(reason + " The previous result is still shown." * has_result, trouble=True)
        self.progress.value = 0
        self._draw(self.panels(self._fit) if has_result else {})

    def _say(self, text: str, running: bool = False, trouble: bool = False) -> None:
        classes = f"xdecomp-status {NO_MATH}" + " xdecomp-trouble" * trouble
        self.status.value = f'<div role="status" class="{classes}">{escape(text)}</div>'
        self.cancel_button.disabled, self.run_button.disabled = not running, not trouble

    def _draw(self, panels: Mapping[str, Panel], only: bool = True) -> None:
        """Plots keep their place among the children, since moving one would display it anew."""
        for name, panel in panels.items():
            if name not in self.plots:
                on_tap = partial(self._tap, name) if name in self.tappable else None
                self.plots[name] = LivePlot(self._runner.post, on_tap)
                self.plots[name].add_class(f"xdecomp-{name.replace(' ', '-')}")
            self.plots[name].show(panel)
            self.plots[name].layout.display = None
        if only:
            order = {name: str(place) for place, name in enumerate(panels)}
            for name, plot in self.plots.items():
                plot.layout.order, plot.layout.display = order.get(name), None if name in order else "none"
        self._gallery.children = list(self.plots.values())


def numbered(name: str, panels: list[Panel]) -> dict[str, Panel]:
    return {f"{name} {number}": panel for number, panel in enumerate(panels, 1)}


def _close_all(widget: Any) -> None:
    """ipywidgets holds every open widget, and through the controls' callbacks that would hold the explorer."""
    for child in getattr(widget, "children", ()):
        _close_all(child)
    widget.close()


def _sentence(error: Exception) -> str:
    """The library's own refusals are sentences already. Anything else needs its kind named."""
    text = str(error).strip()
    if not (text and isinstance(error, ValueError | TypeError)):
        text = f"It failed with {type(error).__name__}" + (f": {text}" if text else "")
    return text if text.endswith((".", "?")) else f"{text}."


def _table(selection: pd.DataFrame) -> str:
    rows = selection.head(_TABLE_ROWS).reset_index(allow_duplicates=True)
    for level in range(selection.index.nlevels):
        rows.isetitem(level, texts(rows.iloc[:, level].to_numpy()))
    html = rows.to_html(index=False, border=0, float_format="{:.4g}".format, na_rep="")
    hidden = len(selection) - len(rows)
    more = f"<p>… and {hidden:,} more, in <code>.shown.decomp.selected()</code></p>" if hidden else ""
    return f'<div class="xdecomp-table {NO_MATH}">{html}{more}</div>'
