"""Extreme cells, tiny rates and columns that nearly cancel leave a full model at its true optimum."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logsumexp, softmax

import xdecomp
from tests.fsa.cases import FAMILIES, support
from tests.storage import stored

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:xdecomp", "ignore::RuntimeWarning:statsmodels")


def three_features(family, seed=0, n=500):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 3))
    link = X @ [1, -0.5, 0.3]
    several = np.column_stack([link, X[:, 1], 0 * link])
    y = {
        "gaussian": link + rng.standard_normal(n),
        "mgaussian": several + rng.standard_normal((n, 3)),
        "binomial": (link + rng.logistic(size=n) > 0) * 1,
        "multinomial": (several + rng.gumbel(size=(n, 3))).argmax(axis=1),
        "poisson": rng.poisson(np.exp(link)),
        "cox": rng.exponential(np.exp(-link)),
    }[family]
    return X, {"y": y, "family": family} | ({"event": np.ones(n, bool)} if family == "cox" else {})


def cox_gradient(X, time, coef):
    link = np.where(time >= time[:, None], X @ coef, -np.inf)
    return (X - np.exp(link - logsumexp(link, axis=1, keepdims=True)) @ X).sum(axis=0)


@pytest.mark.parametrize("n", [500, 140_000], ids=["small", "large"])
@pytest.mark.parametrize("cell", [999, 999_999])
def test_cox_with_one_extreme_cell_in_the_earliest_event(cell, n):
    X, target = three_features("cox", n=n)
    first, rest = target["y"].argmin(), target["y"] > target["y"].min()
    X[first, 0] = cell
    # That event then holds all the risk of its own set, and is in no other.
    expected = (
        sm.PHReg(target["y"][rest], X[rest]).fit().params
        if n == 500
        else xdecomp.fsa(X[rest], target["y"][rest], "cox", event=rest[rest], k=3).coef
    )
    fit = xdecomp.fsa(X, **target, k=3)
    np.testing.assert_allclose(fit.coef, expected, rtol=1e-5)
    assert not fit.separated


@pytest.mark.parametrize("seed", range(6))
def test_cox_with_lognormal_features(seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(0, 2, (500, 3))
    time = np.argsort(np.argsort(-X @ [0.8, -0.5, 0.3] - rng.gumbel(size=500))) + 1.0
    fit = xdecomp.fsa(X, time, "cox", event=np.ones(500), k=3)
    np.testing.assert_allclose(cox_gradient(X, time, fit.coef.values), 0, atol=1e-5)
    np.testing.assert_allclose(fit.coef, [0.8, -0.5, 0.3], rtol=0.25)
    assert not fit.separated


@pytest.mark.parametrize("storage", ["numpy", "csr", "dask_rows"])
@pytest.mark.parametrize("cell", [999_999, 1e9])
def test_binomial_with_one_extreme_cell(cell, storage):
    X, target = three_features("binomial")
    row = target["y"].argmax()
    X[row, 0] = cell
    expected = sm.Logit(np.delete(target["y"], row), sm.add_constant(np.delete(X, row, 0))).fit(disp=False)
    fit = xdecomp.fsa(stored(X, storage), **target, k=3)
    np.testing.assert_allclose(fit.coef, expected.params[1:], rtol=1e-5)
    assert not fit.separated


@given(st.sampled_from(FAMILIES), st.integers(0, 10**6), st.floats(1, 8), st.sampled_from([-1, 1]))
def test_one_extreme_cell_never_moves_a_full_model_from_its_optimum(family, seed, digits, sign):
    X, target = three_features(family, seed, n=200)
    X[seed % 200, seed % 3], y = sign * 10**digits, target["y"]
    fit, design = xdecomp.fsa(X, **target, k=3), sm.add_constant(X)
    assert fit.converged
    assert not fit.separated
    if family.endswith("gaussian"):
        return np.testing.assert_allclose(fit.coef, sm.OLS(y, design).fit().params[1:], rtol=1e-6)
    # statsmodels overflows on many of these, so the check is the likelihood equations themselves.
    link = X @ fit.coef.values + fit.intercept.values
    if family == "cox":
        gradient = cox_gradient(X, y, fit.coef.values)
    elif family == "multinomial":
        gradient = design.T @ (np.eye(3)[y] - softmax(link, axis=1))
    else:
        gradient = design.T @ (y - (expit if family == "binomial" else np.exp)(link))
    sizes = np.abs(X if family == "cox" else design).max(axis=0)
    assert (np.abs(gradient.T) < 1e-4 + 1e-9 * sizes).all()


@pytest.mark.parametrize("scale", [1e-8, 1e-30, 1e8])
def test_poisson_rates_in_any_unit(scale):
    X, target = three_features("poisson")
    expected = sm.GLM(target["y"], sm.add_constant(X), sm.families.Poisson()).fit(tol=1e-13).params
    fit = xdecomp.fsa(X, target["y"] * scale, "poisson", k=3)
    np.testing.assert_allclose(fit.coef, expected[1:], rtol=1e-7)
    assert float(fit.intercept) == pytest.approx(expected[0] + np.log(scale))
    assert not fit.separated


@pytest.mark.parametrize("n", [500, 140_000], ids=["small", "large"])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("spread", [1, 100])
def test_start_and_end_times_whose_difference_matters(family, spread, n):
    X, target = three_features(family, n=n)
    start = 1.7e9 + 5e7 * X[:, 1]
    times = np.column_stack([start, start + spread * (5 + X[:, 0]), X[:, 2]])
    X[:, 0] = times[:, 1] - times[:, 0]
    kind = getattr(sm.families, family.title())()
    expected = sm.GLM(target["y"], sm.add_constant(X), kind).fit(tol=1e-13)
    fit = xdecomp.fsa(times, **target, k=3)
    assert float(fit.deviance) == pytest.approx(expected.deviance, rel=1e-7)
    assert float(fit.coef[1]) == pytest.approx(expected.params[1], rel=1e-5)


@pytest.mark.parametrize("strength", [3, 5])
def test_counts_that_span_many_orders_of_magnitude(strength):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((100, 200))
        y = rng.poisson(np.exp(strength * X[:, [3, 50, 120]].sum(axis=1)))
        assert support(xdecomp.fsa(X, y, "poisson", k=3)) == [3, 50, 120]


@pytest.mark.parametrize("loss", ["hinge", "svm", "lorenz"])
def test_margin_losses_give_nothing_that_looks_like_a_probability(loss):
    X, target = three_features("binomial")
    fit = xdecomp.fsa(X, **target, k=2, loss=loss)
    with pytest.raises(ValueError, match="gives no probabilities"):
        fit.decomp.predict(X, type="response")
    with pytest.raises(ValueError, match="measure must be one of 'deviance', 'class', 'auc' for"):
        xdecomp.cv_fsa(X, **target, k=2, loss=loss, measure="mse")
    np.testing.assert_allclose(fit.fitted, fit.decomp.predict(X))


def test_thousands_of_classes_are_refused_at_once():
    with pytest.raises(ValueError, match=r"9,500 classes.*limit is 1,000"):
        xdecomp.fsa(
            np.random.default_rng(0).normal(size=(19_000, 2)), np.arange(19_000) // 2, "multinomial", k=1
        )
