"""The summary of an `fsa` or `cv_fsa` result."""

from __future__ import annotations

import numpy as np
import pandas as pd
import xarray as xr

from ...algorithms.fsa.families import FAMILIES
from ...labels import Fitted, listing
from ...labels.reading.dummy_coding import SOURCE
from ...labels.recording.grid import grid_of
from ..summary import Summary
from .effects import effects
from .models import Models
from .selection import selected

_NAMED = 8


def summary(fit: xr.Dataset) -> Summary:
    """The model, how much of the deviance each size explains, and the best features."""
    family, is_cv, sizes = fit["family"].item(), "k_min" in fit.variables, np.atleast_1d(fit["k"])
    shown = fit if not is_cv or int(fit["k_min"]) in sizes else fit.drop_vars("k_min")
    facts, best = _study(fit), _by_group(shown)
    ridge = fit["s_min" if "s" in fit.dims else "s"]
    if not ridge.ndim:
        facts["ridge s"] = f"{float(ridge):.4g}"
    facts["null deviance"] = f"{(null := fit['null_deviance'].values.flat[0]):.6g}"
    if is_cv:
        facts["validation"] = f"{fit['measure'].item()} over {int(fit['nfolds'])} folds"
        if "cv_null" in fit.variables:
            facts["validation"] += f"; with no feature it is {fit['cv_null'].values.flat[0]:.4g}"
        facts["best k"] = (
            f"{int(fit['k_min'])}; the smallest within one standard error is {int(fit['k_1se'])}"
        )
    explained = 1 - np.atleast_1d(fit["deviance"].values) / (null or np.nan)
    if "k" in fit.dims:
        facts["selected"] = listing(best.index, most=_NAMED) or "nothing"
        table = pd.DataFrame({"deviance": fit["deviance"].values, "explained": explained}, fit.indexes["k"])
        table = table.assign(
            **{name: fit[name].values for name in ("s",) * ridge.ndim + ("cv_mean", "cv_sd") * is_cv}
        )
    else:
        facts["k"] = str(int(fit["k"]))
        facts["deviance"], table = f"{float(fit['deviance']):.6g}, which explains {explained[0]:.1%}", best
    if "pair_number" in fit.variables:
        surfaces = [own.dims for own in effects(shown).values() if own.ndim - ("response" in own.dims) == 2]
        facts["pairs"] = listing(f"{first} × {second}" for first, second, *_ in surfaces) or "none"
    for name in FAMILIES[family].parameter[:1]:
        model = Models(shown, None).fit
        values = np.atleast_1d(model[name].isel(k=int(sizes.argmax()), missing_dims="ignore"))
        facts[name] = ", ".join(f"{value:.4g}" for value in values)
    loss = f", {fit['loss'].item()} loss" if FAMILIES[family].losses else ""
    return Summary(f"{'Cross-validated ' * is_cv}FSA ({family}{loss})", facts, table, _notes(fit))


def _study(fit: xr.Dataset) -> dict[str, str]:
    fitted, kind = Fitted(fit), FAMILIES[fit["family"].item()]
    predicted = fit["fitted"].isel(k=0, response=0, classes=0, missing_dims="ignore").notnull()
    rows, present = int((predicted & (fit.get("idle", 0) == 0)).sum()), ~np.isnan(fitted.center)
    features = f"{np.count_nonzero(present):,} features"
    if fitted.layout.coding:
        count = len(pd.unique(fitted.features.flat_coord(SOURCE)[present]))
        features = f"{count:,} features, coded as {np.count_nonzero(present):,} columns"
    facts = {"data": f"{rows:,} observations × {features}"}
    if "holdout" in fit.variables:
        facts["holdout"] = f"{int(fit['holdout'].sum()):,} observations, for estimates, score and calibration"
    if "classes" in fit.variables:
        labels = fit["classes"].values.tolist()
        facts["classes"] = (
            "{1!r} against {0!r}".format(*labels) if len(labels) == 2 else listing(labels, most=_NAMED)
        )
    if (grid := grid_of(fit, "response")) is not None:
        facts["responses"] = grid.describe()
    elif "response" in fit.dims:
        facts["classes" if kind.couples_responses else "responses"] = listing(fit["response"].values.tolist())
    if "covariate" in fit.dims:
        facts["adjusted for"] = listing(fit["covariate"].values.tolist())
    return facts


def _by_group(fit: xr.Dataset) -> pd.DataFrame:
    """`selected`, with one row for each category or group. One of several columns has no single coefficient."""
    table = selected(fit)
    if "group" not in table:
        return table
    models = Models(fit, None)
    counts = np.bincount(models.groups)[models.groups]
    names = np.fromiter(
        (
            group if count > 1 else own
            for group, own, count in zip(models.group_names(), table.index, counts, strict=True)
        ),
        object,
    )
    table = (
        table.drop(columns="group").set_axis(pd.Index(names, name=table.index.name)).assign(columns=counts)
    )
    table.loc[counts > 1, table.columns.str.startswith(("coef", "gap_coef"))] = np.nan
    return table[~pd.Index(models.groups).duplicated()]


def _notes(fit: xr.Dataset) -> list[str]:
    notes, sizes = [], np.atleast_1d(fit["k"])
    # Older results show this only by choosing the size 0.
    if "k_min" in fit.variables and not fit.get("beats_null", fit["k_1se"]).all():
        notes.append("No size predicts held-out rows clearly better than the model with no feature.")
    if (separated := sizes[np.atleast_1d(fit["separated"].values)]).size:
        notes.append(
            f"At k = {listing(separated, most=20)} the features separate the outcomes, so no optimum exists. "
            "A weak ridge keeps those coefficients finite; set s to choose it yourself."
        )
    if (stalled := sizes[~np.atleast_1d(fit["converged"].values)]).size:
        notes.append(f"The exact solve did not converge at k = {listing(stalled, most=20)}.")
    return notes
