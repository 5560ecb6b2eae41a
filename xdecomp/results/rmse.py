"""`score` for the methods that estimate every feature: the root mean square error on new observations."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..labels import Axis, Fitted, NewData
from ..matrix import Array, Partial
from ..matrix.blocks import Block, cut, densify

# Tiles may be sparse, and are made dense in strips of about this many cells.
_STRIP_CELLS = 2**20


def with_gaps(fitted: Fitted, data: Any, needed: Array) -> tuple[NewData, Callable[[Block], Array]]:
    """These features of the data with their NaN left in, and what puts a tile of them on the scale of the fit."""
    unfilled = Fitted(fitted.result)
    unfilled.imputed = None
    scaled = partial(_scaled, fitted.center[needed], fitted.multiplier[needed], fitted.features, needed)
    return NewData(unfilled, data, needed), scaled


def _scaled(center: Array, multiplier: Array, features: Axis, needed: Array, tile: Block) -> Array:
    values = densify(tile)
    if (infinite := np.isinf(values).any(axis=0)).any():
        raise ValueError(f"The data has infinite values in {features.describe(needed[infinite])}.")
    return (values - center) * multiplier


def scored_features(fitted: Fitted) -> Array:
    """The flat positions of the features that were present, and had weight."""
    return np.flatnonzero(~np.isnan(fitted.center) & (fitted.multiplier != 0))


def rmse(fitted: Fitted, data: Any, estimate: Callable[[Array], Array]) -> pd.Series:
    """``sqrt(Σ w²e² / Σ w²)`` for the errors e of the estimates, and of the fitted mean, with w the feature weights.

    `estimate` takes rows of the `scored_features` on the scale of the fit, with NaN for gaps, and returns a new
    array like them. Gaps in either are left out.
    """
    known = scored_features(fitted)
    new, scaled = with_gaps(fitted, data, known)
    weights = (fitted.multiplier * fitted.by_feature("scale"))[known]
    ((squares, null_squares, count),) = new.store.sweep(
        0, _squared_errors, shared=(scaled, estimate, weights**2)
    ).totals
    if not count:
        raise ValueError(
            "The data has no observation with a value for any of the features that the fit reads."
        )
    return pd.Series(np.sqrt([squares / count, null_squares / count]), ["rmse", "null_rmse"])


def _squared_errors(
    tile: Block, scaled: Callable[[Block], Array], estimate: Callable[[Array], Array], weights: Array
) -> Partial:
    totals, step = np.zeros(3), _STRIP_CELLS // tile.shape[1] + 1
    for start in range(0, tile.shape[0], step):
        values = scaled(cut(tile, slice(start, min(start + step, tile.shape[0]))))
        errors = estimate(values)
        errors -= values
        absent = np.isnan(errors)
        errors[absent] = values[absent] = 0
        totals += (
            np.vdot(errors, errors),
            np.vdot(values, values),
            (len(values) - absent.sum(axis=0)) @ weights,
        )
    return Partial((totals,))
