import inspect
import subprocess
import sys

import pytest
import xarray as xr

import xdecomp
from tests.cur import textbook
from tests.storage import CountingSource
from xdecomp.runtime import memory_budget

VALUES = textbook.decaying((50, 10))


def test_options_work_as_a_call_and_as_a_block():
    default = memory_budget()
    with xdecomp.set_options(memory_budget="2GB"):
        assert memory_budget() == 2 * 10**9
        xdecomp.set_options(memory_budget=12345)
        assert memory_budget() == 12345
    assert memory_budget() == default


@pytest.mark.parametrize(
    "options",
    [
        {"memory_budget": "lots"},
        {"memory_budget": -1},
        {"memory_budget": "GB2"},
        {"progress": "no"},
        {"budget": 1},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        xdecomp.set_options(**options)


def test_the_callback_sees_each_stage_and_can_cancel():
    states = []
    xdecomp.cur(VALUES, 2, callback=states.append)
    assert {"statistics", "singular vectors"} <= {state.stage for state in states}
    with pytest.raises(xdecomp.Cancelled, match="singular vectors"):
        xdecomp.cur(VALUES, 2, callback=lambda state: state.stage == "singular vectors")


def test_reuse_skips_the_svd_and_changes_nothing(streamed):
    source = CountingSource(VALUES, (10, 10))
    with xdecomp.Reuse():
        xdecomp.cur(source.array, 3, n_columns=3, center=True)
        first = source.reads
        reused = xdecomp.cur(source.array, 3, n_columns=5, center=True)
        assert source.reads - first <= first - 2
        assert xdecomp.cur(source.array, 3).svd_error == pytest.approx(
            float(xdecomp.cur(VALUES, 3).svd_error)
        )
    assert reused.relative_error == pytest.approx(
        float(xdecomp.cur(VALUES, 3, n_columns=5, center=True).relative_error)
    )


def test_the_accessor_shows_the_functions_own_signature_and_help():
    method = xr.DataArray(VALUES).decomp.cur
    assert list(inspect.signature(method).parameters) == list(inspect.signature(xdecomp.cur).parameters)[1:]
    assert method.__doc__ == xdecomp.cur.__doc__
    assert all(name in method.__doc__ for name in inspect.signature(method).parameters)


def test_importing_loads_nothing_heavy():
    code = "import sys, xarray; before = set(sys.modules); import xdecomp; print(*set(sys.modules) - before)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"scipy", "dask", "sparse", "numba", "sklearn", "holoviews", "ipywidgets"} & {
        name.partition(".")[0] for name in loaded
    }
