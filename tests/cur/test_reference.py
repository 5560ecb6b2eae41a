"""The answers of R's dCUR on AASP, and the examples of its manual."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import xdecomp
from tests.data import read_table, reference
from tests.storage import MAIN_STORAGES, labelled

SURVEY = slice("hoessem", "notabachillerato")
R_DEFAULTS = {"method": "leverage", "center": False}


@pytest.fixture(scope="module")
def aasp():
    return xr.Dataset.from_dataframe(read_table("aasp"))


@pytest.mark.parametrize("storage", [*MAIN_STORAGES, "coo", "dataset", "frame"])
@pytest.mark.parametrize("case", ["all_rows", "quarter", "raw", "partial", "semipartial"])
def test_cur(aasp, streamed, case, storage):
    answers, table = reference("cur"), read_table("aasp")
    expected = answers[case]
    names = [name for name in table.columns[:200] if name not in answers.get(expected.get("without"), ())]
    data = {"dataset": aasp, "frame": table}.get(storage)
    data = labelled(table, storage, table.columns) if data is None else data
    fit = xdecomp.cur(data, variables=names, **R_DEFAULTS | expected["call"])
    assert list(fit.decomp.selected().index) == expected["columns"]
    assert set(fit.decomp.selected("rows").index) == set(expected["rows"])
    for name in ("column_leverage", "row_leverage", "relative_error", "absolute_error"):
        assert_allclose(fit[name], expected[name], rtol=1e-8, atol=1e-12)


def test_mixture(aasp):
    expected = reference("cur")["mixture"]
    fit = aasp.decomp.cur(variables=SURVEY, **expected["call"])
    assert list(fit.decomp.selected().index) == expected["columns"]
    assert_allclose(fit.relative_error, expected["relative_error"], rtol=1e-8)
    for axis, size in (("column", 200), ("row", 638)):
        theirs = expected[f"mixture_{axis}s"]
        assert fit[f"{axis}_mixture_model"] == theirs["model"]
        assert fit[f"{axis}_mixture_size"] == theirs["n_components"]
        assert_allclose(
            fit[f"{axis}_bic"].max() - 2 * size * np.log(1000), theirs["bic_of_1000x_leverage"], atol=0.2
        )


@pytest.mark.parametrize("storage", MAIN_STORAGES)
def test_dynamic(streamed, storage):
    expected, table = reference("cur")["dynamic"], read_table("aasp").iloc[:, :200]
    stages = labelled(table, storage, table.columns).decomp.dcur(**expected["call"])
    points = {name: xr.DataArray(expected["stages"][name]) for name in ("k", "n_columns", "n_rows")}
    assert stages.relative_error.size == 240
    assert_allclose(stages.relative_error.sel(points), expected["stages"]["relative_error"], rtol=1e-8)
    best = stages.decomp.optimal_stage(limit=80)
    assert {name: best[name].item() for name in expected["optimal"]} == expected["optimal"]


def test_variance_is_of_the_squared_singular_values(aasp):
    spectrum = aasp.decomp.var_exp(variables=SURVEY, standardize=True)
    assert spectrum.sizes["component"] == 200
    assert np.count_nonzero(spectrum.singular_values) == 193
    assert_allclose(spectrum.cumulative_variance_ratio[-1], 1)
    assert aasp.decomp.cur(variables=SURVEY, standardize=True).k == 72
    assert "72" in str(spectrum.decomp.summary())


@pytest.mark.parametrize("kind", ["partial", "semipartial"])
@pytest.mark.parametrize("method", ["pearson", "spearman", "kendall"])
def test_manual_correlation_example_ignores_the_targets_units(aasp, kind, method):
    call = {"variables": SURVEY, "k": 20, "rows": 1, "columns": 0.2, "standardize": True, "method": "mixture"}
    call |= {"correlation_type": kind, "correlation_method": method}
    fit = aasp.decomp.cur(correlation="R1", **call)
    xr.testing.assert_allclose(
        fit, aasp.decomp.cur(correlation=aasp.R1 * 1e6 + 3, **call), rtol=1e-7, atol=1e-9
    )
    if method == "pearson":
        assert set(fit["variable"].values[fit.correlation == 0]) == set(
            reference("cur")["collinear_variables"]
        )


def test_manual_mixture_example_keeps_every_row(aasp):
    fit = aasp.decomp.cur(
        20, variables=SURVEY, rows=0.9999999, columns=0.1, standardize=True, method="mixture"
    )
    assert (fit.n_columns, fit.n_rows) == (21, 638)


def test_manual_dynamic_example(aasp):
    stages = aasp.decomp.dcur(
        15,
        variables=SURVEY,
        rows=0.25,
        columns=0.25,
        skip=0.1,
        standardize=True,
        dynamic_columns=True,
        dynamic_rows=True,
    )
    assert list(stages.n_columns) == [2, 22, 42, 50]
    assert list(stages.n_rows) == [7, 71, 134, 160]
    best, fit = stages.decomp.optimal_stage(), stages.decomp.refit(aasp)
    assert (fit.k, fit.n_columns, fit.n_rows) == (best.k, best.n_columns, best.n_rows) == (15, 42, 134)
    assert_allclose(fit.relative_error, best.relative_error, rtol=1e-9)
