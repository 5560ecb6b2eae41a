import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import xdecomp
from xdecomp.algorithms.cur.mixture import fit_mixture


def log_likelihood(mixture, scores):
    return np.log(
        scipy.stats.norm.pdf(scores[:, None], mixture.means, mixture.deviations) @ mixture.weights
    ).sum()


@pytest.mark.parametrize("size", [2000, 1_000_000])
@pytest.mark.parametrize(("model", "deviations"), [("E", [1, 1]), ("V", [1, 3])])
def test_recovers_a_planted_mixture(size, model, deviations):
    rng = np.random.default_rng(0)
    group = (rng.random(size) < 0.3).astype(int)
    scores = rng.normal(np.array([10, 25])[group], np.array(deviations)[group])
    mixture = fit_mixture(scores)
    assert (mixture.model, len(mixture.weights)) == (model, 2)
    assert_allclose(
        [mixture.weights, mixture.means, mixture.deviations], [[0.7, 0.3], [10, 25], deviations], rtol=0.08
    )
    parameters = {"E": 4, "V": 5}[model]
    assert_allclose(
        np.nanmax(mixture.bic), 2 * log_likelihood(mixture, scores) - parameters * np.log(size), rtol=1e-6
    )
    (cutoff,) = mixture.cutoffs(np.array([0.1]))
    assert_allclose(scipy.stats.norm.sf(cutoff, mixture.means, mixture.deviations) @ mixture.weights, 0.1)


def test_a_far_outlier_keeps_every_figure_finite():
    scores = np.append(np.random.default_rng(0).normal(1, 0.01, 5000), 1000)
    assert_allclose(
        fit_mixture(scores).bic[0, 0],
        2 * scipy.stats.norm.logpdf(scores, scores.mean(), scores.std()).sum() - 2 * np.log(5001),
    )


def test_equal_scores_are_all_kept_and_one_is_always_kept():
    values = np.random.default_rng(0).normal(size=(200, 4))
    assert xdecomp.cur(values, 4, columns=0.25, method="mixture").n_columns == 4
    uniform = np.outer(np.sqrt(np.linspace(1, 2, 12)), [1, 2])
    fit = xdecomp.cur(uniform, 1, n_rows=1, method="mixture")
    assert fit.n_rows == max((fit.row_leverage >= fit.row_cutoff).sum(), 1)


def test_constant_columns_do_not_move_the_cut():
    values = np.random.default_rng(0).normal(size=(30, 200))
    padded = np.hstack([values, np.ones((30, 600))])
    plain, fit = (
        xdecomp.cur(data, 3, n_columns=20, method="mixture", center=True) for data in (values, padded)
    )
    assert fit.n_columns == plain.n_columns
    assert_allclose(fit.column_cutoff, plain.column_cutoff)
