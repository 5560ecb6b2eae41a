"""`adjust` beside anomalies that are made by hand, one column at a time."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import xdecomp
from tests.storage import CountingSource, labelled, round_trip
from xdecomp.labels import open_table, prepare
from xdecomp.linalg import over_samples
from xdecomp.matrix import resample

TIME = pd.date_range("1990-01-01", periods=96, freq="MS")
BOTH = ["time.month", "time"]
DESIGN = np.column_stack([np.eye(12)[TIME.month - 1], (TIME - TIME[0]).days])


def monthly(gaps=0.0, seed=0, p=9):
    rng = np.random.default_rng(seed)
    values = DESIGN @ (rng.normal(size=(13, p)) * np.append(np.full(12, 5), 1e-3)[:, None]) + 280
    values += rng.normal(size=(96, 2)) @ rng.normal(size=(2, p)) + 0.3 * rng.normal(size=(96, p))
    return np.where(rng.random(values.shape) < gaps, np.nan, values)


def field(values, storage="numpy"):
    return labelled(values, storage).rename(observation="time").assign_coords(time=TIME[: len(values)])


def baseline(values, weights, design=DESIGN):
    """Weighted least squares for each column, on the rows where it has a value."""
    roots = np.sqrt(weights)[:, None] * ~np.isnan(values)
    fits = [
        np.linalg.lstsq(design * w[:, None], np.nan_to_num(x) * w)[0]
        for x, w in zip(values.T, roots.T, strict=True)
    ]
    return design @ np.transpose(fits)


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize(
    "storage", ["numpy", "csr", "csc", "dask_rows", "dask_columns", "dask_scipy", "strict"]
)
def test_each_sample_has_its_own_anomalies(storage, gaps, streamed):
    values, rng = monthly(gaps), np.random.default_rng(1)
    matrix = prepare(open_table(field(values, storage)), missing="mean", adjust=BOTH).matrix
    assert_allclose(matrix.to_dense(), np.nan_to_num(values - baseline(values, np.ones(96))), atol=1e-6)
    samples = [rng.uniform(0.5, 2) * (np.arange(96) // 24 != fold) for fold in range(3)]

    def both(sample, covariance):
        return sample.matrix.to_dense(), covariance.to_dense()

    found = over_samples(both, matrix, samples, center=True, standardize=False, n_products=10)
    for weights, (entries, gram) in zip(samples, found, strict=True):
        expected = np.nan_to_num(values - baseline(values, weights))
        assert_allclose(entries, expected, atol=1e-6)
        assert_allclose(gram, expected[weights > 0].T @ expected[weights > 0], atol=1e-5)


@given(st.integers(0, 999), st.sampled_from([0, 0.1]), st.sampled_from([0, 1e6]))
def test_held_out_values_change_nothing(seed, gaps, offset):
    values, weights = monthly(gaps, seed) + offset, np.random.default_rng(seed).random(96) + 0.1
    weights[80:] = 0
    expected = np.nan_to_num(values - offset - baseline(values - offset, weights))[:80]
    values[85] += 1e3
    matrix = prepare(open_table(field(values)), missing="mean", adjust=BOTH).matrix
    sample = resample(matrix, weights, center=True, standardize=False)
    assert_allclose(sample.matrix.to_dense()[:80], expected, atol=1e-5)
    assert_allclose(sample.weighted.column_squares(), sample.weights[:80] @ expected**2, rtol=1e-6)


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_a_held_out_batch_is_measured_from_its_own_level(gaps):
    values, batch = monthly(gaps), np.repeat(list("abcd"), 24)
    values[72:] += 50
    matrix = prepare(open_table(labelled(values)), missing="mean", adjust=batch).matrix
    sample = resample(matrix, 1.0 * (batch != "d"), center=True, standardize=False)
    means = pd.DataFrame(values).groupby(batch).transform("mean")
    assert_allclose(sample.matrix.to_dense(), np.nan_to_num(values - means), atol=1e-6)


@pytest.mark.parametrize("storage", ["numpy", "csr", "dask_grid"])
@pytest.mark.parametrize(("gaps", "missing"), [(0, "raise"), (0.1, "mean"), (0.1, "pairwise")])
def test_gpower_equals_a_fit_to_the_training_rows_anomalies(storage, gaps, missing, streamed, tmp_path):
    values, weights = monthly(gaps), np.random.default_rng(2).uniform(0.5, 2, 96) * (np.arange(96) < 72)
    cycle = baseline(values, weights)
    options = {"n_nonzero": 3, "standardize": True, "missing": missing, "weights": weights[:72]}
    fit = round_trip(field(values[:72], storage).decomp.gpower(2, adjust=BOTH, **options), tmp_path, "nc")
    plain = field((values - cycle)[:72]).decomp.gpower(2, **options)
    assert_allclose(fit["weights"], plain["weights"], atol=1e-6)
    assert_allclose(fit["scores"], plain["scores"], atol=1e-5)
    raw, anomalies = field(values, storage)[72:], field(values - cycle)[72:]
    scores, rebuilt = fit.decomp.transform(raw), plain.decomp.reconstruct(anomalies) + cycle[72:]
    assert_allclose(scores, plain.decomp.transform(anomalies), atol=1e-5)
    assert_allclose(fit.decomp.reconstruct(raw), rebuilt, atol=1e-5)
    assert_allclose(fit.decomp.inverse_transform(scores), rebuilt, atol=1e-5)
    assert_allclose(fit.decomp.score(raw), plain.decomp.score(anomalies), rtol=1e-6)
    assert "time.month (12 levels), time (a trend)" in fit.decomp.summary()


@pytest.mark.parametrize("call", [{"n_nonzero": 3}, {}])
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_it_costs_at_most_one_more_read(call, gaps, streamed):
    def reads(**options):
        source = CountingSource(monthly(gaps), (24, 9))
        xdecomp.gpower(source.array, 2, missing="mean", **call, **options)
        return source.reads

    assert reads(adjust=DESIGN[:, 1:]) <= reads() + 1


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_a_trend_is_per_year_and_what_the_covariates_explain_is_left_out(calendar):
    time = xr.date_range("2000-01-01", periods=96, freq="30D", calendar=calendar)
    values = np.random.default_rng(0).normal(size=(96, 4))
    values[:, 0] = 2 * 30 * np.arange(96) / {"standard": 365.25, "360_day": 360}[calendar]
    data = field(values).assign_coords(time=time)
    fit = data.decomp.gpower(1, n_nonzero=2, adjust="time", standardize=True)
    assert_allclose(fit["adjust_coef"].sel(covariate="time", variable="x0"), 2)
    assert "1 explained by adjust" in fit.decomp.summary()
    assert_allclose(fit.decomp.reconstruct(data)[:, 0], values[:, 0], atol=1e-9)


def test_periods_are_dates():
    table = pd.DataFrame(monthly(), TIME.to_period().rename("time"))
    expected = field(monthly()).decomp.var_exp(adjust=BOTH)["singular_values"]
    assert_allclose(xdecomp.var_exp(table, adjust=BOTH)["singular_values"], expected)


def test_batches_of_a_table():
    table = pd.DataFrame(monthly(), columns=list("abcdefghi")).assign(site=np.repeat(list("xyz"), 32))
    fit = xdecomp.gpower(table, 2, n_nonzero=3, adjust="site")
    by_value = xdecomp.gpower(table.drop(columns="site"), 2, n_nonzero=3, adjust=table["site"].to_numpy())
    assert_allclose(
        by_value.decomp.transform(table, adjust=table["site"].to_numpy()), fit["scores"], atol=1e-9
    )
    with pytest.warns(UserWarning, match="did not see: 'w'"):
        scores = fit.decomp.transform(table.assign(site="w"))
    assert_allclose(
        scores, (table.iloc[:, :9] - table.iloc[:, :9].mean()) @ fit["weights"].values.T, atol=1e-9
    )
    for result, data, message in [
        (fit, table.drop(columns="site"), "adjusted for 'site', which this data lacks"),
        (by_value, table, "not given by name"),
        (fit, table.assign(site=table["site"].mask(table.index == 3)), "adjust has missing values"),
    ]:
        with pytest.raises(ValueError, match=message):
            result.decomp.transform(data)


@pytest.mark.parametrize(
    ("adjust", "message"),
    [
        (["time.month", "time.season"], "linearly dependent"),
        ("time.moon", "no part of a date"),
        ("batch", "batch"),
        (np.arange(96).astype(str), "explain all of 96"),
        (np.where(np.arange(96) == 5, np.nan, np.arange(96)), "adjust has 1 missing values"),
    ],
)
def test_bad_covariates_are_named(adjust, message):
    with pytest.raises(ValueError, match=message):
        field(monthly()).decomp.gpower(1, n_nonzero=2, adjust=adjust)
