"""Plots follow the data's labels."""

import subprocess
import sys
from functools import cache

import holoviews as hv
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist
from xdecomp_widgets.plots.layer import outline, strongest
from xdecomp_widgets.plots.marks import spread

import xdecomp
from tests.widgets.reading import elements, figures, only, panels, points, titles


def noise(coords, n=12, **sizes):
    sizes = {dim: len(values) for dim, values in coords.items()} | sizes
    values = np.random.default_rng(0).standard_normal((n, *sizes.values()))
    return xr.DataArray(values, coords, ("observation", *sizes))


@pytest.fixture(scope="module")
def ocean():
    return xdecomp.datasets.make_ocean_field(40, 12, 24)["sst"].reset_coords(drop=True)


def test_a_table_gets_named_bars_with_the_selection_first():
    fit = xdecomp.datasets.load_breast_cancer().decomp.cur(k=3, n_columns=4, method="deim", standardize=True)
    plot, selected = fit.decomp.plot.leverage(top=10), fit.decomp.selected()
    bars = only(plot, hv.Bars)
    assert list(bars["name"][:4]) == list(selected.index)
    assert list(bars["status"]) == ["selected"] * 4 + ["not selected"] * 6
    np.testing.assert_array_equal(bars["value"], fit["column_leverage"].sel(variable=bars["name"]))
    np.testing.assert_array_equal(only(plot, hv.Spikes)["value"], fit["column_leverage"])
    assert list(figures(plot)[0].y_range.factors) == list(bars["name"])[::-1]


@pytest.mark.parametrize(
    "change",
    [
        lambda field: field,
        lambda field: field.transpose("time", "lon", "lat"),
        lambda field: field.isel(lat=slice(None, None, -1)),
        lambda field: field.roll(lon=7, roll_coords=True),
        lambda field: field.expand_dims(depth=[5.0], axis=3),
    ],
    ids=["plain", "transposed", "descending", "rolled", "one level"],
)
def test_a_grid_gets_a_map_with_each_value_in_its_place(ocean, change):
    fit = change(ocean).decomp.cur(k=3, n_columns=5, method="greedy")
    plot, selected = fit.decomp.plot.leverage(), fit.decomp.selected().reset_index()
    image, marks = only(plot, hv.Image), only(plot, hv.Points)
    expected = fit["column_leverage"].squeeze().sortby(["lat", "lon"]).transpose("lat", "lon")
    np.testing.assert_allclose(image.dimension_values("value", flat=False), expected, rtol=1e-6)
    np.testing.assert_allclose(image.dimension_values("x", expanded=False), expected["lon"])
    np.testing.assert_allclose(image.dimension_values("y", expanded=False), expected["lat"])
    np.testing.assert_array_equal(marks.array(["x", "y"]), selected[["lon", "lat"]])
    (figure,) = figures(plot)
    assert (figure.xaxis.axis_label, figure.yaxis.axis_label) == ("longitude (°E)", "latitude (°N)")


def test_an_uneven_grid_keeps_its_spacing():
    fit = noise({"level": [10.0, 20, 50, 200], "x": [0.0, 1, 2]}).decomp.cur(k=2)
    mesh = only(fit.decomp.plot.leverage(), hv.QuadMesh)
    np.testing.assert_array_equal(mesh.data["y"], [5, 15, 35, 125, 275])
    np.testing.assert_array_equal(mesh.data["value"], fit["column_leverage"])


def test_two_dimensional_coordinates_place_the_cells_across_the_date_line(ocean):
    lon, lat = np.meshgrid(ocean["lon"], ocean["lat"])
    lon = lon + 0.2 * lat
    field = ocean.drop_vars(["lat", "lon"]).rename(lat="j", lon="i")
    field = field.assign_coords(nav_lon=(("j", "i"), (lon + 180) % 360 - 180), nav_lat=(("j", "i"), lat))
    fit = field.decomp.cur(k=3, method="deim")
    plot, (j, i) = fit.decomp.plot.leverage(), np.array(list(fit.decomp.selected().index)).T
    np.testing.assert_allclose(only(plot, hv.QuadMesh).data["x"], lon)
    np.testing.assert_allclose(only(plot, hv.Points).array(["x", "y"]), np.c_[lon[j, i], lat[j, i]])
    assert "nav_lat" in only(plot, hv.Points)["name"][0]
    assert titles(plot)


def test_stations_are_points_on_a_map():
    places = {"lon": ("station", [3.0, 9, 4, 7]), "lat": ("station", [50.0, 52, 47, 49])}
    plot = noise({"station": list("abcd")}).assign_coords(places).decomp.cur(k=1).decomp.plot.leverage()
    stations = only(plot, hv.Points, "")
    assert dict(zip(stations["name"], stations["x"], strict=True))["station b, lat 52, lon 9"] == 9
    both = noise({"kind": ["rain", "snow"], "station": list("abcd")}).assign_coords(places)
    fit = both.decomp.cur(n_columns=2, together="kind")
    for chart, kind in zip(panels(fit.decomp.plot.picks()), ("rain", "snow"), strict=True):
        stations = only(chart, hv.Points, "").dframe().set_index("x").loc[[3, 9, 4, 7]]
        np.testing.assert_array_equal(stations["value"], fit["prediction_sd"].sel(kind=kind))
        assert list(only(chart, hv.Labels)["text"]) == ["1", "2"]


def test_several_fields_get_a_panel_each(ocean):
    stacked = xr.Dataset({"sst": ocean, "salt": ocean**2}).decomp.cur(k=2, n_columns=6, method="deim")
    plot = stacked.decomp.plot.leverage()
    assert [title.split(" · ")[0] for title in titles(plot)] == ["sst", "salt"]
    assert sum(map(len, elements(plot, hv.Points))) == 6
    mixed = xr.Dataset({"sst": ocean, "zonal": ocean.mean("lon"), "index": ocean.mean(["lat", "lon"])})
    fit = mixed.decomp.cur(k=2)
    plot, leverage = fit.decomp.plot.leverage(), fit["column_leverage"].values
    image = only(plot, hv.Image).dimension_values("value", flat=False)
    np.testing.assert_allclose(image.ravel(), leverage[:288], rtol=1e-6)
    np.testing.assert_array_equal(only(plot, hv.Curve)["value"], leverage[288:300])
    assert list(only(plot, hv.Bars)["name"]) == ["index"]


def test_many_levels_fold_into_their_strongest():
    fit = noise({"depth": np.arange(9.0), "lat": np.arange(4.0), "lon": np.arange(5.0)}).decomp.cur(k=2)
    plot = fit.decomp.plot.leverage()
    image = only(plot, hv.Image).dimension_values("value", flat=False)
    np.testing.assert_allclose(image, fit["column_leverage"].max("depth"), rtol=1e-6)
    assert "largest over depth" in titles(plot)[0]


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        ({"wavelength": np.linspace(700, 400, 8)}, hv.Curve),
        ({"wavelength": np.arange(400, 408)}, hv.Curve),
        ({"day": np.arange(8)}, hv.Curve),
        ({"date": pd.date_range("2020", periods=8)}, hv.Curve),
        ({"lead": pd.to_timedelta(np.arange(8), "D")}, hv.Curve),
        ({"date": xr.date_range("2000", periods=8, freq="MS", calendar="360_day")}, hv.Curve),
        ({"gene": np.arange(8)}, hv.Bars),
        ({"gene_id": np.arange(8) * 17 + 100}, hv.Bars),
        ({"gene": list("aabbccdd")}, hv.Bars),
        ({"gene": [f"{'long ' * 9}{i}{' name' * 9}" for i in range(8)]}, hv.Bars),
    ],
)
def test_ordered_coordinates_get_a_curve_and_others_bars(labels, kind):
    fit = noise(labels).decomp.cur(k=2, dim="observation")
    plot = fit.decomp.plot.leverage()
    element = only(plot, kind)
    np.testing.assert_array_equal(np.sort(element["value"]), np.sort(fit["column_leverage"]))
    places = element.dimension_values(0)
    assert len(set(places)) == 8
    assert kind is hv.Bars or np.all(places[1:] > places[:-1])
    assert titles(plot) == [f"Column leverage: 2 of 8 selected by {fit['method'].item()}"]


@pytest.mark.parametrize("sizes", [{"gene": 1_000_000}, {"lat": 1000, "lon": 1000}, {"y": 4, "x": 250_000}])
def test_a_million_features_are_thinned_without_losing_a_peak(sizes):
    data = noise({dim: np.arange(size) for dim, size in sizes.items()}, n=3)
    data.values.reshape(3, -1)[:, 654_321] *= 100
    fit = data.decomp.cur(k=1, n_columns=5000, n_rows=2, method="leverage", center=False)
    plot = fit.decomp.plot.leverage()
    everything = only(plot, hv.Image if len(sizes) > 1 else hv.Spikes)
    assert everything.range("value")[1] == pytest.approx(float(fit["column_leverage"].max()))
    assert points(plot) < (400_000 if len(sizes) > 1 else 30_000)
    assert elements(plot, hv.Element, "first 2,000 selected")


@given(st.integers(1, 20_000), st.integers(1, 50), st.floats(0, 0.9))
def test_thinning_keeps_the_extremes(size, count, share):
    rng = np.random.default_rng(size)
    values = rng.standard_normal(size).round(1)
    values[1:][rng.random(size - 1) < share] = np.nan
    kept = values[outline(values)]
    assert (np.nanmin(kept), np.nanmax(kept)) == (np.nanmin(values), np.nanmax(values))
    assert len(kept) <= 2002
    expected = np.sort(np.abs(values[~np.isnan(values)]))[::-1][:count]
    np.testing.assert_array_equal(np.abs(values[strongest(values, count)]), expected)


@settings(max_examples=25, phases=[Phase.generate])
@given(
    st.lists(st.tuples(st.integers(1, 4), st.sampled_from("nfitd")), min_size=1, max_size=3), st.booleans()
)
def test_any_small_layout_can_be_drawn(dims, as_rows):
    makers = {
        "f": lambda n: np.arange(n) ** 2 / 3,
        "i": lambda n: np.arange(n)[::-1] * 5,
        "t": lambda n: list("abab")[:n],
        "d": lambda n: pd.date_range("2020", periods=n),
    }
    sizes = {f"d{i}": size for i, (size, _) in enumerate(dims)}
    coords = {f"d{i}": makers[kind](size) for i, (size, kind) in enumerate(dims) if kind != "n"}
    data = noise({}, **sizes).assign_coords(coords)
    fit = data.decomp.cur(
        k=1, n_columns=1, n_rows=1, center=False, cv=0, dim=list(sizes) if as_rows else "observation"
    )
    plot = fit.decomp.plot.leverage("rows" if as_rows else "columns")
    drawn = max(np.nanmax(one.dimension_values("value"), initial=0) for one in elements(plot, hv.Element))
    assert drawn == pytest.approx(float(fit["row_leverage" if as_rows else "column_leverage"].max()))
    assert len(figures(plot)) == len(panels(plot))


def test_a_title_keeps_braces_and_dollars_as_text(ocean):
    fit = xr.Dataset({"{label} $$x$$": ocean, "\\(y\\)": ocean**2}).decomp.cur(k=2)
    first, second = titles(fit.decomp.plot.leverage())
    assert first.replace("\u2060", "").startswith("{label} $$x$$")
    assert "$$" not in first
    assert "\\(" not in second


def test_a_plot_is_saved_with_no_set_up_and_no_widgets(tmp_path):
    script = """
import sys, xdecomp
plot = xdecomp.datasets.load_breast_cancer().decomp.cur(k=3).decomp.plot()
assert "ipywidgets" not in sys.modules
import holoviews
holoviews.save(plot, "plot.html")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert "worst area" in (tmp_path / "plot.html").read_text()


@pytest.mark.parametrize(
    ("given", "drawn"),
    [
        (np.r_[0:13:3, 330:360:3], np.r_[0:13:3, -30:0:3]),
        (np.r_[-180:-170:5, 160:180:5], np.r_[180:190:5, 160:180:5]),
        (np.r_[0:361:60], np.r_[0:361:60]),
    ],
    ids=["Greenwich", "date line", "global"],
)
def test_a_region_across_the_edge_of_its_longitudes_is_one_map(given, drawn):
    field = noise({"lat": [0.0, 3, 6], "lon": given.astype(float)})
    fit = field.decomp.cur(k=2, n_columns=3)
    plot, order = fit.decomp.plot.leverage(), np.argsort(drawn)
    image = only(plot, hv.Image)
    np.testing.assert_allclose(image.dimension_values("x", expanded=False), drawn[order])
    np.testing.assert_allclose(
        image.dimension_values("value", flat=False), fit["column_leverage"][:, order], 1e-6
    )
    picks = fit.decomp.selected().index.get_level_values("lon")
    np.testing.assert_array_equal(only(plot, hv.Points)["x"], pd.Series(drawn, given)[picks])
    stations = field.isel(lat=0, drop=True).rename(lon="station").drop_vars("station")
    stations = stations.assign_coords(lon=("station", given), lat=("station", given % 7))
    assert set(only(stations.decomp.cur(k=1).decomp.plot.leverage(), hv.Points, "")["x"]) == set(drawn)


def test_no_cell_is_stretched_over_the_gap_between_two_regions():
    fit = noise({"lat": [0.0, 1, 2], "lon": [10.0, 11, 12, 50, 51, 52]}).decomp.cur(k=2)
    mesh = only(fit.decomp.plot.leverage(), hv.QuadMesh)
    np.testing.assert_array_equal(mesh.data["x"], [9.5, 10.5, 11.5, 12.5, 49.5, 50.5, 51.5, 52.5])
    np.testing.assert_array_equal(
        mesh.data["value"], np.insert(fit["column_leverage"].values, 3, np.nan, axis=1)
    )


def test_the_equator_in_single_precision_reads_as_zero():
    latitudes = np.float32([-1.1111069, -0.55555725, 7.6293945e-06, 0.5555649, 1.1111145])
    plot = noise({"lat": latitudes}).decomp.cur(k=2).decomp.plot.leverage()
    assert list(only(plot, hv.Curve)["name"]) == ["-1.1111", "-0.5556", "0", "0.5556", "1.1111"]
    plot = noise({"dose": [1e-6, 1e-3, 1, 10]}).decomp.cur(k=2).decomp.plot.leverage()
    assert only(plot, hv.Curve)["name"][0] == "1e-06"


@cache
def crowded():
    """Ten picks that are all neighbours."""
    return xdecomp.datasets.load_ostia().sst[:, :, ::4].decomp.cur(n_columns=10, method="leverage")


def test_neighbouring_picks_get_numbers_apart_with_lines_to_their_cells():
    plot, picks = crowded().decomp.plot.picks(), crowded().decomp.selected().reset_index()
    (figure,), places = figures(plot), only(plot, hv.Labels).array(["x", "y"]).astype(float)
    spans = [side.end - side.start for side in (figure.x_range, figure.y_range)]
    pixels = np.array([figure.width - 150, figure.height - 110]) / spans
    assert pdist(picks[["longitude", "latitude"]] * pixels).min() < 8
    assert pdist(places * pixels).min() > 13
    np.testing.assert_array_equal(
        only(plot, hv.Segments).array(), np.c_[picks[["longitude", "latitude"]], places]
    )


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(1, 30), st.floats(0.01, 1), st.integers(0, 1000))
def test_spread_discs_cover_no_other_disc_or_place(count, share, seed):
    frame = np.array([20.0, 8])
    places = np.random.default_rng(seed).random((count, 2)) * share * frame
    discs = spread(places, frame)
    assert pdist(discs).min(initial=1) >= 1
    assert (cdist(discs, places) + np.eye(count)).min() > 0.75
    alone = (cdist(places, places) + np.eye(count)).min(axis=1) >= 1
    np.testing.assert_array_equal(discs[alone], places[alone])


def test_rings_are_hollow_show_on_dark_and_light_cells_and_are_in_the_legend(ocean):
    for plot in (
        ocean.decomp.cur(k=2).decomp.plot.leverage(),
        ocean.decomp.gpower(1, n_nonzero=4).decomp.plot.weights(),
    ):
        (figure,) = figures(plot)
        rings = [one.glyph for one in figure.renderers[1:] if one.glyph.fill_alpha == 0]
        assert [ring.line_color for ring in rings] == ["white", "#222222"]
        assert [item.label.value for item in figure.legend.items] == ["selected"]
        assert all(one.glyph.fill_alpha == 0 or one.glyph.fill_color.field for one in figure.renderers[1:])


@pytest.mark.parametrize("backend", ["matplotlib", "bokeh"])
def test_a_target_has_its_error_drawn_and_a_site_has_one_number(ocean, backend):
    box = ocean["lon"] > 200
    fit = ocean.decomp.cur(n_columns=2, target=box)
    errors, blank = elements(plot := fit.decomp.plot.picks(backend=backend), hv.Image)
    np.testing.assert_allclose(errors.dimension_values(2, flat=False), fit["prediction_sd"], rtol=1e-6)
    np.testing.assert_array_equal(blank.dimension_values(2, flat=False) == 1, ocean[0].notnull() & ~box)
    hv.render(plot)
    fit = ocean.decomp.cur(n_columns=2, target=(ocean[:, ::2, ::3] ** 2).rename("other"))
    errors = elements(plot := fit.decomp.plot.picks(backend=backend), hv.Image)[1]
    np.testing.assert_allclose(errors.dimension_values(2, flat=False), fit["prediction_sd"], rtol=1e-6)
    hv.render(plot)
    plot = ocean.decomp.cur(n_columns=2, together="lat").decomp.plot.picks()
    assert (titles(plot), list(only(plot, hv.Labels)["text"])) == (
        ["2 sites by greedy, in order"],
        ["1", "2"],
    )
