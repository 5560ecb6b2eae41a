import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.storage import MAIN_STORAGES, stored
from xdecomp.linalg import Covariance
from xdecomp.linalg.selection import best_first, first_best, largest
from xdecomp.matrix import Matrix, open_store, planner


@pytest.mark.parametrize("by_gram", [False, True])
@pytest.mark.parametrize("storage", MAIN_STORAGES)
def test_deflation_and_restriction_agree_with_the_array(monkeypatch, storage, by_gram):
    monkeypatch.setattr(planner, "prefers_gram", lambda *_: by_gram)
    rng = np.random.default_rng(0)
    values = rng.normal(size=(6, 600))
    covariance = Covariance.of(Matrix(open_store([stored(values, storage)])), 10)
    first, second = np.linalg.qr(rng.normal(size=(600, 2)))[0].T
    covariance = covariance.projected(first, covariance.times(first))
    covariance = covariance.regressed(second, covariance.times(second))
    values = values - np.outer(values @ first, first)
    score = values @ second
    values = values - np.outer(score, score @ values) / (score @ score)
    columns = rng.permutation(600)[:30]
    for found, expected in ((covariance, values), (covariance.restricted(columns), values[:, columns])):
        gram = expected.T @ expected
        assert_allclose(found.squares, gram.diagonal())
        assert_allclose(found.times(np.eye(2, found.size)), gram[:2], atol=1e-10)
        eigenvalues, vectors = found.leading(8)
        assert_allclose(eigenvalues, np.linalg.svd(expected, compute_uv=False)[:5] ** 2)
        assert_allclose(gram @ vectors, vectors * eigenvalues, atol=1e-6)


@given(
    st.lists(st.sampled_from([-np.inf, -3, -1, 0, 1, 2, np.inf]), min_size=1, max_size=12), st.integers(0, 13)
)
def test_selection_is_a_stable_sort_that_rounding_cannot_change(scores, count):
    scores = np.array(scores, float)
    expected = np.argsort(-scores, kind="stable")
    scores *= 1 + 1e-12 * np.random.default_rng(count).normal(size=len(scores))
    assert first_best(scores) == expected[0]
    assert_array_equal(best_first(scores, count), expected[:count])
    assert_array_equal(np.flatnonzero(largest(scores, count)), np.sort(expected[:count]))
