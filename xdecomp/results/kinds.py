"""Which module serves each method's results."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

import xarray as xr

from ..labels import method_of

_MODULES = {
    "var_exp": "var_exp",
    "cur": "cur",
    "dcur": "dcur",
    "gpower": "gpower",
    "gpower_path": "gpower",
    "supsvd": "supsvd",
    "fsa": "fsa",
    "cv_fsa": "fsa",
    "stability": "stability",
}


def kind_of(result: xr.Dataset) -> str:
    """The name of the module, here and among the plots, that serves this result."""
    if (method := method_of(result)) not in _MODULES:
        raise ValueError(f"This result comes from the unknown method {method!r}. Upgrade xdecomp.")
    return _MODULES[method]


def verbs_of(result: xr.Dataset) -> dict[str, Callable[..., Any]]:
    """The verbs that are this method's own."""
    module = import_module(f".{kind_of(result)}", __package__)
    return {name: getattr(module, name) for name in module.__all__}
