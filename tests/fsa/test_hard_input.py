"""Awkward data gives a finite, right answer, or an error that names the cause."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.linalg import orth

import xdecomp
from tests.data import read_table
from tests.fsa.cases import (
    ALL_FAMILIES,
    LOSSES,
    PLANTED,
    assert_same_fit,
    on_rows,
    planted,
    support,
)
from tests.storage import stored

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=[None, 0], ids=["default", "no ridge"])
def fsa(request):
    return partial(xdecomp.fsa, s=request.param)


@pytest.mark.parametrize("loss", LOSSES)
def test_separable_classes_get_finite_coefficients_that_predict_well(fsa, loss):
    X, _ = planted("gaussian", n=2200)
    y = X[:, 1] - X[:, 4] > 0
    fit = fsa(X[:200], y[:200], "binomial", k=[10, 2, 1], loss=loss)
    # A ridge gives an optimum.
    assert fit.separated.values.tolist() == ([True, True, False] & (fit.s == 0).values).tolist()
    assert np.abs(fit.coef).max() < 100
    assert (fit.decomp.predict(X[200:], k=2, type="class") == y[200:]).mean() > 0.98
    assert ("separate" in fit.decomp.summary()) == bool(fit.separated.any())
    assert not fsa(X[:200], y[:200], "binomial", k=2, loss=loss, s=1e-3).separated


@pytest.mark.parametrize("family", ["binomial", "poisson", "cox", "multinomial"])
def test_partial_separation_is_flagged_and_spares_the_other_coefficients(fsa, family):
    X, target = planted(family, p=8)
    marked = np.arange(len(X)) < 15
    X[:, 7] = marked
    target["event" if family == "cox" else "y"][marked] = 0
    fit, rest = fsa(X, **target, k=8), fsa(X[~marked, :7], **on_rows(target, ~marked), k=7)
    assert fit.separated == (fit.s == 0)
    assert not rest.separated
    np.testing.assert_allclose(fit.coef[:7], rest.coef, atol=0.05 if fit.s else 0.01, rtol=0.2 * bool(fit.s))


def test_perfectly_ordered_survival_times(fsa):
    X, _ = planted("gaussian", n=80)
    fit = fsa(X, np.exp(-X[:, 2]), "cox", event=np.ones(80), k=1)
    assert (support(fit), bool(fit.separated)) == ([2], True)
    assert 0 < fit.coef[2] < 500


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
@pytest.mark.parametrize("members", [1, 5])
def test_a_rare_class_keeps_its_share(fsa, family, members):
    X, target = planted("binomial")
    y = np.zeros(len(X), int) if family == "binomial" else target["y"]
    y[:members] = 2
    fit = fsa(X, y, family, k=[5, 1])
    rare = fit.fitted if family == "binomial" else fit.fitted.sel(response=2)
    assert np.isfinite(fit.coef).all()
    np.testing.assert_allclose(rare.sum("observation"), members, rtol=1e-4)


@pytest.mark.parametrize("size", [1e3, 1e9, 1e15])
def test_huge_counts(fsa, size):
    X, _ = planted("gaussian")
    y = np.random.default_rng(0).poisson(size * np.exp(X[:, PLANTED] @ [1.5, -1, 0.5]))
    fit = fsa(X, y, "poisson", k=3)
    np.testing.assert_allclose(fit.coef[PLANTED], [1.5, -1, 0.5], atol=0.01)
    assert not fit.separated


def test_one_wild_count(fsa):
    X, target = planted("poisson", p=8)
    target["y"][0] = 10**7
    fit = fsa(X, **target, k=3)
    design = sm.add_constant(X[:, support(fit)])
    pull = np.append(0, 2 * float(fit.s) * len(X) * (fit.coef.values * X.var(axis=0))[support(fit)])
    np.testing.assert_allclose(design.T @ (target["y"] - fit.fitted.values), pull, atol=0.1, rtol=1e-6)


@pytest.mark.parametrize("family", ALL_FAMILIES)
def test_rows_of_weight_zero_take_no_part_but_are_predicted(fsa, family):
    X, target = planted(family)
    kept, clean = np.arange(len(X)) >= 20, X.copy()
    X[:5] *= 1e15
    X[5, 0] = np.nan
    fit = fsa(X, **target, k=5, weights=kept * 1.0)
    expected = fsa(X[kept], **on_rows(target, kept), k=5)
    assert_same_fit(fit, expected)
    np.testing.assert_allclose(fit.fitted[6:], expected.decomp.predict(clean[6:], type="response"), rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "multinomial"])
def test_missing_targets(fsa, family):
    X, target = planted(family)
    y = pd.Series(target["y"] if family == "gaussian" else np.array(list("abc"))[target["y"]]).mask(
        np.arange(300) < 4
    )
    with pytest.raises(ValueError, match=r"y has 4 missing values.*missing='drop'"):
        fsa(X, y, family, k=3)
    fit = fsa(X, y, family, k=3, missing="drop")
    assert_same_fit(fit, fsa(X[4:], y.to_numpy()[4:], family, k=3))
    assert fit.fitted[:4].isnull().all()


@pytest.mark.parametrize("family", ALL_FAMILIES)
def test_constants_are_never_selected_and_duplicates_waste_no_place(fsa, family):
    X, target = planted(family)
    X[:, 0], X[:, 20], X[:, 21], X[:, 22] = 7, X[:, 1], -3 * X[:, 1], X[:, 4]
    assert support(fsa(X, **target, k=3)) == PLANTED
    whole, distinct = (
        fsa(X, **target, k=39),
        fsa(np.delete(X, [0, 20, 21, 22], 1), **target, k=36),
    )
    np.testing.assert_allclose(whole.fitted, distinct.fitted, rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(whole.coef[4], whole.coef[22], rtol=1e-3)


def test_a_fully_dummy_coded_table(fsa):
    table = read_table("physician")
    fit = fsa(table, "ofp", "poisson", k=table.shape[1] - 1)
    basis = orth(sm.add_constant(table.drop(columns="ofp")))
    assert basis.shape[1] < fit.k
    expected = sm.GLM(table.ofp, basis, sm.families.Poisson()).fit()
    np.testing.assert_allclose(fit.fitted, expected.mu, rtol=1e-6)


@pytest.mark.parametrize("family", ALL_FAMILIES)
@pytest.mark.parametrize("standardize", [True, False])
def test_scales_that_differ_by_1e12(fsa, family, standardize):
    X, target = planted(family)
    scales = np.geomspace(1e-6, 1e6, 40)[np.random.default_rng(0).permutation(40)]
    fit = fsa((X + 1e4) * scales, **target, k=3, standardize=standardize)
    expected = fsa(X, **target, k=3)
    # A ridge in the data's units shrinks the feature of the smallest unit alone.
    is_same = standardize or not (fit.s or expected.s)
    np.testing.assert_allclose(fit.coef.T * scales, expected.coef.T, rtol=1e-6, atol=0 if is_same else 0.3)
    assert np.isfinite(fit.fitted).all()


@pytest.mark.parametrize(("scale", "level"), [(1e-60, 0), (1e60, 0), (1, 1e9)])
def test_the_targets_units_do_not_matter(fsa, scale, level):
    X, target = planted("gaussian")
    fit, plain = fsa(X, target["y"] * scale + level, k=8), fsa(X, **target, k=8)
    np.testing.assert_allclose(fit.coef / scale, plain.coef, atol=1e-6)


def test_an_exact_fit_and_more_features_than_rows(fsa):
    X, _ = planted("gaussian", n=30, p=60)
    exact = fsa(X, X[:, 1] - X[:, 4], k=[30, 29, 5, 2])
    assert exact.deviance.where((exact.s == 0) | (exact.k < 10), 0).max() < 1e-15
    assert support(exact.sel(k=2)) == [1, 4]
    assert fsa(X, X[:, 1], k=50, s=0.1).support.sum() == 50


def test_a_status_coded_one_and_two(fsa):
    lung = read_table("lung")[["time", "status", "age", "sex"]]
    with pytest.raises(ValueError, match=r"holds 1, 2.*status == 2"):
        fsa(lung, "time", "cox", event="status", k=2)
    fit = fsa(lung, "time", "cox", event=lung.status == 2, k=2)
    expected = sm.PHReg(lung.time, lung[["age", "sex"]], lung.status == 2).fit()
    np.testing.assert_allclose(fit.coef, expected.params, rtol=1e-6)


ONES = np.ones(300)


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("binomial", {"y": ONES}, "only one class"),
        ("multinomial", {"y": ["a"] * 300}, "only one class, 'a'"),
        ("binomial", {"y": np.arange(300) % 3}, "two classes, but y has 3.*multinomial"),
        ("multinomial", {"y": np.arange(300.0)}, "300 classes"),
        ("binomial", {"y": np.arange(300) < 5, "weights": np.arange(300) >= 5}, "only one class"),
        ("poisson", {"y": -ONES}, "y is negative"),
        ("poisson", {"y": 0 * ONES}, "zero throughout"),
        ("poisson", {"y": 1e200 * ONES}, "too large"),
        ("poisson", {"offset": 1e4 * ONES}, "logarithm of an exposure"),
        ("cox", {"event": 0 * ONES}, "no events"),
        ("cox", {"event": None}, "needs `event`"),
        ("cox", {"y": -ONES}, "y is negative"),
        ("gaussian", {"event": ONES}, "only for family='cox'"),
        ("gaussian", {"y": ONES}, "y is constant"),
        ("gaussian", {"y": np.inf * ONES}, "infinite"),
        ("gaussian", {"y": ["a", "b"] * 150}, "numeric.*binomial"),
        ("gaussian", {"y": np.ones((300, 2))}, "mgaussian"),
        ("gaussian", {"y": ONES[1:]}, "300 entries"),
        ("gaussian", {"weights": -ONES}, "weights is negative"),
        ("gaussian", {"weights": 0 * ONES}, "weights is zero throughout"),
        ("multinomial", {"offset": ONES}, "offset must have 3 values"),
        ("gaussian", {"k": 41}, "k=41 is above the 40 usable features"),
        ("gaussian", {"k": 40, "exclude": [0]}, "39 usable features .1 of the 40"),
        ("gaussian", {"k": 20, "weights": np.arange(300) < 10}, "above the 10 observations"),
        ("cox", {"strata": np.arange(300)}, "nothing to compare"),
        ("gaussian", {"weights": 1e308 * ONES}, "divide them by their largest"),
        ("binomial", {"y": np.ones((300, 2))}, "proportion of successes"),
        ("ordinal", {"y": ["low", "medium", "high"] * 100}, "order is not known"),
        ("negbin", {"y": -ONES}, "y is negative"),
        ("gaussian", {"k": -1}, "k must be"),
        ("gaussian", {"k": 2.5}, "k must be"),
        ("gaussian", {"k": []}, "k must hold"),
        ("gaussian", {"k": 1, "include": [1, 2]}, "count toward k"),
        ("gaussian", {"include": [1], "exclude": [1]}, "both name 1"),
        ("gaussian", {"include": [99]}, "include.*99"),
        ("gaussian", {"loss": "lorenz"}, "only for family='binomial'"),
        ("gaussian", {"family": "gamma"}, "family must be one of"),
        ("gaussian", {"eta": -1}, "eta must be"),
        ("gaussian", {"eta": np.nan}, "eta must be"),
        ("gaussian", {"mom": 1}, "mom must be"),
        ("gaussian", {"s": [0, 1]}, "cv_fsa"),
        (
            "mgaussian",
            {"niter": 10**6, "y": np.eye(300)[:, :200], "keep_trace": True},
            "keep_trace=True needs",
        ),
        ("gaussian", {"niter": 10**9}, "niter=1000000000 is above the limit of 1,000,000"),
        ("gaussian", {"nwarm": 10**9}, "above the limit of 1,000,000"),
        ("gaussian", {"nk": 10**9}, "above the limit of 1,000,000"),
        ("gaussian", {"cv": 1}, "cv must be.*splitter"),
        ("gaussian", {"strata": ONES}, "strata is only for family='cox'"),
        ("cox", {"start": 1e9 * ONES}, "start is not before"),
        ("gaussian", {"sign": 2}, "sign must be -1, 0 or 1"),
        ("multinomial", {"sign": 1}, "sum to 0"),
        ("binomial", {"y": np.linspace(0, 1, 300), "loss": "hinge"}, "need the logistic loss"),
        ("gaussian", {"feature_groups": np.arange(40) // 20}, "k=3 is above the 2 usable feature groups"),
    ],
)
def test_errors_name_the_cause(family, options, message):
    X, target = planted(family)
    with pytest.raises((ValueError, TypeError), match=message):
        xdecomp.fsa(X, **{**target, "k": 3, **options})


@pytest.mark.parametrize("storage", ["numpy", "csr", "dask_grid"])
@pytest.mark.parametrize("missing", ["raise", "drop", "drop_features", "mean"])
def test_gaps_and_infinities_in_excluded_features_change_nothing(fsa, storage, missing):
    X, target = planted("gaussian")
    X[5] = np.nan
    if missing != "raise":
        X[7, 12] = np.nan
    options = target | {"k": 3, "missing": missing, "weights": np.arange(300) % 50}
    expected = fsa(X[:, :37], **options)
    X[::3, 37], X[9, 38] = np.nan, np.inf
    fit = fsa(stored(X, storage), **options, exclude=[37, 38, 39])
    assert_same_fit(fit.isel(variable=slice(37)), expected)
    np.testing.assert_array_equal(fit.coef[37:], [np.nan, np.nan, 0])
