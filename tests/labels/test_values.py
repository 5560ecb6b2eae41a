"""What a value carries reaches the fit: masks, categories, sparsity, units and byte order."""

import anndata
import dask.array as da
import netCDF4
import numpy as np
import pandas as pd
import pint
import pytest
import scipy.sparse as sp
import xarray as xr
from numpy.testing import assert_allclose

import xdecomp
from tests.methods import METHODS, assert_same_answer
from tests.storage import peak_bytes

X = np.random.default_rng(0).normal(size=(60, 12))
Y = 2 * X[:, 1] - 3 * X[:, 4]
NAMES = list("abcdefghijkl")
UNITS = pint.UnitRegistry()


def hidden(values, where=3):
    """Masked at one place, over a value that would wreck any fit."""
    masked = np.ma.array(values, copy=True)
    masked[where] = -9999
    masked[where] = np.ma.masked
    return masked


def terms(fit):
    return fit.decomp.selected()["coef"].to_dict()


@pytest.mark.parametrize("wrap", [lambda y: y, lambda y: da.from_array(y, 25)], ids=["numpy", "dask"])
@pytest.mark.parametrize("argument", ["y", "weights", "offset"])
def test_a_masked_entry_is_missing(argument, wrap):
    arguments = {"y": Y, "weights": np.ones(60), "offset": np.zeros(60)}
    arguments[argument] = wrap(hidden(arguments[argument]))
    fit = xdecomp.fsa(X, k=2, missing="drop", **arguments)
    assert terms(fit) == pytest.approx({1: 2, 4: -3})
    assert fit.fitted.isnull().values.nonzero()[0].tolist() == [3]
    with pytest.raises(ValueError, match=f"{argument} has 1 missing"):
        xdecomp.fsa(X, k=2, **arguments)


@pytest.mark.parametrize("method", METHODS)
def test_masked_data_from_netcdf4(tmp_path, method):
    counts = np.round(X * 100).astype(np.int16)
    with netCDF4.Dataset(tmp_path / "data.nc", "w") as file:
        file.createDimension("row", 60), file.createDimension("column", 12)
        file.createVariable("x", "i2", ("row", "column"), fill_value=-9999)[:] = hidden(counts, (3, 1))
        masked = file["x"][:]
    expected = METHODS[method](np.where(masked.mask, np.nan, counts), Y, missing="drop")
    for data in (masked, da.from_array(masked, (25, 12))):
        assert_same_answer(method, METHODS[method](data, Y, missing="drop"), expected)


def test_masks_in_classes_covariates_feature_weights_and_new_data():
    fit = xdecomp.fsa(X, hidden((Y > 0).astype(int)), "binomial", k=2, missing="drop")
    assert fit["classes"].values.tolist() == [0, 1]
    assert fit["classes"].dtype.kind == "i"
    assert np.isnan(fit.decomp.predict(hidden(X, (5, 4)))).values.nonzero()[0].tolist() == [5]
    supervised = xdecomp.supsvd(X, hidden(X[:, :2] + 1, (3, 0)), 1, missing="drop")
    assert_allclose(supervised.covariate_center, np.delete(X[:, :2] + 1, 3, 0).mean(axis=0))
    assert supervised.decomp.predict(hidden(X[:5, :2], (3, 0)))[3].isnull().all()
    with pytest.raises(ValueError, match="feature_weights is NaN at 3"):
        xdecomp.cur(X, 2, feature_weights=hidden(np.ones(12)))


BATCH = pd.Categorical(np.arange(60) % 3 + 1)
STATUS = pd.Categorical(np.where(Y + X[:, 0] > 0, "case", "control"), ["control", "case"], ordered=True)


def through_a_store(table, folder):
    xdecomp.to_sparse_zarr(CARRIERS["anndata"](table, folder), folder / "cells.zarr")
    return xdecomp.open_sparse(folder / "cells.zarr")


def through_netcdf(table, folder):
    xdecomp.as_dataarray(table).to_netcdf(folder / "table.nc")
    return xr.load_dataarray(folder / "table.nc")


CARRIERS = {
    "anndata": lambda table, _: anndata.AnnData(
        sp.csr_array(table[NAMES].to_numpy()), table.drop(columns=NAMES), pd.DataFrame(index=NAMES)
    ),
    "as_dataarray": lambda table, _: xdecomp.as_dataarray(table),
    "anndata as_dataarray": lambda table, _: xdecomp.as_dataarray(CARRIERS["anndata"](table, _)),
    "dataset as_dataarray": lambda table, _: xdecomp.as_dataarray(table.to_xarray()),
    "index levels": lambda table, _: table.set_index(["batch", "status"], append=True),
    "chunked": lambda table, _: xdecomp.as_dataarray(table).chunk(observation=25),
    "joined": lambda table, _: xr.concat(
        [
            xdecomp.as_dataarray(part.assign(batch=part["batch"].cat.remove_unused_categories()))
            for part in (table[:2], table[2:])
        ],
        "observation",
    ),
    "netcdf": through_netcdf,
    "store": through_a_store,
}


@pytest.mark.parametrize("carrier", CARRIERS)
def test_categories_keep_their_type_and_order(tmp_path, carrier):
    values = X + 5 * np.outer(BATCH == 2, np.arange(12) > 7)
    table = pd.DataFrame(values, [f"c{i}" for i in range(60)], NAMES).assign(batch=BATCH, status=STATUS)
    data = CARRIERS[carrier](table, tmp_path)
    supervised = xdecomp.supsvd(data, "batch", 1)
    assert supervised["covariate"].values.tolist() == ["batch=2", "batch=3"]
    assert supervised.supervised_ratio > 0.95
    fit = xdecomp.fsa(data, "status", "binomial", k=2)
    assert fit["classes"].values.tolist() == ["control", "case"]
    assert terms(fit)["b"] > 0 > terms(fit)["e"]


def test_a_dense_or_text_column_leaves_a_sparse_table_sparse():
    matrix = sp.random_array((20_000, 400), density=0.005, rng=0, format="csc")
    table = pd.DataFrame(
        {f"g{j}": pd.arrays.SparseArray(matrix[:, [j]].toarray()[:, 0], fill_value=0.0) for j in range(400)}
    )
    age = np.random.default_rng(0).normal(size=20_000)
    table.insert(7, "age", age)
    table.insert(3, "who", "x")
    target, fits = 2 * age + 50 * matrix[:, [5]].toarray()[:, 0], []
    with pytest.warns(UserWarning, match="'who'"):
        peak = peak_bytes(lambda: fits.append(xdecomp.fsa(table, target, k=2)))
    assert terms(fits[0]) == pytest.approx({"age": 2, "g5": 50})
    assert peak < 8 * 20_000 * 400 / 3
    assert xdecomp.as_dataarray(table).data.nnz == matrix.nnz + 20_000


@pytest.mark.parametrize("method", METHODS)
def test_pint_quantities_and_big_endian_arrays(method):
    expected, swapped = METHODS[method](X, Y), X.astype(">f8")
    labels = {"row": np.arange(60).astype(">i4"), "x": np.arange(12).astype(">f4")}
    for data, target in (
        (X * UNITS.m, Y * UNITS.K),
        (xr.DataArray(X * UNITS.m), xr.DataArray(Y * UNITS.K)),
        (xr.Dataset({"x": (("i", "j"), X * UNITS.m)}), Y),
        (swapped, Y.astype(">f8")),
        (pd.DataFrame(dict(enumerate(swapped.T))), pd.Series(Y.astype(">f8"))),
        (xr.DataArray(swapped, labels), xr.DataArray(Y.astype(">f8"), {"row": labels["row"]})[::-1]),
    ):
        assert_same_answer(method, METHODS[method](data, target), expected)


def test_big_endian_classes_and_labels_of_new_data():
    data = xr.DataArray(X, dims=("row", "x"), coords={"x": np.arange(12).astype(">i4")})
    fit = xdecomp.fsa(data, (Y > 0).astype(">i2"), "binomial", k=2)
    assert_allclose(fit.decomp.predict(data[:, ::-1]), fit.decomp.predict(X))


@pytest.mark.parametrize("form", [lambda array: array, lambda array: array.to_dataset(name="depth")])
def test_a_quantity_is_converted_to_the_fitted_units(form):
    fit = xdecomp.cur(form(xr.DataArray(X * UNITS.m)), 3)
    for verb in (fit.decomp.predict, fit.decomp.transform):
        found = verb(form(xr.DataArray(X * 100 * UNITS.cm)))
        assert_allclose(found, verb(X))
        assert found.attrs["units"] == "meter"
    assert_allclose(
        fit.decomp.predict(100 * fit.decomp.transform(X).values * UNITS.cm), fit.decomp.predict(X)
    )


@pytest.mark.parametrize("method", ["cur", "gpower", "supsvd", "fsa"])
def test_a_masked_weight_drops_its_observation(method):
    weights, kept = hidden(1 + X[:, 0] ** 2), np.arange(60) != 3
    fit = METHODS[method](X, Y, weights=weights, missing="drop")
    expected = METHODS[method](X[kept], Y[kept], weights=weights.compressed())
    assert_same_answer(method, fit.isel(observation=kept), expected)
    with pytest.raises(ValueError, match="weights has 1 missing"):
        METHODS[method](X, Y, weights=weights)
