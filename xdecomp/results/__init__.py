"""What one does with a result. Each module's public functions are the verbs of one method's results."""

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
}


def verb(result: xr.Dataset, name: str) -> Callable[..., Any]:
    """The function that carries out this verb for this kind of result."""
    method = method_of(result)
    if method not in _MODULES:
        raise ValueError(f"This result comes from the unknown method {method!r}. Upgrade xdecomp.")
    module = import_module(f".{_MODULES[method]}", __name__)
    if name not in module.__all__:
        raise TypeError(f"A result of {method} has no {name}. It has {', '.join(module.__all__)} and plot.")
    return getattr(module, name)
