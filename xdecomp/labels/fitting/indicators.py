"""`missing="indicator"`: beside each feature with gaps, a column that is 1 at those gaps."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ...arguments import check_choice
from ...matrix import Array, Matrix, Store, Survey, survey
from ...matrix.blocks import Block, cut, value_positions, with_values
from ...matrix.derived import Derived
from ...matrix.store import Recipe, pick
from ...runtime import reusable
from ..table import Table
from .prepare import Missing, Prepared, prepare

MissingOrIndicator: TypeAlias = Missing | Literal["indicator"]


@dataclass(frozen=True, eq=False)
class Regressors:
    """What a model can use: ``matrix = (raw - center) / scale``, over the observations that the fit keeps.

    Each column belongs to the flat feature in `positions`. It holds that feature's values or, where `is_gap`,
    marks its gaps. `raw` has all the table's observations, with gaps filled as in the fit.
    """

    matrix: Matrix
    weighted: Matrix
    raw: Matrix
    positions: Array
    is_gap: Array
    center: Array
    scale: Array
    #: Where gaps are filled, each column's mean. Otherwise it is `center`.
    mean: Array

    @classmethod
    def of(cls, table: Table, prepared: Prepared) -> Regressors:
        features = prepared.layout.features
        raw = Matrix(table.store.apply(Recipe(fill=prepared.fill)).apply(Recipe(columns=features.kept)))
        center, scale = (pick(values, features.kept) for values in (prepared.center, prepared.scale))
        is_gap = np.zeros(len(center), bool)
        return cls(
            prepared.matrix,
            prepared.weighted,
            raw,
            features.positions,
            is_gap,
            center,
            scale,
            center if prepared.fill is None else pick(prepared.fill, features.kept),
        )

    def take(self, kept: Array) -> Regressors:
        """These columns, in this order."""
        if np.array_equal(kept, np.arange(len(self.positions))):
            return self
        views = (
            self.matrix.take(columns=kept),
            self.weighted.select(columns=kept),
            self.raw.select(columns=kept),
        )
        return Regressors(
            *views, *(own[kept] for own in (self.positions, self.is_gap, self.center, self.scale, self.mean))
        )


def prepare_regressors(table: Table, *, missing: Any, **options: Any) -> tuple[Prepared, Regressors]:
    """`prepare`, for a model."""
    if check_choice("missing", missing, (*get_args(Missing), "indicator")) == "indicator":
        return _with_indicators(table, **options)
    prepared = prepare(table, missing=missing, **options)
    return prepared, Regressors.of(table, prepared)


@partial(reusable, hints=("rank",))
def _with_indicators(
    table: Table,
    *,
    standardize: bool,
    weights: Array | None,
    targets: Mapping[str, Array],
    rank: Any,
    ignored: Array | None,
    unused: Array,
) -> tuple[Prepared, Regressors]:
    """It takes one more read, to find the gaps."""
    table = replace(table, store=table.store.settle())
    gappy, blank = _find_gaps(table, targets, ignored, unused)
    features = table.layout.features
    owners, wide = np.append(np.arange(features.size), gappy), table
    if gappy.size:
        store = Derived(table.store, owners[None], partial(_values_and_gaps, features.size))
        wide = replace(
            table, store=store, layout=replace(table.layout, features=features.subset(owners, "feature"))
        )
    prepared = prepare(
        wide,
        standardize=standardize,
        missing="mean",
        weights=weights,
        targets=targets,
        rank=rank,
        ignored=blank if ignored is None else blank | ignored,
        unused=unused,
    )
    columns = Regressors.of(wide, prepared)
    columns = replace(columns, positions=owners[columns.positions], is_gap=columns.positions >= features.size)
    return _by_feature(prepared, table, columns), columns


def _find_gaps(
    table: Table, targets: Mapping[str, Array], ignored: Array | None, unused: Array
) -> tuple[Array, Array]:
    """The features with gaps in the rows that will be fitted, and the rows that have neither a target nor a value."""
    store, (rows, width) = table.store, table.store.shape
    unknown, blank = np.any([np.zeros(rows, bool), *targets.values()], axis=0), np.zeros(rows, bool)
    if unknown.any():
        blank[unknown] = _surveyed(store, unknown).missing_per_row == width
    fitted = ~unknown if ignored is None else ~(unknown | ignored)
    count = _surveyed(store, fitted).count if fitted.any() else np.zeros(width)
    gappy = np.setdiff1d(np.flatnonzero((count > 0) & (count < fitted.sum())), unused)
    if (sources := table.source_columns) is not None:
        # The dummies of a column all have the same gaps.
        gappy = gappy[~pd.Index(sources[gappy]).duplicated()]
    return gappy, blank


def _surveyed(store: Store, rows: Array) -> Survey:
    return survey(store.apply(Recipe(rows=None if rows.all() else np.flatnonzero(rows))))


def _values_and_gaps(width: int, tile: Block, columns: Array, places: Array) -> Block:
    values, is_gap = cut(tile, slice(None), places[0]), columns >= width
    if sp.issparse(values):
        return with_values(
            values, np.where(is_gap[value_positions(values, 1)], np.isnan(values.data), values.data)
        )
    values[:, is_gap] = np.isnan(values[:, is_gap])
    return values


def _by_feature(wide: Prepared, table: Table, columns: Regressors) -> Prepared:
    """Over the table's own features. One that is constant but for its gaps has their indicator for its column."""
    features, layout, fill = table.layout.features, wide.layout, wide.fill
    assert fill is not None
    width, (kept, first) = features.size, np.unique(columns.positions, return_index=True)
    left_out = dict(layout.left_out["features"])
    for cause in ("constant", "all zeros"):
        left_out[cause] = max(left_out.get(cause, 0) - int(columns.is_gap[first].sum()), 0)
    layout = replace(
        layout,
        features=features.keeping(np.isin(np.arange(width), kept), np.isnan(fill[:width])),
        left_out={
            **layout.left_out,
            "features": {cause: count for cause, count in left_out.items() if count},
        },
    )
    return replace(
        wide,
        layout=layout,
        matrix=wide.matrix.select(columns=first),
        weighted=wide.weighted.select(columns=first),
        center=wide.center[:width],
        scale=wide.scale[:width],
        fill=fill[:width],
        missing="indicator",
    )
