"""Labels in, labels out, and the verbs of a result."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import expit

import xdecomp
from tests.fsa.cases import FAMILIES, planted
from tests.storage import labelled, round_trip

NAMES = np.array(["wild type", "<b>mutant</b>", "carrier"])


@pytest.mark.parametrize("family", FAMILIES)
def test_shuffled_target_labels_give_the_same_fit(family):
    X, target = planted(family)
    data, order = labelled(X), np.random.default_rng(0).permutation(len(X))
    target["weights"] = np.linspace(1, 2, len(X))
    shuffled = {
        name: xr.DataArray(value[order], {"observation": order}, ("observation", "time")[: value.ndim])
        for name, value in target.items()
        if name != "family"
    }
    xr.testing.assert_equal(data.decomp.fsa(family=family, k=4, **shuffled), data.decomp.fsa(k=4, **target))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", ["nc", "zarr"])
def test_a_stored_result_predicts_by_label(family, kind, tmp_path):
    X, target = planted(family)
    if family.endswith("nomial"):
        target["y"] = NAMES[target["y"]]
    data = labelled(X)
    fit = data.decomp.cv_fsa(**target, k=[6, 3], nfolds=3, keep=True, keep_trace=True, niter=20)
    opened = round_trip(fit, tmp_path, kind)
    new = data.sel(variable=fit.decomp.selected(k=6).index[::-1]).T
    link = opened.decomp.predict(new, k=[6, 3])
    xr.testing.assert_allclose(link, (xr.dot(data, fit.coef) + fit.intercept).reset_coords(drop=True))
    response = opened.decomp.predict(new, k=3, type="response")
    np.testing.assert_allclose(response, fit.fitted.sel(k=3), rtol=1e-9)
    assert repr(opened.decomp.summary()) == repr(fit.decomp.summary())
    pd.testing.assert_frame_equal(opened.decomp.selected(), fit.decomp.selected(), check_index_type=False)


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
@pytest.mark.parametrize("labels", [NAMES, np.array([30, -1, 7])])
def test_class_labels_come_back(family, labels):
    X, target = planted(family, strength=4)
    y = labels[target["y"]]
    fit = xdecomp.fsa(X, y, family, k=[5, 3])
    predicted = fit.decomp.predict(X, type="class")
    assert predicted.dims == ("observation", "k")
    assert (predicted.sel(k=3).values == y).mean() > 0.85
    lazy = fit.decomp.predict(da.from_array(X, (100, 20)), type="class")
    assert lazy.chunks
    xr.testing.assert_equal(lazy, predicted)
    assert "<b>" not in fit.decomp.summary()._repr_html_()


def test_a_categoricals_order_names_the_positive_class():
    X, target = planted("binomial")
    y = pd.Categorical.from_codes(target["y"] + 1, ["unused", "well", "ill"])
    fit = xdecomp.fsa(X, y, "binomial", k=3)
    assert fit.classes.values.tolist() == ["well", "ill"]
    np.testing.assert_allclose(
        fit.fitted, expit(X @ xdecomp.fsa(X, **target, k=3).coef.values + float(fit.intercept))
    )


def test_one_size_of_a_path_is_a_result():
    X, target = planted("gaussian")
    data = labelled(X * np.linspace(1, 100, 40) ** 2)
    path = data.decomp.fsa(**target, k=[1, 8, 3])
    fit = path.sel(k=3)
    assert fit.decomp.selected().index.tolist() == ["x1", "x4", "x6"]
    assert path.decomp.selected().smallest_k.tolist() == [1, 3, 3, 8, 8, 8, 8, 8]
    np.testing.assert_allclose(fit.decomp.selected().importance, [1.2, 1, 0.8], atol=0.2)
    xr.testing.assert_equal(fit.decomp.predict(data), path.decomp.predict(data, k=3))
    np.testing.assert_array_equal(fit.decomp.transform(data), data[:, [1, 4, 6]])
    assert "x4" in fit.decomp.summary()


def test_a_masked_field_keeps_its_grid():
    X, target = planted("gaussian")
    X[:, 0] = np.nan
    field = xr.DataArray(
        X.reshape(-1, 5, 8), {"lat": np.arange(5.0), "lon": np.arange(8.0)}, ("time", "lat", "lon")
    )
    fit = xr.Dataset({"sst": field, "rain": ("time", target["y"])}).decomp.fsa("rain", k=3)
    assert fit.coef.dims == ("lat", "lon")
    assert np.isnan(fit.coef[0, 0])
    assert fit.decomp.selected().index.tolist() == [(0, 1), (0, 4), (0, 6)]
    np.testing.assert_allclose(fit.decomp.predict(field), fit.fitted)


def test_several_responses_keep_their_names():
    X, target = planted("mgaussian")
    table = pd.DataFrame(X).add_prefix("x").assign(**dict(zip("cab", target["y"].T, strict=True)))
    fit = xdecomp.fsa(table, ["c", "a", "b"], "mgaussian", k=3)
    assert fit.decomp.selected().columns.tolist() == ["coef_c", "coef_a", "coef_b", "importance"]
    np.testing.assert_allclose(fit.sel(response="a").decomp.predict(table), fit.fitted.sel(response="a"))


def test_predictions_need_the_offset_that_the_fit_had():
    X, target = planted("poisson")
    table = pd.DataFrame(X).add_prefix("x").assign(y=target["y"], log_time=np.linspace(-1, 1, 300))
    named = xdecomp.fsa(table, "y", "poisson", k=3, offset="log_time")
    np.testing.assert_allclose(named.decomp.predict(table, type="response"), named.fitted)
    given = xdecomp.fsa(X, **target, k=3, offset=table.log_time.to_numpy())
    np.testing.assert_allclose(given.decomp.predict(X, type="response", offset=table.log_time), named.fitted)
    np.testing.assert_allclose(
        given.decomp.predict(X, offset=0), np.log(named.fitted) - table.log_time.to_numpy()
    )
    with pytest.raises(ValueError, match="The fit had an offset"):
        given.decomp.predict(X)


def test_class_offsets_match_by_label():
    X, target = planted("multinomial")
    offset = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=NAMES)
    first, second = (
        xdecomp.fsa(X, NAMES[target["y"]], "multinomial", k=3, offset=o)
        for o in (offset, offset.iloc[:, ::-1])
    )
    xr.testing.assert_equal(first, second)
    np.testing.assert_allclose(first.decomp.predict(X, type="response", offset=offset), first.fitted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 4}, "k=4 was not fitted.*5, 3"),
        ({"k": "min"}, "needs a result of cv_fsa"),
        ({"type": "class"}, "binomial"),
        ({"type": "nonzero"}, "selected"),
    ],
)
def test_bad_requests_are_refused(options, message):
    X, target = planted("gaussian")
    with pytest.raises(ValueError, match=message):
        xdecomp.fsa(X, **target, k=[5, 3]).decomp.predict(X, **options)


def test_a_result_that_lost_a_selected_feature_does_not_predict():
    X, target = planted("gaussian")
    with pytest.raises(ValueError, match="lost some"):
        labelled(X).decomp.fsa(**target, k=3).isel(variable=slice(2, None)).decomp.predict(labelled(X))


def test_single_fits_concatenate_into_a_path():
    X, target = planted("gaussian")
    fits = [xdecomp.fsa(X, **target, k=k) for k in (3, 5)]
    joined = xr.concat(fits, "k", data_vars="all")
    np.testing.assert_allclose(joined.decomp.predict(X).T, joined.fitted)
    assert f"{float(fits[1].deviance):.4g}" in joined.decomp.summary()


def test_one_observation_without_its_dimension():
    X, target = planted("gaussian")
    fit = labelled(X).decomp.fsa(**target, k=3)
    assert float(fit.decomp.predict(labelled(X)[7])) == pytest.approx(float(fit.fitted[7]))


def test_labels_read_as_bytes_come_back_as_text():
    X, target = planted("binomial")
    assert xdecomp.fsa(X, np.array([b"no", b"yes"])[target["y"]], "binomial", k=1).classes[1] == "yes"
