"""Probabilities against the enumeration of every model, and credible sets against planted truth."""

from collections import Counter
from itertools import combinations

import holoviews as hv
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats
from sklearn.preprocessing import scale

import xdecomp
from tests.storage import labelled
from xdecomp.algorithms.discovery import evidence
from xdecomp.algorithms.discovery.findings import credible_sets
from xdecomp.algorithms.discovery.sampler import Posterior


def stand_ins(rng, n, p, noise=0.3):
    """Columns 0, 1 and 2 measure one thing."""
    X = rng.standard_normal((n, p))
    X[:, :3] = X[:, [0]] + noise * rng.standard_normal((n, 3))
    return scale(X)


def enumerated(result, groups, log_evidence):
    """Under the manual's prior: a binomial size, and all models of one size alike."""
    mean, count = int(result.prior_size), groups.max() + 1
    slots = mean + mean // 3 + 1
    masks, logs = [], []
    for size in range(min(slots, count) + 1):
        for members in combinations(range(count), size):
            masks.append(np.isin(groups, members))
            prior = stats.binom.logpmf(size, slots, mean / slots) - np.log(special.comb(count, size))
            logs.append(prior + log_evidence(masks[-1]))
    return np.array(masks), special.softmax(logs)


def check(result, groups, log_evidence):
    masks, chances = enumerated(result, groups, log_evidence)
    exact, numbers = chances @ masks, result.credible_set.values
    assert ((exact > 0.1) & (exact < 0.9)).any()
    np.testing.assert_allclose(result.probability, exact, atol=0.05)
    for number in range(1, numbers.max() + 1):
        assert chances @ masks[:, numbers == number].any(axis=1) > 0.87


def integral(log_likelihood, n_flat, n_normal, variance):
    """Over all the parameters, by importance sampling."""

    def log_joint(theta):
        prior = stats.norm.logpdf(theta[:, n_flat:], scale=variance**0.5).sum(axis=1)
        return log_likelihood(theta) + prior

    if not n_flat + n_normal:
        return log_likelihood(np.zeros((1, 0)))[0]
    mode = optimize.minimize(lambda theta: -log_joint(theta[None])[0], np.zeros(n_flat + n_normal))
    proposal = stats.multivariate_t(mode.x, 1.3 * mode.hess_inv, df=5, seed=0)
    draws = proposal.rvs(2000).reshape(2000, -1)
    return special.logsumexp(log_joint(draws) - proposal.logpdf(draws)) - np.log(2000)


@pytest.mark.parametrize(
    "groups", [np.arange(8), np.array([0, 1, 2, 3, 3, 4, 4, 4])], ids=["single", "groups"]
)
@pytest.mark.parametrize("seed", range(3))
def test_least_squares_equals_enumeration(seed, groups):
    rng = np.random.default_rng(seed)
    X = stand_ins(rng, 60, 8)
    y = X[:, 0] + 0.5 * X[:, 4] + rng.standard_normal(60)
    result = xdecomp.stability(X, "fsa", y=y, fdr=0.1, n_resamples=4, feature_groups=groups)
    y = y - y.mean()
    chosen = X[:, xdecomp.fsa(X, y, k=int(result.prior_size), s=0, feature_groups=groups).support.values]
    noise = np.linalg.lstsq(chosen, y)[1][0] / (59 - chosen.shape[1])

    def log_evidence(mask):
        covariance = np.eye(60) + float(result.prior_variance) / noise * X[:, mask] @ X[:, mask].T
        return -np.linalg.slogdet(covariance)[1] / 2 - 59 / 2 * np.log(y @ np.linalg.solve(covariance, y))

    check(result, groups, log_evidence)


@pytest.mark.parametrize(
    ("n", "strength", "is_large"), [(40, 30, False), (40, 6, False), (150, 1.5, False), (150, 1.5, True)]
)
def test_two_classes_equal_enumeration_near_separation_too(n, strength, is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr(evidence, "_CHEAP_EXPANSION", 0)
    rng = np.random.default_rng(n + int(strength))
    X = stand_ins(rng, n, 6, noise=0.15)
    y = strength * X[:, 0] + rng.logistic(size=n) > 0
    result = xdecomp.stability(X, "fsa", y=y, family="binomial", fdr=0.1, n_resamples=4)

    def log_evidence(mask):
        design = np.column_stack([np.ones(n), X[:, mask]]).T * (2 * y - 1)
        return integral(
            lambda theta: special.log_expit(theta @ design).sum(axis=1),
            1,
            mask.sum(),
            float(result.prior_variance),
        )

    check(result, np.arange(6), log_evidence)


def test_survival_equals_enumeration():
    rng = np.random.default_rng(0)
    X = stand_ins(rng, 50, 6, noise=0.15)
    times, event = rng.exponential(np.exp(-1.5 * X[:, 0])), rng.random(50) < 0.7
    result = xdecomp.stability(X, "fsa", y=times, event=event, family="cox", fdr=0.1, n_resamples=4)
    at_risk = times[:, None] >= times[event]

    def log_evidence(mask):
        def partial_likelihood(theta):
            eta = theta @ X[:, mask].T
            return (eta[:, event] - np.log(np.exp(eta) @ at_risk)).sum(axis=1)

        return integral(partial_likelihood, 0, mask.sum(), float(result.prior_variance))

    check(result, np.arange(6), log_evidence)


def test_three_classes_equal_enumeration():
    rng = np.random.default_rng(0)
    X = stand_ins(rng, 80, 5, noise=0.15)
    y = (X[:, [0]] * [-2, 0, 2] + rng.gumbel(size=(80, 3))).argmax(axis=1)
    result = xdecomp.stability(X, "fsa", y=y, family="multinomial", fdr=0.1, n_resamples=4)
    contrasts = np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]])

    def log_evidence(mask):
        def log_likelihood(theta):
            eta = np.column_stack([np.ones(80), X[:, mask]]) @ theta.reshape(len(theta), -1, 2) @ contrasts
            return special.log_softmax(eta, axis=2)[:, np.arange(80), y].sum(axis=1)

        return integral(log_likelihood, 2, 2 * mask.sum(), float(result.prior_variance))

    check(result, np.arange(5), log_evidence)


@pytest.mark.parametrize("kind", ["gaussian", "binomial", "poisson", "negbin", "ordinal", "cox", "additive"])
def test_a_set_holds_the_stand_ins_of_a_signal(kind):
    rng = np.random.default_rng(0)
    X = stand_ins(rng, 200, 30, noise=0.01)
    eta = 0.8 * X[:, 0] - 0.8 * X[:, 9]
    target = {
        "gaussian": {"y": eta + rng.standard_normal(200)},
        "binomial": {"y": 2 * eta + rng.logistic(size=200) > 0},
        "poisson": {"y": rng.poisson(np.exp(eta))},
        "negbin": {"y": rng.poisson(np.exp(1 + eta) * rng.gamma(2, 0.5, 200))},
        "ordinal": {"y": np.digitize(2 * eta + rng.logistic(size=200), [-2, 0, 2])},
        "cox": {"y": rng.exponential(np.exp(-eta)), "event": rng.random(200) < 0.8},
        "additive": {"y": X[:, 0] ** 2 + X[:, 9] + rng.standard_normal(200), "additive": True},
    }[kind] | ({} if kind == "additive" else {"family": kind})
    result = labelled(X).decomp.stability("fsa", **target, fdr=0.05, n_resamples=4, k=4)
    table = result.decomp.selected()
    sets = {frozenset(own.index) for number, own in table.groupby("credible_set") if number}
    assert sets == {frozenset(["x0", "x1", "x2"]), frozenset(["x9"])}
    assert table.support["x9"]
    assert result.decomp.transform(labelled(X)).shape[1] == table.support.sum() < 4


@given(st.integers(0, 10**6), st.floats(0.5, 0.95))
def test_sets_are_disjoint_pure_and_credible(seed, level):
    rng = np.random.default_rng(seed)
    draws, close = rng.random((200, 25)) < rng.random(25) ** 3, rng.random((25, 25))
    close = np.minimum(close, close.T)
    sets = credible_sets(Posterior(draws.mean(axis=0), draws, Counter()), close, level)
    members = [own for one in sets for own in one]
    assert len(set(members)) == len(members)
    assert all([own] in sets for own in np.flatnonzero(draws.mean(axis=0) >= level))
    for one in sets:
        assert draws[:, one].any(axis=1).mean() >= level - 1e-9
        assert all(close[pair] >= 0.5 for pair in combinations(one, 2))


@pytest.mark.parametrize("backend", ["bokeh", "matplotlib"])
def test_the_plot_and_the_summary_show_the_sets(backend):
    rng = np.random.default_rng(0)
    X = stand_ins(rng, 100, 10, noise=0.01)
    result = labelled(X).decomp.stability("fsa", y=X[:, 0] + rng.standard_normal(100), fdr=0.1, n_resamples=4)
    assert "no single feature" in str(result.decomp.summary())
    bars = result.decomp.plot(backend=backend).traverse(specs=[hv.Bars])[-1]
    assert sorted(bars["name"]) == ["x0", "x1", "x2"]
    np.testing.assert_allclose(bars["value"], np.sort(result.probability[:3])[::-1])
    hv.render(result.decomp.plot.sets(backend=backend), backend=backend)
    assert result.drop_vars("credible_set").decomp.selected().empty


def test_a_perfect_fit_keeps_its_features():
    X = np.random.default_rng(0).standard_normal((100, 20))
    result = xdecomp.stability(X, "fsa", y=X[:, 2] + X[:, 3], fdr=0.1, n_resamples=4)
    np.testing.assert_allclose(result.probability, np.isin(np.arange(20), [2, 3]), atol=0.01)
