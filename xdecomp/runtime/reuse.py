"""Keeping costly steps between fits of the same data."""

from __future__ import annotations

import inspect
from collections import defaultdict, deque
from collections.abc import Callable
from contextvars import ContextVar
from functools import singledispatch, wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
import xxhash

from .notices import record_warnings, warn

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")

_active: ContextVar[tuple[Reuse, ...]] = ContextVar("reuse", default=())
_BLOCK_BYTES = 2**24


class Reuse:
    """Inside ``with reuse:``, a fit takes the statistics, Gram matrix and SVD from earlier fits in it.

    They are reused for the same data object with the same preprocessing arguments. Data in memory is
    checksummed for each fit, so an edit in place is noticed. Each fit gives the warnings that it would give
    alone. What is kept is freed with this object.

    Examples
    --------
    >>> with xdecomp.Reuse():
    ...     fits = [data.decomp.cur(k=10, n_columns=n, standardize=True) for n in (10, 20, 40)]
    """

    def __init__(self) -> None:
        self._calls: defaultdict[Any, deque[tuple[Any, ...]]] = defaultdict(lambda: deque(maxlen=2))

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
        candidates = [entry for entry in calls if _same(entry[0], key)]
        checksum = _checksum(key) if candidates else None
        for _, earlier, outcome, notices in candidates:
            if earlier == checksum:
                for notice in notices:
                    warn(*notice)
                return outcome
        with record_warnings() as notices:
            outcome = function(*arguments, **options)
        # Taken afterwards at first, because a call may load what was still in a file.
        calls.append((key, checksum or _checksum(key), outcome, notices))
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
    if getattr(first, "ndim", None) == 1:
        # A target or a set of weights is often made anew for each fit, and the checksum compares its values.
        return True
    return isinstance(first, str | int | float | slice) and first == second


@singledispatch
def contents(value: Any) -> Any:
    """The arrays and settings inside an object, in tuples, lists or dicts. The labels layer knows each kind."""
    return None


def _checksum(value: Any) -> bytes:
    digest = xxhash.xxh3_128()
    _feed(digest, value)
    return digest.digest()


def _feed(digest: xxhash.xxh3_128, value: Any) -> None:
    if value is None or isinstance(value, str | bytes | int | float | slice | np.generic):
        digest.update(repr(value).encode(errors="replace"))
    elif isinstance(value, dict | list | tuple):
        for entry in value.items() if isinstance(value, dict) else value:
            _feed(digest, entry)
    elif isinstance(value, np.ma.MaskedArray):
        _feed(digest, (value.data, np.ma.getmask(value)))
    elif not isinstance(value, np.ndarray):
        # An object that cannot be looked into counts as itself.
        _feed(digest, id(value) if (inside := contents(value)) is None else inside)
    elif value.dtype.kind in "OT":
        _feed(digest, repr(value.tolist()))
    else:
        _feed(digest, (value.shape, value.dtype.str))
        lines = np.atleast_1d(np.asarray(value.T if value.flags.f_contiguous else value))
        step = max(_BLOCK_BYTES * len(lines) // max(lines.nbytes, 1), 1)
        for start in range(0, len(lines), step):
            digest.update(np.ascontiguousarray(lines[start : start + step]).view(np.uint8).data)
