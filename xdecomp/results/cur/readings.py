"""From readings of the selected columns to every feature: what `predict` and `score` share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...algorithms.cur.regression import Estimator
from ...labels import Fitted, NewData, as_dataarray, on_axes
from ...labels.applying.rebuild import expand
from ...labels.reading.dataframes import is_table
from ...labels.reading.values import plain_values
from ...labels.recording.layout import units_of_field
from ...matrix import Array, Partial
from ...matrix.blocks import Block
from ..rmse import rmse, scored_features, with_gaps
from .targets import OtherTarget, as_own_field, target_mask


def left_out_as_nan(fitted: Fitted, loadings: Array) -> Array:
    """Nothing was learnt of a feature without weight. Results without a ridge are older, and give its mean."""
    return np.where(fitted.multiplier == 0, np.nan, loadings) if "ridge" in fitted.result else loadings


@dataclass(frozen=True)
class Predictor:
    """`picks` are flat positions, best first, and `loadings` is QcᵀA over all the flat features."""

    fitted: Fitted
    picks: Array
    estimator: Estimator
    loadings: Array

    @classmethod
    def of(cls, fitted: Fitted, picks: Array, whitening: Array) -> Predictor:
        result = fitted.result
        ridge = float(fitted.single("ridge").values) if "ridge" in result else 0.0
        noise = fitted.by_feature("noise")[picks] if "noise" in result else np.zeros(len(picks))
        n, variances = fitted.n_observations("row_leverage"), (noise * fitted.multiplier[picks]) ** 2
        # The columns of V·S⁻¹ are orthogonal, so dividing each by its square gives V·S.
        coordinates = whitening / (whitening**2).sum(axis=0)
        estimator = Estimator(coordinates, n * ridge, n * variances)
        return cls(fitted, picks, estimator, left_out_as_nan(fitted, fitted.by_feature("basis_loadings")))

    def _labelled(self, data: Any) -> Any:
        """Bare readings, as many as there are picks, stand in the order of the picks."""
        features = self.fitted.features
        if isinstance(data, pd.Series):
            return (
                xr.DataArray(data.rename_axis(features.dims[0])) if data.index.nlevels == 1 else _points(data)
            )
        if isinstance(data, pd.DataFrame) and data.columns.nlevels > 1 and len(features.dims) > 1:
            return _points(data)
        data = np.asarray(data, dtype=float) if isinstance(data, list | tuple) else data
        is_bare = hasattr(data, "ndim") and not (isinstance(data, xr.DataArray) or is_table(data))
        if not (is_bare and data.ndim in (1, 2) and data.shape[-1] == len(self.picks) < features.size):
            return data
        axis = features.subset(self.picks, features.dims[0] if len(features.dims) == 1 else "feature")
        data = plain_values(data, units_of_field(self.fitted.layout.units, self.fitted.layout.name))
        readings = as_dataarray(data[None] if data.ndim == 1 else data).data
        array = xr.DataArray(readings, axis.coords, ("observation", *axis.dims))
        return array[0] if data.ndim == 1 else array

    def _estimates(self, data: Any, adjust: Any) -> tuple[NewData, Any]:
        """The scores on Qc, and then the picks' own estimates."""
        new, scaled = with_gaps(self.fitted, self._labelled(data), self.picks, adjust)
        return new, new.adjusted.map_rows(
            _estimate, (scaled, self.estimator), len(self.loadings) + len(self.picks)
        )

    def predict(self, data: Any, adjust: Any) -> xr.DataArray:
        fitted, picks, rank = self.fitted, self.picks, len(self.loadings)
        (new, estimates), features, layout = self._estimates(data, adjust), fitted.features, fitted.layout
        if (other := OtherTarget.of(fitted)) is not None:
            return other.predicted(new, estimates[:, :rank])
        order = np.arange(features.size)
        if (is_target := target_mask(fitted)) is not None and len(features.dims) == 1:
            order = order[is_target]
            features = features.subset(order, features.dims[0])
        elif is_target is not None:
            order = np.where(is_target, order, -1)
        values = expand(
            fitted,
            estimates[:, :rank],
            self.loadings,
            slice(None) if is_target is None else order,
            new.covariates,
        )
        if (own := np.flatnonzero(np.isin(picks, order))).size:
            places = picks[own] if len(order) == fitted.features.size else np.searchsorted(order, picks[own])
            values[:, places] = estimates[:, rank + own] / fitted.multiplier[
                picks[own]
            ] + new.design @ fitted.baseline(picks[own])
        predicted = on_axes(values, new.observations, features, layout.name, layout.units)
        return predicted if is_target is None else as_own_field(predicted, fitted, is_target)

    def score(self, data: Any, y: Any, adjust: Any) -> pd.Series:
        fitted = self.fitted
        if (other := OtherTarget.of(fitted)) is not None:
            new, estimates = self._estimates(data, adjust)
            return other.score(new, estimates[:, : len(self.loadings)], y)
        known, loadings = scored_features(fitted), self.loadings
        counted = np.ones(len(self.picks), bool)
        if (is_target := target_mask(fitted)) is not None:
            known, counted = np.union1d(known[is_target[known]], self.picks), is_target[self.picks]
        places = np.searchsorted(known, self.picks)
        estimate = partial(_every_feature, self.estimator, places, counted, loadings[:, known])
        return rmse(fitted, data, estimate, adjust, known)


def _points(table: pd.Series | pd.DataFrame) -> xr.DataArray:
    """Readings labelled by several coordinates, as `selected` labels the cells of a grid."""
    points = table.index if isinstance(table, pd.Series) else table.columns
    coords: dict[Any, Any] = {name: ("feature", points.get_level_values(name)) for name in points.names}
    if isinstance(table, pd.Series):
        return xr.DataArray(table.to_numpy(), coords, "feature")
    dim = table.index.name or "observation"
    return xr.DataArray(table.to_numpy(), {dim: table.index.rename(dim), **coords}, (dim, "feature"))


def _estimate(tile: Block, scaled: Callable[[Block], Array], estimator: Estimator) -> Partial:
    return Partial(stacks=(estimator(scaled(tile)),))


def _every_feature(
    estimator: Estimator, picks: Array, counted: Array, loadings: Array, values: Array
) -> Array:
    """A pick that is not `counted` gets NaN, which no score counts."""
    estimates = estimator(values[:, picks])
    whole = estimates[:, : len(loadings)] @ loadings
    whole[:, picks] = np.where(counted, estimates[:, len(loadings) :], np.nan)
    return whole
