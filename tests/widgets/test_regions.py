"""Keeping and barring features from an explorer's map."""

import json

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from xdecomp_widgets.explorers.code import Expression
from xdecomp_widgets.explorers.regions import MapTool
from xdecomp_widgets.explorers.sides import sides_of

import xdecomp
from tests.widgets.reading import ocean, pasted
from tests.widgets.test_geometry import noise
from xdecomp.labels import open_table
from xdecomp.labels.matching.feature_sets import feature_positions


def grid(longitudes, dtype=float):
    coords = {"lat": np.linspace(-5, 5, 7, dtype=dtype), "lon": np.asarray(longitudes, dtype)}
    return xr.DataArray(np.zeros((3, 7, len(longitudes))), coords, ("time", "lat", "lon"))


def curvilinear():
    y, x = np.indices((6, 9))
    coords = {"lat": (("y", "x"), 2.0 * y - 5 + 0.1 * x), "lon": (("y", "x"), (345 + 4.0 * x + y) % 360)}
    return xr.DataArray(np.zeros((3, 6, 9)), coords, ("time", "y", "x"))


GRIDS = {
    "across 0": grid([0, 4, 8, 12, 340, 344, 348, 352, 356]),
    "signed": grid(np.linspace(-20, 20, 13), np.float32),
    "curvilinear": curvilinear(),
    "two fields": xr.Dataset(dict.fromkeys(("sst", "salt"), grid(np.linspace(-20, 20, 13), np.float32))),
}
_LON, _LAT = st.floats(-21, 21), st.floats(-6, 6)
_BOXES = st.tuples(st.sampled_from(["include", "exclude", "exclude"]), _LON, _LON, _LAT, _LAT)


@pytest.mark.parametrize("name", GRIDS)
@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    boxes=st.lists(_BOXES, min_size=1, max_size=4),
    turn=st.sampled_from([0, 360]),
    share=st.sampled_from([0, 0.1, 1]),
)
def test_boxes_choose_the_cells_inside_them_and_their_code_agrees(name, boxes, turn, share):
    data = GRIDS[name]
    features = open_table(data).layout.features
    lat, lon = (features.flat_coord(side) for side in ("lat", "lon"))
    # No starting mask, a ragged one, or a band.
    start = (np.random.default_rng(0).random(features.size) < share) & (lat > 0)
    tool = MapTool(features, sides_of(features), {"include": None, "exclude": start if share else None})
    lon, roles = np.where(lon > 180, lon - 360, lon), np.where(start, "exclude", "")
    for role, *corners in boxes:
        # No edge lies on a cell, where rounding would decide.
        west, east, south, north = np.sort(np.round(corners).reshape(2, 2)).ravel() + [-0.013, 0.013] * 2
        tool.tool.value = role
        tool.pick(((west + turn, east + turn), (south, north)), np.ones(features.size, bool))
        roles[(west < lon) & (lon < east) & (south < lat) & (lat < north)] = role
    for role, value in tool.arguments().items():
        forms = [value.value, eval(value.text("data"))] if isinstance(value, Expression) else [value]
        for form in forms:
            np.testing.assert_array_equal(
                feature_positions(features, role, form), np.flatnonzero(roles == role)
            )


def cells(explorer):
    return list(explorer.result.decomp.selected().index)


def test_taps_and_boxes_change_the_fit_and_can_be_undone(explore, variables):
    variables["sea"] = ocean()
    explorer = explore("fsa", data=ocean(), y="rainfall", k=2)
    first, tool, plot = cells(explorer), explorer.controls["map"], explorer.plots["coef 1"]
    lat, lon = first[0]
    plot.tap(lon, lat)
    assert tool.value == ()
    tool.tool.value = "exclude"
    plot.box((lon + 40, lon - 40), (lat - 30, lat + 30))
    assert all(abs(y - lat) > 30 or abs(x - lon) > 40 for y, x in cells(explorer))
    barred = cells(explorer)
    tool.tool.value = "include"
    plot.tap(lon + 1, lat - 1)
    assert first[0] in cells(explorer)
    xr.testing.assert_allclose(pasted(explorer.code), explorer.result)
    tool.undo.click()
    assert cells(explorer) == barred
    tool.undo.click()
    for _ in range(2):
        plot.tap(lon, lat)
    assert cells(explorer) == first
    assert "clude" not in explorer.code


def test_land_cannot_be_kept_and_a_starting_mask_stays(explore, variables):
    variables["sea"], variables["north"] = ocean(), (ocean()["lat"] > 0) & (ocean()["lon"] >= 0)
    explorer = explore("fsa", data=ocean(), y="rainfall", k=2, exclude=variables["north"])
    assert "exclude=north" in explorer.code
    tool, land = explorer.controls["map"], ocean()["land"].to_series()
    tool.tool.value = "include"
    explorer.plots["coef 1"].tap(*land[land > 0].index[0][::-1])
    assert tool.value == ()
    tool.tool.value, first = "exclude", cells(explorer)[0]
    explorer.plots["coef 1"].tap(*first[::-1])
    assert first not in cells(explorer)
    assert all(lat <= 0 for lat, _ in cells(explorer))
    xr.testing.assert_allclose(pasted(explorer.code), explorer.result)


def test_named_features_are_kept_and_barred_by_name(explore):
    explorer = explore("fsa", y="mean area", k=2, include="mean symmetry")
    (other,) = set(cells(explorer)) - {"mean symmetry"}
    explorer.controls["exclude"].value = [other]
    assert other not in cells(explorer)
    assert "mean symmetry" in cells(explorer)


def test_every_longitude_of_ostia_can_be_kept_inside_a_barred_box():
    sst = xdecomp.datasets.load_ostia().sst[:2, :3]
    features = open_table(sst).layout.features
    tool, usable = (
        MapTool(features, sides_of(features), {"include": None, "exclude": None}),
        np.ones(1296, bool),
    )
    for column in range(0, 432, 5):
        tool.value, place = (), (float(sst.longitude[column]) + 0.1, float(sst.latitude[1]))
        tool.tool.value = "exclude"
        tool.pick(((place[0] - 9, place[0] + 9), (-9, 9)), usable)
        tool.tool.value = "include"
        tool.pick([(at, at) for at in place], usable)
        barred = tool.arguments()["exclude"]
        written = feature_positions(features, "exclude", eval(barred.text("sst")))
        np.testing.assert_array_equal(written, np.flatnonzero(barred.value))
        assert list(feature_positions(features, "include", tool.arguments()["include"])) == [432 + column]


@pytest.mark.parametrize("start", ["none", "named", "nameless", "field"])
def test_a_box_on_two_fields_or_over_a_mask_gives_short_code_that_runs(explore, variables, start):
    sst = ocean()["sst"].reset_coords(drop=True)
    variables["both"] = both = xr.Dataset({"sst": sst, "salt": sst**2})
    variables["north"] = sst["lat"] > 30
    given = {"none": None, "named": variables["north"], "nameless": sst["lat"] > 30, "field": "salt"}[start]
    explorer = explore("cur", data=both, n_columns=3, exclude=given, cv=0)
    assert "<your" not in explorer.code
    explorer.controls["map"].tool.value = "include"
    explorer.plots["columns 1"].tap(*cells(explorer)[0][:0:-1])
    explorer.controls["map"].tool.value = "exclude"
    explorer.plots["columns 1"].box((190, 270), (-30, 30))
    xr.testing.assert_allclose(pasted(explorer.code), explorer.result)
    assert len(explorer.code) < 500
    assert ("north" in explorer.code) == (start == "named")
    assert not any(190 <= lon <= 270 and abs(lat) <= 30 for _, lat, lon in cells(explorer))
    drawn = explorer.plots["columns 1"].children[0].figure.value
    assert json.dumps("barred") in drawn


def test_a_target_is_drawn_on_the_map_and_may_be_barred_too(explore, variables):
    variables["sst"] = sst = ocean()["sst"]
    explorer = explore("cur", data=sst, n_columns=2)
    assert explorer.result is not None
    explorer.controls["adjust"].value = ("time.season",)
    for tool in ("target", "exclude"):
        explorer.controls["map"].tool.value = tool
        explorer.plots["columns 1"].box((190, 270), (-30, 30))
    box = (abs(sst["lon"] - 230) <= 40) & (abs(sst["lat"]) <= 30)
    expected = sst.decomp.cur(n_columns=2, target=box, exclude=box, adjust="time.season")
    for fit in (explorer.result, pasted(explorer.code)):
        xr.testing.assert_allclose(fit["prediction_sd"], expected["prediction_sd"])
    explorer.controls["target"].value = "rainfall"
    assert "target='rainfall'" in explorer.code
    assert "Done" in explorer.status.value


def test_the_credible_sets_take_no_map_tool(explore):
    field = noise({"lat": [0.0, 1, 2], "lon": [0.0, 1, 2, 3]}, n=80)
    y = field.values[:, 1, 1] + 0.3 * np.random.default_rng(1).normal(size=80)
    explorer = explore("fsa", data=field, y=y, fdr=0.1, n_resamples=20, exclude=field["lon"] > 2)
    assert explorer.result is not None
    assert "Done" in explorer.status.value
    explorer.controls["map"].tool.value = "exclude"
    explorer.plots["sets 1"].tap(1, 1)
    assert explorer.controls["map"].value == ()
