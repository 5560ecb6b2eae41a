"""The one iteration behind every variant. A single unit is a block of one component."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...linalg.polar import polar_weights
from ...linalg.ties import largest
from ...matrix import Array
from ...runtime import report
from .covariance import Covariance
from .rules import Rule

_LEAST_WORKING_SET = 1024
# A selection repays its cost once it is this many times smaller, and can then be copied.
SHRINKAGE = 3
_PATIENCE = 10


@dataclass(frozen=True)
class Limits:
    """When to stop, and two shortcuts.

    With `working_sets`, most steps run on the features nearest to being active, and full steps check them.
    With `racing`, a start is given up once ten steps at its present pace would not catch the leader.
    """

    max_iter: int
    tol: float
    working_sets: bool = False
    racing: bool = False


@dataclass(frozen=True)
class Ascent:
    """For each start: its last directions, its objective at the start and after each step, and if it settled."""

    directions: Array
    traces: list[list[float]]
    converged: Array


def project(covariance: Covariance, directions: Array) -> Array:
    """``A.T @ X``, where X is the polar factor of ``A @ directions``, for each start."""
    image = covariance.times(directions.reshape(-1, covariance.size)).reshape(directions.shape)
    weights = polar_weights(directions @ image.mT)
    return np.multiply(weights, image, out=image) if weights.shape[1] == 1 else weights.mT @ image


def ascend(
    covariance: Covariance, rule: Rule, emphasis: Array, projections: Array, limits: Limits, stage: str
) -> Ascent:
    """Maximise the components' objectives, weighted by `emphasis`, from several starts that share each product.

    The objective is convex in X, and each step maximises its linearisation, so it never falls.
    """
    directions, shares = rule(projections)
    traces = [[value] for value in (shares @ emphasis).tolist()]
    final, converged = np.empty_like(directions), np.zeros(len(directions), dtype=bool)
    live, steps, leader = list(range(len(directions))), 0, -np.inf
    # The scale is arbitrary, and this one keeps fourth powers of the data out of the products.
    gain = (emphasis / emphasis.max() / max(directions.max(), -directions.min(), 1e-300))[:, None]
    while live and steps < limits.max_iter:
        spare = limits.max_iter - steps - 1
        columns = _working_set(projections, directions) if limits.working_sets and spare else None
        if columns is not None:
            inner_limits = Limits(spare, limits.tol, racing=limits.racing)
            inner = ascend(
                covariance.restricted(columns), rule, emphasis, projections[..., columns], inner_limits, stage
            )
            directions[..., columns] = inner.directions
            for start, trace in zip(live, inner.traces, strict=True):
                traces[start] += trace[1:]
            steps += max(map(len, inner.traces)) - 1
        directions *= gain
        # With a million features, these arrays are most of the memory in use.
        del projections
        projections = project(covariance, directions)
        del directions
        directions, shares = rule(projections)
        values, going = (shares @ emphasis).tolist(), []
        if limits.racing:
            leader = max(leader, *values)
        for position, (start, value) in enumerate(zip(live, values, strict=True)):
            trace = traces[start]
            trace.append(value)
            is_small = value - trace[-2] <= limits.tol * trace[-2]
            # A step is judged by the objective where it began, so one more follows the first small gain.
            is_done = converged[start] or (is_small and columns is not None)
            if is_done or value + _PATIENCE * (value - trace[-2]) < leader:
                final[start] = directions[position]
            else:
                going.append(position)
            converged[start] |= is_small
        if len(going) < len(live):
            live, directions, projections = [live[i] for i in going], directions[going], projections[going]
        steps += 1
        report(stage, steps, objective=max(values))
    final[live] = directions
    return Ascent(final, traces, converged)


def _working_set(projections: Array, directions: Array) -> Array | None:
    """The active features and those closest to joining them; None if that would be most of them.

    It depends on the numbers alone, never on the storage or the budget, so that the answer does not either.
    """
    active = directions != 0
    used = active.any(axis=(0, 1))
    count = int(used.sum())
    size = max(_LEAST_WORKING_SET, min(3 * count, len(used) // SHRINKAGE))
    if 2 * size > len(used) or 1.5 * count > size:
        return None
    nearness = np.zeros(len(used))
    for row, own in zip(projections.reshape(-1, len(used)), active.reshape(-1, len(used)), strict=True):
        sizes = np.abs(row)
        np.maximum(nearness, sizes / sizes[own].min(initial=np.inf), out=nearness)
    return np.flatnonzero(largest(nearness, size) | used)
