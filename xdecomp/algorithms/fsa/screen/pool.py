"""How large a pool is, how the screen gets there, and its second look at the features that it dropped."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....linalg.selection import largest
from ....matrix import Array
from ..core.model import Model
from ..core.newton import Solution, with_predictors
from ..core.objective import Quadratic
from ..schedule import Schedule

#: A pool has about this many columns, or twice the largest size. The second look adds a quarter.
POOL_COLUMNS = 256
# Each step of the screen is a read. With the warm-up and the core's reads, this many keep a fit under 40.
_WIDE_STEPS = 6


@dataclass(frozen=True)
class Pool:
    """The columns that the screen left, as positions in the whole design, their coefficients, and its step length."""

    positions: Array
    coef: Array
    rate: float


def pool_size(n_groups: int, n_columns: int, size: int) -> int:
    """In groups, for a path whose largest size is this."""
    return min(max(POOL_COLUMNS * n_groups // n_columns, size + min(max(size, 16), 1000)), n_groups)


def wide_sizes(schedule: Schedule, n_groups: int, size: int, pool: int) -> Array:
    """The schedule down to the pool. Where that is many steps, a few that each keep the same share stand for them.

    A schedule that is gentler than the default one gets more of those, in proportion.
    """
    sizes = schedule.sizes(n_groups, size)
    own, usual = (np.count_nonzero(steps > pool) + 1 for steps in (sizes, Schedule().sizes(n_groups, size)))
    if pool == n_groups:
        return sizes[:0]
    if own <= (count := max(round(_WIDE_STEPS * own / usual), _WIDE_STEPS)):
        return sizes[:own].clip(min=pool)
    return np.geomspace(sizes[0], pool, count).round().astype(np.int64)


def second_look(whole: Model, usable: Array, pool: Model, fits: Sequence[Solution]) -> Array:
    """The positions of the groups outside the pool along which the loss of any of these fits falls fastest."""
    if isinstance(whole.objective, Quadratic):
        gradients = np.array([whole.objective.at(whole.starting_at(fit.model).coef).gradient for fit in fits])
    else:
        slopes = [pool.family.slope(fit.eta) for fit in with_predictors(pool, fits)]
        gradients = whole.objective.design.products(np.array(slopes))[0]
    squares = (gradients * (gradients * whole.columns.signs <= 0)).reshape(len(fits), -1, whole.width) ** 2
    merits = squares.sum(axis=1)[:, usable]
    merits = (merits / (merits.mean(axis=1, keepdims=True) + 1e-300)).max(axis=0)
    merits[usable.searchsorted(pool.columns.positions)] = -np.inf
    codes = whole.columns.codes[usable] - whole.columns.codes[0]
    counts = np.bincount(codes)
    means = np.where(counts > 0, np.bincount(codes, merits) / np.maximum(counts, 1), -np.inf)
    return usable[(largest(means, pool.columns.size // 4) & (means > 0))[codes]]
