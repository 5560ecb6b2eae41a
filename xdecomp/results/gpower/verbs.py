"""The verbs of a `gpower` or `gpower_path` result."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...algorithms.gpower.held_out import ENOUGH
from ...arguments import check_axis
from ...labels import in_own_form, listing
from ...runtime import running
from .. import components
from ..components import by_component, inverse_transform, project, read
from ..summary import Summary, describe_cycle

__all__ = ["inverse_transform", "reconstruct", "score", "selected", "summary", "transform"]


def _path_dimension(fit: xr.Dataset) -> str | None:
    return next((name for name in ("rho", "n_nonzero") if name in fit.dims), None)


def selected(fit: xr.Dataset, axis: str = "columns") -> pd.DataFrame:
    """The features with a weight, by label: those of the first component first, largest weight first.

    `component` is where a feature weighs most, and `weight` its weight there. The other columns hold its
    weight in each component. On a path, `rho` or `n_nonzero` is the sparsest step at which a feature has a
    weight, the other columns are from that fit, and the features that last longest come first.
    """
    check_axis(axis)
    if along := _path_dimension(fit):
        steps = np.sort(fit[along].values)[:: -1 if along == "rho" else 1]
        table = pd.concat([selected(fit.sel({along: step})).assign(**{along: step}) for step in steps])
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
    """The penalty, and each component's size, variance and leading features. For a path, a line for each step."""
    fitted = read(fit)
    fit, shares = fitted.result, fitted.result["explained_variance_ratio"]
    method = "block" if fit["block"].all() else "single unit"
    facts = {"data": components.describe_data(fitted, bool(fit["centered"].all()))}
    if along := _path_dimension(fit):
        columns = {"sparsity": fit["sparsity"], "explained variance": shares.sum("component")}
        if along == "rho":
            columns = {"n_nonzero": fit["n_nonzero"].sum("component"), **columns}
        facts |= {"k": str(fit.sizes["component"]), **describe_cycle(fit)}
        if "cv_explained" in fit.data_vars:
            columns |= {"held-out variance": fit["cv_explained"], "its error": fit["cv_explained_sd"]}
            facts["dense PCA"] = f"{float(fit['cv_explained_pca']):.1%} of the held-out variance"
        table = pd.DataFrame({name: column.values for name, column in columns.items()}, fit.get_index(along))
        facts["converged"] = components.describe_convergence(fit)
        method += f", {fit['reg'].item()}" * (along == "rho")
        return Summary(f"GPower path ({method})", facts, table)
    weights = by_component(fitted, "weights")
    penalty = "a fixed number of weights"
    if "rho" in fit.coords:
        penalty = f"{fit['reg'].item()}, rho = {listing(np.atleast_1d(fit['rho'].values).tolist())}"
    facts |= {
        "penalty": penalty + (", non-negative" if "sign" in fit.coords and fit["sign"] else ""),
        **_held_out_facts(fit),
        "explained variance": f"{float(shares.sum()):.1%}" + " of the fitted rows" * ("cv_explained" in fit),
        **describe_cycle(fit),
        "sparsity": f"{np.floor(1000 * float(fit['sparsity']) + 1e-9) / 1000:.1%} of the weights are zero",
        "converged": components.describe_convergence(fit),
    }
    table = pd.DataFrame(
        {
            "n_nonzero": np.count_nonzero(np.nan_to_num(weights), axis=1),
            "explained variance": shares.values,
            "leading features": components.leading_features(fitted, weights),
        },
        fit.get_index("component"),
    )
    return Summary(f"GPower sparse PCA ({method})", facts, table)


def _held_out_facts(fit: xr.Dataset) -> dict[str, str]:
    if "cv_explained" not in fit.data_vars:
        return {}
    facts, dense = {}, float(fit["cv_explained_pca"])
    if "cv_count" in fit.data_vars:
        count = int(fit["cv_count"])
        if "n_selected" in fit.dims and count in fit["n_selected"]:
            fit = fit.sel(n_selected=count)
        goal = "dense PCA" if fit["cv_explained"].max() >= ENOUGH * dense else "the best count"
        facts["chosen count"] = f"{count:,} in each component, the fewest that reach {ENOUGH:.0%} of {goal}"
    if fit["cv_explained"].ndim:
        return facts
    share, spread = float(fit["cv_explained"]), float(fit["cv_explained_sd"])
    own = (
        f"{share:.1%}" + f" ± {spread:.1%}" * bool(spread >= 0)
        if np.isfinite(share)
        else "a fold has no such fit"
    )
    return facts | {"held-out variance": f"{own}, against {dense:.1%} for dense PCA"}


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
