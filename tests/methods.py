"""Every method behind one call, for tests that hold for all of them."""

import numpy as np
from numpy.testing import assert_allclose

import xdecomp

# Each takes the data, a target and any shared arguments.
METHODS = {
    "var_exp": lambda data, y, **shared: xdecomp.var_exp(data, 3, center=True, **shared),
    "cur": lambda data, y, **shared: xdecomp.cur(data, 3, center=True, **shared),
    "dcur": lambda data, y, **shared: xdecomp.dcur(
        data, 3, n_columns=[2, 4], n_rows=[3, 6], center=True, **shared
    ),
    "gpower": lambda data, y, **shared: xdecomp.gpower(data, 2, n_nonzero=3, **shared),
    "gpower_path": lambda data, y, **shared: xdecomp.gpower_path(data, 2, rho=[0.1, 0.3], **shared),
    "supsvd": lambda data, y, **shared: xdecomp.supsvd(data, y, 2, **shared),
    "fsa": lambda data, y, **shared: xdecomp.fsa(data, y, k=2, **shared),
    "cv_fsa": lambda data, y, **shared: xdecomp.cv_fsa(data, y, k=[3, 2], nfolds=3, **shared),
}

ANSWERS = {
    "var_exp": ["singular_values"],
    "cur": ["column_order", "row_order", "column_leverage", "relative_error"],
    "dcur": ["relative_error"],
    "gpower": ["weights", "scores"],
    "gpower_path": ["weights", "explained_variance_ratio"],
    "supsvd": ["loadings", "scores", "noise_variance"],
    "fsa": ["coef", "intercept"],
    "cv_fsa": ["coef", "cv_mean"],
}


def problem(rows, columns, density=1.0):
    """Data with three clear components, and a target that follows features 1, 3 and, weakly, 4."""
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(rows, 3)) * [1.5, 1, 0.6]) @ rng.normal(size=(3, columns)) + rng.normal(
        size=(rows, columns)
    )
    values *= rng.random((rows, columns)) < density
    return values, 3 * values[:, 1] - 2 * values[:, 3] + 0.5 * values[:, 4] + 0.1 * rng.normal(size=rows)


def assert_same_answer(method, found, expected):
    for name in ANSWERS[method]:
        assert_allclose(np.ravel(found[name]), np.ravel(expected[name]), rtol=1e-5, atol=1e-6, err_msg=name)
