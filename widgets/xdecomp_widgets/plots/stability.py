"""The plots of a `stability` result."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from xdecomp.labels import Fitted

from .components import chosen, with_notice
from .coordinates import texts
from .layer import Layer
from .style import Panel
from .views import draw, is_table

__all__ = ["components", "frequency"]

_SHARE = "share of resamples"


def overview(fit: xr.Dataset, top: int | None = None) -> list[Panel]:
    """How often each feature was selected, alone and with its substitutes."""
    layer = _layer(fit, substitutes=False)
    return (
        draw(layer, top) if is_table(layer) else [*draw(layer, top), *frequency(fit, top, substitutes=True)]
    )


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
