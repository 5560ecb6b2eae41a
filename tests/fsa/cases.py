"""Small problems of every family, with planted features."""

from functools import partial

import numpy as np

import xdecomp

FAMILIES = ["gaussian", "binomial", "poisson", "multinomial", "mgaussian", "cox"]
ALL_FAMILIES = [*FAMILIES, "negbin", "ordinal"]
LOSSES = ["logistic", "lorenz", "svm", "hinge"]
PLANTED = [1, 4, 6]

# For comparisons with the ordinary model, which has no ridge.
plain_fsa, plain_cv_fsa = partial(xdecomp.fsa, s=0), partial(xdecomp.cv_fsa, s=0)


def planted(family, n=300, p=40, seed=0, density=1.0, strength=1.0):
    """X, and the arguments of `fsa` that give the target. Only the columns in PLANTED matter."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) * (rng.random((n, p)) < density)
    active = X[:, PLANTED] * strength / np.sqrt(density)
    signal, several = active @ [1.2, -1.0, 0.8], active @ np.array([[1.5, -1, 0], [0, 1.5, -1], [-1, 0, 1.5]])
    y = {
        "gaussian": 3 + signal + rng.standard_normal(n),
        "binomial": (1.5 * signal + rng.logistic(size=n) > 0.5).astype(int),
        "poisson": rng.poisson(np.exp(0.5 + signal / 2)),
        "multinomial": (several + rng.gumbel(size=(n, 3))).argmax(axis=1),
        "mgaussian": several + rng.standard_normal((n, 3)),
        "cox": np.ceil(20 * rng.exponential(np.exp(-signal))),
    }.get(family)
    if family == "negbin":
        y = rng.negative_binomial(3, 3 / (3 + np.exp(1 + signal / 2)))
    if family == "ordinal":
        y = np.digitize(1.5 * signal + rng.logistic(size=n), [-2, 0, 3])
    return X, {"y": y, "family": family} | ({"event": rng.random(n) < 0.75} if family == "cox" else {})


def on_rows(target, rows):
    return {name: value[rows] if isinstance(value, np.ndarray) else value for name, value in target.items()}


def support(fit):
    return np.flatnonzero(fit.support).tolist()


def traced(X, target, **options):
    return xdecomp.fsa(X, **target, **{"k": 3, "keep_trace": True} | options)


def assert_same_fit(first, second, tolerance=1e-7):
    np.testing.assert_array_equal(first.support, second.support)
    for name in ("coef", "intercept", "deviance"):
        np.testing.assert_allclose(first[name], second[name], rtol=tolerance, atol=tolerance)
