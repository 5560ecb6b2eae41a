"""The Dataset that `cur` returns."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ...algorithms.cur.approximation import Projection
from ...algorithms.cur.folds import FoldData
from ...algorithms.cur.mixture import MAX_COMPONENTS, MODELS
from ...algorithms.cur.regression import HeldOut
from ...algorithms.cur.selection import Selection
from ...algorithms.cur.sensors import Sensors
from ...labels import Axis
from ...matrix import Array
from .folds import held_out_variables
from .problem import CurProblem

# The monthly means are worth reporting where they leave less than this share of the squared error.
_SEASONAL = 0.8


class Checks(NamedTuple):
    """What the held-out rows showed. `seasonal` is the share of the squared error that monthly means leave."""

    data: FoldData
    errors: HeldOut
    seasonal: float | None


def cur_result(
    problem: CurProblem,
    sensors: Sensors,
    rows: Selection,
    projection: Projection,
    checks: Checks | None,
    shares: Array,
    svd_error: float,
) -> xr.Dataset:
    layout, weights, target = problem.layout, problem.prepared.row_weights, problem.target
    picks, columns, features = sensors.selection, sensors.columns, layout.features
    linking, loadings = projection.linking_matrix(rows.order), _all_loadings(problem, projection)
    variables = {
        **_selection_variables("column", picks, columns, features),
        **_selection_variables("row", rows, rows.order, layout.observations),
        # With the rows' weights folded in, C U R takes the observations as they are.
        "U": (
            ("selected_column", "selected_row"),
            linking if weights is None else linking * np.sqrt(weights[rows.order]),
        ),
        "relative_error": np.sqrt(projection.residual / problem.matrix.squared_norm()),
        "absolute_error": np.sqrt(projection.residual),
        "svd_error": svd_error,
        "explained_variance_ratio": ("component", shares),
        "basis_weights": (("selected_column", "basis"), projection.whitening),
        "basis_loadings": features.wrap(projection.loadings, "basis"),
        "ridge": 0.0 if checks is None else checks.errors.ridge,
        "selection_ridge": sensors.selection_ridge,
        **_given_by_feature(problem, sensors),
    }
    coords = {
        "k": problem.k,
        "n_columns": len(picks.order),
        "n_rows": len(rows.order),
        "component": np.arange(1, problem.k + 1),
        "basis": np.arange(1, projection.columns.rank + 1),
        "selected_column": _pick_labels(features, columns),
        "selected_row": _pick_labels(layout.observations, rows.order),
    }
    attrs, everywhere = dict[str, Any](), replace(features, kept=None)
    if problem.sites is not None:
        order = np.zeros(problem.shape[1], np.int64)
        order[columns] = np.repeat(
            np.arange(1, len(picks.order) + 1), np.diff(sensors.rule.ends(picks.order))
        )
        variables |= {"column_place": variables["column_order"], "column_order": features.wrap(order)}
    if target is not None and target.labels is None:
        variables["is_target"] = everywhere.wrap(
            np.isin(np.arange(features.size), target.positions).astype(np.int8)
        )
    elif target is not None:
        variables |= _other_target(problem, loadings)
        coords["target"], attrs = target.labels, dict(target.attrs or {})
    if checks is not None:
        curve, deviations = held_out_variables(
            problem, checks.data, checks.errors, sensors, projection, loadings
        )
        is_other = len(deviations) > features.size
        spread = (
            xr.Variable("target", deviations[features.size :]) if is_other else everywhere.wrap(deviations)
        )
        # Saved results without this mark hold it on the standardised scale.
        spread.attrs["scale"] = "data"
        variables |= {**curve, "prediction_sd": spread}
        if checks.seasonal is not None and checks.seasonal < _SEASONAL:
            variables["seasonal_error"] = curve["cv_error"][1][0] * np.sqrt(checks.seasonal)
        coords["n_selected"] = np.arange(len(picks.order) + 1)
        attrs |= checks.data.splits.record
    if picks.mixture is not None:
        coords |= {"mixture_size": np.arange(1, MAX_COMPONENTS + 1), "mixture_model": list(MODELS)}
    return problem.result("cur", variables, coords, **attrs)


def _all_loadings(problem: CurProblem, projection: Projection) -> Array:
    """Qcᵀ times the data's columns, and then those of a target that is another object."""
    joined, (_, p), span = problem.joined, problem.shape, projection.columns
    if joined.shape[1] == p:
        return projection.loadings
    others = np.arange(p, joined.shape[1])
    if joined.known.gram is not None and span.left_is_implicit:
        products = joined.known.gram[projection.positions][:, others]
        return np.hstack([projection.loadings, projection.whitening.T @ products])
    return np.hstack([projection.loadings, (joined.select(columns=others).T @ span.left).T])


def _other_target(problem: CurProblem, loadings: Array) -> dict[str, Any]:
    whole, others = problem.whole, slice(problem.layout.features.size, None)
    variables = {
        "target_loadings": (
            ("basis", "target"),
            whole.layout.features.wrap(loadings, "basis").values[:, others],
        ),
        "target_center": ("target", whole.center[others]),
        "target_scale": ("target", whole.scale[others]),
    }
    if whole.adjustment is not None:
        variables["target_adjust_coef"] = ("covariate", "target"), whole.adjustment.slopes[:, others]
    return variables


def _given_by_feature(problem: CurProblem, sensors: Sensors) -> dict[str, Any]:
    given, features, cost = problem.by_feature, problem.layout.features, problem.constraints.cost
    everywhere = replace(features, kept=None)
    variables: dict[str, Any] = {}
    if given.noise is not None:
        variables["noise"] = everywhere.wrap(given.noise)
    if given.cost is not None and cost is not None:
        variables |= {"cost": everywhere.wrap(given.cost), "total_cost": cost[sensors.selection.order].sum()}
    if given.groups is not None:
        labels = np.array([*map(str, given.group_labels), ""])
        variables["selected_column_group"] = (
            "selected_column",
            labels[given.groups[features.positions[sensors.columns]]],
        )
    return variables


def _pick_labels(axis: Axis, order: Array) -> Array:
    """The labels of a selection; where one label takes several coordinates, the picks' numbers."""
    keys = axis.flat_keys(axis.positions[order])
    return keys.popitem()[1] if len(keys) == 1 else np.arange(1, len(order) + 1)


def _selection_variables(name: str, selection: Selection, lines: Array, axis: Axis) -> dict[str, Any]:
    """`lines` are the selected columns or rows."""
    order = np.zeros(len(selection.leverage), dtype=np.int64)
    order[lines] = np.arange(1, len(lines) + 1)
    variables: dict[str, Any] = {
        f"{name}_leverage": axis.wrap(selection.leverage),
        f"{name}_order": axis.wrap(order),
        f"selected_{name}_order": (f"selected_{name}", order[lines]),
    }
    if (mixture := selection.mixture) is not None and selection.cutoffs is not None:
        padding = np.full(MAX_COMPONENTS - len(mixture.weights), np.nan)
        parameters = {"weight": mixture.weights, "mean": mixture.means, "sd": mixture.deviations}
        variables |= {
            f"{name}_bic": (("mixture_size", "mixture_model"), mixture.bic),
            f"{name}_mixture_model": mixture.model,
            f"{name}_mixture_size": len(mixture.weights),
            **{
                f"{name}_mixture_{key}": ("mixture_component", np.append(values, padding))
                for key, values in parameters.items()
            },
            f"{name}_cutoff": selection.cutoffs[0],
        }
    return variables
