"""GPower's answers, against R, the paper, exhaustive search and planted truth."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

import xdecomp
from benchmarks import gpower_quality as quality
from tests.data import data_path, read_table, reference
from tests.gpower import textbook
from tests.gpower.textbook import VARIANTS, assert_same_up_to_sign, centred
from xdecomp.datasets import make_sparse_components, make_spectral
from xdecomp.linalg.polar import polar_weights
from xdecomp.linalg.selection import largest


def real(name):
    return read_table(name).drop(columns="label", errors="ignore")


def assert_never_falls(fit):
    for trace in np.atleast_2d(fit.objective.values):
        trace = trace[~np.isnan(trace)]
        assert np.all(np.diff(trace) >= -1e-9 * trace.max())


@pytest.mark.parametrize("number", range(4))
def test_agrees_with_r(number):
    case = reference("gpower")["cases"][number]
    fit = xdecomp.gpower(real(case["data"].partition(".")[0]), **case["call"])
    first = fit.weights.sel(component=1)
    assert first["variable"].values[first.values != 0].tolist() == case["first_support"]
    assert fit.n_nonzero.values.tolist() == case["n_nonzero"]
    assert float(fit.sparsity) == pytest.approx(case["sparsity"])
    assert float(fit.explained_variance_ratio.sum()) == pytest.approx(case["explained_variance"], abs=1e-5)


@pytest.mark.parametrize("shape", [(80, 30), (20, 300), (900, 700), (120, 5000)])
@pytest.mark.parametrize(("reg", "rhos"), [("l1", [0.2, 0.1, 0.3]), ("l0", [0.1, 0.02, 0.15])])
def test_single_unit_follows_the_paper(shape, reg, rhos):
    values = make_spectral(*shape).X.values + 3
    fit = xdecomp.gpower(values, 3, rhos, reg=reg)
    assert_same_up_to_sign(fit.weights.values, textbook.single_unit(centred(values), rhos, reg), 1e-7)


@pytest.mark.parametrize(("reg", "rho"), [("l1", [0.2, 0.15, 0.1]), ("l0", [0.04, 0.03, 0.02])])
@pytest.mark.parametrize("mu", [[1, 1, 1], [0.5, 2, 1]])
def test_block_ends_where_the_papers_iteration_does(reg, rho, mu):
    matrix, mu = centred(make_sparse_components(60, 40, n_nonzero=8).X), np.array(mu, dtype=float)
    fit = xdecomp.gpower(matrix, 3, rho, reg=reg, block=True, mu=mu, tol=1e-14, max_iter=10_000)
    weights, objective = textbook.block(matrix, textbook.polar(fit.scores.values * mu), rho, mu, reg)
    assert_same_up_to_sign(fit.weights.values, weights, 1e-5)
    assert float(fit.objective[-1]) == pytest.approx(objective, rel=1e-9)


@pytest.mark.parametrize("block", [False, True])
def test_working_sets_end_at_a_fixed_point_of_the_whole_iteration(block):
    matrix = centred(make_sparse_components(300, 15_000, n_nonzero=200, noise=2).X)
    fit = xdecomp.gpower(matrix, 2 if block else 1, 0.3, reg="l0", block=block, tol=1e-14, max_iter=5000)
    gamma, weights = 0.3 * (matrix**2).sum(axis=0).max(), fit.weights.values
    assert 0 < fit.n_nonzero.sum() < 2000
    directions = weights.T
    for _ in range(30):
        directions = matrix.T @ textbook.polar(matrix @ directions) * (weights.T != 0)
    following = textbook.thresholded(matrix.T @ textbook.polar(matrix @ directions), gamma, "l0")[0].T
    assert_same_up_to_sign(weights, following / np.linalg.norm(following, axis=1, keepdims=True), 1e-5)
    assert_never_falls(fit)


@pytest.mark.parametrize(("reg", "block"), VARIANTS)
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("way", ["rho", "n_nonzero"])
@pytest.mark.parametrize("seed", range(3))
def test_recovers_planted_components(reg, block, standardize, way, seed):
    data = make_sparse_components(200, 500, random_state=seed)
    rho = (0.45 if standardize else 0.3) ** (1 if reg == "l1" else 2)
    size = {"rho": rho} if way == "rho" else {"n_nonzero": 10}
    fit = data.decomp.gpower(3, reg=reg, block=block, standardize=standardize, **size)
    weights, truth = fit.weights.values, data.true_weights.values
    order = np.abs(truth @ weights.T).argmax(axis=1)
    np.testing.assert_array_equal(weights[order] != 0, truth != 0)
    assert_same_up_to_sign(weights[order], truth, 0.05)
    assert_never_falls(fit)


def test_recovers_components_that_pca_blurs():
    data = make_sparse_components(50, 2000, noise=2, random_state=5)
    found = (data.decomp.gpower(3, n_nonzero=10).weights.values != 0).astype(int)
    assert (found @ (data.true_weights.values != 0).T).max(axis=0).min() >= 9


@pytest.mark.parametrize(("reg", "block"), VARIANTS)
@pytest.mark.parametrize("shape", [(60, 20), (20, 400), (100, 6000)])
def test_no_penalty_gives_pca(reg, block, shape):
    values = np.random.default_rng(0).standard_normal(shape)
    _, singular, right = np.linalg.svd(centred(values), full_matrices=False)
    for size in ({"rho": 0}, {"sparsity": 0}):
        fit = xdecomp.gpower(values, 4, reg=reg, block=block, **size)
        assert_same_up_to_sign(fit.weights.values, right[:4], 1e-6)
        np.testing.assert_allclose(fit.explained_variance_ratio, singular[:4] ** 2 / (singular**2).sum())


@pytest.mark.parametrize("size", range(1, 14))
def test_pitprops_is_near_an_exhaustive_search(size):
    gram = read_table("pitprops").set_index("variable").to_numpy()
    supports = (np.ix_(support, support) for support in itertools.combinations(range(13), size))
    best = max(scipy.linalg.eigvalsh((gram @ gram)[part], gram[part])[-1] for part in supports)
    fit = xdecomp.gpower(np.linalg.cholesky(gram).T, 1, n_nonzero=size, center=False)
    assert fit.n_nonzero.item() == size
    assert 0.98 * best <= 13 * fit.explained_variance_ratio.item() <= best + 1e-9


@pytest.mark.parametrize(
    ("name", "counts", "theirs"),
    [
        # scikit-learn 1.8 and xeofs 3.0 at their default penalties, from benchmarks/gpower_quality.py.
        ("big5", [183, 178, 168, 167, 163], 0.2504),
        ("big5", [83, 64, 63, 61, 49], 0.2410),
        ("prostate", [3233, 2995, 2321, 2005, 1134], 0.6661),
        ("prostate", [468, 131, 127, 65, 59], 0.6615),
    ],
)
def test_explains_as_much_as_sparse_pca_at_its_counts(name, counts, theirs):
    fit = xdecomp.gpower(real(name), 5, n_nonzero=counts)
    assert fit.n_nonzero.values.tolist() == counts
    assert textbook.regression(centred(real(name)), fit.weights.values)[1] >= theirs


@pytest.mark.parametrize("name", ["ostia", "sst", "a1b", "big5", "bfi", "prostate"])
@pytest.mark.parametrize("block", [False, True])
def test_counts_beat_thresholded_varimax_on_held_out_rows(name, block):
    data_path("big5.csv.gz")
    train, test = quality.split(quality.load(name), name, 0)
    gains = []
    for count in (3, train.shape[1] // 10, train.shape[1] // 3):
        fit = xdecomp.gpower(train, 5, n_nonzero=count, block=block)
        theirs = quality.varimax_weights(train, [count] * 5)
        gains.append(
            quality.held_out(train, test, fit.weights.values) - quality.held_out(train, test, theirs)
        )
    assert np.mean(gains) > 0


def test_modes_that_share_no_column_are_all_found():
    # More copies of the largest column than any product probes, and exactly uncorrelated with the rest.
    scores = np.linalg.qr(centred(np.random.default_rng(0).standard_normal((50, 3))))[0]
    values = np.repeat(scores * [3, 2, 1], 60, axis=1)
    for block in (False, True):
        fit = xdecomp.gpower(values, 3, n_nonzero=2, block=block)
        np.testing.assert_allclose(fit.explained_variance_ratio, np.array([9, 4, 1]) / 14)


@given(
    seed=st.integers(0, 10_000),
    n=st.integers(8, 40),
    p=st.integers(4, 60),
    k=st.integers(1, 3),
    variant=st.sampled_from(VARIANTS),
    size=st.sampled_from([{"rho": 0.02}, {"rho": 0.1}, {"n_nonzero": 2}, {"sparsity": 0.5}]),
    center=st.booleans(),
    unit=st.sampled_from([1e-60, 1, 1e60]),
)
def test_definitions_hold(seed, n, p, k, variant, size, center, unit):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((n, p)) + rng.standard_normal((n, 1)) * rng.random(p)
    matrix = centred(values) if center else values
    fit = xdecomp.gpower(values * unit, k, reg=variant[0], block=variant[1], center=center, **size)
    weights = fit.weights.values
    np.testing.assert_allclose(np.linalg.norm(weights, axis=1), 1)
    np.testing.assert_allclose(fit.scores / unit, matrix @ weights.T, atol=1e-10)
    loadings = textbook.regression(matrix, weights)[0]
    np.testing.assert_allclose(fit.loadings, loadings, atol=1e-7)
    assert np.all(loadings.max(axis=1) >= np.abs(loadings).max(axis=1) - 1e-7)
    shares = [textbook.regression(matrix, weights[: j + 1])[1] for j in range(k)]
    np.testing.assert_allclose(fit.explained_variance_ratio.cumsum(), shares, atol=1e-9)
    np.testing.assert_array_equal(fit.n_nonzero, np.count_nonzero(weights, axis=1))
    if "n_nonzero" in size:
        assert np.all(fit.n_nonzero == 2)
    if "sparsity" in size:
        assert abs(fit.sparsity - 0.5) <= 0.5 / (k * p) + 1e-12
    assert_never_falls(fit)


@pytest.mark.parametrize("block", [False, True])
def test_counts_are_exact_among_duplicate_features(block):
    values = np.tile(np.random.default_rng(0).standard_normal((30, 6)), 4)
    assert xdecomp.gpower(values, 3, n_nonzero=[3, 6, 5], block=block).n_nonzero.values.tolist() == [3, 6, 5]


def test_polar_weights_cope_with_columns_of_very_different_lengths():
    columns = np.random.default_rng(0).standard_normal((30, 3)) * [1e6, 1, 1e-3]
    ours = columns @ polar_weights((columns.T @ columns)[None])[0]
    np.testing.assert_allclose(ours, textbook.polar(columns), atol=1e-6)
    np.testing.assert_allclose(ours.T @ ours, np.eye(3), atol=1e-12)


def test_rounding_does_not_break_ties():
    values = np.array([[1, 3, 2 - 1e-15, 2, 2 + 1e-15], [0, 0, 0, 0, 5]])
    assert largest(values, 2).astype(int).tolist() == [[0, 1, 1, 0, 0], [1, 0, 0, 0, 1]]
