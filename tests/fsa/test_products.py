"""Least squares on sums of products gives what it gives on the data, in few reads."""

import numpy as np
import pytest

import xdecomp
from tests.fsa.cases import assert_same_fit, on_rows, planted
from tests.storage import MAIN_STORAGES, CountingSource, stored
from xdecomp.algorithms.fsa.products import Products

SIZES = [20, 3]


@pytest.fixture
def differences(monkeypatch):
    """Every fold's own sums, as they are made. None is a fold that went back to the data."""
    made, without = [], Products.without
    monkeypatch.setattr(Products, "without", lambda *given: made.append(without(*given)) or made[-1])
    return made


def held_out_predictors(X, given, folds, monkeypatch):
    """From fits of each training set that never form the sums."""
    monkeypatch.setattr(Products, "if_cheaper", lambda *given: None)
    predictors = np.empty((len(SIZES), *given["y"].shape))
    for fold in np.unique(folds):
        held = folds == fold
        fit = xdecomp.fsa(X[~held], **on_rows(given, ~held), k=SIZES)
        predicted = fit.decomp.predict(X[held], offset=on_rows(given, held).get("offset"))
        predictors[:, held] = predicted.transpose("k", ...)
    return predictors


@pytest.mark.parametrize("shape", [(600, 30), (280, 260)], ids=["tall", "square"])
@pytest.mark.parametrize("family", ["gaussian", "mgaussian"])
@pytest.mark.parametrize(
    "options", [{}, {"intercept": False}, {"standardize": False, "s": 0.1}, {"weights": True, "offset": True}]
)
def test_folds_equal_separate_fits_on_the_data(shape, family, options, differences, monkeypatch):
    (X, given), rng, folds = planted(family, *shape), np.random.default_rng(1), np.arange(shape[0]) % 5
    X = X * rng.uniform(0.5, 3, shape[1]) + 0.3 * folds[:, None]
    given |= options
    if "weights" in options:
        given |= {"weights": rng.uniform(0.2, 2, len(X)), "offset": rng.normal(size=given["y"].shape)}
    result = xdecomp.cv_fsa(X, **given, k=SIZES, foldid=folds, keep=True)
    assert sum(map(bool, differences)) == 5
    np.testing.assert_allclose(
        result.prevalidated, held_out_predictors(X, given, folds, monkeypatch), atol=1e-8
    )
    assert_same_fit(result, xdecomp.fsa(X, **given, k=SIZES))


@pytest.mark.parametrize("where", ["feature", "target"])
def test_an_outlier_in_one_fold_does_not_blur_that_folds_fit(where, differences, monkeypatch):
    (X, given), folds = planted("gaussian", 600, 30), np.arange(600) % 5
    (X[:, 1] if where == "feature" else given["y"])[0] = 1e7
    result = xdecomp.cv_fsa(X, **given, k=SIZES, foldid=folds, keep=True)
    assert sum(map(bool, differences)) == 4
    expected = held_out_predictors(X, given, folds, monkeypatch)
    np.testing.assert_allclose(result.prevalidated[:, 5::5], expected[:, 5::5], atol=1e-5)


@pytest.mark.parametrize("storage", MAIN_STORAGES)
@pytest.mark.usefixtures("streamed")
def test_every_storage_gives_the_same_validation(storage):
    X, given = planted("mgaussian", 400, 60, density=0.3)
    expected, result = (xdecomp.cv_fsa(data, **given, k=SIZES, nfolds=4) for data in (X, stored(X, storage)))
    np.testing.assert_allclose(result.cv_mean, expected.cv_mean, rtol=1e-9)


def test_a_fold_of_a_tall_source_costs_one_read():
    X, given = planted("gaussian", 4000, 300)
    source = CountingSource(X, (500, -1))
    with xdecomp.set_options(memory_budget=X.nbytes // 2):
        xdecomp.cv_fsa(source.array, **given, k=SIZES, nfolds=10)
    assert source.reads <= 10 + 3


def test_the_ridges_share_each_folds_sums(differences):
    (X, given), ridges = planted("gaussian", 600, 30), [1, 0, 0.1]
    result = xdecomp.cv_fsa(X, **given, k=SIZES, s=ridges, nfolds=4, keep=True)
    assert len(differences) == 4
    alone = {s: xdecomp.cv_fsa(X, **given, k=SIZES, s=s, nfolds=4, keep=True) for s in ridges}
    for s in ridges:
        np.testing.assert_allclose(result.cv_surface.sel(s=s), alone[s].cv_mean, rtol=1e-12)
    np.testing.assert_allclose(result.prevalidated, alone[float(result.s_min)].prevalidated, rtol=1e-12)
