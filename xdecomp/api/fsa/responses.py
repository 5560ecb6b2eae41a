"""How a result stores curves and pairs: two long tables for each size, with a row for each point.

The rows name a feature by its `feature_number`, which moves with the feature if the result is reordered.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...algorithms.additive.responses import Curve, Responses, Surface
from ...labels import Axis, Fitted
from ...labels.reading.levels import dummy_names
from ...labels.recording.layout import Layout
from ...matrix import Array

_COLUMNS = {
    "curve": ("curve_feature", "curve_knot", "curve_share"),
    "pair": ("pair_number", "pair_feature_1", "pair_feature_2", "pair_knot_1", "pair_knot_2"),
}


def categories(layout: Layout, positions: Array) -> dict[str, dict[int, int]]:
    """For each coded column with dummies among these flat features: by the place of each, its level's number."""
    if not layout.coding:
        return {}
    keys = layout.features.flat_keys(positions)
    names = pd.Index(keys.get("variable", next(iter(keys.values()))), dtype=object)
    found = {}
    for column, levels in layout.coding.items():
        dummies = pd.Index(dummy_names(column, levels), dtype=object)
        places = np.flatnonzero(names.isin(dummies))
        # A coded field has dummies at each point of its grid, and those are features of their own.
        if places.size and names[places].is_unique:
            numbers = dummies.get_indexer(names[places]) + len(levels) - len(dummies)
            found[column] = dict(zip(places.tolist(), numbers.tolist(), strict=True))
    return found


def recorded(
    models: Sequence[Responses], features: Axis, responses: tuple[int, ...]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The variables and coordinates for a model of each size, whose features are flat positions."""
    variables: dict[str, Any] = {
        "feature_number": replace(features, kept=None).wrap(np.arange(features.size))
    }
    coords, width = {}, int(np.prod(responses))
    for name, rows_of in (("curve", _curve_rows), ("pair", _pair_rows)):
        columns, dim = _COLUMNS[name], f"{name}_point"
        tables = [
            np.vstack([np.empty((0, len(columns) + width)), *rows_of(model, width)]) for model in models
        ]
        table = np.full((len(models), max(1, *map(len, tables)), len(columns) + width), np.nan)
        for padded, own in zip(table, tables, strict=True):
            padded[: len(own)] = own
        variables |= {column: (("k", dim), table[..., place]) for place, column in enumerate(columns)}
        values = table[..., len(columns) :].reshape(*table.shape[:2], *responses)
        variables[f"{name}_value"] = ("k", dim, *("response",) * len(responses)), values
        coords[dim] = np.arange(table.shape[1])
    return variables, coords


def _curve_rows(model: Responses, width: int) -> list[Array]:
    return [
        np.c_[
            np.full(len(knots), feature),
            knots,
            shares,
            np.full((len(knots), width), np.nan) if values is None else values,
        ]
        for feature, knots, shares, values in model.curves.values()
    ]


def _pair_rows(model: Responses, width: int) -> list[Array]:
    return [
        np.c_[
            np.tile([number, *features], (values.size // width, 1)),
            np.stack(np.meshgrid(*knots, indexing="ij"), axis=-1).reshape(-1, 2),
            values.reshape(-1, width),
        ]
        for number, surfaces in enumerate(model.pairs)
        for features, knots, values in surfaces
    ]


def restored_responses(fitted: Fitted, used: Array) -> list[Responses] | None:
    """For each size of a result, with features numbered by their place among `used`. None for a linear fit."""
    fit = fitted.result
    if "feature_number" not in fit.variables:
        return None
    sizes = [fit.isel(k=place) for place in range(fit.sizes["k"])] if "k" in fit.dims else [fit]
    models = []
    for own in sizes:
        numbers = fitted.features.flatten(own.variables["feature_number"])[used]
        places = {number: place for place, number in enumerate(numbers.tolist())}
        try:
            models.append(Responses(_curves(own, places), _pairs(own, places)))
        except (KeyError, ValueError) as error:
            raise ValueError(
                "This result has lost some of its features or curves. Use the whole result."
            ) from error
    return models


def _table(fit: xr.Dataset, name: str) -> Array:
    columns = [
        fit.variables[column].transpose(f"{name}_point", ...).values
        for column in (*_COLUMNS[name], f"{name}_value")
    ]
    table = np.column_stack(columns)
    return table[~np.isnan(table[:, 0])]


def _runs(table: Array, keys: int) -> list[Array]:
    """Of the rows that agree in the first so many columns."""
    return (
        np.split(table, 1 + np.flatnonzero(np.diff(table[:, :keys], axis=0).any(axis=1)))
        if len(table)
        else []
    )


def _curves(fit: xr.Dataset, places: dict[int, int]) -> dict[int, Curve]:
    curves = [
        Curve(places[rows[0, 0]], rows[:, 1], rows[:, 2], None if np.isnan(rows[0, 3]) else rows[:, 3:])
        for rows in _runs(_table(fit, "curve"), 1)
    ]
    return {curve.feature: curve for curve in curves}


def _pairs(fit: xr.Dataset, places: dict[int, int]) -> list[list[Surface]]:
    def surface(rows: Array) -> Surface:
        knots = np.unique(rows[:, 3]), np.unique(rows[:, 4])
        return Surface(
            (places[rows[0, 1]], places[rows[0, 2]]), knots, rows[:, 5:].reshape(*map(len, knots), -1)
        )

    return [[surface(rows) for rows in _runs(pair, 3)] for pair in _runs(_table(fit, "pair"), 1)]
