"""Pairwise covariances for data with gaps."""

import numpy as np
import pandas as pd
import pytest

import xdecomp
from tests.gpower.textbook import assert_same_up_to_sign
from tests.storage import MAIN_STORAGES, stored
from xdecomp.api.gpower.fit import selecting
from xdecomp.runtime import running
from xdecomp.sklearn import GPowerPCA


@pytest.fixture(scope="module")
def values():
    """The five best items have gaps."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal((1500, 1)) * np.repeat([1.2, 1], [5, 15]) + rng.standard_normal((1500, 20))
    values[:, :5][rng.random((1500, 5)) < 0.4] = np.nan
    return values + 3


@pytest.mark.parametrize("storage", MAIN_STORAGES)
def test_no_penalty_gives_the_axes_of_pandas_covariance(values, storage):
    fit = xdecomp.gpower(stored(values, storage), 2, 0, missing="pairwise")
    variances, axes = np.linalg.eigh(pd.DataFrame(values).cov())
    assert_same_up_to_sign(fit.weights.values, axes.T[:-3:-1], 1e-7)
    np.testing.assert_allclose(fit.explained_variance_ratio, variances[:-3:-1] / variances.sum())
    scores = np.nan_to_num(values - np.nanmean(values, axis=0)) @ fit.weights.values.T
    np.testing.assert_allclose(fit.scores, scores, atol=1e-9)
    np.testing.assert_allclose(fit.decomp.transform(values), scores, atol=1e-9)


def test_gaps_do_not_hide_the_best_items(values):
    pairwise, mean = (
        np.count_nonzero(GPowerPCA(1, n_nonzero=5, missing=way).fit(values).components_[0, :5])
        for way in ("pairwise", "mean")
    )
    assert pairwise >= 4
    assert mean == 0


@pytest.mark.parametrize("missing", ["pairwise", "mean"])
@pytest.mark.parametrize("standardize", [False, True])
def test_resamples_equal_single_fits(values, missing, standardize):
    rng, values = np.random.default_rng(0), values[:120]
    call = {"k": 2, "n_nonzero": 6, "missing": missing, "standardize": standardize}
    call["feature_weights"], weights = rng.uniform(1, 2, 20), rng.uniform(1, 2, 120)
    masks = [np.ones(120, bool), *(rng.random((2, 120)) < 0.5)]
    with running("stability"):
        found = selecting(values, None, weights=weights, **call).select(masks)
    for ours, rows in zip(found, masks, strict=True):
        expected = xdecomp.gpower(values[rows], weights=weights[rows], **call).weights
        np.testing.assert_allclose(ours, expected, atol=1e-6)
