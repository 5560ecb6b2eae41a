"""Many fits of one matrix, which share each pass over it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from ..runtime import memory_budget, report_reading
from ..runtime.lockstep import in_lockstep
from ..runtime.monitor import as_stage
from ..runtime.options import budget_of
from . import planner
from .products import serve
from .view import Matrix

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def side_by_side(
    function: Callable[[Item], Outcome], items: Sequence[Item], matrix: Matrix, state_bytes: float = 0
) -> list[Outcome]:
    """``[function(item) for item in items]``, as a batch. `state_bytes` is what one call holds.

    Each call is the code of a single fit, on its own thread, with its share of the budget. When it needs a
    pass over a view of `matrix`, it waits until all are waiting or done, and one read serves them all. An
    error in one ends them all. Batches nest.
    """
    if len(items) < 2:
        return [function(item) for item in items]
    calls = as_stage([partial(function, item) for item in items])
    at_once, running = planner.fits_at_once(matrix, len(calls), state_bytes)
    outcomes: list[Outcome] = []
    for start in range(0, len(calls), at_once):
        report_reading(start, len(calls))
        wave = calls[start : start + at_once]
        if len(wave) == 1:
            outcomes.append(wave[0]())
        else:
            budget = memory_budget() // len(wave)
            # The passes leave half of the budget to what the fits hold.
            with budget_of(memory_budget() // 2):
                outcomes += in_lockstep(wave, matrix.root.key, serve, budget, running)
    return outcomes
