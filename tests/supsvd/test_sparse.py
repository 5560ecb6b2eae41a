"""Sparse loadings, against the model's definition, exhaustive search and planted truth."""

import itertools

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

import xdecomp
from benchmarks.supsvd_quality import planted, recovered
from tests.storage import MAIN_STORAGES, stored
from tests.supsvd.textbook import centred
from xdecomp.api.supsvd.fit import selecting
from xdecomp.datasets import make_supervised
from xdecomp.runtime import running


@given(
    seed=st.integers(0, 10_000),
    shape=st.sampled_from([(60, 8), (25, 90)]),
    counts=st.sampled_from([[1], [5], [1, 1], [6, 2], [3, 3, 3]]),
    case=st.sampled_from(["supervised", "pca", "reduced_rank"]),
)
@settings(max_examples=20)
@pytest.mark.filterwarnings("ignore::xdecomp.ConvergenceWarning")
def test_definitions_hold(seed, shape, counts, case):
    data = make_supervised(*shape, case=case, noise=0.5, random_state=seed)
    X, Y = centred(data.X), centred(data.covariates)
    fit = xdecomp.supsvd(X, Y, len(counts), n_nonzero=counts, ridge=0, cv=0, max_iter=1000)
    V, mean = fit.loadings.values.T, Y @ fit.coef.values
    # With a component too many, two loadings can close in on each other without end.
    assert fit.converged or (len(counts) > 2 and np.abs(np.triu(V.T @ V, 1)).max() > 0.8)
    assert np.count_nonzero(V, axis=0).tolist() == fit.n_nonzero.values.tolist() == counts
    np.testing.assert_allclose(np.linalg.norm(V, axis=0), 1)
    covariance = V @ fit.score_covariance.values @ V.T + fit.noise_variance.item() * np.eye(len(V))
    likelihood = multivariate_normal(cov=covariance).logpdf(X - mean @ V.T).sum()
    assert fit.log_likelihood.item() == pytest.approx(likelihood, rel=1e-8)
    scores = mean + (X - mean @ V.T) @ np.linalg.solve(covariance, V @ fit.score_covariance.values)
    np.testing.assert_allclose(fit.scores, scores, atol=1e-7)
    np.testing.assert_allclose(fit.decomp.transform(X, Y), scores, atol=1e-7)
    spanned = (X @ np.linalg.qr(V)[0]) ** 2
    np.testing.assert_allclose(fit.explained_variance_ratio, spanned.sum(axis=0) / (X**2).sum())


@pytest.mark.parametrize("seed", range(3))
def test_one_component_matches_an_exhaustive_search(seed):
    data = make_supervised(80, 8, k=1, noise=0.5, random_state=seed)
    X, Y = centred(data.X), centred(data.covariates)
    fitted = Y @ np.linalg.lstsq(Y, X)[0]
    H, R, best = fitted.T @ fitted / 80, (X - fitted).T @ (X - fitted) / 80, -np.inf
    for support, reliability in itertools.product(itertools.combinations(range(8), 3), np.linspace(0, 1, 21)):
        part = np.ix_(support, support)
        v = np.linalg.eigh(H[part] + reliability * R[part])[1][:, -1]
        outside = (np.trace(H + R) - v @ (H + R)[part] @ v) / 7
        best = max(best, -40 * (np.log(v @ R[part] @ v) + 7 * np.log(outside) + 8 + 8 * np.log(2 * np.pi)))
    fit = xdecomp.supsvd(X, Y, 1, n_nonzero=3, ridge=0)
    assert fit.log_likelihood.item() == pytest.approx(best, abs=0.01)


def test_a_count_of_all_features_gives_the_dense_model():
    data = make_supervised(100, 12, noise=0.5)
    dense, full = (data.decomp.supsvd("covariates", 2, n_nonzero=count) for count in (None, 12))
    assert full.log_likelihood.item() == pytest.approx(dense.log_likelihood.item(), abs=1e-3)
    xr.testing.assert_allclose(full.decomp.reconstruct(data), dense.decomp.reconstruct(data), atol=1e-3)


def test_recovers_planted_loadings_better_than_gpower():
    found = []
    for seed in range(100, 108):
        X, Y, truth, _ = planted(100, 1000, 3, 0.9, 6, seed, count=10)
        both = (
            xdecomp.supsvd(X, Y, 2, n_nonzero=10, cv=0).loadings,
            xdecomp.gpower(X, 2, n_nonzero=10).weights,
        )
        found.append([recovered(weights.values, truth) for weights in both])
    ours, theirs = np.mean(found, axis=0)
    assert ours > max(theirs + 0.05, 0.9)


def test_finds_the_genes_and_their_rank_with_more_covariates_than_rows():
    X, Y, truth, _ = planted(60, 500, 200, 0.8, 40, 0, count=8, factors=3)
    fit = xdecomp.supsvd(X, Y, "bic", n_nonzero=8)
    assert (int(fit.k), recovered(fit.loadings.values, truth)) == (2, 1)
    selected = fit.decomp.selected().index
    assert set(selected) == set(np.flatnonzero(truth.any(axis=0)))


@pytest.mark.parametrize("storage", MAIN_STORAGES[1:])
@pytest.mark.parametrize("shape", [(150, 70), (60, 400)])
def test_every_storage_agrees(storage, shape, streamed):
    X, Y, *_ = planted(*shape, 3, 0.7, 10, 0, count=6)
    ours, expected = (xdecomp.supsvd(data, Y, 2, n_nonzero=[6, 4]) for data in (stored(X, storage), X))
    xr.testing.assert_allclose(ours, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("storage", MAIN_STORAGES)
@pytest.mark.parametrize(("n", "p", "q"), [(120, 40, 3), (60, 300, 20)])
def test_resamples_equal_single_fits(storage, n, p, q):
    (X, Y, *_), rng = planted(n, p, q, 0.7, 10, 0, count=6), np.random.default_rng(0)
    weights, masks = rng.uniform(1, 2, n), [np.ones(n, bool), *(rng.random((3, n)) < 0.5)]
    call = {"k": 2, "n_nonzero": 6, "standardize": True}
    with running("stability"):
        found = selecting(stored(X, storage), None, y=Y, weights=weights, **call).select(masks)
    penalty = xdecomp.supsvd(X, Y, weights=weights, **call).ridge.item() * weights.sum()
    for ours, rows in zip(found, masks, strict=True):
        own = {"weights": weights[rows], "ridge": penalty / weights[rows].sum()}
        expected = xdecomp.supsvd(X[rows], Y[rows], cv=0, **own, **call).loadings
        np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_copies_of_a_feature_do_not_lower_the_rank():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((12, 4))[:, rng.integers(4, size=300)]
    fit = xdecomp.supsvd(X, rng.standard_normal(12), 2, n_nonzero=2, standardize=True, cv=0)
    assert np.linalg.matrix_rank(fit.scores) == 2


def test_dense_loadings_have_no_stability():
    with pytest.raises(ValueError, match="needs n_nonzero"):
        selecting(make_supervised(), None, y="covariates", k=2)
