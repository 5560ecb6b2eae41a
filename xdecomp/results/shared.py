"""What `summary` and `selected` say of the data, in the same way for every method."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from ..labels import Layout, listing
from ..labels.conventions import geographic_kind
from ..labels.lookup import lookup
from ..labels.matching.covariates import Coding
from ..labels.recording.record import layout_record
from ..labels.table import AS_ARGUMENTS
from .summary import Summary


def with_data_facts(fit: xr.Dataset, summary: Summary) -> Summary:
    """After the first fact, the dimensions, what was dropped and why, and any covariates. The folds come last."""
    record, added = layout_record(fit), {}
    for side in ("observations", "features"):
        counts = dict(record.get("left_out", {}).get(side, {}))
        counts |= record.get("not_features", {}) if side == "features" else {}
        given = counts.pop(AS_ARGUMENTS, 0)
        beside = f", besides {given:,} used as target, covariate or weight" if given else ""
        if held := counts.pop("held out", 0):
            between = counts.pop("in the gap before those", 0)
            beside = f", besides {held:,} held out" + f" and {between:,} in the gap before those" * bool(
                between
            )
        causes = ", ".join(f"{count:,} {cause}" for cause, count in counts.items())
        dropped = f"; {sum(counts.values()):,} dropped: {causes}" if counts else ""
        added[f"{side} along"] = listing(record[side]) + beside + dropped
    if "adjust_coding" in fit.attrs:
        added["adjusted for"] = ", ".join(
            f"{name} ({'a trend' if levels is None else f'{len(levels):,} levels'})"
            for name, levels in Coding.from_json(fit.attrs["adjust_coding"]).levels.items()
        )
    facts = list(summary.facts.items())
    facts += [("folds", fit.attrs["folds"])] if "folds" in fit.attrs else []
    return replace(summary, facts=dict([*facts[:1], *added.items(), *facts[1:]]))


def with_places(fit: xr.Dataset, table: pd.DataFrame) -> pd.DataFrame:
    """A selection with its latitudes and longitudes, and the coordinates of dimensions that have no labels."""
    layout = Layout.of_result(fit)
    for axis in (layout.features, layout.observations):
        keys = list(axis.flat_keys(np.arange(0)))
        bare = {dim for dim in axis.dims if not axis.is_labelled(dim)}
        names = [
            name
            for name, coord in axis.coords.items()
            if coord.ndim and name not in (*keys, *table.columns)
            if geographic_kind(name, coord) or bare.intersection(coord.dims)
        ]
        if names and keys == list(table.index.names):
            wanted = [table.index.get_level_values(key).to_numpy() for key in keys]
            if ((found := lookup(list(axis.flat_keys().values()), wanted, one_to_one=False)) >= 0).all():
                return table.assign(**{name: axis.flat_coord(name)[found] for name in names})
    return table
