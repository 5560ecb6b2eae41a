"""The argument `together`: which features make up one site, and are picked whole."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...matrix import Array
from ..axis import Axis, listing
from ..reading.fields import unknown_names
from ..table import Table
from .feature_sets import feature_column, feature_positions


@dataclass(frozen=True, eq=False)
class Sites:
    """`codes` numbers each flat feature's site. `axis` labels the sites, in that order."""

    features: Axis
    codes: Array
    axis: Axis

    @classmethod
    def of(cls, table: Table, spec: Any) -> Sites:
        """Along dimensions or levels, the features that differ only in those. Else those with equal values."""
        features, names = table.layout.features, list(spec) if isinstance(spec, list | tuple) else [spec]
        keys, along, shared = features.flat_keys(), set[str](), {}
        if not names or (np.isscalar(spec) and not isinstance(spec, str)):
            raise TypeError(
                f"together must name a dimension or coordinate of the features, or give each one's site, not {spec!r}."
            )
        are_values = len(names) == features.size and not {*keys, *features.coords}.issuperset(names)
        if not isinstance(spec, str) and (are_values or not all(isinstance(name, str) for name in names)):
            names, shared = [], {"together": feature_column(table, "together", spec)}
        for name in names:
            if own := _keys_behind(features, name):
                along.update(own)
            elif name in features.coords or (table.beside is not None and name in table.beside.variables):
                shared[name] = feature_column(table, "together", name)
            else:
                raise unknown_names("together", [name], list(dict.fromkeys([*keys, *features.coords])))
        if shared:
            keys = {name: values.to_numpy() for name, values in shared.items()}
            # A feature without a value stands alone.
            blank = np.any([values.isna() | values.isin([""]) for values in shared.values()], axis=0)
            parts = [*keys.values(), blank * np.arange(1, features.size + 1)]
        else:
            keys = {name: values for name, values in keys.items() if name not in along}
            # Labels may repeat, so a whole dimension goes by position.
            places = dict(
                zip(features.dims, np.unravel_index(np.arange(features.size), features.shape), strict=True)
            )
            parts = [places.get(name, values) for name, values in keys.items()]
        codes = np.zeros(features.size, np.intp)
        for part in parts:
            codes = pd.factorize(codes * features.size + pd.factorize(part, use_na_sentinel=False)[0])[0]
        if not codes.any():
            raise ValueError(
                "together makes one site of all the features, so there is nothing to choose. "
                f"Name only what varies within a site; the features lie along {listing(features.flat_keys(codes[:0]))}."
            )
        firsts = np.unique(codes, return_index=True)[1]
        points = features.subset(firsts, "site")
        coords = {name: points.coords[name] for name in keys if name in points.coords}
        return cls(
            features, codes, replace(points, coords=coords, levels={"site": list(coords)} if coords else {})
        )

    def positions(self, argument: str, spec: Any) -> Array:
        """`feature_positions`, which may also be given by the sites' own labels."""
        try:
            return feature_positions(self.features, argument, spec)
        except (KeyError, ValueError) as error:
            try:
                return np.flatnonzero(np.isin(self.codes, feature_positions(self.axis, argument, spec)))
            except (KeyError, ValueError):
                raise error from None


def _keys_behind(features: Axis, name: str) -> list[str]:
    """The labels that a dimension or a level stands for. On a grid, so does a coordinate that only renames one."""
    coord = features.coords.get(name)
    if coord is not None and coord.ndim == 1 and len(features.dims) > 1 and pd.Index(coord.values).is_unique:
        name = name if name in features.key_names(str(coord.dims[0])) else str(coord.dims[0])
    if name in features.dims:
        return list(features.key_names(name)) or [name]
    return [name] if any(name in features.key_names(dim) for dim in features.dims) else []
