"""What the covariates explain in rows that the fit did not see, and the ridge for many of them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_predict

import xdecomp
from benchmarks.supsvd_quality import colorado, planted
from tests.data import data_path
from tests.storage import MAIN_STORAGES, stored
from tests.supsvd.textbook import centred
from xdecomp.algorithms.supsvd import folds


@pytest.mark.parametrize(("n", "p", "q"), [(50, 450, 10), (60, 200, 40), (60, 100, 200)])
@pytest.mark.parametrize("variance", [0, 100])
@pytest.mark.parametrize("n_nonzero", [None, 8])
def test_noise_covariates_explain_nothing(n, p, q, variance, n_nonzero):
    fits = [
        xdecomp.supsvd(*planted(n, p, q, 0, variance, seed)[:2], 2, n_nonzero=n_nonzero) for seed in range(3)
    ]
    assert np.mean([fit.supervised_ratio for fit in fits]) < 0.04
    assert np.mean([fit.decomp.selected().supervised_ratio.mean() for fit in fits]) < 0.04


@pytest.mark.parametrize("share", [0.3, 0.7, 1])
def test_a_true_share_is_found(share):
    fit = xdecomp.supsvd(*planted(2000, 40, 4, share, 10, 0)[:2], 2)
    np.testing.assert_allclose(fit.supervised_ratio, share, atol=0.05)


@pytest.mark.parametrize("ridge", [0, 0.3])
def test_clear_components_get_the_cross_validated_regression_of_their_scores(ridge):
    X, Y, *_ = planted(200, 30, 5, 0.5, 200, 0)
    fit = xdecomp.supsvd(X, Y, 2, ridge=ridge, cv=KFold(4))
    scores = centred(X) @ fit.loadings.values.T
    errors = (
        (scores - cross_val_predict(Ridge(150 * ridge), Y / Y.std(axis=0), scores, cv=KFold(4))) ** 2
    ).sum(axis=0)
    null = (scores**2).sum(axis=0)
    np.testing.assert_allclose(
        fit.supervised_ratio, (null - errors) / (null - 200 * fit.noise_variance.item())
    )


def test_the_order_of_the_rows_does_not_deal_the_folds():
    X, Y, *_ = planted(80, 30, 2, 0.6, 20, 0)
    rows, classes = np.random.default_rng(0).permutation(80), Y > 0
    fit, other = xdecomp.supsvd(X, classes, 2), xdecomp.supsvd(X[rows], classes[rows], 2)
    np.testing.assert_allclose(other.supervised_ratio, fit.supervised_ratio, atol=1e-3)


def test_groups_are_held_out_whole():
    rng, subject = np.random.default_rng(0), np.arange(200) // 10
    X, Y = (values[subject] for values in planted(20, 40, 15, 0, 100, 0)[:2])
    X = X + rng.standard_normal(X.shape)
    assert xdecomp.supsvd(X, Y, 2, time=False).supervised_ratio.min() > 0.5
    assert xdecomp.supsvd(X, Y, 2, groups=subject).supervised_ratio.max() < 0.1


def test_smooth_series_are_held_out_in_blocks():
    rng, ratios = np.random.default_rng(0), []
    for _ in range(8):
        scores, Y = np.split(rng.standard_normal((200, 10)).cumsum(axis=0), [2], axis=1)
        X = scores @ rng.standard_normal((2, 30)) + rng.standard_normal((200, 30))
        field = xr.DataArray(X, {"time": pd.date_range("2000", periods=200)}, ("time", "cell"))
        folds = None, TimeSeriesSplit(3), KFold(5, shuffle=True, random_state=0)
        ratios.append([field.decomp.supsvd(Y, 2, cv=cv).supervised_ratio.mean() for cv in folds])
    blocks, forward, shuffled = np.mean(ratios, axis=0)
    assert max(blocks, forward) < shuffled / 2


@pytest.mark.parametrize("q", [45, 300])
@pytest.mark.parametrize("storage", MAIN_STORAGES)
def test_many_covariates_get_a_ridge_that_predicts(q, storage):
    X, Y, _, mean = planted(260, 50, q, 0.8, 30, 0, factors=3)
    Y = Y * np.geomspace(1e-3, 1e3, q) + 5
    fit = xdecomp.supsvd(stored(X[:60], storage), Y[:60], 2)
    scale = Y[:60].std(axis=0)
    ridge = Ridge(60 * fit.ridge.item()).fit(Y[:60] / scale, X[:60] @ fit.loadings.values.T)
    np.testing.assert_allclose(fit.coef.values * scale[:, None], ridge.coef_.T, atol=1e-8)
    np.testing.assert_allclose(fit.covariate_scale, Y[:60].std(axis=0, ddof=1))
    np.testing.assert_allclose(fit.decomp.transform(X[:60], Y[:60]), fit.scores, atol=1e-8)
    errors, null = (
        ((own - mean[60:]) ** 2).sum() for own in (fit.decomp.predict(Y[60:]), X[:60].mean(axis=0))
    )
    assert errors < null / 2
    assert fit.supervised_ratio.min() > 0.3


def test_unrelated_random_walks_explain_nothing():
    ratios = []
    for seed in range(10):
        rng, time = np.random.default_rng(seed), pd.date_range("2000", periods=240)
        scores, covariates = np.split(rng.standard_normal((240, 12)).cumsum(axis=0), [2], axis=1)
        X = scores @ rng.standard_normal((2, 60)) + rng.standard_normal((240, 60))
        ratios.append(xdecomp.supsvd(pd.DataFrame(X, time), covariates, k=2).supervised_ratio)
    assert np.mean(ratios) < 0.08


def skill(predicted, X, n):
    """R² in the rows after the first n."""
    return 1 - ((X[n:] - np.asarray(predicted)) ** 2).sum() / ((X[n:] - X[:n].mean(axis=0)) ** 2).sum()


def test_a_real_field_is_predicted_as_by_ridge_regression_at_every_count():
    X, Y = (colorado(name, data_path("colorado_monthly.nc")) for name in ("ppt", "tmax"))
    for q in (25, 26, 126, 127):
        own = Y[:, np.linspace(0, Y.shape[1] - 1, q).astype(int)]
        ours = xdecomp.supsvd(X[:252], own[:252], 5, time=True).decomp.predict(own[252:])
        theirs = RidgeCV(np.logspace(0, 6, 13)).fit(own[:252], X[:252]).predict(own[252:])
        assert skill(ours, X, 252) > max(skill(theirs, X, 252) - 0.02, 0)


@pytest.mark.parametrize("share", [0, 0.5])
def test_no_step_where_the_first_fit_gets_a_ridge(share):
    """That is past one covariate for ten rows. The extra one here is noise."""
    found = []
    for seed in range(6):
        X, Y, *_ = planted(600, 20, 10, share, 60, seed)
        Y = np.column_stack([Y, np.random.default_rng(seed + 100).standard_normal(600)])
        for own in (Y[:, :10], Y):
            fit = xdecomp.supsvd(X[:100], own[:100], 2)
            found.append([skill(fit.decomp.predict(own[100:]), X, 100), fit.supervised_ratio.mean()])
    below, above = np.reshape(found, (6, 2, 2)).mean(axis=0)
    np.testing.assert_allclose(below, above, atol=0.02)
    assert min(below[0], above[0]) > 0.6 * share - 0.02


def test_no_step_where_the_folds_begin_to_fit_their_own_loadings(monkeypatch):
    found = []
    for seed in range(6):
        # Chance adds about the threshold's 0.02 to the second score's share here.
        X, Y, *_ = planted(150, 50, 3, 0.5, 13, seed)
        for threshold in (0, np.inf):
            monkeypatch.setattr(folds, "_CHANCE_SHARE", threshold)
            found.append(xdecomp.supsvd(X, Y, 2).supervised_ratio)
    refitted, kept = np.reshape(found, (6, 2, 2)).mean(axis=0)
    np.testing.assert_allclose(refitted, kept, atol=0.03)


def test_a_few_clear_covariates_keep_least_squares():
    X, Y, *_ = planted(500, 20, 3, 0.5, 60, 0)
    xr.testing.assert_allclose(xdecomp.supsvd(X, Y, 2), xdecomp.supsvd(X, Y, 2, ridge=0))


def test_many_covariates_do_not_overrule_new_data():
    X, Y, *_ = planted(260, 100, 1000, 0.8, 30, 0, factors=3)
    fit = xdecomp.supsvd(X[:60], Y[:60], 2)
    assert fit.decomp.score(X[60:], Y[60:]).rmse < 1.01 * fit.decomp.score(X[60:]).rmse


def test_a_generator_of_splits_and_the_summary():
    X, Y, *_ = planted(60, 10, 3, 0.5, 60, 0)
    fit = xdecomp.supsvd(X, Y, 2, cv=KFold(4).split(X))
    np.testing.assert_allclose(fit.supervised_ratio, xdecomp.supsvd(X, Y, 2, cv=KFold(4)).supervised_ratio)
    assert fit.decomp.summary().facts["folds"] == "4, as given"
    assert (
        xdecomp.supsvd(X, Y, 2, time=True).decomp.summary().facts["folds"] == "5, blocks of time with no gap"
    )
