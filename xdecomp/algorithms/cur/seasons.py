"""The honest baseline of a seasonal field: its monthly means, with no sensor at all."""

from __future__ import annotations

import numpy as np

from ...matrix import Array
from ...matrix.sample import with_gaps
from .folds import SAMPLE, FoldData

_CELLS = 2**18


def share_left_by_months(data: FoldData, months: Array) -> float:
    """The held-out squared error of the training rows' monthly means, over that of predicting no anomaly.

    `months` has a code from 0 for each row. Gaps are left out.
    """
    rows = data.sampled_rows(SAMPLE // 4)
    targets, chances = data.sampled_targets(_CELLS / len(rows), np.arange(0))
    values = with_gaps(data.matrix).select(rows, targets).to_dense()
    weights, values, months = (
        data.weights[rows, None] * ~np.isnan(values),
        np.nan_to_num(values),
        months[rows],
    )
    dummies, errors = np.eye(months.max() + 1)[:, months], np.zeros((2, len(targets)))

    def sums(own: Array) -> Array:
        return np.array([dummies[:, own] @ weights[own], dummies[:, own] @ (weights[own] * values[own])])

    everything = sums(np.arange(len(rows)))
    for split in data.splits:
        trains, tests = (np.isin(rows, part, kind="table") for part in split)
        counts, totals = everything - sums(~trains)
        is_seen = counts > 1e-9 * everything[0]
        mean = totals.sum(axis=0) / np.where(is_seen.any(axis=0), counts.sum(axis=0), np.inf)
        monthly = np.where(is_seen, totals / np.where(is_seen, counts, 1), mean)
        for error, estimate in zip(errors, (monthly[months[tests]], mean * data.center), strict=True):
            error += np.sum(weights[tests] * (values[tests] - estimate) ** 2, axis=0)
    seasonal, null = errors @ (1 / chances)
    return float(seasonal / null) if null else 1.0
