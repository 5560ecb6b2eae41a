"""Sampling errors beside the scatter of repeated samples, and chance levels beside planted modes."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

import xdecomp
from tests.storage import round_trip


def red(rng, n, p, memory):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(n + 100, p)), axis=0)[100:]


def standing_out(fit):
    return int(fit.decomp.summary().facts["modes that stand out"].split()[0].rstrip(","))


@pytest.mark.parametrize(("memory", "members"), [(0, 1), (0.8, 1), (0.8, 4)])
def test_the_sampling_error_is_the_scatter_of_repeated_samples(memory, members):
    rng, time, found = np.random.default_rng(0), np.repeat(np.arange(400 // members), members), []
    for _ in range(200):
        values = red(rng, 400 // members, 3 * members, memory).reshape(400, 3) * [4, 2, 1]
        fit = xdecomp.var_exp(values, time=time)
        variances = fit["singular_values"] ** 2
        found.append([variances, variances * fit["sampling_error"] / fit["explained_variance_ratio"]])
    variances, errors = np.transpose(found, (1, 0, 2))
    assert_allclose(errors.mean(axis=0), variances.std(axis=0), rtol=0.25)


def test_independent_rows_follow_norths_rule():
    values, weights = np.random.default_rng(0).normal(size=(200, 5)), np.repeat([1, 3], 100)
    for given, rows in ((None, 200), (weights, 160)):
        fit = xdecomp.var_exp(values, weights=given)
        assert_allclose(fit["sampling_error"], fit["explained_variance_ratio"] * np.sqrt(2 / rows))


NOISES = {
    "white": (lambda rng: rng.normal(size=(40, 300)), {}),
    "red": (lambda rng: red(rng, 100, 30, 0.8), {"time": True}),
    "red and wide": (lambda rng: red(rng, 60, 500, 0.9), {"time": True}),
    "smooth": (lambda rng: gaussian_filter1d(rng.normal(size=(160, 60)), 4, axis=0)[40:120], {"time": True}),
    "adjusted": (lambda rng: rng.normal(size=(40, 300)), {"adjust": np.tile(list("abcdefgh"), 5)}),
    "gappy": (
        lambda rng: np.where(rng.random((80, 20)) < 0.3, np.nan, rng.normal(size=(80, 20))),
        {"missing": "pairwise", "standardize": True},
    ),
}


@pytest.mark.parametrize("name", NOISES)
def test_noise_seldom_stands_out(name):
    (noise, options), rng = NOISES[name], np.random.default_rng(0)
    counts = [standing_out(xdecomp.var_exp(noise(rng), 3, chance_level=True, **options)) for _ in range(10)]
    assert np.count_nonzero(counts) <= 2


@pytest.mark.parametrize("memory", [0, 0.7])
def test_planted_modes_stand_out(memory, tmp_path):
    rng = np.random.default_rng(0)
    patterns = 5 * np.linalg.qr(rng.normal(size=(50, 3)))[0].T
    values = red(rng, 300, 3, memory) @ patterns + red(rng, 300, 50, memory)
    fit = xdecomp.var_exp(values, time=bool(memory), chance_level=True)
    assert standing_out(round_trip(fit, tmp_path, "nc")) == 3
    assert standing_out(fit.drop_vars("chance_level")) == 3
    assert "at least 2" in fit.isel(component=[0, 1]).decomp.summary()


def test_smooth_noise_without_a_time_is_warned_of():
    with pytest.warns(UserWarning, match="nothing names a time"):
        xdecomp.var_exp(red(np.random.default_rng(0), 100, 30, 0.8), chance_level=True)


def test_modes_whose_errors_overlap_are_named():
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(200, 10)))[0]
    fit = xdecomp.var_exp(basis * np.sqrt([40, 20, 19, 1, 1, 1, 1, 1, 1, 1]), center=False)
    assert standing_out(fit) == 3
    assert fit.decomp.summary().facts["patterns that may mix"] == "modes 2 and 3"


def test_a_chance_level_of_data_too_large_to_shuffle_is_refused():
    with pytest.raises(ValueError, match="chance_level, which shuffles a dense copy"):
        xdecomp.var_exp(sp.eye_array(1_000_000, format="csr"), 2, chance_level=True)


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_a_seasonal_cycle_is_pointed_out_until_it_is_adjusted_for(gaps):
    rng, time = np.random.default_rng(0), pd.date_range("1980", periods=360, freq="MS")
    noise = np.where(rng.random((360, 30)) < gaps, np.nan, rng.normal(size=(360, 30)))
    cycle = np.sqrt(6) * np.sin(np.pi * time.month.values / 6)[:, None]
    field = xr.DataArray(noise + cycle + 280, {"time": time}, ("time", "x"))
    for fit in (field.decomp.var_exp(missing="mean"), field.decomp.gpower(1, n_nonzero=2, missing="mean")):
        assert_allclose(fit["cycle_explained"], 0.75, atol=0.015)
        assert 'adjust="time.month"' in fit.decomp.summary()
    assert "cycle_explained" not in (field - cycle).decomp.var_exp(missing="mean")
    adjusted = field.decomp.var_exp(adjust="time.month", missing="mean")
    anomalies = field.groupby("time.month") - field.groupby("time.month").mean()
    assert_allclose(adjusted["singular_values"], np.linalg.svdvals(anomalies.fillna(0).values))
    assert "time.month (12 levels)" in adjusted.decomp.summary()
