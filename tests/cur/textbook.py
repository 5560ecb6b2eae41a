"""CUR as its definition reads, in plain NumPy."""

import numpy as np

CUTOFF = np.sqrt(np.finfo(float).eps)


def standardized(values):
    return (values - values.mean(axis=0)) / values.std(axis=0, ddof=1)


def leverages(values, k):
    left, _, right = np.linalg.svd(values, full_matrices=False)
    return (right[:k] ** 2).mean(axis=0), (left[:, :k] ** 2).mean(axis=1)


def linking(values, columns, rows):
    return np.linalg.pinv(values[:, columns], CUTOFF) @ values @ np.linalg.pinv(values[rows], CUTOFF)


def approximation(values, columns, rows):
    return values[:, columns] @ linking(values, columns, rows) @ values[rows]


def error(values, columns, rows):
    return np.linalg.norm(values - approximation(values, columns, rows)) / np.linalg.norm(values)


def picks(order):
    """The flat positions that an order variable selects, best first."""
    order = np.ravel(order)
    return np.argsort(order)[np.count_nonzero(order == 0) :]


def decaying(shape, seed=0, noise=0.05):
    rng = np.random.default_rng(seed)
    rank = min(*shape, 12)
    signal = (rng.normal(size=(shape[0], rank)) / np.arange(1, rank + 1)) @ rng.normal(size=(rank, shape[1]))
    return signal + noise * rng.normal(size=shape)


def ridge_greedy(values, count, ridge, start=(), is_open=lambda picks, j: True, prices=1.0, also=None):
    """Pick by the fall in posterior variance, on the whole Gram matrix. `ridge` is a variance, or one a column.

    The rows of `also` are combinations of the columns that count as further targets.
    """
    gram, chosen = values.T @ values, []
    noise = len(values) * np.broadcast_to(ridge, len(gram))
    while len(chosen) < count:
        targets = gram if also is None else np.vstack([gram, also @ gram])
        merits = (targets**2).sum(axis=0) / np.maximum(gram.diagonal() + noise, 1e-9) / prices
        others = [j for j in range(len(gram)) if j not in chosen and is_open(chosen, j)]
        if not others:
            break
        pick = start[len(chosen)] if len(chosen) < len(start) else max(others, key=merits.__getitem__)
        gram = gram - np.outer(gram[pick], gram[pick]) / (gram[pick, pick] + noise[pick])
        chosen.append(pick)
    return chosen


def coefficients(covariance, columns, ridge, noise=0.0):
    """The conditional mean of every feature given noisy readings, under `covariance` plus the ridge."""
    covariance = covariance + ridge * np.eye(len(covariance))
    readings = covariance + np.diag(np.broadcast_to(noise, len(covariance)) ** 2)
    return np.linalg.solve(readings[np.ix_(columns, columns)], covariance[columns])


def smooth_field(n, p, seed=0, width=0.04, noise=0.1):
    """Independent rows of a Gaussian process along a line."""
    rng, places = np.random.default_rng(seed), np.linspace(0, 1, p)
    bumps = np.exp(-(((places - np.linspace(0, 1, 200)[:, None]) / width) ** 2))
    return rng.normal(size=(n, 200)) @ bumps / np.sqrt((bumps**2).sum(axis=0)) + noise * rng.normal(
        size=(n, p)
    )
