"""FSA's annealing, recorded from its callback so that it can be drawn while it runs."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray as Array

import xdecomp
from xdecomp.labels import Axis

from ..plots.layer import strongest
from ..plots.strands import MOST_NAMED, MOST_STRANDS, Strands, annealing, one_number
from ..plots.style import Panel

_MOST_RECORDED, _MOST_STEPS = 2000, 200


@dataclass
class Recording:
    """The strongest features at spaced steps, in bounded memory.

    A step is its iteration, the model's size, some features' flat positions and their coefficients.
    """

    axis: Axis
    steps: list[tuple[int, int, Array, Array]] = field(default_factory=list)
    stride: int = 1

    def add(self, state: xdecomp.State) -> None:
        if state.stage != "anneal" or "coef" not in state.values:
            return
        features, coef = state.values["features"], state.values["coef"]
        values = one_number(coef.reshape(len(features), -1)) * state.values["scale"]
        kept = np.sort(strongest(values, _MOST_RECORDED))
        # The column for a feature's gaps follows the feature's own, under the same position.
        kept = kept[np.unique(features[kept], return_index=True)[1]]
        # The latest step is always held, and gives way to the next unless it is on the stride.
        steps = self.steps[:-1] if self.steps and (self.steps[-1][0] - 1) % self.stride else self.steps
        if len(steps) > _MOST_STEPS:
            steps, self.stride = steps[::2], 2 * self.stride
        self.steps = [*steps, (state.iteration, state.values["size"], features[kept], values[kept])]

    def panels(self, named: Array | None = None) -> dict[str, Panel]:
        """The annealing so far. The features `named` get the colours, in order."""
        steps = self.steps
        if len(steps) < 2:
            return {}
        positions = np.empty(0, np.intp) if named is None else named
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
        # Until the end it is not known which features will stay, and their colours would flicker.
        n_named = 0 if named is None else min(len(named), MOST_NAMED)
        return {"trace": annealing(Strands(iterations, self.axis, positions, table, n_named), sizes)[0]}
