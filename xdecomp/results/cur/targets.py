"""Predictions and scores of a `cur` result that was given a `target`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...labels import Fitted, NewData, numeric_values
from ...labels.axis import is_blank, listing
from ...labels.matching.fields import field_values
from ...labels.matching.units import in_units
from ...labels.reading.values import label_text
from ...labels.recording.grid import grid_of
from ...labels.recording.layout import units_of_field
from ...matrix import Array


def target_mask(fitted: Fitted) -> Array | None:
    """Over the flat features, where the target is some of them."""
    return fitted.features.flatten(fitted.single("is_target")) > 0 if "is_target" in fitted.result else None


def as_own_field(predicted: xr.DataArray, fitted: Fitted, is_target: Array) -> xr.DataArray:
    """Of data with several fields, only the target's. One field alone has its own name, units and grid."""
    features = fitted.features
    if "variable" not in features.coords or not (features.is_flat or len(features.dims) > 1):
        return predicted
    names = pd.unique(features.flat_coord("variable")[is_target])
    if not features.is_flat:
        predicted = predicted.sel(variable=names)
    if len(names) > 1:
        return predicted
    predicted = predicted.drop_vars(["variable", "units"], errors="ignore").rename(names[0])
    if features.is_flat:
        keys = [name for name in features.key_names("feature") if name != "variable"]
        dims = [name for name in keys if not is_blank(predicted[name].variable).all()]
        labels = {dim: pd.unique(predicted[dim].values) for dim in dims}
        predicted = predicted.drop_vars(set(keys) - set(dims))
        if len(dims) > 1:
            predicted = predicted.set_index(feature=dims).unstack("feature").sel(labels)
        else:
            predicted = (
                predicted.swap_dims(feature=dims[0]) if dims else predicted.squeeze("feature", drop=True)
            )
    else:
        predicted = predicted.squeeze("variable")
    units = units_of_field(fitted.layout.units, names[0])
    return predicted.assign_attrs({"units": units} if units else {})


@dataclass(frozen=True)
class OtherTarget:
    """A target that is not part of the data. Its estimate is ``design @ baseline + scores @ loadings * scale``."""

    fitted: Fitted
    loadings: Array
    baseline: Array
    scale: Array

    @classmethod
    def of(cls, fitted: Fitted) -> OtherTarget | None:
        if "target_loadings" not in fitted.result:
            return None

        def flat(name: str, *dims: str) -> Array:
            return fitted.single(name, *dims, "target").transpose(*dims, "target").values

        slopes = [] if fitted.adjustment is None else [flat("target_adjust_coef", "covariate")]
        baseline = np.vstack([flat("target_center"), *slopes])
        return cls(fitted, flat("target_loadings", "basis"), baseline, flat("target_scale"))

    def predicted(self, new: NewData, scores: Any) -> xr.DataArray:
        """Lazy if the scores are. One series has no dimension of its own."""
        result = self.fitted.result
        values = np.concatenate([scores, new.design], axis=1) @ np.vstack(
            [self.loadings * self.scale, self.baseline]
        )
        name, units = result.attrs.get("target_name"), result.attrs.get("target_units")
        predicted = new.wrap(values, {"target": result["target"].values}, name, units)
        if grid_of(result, "target") is not None:
            return predicted
        if "target_dim" in result.attrs:
            return predicted.rename(target=result.attrs["target_dim"])
        return predicted.squeeze("target", drop=True) if len(self.scale) == 1 else predicted

    def score(self, new: NewData, scores: Any, y: Any) -> pd.Series:
        """Gaps in either are left out."""
        anomalies = (self._truth(new, y) - new.design @ self.baseline) / self.scale
        errors = anomalies - np.asarray(scores) @ self.loadings
        if not (present := ~np.isnan(errors)).any():
            raise ValueError("No observation has both a reading and a value of the target.")
        return pd.Series(
            [np.sqrt(np.mean(part[present] ** 2)) for part in (errors, anomalies)], ["rmse", "null_rmse"]
        )

    def _truth(self, new: NewData, y: Any) -> Array:
        result, data = self.fitted.result, new.data
        if y is None:
            name = result.attrs.get("target_name")
            y = data.get(name) if isinstance(data, xr.Dataset | pd.DataFrame) and name is not None else None
        if y is None:
            raise ValueError(
                "The fit's target is not part of its data. Pass its values for these observations as y."
            )
        grid = grid_of(result, "target")
        frame, own = field_values(new.table, y, "y", "target", grid)
        frame = in_units(frame, [result.attrs.get("target_units")] * frame.shape[1], "y")
        values = numeric_values(frame, new.observations, "y")
        labels = pd.Index([label_text(label) for label in result["target"].values])
        given = pd.Index([label_text(label) for label in frame.columns])
        if grid is None and own is not None:
            given = pd.Index(own.labels)
        is_bare = isinstance(frame.columns, pd.RangeIndex) or len(labels) == 1
        if given.equals(labels) or (is_bare and len(given) == len(labels)):
            return values
        if len(lacking := labels.difference(given)) and own is None:
            raise ValueError(f"y lacks {len(lacking):,} of the target's columns: {listing(lacking)}.")
        return pd.DataFrame(values, columns=given).reindex(columns=labels).to_numpy()
