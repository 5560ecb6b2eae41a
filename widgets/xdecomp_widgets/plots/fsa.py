"""The plots of an `fsa` or `cv_fsa` result."""

from __future__ import annotations

from itertools import cycle
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray as Array

from xdecomp.labels import Fitted, listing, locate
from xdecomp.labels.recording.grid import grid_of
from xdecomp.results.fsa.models import Models

from . import charts
from .coordinates import labels, texts
from .effects import effects
from .layer import Layer, magnitude, strongest
from .reporting import calibration, estimates
from .strands import MOST_NAMED, MOST_STRANDS, STANDARDISED, Strands, annealing, one_number, strand_layers
from .style import CYCLE, GREEN, ORANGE, Panel, panel, shorten
from .survival import survival_curves
from .views import draw, is_table, on_grid, top_of

__all__ = ["calibration", "coef", "cv", "effects", "estimates", "path", "survival", "trace"]

_MOST_RESPONSES, _MOST_FIELD_MAPS = 12, 5
_MEASURES = {
    "mse": "mean squared error",
    "mae": "mean absolute error",
    "class": "share misclassified",
    "auc": "AUC",
    "C": "concordance",
}


def overview(fit: xr.Dataset, k: Any = None, top: int | None = None) -> list[Panel]:
    """The coefficients or the curved effects, beside the cross-validation curve or the path where there is one."""
    # With a field as y, each feature has a curve for every cell.
    has_few_curves = is_curved(fit) and grid_of(fit, "response") is None
    model = effects(fit, k=size_of(fit, k), top=top or 12) if has_few_curves else coef(fit, k, top)
    if fit["k"].size == 1:
        return model
    # A path of coefficients shows only the straight part of each curve.
    by_size = deviance_curve if is_curved(fit) else coefficient_path
    return [cv(fit)[0] if "cv_mean" in fit.data_vars else by_size(fit), *model]


def is_curved(fit: xr.Dataset) -> bool:
    return "curve_value" in fit.data_vars


def size_of(fit: xr.Dataset, k: Any = None) -> int:
    """A fitted size. The default is the best after cross-validation, and otherwise the largest."""
    sizes = np.atleast_1d(fit["k"]).tolist()
    named = {name: int(fit[f"k_{name}"]) for name in ("min", "1se") if f"k_{name}" in fit.variables}
    if k is None:
        return named["min"] if named.get("min") in sizes else max(sizes)
    size = named.get(k, k) if isinstance(k, str) else k
    if np.ndim(size) or size not in sizes:
        raise ValueError(f"k={k!r} was not fitted. Choose from {listing([*sizes, *named], most=20)}.")
    return int(size)


def _by_feature(fitted: Fitted, name: str, leading: str) -> Array:
    """A variable as (leading, flat features, responses), without a copy where that can be avoided."""
    variable = fitted.single(name, leading, "response")
    variable = variable.set_dims(
        [*(dim for dim in (leading, "response") if dim not in variable.dims), *variable.dims]
    )
    values = variable.transpose(leading, *fitted.features.dims, "response").values
    return values.reshape(len(values), fitted.features.size, -1)


def coef(fit: xr.Dataset, k: Any = None, top: int | None = None, standardize: bool = True) -> list[Panel]:
    """The coefficients of one model. Where y is a field, each of the first five features gets a map of its own.

    Parameters
    ----------
    k : int, "min" or "1se", optional
        The default is the best size after cross-validation, and otherwise the largest.
    top : int, optional
        How many names a table shows. The default is all in the model, up to 100.
    standardize : bool
        Show coefficients per standard deviation of their feature, which compare; or in the data's units.
    """
    size = size_of(fit, k)
    model = fit.sel(k=size) if "k" in fit.dims else fit
    return [*feature_coef(model, top, standardize), *response_maps(model, top, standardize)]


def _coefficients(model: xr.Dataset, standardize: bool) -> tuple[Array, str]:
    """Those of one size as (flat features, responses), and what they are called."""
    fitted = Fitted(model)
    raw = _by_feature(fitted, "coef", "k")[0]
    return (raw / fitted.multiplier[:, None], STANDARDISED) if standardize else (raw, "coefficient")


def response_maps(model: xr.Dataset, top: int | None = None, standardize: bool = True) -> list[Panel]:
    if (grid := grid_of(model, "response")) is None:
        return []
    values, quantity = _coefficients(model, standardize)
    used = Models(model, None).used[: min(top or _MOST_FIELD_MAPS, _MOST_RESPONSES)]
    return [
        one
        for position, name in zip(used, labels(Fitted(model).features, used), strict=True)
        for one in on_grid(grid, values[position], f"Response to {shorten(name, 36)}", quantity)
    ]


def feature_coef(fit: xr.Dataset, top: int | None = None, standardize: bool = True) -> list[Panel]:
    """`fit` has one size."""
    (values, quantity), size = _coefficients(fit, standardize), int(fit["k"])
    axis, marked = Fitted(fit).features, Models(fit, None).used
    title = f"Coefficients at k = {size:,}"
    if not marked.size:
        return [charts.notice(title, "The model has no feature.", quantity, "feature")]
    if "response" not in fit.dims:
        also = {"in the data's units": _coefficients(fit, False)[0][:, 0]} if standardize else {}
        return draw(Layer(axis, values[:, 0], title, quantity, marked, also=also), top)
    if grid_of(fit, "response") is not None and len(values.T) > _MOST_RESPONSES:
        return draw(
            Layer(axis, one_number(values), title, "size of the coefficients", marked, signed=False), top
        )
    responses = texts(fit["response"].values)
    layers = [
        Layer(axis, values[:, number], f"{title}, for {shorten(response)}", quantity, marked)
        for number, response in enumerate(responses[:_MOST_RESPONSES])
    ]
    if not is_table(layers[0]) and len(layers) == len(responses):
        return [one for layer in layers for one in draw(layer, top)]
    top = top_of(layers[0], top)
    title += f" · top {top}" if top < len(marked) else ""
    across = "class" if fit["family"].item() == "multinomial" else "response"
    features = "feature", list(labels(axis, marked[:top]))
    return [
        charts.heat_map(values[marked[:top]], (across, responses), features, title, quantity, signed=True)
    ]


def survival(fit: xr.Dataset, k: Any = None) -> list[Panel]:
    """A Cox model's survival curves, at the 10th, 50th and 90th percentiles of the fitted rows' risk.

    Parameters
    ----------
    k : int, "min" or "1se", optional
        As in `coef`.
    """
    size = size_of(fit, k)
    return survival_curves(fit.sel(k=size) if "k" in fit.dims else fit)


def _sizes(fit: xr.Dataset) -> tuple[Array, Array]:
    """The sizes in ascending order, and their positions in the result."""
    sizes = np.atleast_1d(fit["k"])
    return np.sort(sizes), np.argsort(sizes)


def by_use(fit: xr.Dataset) -> Array:
    """The features of any size: those in the most models first, and then by their strength in the largest."""
    fitted, (_, order) = Fitted(fit), _sizes(fit)
    support = _by_feature(fitted, "support", "k")[..., 0]
    used, coefs = np.flatnonzero(support.any(axis=0)), _by_feature(fitted, "coef", "k")
    strength = np.abs(one_number(coefs[order[-1], used])) / fitted.multiplier[used]
    return used[np.lexsort((-strength, -support[:, used].sum(axis=0)))]


def _highlighted(fit: xr.Dataset, highlight: Any, positions: Array) -> tuple[Array, int, list[str]]:
    """The features to draw, with those to name first; how many those are; and their colours.

    The leading features have the same colours in every plot of a fit, which no other feature takes if it can help it.
    """
    named, leading = positions[:MOST_NAMED], by_use(fit)[:MOST_NAMED]
    if highlight is not None:
        index = Fitted(fit).features.labels()
        is_one = isinstance(highlight, tuple) and index.nlevels > 1
        named = locate([highlight] if is_one else highlight, index, "highlight")
    own = dict(zip(leading.tolist(), CYCLE, strict=False))
    kept = [own[position] for position in named if position in own]
    spare = cycle([colour for colour in reversed(CYCLE) if colour not in kept])
    colours = [own.get(position) or next(spare) for position in named]
    return np.append(named, positions[~np.isin(positions, named)]), len(named), colours


def path(fit: xr.Dataset, highlight: Any = None) -> list[Panel]:
    """The coefficients, and the share of the deviance explained, at each model size.

    Each size has its own selection, so a feature may leave as the model grows. Its curve then returns to zero.

    Parameters
    ----------
    highlight : label or list of labels, optional
        The features to colour and name. The default is the six that are in the most models.
    """
    if fit["k"].size == 1:
        raise ValueError("This fit has one size, and so no path. Fit with a list for k, or use plot.coef().")
    return [coefficient_path(fit, highlight), deviance_curve(fit)]


def coefficient_path(fit: xr.Dataset, highlight: Any = None, shown: int | None = None) -> Panel:
    fitted, (sizes, order) = Fitted(fit), _sizes(fit)
    positions, named, colours = _highlighted(fit, highlight, by_use(fit)[:MOST_STRANDS])
    values = one_number(_by_feature(fitted, "coef", "k")[:, positions][order]) / fitted.multiplier[positions]
    names, (places, options) = ("model size k", STANDARDISED), charts.count_axis(sizes)
    layers = strand_layers(Strands(places, fitted.features, positions, values, named, colours))
    title = "Coefficient path"
    if shown is not None:
        title += f", showing k = {shown:,}"
        span = np.nanmin(values, initial=0), np.nanmax(values, initial=0)
        layers.append(charts.rule(places[sizes == shown][0], *span, ""))
    return panel(layers, title, *names, legend_cols=3, **options)


def deviance_curve(fit: xr.Dataset, shown: int | None = None) -> Panel:
    sizes, order = _sizes(fit)
    explained = 100 * (1 - fit["deviance"].values[order] / (float(fit["null_deviance"]) or np.nan))
    names, (places, options) = ("model size k", "deviance explained (%)"), charts.count_axis(sizes)
    layers = charts.curve(places, explained, names, counts=sizes)
    if shown is not None:
        layers.append(charts.ring(places[sizes == shown][0], explained[sizes == shown][0], "shown"))
    return panel(layers, "Fit to the training data", *names, **options)


def trace(fit: xr.Dataset, highlight: Any = None) -> list[Panel]:
    """The coefficients through the annealing, and the model size. It needs ``keep_trace=True``.

    A curve ends where its feature is dropped. The 120 features that last longest are drawn.

    Parameters
    ----------
    highlight : label or list of labels, optional
        The features to colour and name. The default is the six strongest at the end.
    """
    if "coef_trace" not in fit.data_vars:
        raise ValueError("This fit kept no trace. Fit again with keep_trace=True.")
    fitted = Fitted(fit)
    coefs, scale = _by_feature(fitted, "coef_trace", "iteration"), 1 / fitted.multiplier
    sizes = fit["size_trace"].values
    # Those that last longest are all present at some time after the size falls to that many.
    start = max(int(np.count_nonzero(sizes >= MOST_STRANDS)) - 1, 0)
    pool = np.flatnonzero(~np.isnan(np.fmax.reduce(coefs[start:, :, 0], axis=0)))
    late = one_number(coefs[start:, pool]) * scale[pool]
    lives = len(late) - np.isnan(late[::-1]).argmin(axis=0)
    last = magnitude(late[lives - 1, np.arange(len(pool))])
    ranked = pool[strongest(lives + last / (1 + last.max()), MOST_STRANDS)]
    positions, named, colours = _highlighted(fit, highlight, ranked)
    values = one_number(coefs[:, positions]) * scale[positions]
    return annealing(
        Strands(fit["iteration"].values, fitted.features, positions, values, named, colours), sizes
    )


def cv(fit: xr.Dataset) -> list[Panel]:
    """The cross-validated measure at each size, with its standard error and the two chosen sizes.

    With several ridge penalties, also the measure over sizes and penalties.
    """
    if "cv_mean" not in fit.data_vars:
        raise ValueError("This fit was not cross-validated. Use cv_fsa in place of fsa.")
    # Where each size chose its own ridge, `s` runs along k and the candidates have another name.
    ridge = "candidate_s" if "candidate_s" in fit.coords else "s"
    if fit[ridge].size == 1:
        return [validation_curve(fit)]
    table = fit["cv_surface"]
    table = (
        (table if "k" in table.dims else table.expand_dims("k")).sortby([ridge, "k"]).transpose(ridge, "k")
    )
    best = (
        np.searchsorted(table["k"], fit["k_min"]),
        np.abs(table[ridge].values - float(fit["s_min"])).argmin(),
    )
    ridges = [f"{value:.3g}" for value in table[ridge].values]
    sides = ("model size k", texts(table["k"].values)), ("ridge penalty s", ridges)
    surface = charts.heat_map(
        table.values, *sides, "By size and penalty", _measure(fit), [charts.star(best[0], best[1], "best")]
    )
    return [validation_curve(fit), surface]


def _measure(fit: xr.Dataset) -> str:
    return _MEASURES.get(name := fit["measure"].item(), name)


def validation_curve(fit: xr.Dataset, shown: int | None = None) -> Panel:
    sizes, order = _sizes(fit)
    mean, error = (np.atleast_1d(fit[name])[order] for name in ("cv_mean", "cv_sd"))
    names, span = ("model size k", _measure(fit)), (np.nanmin(mean - error), np.nanmax(mean + error))
    places, options = charts.count_axis(sizes)
    at = dict(zip(sizes.tolist(), places.tolist(), strict=True))
    best, simplest = int(fit["k_min"]), int(fit["k_1se"])
    layers = [
        charts.band(places, mean, error),
        *charts.curve(places, mean, names, counts=sizes),
        charts.rule(at.get(best, best), *span, "best", ORANGE),
        charts.rule(at.get(simplest, simplest), *span, "within 1 standard error", GREEN, "dotted"),
    ]
    if "cv_null" in fit.data_vars:
        layers.append(charts.level(float(fit["cv_null"]), places[0], places[-1], "no feature"))
    if shown is not None:
        layers.append(charts.ring(at[shown], mean[sizes == shown][0], "shown"))
    return panel(layers, f"Cross-validation: best at k = {best:,}", *names, **options)
