"""Keeping costly steps between fits of the same data."""

from __future__ import annotations

import inspect
from collections import defaultdict, deque
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")

_active: ContextVar[tuple[Reuse, ...]] = ContextVar("reuse", default=())


class Reuse:
    """Inside ``with reuse:``, a fit takes the statistics, Gram matrix and SVD from earlier fits in it.

    They are reused for the same data object with the same preprocessing arguments, so the data must not
    be changed in between. They are freed with this object.

    Examples
    --------
    >>> with xdecomp.Reuse():
    ...     fits = [data.decomp.cur(k=10, n_columns=n, standardize=True) for n in (10, 20, 40)]
    """

    def __init__(self) -> None:
        self._calls: defaultdict[Any, deque[tuple[Any, Any]]] = defaultdict(lambda: deque(maxlen=2))

    def __enter__(self) -> Reuse:
        _active.set((*_active.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _active.set(_active.get()[:-1])


def is_reusing() -> bool:
    return bool(_active.get())


def reusable(
    function: Callable[Arguments, Outcome], hints: tuple[str, ...] = ()
) -> Callable[Arguments, Outcome]:
    """Let an active `Reuse` answer a repeated call. `hints` name arguments that leave the outcome as it is."""
    signature = inspect.signature(function)

    @wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Outcome:
        if not (active := _active.get()):
            return function(*arguments, **options)
        given, calls = signature.bind(*arguments, **options).arguments, active[-1]._calls[function]
        key = {name: list(v) if isinstance(v, list) else v for name, v in given.items() if name not in hints}
        for earlier, outcome in list(calls):
            if _same(earlier, key):
                return outcome
        outcome = function(*arguments, **options)
        calls.append((key, outcome))
        return outcome

    return call


def _same(first: Any, second: Any) -> bool:
    """Settings are compared by value, and data by identity."""
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(_same(first[name], second[name]) for name in first)
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    if isinstance(first, np.ndarray):
        return first.ndim == 1 and np.array_equal(first, second)
    return isinstance(first, str | int | float | slice) and first == second
