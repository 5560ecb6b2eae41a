"""Numbers keep their units between a fit and its use."""

import array_api_strict
import numpy as np
import pint
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import xdecomp
from tests.methods import problem
from tests.storage import round_trip

Quantity = pint.UnitRegistry().Quantity
X, Y = problem(60, 8)
DEPTH = X[:, 0] ** 2


def study(length="m", heat="degC"):
    variables = {"y": Quantity(Y, "m").to(length), "depth": Quantity(DEPTH, "m").to(length)}
    variables["heat"] = Quantity(X[:, 2] + Y, "degC").to(heat)
    return xr.Dataset({"x": (("row", "column"), X)} | {name: ("row", own) for name, own in variables.items()})


METRES, OTHERS = study(), study("cm", "degF")


def test_covariates_are_converted_to_the_units_of_the_fit(tmp_path):
    names = ["depth", "heat"]
    fit = round_trip(xdecomp.supsvd(METRES, names, 2, variables=["x"]), tmp_path, "nc")
    expected = fit.decomp.predict(np.column_stack([DEPTH, X[:, 2] + Y]))
    for y in (OTHERS, {name: OTHERS[name].data for name in names}):
        assert_allclose(fit.decomp.predict(y), expected)
    assert_allclose(fit.decomp.transform(OTHERS, names), fit.scores)
    bare = xdecomp.supsvd(X, METRES["depth"].data, 2)
    assert_allclose(bare.decomp.predict(OTHERS["depth"].data), bare.decomp.predict(DEPTH))
    with pytest.raises(ValueError, match="degree_Celsius, which cannot be converted to meter"):
        bare.decomp.predict(METRES["heat"].data)


def test_adjust_is_converted_to_the_units_of_the_fit():
    shared = {"adjust": ["depth", "heat"], "variables": ["x"]}
    model = xdecomp.fsa(METRES, "y", k=2, **shared)
    assert_allclose(model.decomp.predict(OTHERS), model.fitted)
    modes = xdecomp.gpower(METRES, 2, n_nonzero=3, **shared)
    assert_allclose(modes.decomp.transform(OTHERS), modes.scores)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda values: Quantity(values, "m"),
        lambda values: xr.DataArray(Quantity(values, "m")),
        array_api_strict.asarray,
    ],
    ids=["pint", "pint in xarray", "another array library"],
)
def test_reuse_notices_an_edit_of_wrapped_values(wrap):
    values = X.copy()
    data = wrap(values)
    with xdecomp.Reuse():
        first = xdecomp.var_exp(data, 2).singular_values
        values *= 2
        assert_allclose(xdecomp.var_exp(data, 2).singular_values, 2 * first)


@pytest.mark.parametrize("feature_weights", [None, np.linspace(0.5, 2, 20)])
def test_prediction_sd_is_in_the_units_of_predict(feature_weights):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(900, 3)) @ rng.normal(size=(3, 20)) + 0.5 * rng.normal(size=(900, 20))
    values *= np.geomspace(0.1, 1000, 20)
    fit = xdecomp.cur(values[:400], n_columns=4, standardize=True, feature_weights=feature_weights)
    errors = np.abs(fit.decomp.predict(values[400:]) - values[400:])
    covered = (errors < 1.96 * fit.prediction_sd).mean("observation")[fit.column_order == 0]
    assert covered.min() > 0.9
    assert covered.max() < 0.99


def test_attributes_that_say_the_numbers_mean_something_else_get_a_warning():
    fit = xdecomp.cur(xr.DataArray(X, name="t", attrs={"units": "K", "_FillValue": np.nan}), 2)
    other = xr.DataArray(X, name="t", attrs={"units": "degC"})
    for data in (other, other.to_dataset()):
        with pytest.warns(UserWarning, match="units are 'degC', but the fit's were 'K'"):
            fit.decomp.score(data)
    with pytest.warns(UserWarning, match=r"_FillValue=-999.*decode_cf"):
        xdecomp.cur(xr.DataArray(np.where(X > 2, -999, X), attrs={"_FillValue": -999}), 2)


def test_a_target_and_an_offset_are_converted_to_the_units_of_the_fit(tmp_path):
    fit = round_trip(xdecomp.fsa(METRES, "y", k=2, offset="depth", variables=["x"]), tmp_path, "nc")
    plain = xdecomp.fsa(X, Y, k=2, offset=DEPTH)
    expected = plain.decomp.score(X, Y, offset=DEPTH)
    assert_allclose(fit.decomp.score(OTHERS), expected)
    assert_allclose(fit.decomp.score(X, OTHERS["y"].data, offset=OTHERS["depth"].data), expected)
    assert_allclose(xdecomp.fsa(X, METRES["y"].data, k=2, offset=OTHERS["depth"].data).coef, plain.coef)
    both = xdecomp.fsa(METRES, ["y", "heat"], "mgaussian", k=2, variables=["x"])
    assert_allclose(both.decomp.score(OTHERS), both.decomp.score(METRES))


def test_survival_times_are_converted_to_the_units_of_the_fit():
    fit = xdecomp.fsa(X, Quantity(np.exp(Y / 9), "day"), "cox", k=1, event=np.arange(60) % 3 > 0)
    hours, days = (
        fit.decomp.predict(X, type="survival", times=own) for own in (Quantity([24, 48], "hour"), [1, 2])
    )
    assert_allclose(hours, days)
