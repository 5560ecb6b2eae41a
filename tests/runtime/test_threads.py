"""The user's BLAS setting comes back, whatever happens, and no fit waits on threads that are not there."""

import _thread
import multiprocessing
import subprocess
import sys
import threading

import dask.array as da
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import xdecomp
from tests.methods import METHODS, problem
from xdecomp.matrix import Matrix, side_by_side
from xdecomp.runtime import running, thread_count

VALUES, TARGET = problem(300, 12)


def blas_counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture
def three_threads():
    """As if set by an environment variable: no thread is left with the say over the limit."""
    xdecomp.var_exp(VALUES, 2)
    limits = threadpool_limits(3, "blas")
    with threadpool_limits():
        pass
    yield
    with limits:
        pass


def test_after_a_cancel(three_threads):
    seen = []
    with pytest.raises(xdecomp.Cancelled):
        xdecomp.var_exp(
            VALUES, 2, callback=lambda state: seen.append((blas_counts(), thread_count())) or True
        )
    assert seen == [({1}, 3)]
    assert blas_counts() == {3}


@pytest.mark.parametrize("ends_first", [0, 1])
def test_after_overlapping_fits(three_threads, ends_first):
    started, go, counts = threading.Semaphore(0), [threading.Event(), threading.Event()], []

    def fit(number):
        with running("test"):
            counts.append(thread_count())
            started.release()
            go[number].wait()

    threads = [threading.Thread(target=fit, args=(number,)) for number in range(2)]
    for thread in threads:
        thread.start()
        started.acquire()
    for number in (ends_first, 1 - ends_first):
        go[number].set()
        threads[number].join()
    assert counts == [3, 3]
    assert blas_counts() == {3}


def test_other_threads_can_set_limits_after_a_fit(three_threads):
    def limit():
        with threadpool_limits(2, "blas"):
            seen.append(blas_counts())

    seen = []
    xdecomp.var_exp(VALUES, 2)
    (thread := threading.Thread(target=limit)).start()
    thread.join()
    assert seen == [{2}]


@pytest.mark.parametrize("steps", [0, 1, 5])
def test_after_an_interrupt_of_a_batch(three_threads, steps):
    matrix = Matrix.of(np.ones((5000, 1000)))

    def fit(item):
        for step in range(1000):
            if (item, step) == (2, steps):
                _thread.interrupt_main()
            matrix @ np.ones(1000)

    with pytest.raises(KeyboardInterrupt), running("test"):
        side_by_side(fit, range(4), matrix)
    assert blas_counts() == {3}
    assert "xdecomp-fit" not in [thread.name for thread in threading.enumerate()]


def fits(_=None):
    values, target = problem(3000, 200)
    with xdecomp.set_options(memory_budget="4MB"):
        lazy = xdecomp.var_exp(da.from_array(values, chunks=(500, -1)), 2)
    return [*lazy.singular_values.values, *METHODS["cv_fsa"](values, target).cv_mean.values]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_of_a_process_that_has_fitted(three_threads):
    expected = fits()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fits).get(timeout=120) == pytest.approx(expected)


def test_work_in_memory_needs_no_scheduler():
    code = (
        "import dask, sys; from tests.methods import METHODS, problem\n"
        "dask.config.set(scheduler=lambda *args, **options: sys.exit('dask was used'))\n"
        "for method in METHODS.values(): method(*problem(1500, 100))\n"
        "assert 'xdecomp.matrix.scheduler' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
