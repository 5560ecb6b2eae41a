"""A categorical coordinate, held as plain values and an attribute.

xarray can hold a ``pandas.Categorical`` itself, but can then neither chunk the array nor save it.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

CATEGORIES = "xdecomp_categories"


def without_categorical(values: Any, attrs: Mapping[Any, Any]) -> tuple[Any, dict[Any, Any]]:
    """A Categorical as a NumPy array, with its categories in the attributes. Anything else passes through."""
    if not isinstance(values, pd.Categorical):
        return values, dict(attrs)
    if values.categories.inferred_type not in ("integer", "floating", "boolean", "datetime64", "empty"):
        values = values.rename_categories(values.categories.astype(str))
    plain, categories = np.asarray(values), values.categories
    record = {
        "categories": (categories.astype(str) if categories.dtype.kind == "M" else categories).tolist(),
        "dtype": str(categories.dtype),
        "ordered": bool(values.ordered),
        "kind": plain.dtype.kind,
    }
    return plain, {**attrs, CATEGORIES: json.dumps(record)}


def with_categorical(values: Any, attrs: Mapping[Any, Any]) -> Any:
    """The reverse, for a 1-D array. Values that were cast to another kind, as by ``astype(float)``, stay so."""
    if CATEGORIES not in attrs or not isinstance(values, np.ndarray):
        return values
    record = json.loads(attrs[CATEGORIES])
    if values.dtype.kind.replace("U", "O").replace("T", "O") != record["kind"]:
        return values
    categories = pd.Index(record["categories"], dtype=record["dtype"])
    codes, found = pd.factorize(values.astype(object) if record["kind"] == "O" else values)
    # `xr.concat` keeps only the first array's attributes, and netCDF writes missing text as "".
    added = pd.Index(
        [label for label in found if label not in categories and not (isinstance(label, str) and not label)]
    )
    categories = categories.append(added.sort_values()) if len(added) else categories
    places = np.array([*(categories.get_loc(label) if label in categories else -1 for label in found), -1])
    return pd.Categorical.from_codes(places[codes], categories, ordered=record["ordered"])
