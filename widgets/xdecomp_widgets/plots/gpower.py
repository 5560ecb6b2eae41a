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
from .style import BLUE, CYCLE, Panel, counted, panel, styled
from .var_exp import variance

__all__ = ["cv", "path", "scores", "trace", "variance", "weights"]


def overview(fit: xr.Dataset, components: Any = None, top: int | None = None) -> list[Panel]:
    """The weights and the scores, with the held-out curve if that chose the count; or a path's curves."""
    if _along(fit) in ("rho", "n_nonzero"):
        return [*cv(fit), *path(fit)[:1]] if "cv_explained" in fit.data_vars else path(fit)
    return [*weights(fit, components, top), *scores(fit, components)[:1], *(cv(fit) if _along(fit) else [])]


def _along(fit: xr.Dataset) -> str | None:
    return next((name for name in ("rho", "n_nonzero", "n_selected") if name in fit.dims), None)


def cv(fit: xr.Dataset) -> list[Panel]:
    """The held-out variance at each count or penalty, with its standard error, beside that of dense PCA."""
    if not (along := _along(fit)) or "cv_explained" not in fit.data_vars:
        raise ValueError(
            "This fit has no held-out curve. Leave the size out, as in gpower(k), or use gpower_path with cv=5."
        )
    fit = fit[[name for name in fit.data_vars if str(name).startswith("cv_")]].sortby(along)
    steps, dense = fit[along].values, 100 * values_of(fit, "cv_explained_pca").item()
    mean, spread = (100 * values_of(fit, name, along) for name in ("cv_explained", "cv_explained_sd"))
    names = "rho" if along == "rho" else "weights in each component", "held-out variance (%)"
    layers = [
        charts.band(steps, mean, np.nan_to_num(spread)),
        *charts.curve(steps, mean, names, label="sparse"),
        charts.level(dense, steps[0], steps[-1], "dense PCA"),
    ]
    title = f"Held-out variance: {dense:.1f}% for dense PCA"
    if "cv_count" in fit.data_vars and (count := values_of(fit, "cv_count").item()) in steps:
        share = mean[steps == count][0]
        layers.append(charts.star(count, share, "chosen"))
        title = f"Held-out variance: {share:.1f}% with {counted(int(count), 'weight')} each"
    top = max(dense, np.nanmax(mean + np.nan_to_num(spread), initial=0)) or 1
    # Far too few weights can lose to the mean by any amount, which would flatten the rest.
    limits = np.clip(1.08 * np.nanmin(mean, initial=0), -top, 0), 1.08 * top
    options = {"padding": 0.05} if along == "rho" else charts.log_counts("x", steps[0], steps[-1])
    return [panel(layers, title, *names, ylim=limits, **options)]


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
    if (along := _along(fit)) not in ("rho", "n_nonzero"):
        raise ValueError("This fit has one size, and so no path. Use gpower_path(k, n_nonzero=[...]).")
    steps = np.sort(fit[along].values)
    sizes = fit["n_nonzero"] if along == "rho" else (fit["weights"].fillna(0) != 0)
    explained, counts, zeros = (
        scale * values.sum([dim for dim in values.dims if dim != along]).sortby(along).values
        for scale, values in ((100, fit["explained_variance_ratio"]), (1, sizes), (100, fit["sparsity"]))
    )
    names = "sparsity (% of weights that are zero)", "variance explained (%)"
    hover = [(along, "@step"), ("non-zero weights", "@count"), (names[0], "@x"), (names[1], "@y")]
    trade = [
        styled(hv.Curve((zeros, explained), "x", "y"), color=BLUE, line_width=2),
        styled(
            hv.Scatter((zeros, explained, steps, counts), "x", ["y", "step", "count"]),
            hover,
            color=BLUE,
            size=6,
        ),
    ]
    panels = [
        panel(trade, "Variance against sparsity", *names, padding=0.05, ylim=(0, 1.08 * explained.max()))
    ]
    if along == "n_nonzero":
        return panels
    count_names = along, "non-zero weights"
    logarithmic = charts.log_counts("y", max(counts.min(), 1), max(counts.max(), 1))
    return [
        *panels,
        panel(charts.curve(steps, counts, count_names), "Weights kept", *count_names, **logarithmic),
    ]
