"""What counts as observations and features, in every form that data comes in."""

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sparse
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import xdecomp
from tests.cur import textbook
from tests.data import data_path, read_dexter
from tests.storage import MAIN_STORAGES, STORAGES, CountingSource, labelled, peak_bytes, stored

VALUES = textbook.decaying((30, 6))
NAMES = list("abcdef")
TABLE = pd.DataFrame(VALUES, columns=NAMES)


def assert_leverages(fit, values, k=2):
    columns, rows = textbook.leverages(values - values.mean(axis=0), k)
    for found, expected in ((fit.column_leverage, columns), (fit.row_leverage, rows)):
        assert_allclose(found.values[np.isfinite(found.values)], expected, atol=1e-10)


@pytest.mark.parametrize("storage", STORAGES)
def test_plain_arrays_get_default_dimensions(storage):
    fit = xdecomp.cur(stored(VALUES, storage), 2)
    assert (fit.row_leverage.dims, fit.column_leverage.dims) == (("observation",), ("variable",))
    assert_leverages(fit, VALUES)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_matrix, lambda v: stored(v, "dask_scipy")])
def test_anndata_brings_names_and_annotations(convert):
    cells = pd.DataFrame(
        {"age": np.sin(np.arange(30)), "kind": pd.Categorical(["x", None, "y"] * 10)},
        [f"c{i}" for i in range(30)],
    )
    data = anndata.AnnData(convert(VALUES), cells, pd.DataFrame(index=NAMES))
    fit = xdecomp.cur(data, 2, correlation="age")
    assert list(fit["variable"].values) == NAMES
    xr.testing.assert_allclose(fit, xdecomp.as_dataarray(data).decomp.cur(2, correlation="age"))


def test_as_dataarray_shares_sparse_memory_and_keeps_text_as_coordinates():
    matrix = sp.csr_array(VALUES)
    assert np.shares_memory(xdecomp.as_dataarray(matrix).data.data, matrix.data)
    assert_allclose(
        xdecomp.as_dataarray(stored(VALUES, "dask_scipy")).mean("observation").compute().data.todense(),
        VALUES.mean(axis=0),
    )
    array = xdecomp.as_dataarray(TABLE.assign(name="x"))
    assert array.shape == (30, 6)
    assert array["name"].dims == ("observation",)
    assert_array_equal(xdecomp.as_dataarray(TABLE.to_xarray()), VALUES)


@pytest.mark.parametrize(
    "data",
    [
        TABLE,
        TABLE.to_xarray(),
        labelled(VALUES, columns=NAMES),
        labelled(VALUES, columns=NAMES).rename(variable="gene").to_dataset(name="counts"),
    ],
)
def test_variables_by_list_or_inclusive_slice(data):
    assert_leverages(xdecomp.cur(data, 2, variables=slice("b", "e")), VALUES[:, 1:5])
    assert_leverages(xdecomp.cur(data, 2, variables=["f", "a", "c"]), VALUES[:, [5, 0, 2]])
    for variables, message in (
        (["a", "bb"], "'bb'"),
        (slice("a", "z"), "'z'"),
        (slice("e", "b"), "nothing"),
        (["a", "a"], "more than once"),
    ):
        with pytest.raises(ValueError, match=message):
            xdecomp.cur(data, 1, variables=variables)


@pytest.mark.parametrize("form", [lambda table: table, xr.Dataset.from_dataframe])
def test_text_and_dates_are_left_out_with_one_warning(form):
    data = form(
        TABLE.assign(
            who="x", when=pd.Timestamp("2020"), typed=["1.5"] * 30, level=pd.Categorical([1, 2] * 15)
        )
    )
    with pytest.warns(UserWarning, match="'who', 'when', 'typed', 'level'") as caught:
        assert_leverages(xdecomp.cur(data, 2), VALUES)
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(TypeError, match="'who'"):
        xdecomp.cur(data, 2, variables=["a", "who"])


def test_dim_may_be_any_axis_or_several():
    cube = xr.DataArray(VALUES.reshape(5, 6, 2, 3), dims=("member", "time", "y", "x")).transpose(
        "y", "time", "x", "member"
    )
    for data in (
        cube,
        cube.chunk(time=4, member=2, x=2),
        cube.copy(data=sparse.COO.from_numpy(cube.values)),
        cube.to_dataset(name="t"),
    ):
        fit = data.decomp.cur(2, dim=["member", "time"])
        assert (fit.row_leverage.dims, fit.column_leverage.dims) == (("member", "time"), ("y", "x"))
        assert_leverages(fit, VALUES)
    with pytest.raises(ValueError, match="'tim'"):
        cube.decomp.cur(2, dim="tim")


def test_fields_on_one_grid_and_of_different_shapes():
    first, second = VALUES[:, :4].reshape(30, 2, 2), textbook.decaying((30, 4), 1).reshape(30, 2, 2)
    data = xr.Dataset(
        {"u": (("time", "y", "x"), first), "v": (("x", "time", "y"), second.transpose(2, 0, 1))},
        {"y": [5.0, 1.0]},
    )
    fit = data.decomp.cur(2)
    assert fit.column_leverage.dims == ("variable", "y", "x")
    assert_leverages(fit, np.hstack([first.reshape(30, 4), second.reshape(30, 4)]))
    fit = data[["u"]].assign(index=("time", VALUES[:, 4])).decomp.cur(2, columns=1)
    assert fit.column_leverage.dims == ("feature",)
    assert list(fit["variable"].values) == ["u"] * 4 + ["index"]
    assert_array_equal(fit.y, [5, 5, 1, 1, np.nan])
    assert_leverages(fit, VALUES[:, :5])


@pytest.mark.parametrize("chunks", [None, {}, {"time": 7}, {"latitude": 10, "longitude": 250}])
@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("sst_ndjfm_anom", "sst"),
        ("ostia_monthly", "surface_temperature"),
        ("A1B_north_america", "air_temperature"),
    ],
)
def test_netcdf_files_need_no_preparation(streamed, recwarn, name, field, chunks):
    with xr.open_dataset(data_path(f"{name}.nc"), chunks=chunks) as data:
        fit = data.decomp.cur(k=5, center=True)
        values = data[field].values.astype(float)
        assert fit.column_leverage.dims == ("latitude", "longitude")
        assert_array_equal(fit.time, data.time)
    assert not [warning for warning in recwarn if "Left out" in str(warning.message)]
    assert_array_equal(fit.column_leverage.isnull(), np.isnan(values[0]))
    ocean = values[:, ~np.isnan(values[0])]
    assert_leverages(fit, ocean - ocean.mean(axis=0), 5)


def test_dexter_is_standardised_without_becoming_dense():
    counts = read_dexter()[0]
    data, fits = xdecomp.as_dataarray(counts), []
    xdecomp.cur(VALUES, 2)
    peak = peak_bytes(lambda: fits.append(data.decomp.cur(10, standardize=True)))
    used = counts.sum(axis=0) > 0
    assert peak < 8 * 300 * used.sum() / 1.5
    assert_allclose(
        fits[0].column_leverage[used],
        textbook.leverages(textbook.standardized(counts[:, used].toarray()), 10)[0],
        atol=1e-10,
    )
    assert not fits[0].column_order[~used].any()


@pytest.mark.parametrize("storage", MAIN_STORAGES)
def test_standardising_ignores_units_and_constants(streamed, storage):
    values = VALUES * [1e-9, 1, 1e9, 1, 1, 1] + [0, 1e6, 0, 0, 0, 0]
    fit = labelled(np.column_stack([values, np.full(30, 0.1), np.zeros(30)]), storage).decomp.cur(
        2, columns=1, standardize=True
    )
    assert_allclose(
        fit.column_leverage, [*textbook.leverages(textbook.standardized(VALUES), 2)[0], 0, 0], atol=1e-9
    )
    assert list(fit.column_order.values[6:]) == [0, 0]


@pytest.mark.parametrize("storage", MAIN_STORAGES)
def test_missing_values(streamed, storage):
    values = VALUES.copy()
    values[4] = values[:, 5] = np.nan
    assert_leverages(
        labelled(values, storage).decomp.cur(2, standardize=True),
        textbook.standardized(np.delete(VALUES, 4, 0)[:, :5]),
    )
    values[7, 1] = values[9, 1] = np.nan
    data, inner = labelled(values, storage, NAMES), pd.DataFrame(np.delete(values, 4, 0)[:, :5])
    with pytest.raises(ValueError, match=r"2 missing values.*'b'.*7, 9.*drop_features"):
        data.decomp.cur(2)
    for missing, expected in (
        ("drop", inner.dropna()),
        ("drop_features", inner.dropna(axis=1)),
        ("mean", inner.fillna(inner.mean())),
    ):
        assert_leverages(
            data.decomp.cur(2, missing=missing, standardize=True), textbook.standardized(expected.to_numpy())
        )
        assert_leverages(data.decomp.cur(2, missing=missing), expected.to_numpy())


def test_feature_weights_match_by_label_and_broadcast():
    data = xr.DataArray(VALUES.reshape(30, 2, 3), {"lat": [60.0, 0.0]}, ("time", "lat", "lon"))
    weights = np.sqrt(np.cos(np.deg2rad(data.lat)))
    expected = textbook.standardized(VALUES) * np.repeat(weights.values, 3)
    assert_leverages(data.decomp.cur(2, standardize=True, feature_weights=weights[::-1]), expected)
    for named in (data.assign_coords(area=weights), xr.Dataset({"t": data, "area": weights})):
        assert_leverages(named.decomp.cur(2, standardize=True, feature_weights="area"), expected)
    mixed = xr.Dataset({"t": data, "index": ("time", VALUES[:, 0])})
    assert_leverages(
        mixed.decomp.cur(2, standardize=True, feature_weights={"t": weights, "index": 1}),
        np.column_stack([expected, textbook.standardized(VALUES[:, 0])]),
    )
    with pytest.raises(ValueError, match=r"feature_weights lacks.*lat=0"):
        data.decomp.cur(2, feature_weights=weights[:1])


@pytest.mark.parametrize("storage", MAIN_STORAGES)
@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (np.zeros((5, 3)), {"center": False}, "all zeros"),
        (np.ones((5, 3)), {"center": True}, "constant"),
        (VALUES[:1], {"standardize": True}, "one observation"),
        (np.full((5, 3), np.nan), {}, "NaN throughout"),
        (np.where(VALUES[3, 2] == VALUES, -np.inf, VALUES), {}, "infinite.*'x2'"),
        (np.where(VALUES[0, 2] == VALUES, np.inf, VALUES), {"missing": "mean"}, "infinite.*'x2'"),
        (VALUES * 1e200, {}, "too large"),
        (VALUES, {"k": 7}, "k=7 is above the rank"),
        (VALUES[:, [0, 1, 0, 1]], {"k": 3}, "rank of the data, which is 2"),
    ],
)
def test_degenerate_data_names_its_cause(streamed, storage, values, options, message):
    with pytest.raises(ValueError, match=message):
        labelled(values, storage).decomp.cur(**options)


@pytest.mark.parametrize("storage", MAIN_STORAGES)
@pytest.mark.parametrize("values", [VALUES[:1], VALUES[:, :1], VALUES[:1, :1]])
def test_one_row_or_column_is_reproduced_exactly(streamed, storage, values):
    data = labelled(values, storage)
    fit = data.decomp.cur(center=False)
    assert fit.relative_error < 1e-14
    assert_allclose(fit.decomp.reconstruct(data), values)


@pytest.mark.parametrize(
    ("data", "kind", "message"),
    [
        (np.empty((0, 3)), ValueError, "empty.*no observations"),
        (da.empty((3, 0)), ValueError, "empty.*no features"),
        (pd.DataFrame(), ValueError, "empty"),
        (xr.Dataset(), ValueError, "no variables"),
        (np.ones(3), ValueError, "two axes"),
        (xr.DataArray(np.ones(3)), ValueError, "no feature dimension"),
        ([[1, 2]], TypeError, "not list"),
        (VALUES * 1j, TypeError, "complex"),
        (VALUES.astype(str), TypeError, "text"),
        (sparse.COO.from_numpy(VALUES) + 1, ValueError, "fill_value"),
        (xr.DataArray(VALUES, dims=("time", "k")), ValueError, "'k'.*Rename"),
        (xr.DataArray(VALUES, dims=("component", "x")), ValueError, "'component'.*Rename"),
    ],
)
def test_unusable_input_names_its_cause(data, kind, message):
    with pytest.raises(kind, match=message):
        xdecomp.cur(data)


@pytest.mark.parametrize("storage", ["numpy", "csr"])
def test_input_is_never_modified(storage):
    values = VALUES + 1e4
    values[2, 2] = np.nan
    data = stored(values, storage)
    (data if storage == "numpy" else data.data).flags.writeable = False
    xdecomp.cur(data, 2, standardize=True, missing="mean").decomp.reconstruct(data)
    assert_array_equal(sp.csr_array(data).toarray(), values)


@pytest.mark.parametrize("form", ["float32", "int8", "masked", "fields"])
def test_large_input_is_never_copied_whole(form):
    values = textbook.decaying((200_000, 100)) * 10
    if form == "masked":
        values[:, :5] = np.nan
    elif form == "fields":
        values = xr.Dataset(
            {
                name: (("t", "x"), part.copy())
                for name, part in zip("uv", np.split(values, 2, axis=1), strict=True)
            }
        )
    else:
        values = values.astype(form)
    assert peak_bytes(lambda: xdecomp.cur(values, 2, standardize=True)) < 0.25 * 8 * 200_000 * 100


@pytest.mark.parametrize(("budget", "reads"), [("4MB", 3), ("1GB", 1)])
def test_reads_of_a_dask_source(budget, reads):
    source = CountingSource(textbook.decaying((20_000, 60)), (2000, 60))
    with xdecomp.set_options(memory_budget=budget):
        fit = xdecomp.cur(source.array, 5, n_columns=10, n_rows=40, standardize=True)
    assert source.reads <= reads
    assert_leverages(fit, textbook.standardized(source.values), 5)
