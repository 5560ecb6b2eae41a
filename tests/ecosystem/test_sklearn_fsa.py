"""FSA's estimators on tables as they come, with k left open, and with nothing to find."""

import numpy as np
import pandas as pd
import pint
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import xdecomp
from tests.fsa.cases import PLANTED, planted
from xdecomp.sklearn import (
    CURSelector,
    FSAClassifier,
    FSARegressor,
    FSASelector,
    FSASurvival,
    GPowerPCA,
    StabilitySelector,
    SupSVD,
)


def shops(seed=0):
    """The middle level of `size` sells most, which no straight line through 1, 2, 3 can show."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(200, 3)), rng.permutation(200), ["rent", "noise", "age"])
    table.insert(1, "size", pd.Categorical(rng.integers(1, 4, 200)))
    table.insert(0, "town", rng.choice(["x", "y", "z"], 200))
    return table, (table.rent + 6 * (table["size"] == 2) + rng.normal(0, 0.2, 200)).to_numpy()


def test_select_from_model_keeps_the_k_features():
    X, y = load_breast_cancer(return_X_y=True)
    selector = SelectFromModel(FSAClassifier(k=6)).fit(X, y)
    assert_array_equal(selector.get_support(), selector.estimator_.support_)
    assert selector.transform(X).shape == (569, 6)
    table = selector.estimator_.result_.decomp.selected()
    assert_allclose(selector.estimator_.feature_importances_[table.index], table.importance)


def test_a_category_is_no_number():
    (table, y), (new, truth) = shops(), shops(1)
    model = FSARegressor().fit(table, y)
    assert np.std(model.predict(new) - truth) < 0.25
    assert_allclose(model.feature_importances_[1:3], [1, np.std(6 * (table["size"] == 2))], rtol=0.1)
    assert SelectFromModel(FSARegressor(2)).fit(table, y).get_feature_names_out().tolist() == ["rent", "size"]
    polars = pl.from_pandas(table.astype({"size": str}))
    assert_allclose(FSARegressor().fit(polars, y).predict(polars), model.predict(table))
    with pytest.raises(TypeError, match="categorical columns 'size'"):
        CURSelector().fit(table.drop(columns="town"))


def test_a_selector_passes_categories_on():
    (table, y), (new, truth) = shops(), shops(1)
    for selector in (FSASelector(2), StabilitySelector(arguments={"k": 2}, n_resamples=5)):
        pipeline = make_pipeline(selector, FSARegressor(2)).fit(table, y)
        pd.testing.assert_frame_equal(pipeline[0].transform(new), new[["rent", "size"]])
        assert np.std(pipeline.predict(new) - truth) < 0.25


@pytest.mark.parametrize("by_name", [True, False])
def test_arguments_speak_of_the_columns_of_x(by_name):
    table, y = shops()
    names = {"adjust": ["town"], "include": ["age"], "exclude": ["rent"]}
    options = names if by_name else {name: table.columns.isin(own) for name, own in names.items()}
    model = FSARegressor(2, **options, sign=[0, 0, 0, 0, 1]).fit(table, y)
    assert table.columns[model.support_].tolist() == ["town", "size", "age"]
    expected = xdecomp.fsa(table.assign(y=y), "y", k=2, **names, sign={"age": 1})
    assert_allclose(model.predict(table), expected.fitted)


@pytest.mark.parametrize("missing", ["mean", "drop"])
def test_gaps_are_treated_as_by_the_function(missing):
    X, target = planted("binomial")
    X[::7, 1] = np.nan
    expected = xdecomp.fsa(X, **target, k=3, missing=missing).decomp.predict(X, type="response")
    assert_allclose(FSAClassifier(3, missing=missing).fit(X, target["y"]).predict_proba(X)[:, 1], expected)


def test_k_is_chosen_by_cross_validation():
    X, target = planted("gaussian")
    model = FSARegressor().fit(X, target["y"])
    assert model.k_ == model.support_.sum() == xdecomp.cv_fsa(X, **target).k_min
    assert model.support_[PLANTED].all()


def test_an_empty_selection_gives_the_null_model():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.normal(size=(80, 30))).add_prefix("x"), rng.normal(size=80)
    assert_allclose(FSARegressor().fit(X, y).predict(X), y.mean())
    for selector, model in ((FSASelector(), Ridge()), (StabilitySelector(n_resamples=10), FSARegressor(2))):
        pipeline = make_pipeline(selector, model).set_output(transform="pandas")
        with pytest.warns(UserWarning, match="selected no feature"):
            assert_allclose(pipeline.fit(X, y).predict(X), y.mean())
        assert not selector.get_support().any()


def test_survival_in_each_form_of_y():
    X, target = planted("cox")
    time, event = target["y"], target["event"]
    expected, packed = xdecomp.fsa(X, **target, k=3), np.rec.fromarrays([event, time], names="dead,days")
    for y in (packed, np.column_stack([time, event]), pd.DataFrame({"dead": event * 1, "days": time})):
        assert_allclose(FSASurvival(3).fit(X, y).coef_, expected.coef)
    model = FSASurvival(3).fit(X, time, event=event)
    assert_allclose(
        model.predict_survival(X, [5, 9]), expected.decomp.predict(X, type="survival", times=[5, 9])
    )
    assert model.score(X, packed) == pytest.approx(expected.decomp.score(X, time, event=event)["C"])
    pipeline = make_pipeline(FSASelector(3), FSASurvival(3))
    assert cross_val_score(pipeline, X, packed, cv=2).mean() > 0.75
    with pytest.raises(ValueError, match="the times, and the status"):
        FSASurvival(3).fit(X, time)


def test_ordered_classes_and_overdispersed_counts():
    X, target = planted("gaussian")
    grades = pd.cut(target["y"], [-np.inf, 2, 4, np.inf], labels=["low", "middle", "high"])
    model, fit = FSAClassifier(3, family="ordinal").fit(X, grades), xdecomp.fsa(X, grades, "ordinal", k=3)
    assert model.classes_.tolist() == ["high", "low", "middle"]
    assert_allclose(model.predict_proba(X), fit.fitted.sel(classes=model.classes_))
    assert_array_equal(model.classes_[model.decision_function(X).argmax(axis=1)], model.predict(X))
    counts = np.round(np.exp(target["y"] / 2))
    assert_allclose(
        FSARegressor(3, family="negbin").fit(X, counts).predict(X),
        xdecomp.fsa(X, counts, "negbin", k=3).fitted,
    )


def test_time_and_holdout_reach_the_function():
    X, target = planted("gaussian")
    model = FSARegressor(3, holdout=0.25).fit(X, target["y"], time=-np.arange(300))
    assert model.result_.holdout[:75].all()
    assert sorted(model.result_.decomp.estimates().index) == PLANTED


def test_a_target_in_other_units_scores_the_same():
    (X, target), units = planted("gaussian"), pint.UnitRegistry()
    model = FSARegressor(3).fit(X, target["y"] * units.m)
    assert model.score(X, 100 * target["y"] * units.cm) == pytest.approx(model.score(X, target["y"]))


def monthly():
    """Thirty years of a seasonal `rain`, and a target that follows `wind` and the season."""
    rng = np.random.default_rng(3)
    dates = pd.date_range("1990", periods=360, freq="MS")
    table = pd.DataFrame(rng.normal(size=(360, 3)), dates, ["rain", "wind", "sun"]).assign(month=dates.month)
    season = 5 * np.cos(2 * np.pi * table["month"] / 12)
    table["rain"] += season
    table["wind"] *= 2
    return table, (table["wind"] + season + rng.normal(0, 0.1, 360)).to_numpy()


@pytest.mark.parametrize(
    "estimator",
    [
        FSARegressor(cv=3),
        FSARegressor(cv=3, missing="indicator", adjust="month"),
        CURSelector(n_columns=2, adjust="month"),
        GPowerPCA(1),
        GPowerPCA(1, adjust="month"),
        SupSVD(),
    ],
    ids=repr,
)
def test_an_index_of_times_gives_blocks_as_in_the_functions(estimator):
    table, y = monthly()
    y = pd.Series(y, name="y")
    panel = pd.MultiIndex.from_product([list("abc"), range(120)], names=["k", "year"])
    for index in (table.index, table.index.astype(str), pd.RangeIndex(360, name="year"), panel):
        assert "blocks of time" in clone(estimator).fit(table.set_axis(index), y).result_.attrs["folds"]
    assert "random" in clone(estimator).fit(table, y, time=False).result_.attrs["folds"]
    assert "random" in clone(estimator).fit(table.rename(index="r{}".format), y).result_.attrs["folds"]


def test_time_is_given_by_its_values_which_may_be_ordered_categories():
    table, y = monthly()
    table = table.reset_index(drop=True)
    visits = pd.Series(pd.Categorical.from_codes(np.arange(360) // 40, list("zyxwvutsr"), ordered=True))
    found, expected = (FSARegressor(cv=3).fit(table, y, time=own) for own in (visits, visits.cat.codes))
    assert_allclose(found.result_.cv_mean, expected.result_.cv_mean)
    with pytest.raises(TypeError, match="values of time"):
        FSARegressor(1).fit(table, y, time="month")


@pytest.mark.parametrize("coded", [int, str, "category"])
def test_covariates_are_coded_as_in_the_functions(coded):
    table, y = monthly()
    table = table.astype({"month": coded})
    model = FSARegressor(1, adjust="month", s=0).fit(table, y)
    assert_allclose(model.predict(table), xdecomp.fsa(table, y, k=1, adjust="month", s=0).fitted)
    assert list(table.columns[model.support_]) == ["wind", "month"]
    assert not hasattr(model, "coef_")
    for selector in (
        CURSelector(n_columns=1, adjust="month"),
        StabilitySelector("cur", {"n_columns": 1, "adjust": "month"}, n_resamples=4),
        StabilitySelector("gpower", {"k": 1, "n_nonzero": 1, "adjust": "month"}, n_resamples=4),
        StabilitySelector("fsa", {"k": 1, "adjust": "month"}, n_resamples=4),
    ):
        assert_allclose(selector.fit(table, y).transform(table), table[["wind"]])
        assert list(selector.get_feature_names_out()) == ["wind"]
