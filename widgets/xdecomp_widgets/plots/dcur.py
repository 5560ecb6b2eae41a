"""The plots of a `dcur` result."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import xarray as xr

from . import charts
from .coordinates import texts
from .style import Panel, panel

__all__ = ["stages", "surface"]

GRID = {"n_columns": "columns", "n_rows": "rows", "k": "k"}
_CURVES = {"n_columns": "error_by_columns", "n_rows": "error_by_rows", "k": "error_by_k"}

Stage = Mapping[str, int]


def stages(fit: xr.Dataset, limit: float = 80) -> list[Panel]:
    """The error by columns, by rows and by k, and the error surface, with the optimal stage marked.

    Parameters
    ----------
    limit : float
        As in `optimal_stage`.
    """
    best = fit.decomp.optimal_stage(limit)
    return [*(error_curve(best, dim) for dim in GRID), error_surface(fit, best)]


overview = stages


def surface(fit: xr.Dataset, limit: float = 80) -> list[Panel]:
    """The error over k and the number of columns, at the optimal number of rows.

    Where only the rows vary, it is over k and the number of rows.
    """
    return [error_surface(fit, fit.decomp.optimal_stage(limit))]


def error_curve(best: xr.Dataset, dim: str, shown: Stage | None = None) -> Panel:
    """One of the curves behind `best`, an optimal stage. A ring marks the stage that is `shown`."""
    sizes, errors = best[f"stage_{dim}"].values, best[_CURVES[dim]].values
    names = GRID[dim], "relative error" if dim == "k" else "mean relative error"
    at = dict(zip(sizes.tolist(), errors, strict=True))
    layers = [*charts.curve(sizes, errors, names), charts.star(int(best[dim]), at[int(best[dim])], "optimum")]
    if shown:
        layers.append(charts.ring(shown[dim], at[shown[dim]], "shown"))
    title = f"Error by {names[0]}"
    if dim == "k":
        title += f", at {int(best['n_columns']):,} columns and {int(best['n_rows']):,} rows"
    return panel(layers, title, *names, padding=0.08, whole=True)


def surface_dims(best: xr.Dataset) -> tuple[str, str]:
    """The size that runs across the surface, and the one that it holds fixed."""
    by_rows = best.sizes["stage_n_columns"] == 1 and best.sizes["stage_n_rows"] > 1
    return ("n_rows", "n_columns") if by_rows else ("n_columns", "n_rows")


def error_surface(fit: xr.Dataset, best: xr.Dataset, shown: Stage | None = None) -> Panel:
    across, fixed = surface_dims(best)
    optimum = {dim: int(best[dim]) for dim in GRID}
    errors = fit["relative_error"]
    errors = errors.expand_dims([dim for dim in GRID if dim not in errors.dims])
    held = (shown or optimum)[fixed]
    errors = errors.sel({fixed: held}).sortby(["k", across]).transpose("k", across)
    sizes, ranks = errors[across].values, errors["k"].values
    marks = [
        mark(np.searchsorted(sizes, stage[across]), np.searchsorted(ranks, stage["k"]), label)
        for mark, stage, label in ((charts.star, optimum, "optimum"), (charts.ring, shown, "shown"))
        if stage
    ]
    title = f"Error at {held:,} {GRID[fixed]}"
    return charts.heat_map(
        errors.values, (GRID[across], texts(sizes)), ("k", texts(ranks)), title, "relative error", marks
    )
