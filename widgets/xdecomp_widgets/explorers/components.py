"""The explorers of GPower and supervised SVD."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import pandas as pd

from ..plots import gpower, supsvd
from ..plots.style import Panel
from .base import Explorer, Fit, numbered
from .controls import Controls, starting_rank

_PENALTIES = ("n_nonzero", "rho", "sparsity")
_MOST_COMPONENTS = 12


class GPowerExplorer(Explorer):
    """`penalty` chooses which of the three ways to ask for sparsity is in force."""

    function, switches = "gpower", ("penalty",)

    def add_controls(self, controls: Controls, n_observations: int, n_features: int) -> None:
        given = [name for name in _PENALTIES if controls.is_given(name)]
        controls.count(
            "k",
            starting_rank(n_observations, n_features, 3),
            min(n_observations, n_features, _MOST_COMPONENTS),
        )
        # Several at once are the method's to refuse.
        if len(given) < 2:
            controls.fixed.setdefault("penalty", (given or _PENALTIES)[0])
            controls.choice("penalty", _PENALTIES)
        count = controls.start("n_nonzero", starting_rank(n_features, n_features, 10), Integral)
        controls.count("n_nonzero", count, min(n_features, max(200, 2 * count)))
        controls.number("rho", 0.3, 0, 0.99)
        controls.number("sparsity", 0.8, 0, 0.99)
        controls.choice("reg", ("l1", "l0"))
        controls.flag("block")
        controls.flag("center", True)
        controls.flag("standardize")

    def call(self) -> tuple[str, dict[str, Any]]:
        controls = self.controls
        unused = set(_PENALTIES) - {controls["penalty"].value} if "penalty" in controls else set()
        for name in _PENALTIES:
            controls.use(name, name not in unused)
        function, arguments = super().call()
        return function, {name: value for name, value in arguments.items() if name not in unused}

    def panels(self, fit: Fit) -> dict[str, Panel]:
        return numbered("weights", gpower.weights(fit.result, top=15)) | {
            "scores": gpower.scores(fit.result)[0],
            "variance": gpower.variance(fit.result)[0],
        }

    def selection(self, fit: Fit) -> pd.DataFrame:
        return super().selection(fit)[["component", "weight"]]


class SupSvdExplorer(Explorer):
    function = "supsvd"

    def add_controls(self, controls: Controls, n_observations: int, n_features: int) -> None:
        controls.several("y", self.targets())
        most = max(min(n_observations - 1, n_features - 1, _MOST_COMPONENTS), 1)
        controls.count("k", starting_rank(n_observations, n_features, 2), most)
        controls.flag("standardize")

    def panels(self, fit: Fit) -> dict[str, Panel]:
        effects, shares = supsvd.effects(fit.result), supsvd.explained(fit.result)
        others = {"scores": supsvd.scores(fit.result)[0], "coef": effects, "supervised": shares}
        return numbered("loadings", supsvd.loadings(fit.result, top=15)) | others

    def selection(self, fit: Fit) -> pd.DataFrame:
        table = super().selection(fit)[["signal_variance", "supervised_ratio"]]
        return table.set_axis(["signal", "supervised"], axis=1)
