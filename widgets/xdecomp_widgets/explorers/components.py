"""The explorers of GPower and supervised SVD."""

from __future__ import annotations

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from xdecomp.labels import Fitted

from ..plots import gpower, supsvd
from ..plots.layer import nonzero
from ..plots.style import Panel
from .base import Explorer
from .controls import Controls, decades, starting_rank
from .views import Fit, numbered

_PENALTIES = ("n_nonzero", "rho", "sparsity")
_MOST_COMPONENTS = 12


class _ComponentsExplorer(Explorer):
    """It draws every component, or where there are too many, those from `first_drawn` on."""

    switches: ClassVar[tuple[str, ...]] = ("first_drawn", "stability", "n_resamples")

    def add_components(self, controls: Controls, default: int, most: int, **words: Any) -> None:
        controls.count("k", default, min(most, _MOST_COMPONENTS), **words)
        controls.count("first_drawn", 1, _MOST_COMPONENTS)
        controls.use("first_drawn", False)

    def drawn(self, fit: Fit) -> list[int]:
        numbers = np.atleast_1d(fit.result["component"]).tolist()
        self.controls.use("first_drawn", is_paged := len(numbers) > _MOST_COMPONENTS)
        first = int(np.clip(fit.settings.get("first_drawn", 1), 1, len(numbers))) if is_paged else 1
        return numbers[first - 1 :][:_MOST_COMPONENTS]

    def hint(self, fit: Fit) -> str:
        drawn, count = self.drawn(fit), fit.result["component"].size
        return f"Components {drawn[0]} to {drawn[-1]} of {count} are drawn." if len(drawn) < count else ""


class GPowerExplorer(_ComponentsExplorer):
    """`penalty` chooses which of the three ways to ask for sparsity is in force."""

    function, switches = "gpower", ("penalty", *_ComponentsExplorer.switches)

    def add_controls(self, controls: Controls, n_observations: int, n_features: int) -> None:
        given = [name for name in _PENALTIES if controls.is_given(name)]
        self.add_components(
            controls, starting_rank(n_observations, n_features, 3), min(n_observations, n_features)
        )
        # Several at once are the method's to refuse.
        if len(given) < 2:
            controls.fixed.setdefault("penalty", (given or _PENALTIES)[0])
            controls.choice("penalty", _PENALTIES)
        count = controls.start("n_nonzero", 0, Integral)
        controls.count("n_nonzero", None, min(n_features, max(200, 2 * count)), auto=None)
        controls.number("rho", 0.3, 0, 0.99)
        controls.number("sparsity", 0.8, 0, 0.99)
        controls.choice("reg", ("l1", "l0"))
        controls.flag("center", True)
        controls.flag("standardize")
        self.add_stability(controls)
        controls.feature_sets(self._roles.features, "exclude")
        self.add_adjust(controls)
        controls.fold()
        controls.choice("sign", [None], Integral, non_negative=1)
        controls.flag("block")
        self.add_observation_controls(controls, "pairwise")

    def call(self) -> tuple[str, dict[str, Any]]:
        controls = self.controls
        unused = set(_PENALTIES) - {controls["penalty"].value} if "penalty" in controls else set()
        for name in _PENALTIES:
            controls.use(name, name not in unused)
        function, arguments = super().call()
        return function, {name: value for name, value in arguments.items() if name not in unused}

    def panels(self, fit: Fit) -> dict[str, Panel]:
        drawn = self.drawn(fit)
        held_out = numbered("count", gpower.cv(fit.result)) if "n_selected" in fit.result.dims else {}
        return (
            held_out
            | numbered("weights", gpower.weights(fit.result, drawn))
            | {
                "scores": gpower.scores(fit.result, drawn)[0],
                "variance": gpower.variance(fit.result)[0],
            }
        )

    def selection(self, fit: Fit) -> pd.DataFrame:
        """A row for each weight, so that a feature which two components share is listed under both."""
        fitted, parts = Fitted(fit.result), []
        for number, weights in zip(fit.result["component"].values, fitted.by_feature("weights"), strict=True):
            used = nonzero(weights)
            parts.append(
                pd.DataFrame({"component": number, "weight": weights[used]}, fitted.features.labels(used))
            )
        return pd.concat(parts)


class SupSvdExplorer(_ComponentsExplorer):
    function, is_supervised = "supsvd", True

    def add_controls(self, controls: Controls, n_observations: int, n_features: int) -> None:
        controls.several("y", self._roles.targets(wide=True))
        most = min(n_observations, n_features) - 1
        self.add_components(controls, starting_rank(n_observations, n_features, 2), most, bic="bic")
        controls.count("n_nonzero", None, min(n_features, 200), all=None)
        controls.flag("standardize")
        self.add_stability(controls)
        controls.fold()
        controls.steps("ridge", None, [0, *decades(-4, 1)], auto=None)
        self.add_observation_controls(controls)

    def panels(self, fit: Fit) -> dict[str, Panel]:
        if not (drawn := self.drawn(fit)):
            return {"rank": supsvd.trace(fit.result)[-1]}
        *effects, shares = supsvd.coef(fit.result, components=drawn)
        return {
            **numbered("loadings", supsvd.loadings(fit.result, drawn)),
            "scores": supsvd.scores(fit.result, drawn)[0],
            **numbered("effects", effects),
            "supervised": shares,
        }

    def selection(self, fit: Fit) -> pd.DataFrame:
        table = super().selection(fit)[["signal_variance", "supervised_ratio"]]
        return table.set_axis(["signal", "supervised"], axis=1)
