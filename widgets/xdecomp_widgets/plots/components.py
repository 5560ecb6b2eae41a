"""What GPower and supervised SVD both have: a pattern over the features, and scores, for each component."""

from __future__ import annotations

from dataclasses import replace
from itertools import cycle
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray as Array

from xdecomp.labels import Axis, Fitted, listing

from .coordinates import distinct, labels, texts
from .kinds import values_of
from .layer import Layer, nonzero, thinned
from .maps import colours
from .style import BLUE, CYCLE, VIRIDIS, Panel, panel, shorten, styled
from .views import along, draw, is_mapped, line_of, series

_SHOWN = 12
_MOST_POINTS = 5000


def require_components(fit: xr.Dataset) -> None:
    if not fit["component"].size:
        raise ValueError("This fit found no component. plot() shows the criterion that decided so.")


def chosen(fit: xr.Dataset, components: Any, most: int = _SHOWN) -> list[int]:
    """The positions of components given by number. The default is all, up to `most`."""
    numbers = np.atleast_1d(fit["component"]).tolist()
    require_components(fit)
    wanted = numbers[:most] if components is None else np.ravel(components).tolist()
    if not wanted or any(number not in numbers for number in wanted):
        raise ValueError(f"components={components!r} must be among this fit's: {listing(numbers, most=20)}.")
    return [numbers.index(number) for number in wanted]


def with_notice(titles: list[str], fit: xr.Dataset, components: Any) -> list[str]:
    """The last title says so, if the default left some components out."""
    if components is not None or len(titles) == fit["component"].size:
        return titles
    return [*titles[:-1], f"{titles[-1]}\nof {fit['component'].size}; pass components= for the others"]


def _layers(fit: xr.Dataset, axis: Axis, name: str, places: list[int]) -> list[Layer]:
    """One for each chosen component, titled with its number and its share of the variance."""
    variable = Fitted(fit).single(name, "component")
    values = axis.flatten(variable).reshape(-1, axis.size)
    numbers = texts(np.atleast_1d(fit["component"]))
    shares, quantity = values_of(fit, "explained_variance_ratio", "component"), name.removesuffix("s")
    return [Layer(axis, values[i], f"Component {numbers[i]} ({shares[i]:.1%})", quantity) for i in places]


def _number(layer: Layer) -> str:
    """Unlike the title, this stays the same from fit to fit, so an explorer can update its plot in place."""
    return layer.title.rpartition(" (")[0].lower()


def patterns(fit: xr.Dataset, name: str, components: Any, top: int | None, sparse: bool) -> list[Panel]:
    layers = _layers(fit, Fitted(fit).features, name, chosen(fit, components))
    if sparse:
        supports = [nonzero(layer.values) for layer in layers]
        layers = [
            replace(layer, marked=support, title=f"{layer.title}: {len(support):,} non-zero")
            for layer, support in zip(layers, supports, strict=True)
        ]
    titles = with_notice([layer.title for layer in layers], fit, components)
    return [
        one
        for layer, title in zip(layers, titles, strict=True)
        for one in draw(replace(layer, title=title), top)
    ]


def scores(fit: xr.Dataset, components: Any = None, color: str | None = None) -> list[Panel]:
    """The scores: curves along time, maps over a grid, and otherwise one component against another.

    Parameters
    ----------
    components : int or list of int, optional
        The default is all, up to ten, or for a scatter plot the first two.
    color : str, optional
        A coordinate of the observations, to colour a scatter plot by. It also asks for one in place of
        curves. The default is the first that holds a few classes.
    """
    axis = Fitted(fit).observations
    layers = _layers(fit, axis, "scores", chosen(fit, components, len(CYCLE)))
    if color is None and is_mapped(layers[0]):
        return [
            one for layer in layers for one in draw(replace(layer, title=f"Scores of {layer.title.lower()}"))
        ]
    if color is None and (line := line_of(layers[0])).is_scale:
        hover = [(line.title, "@name"), ("score", "@value")]
        curves = [
            styled(series(layer, label=_number(layer)), hover, color=colour, line_width=1.5)
            for layer, colour in zip(layers, cycle(CYCLE))
        ]
        is_whole = components is not None or len(layers) == fit["component"].size
        title = "Scores" if is_whole else f"Scores of the first {len(layers)} components"
        return [panel(curves, title, line.title, "score", legend_cols=4, padding=(0, 0.05))]
    if len(layers) == 1:
        return [along(replace(layers[0], title=f"Scores of {layers[0].title.lower()}"))]
    others = layers[1:2] if components is None else layers[1:]
    return [_scatter(layers[0], other, color) for other in others]


def _colouring(axis: Axis, name: str | None, shown: Array) -> tuple[str, Array] | None:
    """The coordinate that colours the points, and its values there."""
    coords = {key: coord.values for key, coord in axis.subset(shown, "point").coords.items()}
    if name is not None:
        if name not in coords:
            raise ValueError(f"color={name!r} must be a coordinate of the observations: {listing(coords)}.")
        return name, coords[name]
    few = ((key, v) for key, v in coords.items() if 1 < len(pd.unique(v)) <= min(len(CYCLE), len(v) // 2))
    return next(few, None)


def _scatter(across: Layer, up: Layer, color: str | None) -> Panel:
    shown = thinned(np.hypot(across.values, up.values), _MOST_POINTS)
    columns = {"x": across.values[shown], "y": up.values[shown], "name": labels(across.axis, shown)}
    hover = [(line_of(across).title, "@name"), (_number(across), "@x"), (_number(up), "@y")]
    look: dict[str, Any] = {"color": BLUE}
    title = "Scores"
    if colouring := _colouring(across.axis, color, shown):
        name, values = colouring
        codes, classes = pd.factorize(values, sort=True, use_na_sentinel=False)
        title += f", by {shorten(name)}"
        if len(classes) > len(CYCLE) and values.dtype.kind in "iuf":
            columns["key"] = values
            look = colours(values, False, name) | {
                "cmap": VIRIDIS,
                "clim": (np.nanmin(values), np.nanmax(values)),
            }
        else:
            names = distinct(np.array([text or "missing" for text in texts(np.asarray(classes))]), 16)
            order = np.argsort(codes, kind="stable")
            columns = {key: column[order] for key, column in columns.items()}
            columns["key"] = np.array(names, dtype=object)[codes[order]]
            look = {"cmap": dict(zip(names, cycle(CYCLE))), "show_legend": len(names) <= len(CYCLE)}
        look["color"] = "key"
        hover.append((name, "@key"))
    if len(shown) < (present := np.count_nonzero(~np.isnan(across.values))):
        title += f" ({len(shown):,} of {present:,})"
    points = hv.Points(columns, ["x", "y"], list(columns)[2:])
    points = styled(points, hover, size=6 if len(shown) < 500 else 4, fill_alpha=0.7, line_alpha=0, **look)
    return panel([points], title, across.title.lower(), up.title.lower(), padding=0.05, legend_cols=5)
