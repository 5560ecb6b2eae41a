"""Arguments, results and their verbs."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr

import xdecomp
from tests.gpower.textbook import VARIANTS
from tests.storage import labelled, round_trip
from xdecomp.datasets import load_breast_cancer, make_ocean_field, make_sparse_components


@pytest.fixture(scope="module")
def data():
    return labelled(make_sparse_components(60, 40, n_nonzero=6).X.values + 5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({"cv": 0}, "cv=0 holds out no rows"),
        ({"rho": 0.1, "sparsity": 0.5}, "rho and sparsity were given"),
        ({"rho": 1}, r"rho must be a number in \[0, 1\), not 1.*Try 0.1"),
        ({"rho": float("nan")}, "rho must be"),
        ({"rho": [0.1, 0.2]}, "one for each of the k=3 components, but it has 2.*gpower_path"),
        ({"rho": [[0.1]] * 3}, "rho must be"),
        ({"n_nonzero": 0.2}, "n_nonzero must be a whole number.*sparsity"),
        ({"n_nonzero": 41}, "n_nonzero=41 is more than the 40 usable"),
        ({"sparsity": 0.999}, "leaves a component empty.*at most 0.975"),
        ({"sparsity": 90}, "sparsity must be"),
        ({"rho": 0.1, "reg": "l2"}, "reg must be one of"),
        ({"rho": 0.1, "block": True, "mu": [1, 0, 1]}, "mu must be"),
        ({"rho": 0.1, "block": "yes"}, "block must be True or False"),
        ({"rho": 0.1, "max_iter": 0}, "max_iter must be"),
        ({"rho": 0.1, "k": 41}, "k=41 is above the rank"),
        ({"rho": 0.1, "k": 10**9}, "k=1000000000 is above the rank.*at most 40"),
        ({"n_nonzero": 10**30}, "is more than the 40 usable"),
        ({"rho": 0.1, "sign": -1}, "sign must be 1"),
        ({"rho": 0.1, "sign": [1] * 40}, "sign must be 1"),
        ({"rho": 0.1, "exclude": ["x1", "nothing"]}, "exclude.*'nothing'"),
        ({"rho": 0.1, "exclude": np.arange(40) > 1}, "exclude leaves 2 usable features, but k=3"),
        ({"n_nonzero": 11, "exclude": np.arange(40) > 9}, "n_nonzero=11 is more than the 10 usable"),
        ({"rho": 0.1, "weights": -np.ones(60)}, "weights is negative"),
    ],
)
def test_bad_arguments_are_named(data, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        data.decomp.gpower(**{"k": 3, **call})


def test_components_too_large_for_memory_are_refused():
    with pytest.raises(ValueError, match=r"k=1,000,000 components.*memory budget"):
        xdecomp.gpower(sp.eye_array(10**6, format="csr"), 10**6, n_nonzero=1)


@pytest.mark.parametrize("reg", ["l1", "l0"])
@pytest.mark.parametrize("k", [2, 3, 5, 8])
def test_an_empty_component_is_an_error_that_gives_a_rho_that_works(reg, k):
    cancer = load_breast_cancer()
    with pytest.raises(ValueError, match=r"rho=0.6 leaves components? [\d, ]+ empty") as error:
        cancer.decomp.gpower(k, 0.6, reg=reg, block=True)
    advice = float(re.search(r"rho=(\S+) works here", str(error.value))[1])
    assert advice > 0
    assert cancer.decomp.gpower(k, advice, reg=reg, block=True).n_nonzero.min() >= 1


@pytest.mark.parametrize(
    "call",
    [
        {"rho": 0},
        {"rho": 0, "block": True},
        {"n_nonzero": 3},
        {"n_nonzero": 3, "block": True},
        {"rho": 0.1, "block": True},
    ],
)
def test_more_components_than_the_rank_is_an_error(call):
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match=r"k=3 is above the rank.*at most 2"):
        xdecomp.gpower(rng.standard_normal((30, 2)) @ rng.standard_normal((2, 10)), 3, **call)


def test_a_count_that_the_data_cannot_fill_warns():
    with pytest.warns(UserWarning, match="fewer than the 2 non-zero weights"):
        fit = xdecomp.gpower(np.diag([3.0, 2, 1]), 1, n_nonzero=2, center=False)
    assert fit.weights.values.tolist() == [[1, 0, 0]]


def test_mu_without_block_warns(data):
    with pytest.warns(UserWarning, match="mu has no effect"):
        data.decomp.gpower(2, 0.1, mu=[2, 1])


def test_running_out_of_steps_warns(data):
    with pytest.warns(xdecomp.ConvergenceWarning, match="gpower did not converge in 1 "):
        fit = data.decomp.gpower(2, 0.05, max_iter=1)
    assert (bool(fit.converged), int(fit.n_iter)) == (False, 1)


def test_callback_sees_the_objective_and_cancels(data):
    states = []
    with pytest.raises(xdecomp.Cancelled):
        data.decomp.gpower(
            3, 0.1, callback=lambda state: states.append(state) or state.stage == "component 2"
        )
    seen = [state.values["objective"] for state in states if state.stage == "component 1"]
    assert seen == data.decomp.gpower(1, 0.1).objective.values[0, 1:].tolist()


@pytest.mark.parametrize(("reg", "block"), VARIANTS)
def test_each_step_of_a_path_is_that_fit(data, reg, block):
    path = data.decomp.gpower_path(2, [0.2, 0, 0.05], reg=reg, block=block)
    for rho in path.rho.values:
        step, fit = path.sel(rho=rho), data.decomp.gpower(2, rho, reg=reg, block=block)
        xr.testing.assert_allclose(step.dropna("iteration", how="all"), fit)
        xr.testing.assert_allclose(step.decomp.reconstruct(data), fit.decomp.reconstruct(data))
        assert repr(step.decomp.summary()) == repr(fit.decomp.summary())


def test_verbs_on_a_whole_path(data):
    path = data.decomp.gpower_path(2, [0.05, 0.4])
    table, sparsest = path.decomp.selected(), path.sel(rho=0.4).decomp.selected()
    assert table.index[table.rho == 0.4].equals(sparsest.index)
    assert table.rho.is_monotonic_decreasing
    assert len(table) == (path.weights != 0).any(["rho", "component"]).sum()
    assert path.decomp.summary().table.index.tolist() == [0.05, 0.4]
    with pytest.raises(ValueError, match="several fits along 'rho'"):
        path.decomp.transform(data)
    for rho, message in (([], "rho must hold at least one"), ([0.1, 0.1], "distinct penalties")):
        with pytest.raises(ValueError, match=message):
            data.decomp.gpower_path(2, rho)


def test_selected_lists_each_components_features(data):
    fit = data.decomp.gpower(3, n_nonzero=6)
    table = fit.decomp.selected()
    assert table.component.tolist() == [1] * 6 + [2] * 6 + [3] * 6
    assert table.index[0] == abs(fit.weights.sel(component=1)).idxmax().item()
    np.testing.assert_array_equal(
        table.filter(like="weight_").T, fit.weights.sel(variable=table.index.values)
    )
    assert fit.sel(component=2).decomp.selected().index.equals(table.index[6:12])
    assert repr(table.index[0]) in fit.decomp.summary()


def test_transform_matches_by_label_and_needs_only_the_selected(data):
    fit = data.decomp.gpower(3, n_nonzero=6, standardize=True)
    needed = data.sel(variable=fit.decomp.selected().index.values[::-1])
    np.testing.assert_allclose(fit.decomp.transform(needed), fit.scores, atol=1e-12)
    np.testing.assert_allclose(
        fit.sel(component=2).decomp.transform(data)[:, 0], fit.scores[:, 1], atol=1e-12
    )
    with pytest.raises(ValueError, match=str(needed["variable"].values[0])):
        fit.decomp.transform(needed[:, 1:])


def test_reconstruct_leaves_the_unexplained_variance(data):
    fit, table = data.decomp.gpower(3, 0.2), data.to_pandas()
    rebuilt = fit.decomp.reconstruct(table)
    assert isinstance(rebuilt, pd.DataFrame)
    left = ((table - rebuilt) ** 2).sum().sum() / ((table - table.mean()) ** 2).sum().sum()
    assert left == pytest.approx(1 - float(fit.explained_variance_ratio.sum()))
    lazy = fit.decomp.reconstruct(data.chunk(observation=20))
    assert lazy.chunks is not None
    np.testing.assert_allclose(lazy, rebuilt)


@pytest.mark.parametrize("kind", ["nc", "zarr"])
def test_a_masked_weighted_field_survives_a_file(tmp_path, kind):
    ocean = make_ocean_field()
    area = np.sqrt(np.cos(np.deg2rad(ocean.lat)))
    fit = round_trip(ocean.decomp.gpower(2, sparsity=0.9, feature_weights=area), tmp_path, kind)
    assert fit.weights.dims == ("component", "lat", "lon")
    np.testing.assert_array_equal(fit.weights.isnull()[0], ocean.sst.isnull()[0])
    assert float((fit.weights == 0).sum() / fit.weights.count()) == pytest.approx(float(fit.sparsity))
    assert float(fit.sparsity) == pytest.approx(0.9, abs=1e-3)
    scores = ((ocean.sst.astype(float) - fit.center) * area * fit.weights).sum(["lat", "lon"])
    np.testing.assert_allclose(fit.decomp.transform(ocean), scores, atol=1e-8)
    np.testing.assert_allclose(fit.scores, scores, atol=1e-8)
    assert fit.decomp.selected().index.names == ["lat", "lon"]
    assert "90.0% of the weights" in fit.decomp.summary()
    np.testing.assert_array_equal(fit.decomp.reconstruct(ocean).sst.isnull(), ocean.sst.isnull())


def test_constant_features_get_no_weight_and_dropped_rows_no_score(data):
    data = data.copy()
    data[:, 0], data[3, 5] = 7, np.nan
    fit = data.decomp.gpower(2, sparsity=0, missing="drop")
    assert fit.n_nonzero.values.tolist() == [39, 39]
    assert np.flatnonzero(fit.scores.isnull().any("component")).tolist() == [3]
    assert "59 observations × 40 features" in fit.decomp.summary()
