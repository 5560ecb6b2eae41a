"""The fixture was written by the first release. Never write it again: it stands for users' old stores."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr

import xdecomp

STORE = Path(__file__).parents[1] / "fixtures" / "format1" / "sparse.zarr"


def test_a_format_1_store_opens_and_fits():
    counts = xdecomp.open_sparse(STORE)
    assert (counts.name, counts.dims, counts.attrs) == ("counts", ("text", "word"), {"units": "occurrences"})
    assert counts.word.values.tolist() == ["rain", "snow", "été", "the"]
    assert counts.indexes["text"].tolist() == [1, 2, 3, 4, 5]
    assert counts.target.values.tolist() == [1, -1, 1, -1, 1]
    expected = [[9, 0, 0, 1], [0, 0, 7, 1], [8, 1, 0, 0], [0, 0, 0, 0], [6, 0, 0, 1]]
    np.testing.assert_array_equal(counts.as_numpy(), np.float32(expected), strict=True)
    assert set(counts.decomp.cur(k=2, n_columns=2).decomp.selected().index) == {"rain", "été"}


def test_a_newer_format_is_refused(tmp_path):
    newer = shutil.copytree(STORE, tmp_path / "newer.zarr")
    zarr.open_group(newer).attrs["xdecomp_format"] = 2
    with pytest.raises(ValueError, match=r"newer\.zarr: it has format 2.*Upgrade xdecomp"):
        xdecomp.open_sparse(newer)
