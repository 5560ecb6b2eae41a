"""The user's BLAS setting comes back, whatever happens, and no fit waits on threads that are not there."""

import _thread
import itertools
import multiprocessing
import subprocess
import sys
import threading
import types

import dask.array as da
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import xdecomp
from tests.methods import METHODS, problem
from xdecomp.matrix import Matrix, side_by_side
from xdecomp.matrix.scheduler import capacity, compute
from xdecomp.runtime import limited, map_threads, memory_budget, running, thread_count, threads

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

    fitting = [threading.Thread(target=fit, args=(number,)) for number in range(2)]
    for thread in fitting:
        thread.start()
        started.acquire()
    for number in (ends_first, 1 - ends_first):
        go[number].set()
        fitting[number].join()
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


@pytest.mark.parametrize(
    ("setting", "expected"), [("3", 3), ("5,2", 5), ("1", 1), ("", 7), ("0", 7), ("all", 7)]
)
def test_without_a_blas_to_ask_the_environment_sets_the_threads(monkeypatch, setting, expected):
    monkeypatch.setattr(threads, "_blas", lambda: types.SimpleNamespace(lib_controllers=[]))
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(7), raising=False)
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert thread_count() == expected


def interrupted_at(step, call):
    """Whether the call got as far as this step. Python runs signal handlers as functions start and end."""
    steps = itertools.count()

    def interrupt(frame, event, argument):
        # An error in a finaliser is only printed.
        if (
            event in ("call", "c_return")
            and frame.f_code.co_name not in ("__del__", "_remove")
            and next(steps) == step
        ):
            raise KeyboardInterrupt

    try:
        sys.setprofile(interrupt)
        call()
    except (KeyboardInterrupt, RuntimeError):
        # The second is the standard library's, for a lock that the interrupt kept it from taking.
        pass
    finally:
        sys.setprofile(None)
    return next(steps) > step


def interrupt_at_every_step():
    for call, expected in (
        (lambda: map_threads(abs, [-1, -2, -3]), [1, 2, 3]),
        (lambda: compute(lambda graph: [graph.add(abs, -1), graph.add(abs, -2)], capacity()), [1, 2]),
    ):
        with limited(3, 10**6):
            step = 0
            while interrupted_at(step := step + 1, call):
                assert (call(), thread_count(), memory_budget()) == (expected, 3, 10**6), step
        assert step > 50


def test_an_interrupt_at_any_step_leaves_later_work_and_the_exit_unblocked():
    code = "from tests.runtime.test_threads import interrupt_at_every_step as run; run()"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)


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
