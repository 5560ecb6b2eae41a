"""Whether predictions mean what they say."""

from __future__ import annotations

import numpy as np

from ...matrix import Array
from ...validation import Sampling
from ..fsa.families import Family
from .estimates import assumption_tests, estimates
from .regression import Block, Regression


def calibration_slope(
    family: Family, link: Array, null: Array, offset: Array, sampling: Sampling, level: float
) -> tuple[Array, dict[str, Array]]:
    """The factor by which these rows would scale the predictor (Cox 1958), with its limits; and the p-values of the
    family's assumptions about it. Several responses share one factor, on what the features add to the `null` link.
    """
    if family.responses:
        added = np.where(np.isclose(link, null, 1e-12, 1e-12), 0, link - null)
        model, scale = Regression(family, [Block(added, np.ones((1, link.shape[1])))], null), np.ones(1)
    else:
        model, scale = Regression.of(family, (link - offset)[None], offset)
    optimum = model.maximise()
    found = estimates(model, optimum, np.arange(1), sampling, level)
    slope = np.concatenate([found.coef, found.lower, found.upper]) / scale
    return slope, assumption_tests(model, optimum, np.ones((1, 1), bool), sampling)


def quantile_bins(values: Array, count: int) -> Array:
    """Each value's bin, from 0. Equal values share a bin, so there may be fewer."""
    _, places, sizes = np.unique(values, return_inverse=True, return_counts=True)
    middles = (sizes.cumsum() - sizes / 2) / len(values)
    return np.unique((middles * count).astype(np.intp), return_inverse=True)[1][places]
