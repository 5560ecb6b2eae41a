"""The verbs of a `cur` result."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ...arguments import check_choice
from ...labels import Axis, Fitted, NewData, in_fitted_form, in_own_form, on_axes
from ...matrix import Array, Matrix
from ...matrix.store import Recipe
from ...runtime import running
from ..summary import Summary, describe_scaling
from .readings import Predictor, left_out_as_nan
from .targets import target_mask

__all__ = ["factors", "predict", "reconstruct", "score", "selected", "summary", "transform"]


class Factors(NamedTuple):
    """``xr.dot(C, U, R, dim=["selected_column", "selected_row"])`` approximates the centred, scaled data."""

    C: xr.DataArray
    U: xr.DataArray
    R: xr.DataArray


def _picks(fitted: Fitted, name: str) -> Array:
    """The flat positions of the selected columns or rows, best first."""
    axis = fitted.features if name == "column" else fitted.observations
    # The columns of one site share their order.
    order = axis.flatten(
        fitted.single(f"{name}_place" if f"{name}_place" in fitted.result else f"{name}_order")
    )
    positions = np.flatnonzero(order > 0)
    return positions[np.argsort(order[positions])]


def _in_pick_order(fit: xr.Dataset) -> Fitted:
    """Undo what sorting, or `concat`'s outer join, does to the selections' own dimensions."""
    fitted, indexers = Fitted(fit), {}
    for name in ("column", "row"):
        order, picks = (
            fitted.single(f"selected_{name}_order", f"selected_{name}").values,
            _picks(fitted, name),
        )
        axis, count = fitted.features if name == "column" else fitted.observations, len(picks)
        sites = np.unique(axis.flatten(fitted.single(f"{name}_order"))[picks])
        if np.count_nonzero(order > 0) != count or len(sites) != int(fit[f"n_{name}s"]):
            raise ValueError(f"This result has lost some of its selected {name}s. Use the whole result.")
        if not np.array_equal(order, np.arange(1, count + 1)):
            indexers[f"selected_{name}"] = np.argsort(order)[:count]
    if not (
        defined := ~np.isnan(fit.variables["basis_weights"].transpose("basis", ...).values).all(axis=1)
    ).all():
        indexers["basis"] = np.flatnonzero(defined)
    return Fitted(fit.isel(indexers)) if indexers else fitted


def _basis_weights(fitted: Fitted) -> Array:
    return fitted.result.variables["basis_weights"].transpose("selected_column", ...).values


def selected(fit: xr.Dataset, axis: str = "columns") -> pd.DataFrame:
    """The selected features, or with ``axis="rows"`` the observations, by label and best first.

    A feature's `cv_error` is the held-out error with the picks up to it. The features of one site share an `order`.
    """
    name, fitted = check_choice("axis", axis, ("columns", "rows"))[:-1], Fitted(fit)
    lines, picks = fitted.features if name == "column" else fitted.observations, _picks(fitted, name)
    order = lines.flatten(fit.variables[f"{name}_order"])[picks]
    columns, shown = {"order": order}, {"leverage": f"{name}_leverage"}
    if name == "column":
        if "selected_column_group" in fit.data_vars:
            groups = fit["selected_column_group"].values[np.argsort(fit["selected_column_order"].values)]
            places = lines.flatten(fit.variables["column_place"])[picks] if "column_place" in fit else order
            columns["group"] = groups[places.astype(int) - 1]
        if "cv_error" in fit.data_vars:
            columns["cv_error"] = fit["cv_error"].to_series().reindex(order).to_numpy()
        shown |= {title: title for title in ("cost", "correlation") if title in fit.data_vars}
    columns |= {title: lines.flatten(fit.variables[variable])[picks] for title, variable in shown.items()}
    return pd.DataFrame(columns, lines.labels(picks))


def _held_out_facts(fit: xr.Dataset, count: int) -> dict[str, str]:
    if "cv_error" not in fit.data_vars:
        return {}
    errors, units = fit["cv_error"].to_series(), " standard deviations" if fit["standardize"] else ""
    spread = float(fit["cv_error_sd"].to_series()[count])
    margin = "" if np.isnan(spread) else f" ± {spread:.2g}"
    null = "the covariates alone" if "adjust_coding" in fit.attrs else "no column"
    seasonal = float(fit["seasonal_error"]) if "seasonal_error" in fit.data_vars else np.nan
    if np.isnan(seasonal):
        return {"held-out error": f"{errors[count]:.4g}{margin}{units}, against {errors[0]:.4g} with {null}"}
    return {
        "held-out error": f"{errors[count]:.4g}{margin}{units}, against {errors[0]:.4g} with {null} "
        f"and {seasonal:.4g} with the monthly means",
        "seasonal cycle": 'explains much, so the picks chase it. Pass adjust="time.month" to pick for the anomalies',
    }


def _target_facts(fitted: Fitted) -> dict[str, str]:
    if (is_target := target_mask(fitted)) is not None:
        return {"target": f"{np.count_nonzero(is_target & ~np.isnan(fitted.center)):,} of the features"}
    if "target_loadings" not in fitted.result:
        return {}
    name, size = fitted.result.attrs.get("target_name", "another object"), fitted.result.sizes["target"]
    return {"target": f"{name}, {size:,} series" if size > 1 else name}


def summary(fit: xr.Dataset) -> Summary:
    """The held-out error, the fit of the approximation beside the SVD's, and the picks in order."""
    fitted, table, method = Fitted(fit), selected(fit), fit["method"].item()
    k, scaling = int(fit["k"]), describe_scaling(bool(fit["centered"]), bool(fit["standardize"]))
    n, p = fitted.n_observations("row_leverage"), np.count_nonzero(~np.isnan(fitted.center))
    share = f"{float(fit['explained_variance_ratio'].sum()):.1%} of the "
    sites = f"{int(fit['n_columns']):,} sites with " if "column_place" in fit.data_vars else ""
    facts = {
        **_held_out_facts(fit, int(fit["n_columns"])),
        **_target_facts(fitted),
        "selected": f"{sites}{len(table):,} columns and {int(fit['n_rows']):,} rows",
        **({"total cost": f"{float(fit['total_cost']):.4g}"} if "total_cost" in fit.data_vars else {}),
        "data": f"{n:,} observations × {p:,} features, {scaling}",
        "k": f"{k}, which explains {share}{'variance' if fit['centered'] else 'sum of squares, means included'}",
        "relative error": f"{float(fit['relative_error']):.4g}",
        "SVD's error": f"{float(fit['svd_error']):.4g}, the least for rank {k}",
    }
    if method in ("greedy", "deim"):
        table = table.drop(columns="leverage")
    if "correlation" in fit.data_vars:
        facts["adjusted by"] = (
            f"{fit.attrs['correlation_type']} {fit.attrs['correlation_method'].title()} correlation"
        )
    for name in ("column", "row") if "column_cutoff" in fit.data_vars else ():
        variances = "equal" if fit[f"{name}_mixture_model"].item() == "E" else "free"
        size, cutoff = int(fit[f"{name}_mixture_size"]), float(fit[f"{name}_cutoff"])
        facts[f"{name} mixture"] = f"{size} components with {variances} variances, cut at {cutoff:.4g}"
    return Summary(f"CUR decomposition ({method})", facts, table)


def transform(fit: xr.Dataset, data: Any) -> xr.DataArray:
    """The selected features of `data`, best first and in their own units. Lazy for dask input."""
    fitted = Fitted(fit)
    with running("transform"):
        return NewData(fitted, data, _picks(fitted, "column")).selection()


def _from_columns(fitted: Fitted, new: NewData, weights: Array) -> Any:
    """C @ weights for new data, where C is its selected columns, centred and scaled as in the fit."""
    return new.project(*fitted.onto_data(weights, new.needed))


def predict(fit: xr.Dataset, data: Any, *, adjust: Any = None) -> xr.DataArray:
    """Estimate every feature, or the `target`, of new observations from the selected columns, by ridge regression.

    `data` needs only the selected features. It may be what `transform` returned, or a bare array of readings
    in the order of `selected`. Where a reading is NaN, the estimate is solved again from the others. The
    answer is in the data's units, and lazy for dask input. `adjust` gives the covariates, if `data` lacks them.
    """
    fitted = _in_pick_order(fit)
    picks, whitening = _picks(fitted, "column"), _basis_weights(fitted)
    with running("predict"):
        if "ridge" in fitted.result:
            return Predictor.of(fitted, picks, whitening).predict(data, adjust)
        # Format 1 has no ridge, and treats gaps as its `missing` says.
        new = NewData(fitted, data, picks)
        scores = _from_columns(fitted, new, whitening)
        return in_fitted_form(fitted, new.observations, scores, fitted.by_feature("basis_loadings"))


def score(fit: xr.Dataset, data: Any, y: Any = None, *, adjust: Any = None) -> pd.Series:
    """The root mean square error of `predict` on these observations, and that of the fitted mean or covariates.

    `rmse` and `null_rmse` are on the scale of `cv_error`. Gaps in `data` are left out. `y` holds the values of a
    `target` that is not part of the data, unless `data` has them under its name.
    """
    fitted = _in_pick_order(fit)
    with running("score"):
        return Predictor.of(fitted, _picks(fitted, "column"), _basis_weights(fitted)).score(data, y, adjust)


def _selected_rows(fitted: Fitted, data: Any, adjust: Any) -> tuple[Matrix, Array]:
    """R over the features that vary, centred and scaled, and those features' flat positions."""
    used = fitted.used_by(
        np.vstack([fitted.by_feature("basis_loadings"), fitted.by_feature("column_leverage")]).T
    )
    new = NewData(fitted, data, used, adjust=adjust)
    places = new.places(_picks(fitted, "row"))
    rows = Matrix(new.store.apply(Recipe(rows=places)))
    return rows.minus(new.design[places], fitted.baseline(used).T).scaled(fitted.multiplier[used]), used


def _over_all_features(fitted: Fitted, values: Array, used: Array) -> Array:
    if not np.isfinite(values).all():
        raise ValueError(
            "The data has missing or infinite values in the selected rows. Pass the data that was fitted."
        )
    full = np.tile(fitted.center * 0, (len(values), 1))
    full[:, used] = values
    return full


def factors(fit: xr.Dataset, data: Any, *, adjust: Any = None) -> Factors:
    """Labelled C, U and R, centred and scaled as the fit was. `data` must hold the selected rows."""
    fitted = _in_pick_order(fit)
    linking = fitted.result["U"].reset_coords(drop=True)
    with running("factors"):
        new = NewData(fitted, data, _picks(fitted, "column"), adjust=adjust)
        columns = _from_columns(fitted, new, np.eye(len(new.needed)))
        rows, used = _selected_rows(fitted, data, adjust)
        rows_values = _over_all_features(fitted, rows.to_dense(), used)
    column_axis, row_axis = (
        Axis((str(dim),), (linking.sizes[dim],), {str(dim): linking[dim].variable}, {})
        for dim in ("selected_column", "selected_row")
    )
    return Factors(
        on_axes(columns, new.observations, column_axis, "C"),
        linking,
        on_axes(rows_values, row_axis, fitted.features, "R"),
    )


def reconstruct(fit: xr.Dataset, data: Any, *, adjust: Any = None) -> Any:
    """C U R, in the form, order and units of `data`, which must hold the selected rows. Lazy for dask input.

    For observations that were not fitted, use `predict`.
    """
    fitted = _in_pick_order(fit)
    with running("reconstruct"):
        new = NewData(fitted, data, _picks(fitted, "column"), whole=True, adjust=adjust)
        weights = _basis_weights(fitted)
        if int(fit["n_rows"]) == fitted.n_observations("row_leverage"):
            # With every row kept, U R is C⁺A, which the result holds.
            loadings = fitted.by_feature("basis_loadings")
        else:
            rows, used = _selected_rows(fitted, data, adjust)
            # The columns of `weights` are orthogonal, and span those of U.
            core = (weights / (weights**2).sum(axis=0)).T @ fitted.result["U"].transpose(
                "selected_column", ...
            ).values
            loadings = _over_all_features(fitted, (rows.T @ core.T).T, used)
        return in_own_form(new, _from_columns(fitted, new, weights), left_out_as_nan(fitted, loadings))
