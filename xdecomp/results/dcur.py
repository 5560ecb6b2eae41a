"""The verbs of a `dcur` result."""

from __future__ import annotations

from typing import Any

import xarray as xr

from ..algorithms.cur import stages as grid
from ..api.cur.fit import fit_cur
from ..api.cur.settings import CurSettings
from ..arguments import check_number
from ..labels import Fitted
from ..labels.reading.frame import in_layer
from ..runtime import Callback, running
from .summary import Summary, describe_scaling

__all__ = ["optimal_stage", "refit", "summary"]

_GRID = ("k", "n_columns", "n_rows")
# The labelled arguments of `dcur`, and the variables that keep them for `refit`.
_KEPT = {
    "correlation": "correlation_target",
    "feature_weights": "feature_weights",
    "weights": "observation_weights",
    "include": "included",
    "exclude": "excluded",
}


def _errors(stages: xr.Dataset) -> xr.DataArray:
    errors = stages["relative_error"]
    errors = errors.expand_dims([dim for dim in _GRID if dim not in errors.dims]).reset_coords(drop=True)
    return errors.transpose(*_GRID).sortby(list(_GRID))


def optimal_stage(stages: xr.Dataset, limit: float = 80) -> xr.Dataset:
    """The stage past which more columns and rows gain little.

    The error is averaged over stages with the same column count, and the first count is chosen at which
    the relative drops add up to `limit` percent of their total. Rows are chosen likewise, and then the
    k with the least error at that pair.

    Returns
    -------
    xarray.Dataset
        Scalar `k`, `n_columns`, `n_rows` and `relative_error`, and the curves `error_by_columns`,
        `error_by_rows` and `error_by_k`, along `stage_n_columns`, `stage_n_rows` and `stage_k`.
    """
    limit, errors = check_number("limit", limit, "(0, 100]", "It is a percentage."), _errors(stages)
    best = grid.optimal_stage(errors.values, limit)
    chosen = {dim: errors[dim].values[index] for dim, index in zip(_GRID, best.position, strict=True)}
    variables = {
        "relative_error": errors.values[best.position],
        "error_by_k": ("stage_k", errors.values[:, best.position[1], best.position[2]]),
        "error_by_columns": ("stage_n_columns", best.by_columns),
        "error_by_rows": ("stage_n_rows", best.by_rows),
    }
    return xr.Dataset(
        variables, {**chosen, "limit": limit, **{f"stage_{dim}": errors[dim].values for dim in _GRID}}
    )


def refit(
    stages: xr.Dataset,
    data: Any,
    limit: float = 80,
    *,
    adjust: Any = None,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> xr.Dataset:
    """The `cur` result of the optimal stage, with all the settings that `dcur` was given.

    For another stage, select it first: ``stages.sel(k=5, n_columns=22, n_rows=71).decomp.refit(data)``.
    `adjust` is needed again only if it was given as values.
    """
    best, fitted = optimal_stage(stages, limit), Fitted(stages)
    data = in_layer(data, fitted.layout.layer)
    settings: dict[str, Any] = {
        name: stages.attrs[name]
        for name in ("correlation_type", "correlation_method")
        if name in stages.attrs
    }
    settings |= {
        argument: fitted.labelled(name) for argument, name in _KEPT.items() if name in stages.data_vars
    }
    settings |= {name: settings[name] > 0 for name in ("include", "exclude") if name in settings}
    if fitted.adjustment is not None:
        settings["adjust"] = list(fitted.adjustment.coding.sources) if adjust is None else adjust
        if adjust is None and not settings["adjust"]:
            raise ValueError(
                "The stages were adjusted for values that have no name. Pass them again as `adjust`."
            )
    elif adjust is not None:
        raise ValueError("The stages had no `adjust`. Leave it out.")
    stage = CurSettings(
        k=int(best["k"]),
        n_columns=int(best["n_columns"]),
        n_rows=int(best["n_rows"]),
        method=stages["method"].item(),
        center=bool(stages["centered"]),
        standardize=bool(stages["standardize"]),
        dim=fitted.dims_in(data),
        variables=fitted.variables_in(data),
        missing=fitted.missing,
        random_state=int(stages.attrs["random_state"]),
        **settings,
    )
    with running("cur", progress, callback):
        return fit_cur(data, stage, in_sample=True)


def summary(stages: xr.Dataset) -> Summary:
    """The grid, its optimal stage, and the stages with the least error."""
    errors, best = _errors(stages), optimal_stage(stages)
    k = int(best["k"])
    svd_error = stages["svd_error"].sel(k=k) if "k" in stages.dims else stages["svd_error"]
    facts = {
        "data": describe_scaling(bool(stages["centered"]), bool(stages["standardize"])),
        "stages": "{:,}: {} ranks × {} column counts × {} row counts".format(errors.size, *errors.shape),
        "optimal stage": f"k = {k}, {int(best['n_columns']):,} columns, {int(best['n_rows']):,} rows",
        "relative error": f"{float(best['relative_error']):.4g}",
        "SVD's error": f"{float(svd_error):.4g}, the least for rank {k}",
    }
    table = errors.to_dataframe().sort_values("relative_error", kind="stable")
    return Summary(f"Dynamic CUR ({stages['method'].item()})", facts, table)
