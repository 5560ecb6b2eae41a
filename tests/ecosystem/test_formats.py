"""Results saved in any released format must open and work in every release. Never regenerate these files."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import xdecomp  # noqa: F401
from tests.methods import METHODS

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(params=[1, 2])
def version(request):
    return request.param


@pytest.fixture
def load(version):
    return lambda name: xr.load_dataset(FIXTURES / f"format{version}" / f"{name}.nc")


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("method", METHODS)
def test_each_kind_reports_and_plots(load, version, method):
    fit = load(method)
    assert (fit.attrs["xdecomp_method"], fit.attrs["xdecomp_format"]) == (method, version)
    assert len(str(fit.decomp.summary()).splitlines()) > 3
    assert len(fit.decomp.plot().traverse()) > 0
    with pytest.raises(ValueError, match=r"format 4.*Upgrade"):
        fit.assign_attrs(xdecomp_format=4).decomp.summary()


def test_cur_and_dcur_reproduce_their_errors(load):
    data, fit, stages = load("data")[list("abcdefgh")], load("cur"), load("dcur")
    residual = (fit.decomp.reconstruct(data) - data).to_dataarray()
    assert_allclose(np.linalg.norm(residual), fit.absolute_error)
    assert list(fit.decomp.transform(data)["variable"]) == list(fit.decomp.selected().index)
    assert_allclose(stages.decomp.refit(data).relative_error, stages.decomp.optimal_stage().relative_error)


def test_components_reproduce_their_scores(load):
    data, path, supervised = load("data"), load("gpower_path"), load("supsvd")
    for fit in (load("gpower"), path.isel(rho=1)):
        assert_allclose(fit.decomp.transform(data), fit.scores)
    assert_allclose(supervised.decomp.transform(data, "y"), supervised.scores)
    assert_allclose(supervised.decomp.predict(data).mean("sample"), supervised.center)


@pytest.mark.parametrize("method", ["fsa", "cv_fsa"])
def test_models_reproduce_their_fitted_values(load, method):
    fit = load(method)
    assert_allclose(
        fit.decomp.predict(load("data"), k=2), fit.fitted.sel(k=2) if "k" in fit.dims else fit.fitted
    )
    assert set(fit.decomp.selected(k=2).index) == {"b", "d"}


@pytest.mark.parametrize("version", [2])
def test_what_format_2_added(load):
    data = load("data")
    assert_allclose(load("cur").decomp.predict(data).sel(variable="a"), data.estimate_a)
    assert_allclose(load("cox").decomp.predict(data, type="survival", times=20).squeeze(), data.survival)
    sure = load("stability")
    assert sure.decomp.selected().frequency.to_dict() == sure.frequency[sure.support].to_series().to_dict()
    score = load("fsa").decomp.score(data, k=2)
    assert_allclose(score.mse, ((load("fsa").fitted.sel(k=2) - data.y) ** 2).mean())


# Each takes a result of format 3, the table and the field. answers.nc holds what they gave when it was saved.
PREDICTIONS = {
    "cur": lambda fit, data, field: fit.decomp.predict(field),
    "proxy": lambda fit, data, field: fit.decomp.predict(field.heat),
    "gpower": lambda fit, data, field: fit.decomp.reconstruct(field.heat),
    "gpower_path": lambda fit, data, field: fit.sel(n_nonzero=2).decomp.reconstruct(field.heat),
    "supsvd": lambda fit, data, field: fit.decomp.predict(field.heat),
    "fsa": lambda fit, data, field: fit.decomp.predict(data),
    "cv_fsa": lambda fit, data, field: fit.decomp.predict(data, type="response"),
    "ordinal": lambda fit, data, field: fit.decomp.predict(data, type="response"),
    "cox": lambda fit, data, field: fit.decomp.predict(data, type="survival", times=[10, 20]),
}


@pytest.mark.parametrize("version", [3])
@pytest.mark.parametrize("name", PREDICTIONS)
def test_format_3_predicts_as_when_it_was_saved(load, name):
    found = PREDICTIONS[name](load(name), load("data"), load("field"))
    assert_allclose(np.ravel(found), load("answers")[name], atol=1e-10)


@pytest.mark.parametrize("version", [3])
@pytest.mark.parametrize("name", ["fsa", "cv_fsa"])
def test_format_3_keeps_its_holdout(load, name):
    fit, answers = load(name), load("answers")
    assert_allclose(fit.decomp.score()["deviance"], answers[f"{name}_deviance"])
    assert_allclose(fit.decomp.estimates()[["coef", "se", "p"]], answers[f"{name}_estimates"], rtol=1e-4)


@pytest.mark.parametrize("version", [3])
def test_format_3_keeps_its_pairs_sites_and_sets(load):
    effects = load("fsa").decomp.effects()
    assert set(effects) == {"a", "b", "e", "zone", ("b", "a")}
    assert_allclose(effects["e"].missing_effect - effects["e"].mean(), 2, atol=0.3)
    assert load("cur").decomp.selected()["order"].tolist() == [1, 1, 2, 2]
    assert load("stability").decomp.selected()["credible_set"].to_dict() == {"c": 1, "a": 2, "d": 2}
