import numpy as np
import pytest
import scipy.linalg
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import xdecomp
from tests.cur import textbook
from tests.cur.textbook import picks
from tests.data import data_path, read_table
from tests.storage import MAIN_STORAGES, labelled, stored

METHODS = ["leverage", "mixture", "random", "deim", "greedy"]
VALUES = textbook.decaying((60, 25))


@given(
    st.integers(2, 25),
    st.integers(2, 25),
    st.data(),
    st.sampled_from(METHODS),
    st.sampled_from(MAIN_STORAGES),
    st.booleans(),
)
def test_agrees_with_the_definition(n, p, draw, method, storage, center):
    values = textbook.decaying((n, p), n * p)
    k, columns, rows = (draw.draw(st.integers(1, most)) for most in (min(n - 1, p), p, n))
    data = labelled(values, storage)
    fit = data.decomp.cur(k, n_columns=columns, n_rows=rows, method=method, center=center, cv=0)
    offset = values.mean(axis=0) * center
    values, columns, rows = values - offset, picks(fit.column_order), picks(fit.row_order)
    assert_allclose(fit.column_leverage, textbook.leverages(values, k)[0], atol=1e-9)
    assert_allclose(fit.U, textbook.linking(values, columns, rows), rtol=1e-6, atol=1e-7)
    assert_allclose(fit.relative_error, textbook.error(values, columns, rows), atol=1e-9)
    assert_allclose(fit.absolute_error, fit.relative_error * np.linalg.norm(values))
    assert_allclose(
        fit.svd_error, np.linalg.norm(np.linalg.svd(values)[1][k:]) / np.linalg.norm(values), atol=1e-10
    )
    expected = textbook.approximation(values, columns, rows)
    assert_allclose(fit.decomp.reconstruct(data), expected + offset, atol=1e-8)
    assert_allclose(
        xr.dot(*fit.decomp.factors(data), dim=["selected_column", "selected_row"]), expected, atol=1e-8
    )
    assert_allclose(
        fit.decomp.predict(data), textbook.approximation(values, columns, slice(None)) + offset, atol=1e-8
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(700, 400), (40, 90)])
def test_storage_changes_no_selection(streamed, method, shape):
    values = textbook.decaying(shape)
    values[:, 1], values[3] = values[:, 0], values[2]
    first, *others = (
        labelled(values, storage).decomp.cur(4, n_columns=30, method=method, standardize=True)
        for storage in MAIN_STORAGES
    )
    for other in others:
        xr.testing.assert_equal(other[["column_order", "row_order"]], first[["column_order", "row_order"]])
        assert_allclose(other.relative_error, first.relative_error, rtol=1e-9)


@pytest.mark.parametrize("storage", MAIN_STORAGES)
@pytest.mark.parametrize("method", ["leverage", "deim", "greedy"])
@pytest.mark.parametrize("shape", [(600, 300), (30, 80)])
def test_exactly_low_rank_data_reports_no_error(streamed, storage, method, shape):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(shape[0], 4)) @ rng.normal(size=(4, shape[1])) + 20
    fit = xdecomp.cur(stored(values, storage), 4, n_columns=9, method=method, center=True)
    assert fit.relative_error < 1e-10
    assert fit.svd_error < 1e-10


def test_sizes():
    def sizes(**options):
        fit = xdecomp.cur(textbook.decaying((30, 200)), **options)
        return fit.n_columns, fit.n_rows

    assert sizes(k=4) == (4, 8)
    assert sizes(k=20) == (20, 30)
    assert sizes(k=2, columns=0.21, rows=0.11) == (42, 4)
    assert sizes(k=2, columns=1, rows=1) == (200, 30)


def test_ties_go_to_the_earlier_position():
    assert_array_equal(
        picks(
            xdecomp.cur(
                np.outer(np.arange(1, 6), [1, 3, -3, 2, 3]) / 7, 1, n_columns=4, method="leverage"
            ).column_order
        ),
        [1, 2, 4, 3],
    )


def test_feature_weights_are_undone_in_the_reconstruction():
    data = labelled(VALUES)
    fit = data.decomp.cur(3, columns=1, rows=1, standardize=True, feature_weights=np.arange(1.0, 26))
    assert_allclose(fit.decomp.reconstruct(data), VALUES)


def test_random_samples_by_leverage_and_follows_its_seed():
    values = textbook.decaying((8, 5))
    with xdecomp.Reuse():
        first = [
            picks(
                xdecomp.cur(values, 1, method="random", center=False, cv=0, random_state=seed).column_order
            )[0]
            for seed in range(400)
        ]
    assert_allclose(np.bincount(first, minlength=5) / 400, textbook.leverages(values, 1)[0], atol=0.075)
    xr.testing.assert_identical(
        xdecomp.cur(VALUES, 5, method="random"), xdecomp.cur(VALUES, 5, method="random")
    )


def test_deim_is_pivoted_qr_and_then_maximises_the_volume():
    left, _, right = np.linalg.svd(VALUES, full_matrices=False)
    fit = xdecomp.cur(VALUES, 6, n_columns=6, n_rows=10, method="deim", center=False)
    assert_array_equal(picks(fit.column_order), scipy.linalg.qr(right[:6], pivoting=True)[2][:6])
    rows = list(scipy.linalg.qr(left[:, :6].T, pivoting=True)[2][:6])
    while len(rows) < 10:
        rows.append(
            max(set(range(60)) - set(rows), key=lambda row: np.linalg.svd(left[[*rows, row], :6])[1].prod())
        )
    assert_array_equal(picks(fit.row_order), rows)


@pytest.mark.parametrize("offset", [0, 300])
def test_greedy_matches_exhaustive_search(offset):
    def search(values, count):
        chosen = []
        while len(chosen) < count:
            others = set(range(values.shape[1])) - set(chosen)
            chosen.append(min(others, key=lambda j: textbook.error(values, [*chosen, j], slice(None))))
        return chosen

    fit = xdecomp.cur(VALUES + offset, 2, n_columns=12, n_rows=8, center=False, cv=0)
    assert_array_equal(picks(fit.column_order), search(VALUES + offset, 12))
    assert_array_equal(picks(fit.row_order), search(VALUES.T + offset, 8))


@pytest.mark.parametrize(
    ("name", "count", "bound"), [("ostia", 10, 0.243), ("prostate", 20, 0.487), ("zipcode", 30, 0.553)]
)
def test_greedy_on_real_data(name, count, bound):
    data = (
        xr.load_dataset(data_path("ostia_monthly.nc"))
        if name == "ostia"
        else read_table(name).drop(columns="label")
    )
    assert xdecomp.cur(data, count, rows=1, cv=0).relative_error <= bound


@pytest.mark.parametrize("rows", [{"rows": 1}, {}])
@pytest.mark.parametrize("max_error", [0.5, 0.1, 0.03])
def test_max_error_stops_at_the_first_size_that_meets_it(rows, max_error):
    values = textbook.decaying((150, 70))
    fit = xdecomp.cur(values, 3, method="greedy", max_error=max_error, **rows)
    count = int(fit.n_columns)
    assert fit.relative_error <= max_error
    fewer = xdecomp.cur(values, 3, cv=0, n_columns=count - 1, **(rows or {"n_rows": 2 * count - 2}))
    assert fewer.relative_error > max_error


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"k": 0}, ValueError, "k must.*not 0"),
        ({"k": 2.5}, ValueError, "k must.*2.5"),
        ({"k": "3"}, TypeError, "k must"),
        ({"k": True}, TypeError, "k must"),
        ({"columns": 5}, ValueError, "columns must.*n_columns"),
        ({"n_rows": 0.5}, ValueError, "n_rows must.*pass rows"),
        ({"rows": 0.5, "n_rows": 3}, ValueError, "not both"),
        ({"n_columns": 26}, ValueError, "n_columns=26.*25"),
        ({"method": "sample_cur"}, ValueError, "method must be one of 'leverage'"),
        ({"missing": "zero"}, ValueError, "missing must"),
        ({"center": "yes"}, TypeError, "center must"),
        ({"max_error": 0.1, "method": "leverage"}, ValueError, "greedy"),
        ({"max_error": 0.01, "method": "greedy", "n_rows": 2}, ValueError, "out of reach"),
        ({"cv": 1}, ValueError, "cv must.*splitter"),
        ({"cv": 61}, ValueError, "cv=61.*60"),
        ({"groups": np.zeros(60)}, ValueError, "one group"),
        ({"noise": -1}, ValueError, "noise must"),
        ({"random_state": -1}, ValueError, "random_state"),
    ],
)
def test_bad_arguments(options, kind, message):
    with pytest.raises(kind, match=message):
        xdecomp.cur(VALUES, **options)
