"""The plots of a `supsvd` result."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from . import charts
from .components import patterns, scores
from .coordinates import texts
from .kinds import values_of
from .layer import strongest
from .style import Panel, panel
from .var_exp import variance
from .views import TOP, check_top

__all__ = ["coef", "loadings", "scores", "trace", "variance"]


def overview(fit: xr.Dataset) -> list[Panel]:
    """The loadings, the scores and the covariates' coefficients."""
    return [*loadings(fit), *scores(fit)[:1], coef(fit)[0]]


def loadings(fit: xr.Dataset, components: Any = None, top: int = TOP) -> list[Panel]:
    """The loadings of each component.

    Parameters
    ----------
    components : int or list of int, optional
        The default is the first four.
    top : int
        How many names a table shows.
    """
    return patterns(fit, "loadings", components, top, sparse=False)


def coef(fit: xr.Dataset, top: int = TOP) -> list[Panel]:
    """Each covariate's effect on each score, and the share of the scores' variance that they explain.

    Parameters
    ----------
    top : int
        How many covariates to show: those with the largest coefficients.
    """
    values, numbers = values_of(fit, "coef", "covariate", "component"), np.atleast_1d(fit["component"])
    rows = np.sort(strongest(np.abs(values).max(axis=1), check_top(top)))
    title = "Covariates' effects" + (f" · top {len(rows)}" if len(rows) < len(values) else "")
    sides = ("component", texts(numbers)), ("covariate", texts(np.atleast_1d(fit["covariate"])[rows]))
    percent = 100 * values_of(fit, "supervised_ratio", "component")
    names = "component", "share of the score's variance (%)"
    places, options = charts.component_places(fit)
    bars = charts.upright_bars(places, percent, names)
    return [
        charts.heat_map(values[rows], *sides, title, "coefficient", signed=True),
        panel([bars], "Explained by the covariates", *names, ylim=(0, 100), padding=0.04, **options),
    ]


def trace(fit: xr.Dataset) -> list[Panel]:
    """The log-likelihood after each step and, with ``k="bic"``, the criterion at each rank."""
    steps, names = fit["iteration"].values, ("iteration", "log-likelihood")
    layers = charts.curve(steps, values_of(fit, "log_likelihood_trace", "iteration"), names)
    panels = [panel(layers, charts.convergence(fit), *names, padding=0.05, whole=True)]
    if "bic" in fit.data_vars:
        ranks, bic = fit["candidate_k"].values, fit["bic"]
        best = charts.star(int(fit["k"]), float(bic.sel(candidate_k=int(fit["k"]))), "chosen")
        layers = [*charts.curve(ranks, bic.values, ("k", "BIC")), best]
        panels.append(panel(layers, "Choice of rank", "k", "BIC", padding=0.08, whole=True))
    return panels
