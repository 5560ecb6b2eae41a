"""The table of estimates: the selected model, fitted anew on rows that did not choose it."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...algorithms.inference import estimates as inference
from ...algorithms.inference.regression import Optimum, Regression
from ...arguments import check_flag, check_number
from ...labels import listing
from ...matrix import Array
from ...runtime import check_fits, running, warn
from .design import Design
from .independence import refuse_choosing_rows
from .new_rows import NewRows, one_size

_MOST_COEFFICIENTS = 2000


def estimates(
    fit: xr.Dataset,
    data: Any = None,
    level: float = 0.95,
    *,
    k: Any = None,
    standardize: bool = False,
    y: Any = None,
    weights: Any = None,
    offset: Any = None,
    adjust: Any = None,
    event: Any = None,
    strata: Any = None,
    start: Any = None,
    groups: Any = None,
    time: Any = None,
) -> pd.DataFrame:
    """The coefficients of the selected features and the covariates, with robust errors, intervals and p-values.

    The model is fitted anew, with no ridge, to rows that did not choose it. An interval is for a coefficient of this
    model, beside these other terms, in the population that those rows come from.

    Parameters
    ----------
    data : Dataset, DataArray, table or array, optional
        The default is the fit's `holdout`. Rows that chose the features are refused. A model that was fixed in
        advance, with k as the number of its features, can take the rows that it was fitted to.
    level : float
        The coverage of the intervals.
    k : int, "min" or "1se", optional
        The size, if the result has several. After cross-validation the default is the best one.
    standardize : bool
        Give the effect of one standard deviation, in these rows, of each term that has more than two values.
        The table's ``attrs["per_unit"]`` lists the others.
    y, weights, offset, adjust, event, strata, start, groups, time
        As in `fsa`. Any that the fit was given by name is looked up in `data`. For `weights`, `groups` and `time`,
        False says that these rows have none.

    Returns
    -------
    DataFrame
        `coef`, `se`, the limits `lower` and `upper`, `p`, and the degrees of freedom `df`; the odds, hazard or rate
        ratio with its limits; `joint_p` for a category, group or curve, or for a feature over all the responses; and
        `proportional_hazards_p`. What the rows do not determine is NaN.
    """
    level, standardize = check_number("level", level, "(0, 1)"), check_flag("standardize", standardize)
    given = {"y": y, "weights": weights, "offset": offset, "adjust": adjust, "event": event}
    given |= {"strata": strata, "start": start, "groups": groups, "time": time}
    with running("estimates"):
        one_size(new := NewRows(fit, data, k, given, weighted=True), "estimates")
        if not new.family.is_likelihood:
            raise ValueError(
                "This loss is no likelihood, so it has no standard errors. Fit with the logistic loss."
            )
        design = Design.of(new)
        if not new.is_holdout:
            refuse_choosing_rows(
                new, design, is_size_chosen="k_min" in fit.variables and (k is None or isinstance(k, str))
            )
        _check_size(new, len(design.columns))
        family, labels, offset = new.refittable()
        model, scale = Regression.of(family, design.columns, offset, bool(fit.attrs.get("intercept", 1)))
        if standardize:
            scale = scale / np.where(design.are_levels, 1, design.columns.std(axis=1, ddof=1))
        responses = labels[family.couples_responses :] if labels is not None and family.responses else None
        table = _table(new, design, model, scale, responses, level)
    table.attrs = {"level": level, "n_observations": len(new.rows)}
    if standardize:
        table.attrs["per_unit"] = design.names[design.shown & design.are_levels].tolist()
    if labels is not None and family.couples_responses:
        table.attrs["reference"] = labels[:1].tolist()[0]
    return table


def _check_size(new: NewRows, terms: int) -> None:
    rows, width = len(new.rows), int(np.prod(new.family.responses))
    if terms + 1 >= rows:
        raise ValueError(
            f"{rows:,} rows cannot give errors for {terms:,} coefficients. Pass a smaller k, or more rows."
        )
    if (size := terms * width) > _MOST_COEFFICIENTS:
        raise ValueError(
            f"The model has {size:,} coefficients, and the limit for estimates is {_MOST_COEFFICIENTS:,}."
        )
    check_fits(32 * size * rows, f"The errors of {size:,} coefficients on {rows:,} rows", "Pass fewer rows")
    if new.has_one_class:
        raise ValueError(
            "These rows are all of one class, so they tell nothing of what sets the classes apart."
        )


def _table(
    new: NewRows, design: Design, model: Regression, scale: Array, responses: Array | None, level: float
) -> pd.DataFrame:
    shown, width = design.shown, len(model.blocks)
    # For each column, the positions of its parameters.
    places = np.arange(model.size).reshape(width, -1).T[: len(design.columns)]
    wanted, names = places[shown].ravel(), design.names[shown]
    index = (
        names
        if responses is None
        else pd.MultiIndex.from_product([names, responses], names=["term", "response"])
    )
    if not len(wanted):
        return _with_ratios(
            pd.DataFrame(columns=inference.Estimates._fields, index=index, dtype=float), model
        )
    optimum = model.maximise()
    table = pd.DataFrame(inference.estimates(model, optimum, wanted, new.sampling, level)._asdict(), index)
    table[["coef", "se", "lower", "upper"]] /= scale[shown].repeat(width)[:, None]
    is_curve = design.are_curves[shown].repeat(width)
    _warn_of_gaps(names.repeat(width)[~is_curve], table["se"][~is_curve], optimum, wanted[~is_curve])

    terms = design.terms == np.arange(design.terms.max() + 1)[:, None]
    owners, joint = design.terms[shown].repeat(width), np.full(len(terms), np.nan)
    for number, members in enumerate(terms):
        if places[members].size > 1 or design.are_curves[members].any():
            tested = np.isin(np.arange(model.size), places[members])
            joint[number] = inference.joint_test(model, tested, new.sampling)
    table[is_curve] = np.nan
    table["p"] = np.where(is_curve, joint[owners], table["p"])
    table = _with_ratios(table, model)
    if width > 1 or len(terms) < len(design.columns) or is_curve.any():
        table = table.assign(group=design.term_names[owners], joint_p=joint[owners])
    tests = inference.assumption_tests(model, optimum, terms, new.sampling)
    return table.assign(**{f"{name}_p": values[owners] for name, values in tests.items()})


def _with_ratios(table: pd.DataFrame, model: Regression) -> pd.DataFrame:
    if (name := model.family.ratio) is None:
        return table
    with np.errstate(over="ignore"):
        sources = {name: "coef", f"{name}_lower": "lower", f"{name}_upper": "upper"}
        return table.assign(**{own: np.exp(table[source]) for own, source in sources.items()})


def _warn_of_gaps(names: pd.Index, errors: pd.Series, optimum: Optimum, places: Array) -> None:
    unknown, unbounded = optimum.unknown[places], optimum.unbounded[places]
    causes = {
        "are constant in these rows, or follow from other terms": unknown,
        "separate the outcomes, so that no finite estimate exists": unbounded & ~unknown,
        "rest on a single row, group or stretch of time": errors.isna().to_numpy() & ~unknown & ~unbounded,
    }
    if found := [f"{listing(names[mask].unique())} {cause}" for cause, mask in causes.items() if mask.any()]:
        warn(
            f"Some terms have no interval: {'; '.join(found)}. More rows, a smaller k or merged levels would help."
        )
