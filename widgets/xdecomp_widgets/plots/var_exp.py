"""The plot of a `var_exp` result, which every result with components has too."""

from __future__ import annotations

import numpy as np
import xarray as xr

from . import charts
from .components import require_components
from .kinds import values_of
from .style import ORANGE, Panel, panel

__all__ = ["variance"]


def variance(fit: xr.Dataset) -> list[Panel]:
    """The share of the variance that each component explains, and the running total."""
    require_components(fit)
    percent = 100 * values_of(fit, "explained_variance_ratio", "component")
    places, options = charts.component_places(fit)
    names = "component", "variance explained (%)"
    layers = [
        charts.upright_bars(places, percent, names, "each"),
        *charts.curve(places, np.cumsum(percent), names, ORANGE, "cumulative"),
    ]
    title = f"Variance explained: {percent.sum():.1f}% in all"
    return [panel(layers, title, *names, ylim=(0, 1.06 * percent.sum()), padding=0.04, **options)]


overview = variance
