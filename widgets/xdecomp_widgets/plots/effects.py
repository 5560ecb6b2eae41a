"""The responses of an FSA model: a curve for a feature, bars for a category, and a heat map for a pair."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from itertools import cycle
from typing import Any

import holoviews as hv
import numpy as np
import xarray as xr
from numpy.typing import NDArray as Array

from xdecomp.labels import listing
from xdecomp.labels.recording.grid import grid_of
from xdecomp.results import verb

from .charts import notice
from .coordinates import texts, ticks
from .maps import colours
from .style import CYCLE, GREY, Panel, panel, shorten, styled
from .views import check_top

_HEIGHT, _CELLS, _MOST_DOTS, _MOST_NAMED, _TICKS = 240, 30, 12, 40, 5
# The share of the rows at each end that a curve leaves out, since those few would set the scale of every panel.
_TAIL = 0.0025
# The share of a curve's panel that the distribution takes.
_STRIP = 0.16
_RECTANGLE = ["x", "y", "right", "top"]
_QUANTITIES = {
    "binomial": "log odds",
    "ordinal": "log odds",
    "multinomial": "log odds",
    "poisson": "log rate",
    "negbin": "log rate",
    "cox": "log hazard",
}


def effects(
    fit: xr.Dataset, data: Any = None, k: Any = None, top: int = 12, response: Any = None
) -> list[Panel]:
    """What each selected feature and each pair adds to the linear predictor, on one scale.

    The most extreme row in 400, at each end of a feature's range, is left out. `effects()` has all of it.

    Parameters
    ----------
    data, k
        As in `effects()`. A fit without `additive` or `interactions` needs `data` to show the distributions.
    top : int
        How many features to show, the most important first. The pairs among them follow.
    response : label, optional
        One of several responses or classes. By default curves and bars show all, and pairs the first.
    """
    if grid_of(fit, "response") is not None:
        raise ValueError(
            "With a field as y, each feature's effect is a map. Plot one from fit.coef, or from effects(), with xarray."
        )
    found, top = list(verb(fit, "effects")(fit, data, k).values()), check_top(top)
    if response is not None:
        if response not in (known := fit["response"].values.tolist() if "response" in fit.dims else []):
            raise ValueError(
                f"response={response!r} is not among this fit's responses: {listing(known) or 'none'}."
            )
        found = [effect.sel(response=[response]) for effect in found]
    quantity = "effect"
    if (scale := _QUANTITIES.get(str(fit["family"].values.flat[0]))) and fit["loss"].values.flat[0] not in (
        "lorenz",
        "svm",
        "hinge",
    ):
        quantity = f"effect on the {scale}"
    quantity += f" ({fit.attrs['units']})" if "units" in fit.attrs else ""
    if not found:
        return [notice("Effects", "The model has no feature.", "feature", quantity)]
    found = [one if "response" in fit.dims else one.expand_dims(_spare_dim(one), axis=-1) for one in found]
    alone = [(_ranked if _is_category(one, 0) else _trimmed)(one) for one in found if one.ndim == 2][:top]
    shown = {one.dims[0]: _points(one, 0) for one in alone}
    heights = np.concatenate([np.append(one, one.coords.get("missing_effect", [])) for one in alone])
    low, high = heights.min(), heights.max()
    limits = np.array([low, high]) + np.array([-0.05, 0.05]) * (high - low or 1)
    return [(_bars if _is_category(one, 0) else _curve)(one, quantity, limits) for one in alone] + [
        _heat_map(one, quantity, shown) for one in found if one.ndim == 3 and shown.keys() >= {*one.dims[:2]}
    ]


def _ranked(effect: xr.DataArray) -> xr.DataArray:
    """A category's levels in the order of their effects, where there is one response."""
    return effect[np.argsort(effect.values[:, 0], kind="stable")] if effect.shape[1] == 1 else effect


def _trimmed(effect: xr.DataArray) -> xr.DataArray:
    if len(effect) <= _MOST_DOTS:
        return effect
    shares = effect["share"].values
    inner = effect[(shares.cumsum() > _TAIL) & (shares[::-1].cumsum()[::-1] > _TAIL)]
    return inner if len(inner) > _MOST_DOTS else effect


def _spare_dim(effect: xr.DataArray) -> str:
    return "".join(map(str, effect.dims)) + "_"


def _points(effect: xr.DataArray, axis: int) -> Array:
    return effect[effect.dims[axis]].values


def _is_category(effect: xr.DataArray, axis: int) -> bool:
    return _points(effect, axis).dtype.kind != "f"


def _caption(effect: xr.DataArray, axis: int) -> str:
    units = effect[effect.dims[axis]].attrs.get("units")
    return f"{effect.dims[axis]} ({units})" if units else str(effect.dims[axis])


def _responses(effect: xr.DataArray) -> list[tuple[str, Array, str]]:
    """Each one's name, which is empty if the model has one alone, its values and its colour."""
    names = texts(_points(effect, -1)) if effect.dims[-1] in effect.coords else [""]
    return list(zip(map(shorten, names), np.moveaxis(effect.values, -1, 0), cycle(CYCLE)))


def _distribution(points: Array, shares: Array, floor: float, height: float) -> Any:
    """A bar for each of a few values, and otherwise a histogram."""
    if len(points) <= _MOST_DOTS:
        half = (np.ptp(points) or 1) / _CELLS / 2
        left, right = points - half, points + half
    else:
        edges = np.linspace(points[0], points[-1], _CELLS + 1)
        below = np.interp(edges[1:-1], points, shares.cumsum() - shares / 2)
        left, right, shares = edges[:-1], edges[1:], np.diff([0, *below, shares.sum()])
    corners = left, floor + 0 * left, right, floor + height * shares / shares.max()
    bars = hv.Rectangles((*corners, shares), _RECTANGLE, "share")
    return styled(
        bars, [("share of the data", "@share{0.0%}")], color=GREY, line_color=None, show_legend=False
    )


def _curve(effect: xr.DataArray, quantity: str, limits: Array) -> Panel:
    points, name, layers, floor = _points(effect, 0), _caption(effect, 0), [], limits[0]
    if "share" in effect.coords:
        floor -= _STRIP * np.ptp(limits)
        layers.append(_distribution(points, effect["share"].values, floor, limits[0] - floor))
    for label, values, colour in _responses(effect):
        layers.append(styled(hv.Curve((points, values), "x", "y", label=label), color=colour, line_width=2))
        dots, hover = (
            hv.Scatter((points, values), "x", "y", label=label),
            [(name, "@x"), (label or quantity, "@y")],
        )
        is_few = "share" in effect.coords and len(points) <= _MOST_DOTS
        layers.append(styled(dots, hover, color=colour, size=5, alpha=float(is_few)))
    for value, colour in zip(np.ravel(effect.coords.get("missing_effect", [])), cycle(CYCLE)):
        line = hv.Curve((points[[0, -1]], [value, value]), "x", "y", label="if missing")
        layers.append(styled(line, color=colour, line_width=1, line_dash="dashed"))
    title = shorten(effect.dims[0], 50)
    return panel(
        layers, title, name, quantity, height=_HEIGHT, ylim=(floor, limits[1]), padding=0.02, xticks=_TICKS
    )


def _bars(effect: xr.DataArray, quantity: str, limits: Array) -> Panel:
    """Each is named with its share of the data."""
    levels, places, responses = texts(_points(effect, 0)), np.arange(len(effect)), _responses(effect)
    names = [
        f"{shorten(level, 18)} ({share:.{int(share < 0.01)}%})"
        for level, share in zip(levels, effect["share"].values, strict=True)
    ]
    step, layers = 0.76 / len(responses), []
    for number, (label, values, colour) in enumerate(responses):
        bottom = places - 0.38 + number * step
        bars = hv.Rectangles(
            (0 * values, bottom, values, bottom + step, values, names),
            _RECTANGLE,
            ["value", "name"],
            label=label,
        )
        hover = [(str(effect.dims[0]), "@name"), (label or quantity, "@value")]
        layers.append(styled(bars, hover, color=colour, line_color=None, show_legend=bool(label)))
    return panel(
        layers,
        shorten(effect.dims[0], 50),
        quantity,
        "",
        yticks=ticks(places, names, _MOST_NAMED, 28),
        xticks=_TICKS,
        xlim=tuple(limits),
        ylim=(-0.6, len(places) - 0.4),
        height=max(_HEIGHT, 12 * min(len(places), _MOST_NAMED) + 90),
    )


def _heat_map(effect: xr.DataArray, quantity: str, shown: Mapping[Hashable, Array]) -> Panel:
    """`shown` holds the points of each feature's own panel, whose range or order of levels this one keeps."""
    # Names fit best along the side.
    if _is_category(effect, 0) and (not _is_category(effect, 1) or effect.shape[0] > effect.shape[1]):
        effect = effect.transpose(effect.dims[1], ...)
    (label, values, _), sides, options = _responses(effect)[0], [], dict[str, Any]()
    for axis, side in enumerate("xy"):
        points, within = _points(effect, axis), shown[effect.dims[axis]]
        if _is_category(effect, axis):
            places = {level: place for place, level in enumerate(within)}
            order = np.argsort([places[level] for level in points])
            values = values.take(order, axis)
            names, edges = texts(points[order]), np.arange(len(points) + 1) - 0.5
            options[f"{side}ticks"] = ticks(
                np.arange(len(points)), names, _MOST_NAMED, 18, side_by_side=not axis
            )
        else:
            edges = np.linspace(within[0], within[-1], _CELLS + 1)
            options[f"{side}ticks"] = _TICKS
            middles = (edges[:-1] + edges[1:]) / 2
            values = np.apply_along_axis(
                lambda line, at=middles, knots=points: np.interp(at, knots, line), axis, values
            )
            names = texts(middles)
        options[f"{side}lim"] = edges[0], edges[-1]
        sides.append((edges, np.array(names, object)))
    (across, across_names), (up, up_names), (i, j) = *sides, np.indices(values.shape).reshape(2, -1)
    columns = across[i], up[j], across[i + 1], up[j + 1], values.ravel(), across_names[i], up_names[j]
    captions = _caption(effect, 0), _caption(effect, 1)
    hover = [(captions[0], "@across"), (captions[1], "@up"), (quantity, "@value")]
    cells = hv.Rectangles(columns, _RECTANGLE, ["value", "across", "up"])
    cells = styled(cells, hover, color="value", line_color="value", **colours(values, True, quantity))
    title = " × ".join(shorten(dim, 20) for dim in effect.dims[:2]) + f" · {label}" * bool(label)
    height = max(_HEIGHT, 12 * _is_category(effect, 1) * min(effect.shape[1], _MOST_NAMED) + 90)
    return panel([cells], title, *captions, height=height, show_grid=False, **options)
