"""The defaults on new data: the ridge, the choice of no feature, folds along time, and `score`."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter1d
from sklearn import metrics
from sklearn.model_selection import TimeSeriesSplit

import xdecomp
from tests.data import read_table
from tests.fsa.cases import FAMILIES, PLANTED, assert_same_fit, on_rows, plain_fsa, planted, support
from tests.storage import MAIN_STORAGES, stored


def held_out(fit, X, target, rows):
    new = on_rows(target, rows)
    return fit.decomp.score(X[rows], new["y"], event=new.get("event"))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("strength", [0, 0.7], ids=["noise", "signal"])
def test_a_model_of_too_many_features_holds_on_new_rows(family, strength):
    train, test, scores = slice(150), slice(150, None), []
    for seed in range(3):
        X, target = planted(family, n=1150, p=2000, strength=strength, seed=seed)
        fit, plain = (xdecomp.fsa(X[train], **on_rows(target, train), k=20, s=s) for s in (None, 0))
        assert support(fit) == support(plain)
        score = held_out(fit, X, target, test)
        scores.append([score.deviance, score.null_deviance, held_out(plain, X, target, test).deviance])
    deviance, null, unshrunk = np.mean(scores, axis=0)
    assert null - deviance > (0.02 if strength else -0.03)
    assert deviance < unshrunk


def test_large_values_that_meet_by_chance_are_no_evidence():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((3000, 50)), rng.standard_normal(3000)
    X[7, 3], y[7] = 300, 300
    score = xdecomp.fsa(X[:2000], y[:2000], k=1).decomp.score(X[2000:], y[2000:])
    assert score.mse < 1.05 * score.null_mse


@pytest.mark.parametrize("ties", ["dates", "periods", "groups", "splitter"])
def test_dependent_rows_are_less_evidence(ties):
    values, options = np.random.default_rng(0).standard_normal((6000, 201)), {}
    if ties == "groups":
        table, options["groups"] = (
            pd.DataFrame(values[np.arange(6000) // 50] + values / 5),
            np.arange(2000) // 50,
        )
    elif ties == "splitter":
        table, options["cv"] = pd.DataFrame(gaussian_filter1d(values, 15, axis=0)), TimeSeriesSplit(4)
    else:
        index = (pd.date_range if ties == "dates" else pd.period_range)("2000", periods=6000, freq="D")
        table = pd.DataFrame(gaussian_filter1d(values, 15, axis=0), index)
    y = table.pop(0)
    score = xdecomp.fsa(table[:2000], y[:2000], k=10, **options).decomp.score(table[2000:], y[2000:])
    assert score.mse < 1.1 * score.null_mse


@pytest.mark.parametrize("family", FAMILIES)
def test_all_the_features_of_few_rows_hold_on_new_rows(family):
    X, target = planted(family, n=2060, p=30, strength=0.5)
    score = held_out(xdecomp.fsa(X[:60], **on_rows(target, slice(60)), k=30), X, target, slice(60, None))
    assert score.deviance < 1.05 * score.null_deviance


def test_the_coefficients_are_the_optimum_under_the_reported_ridge():
    X, target = planted("binomial", n=100, p=500)
    fit = xdecomp.fsa(X, **target, k=[12, 6])
    for size in (12, 6):
        own = fit.sel(k=size)
        again = xdecomp.fsa(X[:, support(own)], **target, k=size, s=float(own.s))
        assert own.s > 0
        np.testing.assert_allclose(own.coef[support(own)], again.coef, rtol=1e-6)


def test_near_separation_gives_moderate_odds():
    table = read_table("prostate")
    train, test = table.iloc[::2], table.iloc[1::2]
    fit = xdecomp.fsa(train, "label", "binomial", k=5)
    assert float(abs(fit.coef * fit.scale).max()) < 10
    assert fit.decomp.score(test).deviance < 0.7 * fit.decomp.score(test).null_deviance


def test_a_cox_model_with_ties_and_no_optimum_is_marked():
    values = read_table("sorlie").to_numpy(float)[:80]
    fit = plain_fsa(values[:, 2:], values[:, 0], "cox", event=values[:, 1], k=50)
    assert fit.separated
    assert fit.converged


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("n", "p", "k"), [(60, 8, 8), (20_000, 40, 3)], ids=["full", "many rows"])
def test_no_ridge_where_none_is_needed(family, n, p, k):
    X, target = planted(family, n, p, strength=0.5)
    fit = xdecomp.fsa(X, **target, k=k)
    assert fit.s == 0
    assert_same_fit(fit, plain_fsa(X, **target, k=k))


@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize("storage", MAIN_STORAGES)
def test_the_ridge_does_not_depend_on_the_storage(storage):
    X, target = planted("binomial", n=120, p=60, density=0.6)
    fit, expected = (xdecomp.fsa(data, **target, k=10) for data in (stored(X, storage), X))
    assert fit.s == expected.s > 0
    assert_same_fit(fit, expected)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
def test_cross_validation_of_noise_chooses_nothing(family):
    fits = [
        xdecomp.cv_fsa(X, **target, k=[16, 8, 4, 2, 1, 0], nfolds=5)
        for X, target in (planted(family, 100, 300, seed, strength=0) for seed in range(10))
    ]
    assert sum(int(fit.k_1se) == 0 for fit in fits) >= 9
    for fit in fits:
        np.testing.assert_allclose(fit.cv_mean.sel(k=0), fit.cv_null)


def test_a_margin_loss_chooses_nothing_in_noise():
    def chosen(seed):
        X = np.random.default_rng(seed).standard_normal((80, 300))
        return int(xdecomp.cv_fsa(X, np.arange(80) % 2, "binomial", loss="svm", nfolds=5, s=0.01).k_1se)

    assert np.count_nonzero([chosen(seed) for seed in range(10)]) <= 1


def test_the_grid_is_refined_near_the_best_size():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 300))
    fit = xdecomp.cv_fsa(X, X[:, :17].sum(axis=1) + rng.standard_normal(400))
    assert 17 not in xdecomp.fsa(X, X[:, 0], s=0).k
    assert support(fit.sel(k=fit.k_1se)) == list(range(17))
    assert fit.k[-1] == 0


def test_the_folds_frequencies_equal_a_loop():
    X, target = planted("gaussian", n=90)
    folds = np.arange(90) % 3
    fit = xdecomp.cv_fsa(X, **target, k=[8, 3], foldid=folds)
    loop = [
        plain_fsa(X[folds != fold], **on_rows(target, folds != fold), k=[8, 3]).support for fold in range(3)
    ]
    np.testing.assert_allclose(fit.frequency, np.mean(loop, axis=0))
    assert (fit.frequency.sel(k=3)[PLANTED] == 1).all()


def smooth(seed, width, n=300):
    """A field and a target that are unrelated, but both slow."""
    series = gaussian_filter1d(np.random.default_rng(seed).standard_normal((n, 201)), width, axis=0)
    time = pd.date_range("2000", periods=n, freq="MS")
    return xr.DataArray(series[:, 1:], {"time": time}, ("time", "cell")), series[:, 0]


@pytest.mark.parametrize("width", [4, 12])
def test_a_slow_field_claims_no_skill_on_an_unrelated_target(width):
    fits = [xdecomp.cv_fsa(*smooth(seed, width), k=[20, 10, 5, 2, 0]) for seed in range(5)]
    assert np.mean([1 - fit.cv_mean.sel(k=fit.k_min) / fit.cv_null for fit in fits]) < 0.1
    field, y = smooth(0, width)
    shuffled = xdecomp.cv_fsa(field.values, y, k=[20, 0])
    assert shuffled.cv_mean.sel(k=20) < 0.5 * shuffled.cv_null


@pytest.mark.parametrize("width", [25, 40])
def test_a_record_of_a_few_swings_chooses_nothing(width):
    fits = [xdecomp.cv_fsa(*smooth(seed, width), k=[40, 13, 5, 2, 0]) for seed in range(10)]
    assert sum(int(fit.k_1se) == 0 for fit in fits) >= 9


def test_a_splitter_equals_its_own_loop():
    field, y = smooth(0, 1)
    fit = xdecomp.cv_fsa(field, y, k=3, s=0, cv=TimeSeriesSplit(4))
    errors = [
        plain_fsa(field[train], y[train], k=3).decomp.score(field[test], y[test]).mse
        for train, test in TimeSeriesSplit(4).split(y)
    ]
    np.testing.assert_allclose(fit.cv_mean, np.mean(errors))


SCORES = {
    "gaussian": {"mse": metrics.mean_squared_error, "mae": metrics.mean_absolute_error},
    "poisson": {"deviance": metrics.mean_poisson_deviance, "mse": metrics.mean_squared_error},
    "binomial": {
        "deviance": lambda *pair, **weights: 2 * metrics.log_loss(*pair, **weights),
        "class": lambda y, chance, **weights: metrics.zero_one_loss(y, chance > 0.5, **weights),
        "auc": metrics.roc_auc_score,
    },
    "multinomial": {
        "deviance": lambda *pair, **weights: 2 * metrics.log_loss(*pair, **weights),
        "class": lambda y, chance, **weights: metrics.zero_one_loss(y, chance.argmax(axis=1), **weights),
    },
}


@pytest.mark.parametrize("family", SCORES)
def test_scores_agree_with_scikit_learn(family):
    X, target = planted(family)
    path = xdecomp.fsa(X[:200], **on_rows(target, slice(200)), k=[3, 0])
    new, y, weights = X[200:], target["y"][200:], np.linspace(1, 3, 100)
    table = path.decomp.score(new, y, weights=weights)
    for name, metric in SCORES[family].items():
        expected = [
            metric(y, path.decomp.predict(new, k=size, type="response").values, sample_weight=weights)
            for size in (3, 0)
        ]
        np.testing.assert_allclose(table[name], expected)
        np.testing.assert_allclose(table[f"null_{name}"], expected[1])


def test_a_score_finds_its_target_by_name():
    data = xdecomp.datasets.load_breast_cancer()
    fit = data.decomp.fsa("diagnosis", "binomial", k=3)
    pd.testing.assert_series_equal(fit.decomp.score(data), fit.decomp.score(data, data["diagnosis"].values))
    with pytest.raises((KeyError, ValueError), match="diagnosis"):
        fit.decomp.score(data.drop_vars("diagnosis"))


def test_progress_follows_the_annealing():
    X, target = planted("binomial", p=400)
    states = []
    plain_fsa(X, **target, k=3, callback=states.append)
    fractions = [state.fraction for state in states if state.stage == "anneal"]
    assert fractions[0] < 0.2
    assert fractions[-1] > 0.7
