"""The seasonal cycle of a dated record, as the baseline that a fit without `adjust` should be read against."""

from __future__ import annotations

import numpy as np

from ...matrix import Array
from ...matrix.regression import design_sums, regress
from ...matrix.sample import has_gaps, uncentred
from ..axis import Axis
from ..table import Table
from .clock import observation_dates
from .prepare import Prepared

# A cycle that explains less than this share of the variance is not worth a remark.
_NOTABLE = 0.2


def months_of(table: Table, observations: Axis) -> Array | None:
    """Each kept row's calendar month, from 0. None unless every month of the year comes in at least two years."""
    if (dates := observation_dates(table, observations)) is None:
        return None
    months = dates.dt.month.values - 1
    years_seen = np.bincount(np.unique(12 * dates.dt.year.values + months) % 12, minlength=12)
    return months if years_seen.min() >= 2 else None


def cycle_baseline(table: Table, prepared: Prepared) -> dict[str, float]:
    """`cycle_explained`, the share of the variance that monthly means explain, if it is large. It takes one read.

    The share allows for the twelve means that are fitted, so that noise gives 0.
    """
    if prepared.adjustment is not None or (months := months_of(table, prepared.layout.observations)) is None:
        return {}
    view, design = (
        uncentred(prepared.matrix)[0],
        np.column_stack([np.ones(len(months)), np.eye(12)[months, 1:]]),
    )
    weights = np.ones(len(months)) if prepared.row_weights is None else prepared.row_weights
    sums = design_sums(view, design, weights, has_gaps(view))
    present = weights.sum() - (0 if sums.lost is None else sums.lost[:, 0])
    mean, units = sums.cross[:, 0] / present, 1 if view.column_scale is None else view.column_scale**2
    scatter = sums.squares - present * mean**2
    residual = scatter - regress(view, design, weights, sums, mean).explained
    left, total = (
        np.sum(units * residual * (present - 1) / np.maximum(present - 12, 1)),
        np.sum(units * scatter),
    )
    return {"cycle_explained": 1 - left / total} if left < (1 - _NOTABLE) * total else {}
