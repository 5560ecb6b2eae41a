"""The verbs of a `stability` result."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..arguments import check_axis
from ..labels import Fitted, NewData
from ..matrix import Array
from ..runtime import running
from .summary import Summary

__all__ = ["selected", "summary", "transform"]

_SHOWN = ("frequency", "frequency_with_substitutes", "probability", "credible_set", "substitutes")
_TITLES = {"cur": "CUR", "gpower": "GPower", "supsvd": "supervised SVD", "fsa": "FSA"}


def _values(fitted: Fitted, name: str, *dims: str) -> Array:
    return fitted.features.flatten(fitted.single(name, *dims))


def _support(fitted: Fitted) -> Array:
    """Its flat positions, the most frequent first."""
    support = np.flatnonzero(_values(fitted, "support") > 0)
    keys = [-_values(fitted, name)[support] for name in ("frequency_with_substitutes", "frequency")]
    return support[np.lexsort(keys)]


def _sets(fitted: Fitted) -> list[Array]:
    """Each credible set's flat positions, the likeliest first. Results without `fdr`, and older ones, have none."""
    if "credible_set" not in fitted.result.variables:
        return []
    numbers, order = (
        _values(fitted, "credible_set"),
        np.argsort(-_values(fitted, "probability"), kind="stable"),
    )
    order = order[numbers[order] > 0]
    return [order[numbers[order] == number] for number in np.unique(numbers[order])]


def _undecided(fitted: Fitted, fdr: float) -> Array:
    """The features that lead a set of substitutes which surely matters, though no one of them can be defended."""
    leads = (_values(fitted, "frequency") >= 0.5) & (_values(fitted, "probability") > 0)
    recurs = _values(fitted, "frequency_with_substitutes") >= 1 - fdr
    return np.setdiff1d(np.flatnonzero(leads & recurs), _listed(fitted))


def _listed(fitted: Fitted) -> Array:
    """Those of `selected`: the sets in turn, and then the rest of the support."""
    return pd.unique(np.concatenate([*_sets(fitted), _support(fitted)]))


def selected(fit: xr.Dataset, axis: str = "columns") -> pd.DataFrame:
    """The features of `support` by label, the most frequent first, with their commonest substitutes.

    With `fdr`, the members of each credible set come first, and `support` tells which features can be defended
    on their own. For GPower and SupSVD, `component` is the one to which a feature most often belongs.
    """
    check_axis(axis)
    fitted = Fitted(fit)
    order = _listed(fitted)
    columns = {name: _values(fitted, name)[order] for name in _SHOWN if name in fit.variables}
    if "credible_set" in columns:
        columns["credible_set"] = columns["credible_set"].astype(int)
        columns["support"] = _values(fitted, "support")[order] > 0
    if "component" in fit.dims:
        shares = _values(fitted, "component_frequency", "component")[:, order]
        columns["component"] = fit["component"].values[shares.argmax(axis=0)]
    return pd.DataFrame(columns, fitted.features.labels(order))


def transform(fit: xr.Dataset, data: Any) -> xr.DataArray:
    """The features of `data` that are in `support`, in their own units. Lazy for dask input."""
    fitted = Fitted(fit)
    with running("transform"):
        return NewData(fitted, data, _support(fitted)).selection()


def summary(fit: xr.Dataset) -> Summary:
    """The subsamples, Nogueira's index, and the selection with its frequencies."""
    fitted, table = Fitted(fit), selected(fit)
    samples = fitted.observations.flatten(fitted.single("in_subsample", "subsample")) > 0
    rows, columns = fitted.n_observations("in_subsample"), np.count_nonzero(~np.isnan(fitted.center))
    count, sets = len(_support(fitted)), _sets(fitted)
    facts = {
        "data": f"{rows:,} observations × {columns:,} features",
        "subsamples": f"{int(fit['n_resamples']):,}, of {samples.sum(axis=-1).mean():,.0f} observations on average",
        **({"drawn": fit.attrs["subsamples"]} if "subsamples" in fit.attrs else {}),
        "stability": f"{float(fit['stability']):.2f}, where 1 is always the same selection and 0 is chance",
        "selected": f"{count:,} feature{'s' * (count != 1)}"
        if count
        else "no single feature"
        if sets
        else "nothing",
    }
    if "fdr" in fit.coords:
        facts["selected"] += f", at a false discovery rate of {float(fit['fdr']):g}"
        if sets:
            facts["credible sets"] = (
                f"{len(sets):,}, each with a probability of {1 - float(fit['fdr']):g} or more of holding a true feature"
            )
        if (undecided := _undecided(fitted, float(fit["fdr"]))).size:
            facts["undecided"] = (
                f"{fitted.features.describe(undecided)}: each recurs, or a close correlate does"
            )
    return Summary(f"Stability of {_TITLES[fit['method'].item()]}", facts, table if len(table) else None)
