"""Loops that numba compiles. Importing this loads numba, which takes a while, so only their modules do."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

from numba import njit
from numba.core import event


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiled on first use, free of the interpreter's lock, and kept on disk if any folder can be written."""
    # Sums may be reordered, which lets them use vector instructions. NaN and infinity keep their meaning.
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:
        return njit(**options)(function)


class _Notice(event.Listener):
    """Says once in a process why a call waits. A loop that is loaded from disk is not compiled, and says nothing."""

    is_given = False

    def on_start(self, compiling: event.Event) -> None:
        if str(compiling.data["dispatcher"].__module__).startswith("xdecomp.") and not self.is_given:
            self.is_given = True
            logging.getLogger("xdecomp").warning(
                "xdecomp is compiling its loops. This takes a few seconds, once."
            )

    def on_end(self, compiling: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())
