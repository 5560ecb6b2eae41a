"""One field predicted from another: each keeps its own grid and mask."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import xdecomp
from tests.storage import round_trip

TIME = pd.date_range("2000", periods=40)


def field(name, dims, shape, seed):
    """Two shared modes. The mask takes a whole row of the grid, and one more cell."""
    rng, scores = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(40, 2))
    values = np.tensordot(scores, rng.normal(size=(2, *shape)), 1) + 0.3 * rng.normal(size=(40, *shape)) + 9
    values[:, 0] = values.reshape(40, -1)[:, -2:-1] = np.nan
    coords = {
        dim: np.arange(size, dtype=np.float32) * 0.1 - seed for dim, size in zip(dims, shape, strict=True)
    }
    return xr.DataArray(values, {"time": TIME, **coords}, ("time", *dims), name, {"units": name.upper()})


SST = field("sst", ("lat", "lon"), (3, 4), 1)
# Each field, with the dimensions that it has in a result, where the data's "lat" and "lon" are taken.
FIELDS = {
    "same names": (field("rain", ("lat", "lon"), (4, 3), 2), ("{}_lat", "{}_lon")),
    "own names": (field("rain", ("y", "x"), (4, 3), 2), ("y", "x")),
    "curvilinear": (
        field("rain", ("y", "x"), (4, 3), 2)
        .drop_vars(["y", "x"])
        .assign_coords(lat=(("y", "x"), np.arange(12.0).reshape(4, 3))),
        ("y", "x"),
    ),
    "stations": (field("rain", ("station",), (7,), 2), ("{}",)),
}


def cells(rain):
    values = rain.values.reshape(40, -1)
    return values[:, ~np.isnan(values[0])]


def assert_on_grid(found, values, rain):
    """The last axes of `found` are the field's grid, with `values` in its cells."""
    mask = rain[0].isnull().values
    assert found.shape[-mask.ndim :] == mask.shape
    assert np.isnan(found.values[..., mask]).all()
    assert_allclose(found.values[..., ~mask], values, atol=1e-9)


@pytest.mark.parametrize("name", FIELDS)
def test_a_field_of_covariates(name, tmp_path):
    rain, dims = FIELDS[name]
    dims = [dim.format("covariate") for dim in dims]
    plain, fit = xdecomp.supsvd(SST, cells(rain), 2), xdecomp.supsvd(SST, rain, 2)
    expected = plain.decomp.predict(cells(rain))
    for own in (fit, round_trip(fit, tmp_path, "nc")):
        assert_on_grid(own.coef.transpose("component", *dims), plain.coef.T, rain)
        turned = rain.transpose(*rain.dims[::-1]).isel({rain.dims[1]: slice(None, None, -1)})
        for y in (rain, turned, rain.values, rain.chunk(time=9), rain.to_dataset()):
            assert_allclose(own.decomp.predict(y), expected, atol=1e-9)
            assert_allclose(own.decomp.transform(SST, y), fit.scores, atol=1e-9)
        assert_allclose(own.decomp.predict(rain[5]), expected[5], atol=1e-9)
        assert own.decomp.predict(rain).dims == SST.dims
        assert str(own.decomp.summary()) == str(fit.decomp.summary())


def test_fields_by_name_and_several_at_once():
    rain = FIELDS["own names"][0]
    data = xr.Dataset(
        {
            "sst": SST,
            "rain": rain,
            "wind": field("wind", ("y", "x"), (4, 3), 2)[::-1].assign_coords(time=TIME),
        }
    )
    data["season"] = "time", np.resize(["wet", "dry"], 40)
    both = data.decomp.supsvd(["rain", "wind"], 2, variables=["sst"])
    assert both.coef.dims == ("variable", "y", "x", "component")
    assert_allclose(both.decomp.transform(data, ["rain", "wind"]), both.scores, atol=1e-9)
    assert both.decomp.predict(data).dims == SST.dims
    assert xdecomp.supsvd(cells(SST), rain, 2).decomp.predict(rain).shape == cells(SST).shape
    assert "16 cells of a field, along 'variable', 'y', 'x'" in both.decomp.summary()
    mixed = data.decomp.supsvd(["rain", "season"], 2, variables=["sst"])
    assert mixed.sizes["covariate"] == cells(rain).shape[1] + 1
    assert_allclose(mixed.decomp.transform(data, ["rain", "season"]), mixed.scores, atol=1e-9)
    assert mixed.decomp.predict(data).dims == SST.dims


def test_joined_and_cut_results():
    rain = FIELDS["same names"][0]
    fits = [xdecomp.supsvd(SST, own, 2) for own in (rain, rain.isel(lon=slice(2)))]
    joined = xr.concat(fits, "run", join="outer", coords="different", compat="equals")
    for number, fit in enumerate(fits):
        xr.testing.assert_allclose(joined.isel(run=number).decomp.predict(rain), fit.decomp.predict(rain))
    with pytest.raises(ValueError, match="lost or reordered some of its covariates"):
        fits[0].isel(covariate_lon=[0, 1]).decomp.predict(rain)
    with pytest.raises(ValueError, match="lost one of the dimensions"):
        fits[0].isel(covariate_lon=0).decomp.predict(rain)


def test_bad_fields_are_named():
    rain = FIELDS["own names"][0]
    gappy = rain.copy()
    gappy[::2, 1, 1] = gappy[1::2, 2, 2] = np.nan
    with pytest.raises(ValueError, match=r"gaps in 2 cells besides its mask.*all\('time'\)"):
        xdecomp.supsvd(SST, gappy, 2)
    assert xdecomp.supsvd(SST, gappy.where(gappy.notnull().all("time")), 2).has_covariate.sum() == 6
    with pytest.raises(ValueError, match="NaN throughout"):
        xdecomp.supsvd(SST, rain * np.nan, 2)
    with pytest.raises(ValueError, match="constant in every cell"):
        xdecomp.supsvd(SST, rain * 0, 2)
    fit = xdecomp.supsvd(SST, rain, 2)
    with pytest.raises(ValueError, match="y lacks 3 of the labels it needs along 'y', 'x'"):
        fit.decomp.predict(rain.isel(x=[1, 2]))
    with pytest.raises(ValueError, match="must lie on the fitted grid"):
        fit.decomp.predict(rain.mean("x"))


@pytest.mark.parametrize("name", FIELDS)
def test_a_field_as_the_target_of_fsa(name, tmp_path):
    rain, dims = FIELDS[name]
    dims = [dim.format("response") for dim in dims]
    plain, fit = (xdecomp.fsa(SST, y, "mgaussian", k=[3, 2]) for y in (cells(rain), rain))
    for own in (fit, round_trip(fit, tmp_path, "nc")):
        assert own.coef.dims == ("k", "lat", "lon", *dims)
        assert_on_grid(own.coef, plain.coef, rain)
        assert_on_grid(own.fitted, plain.fitted, rain)
        for data in (SST, SST.chunk(time=9)):
            predicted = own.decomp.predict(data, k=2)
            assert (predicted.chunks is None) == (data.chunks is None)
            assert_on_grid(predicted, plain.decomp.predict(SST, k=2), rain)
        if rain.ndim > 2:
            xr.testing.assert_equal(predicted.drop_vars("k", errors="ignore").isnull(), rain.isnull())
        assert predicted.attrs["units"] == "RAIN"
        turned = rain.transpose(*rain.dims[::-1]).isel({rain.dims[1]: slice(None, None, -1)})
        assert_allclose(own.decomp.score(SST, turned), plain.decomp.score(SST, cells(rain)))
        for found, expected in zip(*(one.decomp.effects().values() for one in (own, plain)), strict=True):
            assert_on_grid(found, expected, rain)
        assert f"{cells(rain).shape[1]} cells of 'rain'" in own.decomp.summary()
        assert own.decomp.selected(k=2).columns.tolist() == ["importance"]


def test_a_named_field_with_folds_a_holdout_and_an_offset():
    rain = FIELDS["own names"][0]
    data = xr.Dataset({"sst": SST, "rain": rain, "usual": rain * 0 + rain.time.dt.day})
    call = {"family": "mgaussian", "k": [3, 1], "holdout": 0.25, "keep": True}
    fit = data.decomp.cv_fsa("rain", offset="usual", **call)
    plain = xdecomp.cv_fsa(SST, cells(rain), offset=SST.time.dt.day, **call)
    assert_on_grid(fit.prevalidated, plain.prevalidated, rain)
    assert_on_grid(fit.decomp.predict(data), plain.decomp.predict(SST, offset=SST.time.dt.day), rain)
    assert_allclose(fit.decomp.score(), plain.decomp.score())
    assert_allclose(fit.decomp.score(data), plain.decomp.score(SST, cells(rain), offset=SST.time.dt.day))
    assert_allclose(fit.decomp.estimates()[["coef", "se"]], plain.decomp.estimates()[["coef", "se"]])
    with pytest.raises(ValueError, match="effect is a map"):
        fit.decomp.plot.effects()
    part = fit.isel(x=[0, 1]).decomp.predict(data)
    xr.testing.assert_allclose(part, fit.decomp.predict(data).isel(x=[0, 1]))
    assert (
        data.decomp.stability(
            "fsa", y="rain", family="mgaussian", k=2, variables=["sst"], n_resamples=4
        ).support.sum()
        == 2
    )


def test_maps_too_large_for_the_budget_are_refused():
    wide = xr.DataArray(np.random.default_rng(0).normal(size=(40, 30, 30)), dims=("time", "y", "x"))
    with (
        xdecomp.set_options(memory_budget="4MB"),
        pytest.raises(ValueError, match="coarsen one of the fields"),
    ):
        xdecomp.fsa(wide, wide, "mgaussian", k=2)
