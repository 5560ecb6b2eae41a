"""Tables and grids as people bring them give, in every method, the answer of the plain array."""

import io

import numpy as np
import pandas as pd
import pytest
import sparse
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import xdecomp
from tests.methods import METHODS, assert_same_answer, problem
from tests.storage import round_trip

RAW, TARGET = problem(48, 8)
VALUES = np.column_stack([np.round(RAW[:, 0]), RAW[:, 1], RAW[:, 2] > 0, RAW[:, 3:]])
PLAIN = pd.DataFrame(VALUES, columns=list("abcdefgh"))
PAIRS = pd.MultiIndex.from_product([["north", "south"], range(24)], names=["site", "visit"])

# Folds along time are blocks, where other folds are random.
SAME_FOLDS = {name: {"cv": list(KFold(3).split(range(48)))} for name in ("fsa", "cv_fsa")}

TABLES = {
    "nullable": PLAIN.astype({"a": "Int64", "b": "Float64", "c": "boolean"}),
    "boolean and integer": PLAIN.astype({"a": "int8", "c": bool}),
    "arrow": PLAIN.astype({"a": "int64", "c": bool}).convert_dtypes(dtype_backend="pyarrow"),
    "objects": PLAIN.astype(object),
    "sparse": PLAIN.astype(pd.SparseDtype(float, 0)),
    "non-ASCII names": PLAIN.set_axis(["été", "温度", "Δp", "a b", "x/y", "ß", "№", "😀"], axis=1),
    "reserved names": PLAIN.set_axis(
        ["k", "component", "variable", "coef", "rank", "mean", "U", "center"], axis=1
    ),
    "numbers as names": PLAIN.set_axis(range(10, 18), axis=1),
    "mixed names": PLAIN.set_axis([1, "b", 2.5, "d", None, "f", ("g", 1), "h"], axis=1),
    "MultiIndex rows": PLAIN.set_axis(PAIRS),
    "MultiIndex columns": PLAIN.set_axis(pd.MultiIndex.from_product([["x", "y"], list("abcd")]), axis=1),
    "duplicate rows": PLAIN.set_axis([1, 2] * 24),
    "zoned times": PLAIN.set_axis(pd.date_range("2020", periods=48, tz="Europe/Paris")),
    "periods": PLAIN.set_axis(pd.period_range("2020", periods=48, freq="M")),
    "categorical index": PLAIN.set_axis(pd.CategoricalIndex([f"s{i}" for i in range(48)])),
    "string dtype labels": PLAIN.set_axis(pd.Index(list("abcdefgh"), dtype="string[pyarrow]"), axis=1),
}
TABLES |= {
    f"{name} as a Dataset": xr.Dataset.from_dataframe(TABLES[name])
    for name in ("nullable", "arrow", "MultiIndex rows")
}


def cube(**coords):
    return xr.DataArray(VALUES.reshape(48, 2, 4), dims=("time", "lat", "lon"), name="t").assign_coords(coords)


def masked(values, land):
    full = np.full((48, 5), np.nan)
    full[:, np.arange(5) != land] = values
    return ("time", "cell"), full


GRIDS = {
    "descending latitude": (cube(lat=[10.0, -10.0]), None),
    "cftime": (cube(time=xr.date_range("2000", periods=48, calendar="noleap", use_cftime=True)), None),
    "times with units": (
        cube(time=("time", pd.date_range("2000", periods=48), {"units": "days", "flag": None})),
        None,
    ),
    "2-D coordinates": (
        cube(nav=(("lat", "lon"), np.arange(8.0).reshape(2, 4)), k=5, scale=("lon", np.ones(4))),
        None,
    ),
    "several observation dims": (
        xr.DataArray(VALUES.reshape(4, 12, 8), dims=("member", "time", "x")),
        ["member", "time"],
    ),
    "different shapes": (
        xr.Dataset(
            {"u": (("time", "y", "x"), VALUES[:, :6].reshape(48, 2, 3)), "v": (("time", "y"), VALUES[:, 6:])}
        ),
        None,
    ),
    "different masks": (xr.Dataset({"u": masked(VALUES[:, :4], 0), "v": masked(VALUES[:, 4:], 3)}), None),
}
HOLDERS = {
    "dense": lambda data: data,
    "sparse": lambda data: xr.apply_ufunc(sparse.COO.from_numpy, data),
    "dask": lambda data: data.chunk(time=7),
}


def check_verbs(method, fit, data, tmp_path):
    """The result survives a file, and its verbs then treat the data as they treat the plain array."""
    expected, opened = METHODS[method](VALUES, TARGET), round_trip(fit, tmp_path, "nc")
    assert str(opened.decomp.summary()) == str(fit.decomp.summary())
    if method in ("cur", "gpower", "supsvd", "fsa", "cv_fsa"):
        assert len(opened.decomp.selected()) == len(expected.decomp.selected())
        assert_allclose(
            np.ravel(opened.decomp.transform(data)), np.ravel(expected.decomp.transform(VALUES)), atol=1e-6
        )
    if method in ("cur", "gpower", "supsvd"):
        assert type(opened.decomp.reconstruct(data)) is type(data)
    if method == "dcur":
        assert_allclose(
            opened.decomp.refit(data).relative_error, expected.decomp.refit(VALUES).relative_error
        )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", TABLES)
def test_tables(tmp_path, name, method):
    data = TABLES[name]
    dim = ["site", "visit"] if name.endswith("rows as a Dataset") else None
    fit = METHODS[method](data, TARGET, dim=dim, **SAME_FOLDS.get(method, {}))
    assert_same_answer(method, fit, METHODS[method](VALUES, TARGET, **SAME_FOLDS.get(method, {})))
    check_verbs(method, fit, data, tmp_path)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", GRIDS)
@pytest.mark.parametrize("storage", HOLDERS)
def test_grids(tmp_path, storage, name, method):
    grid, dim = GRIDS[name]
    data = HOLDERS[storage](grid)
    fit = METHODS[method](data, TARGET, dim=dim, **SAME_FOLDS.get(method, {}))
    comparable = fit
    if name == "different masks" and "cell" in fit.dims:
        comparable = fit.stack(point=["variable", "cell"]).isel(point=[1, 2, 3, 4, 5, 6, 7, 9])
    assert_same_answer(method, comparable, METHODS[method](VALUES, TARGET, **SAME_FOLDS.get(method, {})))
    check_verbs(method, fit, data, tmp_path)


@pytest.mark.parametrize("method", [method for method in METHODS if "fsa" not in method])
def test_id_text_and_categorical_columns_are_named_and_left_out(method):
    table = PLAIN.assign(
        id=[f"P{i}" for i in range(48)], income=["1,200"] * 48, group=pd.Categorical(["x", "y"] * 24)
    )
    with pytest.warns(UserWarning, match="'id', 'income', 'group'"):
        assert_same_answer(method, METHODS[method](table, TARGET), METHODS[method](VALUES, TARGET))


@pytest.mark.parametrize("method", METHODS)
def test_a_numeric_id_column_is_named(method):
    with pytest.warns(UserWarning, match="'id'.*row number"):
        METHODS[method](PLAIN.assign(id=np.arange(101, 149)), TARGET)


@pytest.mark.parametrize("method", METHODS)
def test_nullable_gaps_are_missing_values(method):
    table = TABLES["nullable"].copy()
    table.loc[5, "a"] = pd.NA
    with pytest.raises(ValueError, match=r"1 missing values.*'a'"):
        METHODS[method](table, TARGET)


@pytest.mark.parametrize("index", [PAIRS, TABLES["zoned times"].index, TABLES["periods"].index])
def test_a_shuffled_series_finds_its_rows(index):
    target = pd.Series(TARGET, index).sample(frac=1, random_state=0)
    assert_same_answer("fsa", xdecomp.fsa(PLAIN.set_axis(index), target, k=2), METHODS["fsa"](VALUES, TARGET))


def test_duplicate_rows_cannot_match_a_reordered_target():
    table = TABLES["duplicate rows"]
    with pytest.raises(ValueError, match="duplicated"):
        xdecomp.fsa(table, pd.Series(TARGET, table.index[::-1]), k=2)


@pytest.mark.parametrize("form", [lambda table: table, xr.Dataset.from_dataframe])
def test_what_a_spreadsheet_adds_is_named(form):
    def read(table, **options):
        return form(pd.read_csv(io.StringIO(table.to_csv(index=False, **options))))

    with pytest.raises(ValueError, match=r"last observation, 48.*row of totals"):
        xdecomp.cur(read(pd.concat([PLAIN, PLAIN.sum().round(4).to_frame().T])), 2)
    long = pd.concat([PLAIN + 1] * 10)
    with pytest.raises(ValueError, match="row of totals"):
        xdecomp.cur(read(pd.concat([long, long.sum().to_frame().T])), 2)
    for cell in ("#DIV/0!", "1,200.5", "−3.1"):
        table = PLAIN.assign(b=PLAIN["b"].astype(object).mask(PLAIN.index == 40, cell), who="x")
        with pytest.warns(
            UserWarning, match=f"'who'. 'b' seems to be numbers, but holds the text '{cell}'. Con"
        ):
            xdecomp.cur(read(table), 2)
    with pytest.raises((TypeError, ValueError), match="check the separator"):
        xdecomp.cur(read(PLAIN, sep=";"), 2)
    with pytest.raises(ValueError, match="Did you mean 'a'"):
        xdecomp.fsa(read(PLAIN), "A", k=2)
