"""`target`, `together` and `adjust`."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold

import xdecomp
from tests.cur import textbook
from tests.cur.textbook import picks
from tests.data import data_path
from tests.storage import MAIN_STORAGES, CountingSource, round_trip, stored
from xdecomp.sklearn import CURSelector

TIMES = pd.date_range("2000", periods=96, freq="MS")
GRID = {"lat": [10.0, 0.0, -10.0], "lon": np.arange(4.0)}


def field(seed, name):
    values = textbook.smooth_field(96, 12, seed, width=0.3, noise=0.3).reshape(96, 3, 4)
    return xr.DataArray(values + 5, {"time": TIMES, **GRID}, name=name, attrs={"units": name[0].upper()})


SST, WIND = field(0, "sst"), field(0, "wind") * 0.5 + field(1, "wind").values
SEASONS = 3 * np.sin(SST.time.dt.month * np.pi / 6 + SST.lon)


def left_over(values, columns, targets):
    centred = values - values.mean(axis=0)
    fitted = centred[:, columns] @ np.linalg.lstsq(centred[:, columns], centred[:, targets])[0]
    return np.sum((centred[:, targets] - fitted) ** 2)


def stepwise(values, sites, targets, count, ridge=0.0):
    """Each step tries every site, under the model of `textbook.coefficients`."""
    gram, chosen = np.cov(values.T, ddof=0), []

    def explained(site):
        own = np.concatenate([sites[number] for number in (*chosen, site)])
        cross = gram[np.ix_(own, targets)]
        return np.vdot(cross, np.linalg.solve(gram[np.ix_(own, own)] + ridge * np.eye(len(own)), cross))

    for _ in range(count):
        chosen.append(max(set(range(len(sites))) - set(chosen), key=explained))
    return chosen


@settings(max_examples=12)
@given(st.sampled_from([(30, 12), (30, 30), (700, 12)]), st.sampled_from(MAIN_STORAGES), st.integers(0, 63))
def test_picks_and_held_out_errors_equal_a_loop_over_folds(shape, storage, switches):
    has_target, is_other, has_sites, is_adjusted = (switches >> bit & 1 for bit in range(4))
    rng, (n, p) = np.random.default_rng(switches), shape
    values = textbook.decaying((n, p + 3), switches, noise=0.3) + 1
    design = np.column_stack([np.ones(n), rng.normal(size=n)])[:, : 1 + is_adjusted]
    codes = rng.permutation(np.arange(p) % 5) if has_sites else np.arange(p)
    sites = [np.flatnonzero(codes == code) for code in np.unique(codes)]
    targets = np.arange(p, p + 3) if is_other else np.arange(2, 7) if has_target else np.arange(p)
    data = xdecomp.as_dataarray(stored(values[:, :p], storage))
    fit = xdecomp.cur(
        data.assign_coords(site=(data.dims[1], codes)),
        n_columns=2,
        cv=KFold(3),
        time=False,
        noise=0.2,
        target=values[:, p:] if is_other else np.isin(np.arange(p), targets) if has_target else None,
        together="site" if has_sites else None,
        adjust=design[:, 1] if is_adjusted else None,
    )

    def anomalies(train):
        return values - design @ np.linalg.lstsq(design[train], values[train])[0]

    ridge, squares = float(fit.selection_ridge) + 0.04, np.zeros(3)
    for turn, site in enumerate(stepwise(anomalies(np.arange(n)), sites, targets, 2, ridge), 1):
        assert_array_equal(np.flatnonzero(fit.column_order == turn), sites[site])
    for train, test in KFold(3).split(values):
        own = anomalies(train)
        chosen = [sites[site] for site in stepwise(own[train], sites, targets, 2, ridge)]
        for count in range(3):
            read = np.concatenate([np.arange(0), *chosen[:count]])
            weights = textbook.coefficients(np.cov(own[train].T, ddof=0), read, float(fit.ridge), 0.2)[
                :, targets
            ]
            squares[count] += np.sum((own[test][:, targets] - own[test][:, read] @ weights) ** 2)
            squares[count] += len(test) * 0.04 * np.sum(weights**2)
    assert_allclose(fit.cv_error**2, squares / n / len(targets), rtol=1e-6)

    own, read = anomalies(np.arange(n)), np.flatnonzero(fit.column_order)
    weights = textbook.coefficients(np.cov(own.T, ddof=0), read, float(fit.ridge), 0.2)
    expected = (values - own + own[:, read] @ weights)[:, targets]
    covariate = {"adjust": design[:, 1]} if is_adjusted else {}
    assert_allclose(fit.decomp.predict(data, **covariate), expected, rtol=1e-6, atol=1e-8)
    score = fit.decomp.score(data, values[:, p:] if is_other else None, **covariate)
    errors = expected - values[:, targets], own[:, targets]
    assert_allclose(score[["rmse", "null_rmse"]], [np.sqrt(np.mean(error**2)) for error in errors])


@pytest.mark.parametrize("width", [1, 2])
def test_small_cases_are_near_an_exhaustive_search(width):
    ratios, targets = [], np.arange(12, 16)
    sites = np.arange(12).reshape(-1, width)
    for seed in range(12):
        values = textbook.decaying((80, 16), seed, noise=0.3)
        data = xr.DataArray(values[:, :12].reshape(80, -1, width), dims=("row", "site", "depth"))
        fit = data.decomp.cur(n_columns=2, target=values[:, 12:], together="depth", cv=0)
        best = min(
            left_over(values, sites[list(two)].ravel(), targets) for two in combinations(range(len(sites)), 2)
        )
        ratios.append(np.sqrt(left_over(values, picks(fit.column_order), targets) / best))
    assert np.median(ratios) < 1.01
    assert max(ratios) < 1.25


@pytest.mark.parametrize("shape", [(2000, 300), (600, 1500)])
def test_a_target_outside_the_leading_modes_is_found_in_large_data(shape):
    values = textbook.smooth_field(*shape, width=0.02, noise=0.05)
    values[:, [17, 230]] = np.random.default_rng(1).normal(0, 0.1, (shape[0], 2))
    fit = xdecomp.cur(values, n_columns=2, target=values[:, 17] - values[:, 230])
    assert set(picks(fit.column_order)) == {17, 230}
    assert fit.cv_error[-1] < 1e-4 * fit.cv_error[0]


def test_predictions_lie_on_the_targets_own_grid(tmp_path):
    both, coarse = xr.Dataset({"sst": SST, "wind": WIND}), WIND.isel(lon=[0, 2]).where(WIND.lat > -5)
    uneven = xr.Dataset({"sst": SST, "wind": WIND.rename(lon="x").isel(x=[1, 0])})
    for data, options, truth in (
        (SST, {"target": SST.lon > 1}, SST.where(SST.lon > 1)),
        (both, {"target": "wind", "exclude": "wind"}, WIND),
        (uneven, {"target": "wind", "exclude": "wind"}, uneven.wind),
        (both, {"target": "wind", "variables": ["sst"]}, WIND),
        (SST, {"target": coarse[::-1]}, coarse),
        (SST, {"target": WIND[:, 0].drop_vars("lat")}, WIND[:, 0]),
        (SST, {"target": WIND.mean(["lat", "lon"], keep_attrs=True)}, WIND.mean(["lat", "lon"])),
    ):
        fit = round_trip(data.decomp.cur(n_columns=3, adjust="time.month", **options), tmp_path, "nc")
        predicted = fit.decomp.predict(fit.decomp.transform(data.chunk(time=40)))
        assert (predicted.name, predicted.dims) == (truth.name, truth.dims)
        assert predicted.chunks is not None
        assert_array_equal(predicted.isnull(), truth.isnull())
        score = fit.decomp.score(data, None if data is not SST or "is_target" in fit else truth)
        assert_allclose(score["rmse"], np.sqrt(((predicted - truth) ** 2).mean()))
        assert_allclose(np.sqrt((fit.prediction_sd**2).mean()), fit.cv_error[-1])
        assert "target" in fit.decomp.summary().facts


def test_a_column_given_as_values_is_no_candidate():
    table = pd.DataFrame(SST.values.reshape(96, -1), columns=list("abcdefghijkl"))
    assert list(xdecomp.cur(table, n_columns=1, target="c").decomp.selected().index) == ["c"]
    fit = xdecomp.cur(table, n_columns=2, target=table[["c", "h"]])
    assert not {"c", "h"} & set(fit.decomp.selected().index)
    assert fit.decomp.score(table, table[["h", "c"]]).equals(fit.decomp.score(table, table[["c", "h"]]))


def test_values_and_labels_are_told_apart():
    values = SST.values.reshape(96, -1)
    for target in (list(values[:, 0]), values[:, 0] > 5, values[:, 0].round().astype(int)):
        assert "target_loadings" in xdecomp.cur(values, n_columns=2, target=target)
    for target in ([0, 3], np.array([0, 3]), np.arange(12) % 3 == 0):
        assert xdecomp.cur(values, n_columns=2, target=target).is_target[3]
    # Part of a field bears the field's name, and leaves it among the data.
    for part in (SST.where(SST.lon > 1), SST.isel(lon=[2, 3])):
        assert SST.to_dataset().decomp.cur(n_columns=2, target=part).column_order.shape == (3, 4)
    both = xr.Dataset({"sst": SST, "wind": WIND})
    assert both.decomp.cur(n_columns=2, target=both.wind).column_order.shape == (3, 4)
    assert both.decomp.cur(n_columns=2, target=both.wind.where(both.lon > 1)).column_order.shape == (2, 3, 4)


def test_a_site_counts_and_costs_once_and_leaves_out_what_is_excluded(tmp_path):
    both = xr.Dataset({"sst": SST, "wind": WIND, "rain": field(2, "rain").where(SST.lon != 3)})
    options = {"include": [(0.0, 3.0)], "exclude": "wind", "cost": 2, "max_cost": 7}
    fit = round_trip(both.decomp.cur(together="variable", **options), tmp_path, "nc")
    table = fit.decomp.selected().reset_index()
    assert (int(fit.n_columns), float(fit.total_cost), len(fit.cv_error)) == (3, 6, 4)
    assert table.iloc[0][["variable", "lat", "lon", "order"]].tolist() == ["sst", 0, 3, 1]
    for (_, lon), site in table.groupby(["lat", "lon"]):
        assert (site["variable"].tolist(), site["order"].nunique()) == (["sst", "rain"][: 1 + (lon != 3)], 1)
    xr.testing.assert_allclose(
        fit.sortby("variable").decomp.predict(both).sel(variable="sst"),
        fit.decomp.predict(both).sel(variable="sst"),
    )


@pytest.mark.parametrize("method", ["leverage", "random", "mixture"])
def test_other_methods_rank_sites_by_their_total_leverage(method):
    fit = SST.decomp.cur(2, n_columns=2, together="lat", method=method)
    assert (fit.column_order == fit.column_order[0]).all()
    if method == "leverage":
        assert_array_equal(picks(fit.column_order[0]), np.argsort(-fit.column_leverage.sum("lat").values)[:2])


@pytest.mark.parametrize("missing", ["mean", "pairwise"])
def test_with_gaps_the_claim_for_a_target_holds(missing):
    rng, values = np.random.default_rng(0), textbook.decaying((3000, 33), noise=0.3)
    batch = rng.integers(3, size=3000)
    values += rng.normal(size=(3, 33))[batch]
    values[rng.random(values.shape) < 0.15] = np.nan
    data = xr.DataArray(
        values[:, :30].reshape(-1, 10, 3), {"batch": ("row", batch.astype(str))}, ("row", "site", "z")
    )
    options = {"together": "z", "adjust": "batch", "missing": missing, "standardize": True}
    fit = data[:1500].decomp.cur(n_columns=3, target=values[:1500, 30:], **options)
    score = fit.decomp.score(data[1500:], values[1500:, 30:])
    assert_allclose(fit.cv_error[[-1, 0]], score[["rmse", "null_rmse"]], rtol=0.06)
    assert score["rmse"] < 0.7 * score["null_rmse"]


@pytest.mark.parametrize("standardize", [False, True])
def test_adjust_equals_fitting_the_anomalies_of_the_training_rows(standardize):
    past, future = (SST + SEASONS)[:72], (SST + SEASONS)[72:]
    climate = past.groupby("time.month").mean()
    old, new = (part.groupby("time.month") - climate for part in (past, future))
    fit, plain = (
        data.decomp.cur(n_columns=3, cv=0, standardize=standardize, adjust=adjust)
        for data, adjust in ((past, "time.month"), (old, None))
    )
    assert_array_equal(fit.column_order, plain.column_order)
    assert_allclose(fit.decomp.predict(future), plain.decomp.predict(new) + future - new)
    assert_allclose(fit.decomp.score(future), plain.decomp.score(new))
    assert_allclose(fit.decomp.reconstruct(past), plain.decomp.reconstruct(old) + past - old)
    assert_allclose(fit.decomp.factors(past).R, plain.decomp.factors(old).R, atol=1e-10)
    stages = past.decomp.dcur(3, n_columns=[2, 4], adjust="time.month")
    assert_allclose(stages.relative_error, old.decomp.dcur(3, n_columns=[2, 4]).relative_error)
    assert_allclose(stages.decomp.refit(past).relative_error, stages.decomp.optimal_stage().relative_error)


def test_a_held_out_batch_is_not_judged_by_its_level():
    batch, values = np.arange(120) // 30, textbook.decaying((120, 10), noise=0.3)
    shifted = values + 50 * np.random.default_rng(0).normal(size=(4, 10))[batch]
    fit = xdecomp.cur(shifted, n_columns=3, adjust=batch.astype(str), groups=batch)
    assert_allclose(fit.cv_error, xdecomp.cur(values, n_columns=3, groups=batch).cv_error, rtol=0.05)


def test_the_summary_gives_the_monthly_means_where_they_explain_much():
    raw = (SST + SEASONS).decomp.cur(n_columns=2, cv=KFold(4))
    adjusted = (SST + SEASONS).decomp.cur(n_columns=2, cv=KFold(4), adjust="time.month")
    assert_allclose(raw.seasonal_error, adjusted.cv_error[0])
    assert f"{float(raw.seasonal_error):.4g} with the monthly means" in raw.decomp.summary()
    assert "monthly means" not in adjusted.decomp.summary()
    assert "monthly means" not in SST.decomp.cur(n_columns=2).decomp.summary()


def test_each_costs_at_most_one_more_read(streamed):
    values, reads = textbook.decaying((9000, 60)), {}
    for name, argument in {
        "noise": 0.1,
        "target": np.arange(60) < 20,
        "together": "depth",
        "adjust": np.arange(9000.0),
    }.items():
        source = CountingSource(values, (1500, 60))
        xr.DataArray(source.array, {"depth": ("x", np.arange(60) // 3)}, ("row", "x")).decomp.cur(
            n_columns=4, **{name: argument}
        )
        reads[name] = source.reads
    assert max(reads.values()) <= np.ceil(reads["noise"]) + 1


def test_the_selector_takes_all_three():
    values, sites = textbook.decaying((60, 13), noise=0.3), np.arange(11) // 2
    selector = CURSelector(n_columns=2, target=True, together=sites, adjust=[10]).fit(
        values[:, :11], values[:, 11:]
    )
    fit = xdecomp.cur(
        values[:, :10], n_columns=2, target=values[:, 11:], together=sites[:10], adjust=values[:, 10]
    )
    assert_array_equal(selector.order_, [*fit.column_order.values, 0])
    assert selector.transform(values[:, :11]).shape == (60, 4)


def test_ten_sensors_outside_nino_watch_it():
    sst = xr.load_dataset(data_path("ostia_monthly.nc"))["surface_temperature"]
    nino = (sst.longitude >= 190) & (sst.longitude <= 240)
    assert sst[:40].decomp.cur(n_columns=10, target=nino, exclude=nino).decomp.score(sst[40:])["rmse"] <= 0.38


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": SST.lon > 9}, "names no feature"),
        ({"target": SST.lon > 1, "method": "deim"}, "target needs method='greedy'"),
        ({"target": WIND * 0}, "nothing to predict"),
        ({"target": WIND.where(WIND.time != TIMES[3])}, "the target's 'lat=10"),
        ({"target": WIND, "max_error": 0.5, "n_columns": None}, "max_error does not go with target"),
        ({"together": "depth"}, "depth"),
        ({"together": ["lat", "lon"]}, "one site of all"),
        ({"together": "lat", "n_columns": 5}, "the 4 sites"),
        ({"together": "lat", "feature_groups": SST.lat, "per_group": 1}, "differs within the sites"),
    ],
)
def test_errors_name_their_cause(options, message):
    with pytest.raises((ValueError, KeyError), match=message):
        SST.decomp.cur(**{"n_columns": 2} | options)
