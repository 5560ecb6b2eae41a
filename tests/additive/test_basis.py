"""Knots, and the view that holds functions of a matrix's columns, in every storage."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.matrix.test_contract import check_contract
from tests.storage import CountingSource, stored
from xdecomp.matrix import Matrix, open_store, planner, side_by_side
from xdecomp.matrix.basis import Basis
from xdecomp.matrix.knots import nested_means
from xdecomp.runtime import limited

STORAGES = ["numpy", "fortran", "csr", "csc", "dask_rows", "dask_columns", "dask_scipy", "strict"]


def numbers(rows=40, columns=5):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.6)
    values[:, 1] = rng.integers(3, size=rows)
    return values


def standardised(array, values):
    matrix = Matrix(open_store([array])).minus(np.ones(len(values)), values.mean(axis=0))
    return matrix.scaled(1 / values.std(axis=0)), (values - values.mean(axis=0)) / values.std(axis=0)


def some_basis(features=5, pairs=False):
    rng, owners = np.random.default_rng(1), np.repeat(np.arange(features), 2)
    first = rng.permutation(len(owners))[:-1]
    second = rng.integers(-1, len(owners), len(first)) if pairs else np.full(len(first), -1)
    knots, values = np.sort(rng.normal(size=(features, 4))), rng.normal(size=(len(owners), 4))
    return Basis(knots, owners, values, rng.normal(size=len(owners)), np.array([first, second]))


def textbook(basis, x):
    functions = [
        np.interp(x[:, j], basis.knots[j], values) + slope * x[:, j]
        for j, values, slope in zip(basis.owners, basis.values, basis.slopes, strict=True)
    ]
    return np.array([*functions, np.ones(len(x))])[basis.factors].prod(axis=0).T


@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize("pairs", [False, True])
@pytest.mark.parametrize("storage", STORAGES)
def test_the_view_acts_as_the_array_of_its_columns(storage, pairs, monkeypatch):
    monkeypatch.setattr(planner, "TILE_CELLS", 64)
    matrix, x = standardised(stored(values := numbers(), storage), values)
    basis = some_basis(pairs=pairs)
    view, expected = basis.of(matrix), textbook(basis, x)
    rows, columns = np.arange(40)[::-2], np.array([7, 0, 3])
    with limited(2, 10**9):
        check_contract(view, expected)
        assert_allclose(view.select(rows, columns).to_dense(), expected[rows][:, columns], atol=1e-10)
        assert_allclose(view.take(rows, columns).to_dense(), expected[rows][:, columns], atol=1e-10)
    assert view.store.is_sparse == (matrix.store.is_sparse and not pairs)


@pytest.mark.usefixtures("streamed")
def test_bases_of_one_lazy_source_share_its_reads():
    source = CountingSource(values := numbers(), (10, 5))
    matrix, x = standardised(source.array, values)
    grams = side_by_side(lambda pairs: some_basis(pairs=pairs).of(matrix).gram(), [False, True], matrix)
    assert source.reads == 1
    assert_allclose(grams[1], (expected := textbook(some_basis(pairs=True), x)).T @ expected)


def split_at_means(x, weights, depth):
    if not depth:
        return [x.max()]
    low = x <= np.average(x, weights=weights) + 1e-9 * np.ptp(x) if np.ptp(x) else np.ones(len(x), bool)
    return [
        knot
        for part in (low, ~low)
        if part.any()
        for knot in split_at_means(x[part], weights[part], depth - 1)
    ]


def check_knots(matrix, x, weights, depth):
    knots, rows = nested_means(matrix, weights, depth), weights > 0
    for column, places, gram in zip(x[rows].T, *knots, strict=True):
        distinct = np.unique([column.min(), *split_at_means(column, weights[rows], depth)])
        assert_allclose(np.unique(places), distinct, atol=1e-9)
        curve = np.interp(column, distinct, np.cos(distinct))
        assert_allclose(
            np.cos(places) @ gram @ places, np.average(curve * column, weights=weights[rows]), atol=1e-8
        )


@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize("storage", STORAGES)
def test_knots_come_from_the_rows_with_weight(storage):
    values, weights = numbers(), np.arange(40) % 4 * 0.5
    values[0] = 50
    check_knots(*standardised(stored(values, storage), values), weights, 3)


@given(st.lists(st.integers(-3, 3) | st.integers(-1000, 1000), min_size=1, max_size=30), st.integers(1, 5))
def test_knots_of_any_column(column, depth):
    x = np.array(column, float)[:, None] / 10
    check_knots(Matrix.of(x), x, np.ones(len(x)), depth)
