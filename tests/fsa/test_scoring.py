"""`score` with intervals, and `calibration`, against scikit-learn, statsmodels and scikit-survival."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

import xdecomp
from tests.data import read_table
from tests.fsa.cases import FAMILIES, on_rows, planted


def halves(family, **options):
    X, target = planted(family, n=400, strength=0.6)
    new = on_rows(target, slice(200, None))
    del new["family"]
    return xdecomp.fsa(X[:200], **on_rows(target, slice(200)), **{"k": 3} | options), X[200:], new


@pytest.mark.parametrize("family", FAMILIES)
def test_intervals_surround_the_plain_scores(family):
    fit, X, target = halves(family, k=[3, 0])
    plain, table = fit.decomp.score(X, **target), fit.decomp.score(X, **target, level=0.9)
    assert_allclose(table.estimate.unstack()[plain.columns].loc[plain.index], plain)
    limited = table.loc[3].drop("proportional_hazards_p", errors="ignore")
    assert (limited.lower <= limited.estimate + 1e-12).all()
    assert (limited.estimate <= limited.upper + 1e-12).all()
    assert np.isnan(table.estimate[0, "calibration_slope"])


@pytest.mark.parametrize("family", FAMILIES)
def test_the_calibration_slope_is_1_at_the_optimum_and_more_under_a_ridge(family):
    X, target = planted(family, n=100, strength=0.6)
    fits = [xdecomp.fsa(X, **target, k=3, s=s) for s in (0, 0.3)]
    del target["family"]
    plain, shrunk = (fit.decomp.score(X, **target, level=0.95).estimate["calibration_slope"] for fit in fits)
    assert plain == pytest.approx(1, abs=1e-4)
    assert shrunk > 1.1


def test_two_classes():
    fit, X, target = halves("binomial")
    y, table = target["y"], fit.decomp.score(X, **target, level=0.95)
    link, chance = (fit.decomp.predict(X, type=kind).values for kind in ("link", "response"))
    assert table.estimate["brier"] == pytest.approx(metrics.brier_score_loss(y, chance))
    slope = sm.Logit(y, sm.add_constant(link)).fit(disp=0, cov_type="HC0")
    assert_allclose(table.loc["calibration_slope"], [slope.params[1], *slope.conf_int()[1]], rtol=0.01)
    found = np.sum((link > 0) & (y == 1))
    assert_allclose(
        table.loc["recall_1"],
        [found / y.sum(), *proportion_confint(found, y.sum(), method="wilson")],
        atol=0.005,
    )
    # DeLong's variance of the AUC, from each row's share of rightly ordered pairs.
    pairs = link[y == 1, None] > link[y == 0]
    error = np.sqrt(sum(pairs.mean(axis).var(ddof=1) / len(pairs.mean(axis)) for axis in (0, 1)))
    assert table.upper["auc"] - table.lower["auc"] == pytest.approx(2 * 1.96 * error, rel=0.06)


def test_recall_shows_a_rare_class_and_a_perfect_one_is_not_certain():
    rng = np.random.default_rng(0)
    y = rng.choice(["far", "common", "rare"], 600, p=[0.05, 0.9, 0.05])
    X = rng.normal(size=(600, 5)) + np.c_[20 * (y == "far"), y == "rare", np.zeros((600, 3))]
    fit = xdecomp.fsa(X, y, "multinomial", k=2, holdout=0.5)
    held, table = fit.holdout.values, fit.decomp.score(level=0.95)
    expected = metrics.recall_score(y[held], fit.decomp.predict(X[held], type="class"), average=None)
    assert_allclose(table.estimate[["recall_common", "recall_far", "recall_rare"]], expected)
    count = np.sum(y[held] == "far")
    assert_allclose(
        table.loc["recall_far"], [1, *proportion_confint(count, count, method="wilson")], atol=0.005
    )


def test_copies_of_a_row_in_one_group_add_no_certainty():
    fit, X, target = halves("gaussian")
    rows = np.arange(200).repeat(5)
    once, copied = fit.decomp.score(X, **target, level=0.95), (X[rows], target["y"][rows])
    assert_allclose(fit.decomp.score(*copied, groups=rows, level=0.95), once, rtol=0.03)
    assert np.ptp(fit.decomp.score(*copied, level=0.95).loc["mse"]) < 0.6 * np.ptp(once.loc["mse"])


def test_the_calibration_curve():
    fit, X, target = halves("binomial")
    chance = pd.Series(fit.decomp.predict(X, type="response").values)
    expected = (
        pd.DataFrame({"predicted": chance, "observed": target["y"]}).groupby(pd.qcut(chance, 5, False)).mean()
    )
    assert_allclose(fit.decomp.calibration(X, **target, bins=5)[["predicted", "observed"]], expected)

    fit, X, target = halves("cox")
    risk = 1 - fit.decomp.predict(X, type="survival", times=10).values[:, 0]
    high = risk > np.median(risk)
    curve = sm.SurvfuncRight(target["y"][high], target["event"][high])
    found = fit.decomp.calibration(X, **target, bins=2, times=10).loc[10, 1]
    assert_allclose(found[:2], [risk[high].mean(), 1 - curve.surv_prob[curve.surv_times <= 10][-1]])


def pbc():
    """A model of five usual predictors, and the other half of the patients."""
    table = read_table("pbc").dropna(subset="protime").assign(died=lambda table: table.status == 2)
    table[["bili", "protime"]] = np.log(table[["bili", "protime"]])
    # scikit-survival takes a censoring on the day of a death to come first, which biases it where ties are many.
    table["time"] = table.time + 0.5 * ~table.died
    variables = ["age", "edema", "bili", "albumin", "protime"]
    return xdecomp.fsa(table[::2], "time", "cox", event="died", variables=variables, k=5, s=0), table[1::2]


def test_survival_measures_equal_those_of_scikit_survival():
    """From its version 0.27: CoxPHSurvivalAnalysis, concordance_index_censored, brier_score, cumulative_dynamic_auc."""
    fit, new = pbc()
    found = fit.decomp.score(new, times=[1000, 3000])
    expected = {
        "C": 0.84570878,
        "brier_1000": 0.08453232,
        "brier_3000": 0.18767288,
        "auc_1000": 0.88051739,
        "auc_3000": 0.78126973,
    }
    assert_allclose(found[list(expected)], list(expected.values()), rtol=1e-6)
    with pytest.raises(ValueError, match="before the end of their follow-up"):
        fit.decomp.score(new, times=9000)


def test_the_deviance_of_cox_is_on_the_scale_of_cross_validation_at_any_number_of_rows():
    X, target = planted("cox", n=4300, p=8)
    fit = xdecomp.cv_fsa(X[:300], **on_rows(target, slice(300)), k=[3, 0])
    for rows in (slice(300, 600), slice(300, None)):
        new = on_rows(target, rows)
        found = fit.decomp.score(X[rows], new["y"], event=new["event"], k=3)
        # Against the share of events, by which it varies from sample to sample.
        shares = new["event"].mean() / target["event"][:300].mean()
        assert_allclose(found[["deviance", "null_deviance"]] / shares, fit.cv_mean, rtol=0.04)
