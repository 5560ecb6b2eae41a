"""The same answers from worker processes on this machine, with nothing left behind."""

import _thread
import gc
import os
import threading
import time
import warnings

import dask
import dask.array as da
import numpy as np
import psutil
import pytest
import scipy.sparse as sp
import xarray as xr
from distributed import Client, LocalCluster

import xdecomp
from tests.methods import METHODS, assert_same_answer, problem
from xdecomp.matrix import Matrix, open_store, planner, side_by_side
from xdecomp.matrix.scheduler import capacity
from xdecomp.runtime import memory_budget, running

VALUES, TARGET = problem(6000, 40)
# The data takes 1.9 MB: two workers can hold it under the first budget, and must stream it under the second.
HELD, STREAMED = "3MB", "1MB"


@pytest.fixture(scope="module")
def cluster_client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "2GB"}
    with (
        # Else a worker that is restarting 15 seconds after an earlier loss is given up for good.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def client(cluster_client):
    cluster_client.wait_for_workers(2, timeout=300)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message="Sending large graph")
        yield cluster_client


def chunked(values=VALUES, rows=500):
    return da.from_array(values, chunks=(rows, -1))


def assert_empties(client):
    """Releasing is asynchronous, so wait for it."""
    for _ in range(6000):
        tasks = client.run_on_scheduler(
            lambda dask_scheduler: [task.key for task in dask_scheduler.tasks.values()]
        )
        held = client.run(lambda dask_worker: list(dask_worker.data))
        if not tasks and not any(held.values()):
            return
        time.sleep(0.05)
    pytest.fail(f"left on the cluster: {tasks}, {held}")


@pytest.mark.parametrize("budget", [HELD, STREAMED])
@pytest.mark.parametrize("method", METHODS)
def test_every_method(client, method, budget):
    with xdecomp.set_options(memory_budget=budget):
        found = METHODS[method](chunked(), TARGET)
    assert_same_answer(method, found, METHODS[method](VALUES, TARGET))
    assert_empties(client)


@pytest.mark.parametrize("method", ["cur", "fsa"])
def test_sparse_chunks_and_chunks_along_the_features(client, method):
    values, target = problem(6000, 60, density=0.5)
    sparse = chunked(values).map_blocks(sp.csr_array, meta=sp.csr_array((0, 0)))
    expected = METHODS[method](values, target)
    for data in (sparse, da.from_array(values, chunks=(-1, 10))):
        with xdecomp.set_options(memory_budget=HELD):
            assert_same_answer(method, METHODS[method](data, target), expected)


@pytest.mark.parametrize("budget", [HELD, STREAMED])
@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("cur", {"n_columns": 6}),
        ("gpower", {"k": 2, "n_nonzero": 6}),
        ("fsa", {"k": 8, "y": np.median(TARGET) < TARGET, "family": "binomial"}),
    ],
)
def test_selection_frequencies(client, method, arguments, budget):
    with xdecomp.set_options(memory_budget=budget):
        found = xdecomp.stability(chunked(), method, n_resamples=4, **arguments)
    expected = xdecomp.stability(VALUES, method, n_resamples=4, **arguments)
    np.testing.assert_array_equal(found.frequency, expected.frequency)
    assert_empties(client)


def test_large_operands_bypass_the_graph(client):
    data, operand = da.ones((8, 400_000), chunks=(1, -1)), np.ones((400_000, 4))
    assert np.all(Matrix(open_store([data])).normal(operand) == 8 * 400_000)
    tall = Matrix(open_store([da.ones((2_000_000, 2), chunks=(100_000, -1))]))
    assert np.all(tall.T @ np.ones(2_000_000) == 2_000_000)
    assert_empties(client)


def test_blocks_stay_on_the_workers_and_are_read_once(client, tmp_path):
    def read(block, block_id=None):
        with (tmp_path / "reads").open("a") as log:
            log.write(f"{block_id}\n")
        return block

    held = []
    with xdecomp.set_options(memory_budget=HELD):
        data = chunked().map_blocks(read, meta=np.empty((0, 0)))
        xdecomp.cur(data, 3, callback=lambda state: held.append(sum(client.nbytes(summary=True).values())))
    assert max(held) >= VALUES.nbytes
    assert len((tmp_path / "reads").read_text().splitlines()) == 12


def test_selected_features_come_to_the_client_while_the_whole_stays(client):
    with running("test"):
        whole = Matrix(open_store([da.ones((100_000, 100), chunks=(10_000, -1))])).take()
        part = whole.take(columns=np.arange(60))
        assert (whole.store.in_memory, whole.store.is_streamed, part.store.in_memory) == (False, False, True)
        assert np.all(part @ np.ones(60) == 60)


def test_the_default_budget_follows_the_workers(client):
    assert capacity()[:3] == (2, 1, memory_budget(2 * 10**9)) == (2, 1, 5 * 10**8)


def test_an_error_or_a_cancel_leaves_nothing(client):
    def fail(block, block_id=None):
        if block_id[0] == 5:
            raise OSError("the disk went away")
        return block

    with xdecomp.set_options(memory_budget=HELD):
        with pytest.raises(OSError, match="disk went away") as failure:
            xdecomp.cur(chunked().map_blocks(fail, meta=np.empty((0, 0))), 3)
        with pytest.raises(xdecomp.Cancelled) as cancel:
            xdecomp.cur(chunked(), 3, callback=lambda state: state.stage == "singular vectors")
    # The tracebacks are still held, as a notebook holds its last one.
    assert failure.tb is not None
    assert cancel.tb is not None
    assert_empties(client)


def test_what_a_reuse_holds_goes_with_it(client):
    data = chunked()
    with xdecomp.set_options(memory_budget=HELD), xdecomp.Reuse():
        xdecomp.cur(data, 2, center=True)
        assert_same_answer("cur", METHODS["cur"](data, None), METHODS["cur"](VALUES, None))
    gc.collect()
    assert_empties(client)


def test_an_interrupt_stops_a_pass_and_the_client_goes_on(client, tmp_path):
    def wait_for_release(block):
        (tmp_path / "started").touch()
        for _ in range(1200):
            if (tmp_path / "released").exists():
                return block
            time.sleep(0.05)
        raise TimeoutError("the interrupt never ended the fit")

    def interrupt():
        while not (tmp_path / "started").exists():
            time.sleep(0.05)
        _thread.interrupt_main()

    if threading.current_thread() is not threading.main_thread():
        pytest.fail("interrupts reach the main thread only")
    threading.Thread(target=interrupt, daemon=True).start()
    with xdecomp.set_options(memory_budget=HELD):
        with pytest.raises(KeyboardInterrupt):
            xdecomp.cur(chunked().map_blocks(wait_for_release, meta=np.empty((0, 0))), 3)
        (tmp_path / "released").touch()
        assert_empties(client)
        assert_same_answer("cur", METHODS["cur"](chunked(), None), METHODS["cur"](VALUES, None))


@pytest.mark.parametrize("lazy", [False, True])
def test_fits_that_are_themselves_tasks_and_fill_the_workers(client, lazy):
    def fit(seed):
        return xdecomp.var_exp(chunked(), 3) if lazy else METHODS["cv_fsa"](VALUES, TARGET)

    expected = xdecomp.var_exp(VALUES, 3) if lazy else fit(0)
    for future in client.map(fit, range(3), pure=False):
        assert_same_answer("var_exp" if lazy else "cv_fsa", future.result(timeout=300), expected)


def test_a_batch_keeps_large_selections_on_the_workers_from_one_read(client, tmp_path, monkeypatch):
    def read(block, block_id=None):
        with (tmp_path / "reads").open("a") as log:
            log.write(f"{block_id}\n")
        return block

    def fit(start):
        part = whole.take(columns=np.arange(start, start + 10))
        return part.store.in_memory or part.store.is_streamed, part.T @ TARGET

    monkeypatch.setattr(planner, "CLIENT_BYTES", 10**5)
    with running("test"):
        whole = Matrix(open_store([chunked().map_blocks(read, meta=np.empty((0, 0)))]))
        moved, products = zip(*side_by_side(fit, [0, 10, 20, 30], whole), strict=True)
    assert not any(moved)
    np.testing.assert_allclose(np.concatenate(products), TARGET @ VALUES)
    assert len((tmp_path / "reads").read_text().splitlines()) == 12
    assert_empties(client)


def test_a_cluster_with_no_workers_yet():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "protocol": "tcp://",
        "processes": False,
    }
    with LocalCluster(n_workers=0, **options) as cluster, Client(cluster):
        METHODS["cv_fsa"](VALUES, TARGET)
        cluster.adapt(minimum=0, maximum=1, interval="50ms")
        tall = Matrix(open_store([da.ones((400_000, 2), chunks=(100_000, -1))]))
        assert np.all(tall.T @ np.ones(400_000) == 400_000)


@pytest.mark.parametrize("budget", [HELD, STREAMED])
def test_persisted_data_and_what_is_computed_from_it(client, budget):
    data, expected = chunked().persist(), METHODS["gpower"](VALUES, None)
    halves = xr.Dataset({"a": (("row", "x"), data[:, :20]), "b": (("row", "x"), data[:, 20:])}).persist()
    with xdecomp.set_options(memory_budget=budget):
        for same in (data, data + 0, halves):
            assert_same_answer("gpower", METHODS["gpower"](same, None), expected)
        scores = expected.decomp.transform(data).compute()
    np.testing.assert_allclose(scores, expected.decomp.transform(VALUES))


def end_a_worker(client):
    """Its nanny starts a fresh, empty one."""
    address, process = next(iter(client.run(os.getpid).items()))
    psutil.Process(process).kill()
    return address


@pytest.mark.parametrize("budget", [HELD, STREAMED])
@pytest.mark.parametrize("method", ["cur", "fsa"])
def test_losing_a_worker_changes_nothing(client, method, budget):
    ended = []

    def once(state):
        if state.stage == "statistics" and not ended:
            ended.append(end_a_worker(client))

    with xdecomp.set_options(memory_budget=budget):
        found = METHODS[method](chunked(), TARGET, callback=once)
    assert ended
    assert_same_answer(method, found, METHODS[method](VALUES, TARGET))


def test_losing_a_worker_that_holds_operands_changes_nothing(client, tmp_path):
    def crash_once(block):
        try:
            (tmp_path / "crashed").touch(exist_ok=False)
        except FileExistsError:
            return block
        os._exit(1)

    data = da.ones((2_000_000, 2), chunks=(100_000, -1)).map_blocks(crash_once, meta=np.empty((0, 0)))
    with running("test"):
        assert np.all(Matrix(open_store([data])).T @ np.ones(2_000_000) == 2_000_000)
    assert (tmp_path / "crashed").exists()
