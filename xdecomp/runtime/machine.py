"""The memory and the cores that this process may use, which may be far less than the machine has."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def machine_memory() -> int:
    import psutil

    limits = list(cgroup_limits(Path("/")))
    if hasattr(psutil, "RLIMIT_AS"):
        # As `ulimit -v` sets it. No limit reads as -1.
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min([int(psutil.virtual_memory().total), *(limit for limit in limits if limit > 0)])


def cgroup_limits(root: Path) -> Iterator[int]:
    """The memory limits of this process's control group and of all above it.

    A container's limit is at the top, and a Slurm job's some levels above the task's own group.
    """
    lines = [line.split(":", 2) for line in _read(root / "proc/self/cgroup").splitlines()]
    groups = {controller: path for _, controllers, path in lines for controller in controllers.split(",")}
    # Version 2 has one hierarchy, with no name.
    for controller, name in (("", "memory.max"), ("memory", "memory.limit_in_bytes")):
        own = Path(groups.get(controller, "").lstrip("/"))
        for group in (own, *own.parents):
            if (limit := _read(root / "sys/fs/cgroup" / controller / group / name)).isdigit():
                yield int(limit)


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text().strip()
    return ""


def allowed_threads() -> int:
    """What BLAS would be allowed, where it cannot be asked, as with Apple's Accelerate."""
    for name in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"):
        # OpenMP takes a count for each level of nesting.
        count = os.environ.get(name, "").partition(",")[0].strip()
        if count.isdecimal() and int(count):
            return int(count)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def return_freed_memory() -> None:
    """glibc keeps what each thread has freed for that thread alone, which over a long read adds up."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
