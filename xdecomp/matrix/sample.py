"""A matrix as one fold or resample sees it: centred, standardised and filled on its own rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .blocks import Array
from .view import Matrix


@dataclass(frozen=True, eq=False)
class Sample:
    """``matrix = (original - center) / scale``, over all rows. Columns that do not vary are zero.

    `weights` sum to the number of rows in the sample, and `weighted` has each row times the root of its own.
    """

    matrix: Matrix
    weighted: Matrix
    weights: Array
    center: Array
    scale: Array
    varies: Array


def resample(matrix: Matrix, weights: Array, *, center: bool, standardize: bool) -> Sample:
    n, count = len(weights), np.count_nonzero(weights)
    weights = weights * (count / weights.sum())
    sums, squares = (part[:, 0] for part in matrix.moments(weights[:, None]))
    mean = sums / count * (center or standardize)
    scatter = squares - count * mean**2
    varies = scatter > 1e-12 * np.maximum(squares, matrix.column_squares())
    scale = np.ones(len(mean))
    if standardize:
        scale[varies] = np.sqrt(scatter[varies] / count / (matrix.column_squares()[varies] / n))
    own = (matrix.minus(np.ones(n), mean) if mean.any() else matrix).scaled(varies / scale)
    weighted = own.T.scaled(np.sqrt(weights)).T.knowing(scatter * varies / scale**2)
    return Sample(own, weighted, weights, mean, scale, varies)
