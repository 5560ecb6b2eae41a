"""Which rows are held out together."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter
from sklearn.model_selection import KFold, RepeatedKFold

from xdecomp.arguments import check_cv
from xdecomp.validation import Sampling


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(20, 80), st.booleans(), st.booleans(), st.booleans(), st.integers(0, 99))
def test_folds_and_the_holdout_never_part_a_unit(n, grouped, timed, classed, seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(n) % 9 if grouped else None
    time = rng.permutation(n) // 2 if timed else None
    sampling = Sampling(n, groups, time, np.arange(n) % 2 if classed else None, gap=2)
    folds = sampling.splits(4, seed)
    assert sorted(np.concatenate(folds.tests)) == list(range(n))
    for train, test in [*folds, *sampling.holdout(0.3, seed)]:
        assert len(train)
        assert len(test)
        assert not set(sampling.units[train]) & set(sampling.units[test])


def test_the_gap_follows_the_memory_and_is_reported():
    noise = np.random.default_rng(0).normal(size=(20, 1000))
    sampling = Sampling(1000, time=np.arange(1000))
    assert sampling.spaced_for(noise).splits(None, 0).record == {"folds": "5, blocks of time with no gap"}
    spaced = sampling.spaced_for(gaussian_filter1d(noise, 5))
    # The correlation, exp(−lag² / 100), falls to 0.1 at a lag of 15.
    assert 26 <= spaced.gap <= 32
    train, test = (splits := spaced.splits(None, 0))[2]
    assert np.abs(train[:, None] - test).min() == spaced.gap + 1
    assert splits.kind == f"blocks of time with a gap of {spaced.gap}"


def test_the_holdout_is_the_latest_times_or_a_share_of_each_class():
    train, test = Sampling(100, time=np.arange(100)[::-1], gap=5).holdout(0.2, 0)[0]
    assert (test.tolist(), train.tolist()) == (list(range(20)), list(range(25, 100)))
    classes = np.repeat([0, 1, 2], [70, 20, 10])
    tests = [Sampling(100, strata=classes).holdout(0.3, seed)[0].test for seed in range(2)]
    assert [np.bincount(classes[test]).tolist() for test in tests] == [[21, 6, 3]] * 2
    assert tests[0].tolist() != tests[1].tolist()
    with pytest.raises(ValueError, match="of the 3 groups leaves none"):
        Sampling(100, groups=classes).holdout(0.1, 0)


def test_the_subjects_of_a_panel_are_stratified():
    subjects, time = np.divmod(np.arange(100), 5)
    classes = (subjects >= 10).astype(int)
    splits = Sampling(100, subjects, time, classes).splits(5, 0)
    assert splits.kind == "by groups"
    assert [classes[test].mean() for test in splits.tests] == [0.5] * 5


def test_generators_and_repeats():
    sampling, rows = Sampling(30), np.arange(30)
    cv = check_cv(KFold(3).split(rows))
    assert [len(sampling.splits(cv, 0)) for _ in range(2)] == [3, 3]
    for splits in (sampling.splits(RepeatedKFold(n_repeats=3), 0), sampling.splits(5, 0, repeats=3)):
        assert (len(splits), splits.repeats) == (15, 3)
        assert len({tuple(test) for test in splits.tests}) == 15


def test_leave_one_out_does_not_hold_every_training_position():
    sampling = Sampling(1000, time=np.arange(1000))
    tracemalloc.start()
    splits = sampling.splits(1000, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 1000**2 / 5
    assert splits[7].train.tolist() == [row for row in range(1000) if row != 7]


def test_no_step_where_a_memory_begins_to_count():
    """Under a lag-1 correlation of 3 / √n there is no gap. Near it, the gap changes a claimed error by little."""
    rng, n, errors = np.random.default_rng(0), 100, []
    for _ in range(100):
        series = lfilter([1], [1, -0.3], rng.normal(size=(n, 4)), axis=0)
        X, y = np.column_stack([np.ones(n), series[:, 1:]]), series[:, 0]
        for gap in (0, 4):
            splits = Sampling(n, time=np.arange(n), gap=gap).splits(5, 0)
            errors.append(
                [
                    np.mean((y[test] - X[test] @ np.linalg.lstsq(X[train], y[train])[0]) ** 2)
                    for train, test in splits
                ]
            )
    without, spaced = np.reshape(errors, (-1, 2, 5)).mean(axis=(0, 2))
    assert spaced == pytest.approx(without, rel=0.03)
