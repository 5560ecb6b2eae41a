"""Process-wide options, and the memory budget that follows from them."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any

OPTIONS: dict[str, Any] = {"memory_budget": None, "progress": True}

# Leaves room for the caller's own data and for the chunks that dask holds in flight.
DEFAULT_BUDGET_SHARE = 0.25
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_own_budget: ContextVar[int | None] = ContextVar("budget", default=None)


class set_options:
    """Set options for the whole process, or inside a ``with`` block.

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
        if unknown := sorted(options.keys() - OPTIONS.keys()):
            raise ValueError(f"Unknown option {unknown[0]!r}. The options are {', '.join(OPTIONS)}.")
        if options.get("memory_budget") is not None:
            options["memory_budget"] = parse_size("memory_budget", options["memory_budget"])
        if not isinstance(options.get("progress", True), bool):
            raise TypeError(f"progress must be True or False, not {options['progress']!r}.")
        self._previous = {name: OPTIONS[name] for name in options}
        OPTIONS.update(options)

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        OPTIONS.update(self._previous)

    def __repr__(self) -> str:
        return f"xdecomp.set_options(**{OPTIONS})"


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


@cache
def machine_memory() -> int:
    import psutil

    # A container, such as Binder's, may have far less than its host.
    limits = [path.read_text().strip() for path in map(Path, _CGROUP_LIMITS) if os.access(path, os.R_OK)]
    if hasattr(psutil, "RLIMIT_AS"):
        # As `ulimit -v` and batch schedulers set it. No limit reads as -1.
        limits.append(str(psutil.Process().rlimit(psutil.RLIMIT_AS)[0]))
    return min([int(psutil.virtual_memory().total), *(int(limit) for limit in limits if limit.isdigit())])


def whole_budget(memory: int | None = None) -> int:
    return OPTIONS["memory_budget"] or int(DEFAULT_BUDGET_SHARE * (memory or machine_memory()))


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


def return_freed_memory() -> None:
    """glibc keeps what each thread has freed for that thread alone, which over a long read adds up."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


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
