"""What surrounds any fit: options, threads, progress, cancelling and clean-up."""

from .machine import machine_memory, return_freed_memory
from .monitor import (
    Callback,
    Cancelled,
    State,
    expect,
    has_callback,
    on_finish,
    report,
    report_reading,
    running,
)
from .notices import ConvergenceWarning, collect_warnings, warn, warn_not_converged
from .options import check_fits, format_bytes, memory_budget, parse_size, set_options
from .reuse import Reuse, reusable
from .threads import blas_threads, limited, map_queue, map_threads, thread_count

__all__ = [
    "Callback",
    "Cancelled",
    "ConvergenceWarning",
    "Reuse",
    "State",
    "blas_threads",
    "check_fits",
    "collect_warnings",
    "expect",
    "format_bytes",
    "has_callback",
    "limited",
    "machine_memory",
    "map_queue",
    "map_threads",
    "memory_budget",
    "on_finish",
    "parse_size",
    "report",
    "report_reading",
    "return_freed_memory",
    "reusable",
    "running",
    "set_options",
    "thread_count",
    "warn",
    "warn_not_converged",
]
