"""Many fits of one matrix, which share each pass over it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from ..runtime import map_queue, memory_budget, report_reading, thread_count
from ..runtime.lockstep import in_lockstep
from ..runtime.monitor import as_stage
from ..runtime.options import budget_of
from . import planner
from .blocks import Array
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


def in_parallel(
    function: Callable[[Item], Outcome], items: Sequence[Item], matrix: Matrix, state_bytes: float
) -> list[Outcome]:
    """The same for calls that seldom pass over `matrix`. In memory they share nothing, and each core takes the next."""
    if len(items) > 1 and planner.reads_are_costly(matrix):
        return side_by_side(function, items, matrix, state_bytes)
    calls = as_stage([partial(function, item) for item in items])
    if (count := min(planner.fits_in_room(matrix, state_bytes), thread_count(), len(calls))) < 2:
        return [call() for call in calls]
    # Their copies of columns, which may take half of a budget, then fit the room together.
    with budget_of(int(2 * planner.room_for_fits(matrix))):
        return map_queue(lambda call: call(), calls, count)


def times_each(views: Sequence[Matrix], operands: Sequence[Array]) -> list[Array]:
    """``[rows @ view.T]``, as one product for all the views that differ only in their scaling and correction."""
    groups: dict[tuple[int, ...], list[int]] = {}
    for number, view in enumerate(views):
        groups.setdefault((id(view.root), view.row_axis, id(view.rows), id(view.columns)), []).append(number)
    outcomes = {}
    for numbers in groups.values():
        first = views[numbers[0]]
        stacked = np.empty((len(numbers), *operands[numbers[0]].shape))
        for number, own in zip(numbers, stacked, strict=True):
            scale = views[number].column_scale
            np.multiply(operands[number], 1 if scale is None else scale, out=own)
        stored = Matrix(first.root, first.row_axis, first.rows, first.columns)
        products = np.ascontiguousarray((stored @ stacked.reshape(-1, first.shape[1]).T).T)
        for number, own in zip(numbers, products.reshape(*stacked.shape[:-1], -1), strict=True):
            view = views[number]
            if view.row_scale is not None:
                own *= view.row_scale
            if view.left is not None and view.right is not None:
                own -= np.dot(np.dot(operands[number], view.right), view.left.T)
            outcomes[number] = own
    return [outcomes[number] for number in range(len(views))]
