"""What all explorers share: the way from a control to a fit, and from a fit to the screen."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import wraps
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from numpy.typing import NDArray as Array

import xdecomp
from xdecomp.labels import Fitted, restored
from xdecomp.runtime import collect_warnings

from ..notebook import DRAWING, load_backend
from .cell import Cell
from .code import call_key, call_text, values_of
from .controls import Controls
from .live import Span
from .roles import Roles
from .runner import Job, Runner
from .screen import Screen
from .views import Callback, Fit, StabilityView, View

# The kinds of plot that show the features, and so take the map tool.
_FEATURE_PLOTS = ("columns", "leverage", "weights", "coef", "frequency", "component")
_NO_Y = "The data has no variable that could be y. Pass its values, as in explore(..., y=values)."


def _reporting(method: Callable[..., None]) -> Callable[..., None]:
    """For what a widget or the event loop calls. They would send its error to a log that nobody reads."""

    @wraps(method)
    def call(explorer: Explorer, *arguments: Any) -> None:
        with DRAWING:
            try:
                method(explorer, *arguments)
            except Exception as error:
                explorer._runner.cancel()
                explorer._give_up(_sentence(error))

    return call


class Explorer(Screen, View):
    """A method's controls, beside live plots of its result and a table of the selection.

    Attributes
    ----------
    controls : dict
        The widgets, by argument. Setting one's `value` is the same as moving it.
    plots : dict
        The live plots, by name. Each one's `panel` is the HoloViews object on show.
    """

    function: ClassVar[str]
    is_supervised: ClassVar[bool] = False
    # Controls that are no argument of the function.
    switches: ClassVar[tuple[str, ...]] = ()

    def __init__(self, data: xr.Dataset | xr.DataArray, start: Mapping[str, Any]) -> None:
        load_backend()
        self._check_names(start)
        self._data, self._user_callback = data, start.get("callback")
        self._roles = Roles(data, start, self._lacks_y(start), is_coded=self.function == "fsa")
        self._fit = self._wanted = Fit()
        self._requests, self._notice = 0, ""
        controls = Controls({name: v for name, v in start.items() if name not in ("progress", "callback")})
        self.add_controls(controls, self._roles.observations.size, self._roles.features.size)
        self._runner = Runner(self._progressed, self._ended)
        super().__init__(controls, self._picked)
        self._cell = Cell(self._abandon, self._show_calls)
        self.cancel_button.on_click(lambda button: self.cancel())
        self.run_button.on_click(lambda button: self.run())
        for control in controls.values():
            control.observe(lambda change: self.run(), "value")
        if "map" in controls:
            controls["map"].tool.observe(lambda change: self._show(), "value")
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
        """The call that reproduces `result`. An object that has no name gets a placeholder to fill in."""
        self._runner.wait()
        return "".join(self._calls()[:1])

    @property
    def shown_code(self) -> str:
        """The call that reproduces `shown`."""
        self._runner.wait()
        return "".join(self._calls()[-1:])

    @_reporting
    def run(self) -> None:
        """Fit with the controls as they stand."""
        self._requests += 1
        function, arguments = self.call()
        arguments, note = self._roles.assign(arguments)
        self.show_note(note)
        if self._lacks_y(arguments):
            raise ValueError("Choose y to start." if "y" in self.controls else _NO_Y)
        key = call_key(function, arguments)
        fit = self._fit if key == self._fit.key else Fit(function, arguments, key)
        self._start(replace(fit, focus={}, settings=self.controls.settings(), request=self._requests))

    def cancel(self) -> None:
        """Stop the running fit, as the Cancel button does."""
        self._stop("Cancelled.")

    def close(self) -> None:
        """Stop the running fit, and remove the widget."""
        if hasattr(self, "_cell"):
            self._runner.cancel()
            self._cell.close()
        super().close()

    def add_controls(self, controls: Controls, n_observations: int, n_features: int) -> None:
        raise NotImplementedError

    def call(self) -> tuple[str, dict[str, Any]]:
        """The function and the arguments that the controls stand for."""
        is_stability = bool(self.controls.settings().get("stability"))
        self.controls.use("n_resamples", is_stability)
        arguments = {name: v for name, v in self.controls.arguments().items() if name not in self.switches}
        if not is_stability:
            return self.function, arguments
        return f"stability:{self.function}", arguments | {
            "n_resamples": self.controls.settings()["n_resamples"]
        }

    def compute(self, fit: Fit, callback: Callback) -> xr.Dataset:
        """Runs in the background."""
        name, *method = fit.function.split(":")
        function = getattr(xdecomp, name)
        return function(self._data, *method, **values_of(fit.arguments), progress=False, callback=callback)

    def add_stability(self, controls: Controls) -> None:
        controls.flag("stability", controls.is_given("n_resamples") or controls.is_given("fdr"))
        controls.steps("n_resamples", 100, [20, 50, 100, 200, 500, 1000])

    def n_included(self, arguments: Mapping[str, Any]) -> int:
        """How much of the size `include` takes up."""
        try:
            return self._roles.count(values_of(arguments))
        except (KeyError, TypeError, ValueError):
            # The fit refuses the same labels, in the status line.
            return 0

    def add_adjust(self, controls: Controls) -> None:
        terms = [f"{name}{part}" for name in self._roles.dates() for part in (".month", ".season", "")]
        if "adjust" in self._parameters():
            controls.several("adjust", [*terms, *self._roles.targets(wide=True)])

    def add_observation_controls(self, controls: Controls, *ways: str) -> None:
        """`weights`, `missing`, and what shapes the folds. `ways` are the method's own ways of dealing with gaps."""
        controls.choice("weights", [None, *self._roles.weights()])
        controls.choice("missing", ("raise", "drop", "drop_features", "mean", *ways))
        columns, years = self._roles.targets(), [f"{name}.year" for name in self._roles.dates()]
        if "groups" in self._parameters():
            controls.choice("groups", [None, *years, *columns])
        if "time" in self._parameters():
            controls.choice(
                "time", [None, False, True, *columns], str | bool, auto=None, none=False, row_order=True
            )

    def _parameters(self) -> list[str]:
        return list(inspect.signature(getattr(xdecomp, self.function)).parameters)[1:]

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return super()._repr_mimebundle_(**options) | {"text/plain": f"<xdecomp explorer of {self.function}>"}

    def _check_names(self, start: Mapping[str, Any]) -> None:
        known = [*self._parameters(), *self.switches]
        if unknown := [name for name in start if name not in known]:
            raise TypeError(f"{self.function} has no argument {unknown[0]!r}. It has {', '.join(known)}.")

    def _view(self, fit: Fit) -> View:
        return StabilityView() if fit.function.startswith("stability") else self

    def _lacks_y(self, arguments: Mapping[str, Any]) -> bool:
        return self.is_supervised and arguments.get("y") is None

    def _start(self, fit: Fit) -> None:
        def work(callback: Callback) -> Fit:
            def watched(state: xdecomp.State) -> Any:
                return callback(state) or (self._user_callback is not None and self._user_callback(state))

            done = replace(fit, result=self.compute(fit, watched)) if fit.result is None else fit
            return replace(done, shown=self._view(done).part(done, watched))

        self._wanted = fit
        self.say("Fitting…", running=True)
        self.progress.value = 0
        self._runner.submit(work)

    def _stop(self, reason: str) -> None:
        with DRAWING:
            if self._runner.is_busy:
                self._runner.cancel()
                self._give_up(reason)

    def _abandon(self) -> None:
        """Its Cancel button has most likely left the page. Another view of it can still run."""
        self._stop("Cancelled, since its cell was run again or deleted.")
        self._runner.forget()

    @_reporting
    def _picked(self, name: str, x: Span, y: Span) -> None:
        if self._is_map(name):
            self.controls["map"].pick((x, y), self._usable())
        # While a new fit is running, the plot that was tapped is on its way out.
        fit = self._wanted if self._runner.is_busy else self._fit
        if name in self.plots and fit.result is not None and fit.result is self._fit.result:
            focus = self._view(fit).tapped(fit, name, x[0], y[0])
            if focus is not None:
                self._start(replace(fit, focus=focus))

    def _is_map(self, name: str) -> bool:
        """A target that was a feature changes the features, and then the tool no longer knows their places."""
        if "map" not in self.controls or name.split()[0] not in _FEATURE_PLOTS or self._fit.result is None:
            return False
        return len(self._usable()) == self._roles.features.size

    def _usable(self) -> Array:
        """The flat features that hold data."""
        return ~np.isnan(Fitted(self._fit.shown).center)

    @_reporting
    def _progressed(self, state: xdecomp.State) -> None:
        left = "" if state.seconds_left is None else f", about {_duration(state.seconds_left)} left"
        # The refit of a tapped stage is a second call, whose estimate starts again.
        self.progress.value = max(self.progress.value, state.fraction)
        self.say(f"Fitting ({state.stage}): {self.progress.value:.0%}{left}", running=True)
        self.draw(self._view(self._wanted).while_running(self._wanted), {}, only=False)

    @_reporting
    def _ended(self, job: Job) -> None:
        if job.error is not None:
            self._give_up("Cancelled." if isinstance(job.error, xdecomp.Cancelled) else _sentence(job.error))
            return
        warnings = list(dict.fromkeys([*job.outcome.warnings, *job.warnings]))
        self._fit = fit = replace(job.outcome, warnings=warnings, seconds=job.outcome.seconds or job.seconds)
        # A plot may call a verb, such as `estimates`, that has warnings of its own.
        with collect_warnings() as later:
            if not self._show():
                return
        warnings = list(dict.fromkeys([*warnings, *later]))
        if fit.request == self._requests:
            self.say(f"{_done(fit.seconds)} {self._view(fit).hint(fit)}".strip(), warnings=warnings)
            self.progress.value = 1
        else:
            self.say(self._notice, trouble=True)

    def _give_up(self, reason: str) -> None:
        self._notice = reason + " The previous result is still shown." * (self._fit.result is not None)
        if self._show():
            self.say(self._notice, trouble=True)
        self.progress.value = 0

    def _show(self) -> bool:
        """Put the last finished fit on the screen. If that fails, nothing of an earlier one stays."""
        with DRAWING:
            fit = self._fit
            try:
                self.show_calls(self._calls())
                panels = {} if fit.result is None else self._view(fit).panels(_for_plots(fit))
                maps = filter(self._is_map, panels)
                self.draw(
                    panels,
                    {name: self.controls["map"].marks(fit.settings["map"], self._usable()) for name in maps},
                )
                if fit.result is not None:
                    self.facts.value = replace(fit.shown.decomp.summary(), table=None)._repr_html_()
                    self.show_table(self._view(fit).selection(fit), Fitted(fit.shown).features)
            except Exception as error:
                self.draw({}, {})
                self.facts.value = self.table.value = self.calls.value = ""
                self.say(f"The fit ended, but cannot be shown. {_sentence(error)}", trouble=True)
                return False
            return True

    def _calls(self) -> list[str]:
        if (fit := self._fit).result is None:
            return []
        code = call_text(self._data, fit.function, fit.arguments)
        return list(dict.fromkeys([code, self._view(fit).part_code(fit, code)]))

    @_reporting
    def _show_calls(self) -> None:
        self.show_calls(self._calls())


def _for_plots(fit: Fit) -> Fit:
    """Plots take results in the form that `fit.decomp.plot` hands them."""
    return replace(fit, result=restored(fit.result), shown=restored(fit.shown))


def _done(seconds: float) -> str:
    return f"Done in {seconds:.2f} s." if seconds >= 0.01 else "Done in under 0.01 s."


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _sentence(error: Exception) -> str:
    """The library's own refusals are sentences already. Anything else needs its kind named."""
    text = str(error).strip()
    if not (text and isinstance(error, ValueError | TypeError)):
        text = f"It failed with {type(error).__name__}" + (f": {text}" if text else "")
    return text if text.endswith((".", "?")) else f"{text}."
