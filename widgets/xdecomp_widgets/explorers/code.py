"""The text of the call that reproduces a fit."""

from __future__ import annotations

import inspect
import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

import xdecomp

from ..notebook import shell

_LONGEST_LITERAL = 2000

Namer = Callable[[Any, str], str]


@dataclass(frozen=True, eq=False)
class Expression:
    """An argument that an explorer computed, and `text`, which writes it in terms of the data's name.

    `content` tells it from others, whatever the user's objects are called.
    """

    value: Any
    text: Callable[[str], str]
    content: bytes


def values_of(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: one.value if isinstance(one, Expression) else one for name, one in arguments.items()}


def name_of(value: Any, role: str) -> str:
    """An object's name. With none, a placeholder that cannot run."""
    return name_in_use(value) or f"<your {role}>"


def name_in_use(value: Any) -> str | None:
    """What the user's code calls this very object."""
    namespace = shell().user_ns if shell() else vars(sys.modules["__main__"])
    # IPython's own names, such as `_` and `_7`, soon mean something else.
    variables = {name: held for name, held in namespace.copy().items() if not name.startswith("_")}
    for name, held in variables.items():
        if held is value:
            return name
    for name, held in variables.items():
        if _is_member(value, held):
            return f"{name}[{value.name!r}]"
    return None


def _is_member(array: Any, holder: Any) -> bool:
    """Whether `array` is `holder[array.name]`. xarray builds a new DataArray each time, around the same parts."""
    if not (isinstance(array, xr.DataArray) and isinstance(array.name, str)):
        return False
    if not isinstance(holder, xr.Dataset | xr.DataArray):
        return False
    members = holder.variables if isinstance(holder, xr.Dataset) else holder.coords.variables
    if members.get(array.name) is not array.variable:
        return False
    own, held = array.coords.variables, holder[array.name].coords.variables
    return own.keys() == held.keys() and all(own[name] is held[name] for name in own)


def call_text(data: Any, function: str, arguments: Mapping[str, Any], namer: Namer = name_of) -> str:
    """Defaults are left out. The `function` of a stability selection is ``"stability:cur"``, for one."""
    outer, _, method = function.partition(":")
    # cv_fsa and stability hand their other arguments on to a method.
    signatures = (inspect.signature(getattr(xdecomp, name)) for name in (outer, _method_of(function)))
    parameters = {name: parameter for one in signatures for name, parameter in one.parameters.items()}
    source, written = namer(data, "data"), [repr(method)] if method else []
    for name, value in arguments.items():
        text = value.text(source) if isinstance(value, Expression) else literal(value)
        if name not in parameters or text is None or text != literal(parameters[name].default):
            written.append(f"{name}={text or namer(value, name)}")
    return f"{source}.decomp.{outer}({', '.join(written)})"


def _method_of(function: str) -> str:
    return function.rpartition(":")[2].removeprefix("cv_")


def call_key(function: str, arguments: Mapping[str, Any]) -> str:
    """Text that is the same for the same call, whatever the user's objects are called by now."""
    plain = {
        name: hash(one.content) if isinstance(one, Expression) else one for name, one in arguments.items()
    }
    return call_text(None, function, plain, lambda value, role: f"<{id(value)}>")


def literal(value: Any) -> str | None:
    value = value.item() if isinstance(value, np.number | np.str_ | np.bool_) else value
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or isinstance(value, str | int | float | range):
        return repr(value)
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.size <= 20 and value.dtype.kind in "iufU":
        return literal(value.tolist())
    if isinstance(value, slice):
        opening, closing = "slice(", ")"
        items = [value.start, value.stop, *([value.step] if value.step else [])]
    elif isinstance(value, list) and len(value) <= _LONGEST_LITERAL:
        opening, closing, items = "[", "]", value
    elif isinstance(value, tuple) and len(value) <= _LONGEST_LITERAL:
        opening, closing, items = "(", ",)" if len(value) == 1 else ")", list(value)
    else:
        return None
    parts = [literal(item) for item in items]
    return None if None in parts else opening + ", ".join(map(str, parts)) + closing
