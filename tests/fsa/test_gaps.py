"""Gaps that carry information: `missing="indicator"`, in the features and in `adjust`."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from numpy.testing import assert_allclose

import xdecomp
from tests.storage import MAIN_STORAGES, round_trip, stored


def study(rows, seed):
    """Feature 0 acts by its value and by its gaps, 3 by its gaps alone, and 5 by its value."""
    rng = np.random.default_rng(seed)
    values, gaps = rng.normal(size=(rows, 8)), rng.random((rows, 8)) < [0.3, 0.2, 0, 0.4, 0, 0, 0, 0]
    y = (
        np.where(gaps[:, 0], 4, 2 * values[:, 0])
        - 3 * gaps[:, 3]
        + values[:, 5]
        + 0.3 * rng.normal(size=rows)
    )
    return np.where(gaps, np.nan, values), y


(X, Y), (NEW, NEW_Y) = study(200, 0), study(50, 1)


def design(values):
    return np.column_stack(
        [np.ones(len(values)), np.nan_to_num(values[:, [0, 3, 5]]), np.isnan(values[:, [0, 3]])]
    )


@pytest.mark.parametrize("storage", [*MAIN_STORAGES, "csc", "dask_columns"])
def test_a_gap_has_its_own_effect_and_counts_with_its_feature(tmp_path, storage, streamed):
    fit = round_trip(xdecomp.fsa(stored(X, storage), Y, k=3, s=0, missing="indicator"), tmp_path, "nc")
    expected = sm.OLS(Y, design(X)).fit()
    assert np.flatnonzero(fit.support).tolist() == [0, 3, 5]
    assert_allclose(fit.coef[[0, 3, 5]], expected.params[1:4])
    assert_allclose(fit.fitted, expected.fittedvalues)
    assert_allclose(fit.decomp.predict(stored(NEW, storage)), expected.predict(design(NEW)))
    parts = design(X) * expected.params
    spreads = [(parts[:, 1] + parts[:, 4]).std(), (parts[:, 2] + parts[:, 5]).std(), parts[:, 3].std()]
    assert_allclose(fit.decomp.selected()["importance"][[0, 3, 5]], spreads, rtol=0.01)


def test_weights_classes_and_a_gap_that_the_fit_never_saw():
    weights, y = np.arange(200) % 3, np.random.default_rng(2).logistic(Y / 2) > 0
    fit = xdecomp.fsa(X, y, "binomial", k=3, s=0, weights=weights, include=[0, 3, 5], missing="indicator")
    expected = sm.GLM(y * 1.0, design(X), sm.families.Binomial(), freq_weights=weights).fit()
    assert_allclose(fit.fitted, expected.predict(design(X)), atol=1e-5)
    gappy, filled = NEW.copy(), NEW.copy()
    gappy[:, 5], filled[:, 5] = np.nan, np.average(X[:, 5], weights=weights)
    assert_allclose(fit.decomp.predict(gappy), fit.decomp.predict(filled))


def test_folds_and_resamples_find_a_feature_that_acts_by_its_gaps_alone():
    values = X.copy()
    values[:, 3] = values[:, 3] * 0 + 1
    fit = xdecomp.cv_fsa(values, Y, nfolds=3, missing="indicator")
    assert sorted(fit.decomp.selected(k="1se").index) == [0, 3, 5]
    assert fit.decomp.score(NEW, NEW_Y)["deviance"] < 0.15
    stable = xdecomp.stability(values, "fsa", y=Y, k=3, n_resamples=4, missing="indicator")
    assert np.flatnonzero(stable.frequency == 1).tolist() == [0, 3, 5]


def test_a_grid_keeps_its_shape_and_its_mask():
    grid = xr.DataArray(np.where(np.arange(8) == 7, np.nan, X).reshape(-1, 2, 4), dims=("row", "lat", "lon"))
    fit = xdecomp.fsa(grid, Y, k=3, missing="indicator")
    assert fit.gap_coef.dims == fit.coef.dims == ("lat", "lon")
    assert np.flatnonzero(fit.coef.isnull()).tolist() == [7]
    assert_allclose(fit.decomp.predict(grid), fit.fitted)


def test_a_gap_in_a_category_is_a_level_of_its_own():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"pool": rng.choice(["a", "b", "c", None], 90), "flag": rng.choice(["yes", None], 90)}
    )
    y = table["pool"].map({"a": 0, "b": 1, "c": 2}).fillna(7) + table["flag"].isna()
    fit = xdecomp.fsa(table.assign(x=rng.normal(size=90)), y.to_numpy(), k=2, s=0, missing="indicator")
    assert_allclose(fit.decomp.predict(table), y, atol=1e-6)
    with pytest.raises(ValueError, match="missing='indicator'"):
        xdecomp.fsa(table, y.to_numpy(), k=1)


def test_adjust_may_have_gaps(tmp_path):
    train, test = (pd.DataFrame(values, columns=list("abcdefgh")) for values in (X, NEW))
    for table in (train, test):
        # It has the same gaps as another covariate, which one indicator serves.
        table["twin"] = table["d"] * 0 + table["g"] ** 2
    shared = {"k": 1, "s": 0, "adjust": ["a", "d", "twin"], "variables": ["e", "f"]}
    fit = round_trip(xdecomp.fsa(train, Y, missing="indicator", **shared), tmp_path, "nc")
    wide, new = (np.column_stack([design(t.values), t["twin"].fillna(0)]) for t in (train, test))
    assert_allclose(fit.decomp.predict(test), sm.OLS(Y, wide).fit().predict(new))
    filled = xdecomp.fsa(train.fillna(train.mean()), Y, **shared).decomp.predict(test.fillna(train.mean()))
    assert_allclose(xdecomp.fsa(train, Y, missing="mean", **shared).decomp.predict(test), filled)
    with pytest.raises(ValueError, match="'a', 'd', 'twin' in adjust has"):
        xdecomp.fsa(train, Y, **shared)


def test_a_fold_fills_the_gaps_of_adjust_from_its_own_rows():
    folds, rng = np.arange(200) % 2, np.random.default_rng(0)
    age = rng.normal(size=200) + 10 * folds
    y, gappy, errors = 3 * age + X[:, 5], np.where(np.arange(200) < 50, np.nan, age), []
    for train in (folds == 0, folds == 1):
        columns = sm.add_constant(
            np.column_stack([np.nan_to_num(gappy, nan=np.nanmean(gappy[train])), X[:, 5]])
        )
        errors.append((sm.OLS(y[train], columns[train]).fit().predict(columns) - y)[~train] ** 2)
    fit = xdecomp.cv_fsa(X[:, [5]], y, k=[1], s=0, adjust=gappy, foldid=folds, missing="mean")
    assert_allclose(fit.cv_mean, np.mean(errors))


@pytest.mark.parametrize("additive", [False, True])
def test_effects_and_held_out_rows_include_the_gaps(additive):
    zone = np.random.default_rng(3).choice(["a", "b", "c", None], 200)
    table = pd.DataFrame(X[:, [0, 3, 5]], columns=list("uvw")).assign(zone=zone)
    y = Y + X[:, 5] ** 2 + 2 * pd.isna(zone) + (zone == "b")
    fit = xdecomp.fsa(table, y, k=4, additive=additive, holdout=0.25, missing="indicator")
    assert_allclose(fit.decomp.predict(table), fit.fitted)
    held = fit.holdout.values
    assert_allclose(fit.decomp.score()["deviance"], np.mean((fit.fitted.values - y)[held] ** 2))
    effects = fit.decomp.effects(None if additive else table)
    rows = pd.DataFrame({"u": [np.nan, effects["u"]["u"].values[3]], "v": 0.0, "w": 0.0, "zone": "a"})
    gap, value = fit.decomp.predict(rows).values
    assert_allclose(effects["u"].missing_effect - effects["u"][3], gap - value)
    gap, value = fit.decomp.predict(rows.assign(u=0.0, zone=[None, "b"])).values
    assert_allclose(effects["zone"].sel(zone="(missing)") - effects["zone"].sel(zone="b"), gap - value)
    assert_allclose(effects["zone"] @ effects["zone"].share, 0, atol=1e-9)
    assert {"u missing", "v missing", "zone missing"} <= set(fit.decomp.estimates().index)
