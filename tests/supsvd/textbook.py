"""The supervised SVD as the paper states it: full covariance matrices, and its EM iteration."""

import numpy as np
from scipy.stats import multivariate_normal


def centred(values):
    values = np.asarray(values, dtype=float)
    return values - values.mean(axis=0)


def parameters(fit):
    return fit.coef.values, fit.loadings.values.T, fit.score_variance.values, float(fit.noise_variance)


def log_likelihood(X, Y, B, V, Sf, se2):
    covariance = (V * Sf) @ V.T + se2 * np.eye(len(V))
    return multivariate_normal(cov=covariance).logpdf(X - Y @ B @ V.T).sum()


def scores(X, Y, B, V, Sf, se2):
    return (se2 * Y @ B + X @ V * Sf) / (Sf + se2)


def em(X, Y, k, steps):
    """Expectation, maximisation and standardisation, from the truncated SVD."""
    (n, p), regress = X.shape, np.linalg.pinv(Y)
    V = np.linalg.svd(X, full_matrices=False)[2][:k].T
    B = regress @ X @ V
    Sf, se2 = (X @ V - Y @ B).var(axis=0), (X - X @ V @ V.T).var()
    for _ in range(steps):
        U, spread = scores(X, Y, B, V, Sf, se2), n * np.diag(Sf * se2 / (Sf + se2))
        B, moment = regress @ U, U.T @ U + spread
        raw = np.linalg.solve(moment, U.T @ X).T
        random = ((U - Y @ B).T @ (U - Y @ B) + spread) / n
        se2 = ((X**2).sum() - np.trace(raw.T @ X.T @ U)) / (n * p)
        V, roots, _ = np.linalg.svd(raw @ np.linalg.cholesky(random), full_matrices=False)
        B, Sf = B @ raw.T @ V, roots**2
    return B, V, Sf, se2


def pca(X, k):
    V = np.linalg.svd(X, full_matrices=False)[2][:k].T
    return X @ V @ V.T


def reduced_rank(X, Y, k):
    return pca(Y @ np.linalg.lstsq(Y, X)[0], k)
