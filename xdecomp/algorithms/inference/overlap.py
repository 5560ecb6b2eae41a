"""Whether new rows include some that a model was fitted to, told by their predictions.

Labels cannot tell: tables are renumbered, and arrays have none. Equal predictions can, once chance is allowed for,
which makes many of them where the features take few values.
"""

from __future__ import annotations

import numpy as np
from scipy import stats

from ...matrix import Array

# For the same numbers, and for those that went through single precision or a text file.
_TOLERANCES = 1e-10, 1e-6
_CHANCE, _FEWEST_ROWS = 1e-5, 10


def repeated_rows(fitted: Array, predicted: Array, namesakes: Array, columns: Array) -> Array:
    """A mask of the new rows that repeat fitted ones. It is empty throughout unless chance cannot explain them.

    `namesakes` gives the place in `fitted` of the row with each new one's label, or -1. `columns` (m, new rows)
    holds the features from which they were predicted.
    """
    known, spread = np.sort(fitted), fitted.std()
    # The chance that two rows agree in every feature, if those are independent. No feature is taken to be unique.
    pairs = max(len(predicted) * (len(predicted) - 1) / 2, 1)
    agreeing = np.prod([min((_tied_pairs(column) + 1) / pairs, 1) for column in columns])

    for tolerance in _TOLERANCES:

        def slack(values: Array, tolerance: float = tolerance) -> Array:
            return tolerance * np.minimum(np.abs(values), spread) + 1e-13 * np.abs(values)

        def neighbours(values: Array) -> Array:
            return known.searchsorted(values + slack(values), "right") - known.searchsorted(
                values - slack(values)
            )

        if (
            len(known) == len(predicted) >= _FEWEST_ROWS
            and (np.abs(np.sort(predicted) - known) <= slack(known)).all()
        ):
            return np.ones(len(predicted), bool)
        # By chance, a new row meets a fitted one about as often as those meet each other.
        others, unique = neighbours(known) - 1, neighbours(predicted) == 1
        tied = np.count_nonzero(others)
        expected = len(predicted) * (
            (tied + 4 * np.sqrt(tied)) / len(known) + len(known) * (agreeing + tolerance)
        )
        if stats.poisson.sf(len(np.unique(predicted[unique])) - 1, expected) < _CHANCE:
            return unique
        same = (namesakes >= 0) & (np.abs(fitted[namesakes] - predicted) <= slack(predicted))
        rate = min(max(others.max() / len(known), agreeing) + tolerance, 1)
        if stats.binom.sf(same.sum() - 1, np.count_nonzero(namesakes >= 0), rate) < _CHANCE:
            return same
    return np.zeros(len(predicted), bool)


def _tied_pairs(values: Array) -> float:
    counts = np.unique(values, return_counts=True)[1]
    return float(counts @ (counts - 1) / 2)
