"""With every feature kept, FSA is the ordinary model: R, statsmodels and scikit-learn say what it must give."""

import numpy as np
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from scipy.optimize import linprog, minimize
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge

import xdecomp
from tests.data import read_table, reference
from tests.fsa.cases import FAMILIES, assert_same_fit, on_rows, plain_fsa, planted

STATSMODELS = {
    "gaussian": sm.families.Gaussian,
    "binomial": sm.families.Binomial,
    "poisson": sm.families.Poisson,
}


def uneven(family, **options):
    """Features of different scales and means, with weights and an offset."""
    X, target = planted(family, p=7, **options)
    rng = np.random.default_rng(1)
    return (
        X * [1, 10, 0.1, 5, 1, 100, 2] + [0, 3, 1, -2, 5, 0, 1],
        target,
        rng.uniform(0.2, 3, len(X)),
        rng.normal(0, 0.4, len(X)),
    )


def test_cox_agrees_with_r():
    expected = reference("glm")["cox"]
    names = list(expected["coef"])
    fit = plain_fsa(read_table("veteran"), "time", "cox", event="status", variables=names, k=5)
    np.testing.assert_allclose(fit.coef.sel(variable=names), list(expected["coef"].values()), rtol=1e-6)
    assert float(fit.deviance) == pytest.approx(expected["deviance"], abs=1e-6)


def test_poisson_agrees_with_r():
    expected = reference("glm")["poisson"]
    names = list(expected["coef"])
    fit = plain_fsa(read_table("physician"), "ofp", "poisson", variables=names, k=5)
    np.testing.assert_allclose(fit.coef.sel(variable=names), list(expected["coef"].values()), atol=1e-6)
    assert float(fit.intercept) == pytest.approx(expected["intercept"], abs=1e-6)


@pytest.mark.parametrize("family", STATSMODELS)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
def test_weights_and_offsets_agree_with_statsmodels(family, intercept, standardize):
    X, target, weights, offset = uneven(family)
    fit = plain_fsa(
        X, **target, k=7, weights=weights, offset=offset, intercept=intercept, standardize=standardize
    )
    options = {"family": STATSMODELS[family](), "var_weights": weights, "offset": offset}
    expected = sm.GLM(target["y"], sm.add_constant(X) if intercept else X, **options).fit(tol=1e-13)
    np.testing.assert_allclose(fit.coef, expected.params[-7:], rtol=1e-7, atol=1e-9)
    assert float(fit.intercept) == pytest.approx(expected.params[0] * intercept, abs=1e-7)
    assert float(fit.deviance) == pytest.approx(expected.deviance, rel=1e-9)
    np.testing.assert_allclose(fit.fitted, expected.mu, atol=1e-6)
    if intercept:
        null = sm.GLM(target["y"], np.ones(len(X)), **options).fit(tol=1e-13)
        assert float(fit.null_deviance) == pytest.approx(null.deviance, rel=1e-9)


def test_cox_offsets_and_weights_agree_with_statsmodels():
    X, target, _, offset = uneven("cox")
    counts = np.random.default_rng(2).integers(1, 4, len(X))
    rows = np.repeat(np.arange(len(X)), counts)
    model = sm.PHReg(target["y"][rows], X[rows], target["event"][rows], offset=offset[rows], ties="breslow")
    expected, fit = model.fit(), plain_fsa(X, **target, k=7, weights=counts, offset=offset)
    np.testing.assert_allclose(fit.coef, expected.params, rtol=1e-6)
    assert float(fit.deviance) == pytest.approx(-2 * expected.llf, rel=1e-10)
    assert float(fit.null_deviance) == pytest.approx(-2 * model.loglike(np.zeros(7)), rel=1e-10)
    np.testing.assert_allclose(fit.fitted, np.exp(X @ expected.params + offset), rtol=1e-5)


def test_multinomial_agrees_with_statsmodels():
    X, target, _, _ = uneven("multinomial")
    fit, expected = plain_fsa(X, **target, k=7), sm.MNLogit(target["y"], sm.add_constant(X)).fit(disp=False)
    np.testing.assert_allclose((fit.coef - fit.coef.sel(response=0))[:, 1:], expected.params[1:], atol=1e-6)
    np.testing.assert_allclose(fit.coef.sum("response"), 0, atol=1e-10)
    assert float(fit.deviance) == pytest.approx(-2 * expected.llf, rel=1e-10)


def test_multinomial_with_weights_and_offsets_has_no_gradient():
    X, target, weights, _ = uneven("multinomial")
    offset = np.random.default_rng(3).normal(size=(len(X), 3))
    fit = plain_fsa(X, **target, k=7, weights=weights, offset=offset)
    probabilities = softmax(X @ fit.coef.values + fit.intercept.values + offset, axis=1)
    residuals = weights[:, None] * (probabilities - np.eye(3)[target["y"]])
    np.testing.assert_allclose(sm.add_constant(X / X.std(axis=0)).T @ residuals, 0, atol=1e-5)
    np.testing.assert_allclose(fit.fitted, probabilities, atol=1e-12)


def standardised(X, weights):
    mean = np.average(X, axis=0, weights=weights)
    deviation = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weights))
    return (X - mean) / deviation, deviation


@pytest.mark.parametrize("family", ["gaussian", "mgaussian", "binomial", "multinomial"])
@pytest.mark.parametrize("standardize", [True, False])
def test_ridge_agrees_with_scikit_learn(family, standardize):
    X, target, weights, _ = uneven(family)
    Z, deviation = standardised(X, weights) if standardize else (X, np.ones(7))
    alpha = 2 * 0.05 * weights.sum()
    model = (
        Ridge(alpha)
        if "gaussian" in family
        else LogisticRegression(C=1 / alpha, solver="newton-cholesky", tol=1e-12)
    )
    expected = model.fit(Z, target["y"], weights).coef_ / deviation
    fit = plain_fsa(X, **target, k=7, s=0.05, weights=weights, standardize=standardize)
    np.testing.assert_allclose(fit.coef.T, expected.squeeze(), atol=1e-7)


def test_hinge_agrees_with_a_linear_programme():
    X, target, weights, _ = uneven("binomial")
    signed = sm.add_constant(X) * (2 * target["y"] - 1)[:, None]
    bounds = [(None, None)] * 8 + [(0, None)] * len(X)
    best = linprog(
        np.r_[np.zeros(8), weights], -sp.hstack([signed, sp.eye(len(X))]), -np.ones(len(X)), bounds=bounds
    )
    fit = plain_fsa(X, **target, k=7, loss="hinge", weights=weights)
    assert float(fit.deviance) == pytest.approx(2 * best.fun, rel=1e-7)
    np.testing.assert_allclose(fit.coef, best.x[1:8], atol=1e-5)


@pytest.mark.parametrize("loss", ["lorenz", "svm"])
@pytest.mark.parametrize("s", [0, 0.02])
def test_margin_losses_reach_a_general_optimiser(loss, s):
    X, target, weights, offset = uneven("binomial")
    (Z, deviation), sign = standardised(X, weights), 2 * target["y"] - 1

    def objective(beta):
        losses = xdecomp.fsa_losses(sign * (Z @ beta[1:] + beta[0] + offset), loss)
        return np.average(losses, weights=weights) + s * beta[1:] @ beta[1:]

    best = minimize(objective, np.zeros(8), jac="3-point", tol=1e-11)
    fit = plain_fsa(X, **target, k=7, loss=loss, s=s, weights=weights, offset=offset)
    np.testing.assert_allclose(fit.coef * deviation, best.x[1:], atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_size_of_a_path_is_the_exact_fit_on_its_support(family):
    X, target = planted(family)
    path = plain_fsa(X, **target, k=[12, 6, 3, 1])
    for k in path.k.values:
        fit, columns = path.sel(k=k), np.flatnonzero(path.support.sel(k=k))
        assert len(columns) == k
        assert_same_fit(fit.isel(variable=columns), plain_fsa(X[:, columns], **target, k=k))
    nested = plain_fsa(X, **target, k=[12, 6, 3, 1], exchange=False).support.values
    assert (nested[1:] <= nested[:-1]).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_only_the_proportions_of_weights_matter_and_the_fit_is_continuous_in_them(family):
    X, target = planted(family, n=120, p=200)
    counts = np.random.default_rng(4).integers(1, 4, len(X)).astype(float)
    weighted, nudged = xdecomp.fsa(X, **target, k=[8, 4], weights=counts), counts.copy()
    nudged[0] *= 1 + 1e-7
    for weights in (counts / 7, nudged):
        other = xdecomp.fsa(X, **target, k=[8, 4], weights=weights)
        np.testing.assert_array_equal(other.support, weighted.support)
        np.testing.assert_allclose(other.coef, weighted.coef, atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_whole_weights_equal_repeated_rows_on_one_support(family):
    X, target = planted(family, n=120, p=8)
    counts = np.random.default_rng(4).integers(0, 4, len(X))
    rows = np.repeat(np.arange(len(X)), counts)
    assert_same_fit(
        plain_fsa(X, **target, k=8, weights=counts), plain_fsa(X[rows], **on_rows(target, rows), k=8), 1e-6
    )
