"""How well an `fsa` or `cv_fsa` result predicts new data."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...algorithms.inference.calibration import calibration_slope
from ...algorithms.inference.jackknife import intervals
from ...arguments import check_number
from ...matrix import Array
from ...runtime import running
from .measures import Measures, at_times, of_classes, of_family
from .new_rows import NewRows

_COLUMNS = ["estimate", "lower", "upper"]


def score(
    fit: xr.Dataset,
    data: Any = None,
    y: Any = None,
    k: Any = None,
    *,
    level: float | None = None,
    times: Any = None,
    weights: Any = None,
    offset: Any = None,
    adjust: Any = None,
    event: Any = None,
    strata: Any = None,
    start: Any = None,
    groups: Any = None,
    time: Any = None,
) -> pd.Series | pd.DataFrame:
    """The deviance per row on `data` and the family's other measures, each beside that of the model with no feature.

    Parameters
    ----------
    data : Dataset, DataArray, table or array, optional
        The default is the fit's `holdout`.
    level : float, optional
        Such as 0.95. Each measure then has a row, with its `estimate` and the limits `lower` and `upper`. The Brier
        score, each class's recall and the calibration slope are added, and a p-value for proportional hazards.
    times : number or sequence, optional
        For Cox models: add the Brier score, the AUC and, with `level`, the calibration slope up to each of these.
    y, weights, offset, adjust, event, strata, start, groups, time
        As in `fsa`. Any that the fit was given by name, except `weights`, is looked up in `data`. Only intervals
        need `groups` and `time`, and False says that there are none.

    Returns
    -------
    Series or DataFrame
        Without `level`, one size gives a Series, and several a row for each.
    """
    level = None if level is None else check_number("level", level, "(0, 1)")
    given = {"y": y, "weights": weights, "offset": offset, "adjust": adjust, "event": event}
    given |= {"strata": strata, "start": start, "groups": groups, "time": time}
    with running("score"), np.errstate(over="ignore"):
        new = NewRows(fit, data, k, given)
        parts = [of_family(new), *([] if times is None else [at_times(new, times)])]
        sizes, is_path = pd.Index(new.predictor.models.sizes, name="k"), "k" in new.predictor.models.dims
        if level is None:
            measures = Measures.joined(parts)
            table = pd.DataFrame(measures.on(np.arange(len(new.rows))).T, sizes, measures.names)
            return table if is_path else table.iloc[0].rename("score")
        limits = _with_intervals(new, Measures.joined([*parts, of_classes(new)]), level)
        limits |= _calibration(new, times, level)
    index = pd.MultiIndex.from_product([sizes, list(limits)], names=["k", "measure"])
    table = pd.DataFrame(np.stack(list(limits.values()), axis=1).reshape(-1, 3), index, _COLUMNS)
    return table if is_path else table.droplevel("k")


def _with_intervals(new: NewRows, measures: Measures, level: float) -> dict[str, Array]:
    """Each measure's estimate and limits, of shape (k, 3)."""
    trials = np.array(
        [0 if mask is None else len(np.unique(new.sampling.units[mask])) for mask in measures.trials]
    )
    limits = intervals(
        measures.on, trials[:, None], new.residuals(), new.sampling, level, len(new.etas) - 1, are_losses=True
    )
    return dict(zip(measures.names, limits.transpose(1, 2, 0), strict=True))


def _calibration(new: NewRows, times: Any, level: float) -> dict[str, Array]:
    if not new.family.is_likelihood or new.has_one_class:
        return {}
    families = {"": new.family if new.family.responses else new.refittable()[0]}
    if times is not None:
        families |= {f"_{time:.12g}": new.family.until(time) for time in new.risks(times)[1]}
    limits: dict[str, Array] = {}
    for suffix, family in families.items():
        slopes, tests = zip(
            *(
                calibration_slope(family, eta, new.etas[-1], new.offset, new.sampling, level)
                for eta in new.etas[:-1]
            ),
            strict=True,
        )
        limits[f"calibration_slope{suffix}"] = np.array(slopes)
        for name in () if suffix else tests[0]:
            limits[f"{name}_p"] = np.array([[own[name].item(), np.nan, np.nan] for own in tests])
    return limits
