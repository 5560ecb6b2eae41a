"""Data over the memory budget: the same answers, in bounded reads and memory, however it is chunked."""

import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import xarray as xr

import xdecomp
from tests.methods import METHODS, assert_same_answer, problem
from tests.storage import CountingSource, peak_bytes
from xdecomp.runtime import limited

VALUES, TARGET = problem(4000, 30, density=0.7)

CHUNKINGS = {
    "thousands": (4, 15),
    "one": (-1, -1),
    "uneven and empty": ((0, 1, 2500, 0, 1499, 0), (7, 0, 23)),
    "features only": (-1, 4),
}


@pytest.mark.parametrize("chunks", CHUNKINGS)
@pytest.mark.parametrize("method", METHODS)
def test_any_chunking_gives_the_same_answer(method, chunks):
    # Thousands of chunks cost dask a second a pass, so only one method streams them.
    budget = "1GB" if chunks == "thousands" and method != "cur" else "1MB"
    with xdecomp.set_options(memory_budget=budget):
        found = METHODS[method](da.from_array(VALUES, chunks=CHUNKINGS[chunks]), TARGET)
    assert_same_answer(method, found, METHODS[method](VALUES, TARGET))


@pytest.mark.parametrize("method", METHODS)
def test_sparse_blocks_with_no_values(method):
    values = VALUES.copy()
    values[1000:2000] = 0
    with xdecomp.set_options(memory_budget="1MB"):
        found = METHODS[method](CountingSource(sp.csr_array(values), (500, 30)).array, TARGET)
    assert_same_answer(method, found, METHODS[method](values, TARGET))


@pytest.mark.parametrize(
    ("method", "reads"), [("var_exp", 1), ("cur", 3), ("dcur", 3), ("gpower", 3), ("supsvd", 3), ("fsa", 25)]
)
def test_reads_and_memory_are_bounded(method, reads):
    values, target = problem(60_000, 200)
    source = CountingSource(values, (1000, 200))
    METHODS[method](da.from_array(VALUES), TARGET)
    with xdecomp.set_options(memory_budget="20MB"):
        peak = peak_bytes(lambda: METHODS[method](source.array, target))
    assert source.reads <= reads
    assert peak < 1.5 * 20e6 < values.nbytes / 3


@pytest.mark.parametrize("method", ["cur", "supsvd"])
def test_a_large_grid_chunked_in_time(method):
    values, target = problem(200, 60_000)
    source, fits = CountingSource(values, (2, 60_000)), []
    expected = METHODS[method](da.from_array(values), target)
    with xdecomp.set_options(memory_budget="40MB"):
        assert peak_bytes(lambda: fits.append(METHODS[method](source.array, target))) < 1.25 * 40e6
    assert source.reads <= 15
    assert_same_answer(method, fits[0], expected)


def test_a_band_beyond_the_machine_is_refused():
    with pytest.raises(ValueError, match="smaller chunks"):
        xdecomp.cur(da.ones((10**6, 10**6), chunks=(10**5, 10**5)), 2)


@pytest.mark.parametrize(
    "call",
    [
        xdecomp.var_exp,
        lambda data: xdecomp.cur(data, 5, columns=0.5, rows=0.5),
        lambda data: xdecomp.dcur(data, 5, columns=0.5, rows=0.5, dynamic_columns=True),
    ],
)
def test_too_much_is_refused_unread(call):
    source = CountingSource(np.broadcast_to(1.0, (10**6, 10**5)), (1000, 10**5))
    with pytest.raises(ValueError, match="memory budget"):
        call(source.array)
    assert source.reads == 0


def test_a_file_opened_without_chunks_keeps_to_the_budget(tmp_path):
    values = problem(60_000, 100)[0]
    xr.DataArray(values, name="t").to_netcdf(tmp_path / "large.nc")
    expected, fits = METHODS["cur"](da.from_array(values), None), []
    with xr.open_dataset(tmp_path / "large.nc") as data, xdecomp.set_options(memory_budget="10MB"):
        assert peak_bytes(lambda: fits.append(METHODS["cur"](data, None))) < values.nbytes / 3
    assert_same_answer("cur", fits[0], expected)


def test_bulky_output_of_sparse_data_is_never_dense():
    data = sp.random_array((3000, 400), density=0.02, format="csr", rng=0)
    fit = xdecomp.cur(data, 3, n_columns=100, center=True)
    with xdecomp.set_options(memory_budget="1MB"):
        selection, rebuilt = fit.decomp.transform(data), fit.decomp.reconstruct(data)
    np.testing.assert_array_equal(selection.data.todense(), fit.decomp.transform(data))
    assert rebuilt.chunks is not None
    np.testing.assert_allclose(rebuilt, fit.decomp.reconstruct(data), atol=1e-12)


@pytest.mark.parametrize("scheduler", ["synchronous", "processes"])
def test_other_schedulers(scheduler):
    with dask.config.set(scheduler=scheduler), xdecomp.set_options(memory_budget="1MB"):
        found = METHODS["var_exp"](da.from_array(VALUES, chunks=(1000, -1)), None)
    assert_same_answer("var_exp", found, METHODS["var_exp"](VALUES, None))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("method", ["var_exp", "cur", "gpower", "supsvd", "cv_fsa"])
def test_the_budget_holds_with_more_threads_than_cores(method, lazy):
    values, target = problem(8000, 500)
    data = CountingSource(values, (250, 500)).array if lazy else values
    METHODS[method](da.from_array(VALUES), TARGET)
    with limited(64, 32 * 10**6), dask.config.set(num_workers=64), xdecomp.set_options(memory_budget="32MB"):
        assert peak_bytes(lambda: METHODS[method](data, target)) < 32e6


def test_a_chunked_dataset_makes_one_graph_of_all_its_variables():
    """A graph or a layer for each would take time in the square of their number."""
    optimised = []
    data = xr.Dataset({f"x{j}": ("row", VALUES[:, j]) for j in range(30)}).chunk(row=2000)
    with dask.config.set(
        array_optimize=lambda graph, keys: optimised.append((type(graph), len(graph))) or graph
    ):
        found = METHODS["var_exp"](data, None)
    assert optimised == [(dict, 60)]
    assert_same_answer("var_exp", found, METHODS["var_exp"](VALUES, None))


def test_arrays_under_query_planning():
    code = """
import dask
dask.config.set({"array.query-planning": True})
import dask.array as da, numpy as np, xdecomp
from tests.methods import METHODS, assert_same_answer, problem
values, target = problem(4000, 30)
data = da.from_array(values / 2, chunks=(1000, 20)) * 2
with xdecomp.set_options(memory_budget="1MB"):
    for name in ("cur", "fsa", "gpower"):
        fit = METHODS[name](data, target)
        assert_same_answer(name, fit, METHODS[name](values, target))
    scores, rebuilt = fit.decomp.transform(data), fit.decomp.reconstruct(data)
assert scores.chunks and rebuilt.chunks
np.testing.assert_allclose(scores.compute(), fit.scores.transpose(*scores.dims), atol=1e-10)
np.testing.assert_allclose(rebuilt.compute(), fit.decomp.reconstruct(values), atol=1e-10)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
