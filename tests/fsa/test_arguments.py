"""Each argument does what it says. The steps are checked against a textbook loop."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import xdecomp
from tests.fsa.cases import FAMILIES, LOSSES, PLANTED, assert_same_fit, plain_fsa, planted, support, traced


def textbook_trace(X, y, sizes, eta, mom=0.9, nesterov=False, s=0.0, standardize=True, logistic=False):
    scale = X.std(axis=0) if standardize else np.ones(X.shape[1])
    Z, alive = (X - X.mean(axis=0)) / scale, np.ones(X.shape[1], bool)
    Z, trace = np.column_stack([np.ones(len(X)), Z]), []
    beta, velocity = np.zeros((2, Z.shape[1]))
    beta[0] = np.log(y.mean() / (1 - y.mean())) if logistic else y.mean()
    for size in sizes:
        point = beta + mom * velocity * nesterov
        mean = 1 / (1 + np.exp(-Z @ point)) if logistic else Z @ point
        velocity = mom * velocity - eta * (Z.T @ (mean - y) / len(y) + 2 * s * np.r_[0, point[1:]])
        beta = beta + velocity
        alive[np.argsort(-np.abs(beta[1:] * alive))[size:]] = False
        beta[1:] *= alive
        velocity[1:] *= alive
        trace.append(np.where(alive, beta[1:] / scale, np.nan))
    return np.array(trace)


@pytest.mark.parametrize(
    ("family", "options"),
    [("gaussian", {"standardize": False})]
    + [
        (family, o)
        for family in ("gaussian", "binomial")
        for o in ({}, {"mom": 0.3}, {"nesterov": True}, {"s": 0.1})
    ],
)
def test_the_steps_are_the_textbook_ones(family, options):
    X, target = planted(family, p=200)
    X *= np.linspace(0.5, 2, 200)
    fit = traced(X, target, eta=0.05, niter=60, nwarm=4, balance=False, exchange=False, **options)
    sizes = [200] * 4 + xdecomp.fsa_schedule(200, 3, 60).values.tolist()
    expected = textbook_trace(X, target["y"], sizes, 0.05, logistic=family == "binomial", **options)
    np.testing.assert_allclose(fit.coef_trace, expected, atol=1e-10)
    assert fit.size_trace.values.tolist() == sizes
    assert fit.iteration.values.tolist() == list(range(-3, 61))


@pytest.mark.parametrize(
    "options",
    [
        {"mu": 5},
        {"schedule": "linear"},
        {"schedule": "exponential"},
        {"schedule": "exponential", "perc_exp": 0.95},
    ],
)
def test_the_fit_follows_its_schedule(options):
    fit = traced(*planted("gaussian"), niter=80, nwarm=0, **options)
    np.testing.assert_array_equal(fit.size_trace, xdecomp.fsa_schedule(40, 3, 80, **options))
    assert (fit.size_trace != xdecomp.fsa_schedule(40, 3, 80)).any()
    assert support(fit) == PLANTED


def test_schedules_follow_their_formulas():
    assert xdecomp.fsa_schedule(1000, 10).sel(iteration=[1, 10, 250]).values.tolist() == [458, 83, 10]
    assert xdecomp.fsa_schedule(110, 10, 10, schedule="linear").values.tolist() == [90, 70, 50, 30] + [10] * 6
    assert xdecomp.fsa_schedule(110, 10, 4, schedule="exponential").values.tolist() == [90, 74, 61, 10]


@given(
    st.integers(0, 10**7),
    st.integers(1, 99),
    st.integers(1, 99),
    st.floats(0, 1e4),
    st.sampled_from(["inverse", "linear", "exponential"]),
)
def test_every_schedule_falls_to_k(surplus, k, niter, mu, schedule):
    sizes = xdecomp.fsa_schedule(k + surplus, k, niter, mu, schedule).values
    assert (np.diff(sizes, prepend=k + surplus) <= 0).all()
    assert sizes[-1] == k


def test_losses_follow_their_formulas():
    u = np.array([-1000, -2, 0, 0.95, 1, 3])
    np.testing.assert_allclose(xdecomp.fsa_losses(u, "logistic"), np.logaddexp(0, -u))
    np.testing.assert_allclose(xdecomp.fsa_losses(u, "lorenz"), np.log([1 + 1001**2, 10, 2, 1.0025, 1, 1]))
    np.testing.assert_allclose(xdecomp.fsa_losses(u, "hinge"), [1001, 3, 1, 0.05, 0, 0])
    np.testing.assert_allclose(xdecomp.fsa_losses(u, "svm"), [1001, 3, 1, 0.05625, 0.025, 0])
    assert xdecomp.fsa_losses(1, "svm", h=0.4) == pytest.approx(0.1)
    assert xdecomp.fsa_losses(xr.DataArray(u, {"margin": u}), "hinge").sel(margin=-2) == 3


@pytest.mark.parametrize(("family", "curvature"), [("gaussian", 1), ("binomial", 0.25)])
def test_the_default_step_is_one_over_l(family, curvature):
    X, target = planted(family)
    X += 2 * X[:, [1]]
    fit = traced(X, target, balance=False, exchange=False)
    assert float(fit.eta_trace[0]) == pytest.approx(
        1 / (curvature * np.linalg.eigvalsh(np.corrcoef(X.T))[-1]), rel=0.02
    )


def test_adapt_lengthens_the_step_as_the_design_shrinks():
    X, target = planted("gaussian", n=60, p=400)
    adapted, fixed = (traced(X, target, adapt=adapt).eta_trace.values for adapt in (True, False))
    assert np.ptp(fixed) == 0
    assert adapted[0] == fixed[0]
    assert adapted[-1] > 3 * adapted[0]


def test_cap_holds_eta_under_the_stable_limit():
    X, target = planted("gaussian", n=60, p=400)
    natural = float(traced(X, target).eta_trace[0])
    assert float(traced(X, target, eta=2.2 * natural).eta_trace[0]) == pytest.approx(1.9 * natural)
    assert float(traced(X, target, eta=2.2 * natural, cap=False).eta_trace[0]) == 2.2 * natural


@pytest.mark.filterwarnings("ignore:eta=")
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("eta", "cap"), [(1e6, True), (50, False), (1e300, False), (1e-300, True)])
def test_an_absurd_eta_still_gives_the_right_model(family, eta, cap):
    X, target = planted(family)
    assert_same_fit(xdecomp.fsa(X, **target, k=3, eta=eta, cap=cap), xdecomp.fsa(X, **target, k=3), 1e-6)


def test_backing_off_from_a_users_eta_is_reported():
    with pytest.warns(UserWarning, match="eta=100 diverged"):
        fit = traced(*planted("gaussian"), eta=100, cap=False, exchange=False)
    assert fit.eta_trace[-1] < 1
    assert support(fit) == PLANTED


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("options", [{}, {"minibatch": 32}, {"nesterov": True}, {"mom": 0}])
def test_annealing_alone_finds_the_planted_features(family, options):
    X, target = planted(family, n=400, p=150)
    assert support(xdecomp.fsa(X, **target, k=3, exchange=False, **options)) == PLANTED


@pytest.mark.parametrize("loss", LOSSES)
def test_each_binomial_loss_is_the_one_minimised(loss):
    X, target = planted("binomial")
    fit = plain_fsa(X, **target, k=3, loss=loss)
    margins = (2 * target["y"] - 1) * fit.decomp.predict(X).values
    assert support(fit) == PLANTED
    assert float(fit.deviance) == pytest.approx(2 * xdecomp.fsa_losses(margins, loss).sum())


def test_a_minibatch_step_uses_that_many_rows():
    # Each feature is one row's indicator, so the first step moves the drawn rows' coefficients alone.
    X, target = np.eye(50), {"y": np.arange(1.0, 51), "intercept": False}
    drawn = [
        np.flatnonzero(traced(X, target, minibatch=7, random_state=seed).coef_trace[0]) for seed in (0, 0, 1)
    ]
    assert len(drawn[0]) == 7
    assert drawn[0].tolist() == drawn[1].tolist() != drawn[2].tolist()
    xr.testing.assert_identical(traced(X, target, minibatch=50), traced(X, target))


def test_balance_changes_the_selection_but_not_the_calibration():
    # Feature 0 marks the rare class. Feature 1 tells the two common ones apart.
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [490, 490, 20])
    X = rng.standard_normal((1000, 10))
    X[:, 0] += 4 * (y == 2)
    X[:, 1] += 1.5 * (y == 1) + 0.75 * (y == 2)
    balanced, plain = (xdecomp.fsa(X, y, "multinomial", k=1, balance=balance) for balance in (True, False))
    assert (support(balanced), support(plain)) == ([0], [1])
    np.testing.assert_allclose(balanced.fitted.mean("observation"), [0.49, 0.49, 0.02], atol=1e-7)


def test_balance_gives_two_classes_equal_weight_in_the_steps():
    X, target = planted("binomial")
    y, options = target["y"], {"eta": 0.1, "exchange": False, "standardize": False}
    weights, first = (
        np.where(y, 0.5 / y.sum(), 0.5 / (1 - y).sum()),
        traced(X, target, **options).coef_trace[0],
    )
    np.testing.assert_allclose(first, 0.1 * (weights * (y - 0.5)) @ X)


@pytest.mark.parametrize("family", FAMILIES)
def test_include_and_exclude(family):
    X, target = planted(family)
    path = xdecomp.fsa(X, **target, k=[10, 4, 2], include=[30, 31], exclude=4)
    assert [support(path.sel(k=k)) for k in (4, 2)] == [[1, 6, 30, 31], [30, 31]]
    assert not path.support[:, 4].any()


def test_include_takes_grid_points_and_masks():
    X, target = planted("gaussian")
    grid = xr.DataArray(
        X.reshape(-1, 5, 8), {"lat": np.arange(5) * 10.0, "lon": np.arange(8)}, ("time", "lat", "lon")
    )
    fit = grid.decomp.fsa(target["y"], k=3, include=(40.0, 7), exclude=(grid.lat == 0)[::-1])
    assert (40.0, 7) in fit.decomp.selected().index
    assert not fit.support.sel(lat=0).any()


def test_weights_and_offsets_steer_the_selection():
    X, _ = planted("gaussian")
    first = np.arange(len(X)) < 150
    y = np.where(first, X[:, 2], X[:, 3])
    assert support(xdecomp.fsa(X, y, k=1, weights=np.where(first, 1, 0.01))) == [2]
    assert support(xdecomp.fsa(X, y, k=1, weights=np.where(first, 0.01, 1))) == [3]
    assert support(xdecomp.fsa(X, 3 * X[:, 2] + X[:, 3], k=1, offset=3 * X[:, 2])) == [3]


def test_without_standardising_the_ranking_is_in_the_datas_units():
    X, target = planted("gaussian")
    X[:, 1] /= 1000
    assert support(xdecomp.fsa(X, **target, k=1, exchange=False)) == [1]
    assert support(xdecomp.fsa(X, **target, k=1, exchange=False, standardize=False)) == [4]


def test_the_default_path():
    X, target = planted("gaussian", p=150)
    assert xdecomp.fsa(X, **target).k.values.tolist() == [100, 60, 36, 22, 13, 8, 5, 3, 2, 1]
    assert xdecomp.fsa(X[:32], target["y"][:32], nk=3).k.values.tolist() == [16, 4, 1]
    assert xdecomp.fsa(X[:, :9], **target, nk=2, include=[0, 2]).k.values.tolist() == [9, 2]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_trace_changes_nothing_and_a_path_starts_as_a_single_fit(family):
    X, target = planted(family)
    path = xdecomp.fsa(X, **target, k=[9, 2])
    xr.testing.assert_identical(traced(X, target, k=[9, 2]).drop_dims("iteration"), path)
    assert_same_fit(path.sel(k=9), xdecomp.fsa(X, **target, k=9))


def test_the_callback_sees_each_step_and_can_cancel():
    (X, target), states = planted("gaussian"), []
    X[:, 0] = 1
    fit = traced(X, target, callback=states.append)
    steps = [state.values for state in states if state.stage == "anneal"]
    assert len(steps) == fit.n_iter
    np.testing.assert_array_equal(steps[20]["coef"], fit.coef_trace[20, steps[20]["features"]])
    with pytest.raises(xdecomp.Cancelled):
        xdecomp.fsa(X, **target, k=3, callback=lambda state: state.iteration == 5)


def test_a_fit_that_drops_nothing_still_has_a_trace():
    fit = traced(*planted("gaussian", p=7), k=7)
    np.testing.assert_allclose(fit.coef_trace[-1], fit.coef, atol=1e-8)


@pytest.mark.parametrize(
    "include", [9, [9], {9}, np.array([9]), xr.DataArray([9]), [j == 9 for j in range(40)], slice(9, 9)]
)
def test_the_ways_to_name_a_feature(include):
    X, target = planted("gaussian")
    assert support(xdecomp.fsa(X, **target, k=2, include=include, exclude=[])) == [1, 9]
