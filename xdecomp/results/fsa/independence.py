"""Refusing the rows that chose a model, on which its intervals would be far too narrow."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ...algorithms.inference.overlap import repeated_rows
from ...labels import Fitted
from ...matrix import Array
from .design import Design
from .new_rows import NewRows


def refuse_choosing_rows(new: NewRows, design: Design, is_size_chosen: bool) -> None:
    models = new.predictor.models
    fitted = Fitted(models.fit.isel(k=0, missing_dims="ignore"))
    # The sizes that leave nothing to choose. Older results do not record them.
    fixed = fitted.result.attrs.get("fixed_sizes", np.count_nonzero(~np.isnan(fitted.center)))
    is_fixed = models.sizes[0] in np.atleast_1d(fixed) and not is_size_chosen and not design.are_curves.any()
    if is_fixed or not len(models.used):
        return
    before = _one_number(fitted.by_observation("fitted").reshape(-1, fitted.observations.size).T)
    if "idle" in fitted.result.variables:
        before[fitted.by_observation("idle") > 0] = np.nan
    if not (chose := np.flatnonzero(np.isfinite(before))).size:
        return
    with np.errstate(over="ignore"):
        family = new.families[0]
        now = _one_number(family.response(np.atleast_2d(new.etas[0]).T, family.own))
    observations = new.predictor.new.observations
    labels = fitted.observations.labels(chose).to_flat_index(), observations.labels(new.rows).to_flat_index()
    firsts = pd.Series(np.arange(len(chose)), labels[0].astype(object))[~labels[0].duplicated()]
    namesakes = firsts.reindex(labels[1].astype(object), fill_value=-1).to_numpy()
    if (repeats := new.rows[repeated_rows(before[chose], now, namesakes, design.columns)]).size:
        raise ValueError(
            f"{len(repeats):,} of these {len(new.rows):,} rows chose the features, at "
            f"{observations.describe(repeats)}, so intervals from them would lie too far from 0. Fit with holdout=0.3 "
            "and call estimates() with no data, or pass rows that the fit did not see. If these are new measurements "
            "at the same values of the features, fit the selected features to them, with k as their number."
        )


def _one_number(responses: Array) -> Array:
    """From (rows, responses). Probabilities have the same sum in every row, so the weights differ."""
    return responses @ np.sqrt(np.arange(1, responses.shape[1] + 1))
