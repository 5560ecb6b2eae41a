"""`holdout` and `estimates`, against statsmodels and planted truth."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import xdecomp
from benchmarks import reporting_quality

TERMS = ["x1", "x4", "age", "site=b", "site=c"]
STUDY = {"adjust": ["age", "site"], "variables": [f"x{j}" for j in range(8)], "k": 2}


def trial(family, n=400, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 8)) * np.arange(1, 9)).add_prefix("x")
    table = table.assign(age=rng.normal(60, 10, n), site=rng.choice(list("abc"), n), ward=np.arange(n) // 4)
    table = table.assign(w=rng.uniform(0.5, 2, n), log_time=rng.normal(size=n) / 3, died=rng.random(n) < 0.7)
    signal = 0.4 * table.x1 - 0.15 * table.x4 + (table.age - 60) / 30
    table["y"] = {
        "gaussian": signal + rng.normal(size=n) * (1 + abs(table.x1) / 2) / 2,
        "binomial": np.where(signal + rng.logistic(size=n) > 0, "yes", "no"),
        "poisson": rng.poisson(np.exp(signal / 2)),
        "negbin": rng.poisson(np.exp(1 + signal / 2) * rng.gamma(2, 0.5, n)),
        "multinomial": (np.outer(signal, [0, 1, -1]) + rng.gumbel(size=(n, 3))).argmax(axis=1),
        "ordinal": np.digitize(signal + rng.logistic(size=n), [-1, 0, 1.5]),
        "cox": np.ceil(30 * rng.exponential(np.exp(-signal))),
    }[family]
    return table


def columns(table):
    return pd.get_dummies(table, prefix_sep="=", columns=["site"], dtype=float)[TERMS]


def by_statsmodels(family, table, errors):
    """The coefficients of TERMS and their standard errors."""
    X, y, exact = columns(table), table.y, {"disp": 0, "maxiter": 200, "method": "newton"}
    full = sm.add_constant(X, prepend=False)
    if family == "cox":
        # Rows that leave before the first event play no part, but would make its errors NaN.
        rows, groups = (
            y >= y[table.died].min(),
            table.ward if "cov_kwds" in errors else table.index.to_series(),
        )
        fit = sm.PHReg(y[rows], X[rows], table.died[rows]).fit(groups=groups[rows].to_numpy())
    elif family == "ordinal":
        fit = OrderedModel(y, X, distr="logit").fit(**exact, **errors)
    elif family == "gaussian":
        fit = sm.OLS(y, full).fit(**errors)
    elif family == "binomial":
        fit = sm.Logit(y == "yes", full).fit(**exact, **errors)
    else:
        kind = {"poisson": sm.Poisson, "negbin": sm.NegativeBinomial, "multinomial": sm.MNLogit}[family]
        fit = kind(y, full).fit(**exact, **errors)
    return np.asarray(fit.params)[:5].ravel(), np.asarray(fit.bse)[:5].ravel()


@pytest.mark.parametrize("groups", [None, "ward"])
@pytest.mark.parametrize(
    "family", ["gaussian", "binomial", "poisson", "negbin", "multinomial", "ordinal", "cox"]
)
def test_they_equal_statsmodels_on_the_holdout(family, groups):
    table, event = trial(family), "died" if family == "cox" else None
    fit = xdecomp.fsa(table, "y", family, **STUDY, event=event, groups=groups, holdout=0.5)
    held, found = table[fit.holdout.values], fit.decomp.estimates()
    clusters = {"cov_type": "cluster", "cov_kwds": {"groups": held.ward.to_numpy()}}
    coef, se = by_statsmodels(family, held, clusters if groups else {"cov_type": "HC1"})
    assert_allclose(found.coef[TERMS], coef, rtol=1e-4)
    assert_allclose(found.se[TERMS], se, rtol=1e-4)
    pd.testing.assert_frame_equal(fit.decomp.estimates(held), found)


def test_weights_offset_and_the_ratio():
    table = trial("poisson")
    fit = xdecomp.fsa(table[:200], "y", "poisson", **STUDY, weights="w", offset="log_time")
    new, found = table[200:], fit.decomp.estimates(table[200:], level=0.9)
    model = sm.GLM(
        new.y, sm.add_constant(columns(new)), sm.families.Poisson(), new.log_time, var_weights=new.w
    )
    expected = model.fit(cov_type="HC0")
    assert_allclose(found.loc[TERMS, ["coef", "se"]], np.c_[expected.params, expected.bse][1:], rtol=1e-5)
    assert_allclose(found.upper - found.coef, found.se * stats.t.ppf(0.95, found.df))
    assert_allclose(found[["rate_ratio", "rate_ratio_lower"]], np.exp(found[["coef", "lower"]]))
    per_deviation = fit.decomp.estimates(new, standardize=True).coef / found.coef
    assert_allclose(per_deviation[TERMS], [*columns(new).std()[:3], 1, 1])


def test_several_responses_and_no_intercept():
    table = trial("gaussian").assign(z=lambda table: table.x1 + np.random.default_rng(1).normal(size=400))
    fit = xdecomp.fsa(table, ["z", "y"], "mgaussian", **STUDY, intercept=False, holdout=0.5)
    held, found = table[fit.holdout.values], fit.decomp.estimates()
    for name in ("z", "y"):
        expected = sm.OLS(held[name], columns(held)).fit(cov_type="HC1")
        assert_allclose(
            found.xs(name, level="response").loc[TERMS, ["coef", "se"]].T, [expected.params, expected.bse]
        )


def test_strata_by_several_names():
    table = trial("cox").assign(old=lambda table: table.age > 60, y=lambda table: table.y + table.w / 3)
    table["both"] = table.site + table.old.astype(str)
    options = {"event": "died", "k": 2, "variables": STUDY["variables"], "holdout": 0.5}
    fit, single = (xdecomp.fsa(table, "y", "cox", strata=own, **options) for own in (["site", "old"], "both"))
    assert fit.stratum[0] == "old=False, site=a"
    survival = (one.decomp.predict(table, type="survival", times=20) for one in (fit, single))
    xr.testing.assert_allclose(*survival)
    held = table[fit.holdout.values]
    expected = sm.PHReg(held.y, held[["x1", "x4"]], held.died, strata=held.both).fit()
    assert_allclose(fit.decomp.estimates().coef[["x1", "x4"]], expected.params, rtol=1e-6)


def test_a_category_has_one_test_whichever_level_is_the_baseline():
    table = trial("binomial")
    table.loc[399, "site"] = table.loc[0, "site"] = "rare"
    chances = []
    for order in (["a", "b", "c", "rare"], ["rare", "c", "a", "b"]):
        table["site"] = pd.Categorical(table.site, order)
        with pytest.warns(UserWarning, match="site=.* separate the outcomes"):
            found = xdecomp.fsa(table[:200], "y", "binomial", **STUDY).decomp.estimates(table[200:])
        assert found.se[["x1", "x4", "age"]].notna().all()
        chances += [*found.joint_p[found.group == "site"]]
    assert_allclose(chances, chances[0], rtol=1e-4)
    assert chances[0] > 0.01


def test_the_joint_test_is_the_robust_score_test():
    table = trial("gaussian").assign(y=lambda table: table.y + 0.4 * (table.site == "b"))
    new, fit = table[200:], xdecomp.fsa(table[:200], "y", **STUDY)
    others = sm.add_constant(columns(new)[TERMS[:3]])
    residuals = np.array(
        [sm.OLS(own, others).fit().resid for own in (new.y, new.site == "b", new.site == "c")]
    )
    expected = sm.stats.test_mvmean((residuals[0] * residuals[1:]).T).pvalue
    assert fit.decomp.estimates(new).joint_p["site=c"] == pytest.approx(expected)


def test_the_check_of_proportional_hazards_names_the_term():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"steady": rng.normal(size=600), "crossing": rng.integers(2, size=600)})
    table["y"] = (rng.exponential(size=600) / np.exp(table.steady)) ** np.where(table.crossing, 0.5, 1.5)
    fit = xdecomp.fsa(table, "y", "cox", event=np.ones(600), k=2)
    assert fit.decomp.estimates(table, event=np.ones(600)).proportional_hazards_p["crossing"] < 1e-6
    table["y"] = rng.exponential(size=600) / np.exp(table.steady + table.crossing)
    assert fit.decomp.estimates(table, event=np.ones(600)).proportional_hazards_p.min() > 0.01


@pytest.mark.parametrize("study", [reporting_quality.unequal_noise, reporting_quality.smooth_series])
def test_intervals_after_selection_cover(study):
    assert 0.89 < reporting_quality.coverage(study, 25, all_columns=False)["estimates"] < 1


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.floats(0.2, 0.6), st.sampled_from([None, "ward"]))
def test_the_holdout_takes_no_part_in_the_fit(seed, share, groups):
    table = trial("binomial", 120, seed)
    table.loc[::9, "x1"] = np.nan
    options = {**STUDY, "groups": groups, "missing": "mean", "random_state": seed}
    fit = xdecomp.fsa(table, "y", "binomial", holdout=share, **options)
    held = fit.holdout.values
    assert_allclose(fit.coef, xdecomp.fsa(table[~held], "y", "binomial", **options).coef, atol=1e-7)
    assert held.mean() == pytest.approx(share, abs=0.02)
    if groups:
        assert not set(table.ward[held]) & set(table.ward[~held])
    else:
        assert held[table.y == "yes"].sum() == pytest.approx(share * (table.y == "yes").sum(), abs=1.5)


def test_a_field_holds_out_its_latest_times_and_survives_a_file(tmp_path):
    ocean = xdecomp.datasets.make_ocean_field()
    fit = ocean.decomp.cv_fsa("rainfall", k=[0, 2, 3], holdout=0.4)
    count = int(fit.holdout.sum())
    assert fit.holdout[-count:].all()
    fit.to_netcdf(tmp_path / "fit.nc")
    found = xr.load_dataset(tmp_path / "fit.nc").decomp.estimates(k=2)
    pd.testing.assert_frame_equal(found, fit.decomp.estimates(ocean.isel(time=slice(-count, None)), k=2))
    assert found.index.tolist() == fit.decomp.selected(k=2).index.tolist()
    assert fit.decomp.estimates(k=0).empty


def test_storage_changes_nothing():
    table = trial("gaussian")
    X, y = table[STUDY["variables"]].to_numpy(), table.y.to_numpy()
    expected = xdecomp.fsa(X, y, k=2, holdout=0.3).decomp.estimates()
    for data in (sp.csr_array(X), xr.DataArray(X).chunk(100)):
        assert_allclose(xdecomp.fsa(data, y, k=2, holdout=0.3).decomp.estimates(), expected)


@pytest.mark.parametrize("levels", [None, 12, 2], ids=["continuous", "counts", "binary"])
def test_rows_that_chose_the_features_are_refused(levels):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 20)) if levels is None else rng.integers(levels, size=(400, 20)).astype(float)
    table = pd.DataFrame(X).add_prefix("x").assign(y=X[:, :3].sum(axis=1) + rng.normal(size=400))
    train, new = table[:200], table[200:]
    fit = xdecomp.fsa(train, "y", k=3)
    repeats = [train, table, train.sample(frac=1, random_state=0).reset_index(drop=True), train[50:90]]
    if levels is None:
        repeats += [
            pd.concat([new, train[:1]], ignore_index=True),
            train.astype(np.float32)[::-2].reset_index(),
        ]
    for rows in repeats:
        with pytest.raises(ValueError, match=r"rows chose the features.*holdout"):
            fit.decomp.estimates(rows)
    assert_array_equal(fit.decomp.estimates(new.reset_index(drop=True)), fit.decomp.estimates(new))


def test_a_model_fixed_in_advance_takes_its_own_rows():
    table = trial("gaussian")
    expected = sm.OLS(table.y, sm.add_constant(table[["x1", "x2"]])).fit(cov_type="HC1").bse[1:]
    for options in ({"variables": ["x1", "x2"]}, {"variables": STUDY["variables"], "include": ["x1", "x2"]}):
        assert_allclose(xdecomp.fsa(table, "y", k=2, **options).decomp.estimates(table).se, expected)
    with pytest.raises(ValueError, match="chose"):
        xdecomp.cv_fsa(table, "y", variables=["x1", "x4"]).decomp.estimates(table)


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({}, None, "held no rows out.*holdout=0.3"),
        ({"holdout": 1}, None, "holdout"),
        ({"k": [1, 2], "holdout": 0.5}, None, "Pass one as k"),
        ({"loss": "lorenz", "holdout": 0.5}, None, "no likelihood"),
        ({"groups": np.arange(200) // 2}, slice(200, None), "pass `groups` here too"),
        ({}, slice(200, 205), "5 rows cannot"),
    ],
)
def test_errors_name_the_cause(options, rows, message):
    table = trial("binomial")
    with pytest.raises(ValueError, match=message):
        xdecomp.fsa(table[:200], "y", "binomial", **STUDY | options).decomp.estimates(rows and table[rows])


@pytest.mark.parametrize("missing", ["drop", "mean"])
def test_gaps_in_the_holdout(missing):
    table = trial("gaussian")
    table.loc[::9, "x1"] = np.nan
    fit = xdecomp.fsa(table, "y", **STUDY, missing=missing, holdout=0.5)
    held = table[fit.holdout.values]
    held = held.dropna() if missing == "drop" else held.fillna(table.x1[~fit.holdout.values].mean())
    assert_allclose(
        fit.decomp.estimates().se[TERMS], by_statsmodels("gaussian", held, {"cov_type": "HC1"})[1]
    )
    assert "200 held out" in fit.decomp.summary()


@pytest.mark.filterwarnings("ignore:The data has levels")
@pytest.mark.parametrize("role", ["adjust", "include"])
def test_a_new_batch_gets_its_own_coefficient(role):
    table = trial("gaussian")[["x1", "site", "y"]]
    fit = xdecomp.fsa(table[:200], "y", k=1 + (role == "include"), **{role: "site"})
    new = table[200:].assign(y=table.y + 9 * (table.site == "c"), site=table.site.replace({"c": "other"}))
    with pytest.warns(UserWarning, match="'site=c' are constant"):
        found = fit.decomp.estimates(new).coef.dropna().sort_index()
    assert_allclose(found, sm.OLS.from_formula("y ~ site + x1", new).fit().params[1:])


def test_a_class_that_the_rows_lack_is_left_out():
    table = trial("multinomial")
    new = table[200:].query("y != 1")
    found = (
        xdecomp.fsa(table[:200], "y", "multinomial", **STUDY).decomp.estimates(new).xs(2, level="response")
    )
    assert_allclose(
        found.coef[TERMS], sm.Logit(new.y == 2, sm.add_constant(columns(new))).fit(disp=0).params[1:]
    )
