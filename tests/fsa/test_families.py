"""The negative binomial and ordinal families against statsmodels, and every family's derivatives."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.miscmodels.ordinal_model import OrderedModel

import xdecomp
from tests.fsa.cases import ALL_FAMILIES, PLANTED, assert_same_fit, on_rows, planted, support
from tests.storage import round_trip
from xdecomp.api.fsa.arguments import FsaArguments
from xdecomp.api.fsa.problem import FsaProblem

GRADES = ["none", "mild", "moderate", "severe"]


def uneven(family):
    X, target = planted(family, n=400, p=7)
    return X * [1, 10, 0.1, 5, 1, 20, 2] + [0, 3, 1, -2, 5, 0, 1], target, np.cos(np.arange(400)) / 3


def test_the_negative_binomial_agrees_with_statsmodels(tmp_path):
    X, target, offset = uneven("negbin")
    model = sm.NegativeBinomial(target["y"], sm.add_constant(X), offset=offset)
    expected = model.fit(model.fit(disp=False, maxiter=500).params, method="newton", disp=False)
    fit = round_trip(xdecomp.fsa(X, **target, k=7, offset=offset), tmp_path, "nc")
    np.testing.assert_allclose([fit.intercept, *fit.coef, fit.dispersion], expected.params, atol=1e-6)
    np.testing.assert_allclose(
        fit.decomp.predict(X, type="response", offset=offset), expected.predict(), rtol=1e-5
    )
    null = sm.NegativeBinomial(target["y"], np.ones(400), offset=offset).fit(disp=False, gtol=1e-9)
    assert float(fit.null_deviance - fit.deviance) == pytest.approx(2 * (expected.llf - null.llf))
    assert fit.decomp.score(X, target["y"], offset=offset).deviance == pytest.approx(
        float(fit.deviance) / 400
    )


def test_counts_that_are_not_overdispersed_give_the_poisson_model():
    X, _ = planted("gaussian", p=7)
    y = np.random.default_rng(0).binomial(8, 1 / (1 + np.exp(-X[:, 1])))
    fit, expected = (xdecomp.fsa(X, y, family, k=7) for family in ("negbin", "poisson"))
    assert fit.dispersion < 1e-4
    assert_same_fit(fit, expected, 1e-4)


def test_proportional_odds_agree_with_statsmodels(tmp_path):
    X, target, offset = uneven("ordinal")
    model = OrderedModel(target["y"], X, offset=offset, distr="logit")
    expected = model.fit(model.fit(method="bfgs", disp=False).params, method="newton", disp=False)
    grades = pd.Categorical.from_codes(target["y"], GRADES, ordered=True)
    fit = round_trip(xdecomp.fsa(X, grades, "ordinal", k=7, offset=offset), tmp_path, "nc")
    np.testing.assert_allclose(fit.coef, expected.params[:7], atol=1e-5)
    np.testing.assert_allclose(
        fit.thresholds, model.transform_threshold_params(expected.params)[1:-1], atol=1e-4
    )
    assert float(fit.deviance) == pytest.approx(-2 * expected.llf)
    chances = fit.decomp.predict(X, type="response", offset=offset)
    assert chances.classes.values.tolist() == GRADES
    np.testing.assert_allclose(chances, expected.predict(), atol=1e-5)
    np.testing.assert_allclose(fit.fitted, chances)
    likeliest = np.array(GRADES)[expected.predict().argmax(axis=1)]
    np.testing.assert_array_equal(fit.decomp.predict(X, type="class", offset=offset), likeliest)


def test_two_ordered_classes_are_the_logistic_model():
    X, target = planted("binomial", p=7)
    fit, expected = (xdecomp.fsa(X, target["y"], family, k=7) for family in ("ordinal", "binomial"))
    np.testing.assert_allclose(
        [*fit.coef, -fit.thresholds[0]], [*expected.coef, expected.intercept], atol=1e-6
    )
    np.testing.assert_array_equal(*(own.decomp.predict(X, type="class") for own in (fit, expected)))


@pytest.mark.parametrize("family", ["negbin", "ordinal"])
def test_held_out_rows_are_scored_with_the_training_rows_own_parameters(family):
    (X, target), folds = planted(family, p=300), np.arange(300) % 3
    fit = xdecomp.cv_fsa(X, **target, k=[6, 3], s=0, foldid=folds)
    scores = [
        xdecomp.fsa(X[~held], **on_rows(target, ~held), k=[6, 3], s=0)
        .decomp.score(X[held], target["y"][held])
        .deviance
        for held in folds == np.arange(3)[:, None]
    ]
    np.testing.assert_allclose(fit.cv_mean, np.mean(scores, axis=0), rtol=1e-6)
    assert support(xdecomp.fsa(X, **target, k=3)) == PLANTED


@pytest.mark.parametrize("name", ALL_FAMILIES)
def test_derivatives_agree_with_differences(name):
    X, target = planted(name, n=60, p=8)
    family = FsaProblem(
        FsaArguments.of("fsa", target | {"data": X, "weights": np.linspace(1, 2, 60)})
    ).task.family
    eta, change = np.random.default_rng(0).normal(0, 0.5, (2, *family.responses, 60))
    up, down = (family.terms(eta + step * change) for step in (1e-5, -1e-5))
    assert np.vdot(family.slope(eta), change) == pytest.approx((up[0] - down[0]) / 2e-5, rel=1e-5)
    # The dispersion is nearly orthogonal to the mean, so Newton's method holds it still.
    held = family.held_at(eta) if name == "negbin" else family
    expected = (held.slope(eta + 1e-5 * change) - held.slope(eta - 1e-5 * change)) / 2e-5
    np.testing.assert_allclose(family.hessian_product(eta)(change), expected, atol=1e-7)
