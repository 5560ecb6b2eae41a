"""The explorer of FSA, whose annealing is drawn while it runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from numbers import Integral
from textwrap import fill
from typing import Any

import numpy as np
import xarray as xr

import xdecomp
from xdecomp.algorithms.fsa.families import FAMILIES

from ..plots import fsa
from ..plots.charts import count_axis, notice
from ..plots.strands import MOST_NAMED
from ..plots.style import Panel
from .base import Explorer
from .controls import Controls, decades, starting_rank
from .recording import Recording
from .views import Callback, Fit, numbered

_CV_ONLY = ("measure", "nfolds", "foldid", "keep")
_COX_ONLY = ("event", "strata", "start")


class FsaExplorer(Explorer):
    """With `path` on, the sizes run up to the k that the slider sets."""

    function, is_supervised = "fsa", True
    switches = ("path", "cv", "stability", "n_resamples", "fdr", *_CV_ONLY)

    def add_controls(self, controls: Controls, n_observations: int, n_features: int) -> None:
        self._recordings: dict[str, Recording] = {}
        # The switch `cv` has the name of the argument that gives the folds.
        is_folds = not isinstance(controls.fixed.get("cv"), bool)
        self._folds = {"cv": controls.fixed.pop("cv")} if is_folds and "cv" in controls.fixed else {}
        one_size, columns = controls.is_given("k"), [None, *self._roles.targets()]
        size = max(starting_rank(n_observations, n_features, 20), self.n_included(controls.fixed))
        size = controls.start("k", size, Integral)
        controls.choice("y", [None, *self._roles.targets(wide=True)])
        controls.choice("family", list(FAMILIES))
        controls.choice("event", columns)
        controls.choice("loss", ("logistic", "lorenz", "svm", "hinge"))
        controls.count("k", size, min(n_features, n_observations, max(100, 2 * size)))
        if "k" in controls:
            controls.flag("path", not one_size)
        wants_cv = (
            any(map(controls.is_given, (*_CV_ONLY, "groups"))) or np.ndim(controls.fixed.get("s", 0)) > 0
        )
        controls.flag("cv", wants_cv)
        controls.steps("s", None, [0, *decades(-5, 0)], auto=None)
        controls.flag("additive")
        controls.count("interactions", 0, 10, least=0)
        controls.steps("holdout", None, [0.1, 0.2, 0.25, 0.3, 0.4, 0.5], none=None)
        self.add_stability(controls)
        controls.steps("fdr", None, [0.01, 0.05, 0.1, 0.2, 0.3], none=None)
        controls.feature_sets(self._roles.features, "include", "exclude")
        controls.fold()
        self.add_adjust(controls)
        controls.choice("sign", [None], Integral, non_negative=1, non_positive=-1)
        controls.choice("feature_groups", [None, *self._roles.feature_coordinates("biuOSU")])
        controls.choice("strata", columns)
        controls.choice("start", columns)
        self.add_observation_controls(controls, "indicator")
        controls.steps("niter", 500, [50, 100, 200, 500, 1000, 2000, 5000, 10_000, 50_000])
        controls.steps("mu", 300, [0, 1, 3, 10, 30, 100, 300, 1000])
        controls.choice("schedule", ("inverse", "exponential", "linear"))

    def call(self) -> tuple[str, dict[str, Any]]:
        controls = self.controls
        family, is_stability = controls.settings()["family"], bool(controls.settings()["stability"])
        used = dict.fromkeys(_COX_ONLY, family == "cox") | dict.fromkeys(("path", "cv"), not is_stability)
        for name, is_used in (used | {"loss": family == "binomial", "fdr": is_stability}).items():
            controls.use(name, is_used)
        settings = controls.settings()
        # With a false discovery rate, the size is the method's to choose. A k that came with one is its limit.
        controls.use("k", settings.get("fdr") is None or {"k", "fdr"} <= controls.started)
        function, arguments = super().call()
        if arguments.get("loss") == "logistic":
            del arguments["loss"]
        if is_stability:
            return function, arguments | {"fdr": settings["fdr"]}
        if settings.get("path") and "k" in controls and arguments["k"] >= 1:
            least = min(max(included := self.n_included(arguments), 1), arguments["k"])
            sizes = np.geomspace(arguments["k"], least, arguments.pop("nk", 10)).round().astype(int)
            # Cross-validation must be able to answer that no feature helps.
            nothing = [0] if settings["cv"] and not included else []
            arguments["k"] = nothing + np.unique(sizes).tolist()
        if settings["cv"]:
            return "cv_fsa", arguments | self._folds | {
                name: settings[name] for name in _CV_ONLY if name in settings
            }
        return function, arguments | self._folds

    def compute(self, fit: Fit, callback: Callback) -> xr.Dataset:
        if fit.function.startswith("stability"):
            return super().compute(fit, callback)
        # The fit on show keeps its recording, since Cancel goes back to it.
        kept = {key: old for key, old in self._recordings.items() if key == self._fit.key}
        recording = Recording(self._roles.features_of(fit.arguments))
        self._recordings = kept | {fit.key: recording}

        def record(state: xdecomp.State) -> bool:
            recording.add(state)
            return callback(state)

        return super().compute(fit, record)

    def while_running(self, fit: Fit) -> dict[str, Panel]:
        recording = self._recordings.get(fit.key)
        return recording.panels() if recording else {}

    def part(self, fit: Fit, callback: Callback) -> xr.Dataset:
        result = fit.result
        return result.sel(k=fsa.size_of(result, fit.focus.get("k"))) if "k" in result.dims else result

    def part_code(self, fit: Fit, code: str) -> str:
        return f"{code}.sel(k={int(fit.shown['k'])})" if "k" in fit.result.dims else code

    def hint(self, fit: Fit) -> str:
        return "Tap a k on a curve to see that model." * (fit.result["k"].size > 1)

    def panels(self, fit: Fit) -> dict[str, Panel]:
        result, size, panels = fit.result, int(fit.shown["k"]), {}
        is_curved = fsa.is_curved(result)
        if result["k"].size > 1 and not is_curved:
            panels["path"] = fsa.coefficient_path(result, shown=size)
        # A curve has no one coefficient, but a map of them still shows where the features are.
        if not is_curved or "map" in self.controls:
            panels |= numbered("coef", fsa.feature_coef(fit.shown)) | numbered(
                "response", fsa.response_maps(fit.shown)
            )
        if result["k"].size > 1:
            curve = fsa.validation_curve if "cv_mean" in result else fsa.deviance_curve
            panels["fit"] = curve(result, size)
        has_holdout = "holdout" in result.data_vars
        further: dict[Callable[..., list[Panel]], bool] = {
            fsa.effects: is_curved,
            fsa.estimates: has_holdout,
            fsa.calibration: has_holdout,
            fsa.survival: result["family"].item() == "cox",
        }
        for kind in (kind for kind, applies in further.items() if applies and size):
            # In the data's own units, one feature's interval can dwarf all the others.
            options = {"standardize": True} if kind is fsa.estimates else {}
            try:
                panels |= numbered(kind.__name__, kind(fit.shown, **options))
            except ValueError as error:
                # Too many strata to draw, or a loss that has no intervals, is no reason to hide the rest.
                panels[kind.__name__] = notice(kind.__name__.capitalize(), fill(str(error), 48), "", "")
        return panels | self._recordings[fit.key].panels(fsa.by_use(result)[:MOST_NAMED])

    def tapped(self, fit: Fit, name: str, x: float, y: float) -> Mapping[str, int] | None:
        if name not in ("path", "fit"):
            return None
        sizes = np.sort(fit.result["k"].values)
        places, options = count_axis(sizes)
        distances = np.log(places / max(x, places[0])) if options.get("logx") else places - x
        return {"k": int(sizes[np.abs(distances).argmin()])}
