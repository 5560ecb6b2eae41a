"""The compiled loops against plain NumPy, and the one route that they are part of."""

import os
import subprocess
import sys
import threading
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xdecomp
from tests.fsa.cases import PLANTED, planted, support
from xdecomp.algorithms.fsa.core import annealing_loops, exchange_loops
from xdecomp.algorithms.fsa.families import risk_sets
from xdecomp.algorithms.fsa.folds import score_fold
from xdecomp.datasets import make_correlated
from xdecomp.runtime import limited


@given(st.integers(0, 10**6), st.integers(1, 3), st.integers(1, 3))
def test_a_swap_is_the_best_of_all_least_squares_refits(seed, widest, responses):
    rng = np.random.default_rng(seed)
    codes = np.repeat(np.arange(7), rng.integers(1, widest + 1, 7))
    X, Y = (
        rng.standard_normal((40, len(codes))) + rng.standard_normal((40, 1)),
        rng.standard_normal((40, responses)),
    )

    def solved(inside):
        coef, squares = np.linalg.lstsq(X[:, inside], Y)[:2]
        return coef.T, squares.sum() / 2

    swaps = [np.isin(codes, [*{0, 1, 2} - {old}, new]) for old, new in product(range(3), range(3, 7))]
    best = min(solved(inside)[1] for inside in [codes < 3, *swaps])
    model, inside = (X.T @ X, np.full(len(codes), 1e-12), Y.T @ X), codes < 3
    groups = np.searchsorted(codes, np.arange(8)), np.zeros(len(codes), np.int8), np.zeros(len(codes), bool)
    coef = np.zeros((responses, len(codes)))
    _, value, _, next_gain = exchange_loops.exchange(
        model, np.sum(Y**2) / 2, inside, groups, 3, (0.0,) * 5, 1, coef
    )
    assert value == pytest.approx(best, rel=2e-4)
    assert value == pytest.approx(solved(inside)[1])
    np.testing.assert_allclose(coef[:, inside], solved(inside)[0], atol=1e-8)
    assert next_gain == pytest.approx(value - min(solved(inside | (codes == new))[1] for new in range(7)))


@given(st.integers(0, 10**6), st.integers(1, 3))
def test_a_support_shrinks_by_backward_elimination(seed, responses):
    rng = np.random.default_rng(seed)
    X, Y = rng.standard_normal((40, 9)) + rng.standard_normal((40, 1)), rng.standard_normal((40, responses))

    def squares(columns):
        return np.linalg.lstsq(X[:, sorted(columns)], Y)[1].sum() / 2

    model, inside = (X.T @ X, np.full(9, 1e-12), Y.T @ X), np.arange(9) < 7
    groups, coef = (np.arange(10), np.zeros(9, np.int8), np.zeros(9, bool)), np.zeros((responses, 9))
    value = exchange_loops.exchange(model, np.sum(Y**2) / 2, inside, groups, 6, (0.0,) * 5, 0, coef)[1]
    assert inside.sum() == 6
    assert value == pytest.approx(squares(np.flatnonzero(inside)))
    assert value == pytest.approx(min(squares({*range(7)} - {old}) for old in range(7)), rel=2e-4)


@pytest.mark.parametrize(
    "options", [{}, {"nesterov": True}, {"s": 0.1}, {"sign": 1}, {"feature_groups": np.arange(40) // 2}]
)
def test_the_compiled_steps_are_those_of_the_screen(options, monkeypatch):
    monkeypatch.setattr("xdecomp.algorithms.fsa.families.gaussian.Gaussian.annealing_ridge", 0.0)
    X, target = planted("mgaussian")
    options = target | options | {"k": 3, "eta": 0.05, "nwarm": 0, "niter": 60, "mu": 3, "keep_trace": True}
    core, screen = (xdecomp.fsa(X, **options, exchange=own) for own in (True, False))
    steps = slice(int(screen.n_iter))
    np.testing.assert_allclose(core.coef_trace[steps], screen.coef_trace[steps], atol=1e-10)


def test_each_loop_is_compiled_for_one_signature():
    X, target = planted("multinomial", p=400)
    for options in ({}, {"standardize": False}, {"adjust": X[:, 0], "feature_groups": np.arange(400) % 200}):
        xdecomp.fsa(X.astype(np.float32), **target, k=3, eta=1, mom=0, s=0, **options)
    xdecomp.fsa(X, X[:, 0] + X[:, 1], k=[3, 1], sign=1, minibatch=50, keep_trace=True)
    X, target = planted("cox", p=400)
    for options in ({}, {"strata": np.arange(len(X)) % 3}, {"start": target["y"] / 2}):
        xdecomp.fsa(X, **target, k=3, **options)
    for loop in (annealing_loops.step, annealing_loops.anneal, exchange_loops.exchange):
        assert len(loop.signatures) == 1
    # Loops that only other loops call have none, if those came from the disk.
    for module in (annealing_loops, exchange_loops, risk_sets):
        assert max(len(getattr(own, "signatures", ())) for own in vars(module).values()) == 1


def test_loops_run_where_no_folder_can_be_written(tmp_path):
    code = """
from numba.core.caching import CacheImpl
from xdecomp.runtime.compiling import kernel

def refuse(*arguments):
    raise RuntimeError("no locator available")

CacheImpl.__init__ = refuse
from xdecomp.algorithms.fsa.core.annealing_loops import _ranked
import numpy as np
assert _ranked(np.arange(5.0), 5, 1) == _ranked(np.arange(5.0)[::-1].copy(), 5, 1) == 3
"""
    run = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ, cwd=tmp_path
    )
    assert run.returncode == 0, run.stderr
    assert run.stderr.count("is compiling") == 1


def test_every_size_of_a_path_finds_what_a_single_fit_does():
    data = [make_correlated(150, 5000, k=10, random_state=seed) for seed in range(5)]

    def found(sizes):
        fits = (own.decomp.fsa("y", k=sizes, s=0).support.sel(k=10) for own in data)
        return np.mean([int(fit[own.true_coef != 0].sum()) for fit, own in zip(fits, data, strict=True)])

    assert found([75, 36, 22, 10, 5]) >= found([10]) - 0.2 > 9


def test_a_schedule_near_the_default_takes_as_few_wide_steps():
    X, target = planted("gaussian", n=100, p=20_000)
    counts = []
    for options in ({}, {"niter": 499}, {"mu": 30}):
        states = []
        xdecomp.fsa(X, **target, k=3, s=0, callback=states.append, **options)
        counts.append(sum(state.stage == "screen" for state in states))
    assert counts[0] == counts[1] == 16 < counts[2]


@pytest.mark.parametrize("threads", [1, 3])
def test_folds_run_on_every_thread_and_start_no_others(threads):
    (X, target), seen = planted("binomial", n=200, p=2000), set()
    # No fold goes on until one is under way on each thread.
    meeting, score = threading.Barrier(threads, timeout=60), score_fold

    def watched(*arguments):
        if threading.get_ident() not in seen:
            seen.add(threading.get_ident())
            meeting.wait()
        return score(*arguments)

    with pytest.MonkeyPatch.context() as patch, limited(threads, 10**9):
        patch.setattr("xdecomp.algorithms.fsa.path.score_fold", watched)
        fit = xdecomp.cv_fsa(X, **target, k=[6, 3])
    assert len(seen) == threads
    assert support(fit.sel(k=3)) == PLANTED


def test_other_libraries_can_still_compile():
    from numba.experimental import jitclass

    @jitclass([])
    class Counter:
        def __init__(self):
            pass

        def one(self):
            return 1

    assert Counter().one() == 1
