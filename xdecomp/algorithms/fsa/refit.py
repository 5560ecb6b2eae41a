"""The exact fit on each support of a path, under the user's own weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...matrix import Array
from .losses import Gaussian
from .objective import padded
from .problem import Problem
from .selection import Support
from .solve import Solution, solve_or_regularize


def refit(
    problem: Problem,
    supports: Sequence[Support],
    ridges: Sequence[float],
    precision: float = 0.0,
    starts: Sequence[Array] | None = None,
) -> list[Solution]:
    """Each support, the largest first, with its own ridge, and under a normal prior of this precision.

    They share their reads, and each has its predictor. `starts` are coefficients nearer than the supports' own.
    """
    whole = problem.whole
    largest = whole.take(whole.index_of(supports[0].positions))
    is_least_squares = isinstance(problem.loss, Gaussian)
    largest = largest.local() if is_least_squares else largest

    def finish(number: int) -> Solution:
        positions, coef, _ = supports[number]
        model = largest.take(largest.index_of(positions))
        coef, signs = starts[number] if starts else problem.unadjusted(positions, coef), model.columns.signs
        model = replace(model, coef=coef if signs is None else coef * (coef * signs >= 0))
        return solve_or_regularize(model, model.ridge(ridges[number], precision))

    if not is_least_squares:
        return largest.objective.exact.design.each(finish, range(len(supports)))
    solutions = [finish(number) for number in range(len(supports))]
    coef = [
        padded(s.model.coef, largest.index_of(s.model.columns.positions), largest.coef.shape[-1])
        for s in solutions
    ]
    return [
        replace(s, eta=eta)
        for s, eta in zip(solutions, largest.objective.predict(np.array(coef)), strict=True)
    ]
