"""The plots of a `dcur` result."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import xarray as xr

from . import charts
from .coordinates import texts
from .style import Panel, counted, panel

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


def _errors(fit: xr.Dataset) -> xr.DataArray:
    errors = fit["relative_error"]
    return errors.expand_dims([dim for dim in GRID if dim not in errors.dims]).sortby(list(GRID))


def _at(stage: Stage, *dims: str) -> str:
    """Such as "1 column and 20 rows"."""
    return " and ".join(
        f"k = {stage[dim]}" if dim == "k" else counted(stage[dim], GRID[dim][:-1]) for dim in dims
    )


def _optimum(best: xr.Dataset) -> dict[str, int]:
    return {dim: int(best[dim]) for dim in GRID}


def error_curve(best: xr.Dataset, dim: str) -> Panel:
    """One of the curves behind `best`, an optimal stage."""
    sizes, errors = best[f"stage_{dim}"].values, best[_CURVES[dim]].values
    names = GRID[dim], "relative error" if dim == "k" else "mean relative error"
    star = charts.star(int(best[dim]), errors[sizes == int(best[dim])][0], "optimum")
    title = f"Error by {names[0]}" + (
        f", at {_at(_optimum(best), 'n_columns', 'n_rows')}" if dim == "k" else ""
    )
    return panel([*charts.curve(sizes, errors, names), star], title, *names, padding=0.08, whole=True)


def error_through(fit: xr.Dataset, best: xr.Dataset, dim: str, shown: Stage) -> Panel:
    """The error along one size, with the other two at the stage `shown`. The optimum is starred if it is here."""
    held, optimum = {other: shown[other] for other in GRID if other != dim}, _optimum(best)
    errors, names = _errors(fit).sel(held), (GRID[dim], "relative error")
    layers = charts.curve(errors[dim].values, errors.values, names)
    if held.items() <= optimum.items():
        layers.append(charts.star(optimum[dim], float(best["relative_error"]), "optimum"))
    layers.append(charts.ring(shown[dim], float(errors.sel({dim: shown[dim]})), "shown"))
    return panel(layers, f"Error by {names[0]}, at {_at(shown, *held)}", *names, padding=0.08, whole=True)


def surface_dims(best: xr.Dataset) -> tuple[str, str]:
    """The size that runs across the surface, and the one that it holds fixed."""
    by_rows = best.sizes["stage_n_columns"] == 1 and best.sizes["stage_n_rows"] > 1
    return ("n_rows", "n_columns") if by_rows else ("n_columns", "n_rows")


def error_surface(fit: xr.Dataset, best: xr.Dataset, shown: Stage | None = None) -> Panel:
    across, fixed = surface_dims(best)
    optimum = _optimum(best)
    held = (shown or optimum)[fixed]
    errors = _errors(fit).sel({fixed: held}).transpose("k", across)
    sizes, ranks = errors[across].values, errors["k"].values
    marks = [
        mark(np.searchsorted(sizes, stage[across]), np.searchsorted(ranks, stage["k"]), label)
        for mark, stage, label in ((charts.star, optimum, "optimum"), (charts.ring, shown, "shown"))
        if stage and stage[fixed] == held
    ]
    title = f"Error at {_at(shown or optimum, fixed)}"
    return charts.heat_map(
        errors.values, (GRID[across], texts(sizes)), ("k", texts(ranks)), title, "relative error", marks
    )
