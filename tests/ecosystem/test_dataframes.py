"""Polars, Arrow and dask tables, as data, as targets and as new data; and dummy-coded columns."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import xdecomp
from tests.methods import METHODS, assert_same_answer, problem
from tests.storage import round_trip
from xdecomp.labels import Fitted, NewData, open_table, prepare
from xdecomp.labels.matching.feature_sets import feature_positions
from xdecomp.matrix import Matrix

X, Y = problem(60, 8)
NAMES = list("abcdefgh")
STATUS = pd.Categorical(np.where(Y + 3 * X[:, 0] > 0, "case", "control"), ["control", "case"], ordered=True)
TABLE = pd.DataFrame(X, columns=NAMES).assign(y=Y)


def in_polars(table):
    data = pl.from_pandas(table)
    return data.cast({"status": pl.Enum(["control", "case"])}) if "status" in table else data


LIBRARIES = {
    "polars": in_polars,
    "lazy polars": lambda table: in_polars(table).lazy(),
    "arrow": lambda table: pa.Table.from_pandas(table, preserve_index=False),
    "dask": lambda table: dd.from_pandas(table, npartitions=3),
    # As read_csv gives it: the index starts again in each partition.
    "dask files": lambda table: dd.from_pandas(table, npartitions=3).reset_index(drop=True),
}


@pytest.mark.parametrize("method", ["cur", "gpower", "supsvd", "fsa"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_they_give_the_answer_of_the_plain_array(library, method):
    convert = LIBRARIES[library]
    data = convert(TABLE if method in ("supsvd", "fsa") else TABLE[NAMES])
    fit, expected = METHODS[method](data, "y"), METHODS[method](X, Y)
    assert_same_answer(method, fit, expected)
    new = convert(TABLE.iloc[:, ::-1].assign(note="x"))
    assert_allclose(fit.decomp.transform(new), expected.decomp.transform(X), atol=1e-6)


@pytest.mark.parametrize("library", ["polars", "arrow", "dask", "dask files"])
def test_their_columns_are_targets(library):
    data, expected = LIBRARIES[library](TABLE), METHODS["fsa"](X, Y)
    # Arrow's columns have no names, so there the target must be out of the table already.
    own = data.drop_columns("y") if library == "arrow" else data
    for features, y in ((own, data["y"]), (X, data["y"]), (TABLE[NAMES], data["y"]), (data, TABLE["y"])):
        assert_same_answer("fsa", METHODS["fsa"](features, y), expected)
    covariates = LIBRARIES[library](TABLE[["y"]].assign(status=STATUS))
    fit = xdecomp.supsvd(X, covariates, 1)
    assert fit["covariate"].values.tolist() == ["y", "status=case"]
    assert_allclose(fit.decomp.predict(covariates), fit.decomp.predict(TABLE.assign(status=STATUS)))


@pytest.mark.parametrize("library", LIBRARIES)
def test_nulls_text_and_categories(library):
    table = TABLE[NAMES].assign(
        a=pd.array([None, *range(59)], "Int64"), c=pd.array([True, None, False] * 20), who="x"
    )
    table["status"] = STATUS
    data = LIBRARIES[library](table)
    with pytest.warns(UserWarning, match="'who'"):
        fit, expected = (xdecomp.fsa(d, "status", "binomial", k=2, missing="mean") for d in (data, table))
    assert_allclose(fit.coef, expected.coef, atol=1e-6)
    assert_allclose(fit.imputed, expected.imputed)
    assert xdecomp.as_dataarray(data)["who"].dims == ("observation",)


def test_unordered_categories_do_not_follow_the_order_of_the_rows():
    for step in (1, -1):
        status = pl.Series("status", ["z", "a"][::step] * 30, pl.Categorical)
        assert xdecomp.fsa(X, status, "binomial", k=1)["classes"].values.tolist() == ["a", "z"]


def test_a_dask_table_stays_lazy_and_others_come_back_in_their_own_kind():
    fit = xdecomp.cur(TABLE[NAMES], 3)
    readings = fit.decomp.predict(LIBRARIES["dask"](TABLE[fit.decomp.selected().index[::-1]]))
    assert readings.chunks
    assert_allclose(readings, fit.decomp.predict(X))
    for library, kind in (("polars", pl.DataFrame), ("arrow", pa.Table)):
        rebuilt = fit.decomp.reconstruct(LIBRARIES[library](TABLE[NAMES[::-1]]))
        assert isinstance(rebuilt, kind)
        pd.testing.assert_frame_equal(rebuilt.to_pandas(), fit.decomp.reconstruct(TABLE[NAMES[::-1]]))


SEASONS = pd.Categorical(["DJF", "MAM", "JJA"] * 20, ["DJF", "MAM", "JJA", "SON"], ordered=True)
MIXED = TABLE[["a", "b"]].assign(season=SEASONS, sex=["m", "f"] * 30, who="x")
FORMS = {
    "pandas": lambda table: table,
    "dataset": xr.Dataset.from_dataframe,
    "arrow": LIBRARIES["arrow"],
    "dask": LIBRARIES["dask"],
}


def coded(data, **options):
    return open_table(data, variables=["season", "a", "sex"], dummy_code=True, **options)


@pytest.mark.parametrize("form", FORMS)
def test_named_categories_are_dummy_coded_against_their_first_level(form):
    gappy = MIXED.assign(season=MIXED["season"].mask(np.arange(60) == 4))
    table = coded(FORMS[form](gappy))
    assert table.layout.features.labels().tolist() == ["season=MAM", "season=JJA", "a", "sex=m"]
    assert table.source_columns.tolist() == ["season", "season", "a", "sex"]
    expected = np.column_stack([SEASONS == "MAM", SEASONS == "JJA", X[:, 0], MIXED["sex"] == "m"])
    expected[4, :2] = np.nan
    assert_allclose(Matrix(table.store).to_dense(), expected)
    assert feature_positions(table.layout.features, "include", ["season", "sex=m"]).tolist() == [0, 1, 3]


@pytest.mark.parametrize("form", FORMS)
def test_new_data_is_coded_as_the_fit_was(tmp_path, form):
    fitted = Fitted(round_trip(prepare(coded(MIXED)).result("fsa", {}, {}), tmp_path, "nc"))

    def columns(table, needed):
        return np.asarray(NewData(fitted, FORMS[form](table), np.array(needed)).columns())

    summer = MIXED[MIXED["season"] == "JJA"].astype({"season": str}).iloc[:, ::-1]
    assert_allclose(columns(summer, [1, 0, 2]), np.column_stack([[1] * 20, [0] * 20, X[2::3, 0]]))
    assert_allclose(columns(summer.drop(columns="season").assign(sex="other"), [2])[:, 0], X[2::3, 0])
    with pytest.warns(UserWarning, match=r"did not see: 'SON' in 'season'"):
        assert_allclose(columns(summer.assign(season="SON"), [1]), 1 / 3)
    with pytest.raises(ValueError, match="lacks the column 'season'"):
        columns(summer.drop(columns="season"), [1])


@pytest.mark.parametrize(
    ("column", "message"),
    [([f"P{i}" for i in range(60)], "60 levels"), ("f", "constant"), (pd.Timestamp("2020"), "dates")],
)
def test_a_column_that_cannot_be_coded_says_why(column, message):
    with pytest.raises((TypeError, ValueError), match=f"'sex'.*{message}"):
        coded(MIXED.assign(sex=column))


def test_decimals_and_record_batches():
    expected = METHODS["fsa"](X, Y)
    decimals = pl.from_pandas(TABLE).cast({"b": pl.Decimal(30, 12)}).with_columns(nested=pl.lit([1, 2]))
    with pytest.warns(UserWarning, match="'nested'"):
        assert_same_answer("fsa", METHODS["fsa"](decimals, "y"), expected)
    assert_same_answer("fsa", METHODS["fsa"](pa.RecordBatch.from_pandas(TABLE), "y"), expected)


@pytest.mark.parametrize("level", ["DJF", "JJA"])
def test_a_level_that_only_dropped_rows_had_is_unseen(level):
    table = MIXED.assign(y=(X[:, 0] + 3 * (SEASONS == "MAM")) * np.where(level == SEASONS, np.nan, 1))
    fit = xdecomp.fsa(table, "y", k=2, variables=["a", "season"], missing="drop")
    assert_allclose(fit.decomp.predict(table.dropna()), table["y"].dropna(), atol=0.05)
    assert_allclose(fit.decomp.predict(table.to_xarray().isel(index=1)), fit.fitted[1])
    with pytest.warns(UserWarning, match=f"did not see: '{level}'"):
        unseen = fit.decomp.predict(table)[level == SEASONS]
    assert_allclose(unseen, X[level == SEASONS, 0] + 1.5, atol=0.05)
