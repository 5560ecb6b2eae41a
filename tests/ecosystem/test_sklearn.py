import numpy as np
import pandas as pd
import pint
import polars as pl
import pytest
import scipy.sparse as sp
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks, get_tags

import xdecomp
from tests.methods import problem
from xdecomp.sklearn import (
    CURSelector,
    FSAClassifier,
    FSARegressor,
    FSASelector,
    GPowerPCA,
    StabilitySelector,
    SupSVD,
)

VALUES, TARGET = problem(200, 12, density=0.8)
TABLE = pd.DataFrame(VALUES, columns=list("abcdefghijkl"))
CLASSES = np.array(["low", "middle", "high"])[np.digitize(TARGET, np.quantile(TARGET, [0.3, 0.7]))]
# The checks fit hundreds of times, and the selector chooses k by the same code as the models.
ESTIMATORS = [CURSelector(), GPowerPCA(), SupSVD(), FSARegressor(), FSAClassifier(), FSASelector(1)]


def expected_failures(estimator):
    reason = "Only the weights' proportions matter, so they hold less evidence than repeated rows do."
    kinds = ("dense", "sparse") if isinstance(estimator, FSARegressor | FSAClassifier | FSASelector) else ()
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in kinds}


@estimator_checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_feature_names(estimator):
    name = type(estimator).__name__
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)
    if hasattr(estimator, "transform"):
        estimator_checks.check_transformer_get_feature_names_out_pandas(name, estimator)
        estimator_checks.check_set_output_transform_pandas(name, estimator)
    fitted = clone(estimator).fit(TABLE, CLASSES if name == "FSAClassifier" else TARGET)
    assert set(fitted.result_.decomp.selected().index) <= set(TABLE)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_matrix, lambda values: TABLE])
def test_they_agree_with_the_functions(convert):
    X = convert(VALUES)
    order = xdecomp.cur(VALUES, 3, correlation=TARGET).column_order
    assert_array_equal(CURSelector(3, correlation_type="partial").fit(X, TARGET).get_support(), order > 0)
    fit, sparse_pca = (
        xdecomp.gpower(VALUES, 2, n_nonzero=4, standardize=True),
        GPowerPCA(n_nonzero=4, standardize=True),
    )
    assert_allclose(sparse_pca.fit_transform(X), fit.scores, atol=1e-8)
    assert_allclose(sparse_pca.inverse_transform(fit.scores), fit.decomp.reconstruct(VALUES), atol=1e-8)
    assert_allclose(
        SupSVD(2).fit_transform(X, CLASSES),
        xdecomp.supsvd(VALUES, CLASSES, 2).decomp.transform(VALUES),
        atol=1e-6,
    )
    counts = np.round(np.exp(TARGET / 20))
    for family, y in (("gaussian", TARGET), ("poisson", counts)):
        assert_allclose(
            FSARegressor(3, family=family).fit(X, y).predict(X), xdecomp.fsa(VALUES, y, family, k=3).fitted
        )
    classifier, fit = (
        FSAClassifier(2, s=0.01).fit(X, CLASSES),
        xdecomp.fsa(VALUES, CLASSES, "multinomial", k=2, s=0.01),
    )
    assert_allclose(classifier.predict_proba(X), fit.fitted, atol=1e-6)
    assert_array_equal(classifier.predict(X), fit.decomp.predict(VALUES, type="class"))


@pytest.mark.parametrize(
    "X", [VALUES, TABLE, TABLE.set_axis(range(200, 0, -1))], ids=["array", "table", "relabelled"]
)
def test_covariates_keep_their_names_and_categories_and_match_by_position(X):
    covariates = pd.DataFrame({"a": TARGET, "site": pd.Categorical(np.arange(200) % 3)})
    expected = xdecomp.supsvd(VALUES, covariates, 2)
    fitted = SupSVD(2).fit(X, covariates.set_axis(np.arange(200)[::-1]))
    assert fitted.result_["covariate"].values.tolist() == ["a", "site=1", "site=2"]
    assert_allclose(fitted.components_, expected["loadings"], atol=1e-8)
    assert SupSVD().fit(X, covariates["site"]).coef_.shape == (2, 1)


def test_grid_search_finds_the_planted_size():
    search = GridSearchCV(FSARegressor(), {"k": [1, 2, 3]}, cv=3).fit(TABLE, TARGET)
    assert list(TABLE.columns[search.best_estimator_.support_]) == ["b", "d", "e"]


@pytest.mark.parametrize("step", [CURSelector(method="greedy"), GPowerPCA(), SupSVD()], ids=repr)
def test_pipelines(step):
    parameter = f"{type(step).__name__.lower()}__k"
    search = GridSearchCV(make_pipeline(step, Ridge()), {parameter: [1, 8]}, cv=3, error_score="raise")
    assert search.fit(sp.csr_array(VALUES), TARGET).best_params_ == {parameter: 8}


def test_margin_losses_offer_no_probabilities():
    assert not hasattr(FSAClassifier(loss="lorenz"), "predict_proba")
    assert FSAClassifier(2, loss="lorenz").fit(VALUES, TARGET > 0).score(VALUES, TARGET > 0) > 0.9


def target_for(estimator):
    return (TARGET > 0).astype(int) if isinstance(estimator, FSAClassifier) else TARGET


def answer(estimator, X):
    found = estimator.transform(X) if hasattr(estimator, "transform") else estimator.predict(X)
    return found.toarray() if sp.issparse(found) else np.asarray(found)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_masks_are_gaps_and_quantities_are_converted(estimator):
    y, masked, units = target_for(estimator), np.ma.masked_greater(VALUES, 5), pint.UnitRegistry()
    fitted = clone(estimator).fit(VALUES * units.m, y)
    assert_allclose(answer(fitted, 100 * VALUES * units.cm), answer(clone(estimator).fit(VALUES, y), VALUES))
    for call in (lambda: clone(estimator).fit(masked, y), lambda: answer(fitted, masked)):
        with pytest.raises(ValueError, match="NaN"):
            call()
    assert_allclose(answer(clone(estimator).fit(VALUES, y, sample_weight=3), VALUES), answer(fitted, VALUES))
    with pytest.raises(ValueError, match="sample_weight has 1 masked"):
        clone(estimator).fit(VALUES, y, sample_weight=np.ma.masked_equal(np.arange(200.0), 7))
    if get_tags(estimator).target_tags.required:
        with pytest.raises(ValueError, match="y has 1 masked"):
            clone(estimator).fit(VALUES, np.ma.array(y, mask=np.arange(200) == 7))


@pytest.mark.filterwarnings("error:pandas.DataFrame with sparse columns")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_mixed_sparse_and_polars_tables(estimator):
    y = target_for(estimator)
    expected = answer(clone(estimator).fit(TABLE, y), TABLE)
    for X in (TABLE.astype(dict.fromkeys("bcdefghijkl", pd.SparseDtype(float, 0))), pl.from_pandas(TABLE)):
        fitted = clone(estimator).fit(X, y)
        assert_allclose(answer(fitted, X), expected, atol=1e-5)
        assert list(fitted.feature_names_in_) == list(TABLE)


def test_the_stability_selector_keeps_masks_and_categories():
    batch = pd.Series(pd.Categorical(np.arange(200) % 3), name="batch")
    values = VALUES / VALUES.std(axis=0) + 4 * np.outer(batch == 1, np.arange(12) > 9)
    arguments = {"k": 1, "n_nonzero": 2}
    selector = StabilitySelector("supsvd", arguments, n_resamples=10).fit(values, batch)
    expected = xdecomp.stability(values, "supsvd", y=batch, n_resamples=10, **arguments)
    xr.testing.assert_allclose(selector.result_, expected)
    with pytest.raises(ValueError, match="NaN"):
        selector.transform(np.ma.masked_greater(values, 3))
