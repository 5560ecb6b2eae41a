"""A batch gives what a loop gives, in the reads of one fit, and ends as one."""

import threading
from contextvars import ContextVar

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import xdecomp
from tests.storage import DEVICE_STORAGES, STORAGES, CountingSource, stored
from xdecomp.matrix import Matrix, Response, kernels, open_store, planner, side_by_side
from xdecomp.runtime import check_fits, limited, memory_budget, report, running

VALUES = np.random.default_rng(0).normal(size=(60, 40)) * (np.random.default_rng(1).random((60, 40)) < 0.5)


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    monkeypatch.setattr(planner, "TILE_CELLS", 64)
    with limited(3, 10**9):
        yield


def newton_terms(product, target):
    weights = (product**2)[:, None]
    return Response(product - target, (product.sum(),), (product,), weights, weights)


def fit(matrix, seed):
    """Passes of every kind, on a view and in a number that depend on the seed."""
    rng = np.random.default_rng(seed)
    columns = rng.permutation(matrix.shape[1])[: rng.integers(1, [4, matrix.shape[1]][seed % 2])]
    view = matrix.select(columns=columns).minus(np.ones(matrix.shape[0]), rng.random(len(columns)))
    view = view.select(rows=np.arange(0, matrix.shape[0], 2)) if seed % 5 == 0 else view
    (n, p), found = view.shape, []
    for kind in rng.integers(7, size=rng.integers(1, 5)):
        if kind == 0:
            back, (total,), (stack,), *rest = view.sweep(rng.random(p), newton_terms, rng.random(n))
            found += [back, total, stack, *rest]
        elif kind == 1:
            view = view.take()
        else:
            others = [
                lambda view=view: view @ rng.random((p, 2)),
                lambda view=view: view.T @ rng.random(n),
                lambda view=view: view.T.normal(rng.random(n)),
                lambda view=view: view.moments(rng.random((n, 2))),
                view.to_dense,
            ]
            found.append(others[kind - 2]())
    return np.concatenate([[0], *map(np.ravel, found)])


@pytest.mark.parametrize("storage", STORAGES | DEVICE_STORAGES)
@settings(max_examples=4)
@given(st.lists(st.integers(0, 999), min_size=2, max_size=8), st.booleans())
def test_a_batch_equals_a_loop_over_the_plain_array(storage, seeds, wide):
    values = VALUES[:8] if wide else VALUES
    matrix = Matrix(open_store([stored(values, storage)]))
    for seed, found in zip(seeds, side_by_side(lambda seed: fit(matrix, seed), seeds, matrix), strict=True):
        assert_allclose(found, fit(Matrix.of(values), seed), atol=1e-9)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_products_sweeps_and_takes_share_their_reads_also_when_nested(convert):
    source = CountingSource(convert(VALUES), (10, 40))
    matrix = Matrix(open_store([source.array]))

    def inner(column):
        view = matrix.select(columns=np.array([column, 39]))
        view.normal(np.ones(2)) if column % 2 else view.to_dense()
        return view.take().to_dense()[:, 0]

    found = side_by_side(lambda at: side_by_side(inner, range(at, at + 3), matrix), [0, 3, 6, 9], matrix)
    assert_allclose(np.reshape(found, (12, -1)), VALUES.T[:12])
    assert source.reads == 2


def test_a_batch_within_a_held_selection_still_shares_reads_of_the_source():
    source = CountingSource(VALUES, (10, 40))
    matrix = Matrix(open_store([source.array]))

    def outer(column):
        held = matrix.take(columns=np.arange(column, column + 20))
        return side_by_side(lambda j: matrix.T @ (held @ np.eye(20)[j]), [0, 1], held)

    assert_allclose(np.reshape(side_by_side(outer, [0, 2], matrix), (4, -1)), (VALUES.T @ VALUES)[:4])
    assert source.reads == 2


def test_calls_per_pass_follow_the_threads_and_not_the_data_or_the_fits(monkeypatch):
    monkeypatch.setattr(planner, "TILE_CELLS", 2**14)
    calls, times = [], kernels.times
    monkeypatch.setattr(kernels, "times", lambda tile, v: calls.append(v.shape[1]) or times(tile, v))
    for rows in (600, 6000):
        matrix = Matrix.of(np.ones((rows, 600)))
        views = [matrix.select(columns=np.arange(start, start + 500)) for start in range(7)]
        side_by_side(lambda view: view.normal(np.ones(500)), views, matrix)
    # Forward and back, on three threads, twice.
    assert calls == [7] * 12


def test_a_wide_operand_meets_only_its_own_fits_columns(monkeypatch):
    monkeypatch.setattr(planner, "TILE_CELLS", 2**14)
    work, times = [], kernels.times
    monkeypatch.setattr(
        kernels, "times", lambda tile, v: work.append(tile.size * v.shape[1]) or times(tile, v)
    )
    rng = np.random.default_rng(0)
    values, operand = rng.random((600, 600)), rng.random((600, 50))
    matrix, parts = Matrix.of(values), np.split(np.arange(600), 12)
    found = side_by_side(lambda own: matrix.select(columns=own).T @ operand, parts, matrix)
    assert_allclose(np.vstack(found), values.T @ operand)
    assert sum(work) == values.size * 50


def test_fits_share_the_budget_and_wait_their_turn_but_are_refused_nothing():
    source = CountingSource(VALUES, (10, 40))
    matrix = Matrix(open_store([source.array]))

    def one(item):
        matrix @ np.ones(40)
        check_fits(9 * 10**8, "This", "Do less")
        return memory_budget()

    with xdecomp.set_options(memory_budget=10**9):
        assert side_by_side(one, range(6), matrix, state_bytes=1.5e8) == [10**9 // 3] * 6
    assert source.reads == 2


def test_context_variables_reach_each_fit():
    setting = ContextVar("setting")
    setting.set(7)
    assert side_by_side(lambda item: item * setting.get(), [1, 2], Matrix.of(VALUES)) == [7, 14]


def fail(*_):
    raise ZeroDivisionError


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("where", ["fit", "respond", "callback"])
def test_a_failure_in_one_fit_ends_them_all(where, nested):
    matrix = Matrix.of(VALUES)

    def endless(item):
        for step in range(10**9):
            matrix @ np.ones(40)
            if (item, step) == (1, 3):
                {
                    "fit": fail,
                    "respond": lambda: matrix.sweep(None, fail),
                    "callback": lambda: report("x", 1),
                }[where]()

    def outer(item):
        return side_by_side(endless, [item, 5], matrix)

    expected = xdecomp.Cancelled if where == "callback" else ZeroDivisionError
    with pytest.raises(expected), running("test", callback=lambda state: state.stage == "x"):
        side_by_side(outer if nested else endless, range(4), matrix)
    assert "xdecomp-fit" not in [thread.name for thread in threading.enumerate()]
