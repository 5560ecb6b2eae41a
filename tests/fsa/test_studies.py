"""Covariates, groups, signs, proportions and survival, against statsmodels, SciPy and planted truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize, nnls
from scipy.special import logsumexp

import xdecomp
from tests.data import read_table
from tests.fsa.cases import (
    FAMILIES,
    PLANTED,
    assert_same_fit,
    on_rows,
    plain_cv_fsa,
    plain_fsa,
    planted,
    support,
)
from tests.storage import MAIN_STORAGES, round_trip, stored
from xdecomp.algorithms.fsa.families.concordance import concordance
from xdecomp.sklearn import FSARegressor


def batch_study(seed, n=200, p=1000):
    """A batch that shifts a fifth of the features and the outcome, and five true features."""
    rng = np.random.default_rng(seed)
    X, batch = rng.standard_normal((n, p)), np.arange(n) % 2
    y = X[:, -5:].sum(axis=1) * 0.35 + 2 * batch + rng.standard_normal(n)
    X[:, : p // 5] += 1.5 * batch[:, None]
    return X, y, batch


@pytest.mark.parametrize("family", FAMILIES)
def test_covariates_are_columns_of_the_full_model(family, tmp_path):
    X, target = planted(family, p=8)
    rng = np.random.default_rng(1)
    table = pd.DataFrame(X).add_prefix("x").assign(age=50 + 9 * X[:, 1] + rng.normal(size=300))
    table["site"] = np.array(list("abc"))[rng.integers(3, size=300)]
    coded = pd.get_dummies(table, drop_first=True, dtype=float)
    fit, expected = (
        xdecomp.fsa(table, **target, k=8, adjust=["age", "site"]),
        plain_fsa(coded, **target, k=11),
    )
    assert fit.covariate.values.tolist() == ["age", "site=b", "site=c"]
    np.testing.assert_allclose(np.concatenate([fit.coef, fit.adjust_coef]), expected.coef, atol=1e-6)
    np.testing.assert_allclose(fit.null_deviance, plain_fsa(coded.iloc[:, 8:], **target, k=3).deviance)
    predicted = round_trip(fit, tmp_path, "nc").decomp.predict(table.iloc[:, ::-1], type="response")
    np.testing.assert_allclose(predicted, expected.fitted, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("storage", MAIN_STORAGES)
def test_adjusting_equals_regressing_the_batch_out_first(storage):
    X, y, batch = batch_study(0)
    design = sm.add_constant(batch * 1.0)
    residuals = [values - design @ np.linalg.lstsq(design, values)[0] for values in (X, y)]
    # Both know of the degree of freedom that the batch takes, on which a close swap can turn.
    fit, expected = (plain_fsa(*data, k=5, adjust=batch) for data in ((stored(X, storage), y), residuals))
    np.testing.assert_allclose(fit.coef, expected.coef, atol=1e-9)
    chosen = support(fit)
    np.testing.assert_allclose(fit.coef[chosen], np.linalg.lstsq(residuals[0][:, chosen], residuals[1])[0])


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
@pytest.mark.parametrize("how", ["adjust", "include"])
def test_no_feature_stands_in_for_a_batch(family, how):
    proxies = 0
    for seed in range(5):
        X, y, batch = batch_study(seed, n=1000)
        target = {"gaussian": {"y": y}, "binomial": {"y": y > 1}, "cox": {"y": np.exp(-y), "event": y == y}}[
            family
        ]
        options = {"k": 5, "adjust": batch} if how == "adjust" else {"k": 6, "include": [1000]}
        data = X if how == "adjust" else np.column_stack([X, batch])
        proxies += int(xdecomp.fsa(data, family=family, **target, **options).support[:200].sum())
    assert proxies == 0


def test_included_features_and_covariates_are_never_penalised():
    X, target = planted("gaussian")
    expected = sm.OLS(target["y"], sm.add_constant(X[:, [1, 4]])).fit().params
    fit = xdecomp.fsa(np.delete(X, 4, axis=1), **target, k=3, s=1e9, include=[1], adjust=X[:, 4])
    np.testing.assert_allclose([fit.intercept, fit.coef[1], fit.adjust_coef[0]], expected, atol=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_model_with_no_feature(family):
    X, target = planted(family)
    path = xdecomp.fsa(X, **target, k=[3, 0])
    fit = xdecomp.fsa(X, **target, k=0)
    for null in (fit, path.sel(k=0)):
        assert not null.support.any()
        assert float(null.deviance) == pytest.approx(float(path.null_deviance))
        np.testing.assert_allclose(null.decomp.predict(X, type="response"), null.fitted)
        assert null.decomp.selected().empty
        assert null.decomp.transform(X).shape == (300, 0)
        assert "FSA" in null.decomp.summary()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("storage", ["numpy", "dask_scipy"])
def test_groups_enter_whole_and_count_once(family, storage):
    X, target = planted(family, n=400, p=200)
    groups = np.repeat(np.arange(60), [3, 2, 5, *[2, 4, 4] * 19])
    path = plain_fsa(stored(X, storage), **target, k=[6, 3], feature_groups=groups)
    assert support(path.sel(k=3)) == list(range(10))
    assert len(set(groups[path.support.sel(k=6)])) == 6
    assert_same_fit(path.sel(k=3).isel(variable=slice(10)), plain_fsa(X[:, :10], **target, k=10), 1e-6)
    assert path.decomp.selected(k=3).group.nunique() == 3
    np.testing.assert_allclose(path.decomp.predict(X, k=3, type="response"), path.fitted.sel(k=3))


def test_groups_by_coordinate_with_features_of_no_group_and_an_included_one():
    X, target = planted("gaussian")
    pathway = np.array(["a"] * 5 + [None] * 30 + ["b"] * 5, object)
    data = xr.DataArray(X, {"pathway": ("gene", pathway)}, ("cell", "gene"))
    fit = data.decomp.fsa(**target, k=3, feature_groups="pathway", include=[39])
    assert support(fit) == [0, 1, 2, 3, 4, 6, 35, 36, 37, 38, 39]
    assert data.decomp.cv_fsa(**target, feature_groups="pathway", nfolds=4).k_1se == 2


@given(st.integers(0, 10**6), st.booleans())
def test_non_negative_least_squares_agrees_with_scipy(seed, intercept):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((40, 8)) + rng.standard_normal((40, 1)) + 1
    y = X @ rng.standard_normal(8) + rng.standard_normal(40)
    expected = nnls(X - X.mean(axis=0) * intercept, y - y.mean() * intercept)[0]
    np.testing.assert_allclose(xdecomp.fsa(X, y, k=8, sign=1, intercept=intercept).coef, expected, atol=1e-8)


def test_a_logistic_model_with_mixed_signs_agrees_with_a_general_optimiser():
    X, target = planted("binomial", p=8)
    signs, model = np.array([1, -1, 0, 1, 1, -1, 0, -1]), sm.Logit(target["y"], sm.add_constant(X))
    bounds = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in (0, *signs)]
    best = minimize(
        lambda b: (-model.loglike(b), -model.score(b)), np.zeros(9), jac=True, bounds=bounds, tol=1e-14
    )
    np.testing.assert_allclose(xdecomp.fsa(X, **target, k=8, sign=signs).coef, best.x[1:], atol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "cox"])
@pytest.mark.parametrize("n", [300, 6000])
def test_signs_steer_the_selection(family, n):
    X, target = planted(family, n=n, p=200)
    assert support(xdecomp.fsa(X, **target, k=2, sign=1)) == [1, 6]
    assert support(xdecomp.fsa(X, **target, k=1, sign=-1)) == [4]
    assert support(xdecomp.fsa(X, **target, k=2, sign={1: -1})) == [4, 6]
    assert xdecomp.fsa(X, **target, k=[12, 3], sign=1, include=[4]).coef.min() == 0


def test_proportions_agree_with_statsmodels_and_with_one_row_for_each_trial():
    X, _ = planted("gaussian")
    rng = np.random.default_rng(1)
    trials = rng.integers(1, 30, 300)
    successes = rng.binomial(trials, 1 / (1 + np.exp(-X[:, PLANTED] @ [1, -1, 0.5])))
    fit = plain_fsa(X, successes / trials, "binomial", k=3, weights=trials)
    outcomes, design = np.column_stack([successes, trials - successes]), sm.add_constant(X[:, PLANTED])
    expected = sm.GLM(outcomes, design, sm.families.Binomial()).fit(tol=1e-13)
    np.testing.assert_allclose(fit.coef[PLANTED], expected.params[1:], rtol=1e-7)
    assert float(fit.deviance) == pytest.approx(expected.deviance)
    assert xdecomp.cv_fsa(X, successes / trials, "binomial", weights=trials, nfolds=4).k_1se == 3
    with pytest.raises(ValueError, match="not proportions"):
        fit.decomp.predict(X, type="class")


def follow_up(seed, n, n_strata):
    rng = np.random.default_rng(seed)
    X, strata = rng.standard_normal((n, 3)), rng.integers(n_strata, size=n)
    start = rng.integers(10, size=n) * (rng.random(n) < 0.5) - 0.5
    stop = np.ceil(start + 10 * rng.exponential(np.exp(-X @ [1, -0.5, 0] + strata % 3))) + 1
    return X, {"y": stop, "family": "cox", "event": rng.random(n) < 0.7, "strata": strata, "start": start}


@pytest.mark.parametrize("used", [["strata"], ["start"], ["strata", "start"]])
@pytest.mark.parametrize("n_strata", [3, 100])
def test_strata_and_entry_times_agree_with_statsmodels(used, n_strata):
    X, target = follow_up(0, 400, n_strata)
    target = {name: value for name, value in target.items() if name in ("y", "family", "event", *used)}
    entry = target["start"] + 1 if "start" in used else None
    expected = sm.PHReg(target["y"] + 1, X, target["event"], entry, target.get("strata")).fit()
    fit = xdecomp.fsa(X, **target, k=3)
    np.testing.assert_allclose(fit.coef, expected.params, rtol=1e-6)
    assert float(fit.deviance) == pytest.approx(-2 * expected.llf)


@given(st.integers(0, 10**6), st.integers(1, 4), st.sampled_from([1, 300]))
def test_risk_sets_and_pairs_follow_their_definitions(seed, n_strata, spread):
    X, target = follow_up(seed, 60, n_strata)
    (time, event, strata, start), fit = (
        (target[n] for n in ("y", "event", "strata", "start")),
        plain_fsa(X, **target, k=3),
    )
    time, start = np.round(time / 3) + 1, np.floor(start / 3)
    at_risk = (strata == strata[:, None]) & (start < time[:, None]) & (time[:, None] <= time)
    link = spread * X @ fit.coef.values
    deviance = 2 * (logsumexp(np.where(at_risk, link, -np.inf), axis=1) - link)[event].sum()
    scores = fit.decomp.score(spread * X, time, event=event, strata=strata, start=start)
    null = 2 * np.log(at_risk.sum(axis=1))[event].sum()
    assert scores.deviance - scores.null_deviance == pytest.approx((deviance - null) / 60)
    pairs = at_risk & event[:, None] & ((time[:, None] < time) | ~event)
    assert pytest.approx((pairs & (link[:, None] > link)).sum() / pairs.sum()) == scores.C
    assert concordance(time, event, 0 * link, np.ones(60), start, strata) == pytest.approx(0.5)


def test_cutting_the_follow_up_in_two_changes_nothing():
    X, target = planted("cox", p=8)
    middle, rows = target["y"] / 2, np.tile(np.arange(300), 2)
    cut = {"y": np.append(middle, target["y"]), "start": np.append(0 * middle, middle)}
    event = np.append(np.zeros(300), target["event"])
    assert_same_fit(
        xdecomp.fsa(X[rows], **cut, family="cox", event=event, k=8), xdecomp.fsa(X, **target, k=8)
    )


@pytest.mark.parametrize("kind", ["nc", "zarr"])
def test_survival_curves_agree_with_statsmodels(kind, tmp_path):
    table, names = read_table("veteran"), ["karno", "age"]
    fit = xdecomp.fsa(table, "time", "cox", event="status", strata="trt", variables=names, k=2)
    expected = sm.PHReg(table.time, table[names], table.status, strata=table.trt).fit()
    opened, risk = round_trip(fit, tmp_path, kind), np.exp(table[names] @ expected.params)
    for stratum, (times, hazards, _) in zip((1, 2), expected.baseline_cumulative_hazard, strict=True):
        own = table[table.trt == stratum]
        # statsmodels gives the hazard just before each time.
        curves = opened.decomp.predict(own, type="survival", times=times - 0.5)
        assert curves.dims == ("observation", "time")
        np.testing.assert_allclose(curves, np.exp(-np.outer(risk[own.index], hazards)), atol=1e-6)
    assert opened.decomp.predict(table, type="survival").diff("time").max() <= 0
    with pytest.raises(ValueError, match="strata holds 3, which the fit did not see"):
        opened.decomp.predict(table.assign(trt=3), type="survival")


def test_the_events_bound_the_default_path():
    X, target = planted("cox", p=200)
    assert xdecomp.fsa(X, **target | {"event": np.arange(300) < 51}, s=0).k.max() == 25


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("binomial", {"adjust": np.cos(np.arange(300)), "include": [0]}),
        ("gaussian", {"adjust": np.cos(np.arange(300))}),
        ("gaussian", {"sign": 1}),
        ("poisson", {"feature_groups": [j // 2 for j in range(40)]}),
        ("cox", {"strata": np.arange(300) % 7, "start": 0.9 * np.cos(np.arange(300))}),
    ],
)
def test_folds_keep_the_constraints(family, options):
    (X, target), held = planted(family), np.arange(300) % 4 == 0
    result = plain_cv_fsa(X, **target, **options, k=[6, 3], foldid=held, keep=True)
    own = plain_fsa(X[~held], **on_rows(target | options, ~held), k=[6, 3])
    expected = own.decomp.predict(X[held], adjust=on_rows(options, held).get("adjust")).T
    difference = result.prevalidated.values[:, held] - expected.values
    # A Cox predictor is defined up to a constant.
    np.testing.assert_allclose(difference - difference[:, :1] * (family == "cox"), 0, atol=1e-6)


@pytest.mark.parametrize("kind", [pd.DataFrame, xr.Dataset])
def test_a_named_categorical_column_is_one_group(kind):
    X, target = planted("gaussian", p=8)
    season = np.array(["DJF", "MAM", "JJA", "SON"])[np.arange(300) % 4]
    table, y = pd.DataFrame(X).add_prefix("x").assign(season=season), target["y"] + 3 * (season == "JJA")
    fit = xdecomp.fsa(kind(table), y, k=4, variables=list(table))
    expected = sm.OLS(
        y, sm.add_constant(pd.get_dummies(table.iloc[:, [*PLANTED, 8]], drop_first=True, dtype=float))
    ).fit()
    assert set(fit.decomp.selected().group) == {"x1", "x4", "x6", "season"}
    np.testing.assert_allclose(fit.decomp.predict(kind(table)), expected.fittedvalues)


def test_the_estimators_take_the_constraints():
    X, target = planted("gaussian")
    table = pd.DataFrame(X).add_prefix("x")
    model = FSARegressor(1, adjust=["x4"], sign=1, exclude=["x1"], s=0).fit(table, target["y"])
    expected = sm.OLS(target["y"], sm.add_constant(X[:, [4, 6]])).fit()
    np.testing.assert_allclose(model.predict(table), expected.fittedvalues)


def test_errors_about_covariates_name_adjust():
    X, target = planted("gaussian")
    with pytest.raises(ValueError, match="Leave '1' out of adjust"):
        xdecomp.fsa(X, **target, k=1, adjust=X[:, [0, 0]])
    with pytest.raises(ValueError, match="pass `adjust` here too"):
        xdecomp.fsa(X, **target, k=1, adjust=X[:, 0] ** 2).decomp.predict(X)
