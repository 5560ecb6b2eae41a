import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import xdecomp
from tests.storage import MAIN_STORAGES, stored
from xdecomp.linalg import krylov, svd, truncated_svd
from xdecomp.linalg.orthogonal import nested_bases, orthonormalize
from xdecomp.linalg.symmetric import eigenpairs
from xdecomp.matrix import Matrix, open_store


def planted(shape, values, seed=0):
    rng = np.random.default_rng(seed)
    left, right = (np.linalg.qr(rng.normal(size=(size, len(values))))[0] for size in shape)
    return (left * values) @ right.T, left, right


@pytest.fixture(params=["gram", "krylov"])
def route(request, monkeypatch):
    monkeypatch.setattr(svd, "svd_by_gram", lambda *_: request.param == "gram")
    if request.param == "krylov":
        monkeypatch.setattr(krylov, "gram_svd_cost", lambda _: np.inf)
        monkeypatch.delattr(svd, "_gram_levels")


def assert_same_vectors(found, expected, tolerance):
    assert_allclose(found * np.sign((found * expected).sum(axis=0)), expected, atol=tolerance)


@pytest.mark.parametrize("shape", [(500, 300), (300, 500)])
@pytest.mark.parametrize("storage", MAIN_STORAGES)
def test_matches_planted_triplets(route, storage, shape):
    spectrum = 1 / np.arange(1, 201)
    values, left, right = planted(shape, spectrum)
    found = truncated_svd(Matrix(open_store([stored(values, storage)])), 6)
    assert_allclose(found.values, spectrum[:6], rtol=1e-11)
    assert_same_vectors(found.left, left[:, :6], 1e-7)
    assert_same_vectors(found.right, right[:, :6], 1e-7)
    assert_allclose(found.residual_squares(), (spectrum[6:] ** 2).sum())


def test_flat_spectrum(route):
    values = np.random.default_rng(0).normal(size=(900, 400))
    _, expected, right = np.linalg.svd(values, full_matrices=False)
    found = truncated_svd(Matrix.of(values), 5)
    assert_allclose(found.values, expected[:5], rtol=1e-11)
    assert_same_vectors(found.right, right[:5].T, 1e-7)


def test_ten_orders_of_magnitude(route):
    spectrum = np.logspace(0, -10, 11)
    values, left, right = planted((400, 300), spectrum)
    found = truncated_svd(Matrix.of(values), 11)
    assert_allclose(found.values, spectrum, rtol=1e-5)
    assert_same_vectors(found.right, right, 1e-5)
    assert_same_vectors(found.left, left, 1e-5)
    assert_allclose(found.left.T @ found.left, np.eye(11), atol=1e-12)


@pytest.mark.parametrize("unit", [1e-120, 1e120])
def test_any_units(route, unit):
    spectrum = unit / np.arange(1, 101)
    assert_allclose(
        truncated_svd(Matrix.of(planted((400, 300), spectrum)[0]), 4).values, spectrum[:4], rtol=1e-11
    )


def test_stops_at_the_rank(route):
    found = truncated_svd(Matrix.of(planted((400, 300), [3, 2, 1])[0]), 10)
    assert_allclose(found.values, [3, 2, 1])
    assert found.residual_squares() < 1e-24


def test_zero_matrix_has_rank_zero(route):
    assert truncated_svd(Matrix.of(np.zeros((400, 300))), 3).rank == 0


def test_finds_more_equal_values_than_a_block_holds(route):
    spectrum = np.concatenate([np.full(14, 2.0), np.linspace(1, 0.1, 586)])
    assert_allclose(truncated_svd(Matrix.of(sp.diags_array(spectrum)), 16).values, spectrum[:16])


@pytest.mark.parametrize("share", [0.5, 0.9, 0.98])
def test_grows_to_a_proportion(route, share):
    spectrum = 1 / np.arange(1, 401)
    expected = np.searchsorted(np.cumsum(spectrum**2), share * (spectrum**2).sum()) + 1
    assert_allclose(
        truncated_svd(Matrix.of(planted((700, 600), spectrum)[0]), share).values, spectrum[:expected]
    )


def test_a_proportion_out_of_reach_is_refused():
    flat = sp.random_array((20_000, 8000), density=0.001, format="csr", rng=0)
    with xdecomp.set_options(memory_budget="100MB"), pytest.raises(ValueError, match="smaller k"):
        xdecomp.var_exp(flat, 0.8, center=True)


@pytest.mark.parametrize("storage", MAIN_STORAGES)
@pytest.mark.parametrize("shape", [(3000, 400), (300, 2500)])
def test_float32_with_a_large_mean(streamed, storage, shape):
    values = (planted(shape, 1 / np.arange(1, 31))[0] * 20 + 1000).astype(np.float32)
    centred = values - values.mean(axis=0, dtype=float)
    expected = np.linalg.svd(centred, compute_uv=False)[:5]
    assert_allclose(
        xdecomp.var_exp(stored(values, storage), 5, center=True).singular_values, expected, rtol=1e-10
    )


@pytest.mark.parametrize("condition", [1, 1e4, 1e12])
def test_orthonormalize(condition):
    columns = planted((200, 6), np.geomspace(condition, 1, 6))[0]
    basis = orthonormalize(columns)
    assert_allclose(basis.T @ basis, np.eye(6), atol=1e-14)
    assert_allclose(basis @ np.triu(basis.T @ columns), columns, atol=1e-13 * condition)


@given(st.integers(0, 1000), st.integers(1, 12), st.sampled_from([0, 1e-14, 1e-9, 1e-6]))
def test_nested_bases_agree_with_the_pseudo_inverse(seed, rank, noise):
    rng = np.random.default_rng(seed)
    columns = (rng.normal(size=(10, rank)) @ rng.normal(size=(rank, 15)))[:, rng.integers(15, size=15)]
    columns += noise * rng.normal(size=columns.shape)
    counts = np.arange(1, 16)
    seen = []
    for basis in nested_bases(columns, counts, 1.5e-8):
        for size, stage in zip(basis.sizes, basis.stages, strict=True):
            left, values, _ = np.linalg.svd(columns[:, : counts[stage]], full_matrices=False)
            left, ours = (
                left[:, values > 1.5e-8 * values[0]],
                basis.combined(np.eye(basis.columns.shape[1], size)),
            )
            assert_allclose(ours @ ours.T, left @ left.T, atol=1e-7)
            seen.append(stage)
    assert sorted(seen) == list(range(15))


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize(
    "spectrum",
    [1 / np.arange(1, 61), np.linspace(1, 0.999, 60), 10.0 ** -np.arange(0, 9, 1.5), np.ones(60), np.ones(2)],
    ids=["falling", "flat", "ill-conditioned", "equal", "rank 2"],
)
def test_single_precision_gram_is_verified_or_abandoned(monkeypatch, spectrum, wide):
    monkeypatch.setattr(svd, "prefers_rough_gram", lambda *_: True)
    values = planted((900, 120), spectrum * 1e30)[0]
    values = values.T if wide else values
    found = truncated_svd(Matrix.of(values), 4)
    assert_allclose(found.values, spectrum[:4] * 1e30, rtol=1e-10)
    assert_allclose(values @ found.right / found.values, found.left, atol=1e-7)
    if np.ptp(spectrum):
        assert_same_vectors(found.right, np.linalg.svd(values, full_matrices=False)[2][:4].T, 1e-6)


@given(st.integers(0, 10**6), st.sampled_from(["distinct", "repeated", "graded"]), st.booleans())
def test_a_few_eigenpairs_agree_with_all_of_them(seed, spectrum, diagonal):
    rng = np.random.default_rng(seed)
    values = {"distinct": rng.random(60), "repeated": rng.integers(1, 4, 60), "graded": rng.random(60) ** 30}[
        spectrum
    ]
    basis = np.eye(60) if diagonal else np.linalg.qr(rng.standard_normal((60, 60)))[0]
    gram = basis * values @ basis.T
    found, vectors = eigenpairs(gram, 7)
    np.testing.assert_allclose(found[:7], np.sort(values)[:-8:-1], atol=1e-12)
    np.testing.assert_allclose(gram @ vectors, vectors * found, atol=1e-12)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(len(found)), atol=1e-11)
