"""The plots of a `gpower` or `gpower_path` result."""

from __future__ import annotations

from typing import Any

import holoviews as hv
import numpy as np
import xarray as xr

from . import charts
from .components import chosen, patterns, scores
from .coordinates import texts
from .kinds import values_of
from .style import BLUE, CYCLE, Panel, panel, styled
from .var_exp import variance

__all__ = ["path", "scores", "trace", "variance", "weights"]


def overview(fit: xr.Dataset, components: Any = None, top: int | None = None) -> list[Panel]:
    """The weights and the scores, or a path's variance against its sparsity."""
    return path(fit) if "rho" in fit.dims else [*weights(fit, components, top), *scores(fit, components)[:1]]


def weights(fit: xr.Dataset, components: Any = None, top: int | None = None) -> list[Panel]:
    """The non-zero weights of each component.

    Parameters
    ----------
    components : int or list of int, optional
        The default is all, up to twelve.
    top : int, optional
        How many names a table shows. The default is every non-zero weight, up to 100.
    """
    return patterns(fit, "weights", components, top, sparse=True)


def trace(fit: xr.Dataset, components: Any = None) -> list[Panel]:
    """The objective after each step, for the block or for each component (by default, up to ten)."""
    steps, names = fit["iteration"].values, ("iteration", "objective")
    objective = values_of(fit, "objective", "component", "iteration")
    if fit["block"].all():
        layers = charts.curve(steps, objective[0], names)
    else:
        numbers = texts(np.atleast_1d(fit["component"]))
        lines = {f"component {numbers[i]}": objective[i] for i in chosen(fit, components, len(CYCLE))}
        layers = charts.curves(steps, lines, names)
    title = charts.convergence(fit)
    return [panel(layers, title, *names, padding=0.05, legend_cols=3, whole=True)]


def path(fit: xr.Dataset) -> list[Panel]:
    """The variance explained against the sparsity, and the number of weights at each penalty."""
    if "rho" not in fit.dims:
        raise ValueError("This fit has one penalty, and so no path. Use gpower_path(k, rho=[...]).")
    fit = fit[["explained_variance_ratio", "n_nonzero", "sparsity"]].sortby("rho")
    rhos = fit["rho"].values
    shares, counts, sparsity = (fit[name].values.reshape(len(rhos), -1).sum(axis=1) for name in fit.data_vars)
    explained, zeros = 100 * shares, 100 * sparsity
    names = "sparsity (% of weights that are zero)", "variance explained (%)"
    hover = [("rho", "@rho"), ("non-zero weights", "@count"), (names[0], "@x"), (names[1], "@y")]
    trade = [
        styled(hv.Curve((zeros, explained), "x", "y"), color=BLUE, line_width=2),
        styled(
            hv.Scatter((zeros, explained, rhos, counts), "x", ["y", "rho", "count"]),
            hover,
            color=BLUE,
            size=6,
        ),
    ]
    count_names = "rho", "non-zero weights"
    logarithmic = charts.log_counts("y", max(counts.min(), 1), max(counts.max(), 1))
    return [
        panel(trade, "Variance against sparsity", *names, padding=0.05, ylim=(0, 1.08 * explained.max())),
        panel(charts.curve(rhos, counts, count_names), "Weights kept", *count_names, **logarithmic),
    ]
