"""The plots of a `cur` result."""

from __future__ import annotations

from dataclasses import replace
from statistics import NormalDist
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray as Array
from scipy.special import ndtr

from xdecomp.labels import Fitted
from xdecomp.labels.recording.grid import grid_of

from . import charts
from .coordinates import distinct, has_stations, labels
from .kinds import values_of
from .layer import Layer
from .style import BLUE, GREEN, GREY, INK, ORANGE, Panel, bar_width, counted, height_for, panel, styled
from .var_exp import variance
from .views import draw, is_table, on_grid, top_of

__all__ = ["error", "leverage", "mixture", "picks", "variance"]

_QUANTILES = 300
_LOG_SPREAD = 100


def _side(axis: str) -> str:
    if axis not in ("columns", "rows"):
        raise ValueError(f"axis must be 'columns' or 'rows', not {axis!r}.")
    return axis[:-1]


def _layer(fit: xr.Dataset, side: str) -> Layer:
    fitted = Fitted(fit)
    axis = fitted.features if side == "column" else fitted.observations
    scores, order = (axis.flatten(fitted.single(f"{side}_{name}")) for name in ("leverage", "order"))
    picks = np.flatnonzero(order > 0)
    title = f"{side.title()} leverage: {len(picks):,} of {np.count_nonzero(~np.isnan(scores)):,} selected"
    title += f" by {fit['method'].item()}"
    return Layer(axis, scores, title, "leverage", picks[np.argsort(order[picks])], signed=False)


def overview(fit: xr.Dataset, top: int | None = None) -> list[Panel]:
    """The picks in order, and the held-out error against their number. Without that, the leverage."""
    if "cv_error" in fit.data_vars:
        return [*picks(fit, top), *error(fit)]
    panels = [*picks(fit, top), *leverage(fit, "rows")[-1:]]
    return panels + variance(fit) if len(panels) % 2 else panels


def picks(fit: xr.Dataset, top: int | None = None) -> list[Panel]:
    """The selected columns, numbered in order, over each feature's held-out error.

    A table's picks get the held-out error that is left after each. A fit without held-out errors shows the leverage.
    With a `target`, only its error is drawn: where it lies in the map, or on a map of its own.

    Parameters
    ----------
    top : int, optional
        How many picks a table shows. The default is all, up to 100.
    """
    return [*feature_picks(fit, top), *target_map(fit)]


def feature_picks(fit: xr.Dataset, top: int | None = None) -> list[Panel]:
    fitted, layer = Fitted(fit), _layer(fit, "column")
    assert layer.marked is not None
    ranks, noun = (
        layer.axis.flatten(fitted.single("column_order")),
        "site" if "column_place" in fit else "pick",
    )
    title = f"{counted(int(ranks[layer.marked].max(initial=0)), noun)} by {fit['method'].item()}, in order"
    layer = replace(layer, title=title, ranks=ranks)
    if "cv_error" not in fit.data_vars:
        return draw(layer, top)
    if is_table(layer) and not layer.axis.is_flat:
        return [_ordered_names(fit, layer, top_of(layer, top))]
    # Off a grid, a pick is drawn at its value, and outside the target it has none.
    if "target_loadings" in fit or (
        "is_target" in fit and (len(layer.axis.dims) == 1 or has_stations(layer.axis))
    ):
        return draw(layer, top)
    errors = layer.axis.flatten(fitted.single("prediction_sd"))
    if fit["standardize"] and fit["prediction_sd"].attrs.get("scale") == "data":
        # Fields in different units share one colour scale, which is that of the curve beside them.
        errors = errors * fitted.multiplier
    blank = np.isnan(errors) & ~np.isnan(fitted.center) if "is_target" in fit else None
    title += ", for the target" * ("is_target" in fit)
    return draw(replace(layer, title=title, values=errors, quantity=_error_name(fit), blank=blank), top)


def target_map(fit: xr.Dataset) -> list[Panel]:
    """The error of a target that is another field."""
    if (grid := grid_of(fit, "target")) is None or "prediction_sd" not in fit:
        return []
    title = f"Error left in {grid.name or 'the target'}"
    quantity = "held-out error" + f" ({grid.units})" * bool(grid.units)
    return on_grid(grid, values_of(fit, "prediction_sd", "target"), title, quantity, signed=False)


def _error_name(fit: xr.Dataset, name: str = "held-out error") -> str:
    units = fit.attrs.get("target_units") if "target_loadings" in fit else Fitted(fit).layout.units
    units = "deviations" if fit["standardize"] else units
    return name + (f" ({units})" if isinstance(units, str) and units != "1" else "")


def _ordered_names(fit: xr.Dataset, layer: Layer, top: int) -> Panel:
    """A site is named by its first feature, with the count of its others."""
    assert layer.marked is not None
    assert layer.ranks is not None
    _, first, sizes = np.unique(layer.ranks[layer.marked], return_index=True, return_counts=True)
    shown, quantity = layer.marked[first[:top]], _error_name(fit, "held-out error left")
    names = labels(layer.axis, shown) + [f" +{size - 1}" * int(size > 1) for size in sizes[:top]]
    left = pd.Series(values_of(fit, "cv_error", "n_selected"), np.atleast_1d(fit["n_selected"]))
    left = left.reindex(range(1, len(shown) + 1)).to_numpy()
    numbered = [f"{number}. {name}" for number, name in enumerate(distinct(names, 24), 1)]
    bars = hv.Bars((numbered, left, names), "label", ["value", "name"])
    bars = styled(
        bars,
        [("pick", "@name"), (quantity, "@value")],
        color=ORANGE,
        line_color=None,
        bar_width=bar_width(len(shown)),
    )
    title = layer.title + (f" · first {len(shown)}" if len(shown) < len(first) else "")
    sides: dict[str, Any] = {
        "invert_axes": True,
        "invert_yaxis": True,
        "ylim": (0, 1.05 * np.nanmax(left) or 1),
    }
    return panel([bars], title, "pick", quantity, height=height_for(len(shown)), **sides)


def error(fit: xr.Dataset) -> list[Panel]:
    """The held-out error of predicting every feature, against the number of picks."""
    if "cv_error" not in fit.data_vars:
        raise ValueError("This fit has no held-out errors. Fit again with cv=5.")
    counts = np.atleast_1d(fit["n_selected"])
    mean, spread = (values_of(fit, name, "n_selected") for name in ("cv_error", "cv_error_sd"))
    noun = "site" if "column_place" in fit else "pick"
    names = f"number of {noun}s", _error_name(fit)
    layers = [charts.band(counts, mean, spread), *charts.curve(counts, mean, names, label="from the picks")]
    if counts[0] == 0:
        null = "from the covariates" if "adjust_coding" in fit.attrs else "from no pick"
        layers.append(charts.level(mean[0], 0, counts[-1], null))
    if np.isfinite(seasonal := float(fit.get("seasonal_error", np.nan))):
        layers.append(charts.level(seasonal, counts[0], counts[-1], "monthly means", GREEN))
    title = f"Held-out error: {mean[-1]:.3g} with {counted(int(counts[-1]), noun)}"
    top = 1.06 * np.nanmax(mean + np.nan_to_num(spread)) or 1
    return [panel(layers, title, *names, ylim=(0, top), padding=0.03, whole=True)]


def leverage(fit: xr.Dataset, axis: str = "columns", top: int | None = None) -> list[Panel]:
    """The leverage scores, with the selection marked.

    Parameters
    ----------
    axis : {"columns", "rows"}
    top : int, optional
        How many names a table shows: by default the selection and some more. A table with more also gets a
        panel of all its scores.
    """
    return draw(_layer(fit, _side(axis)), top, overview=True)


def mixture(fit: xr.Dataset, axis: str = "columns") -> list[Panel]:
    """How well the mixture fits the leverage scores: BIC, density, cumulative distribution and Q-Q.

    Parameters
    ----------
    axis : {"columns", "rows"}
    """
    side = _side(axis)
    if f"{side}_bic" not in fit.data_vars:
        raise ValueError(
            f"This fit used method={fit['method'].item()!r}. Only method='mixture' has a mixture."
        )
    scores = _layer(fit, side).values
    # A constant line has no leverage, and was not among the scores that the mixture saw.
    scores = np.sort(scores[scores > 0])
    weights, means, deviations = (
        values_of(fit, f"{side}_mixture_{name}", "mixture_component")[: int(fit[f"{side}_mixture_size"])]
        for name in ("weight", "mean", "sd")
    )
    if not deviations.all():
        raise ValueError(f"Every {side} has the same leverage, so there is no mixture to draw.")
    spans = [
        np.linspace(mean - 5 * sd, mean + 5 * sd, 101) for mean, sd in zip(means, deviations, strict=True)
    ]
    # On sparse data a few scores dwarf the rest, which a linear axis would squeeze into one pixel.
    is_log = bool(scores[-1] > _LOG_SPREAD * np.median(scores))
    grid = np.unique(np.append(spans, np.geomspace(scores[0], scores[-1], 200) if is_log else []))
    grid = grid[grid >= scores[0]] if is_log else grid
    standard = (grid[:, None] - means) / deviations
    density = (NormalDist().pdf(0) * np.exp(-(standard**2) / 2) / deviations) @ weights
    cumulative, name = ndtr(standard) @ weights, f"{side} leverage"
    ranks = np.unique(np.linspace(0, len(scores) - 1, _QUANTILES).round().astype(int))
    levels, observed, cutoff = (ranks + 0.5) / len(scores), scores[ranks], float(fit[f"{side}_cutoff"])
    margin = 0.05 * np.ptp(scores)
    limits = min(scores[0], cutoff) - margin, max(scores[-1], cutoff) + margin
    across: dict[str, Any] = {
        "logx": is_log,
        "xticks": None if is_log else 4,
        "xlim": (scores[0], 2 * scores[-1]) if is_log else limits,
    }
    cumulative_layers = [
        _dots(observed, levels, (name, "share below"), GREY, "observed"),
        *charts.curve(grid, cumulative, (name, "share below"), BLUE, "mixture"),
        charts.rule(cutoff, 0, 1, "cut-off", ORANGE),
    ]
    names = "mixture's quantile", "observed quantile"
    quantile_layers = [
        styled(hv.Curve((observed[[0, -1]],) * 2, "x", "y"), color=INK, line_dash="dashed", line_width=1),
        _dots(np.interp(levels, cumulative, grid, left=np.nan), observed, names, BLUE),
    ]
    return [
        _bic(fit, side),
        _density(scores, grid, density, cutoff, name, across),
        panel(cumulative_layers, "Cumulative distribution", name, "share below", padding=0.04, **across),
        panel(
            quantile_layers,
            "Q-Q plot",
            *names,
            padding=0.05,
            xticks=across["xticks"],
            logx=is_log,
            logy=is_log,
        ),
    ]


def _density(
    scores: Array, grid: Array, density: Array, cutoff: float, name: str, across: dict[str, Any]
) -> Panel:
    """On a logarithmic axis the density is per decade, so that areas still show shares."""
    is_log, bins = across["logx"], int(np.clip(2 * np.sqrt(len(scores)), 8, 60))
    heights, edges = np.histogram(np.log10(scores) if is_log else scores, bins, density=True)
    if is_log:
        edges, density = 10**edges, density * grid * np.log(10)
    names = name, "density per decade" if is_log else "density"
    tallest = min(max(heights.max(), density.max()), 2 * heights.max())
    histogram = hv.Histogram((edges, heights), kdims="x", vdims="y", label="observed")
    layers = [
        styled(histogram, [(names[0], "@x"), (names[1], "@y")], color=GREY, line_color="white"),
        *charts.curve(grid, density, names, BLUE, "mixture"),
        charts.rule(cutoff, 0, tallest, "cut-off", ORANGE),
    ]
    return panel(layers, "Density", *names, ylim=(0, 1.05 * tallest), **across)


def _dots(x: Array, y: Array, names: tuple[str, str], colour: str, label: str = "") -> hv.Scatter:
    hover = [(names[0], "@x"), (names[1], "@y")]
    return styled(hv.Scatter((x, y), "x", "y", label=label), hover, color=colour, size=5)


def _bic(fit: xr.Dataset, side: str) -> Panel:
    table, sizes = fit[f"{side}_bic"], fit["mixture_size"].values
    lines = {
        f"{kind} variances": table.sel(mixture_model=model).values
        for model, kind in (("E", "equal"), ("V", "free"))
    }
    size = int(fit[f"{side}_mixture_size"])
    best = float(table.sel(mixture_size=size, mixture_model=fit[f"{side}_mixture_model"].item()))
    names = "mixture components", "BIC"
    layers = [*charts.curves(sizes, lines, names), charts.ring(size, best, "chosen")]
    return panel(layers, f"BIC of the mixtures of {side} leverage", *names, padding=0.08)
