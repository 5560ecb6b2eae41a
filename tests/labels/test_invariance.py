"""Reordering or relabelling the data, its target or new data changes no answer, in any method."""

from functools import cache

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import xarray as xr
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import xdecomp
from tests.methods import ANSWERS, METHODS, problem
from tests.storage import stored

N, P = 40, 12
X, Y = problem(N, P, density=0.8)
NEW = problem(N + 5, P)[0][:5]
# Each turns an identity, from 0, into a label that sorts in another order.
LABELS = {
    "text": lambda ids: np.array([f"n{(7 * i) % 41}" for i in ids], dtype=object),
    "integers": lambda ids: 3 + (11 * ids) % 41,
    "floats": lambda ids: -0.1 * ids,
    "positions": lambda ids: ids,
}


def array(values, rows, columns, storage="numpy"):
    return xdecomp.as_dataarray(stored(values, storage)).assign_coords(observation=rows, variable=columns)


def curvilinear(values, rows, columns):
    """Each feature lies anywhere on the grid, and only its place tells which it is."""
    place = pd.Index(np.sort(columns)).get_indexer(columns).reshape(3, 4)
    coords = {
        "observation": rows,
        "lat": (("y", "x"), 1.0 * (place // 2)),
        "lon": (("y", "x"), 1.0 * (place % 2)),
    }
    return xr.DataArray(values.reshape(-1, 3, 4), coords, ("observation", "y", "x"))


def auxiliary(values, rows, columns):
    return xr.DataArray(
        values, {"row": ("observation", rows), "name": ("site", columns)}, ("observation", "site")
    )


KINDS = {
    "table": pd.DataFrame,
    "renumbered table": lambda values, rows, columns: pd.DataFrame(values, columns=columns),
    "dataset": lambda *parts: array(*parts).to_dataset("variable"),
    "dense": array,
    "sparse": lambda *parts: array(*parts, "csr"),
    "dask": lambda *parts: array(*parts, "dask_grid"),
    "auxiliary": auxiliary,
    "set_xindex": lambda *parts: auxiliary(*parts).set_xindex("row").set_xindex("name"),
    "curvilinear": curvilinear,
    "anndata": lambda values, rows, columns: anndata.AnnData(
        sp.csr_matrix(values), pd.DataFrame(index=rows.astype(str)), pd.DataFrame(index=columns.astype(str))
    ),
    "polars": lambda values, rows, columns: pl.DataFrame(values, list(map(str, columns)), orient="row"),
}


@cache
def expected_fit(method):
    return METHODS[method](X, Y)


def by_identity(fit, name, rows, columns):
    """A variable with its observations and features flattened, last, and back in their first order."""
    variable, layout = fit[name].variable, xdecomp.labels.Layout.of_result(fit) if "center" in fit else None
    for axis, ids in ((layout.observations, rows), (layout.features, columns)) if layout else ():
        if set(axis.dims) <= set(variable.dims):
            return axis.flatten(variable)[..., np.argsort(ids)]
    return variable.values


def assert_same_by_identity(method, fit, expected, rows, columns):
    for name in ANSWERS[method]:
        assert_allclose(
            by_identity(fit, name, rows, columns),
            by_identity(expected, name, np.arange(N), np.arange(P)),
            rtol=1e-4,
            atol=1e-5,
            err_msg=name,
        )


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=12)
@given(
    kind=st.sampled_from(list(KINDS)),
    labels=st.tuples(*[st.sampled_from(list(LABELS))] * 2),
    seed=st.integers(0, 2**16),
)
def test_any_order_and_any_labels_give_the_same_answer_or_an_error(method, kind, labels, seed):
    rng, (row_label, column_label) = np.random.default_rng(seed), map(LABELS.get, labels)
    rows, columns, target_rows, new_columns = map(rng.permutation, (N, P, N, P))
    data = KINDS[kind](X[rows][:, columns], row_label(rows), column_label(columns))
    index = pd.Index(row_label(target_rows), name="row")
    index = index.astype(str) if kind == "anndata" else index
    y = pd.Series(Y[target_rows], index)
    if kind == "renumbered table" and method in ("supsvd", "fsa", "cv_fsa"):
        with pytest.raises(ValueError, match=r"lacks|default RangeIndex"):
            METHODS[method](data, y)
    if kind in ("renumbered table", "polars"):
        y = Y[rows]
    fit, expected = METHODS[method](data, y), expected_fit(method)
    assert_same_by_identity(method, fit, expected, rows, columns)
    if method in ("cur", "gpower", "supsvd", "fsa", "cv_fsa"):
        new = KINDS[kind](NEW[:, new_columns], row_label(np.arange(5)), column_label(new_columns))
        assert_allclose(fit.decomp.transform(new), expected.decomp.transform(NEW), rtol=1e-4, atol=1e-5)


# Every method meets every kind at least once, whatever is drawn.
for number, kind in enumerate(KINDS):
    labels = (list(LABELS)[number % 4], list(LABELS)[number // 3])
    example(kind=kind, labels=labels, seed=number)(
        test_any_order_and_any_labels_give_the_same_answer_or_an_error
    )


WEIGHTS, PRICES = 1 + np.arange(N) % 4, 1 + np.arange(P) % 3
# Each takes functions that label an array by observation and by feature.
STUDIES = {
    "cur": lambda row, column: {
        "cost": column(PRICES),
        "exclude": column(np.arange(P) < 2),
        "feature_groups": column(np.arange(P) // 3),
        "per_group": 1,
        "groups": row(np.arange(N) % 5),
    },
    "gpower": lambda row, column: {"exclude": column(np.arange(P) < 2), "feature_weights": column(PRICES)},
    "supsvd": lambda row, column: {"groups": row(np.arange(N) % 5), "feature_weights": column(PRICES)},
    "fsa": lambda row, column: {
        "include": column(np.arange(P) == 7),
        "sign": column(np.arange(P) % 3 - 1),
        "adjust": row(np.array(["u", "v", "w", "x"])[np.arange(N) // 10]),
        "offset": row(X[::-1, 0]),
        "groups": row(np.arange(N) % 5),
    },
}


@pytest.mark.parametrize("method", STUDIES)
@settings(max_examples=6)
@given(
    kind=st.sampled_from(["table", "dataset", "sparse", "auxiliary", "anndata"]), seed=st.integers(0, 2**16)
)
def test_each_argument_may_come_in_an_order_of_its_own(method, kind, seed):
    rng, label = np.random.default_rng(seed), LABELS["text"]

    def shuffled(values):
        order = rng.permutation(len(values))
        return pd.Series(values[order], label(order))

    rows, columns = rng.permutation(N), rng.permutation(P)
    data = KINDS[kind](X[rows][:, columns], label(rows), label(columns))
    fit = METHODS[method](data, shuffled(Y), weights=shuffled(WEIGHTS), **STUDIES[method](shuffled, shuffled))
    expected = METHODS[method](X, Y, weights=WEIGHTS, **STUDIES[method](np.asarray, np.asarray))
    assert_same_by_identity(method, fit, expected, rows, columns)


@pytest.mark.parametrize(
    ("method", "arguments"),
    [("cur", {}), ("gpower", {"n_nonzero": 3}), ("supsvd", {"n_nonzero": 3}), ("fsa", {})],
)
@settings(max_examples=3)
@given(seed=st.integers(0, 2**16))
def test_stability_draws_the_same_subsamples_in_any_order(method, arguments, seed):
    rng, table = np.random.default_rng(seed), pd.DataFrame(X)
    arguments = arguments | ({"y": pd.Series(Y)} if method in ("supsvd", "fsa") else {})
    found, expected = (
        xdecomp.stability(data, method, k=2, n_resamples=6, **arguments)
        for data in (table.iloc[rng.permutation(N), rng.permutation(P)], table)
    )
    assert_allclose(found.frequency.sortby("variable"), expected.frequency)
