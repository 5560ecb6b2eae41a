import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr
from numpy.testing import assert_allclose

import xdecomp
from tests.cur import textbook
from tests.storage import MAIN_STORAGES, CountingSource, labelled
from xdecomp.algorithms.cur import correlation

VALUES = np.round(textbook.decaying((80, 6), noise=0.5), 1)
TARGET = np.round(VALUES[:, 0] - VALUES[:, 3] + np.random.default_rng(1).normal(size=80), 1)


def by_regression(values, target, kind):
    def rho(j):
        others = np.column_stack([np.ones(len(values)), np.delete(values, j, axis=1)])
        column, rest = (v - others @ np.linalg.lstsq(others, v)[0] for v in (values[:, j], target))
        return (
            0
            if column.std() < 1e-9
            else np.corrcoef(column if kind == "partial" else values[:, j], rest)[0, 1]
        )

    return np.array([rho(j) for j in range(values.shape[1])])


@pytest.mark.parametrize("storage", MAIN_STORAGES)
@pytest.mark.parametrize("kind", ["partial", "semipartial"])
@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_agrees_with_a_regression_for_each_column(streamed, storage, kind, method):
    values = np.column_stack([VALUES + 100, VALUES[:, 1] + VALUES[:, 2], np.ones(80)])
    fit = labelled(values, storage).decomp.cur(
        2, center=False, correlation=TARGET, correlation_type=kind, correlation_method=method
    )
    ranked = (lambda v: scipy.stats.rankdata(v, axis=0)) if method == "spearman" else (lambda v: v)
    expected = by_regression(ranked(values), ranked(TARGET), kind)
    assert_allclose(fit.correlation, expected, atol=1e-9)
    assert_allclose(fit.column_leverage, textbook.leverages(values, 2)[0] / (1 - expected**2), atol=1e-9)


@pytest.mark.parametrize("rows_for_signs", [0, 1000])
def test_kendall_inverts_the_matrix_of_taus(monkeypatch, rows_for_signs):
    monkeypatch.setattr(correlation, "_SIGN_PRODUCT_ROWS", rows_for_signs)
    inverse = np.linalg.inv(pd.DataFrame(np.column_stack([VALUES, TARGET])).corr("kendall"))
    expected = -inverse[-1, :-1] / np.sqrt(inverse[-1, -1] * inverse.diagonal()[:-1])
    assert_allclose(
        xdecomp.cur(VALUES, 2, correlation=TARGET, correlation_method="kendall").correlation, expected
    )


def test_the_target_is_matched_by_label_and_is_no_feature():
    table = pd.DataFrame(VALUES, np.arange(80) * 2, list("abcdef")).assign(y=TARGET)
    expected = xdecomp.cur(VALUES, 2, correlation=TARGET).correlation.values
    data = table.to_xarray()
    for source, target in (
        (table, "y"),
        (data, "y"),
        (data, ["y"]),
        (table, table.y[::-1]),
        (data, data.y[::-1]),
        (data.set_coords("y"), "y"),
        (xdecomp.as_dataarray(table), "y"),
        (xdecomp.as_dataarray(table).to_dataset(name="answers"), "y"),
    ):
        assert_allclose(xdecomp.cur(source, 2, correlation=target).correlation, expected)


@pytest.mark.parametrize("method", ["deim", "greedy"])
def test_the_sequential_rules_favour_a_correlated_column(method):
    last = np.argmax(xdecomp.cur(VALUES, 3, columns=1, method=method).column_order.values)
    assert (
        xdecomp.cur(
            VALUES, 3, method=method, correlation=VALUES[:, last] + 0.01 * np.sin(np.arange(80))
        ).column_order[last]
        == 1
    )


def test_missing_targets_can_be_dropped():
    target = np.where(np.arange(80) < 3, np.nan, TARGET)
    with pytest.raises(ValueError, match="correlation has 3 missing"):
        xdecomp.cur(VALUES, 2, correlation=target)
    assert_allclose(
        xdecomp.cur(VALUES, 2, correlation=target, missing="drop").correlation,
        by_regression(VALUES[3:], TARGET[3:], "partial"),
    )


@pytest.mark.parametrize(
    ("values", "target", "message"),
    [
        (VALUES[:6], TARGET[:6], "more observations than features"),
        (VALUES, np.ones(80), "constant"),
        (VALUES, VALUES[:, 0] + 1, "exactly"),
        (VALUES, TARGET[1:], "80 entries"),
        (VALUES, "y", "'y'"),
        (labelled(VALUES), xr.DataArray(TARGET, {"observation": np.arange(1, 81)}), "lacks 1.*: 0"),
    ],
)
def test_undefined_correlations_name_their_cause(values, target, message):
    with pytest.raises(ValueError, match=message):
        xdecomp.cur(values, 2, correlation=target)


def test_a_problem_too_large_is_refused_unread():
    source = CountingSource(np.broadcast_to(1.0, (100_000, 50)), (10_000, 50))
    with xdecomp.set_options(memory_budget="10MB"), pytest.raises(ValueError, match=r"needs.*MiB.*'pearson'"):
        xdecomp.cur(source.array, 2, correlation=np.arange(100_000), correlation_method="spearman")
    assert source.reads == 0
    with pytest.raises(ValueError, match=r"needs.*GiB.*fewer `variables`"):
        xdecomp.cur(da.ones((200_000, 100_000)), 2, correlation=np.arange(200_000))
