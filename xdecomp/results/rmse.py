"""`score` for the methods that estimate every feature: the root mean square error on new observations."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..labels import Axis, Fitted, NewData
from ..matrix import Array, Partial
from ..matrix.blocks import Block, cut, densify

# Tiles may be sparse, and are made dense in strips of about this many cells.
_STRIP_CELLS = 2**20


def with_gaps(
    fitted: Fitted, data: Any, needed: Array, adjust: Any = None
) -> tuple[NewData, Callable[..., Array]]:
    """These features of the data with their NaN left in, and what puts a tile of them on the scale of the fit.

    That takes a tile of `NewData.adjusted`, or one of `NewData.store` with its rows of `NewData.design`.
    """
    unfilled = Fitted(fitted.result)
    unfilled.imputed = None
    scaled = partial(_scaled, fitted.baseline(needed), fitted.multiplier[needed], fitted.features, needed)
    return NewData(unfilled, data, needed, adjust=adjust), scaled


def _scaled(
    baseline: Array,
    multiplier: Array,
    features: Axis,
    needed: Array,
    tile: Block,
    design: Array | None = None,
) -> Array:
    values = densify(tile)
    if (infinite := np.isinf(values).any(axis=0)).any():
        raise ValueError(f"The data has infinite values in {features.describe(needed[infinite])}.")
    return (
        values - (baseline[0] if design is None or len(baseline) == 1 else design @ baseline)
    ) * multiplier


def scored_features(fitted: Fitted) -> Array:
    """The flat positions of the features that were present, and had weight."""
    return np.flatnonzero(~np.isnan(fitted.center) & (fitted.multiplier != 0))


def rmse(
    fitted: Fitted,
    data: Any,
    estimate: Callable[[Array], Array],
    adjust: Any = None,
    needed: Array | None = None,
) -> pd.Series:
    """``sqrt(Σ w²e² / Σ w²)`` for the errors e of the estimates, and of the baseline, with w the feature weights.

    `estimate` takes rows of the `needed` features, by default the `scored_features`, on the scale of the fit and
    with NaN for gaps. It returns a new array like them. Gaps in either are left out.
    """
    new, scaled = with_gaps(fitted, data, scored_features(fitted) if needed is None else needed, adjust)
    return _measured(new, _squared_errors, (), (scaled, estimate))


def linear_rmse(
    fitted: Fitted,
    data: Any,
    weights: Array,
    loadings: Array,
    offsets: Callable[[NewData], Array] | None = None,
    adjust: Any = None,
) -> pd.Series:
    """`rmse` of ``(A @ weights.T + offsets) @ loadings``, for two arrays (k, flat features).

    An observation with a gap where there is a weight is left out, unless the fit filled gaps in.
    """
    known = scored_features(fitted)
    (new, scaled), multiplier, center = (
        with_gaps(fitted, data, known, adjust),
        fitted.multiplier[known],
        fitted.center[known],
    )
    fill = None if fitted.imputed is None else (fitted.imputed[known] - center) * multiplier
    model = _Linear(
        weights[:, known], loadings[:, known], fitted.baseline(known) * multiplier, multiplier, fill
    )
    added = np.zeros((new.store.shape[0], 1)) if offsets is None else offsets(new)
    return _measured(new, _linear_errors, (added,), (scaled, model))


def _measured(
    new: NewData, step: Callable[..., Partial], along: tuple[Array, ...], shared: tuple[Any, ...]
) -> pd.Series:
    weights = (new.fitted.multiplier * new.fitted.by_feature("scale"))[new.needed]
    ((squares, null_squares, count),) = new.store.sweep(
        0, step, (new.design, *along), (*shared, weights**2)
    ).totals
    if not count:
        raise ValueError(
            "The data has no observation with a value for any of the features that the fit reads."
        )
    return pd.Series(np.sqrt([squares / count, null_squares / count]), ["rmse", "null_rmse"])


class _Linear(NamedTuple):
    """The fit's scale is ``values * multiplier - design @ shift``, and `fill` stands for a gap on it."""

    weights: Array
    loadings: Array
    shift: Array
    multiplier: Array
    fill: Array | None

    def estimate(self, offsets: Array, values: Array) -> Array:
        gaps = np.isnan(values)
        scores = np.where(gaps, 0 if self.fill is None else self.fill, values) @ self.weights.T + offsets
        estimates = scores @ self.loadings
        if self.fill is None:
            estimates[gaps @ self.weights.any(axis=0)] = np.nan
        return estimates


def _linear_errors(
    tile: Block, design: Array, offsets: Array, scaled: Callable[..., Array], model: _Linear, weights: Array
) -> Partial:
    n = tile.shape[0]
    if not (sp.issparse(tile) and all(np.isfinite(part).all() for part in (tile.data, design, offsets))):
        parts = (
            _squared_errors(
                cut(tile, rows), design[rows], scaled, partial(model.estimate, offsets[rows]), weights
            )
            for rows in _strips(tile)
        )
        return Partial((sum(part.totals[0] for part in parts),))
    # Sparse values stay sparse: ‖A − T L‖² = ‖A‖² − 2 ⟨A Lᵀ, T⟩ + ⟨T L Lᵀ, T⟩.
    values, shift, loadings = sp.csr_array(tile, dtype=float) * model.multiplier, model.shift, model.loadings
    scores, products = (values @ rows.T - design @ (shift @ rows.T) for rows in (model.weights, loadings))
    scores += offsets
    total = values.data @ values.data + np.vdot(design @ (shift @ shift.T) - 2 * (values @ shift.T), design)
    errors = max(total + np.vdot(scores @ (loadings @ loadings.T) - 2 * products, scores), 0)
    return Partial((np.array([errors, total, n * weights.sum()]),))


def _strips(tile: Block) -> Iterator[slice]:
    step = _STRIP_CELLS // tile.shape[1] + 1
    return (slice(start, min(start + step, tile.shape[0])) for start in range(0, tile.shape[0], step))


def _squared_errors(
    tile: Block,
    design: Array,
    scaled: Callable[..., Array],
    estimate: Callable[[Array], Array],
    weights: Array,
) -> Partial:
    totals = np.zeros(3)
    for rows in _strips(tile):
        values = scaled(cut(tile, rows), design[rows])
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
