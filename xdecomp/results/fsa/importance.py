"""How much each feature, or group of them, moves the linear predictor: the standard deviation of its part."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ...labels import Fitted
from ...labels.reading.dummy_coding import SOURCE
from ...matrix import Array


def group_codes(fitted: Fitted, used: Array) -> Array:
    """A number for each of these flat features, which those that enter the model together share."""
    if "feature_group" not in fitted.result.variables:
        return np.arange(len(used))
    names = np.atleast_2d(fitted.by_feature("feature_group")[..., used])[0]
    return pd.factorize(np.where(names == "", used, names))[0]


def importances(fitted: Fitted, used: Array, coef: Array, gap_coef: Array, groups: Array) -> Array:
    """Of shape (used, k), for `coef` of shape (used, k, responses). Several responses' variances add up."""
    if "importance" in fitted.result.variables:
        # Only the fit could measure a curve.
        return np.atleast_2d(fitted.features.flatten(fitted.single("importance", "k")))[:, used].T
    parts = coef / fitted.multiplier[used, None, None]
    variances = np.sum(parts**2, axis=2)
    if has_groups := "group_covariance" in fitted.result.variables:
        variances += np.atleast_2d(fitted.features.flatten(fitted.single("group_covariance", "k")))[:, used].T
    for levels in () if has_groups else _categories(fitted, used):
        # Dummies exclude each other, so those with the shares p and q have the correlation −√(pq / (1−p)(1−q)).
        shares = fitted.center[used[levels], None, None]
        terms = parts[levels] * np.sqrt(shares / (1 - shares))
        variances[levels] -= np.sum(terms * (terms.sum(axis=0) - terms), axis=2)
    if gap_coef.any():
        # Values that are filled with their mean are uncorrelated with their gaps.
        shares = fitted.by_feature("gap_share")[used, None]
        variances += shares * (1 - shares) * np.sum(gap_coef**2, axis=2)
    totals = np.zeros_like(variances)
    np.add.at(totals, groups, variances)
    return np.sqrt(np.maximum(totals[groups], 0))


def _categories(fitted: Fitted, used: Array) -> list[Array]:
    """For each column with several dummies, their places among `used`."""
    if not fitted.layout.coding:
        return []
    sources = fitted.features.flat_coord(SOURCE)[used]
    places = [np.flatnonzero(sources == name) for name in fitted.layout.coding]
    return [own for own in places if len(own) > 1]
