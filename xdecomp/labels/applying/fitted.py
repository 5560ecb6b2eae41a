"""A result, read back as flat arrays."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...matrix import Array
from ...runtime.caching import cached_property
from ..axis import Axis
from ..matching.adjustment import Adjustment
from ..matching.axes import match
from ..matching.covariates import Coding
from ..reading.frame import labelled
from ..reading.values import portable_labels
from ..recording.layout import Layout
from ..recording.record import layout_record, record_of, restored
from ..table import Table


class Fitted:
    """What a result records of its data. Every array here runs over all the flat features."""

    def __init__(self, result: xr.Dataset) -> None:
        self.result = result = restored(result)
        self.layout = Layout.of_result(result)
        self.features, self.observations = self.layout.features, self.layout.observations
        self.missing = result.attrs["missing"]

    def by_feature(self, name: str) -> Array:
        """A variable with the features flattened into its last axis."""
        return self.features.flatten(self.result.variables[name])

    def by_observation(self, name: str) -> Array:
        return self.observations.flatten(self.result.variables[name])

    def _adjustment(self, name: str) -> Any:
        if name not in self.result.variables:
            return None
        values = self.by_feature(name)
        # `concat` repeats these along its new dimension.
        rows = values.reshape(-1, values.shape[-1])
        if len(rows) > 1 and not np.array_equal(rows, np.broadcast_to(rows[0], rows.shape), equal_nan=True):
            extra = next(dim for dim in self.result.variables[name].dims if dim not in self.features.dims)
            raise ValueError(f"This Dataset holds several fits along {extra!r}. Choose one with .isel first.")
        return rows[0]

    @cached_property
    def center(self) -> Array:
        """NaN for a feature that was missing."""
        return self._adjustment("center")

    @cached_property
    def imputed(self) -> Array | None:
        return self._adjustment("imputed")

    @cached_property
    def multiplier(self) -> Array:
        """What takes centred data to the matrix that was decomposed."""
        weights, scale = self._adjustment("feature_weights"), self._adjustment("scale")
        return (1 if weights is None else weights) / scale

    @cached_property
    def adjustment(self) -> Adjustment | None:
        """The covariates that were regressed out of the features."""
        if "adjust_coding" not in self.result.attrs:
            return None
        coding, names = Coding.from_json(self.result.attrs["adjust_coding"]), self.result.variables
        if {"adjust_coef", "adjust_mean"} - set(names) or names["covariate"].values.tolist() != coding.names:
            raise ValueError("This result has lost some of its covariates. Use the whole result.")
        slopes = self.features.flatten(self.single("adjust_coef", "covariate"))
        return Adjustment(coding, self.single("adjust_mean", "covariate").values, slopes)

    def covariates_in(self, table: Table, adjust: Any) -> Array | None:
        """Those of these observations, (rows, q), less their means in the fit. None if it had none."""
        if self.adjustment is None:
            if adjust is not None:
                raise ValueError("The fit had no `adjust`. Leave it out.")
            return None
        return self.adjustment.covariates(table, adjust, allow_gaps=self.missing == "drop")

    def baseline(self, positions: Array | slice = slice(None)) -> Array:
        """`center`, and then each covariate's slope, of these flat features: (1 + q, features)."""
        slopes = [] if self.adjustment is None else [self.adjustment.slopes[:, positions]]
        return np.vstack([self.center[positions], *slopes])

    @property
    def argument_units(self) -> dict[str, dict[str, str]]:
        """For a target or an offset, the units of each of its columns. Older results know only the target's."""
        attrs = self.result.attrs
        older = {"y": {"y": attrs["units"]}} if "units" in attrs else {}
        return json.loads(attrs["argument_units"]) if "argument_units" in attrs else older

    def onto_data(self, weights: Array, positions: Array) -> tuple[Array, Array]:
        """Weights (positions, m) on the decomposed matrix, as weights and an offset on the raw data."""
        weights = weights * self.multiplier[positions, None]
        return weights, -self.center[positions] @ weights

    def used_by(self, weights: Array) -> Array:
        """The flat features that have a weight in (features, m); one that is present, if none has."""
        used = np.flatnonzero(np.any(np.nan_to_num(weights) != 0, axis=1))
        return used if used.size else np.flatnonzero(~np.isnan(self.center))[:1]

    def check_order(self, source: Axis) -> None:
        """Unlabelled data is in the order of the fit's features, which sorting or joining a result changes."""
        fitted = layout_record(self.result).get("order", {})
        bare = [
            dim
            for dim in fitted
            if dim in source.dims and not source.is_labelled(dim) and not source.along(dim)
        ]
        for dim in bare:
            size, checksum = self.features.checksums().get(dim, fitted[dim])
            if size == fitted[dim][0] and checksum != fitted[dim][1]:
                raise ValueError(
                    f"This result's labels along {dim!r} were reordered or changed after the fit, so data without "
                    "labels cannot be matched by position. Pass labelled data, or use the result as it was."
                )

    def n_observations(self, name: str) -> int:
        """How many were fitted, however the result was cut. In format 1, the values in this variable tell."""
        return int(record_of(self.result).get("n_observations") or self.result[name].count())

    @property
    def has_all_features(self) -> bool:
        """Whether none was cut from the result, as far as its format tells."""
        present = np.count_nonzero(~np.isnan(self.center))
        return bool(present == record_of(self.result).get("n_features", present))

    def labelled(self, name: str) -> xr.DataArray:
        """A variable as an argument for another fit, with any MultiIndex restored."""
        array, levels = self.result[name], {**self.observations.levels, **self.features.levels}
        indexes: Any = {dim: list(levels[dim]) for dim in array.dims if dim in levels}
        return array if self.features.is_flat else array.set_index(indexes)

    def dims_in(self, data: Any) -> tuple[str, ...] | None:
        """The `dim` argument for `data`, whose one observation dimension may go by another name."""
        dims = self.observations.dims
        return (
            dims
            if set(dims) <= set(data.dims if isinstance(data, xr.Dataset) else labelled(data).dims)
            else None
        )

    def variables_in(self, data: Any) -> Any:
        """The `variables` argument that picks the fitted features from `data`."""
        features = self.features
        if isinstance(data, xr.Dataset):
            if self.layout.name in data.data_vars:
                labels = self.variables_in(data[self.layout.name]) if self.layout.form == "array" else None
                return [self.layout.name] if labels is None else labels
            labels = features.coords["variable" if "variable" in features.coords else features.dims[0]].values
            names = dict(
                zip(
                    portable_labels(pd.Index(list(data.data_vars), tupleize_cols=False)),
                    data.data_vars,
                    strict=True,
                )
            )
            return [names.get(label, label) for label in pd.unique(labels)]
        if len(features.dims) > 1 or not features.key_names(features.dims[0]):
            return None
        source = labelled(data)
        others = [dim for dim in source.dims if dim not in (self.dims_in(data) or source.dims[:1])]
        if len(others) != 1:
            return features.labels()
        own = source.frame.axis(others)
        if not features.is_labelled(features.dims[0]):
            return own.labels(match(own.renamed(features.dims[0]), features, "The data"))
        return None if own.labels().equals(features.labels()) else features.labels()

    def in_data_units(self, loadings: Array) -> Array:
        """Loadings (m, features) of the decomposed matrix in the data's units, less `center`."""
        multiplier = self.multiplier
        return loadings / np.where(multiplier == 0, np.inf, multiplier)

    def single(self, name: str, *dims: str) -> xr.Variable:
        """A variable that must have no dimensions but these, the features' and the observations'."""
        variable, known = self.result.variables[name], {*dims, *self.features.dims, *self.observations.dims}
        if extra := [dim for dim in variable.dims if dim not in known]:
            raise ValueError(
                f"This Dataset holds several fits along {extra[0]!r}. Choose one with .sel or .isel first."
            )
        return variable
