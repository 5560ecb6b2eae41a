"""Tables as they come: text and categories are features, and what a spreadsheet adds is noticed."""

import io
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import xdecomp
from tests.methods import METHODS
from tests.storage import round_trip


def houses(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    zone = rng.choice(["east", "north", "south", "west"], rows, p=[0.1, 0.2, 0.3, 0.4])
    table = pd.DataFrame(
        {
            "area": rng.normal(10, 2, rows),
            "zone": zone,
            "age": rng.uniform(1, 9, rows),
            "grade": pd.Categorical(rng.choice([1, 2, 3], rows)),
            "roof": rng.choice(["flat", "hip"], rows),
        }
    )
    price = table["area"] + 3 * (zone == "north") - 2 * (zone == "west") + 4 * (table["grade"] == 2)
    return table.assign(price=price + 0.1 * rng.normal(size=rows))


TRAIN, TEST = houses(), houses(30, 1)
EXPECTED = smf.ols("price ~ area + zone + grade", TRAIN).fit().predict(TEST)
FORMS = {
    "pandas": lambda table: table,
    "dataset": xr.Dataset.from_dataframe,
    "polars": lambda table: pl.from_pandas(table.astype({"grade": str})),
    "dask": lambda table: dd.from_pandas(table, 3),
    "arrow types": lambda table: pa.Table.from_pandas(table).to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("form", FORMS)
def test_each_categorical_column_is_one_feature(tmp_path, form):
    fit = round_trip(xdecomp.fsa(FORMS[form](TRAIN), "price", k=3, s=0), tmp_path, "nc")
    assert list(dict.fromkeys(fit.source_column.values)) == ["area", "zone", "age", "grade", "roof"]
    assert_allclose(fit.decomp.predict(FORMS[form](TEST.iloc[:, ::-1])), EXPECTED)


def test_numbered_columns_keep_their_numbers():
    train, test = (table.set_axis(range(6), axis=1) for table in (TRAIN, TEST))
    assert_allclose(xdecomp.fsa(train, 5, k=3, s=0, include=[1], exclude=[2]).decomp.predict(test), EXPECTED)
    fit = xdecomp.fsa(train, 5, k=1, variables=[0, 4])
    assert_allclose(
        fit.decomp.score(test, 5)["deviance"], np.mean((fit.decomp.predict(test) - test[5].values) ** 2)
    )


def test_arguments_speak_of_columns_not_of_their_dummies():
    features, wanted = TRAIN.drop(columns="price"), ["area", "zone", "grade"]
    mask = features.columns.isin(wanted)
    for arguments in (
        {"variables": mask},
        {"exclude": ~mask},
        {"exclude": pd.Series(~mask, features.columns)},
        {"exclude": ["age", "roof"]},
    ):
        assert_allclose(
            xdecomp.fsa(features, TRAIN["price"], k=3, s=0, **arguments).decomp.predict(TEST), EXPECTED
        )
    groups = {"area": "a", "zone": "a", "age": "b"}
    assert_allclose(
        xdecomp.fsa(TRAIN, "price", k=2, s=0, feature_groups=groups).decomp.predict(TEST), EXPECTED
    )


def test_the_genes_of_a_matrix_stay_apart_beside_a_category():
    genes = np.random.default_rng(0).normal(size=(120, 5))
    data = xr.Dataset({"counts": (("cell", "gene"), genes), "zone": ("cell", TRAIN["zone"].to_numpy())})
    y = genes[:, 3] + (TRAIN["zone"] == "west").to_numpy()
    assert xdecomp.fsa(data, y, k=2, variables=["counts", "zone"]).support.sum() == 1 + 3
    with pytest.warns(UserWarning, match="'zone'"):
        assert xdecomp.fsa(data, y, k=1).coef.dims == ("gene",)


def test_dates_and_identifiers_are_left_out_with_one_warning():
    days = pd.Timestamp("2020") + pd.to_timedelta(np.random.default_rng(0).integers(9, size=120), "D")
    extra = {"name": [f"h{i}" for i in range(120)], "sold": days, "listed": days.strftime("%d.%m.%Y")}
    with pytest.warns(
        UserWarning, match=r"'name' \(120 levels.*'sold' \(dates\), 'listed' \(dates\)"
    ) as caught:
        fit = xdecomp.fsa(TRAIN.assign(**extra), "price", k=3, s=0)
    assert len(caught) == 1
    assert_allclose(fit.decomp.predict(TEST), EXPECTED)


@pytest.mark.parametrize(
    ("cell", "rows"), [("n.d.", [77]), ("1,200", [0]), ("<0.1", range(90)), ("1.5", [0])]
)
def test_text_that_is_mostly_numbers_is_an_error(cell, rows):
    table = TRAIN.assign(age=TRAIN["age"].astype(str).mask(TRAIN.index.isin(rows), cell))
    for arguments in ({}, {"adjust": "age"}, {"variables": ["area", "age"]}):
        with pytest.raises(ValueError, match=f"'age'.*numbers.*'{cell}'"):
            xdecomp.fsa(table, "price", k=1, **arguments)


def test_a_recoded_target_does_not_stay_among_the_features():
    fit = xdecomp.fsa(TRAIN, TRAIN["zone"] == "west", "binomial", k=1)
    assert "zone" not in fit.source_column


@pytest.mark.parametrize("adjust", [None, ["zone", "grade"]])
def test_an_unseen_level_gets_the_average_effect_with_one_warning(tmp_path, adjust):
    fit = round_trip(xdecomp.fsa(TRAIN, "price", k=1 if adjust else 3, s=0, adjust=adjust), tmp_path, "nc")
    new = TEST.astype({"grade": int})
    new.loc[0, ["zone", "grade"]] = "harbour", 7
    with pytest.warns(UserWarning, match="(?=.*'harbour' in 'zone').*'7' in 'grade'") as caught:
        predicted = fit.decomp.predict(new)
    assert len(caught) == 1
    assert_allclose(predicted[1:], EXPECTED[1:])
    assert_allclose(predicted[0], fit.decomp.predict(TRAIN.assign(area=new["area"][0])).mean())


def test_arrows_ordered_categories_keep_their_order():
    level = pd.Categorical(np.where(TRAIN["area"] > 10, "high", "low"), ["low", "high"], ordered=True)
    table = pd.read_parquet(io.BytesIO(TRAIN.assign(level=level).to_parquet()), dtype_backend="pyarrow")
    features = table[["area", "age"]]
    for data, y in ((table, "level"), (features, table["level"]), (features, table["level"].array)):
        fit = xdecomp.fsa(data, y, "binomial", k=1)
        assert fit["classes"].values.tolist() == ["low", "high"]
        assert fit.coef.sel(variable="area") > 0
    assert "level=high" in xdecomp.fsa(table, "price", k=1)["variable"]
    assert "level=high" in xdecomp.supsvd(features, table["level"], 1)["covariate"]
    array = xdecomp.as_dataarray(table)
    assert xdecomp.fsa(array, "level", "binomial", k=1)["classes"].values.tolist() == ["low", "high"]


NUMBERS = TRAIN[["area", "age", "price"]].round(2).rename(index="h{}".format)
EXTRA_ROWS = pd.DataFrame({"Total": NUMBERS.sum(), "Mean": NUMBERS.mean(), "Source: us": np.nan}).T


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([], ["Total", "Source: us"]),
        ([], ["Total", "Mean"]),
        ([], ["Source: us", "Mean", "Total"]),
        (["Total"], []),
    ],
)
def test_a_row_of_totals_is_refused_wherever_it_stands(before, after):
    table = pd.concat([EXTRA_ROWS.loc[before], NUMBERS, EXTRA_ROWS.loc[after]])
    for method in METHODS.values():
        with pytest.raises(ValueError, match=r"'Total'.*row of totals"):
            method(table, np.arange(len(table)))


def test_totals_are_found_in_sorted_long_and_categorical_tables():
    long = pd.concat([NUMBERS] * 200)
    for table in (
        pd.concat([NUMBERS[:50], EXTRA_ROWS[:1], NUMBERS[50:]]),
        pd.concat([NUMBERS, NUMBERS.groupby(np.arange(120) // 10).sum(), EXTRA_ROWS[:1]]).iloc[::-1],
        pd.concat([long, long.sum().to_frame("Total").T, EXTRA_ROWS[1:]]),
        pd.concat([NUMBERS.assign(**dict.fromkeys("abc", TRAIN["zone"].to_numpy())), EXTRA_ROWS[:1]]),
    ):
        with pytest.raises(ValueError, match=r"'Total'.*row of totals"):
            xdecomp.fsa(table, np.arange(len(table)), k=1, missing="mean")


@pytest.mark.parametrize("rows", [3, 8, 120])
@pytest.mark.parametrize("kind", [float, pd.SparseDtype(float, 0)])
def test_totals_are_refused_in_short_and_sparse_tables_without_a_label(rows, kind):
    table = pd.concat([NUMBERS[:rows], NUMBERS[:rows].sum().to_frame().T], ignore_index=True)
    with pytest.raises(ValueError, match=f"last observation, {rows}.*row of totals"):
        xdecomp.var_exp(table.astype(kind), 1)


@pytest.mark.parametrize("label", ["Total", "GRAND TOTAL:", "All"])
def test_totals_that_no_sum_proves_are_noticed_by_their_label(label):
    table = pd.concat([NUMBERS, EXTRA_ROWS[:1].rename({"Total": label})])
    counts = pd.DataFrame([[1, 2], [2, 1], [3, 3]], ["a", "b", label])
    for data in (dd.from_pandas(table, 3, sort=False), table[["area"]], counts):
        with pytest.warns(UserWarning, match=f"called '{label}'.*row of totals"):
            xdecomp.var_exp(data, 1)
    with warnings.catch_warnings(action="error"):
        xdecomp.var_exp(xdecomp.as_dataarray(table), 1)
        xdecomp.var_exp(NUMBERS.set_axis([label, "partial"] * 60), 1)
        xdecomp.var_exp(NUMBERS.rename({"h119": "ALL"}), 1)


def test_a_few_small_counts_within_a_longer_table_add_up_by_chance():
    counts = pd.DataFrame({"a": [1, 2, 2, 1, 2, 3, 2, 1, 2, 5], "b": [3, 1, 1, 2, 3, 2, 1, 2, 2, 6]})
    assert counts[2:5].sum().tolist() == counts.iloc[-1].tolist()
    assert xdecomp.labels.open_table(counts).store.shape == (10, 2)


def test_short_tables_of_ordinary_rows_are_not_taken_for_totals():
    rng = np.random.default_rng(0)
    for rows, columns, _ in np.ndindex(9, 4, 5):
        shape = rows + 1, columns + 2
        for values in (rng.poisson(2, shape), rng.normal(size=shape), rng.pareto(0.7, shape).round(1)):
            assert xdecomp.labels.open_table(pd.DataFrame(values)).store.shape == shape


@pytest.mark.parametrize(("code", "kind"), [(-999, float), (-999.9, np.float32), (-9999, int)])
def test_a_code_for_gaps_is_noticed(code, kind):
    table = NUMBERS.assign(age=NUMBERS["age"].mask(np.arange(120) == 77, code)).astype(kind)
    with pytest.warns(UserWarning, match=f"^'age' holds {code}, which looks like a code for a gap"):
        xdecomp.fsa(table, "price", k=1)
    with warnings.catch_warnings(action="error"):
        xdecomp.var_exp(NUMBERS.assign(depth=np.linspace(code, 0, 120)), 1)


@pytest.mark.parametrize("method", ["cur", "gpower", "fsa"])
def test_numbered_batches_in_adjust_are_noticed(method):
    batch, y = np.arange(120) % 4, TRAIN["price"].to_numpy() ** 2
    table = NUMBERS.assign(more=TEST["area"].repeat(4).to_numpy())
    with pytest.warns(UserWarning, match="'Batch_ID' in adjust holds 4 whole numbers"):
        METHODS[method](table.assign(Batch_ID=batch), y, adjust="Batch_ID")
    with warnings.catch_warnings(action="error", category=UserWarning):
        for name, values in (("batch", batch.astype(str)), ("batch", batch % 2), ("dose", batch)):
            METHODS[method](table.assign(**{name: values}), y, adjust=name)


@given(
    st.integers(10, 40),
    st.integers(2, 6),
    st.sampled_from(["signs", "counts", "normal", "skewed"]),
    st.integers(0, 999),
)
def test_ordinary_rows_are_not_taken_for_totals(rows, columns, kind, seed):
    rng, shape = np.random.default_rng(seed), (rows, columns)
    values = {
        "signs": rng.integers(-2, 3, shape),
        "counts": rng.poisson(1, shape),
        "normal": rng.normal(size=shape).round(1),
        "skewed": rng.pareto(0.7, shape),
    }[kind]
    with warnings.catch_warnings(action="ignore"):
        assert xdecomp.labels.open_table(pd.DataFrame(values)).store.shape == shape


@pytest.mark.parametrize("separator", [";", "\t", "|"])
@pytest.mark.parametrize("index", [False, True])
def test_a_file_that_was_split_at_its_decimal_commas_is_refused(separator, index):
    table = pd.read_csv(io.StringIO(NUMBERS.to_csv(sep=separator, decimal=",", index=index)))
    for method in METHODS.values():
        with pytest.raises(ValueError, match=r"split at commas.*decimal=','"):
            method(table, np.arange(len(table)))
    if separator != "|":
        with pytest.raises(ValueError, match="split at commas"):
            xdecomp.var_exp(table.reset_index(drop=True), 1)


def test_semicolons_in_names_and_labels_are_no_fault():
    taxa = NUMBERS.rename(columns="k__Bacteria;g__{}".format, index="site;{}".format)
    assert xdecomp.cur(taxa, 2).sizes["variable"] == 3


def test_gaps_in_adjust_name_their_column_or_are_filled():
    table = TRAIN.assign(age=TRAIN["age"].mask(TRAIN.index < 9))
    shared = {"variables": ["area", "price"], "adjust": ["zone", "age"]}
    with pytest.raises(ValueError, match=r"'age' in adjust has 9 missing values.*missing='mean'"):
        xdecomp.gpower(table, 1, n_nonzero=1, **shared)
    with pytest.raises(ValueError, match=r"adjust has missing values \(NaN\) in 'age'"):
        xdecomp.gpower(TRAIN, 1, n_nonzero=1, **shared).decomp.transform(table)
    fit = xdecomp.gpower(table, 1, n_nonzero=2, missing="mean", **shared)
    filled = xdecomp.gpower(table.fillna({"age": table["age"].mean()}), 1, n_nonzero=2, **shared)
    assert_allclose(fit.decomp.transform(table), filled.scores)


def test_a_selection_of_dummies_can_be_passed_on():
    selected = xdecomp.fsa(TRAIN, "price", k=3).decomp.selected().index
    for data in (TRAIN, TRAIN.to_xarray()):
        assert_allclose(
            xdecomp.fsa(data, "price", k=3, s=0, variables=selected).decomp.predict(TEST), EXPECTED
        )


@pytest.mark.filterwarnings("error::UserWarning")
def test_text_that_is_excluded_may_hold_anything():
    table = TRAIN.assign(
        name=[f"h{i}" for i in range(120)], age=TRAIN["age"].astype(str).mask(TRAIN.index < 3, "?")
    )
    assert_allclose(
        xdecomp.fsa(table, "price", k=3, s=0, exclude=["name", "age"]).decomp.predict(TEST), EXPECTED
    )


def test_a_column_that_gives_an_unnamed_target_away_is_named():
    with pytest.warns(UserWarning, match="'zone' gives y exactly"):
        xdecomp.fsa(TRAIN, (TRAIN["zone"] == "west").to_numpy(), "binomial", k=1)


@pytest.mark.parametrize("form", ["pandas", "dataset", "dask"])
def test_the_model_with_no_feature_predicts_any_table(form):
    for columns in (list(TRAIN), ["zone", "price"]):
        fit, new = xdecomp.fsa(FORMS[form](TRAIN[columns]), "price", k=0), FORMS[form](TEST[columns])
        assert_allclose(fit.decomp.predict(new), np.full(len(TEST), TRAIN["price"].mean()))
        assert_allclose(fit.decomp.score(new)["mse"], np.mean((TEST["price"] - TRAIN["price"].mean()) ** 2))


@pytest.mark.parametrize("level", ["a baseline", "harbour"])
def test_a_level_that_only_held_out_rows_have_gets_the_average_effect(level):
    held = xdecomp.fsa(TRAIN, "price", k=3, holdout=0.3).holdout.values
    table = TRAIN.assign(zone=TRAIN["zone"].mask(held & (TRAIN.index < 20), level))
    fit = xdecomp.fsa(table, "price", k=3, holdout=0.3)
    with pytest.warns(UserWarning, match=level):
        assert_allclose(fit.fitted, fit.decomp.predict(table))
    assert_allclose(fit.decomp.score()["mse"], np.mean((fit.fitted.values - table["price"])[held] ** 2))
