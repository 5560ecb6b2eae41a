"""The options, and the memory budget that follows from them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real
from typing import Any

from .machine import machine_memory

# Leaves room for the caller's own data and for the chunks that dask holds in flight.
DEFAULT_BUDGET_SHARE = 0.25
_DEFAULTS: dict[str, Any] = {"memory_budget": None, "progress": True}

# For each option, the settings that have been made, by who made them. The last one holds.
_Scope = dict[str, list[tuple[object, Any]]]
_PROCESS: _Scope = {name: [(None, value)] for name, value in _DEFAULTS.items()}
# A block's scope has its own lists for the options that it sets, and shares the others.
_scopes: ContextVar[tuple[_Scope, ...]] = ContextVar("options", default=(_PROCESS,))
_own_budget: ContextVar[int | None] = ContextVar("budget", default=None)


class set_options:
    """Set options for the whole process, or inside a ``with`` block.

    A block holds for its own thread or asyncio task, and for the work that xdecomp starts from it. Threads
    that you start yourself follow the plain calls.

    Parameters
    ----------
    memory_budget : int, str or None
        The working memory that a fit may use in each process, in bytes or as text such as ``"2GB"``.
        Chunked data that needs more than half of it is streamed. None, the default, means a quarter
        of the machine's memory, and on a cluster a quarter of each worker's.
    progress : bool
        Whether work that lasts over two seconds shows a progress bar, on a terminal or in a notebook.
        The default is True.

    Examples
    --------
    >>> with xdecomp.set_options(memory_budget="512MB", progress=False):
    ...     fit = data.decomp.cur(k=5)
    """

    def __init__(self, **options: Any) -> None:
        if unknown := sorted(options.keys() - _DEFAULTS.keys()):
            raise ValueError(f"Unknown option {unknown[0]!r}. The options are {', '.join(_DEFAULTS)}.")
        if options.get("memory_budget") is not None:
            options["memory_budget"] = parse_size("memory_budget", options["memory_budget"])
        if not isinstance(options.get("progress", True), bool):
            raise TypeError(f"progress must be True or False, not {options['progress']!r}.")
        self._options, self._made = options, [(_scopes.get()[-1][name], options[name]) for name in options]
        for settings, value in self._made:
            settings.append((self, value))

    def __enter__(self) -> None:
        # Only now is it known not to be a plain call. Taking back its own setting leaves other threads' alone.
        while self._made:
            settings, value = self._made.pop()
            settings.remove((self, value))
        _enter_scope(self._options)

    def __exit__(self, *exception: object) -> None:
        _leave_scope()

    def __repr__(self) -> str:
        return f"xdecomp.set_options(**{current_options()})"


def _enter_scope(options: dict[str, Any]) -> None:
    scopes = _scopes.get()
    _scopes.set((*scopes, scopes[-1] | {name: [(None, value)] for name, value in options.items()}))


def _leave_scope() -> None:
    _scopes.set(_scopes.get()[:-1] or (_PROCESS,))


def option(name: str) -> Any:
    return _scopes.get()[-1][name][-1][1]


def current_options() -> dict[str, Any]:
    return {name: option(name) for name in _DEFAULTS}


@contextmanager
def options_of(options: dict[str, Any]) -> Iterator[None]:
    """For a task on another thread or machine: the `current_options` of the work that started it."""
    _enter_scope(options)
    try:
        yield
    finally:
        _leave_scope()


def parse_size(name: str, size: Any) -> int:
    """The argument `name` as a number of bytes."""
    from dask.utils import parse_bytes

    problem = f"{name} must be a positive number of bytes, or text such as '32MB' or '2GB', not {size!r}."
    if isinstance(size, bool) or not isinstance(size, str | Real):
        raise TypeError(problem)
    try:
        count = int(parse_bytes(str(size)))
    except (ValueError, OverflowError):
        raise ValueError(problem) from None
    # Dask reads a unit alone, or empty text, as one of that unit.
    if count < 1 or not any(map(str.isdigit, str(size))):
        raise ValueError(problem)
    return count


def whole_budget(memory: int | None = None) -> int:
    return option("memory_budget") or int(DEFAULT_BUDGET_SHARE * (memory or machine_memory()))


def memory_budget(memory: int | None = None) -> int:
    """The bytes that this work may use: here, or on a worker or device that has this much memory.

    One of several parallel tasks has only its share.
    """
    own = _own_budget.get()
    if own is None:
        return whole_budget(memory)
    return max(own * whole_budget(memory) // whole_budget(), 1)


@contextmanager
def budget_of(size: int) -> Iterator[None]:
    token = _own_budget.set(size)
    try:
        yield
    finally:
        _own_budget.reset(token)


def format_bytes(size: float) -> str:
    from dask.utils import format_bytes

    return str(format_bytes(int(size)))


def check_fits(size: float, what: str, remedy: str) -> None:
    """Refuse work whose arrays would take more than the whole budget, so that batching refuses nothing."""
    if size > whole_budget():
        raise ValueError(
            f"{what} needs {format_bytes(size)}, which is over the memory budget of "
            f"{format_bytes(whole_budget())}. {remedy}, or raise the budget with "
            "xdecomp.set_options(memory_budget=...)."
        )
