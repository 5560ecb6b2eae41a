"""Which of the data's variables are features, and which are targets, as the controls change."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import xarray as xr

from xdecomp.labels import Axis, listing, names_in, open_table
from xdecomp.labels.matching.feature_sets import feature_positions
from xdecomp.labels.reading.categories import CATEGORIES
from xdecomp.labels.reading.dummy_coding import SOURCE
from xdecomp.runtime import collect_warnings

from ..plots.coordinates import holds_dates
from .sides import sides_of

# The arguments that can name a variable, which is then no feature.
_TARGETS = (
    "y",
    "event",
    "start",
    "strata",
    "adjust",
    "correlation",
    "weights",
    "offset",
    "groups",
    "foldid",
    "time",
)
_MOST_OPTIONS = 1000


class Roles:
    """The features are those at the start, less any that is a target now.

    So a variable that started as a target never becomes a feature, and none explains itself.
    """

    def __init__(
        self, data: xr.Dataset | xr.DataArray, start: Mapping[str, Any], awaits_y: bool, is_coded: bool
    ) -> None:
        """With `is_coded`, the method takes categorical features, as dummies."""
        self._data, self._start, self._is_coded = data, start, is_coded
        try:
            table = self._open(start)
        except ValueError:
            # Until y is chosen, a matrix of targets counts as features, and may not fit in with the real ones.
            if not (awaits_y and isinstance(data, xr.Dataset) and data.data_vars):
                raise
            largest = max(data.data_vars, key=lambda name: data.variables[name].size)
            table = self._open({"variables": [largest]} | dict(start))
        self.observations, self.features = table.layout.observations, table.layout.features
        is_list = len(self.features.dims) == 1 and self.features.dims[0] in self.features.coords
        self._names = list(table.fields or (self.features.labels() if is_list else ()))
        self.is_spatial = (
            bool(sides_of(self.features)) or len(self.features.dims) > 1 or self.features.is_flat
        )
        self._chosen: dict[Any, None] = {}

    def _open(self, arguments: Mapping[str, Any]) -> Any:
        with collect_warnings():
            reserved = names_in(*map(arguments.get, _TARGETS))
            return open_table(
                self._data, arguments.get("dim"), arguments.get("variables"), reserved, self._is_coded
            )

    def _variables(self) -> Mapping[Any, xr.Variable]:
        return self._data.variables if isinstance(self._data, xr.Dataset) else self._data.coords.variables

    def features_of(self, arguments: Mapping[str, Any]) -> Axis:
        return self._open(arguments).layout.features

    def count(self, arguments: Mapping[str, Any]) -> int:
        """The features in `include`. Those that are picked as one count once."""
        features = self.features
        positions = feature_positions(features, "include", arguments.get("include"))
        for name in (arguments.get("feature_groups") if self._is_coded else None, SOURCE):
            if isinstance(name, str) and name in features.coords:
                return len(set(features.flat_coord(name)[positions].tolist()))
        return len(positions)

    def targets(self, wide: bool = False) -> list[str]:
        """The variables and coordinates with one value for each observation, or with `wide`, a row of values."""
        dims = set(self.observations.dims)
        return [
            name
            for name, variable in self._variables().items()
            if isinstance(name, str) and name not in dims and [name] != self._names
            if dims <= set(variable.dims) and variable.ndim <= len(dims) + wide
        ][:_MOST_OPTIONS]

    def dates(self) -> list[str]:
        """The observations' coordinates that hold dates."""
        return [
            name for name, one in self.observations.coords.items() if one.ndim and holds_dates(one.values)
        ]

    def fields(self) -> list[str]:
        """The names of the fields, where there are several."""
        return (
            self._names
            if len(self._names) > 1 and (len(self.features.dims) > 1 or self.features.is_flat)
            else []
        )

    def sites(self) -> list[str]:
        """What features could be picked together along: a dimension that is not the map's, or a coordinate."""
        features, on_map = self.features, {side.name for side in sides_of(self.features)}
        levels = [name for dim in features.dims for name in features.key_names(dim) or (dim,)]
        whole = [name for name in levels if name not in on_map] if len(levels) > 1 else []
        return [*whole, *self.feature_coordinates("biuOSU")]

    def weights(self) -> list[str]:
        """The targets that hold numbers."""
        variables = {name: self._variables()[name] for name in self.targets()}
        return [
            name for name, one in variables.items() if one.dtype.kind in "iuf" and CATEGORIES not in one.attrs
        ]

    def feature_coordinates(self, kinds: str) -> list[str]:
        """The coordinates that describe the features without labelling them, of these NumPy kinds."""
        labels = {name for dim in self.features.dims for name in self.features.key_names(dim)}
        coords = self.features.coords.items()
        return [name for name, one in coords if one.ndim and name not in labels and one.dtype.kind in kinds]

    def assign(self, arguments: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
        """The arguments with `variables` where the roles need it, and a note on each role that has changed."""
        now, first = _named(arguments), _named(self._start)
        self._chosen |= dict.fromkeys(now)
        names = set(self._names)
        taken = [name for name in now if name in names and name not in first]
        unused = [name for name in first if name not in now and name not in names and self._holds(name)]
        back = [name for name in self._chosen if name in names and name not in now]
        notes = {"No longer a feature": taken, "A feature again": back, "Left out of the fit": unused}
        note = " ".join(f"{caption}: {listing(some)}." for caption, some in notes.items() if some)
        if unused or (taken and arguments.get("variables") is not None):
            arguments = {**arguments, "variables": [name for name in self._names if name not in taken]}
        return dict(arguments), note

    def _holds(self, name: Any) -> bool:
        """Whether the data has a variable or a column of this name, which a method would take for a feature."""
        data, dim = self._data, self.features.dims[0]
        return name in getattr(data, "data_vars", ()) or name in data.indexes.get(dim, ())


def _named(arguments: Mapping[str, Any]) -> list[Any]:
    return sorted(names_in(*map(arguments.get, _TARGETS)), key=str)
