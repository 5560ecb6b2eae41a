"""Following the notebook cell that made an explorer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..notebook import in_kernel, shell


class Cell:
    """Calls `on_gone` when the running cell is run again or deleted, and `on_run` after any cell has run."""

    def __init__(self, on_gone: Callable[[], None], on_run: Callable[[], None]) -> None:
        self._on_gone, self._shell = on_gone, shell()
        self._listeners: dict[str, Callable[[Any], None]] = {}
        if in_kernel():
            self._id = self._request().get("cellId")
            self._listeners = {"pre_run_cell": self._check, "post_run_cell": lambda result: on_run()}
        for event, listener in self._listeners.items():
            self._shell.events.register(event, listener)

    def close(self) -> None:
        while self._listeners:
            self._shell.events.unregister(*self._listeners.popitem())

    def _request(self) -> dict[str, Any]:
        """What the front end said about the cell that is running."""
        return self._shell.get_parent().get("metadata") or {}

    def _check(self, info: Any) -> None:
        request = self._request()
        if self._id is not None and self._id in (request.get("cellId"), *request.get("deletedCells", ())):
            self._id = None
            self._on_gone()
