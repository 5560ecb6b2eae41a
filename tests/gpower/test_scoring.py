"""`score` and `inverse_transform`, which GPower and SupSVD share."""

import numpy as np
import pytest
import scipy.sparse as sp
import xarray as xr

import xdecomp
from tests.storage import MAIN_STORAGES, labelled, peak_bytes
from xdecomp.datasets import make_ocean_field, make_supervised

DATA = make_supervised(120, 30, noise=0.4)
X, Y = np.where(np.abs(DATA.X.values) > 0.4, DATA.X.values + 1, 0), DATA.covariates.values
FITS = {
    "gpower": lambda data, **shared: xdecomp.gpower(data, 2, n_nonzero=5, **shared),
    "supsvd": lambda data, **shared: xdecomp.supsvd(data, Y[:80], 2, **shared),
    "sparse": lambda data, **shared: xdecomp.supsvd(data, Y[:80], 2, n_nonzero=5, **shared),
}


def root_mean_square(errors):
    return np.sqrt(np.nanmean(np.asarray(errors) ** 2))


@pytest.mark.parametrize("storage", MAIN_STORAGES)
@pytest.mark.parametrize(
    ("method", "y"), [("gpower", ()), ("supsvd", ()), ("supsvd", (Y[80:],)), ("sparse", (Y[80:],))]
)
@pytest.mark.parametrize("standardize", [False, True])
def test_score_is_the_error_of_reconstruct(storage, method, y, standardize):
    fit, scale = (
        FITS[method](labelled(X[:80]), standardize=standardize),
        X[:80].std(axis=0, ddof=1) ** standardize,
    )
    errors, null = fit.decomp.reconstruct(labelled(X[80:]), *y) - X[80:], X[80:] - X[:80].mean(axis=0)
    new = labelled(X[80:, ::-1], storage, [f"x{j}" for j in range(29, -1, -1)])
    assert fit.decomp.score(new, *y).to_dict() == pytest.approx(
        {"rmse": root_mean_square(errors / scale), "null_rmse": root_mean_square(null / scale)}
    )


@pytest.mark.parametrize("missing", ["drop", "mean"])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_score_leaves_gaps_out(missing, convert):
    fit, new = FITS["gpower"](X[:80], missing=missing), X[80:].copy()
    new[np.random.default_rng(0).random(new.shape) < 0.05] = np.nan
    assert fit.decomp.score(convert(new))["rmse"] == pytest.approx(
        root_mean_square(fit.decomp.reconstruct(new) - new)
    )


def test_score_keeps_sparse_data_sparse():
    values = sp.random_array((20_000, 10_000), density=1e-3, format="csr", rng=np.random.default_rng(0))
    fit = xdecomp.gpower(values, 2, n_nonzero=5)
    assert peak_bytes(lambda: fit.decomp.score(values)) < 2e7
    rmse, null = fit.decomp.score(values)
    assert 1 - (rmse / null) ** 2 == pytest.approx(float(fit.explained_variance_ratio.sum()))


@pytest.mark.parametrize("method", FITS)
def test_inverse_transform_takes_scores_in_any_form(method):
    data = labelled(X[:80])
    fit = FITS[method](data, standardize=True)
    scores, expected = fit.decomp.transform(data), fit.decomp.reconstruct(data)
    for form in (scores, scores[:, ::-1].T, scores.to_pandas(), scores.values, scores.chunk(observation=30)):
        found = fit.decomp.inverse_transform(form)
        assert found.dims == data.dims
        np.testing.assert_allclose(found, expected, atol=1e-9)
    assert found.chunks is not None
    np.testing.assert_allclose(
        fit.decomp.inverse_transform(scores.values[0].tolist()), expected[0], atol=1e-9
    )
    for wrong in (
        scores[:, :1],
        np.ones((4, 3)),
        scores.assign_coords(component=[0, 1]),
        scores.rename(component="a"),
    ):
        with pytest.raises(ValueError, match="must have a 'component' dimension with 1, 2"):
            fit.decomp.inverse_transform(wrong)


def test_inverse_transform_gives_a_map():
    ocean = make_ocean_field()
    fit = ocean.decomp.gpower(2, sparsity=0.9, feature_weights=np.sqrt(np.cos(np.deg2rad(ocean.lat))))
    maps = fit.decomp.inverse_transform(fit.scores)
    xr.testing.assert_allclose(
        maps.reset_coords(drop=True), fit.decomp.reconstruct(ocean).sst.reset_coords(drop=True)
    )
