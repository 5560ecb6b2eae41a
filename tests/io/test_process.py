"""The readers need nothing of their process, and change nothing in it."""

import os
import subprocess
import sys

SCRIPT = """
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import sparse
from dask.array import dispatch

import xdecomp

tables = [dispatch.concatenate_lookup, dispatch.numel_lookup, dispatch.nannumel_lookup]
before = [table.dispatch(sparse.GCXS) for table in tables]
text, store = Path(sys.argv[1], "m.svm"), Path(sys.argv[1], "m.zarr")
text.write_text("1 1:2 3:1\\n0 2:3\\n1 1:4\\n")
xdecomp.to_sparse_zarr(xdecomp.read_svmlight(text, block_size=1), store)
for data in (xdecomp.read_svmlight(text, block_size=1), xdecomp.open_sparse(store, block_size=30)):
    assert "_expr" in type(data.data).__module__ and data.data.numblocks[0] > 1
    np.testing.assert_array_equal(data.compute().data.todense(), [[2, 0, 1], [0, 3, 0], [4, 0, 0]])
    assert data.decomp.cur(k=1, n_columns=1).decomp.selected().index.tolist() == [1]
assert before == [table.dispatch(sparse.GCXS) for table in tables]
"""


def test_with_query_planning_no_writable_cache_and_no_change_to_dask(tmp_path):
    # A file where a folder is needed, which not even root can write into.
    (tmp_path / "home").touch()
    unwritable = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "home"))
    settings = {"DASK_ARRAY__QUERY_PLANNING": "True", "NUMBA_CACHE_LOCATOR_CLASSES": "UserWideCacheLocator"}
    run = subprocess.run(
        [sys.executable, "-c", SCRIPT, tmp_path],
        env=os.environ | unwritable | settings,
        capture_output=True,
        text=True,
    )
    assert not run.returncode, run.stderr
