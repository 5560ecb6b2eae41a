"""Additive fits, against planted truth."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import xdecomp
from tests.storage import CountingSource, round_trip, stored


def terms(X):
    return np.array([X[:, 0], X[:, 1] ** 2, 2 * np.cos(2 * X[:, 2]), 2 * np.abs(X[:, 3])])


def planted(seed=0, shape=(500, 100), pair=False):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=shape)
    return X, terms(X).sum(axis=0) + pair * X[:, 0] * X[:, 3], rng


def is_straight(effect):
    slopes = np.diff(effect.values) / np.diff(effect[effect.dims[0]].values)
    return np.allclose(slopes, slopes[0])


def pairs_of(fit):
    return [set(name) for name in fit.decomp.effects() if isinstance(name, tuple)]


@pytest.fixture(scope="module")
def paired():
    X, signal, rng = planted(pair=True)
    return X, xdecomp.fsa(X, signal + rng.normal(size=500), k=4, additive=True, interactions=3)


def test_it_finds_four_curves_and_their_shapes():
    X, signal, rng = planted()
    fit = xdecomp.fsa(X, signal + rng.normal(size=500), k=4, additive=True)
    effects = fit.decomp.effects()
    assert set(effects) == {0, 1, 2, 3}
    for feature, truth in enumerate(terms(X)):
        found = np.interp(X[:, feature], effects[feature][str(feature)], effects[feature])
        assert np.std(found - truth) < 0.25
        assert abs(found.mean()) < 1e-9
        assert_allclose(fit.decomp.selected().importance[feature], found.std())
    assert is_straight(effects[0])


def test_it_finds_the_pair(paired):
    _, fit = paired
    assert pairs_of(fit) == [{0, 3}]
    assert "3 × 0" in str(fit.decomp.summary())
    new, signal, _ = planted(1, pair=True)
    assert np.std(fit.decomp.predict(new) - signal) < 0.65


def test_effects_add_up_to_the_prediction(paired):
    X, fit = paired
    at = {str(feature): xr.DataArray(X[:, feature], dims="observation") for feature in range(4)}
    total = sum(
        effect.interp({dim: at[dim] for dim in effect.dims}).values
        for effect in fit.decomp.effects().values()
    )
    assert_allclose(total + fit.fitted.mean().item(), fit.fitted, atol=1e-8)
    assert_allclose(fit.decomp.predict(X), fit.fitted, atol=1e-8)


def test_responses_are_flat_beyond_the_fitted_range(paired):
    X, fit = paired
    far, ends = 1e12 * np.sign(X[:20]), np.where(X[:20] > 0, X.max(axis=0), X.min(axis=0))
    assert_allclose(fit.decomp.predict(far), fit.decomp.predict(ends), atol=1e-8)


def target(family, signal, rng):
    """Arguments of `fsa` under which `signal` is the linear predictor, or its first response's."""
    noisy = signal + rng.logistic(size=len(signal))
    return {
        "binomial": {"y": noisy > 0},
        "poisson": {"y": rng.poisson(np.exp(signal))},
        "negbin": {"y": rng.poisson(np.exp(signal) * rng.gamma(3, 1 / 3, len(signal)))},
        "ordinal": {"y": np.digitize(noisy, [-1, 0, 1])},
        "multinomial": {
            "y": np.argmax(np.outer(signal, [1, 0, -1]) + rng.gumbel(size=(len(signal), 3)), axis=1)
        },
        "mgaussian": {"y": np.outer(signal, [1, -2]) + rng.normal(size=(len(signal), 2))},
        "cox": {"y": rng.exponential(np.exp(-signal)), "event": rng.random(len(signal)) < 0.8},
    }[family]


@pytest.mark.parametrize(
    "family", ["binomial", "poisson", "negbin", "ordinal", "multinomial", "mgaussian", "cox"]
)
def test_every_family(family):
    rng = np.random.default_rng(2)
    X, new = rng.uniform(-1.7, 1.7, (2, 500, 12))
    signal, truth = (own[:, 0] ** 2 - 1 + 0.7 * own[:, 1] + 0.7 * own[:, 0] * own[:, 1] for own in (X, new))
    fit = xdecomp.fsa(X, family=family, k=2, additive=True, interactions=1, **target(family, signal, rng))
    assert pairs_of(fit) == [{0, 1}]
    assert np.std(fit.decomp.predict(new).values.reshape(500, -1)[:, 0] - truth) < 0.45 * truth.std()
    assert_allclose(fit.decomp.predict(X, type="response"), fit.fitted, rtol=1e-7)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(3)
    table = pd.DataFrame(rng.normal(size=(400, 4)), columns=["age", "dose", "idle", "weight"])
    table["site"], table["visits"] = rng.choice(["east", "north", "west"], 400), rng.poisson(2, 400)
    signal = (
        table.age**2
        + table.dose * (1 + 2 * (table.site == "west"))
        + 2 * (table.site == "north")
        + 2 * (table.visits == 2)
    )
    return table.assign(y=signal + rng.normal(size=400) / 2)


def test_a_table_with_a_category_survives_saving_and_reordering(table, tmp_path):
    fit = xdecomp.fsa(table, "y", k=[4, 2, 0], additive=True, interactions=2)
    effects = fit.decomp.effects()
    pair = next(effect for effect in effects.values() if set(effect.dims) == {"site", "dose"})
    slopes = (pair.interp(dose=1) - pair.interp(dose=-1)) / 2
    assert_allclose(slopes - slopes.sel(site="east"), [0, 0, 2], atol=0.35)
    assert_allclose(effects["visits"].sel(visits=[1, 2, 3]).diff("visits"), [2, -2], atol=0.35)
    for saved in (round_trip(fit, tmp_path, "nc"), fit.isel(variable=slice(None, None, -1))):
        assert_allclose(saved.decomp.predict(table), fit.fitted.T, atol=1e-8)
    assert_allclose(fit.sel(k=2).decomp.predict(table), fit.fitted.sel(k=2), atol=1e-8)
    assert len(fit.decomp.plot.effects()) == len(effects)


def test_only_the_named_features_curve(table):
    fit = xdecomp.fsa(table, "y", k=4, additive=["age"], sign={"dose": 1}, include="visits")
    effects = fit.decomp.effects()
    assert [is_straight(effects[name]) for name in ("age", "dose", "visits")] == [False, True, True]
    far = fit.decomp.predict(table[:1].assign(dose=100.0)) - fit.decomp.predict(table[:1].assign(dose=0.0))
    assert_allclose(far, 100 * fit.coef.sel(variable="dose"))


def test_interactions_alone_multiply_lines():
    rng = np.random.default_rng(4)
    X = rng.normal(size=(300, 6))
    y = X[:, 0] + X[:, 1] + X[:, 0] * X[:, 1] + rng.normal(size=300) / 10
    design = np.c_[np.ones(300), X[:, :2], X[:, 0] * X[:, 1]]
    assert_allclose(
        xdecomp.fsa(X, y, k=2, interactions=1, s=0).fitted, design @ np.linalg.lstsq(design, y)[0], atol=2e-3
    )


def test_rows_of_weight_0_are_only_predicted(table):
    spoiled = table.copy()
    spoiled.loc[:49, ["age", "y"]] += 30
    options = {"k": 4, "additive": True, "interactions": 1, "cv": 0}
    fit, without = (
        xdecomp.fsa(spoiled, "y", weights=np.arange(400) >= 50, **options),
        xdecomp.fsa(table[50:], "y", **options),
    )
    assert_allclose(fit.fitted, without.decomp.predict(spoiled), atol=1e-7)


def test_a_fold_takes_its_knots_from_its_own_rows(table):
    # Both ages lie beyond the training rows' range, so the one fold's scores, and its choices, must be the same.
    split, fits = (np.arange(100, 400), np.arange(100)), []
    for age in (10, 1e4):
        own = table.assign(age=table.age.where(table.index > 0, age))
        fits.append(xdecomp.cv_fsa(own, "y", k=4, s=0, additive=True, cv=[split], keep=True))
    assert_allclose(fits[0].prevalidated[:100], fits[1].prevalidated[:100], atol=1e-6)


@pytest.mark.usefixtures("streamed")
def test_storages_agree():
    X, _, rng = planted(5, (300, 12))
    X *= rng.random(X.shape) < 0.6
    y, options = (
        terms(X).sum(axis=0) + X[:, 0] * X[:, 3] + rng.normal(size=300) / 2,
        {"k": 4, "additive": True, "interactions": 1},
    )
    expected, source = xdecomp.fsa(X, y, **options), CountingSource(X, (150, 12))
    assert pairs_of(expected) == [{0, 3}]
    for data in (stored(X, "csr"), stored(X, "csc"), source.array):
        fit = xdecomp.fsa(data, y, **options)
        assert_allclose(fit.fitted, expected.fitted, atol=1e-6)
        assert_allclose(fit.decomp.predict(data), expected.fitted, atol=1e-6)


def test_cross_validation_counts_curved_features():
    X, signal, rng = planted(6, (300, 12))
    fit = xdecomp.cv_fsa(X, signal + rng.normal(size=300), k=[6, 4, 2, 0], additive=True, nfolds=4)
    assert fit.k_1se == 4
    assert 0.9 < fit.cv_mean.sel(k=4) < 1.5
    assert_array_equal(fit.frequency.sel(k=4), np.arange(12) < 4)


def test_on_wide_data_with_straight_effects_it_is_the_linear_model():
    rng = np.random.default_rng(7)
    X, new = rng.normal(size=(2, 120, 600))
    y = rng.random(120) < expit(2 * X[:, :3].sum(axis=1))
    additive, linear = (xdecomp.fsa(X, y, "binomial", k=3, additive=own) for own in (True, False))
    assert_array_equal(additive.support, linear.support)
    assert np.corrcoef(additive.decomp.predict(new), linear.decomp.predict(new))[0, 1] > 0.99


@pytest.mark.parametrize("options", [{"k": 4}, {"fdr": 0.1}])
def test_stability(options):
    X, signal, rng = planted(8, (300, 30))
    found = xdecomp.stability(
        X, "fsa", y=signal + rng.normal(size=300), additive=True, n_resamples=20, **options
    )
    assert_array_equal(np.flatnonzero(found.support), [0, 1, 2, 3])


def test_the_estimator(table):
    from xdecomp.sklearn import FSARegressor

    X, y = table.drop(columns="y"), table.y
    model = FSARegressor(4, additive=True, interactions=1).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.9
    assert list(X.columns[model.support_]) == ["age", "dose", "site", "visits"]
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"additive": "height"}, "height"),
        ({"interactions": -1}, "interactions"),
        ({"additive": True, "intercept": False}, "need an intercept"),
        ({"additive": True, "sign": {"dose": 1}}, "'dose' cannot have both"),
    ],
)
def test_bad_arguments(table, options, message):
    with pytest.raises(ValueError, match=message):
        xdecomp.fsa(table, "y", k=2, **options)


def test_a_rare_level_does_not_win_its_category_a_place():
    rng = np.random.default_rng(9)
    table = pd.DataFrame({"size": rng.normal(size=300), "roof": rng.choice(["slate", "tile"], 300)})
    table["y"] = table["size"] / 2 + rng.normal(size=300)
    table.loc[0, ["roof", "y"]] = "thatch", 15
    assert list(xdecomp.fsa(table, "y", k=1, additive=True).decomp.effects()) == ["size"]
