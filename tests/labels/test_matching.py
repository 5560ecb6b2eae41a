"""Labels that identify are used, and those that disagree or could mean two things are refused."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import PredefinedSplit

import xdecomp
from tests.cur import textbook
from tests.methods import METHODS, assert_same_answer
from xdecomp.labels import open_table
from xdecomp.labels.matching.feature_sets import feature_positions

X = np.random.default_rng(0).normal(size=(60, 12))
Y = 2 * X[:, 1] - 3 * X[:, 4]
NAMES = list("abcdefghijkl")
TABLE = pd.DataFrame(X, columns=NAMES)
STATIONS = xr.DataArray(X, dims=("row", "station"), coords={"name": ("station", NAMES)})
J, I = np.indices((3, 4))  # noqa: E741
CURVILINEAR = xr.DataArray(
    X.reshape(60, 3, 4),
    dims=("row", "y", "x"),
    coords={"nav_lat": (("y", "x"), 10.0 * J + I), "nav_lon": (("y", "x"), 5.0 * I - J)},
    name="sst",
)
GRID = xr.DataArray(X.reshape(60, 3, 4), {"lat": [0.0, 45.1, 90]}, ("row", "lat", "lon"), name="t")


def model(data, y=Y, **options):
    return xdecomp.fsa(data, y, k=2, **options)


PLACED = {
    "names": STATIONS,
    "set_xindex": STATIONS.set_xindex("name"),
    "places": STATIONS.drop_vars("name").assign_coords(
        lat=("station", np.arange(12.0) // 4), lon=("station", np.arange(12.0) % 4)
    ),
    "a name that results use": STATIONS.rename(name="center"),
    "curvilinear": CURVILINEAR,
    "two curvilinear fields": xr.Dataset({"sst": CURVILINEAR, "sss": CURVILINEAR**2}),
    "curvilinear beside a series": xr.Dataset({"sst": CURVILINEAR, "index": ("row", X[:, 0] ** 2)}),
    "stations beside a series": xr.Dataset({"rain": STATIONS, "index": ("row", X[:, 0] ** 2)}),
}


@pytest.mark.parametrize("name", PLACED)
def test_auxiliary_coordinates_match_flipped_data(name):
    data = PLACED[name]
    flipped = data.isel({dim: slice(None, None, -1) for dim in data.dims if dim != "row"})
    fit, approximation = model(data), xdecomp.cur(data, 3)
    assert_allclose(fit.decomp.predict(flipped), Y, atol=1e-9)
    assert_allclose(fit.decomp.predict(fit.decomp.transform(flipped)), Y, atol=1e-9)
    xr.testing.assert_allclose(
        approximation.decomp.reconstruct(flipped),
        approximation.decomp.reconstruct(data).isel(
            {d: slice(None, None, -1) for d in data.dims if d != "row"}
        ),
    )


def test_auxiliary_names_meet_a_tables_columns_and_a_targets_index():
    assert_allclose(model(STATIONS).decomp.predict(TABLE.iloc[:, ::-1]), Y, atol=1e-9)
    assert_allclose(
        model(TABLE.rename_axis(columns="station")).decomp.predict(STATIONS[:, ::-1]), Y, atol=1e-9
    )
    data = STATIONS.assign_coords(subject=("row", np.arange(100, 160)))
    for target in (
        xr.DataArray(Y, {"subject": data.subject}, "row")[::-1],
        pd.Series(Y, pd.Index(np.arange(100, 160), name="subject"))[::-1],
    ):
        assert_allclose(model(data, target).fitted, Y, atol=1e-9)
    assert set(model(PLACED["set_xindex"]).decomp.selected().index) == {"b", "e"}


def test_auxiliary_coordinates_that_disagree_are_refused():
    with pytest.raises(ValueError, match=r"lacks.*'b'"):
        model(STATIONS).decomp.predict(STATIONS.assign_coords(name=("station", [*"aBcdefghijkl"])))
    zones = STATIONS.drop_vars("name").assign_coords(zone=("station", [*"NNNNNNSSSSSS"]))
    assert_allclose(model(zones).decomp.predict(zones), Y, atol=1e-9)
    with pytest.raises(ValueError, match=r"ambiguous.*'zone'"):
        model(zones).decomp.predict(zones[:, ::-1])
    numbered = CURVILINEAR.assign_coords(y=[0, 1, 2], x=[0, 1, 2, 3])
    for data in (CURVILINEAR, numbered):
        with pytest.raises(ValueError, match="'nav_lat', 'nav_lon' must agree"):
            model(data).decomp.predict(data.assign_coords(nav_lat=data.nav_lat + 0.5))


def test_names_outrank_a_statistic_that_has_changed():
    fit = model(STATIONS.assign_coords(reports=("station", np.arange(12))))
    assert_allclose(
        fit.decomp.predict(STATIONS.assign_coords(reports=("station", np.ones(12)))[:, ::-1]), Y, atol=1e-9
    )


def test_land_without_coordinates_does_no_harm():
    land = xr.DataArray((J == 2) & (I > 1), dims=("y", "x"))
    data = CURVILINEAR.where(~land).assign_coords(
        {name: c.where(~land) for name, c in CURVILINEAR.coords.items()}
    )
    fit = xdecomp.cur(data, 3)
    xr.testing.assert_allclose(fit.decomp.reconstruct(data[:, ::-1]), fit.decomp.reconstruct(data)[:, ::-1])


def test_an_unlabelled_field_of_another_size_is_refused():
    data = xr.Dataset({"rain": STATIONS.drop_vars("name"), "index": ("row", X[:, 0] ** 2)})
    with pytest.raises(ValueError, match="11 entries along 'station', but 12"):
        model(data).decomp.predict(data.isel(station=slice(1, None)))


def test_an_svmlight_file_is_never_read_one_column_off(tmp_path):
    values = np.hstack([X, X[:, :8] ** 2])
    fit, path = model(sp.csr_array(values)), tmp_path / "new.svm"
    path.write_text(
        "".join(
            f"0 {' '.join(f'{j + 1}:{v!r}' for j, v in enumerate(row))}\n" for row in values[:, :19].tolist()
        )
    )
    with pytest.raises(ValueError, match=r"19 entries.*20 are needed.*n_features"):
        fit.decomp.predict(xdecomp.read_svmlight(path))
    assert_allclose(fit.decomp.predict(xdecomp.read_svmlight(path, n_features=20)), Y, atol=1e-5)
    with pytest.raises(ValueError, match="default column numbers"):
        model(xdecomp.read_svmlight(path)).decomp.predict(pd.DataFrame(values[:, :19]))


@pytest.mark.parametrize("form", [lambda table: table, xr.Dataset.from_dataframe, xdecomp.as_dataarray])
def test_a_column_is_removed_only_if_it_is_the_target(form):
    table = TABLE.assign(a=np.cumsum(X[:, 0]))
    data = form(table)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert model(data, table["a"].shift(-1), missing="drop").decomp.selected().index[0] == "a"
        for same in (table["a"], table["a"].astype("float32"), table["a"].where(table["b"] < 1.5)):
            assert "a" not in model(data, same, missing="drop")["variable"]
        covariates = table[["a", "b"]].assign(b=X[::-1, 1])
        assert xdecomp.supsvd(data, covariates, 1)["variable"].values.tolist() == NAMES[1:]
    for derived in (np.exp(table["a"]), (table["a"] > table["a"].median()) * 1.0):
        with pytest.warns(UserWarning, match="'a' stays among the features"):
            assert "a" in model(data, derived)["variable"]


def test_a_fields_own_mean_does_not_remove_the_field():
    data = GRID.to_dataset()
    assert model(data, data["t"].mean(["lat", "lon"])).coef.dims == ("lat", "lon")


@pytest.mark.parametrize("form", [lambda table: table, xdecomp.as_dataarray])
@pytest.mark.parametrize("method", ["fsa", "cv_fsa", "supsvd"])
def test_default_row_numbers_are_not_trusted(method, form):
    shuffled = TABLE.assign(y=Y).sample(frac=1, random_state=0)
    rebuilt = form(pd.DataFrame(shuffled[NAMES].to_numpy()))
    with pytest.raises(ValueError, match=r"default RangeIndex.*y.to_numpy\(\).*y.sort_index\(\)"):
        METHODS[method](rebuilt, shuffled["y"])


def test_both_remedies_for_default_row_numbers_work():
    shuffled = TABLE.assign(y=Y).sample(frac=1, random_state=0)
    assert model(pd.DataFrame(shuffled[NAMES].to_numpy()), shuffled["y"].to_numpy()).deviance < 1e-18
    assert model(TABLE, shuffled["y"].sort_index()).deviance < 1e-18
    assert model(shuffled[NAMES], pd.Series(Y)).deviance < 1e-18
    with pytest.raises(ValueError, match=r"weights.sort_index"):
        model(TABLE, weights=shuffled["y"].abs())
    stacked = pd.concat([TABLE[:30], TABLE[30:].reset_index(drop=True)])
    with pytest.raises(ValueError, match=r"duplicated labels.*default RangeIndex"):
        model(stacked, pd.Series(Y))


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2000", periods=6),
        xr.date_range("2000", periods=6, calendar="noleap", use_cftime=True),
        ("time", np.arange(6), {"units": "days since 2000-01-01"}),
    ],
    ids=["dates", "cftime", "undecoded"],
)
def test_dates_never_become_features_unasked(times):
    ensemble = xr.DataArray(X.reshape(10, 6, 3, 4), {"time": times}, ("member", "time", "lat", "lon"))
    for method in METHODS.values():
        for data in (ensemble, ensemble.to_dataset(name="t")):
            with pytest.raises(ValueError, match=r"dim='time', dim=\['member', 'time'\], or dim='member'"):
                method(data, Y[:10])
    assert xdecomp.cur(ensemble, 2, dim="member").column_leverage.dims == ("time", "lat", "lon")
    lags = ensemble.assign_coords(time=pd.to_timedelta(range(6), "h"))
    assert xdecomp.cur(lags, 2).row_leverage.dims == ("member",)


@pytest.mark.parametrize(
    ("name", "attrs"),
    [
        ("member", {}),
        ("Ens", {}),
        ("member_id", {}),
        ("number", {"standard_name": "realization"}),
        ("M", {"axis": "E"}),
    ],
)
def test_an_ensembles_members_never_become_features_unasked(name, attrs):
    ensemble = xr.DataArray(
        X.reshape(20, 3, 3, 4), {name: (name, [1, 2, 3], attrs)}, ("t", name, "lat", "lon")
    )
    for method in METHODS.values():
        for data in (ensemble, ensemble.to_dataset(name="sst")):
            with pytest.raises(
                ValueError, match=rf"ensemble.*dim=\['t', '{name}'\].*dim='t'.*mean\('{name}'\)"
            ):
                method(data, Y[:20])
    assert_same_answer(
        "var_exp", METHODS["var_exp"](ensemble, None, dim=["t", name]), METHODS["var_exp"](X, None)
    )
    assert name in xdecomp.cur(ensemble, 2, dim="t").dims
    assert name in xdecomp.cur(ensemble.isel({name: [0]}), 2).dims


@pytest.mark.parametrize("method", METHODS)
def test_the_summary_says_what_was_dropped_and_why(method):
    table = TABLE.assign(land=np.nan, flat=1.0, who="x").rename_axis("day")
    table.loc[[3, 7], "c"] = table.loc[9, NAMES] = table.loc[9, "flat"] = np.nan
    with pytest.warns(UserWarning, match="'who'"):
        text = str(METHODS[method](table, Y, missing="drop").decomp.summary())
    assert "'day'; 3 dropped: 1 NaN throughout, 2 with gaps" in text
    assert "'variable'; 3 dropped: 1 NaN throughout, 1 constant, 1 of " in text


def test_the_summary_counts_rows_without_a_target_or_a_weight():
    table = TABLE.assign(y=np.where(np.arange(60) < 4, np.nan, Y), w=1.0 * (np.arange(60) < 58))
    text = str(model(table, "y", weights="w", missing="drop").decomp.summary())
    assert "6 dropped: 2 of weight 0, 4 with no y" in text
    assert "'variable', besides 2 used as target, covariate or weight\n" in text


def spectrum(data, weights):
    return xdecomp.var_exp(data, 3, center=False, feature_weights=weights).singular_values


def test_each_field_gets_its_own_weights():
    ocean = xr.DataArray(X[:, :4] ** 2, {"depth": [1.0, 2, 3, 4]}, ("row", "depth"))
    data, area, layers = xr.Dataset({"t": GRID, "ocean": ocean}), GRID.lat / 90 + 1, ocean.depth**2
    expected = np.hstack([X * np.repeat(area.values, 4), (ocean * layers).values])
    for weights in (xr.Dataset({"ocean": layers[::-1], "t": area[::-1]}), {"t": area, "ocean": layers}):
        assert_allclose(spectrum(data, weights), np.linalg.svd(expected)[1][:3])
    for weights in (area, area.to_dataset(name="t")):
        with pytest.raises(ValueError, match="fields 'ocean'"):
            spectrum(data, weights)
    stacked = xr.Dataset({"t": GRID, "u": GRID**2})
    expected = np.hstack([X * np.repeat(area.values, 4), 3 * X**2])
    assert_allclose(spectrum(stacked, xr.Dataset({"u": 3, "t": area})), np.linalg.svd(expected)[1][:3])
    columns = TABLE.to_xarray()
    assert_allclose(spectrum(columns, 1 / columns.std()), np.linalg.svd(X / X.std(axis=0))[1][:3])


def test_floats_match_within_rounding_and_no_further():
    fit = model(GRID)
    for lat in (
        GRID.lat + 1e-14,
        GRID.lat.astype("float32"),
        GRID.lat.astype("float32") * np.float32(1 + 1e-7),
    ):
        assert_allclose(fit.decomp.predict(GRID.assign_coords(lat=lat)[:, ::-1]), Y, atol=1e-9)
    with pytest.raises(ValueError, match="lacks"):
        fit.decomp.predict(GRID.assign_coords(lat=GRID.lat + 1e-4))
    single = GRID.assign_coords(lat=GRID.lat.astype("float32"))
    assert model(single, include=[(45.1, 3)]).support[1, 3]
    seconds = pd.Series(Y, 1.7e9 + np.arange(60) / 1000)
    with pytest.raises(ValueError, match="lacks"):
        model(TABLE.set_axis(seconds.index + 0.001), seconds)


def test_the_area_weight_of_a_single_precision_pole_is_zero():
    data = GRID.assign_coords(lat=GRID.lat.astype("float32"))
    with np.errstate(invalid="ignore"):
        weights = np.sqrt(np.cos(np.deg2rad(data.lat)))
    assert np.isnan(weights[2])
    expected = X[:, :8] * np.repeat(weights.values[:2], 4)
    assert_allclose(spectrum(data, weights), np.linalg.svd(expected)[1][:3])


@pytest.mark.parametrize(
    "field", [GRID, xdecomp.as_dataarray(TABLE).rename(observation="row", variable="gene")]
)
def test_predict_finds_an_offset_beside_a_field(field):
    data = xr.Dataset({"x": field, "y": ("row", Y + X[::-1, 0]), "base": ("row", X[::-1, 0])})
    assert_allclose(model(data, "y", offset="base").decomp.predict(data), data["y"], atol=1e-9)


def test_selected_gives_places_on_a_curvilinear_grid():
    table = model(CURVILINEAR).decomp.selected()
    assert_array_equal(table[["nav_lat", "nav_lon"]], [[10, -1], [1, 5]])
    for method in ("cur", "gpower", "supsvd"):
        for data in (CURVILINEAR, PLACED["two curvilinear fields"]):
            table = METHODS[method](data, Y).decomp.selected().reset_index()
            assert_array_equal(table["nav_lat"], 10 * table["y"] + table["x"])
    assert model(STATIONS).decomp.selected()["name"].tolist() == ["e", "b"]


@pytest.mark.parametrize(
    "data",
    [TABLE, TABLE.to_xarray(), xdecomp.as_dataarray(TABLE), xdecomp.as_dataarray(TABLE).to_dataset(name="x")],
    ids=["table", "dataset", "array", "field"],
)
def test_a_mask_chooses_the_variables(data):
    mask = pd.Series(np.arange(12) % 3 > 0, NAMES)
    expected = np.linalg.svd(textbook.standardized(X[:, mask]))[1]
    for variables in (mask[::-1], mask.to_numpy(), mask.tolist(), xr.DataArray(mask, dims="variable")[::-1]):
        assert_allclose(
            xdecomp.var_exp(data, standardize=True, variables=variables).singular_values, expected
        )
    for variables, message in ((mask[1:], "lacks.*'a'"), (mask & False, "False throughout"), ([True], "12")):
        with pytest.raises(ValueError, match=message):
            xdecomp.var_exp(data, variables=variables)


@pytest.mark.parametrize("form", [lambda table: table, xr.Dataset.from_dataframe])
def test_a_mask_never_lets_the_target_in(form):
    table = TABLE.assign(y=Y, who="x")
    fit = model(form(table), "y", variables=table.std(numeric_only=True) > 0)
    assert fit["variable"].values.tolist() == NAMES
    assert_allclose(fit.decomp.predict(form(table)), Y, atol=1e-9)


def test_a_target_under_several_levels_is_no_feature():
    table = TABLE.set_axis(pd.MultiIndex.from_product([["x", "y"], range(6)]), axis=1)
    assert model(table, table["x", 1]).coef.size == 11


def test_values_along_the_wrong_side_are_refused():
    square = xr.DataArray(X[:12], dims=("row", "column"))
    with pytest.raises(ValueError, match="y must lie along 'row'"):
        model(square, square.isel(row=0))
    with pytest.raises(ValueError, match="feature_weights must lie along 'column'"):
        spectrum(square, square.isel(column=0))


def test_given_splits_count_the_users_rows():
    """They hold although rows are dropped, and although time runs backwards."""
    table = TABLE.assign(y=Y + X[::-1, 0]).set_axis(pd.date_range("2000", periods=60)[::-1])
    table.iloc[:5, -1] = np.nan
    folds = np.arange(60) // 7 % 3
    expected = xdecomp.cv_fsa(table[5:], "y", k=[1, 2], foldid=folds[5:]).cv_mean
    for cv in (PredefinedSplit(folds), list(PredefinedSplit(folds).split())):
        assert_allclose(xdecomp.cv_fsa(table, "y", k=[1, 2], cv=cv, missing="drop").cv_mean, expected)
    with pytest.raises(ValueError, match="among the 60 observations"):
        xdecomp.cv_fsa(table, "y", k=[1, 2], cv=PredefinedSplit(folds[5:]), missing="drop")


def test_groups_may_be_part_of_a_column_of_dates():
    table = TABLE.assign(y=Y + X[::-1, 0], day=pd.date_range("2000", periods=60, freq="MS", tz="Asia/Tokyo"))
    found, expected = (
        xdecomp.cv_fsa(table, "y", k=[1, 2], nfolds=5, variables=NAMES, groups=groups).cv_mean
        for groups in ("day.year", np.arange(60) // 12)
    )
    assert_allclose(found, expected)


def test_features_can_be_named_by_field_or_by_an_auxiliary_name():
    def marked(data, spec):
        return feature_positions(open_table(data).layout.features, "exclude", spec).tolist()

    stacked, mixed = xr.Dataset({"t": GRID, "u": GRID}), xr.Dataset({"index": ("row", Y), "t": GRID})
    assert marked(stacked, ["u", ("t", 45.1, 2)]) == [6, *range(12, 24)]
    assert marked(stacked, xr.Dataset({"u": (GRID.lat > 50)[::-1]})) == [20, 21, 22, 23]
    assert marked(mixed, "index") == [0]
    assert marked(mixed, GRID.lat < 1) == [1, 2, 3, 4]
    assert marked(mixed, xr.Dataset({"index": True, "t": GRID.lat < 1})) == [0, 1, 2, 3, 4]
    assert marked(STATIONS, ["c", 7]) == [2, 7]
    with pytest.raises(ValueError, match="exclude names 'v'"):
        marked(stacked, xr.Dataset({"v": True}))


def test_refit_finds_chosen_stations_in_flipped_data():
    stages = xdecomp.dcur(STATIONS, 2, n_columns=[2, 3], n_rows=[4, 6], variables=[0, 2, 3, 5])
    assert stages.decomp.refit(STATIONS[:, ::-1])["name"].values.tolist() == list("acdf")
