"""The survival curves of a Cox model."""

from __future__ import annotations

import holoviews as hv
import numpy as np
import xarray as xr

from .coordinates import texts
from .kinds import values_of
from .layer import outline
from .style import BLUE, INK, ORANGE, Panel, panel, shorten, styled

_RISKS = {"low risk": (10, BLUE), "median risk": (50, INK), "high risk": (90, ORANGE)}
_MOST_STRATA = 12


def survival_curves(model: xr.Dataset) -> list[Panel]:
    """S(t) = exp(−H₀(t) · risk) for one size, in a panel for each stratum."""
    if model["family"].item() != "cox":
        raise ValueError(f"Survival curves are for Cox models, not {model['family'].item()!r}.")
    if "baseline_log_hazard" not in model.variables:
        raise ValueError("This result holds no baseline hazard, as those of format 1 do not. Fit it again.")
    times, hazards = model["baseline_time"].values, values_of(model, "baseline_log_hazard", "baseline")
    owners = model["baseline_stratum"].values if "baseline_stratum" in model.coords else np.zeros(len(times))
    if len(strata := np.unique(owners)) > _MOST_STRATA:
        raise ValueError(
            f"The fit has {len(strata):,} strata, and a plot shows at most {_MOST_STRATA}. "
            "Use predict(data, type='survival')."
        )
    names, panels = ("time", "probability of survival"), []
    for stratum, label in zip(strata, texts(strata), strict=True):
        own = np.flatnonzero(owners == stratum)
        own = own[np.argsort(times[own])]
        own = own[outline(hazards[own])]
        layers = []
        for name, (percentile, colour) in _RISKS.items():
            risk = np.nanpercentile(model["fitted"], percentile, method="nearest")
            with np.errstate(over="ignore", divide="ignore"):
                surviving = np.append(1, np.exp(-np.exp(hazards[own] + np.log(risk))))
            # Each level holds until the next event.
            steps = np.append(min(times.min(), 0), times[own].repeat(2)), surviving.repeat(2)[:-1]
            line = hv.Curve(steps, "x", "y", label=name)
            layers.append(styled(line, [(names[0], "@x"), (name, "@y")], color=colour, line_width=2))
        title = f"Survival at k = {int(model['k']):,}"
        title += f", in stratum {shorten(label)}" if "baseline_stratum" in model.coords else ""
        panels.append(panel(layers, title, *names, ylim=(0, 1.03), padding=(0, 0)))
    return panels
