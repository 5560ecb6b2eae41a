"""Smooth records whose labels hold no dates, through every method that holds rows out."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter, gaussian_filter1d

import xdecomp

N, LATER = 120, 400

METHODS = {
    "cur": lambda data, y, **own: xdecomp.cur(data, n_columns=12, **own),
    "gpower": lambda data, y, **own: xdecomp.gpower(data, 2, **own),
    "supsvd": lambda data, y, **own: xdecomp.supsvd(data, y, 2, **own),
    "fsa": lambda data, y, **own: xdecomp.fsa(data, y, k=10, **own),
    "cv_fsa": lambda data, y, **own: xdecomp.cv_fsa(data, y, k=[20, 5, 1], **own),
}


def record(seed, n=N):
    """A smooth field, and a smooth target that has nothing to do with it."""
    rng = np.random.default_rng(seed)
    field = gaussian_filter(rng.normal(size=(n, 80)), (3, 1), mode="wrap")
    return field / field.std(), gaussian_filter1d(rng.normal(size=n), 3, mode="wrap")


def yearly(values):
    months = xr.DataArray(
        values.repeat(2, axis=0),
        {"time": pd.date_range("1900", periods=2 * len(values), freq="6MS")},
        ("time", "x"),
    )
    return months.groupby("time.year").mean()


FORMS = {
    "yearly means": yearly,
    "plain numbers": lambda values: xr.DataArray(values, {"time": np.arange(N) / 4}, ("time", "x")),
    "date column": lambda values: pd.DataFrame(values).assign(when=pd.date_range("2000", periods=N)),
}


@pytest.mark.filterwarnings("ignore:Left out", "error:The .* change smoothly")
@pytest.mark.parametrize("method", METHODS)
def test_the_labels_give_the_same_blocks_as_the_argument(method):
    X, y = record(0)
    expected = METHODS[method](X, y, time=True).decomp.summary().facts["folds"]
    assert "blocks of time with a gap of" in expected
    for form in FORMS.values():
        assert METHODS[method](form(X), y).decomp.summary().facts["folds"] == expected
    assert METHODS[method](yearly(X), y, time=False).decomp.summary().facts["folds"].endswith("random")


@pytest.mark.parametrize("method", METHODS)
def test_a_record_with_no_time_gets_one_warning(method):
    with pytest.warns(UserWarning, match="time=True") as caught:
        METHODS[method](*record(0))
    assert sum("time=True" in str(warning.message) for warning in caught) == 1


@pytest.mark.parametrize(
    ("method", "own"),
    [
        ("cur", {"n_columns": 3}),
        ("gpower", {"k": 1, "n_nonzero": 3}),
        ("supsvd", {"k": 1, "n_nonzero": 3, "y": record(0)[1]}),
        ("fsa", {"k": 2, "y": record(0)[1]}),
    ],
)
def test_stability_takes_time(method, own):
    fit = xdecomp.stability(record(0)[0], method, n_resamples=3, time=True, **own)
    blocks = fit.in_subsample.values.reshape(3, 12, -1)
    assert (blocks == blocks[..., :1]).all()
    assert "blocks of time" in fit.decomp.summary()


def test_an_unrelated_smooth_target_shows_no_skill():
    fits = [METHODS["cv_fsa"](yearly(X), y) for X, y in map(record, range(5))]
    assert np.mean([1 - fit.cv_mean.min() / fit.cv_null for fit in fits]) < 0.15
    assert sum(bool(fit.beats_null) for fit in fits) <= 1
    pairs = ((yearly(record(seed)[0]), record(seed + 99)[0][:, :20]) for seed in range(15))
    ratios = [xdecomp.supsvd(*pair, 2).supervised_ratio for pair in pairs]
    assert np.mean(ratios) < 0.05


def test_cur_claims_its_later_error():
    ratios = []
    for seed in range(4):
        field = record(seed, N + LATER)[0]
        fit = METHODS["cur"](yearly(field[:N]), None)
        ratios.append(fit.cv_error.values.flat[-1] / fit.decomp.score(field[N + 20 : -20]).rmse)
    assert np.mean(ratios) == pytest.approx(1, abs=0.15)
