"""Fixed and barred features, costs, quotas, the observations' weights, and pairwise covariances."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold

import xdecomp
from tests.cur import textbook
from tests.cur.textbook import picks
from tests.data import read_table
from tests.storage import MAIN_STORAGES, labelled, round_trip, stored

METHODS = ["leverage", "mixture", "random", "deim", "greedy"]
VALUES = textbook.decaying((60, 12), noise=0.3)
CENTRED = VALUES - VALUES.mean(axis=0)
GROUPS = np.array(list("aaaabbbbcccc"))


@given(st.integers(0, 10_000), st.sampled_from(METHODS), st.sampled_from(MAIN_STORAGES), st.integers(3, 6))
def test_every_method_keeps_to_the_constraints(seed, method, storage, count):
    order = np.random.default_rng(seed).permutation(12).tolist()
    include, exclude = sorted(order[:2]), order[2:4]
    options = {"include": include, "exclude": exclude, "feature_groups": GROUPS, "per_group": 2}
    fit = xdecomp.cur(stored(VALUES, storage), 3, n_columns=count, method=method, **options)
    chosen = picks(fit.column_order)
    assert list(chosen[:2]) == include
    assert not set(chosen) & set(exclude)
    assert len(chosen) == count or method == "mixture"
    assert fit.decomp.selected()["group"].value_counts().max() <= 2
    assert_allclose(fit.relative_error, textbook.error(CENTRED, chosen, picks(fit.row_order)))

    def is_open(earlier, j):
        return j not in exclude and np.sum(GROUPS[earlier] == GROUPS[j]) < 2

    if method == "greedy":
        members = [(group == GROUPS) & ~np.isin(np.arange(12), exclude) for group in "abc"]
        shared = 2**0.5 * np.array([np.linalg.svd(CENTRED * member)[2][0] for member in members])
        expected = textbook.ridge_greedy(
            CENTRED, count, float(fit.selection_ridge), include, is_open, also=shared
        )
        assert_array_equal(chosen, expected)
    elif method == "leverage":
        expected = list(include)
        for j in np.argsort(-textbook.leverages(CENTRED, 3)[0]):
            expected += [j] * bool(j not in expected and is_open(expected, j))
        assert_array_equal(chosen, expected[:count])


def test_folds_keep_to_the_constraints():
    # Feature 0 is the only good reading of a signal that all share.
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 1)) + rng.normal(size=(200, 20)) * (np.arange(20) > 0)
    free, barred = (xdecomp.cur(values, n_columns=1, exclude=exclude) for exclude in (None, [0]))
    assert free.prediction_sd[0] < 1e-6
    assert barred.prediction_sd[0] == pytest.approx(0.5**0.5, rel=0.15)
    assert xdecomp.cur(values, n_columns=1, include=[7]).prediction_sd[7] < 1e-6


def test_a_barred_region_is_still_predicted():
    ocean = xdecomp.datasets.make_ocean_field()
    field = ocean[next(iter(ocean.data_vars))]
    region, station = field.lon > field.lon.median(), field[0].to_series().dropna().index[0]
    fit = field[:-12].decomp.cur(n_columns=8, exclude=region, include=[station])
    assert fit.decomp.selected().index[0] == station
    assert not fit.column_order.where(region, 0).any()
    error, null = (
        ((guess - field[-12:]) ** 2).where(region).mean()
        for guess in (fit.decomp.predict(field[-12:]), fit.center)
    )
    assert error < 0.5 * null


def test_small_cases_come_close_to_an_exhaustive_search():
    shares = []
    for seed in range(12):
        values, cost = (
            textbook.decaying((60, 9), seed, noise=0.3),
            np.random.default_rng(seed).uniform(1, 5, 9),
        )
        values, groups = values - values.mean(axis=0), np.arange(9) % 3
        sets = [list(s) for size in range(1, 7) for s in combinations(range(9), size)]
        for options, admits in (
            ({"cost": cost, "max_cost": 7}, lambda s, cost=cost: cost[s].sum() <= 7),
            (
                {"feature_groups": groups, "per_group": 1},
                lambda s, groups=groups: len(set(groups[s])) == len(s),
            ),
        ):
            fit = xdecomp.cur(values, rows=1, **options)
            assert admits(picks(fit.column_order))
            least = min(textbook.error(values, s, slice(None)) for s in sets if admits(s))
            shares.append((1 - fit.relative_error**2) / (1 - least**2))
    assert np.mean(shares) > 0.97
    assert min(shares) > 0.85


def test_picks_go_by_gain_for_the_price():
    cost = np.linspace(1, 9, 12)
    fit = xdecomp.cur(VALUES, n_columns=5, cost=cost)
    expected = textbook.ridge_greedy(CENTRED, 5, float(fit.selection_ridge), prices=cost)
    assert_array_equal(picks(fit.column_order), expected)
    assert_allclose(fit.total_cost, cost[expected].sum())
    assert_allclose(fit.decomp.selected()["cost"], cost[expected])
    free = xdecomp.cur(VALUES, cost=np.arange(12) // 3, max_cost=0)
    assert set(picks(free.column_order)) == {0, 1, 2}


def test_one_dear_pick_can_beat_cheap_ones():
    values = np.random.default_rng(0).normal(size=(100, 2)) * [1, 2]
    assert_array_equal(xdecomp.cur(values, cost=[1, 10], max_cost=10).column_order, [0, 1])


def test_constraints_hold_where_only_a_pool_is_searched():
    values, groups = textbook.smooth_field(30, 20_000), np.arange(20_000) // 500
    values[:, groups == 7] *= 0.01
    fit = xdecomp.cur(
        values, feature_groups=groups, per_group=1, include=[3], exclude=np.arange(20_000) % 2 == 0
    )
    chosen = picks(fit.column_order)
    assert_array_equal(np.sort(groups[chosen]), np.arange(40))
    assert chosen[0] == 3
    assert (chosen % 2).all()


@pytest.mark.parametrize("standardize", [False, True])
def test_two_items_a_scale_beat_the_highest_item_total_correlations(standardize):
    items = read_table("bfi_items").set_index("item")
    answers, scales, leads = read_table("bfi")[items.index] * items["sign"], items["scale"], []

    def totals(people, chosen):
        return people[chosen].T.groupby(scales).sum().T

    for seed in range(6):
        train = answers.sample(frac=0.5, random_state=seed)
        test, complete = answers.drop(train.index).dropna(), train.dropna()
        fit = xdecomp.cur(
            train, feature_groups=scales, per_group=2, missing="pairwise", standardize=standardize
        )
        item_total = complete.corrwith(totals(complete, items.index)[scales].set_axis(items.index, axis=1))
        choices = fit.decomp.selected().index, item_total.sort_values().groupby(scales).tail(2).index
        ours, theirs = (totals(test, chosen).corrwith(totals(test, items.index)).mean() for chosen in choices)
        leads.append(ours - theirs)
    assert np.mean(leads) >= 0


def test_quotas_by_name():
    data = labelled(VALUES).assign_coords(scale=("variable", [*GROUPS[:-1], None]))
    for quotas in ({"a": 1, "b": 0, "c": 3}, pd.Series({"c": 3, "b": 0, "a": 1}), [1, 0, 3]):
        table = data.decomp.cur(feature_groups="scale", per_group=quotas).decomp.selected()
        assert sorted(table["group"]) == list("accc")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"include": ["x1"], "exclude": ["x1", "x2"]}, "include and exclude both name 'x1'"),
        ({"include": ["x1", "x2"], "n_columns": 1}, "include names 2 features, but only 1"),
        ({"include": ["x12"]}, "include names 'x12'.*constant"),
        ({"include": ["y"]}, "include.*'y'"),
        ({"exclude": np.ones(13, bool)}, "exclude leaves no feature"),
        ({"exclude": ["x1"], "n_columns": 12}, "n_columns=12.*11 columns.*exclude"),
        ({"cost": np.ones(13), "max_cost": 0.5}, "max_cost=0.5 buys nothing.*1"),
        ({"cost": np.ones(13), "max_cost": 1, "include": ["x1", "x2"]}, "include cost 2.*max_cost=1"),
        ({"cost": -np.eye(13)[4]}, "cost is negative or NaN at 'x4'"),
        ({"cost": np.ones(13), "method": "deim"}, "cost needs method='greedy'"),
        ({"max_cost": 3}, "max_cost needs cost"),
        ({"per_group": 3}, "feature_groups.*per_group"),
        ({"feature_groups": "scale", "per_group": 1, "n_columns": 4}, "n_columns=4.*3 columns.*per_group"),
        ({"feature_groups": "scale", "per_group": 1, "include": ["x0", "x1"]}, "'x0', 'x1'.*'a'.*allows 1"),
        ({"feature_groups": "scale", "per_group": {"a": 1}}, "per_group lacks.*'b', 'c'"),
        ({"weights": -np.ones(60)}, "weights is negative"),
        ({"weights": np.append(np.ones(59), np.nan)}, "weights has 1 missing"),
    ],
)
def test_conflicts_are_named(options, message):
    data = labelled(np.column_stack([VALUES, np.ones(60)])).assign_coords(scale=("variable", [*GROUPS, "c"]))
    with pytest.raises(ValueError, match=message):
        data.decomp.cur(**options)


@pytest.mark.parametrize("method", ["leverage", "deim", "greedy"])
def test_dcur_keeps_to_them_and_refit_remembers(tmp_path, method):
    data, weights = labelled(VALUES), np.arange(60.0) % 4
    options = {"method": method, "include": ["x9", "x4"], "exclude": ["x0", "x1"], "weights": weights}
    stages = round_trip(
        data.decomp.dcur(3, columns=0.5, dynamic_columns=True, skip=0.1, **options), tmp_path, "nc"
    )
    assert stages.n_columns[0] == 2
    stage = stages.sel(k=2, n_columns=4).isel(n_rows=0)
    expected = data.decomp.cur(2, n_columns=4, n_rows=6, **options)
    assert_allclose(stage.relative_error, expected.relative_error)
    assert_array_equal(stage.decomp.refit(data).column_order, expected.column_order)


@pytest.mark.parametrize("storage", MAIN_STORAGES)
def test_whole_weights_act_as_repeated_rows(streamed, storage):
    counts = np.arange(60) % 4
    data, repeated, target = (
        labelled(VALUES, storage),
        np.repeat(VALUES, counts, axis=0),
        np.sin(np.arange(60)),
    )
    options = {"k": 3, "n_columns": 5, "rows": 1, "cv": 0}
    fit = data.decomp.cur(weights=counts * 0.37, correlation=target, **options)
    expected = xdecomp.cur(repeated, correlation=np.repeat(target, counts), **options)
    for name in ("column_order", "column_leverage", "relative_error", "center", "correlation"):
        assert_allclose(fit[name], expected[name], atol=1e-10)
    assert_allclose(fit.decomp.predict(data), expected.decomp.predict(VALUES))
    assert_allclose(
        data.decomp.var_exp(weights=counts, standardize=True).explained_variance_ratio,
        xdecomp.var_exp(repeated, standardize=True).explained_variance_ratio,
    )


def test_the_factors_of_a_weighted_fit_multiply_to_its_error():
    data, weights = labelled(VALUES), 1 + np.arange(60.0) % 4
    fit = data.decomp.cur(3, weights=weights)
    centred = VALUES - np.average(VALUES, axis=0, weights=weights)
    residual = fit.decomp.reconstruct(data).values - VALUES
    assert_allclose(fit.relative_error**2, (weights @ residual**2).sum() / (weights @ centred**2).sum())


def with_gaps(values, share, seed=0):
    return np.where(np.random.default_rng(seed).random(values.shape) < share, np.nan, values)


@pytest.mark.parametrize("storage", [*MAIN_STORAGES, "csc", "dask_columns"])
@pytest.mark.parametrize("standardize", [False, True])
def test_pairwise_covariances_are_those_of_pandas(streamed, storage, standardize):
    table = pd.DataFrame(with_gaps(textbook.decaying((300, 12), noise=1) + 3, 0.15))
    table[table.abs() < 2.5] = 0
    covariance = (table / table.std() if standardize else table).cov().to_numpy()
    options = {"missing": "pairwise", "standardize": standardize}
    data = stored(table.to_numpy(), storage)
    energies, vectors = np.linalg.eigh(covariance)
    assert_allclose(xdecomp.var_exp(data, **options).singular_values ** 2 / 299, energies[::-1])
    fit = xdecomp.cur(data, 3, n_columns=4, cv=0, **options)
    chosen = picks(fit.column_order)
    assert_allclose(fit.column_leverage, (vectors[:, -3:] ** 2).mean(axis=1))
    assert_array_equal(chosen, textbook.ridge_greedy(np.linalg.cholesky(covariance).T, 4, 0))
    scale, new = table.std().to_numpy() if standardize else 1, VALUES[:3]
    expected = ((new - table.mean().to_numpy()) / scale)[:, chosen] @ textbook.coefficients(
        covariance, chosen, 0
    )
    assert_allclose(fit.decomp.predict(new), expected * scale + table.mean().to_numpy())
    stages = xdecomp.dcur(data, 3, n_columns=4, method="greedy", **options)
    assert_allclose(stages.relative_error.sel(k=3), [[fit.relative_error]])


def test_pairwise_folds_equal_a_loop():
    """Held-out rows are predicted from the picks that have a reading, and judged on what was observed."""
    table = pd.DataFrame(with_gaps(textbook.decaying((300, 12), noise=1), 0.15))
    fit, squares = xdecomp.cur(table, n_columns=4, missing="pairwise", cv=KFold(3)), np.zeros((2, 12))
    for train, test in KFold(3).split(table):
        covariance = table.iloc[train].cov().to_numpy() * 199 / 200
        own = textbook.ridge_greedy(np.linalg.cholesky(covariance).T * 12**0.5, 4, float(fit.selection_ridge))
        for row in (table.iloc[test] - table.iloc[train].mean()).to_numpy():
            for total, chosen in zip(squares, (own, picks(fit.column_order)), strict=True):
                live = [j for j in chosen if not np.isnan(row[j])]
                total += (
                    np.nan_to_num(row - row[live] @ textbook.coefficients(covariance, live, float(fit.ridge)))
                    ** 2
                )
    errors, spread = squares / table.count().to_numpy()
    assert_allclose(fit.cv_error[-1] ** 2, errors.mean())
    assert_allclose(fit.prediction_sd**2, spread * errors.mean() / spread.mean(), atol=1e-10)


def test_pairwise_weights_and_no_gaps():
    values, weights = with_gaps(textbook.decaying((200, 2), noise=1), 0.2), 1 + np.arange(200.0) % 3
    values = values[~np.isnan(values).all(axis=1)]
    weights, covariance = weights[: len(values)], np.empty((2, 2))
    for i, j in np.ndindex(2, 2):
        both = ~np.isnan(values[:, i] + values[:, j])
        covariance[i, j] = np.cov(values[both, i], values[both, j], aweights=weights[both])[0, 1]
    found = xdecomp.var_exp(values, missing="pairwise", weights=weights).explained_variance_ratio
    assert_allclose(found, np.linalg.eigvalsh(covariance)[::-1] / np.trace(covariance))
    xr.testing.assert_allclose(
        *(xdecomp.cur(VALUES, 3, missing=m)[["U", "cv_error"]] for m in ("pairwise", "raise"))
    )


def test_pairwise_finds_the_best_items_despite_their_gaps():
    rng, is_best = np.random.default_rng(0), np.arange(60) % 6 == 0
    loadings = np.where(is_best, 0.9, 0.85)
    values = np.repeat(rng.normal(size=(6000, 10)), 6, axis=1) * loadings
    values += rng.normal(size=values.shape) * np.sqrt(1 - loadings**2)
    values[:, is_best] = with_gaps(values[:, is_best], 0.15)
    fits = [xdecomp.cur(values, n_columns=10, standardize=True, missing=m) for m in ("pairwise", "mean")]
    found = [is_best[picks(fit.column_order)].sum() for fit in fits]
    assert found[0] == 10 > 2 * found[1]


def test_pairwise_refuses_too_many_features_and_other_methods_refuse_it():
    with (
        xdecomp.set_options(memory_budget="5MB"),
        pytest.raises(ValueError, match=r"pairwise.*1,000 features"),
    ):
        xdecomp.cur(np.ones((5, 1000)), 2, missing="pairwise")
    with pytest.raises(ValueError, match="missing must"):
        xdecomp.fsa(VALUES, VALUES[:, 0], k=2, missing="pairwise")
