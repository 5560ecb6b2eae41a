"""The argument `target`: some of the data's features, or another object, whose columns then follow the data's."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...labels import Axis, Prepared, Table, listing, numeric_values, target_units
from ...labels.matching.feature_sets import feature_positions, feature_values
from ...labels.matching.fields import field_values
from ...labels.matching.targets import known_names
from ...labels.reading.dataframes import as_pandas
from ...labels.reading.values import label_text
from ...labels.recording.grid import Grid
from ...matrix import Array
from ...matrix.opening import with_columns


def _holds_values(spec: Any) -> bool:
    """Whether it is values for the observations, as far as its type tells: neither a mask nor labels."""
    spec = as_pandas(spec)
    if isinstance(spec, xr.Dataset):
        return any(map(_holds_values, spec.data_vars.values()))
    if isinstance(spec, pd.DataFrame):
        return True
    kind = getattr(getattr(spec, "dtype", None), "kind", "O")
    # A coordinate lists labels.
    is_labels = isinstance(spec, pd.Index) or (isinstance(spec, xr.DataArray) and spec.name in spec.coords)
    is_positions = isinstance(spec, np.ndarray) and spec.ndim == 1 and kind != "f"
    return kind in "fiu" and not (is_labels or is_positions) and spec.ndim > 0


def taken_from(data: Any, spec: Any) -> Any:
    """The values whose names are to be no features. Part of a field bears its name, and leaves it among them."""
    if not _holds_values(spec):
        return None
    if not isinstance(spec, xr.DataArray | xr.Dataset) or not isinstance(data, xr.Dataset):
        return spec
    arrays = spec.data_vars.values() if isinstance(spec, xr.Dataset) else [spec]
    whole = [
        array
        for array in arrays
        if array.name in data.data_vars
        and (array.ndim == 1 or array.variable.equals(data.variables[array.name]))
    ]
    return xr.Dataset({array.name: array for array in whole}) if 0 < len(whole) < len(data) else None


def _is_other(table: Table, spec: Any) -> bool:
    features, observations = table.layout.features, table.layout.observations
    names = [spec] if isinstance(spec, str) else spec if isinstance(spec, list | tuple) else []
    if names and all(isinstance(name, str) for name in names):
        own = {table.layout.name, *table.fields, *(features.labels() if len(features.dims) == 1 else ())}
        return not own.intersection(names) and known_names(table).issuperset(names)
    if isinstance(spec, xr.DataArray | xr.Dataset) and set(spec.dims) & set(observations.dims):
        return True
    if isinstance(spec, list | np.ndarray | pd.Series) and len(spec) == observations.size:
        # As many entries as observations are values, unless they can be a mask or labels.
        if (values := np.asarray(spec)).dtype == bool:
            return values.size != features.size
        if values.ndim == 1 and values.dtype.kind in "iuf" and not _holds_values(spec):
            return features.labels().isin(values).sum() != values.size
    return _holds_values(spec)


@dataclass(frozen=True, eq=False)
class _Joined(Axis):
    """The data's flat features, and then another object's columns, for messages that name either."""

    own: Any = None
    others: Any = None

    def describe(self, positions: Array) -> str:
        own, others = np.split(positions, [np.searchsorted(positions, self.own.size)])
        parts = [self.own.describe(own)] if own.size else []
        if others.size:
            parts.append(f"the target's {listing(self.others[others - self.own.size])}")
        return ", and ".join(parts)


@dataclass(frozen=True, eq=False)
class Target:
    """`table` is the one to prepare, and `positions` are the target's among its flat features.

    Another object has `labels` for its columns, a `grid` if it is a field, and `attrs` for the verbs.
    """

    table: Table
    positions: Array
    labels: Array | None = None
    grid: Grid | None = None
    attrs: dict[str, str] | None = None

    @classmethod
    def of(cls, table: Table, spec: Any) -> Target:
        layout = table.layout
        if not _is_other(table, spec):
            is_whole = isinstance(spec, str) and spec == layout.name
            positions = (
                np.arange(layout.features.size)
                if is_whole
                else feature_positions(layout.features, "target", spec)
            )
            if not positions.size:
                raise ValueError(
                    "target names no feature. Pass a mask that is true somewhere, or some labels."
                )
            return cls(table, positions)
        frame, grid = field_values(table, spec, "target", "target")
        values, size = numeric_values(frame, layout.observations, "target"), layout.features.size
        labels = np.array([label_text(label) for label in frame.columns], object)
        joined = _Joined(("feature",), (size + len(labels),), {}, {}, own=layout.features, others=labels)
        store = with_columns(table.store, values.reshape(*layout.observations.shape, -1))
        name = spec if isinstance(spec, str) else getattr(spec, "name", None)
        attrs = {"target_name": name, "target_units": target_units(table, spec)}
        if grid is None and isinstance(spec, xr.DataArray):
            attrs["target_dim"] = next(
                (dim for dim in spec.dims if dim not in layout.observations.dims), None
            )
            labels = labels if attrs["target_dim"] is None else frame.columns.to_flat_index().to_numpy()
        return cls(
            replace(table, store=store, layout=replace(layout, features=joined)),
            np.arange(size, joined.size),
            labels,
            grid,
            {key: value for key, value in attrs.items() if isinstance(value, str)},
        )

    def feature_weights(self, data: Table, spec: Any) -> Any:
        """The argument, for `table`. Another object's columns all have the weight 1."""
        if spec is None or self.labels is None:
            return spec
        return np.append(feature_values(data, spec), np.ones(len(self.labels)))

    def columns(self, prepared: Prepared) -> Array:
        """The target's among those of the prepared matrix."""
        columns = np.flatnonzero(np.isin(prepared.layout.features.positions, self.positions))
        if not columns.size:
            raise ValueError(
                "target leaves nothing to predict: all of it is missing or constant, or has no weight."
            )
        return columns

    def data_part(self, data: Table, prepared: Prepared) -> Prepared:
        """What was prepared of the data itself."""
        if self.labels is None:
            return prepared
        features, own = prepared.layout.features, slice(data.layout.features.size)
        is_kept = np.isin(np.arange(own.stop), features.positions)
        if not is_kept.any():
            raise ValueError("There is nothing to select: every feature is constant, or has weight 0.")
        columns, adjustment = np.arange(is_kept.sum()), prepared.adjustment
        return replace(
            prepared,
            matrix=prepared.matrix.select(columns=columns),
            weighted=prepared.weighted.select(columns=columns),
            unweighted=lambda standardized: prepared.unweighted(standardized).select(columns=columns),
            layout=replace(
                prepared.layout,
                features=data.layout.features.keeping(is_kept, np.isnan(prepared.center[own])),
            ),
            center=prepared.center[own],
            scale=prepared.scale[own],
            weights=None if prepared.weights is None else prepared.weights[own],
            fill=None if prepared.fill is None else prepared.fill[own],
            adjustment=None if adjustment is None else replace(adjustment, slopes=adjustment.slopes[:, own]),
        )
