"""One bar, which only moves forward."""

import io
import sys

import numpy as np
import pytest

import xdecomp
from tests.methods import METHODS, problem
from tests.storage import CountingSource, stored
from xdecomp.matrix import Matrix, side_by_side
from xdecomp.runtime import expect, monitor, report, running

VALUES, TARGET = problem(200, 12)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(monitor, "_BAR_DELAY_SECONDS", -1)
    monkeypatch.setattr(monitor, "READING_INTERVAL_SECONDS", -1)


@pytest.mark.parametrize("method", METHODS)
def test_the_fraction_only_rises(method, streamed, eager):
    states = []
    METHODS[method](stored(VALUES, "dask_rows"), TARGET, callback=states.append)
    fractions = np.array([state.fraction for state in states])
    assert np.all(np.diff(fractions) >= 0)
    assert 0 <= fractions[0] < fractions[-1] <= 1
    assert fractions[-1] > 0.5
    assert states[-1].seconds_left >= 0


def test_the_fraction_of_a_streamed_classifier_follows_its_reads():
    rng, seen = np.random.default_rng(0), []
    values = rng.normal(size=(5000, 500))
    labels = values[:, :5].sum(axis=1) > rng.logistic(size=5000)
    source = CountingSource(values, (500, 500))
    with xdecomp.set_options(memory_budget="8MB"):
        xdecomp.fsa(
            source.array, labels, "binomial", k=5, callback=lambda s: seen.append((s.fraction, source.reads))
        )
    fractions, reads = np.transpose(seen)
    assert source.reads > 10
    assert np.abs(fractions - reads / source.reads).max() < 0.3


def test_stages_take_their_shares_and_the_time_left_follows_the_pace(monkeypatch):
    clock, states = [0.0], []
    monkeypatch.setattr(monitor.time, "monotonic", lambda: clock[0])
    with running("test", progress=False, callback=states.append):
        expect("first", 0.2)
        report("first", 1, 1)
        expect("second", 1.0)
        report("second", 1, 4)
        report("a step within it", 5, 5)
        clock[0] = 30
        report("second", 2, 4)
    assert [state.fraction for state in states] == pytest.approx([0.2, 0.4, 0.4, 0.6])
    assert states[-1].seconds_left == pytest.approx(20)


def test_a_batch_is_the_mean_of_its_fits():
    def fit(item):
        expect("steps", 1.0)
        report("steps", 1, 2)

    states = []
    with running("test", callback=states.append):
        expect("folds", 0.8)
        side_by_side(fit, range(4), Matrix.of(VALUES))
    assert [s.fraction for s in states if s.stage == "steps"] == pytest.approx([0.1, 0.3, 0.5, 0.7])


def test_the_bar_is_for_long_work_on_a_terminal(monkeypatch, eager):
    def written(stream, **arguments):
        monkeypatch.setattr(sys, "stderr", stream)
        xdecomp.var_exp(VALUES, 2, **arguments)
        return stream.getvalue()

    assert "0%" in written(Terminal())
    assert written(io.StringIO(), progress=True) == written(Terminal(), progress=False) == ""
    with xdecomp.set_options(progress=False):
        assert written(Terminal()) == ""
    monkeypatch.setattr(monitor, "_BAR_DELAY_SECONDS", np.inf)
    assert written(Terminal()) == ""
