"""SupSVD's answers, against R, the paper's iteration and planted truth."""

import numpy as np
import pytest
import scipy.signal
import scipy.stats
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import xdecomp
from tests.data import data_path, read_table, reference
from tests.gpower.textbook import assert_same_up_to_sign
from tests.storage import MAIN_STORAGES, round_trip, stored
from tests.supsvd import textbook
from tests.supsvd.textbook import centred, parameters
from xdecomp.datasets import make_supervised


def yeast():
    return (read_table(name).set_index("gene") for name in ("yeast_expression", "yeast_tf_binding"))


def assert_is_an_optimum(fit, X, Y, steps=200):
    X, Y = centred(X), centred(Y)
    assert fit.converged
    assert np.all(np.diff(fit.log_likelihood_trace) >= 0)
    ours = textbook.log_likelihood(X, Y, *parameters(fit))
    assert float(fit.log_likelihood) == pytest.approx(ours, rel=1e-8)
    assert ours >= textbook.log_likelihood(X, Y, *textbook.em(X, Y, int(fit.k), steps)) - 1e-4


@pytest.mark.parametrize("number", range(3))
def test_agrees_with_r(number):
    case, aasp = reference("supsvd")["cases"][number], read_table("aasp")
    X, Y = (
        yeast()
        if "yeast" in case["data"]
        else (aasp.loc[:, "hoessem":"notabachillerato"], aasp.loc[:, "R1":"R5"])
    )
    fit, theirs = xdecomp.supsvd(X, Y, case["k"], ridge=0), np.array(case["loadings"])
    assert float(fit.log_likelihood) >= case["log_likelihood"]
    assert float(fit.noise_variance) == pytest.approx(case["noise_variance"], rel=1e-3)
    np.testing.assert_allclose(fit.score_variance, case["score_variance"], rtol=0.01)
    signs = np.sign((fit.loadings.values * theirs).sum(axis=1, keepdims=True))
    np.testing.assert_allclose(fit.loadings * signs, theirs, atol=0.005)


@pytest.mark.parametrize("k", [1, 7, 17])
def test_any_rank_on_yeast(k):
    X, Y = yeast()
    assert_is_an_optimum(xdecomp.supsvd(X, Y, k, ridge=0), X, Y)


@given(
    seed=st.integers(0, 10_000),
    n=st.integers(15, 80),
    p=st.sampled_from([5, 20, 70, 120]),
    q=st.integers(1, 6),
    k=st.integers(1, 4),
    effect=st.sampled_from([0, 1, 100]),
    spread=st.sampled_from([0, 3]),
)
def test_reaches_the_papers_optimum(seed, n, p, q, k, effect, spread):
    rng = np.random.default_rng(seed)
    Y = rng.standard_normal((n, q))
    U = effect * Y @ rng.standard_normal((q, 2)) + spread * rng.standard_normal((n, 2))
    X = U @ rng.standard_normal((2, p)) + rng.standard_normal((n, p)) + 4
    fit = xdecomp.supsvd(X, Y + 2, k, ridge=0, cv=0)
    assert_is_an_optimum(fit, X, Y)
    V, X, Y = fit.loadings.values, centred(X), centred(Y)
    np.testing.assert_allclose(V @ V.T, np.eye(k), atol=1e-9)
    np.testing.assert_allclose(fit.scores, textbook.scores(X, Y, *parameters(fit)), atol=1e-7)
    np.testing.assert_allclose(fit.explained_variance_ratio, ((X @ V.T) ** 2).sum(axis=0) / (X**2).sum())
    assert np.all(np.diff(fit.explained_variance_ratio) <= 0)
    assert np.all(V.max(axis=1) == np.abs(V).max(axis=1))
    supervised = (Y @ fit.coef.values).var(axis=0)
    np.testing.assert_allclose(
        fit.supervised_ratio, supervised / (supervised + fit.score_variance), atol=1e-12
    )


def test_escapes_the_optimum_next_to_pca():
    # The largest direction is random, but a smaller one that the covariate fixes is likelier.
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((20_000, 60)), rng.standard_normal(20_000)
    X[:, 0] *= 7**0.5
    X[:, 1] += 5**0.5 * y
    assert xdecomp.supsvd(X, y, 1).loadings[0, 1] > 0.99


@pytest.mark.parametrize(
    ("case", "rivals"), [("supervised", (0.95, 0.7)), ("pca", (1.02, 0.7)), ("reduced_rank", (0.5, 1.1))]
)
def test_recovers_the_signal_as_well_as_the_right_special_case(case, rivals):
    errors = []
    for seed in range(25):
        data = make_supervised(case=case, random_state=seed)
        fit, X, Y = data.decomp.supsvd("covariates", 2), centred(data.X), centred(data.covariates)
        assert fit.converged
        signal = centred(data.true_scores.values @ data.true_loadings.values)
        estimates = (
            fit.scores.values @ fit.loadings.values,
            textbook.pca(X, 2),
            textbook.reduced_rank(X, Y, 2),
        )
        errors.append([((estimate - signal) ** 2).mean() for estimate in estimates])
    ours, *others = np.mean(errors, axis=0)
    assert np.all(ours / np.array(others) < rivals)


@pytest.mark.parametrize(
    ("n", "p", "k"), [(100, 68, 1), (100, 68, 2), (300, 20, 10), (60, 500, 3), (600, 400, 7)]
)
@pytest.mark.parametrize("case", ["supervised", "pca", "reduced_rank"])
def test_bic_finds_a_planted_rank(n, p, k, case):
    data = make_supervised(n, p, n_covariates=10, k=k, case=case, noise=0.25)
    fit = data.decomp.supsvd("covariates", "bic")
    assert int(fit.k) == int(fit.bic.idxmin()) == k
    np.testing.assert_allclose(fit.loadings, data.decomp.supsvd("covariates", k).loadings, atol=1e-3)
    fit = data.decomp.supsvd("covariates", "bic", ridge=0, cv=0)
    assert int(fit.k) == k
    count = p * k - k * (k + 1) / 2 + 10 * k + k + 1
    assert float(fit.bic.min()) == pytest.approx(-2 * float(fit.log_likelihood) + count * np.log(n))


@pytest.mark.parametrize("shape", [(100, 20), (100, 68), (30, 300)])
@pytest.mark.parametrize("case", ["supervised", "reduced_rank"])
def test_noise_free_data(shape, case):
    data = make_supervised(*shape, case=case, noise=0)
    for k in (2, "bic"):
        with pytest.warns(UserWarning, match="noise-free at k=2"):
            fit = data.decomp.supsvd("covariates", k)
        np.testing.assert_allclose(fit.decomp.reconstruct(data, "covariates").X, data.X, atol=1e-6)
        assert fit.converged
        assert 0 < fit.noise_variance < 1e-11 * data.X.var("observation").mean()
    with pytest.raises(ValueError, match=r"k=3 is above the rank.*at most 2"):
        data.decomp.supsvd("covariates", 3)


@pytest.mark.parametrize("noise", [1e-2, 1e-4])
def test_faint_noise_is_measured(noise):
    fit = make_supervised(400, 100, noise=noise).decomp.supsvd("covariates", 2)
    assert float(fit.noise_variance) == pytest.approx(noise**2, rel=0.05)


def test_noise_covariates_that_span_the_observations_give_pca():
    rng = np.random.default_rng(0)
    X = centred(rng.standard_normal((12, 7)))
    fit = xdecomp.supsvd(X, rng.standard_normal((12, 11)), 3)
    np.testing.assert_allclose(np.abs(fit.loadings), np.abs(np.linalg.svd(X)[2][:3]), atol=1e-8)
    assert fit.supervised_ratio.max() < 0.05


@pytest.mark.parametrize("shape", [(100, 20), (60, 400), (500, 80)])
@pytest.mark.parametrize("n_nonzero", [None, 5])
def test_bic_finds_nothing_in_noise(shape, n_nonzero, tmp_path):
    rng = np.random.default_rng(0)
    X, Y = rng.standard_normal(shape) + 3, rng.standard_normal((shape[0], 3))
    fit = round_trip(
        xdecomp.supsvd(X, Y, "bic", n_nonzero=n_nonzero), tmp_path, "zarr" if n_nonzero else "nc"
    )
    assert int(fit.k) == fit.sizes["component"] == int(fit.bic.idxmin()) == 0
    assert float(fit.log_likelihood) == pytest.approx(
        scipy.stats.norm(0, centred(X).std()).logpdf(centred(X)).sum()
    )
    means = np.broadcast_to(X.mean(axis=0), shape)
    for estimate in (
        fit.decomp.predict(Y),
        fit.decomp.reconstruct(X, Y),
        fit.decomp.inverse_transform(fit.scores),
    ):
        np.testing.assert_allclose(estimate, means)
    assert fit.decomp.transform(X).shape == (shape[0], 0)
    assert fit.decomp.selected().empty
    assert "No component" in fit.decomp.summary()


@given(
    seed=st.integers(0, 10_000),
    shape=st.sampled_from([(600, 60), (30, 120), (80, 12)]),
    n_nonzero=st.sampled_from([None, 4]),
    standardize=st.booleans(),
)
@settings(max_examples=12)
def test_the_order_and_sign_of_features_do_not_matter(seed, shape, n_nonzero, standardize):
    rng, data = np.random.default_rng(seed), make_supervised(*shape, random_state=seed)
    X, Y, order, signs = (
        data.X.values,
        data.covariates.values,
        rng.permutation(shape[1]),
        rng.choice([-1, 1], shape[1]),
    )
    # The third component lies in the noise, where there are many optima.
    fit, other = (
        xdecomp.supsvd(values, Y, 3, n_nonzero=n_nonzero, standardize=standardize)
        for values in (X, (X * signs)[:, order])
    )
    assert_same_up_to_sign(other.loadings.values, (fit.loadings.values * signs)[:, order], 1e-4)
    np.testing.assert_allclose(other.supervised_ratio, fit.supervised_ratio, atol=1e-4)


@pytest.mark.parametrize("storage", MAIN_STORAGES)
@pytest.mark.parametrize("shape", [(80, 20), (40, 150)])
def test_whole_weights_are_repeated_rows(storage, shape):
    data, repeats = make_supervised(*shape, noise=0.3), np.random.default_rng(0).integers(4, size=shape[0])
    X, Y = data.X.values, data.covariates.values
    fit = xdecomp.supsvd(stored(X, storage), Y, 2, weights=repeats / 7, ridge=0, cv=0, tol=1e-13)
    expected = xdecomp.supsvd(
        X.repeat(repeats, axis=0), Y.repeat(repeats, axis=0), 2, ridge=0, cv=0, tol=1e-13
    )
    for name in (
        "loadings",
        "coef",
        "noise_variance",
        "score_variance",
        "supervised_ratio",
        "covariate_center",
    ):
        np.testing.assert_allclose(fit[name], expected[name], atol=1e-5)
    np.testing.assert_allclose(
        fit.scores[repeats > 0], expected.decomp.transform(X, Y)[repeats > 0], atol=1e-5
    )
    effective = repeats.sum() ** 2 / (repeats**2).sum()
    assert fit.log_likelihood / effective == pytest.approx(expected.log_likelihood.item() / repeats.sum())


def test_units_do_not_matter():
    data, units = make_supervised(), np.array([1e-9, 1, 1e9, 1])
    fit = xdecomp.supsvd(data.X.values, data.covariates.values, 2)
    other = xdecomp.supsvd(data.X.values * 1e80, data.covariates.values * units + [0, 1e6, 0, 0], 2)
    np.testing.assert_allclose(other.loadings, fit.loadings, atol=1e-7)
    np.testing.assert_allclose(other.coef * units[:, None] / 1e80, fit.coef, atol=1e-6)


@pytest.mark.parametrize("name", ["sst_ndjfm_anom", "ostia_monthly"])
def test_bic_names_a_few_modes_of_a_smooth_field(name):
    field = max(xr.load_dataset(data_path(f"{name}.nc")).data_vars.values(), key=np.size)
    assert 2 <= xdecomp.supsvd(field, np.arange(len(field)), "bic").k <= 8


@pytest.mark.parametrize("k", [2, 6])
def test_bic_finds_planted_modes_in_noise_that_is_shared_or_uneven(k):
    rng = np.random.default_rng(k)
    signal, noise = (
        rng.standard_normal((100, k)) @ rng.standard_normal((k, 600)),
        rng.standard_normal((100, 600)),
    )
    shared = scipy.signal.lfilter([0.44], [1, -0.9], noise, axis=1)
    for own in (shared, noise * rng.uniform(0.1, 3, 600)):
        assert xdecomp.supsvd(signal + own, rng.standard_normal(100), "bic").k == k
