"""`stability`, against plain loops of single fits and planted truth."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import xdecomp
from tests.fsa.cases import FAMILIES, PLANTED, on_rows, planted, support
from tests.methods import problem
from tests.storage import MAIN_STORAGES, CountingSource, labelled, peak_bytes, round_trip, stored
from xdecomp.algorithms.fsa.saddlepoint import tail_chi_square
from xdecomp.algorithms.stability import nogueira_index
from xdecomp.sklearn import StabilitySelector

VALUES, TARGET = problem(120, 30, density=0.7)
# Each method's arguments, and the variable that shows what a single fit selects.
METHODS = {
    "cur": ({"n_columns": 4, "standardize": True}, "column_order"),
    "gpower": ({"k": 2, "n_nonzero": 4, "standardize": True}, "weights"),
    "supsvd": ({"k": 2, "n_nonzero": 4, "y": TARGET}, "loadings"),
    "fsa": ({"k": 5, "y": TARGET}, "support"),
}


def loop(method, X, arguments, variable, result):
    fits = (
        getattr(xdecomp, method)(X[rows], **on_rows(arguments, rows)) for rows in result.in_subsample.values
    )
    return np.array([np.atleast_2d(fit[variable]).any(axis=0) for fit in fits])


@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("storage", MAIN_STORAGES)
def test_frequencies_equal_a_plain_loop(method, storage):
    arguments, variable = METHODS[method]
    result = xdecomp.stability(stored(VALUES, storage), method, n_resamples=6, **arguments)
    np.testing.assert_array_equal(
        result.frequency, loop(method, VALUES, arguments, variable, result).mean(axis=0)
    )
    whole = getattr(xdecomp, method)(VALUES, **arguments)
    np.testing.assert_array_equal(result.support, np.atleast_2d(whole[variable]).any(axis=0))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", [(200, 60), (9000, 520)], ids=["small", "large"])
def test_every_family_equals_a_plain_loop(family, shape):
    X, target = planted(family, *shape)
    arguments = target | {"k": 6, "weights": np.linspace(1, 2, len(X)), "exclude": [0]}
    result = xdecomp.stability(X, "fsa", n_resamples=3, **arguments)
    np.testing.assert_array_equal(result.frequency, loop("fsa", X, arguments, "support", result).mean(axis=0))


@given(st.integers(0, 10**6), st.integers(2, 9), st.floats(0.1, 0.9))
def test_nogueiras_index_follows_its_definition(seed, count, share):
    selected = np.random.default_rng(seed).random((count, 40)) < share
    size = selected.sum(axis=1).mean()
    expected = 1 - selected.var(axis=0, ddof=1).mean() / (size / 40 * (1 - size / 40))
    assert nogueira_index(selected) == pytest.approx(expected)
    assert nogueira_index(np.tile(selected[0], (count, 1))) == 1


def test_substitutes_show_a_certain_signal_behind_low_frequencies():
    X, target = planted("gaussian")
    X[:, 20:24] = X[:, [1]] * [1, -1, 1, 1] + 0.03 * np.random.default_rng(1).standard_normal((300, 4))
    data, twins = labelled(X), {"x1", "x20", "x21", "x22", "x23"}
    result = data.decomp.stability("fsa", **target, k=4, n_resamples=30)
    table = result.decomp.selected()
    row = table.loc[sorted(twins & set(table.index))[0]]
    assert row.frequency < 0.8
    assert row.frequency_with_substitutes == 1
    assert {name.strip("' ") for name in row.substitutes.split(",")} <= twins - {row.name}
    selected, close = loop("fsa", X, target | {"k": 4}, "support", result), np.abs(np.corrcoef(X.T)) >= 0.8
    np.testing.assert_allclose(result.frequency_with_substitutes, (selected @ close).mean(axis=0))
    assert table.frequency.is_monotonic_decreasing


def test_substitutes_need_no_matrix_of_all_the_features():
    X, target = planted("gaussian", n=100, p=20_000)
    assert (
        peak_bytes(lambda: xdecomp.stability(X, "fsa", **target, k=3, n_resamples=4)) < 0.03 * 8 * 20_000**2
    )


def test_components_are_matched_to_the_full_fit():
    rng = np.random.default_rng(0)
    # Two components of the same strength, which change places between subsamples.
    X = np.repeat(2 * rng.standard_normal((400, 2)), 5, axis=1) + rng.standard_normal((400, 10))
    result = xdecomp.stability(np.hstack([X, rng.standard_normal((400, 20))]), "gpower", k=2, n_nonzero=5)
    assert sorted(np.flatnonzero(row).tolist() for row in result.component_frequency.values) == [
        [*range(5)],
        [*range(5, 10)],
    ]
    assert result.stability == 1


def test_subsamples_respect_time_groups_and_classes():
    X, _ = planted("gaussian", n=240)
    dates, rare = pd.date_range("2000", periods=240, freq="MS"), np.arange(240) % 24 == 0
    data = xr.DataArray(X, {"time": dates}, ("time", "cell"))
    blocks, years = (
        data.decomp.stability("fsa", y=X[:, 1], k=1, n_resamples=9, groups=groups).in_subsample.values
        for groups in (None, "time.year")
    )
    for samples, length in ((blocks, 20), (years, 12)):
        assert (np.ptp(1 * samples.reshape(9, -1, length), axis=2) == 0).all()
        assert (samples.sum(axis=1) == 120).all()
        assert len(np.unique(samples, axis=0)) > 5
    for target in ({"y": rare, "family": "binomial"}, {"y": X[:, 0] ** 2, "family": "cox", "event": rare}):
        assert (
            xdecomp.stability(X, "fsa", **target, k=1, n_resamples=9).in_subsample[:, rare].sum("observation")
            == 5
        ).all()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("strength", [1, 2.5])
def test_a_false_discovery_rate_finds_the_planted_features(family, strength):
    X, target = planted(family, p=200, strength=strength)
    result = xdecomp.stability(X, "fsa", **target, fdr=0.05, n_resamples=10)
    assert set(PLANTED) <= set(support(result))
    assert len(support(result)) <= 4
    assert result.probability[PLANTED].min() > 0.95


def test_it_does_not_choose_between_near_duplicates():
    X, target = planted("gaussian", p=200)
    X[:, 20:24] = X[:, [1]] + 0.003 * np.random.default_rng(1).standard_normal((300, 4))
    result = xdecomp.stability(X, "fsa", **target, fdr=0.1, n_resamples=10)
    assert {4, 6} <= set(support(result))
    assert not result.support[[1, 20, 21, 22, 23]].any()
    assert float(result.probability[[1, 20, 21, 22, 23]].sum()) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"include": [30], "exclude": [4]}, [1, 6, 30]),
        ({"sign": 1}, [1, 6]),
        ({"feature_groups": np.arange(40) // 4}, list(range(8))),
        ({"adjust": planted("gaussian")[0][:, 1], "exclude": [1]}, [4, 6]),
        ({"k": 2}, [1, 4]),
    ],
)
def test_a_false_discovery_rate_keeps_the_constraints(options, expected):
    X, target = planted("gaussian")
    assert support(xdecomp.stability(X, "fsa", **target, fdr=0.02, n_resamples=10, **options)) == expected


@pytest.mark.parametrize("kind", ["binomial", "smooth", "grouped", "unequal responses"])
def test_no_signal_gives_nothing(kind):
    found = 0
    for seed in range(30):
        rng, options = np.random.default_rng(seed), {"n_resamples": 2, "k": 8}
        values = rng.standard_normal((200, 101))
        if kind == "smooth":
            values = xr.DataArray(
                gaussian_filter1d(values, 5, axis=0), {"t": pd.date_range("2000", periods=200)}, ("t", "x")
            )
        elif kind == "grouped":
            values, options["groups"] = values[np.arange(200) // 8] + 0.3 * values, np.arange(200) // 8
        target = {"y": values[:, 0] > 0, "family": kind} if kind == "binomial" else {"y": values[:, 0]}
        if kind == "unequal responses":
            target = {"y": rng.standard_normal((200, 4)) * [10, 1, 1, 1], "family": "mgaussian"}
        found += bool(xdecomp.stability(values[:, 1:], "fsa", **target, fdr=0.1, **options).support.any())
    assert found <= 3


def test_separating_many_classes_by_chance_is_no_discovery():
    def found(seed):
        X = np.random.default_rng(seed).standard_normal((60, 200))
        options = {"y": np.arange(60) % 10, "family": "multinomial", "k": 12, "n_resamples": 2}
        return bool(xdecomp.stability(X, "fsa", fdr=0.1, **options).support.any())

    assert sum(map(found, range(10))) <= 1


def test_many_covariates_beside_few_events_give_no_discovery():
    def found(seed):
        rng = np.random.default_rng(seed)
        target = {"y": rng.exponential(size=100), "event": np.arange(100) < 60, "family": "cox"}
        X, covariates = np.split(rng.standard_normal((100, 420)), [400], axis=1)
        result = xdecomp.stability(X, "fsa", **target, adjust=covariates, fdr=0.1, k=10, n_resamples=2)
        return bool(result.support.any())

    assert sum(map(found, range(10))) <= 1


def test_a_false_discovery_rate_needs_a_likelihood():
    with pytest.raises(ValueError, match="needs a likelihood"):
        xdecomp.stability(VALUES, "fsa", y=TARGET > 0, family="binomial", loss="hinge", fdr=0.1)


def skewed(kind, rng, n_true):
    """Features with a few large values, and a target whose noise is far from normal."""
    X = np.exp(rng.standard_normal((150, 200))) if kind != "rare" else 1.0 * (rng.random((150, 200)) < 0.04)
    signal = (X[:, :n_true] / X[:, :n_true].std(axis=0)).sum(axis=1)
    if kind == "counts":
        means = np.exp(1 + signal.clip(max=10) / 2) * rng.gamma(2, 0.5, 150)
        return X, {"y": rng.poisson(means), "family": "poisson"}
    noise = (rng.random((3, 150)) < 0.2) * rng.gamma(0.7, 2, (3, 150))
    return X, {"y": (signal + noise).T, "family": "mgaussian"} if kind == "several" else {
        "y": signal + noise[0]
    }


@pytest.mark.parametrize("kind", ["lognormal", "rare", "several", "counts"])
def test_large_values_that_meet_by_chance_are_no_discovery(kind):
    def found(seed, n_true):
        X, target = skewed(kind, np.random.default_rng(seed), n_true)
        return set(support(xdecomp.stability(X, "fsa", **target, fdr=0.1, k=8, n_resamples=4)))

    assert sum(bool(found(seed, 0)) for seed in range(20)) <= 2
    runs = [found(seed, 2) for seed in range(15)]
    assert np.mean([len(run - {0, 1}) / max(len(run), 1) for run in runs]) <= 0.1
    assert np.mean([len(run & {0, 1}) / 2 for run in runs]) >= 0.8


def test_the_saddlepoint_follows_a_known_tail():
    """The sum of m exponential residuals has a gamma distribution, whose rate function is known."""
    residuals, m, excess = -np.log((np.arange(100_000) + 0.5) / 100_000), 30, 20
    expected = 2 * (excess - m * np.log1p(excess / m))
    assert tail_chi_square(1.0 * (np.arange(200) < m), residuals, excess) == pytest.approx(expected, rel=0.03)


def test_many_slow_features_do_not_add_up_to_a_slow_target():
    found = 0
    for seed in range(10):
        values = gaussian_filter1d(np.random.default_rng(seed).standard_normal((300, 201)), 12, axis=0)
        field = xr.DataArray(values[:, 1:], {"t": pd.date_range("2000", periods=300)}, ("t", "x"))
        found += bool(xdecomp.stability(field, "fsa", y=values[:, 0], fdr=0.1, n_resamples=2).support.any())
    assert found <= 1


def test_near_separation_keeps_what_always_recurs_and_gives_the_sizes_a_set():
    data = xdecomp.datasets.load_breast_cancer().isel(observation=slice(0, None, 2))
    result = data.decomp.stability("fsa", y="diagnosis", family="binomial", fdr=0.1, n_resamples=30)
    assert result.support.sel(variable="worst texture")
    assert result.credible_set.sel(variable=["worst radius", "worst perimeter", "worst area"]).any()


def test_resamples_share_their_reads():
    X, target = planted("binomial", n=20_000, p=400)
    reads = []
    for fit in (
        lambda data: xdecomp.fsa(data, **target, k=5),
        lambda data: xdecomp.stability(data, "fsa", **target, k=5, n_resamples=12),
    ):
        source = CountingSource(X, (5000, -1))
        with xdecomp.set_options(memory_budget=X.nbytes // 8):
            fit(source.array)
        reads.append(source.reads)
    assert reads[1] <= 1.5 * reads[0]


@pytest.mark.parametrize("kind", ["nc", "zarr"])
@pytest.mark.parametrize(
    "arguments",
    [
        {"method": "gpower", "k": 2, "n_nonzero": 4},
        {"method": "fsa", "y": TARGET, "fdr": 0.1},
        {"method": "fsa", "y": np.cos(np.arange(120) ** 2), "fdr": 0.01},
    ],
)
def test_the_result_survives_saving(kind, arguments, tmp_path):
    grid = xr.DataArray(
        VALUES.reshape(-1, 5, 6), {"lat": np.arange(5.0), "lon": np.arange(6.0)}, ("day", "lat", "lon")
    )
    result = grid.where(grid.lat + grid.lon < 9).decomp.stability(**arguments, n_resamples=5)
    opened = round_trip(result, tmp_path, kind)
    assert np.isnan(opened.frequency[-1, -1])
    pd.testing.assert_frame_equal(opened.decomp.selected(), result.decomp.selected())
    assert repr(opened.decomp.summary()) == repr(result.decomp.summary())
    assert opened.decomp.transform(grid).shape == (120, int(result.support.sum()))


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        (120, {"method": "pca"}, "method must be one of"),
        (120, {"method": "cur", "fdr": 0.1}, "only for 'fsa'"),
        (120, {"method": "fsa", "y": TARGET}, "needs a size k, or a false discovery rate"),
        (120, {"method": "fsa", "y": TARGET, "k": [3, 2]}, "one size"),
        (120, {"method": "fsa", "y": TARGET, "fdr": 10}, "fdr must be"),
        (120, {"method": "fsa", "y": TARGET, "k": 2, "lambda_": 1}, "unexpected keyword argument 'lambda_'"),
        (120, {"method": "cur", "n_resamples": 10**9}, "above the limit of 10,000"),
        (4, {"method": "gpower", "k": 1, "n_nonzero": 2}, "at least 5 observations, but there are 4"),
        (120, {"method": "cur", "groups": np.arange(120) % 3}, "at least 5 groups, but there are 3"),
        (
            120,
            {"method": "fsa", "y": TARGET**2, "family": "cox", "event": np.arange(120) < 3, "k": 1},
            "3 of the 120",
        ),
        (20, {"method": "fsa", "y": TARGET[:20], "k": 15}, "above the 10 observations of a subsample"),
    ],
)
def test_errors_name_the_cause(rows, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        xdecomp.stability(VALUES[:rows], **arguments)


def test_the_selector_in_a_pipeline():
    X, target = planted("binomial")
    table = pd.DataFrame(X).add_prefix("x")
    pipeline = make_pipeline(StabilitySelector(fdr=0.02, n_resamples=10), LogisticRegression()).fit(
        table, target["y"]
    )
    assert pipeline[0].get_feature_names_out().tolist() == ["x1", "x4", "x6"]
    selector = StabilitySelector("gpower", {"k": 1, "n_nonzero": 4}, n_resamples=10, threshold=0.9).fit(
        VALUES
    )
    expected = xdecomp.stability(VALUES, "gpower", k=1, n_nonzero=4, n_resamples=10).frequency >= 0.9
    np.testing.assert_array_equal(selector.get_support(), expected)
