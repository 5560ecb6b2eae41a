"""The plots of a `var_exp` result. Every result with components has `variance` too."""

from __future__ import annotations

import holoviews as hv
import numpy as np
import xarray as xr
from numpy.typing import NDArray as Array

from xdecomp.arguments import check_count

from . import charts
from .components import require_components
from .kinds import values_of
from .layer import MOST_MARKS
from .style import BLUE, INK, ORANGE, Panel, panel, styled

__all__ = ["scree", "variance"]


def variance(fit: xr.Dataset) -> list[Panel]:
    """The share of the variance that each component explains, with any sampling errors, and the running total."""
    require_components(fit)
    percent = 100 * values_of(fit, "explained_variance_ratio", "component")
    places, options = charts.component_places(fit)
    names = "component", "variance explained (%)"
    layers = [
        charts.upright_bars(places, percent, names, "each"),
        *charts.curve(places, np.cumsum(percent), names, ORANGE, "cumulative"),
    ]
    highest = percent.sum()
    if "sampling_error" in fit.data_vars:
        errors = 100 * values_of(fit, "sampling_error", "component")
        layers.append(_whiskers(places[:MOST_MARKS], percent[:MOST_MARKS], errors[:MOST_MARKS], INK))
        highest = max(highest, np.max(percent + errors))
    title = f"Variance explained: {percent.sum():.1f}% in all"
    return [panel(layers, title, *names, ylim=(0, 1.06 * highest), padding=0.04, **options)]


def _whiskers(places: Array, middle: Array, errors: Array, colour: str) -> hv.Segments:
    ends = places, np.maximum(middle - errors, 0), places, middle + errors
    return styled(hv.Segments(ends, ["x", "y", "right", "top"]), color=colour, line_width=1.5)


def scree(fit: xr.Dataset, top: int = 15) -> list[Panel]:
    """Each mode's share with its sampling error, and any chance level. Modes whose bars overlap may mix.

    Parameters
    ----------
    top : int
        How many of the leading modes to show.
    """
    if "sampling_error" not in fit.data_vars:
        raise ValueError("This result holds no sampling errors. Run var_exp again.")
    if "component" in fit.dims:
        fit = fit.isel(component=slice(check_count("top", top)))
    percent, errors = (
        100 * values_of(fit, name, "component") for name in ("explained_variance_ratio", "sampling_error")
    )
    (places, options), names = charts.component_places(fit), ("component", "variance explained (%)")
    dots = hv.Scatter((places, percent, errors), "x", ["y", "error"], label="± sampling error")
    layers = [
        _whiskers(places, percent, errors, BLUE),
        styled(dots, [(names[0], "@x"), (names[1], "@y"), ("sampling error", "@error")], color=BLUE, size=6),
    ]
    highest = np.max(percent + errors)
    if "chance_level" in fit.data_vars:
        levels = 100 * values_of(fit, "chance_level", "component")
        layers += charts.curve(places, levels, names, ORANGE, "chance level", line_dash="dashed")
        highest = max(highest, levels.max())
    return [
        panel(layers, "Modes and their sampling errors", *names, ylim=(0, 1.06 * highest or 1), **options)
    ]


def overview(fit: xr.Dataset) -> list[Panel]:
    """The shares with their running total, and the leading ones beside any chance level."""
    return [*variance(fit), *(scree(fit) if "chance_level" in fit.data_vars else [])]
