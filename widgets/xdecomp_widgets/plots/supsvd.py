"""The plots of a `supsvd` result."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray as Array

from xdecomp.labels import Axis
from xdecomp.labels.recording.grid import grid_of

from . import charts
from .components import chosen, patterns, scores, with_notice
from .coordinates import texts
from .kinds import values_of
from .layer import Layer, strongest
from .style import Panel, panel
from .var_exp import variance
from .views import TOP, bars, check_top, on_grid

__all__ = ["coef", "loadings", "scores", "trace", "variance"]

_TOP_COVARIATES = 10


def overview(fit: xr.Dataset, components: Any = None, top: int | None = None) -> list[Panel]:
    """The loadings, the scores and the covariates' effects; or, with no component, the criterion."""
    if not fit["component"].size:
        return trace(fit)
    return [
        *loadings(fit, components, top),
        *scores(fit, components)[:1],
        *(_effect_maps(fit, components) or [effects(fit, components)]),
    ]


def loadings(fit: xr.Dataset, components: Any = None, top: int | None = None) -> list[Panel]:
    """The loadings of each component.

    Parameters
    ----------
    components : int or list of int, optional
        The default is all, up to twelve.
    top : int, optional
        How many names a table shows. The default is 20, or every non-zero loading of a sparse fit, up to 100.
    """
    return patterns(fit, "loadings", components, top, sparse="n_nonzero" in fit.variables)


def _effects(fit: xr.Dataset) -> tuple[Array, str]:
    """The coefficients (covariate, component), and their unit. Format 1 kept no deviations."""
    raw = values_of(fit, "coef", "covariate", "component")
    if "covariate_scale" not in fit.variables:
        return raw, "effect per unit"
    return raw * values_of(fit, "covariate_scale", "covariate")[:, None], "effect per deviation"


def _effect_maps(fit: xr.Dataset, components: Any) -> list[Panel]:
    """Where the covariates are a field."""
    (values, quantity), numbers = _effects(fit), texts(np.atleast_1d(fit["component"]))
    return [
        one
        for i in chosen(fit, components)
        for one in on_grid(
            grid_of(fit, "covariate"), values[:, i], f"Covariates of component {numbers[i]}", quantity
        )
    ]


def coef(fit: xr.Dataset, top: int = _TOP_COVARIATES, components: Any = None) -> list[Panel]:
    """The strongest covariates of each component, and the share of the scores' variance that they explain.

    An effect is the change in the score for one standard deviation of the covariate. A field's are drawn as maps.

    Parameters
    ----------
    top : int
        How many covariates to show for each component.
    components : int or list of int, optional
        The default is all, up to twelve.
    """
    if found := _effect_maps(fit, components):
        return [*found, explained(fit)]
    places, (values, quantity) = chosen(fit, components), _effects(fit)
    numbers, names = texts(np.atleast_1d(fit["component"])), np.atleast_1d(fit["covariate"])
    axis = Axis(("covariate",), names.shape, {"covariate": xr.Variable("covariate", names)}, {})
    titles = with_notice([f"Covariates of component {numbers[i]}" for i in places], fit, components)
    raw = values_of(fit, "coef", "covariate", "component")
    layers = [
        Layer(axis, values[:, i], title, quantity, also={"per unit": raw[:, i]})
        for i, title in zip(places, titles, strict=True)
    ]
    return [*(bars(layer, check_top(top)) for layer in layers), explained(fit)]


def effects(fit: xr.Dataset, components: Any = None, top: int = TOP) -> Panel:
    """One table of the effects. Each component in turn adds its strongest covariate, so none is crowded out."""
    places, (values, quantity) = chosen(fit, components), _effects(fit)
    ranked = np.transpose([strongest(values[:, i], min(top, len(values))) for i in places])
    rows = pd.unique(ranked.ravel())[:top]
    rows = rows[np.argsort([np.argwhere(ranked == row)[0, 1] for row in rows], kind="stable")]
    title = "Covariates' effects" + (" · the strongest of each" if len(rows) < len(values) else "")
    numbers, names = np.atleast_1d(fit["component"])[places], np.atleast_1d(fit["covariate"])[rows]
    sides = ("component", texts(numbers)), ("covariate", texts(names))
    return charts.heat_map(values[np.ix_(rows, places)], *sides, title, quantity, signed=True)


def explained(fit: xr.Dataset) -> Panel:
    percent = 100 * values_of(fit, "supervised_ratio", "component")
    names = "component", "share of the score's variance (%)"
    places, options = charts.component_places(fit)
    shares, limits = charts.upright_bars(places, percent, names), (1.05 * np.nanmin([0, *percent]), 100)
    return panel([shares], "Explained by the covariates", *names, ylim=limits, padding=0.04, **options)


def trace(fit: xr.Dataset) -> list[Panel]:
    """The log-likelihood after each step and, with ``k="bic"``, the criterion at each rank."""
    panels, has_components = [], fit["component"].size > 0
    if has_components:
        steps, names = fit["iteration"].values, ("iteration", "log-likelihood")
        layers = charts.curve(steps, values_of(fit, "log_likelihood_trace", "iteration"), names)
        panels.append(panel(layers, charts.convergence(fit), *names, padding=0.05, whole=True))
    if "bic" in fit.data_vars:
        ranks, bic = fit["candidate_k"].values, fit["bic"]
        best = charts.star(int(fit["k"]), float(bic.sel(candidate_k=int(fit["k"]))), "chosen")
        layers = [*charts.curve(ranks, bic.values, ("k", "BIC")), best]
        title = "Choice of rank" + ("" if has_components else ": no component")
        panels.append(panel(layers, title, "k", "BIC", padding=0.08, whole=True))
    return panels
