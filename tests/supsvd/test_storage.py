"""The same answer from every storage, in few reads and little memory."""

import numpy as np
import pytest
import scipy.sparse as sp
import xarray as xr

import xdecomp
from tests.storage import MAIN_STORAGES, STORAGES, CountingSource, peak_bytes, stored
from xdecomp.datasets import make_supervised


def patchy(n, p):
    data = make_supervised(n, p, k=3, noise=0.3)
    return np.where(np.abs(data.X.values) > 0.3, data.X.values + 0.1, 0), data.covariates.values


def assert_same_fit(ours, expected):
    steps = ["log_likelihood_trace", "iteration", "n_iter"]
    xr.testing.assert_allclose(ours.drop_vars(steps), expected.drop_vars(steps), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("shape", [(150, 70), (60, 200)])
def test_every_storage_agrees(storage, shape, streamed):
    X, Y = patchy(*shape)
    call = {"y": Y, "k": 3, "standardize": True}
    assert_same_fit(xdecomp.supsvd(stored(X, storage), **call), xdecomp.supsvd(X, **call))


@pytest.mark.parametrize("storage", MAIN_STORAGES)
@pytest.mark.parametrize("shape", [(700, 500), (500, 700)])
@pytest.mark.parametrize("k", [2, 4, "bic"])
def test_agrees_where_no_gram_matrix_fits_the_budget(storage, shape, k):
    X, Y = patchy(*shape)
    with xdecomp.set_options(memory_budget=X.nbytes):
        ours = xdecomp.supsvd(stored(X, storage), Y, k)
    tables = ["bic", "candidate_k"] * (k == "bic")
    assert_same_fit(ours.drop_vars(tables), xdecomp.supsvd(stored(X, "dask_rows"), Y, k).drop_vars(tables))


@pytest.mark.parametrize("k", [3, 8, "bic"])
@pytest.mark.parametrize("kind", ["dense", "sparse", "filled", "dropped", "wide"])
def test_streamed_data_is_read_three_times(k, kind, streamed):
    X, Y = patchy(1200, 300)
    X[5, 5], Y[7, 1] = (np.nan if kind == "filled" else 0), (np.nan if kind == "dropped" else 0)
    if kind == "wide":
        source, Y = CountingSource(X.T, (300, 200)), Y[:300]
    else:
        source = CountingSource(sp.csr_array(X) if kind == "sparse" else X, (200, 300))
    xdecomp.supsvd(source.array, Y, k, missing="mean" if kind == "filled" else "drop")
    assert source.reads <= 3


def test_sparse_data_is_never_densified():
    rng = np.random.default_rng(0)
    X = sp.random_array((20_000, 10_000), density=1e-3, format="csr", rng=rng)
    Y = X[:, :3].toarray() + rng.standard_normal((20_000, 3))
    assert peak_bytes(lambda: xdecomp.supsvd(X, Y, 2, standardize=True)) < 0.03 * 8 * 20_000 * 10_000


@pytest.mark.parametrize("shape", [(5000, 1000), (200, 30_000)])
def test_dense_data_is_not_copied(shape):
    data = make_supervised(*shape, noise=0.1)
    assert peak_bytes(lambda: data.decomp.supsvd("covariates", 2)) < 0.75 * data.X.nbytes


def test_a_ridge_costs_one_more_read(streamed):
    X, _ = patchy(400, 100)
    source = CountingSource(X, (100, 100))
    xdecomp.supsvd(source.array, np.random.default_rng(0).standard_normal((400, 250)), 2)
    assert source.reads <= 4


def test_a_basis_too_large_for_the_budget_gives_way_to_the_rows_span():
    data = make_supervised(300, 6000, noise=0.1)
    with xdecomp.set_options(memory_budget="4MB"):
        ours = xdecomp.supsvd(stored(data.X, "dask_rows"), data.covariates.values, 2)
    assert_same_fit(ours, xdecomp.supsvd(data.X.values, data.covariates.values, 2))
