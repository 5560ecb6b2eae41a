"""How many features survive each iteration."""

from __future__ import annotations

import numpy as np

from ...matrix import Array

SCHEDULES = ("inverse", "exponential", "linear")


def model_sizes(n_features: int, k: int, niter: int, mu: float, schedule: str, perc_exp: float) -> Array:
    """The sizes M₁ ... M_niter, rounded down. The last is always `k`."""
    iteration = np.arange(1, niter + 1)
    if schedule == "exponential":
        share = perc_exp**iteration
    else:
        rate = mu if schedule == "inverse" else 0
        share = np.maximum(niter - 2 * iteration, 0) / (2.0 * iteration * rate + niter)
    # The nudge keeps a product that is a whole number from being rounded to the one below.
    sizes = k + ((n_features - k) * share + 1e-9).astype(np.int64)
    sizes[-1] = k
    return sizes


def later_sizes(n_features: int, k: int, niter: int) -> Array:
    """The way from one size of a path to the next: short and even, because it starts from a fitted model."""
    steps = max(niter // 50, 1)
    return k + (n_features - k) * np.arange(steps - 1, -1, -1) // steps
