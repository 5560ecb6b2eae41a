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
from ...labels import Fitted, as_dataarray, on_axes
from ...labels.applying.rebuild import expand
from ...labels.reading.dataframes import is_table
from ...labels.reading.values import plain_values
from ...labels.recording.layout import units_of_field
from ...matrix import Array, Partial
from ...matrix.blocks import Block
from ..rmse import rmse, scored_features, with_gaps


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

    def predict(self, data: Any) -> xr.DataArray:
        fitted, picks, rank = self.fitted, self.picks, len(self.loadings)
        new, scaled = with_gaps(fitted, self._labelled(data), picks)
        estimates = new.store.map_rows(_estimate, (scaled, self.estimator), rank + len(picks))
        values = expand(fitted, estimates[:, :rank], self.loadings)
        values[:, picks] = estimates[:, rank:] / fitted.multiplier[picks] + fitted.center[picks]
        return on_axes(values, new.observations, fitted.features, fitted.layout.name, fitted.layout.units)

    def score(self, data: Any) -> pd.Series:
        known = scored_features(self.fitted)
        estimate = partial(
            _every_feature, self.estimator, np.searchsorted(known, self.picks), self.loadings[:, known]
        )
        return rmse(self.fitted, data, estimate)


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


def _every_feature(estimator: Estimator, picks: Array, loadings: Array, values: Array) -> Array:
    estimates = estimator(values[:, picks])
    whole = estimates[:, : len(loadings)] @ loadings
    whole[:, picks] = estimates[:, len(loadings) :]
    return whole
