"""What held-out rows choose, on real data and at the edges of the rules that remain."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.model_selection import KFold, RepeatedKFold, train_test_split

import xdecomp
from tests.data import data_path
from tests.fsa.cases import PLANTED, on_rows, planted, support


def test_a_regional_mean_with_a_trend_keeps_its_model():
    field = xr.open_dataset(data_path("A1B_north_america.nc")).air_temperature[:200]
    fit = xdecomp.cv_fsa(field, field.mean(["latitude", "longitude"]), k=[20, 5, 0])
    assert fit.k_min == 20
    assert fit.k_1se > 0
    assert fit.cv_mean.min() < 0.1 * fit.cv_null


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
def test_a_held_out_studys_own_level_is_no_part_of_the_score(family):
    X, _ = planted("gaussian", n=400)
    study, rng = np.arange(400) // 100, np.random.default_rng(1)
    signal = 2 * X[:, 1] - X[:, 4] + np.array([0, 3, -1, 1])[study] * (20 if family == "gaussian" else 1)
    target = {
        "gaussian": {"y": signal + rng.standard_normal(400)},
        "binomial": {"y": signal + rng.logistic(size=400) > 0},
        "cox": {"y": rng.exponential(np.exp(-signal)), "event": np.ones(400)},
    }[family]
    table = pd.DataFrame(X).add_prefix("x").assign(study=np.array(list("abcd"))[study])
    fit = xdecomp.cv_fsa(table, family=family, **target, adjust="study", groups="study", k=[6, 2, 1, 0])
    assert sorted(fit.decomp.selected(k="1se").index) == ["x1", "x4"]
    assert family != "gaussian" or fit.cv_mean.sel(k=2) == pytest.approx(1, abs=0.2)


def test_folds_that_make_no_mistake_do_not_reward_any_confidence():
    data, scores = np.load(data_path("allaml.npz")), []
    for seed in range(6):
        X, new, y, truth = train_test_split(
            data["X"], data["y"], test_size=0.3, random_state=seed, stratify=data["y"]
        )
        fit = xdecomp.cv_fsa(X, y, "binomial", k=[100, 20, 5])
        score = fit.decomp.score(new, truth)
        scores.append([fit.cv_mean.sel(k=fit.k_min), score.deviance, score.null_deviance])
    claimed, deviance, null = np.mean(scores, axis=0)
    assert deviance < 0.5 * null
    assert claimed > 0.5 * deviance


def test_ridges_follow_the_spectrum_of_spectra():
    data = np.load(data_path("nir.npz"))
    X, new, y, truth = train_test_split(data["corn_X"], data["corn_y"], train_size=56, random_state=0)
    fit = xdecomp.cv_fsa(X, y, k=[40, 20, 10, 0])
    assert fit.candidate_s.min() == 0
    assert fit.s_min < 1e-4
    assert fit.decomp.score(new, truth).mse < 0.2 * fit.decomp.score(new, truth).null_mse


def test_a_feature_in_a_small_unit_is_not_shrunk():
    X, target = planted("binomial")
    X[:, 1] /= 100
    fit, plain = (xdecomp.fsa(X, **target, k=3, standardize=False, s=s) for s in (None, 0))
    assert support(fit) == PLANTED
    np.testing.assert_allclose(fit.coef, plain.coef, rtol=0.2)


def test_weights_that_balance_rare_classes_get_a_ridge():
    data = np.load(data_path("citeseq.npz"))
    X, new, y, truth = train_test_split(
        data["X"], data["y"], test_size=0.3, random_state=0, stratify=data["y"]
    )

    def balancing(labels):
        return 1 / pd.Series(labels).map(pd.Series(labels).value_counts()).to_numpy()

    fit = xdecomp.fsa(X, y, "multinomial", k=30, weights=balancing(y))
    assert fit.s > 0
    assert fit.decomp.score(new, truth, weights=balancing(truth)).deviance < 1.3


def test_the_path_grows_while_its_largest_size_is_the_best():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((800, 500))
    fit = xdecomp.cv_fsa(X, X[:, :150].sum(axis=1) + rng.standard_normal(800), nfolds=4)
    assert 150 <= fit.k_min < fit.k.max()
    assert fit.support.sel(k=fit.k_min)[:150].all()


def test_sizes_of_your_own_still_say_when_none_beats_the_null():
    noise, signal = (
        xdecomp.cv_fsa(X, **target, k=[20, 5])
        for X, target in (planted("gaussian", strength=s) for s in (0, 1))
    )
    assert (bool(noise.beats_null), bool(signal.beats_null)) == (False, True)
    assert "no feature" in str(noise.decomp.summary().notes)


def test_a_generator_of_splits_and_repeated_folds():
    X, target = planted("gaussian")
    once, generated, repeated = (
        xdecomp.cv_fsa(X, **target, k=[6, 3], cv=cv)
        for cv in (KFold(5), KFold(5).split(X), RepeatedKFold(n_splits=5, n_repeats=4, random_state=0))
    )
    xr.testing.assert_equal(once.cv_mean, generated.cv_mean)
    np.testing.assert_allclose(repeated.cv_mean, once.cv_mean, rtol=0.05)
    # The same rows, dealt again, are no new evidence.
    assert 0.4 < (repeated.cv_sd / once.cv_sd).mean() < 2.5


@pytest.mark.parametrize(
    ("family", "below", "above"),
    [
        ("binomial", {"p": 256}, {"p": 257}),
        ("binomial", {"p": 330, "k": 128}, {"p": 330, "k": 129}),
        ("cox", {"n": 2040}, {"n": 2041}),
        ("gaussian", {"n": 100, "p": 20, "k": 20}, {"n": 99, "p": 20, "k": 20}),
        ("binomial", {"n": 2000, "k": 3}, {"n": 2200, "k": 3}),
    ],
    ids=["pool", "pool of twice k", "held pool", "ordinary model", "ridge test"],
)
def test_no_threshold_is_a_step(family, below, above):
    X, target = planted(family, n=6000, p=330, strength=0.6)

    def scores(n=300, p=300, k=10):
        fit = xdecomp.cv_fsa(X[:n, :p], **on_rows(target, slice(n)), k=k, nfolds=5)
        new = on_rows(target, slice(3000, None))
        return (
            fit.decomp.score(X[3000:, :p], new["y"], event=new.get("event")).deviance,
            fit.cv_mean,
            fit.cv_sd,
        )

    (true, claimed, error), (other_true, other_claimed, _) = scores(**below), scores(**above)
    assert abs(true - other_true) < 1.5 * error
    assert abs(claimed - other_claimed) < 2 * error


def test_two_folds_can_show_skill():
    def chosen(strength, seed):
        X, target = planted("binomial", n=200, p=10, strength=strength, seed=seed)
        return int(xdecomp.cv_fsa(X, **target, k=[3, 0], cv=2).k_1se)

    assert all(chosen(3, seed) for seed in range(10))
    assert sum(chosen(0, seed) > 0 for seed in range(20)) <= 2
