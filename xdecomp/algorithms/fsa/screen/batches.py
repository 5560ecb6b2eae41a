"""The problems of many samples of the rows, and how they share their passes. No choice here changes an answer."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ....linalg import Covariance, over_samples
from ....matrix import Array, Matrix, Sample, in_parallel, planner, resample, resample_all
from ....runtime.monitor import as_stage
from ..settings import Settings
from .design import HELD_CELLS
from .pool import POOL_COLUMNS
from .problem import Problem, Task

Outcome = TypeVar("Outcome")

# About how many passes over all the features one fit makes, and how many vectors of their length it holds.
_PASSES, _VECTORS = 15, 12
# A Gram matrix of up to this side (2 MB) costs about what the pool's would, and spares all the screen's reads.
_WIDEST_GRAM = 2 * POOL_COLUMNS


def wants_gram(matrix: Matrix, is_quadratic: bool, settings: Settings, n_fits: int) -> bool:
    """Whether the fits should run on the features' Gram matrix."""
    if not is_quadratic or 0 < settings.minibatch < matrix.shape[0]:
        return False
    if planner.reads_are_costly(matrix) and matrix.shape[1] <= min(matrix.shape[0], _WIDEST_GRAM):
        return True
    return math.prod(matrix.shape) > HELD_CELLS and planner.prefers_gram(matrix, _PASSES * n_fits**0.5)


def in_batches(
    task: Task, run: Callable[[list[Problem]], list[Outcome]], samples: Sequence[Array | None]
) -> list[Outcome]:
    """``run(problems)`` for masks over the rows, where None is all of them. Problems that come together share products.

    In memory many come together. On a lazy source each comes alone, on a thread of its own, and they share reads.
    """
    family, centred, (rows, columns) = task.family, task.is_centred, task.matrix.shape
    weights = [family.weights if mask is None else family.weights * mask for mask in samples]
    by_gram = wants_gram(task.matrix, family.is_quadratic, task.settings, len(samples))
    is_plain = task.has_intercept and not len(task.covariates) and not task.features.included.any()
    scaling: dict[str, Any] = {"center": centred, "standardize": centred}

    def alone(number: int, sample: Sample | None = None, covariance: Covariance | None = None) -> Outcome:
        if sample is None and samples[number] is not None:
            sample = resample(task.matrix, weights[number], **scaling)
        problem = Problem(task, number, sample)
        if by_gram and is_plain:
            problem.condense(covariance.to_dense() if covariance else (sample or task).weighted.gram())
        elif by_gram:
            problem.adjusted = problem.adjusted.expanded()
        return run([problem])[0]

    def together(numbers: range) -> list[Outcome]:
        parts = [number for number in numbers if samples[number] is not None]
        found = dict(
            zip(parts, resample_all(task.matrix, [weights[n] for n in parts], **scaling), strict=True)
        )
        return run([Problem(task, number, found.pop(number, None)) for number in numbers])

    if by_gram and is_plain and len(samples) > 1:
        return over_samples(
            lambda sample, covariance: alone(sample.number, sample, covariance),
            task.matrix,
            weights,
            n_products=_PASSES * len(samples),
            **scaling,
        )
    screening = 8 * (columns**2 if by_gram else _VECTORS * columns * math.prod(family.responses))
    count = planner.fits_in_one_product(task.matrix, len(samples), screening + 8 * _VECTORS * rows)
    # The paper's long schedule, and minibatches, soon leave each fit with columns or rows of its own.
    if count == 1 or by_gram or task.settings.minibatch or not task.settings.exchange:
        return in_cores(task, alone, range(len(samples)), screening)
    waves = [range(len(samples))[start : start + count] for start in range(0, len(samples), count)]
    return [own for call in as_stage([lambda wave=wave: together(wave) for wave in waves]) for own in call()]


def in_cores(
    task: Task, function: Callable[[Any], Outcome], items: Sequence[Any], state_bytes: float = 0
) -> list[Outcome]:
    """``[function(item) for item in items]``, for calls that each work on a pool."""
    rows, columns = task.matrix.shape
    cells = rows * min(columns, 5 * POOL_COLUMNS // 4)
    # A larger pool is copied only within the call's share of the budget, which leaves out some values for each row.
    held = 2 * cells * (cells <= HELD_CELLS)
    if not planner.reads_are_costly(task.matrix):
        held = 2 * min(cells, HELD_CELLS) + 2 * _VECTORS * rows * math.prod(task.family.responses)
    return in_parallel(function, items, task.matrix, state_bytes + 8 * held)
