"""Many features' coefficients as curves: along a path of sizes, or through the annealing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import holoviews as hv
import numpy as np
from numpy.typing import NDArray as Array

from xdecomp.labels import Axis

from . import charts
from .coordinates import distinct, labels
from .style import CYCLE, GREY, Panel, counted, panel, styled

MOST_STRANDS, MOST_NAMED = 120, 6
STANDARDISED = "standardised coefficient"


@dataclass(frozen=True)
class Strands:
    """`values` is (steps, features), NaN where a feature is out. The first `named` features get `colours`."""

    steps: Array
    axis: Axis
    positions: Array
    values: Array
    named: int
    colours: Sequence[str] = CYCLE


def one_number(coef: Array) -> Array:
    """Coefficients (..., responses) as they are for one response, and as their norm for several."""
    return coef[..., 0] if coef.shape[-1] == 1 else np.linalg.norm(coef, axis=-1)


def strand_layers(strands: Strands) -> list[Any]:
    full = labels(strands.axis, strands.positions)
    short = distinct(labels(strands.axis, strands.positions[: strands.named], bare=True), 19)
    paths = []
    for number, values in enumerate(strands.values.T):
        # An exchange can bring a dropped feature back, and its curve keeps the gap.
        present = np.flatnonzero(~np.isnan(values))
        alive = slice(present[0], present[-1] + 1) if present.size else slice(0)
        key = short[number] if number < strands.named else "other"
        paths.append({"x": strands.steps[alive], "y": values[alive], "name": full[number], "key": key})
    hover, palette = [("feature", "@name")], dict(zip(short, cycle(strands.colours)))
    rest, first = (
        hv.Contours(some, ["x", "y"], ["name", "key"])
        for some in (paths[strands.named :], paths[: strands.named])
    )
    return [
        styled(rest, hover, color="key", cmap={"other": GREY}, line_width=1, alpha=0.8, show_legend=False),
        styled(first, hover, color="key", cmap=palette, line_width=2, show_legend=True),
    ]


def annealing(strands: Strands, sizes: Array) -> list[Panel]:
    """The coefficients and the model size."""
    steps, title = strands.steps, f"Annealing: {counted(int(sizes[-1]), 'feature')} left"
    span = steps[0], max(steps[-1], steps[0] + 1)
    names, counts = ("iteration", "features kept"), charts.log_counts("y", sizes.min(), sizes.max())
    return [
        panel(
            strand_layers(strands),
            title,
            "iteration",
            STANDARDISED,
            legend_cols=3,
            padding=(0, 0.05),
            xlim=span,
        ),
        panel(charts.curve(steps, sizes, names), "Model size", *names, xlim=span, **counts),
    ]
