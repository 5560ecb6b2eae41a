"""The same answer from every kind of storage, in few reads and little memory."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import xdecomp
from tests.fsa.cases import ALL_FAMILIES, FAMILIES, PLANTED, assert_same_fit, planted, support
from tests.storage import STORAGES, CountingSource, peak_bytes, stored


@pytest.mark.parametrize("family", ALL_FAMILIES)
def test_every_storage_gives_the_same_path(family):
    X, target = planted(family, n=250, p=900, density=0.1, strength=0.6)
    X[:, 100:110] = X[:, :10]
    options = target | {"k": [15, 5], "weights": np.linspace(1, 2, len(X))}
    expected = xdecomp.fsa(X, **options)
    for storage in STORAGES:
        assert_same_fit(xdecomp.fsa(stored(X, storage), **options), expected, 1e-6)


@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize(
    ("family", "storage", "options"),
    [
        ("gaussian", "dask_grid", {"minibatch": 50}),
        ("binomial", "dask_scipy", {}),
        ("poisson", "dask_columns", {"intercept": False}),
        ("multinomial", "dask_rows", {"offset": np.linspace([0, 1, 0], [1, 0, 0], 150)}),
        ("mgaussian", "dask_scipy", {}),
        ("cox", "dask_rows", {}),
    ],
)
def test_data_that_is_never_gathered_gives_the_same_fit(family, storage, options):
    X, target = planted(family, n=150, p=120, density=0.5)
    options = target | options | {"k": 4, "niter": 12, "nwarm": 3}
    assert_same_fit(xdecomp.fsa(stored(X, storage), **options), xdecomp.fsa(X, **options), 1e-6)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from(FAMILIES), st.integers(1, 12))
def test_the_order_of_rows_and_columns_and_their_units_do_not_matter(seed, family, k):
    (X, target), rng = planted(family, n=150, p=100, seed=seed), np.random.default_rng(seed)
    rows, columns, scales = rng.permutation(150), rng.permutation(100), rng.uniform(0.01, 100, 100)
    moved = {name: value[rows] if name != "family" else value for name, value in target.items()}
    fit, expected = xdecomp.fsa(X[rows][:, columns] * scales + 5, **moved, k=k), xdecomp.fsa(X, **target, k=k)
    np.testing.assert_allclose(fit.coef.T * scales, expected.coef[columns].T, rtol=1e-5, atol=1e-7)


def wide_sparse(n=20_000, p=40_000, per_row=60):
    rng = np.random.default_rng(0)
    columns = np.column_stack([rng.integers(10, size=n), rng.integers(p, size=(n, per_row - 1))])
    X = sp.csr_array(
        (rng.random(n * per_row) + 0.5, (np.repeat(np.arange(n), per_row), columns.ravel())), (n, p)
    )
    return X, X[:, PLANTED] @ [3, -3, 3] + rng.logistic(size=n)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_source_over_the_budget_is_streamed_in_few_reads(family):
    X, signal = wide_sparse()
    y, source = signal > 0 if family == "binomial" else signal, CountingSource(X, (1000, -1))
    with xdecomp.set_options(memory_budget=X.data.nbytes // 2):
        fit = xdecomp.fsa(source.array, y, family, k=3)
    assert source.reads <= 25
    assert support(fit) == PLANTED
    assert_same_fit(fit, xdecomp.fsa(X, y, family, k=3))


def test_least_squares_on_a_tall_source_takes_a_handful_of_reads():
    X, target = planted("gaussian", n=4000, p=300)
    source = CountingSource(X, (500, -1))
    with xdecomp.set_options(memory_budget=X.nbytes // 10):
        fit = xdecomp.fsa(source.array, **target, k=[40, 3], s=0)
    assert source.reads <= 8
    assert_same_fit(fit, xdecomp.fsa(X, **target, k=[40, 3], s=0))


def test_sparse_data_stays_sparse():
    X, signal = wide_sparse()
    assert peak_bytes(lambda: xdecomp.fsa(X, signal > 0, "binomial", k=300)) < 0.01 * 8 * np.prod(X.shape)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("size", "s"), [(3000, 0), (4500, None)], ids=["one fit", "with folds"])
def test_the_extra_peak_is_under_three_quarters_of_the_input(dtype, size, s):
    X, target = planted("binomial", n=size, p=size)
    X = X.astype(dtype)
    before = X.copy()
    assert peak_bytes(lambda: xdecomp.fsa(X, **target, k=10, s=s)) < 0.75 * X.nbytes
    np.testing.assert_array_equal(X, before)


def streamed_reads(function, X, ratio, chunks=(2500, -1)):
    source = CountingSource(X, chunks)
    with xdecomp.set_options(memory_budget=(X.data if sp.issparse(X) else X).nbytes // ratio):
        return function(source.array), source.reads


@pytest.mark.parametrize("family", ALL_FAMILIES)
@pytest.mark.parametrize("k", [3, None])
def test_data_of_a_hundred_budgets_takes_at_most_40_reads(family, k):
    X, target = planted(family, n=20_000, p=400)
    fit, reads = streamed_reads(lambda data: xdecomp.fsa(data, **target, k=k), X, 100)
    assert reads <= 40
    assert support(fit if k else fit.sel(k=3)) == PLANTED
    assert_same_fit(fit, xdecomp.fsa(X, **target, k=k), 1e-6)


@pytest.mark.parametrize(("family", "n", "p"), [("cox", 20_000, 1000), ("binomial", 4000, 3000)])
def test_the_default_path_and_its_folds_take_at_most_40_reads(family, n, p):
    X, target = planted(family, n=n, p=p)
    assert streamed_reads(lambda data: xdecomp.fsa(data, **target), X, 50, (n // 20, -1))[1] <= 40


def test_a_wide_sparse_source_with_dense_true_columns_takes_at_most_40_reads():
    X, _ = wide_sparse(n=100_000, p=150_000, per_row=12)
    rng = np.random.default_rng(1)
    dense = rng.standard_normal((X.shape[0], 8))
    X, y = (
        sp.hstack([sp.csr_array(dense), X], format="csr"),
        dense.sum(axis=1) + rng.logistic(size=len(dense)) > 0,
    )
    fit, reads = streamed_reads(lambda data: xdecomp.fsa(data, y, "binomial", k=8), X, 2, (20_000, -1))
    assert reads <= 40
    assert support(fit) == list(range(8))


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_folds_share_their_reads(family):
    X, target = planted(family, n=10_000, p=1500)
    one, folds = (
        streamed_reads(lambda data, method=method: method(data, **target, k=[20, 3]), X, 10)[1]
        for method in (xdecomp.fsa, xdecomp.cv_fsa)
    )
    assert folds <= 1.5 * one


@pytest.mark.parametrize("family", ["binomial", "poisson", "cox"])
def test_tall_data_takes_its_late_steps_without_reading(family):
    X, target = planted(family, n=20_000, p=30)
    X[:, 10:] += X[:, [1]]
    fit, reads = streamed_reads(lambda data: xdecomp.fsa(data, **target, k=3, mu=0), X, 8)
    assert reads < 0.1 * fit.n_iter
    assert support(fit) == PLANTED
