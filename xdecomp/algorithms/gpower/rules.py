"""How each variant turns projections ``a = A.T @ x`` into sparse directions, and what it maximises.

Arrays have the shape (starts, components, features). A rule gives the directions, and each component's
share of the objective.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...linalg.ties import largest
from ...matrix import Array


class Rule(Protocol):
    def __call__(self, projections: Array) -> tuple[Array, Array]: ...


@dataclass(frozen=True)
class Soft:
    """l1: shrink each entry by its component's threshold."""

    thresholds: Array

    def __call__(self, projections: Array) -> tuple[Array, Array]:
        bounds = self.thresholds[:, None]
        directions = projections - np.minimum(np.maximum(projections, -bounds), bounds)
        return directions, np.vecdot(directions, directions)


@dataclass(frozen=True)
class Hard:
    """l0: drop the entries up to the threshold, which is the root of the paper's γ."""

    thresholds: Array

    def __call__(self, projections: Array) -> tuple[Array, Array]:
        kept = np.abs(projections) > self.thresholds[:, None]
        directions = projections * kept
        return directions, np.vecdot(directions, directions) - self.thresholds**2 * kept.sum(axis=2)


@dataclass(frozen=True)
class Largest:
    """Keep so many entries of each component."""

    counts: Array

    def __call__(self, projections: Array) -> tuple[Array, Array]:
        parts = zip(projections.swapaxes(0, 1), self.counts.tolist(), strict=True)
        masks = [largest(np.abs(part), count)[:, None] for part, count in parts]
        kept = masks[0] if len(masks) == 1 else np.concatenate(masks, axis=1)
        directions = projections * kept
        return directions, np.vecdot(directions, directions)


@dataclass(frozen=True)
class Pattern:
    """Unit weights on a fixed pattern: the block l1 refit."""

    kept: Array

    def __call__(self, projections: Array) -> tuple[Array, Array]:
        directions = projections * self.kept
        lengths = np.sqrt(np.vecdot(directions, directions))
        return directions / np.where(lengths > 0, lengths, 1)[:, :, None], lengths
