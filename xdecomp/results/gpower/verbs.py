"""The verbs of a `gpower` or `gpower_path` result."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...arguments import check_axis
from ...labels import in_own_form, listing
from ...runtime import running
from .. import components
from ..components import by_component, inverse_transform, project, read
from ..summary import Summary

__all__ = ["inverse_transform", "reconstruct", "score", "selected", "summary", "transform"]


def selected(fit: xr.Dataset, axis: str = "columns") -> pd.DataFrame:
    """The features with a weight, by label: those of the first component first, largest weight first.

    `component` is where a feature weighs most, and `weight` its weight there. The other columns hold its
    weight in each component. On a path, `rho` is the largest penalty at which a feature keeps a weight,
    the other columns are from that fit, and the features that last longest come first.
    """
    check_axis(axis)
    if "rho" in fit.dims:
        steps = [selected(fit.sel(rho=rho)).assign(rho=rho) for rho in np.sort(fit["rho"].values)[::-1]]
        table = pd.concat(steps)
        return table[~table.index.duplicated()]
    fitted = read(fit)
    weights = np.nan_to_num(by_component(fitted, "weights"))
    home = np.abs(weights).argmax(axis=0)
    own = weights[home, np.arange(len(home))]
    used = np.flatnonzero(own)
    order = used[np.lexsort((-np.abs(own[used]), home[used]))]
    columns = {"component": fitted.result["component"].values[home], "weight": own}
    return components.ranked(fitted, "weights", order, columns)


def summary(fit: xr.Dataset) -> Summary:
    """The penalty, and each component's size, variance and leading features. For a path, a line for each rho."""
    fitted = read(fit)
    fit, shares = fitted.result, fitted.result["explained_variance_ratio"]
    method = "block" if fit["block"].all() else "single unit"
    facts = {"data": components.describe_data(fitted, bool(fit["centered"].all()))}
    if "rho" in fit.dims:
        columns = {
            "n_nonzero": fit["n_nonzero"].sum("component"),
            "sparsity": fit["sparsity"],
            "explained variance": shares.sum("component"),
        }
        table = pd.DataFrame({name: column.values for name, column in columns.items()}, fit.get_index("rho"))
        facts |= {"k": str(fit.sizes["component"]), "converged": components.describe_convergence(fit)}
        return Summary(f"GPower path ({method}, {fit['reg'].item()})", facts, table)
    weights = by_component(fitted, "weights")
    penalty = "a fixed number of weights"
    if "rho" in fit.coords:
        penalty = f"{fit['reg'].item()}, rho = {listing(np.atleast_1d(fit['rho'].values).tolist())}"
    facts |= {
        "penalty": penalty + (", non-negative" if "sign" in fit.coords and fit["sign"] else ""),
        "explained variance": f"{float(shares.sum()):.1%}",
        "sparsity": f"{float(fit['sparsity']):.1%} of the weights are zero",
        "converged": components.describe_convergence(fit),
    }
    table = pd.DataFrame(
        {
            "n_nonzero": fit["n_nonzero"].values,
            "explained variance": shares.values,
            "leading features": components.leading_features(fitted, weights),
        },
        fit.get_index("component"),
    )
    return Summary(f"GPower sparse PCA ({method})", facts, table)


def transform(fit: xr.Dataset, data: Any, *, adjust: Any = None) -> xr.DataArray:
    """The scores of `data`, which needs only the features that have a weight. Lazy for dask input.

    If the fit was adjusted, the covariates are found in `data` by name. Else give their values as `adjust`.
    """
    fitted = read(fit)
    with running("transform"):
        return components.as_scores(*project(fitted, data, by_component(fitted, "weights"), adjust=adjust))


def score(fit: xr.Dataset, data: Any, y: Any = None, *, adjust: Any = None) -> pd.Series:
    """`rmse`, the root mean square error of `reconstruct` on these observations, and `null_rmse`, that of `center`.

    They are in the data's units, unless it was standardised. Gaps are left out, and `y` is not used. If the fit
    was adjusted, `null_rmse` is that of the covariates alone, and `adjust` is as in `transform`.
    """
    fitted = read(fit)
    return components.score(fitted, data, by_component(fitted, "weights"), adjust=adjust)


def reconstruct(fit: xr.Dataset, data: Any, *, adjust: Any = None) -> Any:
    """Scores times loadings, in the form, order and units of `data`. Lazy for dask input.

    The loadings belong to all the fitted components together, so with some of them this gives their part.
    The effects of any covariates are added back, and `adjust` is as in `transform`.
    """
    fitted = read(fit)
    with running("reconstruct"):
        new, scores = project(fitted, data, by_component(fitted, "weights"), whole=True, adjust=adjust)
        return in_own_form(new, scores, by_component(fitted, "loadings"))
