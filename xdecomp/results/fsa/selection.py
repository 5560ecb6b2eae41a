"""The features that an `fsa` or `cv_fsa` result selected."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...arguments import check_choice
from ...labels import NewData
from ...labels.recording.grid import grid_of
from ...runtime import running
from .models import Models

_AXES = ("columns", "covariates")


def selected(fit: xr.Dataset, k: Any = None, axis: str = "columns") -> pd.DataFrame:
    """The selected features by label, best first, with their coefficients.

    `importance` is the standard deviation of a feature's part of the linear predictor: for a plain feature, the size
    of its coefficient per standard deviation. The levels of a category, and the members of any group, share one.
    ``axis="covariates"`` lists those of `adjust` in place of the features. `k` is a fitted size or, after
    cross-validation, ``"min"`` (the default) or ``"1se"``. For a whole path the table lists the features of
    every size, with the `smallest_k` and `largest_k` that hold each. `importance` is from the first of those
    models, and the coefficient from the last.
    After cross-validation, `frequency` is the share of the folds that selected the feature.
    """
    k, axis = (None, k) if isinstance(k, str) and k in _AXES else (k, check_choice("axis", axis, _AXES))
    models = Models(fit, k)
    names = [f"coef_{label}" for label in fit["response"].values] if "response" in models.dims else ["coef"]
    # The cells of a field are too many for columns. Their maps are in `coef`.
    names = names if grid_of(fit, "response") is None else []
    if axis == "covariates":
        return _covariates(models, names)
    places = np.arange(len(models.used))
    columns = dict(zip(names, models.coef[places, models.last].T, strict=False)) | {
        "importance": models.importance
    }
    if "gap_coef" in fit.variables:
        columns |= dict(
            zip((f"gap_{name}" for name in names), models.gap_coef[places, models.last].T, strict=True)
        )
    for name, title in (("feature_group", "group"), ("frequency", "frequency")):
        if name in models.fit.variables:
            values = models.fitted.by_feature(name)[..., models.used]
            columns[title] = values[models.last, places] if values.ndim > 1 else values
    if "k" in models.dims:
        columns |= {"smallest_k": models.smallest, "largest_k": models.sizes[models.last]}
    return pd.DataFrame(columns, models.fitted.features.labels(models.used))


def _covariates(models: Models, names: list[str]) -> pd.DataFrame:
    if "covariate" not in models.fit.dims:
        return pd.DataFrame(columns=[*names, "importance"], index=pd.Index([], name="covariate"), dtype=float)
    fit = models.fit.isel(k=models.sizes.argmax(), missing_dims="ignore")
    coef = fit["adjust_coef"].transpose("covariate", ...).values.reshape(fit.sizes["covariate"], -1)
    table = pd.DataFrame(coef[:, : len(names)], fit.indexes["covariate"], names)
    return table.assign(importance=fit.get("adjust_importance", np.nan))


def transform(fit: xr.Dataset, data: Any, k: Any = None) -> xr.DataArray:
    """The features of `data` that `selected` lists, in their own units. Lazy for dask input."""
    models = Models(fit, k)
    with running("transform"):
        return NewData(models.fitted, data, models.used).selection()
