"""The paper's iteration, for every penalty. A single unit is a block of one component.

Projections ``a = A.T @ X`` and the sparse directions made of them have the shape (starts, components, features).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...linalg import Covariance
from ...linalg.polar import polar_weights
from ...linalg.selection import largest
from ...matrix import Array
from ...runtime import report

_LEAST_WORKING_SET = 1024
TYPICAL_PRODUCTS = 5
# Keeping some of the features repays its cost once they are this many times fewer.
SHRINKAGE = 3

# From projections to directions, and each component's term of the objective.
Rule = Callable[[Array], tuple[Array, Array]]


def soft_threshold(projections: Array, thresholds: Array) -> tuple[Array, Array]:
    """l1: ``t = sign(a) (|a| − γ)₊``, with the objective ``Σ t²``."""
    directions = np.clip(projections, -thresholds[:, None], thresholds[:, None])
    np.subtract(projections, directions, out=directions)
    return directions, np.vecdot(directions, directions)


def hard_threshold(projections: Array, thresholds: Array) -> tuple[Array, Array]:
    """l0: ``t = a`` where ``a² > γ``, with the objective ``Σ (a² − γ)₊``. The thresholds are ``√γ``."""
    kept = np.abs(projections) > thresholds[:, None]
    directions = projections * kept
    return directions, np.vecdot(directions, directions) - thresholds**2 * kept.sum(axis=2)


def on_pattern(projections: Array, pattern: Array) -> tuple[Array, Array]:
    """The refit after l1: unit weights on a fixed pattern, with the objective ``Σ aᵀt``."""
    directions = projections * pattern
    lengths = np.sqrt(np.vecdot(directions, directions))
    return directions / np.where(lengths > 0, lengths, 1)[:, :, None], lengths


def project(covariance: Covariance, directions: Array) -> Array:
    """``A.T @ X``, where X is the polar factor of ``A @ directions``. All starts share the product."""
    image = covariance.times(directions.reshape(-1, covariance.size)).reshape(directions.shape)
    weights = polar_weights(directions @ image.mT)
    return np.multiply(weights, image, out=image) if weights.shape[1] == 1 else weights.mT @ image


class Ascent(NamedTuple):
    """For each start: its last directions, its objective at the start and after each step, and if it settled."""

    directions: Array
    traces: list[list[float]]
    converged: Array

    @property
    def empty(self) -> Array:
        return np.count_nonzero(self.directions, axis=2) == 0


@dataclass(frozen=True)
class Iteration:
    """Maximises the components' objectives, weighted by `emphasis`. They are convex in X, so no step loses.

    With `working_sets`, our addition, most steps run on the features nearest to being active, and full
    steps check them.
    """

    rule: Rule
    emphasis: Array
    non_negative: bool
    max_iter: int
    tol: float
    stage: str
    working_sets: bool = False

    def sparsify(self, projections: Array) -> tuple[Array, list[float]]:
        if self.non_negative:
            projections = np.maximum(projections, 0)
        directions, terms = self.rule(projections)
        return directions, (terms @ self.emphasis).tolist()

    def run(self, covariance: Covariance, projections: Array) -> Ascent:
        directions, values = self.sparsify(projections)
        traces, live, steps = [[value] for value in values], np.arange(len(values)), 0
        final, converged = dict[int, Array](), np.zeros(len(values), dtype=bool)
        # The scale is arbitrary, and this one keeps fourth powers of the data out of the products.
        gain = (self.emphasis / self.emphasis.max() / (np.abs(directions).max() or 1))[:, None]
        while live.size and steps < self.max_iter:
            spare = self.max_iter - steps - 1
            columns = _working_set(projections, directions) if self.working_sets and spare else None
            if columns is not None:
                narrow = replace(self, max_iter=spare, working_sets=False)
                part = covariance.restricted(columns, TYPICAL_PRODUCTS + directions[..., 0].size)
                inner = narrow.run(part, projections[..., columns])
                del part
                directions[..., columns] = inner.directions
                for start, trace in zip(live, inner.traces, strict=True):
                    traces[start] += trace[1:]
                steps += max(map(len, inner.traces)) - 1
            directions *= gain
            # With a million features, these arrays are most of the memory in use.
            del projections
            projections = project(covariance, directions)
            del directions
            directions, values = self.sparsify(projections)
            before = np.array([traces[start][-1] for start in live])
            for start, value in zip(live, values, strict=True):
                traces[start].append(value)
            is_small = values - before <= self.tol * before
            # A step is judged by the objective where it began, so one more follows the first small gain.
            is_done = converged[live] | (is_small & (columns is not None))
            converged[live] |= is_small
            if is_done.any():
                final.update(zip(live[is_done], directions[is_done], strict=True))
                live, directions, projections = live[~is_done], directions[~is_done], projections[~is_done]
            steps += 1
            report(self.stage, steps, objective=max(values))
        final.update(zip(live, directions, strict=True))
        return Ascent(np.stack([final[start] for start in range(len(traces))]), traces, converged)


def _working_set(projections: Array, directions: Array) -> Array | None:
    """The active features and those closest to joining them; None if that would be most of them.

    It depends on the numbers alone, never on the storage or the budget, so that the answer does not either.
    """
    active = directions != 0
    used = active.any(axis=(0, 1))
    count = int(used.sum())
    size = max(_LEAST_WORKING_SET, min(3 * count, len(used) // SHRINKAGE))
    if 2 * size >= len(used) or 1.5 * count > size:
        return None
    nearness = np.zeros(len(used))
    for row, own in zip(projections.reshape(-1, len(used)), active.reshape(-1, len(used)), strict=True):
        sizes = np.abs(row)
        np.maximum(nearness, sizes / sizes[own].min(initial=np.inf), out=nearness)
    return np.flatnonzero(largest(nearness, size) | used)
