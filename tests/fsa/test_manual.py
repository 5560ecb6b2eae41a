"""The examples of the glmfsa manual, with columns counted from 0. Dexter's is in test_quality.py."""

import numpy as np
import pytest

import xdecomp
from tests.data import data_path
from tests.fsa.cases import support


def example(n, p, effects):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((n, p))
    return X, X[:, list(effects)] @ list(effects.values()) + rng.standard_normal(n)


def test_coef():
    fit = xdecomp.fsa(*example(100, 40, {2: 1, 16: -2}), k=2)
    np.testing.assert_allclose(fit.coef[[2, 16]], [1, -2], atol=0.3)
    assert np.count_nonzero(fit.coef) == 2


def test_cv_fsa():
    X, y = example(200, 300, dict.fromkeys([6, 22, 60, 139], 1.5))
    fit = xdecomp.cv_fsa(X, y, k=[20, 10, 6, 4, 2, 1], nfolds=5)
    assert sorted(fit.decomp.selected(k="min").index) == [6, 22, 60, 139]


def test_cv_methods():
    X, y = example(150, 60, {2: 2, 8: -2})
    fit = xdecomp.cv_fsa(X, y, k=[10, 5, 2, 1], nfolds=5)
    assert fit.k_1se == 2
    assert np.corrcoef(fit.decomp.predict(X, k="1se"), y)[0, 1] > 0.9
    assert "mse over 5 folds" in fit.decomp.summary()


def test_deviance_and_print():
    X, y = example(100, 30, {0: 1})
    fit = xdecomp.fsa(X, y, k=[5, 2])
    np.testing.assert_allclose(fit.deviance, ((fit.fitted - y) ** 2).sum("observation"))
    assert f"{float(fit.deviance[0]):.4g}" in fit.decomp.summary()


def test_fsa():
    true = [9, 49, 99, 199, 299]
    X, y = example(200, 500, dict.fromkeys(true, 1.5))
    assert support(xdecomp.fsa(X, y, "gaussian", k=5)) == true
    assert support(xdecomp.fsa(X, y, k=[20, 10, 5, 2]).sel(k=5)) == true


def test_fsa_losses():
    u = np.linspace(-6, 3, 200)
    curves = {loss: xdecomp.fsa_losses(u, loss) for loss in ("logistic", "lorenz", "svm", "hinge")}
    assert all((np.diff(curve) <= 0).all() for curve in curves.values())
    assert min(curves, key=lambda loss: curves[loss][0]) == "lorenz"


def test_what_the_path_plot_draws():
    X, y = example(200, 100, {4: 2, 19: -1.5, 59: 1})
    table = xdecomp.fsa(X, y, k=[30, 20, 15, 10, 6, 4, 3, 2, 1]).decomp.selected()
    assert table.smallest_k.head(3).to_dict() == {4: 1, 19: 2, 59: 3}


def test_what_the_schedule_plot_draws():
    work = [int(xdecomp.fsa_schedule(1000, 10, 500, mu).sum()) for mu in (0, 1, 10, 100, 300)]
    assert work == sorted(work, reverse=True)
    assert work[0] / 1000 == pytest.approx(129, abs=1)


def test_what_the_trace_plot_draws():
    fit = xdecomp.fsa(*example(200, 200, {9: 2, 49: -2, 119: 1.5}), k=3, s=0, niter=120, keep_trace=True)
    np.testing.assert_array_equal(fit.coef_trace.count("variable"), fit.size_trace)
    np.testing.assert_allclose(fit.coef_trace[-1, [9, 49, 119]], fit.coef[[9, 49, 119]], atol=0.01)


def test_predict():
    X, _ = example(200, 50, {0: 0})
    y = X[:, 4] + X[:, 19] > 0
    fit = xdecomp.fsa(X, y, "binomial", k=[5, 2])
    assert ((fit.decomp.predict(X, k=2, type="response") > 0.5) == y).mean() > 0.98
    assert sorted(fit.decomp.selected(k=2).index) == [4, 19]


def test_gisette_on_halves_of_its_validation_set():
    X, y = (np.loadtxt(data_path(f"gisette/gisette_valid.{part}.gz")) for part in ("data", "labels"))
    fit = xdecomp.fsa(X[:500], y[:500], "binomial", k=50)
    assert (fit.decomp.predict(X[500:], k=50, type="class") != y[500:]).mean() < 0.1
