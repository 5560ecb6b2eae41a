"""Run the cases, each in a process of its own, and print a Markdown table."""

from __future__ import annotations

import argparse
import fnmatch
import importlib
import pkgutil
import subprocess
import sys

import xdecomp

from . import cases
from .harness import CASES, Row

COLUMNS = ("work", "xdecomp", "peer", "peer's time", "ratio", "target", "quality", "extra peak")


def _duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def _line(row: Row) -> str:
    ratio = row.peer_seconds / row.seconds
    target = (
        "" if row.target is None else f"{row.target:.3g}x, {'met' if ratio >= row.target else '**missed**'}"
    )
    peak = "" if row.peak_bytes is None else f"{row.peak_bytes / 1e6:,.0f} MB"
    if row.peak_bytes is not None and row.input_bytes:
        peak += f" ({row.peak_bytes / row.input_bytes:.2f} of the input)"
    shown = f"{ratio:.3g}x" if ratio < 100 else f"{ratio:,.0f}x"
    cells = (
        row.work,
        _duration(row.seconds),
        row.peer,
        _duration(row.peer_seconds),
        shown,
        target,
        row.quality,
        peak,
    )
    return f"| {' | '.join(cells)} |"


def main() -> int:
    for module in pkgutil.iter_modules(cases.__path__):
        importlib.import_module(f"{cases.__name__}.{module.name}")
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description=__doc__, epilog=f"Cases: {', '.join(CASES)}."
    )
    parser.add_argument("names", nargs="*", help="case names, or patterns such as 'cur-*'")
    parser.add_argument("--all", action="store_true", help="include the cases that take minutes")
    parser.add_argument(
        "--here", action="store_true", help="run in this process and print no header, as for a profiler"
    )
    arguments = parser.parse_args()
    if unknown := [pattern for pattern in arguments.names if not fnmatch.filter(CASES, pattern)]:
        parser.error(f"no case matches {unknown[0]!r}; choose from {', '.join(CASES)}")
    names = [name for pattern in arguments.names for name in fnmatch.filter(CASES, pattern)]
    names = names or [name for name in CASES if arguments.all or not CASES[name].long]
    if arguments.here:
        xdecomp.set_options(progress=False)
        for name in names:
            for row in CASES[name].run():
                print(_line(row), flush=True)
        return 0
    print(f"| {' | '.join(COLUMNS)} |\n|{' --- |' * len(COLUMNS)}", flush=True)
    failed = [
        name
        for name in names
        if subprocess.run([sys.executable, "-m", "benchmarks", "--here", name]).returncode
    ]
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    return len(failed)


if __name__ == "__main__":
    sys.exit(main())
