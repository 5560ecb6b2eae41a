"""How many features survive each iteration."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...arguments import check_choice, check_count, check_number
from ...matrix import Array

# The most for any count of steps or sizes. More would take hours, and change nothing.
MOST_ITERATIONS = 1_000_000


@dataclass
class Schedule:
    """The paper's Mₑ = k + (M − k) · max(0, (niter − 2e) / (2e · mu + niter)), and two other kinds."""

    niter: int = 500
    mu: float = 300
    kind: str = "inverse"
    perc_exp: float = 0.8

    def __post_init__(self) -> None:
        self.niter = check_count("niter", self.niter, most=MOST_ITERATIONS)
        self.mu = check_number("mu", self.mu, "[0, inf)")
        self.kind = check_choice("schedule", self.kind, ("inverse", "exponential", "linear"))
        self.perc_exp = check_number("perc_exp", self.perc_exp, "(0, 1)")

    def sizes(self, n_features: int, k: int) -> Array:
        """M₁ ... M_niter, rounded down. The last is always `k`."""
        iteration = np.arange(1, self.niter + 1)
        if self.kind == "exponential":
            share = self.perc_exp**iteration
        else:
            rate = self.mu if self.kind == "inverse" else 0
            share = np.maximum(self.niter - 2 * iteration, 0) / (2.0 * iteration * rate + self.niter)
        # The nudge keeps a product that is a whole number from being rounded to the one below.
        sizes = k + ((n_features - k) * share + 1e-9).astype(np.int64)
        sizes[-1] = k
        return sizes

    def between(self, n_features: int, k: int) -> Array:
        """The way from one size of a path to the next: short and even, because it starts from a fitted model."""
        steps = max(self.niter // 50, 1)
        return k + (n_features - k) * np.arange(steps - 1, -1, -1) // steps
