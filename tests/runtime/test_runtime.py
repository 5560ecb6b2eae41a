import asyncio
import inspect
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import xarray as xr

import xdecomp
from tests.cur import textbook
from tests.storage import CountingSource
from xdecomp.runtime import collect_warnings, machine, memory_budget

VALUES = textbook.decaying((50, 10))


def test_options_work_as_a_call_and_as_a_block():
    default = memory_budget()
    with xdecomp.set_options(memory_budget="2GB"):
        assert memory_budget() == 2 * 10**9
        xdecomp.set_options(memory_budget=12345)
        assert memory_budget() == 12345
    assert memory_budget() == default


def elsewhere(call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


def test_a_plain_call_holds_for_every_thread_and_a_block_for_its_own():
    try:
        elsewhere(lambda: xdecomp.set_options(memory_budget=111))
        with xdecomp.set_options(memory_budget=222):
            assert (memory_budget(), elsewhere(memory_budget)) == (222, 111)
        with xdecomp.set_options(progress=False):
            xdecomp.set_options(memory_budget=333)
        assert (memory_budget(), elsewhere(memory_budget)) == (333, 333)
    finally:
        xdecomp.set_options(memory_budget=None)


def test_blocks_that_overlap_in_two_threads_leave_nothing_behind():
    default, both, seen = memory_budget(), threading.Barrier(2), {}

    def work(size, before):
        # Both are made before either is entered, and they end in the order in which they began.
        block = xdecomp.set_options(memory_budget=size)
        both.wait()
        with block:
            both.wait()
            if before:
                before.join()
            seen[size] = memory_budget()

    (first := threading.Thread(target=work, args=(100, None))).start()
    elsewhere(lambda: work(200, first))
    assert (seen, memory_budget()) == ({100: 100, 200: 200}, default)


def test_a_block_holds_for_its_own_task_and_what_that_starts():
    async def work(size):
        with xdecomp.set_options(memory_budget=size):
            await asyncio.sleep(0)
            return memory_budget(), await asyncio.to_thread(memory_budget)

    async def both():
        return await asyncio.gather(work(100), work(200))

    assert elsewhere(lambda: asyncio.run(both())) == [(100, 100), (200, 200)]


@pytest.mark.parametrize(
    ("own", "limits", "expected"),
    [
        (
            "0::/slurm/job_7/step_0/task_0",
            {"slurm/job_7/memory.max": 400, "slurm/job_7/step_0/memory.max": "max"},
            [400],
        ),
        (
            "5:cpu,cpuacct:/\n4:memory:/slurm/job_7/step_0\n0::/",
            {"memory/slurm/job_7/memory.limit_in_bytes": 400, "memory/memory.limit_in_bytes": 900},
            [400, 900],
        ),
        # A container that is told its host's name for the group, and has that group as its top.
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 400}, [400]),
        ("0::/slurm/job_7", {"slurm/job_8/memory.max": 400}, []),
        (None, {}, []),
    ],
)
def test_memory_limits_are_read_from_every_enclosing_group(tmp_path, own, limits, expected):
    files = {f"sys/fs/cgroup/{path}": limit for path, limit in limits.items()}
    for path, text in (files | ({"proc/self/cgroup": own} if own else {})).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"{text}\n")
    assert list(machine.cgroup_limits(tmp_path)) == expected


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
    before, after = [], []
    with xdecomp.Reuse():
        xdecomp.cur(source.array, 3, n_columns=3, callback=lambda state: before.append(state.stage))
        first = source.reads
        reused = xdecomp.cur(source.array, 3, n_columns=5, callback=lambda state: after.append(state.stage))
        assert source.reads - first < first
        assert all(after.count(stage) < before.count(stage) for stage in ("statistics", "singular vectors"))
        assert xdecomp.cur(source.array, 3).svd_error == pytest.approx(
            float(xdecomp.cur(VALUES, 3).svd_error)
        )
    assert reused.relative_error == pytest.approx(
        float(xdecomp.cur(VALUES, 3, n_columns=5, center=True).relative_error)
    )


def test_reuse_gives_the_warnings_of_every_fit():
    table = pd.DataFrame(VALUES).add_prefix("x").assign(note=[f"row {row}" for row in range(50)])
    with collect_warnings() as alone:
        xdecomp.gpower(table, 2, n_nonzero=3)
    assert "note" in alone[0]
    with xdecomp.Reuse():
        for count in (3, 4, 5):
            with collect_warnings() as given:
                xdecomp.gpower(table, 2, n_nonzero=count)
            assert given == alone
        with pytest.warns(UserWarning, match="note") as issued:
            xdecomp.gpower(table, 2, n_nonzero=6)
    assert [warning.filename for warning in issued] == [__file__]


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
