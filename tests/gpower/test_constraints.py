"""Observation weights, excluded features, non-negative weights, and resamples."""

import numpy as np
import pytest
import scipy.optimize

import xdecomp
from tests.gpower import textbook
from tests.gpower.textbook import assert_same_up_to_sign, centred
from tests.storage import MAIN_STORAGES, labelled, stored
from xdecomp.api.gpower.fit import selecting
from xdecomp.datasets import make_sparse_components, make_spectral
from xdecomp.runtime import running

CALLS = [
    {"rho": 0.2},
    {"rho": 0.02, "reg": "l0", "block": True},
    {"rho": 0.1, "block": True},
    {"n_nonzero": 6},
    {"n_nonzero": 6, "block": True},
]


@pytest.fixture(scope="module")
def values():
    values = make_spectral(90, 40).X.values
    return np.where(np.abs(values) > 0.7, values + 0.5, 0)


@pytest.mark.parametrize("storage", MAIN_STORAGES)
@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("standardize", [False, True])
def test_whole_weights_are_repeated_rows(values, storage, call, standardize):
    repeats = np.random.default_rng(0).integers(4, size=90)
    fit = xdecomp.gpower(stored(values, storage), 3, weights=repeats * 0.37, standardize=standardize, **call)
    expected = xdecomp.gpower(values.repeat(repeats, axis=0), 3, standardize=standardize, **call)
    for name in ("weights", "loadings", "explained_variance_ratio", "center"):
        np.testing.assert_allclose(fit[name], expected[name], atol=1e-7)
    np.testing.assert_allclose(fit.scores[repeats > 0], fit.decomp.transform(values)[repeats > 0], atol=1e-9)


def test_weights_by_name_are_no_feature(values):
    table = labelled(values).to_pandas().assign(survey=np.linspace(1, 3, 90))
    fit = xdecomp.gpower(table, 2, n_nonzero=4, weights="survey")
    expected = xdecomp.gpower(values, 2, n_nonzero=4, weights=table.survey.values)
    np.testing.assert_allclose(fit.weights, expected.weights, atol=1e-9)


@pytest.mark.parametrize("storage", MAIN_STORAGES)
@pytest.mark.parametrize("call", [*CALLS, {"rho": 0}, {"sparsity": 0}])
def test_excluded_features_get_no_weight_and_are_still_explained(values, storage, call):
    barred = xdecomp.gpower(labelled(values), 3, **call).decomp.selected().index[:8]
    fit = xdecomp.gpower(labelled(values, storage), 3, exclude=list(barred), **call)
    assert not fit.weights.sel(variable=barred).any()
    assert set(fit["variable"].values[fit.excluded.values == 1]) == set(barred)
    loadings, share = textbook.regression(centred(values), fit.weights.values)
    np.testing.assert_allclose(fit.loadings, loadings, atol=1e-8)
    assert float(fit.explained_variance_ratio.sum()) == pytest.approx(share)
    if "rho" in call:
        rest = xdecomp.gpower(labelled(values).drop_sel(variable=barred), 3, **call)
        assert_same_up_to_sign(fit.weights.drop_sel(variable=barred).values, rest.weights.values, 1e-7)


def test_a_count_aims_at_the_excluded_features_too():
    rng = np.random.default_rng(0)
    # The broad mode has two free features. The narrow one has four, and would lead without the barred ones.
    values = rng.standard_normal((300, 2)).repeat([30, 4], axis=1) + 0.3 * rng.standard_normal((300, 34))
    fit = xdecomp.gpower(values, 1, n_nonzero=2, exclude=np.arange(34) < 28)
    assert np.flatnonzero(fit.weights).tolist() == [28, 29]


@pytest.mark.parametrize("storage", MAIN_STORAGES)
@pytest.mark.parametrize("call", [*CALLS, {"rho": 0}])
def test_sign_keeps_the_weights_non_negative(values, storage, call):
    fit = xdecomp.gpower(stored(values, storage), 3, sign=1, **call)
    assert fit.weights.min() == 0
    assert fit.n_nonzero.min() >= call.get("n_nonzero", 1)
    np.testing.assert_allclose(np.linalg.norm(fit.weights, axis=1), 1)
    np.testing.assert_allclose(fit.weights, xdecomp.gpower(values, 3, sign=1, **call).weights, atol=1e-7)


@pytest.mark.parametrize("call", [{"rho": 0.3}, {"n_nonzero": 10}])
@pytest.mark.parametrize("block", [False, True])
def test_sign_recovers_non_negative_components(call, block):
    data = make_sparse_components(200, 300)
    truth = data.true_weights.values
    values = data.X.values * np.where(truth.sum(axis=0) < 0, -1, 1)
    weights = xdecomp.gpower(values, 3, sign=1, block=block, **call).weights.values
    np.testing.assert_allclose(weights[(np.abs(truth) @ weights.T).argmax(axis=1)], np.abs(truth), atol=0.05)


def test_non_negative_weights_are_those_of_nnls(values):
    # At a maximum of the variance, the weights are the non-negative fit to their own image.
    weights = xdecomp.gpower(values, 1, 0, sign=1, tol=1e-14).weights.values[0]
    fitted = scipy.optimize.nnls(np.eye(40), centred(values).T @ centred(values) @ weights)[0]
    np.testing.assert_allclose(weights, fitted / np.linalg.norm(fitted), atol=1e-6)


def test_a_count_that_only_negative_weights_could_fill_warns():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((200, 1)) * [1, 1, 1, -1, -1] + 0.1 * rng.standard_normal((200, 5))
    with pytest.warns(UserWarning, match="would need a negative weight"):
        fit = xdecomp.gpower(values, 1, n_nonzero=4, sign=1)
    assert np.flatnonzero(fit.weights).tolist() == [0, 1, 2]


@pytest.mark.parametrize("storage", MAIN_STORAGES)
@pytest.mark.parametrize("shape", [(90, 40), (40, 300)])
@pytest.mark.parametrize(
    "call",
    [
        {"rho": 0.3, "standardize": True},
        {"rho": 0.05, "block": True, "center": False},
        {"n_nonzero": 5, "standardize": True, "exclude": [3, 4]},
        {"n_nonzero": 5, "block": True, "sign": 1},
    ],
)
def test_resamples_equal_single_fits(storage, shape, call):
    rng, values = np.random.default_rng(0), make_spectral(*shape).X.values + 2
    weights = rng.uniform(1, 2, shape[0])
    masks = [np.ones(shape[0], bool), *(rng.random((3, shape[0])) < 0.5)]
    with running("stability"):
        found = selecting(stored(values, storage), None, k=2, weights=weights, **call).select(masks)
    for ours, rows in zip(found, masks, strict=True):
        expected = xdecomp.gpower(values[rows], 2, weights=weights[rows], **call).weights
        np.testing.assert_allclose(ours, expected, atol=1e-6)
