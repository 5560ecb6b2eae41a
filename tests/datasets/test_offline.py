import sys

import numpy as np
import pytest
import sklearn.datasets
import xarray as xr

from tests.data import data_path
from xdecomp import datasets

SIMULATORS = [
    datasets.make_spectral,
    datasets.make_correlated,
    datasets.make_sparse_components,
    datasets.make_supervised,
    datasets.make_ocean_field,
]


def test_breast_cancer_has_named_measurements_and_the_right_diagnoses():
    cancer = datasets.load_breast_cancer()
    frame = sklearn.datasets.load_breast_cancer(as_frame=True).data
    assert list(cancer.data_vars) == list(frame.columns)
    np.testing.assert_array_equal(cancer.to_dataarray().T, frame)
    assert cancer.diagnosis.to_series().value_counts().to_dict() == {"benign": 357, "malignant": 212}


def test_diabetes_has_true_names_and_interactions():
    diabetes = datasets.load_diabetes(interactions=True)
    scaled, progression = sklearn.datasets.load_diabetes(return_X_y=True)
    assert (len(datasets.load_diabetes().data_vars), len(diabetes.data_vars)) == (10, 55)
    np.testing.assert_array_equal(diabetes["progression"], progression)
    # scikit-learn scales each column to a norm of 1.
    np.testing.assert_allclose(diabetes["age × body mass"], 442 * scaled[:, 0] * scaled[:, 2])
    assert xr.corr(diabetes["cholesterol"] / diabetes["HDL"], diabetes["cholesterol ratio"]) > 0.95


def test_digits_are_upright_images():
    digits = datasets.load_digits()
    assert digits.pixels.sizes == {"observation": 1797, "row": 8, "column": 8}
    ones = digits.pixels[digits.digit == 1].mean("observation")
    assert ones.sel(column=4).sum() > 2 * ones.sel(row=4).sum()


def test_ostia_is_the_met_offices_field():
    ostia = datasets.load_ostia()
    with xr.open_dataset(data_path("ostia_monthly.nc")) as source:
        np.testing.assert_array_equal(ostia["sst"], source["surface_temperature"])
        np.testing.assert_array_equal(ostia["time"], source["time"])
        for name in ("latitude", "longitude"):
            np.testing.assert_allclose(ostia[name], source[name], atol=6e-4)
    assert list(ostia.data_vars) == ["sst"]
    assert ostia["sst"].sel(latitude=0, longitude=200).notnull().all()
    # The air pressure at Darwin is known to follow the temperature of the Niño 3.4 region.
    assert (
        xr.corr(ostia["soi"], ostia["sst"].sel(longitude=slice(190, 240)).mean(["latitude", "longitude"]))
        < -0.5
    )
    assert "Met Office" in ostia.attrs["credit"]


def test_ostia_names_the_package_that_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "iris_sample_data", None)
    with pytest.raises(ModuleNotFoundError, match="pip install iris-sample-data"):
        datasets.load_ostia()


@pytest.mark.parametrize("make", SIMULATORS)
def test_simulators_follow_the_seed_and_hold_one_feature_variable(make):
    assert len(make().data_vars) == 1
    xr.testing.assert_identical(make(), make(random_state=0))
    assert not make().equals(make(random_state=1))


@pytest.mark.parametrize(
    "make",
    [
        *SIMULATORS,
        datasets.load_digits,
        datasets.load_breast_cancer,
        datasets.load_ostia,
        datasets.load_diabetes,
    ],
)
def test_every_set_survives_netcdf(make, tmp_path):
    make().to_netcdf(tmp_path / "set.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "set.nc"), make())


@pytest.mark.parametrize("shape", [(300, 80), (40, 90)])
def test_spectral_signal_has_the_planted_svd_and_unit_noise(shape):
    clean = datasets.make_spectral(*shape, noise=0)
    _, values, vectors = np.linalg.svd(clean.X.values, full_matrices=False)
    rank = min(60, *shape)
    np.testing.assert_allclose(values[:rank], np.sqrt(np.prod(shape)) / np.arange(1, rank + 1))
    np.testing.assert_allclose(values[:rank], clean.true_singular_values)
    np.testing.assert_allclose(values[rank:], 0, atol=1e-10)
    np.testing.assert_allclose(abs(vectors[:rank] @ clean.true_loadings.values.T), np.eye(rank), atol=1e-9)
    noisy = datasets.make_spectral(*shape, dtype="float32")
    assert noisy.X.dtype == np.float32
    assert float((noisy.X - clean.X).std()) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("correlation", [0.9, -0.5, 0])
def test_correlated_design_has_the_stated_covariance(correlation):
    design = datasets.make_correlated(40_000, 30, k=2, correlation=correlation)
    lags = abs(np.subtract.outer(np.arange(30), np.arange(30)))
    np.testing.assert_allclose(np.cov(design.X.T), float(correlation) ** lags, atol=0.04)


def test_correlated_targets():
    tasks = ("regression", "classification", "noisy")
    regression, separable, noisy = (datasets.make_correlated(20_000, 40, k=3, task=task) for task in tasks)
    assert np.flatnonzero(regression.true_coef).tolist() == [9, 19, 29]
    predictor = regression.X.values[:, [9, 19, 29]].sum(axis=1)
    assert np.std(regression.y.values - predictor) == pytest.approx(1, abs=0.03)
    np.testing.assert_array_equal(separable.y, predictor > 0)
    assert np.mean(noisy.y.values != separable.y.values) == pytest.approx(0.05, abs=0.005)


def test_sparse_components_are_the_principal_components():
    planted = datasets.make_sparse_components(k=4, n_nonzero=7, noise=0)
    assert np.count_nonzero(planted.true_weights, axis=1).tolist() == [7] * 4
    vectors = np.linalg.svd(planted.X.values)[2][:4]
    np.testing.assert_allclose(abs(vectors @ planted.true_weights.values.T), np.eye(4), atol=1e-10)


@pytest.mark.parametrize(
    ("case", "explained", "unexplained"),
    [("supervised", [9, 4], [9, 4]), ("pca", [0, 0], [9, 4]), ("reduced_rank", [9, 4], [0, 0])],
)
def test_supervised_cases_split_the_score_variance(case, explained, unexplained):
    model = datasets.make_supervised(20_000, 12, case=case, noise=2)
    expected = model.covariates.values @ model.true_coef.values
    np.testing.assert_allclose(expected.var(axis=0), explained, rtol=0.05)
    np.testing.assert_allclose((model.true_scores.values - expected).var(axis=0), unexplained, rtol=0.05)
    np.testing.assert_allclose(model.true_score_variance, unexplained)
    signal = model.true_scores.values @ model.true_loadings.values
    assert np.std(model.X.values - signal) == pytest.approx(2, rel=0.02)


def test_ocean_field_is_its_modes_plus_noise_and_missing_over_land():
    ocean = datasets.make_ocean_field()
    assert 0.1 < ocean.land.mean() < 0.4
    assert (ocean.sst.isnull() == ocean.land).all()
    signal = xr.dot(ocean.true_scores, ocean.true_patterns, dim="component")
    assert float((ocean.sst - signal).std()) == pytest.approx(0.15, rel=0.02)


@pytest.mark.parametrize(
    ("make", "arguments", "message"),
    [
        (datasets.make_spectral, {"n_observations": 1e3}, "n_observations must be a whole number"),
        (datasets.make_spectral, {"dtype": int}, "dtype must be one of"),
        (datasets.make_spectral, {"noise": -1}, "noise .* not -1"),
        (datasets.make_correlated, {"n_features": 50}, "at least 100, got 50"),
        (datasets.make_correlated, {"task": "binomial"}, "task must be one of"),
        (datasets.make_correlated, {"correlation": 1}, "correlation must"),
        (datasets.make_sparse_components, {"n_features": 20}, "3 by 30"),
        (datasets.make_supervised, {"k": 5}, "n_covariates=4"),
        (datasets.make_ocean_field, {"n_lat": 0}, "n_lat"),
    ],
)
def test_bad_arguments_are_named(make, arguments, message):
    with pytest.raises(ValueError, match=message):
        make(**arguments)
