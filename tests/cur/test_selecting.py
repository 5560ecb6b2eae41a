"""The picks for many samples equal single fits on their rows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import xdecomp
from tests.cur import textbook
from tests.storage import MAIN_STORAGES, stored
from xdecomp.api.cur.resampling import selecting
from xdecomp.runtime import running

PRICES = np.linspace(1, 3, 30)
CALLS = [
    {"n_columns": 6},
    {"standardize": True},
    {"n_columns": 5, "center": False, "noise": 0.3, "weights": True},
    {"cost": PRICES, "max_cost": 9, "include": [3], "exclude": [0, 1], "standardize": True},
    {"feature_groups": np.arange(30) % 3, "per_group": 2, "feature_weights": PRICES},
    *({"k": 3, "n_columns": 6, "method": method} for method in ("leverage", "mixture", "random", "deim")),
    {"n_columns": 4, "missing": "pairwise", "standardize": True, "weights": True},
    {"n_columns": 4, "missing": "mean"},
    {"max_error": 0.5, "rows": 1},
    {"k": 3, "correlation": True},
    {"n_columns": 3, "target": np.arange(30) < 9, "together": np.arange(30) // 3, "standardize": True},
    {"n_columns": 4, "target": True, "adjust": True},
]


def picks_of(data, masks, **options):
    with running("stability"):
        problem = selecting(data, None, **options)
        return [problem.prepared.layout.features.positions[row[0] != 0] for row in problem.select(masks)]


@pytest.mark.parametrize("rows", [90, 1200])
@pytest.mark.parametrize("number", range(len(CALLS)), ids=lambda number: "-".join(CALLS[number]))
def test_samples_equal_single_fits(streamed, rows, number):
    rng, call = np.random.default_rng(number), CALLS[number]
    values = textbook.smooth_field(rows, 30, width=0.1, noise=0.4) + 2
    masks = [np.ones(rows, bool), *(rng.random((2, rows)) < 0.55)]
    values[masks[1], 7] = 2
    if "missing" in call:
        values[rng.random(values.shape) < 0.1] = np.nan
    by_row = {
        name: rng.random(rows) + 0.5
        for name, value in call.items()
        if value is True and name != "standardize"
    }
    found = picks_of(stored(values, MAIN_STORAGES[number % 4]), masks, **call | by_row)
    for mask, chosen in zip(masks, found, strict=True):
        fit = xdecomp.cur(values[mask], **call | {name: own[mask] for name, own in by_row.items()})
        assert_array_equal(chosen, np.flatnonzero(fit.column_order))


@pytest.mark.parametrize("shape", [(1300, 400), (600, 1600), (80, 12_000)])
def test_shortlists_are_those_of_single_fits(shape):
    values = textbook.smooth_field(*shape, noise=0.3)
    masks = [np.ones(shape[0], bool), np.arange(shape[0]) % 2 == 0]
    for mask, chosen in zip(masks, picks_of(values, masks, k=3, n_columns=10), strict=True):
        assert_array_equal(chosen, np.flatnonzero(xdecomp.cur(values[mask], 3, n_columns=10).column_order))
