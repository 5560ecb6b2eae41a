"""What one does with a result. Each module's public functions are the verbs of one method's results."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

import xarray as xr

from ..labels import method_of, restored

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


def kind_of(result: xr.Dataset) -> str:
    """The name of the module, here and among the plots, that serves this result."""
    if (method := method_of(result)) not in _MODULES:
        raise ValueError(f"This result comes from the unknown method {method!r}. Upgrade xdecomp.")
    return _MODULES[method]


def verb(result: xr.Dataset, name: str) -> Callable[..., Any]:
    """The function that carries out this verb for this kind of result."""
    result = restored(result)
    method, module = method_of(result), import_module(f".{kind_of(result)}", __name__)
    if name not in module.__all__:
        raise TypeError(f"A result of {method} has no {name}. It has {', '.join(module.__all__)} and plot.")
    function = getattr(module, name)

    @wraps(function)
    def call(fit: xr.Dataset, *arguments: Any, **options: Any) -> Any:
        return function(restored(fit), *arguments, **options)

    return call
