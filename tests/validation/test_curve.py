"""Reading held-out losses."""

import numpy as np
import pytest
from scipy import stats

from xdecomp.validation import Curve, Sampling, ridge_candidates

FOLDS = Sampling(50, time=np.arange(50)).splits(5, 0)


def test_the_textbook_mean_error_and_t():
    losses = np.random.default_rng(0).uniform(1, 2, (5, 4, 3))
    curve, null = Curve.of(losses, FOLDS), np.linspace(2, 3, 5)
    np.testing.assert_allclose(curve.mean, losses.mean(axis=0))
    np.testing.assert_allclose(curve.error, stats.sem(losses))
    assert curve.mean[curve.best] == curve.mean.min()
    test = stats.ttest_1samp(np.log(null / losses[:, *curve.best]), 0, alternative="greater")
    assert curve.evidence(null) == pytest.approx(test.statistic)
    assert curve.beats(null, chance=1.01 * test.pvalue)
    assert not curve.beats(null, chance=0.99 * test.pvalue)


def test_the_choices_prefer_the_simplest():
    scatter = np.array([-2, -1, 0, 1, 2]) * 0.1
    curve = Curve.of(scatter[:, None] + [3, 1.1, 1.05, 1, 1, np.nan], FOLDS)
    assert (curve.best, curve.within_one_error) == (3, 2)
    surface = Curve.of(scatter[:, None, None] + [[3, 3], [1.06, 1.04], [1, 2]], FOLDS)
    assert (surface.best, surface.within_one_error) == ((2, 0), (1, 1))


def test_repeats_add_no_evidence():
    losses, null = np.random.default_rng(1).uniform(1, 2, (5, 3)), np.full(5, 2)
    once, thrice = Curve.of(losses, FOLDS), Curve.of(np.tile(losses, (3, 1)), FOLDS[[*range(5)] * 3])
    np.testing.assert_allclose(thrice.error, once.error)
    assert thrice.evidence(np.tile(null, 3)) == pytest.approx(once.evidence(null))


def test_weights_blank_folds_and_a_single_fold():
    losses = np.array([[1.0], [2], [np.nan], [2], [2]])
    assert Curve.of(losses, FOLDS, np.repeat([3.0, 1], [10, 40])).mean == pytest.approx([1.5])
    single = Curve.of([[2.0, 1]], FOLDS[:1])
    assert (single.best, single.within_one_error) == (1, 1)
    assert single.beats(np.array([1.5]))
    assert not single.beats(np.array([0.5]))


def test_one_disaster_is_no_skill():
    assert Curve.of([[0.01]] * 4 + [[9]], FOLDS).evidence(np.ones(5)) == 0


def test_ridges_span_the_spectrum_in_any_unit():
    spectrum = np.array([5, 1e-2, 1e-7, 1e-17, 0])
    ridges = ridge_candidates(spectrum)
    assert (np.diff(ridges) < 0).all()
    assert ridges[-1] == 0
    assert 5 / (5 + ridges[0]) < 0.01
    assert 0.97 < 1e-7 / (1e-7 + ridges[-2]) < 0.999
    np.testing.assert_allclose(ridge_candidates(7e9 * spectrum), 7e9 * ridges)
    assert ridge_candidates(np.zeros(2)).tolist() == [0]
