"""Data over the memory budget: the same answers, in bounded reads and memory, however it is chunked."""

import dask.array as da
import pytest
import scipy.sparse as sp

import xdecomp
from tests.methods import METHODS, assert_same_answer, problem
from tests.storage import CountingSource, peak_bytes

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


def test_a_band_beyond_the_machine_is_refused():
    with pytest.raises(ValueError, match="smaller chunks"):
        xdecomp.cur(da.ones((10**6, 10**6), chunks=(10**5, 10**5)), 2)
