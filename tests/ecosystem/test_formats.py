"""Results saved in format 1 must open and work in every release. Never regenerate these files."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import xdecomp  # noqa: F401
from tests.methods import METHODS

FOLDER = Path(__file__).parents[1] / "fixtures" / "format1"


def load(name):
    return xr.load_dataset(FOLDER / f"{name}.nc")


@pytest.mark.parametrize("method", METHODS)
def test_each_kind_reports_and_plots(method):
    fit = load(method)
    assert (fit.attrs["xdecomp_method"], fit.attrs["xdecomp_format"]) == (method, 1)
    assert len(str(fit.decomp.summary()).splitlines()) > 3
    assert len(fit.decomp.plot().traverse()) > 0
    with pytest.raises(ValueError, match=r"format 3.*Upgrade"):
        fit.assign_attrs(xdecomp_format=3).decomp.summary()


def test_cur_and_dcur_reproduce_their_errors():
    data, fit, stages = load("data")[list("abcdefgh")], load("cur"), load("dcur")
    residual = (fit.decomp.reconstruct(data) - data).to_dataarray()
    assert_allclose(np.linalg.norm(residual), fit.absolute_error)
    assert list(fit.decomp.transform(data)["variable"]) == list(fit.decomp.selected().index)
    assert_allclose(stages.decomp.refit(data).relative_error, stages.decomp.optimal_stage().relative_error)


def test_components_reproduce_their_scores():
    data, path, supervised = load("data"), load("gpower_path"), load("supsvd")
    for fit in (load("gpower"), path.isel(rho=1)):
        assert_allclose(fit.decomp.transform(data), fit.scores)
    assert_allclose(supervised.decomp.transform(data, "y"), supervised.scores)
    assert_allclose(supervised.decomp.predict(data).mean("sample"), supervised.center)


@pytest.mark.parametrize("method", ["fsa", "cv_fsa"])
def test_models_reproduce_their_fitted_values(method):
    fit = load(method)
    assert_allclose(
        fit.decomp.predict(load("data"), k=2), fit.fitted.sel(k=2) if "k" in fit.dims else fit.fitted
    )
    assert set(fit.decomp.selected(k=2).index) == {"b", "d"}
