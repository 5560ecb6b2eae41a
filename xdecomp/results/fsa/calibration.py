"""The calibration curve: what was observed, among the rows that had much the same prediction."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...algorithms.fsa.families.follow_up import FollowUp
from ...algorithms.inference.calibration import quantile_bins
from ...algorithms.inference.jackknife import intervals
from ...arguments import check_count, check_number
from ...matrix import Array
from ...runtime import running
from .new_rows import NewRows, one_size

_ROWS_PER_BIN, _FEWEST_BINS, _MOST_BINS = 25, 3, 10
_MOST_CURVES = 100
_ARGUMENTS = {"y", "weights", "offset", "adjust", "event", "strata", "start", "groups", "time"}


def calibration(
    fit: xr.Dataset,
    data: Any = None,
    *,
    k: Any = None,
    bins: int | None = None,
    times: Any = None,
    level: float = 0.95,
    **arguments: Any,
) -> pd.DataFrame:
    """The mean `predicted` and `observed` outcome in bins of the prediction, with the limits of the latter.

    Parameters
    ----------
    bins : int, optional
        They hold equally many rows. The default is from 3 to 10, of at least 25 rows where there are enough.
    times : number or sequence, optional
        For Cox models the outcome is an event by each of these times. The default is the median time of the events.
    data, k, level, **arguments
        As in `score`.
    """
    if unknown := arguments.keys() - _ARGUMENTS:
        raise TypeError(f"calibration() got an unexpected keyword argument {min(unknown)!r}.")
    level = check_number("level", level, "(0, 1)")
    with running("calibration"):
        one_size(new := NewRows(fit, data, k, arguments), "calibration")
        default = int(np.clip(len(new.rows) // _ROWS_PER_BIN, _FEWEST_BINS, _MOST_BINS))
        count = default if bins is None else check_count("bins", bins, most=_MOST_CURVES)
        if times is not None or "survival" in new.family.predictions:
            follow_up, labels, risks = new.risks(times)
            name, quantity, predicted = "time", "risk", risks[:, 0]
            observers = [partial(_failing, follow_up, time) for time in labels]
        else:
            name, quantity = "response", "mean" if new.family.classes is None else "probability"
            labels, predicted, observed = _responses(new)
            observers = [partial(_mean, own, new.family.weights) for own in observed]
        curves = [
            _curve(new, own, quantile_bins(own, count), observer, quantity != "mean", level, len(predicted))
            for own, observer in zip(predicted, observers, strict=True)
        ]
    table = pd.concat(curves, keys=list(labels), names=[name, "bin"])
    table.attrs = {"quantity": quantity, "level": level}
    return table


def _responses(new: NewRows) -> tuple[Any, Array, Array]:
    """The labels, and the predicted and observed values of shape (responses, rows)."""
    family = new.families[0]
    if not family.is_likelihood:
        raise ValueError("This loss gives no probabilities to calibrate. Fit with the logistic loss.")
    predicted = family.response(np.atleast_2d(new.etas[0]).T, family.own).T
    if len(predicted) > _MOST_CURVES:
        raise ValueError(
            f"There are {len(predicted):,} responses, and the limit is {_MOST_CURVES}. Use `score`."
        )
    target = new.predictor.names.get("y")
    labels = (
        [target if isinstance(target, str) else "y"] if new.labels is None else new.labels[-len(predicted) :]
    )
    return labels, predicted, np.atleast_2d(family.observed)


def _mean(values: Array, weights: Array, rows: Array) -> float:
    return float(np.average(values[rows], weights=weights[rows]))


def _failing(follow_up: FollowUp, time: float, rows: Array) -> float:
    """One less Kaplan and Meier's estimate."""
    failed, weights = follow_up.on_rows(rows).known_at(time)
    return float(weights @ failed)


def _curve(
    new: NewRows,
    predicted: Array,
    bins: Array,
    observe: Callable[[Array], float],
    is_share: bool,
    level: float,
    n_curves: int,
) -> pd.DataFrame:
    members = [np.flatnonzero(bins == number) for number in range(bins.max() + 1)]

    def observed(rows: Array) -> Array:
        parts = (rows[bins[rows] == number] for number in range(len(members)))
        return np.array([observe(own) if len(own) else np.nan for own in parts])

    trials = np.array([is_share * len(np.unique(new.sampling.units[own])) for own in members])
    limits = intervals(observed, trials, new.residuals(), new.sampling, level, n_curves)
    table = pd.DataFrame(limits.T, columns=["observed", "lower", "upper"])
    table.insert(0, "predicted", [_mean(predicted, new.family.weights, own) for own in members])
    return table.assign(count=list(map(len, members)))
