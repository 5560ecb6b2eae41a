"""Both axes of a fit, and how a result Dataset records them."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from ...matrix import Array, Matrix
from ...runtime.reuse import is_reusing
from ..axis import Axis
from ..reading.frame import Frame, frame_of
from ..reading.levels import dummy_names, level_counts
from ..reading.values import label_text
from .record import FORMAT, layout_record, recorded, restored

Units: TypeAlias = str | dict[str, str] | None


def units_of_field(units: Units, name: Any) -> str | None:
    return units.get(label_text(name)) if isinstance(units, dict) else units


@dataclass(frozen=True, eq=False)
class Layout:
    """`form` tells where the features came from: "array", or a Dataset's "field", "stacked" or "flat".

    `units` are the data's, or each field's where they differ. `left_out` counts, for "observations" and
    "features", those that the fit dropped for each reason; `not_features` does so for a table's other columns.
    `layer` is that of an AnnData. `coding` holds the levels of each column that was dummy-coded, the baseline
    first. During a fit, `level_codes` has each observation's place among them; after it, `level_counts` has how
    many of the fitted observations had each.
    """

    observations: Axis
    features: Axis
    form: str
    name: str | None = None
    units: Units = None
    layer: str | None = None
    coding: Mapping[str, Sequence[str]] = field(default_factory=dict)
    level_codes: Mapping[str, xr.Variable] = field(default_factory=dict)
    level_counts: Mapping[str, Sequence[int]] = field(default_factory=dict)
    left_out: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    not_features: Mapping[str, int] = field(default_factory=dict)

    def dataset(self, variables: Mapping[str, Any], coords: Mapping[str, Any], *axes: Axis) -> xr.Dataset:
        """Variables over these axes, with the method's own coordinates and the user's."""
        variables = {name: _as_variable(name, value) for name, value in variables.items()}
        merged = {name: _as_variable(name, value) for name, value in coords.items()}
        own = {*variables, *merged}
        for dims in {variable.dims for variable in (*variables.values(), *merged.values())}:
            own.update(_own_dims(dims, axes))
        for axis in axes:
            labelling = {name for dim in axis.dims for name in (dim, *axis.key_names(dim))}
            if clashes := sorted(labelling & own):
                raise ValueError(
                    f"The data's dimension or index {clashes[0]!r} has a name that the result needs for itself. "
                    f"Rename it first, as in data.rename({clashes[0]}='{clashes[0]}_')."
                )
            own |= labelling
            merged |= {name: axis.coords[name] for name in labelling & axis.coords.keys()}
        for axis in axes:
            # An auxiliary coordinate labels nothing, so it can give way.
            for name, coord in axis.coords.items():
                if merged.get(name) is not coord:
                    merged[f"data_{name}" if name in own or name in merged else name] = coord
        return xr.Dataset(variables, merged)

    def result(
        self, method: str, variables: Mapping[str, Any], coords: Mapping[str, Any], attrs: Mapping[str, Any]
    ) -> xr.Dataset:
        """A result over both axes. Only what is passed here is recorded, and so survives `xr.concat`."""
        result = self.dataset(variables, coords, self.observations, self.features)
        result.attrs = self.attrs(method, attrs)
        facts = {
            "dims": sorted((*self.observations.dims, *self.features.dims)),
            "name": self.name,
            "units": self.units,
            "layer": self.layer,
            "coding": self.coding,
            "level_counts": {name: self._counted(name) for name in self.level_codes},
            "left_out": self.left_out,
            "n_observations": self.observations.n_present,
            "n_features": self.features.n_present,
        }
        result = recorded(result, coords, facts)
        # Later fits will use the same arrays, so the user must not get to edit them.
        return result.copy(deep=True) if is_reusing() else result

    def _counted(self, name: str) -> list[int]:
        codes = self.level_codes[name]
        codes = codes.set_dims({**codes.sizes, **self.observations.sizes}).transpose(
            *self.observations.dims, ...
        )
        by_row = codes.values.reshape(self.observations.size, -1)
        return level_counts(by_row[self.observations.positions], self.coding[name])

    def with_average_levels(self, values: Matrix, rows: Array, positions: Array) -> Matrix:
        """These flat rows and features of the fit's own table, as new data would have them.

        A level that no fitted observation had is 0 in all the dummies that were fitted, like the baseline, and
        must get their means. A negative position stands for a column that is no feature's values.
        """
        if not self.coding or len(self.features.dims) > 1 or self.features.is_flat:
            return values
        names = np.where(positions < 0, "", self.features.labels(np.maximum(positions, 0)))
        for name, levels in self.coding.items():
            counts = np.array(self._counted(name))
            codes = self.level_codes[name].set_dims(self.observations.sizes).values.ravel()[rows]
            if (is_unseen := (codes >= 0) & (counts[codes] == 0)).any():
                shares = dict(
                    zip(dummy_names(name, levels)[::-1], counts[::-1] / max(counts.sum(), 1), strict=False)
                )
                values = values.minus(-1.0 * is_unseen, np.array([shares.get(own, 0.0) for own in names]))
        return values

    def attrs(self, method: str, others: Mapping[str, Any] | None = None) -> dict[str, Any]:
        record = {
            "observations": self.observations.dims,
            "features": self.features.dims,
            "levels": {**self.observations.levels, **self.features.levels},
            "form": self.form,
            "name": self.name,
            "method": method,
            "attrs": list(others or ()),
            "order": self.features.checksums(),
            "left_out": self.left_out,
            "not_features": self.not_features,
        }
        own = {"xdecomp_method": method, "xdecomp_format": FORMAT, "xdecomp_layout": json.dumps(record)}
        return {**own, **(others or {})}

    @classmethod
    def of_result(cls, result: xr.Dataset) -> Layout:
        result = restored(result)
        record = layout_record(result)
        frame = frame_of(result)
        frame = Frame(frame.sizes, frame.coords, record["levels"])
        if lost := [dim for dim in record["features"] if dim not in frame.sizes]:
            raise ValueError(f"This result has lost its feature dimension {lost[0]!r}. Use the whole result.")
        # A result need not hold anything by observation, and then remembers only these dimensions' names.
        sizes = dict.fromkeys(record["observations"], 0) | dict(frame.sizes)
        observations = Frame(sizes, frame.coords, frame.levels).axis(record["observations"])
        features = frame.axis(record["features"])
        coding = record.get("coding", {})
        # Older results record only which levels none of the fitted observations had.
        counts = record.get("level_counts") or {
            name: [int(level not in record.get("unseen", {}).get(name, ())) for level in levels]
            for name, levels in coding.items()
        }
        return cls(
            observations,
            features,
            record["form"],
            record["name"],
            record.get("units"),
            record.get("layer"),
            coding,
            level_counts=counts,
        )


def _as_variable(name: str, value: Any) -> xr.Variable:
    """What Dataset's constructor would make of this, at a fraction of its cost for plain numbers."""
    if isinstance(value, xr.Variable | xr.DataArray):
        return value.variable if isinstance(value, xr.DataArray) else value
    dims, values, *attrs = value if isinstance(value, tuple) else (name if np.ndim(value) else (), value)
    values = np.asarray(values)
    # Text is held as objects, which every file format gives back unchanged.
    values = values.astype(object) if values.dtype.kind == "U" else values
    return xr.Variable(dims, values, attrs[0] if attrs else None, fastpath=True)


def _own_dims(dims: Any, axes: tuple[Axis, ...]) -> list[Any]:
    """A variable's dims less one of each of the user's, so that a repeated name shows as a clash."""
    rest = list(dims)
    for axis in axes:
        if set(axis.dims) <= set(rest):
            for dim in axis.dims:
                rest.remove(dim)
    return [dim for dim in rest if not any(dim in axis.dims for axis in axes) or dims.count(dim) > 1]


def reasons(kept: Array, causes: Mapping[str, Any]) -> dict[str, int]:
    """How many of those not `kept` each cause accounts for. One with several causes counts under the first."""
    rest, counts = ~kept, {}
    for cause, applies in causes.items():
        if applies is not None and (count := int(np.count_nonzero(rest & applies))):
            counts[cause], rest = count, rest & ~np.asarray(applies)
    return counts
