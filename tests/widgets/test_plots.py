"""Each kind of plot draws its result's own numbers."""

import json
from functools import cache
from pathlib import Path

import holoviews as hv
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from bokeh.embed import json_item
from bokeh.models import Plot
from scipy import stats

import xdecomp
from tests.widgets.reading import elements, figures, only, panels, titles

cancer = cache(xdecomp.datasets.load_breast_cancer)
_FITS = {
    "var_exp": lambda data: data.var_exp(6, standardize=True),
    "cur": lambda data: data.cur(4, columns=0.3, method="mixture", standardize=True),
    "dcur": lambda data: data.dcur(4, n_columns=[2, 4, 8], n_rows=[5, 20], standardize=True),
    "gpower": lambda data: data.gpower(2, n_nonzero=4, standardize=True),
    "gpower_path": lambda data: data.gpower_path(2, [0.7, 0.1, 0.4], standardize=True),
    "supsvd": lambda data: data.supsvd("diagnosis", 2, standardize=True),
    "fsa": lambda data: data.fsa("mean area", k=[2, 3, 6], keep_trace=True),
    "cv_fsa": lambda data: data.cv_fsa("diagnosis", "binomial", k=[1, 2, 4], s=[0.01, 0.1], nfolds=3),
    "stability": lambda data: data.stability("gpower", k=2, n_nonzero=4, standardize=True, n_resamples=10),
}
_KINDS = {
    "var_exp": ["variance"],
    "cur": ["picks", "error", "leverage", "variance", "mixture"],
    "dcur": ["stages", "surface"],
    "gpower": ["weights", "scores", "variance", "trace"],
    "gpower_path": ["path"],
    "supsvd": ["loadings", "coef", "scores", "trace", "variance"],
    "fsa": ["coef", "path", "trace"],
    "cv_fsa": ["cv"],
    "stability": ["frequency", "components"],
}


@cache
def fitted(method):
    return _FITS[method](cancer().decomp)


@pytest.mark.parametrize("method", _FITS)
def test_every_panel_of_a_reopened_result_has_a_title_axis_names_and_hover(method, tmp_path):
    fitted(method).to_netcdf(tmp_path / "fit.nc")
    with xr.open_dataset(tmp_path / "fit.nc") as fit:
        plots = [fit.decomp.plot(), *(getattr(fit.decomp.plot, kind)() for kind in _KINDS[method])]
        assert set(_KINDS[method]) <= set(dir(fit.decomp.plot))
    for figure in (figure for plot in plots for figure in figures(plot)):
        assert figure.title.text
        assert len(figure.xaxis.axis_label) > 1 or figure.xaxis.axis_label == "k"
        assert figure.yaxis.axis_label not in ("", "y", "value")
        assert figure.hover


def test_variance_shows_each_share_and_the_total():
    fit = fitted("var_exp")
    plot = fit.decomp.plot()
    np.testing.assert_allclose(only(plot, hv.Rectangles)["top"], 100 * fit["explained_variance_ratio"])
    np.testing.assert_allclose(only(plot, hv.Curve)["y"], 100 * fit["cumulative_variance_ratio"])


@pytest.mark.parametrize("side", ["column", "row"])
def test_the_mixture_is_the_fitted_one(side):
    fit = fitted("cur")
    bic, density, cumulative, quantiles = panels(fit.decomp.plot.mixture(f"{side}s"))
    parts = [
        fit[f"{side}_mixture_{name}"].dropna("mixture_component").values for name in ("weight", "mean", "sd")
    ]
    for plot, function in ((density, stats.norm.pdf), (cumulative, stats.norm.cdf)):
        curve = only(plot, hv.Curve, "mixture")
        np.testing.assert_allclose(curve["y"], function(curve["x"][:, None], *parts[1:]) @ parts[0])
        assert only(plot, hv.Curve, "cut-off")["x"][0] == fit[f"{side}_cutoff"]
    assert only(bic, hv.Scatter, "chosen")["y"][0] == fit[f"{side}_bic"].max()
    levels = stats.norm.cdf(only(quantiles, hv.Scatter)["x"][:, None], *parts[1:]) @ parts[0]
    np.testing.assert_allclose(levels, only(cumulative, hv.Scatter, "observed")["y"], atol=1e-3)


def test_scores_over_many_decades_get_a_logarithmic_axis():
    rng = np.random.default_rng(0)
    data = rng.standard_normal((30, 400)) * rng.lognormal(0, 1.5, 400)
    fit = xdecomp.cur(data, 3, columns=0.1, method="mixture")
    density = panels(fit.decomp.plot.mixture())[1]
    assert type(figures(density)[0].x_scale).__name__ == "LogScale"
    curve = only(density, hv.Curve, "mixture")
    area = np.trapezoid(curve["y"], np.log10(curve["x"]))
    shares = only(panels(fit.decomp.plot.mixture())[2], hv.Curve, "mixture")["y"]
    assert area == pytest.approx(shares[-1] - shares[0], abs=0.01)


@pytest.mark.parametrize("limit", [30, 100])
def test_stages_mark_the_optimum(limit):
    fit = fitted("dcur")
    best = fit.decomp.optimal_stage(limit)
    *curves, surface = panels(fit.decomp.plot.stages(limit))
    for plot, dim, name in zip(curves, ("n_columns", "n_rows", "k"), ("columns", "rows", "k"), strict=True):
        np.testing.assert_array_equal(only(plot, hv.Curve)["y"], best[f"error_by_{name}"])
        assert only(plot, hv.Scatter, "optimum")["x"][0] == best[dim]
    cells, star = only(surface, hv.Rectangles).dframe(), only(surface, hv.Scatter)
    under_star = cells[(cells.x + 0.5 == star["x"][0]) & (cells.y + 0.5 == star["y"][0])]
    assert under_star.value.item() == best["relative_error"]


def test_weights_show_only_the_support():
    fit = fitted("gpower")
    bars = only(fit.decomp.plot.weights(components=2), hv.Bars)
    expected = fit["weights"].sel(component=2).to_series()
    assert dict(zip(bars["name"], bars["value"], strict=True)) == expected[expected != 0].to_dict()


def test_every_component_and_every_weight_is_shown():
    data = np.random.default_rng(0).normal(size=(60, 200))
    fit = xdecomp.gpower(data, 5, n_nonzero=30)
    assert [len(bars) for bars in elements(fit.decomp.plot(), hv.Bars)] == [30] * 5
    assert [len(bars) for bars in elements(fit.decomp.plot(components=[2, 5], top=4), hv.Bars)] == [4] * 2
    many = panels(xdecomp.gpower(data, 13, n_nonzero=2).decomp.plot.weights())
    assert len(many) == 12
    assert "of 13; pass components=" in titles(many[-1])[0]


def test_each_component_shows_its_own_strongest_covariates_per_deviation():
    rng = np.random.default_rng(0)
    y = pd.DataFrame(rng.normal(size=(200, 30))).add_prefix("y")
    scores = np.c_[y.iloc[:, :25].sum(axis=1), 1.5 * y["y29"]]
    data = scores @ np.linalg.qr(rng.normal(size=(12, 2)))[0].T + 0.1 * rng.normal(size=(200, 12))
    # In these units the driver of the second component has the smallest coefficient of all.
    y["y29"] *= 1e6
    fit = xdecomp.supsvd(data, y, 2)
    second = elements(fit.decomp.plot.coef(top=3), hv.Bars)[1]
    assert second["name"][0] == "y29"
    assert abs(second["value"][0]) == pytest.approx(1.5 * (y["y29"] / 1e6).std(), rel=0.05)
    assert "y29" in only(fit.decomp.plot(), hv.Rectangles)["up"]


def test_a_fit_with_no_component_shows_why():
    rng = np.random.default_rng(0)
    fit = xdecomp.supsvd(rng.normal(size=(80, 10)), rng.normal(size=(80, 2)), "bic")
    assert titles(fit.decomp.plot()) == ["Choice of rank: no component"]
    assert only(fit.decomp.plot(), hv.Scatter, "chosen")["x"][0] == 0
    for kind in ("loadings", "scores", "coef", "variance"):
        with pytest.raises(ValueError, match="no component"):
            fit.decomp.plot(kind)


def test_a_feature_has_one_colour_in_every_plot_of_a_fit():
    def colours(plot):
        return hv.Store.lookup_options("bokeh", elements(plot, hv.Contours)[1], "style").kwargs["cmap"]

    plot = fitted("fsa").decomp.plot
    on_path = colours(plot.path())
    on_trace = colours(plot.trace())
    both = [name for name in on_trace if name in on_path]
    assert both != [name for name in on_path if name in on_trace]
    assert all(on_trace[name] == on_path[name] for name in both)
    (second, own), other = list(on_path.items())[1], "worst symmetry"
    chosen = colours(plot.trace(highlight=[other, second]))
    assert chosen[second] == own
    assert chosen[other] not in on_path.values()


def test_cur_leads_with_its_picks_in_order_and_their_held_out_error():
    fit = xdecomp.datasets.load_ostia().sst[:, :, ::8].decomp.cur(n_columns=6)
    chart, error = panels(fit.decomp.plot())
    numbers, picks = only(chart, hv.Labels), fit.decomp.selected().reset_index()
    np.testing.assert_array_equal(numbers.array(["x", "y"]), picks[["longitude", "latitude"]])
    assert list(numbers["text"]) == list("123456")
    image = only(chart, hv.Image).dimension_values("value", flat=False)
    np.testing.assert_allclose(image, fit["prediction_sd"], rtol=1e-6)
    np.testing.assert_array_equal(only(error, hv.Curve, "from the picks")["y"], fit["cv_error"])
    assert only(error, hv.Curve, "from no pick")["y"][0] == fit["cv_error"].sel(n_selected=0)
    assert figures(error)[0].yaxis.axis_label == "held-out error (K)"

    fit = cancer().decomp.cur(n_columns=4, standardize=True)
    bars = only(fit.decomp.plot(), hv.Bars)
    assert list(bars["name"]) == list(fit.decomp.selected().index)
    np.testing.assert_array_equal(bars["value"], fit["cv_error"][1:])
    with pytest.raises(ValueError, match="no held-out errors"):
        cancer().decomp.cur(n_columns=4, cv=0).decomp.plot.error()


def test_two_rules_have_different_titles():
    fits = [cancer().decomp.cur(3, n_columns=3, method=method) for method in ("leverage", "deim")]
    for kind in ("leverage", "picks"):
        assert len({titles(fit.decomp.plot(kind))[0] for fit in fits}) == 2


@pytest.mark.parametrize("method", [method for method in _FITS if method != "stability"])
def test_format_1_results_still_plot(method):
    with xr.open_dataset(Path(__file__).parents[1] / "fixtures" / "format1" / f"{method}.nc") as fit:
        assert all(titles(fit.decomp.plot()))


def test_scores_follow_time_or_classes():
    fit = xdecomp.datasets.make_ocean_field(30, 6, 12).decomp.gpower(2, rho=0.2)
    curve = only(fit.decomp.plot.scores(), hv.Curve, "component 2")
    np.testing.assert_array_equal(curve["x"], fit["time"])
    np.testing.assert_array_equal(curve["value"], fit["scores"].sel(component=2))
    assert titles(fit.decomp.plot.scores(color="rainfall")) == ["Scores, by rainfall"]
    fit = fitted("supsvd")
    table = only(fit.decomp.plot.scores(), hv.Points).dframe()
    rows = fit.sel(observation=table.name.astype(int).values)
    np.testing.assert_array_equal(table[["x", "y"]], rows["scores"])
    np.testing.assert_array_equal(table.key, rows["diagnosis"])


def test_the_gpower_path_trades_variance_for_sparsity():
    fit = fitted("gpower_path").sortby("rho")
    dots = only(panels(fitted("gpower_path").decomp.plot())[0], hv.Scatter)
    np.testing.assert_allclose(dots["x"], 100 * fit["sparsity"])
    np.testing.assert_allclose(dots["y"], 100 * fit["explained_variance_ratio"].sum("component"))


def test_parts_of_a_result_plot_too():
    parts = [
        fitted("gpower_path").sel(rho=0.4),
        fitted("gpower").sel(component=2),
        fitted("supsvd").sel(component=[2]),
        fitted("dcur").sel(n_columns=4),
        fitted("cv_fsa").sel(k=2),
    ]
    first = [titles(part.decomp.plot())[0] for part in parts]
    starts = ["Component 1", "Component 2", "Component 2", "Error by columns", "Coefficients at k = 2"]
    assert all(title.startswith(start) for title, start in zip(first, starts, strict=True))
    block = cancer().decomp.gpower(2, 0.3, block=True, standardize=True)
    np.testing.assert_array_equal(only(block.decomp.plot.trace(), hv.Curve)["y"], block["objective"])


@pytest.mark.parametrize("method", ["gpower", "supsvd"])
def test_components_may_have_names_which_stay_text(method):
    fit = fitted(method).assign_coords(component=["size", "</script>"], observation=np.arange(569) / 2)
    for kind in _KINDS[method]:
        assert "</script" not in json.dumps(json_item(hv.render(fit.decomp.plot(kind))))
    (figure,) = figures(fit.decomp.plot.variance())
    assert figure.xaxis.major_label_overrides[1] == "size"


def test_coefficients_are_standardised_unless_asked():
    fit = fitted("fsa")
    table = fit.decomp.selected(k=3)
    bars = only(fit.decomp.plot.coef(k=3), hv.Bars)
    assert list(bars["name"]) == list(table.index)
    np.testing.assert_allclose(bars["value"], table.importance * np.sign(table.coef))
    raw = only(fit.decomp.plot.coef(k=3, standardize=False), hv.Bars)
    np.testing.assert_allclose(raw["value"], table.coef[raw["name"]])


def test_several_responses_get_a_heat_map_or_a_map_each():
    fit = cancer().decomp.fsa("diagnosis", "multinomial", k=[2, 3], s=0.01, keep_trace=True)
    cells = only(fit.decomp.plot.coef(standardize=False), hv.Rectangles).dframe()
    assert len(cells) == 6
    for cell in cells.itertuples():
        assert cell.value == fit["coef"].sel(k=3, variable=cell.up, response=cell.across)
    assert len(figures(fit.decomp.plot.path()) + figures(fit.decomp.plot.trace())) == 4
    digits = xdecomp.datasets.load_digits()
    fit = digits.isel(observation=digits["digit"] < 3).decomp.fsa("digit", "multinomial", k=4, s=0.01)
    assert len(elements(fit.decomp.plot(), hv.Image)) == 3


def strands(plot):
    return [{path["name"]: path for path in group.data} for group in elements(plot, hv.Contours)]


def test_a_curve_of_the_trace_ends_where_its_feature_is_dropped():
    fit = fitted("fsa")
    plot = fit.decomp.plot.trace(highlight=["mean texture", "mean radius"])
    others, named = strands(plot)
    assert list(named) == ["mean texture", "mean radius"]
    assert len(others) == 27
    for name, path in (others | named).items():
        expected = (fit["coef_trace"] * fit["scale"]).sel(variable=name)
        expected = expected.sel(iteration=slice(expected.dropna("iteration")["iteration"].max()))
        np.testing.assert_array_equal(path["x"], expected["iteration"])
        np.testing.assert_allclose(path["y"], expected)
    np.testing.assert_array_equal(only(plot, hv.Curve)["y"], fit["size_trace"])


def test_a_wide_trace_keeps_the_features_that_last_longest():
    fit = xdecomp.datasets.make_correlated(60, 800, k=2).decomp.fsa("y", k=2, keep_trace=True)
    others, named = strands(fit.decomp.plot.trace())
    lives = fit["iteration"].where(fit["coef_trace"].notnull()).max("iteration").to_series()
    drawn = [int(name) for name in others | named]
    assert len(drawn) == 120
    assert lives[drawn].min() >= lives.drop(drawn).max()


def test_a_feature_that_comes_back_is_drawn_with_its_gap():
    fit = xdecomp.datasets.make_correlated(60, 800, k=2).decomp.fsa("y", k=2, keep_trace=True)
    winner = int(fit["coef_trace"].isel(iteration=-1).dropna("variable")["variable"][0])
    fit["coef_trace"][3:-2, winner] = np.nan
    path = strands(fit.decomp.plot.trace())[1][str(winner)]
    np.testing.assert_array_equal(np.isnan(path["y"]), fit["coef_trace"][:, winner].isnull())


def test_the_path_and_the_validation_curve():
    fit = fitted("cv_fsa").sortby("k")
    for name, path in strands(fitted("cv_fsa").decomp.plot.path())[1].items():
        np.testing.assert_allclose(path["y"], (fit["coef"] * fit["scale"]).sel(variable=name))
    plot = panels(fitted("cv_fsa").decomp.plot.cv())[0]
    np.testing.assert_allclose(only(plot, hv.Area)["upper"], fit["cv_upper"])
    assert only(plot, hv.Curve, "best")["x"][0] == fit["k_min"]
    assert only(plot, hv.Curve, "within 1 standard error")["x"][0] == fit["k_1se"]


@pytest.mark.parametrize("sizes", [[0, 1, 4], [0, 1, 40]])
def test_no_feature_is_on_the_validation_curve(sizes):
    rng = np.random.default_rng(0)
    fit = xdecomp.cv_fsa(rng.normal(size=(60, 50)), rng.normal(size=60), k=sizes, nfolds=3).sortby("k")
    curve, surface = panels(fit.decomp.plot.cv())
    dots, figure = only(curve, hv.Scatter), figures(curve)[0]
    np.testing.assert_array_equal(dots.array(["count", "y"]), np.c_[sizes, fit["cv_mean"]])
    assert figure.x_range.start < dots["x"][0] < dots["x"][1]
    assert figure.xaxis.major_label_overrides.get(dots["x"][0], dots["x"][0]) in (0, "0")
    np.testing.assert_array_equal(only(curve, hv.Curve, "no feature")["y"], [fit["cv_null"]] * 2)
    assert len(only(surface, hv.Rectangles)) == fit["cv_surface"].size
    assert only(fit.decomp.plot.coef(k=0), hv.Labels)["text"][0] == "The model has no feature."
    assert len(figures(fit.decomp.plot.path())) == 2


def test_survival_curves_are_those_that_predict_gives():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(1, size=(81, 3)), columns=list("abc"))
    times, sites = rng.exponential(np.exp(-data["a"])), np.resize(["north", "south"], 81)
    fit = xdecomp.fsa(data, times, "cox", event=rng.random(81) < 0.8, strata=sites, k=1)
    south = panels(fit.decomp.plot.survival())[1]
    assert titles(south) == ["Survival at k = 1, in stratum south"]
    for name, rank in {"low risk": 8, "median risk": 40, "high risk": 72}.items():
        curve, row = only(south, hv.Curve, name), data.sort_values("a").iloc[[rank]]
        expected = fit.decomp.predict(row, type="survival", times=curve["x"][2::2], strata=["south"])
        np.testing.assert_allclose(curve["y"][2::2], np.ravel(expected))


def test_frequencies_are_ranked_bars_or_maps_with_the_selection_marked():
    fit = fitted("stability")
    pale, bars = elements(fit.decomp.plot(), hv.Bars)
    rows, count = fit.sel(variable=bars["name"]), int(fit["support"].sum())
    np.testing.assert_array_equal(bars["value"], rows["frequency"])
    np.testing.assert_array_equal(pale["value"], rows["frequency_with_substitutes"])
    assert list(bars["status"]) == ["selected"] * count + ["not selected"] * (len(bars) - count)
    assert rows["support"][:count].all()
    second = elements(fit.decomp.plot.components(), hv.Bars)[1]
    np.testing.assert_array_equal(
        second["value"], fit["component_frequency"].sel(component=2, variable=second["name"])
    )
    assert second["value"].min() > 0

    fit = xdecomp.datasets.load_ostia().sst[:, ::3, ::8].decomp.stability("cur", n_columns=3, n_resamples=6)
    for chart, name in zip(
        panels(fit.decomp.plot()), ("frequency", "frequency_with_substitutes"), strict=True
    ):
        np.testing.assert_allclose(
            only(chart, hv.Image).dimension_values("value", flat=False), fit[name], 1e-6
        )
        assert len(only(chart, hv.Points, "selected")) == 3
    nothing = fitted("stability").assign(support=fitted("stability")["support"] & False)
    assert "nothing selected" in titles(nothing.decomp.plot())[0]


def test_losses_and_schedules():
    curve = only(xdecomp.plot_losses(), hv.Curve, "logistic")
    np.testing.assert_allclose(curve["y"], np.log1p(np.exp(-curve["x"])))
    plot = xdecomp.plot_schedule(200, 5, 40, mu=[1, 30], schedule=["inverse", "linear"])
    assert [curve.label for curve in elements(plot, hv.Curve)] == [
        "inverse, mu = 1",
        "inverse, mu = 30",
        "linear",
    ]
    sizes = only(plot, hv.Curve, "inverse, mu = 30")["y"]
    np.testing.assert_array_equal(sizes, [200, *xdecomp.fsa_schedule(200, 5, 40, 30).values])
    assert titles(plot) + titles(xdecomp.plot_losses("hinge"))


def test_a_plot_rescales_inside_a_dynamic_map():
    pipe = hv.streams.Pipe(2)
    figure = hv.renderer("bokeh").get_plot(
        hv.DynamicMap(lambda data: fitted("fsa").decomp.plot.coef(data), streams=[pipe])
    )
    pipe.send(6)
    assert list(figure.state.y_range.factors) == list(fitted("fsa").decomp.selected(k=6).index)[::-1]


def test_plots_put_side_by_side_keep_their_own_axes():
    parts = [xdecomp.plot_schedule(), xdecomp.plot_losses(), fitted("var_exp").decomp.plot()]
    namesakes = hv.render(xdecomp.plot_losses() + xdecomp.plot_losses(u=[5, 6])).select({"type": Plot})
    assert sorted(figure.x_range.start > 0 for figure in namesakes) == [False, True]
    together = {figure.title.text: figure for figure in hv.render(hv.Layout(parts)).select({"type": Plot})}
    for alone in map(hv.render, parts):
        for side in ("x_range", "y_range"):
            ours, theirs = getattr(alone, side), getattr(together[alone.title.text], side)
            assert (ours.start, ours.end) == (theirs.start, theirs.end)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: cancer().decomp.plot(), TypeError, "Fit first"),
        (
            lambda: fitted("cur").assign_attrs(xdecomp_method="style").decomp.plot(),
            ValueError,
            "unknown method",
        ),
        (lambda: fitted("cur").decomp.plot.coef(), AttributeError, "no plot 'coef'. It has .*leverage"),
        (lambda: fitted("cur").decomp.plot.leverage("row"), ValueError, "axis must be"),
        (lambda: fitted("cur").decomp.plot.leverage(top=0), ValueError, "top must be"),
        (lambda: cancer().decomp.cur(2).decomp.plot.mixture(), ValueError, "method='mixture'"),
        (lambda: fitted("gpower").decomp.plot.path(), ValueError, "gpower_path"),
        (lambda: fitted("gpower").decomp.plot.weights(0), ValueError, "components=0"),
        (lambda: fitted("gpower").decomp.plot.scores(color="age"), ValueError, "'diagnosis'"),
        (lambda: fitted("gpower_path").decomp.plot.weights(), ValueError, "several fits along 'rho'"),
        (lambda: fitted("fsa").decomp.plot.survival(), ValueError, "for Cox models"),
        (lambda: fitted("fsa").decomp.plot.cv(), ValueError, "cv_fsa"),
        (lambda: fitted("fsa").decomp.plot.coef(k=4), ValueError, "k=4 was not fitted"),
        (lambda: fitted("fsa").decomp.plot.trace("mean radios"), ValueError, "Did you mean 'mean radius'"),
        (lambda: fitted("fsa").sel(k=2).decomp.plot.path(), ValueError, "one size"),
        (lambda: fitted("cv_fsa").decomp.plot.trace(), ValueError, "keep_trace=True"),
        (lambda: xdecomp.plot_losses([]), ValueError, "at least one"),
    ],
)
def test_a_plot_that_cannot_be_drawn_says_why(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_feature_may_leave_a_path():
    fit = fitted("fsa").sortby("k").copy(deep=True)
    name = fit.decomp.selected(k=2).index[0]
    for variable in ("coef", "support"):
        fit[variable].loc[{"k": 3, "variable": name}] = 0
    others, named = strands(fit.decomp.plot.path())
    np.testing.assert_allclose((others | named)[name]["y"], (fit["coef"] * fit["scale"]).sel(variable=name))
    assert name not in only(fit.decomp.plot.coef(k=3), hv.Bars)["name"]
