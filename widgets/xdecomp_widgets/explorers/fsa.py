"""The explorer of FSA, whose annealing is drawn while it runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray as Array

import xdecomp
from xdecomp.labels import Axis, locate

from ..plots import fsa
from ..plots.layer import strongest
from ..plots.strands import MOST_NAMED, MOST_STRANDS, Strands, annealing, one_number
from ..plots.style import Panel
from .base import Explorer, Fit, numbered
from .controls import Controls, starting_rank

_FAMILIES = ("gaussian", "binomial", "poisson", "multinomial", "mgaussian", "cox")
_CV_ONLY = ("measure", "nfolds", "foldid", "groups", "keep")
_MOST_RECORDED, _MOST_STEPS = 2000, 200


@dataclass
class Recording:
    """The annealing as its callback sees it, in bounded memory: the strongest features at spaced steps."""

    steps: list[tuple[int, int, Array, Array]] = field(default_factory=list)
    stride: int = 1
    in_folds: bool = False

    def add(self, state: xdecomp.State) -> None:
        if state.stage == "folds":
            # Folds anneal side by side. The fit to all the data comes after them.
            self.steps, self.stride, self.in_folds = [], 1, state.iteration != state.total
        if self.in_folds or state.stage != "anneal" or "coef" not in state.values:
            return
        features, coef = state.values["features"], state.values["coef"]
        values = one_number(coef.reshape(len(features), -1)) * state.values["scale"]
        kept = np.sort(strongest(values, _MOST_RECORDED))
        # The latest step is always held, and gives way to the next unless it is on the stride.
        steps = self.steps[:-1] if self.steps and (self.steps[-1][0] - 1) % self.stride else self.steps
        if len(steps) > _MOST_STEPS:
            steps, self.stride = steps[::2], 2 * self.stride
        self.steps = [*steps, (state.iteration, len(features), features[kept], values[kept])]

    def panels(self, axis: Axis) -> dict[str, Panel]:
        if len(steps := self.steps) < 2:
            return {}
        positions = np.empty(0, np.intp)
        for _, _, features, values in reversed(steps):
            others = ~np.isin(features, positions)
            positions = np.append(
                positions, features[others][strongest(values[others], MOST_STRANDS - len(positions))]
            )
            if len(positions) == MOST_STRANDS:
                break
        table, order = np.full((len(steps), len(positions)), np.nan), np.argsort(positions)
        for row, (_, _, features, values) in zip(table, steps, strict=True):
            drawn = np.isin(features, positions)
            row[order[np.searchsorted(positions[order], features[drawn])]] = values[drawn]
        iterations, sizes = np.array([step[:2] for step in steps]).T
        strands = Strands(iterations, axis, positions, table, min(MOST_NAMED, len(positions)))
        return {"trace": annealing(strands, sizes)[0]}


class FsaExplorer(Explorer):
    """With `path` on, the sizes run up to the k that the slider sets."""

    function, switches, tappable = "fsa", ("path", "cv", *_CV_ONLY), ("path", "fit")

    def add_controls(self, controls: Controls, n_observations: int, n_features: int) -> None:
        self._recordings: dict[str, Recording] = {}
        one_size = controls.is_given("k")
        size = controls.start("k", starting_rank(n_observations, n_features, 20), Integral)
        controls.choice("y", [None, *self.targets()])
        controls.choice("family", _FAMILIES)
        controls.choice("loss", ("logistic", "lorenz", "svm", "hinge"))
        controls.count("k", size, min(n_features, n_observations, max(100, 2 * size)))
        if "k" in controls:
            controls.flag("path", not one_size)
        controls.flag("cv", any(map(controls.is_given, _CV_ONLY)) or np.ndim(controls.fixed.get("s", 0)) > 0)
        controls.steps(
            "s", 0, [0, *(float(f"{digit}e{power}") for power in range(-5, 1) for digit in (1, 3))]
        )
        controls.steps("niter", 500, [50, 100, 200, 500, 1000, 2000, 5000, 10_000, 50_000])
        controls.steps("mu", 300, [0, 1, 3, 10, 30, 100, 300, 1000])
        controls.choice("schedule", ("inverse", "exponential", "linear"))

    def call(self) -> tuple[str, dict[str, Any]]:
        controls = self.controls
        controls.use("loss", controls.arguments()["family"] == "binomial")
        arguments = controls.arguments()
        if arguments.pop("path", False) and "k" in controls and arguments["k"] > 0:
            least = min(max(self._count(arguments.get("include")), 1), arguments["k"])
            sizes = np.geomspace(arguments["k"], least, arguments.pop("nk", 10)).round().astype(int)
            arguments["k"] = np.unique(sizes).tolist()
        if arguments.get("loss") == "logistic":
            del arguments["loss"]
        if arguments.pop("cv"):
            return "cv_fsa", arguments
        return "fsa", {name: value for name, value in arguments.items() if name not in _CV_ONLY}

    def _count(self, include: Any) -> int:
        """How many features these labels, this slice or this mask force into every model."""
        if isinstance(include, slice):
            return len(locate(include, self._features.labels(), "include"))
        given = np.atleast_1d([] if include is None else include)
        return int(given.sum()) if given.dtype == bool else len(given)

    def compute(self, fit: Fit, callback: Callable[[xdecomp.State], bool]) -> xr.Dataset:
        # The fit on show keeps its recording, since Cancel goes back to it.
        kept = {code: old for code, old in self._recordings.items() if code == self._fit.code}
        recording = Recording()
        self._recordings = kept | {fit.code: recording}

        def record(state: xdecomp.State) -> bool:
            recording.add(state)
            return callback(state)

        return super().compute(fit, record)

    def _trace(self, fit: Fit) -> dict[str, Panel]:
        return self._recordings.get(fit.code, Recording()).panels(self._features)

    def while_running(self) -> dict[str, Panel]:
        return self._trace(self._wanted)

    def part(self, fit: Fit, callback: Any) -> xr.Dataset:
        result = fit.result
        return result.sel(k=fsa.size_of(result, fit.focus.get("k"))) if "k" in result.dims else result

    def panels(self, fit: Fit) -> dict[str, Panel]:
        result, size, panels = fit.result, int(fit.shown["k"]), {}
        self.hint = "Tap a k on the path to see that model." * (result["k"].size > 1)
        if result["k"].size > 1:
            panels["path"] = fsa.coefficient_path(result, shown=size)
        panels |= numbered("coef", fsa.coef(fit.shown, top=15))
        if result["k"].size > 1:
            curve = fsa.validation_curve if "cv_mean" in result else fsa.deviance_curve
            panels["fit"] = curve(result, size)
        return panels | self._trace(fit)

    def tapped(self, name: str, x: float, y: float) -> Mapping[str, int]:
        sizes = self._fit.result["k"].values
        return {"k": int(sizes[np.abs(np.log(sizes / max(x, 1))).argmin()])}
