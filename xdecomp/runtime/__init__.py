"""What surrounds any fit: options, threads, progress, cancelling and clean-up."""

from .monitor import Callback, Cancelled, State, on_finish, report, report_reading, running, warn
from .options import check_fits, format_bytes, machine_memory, memory_budget, set_options
from .threads import blas_threads, map_threads, single_threaded, thread_count

__all__ = [
    "Callback",
    "Cancelled",
    "State",
    "blas_threads",
    "check_fits",
    "format_bytes",
    "machine_memory",
    "map_threads",
    "memory_budget",
    "on_finish",
    "report",
    "report_reading",
    "running",
    "set_options",
    "single_threaded",
    "thread_count",
    "warn",
]
