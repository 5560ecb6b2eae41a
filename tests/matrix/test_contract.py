"""Every storage, behind every view, must act as the plain array does."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import xdecomp
from tests.storage import DEVICE_STORAGES, STORAGES, CountingSource, peak_bytes, stored
from xdecomp.matrix import Matrix, Response, joined, memory, open_store, planner, survey
from xdecomp.matrix.store import Recipe
from xdecomp.runtime import limited


def numbers(shape, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=shape) * (rng.random(shape) < 0.6)


def plain(matrix, values, rng):
    return matrix, values


def adjusted(matrix, values, rng):
    n, p = values.shape
    left, right, columns, rows = (
        rng.normal(size=(n, 2)),
        rng.normal(size=(p, 2)),
        rng.random(p),
        rng.random(n),
    )
    matrix = (
        matrix.minus(left[:, 0], right[:, 0]).scaled(columns).T.scaled(rows).T.minus(left[:, 1], right[:, 1])
    )
    return matrix, (values - np.outer(left[:, 0], right[:, 0])) * columns * rows[:, None] - np.outer(
        left[:, 1], right[:, 1]
    )


def transposed(matrix, values, rng):
    matrix, values = adjusted(matrix, values, rng)
    return matrix.T, values.T


def selection(matrix, values, rng):
    matrix, values = adjusted(matrix, values, rng)
    rows, columns = (rng.permutation(size)[: max(size * 2 // 3, 1)] for size in values.shape)
    return matrix.select(rows, columns), values[rows][:, columns]


def taken(matrix, values, rng):
    matrix, values = selection(matrix, values, rng)
    columns = rng.permutation(values.shape[0])[:5]
    return matrix.T.take(columns=columns), values.T[:, columns]


@pytest.fixture(autouse=True)
def tiny_tiles(monkeypatch):
    """Many tiles and bands even for small arrays, so that merging is always exercised."""
    monkeypatch.setattr(planner, "TILE_CELLS", 64)
    with limited(3, 10**9):
        yield


def squared_loss(product, target):
    residual = product - target
    return Response(residual, ((residual**2).sum(),), (residual,))


def newton_terms(product, weights):
    weights = weights * product**2
    return Response(weights, curvature=weights, squares=weights)


def check_contract(matrix, values):
    rng, (n, p) = np.random.default_rng(1), values.shape
    right, left, weights = rng.normal(size=(p, 3)), rng.normal(size=(n, 3)), rng.random((n, 2))
    close = {"atol": 1e-10}
    assert matrix.shape == values.shape
    assert_allclose(matrix.to_dense(), values, **close)
    assert_allclose(matrix @ right, values @ right, **close)
    assert_allclose(matrix @ right[:, 0], values @ right[:, 0], **close)
    assert_allclose(matrix.T @ left, values.T @ left, **close)
    assert_allclose(matrix.normal(right), values.T @ values @ right, **close)
    residual = values @ right[:, 0] - left[:, 0]
    back, (loss,), (stacked,), *_ = matrix.sweep(right[:, 0], squared_loss, left[:, 0])
    assert_allclose(back, values.T @ residual, **close)
    assert_allclose(loss, residual @ residual)
    assert_allclose(stacked, residual, **close)
    assert_allclose(matrix.moments(weights), [values.T @ weights, (values**2).T @ weights], **close)
    assert_allclose(matrix.column_squares(), (values**2).sum(axis=0), **close)
    assert_allclose(matrix.squared_norm(entrywise=True), (values**2).sum(), **close)
    assert_allclose(matrix.gram_columns(np.arange(p)[::-3]), values.T @ values[:, ::-3], **close)
    weights[::3, 0] = 0
    newton = matrix.sweep(right[:, :2], newton_terms, weights)
    weights = weights * (values @ right[:, :2]) ** 2
    assert_allclose(newton.back, values.T @ weights, **close)
    assert_allclose(newton.curvature, [values.T * own @ values for own in weights.T], **close)
    assert_allclose(newton.squares, (values**2).T @ weights, **close)
    assert_allclose(matrix.gram(), values.T @ values, **close)
    assert_allclose(
        matrix.select(columns=np.arange(p)[::-2]).gram(), values[:, ::-2].T @ values[:, ::-2], **close
    )
    assert_allclose(matrix.select(rows=np.arange(n)[::2]).gram(), values[::2].T @ values[::2], **close)


@pytest.mark.parametrize("view", [plain, adjusted, transposed, selection, taken])
@pytest.mark.parametrize("shape", [(41, 9), (8, 50)])
@pytest.mark.parametrize("storage", STORAGES | DEVICE_STORAGES)
def test_contract(storage, shape, view):
    values = numbers(shape)
    check_contract(*view(Matrix(open_store([stored(values, storage)])), values, np.random.default_rng(2)))


@pytest.mark.parametrize("storage", ["dask_rows", "dask_columns", "dask_scipy"])
def test_contract_where_bands_fit_along_one_axis_only(storage):
    values = numbers((30, 20))
    with xdecomp.set_options(memory_budget=4000), limited(1, 4000):
        matrix = Matrix(open_store([stored(values, storage)]))
        assert matrix.store.can_sweep(0) != matrix.store.can_sweep(1)
        check_contract(*adjusted(matrix, values, np.random.default_rng(2)))


@pytest.mark.parametrize("dtype", [np.float32, np.int16, bool])
@pytest.mark.parametrize("storage", ["numpy", "csr", "dask_grid", *DEVICE_STORAGES])
def test_narrow_dtypes_are_computed_in_double(storage, dtype):
    values = (numbers((40, 7)) * 20).astype(dtype)
    check_contract(Matrix(open_store([stored(values, storage)])), values.astype(float))


@pytest.mark.parametrize("view", [plain, transposed, selection])
def test_fields_side_by_side(view):
    values = numbers((30, 14))
    store = open_store([values[:, 0], values[:, 1:7].reshape(30, 2, 3), np.asfortranarray(values[:, 7:])])
    assert isinstance(store.source, joined.Joined)
    check_contract(*view(Matrix(store), values, np.random.default_rng(3)))


@pytest.mark.parametrize("view", [plain, transposed, selection])
@pytest.mark.parametrize("shape", [(30, 6), (6, 30)])
def test_vectors_side_by_side(view, shape):
    values = numbers(shape)
    store = open_store(list(values.T))
    assert isinstance(store.source, joined.Vectors)
    check_contract(*view(Matrix(store), values, np.random.default_rng(3)))


def chunk_sizes(size):
    cuts = st.lists(st.integers(0, size), max_size=3).map(sorted)
    return cuts.map(lambda points: tuple(np.diff([0, *points, size]).tolist()))


@given(st.tuples(*map(chunk_sizes, (4, 3, 3, 4))), st.tuples(*map(chunk_sizes, (4, 3))), st.booleans())
def test_any_chunking_of_any_axes(chunks, other_chunks, gather):
    values = numbers((12, 13))
    fields = [da.from_array(values[:, :12].reshape(4, 3, 3, 4), chunks=chunks), values[:, 12].reshape(4, 3)]
    if min(map(min, chunks + other_chunks)) > 0:
        fields[1] = da.from_array(fields[1], chunks=other_chunks)
    matrix, values = selection(Matrix(open_store(fields, row_dims=2)), values, np.random.default_rng(4))
    matrix = matrix.take() if gather else matrix
    assert_allclose(matrix.to_dense(), values, atol=1e-12)
    assert_allclose(matrix.gram(), values.T @ values, atol=1e-12)
    assert_allclose(matrix.T.gram(), values @ values.T, atol=1e-12)


@pytest.mark.parametrize("shape", [(41, 9), (8, 50)])
@pytest.mark.parametrize("storage", STORAGES | DEVICE_STORAGES)
def test_survey(storage, shape):
    values = numbers(shape)
    values[:, 1], values[:, 2], values[:, 3] = 0.1, np.nan, 1e9 + np.arange(shape[0]) % 3
    values[0, 0] = values[5, 4] = np.nan
    facts = survey(open_store([stored(values, storage)]))
    present = np.arange(shape[1]) != 2
    assert_array_equal(facts.count, np.isfinite(values).sum(axis=0))
    assert_array_equal(facts.missing_per_row, np.isnan(values).sum(axis=1))
    assert_allclose(facts.mean[present], np.nanmean(values[:, present], axis=0), atol=1e-14)
    assert_allclose(
        facts.scatter[present],
        (np.nanvar(values[:, present], axis=0) * facts.count[present]),
        rtol=1e-6,
        atol=1e-30,
    )
    assert facts.scatter[1] == 0


@pytest.mark.parametrize("storage", ["numpy", "dask_rows", "dask_grid", *DEVICE_STORAGES])
def test_survey_gives_the_centred_gram_matrix_around_masks(storage):
    values = numbers((60, 6)) + 1e6
    values[:, 2] = values[0] = values[17] = np.nan
    keep = [0, 1, 3, 4, 5]
    centred = np.delete(values, [0, 17], axis=0)[:, keep]
    centred -= centred.mean(axis=0)
    gram = survey(open_store([stored(values, storage)]), with_gram=True).gram
    assert_allclose(gram[np.ix_(keep, keep)], centred.T @ centred, atol=1e-7)


@pytest.mark.parametrize("storage", STORAGES | DEVICE_STORAGES)
def test_recipe_fills_then_shifts(storage):
    values = numbers((20, 6)) + 5
    values[3, 4] = np.nan
    columns, fill, shift = np.array([4, 0, 2]), np.array([7.0, 8, 9]), np.array([1.0, 2, 3])
    store = open_store([stored(values, storage)]).apply(Recipe(None, columns, fill, shift))
    expected = np.nan_to_num(values, nan=7)[:, columns] - shift
    check_contract(Matrix(store), expected)
    assert_allclose(Matrix(store.settle()).to_dense(), expected)


def test_a_fused_sweep_reads_once_and_a_few_rows_read_only_their_chunks():
    source = CountingSource(numbers((100, 5)), (10, 5))
    matrix = Matrix(open_store([source.array]))
    matrix.minus(np.ones(100), np.ones(5)).normal(np.ones((5, 2)))
    assert source.reads == 1
    assert matrix.take(rows=np.array([3, 7])).store.in_memory
    assert source.reads == pytest.approx(1.1)


def test_duplicate_sparse_entries_are_summed_without_touching_the_input():
    entries = sp.csr_array((np.array([1.0, 2, 3]), np.array([1, 1, 0]), np.array([0, 2, 3])), shape=(2, 2))
    assert_allclose(Matrix.of(entries).column_squares(), [9, 9])
    assert entries.nnz == 3


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("vectors", [1, 2, 4, 5])
def test_a_few_vectors_taken_in_turn_give_the_matrix_product(order, vectors, monkeypatch):
    monkeypatch.setattr(planner, "TILE_CELLS", 20_000)
    values, operand = np.asarray(numbers((500, 200)), order=order), numbers((200, vectors))
    assert_allclose(Matrix.of(values).normal(operand), values.T @ (values @ operand))


def test_a_survey_copies_small_tiles_only(monkeypatch):
    monkeypatch.undo()
    values = numbers((4000, 1000))
    with limited(1, 10**9):
        assert peak_bytes(lambda: survey(open_store([values]))) < 0.4 * values.nbytes


@pytest.mark.parametrize("threads", [1, 3])
def test_a_product_with_joined_blocks_copies_none_of_them(monkeypatch, threads):
    monkeypatch.undo()
    part = numbers((2000, 200))
    matrix = Matrix(memory.Dense(joined.join([part] * 4, 0)))
    with limited(threads, 10**9):
        assert peak_bytes(lambda: matrix.normal(np.ones(200))) < part.nbytes / 4


@pytest.mark.parametrize("lazy", [False, True])
def test_dense_columns_of_sparse_data_are_held_where_only_their_dense_form_fits(lazy):
    values = np.hstack([numbers((500, 4)) + 9, np.eye(500, 96)])
    store = open_store([stored(values, "dask_scipy" if lazy else "csr")])
    with limited(1, 2 * 500 * 4 * 9):
        held = Matrix(store.counted(survey(store).stored)).take(columns=np.arange(4))
    assert (held.store.in_memory, held.store.is_sparse) == (True, False)
    assert_array_equal(held.to_dense(), values[:, :4])


def test_a_column_with_one_implicit_zero_never_counts_as_full():
    """Full columns may be shifted, which would be wrong for that zero."""
    values = np.ones((100, 40)) * ([1, 1] + [0] * 38)
    values[0, 0] = 0
    store = Matrix.of(sp.csr_array(values)).store
    half = store.counted(survey(store).stored).apply(Recipe(rows=np.arange(50))).settle()
    assert half.counts[:2].tolist() == [49, 50]
