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
