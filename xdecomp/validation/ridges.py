"""The ridges among which held-out rows choose."""

from __future__ import annotations

import numpy as np

from ..matrix import Array

# A ridge this far above or below an eigenvalue leaves 1% of its direction, or takes 1% from it.
_MARGIN = 100
# Eigenvalues under this share of the largest are rounding.
_ROUNDING = 1e-12


def ridge_candidates(eigenvalues: Array, per_decade: int = 2) -> Array:
    """Falling ridges s for (G + s·I), from the eigenvalues of G: from one that leaves almost nothing, down to 0.

    A ridge keeps λ / (λ + s) of the direction with the eigenvalue λ, so only those near the spectrum differ.
    """
    largest = np.max(eigenvalues, initial=0)
    if not largest > 0:
        return np.zeros(1)
    decades = np.log10(_MARGIN**2 * largest / eigenvalues[eigenvalues > _ROUNDING * largest].min())
    steps = np.arange(round(decades * per_decade) + 1)
    return np.append(_MARGIN * largest * 10.0 ** (-steps / per_decade), 0)
