"""The order, sign and units of the features, and the order of the rows, decide nothing."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import xdecomp
from tests.gpower.textbook import assert_same_up_to_sign
from xdecomp.datasets import load_breast_cancer, make_spectral

CALLS = [
    {"n_nonzero": 5},
    {"n_nonzero": 5, "block": True},
    {"sparsity": 0.5, "block": True, "mu": [3, 2, 1]},
    {"rho": 0.3},
    {"rho": 0.1, "reg": "l0"},
    {"rho": 0.1, "block": True},
    {"rho": 0.02, "reg": "l0", "block": True},
]


def assert_invariant(values, seed, **call):
    rng, (n, p) = np.random.default_rng(seed), values.shape
    order, signs = rng.permutation(p), rng.choice([-1, 1], p)
    if call["standardize"]:
        signs = signs * rng.uniform(0.1, 10, p)
    fit = xdecomp.gpower(values, 3, **call)
    other = xdecomp.gpower((values * signs)[rng.permutation(n)][:, order], 3, random_state=seed, **call)
    expected = (fit.weights.values * np.sign(signs))[:, order]
    np.testing.assert_array_equal(other.weights != 0, expected != 0)
    assert_same_up_to_sign(other.weights.values, expected, 1e-5)
    return fit


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("seed", range(3))
def test_breast_cancer(call, seed):
    values = np.column_stack([v.values for v in load_breast_cancer().values() if v.dtype == float])
    fit = assert_invariant(values, seed, standardize=True, **call)
    if "n_nonzero" in call:
        # The best that any order gave when the order mattered.
        assert fit.explained_variance_ratio.sum() >= 0.694


@given(
    seed=st.integers(0, 10_000),
    shape=st.sampled_from([(80, 12), (15, 90), (200, 70), (40, 400)]),
    rank=st.sampled_from([1, 8]),
    call=st.sampled_from(CALLS),
    standardize=st.booleans(),
)
@settings(max_examples=25)
def test_simulated_data(seed, shape, rank, call, standardize):
    values = make_spectral(*shape, rank=rank, noise=2, random_state=seed).X.values
    assert_invariant(values, seed, standardize=standardize, **call)


@pytest.mark.parametrize("call", CALLS[:4])
@pytest.mark.parametrize("standardize", [False, True])
def test_data_wide_enough_for_screening(call, standardize):
    assert_invariant(make_spectral(60, 9000).X.values, 1, standardize=standardize, **call)
