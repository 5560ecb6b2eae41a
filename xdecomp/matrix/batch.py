"""Many fits of one matrix, which share each pass over it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from .view import Matrix

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def side_by_side(
    function: Callable[[Item], Outcome], items: Sequence[Item], matrix: Matrix, state_bytes: float = 0
) -> list[Outcome]:
    """``[function(item) for item in items]``. `state_bytes` is what one call holds."""
    return [function(item) for item in items]
