"""The explorers of CUR and dynamic CUR."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from ..plots import cur, dcur
from ..plots.style import Panel
from .base import Callback, Explorer, Fit, numbered
from .code import call_text
from .controls import Controls, starting_rank

_METHODS = ("leverage", "mixture", "random", "deim", "greedy")
_RUNGS = 8
_GRID_ARGUMENTS = ("k", "columns", "rows", "n_columns", "n_rows", "dynamic_columns", "dynamic_rows", "skip")


def _add_cur_controls(controls: Controls, n: int, p: int, method: str) -> None:
    """A size keeps the form that it was given in: a count, or a proportion."""
    rank = controls.start("k", starting_rank(n, p), Integral)
    if 0 < controls.start("k", 1, float) < 1:
        controls.number("k", 0.8, 0.05, 0.99)
    else:
        controls.count("k", rank, min(n, p, max(50, 2 * rank)))
    for name, total, default in (("columns", p, rank), ("rows", n, 2 * rank)):
        if controls.is_given(name):
            controls.number(name, 1, 0.01, 1)
        elif controls.is_given(f"n_{name}") or not controls.is_given("max_error"):
            count = controls.start(f"n_{name}", max(min(default, total), 1), Integral)
            controls.count(f"n_{name}", count, min(total, max(200, 2 * count)))
    if controls.is_given("max_error"):
        controls.number("max_error", 0.5, 0.01, 0.99)
    controls.choice("method", sorted(_METHODS, key=lambda name: name != method))
    controls.flag("center", True)
    controls.flag("standardize")


class CurExplorer(Explorer):
    function = "cur"

    def add_controls(self, controls: Controls, n_observations: int, n_features: int) -> None:
        _add_cur_controls(controls, n_observations, n_features, "greedy")

    def panels(self, fit: Fit) -> dict[str, Panel]:
        return numbered("columns", cur.leverage(fit.result)) | {
            "rows": cur.leverage(fit.result, "rows")[-1],
            "variance": cur.variance(fit.result)[0],
        }


class DynamicCurExplorer(Explorer):
    """An axis with no starting size gets a ladder of counts, up to the one that its slider sets."""

    function, switches, tappable = "dcur", ("limit",), ("surface", *dcur.GRID)

    def add_controls(self, controls: Controls, n_observations: int, n_features: int) -> None:
        self._ladders = []
        sides = {"columns": min(40, n_features // 2), "rows": min(80, n_observations // 2)}
        for name, top in sides.items():
            if not (controls.is_given(name) or controls.is_given(f"n_{name}")):
                controls.fixed[f"n_{name}"] = max(top, 1)
                if not controls.is_given(f"dynamic_{name}"):
                    self._ladders.append(f"n_{name}")
        _add_cur_controls(controls, n_observations, n_features, "leverage")
        stepped = [name for name in sides if {name, f"n_{name}"} & controls.keys() - {*self._ladders}]
        for name in stepped:
            controls.flag(f"dynamic_{name}")
        if stepped:
            controls.number("skip", 0.05, 0.01, 0.5)
        controls.number("limit", 80, 5, 100, step=5)

    def call(self) -> tuple[str, dict[str, Any]]:
        function, arguments = super().call()
        for name in self._ladders:
            rungs = np.ceil(arguments[name] * np.arange(1, _RUNGS + 1) / _RUNGS)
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
            **numbered("columns", cur.leverage(fit.shown)[:1]),
            **{dim: dcur.error_through(result, best, dim, stage) for dim in varying},
        }

    def tapped(self, name: str, x: float, y: float) -> Mapping[str, int]:
        stages, stage = self._fit.result, self._stage(self._fit)
        if name != "surface":
            sizes = stages[name].values
            return stage | {name: int(sizes[np.abs(sizes - x).argmin()])}
        cells = {dcur.surface_dims(self._best(self._fit))[0]: x, "k": y}
        return stage | {
            dim: int(stages[dim].values.take(max(round(at), 0), mode="clip")) for dim, at in cells.items()
        }
