"""Covariates, arguments, results and their verbs."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xdecomp
from tests.storage import round_trip
from tests.supsvd import textbook
from xdecomp.datasets import make_ocean_field, make_supervised

NAMES = ["dose", "site", "smoker"]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    covariates = pd.DataFrame(
        {
            "dose": rng.random(90),
            "site": rng.choice(["north", "east", "south"], 90),
            "smoker": rng.random(90) > 0.5,
        },
        pd.Index([f"s{i}" for i in range(90)], name="sample"),
    )
    scores = coded(covariates).to_numpy() @ rng.standard_normal((4, 2)) * 3 + rng.standard_normal((90, 2))
    values = scores @ rng.standard_normal((2, 12)) + rng.standard_normal((90, 12)) + 10
    return pd.DataFrame(values, covariates.index, [f"g{j}" for j in range(12)]).join(covariates)


def coded(table):
    return pd.get_dummies(table[NAMES], drop_first=True).astype(float)


def genes(table):
    return table.drop(columns=NAMES)


def test_text_is_dummy_coded(table):
    fit, expected = xdecomp.supsvd(table, NAMES, 2), xdecomp.supsvd(genes(table), coded(table), 2)
    assert fit.covariate.values.tolist() == ["dose", "site=north", "site=south", "smoker"]
    assert fit["variable"].values.tolist() == list(genes(table))
    np.testing.assert_allclose(fit.coef, expected.coef[[0, 2, 3, 1]], atol=1e-9)


def test_categories_keep_their_order_and_lose_unused_levels(table):
    table["site"] = pd.Categorical(table.site, ["west", "south", "north", "east"])
    table["smoker"] = pd.Categorical(table.smoker * 5)
    fit = xdecomp.supsvd(table, NAMES, 2)
    assert fit.covariate.values.tolist() == ["dose", "site=north", "site=east", "smoker=5"]
    plain = table.astype({"site": object, "smoker": float})
    np.testing.assert_allclose(fit.decomp.transform(plain, NAMES), fit.scores, atol=1e-9)


FORMS = {
    "shuffled frame": lambda table: table[NAMES].sample(frac=1, random_state=0),
    "shuffled dataset": lambda table: table[NAMES].iloc[::-1].to_xarray(),
    "names": lambda table: NAMES,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("convert", [lambda table: table, lambda table: table.to_xarray()])
def test_covariates_match_by_label(table, form, convert):
    data, y = convert(table), FORMS[form](table)
    fit = xdecomp.supsvd(data, y, 2)
    np.testing.assert_allclose(
        fit.scores, xdecomp.supsvd(genes(table), coded(table).values, 2).scores, atol=1e-9
    )
    np.testing.assert_allclose(fit.decomp.transform(data, y), fit.scores, atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: y.assign(twice=2 * y.dose + 1), "'twice' is a combination of 'dose'. Leave 'twice' out"),
        (
            lambda y: y.assign(a=y.dose - y.smoker, b=y.site),
            "'a' is a combination of 'dose', 'smoker'.*'b=north'",
        ),
        (lambda y: pd.get_dummies(y.site), "'south' is a combination of 'east', 'north'"),
        (lambda y: y.assign(one=0.1), "constant covariates: 'one'"),
        (lambda y: y.assign(lab="A"), "'lab' is constant"),
        (lambda y: y.assign(name=y.index), "93 covariates, but 90 observations.*'name'.*90 levels"),
        (lambda y: np.ones((90, 120)), "constant covariates"),
        (lambda y: y.assign(day=pd.date_range("2020", periods=90)), "'day' holds dates"),
        (lambda y: y.assign(dose=y.dose.mask(y.index == "s4", np.inf)), "infinite at 's4'"),
        (lambda y: y.assign(site=y.site.mask(y.index == "s4")), r"missing values \(NaN\), at 's4'"),
        (lambda y: y.drop("s7"), "'s7'"),
        (lambda y: y[["dose", "dose"]], "'dose' more than once"),
        (lambda y: y[[]], "no covariates"),
        (lambda y: None, "at least one covariate"),
        (lambda y: np.ones(5), "needs 90 entries"),
    ],
)
def test_bad_covariates_are_named(table, change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        xdecomp.supsvd(genes(table), change(table[NAMES]), 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({"k": 12}, "k=12 is too high.*at most 11"),
        ({"k": 10**9, "n_nonzero": 2}, "k=1000000000 is too high.*at most 11"),
        ({"k": 0}, "k must be"),
        ({"k": "aic"}, "'bic'"),
        ({"n_nonzero": 13}, "n_nonzero=13 is more than the 12 usable"),
        ({"n_nonzero": [1, 2, 3]}, "one for each of the k=2"),
        ({"n_nonzero": [1, 2], "k": "bic"}, "n_nonzero must be one value"),
        ({"ridge": -1}, "ridge must be"),
        ({"cv": 1}, "cv must be"),
        ({"cv": False}, "cv must be"),
        ({"cv": 4, "groups": "site"}, "cv=4 is above the 3 groups"),
        ({"weights": np.r_[np.nan, np.ones(89)]}, "weights has 1 missing"),
    ],
)
def test_bad_arguments_are_named(table, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        xdecomp.supsvd(table, NAMES, **{"k": 2, **call})


def test_dropping_observations_with_missing_covariates(table):
    table.loc["s3", "dose"], table.loc["s5", "site"] = np.nan, None
    table.loc["s3", "site"] = "only here"
    fit = xdecomp.supsvd(table, NAMES, 2, missing="drop")
    np.testing.assert_allclose(fit.scores.dropna("sample"), xdecomp.supsvd(table.dropna(), NAMES, 2).scores)
    assert fit.decomp.predict(table.drop("s3")).isnull().any("variable").sum() == 1


def test_scores_without_covariates_are_the_conditional_mean(table):
    fit, X, Y = xdecomp.supsvd(genes(table), coded(table), 2), textbook.centred(genes(table)), coded(table)
    B, V, Sf, se2 = textbook.parameters(fit)
    prior = B.T @ np.cov(Y.T, ddof=0) @ B + np.diag(Sf)
    expected = X @ np.linalg.solve(V @ prior @ V.T + se2 * np.eye(12), V @ prior)
    np.testing.assert_allclose(fit.decomp.transform(table), expected, atol=1e-9)
    rebuilt = fit.decomp.reconstruct(genes(table))
    pd.testing.assert_frame_equal(rebuilt, genes(table) - X + expected @ V.T)


@pytest.mark.parametrize(
    "form",
    [
        lambda new: new,
        lambda new: new[NAMES[::-1]].to_xarray(),
        lambda new: new.to_xarray().set_coords(NAMES),
        lambda new: new[NAMES].to_dict("list"),
        lambda new: new[NAMES].to_numpy(),
        lambda new: new[NAMES].to_numpy().tolist(),
        lambda new: new.set_axis(["same"] * 3),
    ],
)
def test_predict_takes_covariates_in_any_form(table, form):
    fit = xdecomp.supsvd(table, NAMES, 2, standardize=True)
    Y = textbook.centred(coded(table).iloc[:, [0, 2, 3, 1]])[:3]
    expected = (
        Y @ fit.coef.values @ fit.loadings.values * genes(table).std().values + genes(table).mean().values
    )
    predicted = fit.decomp.predict(form(table[:3]))
    assert predicted.dims == ("sample", "variable")
    np.testing.assert_allclose(predicted, expected)


def test_predict_for_one_observation_or_a_grid(table):
    fit = xdecomp.supsvd(table, NAMES, 2)
    one = {"dose": 0.5, "site": "south", "smoker": True}
    grid = fit.decomp.predict(
        xr.Dataset(coords={"dose": [0, 0.5], "site": ["east", "south"], "smoker": True})
    )
    assert grid.dims == ("dose", "site", "variable")
    for form in (one, pd.Series(one), xr.Dataset(one), list(one.values())):
        np.testing.assert_allclose(fit.decomp.predict(form).squeeze(), grid.sel(dose=0.5, site="south"))
    with pytest.warns(UserWarning, match=r"did not see: 'west' in 'site'"):
        unseen = fit.decomp.predict(one | {"site": "west"})
    average = fit.decomp.predict(table.assign(**one).assign(site=table["site"])).values.mean(axis=0)
    np.testing.assert_allclose(unseen.squeeze(), average)
    with pytest.raises(ValueError, match="lacks 1 of the fitted covariates: 'dose'"):
        fit.decomp.predict(table.drop(columns="dose"))
    with pytest.raises(ValueError, match="missing values"):
        fit.decomp.predict(one | {"dose": np.nan})


def test_a_two_dimensional_covariate_variable():
    data = make_supervised()
    fit = data.decomp.supsvd("covariates", 2)
    assert fit.covariate.values.tolist() == ["y1", "y2", "y3", "y4"]
    expected = textbook.centred(data.covariates) @ fit.coef.values @ fit.loadings.values + fit.center.values
    for y in (data, data.covariates, data.covariates[:, ::-1].T, data.covariates.values):
        np.testing.assert_allclose(fit.decomp.predict(y), expected)
        lazy = fit.decomp.transform(data.X.chunk(observation=30), y)
        assert lazy.chunks is not None
        np.testing.assert_allclose(lazy, fit.scores, atol=1e-9)


@pytest.mark.parametrize("kind", ["nc", "zarr"])
def test_a_masked_field_survives_a_file(tmp_path, kind):
    ocean = make_ocean_field()
    ocean.coords["season"] = ocean.time.dt.season
    fit = round_trip(ocean.decomp.supsvd(["rainfall", "season"], "bic"), tmp_path, kind)
    np.testing.assert_allclose(fit.decomp.transform(ocean, ["rainfall", "season"]), fit.scores, atol=1e-8)
    predicted = fit.decomp.predict(ocean)
    assert predicted.dims == ocean.sst.dims
    np.testing.assert_array_equal(predicted.isnull(), ocean.sst.isnull())
    np.testing.assert_allclose(predicted.mean("time"), ocean.sst.astype(float).mean("time"))
    assert len(fit.decomp.selected()) == ocean.sst[0].count()
    assert "by the BIC" in fit.decomp.summary()


def test_selected_ranks_features_by_signal(table):
    fit = xdecomp.supsvd(genes(table), coded(table), 2, cv=0)
    B, V, Sf, _ = textbook.parameters(fit)
    supervised = pd.Series((coded(table).values @ B @ V.T).var(axis=0), genes(table).columns)
    signal, ranking = (supervised + V**2 @ Sf).sort_values(ascending=False), fit.decomp.selected()
    assert ranking.index.tolist() == signal.index.tolist()
    np.testing.assert_allclose(ranking.signal_variance, signal)
    np.testing.assert_allclose(ranking.supervised_ratio, supervised[signal.index] / signal)
    np.testing.assert_allclose(
        fit.sel(component=2).decomp.transform(table, coded(table))[:, 0], fit.scores[:, 1]
    )


@pytest.mark.parametrize("n_nonzero", [None, 5])
def test_some_of_the_components_keep_their_scores(table, n_nonzero):
    fit = xdecomp.supsvd(table, NAMES, 2, n_nonzero=n_nonzero)
    for part in (fit.sel(component=2), fit.sel(component=[2])):
        np.testing.assert_allclose(
            part.decomp.transform(table), fit.decomp.transform(table).sel(component=[2])
        )
    if n_nonzero:
        with pytest.raises(ValueError, match="depends on all the components"):
            fit.sel(component=2).decomp.transform(table, NAMES)


def test_running_out_of_steps_warns_and_a_callback_cancels():
    data = make_supervised()
    with pytest.warns(xdecomp.ConvergenceWarning, match="supsvd did not converge in 2 "):
        fit = data.decomp.supsvd("covariates", 2, max_iter=2)
    assert (bool(fit.converged), int(fit.n_iter)) == (False, 2)
    with pytest.raises(xdecomp.Cancelled, match="rank 2"):
        data.decomp.supsvd("covariates", 2, callback=lambda state: state.stage == "rank 2")
