"""A sample, and its covariance, against NumPy on the sample's own rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.storage import DEVICES, MAIN_STORAGES, CountingSource, stored
from xdecomp.labels import open_table, prepare
from xdecomp.linalg import over_samples
from xdecomp.matrix import resample

ROWS = 60
FOLDS = [(np.arange(ROWS) % 4 != fold) * (1.0 + np.arange(ROWS) % 3) for fold in range(4)]


def numbers():
    """Column 1 is far from zero, and columns 2 and 3 are constant without the rows of fold 0."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(ROWS, 6)) * (rng.random((ROWS, 6)) < 0.7)
    values[:, 1], values[:, 2], values[:, 3] = 1e7 + rng.normal(size=ROWS), 0.1, 0
    values[4, 2:4] = 5
    return values


def textbook(values, weights):
    """Filled, centred and of mean square 1 under the weights."""
    rows = weights > 0
    anchored = values - np.nanmedian(values[rows], axis=0)
    mean = np.ma.average(np.ma.masked_invalid(anchored[rows]), axis=0, weights=weights[rows]).data
    centred = np.nan_to_num(anchored - mean)
    spread = np.sqrt(np.average(centred[rows] ** 2, axis=0, weights=weights[rows]))
    return centred / np.where(spread > 0, spread, np.inf)


def check(sample, values, weights, sizes):
    expected, rows = textbook(values, weights) * sizes, weights > 0
    weights = weights * rows.sum() / weights.sum()
    assert_array_equal(sample.varies, expected.any(axis=0))
    assert_allclose(sample.matrix.to_dense(), expected, rtol=1e-7, atol=1e-7)
    assert_allclose((sample.matrix @ np.ones(6))[rows], expected[rows].sum(axis=1), atol=1e-7)
    assert_allclose(sample.weighted.gram(), expected[rows].T * weights[rows] @ expected[rows], atol=1e-6)
    assert_allclose(sample.weighted.column_squares(), rows.sum() * sizes**2 * sample.varies)


@pytest.mark.parametrize("trouble", [None, "gaps", 1e13, 9.97e36])
@pytest.mark.parametrize("storage", [*MAIN_STORAGES, *DEVICES])
def test_samples_depend_on_their_own_rows_alone(streamed, storage, trouble):
    values, sizes = numbers(), np.arange(1.0, 7)
    if trouble == "gaps":
        values[[1, 2, 8, 9, 30], [0, 0, 0, 1, 5]] = np.nan
    elif trouble:
        values[8, :2] = trouble
    table = open_table(stored(values, storage))
    matrix = prepare(table, standardize=True, missing="mean", feature_weights=sizes).matrix
    sizes = sizes * np.sqrt((ROWS - 1) / ROWS)
    check(resample(matrix, FOLDS[0], center=True, standardize=True), values, FOLDS[0], sizes)
    samples = over_samples(lambda s, c: s, matrix, FOLDS, center=True, standardize=True, n_products=10)
    for sample, weights in zip(samples, FOLDS, strict=True):
        check(sample, values, weights, sizes)


@given(st.integers(0, 99), st.booleans(), st.booleans(), st.booleans(), st.booleans())
def test_center_and_scale_describe_the_sample_of_any_view(seed, center, standardize, deflated, shared):
    rng = np.random.default_rng(seed)
    matrix = prepare(open_table(rng.normal(3, size=(ROWS, 4))), center=bool(seed % 2)).matrix
    matrix = matrix.minus(rng.random(ROWS), rng.random(4)) if deflated else matrix
    values, weights = matrix.to_dense(), FOLDS if shared else rng.poisson(1, (3, ROWS)).astype(float)
    arguments = {"center": center, "standardize": standardize, "n_products": 10}
    found = over_samples(lambda *both: both, matrix, weights, **arguments)
    for own, (sample, covariance) in zip(weights, found, strict=True):
        assert_allclose(sample.center, np.average(values, 0, own) * (center or standardize), atol=1e-12)
        expected = (values - sample.center) / sample.scale
        assert_allclose(sample.matrix.to_dense(), expected, atol=1e-12)
        assert_allclose(covariance.to_dense(), expected.T * sample.weights @ expected, atol=1e-10)
        assert_allclose(
            sample.scale if not standardize else np.average(expected**2, 0, own) / (values**2).mean(0), 1
        )


def test_folds_get_their_statistics_and_gram_matrices_from_one_read(streamed):
    source = CountingSource(np.random.default_rng(0).normal(size=(ROWS, 5)), (10, 5))
    matrix = prepare(open_table(source.array), center=True).matrix
    over_samples(lambda s, c: c.leading(2), matrix, FOLDS, center=True, standardize=True, n_products=10)
    assert source.reads == 2


@pytest.mark.parametrize("rank", [0, 2])
@pytest.mark.parametrize("storage", [*MAIN_STORAGES, *DEVICES, "csc", "dask_columns"])
def test_prepare_with_weights_agrees_with_numpy(streamed, storage, rank):
    values, weights = numbers()[:, [0, 1, 4, 5]], FOLDS[0] * 1e-3
    values[0, 0], values[7] = 1e9, np.nan
    prepared = prepare(open_table(stored(values, storage)), standardize=True, weights=weights, rank=rank)
    values, weights = np.delete(values, 7, axis=0), np.delete(weights, 7)
    covariance = np.cov(values.T, aweights=weights)
    assert_allclose(prepared.center, np.average(values, 0, weights))
    assert_allclose(prepared.scale, np.sqrt(covariance.diagonal()))
    assert_allclose(prepared.row_weights, weights / weights.mean())
    gram = prepared.weighted.gram()
    assert_allclose(gram / gram[0, 0], covariance / np.outer(prepared.scale, prepared.scale), atol=1e-7)
    assert_allclose(resample(prepared.matrix, weights, center=True, standardize=True).scale, 1)
