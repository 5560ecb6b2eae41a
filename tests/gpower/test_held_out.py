"""The held-out curve beside folds that are fitted and scored one by one, and the count that it chooses."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.model_selection import KFold

import xdecomp
from tests.data import read_table
from tests.storage import CountingSource, peak_bytes, round_trip
from xdecomp.sklearn import GPowerPCA


def factors(n, p, seed=0, used=12):
    """Two factors, each on half of the first features."""
    rng, loadings = np.random.default_rng(seed), np.zeros((2, p))
    loadings[0, : used // 2], loadings[1, used // 2 : used] = 2, 1.5
    return rng.normal(size=(n, 2)) @ loadings + rng.normal(size=(n, p))


def explained(fit, data):
    rmse, null = fit.decomp.score(data)
    return 1 - (rmse / null) ** 2


@pytest.mark.parametrize("shape", [(90, 20), (45, 300)])
@pytest.mark.parametrize(
    ("gaps", "options"),
    [
        (0, {}),
        (0, {"center": False, "sign": 1}),
        (0, {"standardize": True, "adjust": "batch", "block": True}),
        (0.15, {"missing": "mean", "adjust": "batch"}),
        (0.15, {"missing": "pairwise", "standardize": True}),
    ],
)
def test_the_curve_is_that_of_separate_fits(shape, gaps, options):
    values = factors(*shape) + np.arange(shape[0])[:, None] % 3
    # Every row has as many gaps, so that the folds weigh the same by rows as by cells.
    values[np.random.default_rng(0).random(shape).argsort(axis=1) < gaps * shape[1]] = np.nan
    data = xr.DataArray(values, {"batch": ("row", np.resize(list("abc"), shape[0]))}, ("row", "x"))
    splits, counts = list(KFold(3).split(values)), [2, 5]
    path = data.decomp.gpower_path(2, n_nonzero=counts, cv=splits, **options)

    def squares(**size):
        fits = [(data[train].decomp.gpower(2, **size, **options), data[test]) for train, test in splits]
        return np.mean([fit.decomp.score(rest) ** 2 for fit, rest in fits], axis=0)

    # A fold's scale keeps the mean square of the whole, which differs from 1 by about 1 / n.
    tolerance = 0.01 if options.get("standardize") else 1e-6
    for count in counts:
        (errors, null), step = squares(n_nonzero=count), path.sel(n_nonzero=count)
        assert_allclose(step["cv_explained"], 1 - errors / null, atol=tolerance / 100)
        assert_allclose(step["cv_error"], np.sqrt(errors), rtol=tolerance)
    if "sign" not in options:
        errors, null = squares(rho=0)
        assert_allclose(path["cv_explained_pca"], 1 - errors / null, atol=1e-6)


def test_the_default_is_the_smallest_count_that_reaches_95_percent(tmp_path):
    values = factors(300, 60, used=40) + 2 * np.random.default_rng(1).normal(size=(300, 60))
    fit, path = xdecomp.gpower(values, 2), xdecomp.gpower_path(values, 2, n_nonzero=range(1, 33))
    count = int(path["n_nonzero"][path["cv_explained"] >= 0.95 * path["cv_explained_pca"]][0])
    assert fit["n_nonzero"].values.tolist() == [count, count]
    assert 8 < count <= 20
    step = round_trip(path, tmp_path, "nc").sel(n_nonzero=count)
    assert_allclose(fit["cv_explained"].sel(n_selected=count), step["cv_explained"])
    assert_allclose(step.decomp.transform(values), fit["scores"], atol=1e-9)
    assert_allclose(GPowerPCA().fit(values).components_, fit["weights"])
    assert_allclose(
        xdecomp.stability(values, "gpower", k=2, n_resamples=2)["support"], fit["weights"].any("component")
    )
    summary = round_trip(fit, tmp_path, "nc").decomp.summary()
    assert f"{count} in each component, the fewest that reach 95% of dense PCA" in summary
    assert "5, random" in summary
    assert path.decomp.selected()["n_nonzero"].is_monotonic_increasing


def test_the_order_of_the_rows_and_the_budget_change_nothing():
    values = factors(80, 400)
    fit = xdecomp.gpower(values, 2)
    with xdecomp.set_options(memory_budget="1MB"):
        other = xdecomp.gpower(values[::-1], 2)
    xr.testing.assert_allclose(fit["cv_explained"], other["cv_explained"], atol=1e-6)


def test_constraints_that_bar_dense_pca_aim_at_the_best_count():
    fit = xdecomp.gpower(factors(300, 30), 2, exclude=np.arange(30) < 6)
    assert fit["cv_count"] <= 6
    assert "95% of the best count" in fit.decomp.summary()


@pytest.mark.parametrize("k", [1, 11, 13])
@pytest.mark.parametrize("used", [0, 40])
def test_no_k_is_worse_than_the_null(k, used):
    """Folds of 12 rows have 11 components."""
    values = factors(415, 40, used=used)
    fit = xdecomp.gpower(values[:15], k)
    assert explained(fit, values[15:]) > 0.8 * explained(xdecomp.gpower(values[:15], k, 0), values[15:]) > 0


@pytest.mark.parametrize("p", [50, 256, 4096])
def test_one_more_feature_makes_no_step(p):
    """At the sizes where chance counts, the Gram matrix is given up, and features are screened."""
    values = factors(240, p + 1, used=40)
    below, above = (xdecomp.gpower(values[:40, :size], 2, n_nonzero=10, cv=3) for size in (p, p + 1))
    assert_allclose(below["cv_error"], above["cv_error"], rtol=0.01)
    assert_allclose(below.decomp.score(values[40:, :p]), above.decomp.score(values[40:]), rtol=0.01)


def test_smooth_noise_and_repeated_rows_claim_no_more_than_they_keep():
    noise = np.random.default_rng(0).normal(size=(700, 200))
    smooth = lfilter([1], [1, -0.9], noise, axis=0)[100:]
    field = xr.DataArray(smooth, {"time": pd.date_range("2000", periods=600)}, ("time", "x"))
    fit = field[:150].decomp.gpower(5)
    assert "blocks of time with a gap" in fit.decomp.summary()
    assert_allclose(
        fit["cv_error"].sel(n_selected=fit["cv_count"]), fit.decomp.score(field[200:])["rmse"], rtol=0.1
    )
    with pytest.warns(UserWarning, match="nothing names a time"):
        assert xdecomp.gpower(smooth[:150], 5)["cv_explained_pca"] > 5 * fit["cv_explained_pca"]
    subjects = np.repeat(np.arange(20), 4)
    fit = xdecomp.gpower(noise[subjects], 5, n_nonzero=200, groups=subjects)
    assert fit["cv_explained"] < 0.05
    with pytest.raises(ValueError, match="every observation in one group"):
        xdecomp.gpower(noise, 2, groups=np.zeros(700))


@pytest.mark.parametrize("missing", ["mean", "pairwise"])
def test_the_claim_holds_on_a_real_inventory(missing):
    answers = read_table("bfi").loc[:, "A1":"O5"]
    fit = xdecomp.gpower(answers[:1400], 5, missing=missing, standardize=True)
    assert_allclose(
        fit["cv_explained"].sel(n_selected=fit["cv_count"]), explained(fit, answers[1400:]), atol=0.02
    )


def test_the_search_of_tall_data_takes_a_few_reads(streamed):
    source = CountingSource(factors(3000, 100, used=80), (500, 100))
    xdecomp.gpower(source.array, 2)
    assert source.reads <= 5


def test_many_folds_stay_within_the_budget():
    values = factors(4000, 8, used=8)
    with xdecomp.set_options(memory_budget="2MB"):
        assert peak_bytes(lambda: xdecomp.gpower(values, 1, n_nonzero=8, cv=80)) < 2e6


def test_the_estimator_adjusts_for_columns_of_its_table():
    table = pd.DataFrame(factors(90, 6, used=6), columns=list("abcdef")).assign(site=list("xyz") * 30)
    fit = xdecomp.gpower(table, 2, n_nonzero=2, adjust="site", exclude=["a"])
    estimator = GPowerPCA(n_nonzero=2, adjust="site", exclude=["a"]).fit(table)
    assert_allclose(scores := estimator.transform(table), fit["scores"], atol=1e-9)
    assert_allclose(estimator.components_, np.pad(fit["weights"], ((0, 0), (0, 1))))
    assert_allclose(estimator.inverse_transform(scores, table["site"]), fit.decomp.reconstruct(table))
