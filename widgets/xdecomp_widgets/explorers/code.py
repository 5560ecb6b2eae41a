"""The text of the call that reproduces a fit."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import xdecomp

from ..notebook import shell

_LONGEST_LITERAL = 2000


def call_text(data: Any, function: str, arguments: Mapping[str, Any]) -> str:
    """Objects go by their names in the notebook, or else by their arguments' names. Defaults are left out."""
    # cv_fsa hands its other arguments on to fsa.
    signatures = (
        inspect.signature(getattr(xdecomp, name)) for name in (function.removeprefix("cv_"), function)
    )
    parameters = {name: parameter for one in signatures for name, parameter in one.parameters.items()}
    written = []
    for name, value in arguments.items():
        text = _literal(value)
        if name not in parameters or text is None or text != _literal(parameters[name].default):
            written.append(f"{name}={text or _name_of(value, name)}")
    return f"{_name_of(data, 'data')}.decomp.{function}({', '.join(written)})"


def _literal(value: Any) -> str | None:
    value = value.item() if isinstance(value, np.number | np.str_ | np.bool_) else value
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or isinstance(value, str | int | float | range):
        return repr(value)
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.size <= 20 and value.dtype.kind in "iufU":
        return _literal(value.tolist())
    if isinstance(value, slice):
        opening, closing = "slice(", ")"
        items = [value.start, value.stop, *([value.step] if value.step else [])]
    elif isinstance(value, list) and len(value) <= _LONGEST_LITERAL:
        opening, closing, items = "[", "]", value
    elif isinstance(value, tuple) and len(value) <= _LONGEST_LITERAL:
        opening, closing, items = "(", ",)" if len(value) == 1 else ")", list(value)
    else:
        return None
    parts = [_literal(item) for item in items]
    return None if None in parts else opening + ", ".join(map(str, parts)) + closing


def _name_of(value: Any, otherwise: str) -> str:
    variables = dict(getattr(shell(), "user_ns", {}))
    return next((name for name, held in variables.items() if held is value and name[0] != "_"), otherwise)
