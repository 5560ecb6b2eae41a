"""How many eigenpairs of ``A.T @ A`` are wanted, and how many one solve can be trusted for."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..matrix import Array

# Squaring leaves an eigenvalue with an absolute error of eps times the largest. Below this share of the
# largest it is solved again, with the larger ones projected out.
TRUSTED_SHARE = 1e-5
# A residual under this share of the gap to other eigenvalues bounds the vector's error (Davis-Kahan).
ANGLE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Goal:
    """Stop at `count` eigenvalues, or once they add up to `energy`, or at the first under `floor`."""

    count: int
    energy: float = np.inf
    floor: float = 0.0

    def wanted(self, eigenvalues: Array) -> int:
        """How many of these descending eigenvalues to take from this solve."""
        trusted = np.count_nonzero(eigenvalues > max(TRUSTED_SHARE * eigenvalues[0], self.floor))
        enough = np.count_nonzero(np.cumsum(eigenvalues) < self.energy) + 1
        return min(int(trusted), int(enough), self.count)

    def after(self, eigenvalues: Array) -> Goal:
        return Goal(self.count - len(eigenvalues), self.energy - eigenvalues.sum(), self.floor)

    @property
    def is_met(self) -> bool:
        return self.count <= 0 or self.energy <= 0
