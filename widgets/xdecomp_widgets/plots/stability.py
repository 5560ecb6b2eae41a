"""The plots of a `stability` result."""

from __future__ import annotations

from typing import Any

import holoviews as hv
import numpy as np
import xarray as xr

from xdecomp.labels import Fitted

from .components import chosen, with_notice
from .coordinates import distinct, labels, texts
from .layer import Layer
from .style import CYCLE, ORANGE, Panel, bar_width, counted, height_for, panel, styled
from .views import check_top, draw, is_table

__all__ = ["components", "frequency", "sets"]

_SHARE = "share of resamples"
_MOST_MEMBERS = 60
# Orange is for features that stand alone, as it marks the selection elsewhere.
_SET_COLOURS = [colour for colour in CYCLE if colour != ORANGE]


def overview(fit: xr.Dataset, top: int | None = None) -> list[Panel]:
    """How often each feature was selected, alone and with its substitutes, and any credible sets."""
    layer = _layer(fit, substitutes=False)
    panels = draw(layer, top) + ([] if is_table(layer) else frequency(fit, top, substitutes=True))
    return panels + sets(fit, top) if "credible_set" in fit and (fit["credible_set"] > 0).any() else panels


def sets(fit: xr.Dataset, top: int | None = None) -> list[Panel]:
    """With `fdr`: the probability of each member of each credible set. A set of several features has its own colour.

    Parameters
    ----------
    top : int, optional
        How many names to show. The default is all, up to 60.
    """
    if "credible_set" not in fit.data_vars:
        raise ValueError("Credible sets need a false discovery rate, such as stability('fsa', fdr=0.1).")
    fitted, level = Fitted(fit), 1 - float(fit["fdr"])
    numbers, chances = (
        fitted.features.flatten(fitted.single(name)) for name in ("credible_set", "probability")
    )
    members = np.flatnonzero(numbers > 0)
    if not members.size:
        raise ValueError("No credible set was found. plot.frequency() shows what came nearest.")
    members = members[np.lexsort((-chances[members], numbers[members]))]
    shown, sizes = (
        members[: _MOST_MEMBERS if top is None else check_top(top)],
        np.bincount(numbers[members].astype(int)),
    )
    names, own = labels(fitted.features, shown), numbers[shown].astype(int)
    colours = np.where(sizes > 1, np.take(_SET_COLOURS, np.cumsum(sizes > 1) - 1, mode="wrap"), ORANGE)
    ticks = distinct(np.array([f"{name} · set {number}" for name, number in zip(names, own, strict=True)]))
    bars = styled(
        hv.Bars((ticks, chances[shown], names, own.astype(str)), "label", ["value", "name", "status"]),
        [("feature", "@name"), ("set", "@status"), ("probability", "@value")],
        color="status",
        cmap={str(number): str(colours[number]) for number in own},
        line_color=None,
        bar_width=bar_width(len(shown)),
    )
    title = f"{counted(int(np.count_nonzero(sizes)), 'credible set')} at {100 * level:g}%"
    title += f" · top {len(shown)}" if len(shown) < len(members) else ""
    layout: dict[str, Any] = {"invert_axes": True, "invert_yaxis": True, "height": height_for(len(shown))}
    return [panel([bars], title, "feature", "probability", show_legend=False, ylim=(0, 1), **layout)]


def frequency(fit: xr.Dataset, top: int | None = None, substitutes: bool = False) -> list[Panel]:
    """The share of the resamples that select each feature, with the selection marked.

    Parameters
    ----------
    top : int, optional
        How many names a table shows. The default is the selection and some of the runners-up.
    substitutes : bool
        Count the resamples that select a close correlate too. Bars always show that share, behind the other.
    """
    return draw(_layer(fit, substitutes), top)


def _layer(fit: xr.Dataset, substitutes: bool) -> Layer:
    fitted = Fitted(fit)
    axis = fitted.features
    own, shared, support = (
        axis.flatten(fitted.single(name)) for name in ("frequency", "frequency_with_substitutes", "support")
    )
    values, selected = shared if substitutes else own, np.flatnonzero(support > 0)
    marked = selected[np.argsort(-values[selected], kind="stable")]
    title = "With substitutes" if substitutes else "Selection frequency"
    title += f": {len(marked):,} selected" if len(marked) else ": nothing selected"
    behind = None if substitutes else ("with substitutes", shared)
    return Layer(axis, values, title, _SHARE, marked, signed=False, ceiling=1, behind=behind)


def components(fit: xr.Dataset, components: Any = None, top: int | None = None) -> list[Panel]:
    """For GPower and SupSVD: the share of the resamples in which each feature belongs to each component.

    Parameters
    ----------
    components : int or list of int, optional
        The default is all, up to twelve.
    top : int, optional
        How many names a table shows.
    """
    if "component_frequency" not in fit.data_vars:
        raise ValueError("Only the stability of gpower or supsvd has components. Use plot.frequency().")
    fitted, numbers = Fitted(fit), texts(np.atleast_1d(fit["component"]))
    axis = fitted.features
    values = axis.flatten(fitted.single("component_frequency", "component")).reshape(-1, axis.size)
    titles = with_notice([f"Component {numbers[i]}" for i in chosen(fit, components)], fit, components)
    layers = [
        Layer(axis, values[i], title, _SHARE, signed=False, ceiling=1)
        for i, title in zip(chosen(fit, components), titles, strict=True)
    ]
    return [one for layer in layers for one in draw(layer, top)]
