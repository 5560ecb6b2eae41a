"""How a function that returns panels becomes a method of `fit.decomp.plot`."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import xarray as xr

from ..notebook import DRAWING, load_backend
from .style import Panel, arrange


def public(kind: Callable[..., list[Panel]]) -> Callable[..., Any]:
    """The same function, returning one HoloViews object."""

    @wraps(kind)
    def plot(*arguments: Any, **options: Any) -> Any:
        with DRAWING:
            load_backend()
            return arrange(kind(*arguments, **options))

    return plot


def values_of(fit: xr.Dataset, name: str, *dims: str) -> Any:
    """A variable of one fit, over exactly these dims. One that `.sel` made scalar comes back with length 1."""
    variable = fit.variables[name]
    if extra := [dim for dim in variable.dims if dim not in dims]:
        raise ValueError(
            f"One plot shows one fit, but there are several fits along {extra[0]!r}. Use .sel first."
        )
    return variable.set_dims(dims).values
