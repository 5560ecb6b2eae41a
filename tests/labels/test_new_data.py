"""Results meet new data by label, in any order and form, and after a trip through a file."""

import numpy as np
import pandas as pd
import pytest
import sparse
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import xdecomp
from tests.cur import textbook
from tests.storage import CountingSource, round_trip

VALUES = textbook.decaying((20, 12)) + 3
TABLE = pd.DataFrame(VALUES, pd.Index([f"s{i}" for i in range(20)], name="subject"), list("abcdefghijkl"))
TIMES = xr.date_range("2000", periods=20, freq="MS", calendar="360_day", use_cftime=True)


def field(values=VALUES):
    array = xr.DataArray(
        values.reshape(20, 3, 4),
        {"time": TIMES, "lat": [10.0, 0, -10], "lon": [1, 2, 3, 4]},
        name="sst",
        attrs={"units": "K"},
    )
    return array.where((array.lat != 0) | (array.lon != 2)).assign_coords(area=array.lat * array.lon)


FORMS = {
    "variables": TABLE.to_xarray(),
    "array": xdecomp.as_dataarray(TABLE),
    "field": field(),
    "one field": field().to_dataset(),
    "grid": xr.Dataset({"u": field(), "v": field(VALUES**2).where(field().lon > 1).transpose("lon", ...)}),
    "flat": xr.Dataset(
        {
            "u": field(),
            "zonal": field(VALUES**2).mean("lon"),
            "index": field().isel(lat=0, lon=0, drop=True) ** 3,
        }
    ),
    "stacked": field().stack(cell=["lat", "lon"]),
}


def shuffled(data, seed):
    rng = np.random.default_rng(seed)
    data = data.isel({dim: rng.permutation(size) for dim, size in data.sizes.items()})
    if isinstance(data, xr.Dataset):
        data = data[list(rng.permutation(list(data)))]
    return data.transpose(*rng.permutation(list(data.dims)))


def assert_same_by_label(found, expected):
    found = found.sel({dim: expected.indexes[dim] for dim in expected.dims if dim in expected.indexes})
    if isinstance(expected, xr.Dataset):
        assert set(found) == set(expected)
        for name in expected:
            assert_same_by_label(found[name], expected[name])
    else:
        assert_allclose(found.transpose(*expected.dims), expected, atol=1e-9)


@pytest.mark.parametrize("form", FORMS)
@given(seed=st.integers(0, 3), chunked=st.booleans())
def test_shuffling_changes_no_answer(form, seed, chunked):
    data = FORMS[form]
    fit, other = data.decomp.cur(3, standardize=True), shuffled(data, seed)
    other = other.chunk(dict.fromkeys(other.dims, 7)) if chunked else other
    for verb in ("transform", "predict", "reconstruct"):
        assert_same_by_label(getattr(fit.decomp, verb)(other), getattr(fit.decomp, verb)(data))
    assert_same_by_label(fit.decomp.factors(other).R, fit.decomp.factors(data).R)


@pytest.mark.parametrize("form", FORMS)
def test_reconstruction_has_the_datas_own_form(form):
    data = shuffled(FORMS[form], 1)
    fit = FORMS[form].decomp.cur(3, columns=1, rows=1, standardize=True)
    rebuilt = fit.decomp.reconstruct(data)
    xr.testing.assert_allclose(rebuilt, data)
    assert rebuilt.attrs == data.attrs


@pytest.mark.parametrize("form", FORMS)
def test_the_selection_alone_predicts(form):
    data = FORMS[form]
    fit = data.decomp.cur(3, center=True)
    xr.testing.assert_allclose(fit.decomp.predict(fit.decomp.transform(data)), fit.decomp.predict(data))


@pytest.mark.parametrize("kind", ["nc", "zarr"])
@pytest.mark.parametrize("form", FORMS)
def test_results_work_the_same_after_saving(tmp_path, form, kind):
    data = FORMS[form]
    fit = data.decomp.cur(3, standardize=True, method="mixture")
    opened = round_trip(fit, tmp_path, kind)
    xr.testing.assert_identical(opened, fit)
    assert str(opened.decomp.summary()) == str(fit.decomp.summary())
    for verb in ("transform", "predict", "reconstruct"):
        xr.testing.assert_allclose(
            getattr(opened.decomp, verb)(shuffled(data, 2)), getattr(fit.decomp, verb)(shuffled(data, 2))
        )


def test_one_fit_serves_tables_datasets_and_plain_arrays():
    forms = [TABLE, FORMS["variables"], FORMS["array"]]
    for fitted in forms:
        fit = xdecomp.cur(fitted, 3, center=True)
        expected = fit.decomp.predict(fitted).values
        for new in (
            *forms,
            VALUES,
            sparse.COO.from_numpy(VALUES),
            TABLE.iloc[:, ::-1].assign(note="x", extra=np.nan),
        ):
            assert_allclose(fit.decomp.predict(new), expected)
    rebuilt = fit.decomp.reconstruct(TABLE.iloc[::-1, ::-1].assign(note="x"))
    assert_allclose(rebuilt.loc[TABLE.index, TABLE.columns], fit.decomp.reconstruct(VALUES))


def test_extra_features_are_ignored_and_one_observation_is_enough():
    data = FORMS["field"]
    fit = data.sel(lon=[1, 2, 4]).decomp.cur(3, center=True)
    xr.testing.assert_allclose(fit.decomp.reconstruct(data), fit.decomp.reconstruct(data.sel(lon=[1, 2, 4])))
    xr.testing.assert_allclose(fit.decomp.predict(data.isel(time=3)), fit.decomp.predict(data).isel(time=3))
    fit = FORMS["variables"].decomp.cur(3)
    assert_allclose(fit.decomp.predict(FORMS["variables"].isel(subject=3)), fit.decomp.predict(TABLE)[3])


def test_positions_chosen_from_a_plain_array_are_found_in_it_again():
    fit, expected = xdecomp.cur(VALUES, 2, variables=[7, 0, 3]), xdecomp.cur(VALUES[:, [7, 0, 3]], 2)
    assert_allclose(fit.decomp.predict(VALUES), expected.decomp.predict(VALUES[:, [7, 0, 3]]))
    assert_allclose(
        fit.decomp.reconstruct(VALUES).sel(variable=[7, 0, 3]),
        expected.decomp.reconstruct(VALUES[:, [7, 0, 3]]),
    )


def test_missing_and_ambiguous_labels_are_named():
    fit = xdecomp.cur(TABLE, 3)
    column, row = fit.decomp.selected().index[0], fit.decomp.selected("rows").index[0]
    for lacking in (TABLE.drop(columns=column), FORMS["variables"].drop_vars(column)):
        with pytest.raises(ValueError, match=f"lacks.*'{column}'"):
            fit.decomp.transform(lacking)
    with pytest.raises(ValueError, match=f"ambiguous: '{column}'"):
        fit.decomp.transform(TABLE[[*TABLE, column]])
    with pytest.raises(ValueError, match=f"lacks.*'{row}'"):
        fit.decomp.reconstruct(TABLE.drop(index=row))
    with pytest.raises(ValueError, match=r"11 entries.*12 are needed"):
        fit.decomp.transform(VALUES[:, 1:])
    with pytest.raises(ValueError, match="'sst'"):
        FORMS["one field"].decomp.cur(3).decomp.transform(FORMS["one field"].rename(sst="other"))


def test_duplicate_labels_fit_and_match_in_the_same_order():
    table = TABLE.set_axis(["x"] * 12, axis=1).set_axis([0] * 20)
    assert_allclose(
        xdecomp.cur(table, 3).decomp.reconstruct(table), xdecomp.cur(VALUES, 3).decomp.reconstruct(VALUES)
    )


def test_gaps_in_new_data_follow_the_fits_policy():
    column = xdecomp.cur(TABLE, 3, rows=1).decomp.selected().index[0]
    gappy = TABLE.copy()
    gappy.loc["s2", column] = np.nan
    with pytest.raises(ValueError, match=f"missing values.*'{column}'"):
        xdecomp.cur(TABLE, 3, rows=1).decomp.reconstruct(gappy)
    with pytest.raises(ValueError, match=f"infinite.*'{column}'"):
        xdecomp.cur(TABLE, 3, rows=1).decomp.reconstruct(gappy.fillna(np.inf))
    with pytest.raises(ValueError, match=f"infinite.*'{column}'"):
        xdecomp.cur(TABLE, 3).decomp.predict(gappy.fillna(np.inf))
    dropped = xdecomp.cur(TABLE, 3, rows=1, missing="drop").decomp.reconstruct(gappy)
    assert list(dropped.index[dropped.isnull().any(axis=1)]) == ["s2"]
    filled = xdecomp.cur(TABLE, 3, rows=1, missing="mean").decomp
    assert_allclose(filled.reconstruct(gappy), filled.reconstruct(gappy.fillna(TABLE.mean())))


def test_lazy_input_gives_lazy_output():
    fit, source = xdecomp.cur(VALUES, 3, rows=1, center=True), CountingSource(VALUES, (5, 12))
    outputs = {
        verb: getattr(fit.decomp, verb)(source.array) for verb in ("transform", "predict", "reconstruct")
    }
    assert source.reads == 0
    for verb, output in outputs.items():
        assert_allclose(output, getattr(fit.decomp, verb)(VALUES))


def test_only_results_of_a_known_format_have_verbs():
    fit = xdecomp.cur(TABLE, 3)
    with pytest.raises(ValueError, match=r"format 4.*Upgrade"):
        fit.assign_attrs(xdecomp_format=4).decomp.selected()
    with pytest.raises(TypeError, match="not an xdecomp result"):
        FORMS["variables"].decomp.summary()
    with pytest.raises(TypeError, match="cur has no refit"):
        fit.decomp.refit(TABLE)


def test_results_concatenate():
    fits = [xdecomp.cur(TABLE, k, center=True) for k in (2, 3)]
    both = xr.concat(fits, "k", data_vars="all", coords="different", compat="equals", join="outer")
    assert both.column_leverage.dims == ("k", "variable")
    for k, fit in zip((2, 3), fits, strict=True):
        pd.testing.assert_frame_equal(both.sel(k=k).decomp.selected(), fit.decomp.selected())
        assert_allclose(both.sel(k=k).decomp.reconstruct(TABLE), fit.decomp.reconstruct(TABLE))
    with pytest.raises(ValueError, match="several fits along 'k'"):
        both.decomp.selected()


def test_labels_stay_text_in_html():
    html = xdecomp.cur(TABLE.add_prefix("<b>"), 3).decomp.summary()._repr_html_()
    assert "&lt;b&gt;" in html
    assert "<b>" not in html
