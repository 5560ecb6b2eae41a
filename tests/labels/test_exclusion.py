"""Excluding features is the same as dropping them, whatever is done about gaps, in folds and resamples too."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import xdecomp
from tests.storage import labelled, stored
from xdecomp.matrix import Matrix, open_store, resample
from xdecomp.matrix.store import Recipe

ROWS, COLUMNS = 60, 7
FOLDS = np.arange(ROWS) % 2
# Each takes the data, a target and shared arguments, and comes with the variables that hold its answer.
CALLS = {
    "fsa": (lambda data, y, **shared: xdecomp.fsa(data, y, k=2, **shared), ["coef", "s", "fitted"]),
    "cv_fsa": (
        lambda data, y, **shared: xdecomp.cv_fsa(data, y, k=[2, 1], foldid=FOLDS, **shared),
        ["coef", "cv_mean"],
    ),
    "stability": (
        lambda data, y, **shared: xdecomp.stability(data, "fsa", y=y, k=2, n_resamples=4, **shared),
        ["frequency"],
    ),
    "cur": (
        lambda data, y, **shared: xdecomp.cur(data, n_columns=2, center=True, groups=FOLDS, **shared),
        ["column_order", "cv_error"],
    ),
    "dcur": (
        lambda data, y, **shared: xdecomp.dcur(
            data, 2, n_columns=[2, 3], n_rows=[3, 6], center=True, **shared
        ),
        ["relative_error"],
    ),
    "gpower": (lambda data, y, **shared: xdecomp.gpower(data, 1, n_nonzero=2, **shared), ["weights"]),
    "gpower stability": (
        lambda data, y, **shared: xdecomp.stability(
            data, "gpower", k=1, n_nonzero=2, n_resamples=4, **shared
        ),
        ["frequency"],
    ),
}


def shifted_between_folds(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(ROWS, COLUMNS))
    values[FOLDS == 0, 0] += 10
    return values, 3 * values[:, 0] + values[:, 1] + rng.normal(size=ROWS)


MODELS = ("fsa", "cv_fsa", "stability")
CASES = [*product(CALLS, ["raise", "drop", "drop_features", "mean"]), *product(MODELS, ["indicator"])]


@pytest.mark.parametrize(("method", "missing"), CASES)
@settings(max_examples=2)
@given(st.integers(0, 99), st.sets(st.integers(3, COLUMNS - 1), min_size=1, max_size=3), st.booleans())
def test_exclude_equals_dropping(method, missing, seed, excluded, is_sparse):
    (values, y), (call, answers) = shifted_between_folds(seed), CALLS[method]
    kept, own = ~np.isin(np.arange(COLUMNS), list(excluded)), {}
    if missing != "raise":
        values[:20, 0] = np.nan
    if method in MODELS:
        values[30:34, min(excluded)] = np.nan
        values[40, kept] = np.nan
    else:
        # These methods still explain an excluded feature, unless it has no weight.
        own["feature_weights"] = 1.0 * kept
    data = labelled(values, "csr" if is_sparse else "numpy")
    found = call(data, y, exclude=~kept, missing=missing, **own).isel(variable=kept, missing_dims="ignore")
    expected = call(data[:, kept], y, missing=missing)
    for name in answers:
        assert_allclose(found[name], expected[name], rtol=1e-5, atol=1e-7, err_msg=name)


def test_a_fold_fills_gaps_from_its_own_rows_when_columns_are_excluded():
    values, y = shifted_between_folds(0)
    values[:20, 0] = np.nan
    errors = []
    for fold in (0, 1):
        train = fold != FOLDS
        x = np.where(np.isnan(values[:, 0]), np.nanmean(values[train, 0]), values[:, 0])
        errors.append((np.polyval(np.polyfit(x[train], y[train], 1), x) - y)[~train] ** 2)
    fit = xdecomp.cv_fsa(values, y, k=[1], s=0, foldid=FOLDS, missing="mean", exclude=[1, 2, 3, 4, 5])
    assert_allclose(fit.cv_mean, np.mean(errors))


@pytest.mark.parametrize("storage", ["numpy", "csr", "csc", "dask_grid", "dask_scipy"])
def test_a_copy_of_some_rows_and_columns_keeps_its_gaps(storage):
    values = shifted_between_folds(1)[0]
    values[:20, 0] = np.nan
    means = np.nanmean(values, axis=0)
    whole = Matrix(open_store([stored(values, storage)]).apply(Recipe(fill=means)))
    part, values = whole.take(np.arange(50), np.array([2, 0])), values[:50, [2, 0]]
    assert part.root.source is not whole.root.source
    assert_allclose(part.to_dense(), np.where(np.isnan(values), means[[2, 0]], values))
    sample = resample(part, 1.0 * FOLDS[:50], center=True, standardize=False)
    assert_allclose(
        sample.matrix.to_dense(), np.nan_to_num(values - np.nanmean(values[1::2], axis=0)), atol=1e-12
    )
