"""Cross-validation, against separate fits of each training set and scikit-learn's metrics."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import xdecomp
from tests.fsa.cases import FAMILIES, assert_same_fit, on_rows, plain_cv_fsa, plain_fsa, planted
from tests.storage import MAIN_STORAGES, peak_bytes, stored
from xdecomp.algorithms.fsa.families.concordance import concordance

ERRORS = "deviance", "mse", "mae"
MEASURES = dict.fromkeys(FAMILIES, ERRORS) | {
    "binomial": (*ERRORS, "class", "auc"),
    "multinomial": (*ERRORS, "class"),
    "cox": ("deviance", "C"),
}
SIZES, FOLDS = [12, 3, 1], np.arange(300) % 4


def pairwise_concordance(time, event, risk, weights):
    known = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    pairs = known * weights * weights[:, None]
    return (pairs * (np.sign(risk[:, None] - risk) + 1) / 2).sum() / pairs.sum() if pairs.any() else np.nan


def cox_deviance(link, time, event, weights):
    at_risk = (time >= time[:, None]) @ (weights * np.exp(link))
    return -2 * (weights * event) @ (link - np.log(at_risk))


def expected_score(measure, fit, X, target, weights, offset, held):
    family, y, w = target["family"], target["y"][held], weights[held]
    link, mean = (fit.decomp.predict(X, type=kind, offset=offset).values for kind in ("link", "response"))
    if family == "cox":
        rows = link, target["y"], target["event"], weights / weights.mean()
        if measure == "C":
            return pairwise_concordance(y, target["event"][held], link[held], w)
        return (cox_deviance(*rows) - cox_deviance(*(part[~held] for part in rows))) / rows[3][held].sum()
    if measure == "class":
        return 1 - metrics.accuracy_score(
            y, fit.decomp.predict(X, type="class", offset=offset)[held], sample_weight=w
        )
    if measure == "auc":
        return metrics.roc_auc_score(y, link[held], sample_weight=w)
    if measure == "deviance" and family == "poisson":
        return metrics.mean_poisson_deviance(y, mean[held], sample_weight=w)
    if measure == "deviance" and family.endswith("nomial"):
        return 2 * metrics.log_loss(y, mean[held], sample_weight=w)
    errors = np.abs((np.eye(3)[y] if family == "multinomial" else y) - mean[held]).reshape(len(y), -1)
    return np.average((errors ** (1 if measure == "mae" else 2)).sum(axis=1), weights=w)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_measure_equals_separate_fits_of_the_training_sets(family):
    X, target = planted(family)
    rng = np.random.default_rng(1)
    # One feature varies only in the first fold, and the others drift between folds.
    X[:, 0] *= FOLDS == 0
    X[:, 10:] += FOLDS[:, None]
    weights, offset = rng.uniform(0.5, 2, 300), rng.normal(0, 0.2, (300, 3) if family[0] == "m" else 300)
    given = target | {"weights": weights, "offset": offset}
    fits = [plain_fsa(X[fold != FOLDS], **on_rows(given, fold != FOLDS), k=SIZES) for fold in range(4)]
    shares = np.bincount(FOLDS, weights)
    for measure in MEASURES[family]:
        result = plain_cv_fsa(X, **given, k=SIZES, foldid=FOLDS, measure=measure)
        scores = np.array(
            [
                [
                    expected_score(measure, fit.sel(k=k), X, target, weights, offset, fold == FOLDS)
                    for k in SIZES
                ]
                for fold, fit in enumerate(fits)
            ]
        )
        mean = np.average(scores, axis=0, weights=shares)
        np.testing.assert_allclose(result.cv_mean, mean, rtol=1e-6)
        np.testing.assert_allclose(
            result.cv_sd, np.sqrt(np.average((scores - mean) ** 2, 0, shares) / 3), rtol=1e-4
        )
        assert result.k_min == SIZES[(-mean if measure in ("auc", "C") else mean).argmin()]


@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(1, 30))
def test_concordance_counts_pairs(seed, n, levels):
    rng = np.random.default_rng(seed)
    rows = (
        rng.integers(levels, size=n) * 1.0,
        rng.random(n) < 0.6,
        rng.integers(levels, size=n) * 1.0,
        rng.random(n),
    )
    np.testing.assert_allclose(concordance(*rows), pairwise_concordance(*rows), atol=1e-12)


def test_the_ridge_grid_and_the_two_choices_of_k():
    X, target = planted("gaussian", n=60, strength=0.7)
    options = {"k": [30, 20, 10, 5, 3, 2, 1], "nfolds": 5}
    fit = xdecomp.cv_fsa(X, **target, s=[0, 0.05, 50], **options)
    for s in fit.s.values:
        np.testing.assert_allclose(
            fit.cv_surface.sel(s=s), xdecomp.cv_fsa(X, **target, s=s, **options).cv_mean
        )
    best = fit.sel(k=fit.k_min)
    assert best.cv_mean == fit.cv_surface.min() == best.cv_surface.sel(s=fit.s_min)
    assert fit.k_1se == fit.k[fit.cv_mean <= best.cv_upper].min()
    np.testing.assert_allclose(fit.cv_upper - fit.cv_lower, 2 * fit.cv_sd)
    assert_same_fit(fit, xdecomp.fsa(X, **target, k=options["k"], s=fit.s_min))
    for choice, size in ((None, fit.k_min), ("min", fit.k_min), ("1se", fit.k_1se)):
        assert len(fit.decomp.selected(k=choice)) == size
        np.testing.assert_allclose(fit.decomp.predict(X, k=choice), fit.fitted.sel(k=size))


def test_kept_predictions_never_saw_their_own_targets():
    X, target = planted("gaussian")
    names = np.array(list("abcd"))[FOLDS]
    fit = plain_cv_fsa(X, **target, k=SIZES, foldid=names, keep=True)
    np.testing.assert_array_equal(fit.foldid, names)
    np.testing.assert_allclose(((fit.prevalidated - target["y"]) ** 2).mean("observation"), fit.cv_mean)
    spoilt = plain_cv_fsa(
        X, np.where(FOLDS == 0, 99 * X[:, 9], target["y"]), k=SIZES, foldid=names, keep=True
    )
    np.testing.assert_allclose(spoilt.prevalidated[:, FOLDS == 0], fit.prevalidated[:, FOLDS == 0])


def test_pure_noise_is_not_mistaken_for_signal():
    X, _ = planted("gaussian", n=100, p=1000)
    fit = xdecomp.cv_fsa(X, np.arange(100) % 2, "binomial", k=10, measure="class", nfolds=5)
    assert fit.cv_mean > 0.35
    assert (fit.decomp.predict(X, type="class") == np.arange(100) % 2).mean() > 0.85


@pytest.mark.parametrize("family", ["binomial", "cox"])
def test_folds_are_stratified_and_seeded(family):
    X, target = planted(family)
    target["event" if family == "cox" else "y"] = rare = np.arange(300) < 20
    first, again, other = (
        xdecomp.cv_fsa(X, **target, k=1, keep=True, random_state=seed).foldid for seed in (0, 0, 1)
    )
    assert np.bincount(first[rare]).tolist() == [0] + [2] * 10
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_groups_stay_together(family):
    X, target = planted(family)
    data = xr.Dataset({"X": (("visit", "gene"), X), "patient": ("visit", np.arange(300) // 10)})
    folds = data.decomp.cv_fsa(**target, k=3, groups="patient", nfolds=5, keep=True).foldid.values.reshape(
        30, 10
    )
    assert (folds == folds[:, :1]).all()
    assert len(np.unique(folds)) == 5


def test_leave_one_out_and_every_feature():
    X, target = planted("gaussian", n=30, p=8)
    design = np.column_stack([np.ones(30), X])
    hat = design @ np.linalg.pinv(design)
    press = np.mean(((target["y"] - hat @ target["y"]) / (1 - hat.diagonal())) ** 2)
    assert float(plain_cv_fsa(X, **target, k=8, nfolds=30).cv_mean) == pytest.approx(press)


def test_folds_do_not_copy_the_data():
    X, target = planted("gaussian", n=3000, p=4000)
    xdecomp.cv_fsa(X[:50, :9], target["y"][:50])
    assert peak_bytes(lambda: xdecomp.cv_fsa(X, **target, k=[6, 3], nfolds=4)) < 0.75 * X.nbytes


@pytest.mark.parametrize("shape", [(600, 30), (280, 260), (6000, 120)], ids=["tall", "square", "large"])
@pytest.mark.parametrize("family", ["gaussian", "mgaussian", "binomial"])
@pytest.mark.parametrize(
    "options", [{}, {"intercept": False}, {"standardize": False, "s": 0.1}, {"weights": True}]
)
def test_folds_equal_separate_fits(shape, family, options):
    (X, given), rng, folds = planted(family, *shape), np.random.default_rng(1), np.arange(shape[0]) % 3
    X = X * rng.uniform(0.5, 3, shape[1]) + 0.3 * folds[:, None]
    given |= options | ({"weights": rng.uniform(0.2, 2, len(X))} if "weights" in options else {})
    result = plain_cv_fsa(X, **given, k=[20, 3], foldid=folds, keep=True)
    np.testing.assert_allclose(result.prevalidated, held_out_predictors(X, given, folds), atol=1e-6)
    assert_same_fit(result, plain_fsa(X, **given, k=[20, 3]))


def held_out_predictors(X, given, folds):
    predictors = np.empty((2, *given["y"].shape))
    for held in folds == np.unique(folds)[:, None]:
        fit = plain_fsa(X[~held], **on_rows(given, ~held), k=[20, 3])
        predictors[:, held] = fit.decomp.predict(X[held]).transpose("k", ...)
    return predictors


@pytest.mark.parametrize("where", ["feature", "target"])
def test_an_outlier_in_one_fold_does_not_blur_that_folds_fit(where):
    (X, given), folds = planted("gaussian", 600, 30), np.arange(600) % 5
    (X[:, 1] if where == "feature" else given["y"])[0] = 1e7
    result = plain_cv_fsa(X, **given, k=[20, 3], foldid=folds, keep=True)
    expected = held_out_predictors(X, given, folds)
    np.testing.assert_allclose(result.prevalidated[:, 5::5], expected[:, 5::5], atol=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("storage", MAIN_STORAGES)
def test_each_fold_fills_gaps_from_its_own_rows(family, storage):
    X, given = planted(family)
    X += 3 * (FOLDS == 0)[:, None]
    X[np.random.default_rng(1).random(X.shape) < 0.1] = np.nan
    given["missing"] = "mean"
    result = plain_cv_fsa(stored(X, storage), **given, k=[20, 3], foldid=FOLDS, keep=True)
    np.testing.assert_allclose(result.prevalidated, held_out_predictors(X, given, FOLDS), atol=1e-6)


@pytest.mark.parametrize("storage", MAIN_STORAGES)
@pytest.mark.usefixtures("streamed")
def test_every_storage_gives_the_same_validation(storage):
    X, given = planted("mgaussian", 400, 60, density=0.3)
    expected, result = (xdecomp.cv_fsa(data, **given, nfolds=4) for data in (X, stored(X, storage)))
    np.testing.assert_allclose(result.cv_mean, expected.cv_mean, rtol=1e-9)


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("gaussian", {"measure": "auc"}, "measure must be one of 'mse'.*gaussian"),
        ("gaussian", {"nfolds": 1}, "nfolds must be"),
        ("gaussian", {"nfolds": 301}, "above the 300 observations"),
        ("gaussian", {"groups": FOLDS, "nfolds": 10}, "above the 4 groups"),
        ("gaussian", {"foldid": FOLDS, "groups": FOLDS}, "both given"),
        ("gaussian", {"foldid": FOLDS * 0}, "at least two folds"),
        ("gaussian", {"s": [0, -1]}, "s must be"),
        ("gaussian", {"lambda_": 1}, "unexpected keyword argument 'lambda_'"),
        ("binomial", {"y": np.arange(300) == 0}, r"every member of the class True \(1 in all\)"),
        ("cox", {"event": np.arange(300) == 0}, "every event"),
        ("binomial", {"y": FOLDS % 2, "foldid": FOLDS, "measure": "auc"}, "pairs to compare"),
    ],
)
def test_errors_name_the_cause(family, options, message):
    X, target = planted(family)
    with pytest.raises((ValueError, TypeError), match=message):
        xdecomp.cv_fsa(X, **{**target, "k": 2, **options})


def test_the_callback_sees_the_steps_of_the_final_fit_alone():
    (X, target), states = planted("gaussian"), []
    fit = xdecomp.cv_fsa(X, **target, k=SIZES, callback=states.append)
    assert [state.iteration for state in states if state.stage == "anneal"] == list(
        range(1, int(fit.n_iter) + 1)
    )
