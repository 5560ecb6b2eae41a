"""The ridges, the held-out errors, `predict` and `score`."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

import xdecomp
from tests.cur import textbook
from tests.cur.textbook import picks
from tests.data import data_path
from tests.storage import MAIN_STORAGES, CountingSource, labelled, peak_bytes, round_trip, stored

METHODS = ["leverage", "mixture", "random", "deim", "greedy"]
VALUES = textbook.smooth_field(40, 30, width=0.15, noise=0.3) + 5
NEW = textbook.smooth_field(9, 30, seed=1, width=0.15, noise=0.3) + 5


def by_hand(values, splits, choose, ridge, noise, weights, center):
    """Held-out mean squares by (count, feature), from one fit for each fold and count."""
    totals, size = 0, 0
    for train, test in splits:
        mean = np.average(values[train], axis=0, weights=weights[train]) * center
        rows, held = (
            (values[train] - mean) * np.sqrt(weights[train] / weights[train].mean())[:, None],
            values[test] - mean,
        )
        chosen, errors = choose(rows), []
        for count in range(len(chosen) + 1):
            coefficients = textbook.coefficients(rows.T @ rows / len(rows), chosen[:count], ridge, noise)
            from_noise = noise[chosen[:count]] ** 2 @ coefficients**2
            errors.append(weights[test] @ ((held - held[:, chosen[:count]] @ coefficients) ** 2 + from_noise))
        totals, size = totals + np.array(errors), size + weights[test].sum()
    return totals / size


@settings(max_examples=25)
@given(
    st.sampled_from([(25, 12), (20, 45), (600, 14)]),
    st.sampled_from([KFold(3), TimeSeriesSplit(2), ShuffleSplit(3, test_size=0.3, random_state=0)]),
    st.sampled_from(MAIN_STORAGES),
    st.integers(0, 63),
)
def test_held_out_errors_equal_a_loop_over_folds(shape, cv, storage, switches):
    center, is_noisy, is_weighted = (switches >> bit & 1 for bit in range(3))
    rng, values = np.random.default_rng(switches), textbook.decaying(shape, switches, noise=0.3) + 1
    noise, weights = rng.random(shape[1]) * is_noisy, 1 + rng.random(shape[0]) * is_weighted
    fit = xdecomp.cur(
        stored(values, storage), n_columns=5, cv=cv, center=bool(center), noise=noise, weights=weights
    )

    def choose(rows):
        return textbook.ridge_greedy(rows, 5, float(fit.selection_ridge) + noise**2)

    def errors(ridge):
        return by_hand(values, cv.split(values), choose, ridge, noise, weights, center)

    whole = (values - center * np.average(values, axis=0, weights=weights)) * np.sqrt(
        weights / weights.mean()
    )[:, None]
    assert_array_equal(picks(fit.column_order), choose(whole))
    expected = errors(float(fit.ridge))
    assert_allclose(fit.cv_error**2, expected.mean(axis=1), rtol=1e-7)
    spread = by_hand(
        values, cv.split(values), lambda rows: choose(whole), float(fit.ridge), noise, weights, center
    )[-1]
    assert_allclose(fit.prediction_sd**2, spread * expected[-1].sum() / spread.sum(), rtol=1e-7, atol=1e-12)
    assert all(errors(float(fit.ridge) * step)[-1].sum() > expected[-1].sum() - 1e-9 for step in (0.1, 10))


@pytest.mark.parametrize("storage", MAIN_STORAGES)
@pytest.mark.parametrize(("standardize", "noise"), [(False, 0.0), (True, 0.0), (False, 0.4)])
def test_with_gaps_each_fold_fills_its_own_and_is_judged_on_what_was_observed(storage, standardize, noise):
    rng, values = np.random.default_rng(3), textbook.decaying((60, 9), 3, noise=0.3) + 280
    values[rng.random(values.shape) < 0.2], weights, order = np.nan, 1 + rng.random(60), [1, 4, 6]
    options = {"standardize": standardize, "noise": noise, "weights": weights, "missing": "mean"}
    fit = xdecomp.cur(stored(values, storage), n_columns=3, include=order, cv=KFold(3), **options)
    order, present = picks(fit.column_order), ~np.isnan(values)
    whole, squares = (values - fit.center.values) / fit.scale.values, np.zeros((4, 9))
    for train, test in KFold(3).split(values):
        mean = np.nansum(whole[train] * weights[train, None], axis=0) / (weights[train] @ present[train])
        rows = np.nan_to_num(whole[train] - mean)
        scale = np.ones(9)
        if standardize:
            spreads = [
                np.average(a**2, axis=0, weights=w)
                for a, w in ((rows, weights[train]), (np.nan_to_num(whole), weights))
            ]
            scale = np.sqrt(spreads[0] / spreads[1])
        covariance = (rows.T * weights[train]) @ rows / weights[train].sum() / np.outer(scale, scale)
        for row, count in product(test, range(4)):
            live, centred = [j for j in order[:count] if present[row, j]], (whole[row] - mean) / scale
            coefficients = textbook.coefficients(covariance, live, float(fit.ridge), np.full(9, noise))
            errors = np.nan_to_num(centred - centred[live] @ coefficients) ** 2
            errors += noise**2 * (coefficients**2).sum(axis=0) * present[row]
            squares[count] += weights[row] * errors * scale**2
    assert_allclose(fit.cv_error**2, (squares / (weights @ present)).mean(axis=1), rtol=1e-7)


@pytest.mark.parametrize("shape", [(400, 60), (12_000, 40), (150, 9000)])
def test_with_gaps_the_held_out_error_is_that_of_new_rows(shape):
    values = textbook.decaying((2 * shape[0], shape[1]), noise=0.3)
    values[np.random.default_rng(0).random(values.shape) < 0.3] = np.nan
    fit = xdecomp.cur(values[::2], n_columns=8, missing="mean")
    assert_allclose(fit.cv_error[-1], fit.decomp.score(values[1::2])["rmse"], rtol=0.07)
    assert_allclose(fit.cv_error[0], np.sqrt(np.nanvar(values[::2], axis=0).mean()), rtol=0.03)


def test_folds_select_again_by_leverage():
    fit = xdecomp.cur(VALUES, 3, n_columns=6, method="leverage", cv=KFold(4))

    def choose(rows):
        return list(np.argsort(-textbook.leverages(rows, 3)[0])[:6])

    by_fold = [
        by_hand(VALUES, [split], choose, float(fit.ridge), np.zeros(30), np.ones(40), True).mean(axis=1)
        for split in KFold(4).split(VALUES)
    ]
    assert_allclose(fit.cv_error**2, np.mean(by_fold, axis=0))
    assert_allclose(fit.cv_error_sd, np.sqrt(by_fold).std(axis=0, ddof=1) / 2)


def test_folds_are_blocks_along_time_and_keep_groups_whole():
    data = labelled(VALUES).assign_coords(observation=pd.date_range("2000", periods=40, freq="QS"))
    assert_allclose(data.decomp.cur(4).cv_error, xdecomp.cur(VALUES, 4, cv=KFold(5)).cv_error)
    years = data.decomp.cur(4, cv=10, groups="observation.year").cv_error
    assert_allclose(years, xdecomp.cur(VALUES, 4, cv=GroupKFold(10), groups=np.arange(40) // 4).cv_error)


def test_the_order_of_rows_and_of_features_changes_nothing():
    data, rng = labelled(VALUES), np.random.default_rng(0)
    first = data.decomp.cur(n_columns=8)
    second = data[rng.permutation(40), rng.permutation(30)].decomp.cur(n_columns=8)
    assert list(first.decomp.selected().index) == list(second.decomp.selected().index)
    assert_allclose(first.cv_error, second.cv_error)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_units_change_nothing(unit):
    fit, scaled = (xdecomp.cur(VALUES * factor, n_columns=8, noise=0.1 * factor) for factor in (1, unit))
    assert_array_equal(scaled.column_order, fit.column_order)
    assert_allclose(scaled.cv_error / unit, fit.cv_error)
    assert_allclose(scaled.decomp.predict(NEW * unit) / unit, fit.decomp.predict(NEW))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("count", [6, 30])
@pytest.mark.parametrize("noise", [None, np.linspace(0, 1, 30)], ids=["exact", "noisy"])
def test_predict_is_the_conditional_mean_given_the_live_readings(method, count, noise):
    train = VALUES[:20]
    fit = xdecomp.cur(train, 4, n_columns=count, method=method, noise=noise, standardize=True)
    chosen, mean, scale = picks(fit.column_order), train.mean(axis=0), train.std(axis=0, ddof=1)
    covariance, new = np.cov(train.T / scale[:, None], ddof=0), NEW.copy()
    new[1, chosen[0]] = new[[2, 5], chosen[-1]] = new[5, chosen[0]] = new[3] = np.nan
    found = fit.decomp.predict(new).values
    assert np.isnan(found[3]).all()
    for row, estimate in zip(np.delete(new, 3, axis=0), np.delete(found, 3, axis=0), strict=True):
        if (live := chosen[~np.isnan(row[chosen])]).size:
            weights = textbook.coefficients(
                covariance, live, float(fit.ridge), 0 if noise is None else noise / scale
            )
            assert_allclose(estimate, ((row - mean) / scale)[live] @ weights * scale + mean, rtol=1e-7)


def test_predict_takes_readings_of_any_kind(tmp_path):
    grid = {"lat": np.arange(5.0), "lon": np.arange(6.0)}
    field, new = (xr.DataArray(v.reshape(-1, 5, 6), grid, ("time", *grid)) for v in (VALUES, NEW))
    fit = round_trip(field.decomp.cur(n_columns=4, missing="mean"), tmp_path, "nc")
    readings, labels = fit.decomp.transform(new), fit.decomp.selected().index
    readings[2, 1] = np.nan
    expected = fit.decomp.predict(readings).values
    assert np.isfinite(expected).all()
    for storage in [*MAIN_STORAGES, "coo"]:
        assert_allclose(fit.decomp.predict(stored(readings.values, storage)), expected)
    assert fit.decomp.predict(readings.chunk(time=4)).chunks is not None
    assert_allclose(fit.decomp.predict(pd.DataFrame(readings.values, columns=labels).iloc[:, ::-1]), expected)
    for one in (
        readings[2],
        readings.values[2],
        list(readings.values[2]),
        pd.Series(readings.values[2], labels),
    ):
        assert_allclose(fit.decomp.predict(one), expected[2])
    table = labelled(VALUES).decomp.cur(n_columns=4)
    row = labelled(NEW).to_pandas().iloc[0]
    assert_allclose(table.decomp.predict(row[table.decomp.selected().index]), table.decomp.predict(NEW)[0])


@pytest.mark.parametrize("storage", MAIN_STORAGES)
def test_score_is_the_error_of_predict(storage):
    weights = np.append(np.linspace(1, 2, 29), 0)
    fit, new = xdecomp.cur(VALUES, n_columns=5, feature_weights=weights), NEW.copy()
    new[0, picks(fit.column_order)[0]] = new[1, 3] = np.nan
    predicted = fit.decomp.predict(new).values
    assert np.isnan(predicted[:, -1]).all()
    assert np.isnan(fit.prediction_sd[-1])
    present = np.isfinite(new - predicted) * weights**2
    expected = [
        np.sqrt(np.nansum(present * (new - e) ** 2) / present.sum()) for e in (predicted, VALUES.mean(axis=0))
    ]
    assert_allclose(fit.decomp.score(stored(new, storage))[["rmse", "null_rmse"]], expected)
    assert_allclose(np.average(fit.prediction_sd[:-1] ** 2, weights=weights[:-1] ** 2), fit.cv_error[-1] ** 2)


@pytest.mark.parametrize(
    ("file", "name", "split", "bounds"),
    [
        ("ostia_monthly.nc", "surface_temperature", 40, (0.48, 0.41, 0.39)),
        ("sst_ndjfm_anom.nc", "sst", 35, (0.335, 0.26, 0.22)),
    ],
)
def test_default_sensors_on_real_fields(file, name, split, bounds):
    field = xr.load_dataset(data_path(file))[name]
    for count, bound in zip((10, 30, 50), bounds, strict=True):
        assert field[:split].decomp.cur(n_columns=count).decomp.score(field[split:])["rmse"] <= bound


@pytest.mark.parametrize("method", METHODS)
def test_as_many_sensors_as_rows_beat_the_mean_and_know_their_error(method):
    values = textbook.smooth_field(545, 400, noise=0.5)
    fit = xdecomp.cur(values[:45], n_columns=44, method=method)
    score = fit.decomp.score(values[45:])
    assert score["rmse"] < 0.9 * score["null_rmse"]
    assert 0.9 < fit.cv_error[-1] / score["rmse"] < 1.15


def test_noise_claims_no_skill():
    fit = xdecomp.cur(np.random.default_rng(0).normal(size=(40, 3000)), n_columns=20)
    assert fit.cv_error[-1] > 0.99 * fit.cv_error[0]


@pytest.mark.parametrize("shape", [(12_000, 300), (700, 1600), (40, 20_000)])
def test_large_data_gets_good_picks_and_a_true_error_from_any_storage(streamed, shape):
    values = textbook.smooth_field(shape[0] + 400, shape[1], width=0.02, noise=0.3)
    train, new = values[:-400], values[-400:]
    fit, other = (xdecomp.cur(stored(train, storage), n_columns=20) for storage in ("numpy", "dask_grid"))
    for name in ("column_order", "row_order", "cv_error", "prediction_sd"):
        assert_allclose(other[name], fit[name], rtol=1e-6, atol=1e-7)
    error = fit.decomp.score(new)["rmse"]
    assert 0.95 < fit.cv_error[-1] / error < 1.1
    even = xdecomp.cur(train, n_columns=20, include=list(np.linspace(0, shape[1], 41).astype(int)[1::2]))
    assert error < 1.2 * even.decomp.score(new)["rmse"]


@pytest.mark.parametrize("shape", [(9000, 60), (600, 9000), (400, 9000)])
def test_large_data_gets_each_features_error(shape):
    rng, scales = np.random.default_rng(0), np.exp(np.sin(np.arange(shape[1])))
    values = textbook.smooth_field(shape[0] + 500, shape[1], width=0.1, noise=0.3) * scales
    fit, new = xdecomp.cur(values[:-500], n_columns=8, noise=0.5), values[-500:]
    errors = np.mean((fit.decomp.predict(new + 0.5 * rng.normal(size=new.shape)).values - new) ** 2, axis=0)
    assert_allclose(fit.cv_error[-1] ** 2, errors.mean(), rtol=0.08)
    assert_allclose(fit.prediction_sd, np.sqrt(errors), rtol=0.2)


@pytest.mark.parametrize("shape", [(10_000, 1000), (20_000, 500)])
def test_greedy_of_80_mb_keeps_to_20_mb_and_to_the_reads_of_leverage(shape):
    values, reads = textbook.decaying(shape), {}
    xdecomp.cur(stored(VALUES, "dask_rows"), 2)
    for method in ("leverage", "greedy"):
        source = CountingSource(values, (shape[0] // 50, shape[1]))
        with xdecomp.set_options(memory_budget="20MB"):
            peak = peak_bytes(partial(xdecomp.cur, source.array, 10, n_columns=20, method=method))
        reads[method] = source.reads
    assert peak < 1.1 * 20e6
    # The selected rows lie in different chunks.
    assert reads["greedy"] < min(reads["leverage"] + 0.4, 7)


@pytest.mark.parametrize("shape", [(1600, 1700), (2000, 400), (300, 9000)])
def test_a_small_k_does_not_blind_greedy(shape):
    values = textbook.smooth_field(*shape, width=0.02)
    few, many = (xdecomp.cur(values, k, n_columns=30, rows=1, cv=0) for k in (2, 30))
    assert few.relative_error < 1.1 * many.relative_error
    reordered = xdecomp.cur(values[:, ::-1], 2, n_columns=30, rows=1, cv=0)
    assert_array_equal(reordered.column_order[::-1], few.column_order)


def test_the_budget_changes_no_error():
    values = textbook.smooth_field(600, 3000)
    expected = xdecomp.cur(values, n_columns=5)
    with xdecomp.set_options(memory_budget="6MB"):
        xr.testing.assert_allclose(xdecomp.cur(values, n_columns=5), expected, rtol=1e-5, atol=1e-5)


def heavy_tailed_counts(n, p):
    rng = np.random.default_rng(0)
    factors = 0.2 * rng.normal(size=(n, 10)) @ rng.normal(size=(10, p))
    return rng.poisson(np.exp(rng.normal(0, 0.7, p) + factors + 0.9 * rng.normal(size=(n, p)))).astype(float)


def claimed_and_true(train, new, count, **options):
    """As shares of the mean's error, which takes out most of the luck of the rows."""
    fit = xdecomp.cur(train, n_columns=count, rows=1, **options)
    score = fit.decomp.score(new)
    return np.array([fit.cv_error[-1] / fit.cv_error[0], score["rmse"] / score["null_rmse"]])


@pytest.mark.parametrize(
    ("n", "p", "count", "step"),
    [
        (300, 900, 200, "count"),
        (300, 600, 256, "count"),
        (300, 900, 500, "count"),
        (150, 1500, 1024, "count"),
        (256, 600, 30, "n"),
        (512, 900, 30, "n"),
        (1500, 1510, 3, "n"),
        (8192, 60, 10, "n"),
        (600, 256, 20, "p"),
        (520, 8192, 3, "p"),
    ],
)
def test_no_size_has_a_step_in_the_error_or_in_its_claim(n, p, count, step):
    values = heavy_tailed_counts(n + 601, p + 1)
    below, above = (
        claimed_and_true(
            values[: n + (more and step == "n"), : (width := p + (more and step == "p"))],
            values[-600:, :width],
            count + (more and step == "count"),
            # One more row or column would deal the default folds anew, which is noise.
            cv=None if step == "count" else KFold(5),
        )
        for more in (False, True)
    )
    assert_allclose(above, below, rtol=0.03)
    assert_allclose(above[0], above[1], rtol=0.12)


@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_very_many_picks_are_judged_as_a_loop_would(noise):
    values, order = textbook.smooth_field(24, 640, noise=0.5), list(range(600))
    fit = xdecomp.cur(values, 2, n_columns=600, include=order, cv=KFold(2), noise=noise)
    squares = np.zeros((2, 640))
    for (train, test), count in product(KFold(2).split(values), (0, 1)):
        centred, own = values - values[train].mean(axis=0), order[: (300, 600)[count]]
        weights = textbook.coefficients(np.cov(values[train].T, ddof=0), own, float(fit.ridge), noise)
        errors = (centred[test] - centred[test][:, own] @ weights) ** 2
        squares[count] += (errors + noise**2 * np.sum(weights**2, axis=0)).sum(axis=0) / 24
    assert_allclose(fit.cv_error[[300, 600]] ** 2, squares.mean(axis=1), rtol=1e-5)
    assert_allclose(fit.prediction_sd**2, squares[1], rtol=1e-5, atol=1e-9)


def test_a_long_slow_record_gets_its_gap_too():
    shocks = gaussian_filter1d(np.random.default_rng(0).normal(size=(24_000, 60)), 2, axis=1)
    values = lfilter([1], [1, -0.998], shocks, axis=0)[3000:]
    below, above = (claimed_and_true(values[:n], values[10_000:], 10, time=True) for n in (8192, 8193))
    assert_allclose(above, below, rtol=0.01)
    assert "blocks of time with a gap of" in xdecomp.cur(values[:8193], 2, time=True).decomp.summary()
    with pytest.warns(UserWarning, match="time=True"):
        assert xdecomp.cur(values[:8193], 2).decomp.summary().facts["folds"] == "5, random"


def test_leave_one_out_keeps_to_the_budget():
    """Holding each fold's training rows would take 3 MB."""
    values = textbook.smooth_field(200, 6)
    xdecomp.cur(values, n_columns=3)
    assert peak_bytes(partial(xdecomp.cur, values, n_columns=3, cv=200)) < 7e5


def test_real_gaps_rank_the_two_treatments_as_later_months_do_and_steady_stations_are_picked():
    tmax = xr.load_dataset(data_path("colorado_monthly.nc"))["tmax"].sel(time=slice("1931", None))
    tmax = tmax[:, tmax[:600].notnull().mean("time") > 0.5]
    fits = [tmax[:600].decomp.cur(n_columns=20, missing=missing) for missing in ("pairwise", "mean")]
    claimed, true = [fit.cv_error[-1] for fit in fits], [fit.decomp.score(tmax[600:])["rmse"] for fit in fits]
    assert claimed[0] < claimed[1]
    assert true[0] < true[1]
    assert_allclose(claimed, true, rtol=0.15)
    assert tmax[:600, fits[0].column_order > 0].notnull().mean() > 0.95


def test_noise_with_units_is_converted():
    registry = pytest.importorskip("pint").UnitRegistry()
    metres, expected = registry.Quantity(VALUES, "m"), xdecomp.cur(VALUES, n_columns=3, noise=0.5).cv_error
    for noise in (50.0, np.full(30, 50.0)):
        assert_allclose(
            xdecomp.cur(metres, n_columns=3, noise=registry.Quantity(noise, "cm")).cv_error, expected
        )


def test_k_follows_the_count_and_deim_goes_on_past_k():
    values = textbook.smooth_field(100, 200)
    assert xdecomp.cur(values, n_columns=20).k == xdecomp.cur(values, n_columns=20, method="deim").k == 20
    assert xdecomp.cur(values[:9], n_columns=20).k == 8
    chosen = picks(xdecomp.cur(values, 2, n_columns=20, method="deim").column_order)
    right = np.linalg.svd(values - values.mean(axis=0))[2].T
    for j in range(2, 20):
        residual = right[:, j] - right[:, :j] @ np.linalg.solve(right[chosen[:j], :j], right[chosen[:j], j])
        assert chosen[j] == np.abs(residual).argmax()


def test_the_summary_leads_with_the_picks_and_their_error():
    fit = labelled(VALUES).decomp.cur(n_columns=4)
    summary = fit.decomp.summary()
    assert next(iter(summary.facts)) == "held-out error"
    assert list(summary.table.columns) == ["order", "cv_error"]
    assert_allclose(summary.table["cv_error"], fit.cv_error[1:])


def test_a_slow_field_knows_its_error_on_later_times():
    """Without a gap beside each held-out block, the claim is about a third too low."""
    claimed, found = [], []
    for seed in range(4):
        shocks = gaussian_filter1d(np.random.default_rng(seed).standard_normal((2000, 200)), 3, axis=1)
        table = pd.DataFrame(
            lfilter([1], [1, -0.98], shocks, axis=0)[500:], pd.date_range("2000", periods=1500)
        )
        fit = xdecomp.cur(table[:365], n_columns=20)
        claimed.append(float(fit.cv_error[-1]))
        found.append(fit.decomp.score(table[365:]).rmse)
    assert np.mean(claimed) == pytest.approx(np.mean(found), rel=0.12)
