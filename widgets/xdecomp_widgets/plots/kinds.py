"""How a function that returns panels becomes a method of `fit.decomp.plot`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import holoviews as hv
import xarray as xr

from xdecomp.arguments import check_choice

from ..notebook import DRAWING, load_backend
from .style import Panel, arrange

# The backend that was current before a plot asked for another.
_displaced: list[str] = []


def public(kind: Callable[..., list[Panel]]) -> Callable[..., Any]:
    """The same function with the argument `backend`, returning one HoloViews object."""

    @wraps(kind)
    def plot(*arguments: Any, backend: str | None = None, **options: Any) -> Any:
        with DRAWING:
            load_backend()
            panels = kind(*arguments, **options)
            if _make_current(backend) != "matplotlib":
                return arrange(panels)
            from .paper import figure

            return figure(panels)

    signature = inspect.signature(kind)
    backend = inspect.Parameter(
        "backend", inspect.Parameter.KEYWORD_ONLY, default=None, annotation="str | None"
    )
    parameters = sorted([*signature.parameters.values(), backend], key=lambda parameter: parameter.kind)
    plot.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return plot


def _make_current(backend: str | None) -> str:
    """`hv.save` draws with the current backend, so one that is named stays current until the next plot."""
    if backend is not None and check_choice("backend", backend, ("bokeh", "matplotlib")) == "matplotlib":
        import holoviews.plotting.mpl  # noqa: F401
    if _displaced:
        hv.Store.set_current_backend(_displaced.pop())
    if backend not in (None, hv.Store.current_backend):
        _displaced.append(hv.Store.current_backend)
        hv.Store.set_current_backend(backend)
    return str(hv.Store.current_backend)


def values_of(fit: xr.Dataset, name: str, *dims: str) -> Any:
    """A variable of one fit, over exactly these dims. One that `.sel` made scalar comes back with length 1."""
    variable = fit.variables[name]
    if extra := [dim for dim in variable.dims if dim not in dims]:
        raise ValueError(
            f"One plot shows one fit, but there are several fits along {extra[0]!r}. Use .sel first."
        )
    return variable.set_dims(dims).values
