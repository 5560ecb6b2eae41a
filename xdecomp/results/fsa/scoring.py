"""How well an `fsa` or `cv_fsa` result predicts new data."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...api.fsa.targets import GivenTargets
from ...matrix import Array
from ...runtime import running
from .predictor import Predictor


def score(
    fit: xr.Dataset,
    data: Any,
    y: Any = None,
    k: Any = None,
    *,
    weights: Any = None,
    offset: Any = None,
    adjust: Any = None,
    event: Any = None,
    strata: Any = None,
    start: Any = None,
) -> pd.Series | pd.DataFrame:
    """The deviance per row on `data` and the family's other measures, each beside that of the model with no feature.

    The arguments are those of `fsa`. Any that the fit was given by name, except `weights`, is looked up in `data`.
    Several sizes give a DataFrame with a row for each.
    """
    if "null_intercept" not in fit.variables:
        raise ValueError(
            "This result holds no null model, as those of format 1 do not. Fit it again to score it."
        )
    with running("score"):
        predictor = Predictor(fit, data, k)
        specs = {"y": y, "event": event, "strata": strata, "start": start}
        specs = {name: predictor.argument(name, spec) for name, spec in specs.items()} | {"weights": weights}
        given, shift = GivenTargets(predictor.new.table, predictor.family, specs), predictor.offset(offset)
        links = np.concatenate(
            [np.asarray(predictor.link(adjust, prefix)) + shift for prefix in ("", "null_")], 1
        )
        rows = _scored_rows(given, links, predictor.models.fitted.missing)
        family = given.on(rows, str(fit["loss"].values.flat[0]), predictor.labels(), is_new=True).family
        etas = links[rows].transpose(1, 2, 0).reshape(-1, *family.responses, len(rows))
        owns = [None] * len(etas) if (own := predictor.own()) is None else [*own, predictor.own("null_")[0]]
        columns: dict[str, Any] = {}
        with np.errstate(over="ignore"):
            for measure in dict.fromkeys(["deviance", *family.measures]):
                *columns[measure], columns[f"null_{measure}"] = (
                    replace(family, own=own).score(measure, eta) for own, eta in zip(owns, etas, strict=True)
                )
    table = pd.DataFrame(columns, pd.Index(predictor.models.sizes, name="k"))
    return table if "k" in predictor.models.dims else table.iloc[0].rename("score")


def _scored_rows(given: GivenTargets, links: Array, missing: str) -> Array:
    usable = ~np.isnan(links).any(axis=(1, 2)) & (True if given.weights is None else given.weights != 0)
    for name, gaps in given.gaps().items():
        if missing != "drop" and (lacking := np.flatnonzero(gaps & usable)).size:
            raise ValueError(
                f"{name} has missing values (NaN), at {given.observations.describe(lacking)}. Leave those "
                "observations out, or fit with missing='drop'."
            )
        usable &= ~gaps
    if not usable.any():
        raise ValueError("No observation can be scored, because all of them have gaps.")
    return np.flatnonzero(usable)
