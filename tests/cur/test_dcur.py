import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import xdecomp
from tests.cur import textbook
from tests.storage import CountingSource, round_trip

METHODS = ["leverage", "mixture", "random", "deim", "greedy"]


def awkward(kind, shape, rng):
    values = textbook.decaying(shape, rng.integers(100))
    if kind == "collinear":
        values[:, 0] *= 5
        values[:, 1], values[:, 2], values[1] = values[:, 0], values[:, 0] - 2 * values[:, 3], values[0]
    elif kind == "low rank":
        values = rng.normal(size=(shape[0], 4)) @ rng.normal(size=(4, shape[1]))
    elif kind == "scales":
        values *= np.append(np.ones(4), 10.0 ** rng.choice([-11, -9.5, -5, 0], shape[1] - 4))
    return values


@settings(max_examples=60)
@given(
    st.integers(0, 10_000),
    st.sampled_from(["plain", "collinear", "low rank", "scales"]),
    st.sampled_from([(30, 12), (10, 24)]),
    st.sampled_from(METHODS),
    st.booleans(),
)
def test_every_stage_equals_cur(seed, kind, shape, method, correlated):
    rng = np.random.default_rng(seed)
    values, options = awkward(kind, shape, rng), {"method": method, "center": seed % 2 == 0}
    if correlated and shape[0] > shape[1]:
        options["correlation"] = rng.normal(size=shape[0])
    rows, columns = (rng.choice(size, 2, replace=False) + 1 for size in shape)
    stages = xdecomp.dcur(
        values, 3, n_columns=columns, n_rows=[*rows, shape[0]][-(seed % 3) - 1 :], **options
    )
    for (k, n_columns, n_rows), error in stages.relative_error.to_series().items():
        fit = xdecomp.cur(values, k, n_columns=n_columns, n_rows=n_rows, cv=0, **options)
        assert_allclose(error, fit.relative_error, rtol=1e-7, atol=2e-8 if kind == "scales" else 1e-10)
        assert_allclose(stages.svd_error.sel(k=k), fit.svd_error, rtol=1e-7, atol=1e-10)
        if method == "mixture":
            assert stages.columns_kept.sel(k=k, n_columns=n_columns) == fit.n_columns


@pytest.mark.parametrize("method", METHODS)
def test_reads_do_not_grow_with_the_grid(method):
    def reads(**options):
        source = CountingSource(textbook.decaying((40_000, 30)), (40_000, 30))
        with xdecomp.set_options(memory_budget="10MB"):
            xdecomp.dcur(source.array, columns=0.5, method=method, **options)
        return source.reads

    assert reads(k=10, dynamic_columns=True, n_rows=[2, 5, 20]) == reads(k=1, n_rows=20) <= 4


def test_optimal_stage_follows_the_drops():
    stages = xdecomp.dcur(textbook.decaying((50, 20)), 2, n_columns=[1, 2, 3, 4], n_rows=[5, 6, 7])
    errors = np.einsum("k,c,r->kcr", [0.9, 1], [1, 0.5, 0.4, 0.38], [1, 0.99, 0.5])
    stages["relative_error"] = stages.relative_error.copy(data=errors)
    for limit, columns in ((60, 2), (80, 3), (100, 4)):
        best = stages.decomp.optimal_stage(limit)
        assert (best.k, best.n_columns, best.n_rows) == (1, columns, 7)
        assert best.relative_error == errors[0, columns - 1, 2]
    assert_allclose(best.error_by_rows, errors.mean(axis=(0, 1)))
    with pytest.raises(ValueError, match="limit"):
        stages.decomp.optimal_stage(0)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "form",
    [
        lambda table: table,
        xr.Dataset.from_dataframe,
        lambda table: xdecomp.as_dataarray(table).to_dataset(name="X"),
    ],
)
def test_refit_remembers_every_setting(tmp_path, method, form):
    table = pd.DataFrame(textbook.decaying((60, 13), noise=0.3), columns=list("abcdefghijkly"))
    table.iloc[3, 2] = np.nan
    weights = pd.Series(np.linspace(1, 2, 11), list("bcdefghijkl"))
    options = {
        "method": method,
        "standardize": True,
        "missing": "mean",
        "variables": slice("b", "l"),
        "random_state": 3,
    }
    options |= {
        "correlation": "y",
        "correlation_type": "semipartial",
        "correlation_method": "spearman",
        "feature_weights": weights,
    }
    stages = xdecomp.dcur(
        form(table), 3, columns=0.6, rows=0.5, dynamic_columns=True, dynamic_rows=True, skip=0.2, **options
    )
    opened = round_trip(stages, tmp_path, "nc")
    best = opened.decomp.optimal_stage()
    expected = xdecomp.cur(form(table), best.k, n_columns=best.n_columns, n_rows=best.n_rows, **options)
    refitted = opened.decomp.refit(form(table))
    assert_allclose(refitted.relative_error, best.relative_error)
    if method == "greedy":
        # A stage's picks are those without a ridge.
        names = ["column_order", "row_order", "U", "correlation"]
        expected = xdecomp.cur(
            form(table), best.k, n_columns=best.n_columns, n_rows=best.n_rows, cv=0, **options
        )
        xr.testing.assert_allclose(refitted[names], expected[names])
    else:
        xr.testing.assert_allclose(refitted, expected)
    assert_allclose(opened.decomp.refit(form(table.iloc[::-1, ::-1]).copy()).svd_error, expected.svd_error)
    assert opened.isel(k=0, n_columns=1, n_rows=1).decomp.refit(form(table)).k == 1
    assert "optimal stage" in opened.decomp.summary()


def test_a_grid_too_large_is_refused_before_the_svd():
    stages = []
    with (
        xdecomp.set_options(memory_budget="5MB"),
        pytest.raises(ValueError, match=r"grid of 50 × 99.*needs.*MiB.*skip"),
    ):
        xdecomp.dcur(
            textbook.decaying((2000, 100)),
            50,
            columns=0.99,
            rows=0.9,
            dynamic_columns=True,
            dynamic_rows=True,
            skip=1e-9,
            callback=lambda state: stages.append(state.stage),
        )
    assert "singular vectors" not in stages
