"""The explorers of CUR and dynamic CUR."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ..plots import cur, dcur
from ..plots.style import Panel
from .base import Explorer
from .code import call_text
from .controls import Controls, decades, starting_rank
from .views import Callback, Fit, numbered

_METHODS = ("greedy", "deim", "leverage", "mixture", "random")
_RUNGS = 8
_GRID_ARGUMENTS = ("k", "columns", "rows", "n_columns", "n_rows", "dynamic_columns", "dynamic_rows", "skip")


def _add_sizes(controls: Controls, n: int, p: int, rank: int | None) -> None:
    """A size keeps the form that it was given in: a count, or a proportion. With no `rank`, sizes may be "auto"."""
    words: dict[str, Any] = {"auto": None} if rank is None else {}
    is_implied = any(map(controls.is_given, ("k", "max_error", "max_cost", "per_group", "include")))
    columns = None if is_implied else starting_rank(n, p)
    for name, total, default in (("columns", p, columns), ("rows", n, None)):
        if controls.is_given(name):
            controls.number(name, 1, 0.01, 1)
        else:
            controls.count(f"n_{name}", default, min(total, 100), **words)
    if 0 < controls.start("k", 1, float) < 1:
        controls.number("k", 0.8, 0.05, 0.99)
    else:
        controls.count("k", rank, min(n, p, 50), **words)
    if controls.is_given("max_error"):
        controls.number("max_error", 0.5, 0.01, 0.99)


class CurExplorer(Explorer):
    function, switches = "cur", ("stability", "n_resamples")

    def add_controls(self, controls: Controls, n_observations: int, n_features: int) -> None:
        _add_sizes(controls, n_observations, n_features, None)
        controls.choice("method", _METHODS)
        controls.flag("center", True)
        controls.flag("standardize")
        self.add_stability(controls)
        if self._roles.is_spatial:
            controls.choice("target", [None, *self._roles.fields(), *self._roles.targets(wide=True)])
        # The map can add to a mask, and a list to names. Any other target stays as it was given.
        is_mask = getattr(controls.fixed.get("target"), "dtype", None) == np.bool_
        is_set = is_mask or not (self._roles.is_spatial and controls.is_given("target"))
        controls.feature_sets(self._roles.features, "include", "exclude", *["target"] * is_set)
        controls.choice("together", [None, *self._roles.sites()])
        self.add_adjust(controls)
        controls.fold()
        controls.steps("noise", None, decades(-3, 1), none=None)
        controls.choice("cost", [None, *self._roles.feature_coordinates("iuf")])
        if "cost" in controls or controls.is_given("cost"):
            controls.steps("max_cost", None, decades(0, 5), none=None)
        controls.choice("feature_groups", [None, *self._roles.feature_coordinates("biuOSU")])
        if "feature_groups" in controls or controls.is_given("feature_groups"):
            controls.count("per_group", None, 10, none=None)
        self.add_observation_controls(controls, "pairwise")

    def call(self) -> tuple[str, dict[str, Any]]:
        settings = self.controls.settings()
        for name, needed in (("max_cost", "cost"), ("per_group", "feature_groups")):
            self.controls.use(name, settings.get(needed) is not None)
        return super().call()

    def panels(self, fit: Fit) -> dict[str, Panel]:
        result = fit.result
        panels = numbered("columns", cur.feature_picks(result)) | numbered("target", cur.target_map(result))
        if "cv_error" in result:
            panels["error"] = cur.error(result)[0]
            if result["method"].item() not in ("greedy", "deim"):
                panels |= numbered("leverage", cur.leverage(result)[:1])
        panels["rows"] = cur.leverage(result, "rows")[-1]
        if fit.settings.get("k") is not None or "cv_error" not in result:
            panels["variance"] = cur.variance(result)[0]
        return panels


class DynamicCurExplorer(Explorer):
    """An axis with no starting size gets a ladder of counts, up to the one that its slider sets."""

    function, switches = "dcur", ("limit",)

    def add_controls(self, controls: Controls, n_observations: int, n_features: int) -> None:
        self._ladders = []
        least = min(2 * self.n_included(controls.fixed), n_features)
        sides = {"columns": max(min(40, n_features // 2), least), "rows": min(80, n_observations // 2)}
        for name, top in sides.items():
            if not (controls.is_given(name) or controls.is_given(f"n_{name}")):
                controls.fixed[f"n_{name}"] = max(top, 1)
                if not controls.is_given(f"dynamic_{name}"):
                    self._ladders.append(f"n_{name}")
        _add_sizes(controls, n_observations, n_features, starting_rank(n_observations, n_features))
        controls.choice("method", sorted(_METHODS, key=lambda method: method != "leverage"))
        controls.flag("center", True)
        controls.flag("standardize")
        stepped = [name for name in sides if {name, f"n_{name}"} & controls.keys() - {*self._ladders}]
        for name in stepped:
            controls.flag(f"dynamic_{name}")
        if stepped:
            controls.number("skip", 0.05, 0.01, 0.5)
        controls.number("limit", 80, 5, 100, step=5)
        controls.feature_sets(self._roles.features, "include", "exclude")
        self.add_adjust(controls)
        controls.fold()
        self.add_observation_controls(controls, "pairwise")

    def call(self) -> tuple[str, dict[str, Any]]:
        function, arguments = super().call()
        for name in self._ladders:
            top = arguments[name]
            least = min(self.n_included(arguments), top) if name == "n_columns" else 0
            rungs = np.ceil(np.linspace(least or top / _RUNGS, top, _RUNGS).round(9))
            arguments[name] = np.unique(rungs.astype(int)).tolist()
        return function, arguments

    def part(self, fit: Fit, callback: Callback) -> xr.Dataset:
        stages = fit.result.sel(fit.focus)
        return stages.decomp.refit(self._data, fit.settings["limit"], progress=False, callback=callback)

    def part_code(self, fit: Fit, code: str) -> str:
        # The two functions differ in their default method.
        others = {name: value for name, value in fit.arguments.items() if name not in _GRID_ARGUMENTS}
        stage = {dim: self._stage(fit)[dim] for dim in ("k", "n_columns", "n_rows")}
        return call_text(self._data, "cur", stage | others | {"method": fit.result["method"].item()})

    def hint(self, fit: Fit) -> str:
        return "Tap a stage to see its selection."

    def _best(self, fit: Fit) -> xr.Dataset:
        return fit.result.decomp.optimal_stage(fit.settings["limit"])

    def _stage(self, fit: Fit) -> dict[str, int]:
        """A mixture keeps other counts than it is asked for, so the fit on show cannot name its stage."""
        return dict(fit.focus) or {
            dim: int(value) for dim, value in self._best(fit).coords.items() if dim in dcur.GRID
        }

    def panels(self, fit: Fit) -> dict[str, Panel]:
        result, best, stage = fit.result, self._best(fit), self._stage(fit)
        varying = [dim for dim in dcur.GRID if result.sizes[dim] > 1]
        return {
            "surface": dcur.error_surface(result, best, stage),
            **numbered("columns", cur.picks(fit.shown)),
            **{dim: dcur.error_through(result, best, dim, stage) for dim in varying},
        }

    def tapped(self, fit: Fit, name: str, x: float, y: float) -> Mapping[str, int] | None:
        if name not in ("surface", *dcur.GRID):
            return None
        stages, stage = fit.result, self._stage(fit)
        if name != "surface":
            sizes = stages[name].values
            return stage | {name: int(sizes[np.abs(sizes - x).argmin()])}
        cells = {dcur.surface_dims(self._best(fit))[0]: x, "k": y}
        return stage | {
            dim: int(stages[dim].values.take(max(round(at), 0), mode="clip")) for dim, at in cells.items()
        }
