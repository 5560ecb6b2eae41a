"""The same answer from every storage, in few reads and little memory."""

import numpy as np
import pytest
import scipy.sparse as sp
import xarray as xr

import xdecomp
from tests.storage import MAIN_STORAGES, STORAGES, CountingSource, peak_bytes, stored
from xdecomp.datasets import make_sparse_components

CALLS = [
    {"rho": 0.2},
    {"rho": 0.05, "reg": "l0", "block": True, "mu": [3, 2, 1]},
    {"rho": 0.2, "block": True, "standardize": True},
    {"n_nonzero": [12, 7, 3], "standardize": True},
    {"n_nonzero": 9, "block": True, "center": False},
]
CHOSEN = {"adjust": np.tile(list("abc"), 30), "cv": 3}


def patchy(n, p):
    values = make_sparse_components(n, p, n_nonzero=8).X.values
    return np.where(np.abs(values) > 1, values + 0.5, 0)


def assert_same_fit(ours, expected):
    xr.testing.assert_allclose(ours, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("call", [*CALLS, CHOSEN])
def test_every_storage_agrees(storage, call, streamed):
    values = patchy(90, 40)
    assert_same_fit(xdecomp.gpower(stored(values, storage), 3, **call), xdecomp.gpower(values, 3, **call))


@pytest.mark.parametrize("storage", [*MAIN_STORAGES[1:], "dask_columns"])
@pytest.mark.parametrize("shape", [(60, 2500), (700, 600)])
@pytest.mark.parametrize("call", CALLS[::3] + CALLS[4:])
def test_agrees_where_nothing_fits_the_budget(storage, shape, call):
    values = patchy(*shape)
    with xdecomp.set_options(memory_budget=values.nbytes):
        ours = xdecomp.gpower(stored(values, storage), 3, **call)
    assert_same_fit(ours, xdecomp.gpower(values, 3, **call))


@pytest.mark.parametrize("call", CALLS)
def test_tall_data_is_read_twice(call, streamed):
    source = CountingSource(patchy(2000, 400), (500, 400))
    xdecomp.gpower(source.array, 3, **call)
    assert source.reads == 2


def test_a_path_reads_no_more_than_one_fit(streamed):
    source = CountingSource(patchy(2000, 400), (500, 400))
    xdecomp.gpower_path(source.array, 3, [0.1, 0.2, 0.3, 0.4])
    assert source.reads == 2


@pytest.mark.parametrize(("block", "most"), [(False, 30), (True, 20)])
@pytest.mark.parametrize("chunks", [(25, 20_000), (100, 2000)])
def test_wide_data_takes_a_few_reads_for_each_component(block, most, chunks):
    source = CountingSource(make_sparse_components(100, 20_000).X.values, chunks)
    with xdecomp.set_options(memory_budget="16MB"):
        xdecomp.gpower(source.array, 3, n_nonzero=10, block=block)
    assert source.reads <= most


@pytest.mark.parametrize("call", CALLS)
def test_sparse_data_is_never_densified(call):
    rng = np.random.default_rng(0)
    values = sp.random_array((20_000, 10_000), density=1e-3, format="csr", rng=rng)
    assert peak_bytes(lambda: xdecomp.gpower(values, 3, **call)) < 0.03 * 8 * 20_000 * 10_000


@pytest.mark.parametrize("shape", [(20_000, 300), (200, 30_000)])
def test_dense_data_is_not_copied(shape):
    values = make_sparse_components(*shape).X.values.astype(np.float64)
    assert peak_bytes(lambda: xdecomp.gpower(values, 3, n_nonzero=10)) < 0.75 * values.nbytes


def test_a_wide_support_is_refitted_without_its_gram_matrix():
    values = np.random.default_rng(0).standard_normal((30, 8000))
    assert peak_bytes(lambda: xdecomp.gpower(values, 2, 0.01)) < 20 * values.nbytes


def test_single_precision_far_from_zero_loses_nothing():
    values = (patchy(200, 300) / 100 + 290).astype(np.float32)
    exact = values.astype(float) - values.astype(float).mean(axis=0)
    for call in CALLS[:4]:
        ours, expected = (xdecomp.gpower(data, 3, **call).weights for data in (values, exact))
        np.testing.assert_allclose(ours, expected, atol=1e-7)
