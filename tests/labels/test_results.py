"""Results that were sliced, joined, saved or reused give the right answer, or say why they cannot."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import xdecomp
from tests.methods import METHODS, assert_same_answer, problem
from tests.storage import round_trip

X, Y = problem(60, 12)
NAMES = list("lkjihgfedcba")
TABLE = pd.DataFrame(X, columns=NAMES)
# xarray's present defaults, and the ones that it has announced.
JOINS = {
    "different": {"data_vars": "all", "coords": "different", "compat": "equals", "join": "outer"},
    "minimal": {"data_vars": "all", "coords": "minimal", "compat": "override", "join": "outer"},
}


@pytest.mark.parametrize("method", ["gpower", "supsvd"])
@pytest.mark.parametrize("verb", ["transform", "reconstruct"])
def test_components_cut_along_their_features_refuse_new_data(method, verb):
    fit = METHODS[method](TABLE, Y)
    first = fit.decomp.selected().index[0]
    masked = {
        name: fit[name].where(fit["variable"] != first) for name in ("weights", "loadings") if name in fit
    }
    for cut in (fit.drop_sel(variable=first), fit.assign(masked)):
        with pytest.raises(ValueError, match="lost some of the features"):
            getattr(cut.decomp, verb)(TABLE)


def test_features_without_a_weight_may_be_cut():
    fit = METHODS["gpower"](TABLE, Y)
    assert_allclose(fit.sel(variable=fit.decomp.selected().index).decomp.transform(TABLE), fit.scores)


def test_a_reordered_result_refuses_unlabelled_data():
    fit = METHODS["fsa"](TABLE, Y)
    assert_allclose(fit.sortby("variable").decomp.predict(TABLE), fit.fitted)
    assert_allclose(fit.decomp.predict(X), fit.fitted)
    with pytest.raises(ValueError, match="reordered"):
        fit.sortby("variable").decomp.predict(X)


def pairs():
    """Fits that differ in what a join loses, each with the call that would show it."""
    table, gappy = TABLE.assign(base=X[::-1, 0]), TABLE.mask(np.eye(60, 12, dtype=bool))
    thirds = np.digitize(Y, np.quantile(Y, [0.3, 0.7]))
    ranked = pd.Categorical(np.where(Y > 0, "sick", "well"), ["well", "sick"], ordered=True)

    def classes(fit):
        return fit.decomp.predict(TABLE, type="class")

    return {
        "classes": (
            [
                xdecomp.fsa(TABLE, np.where(Y > 0, *names), "binomial", k=2)
                for names in (("sick", "well"), ("a", "z"))
            ],
            classes,
        ),
        "class order": (
            [xdecomp.fsa(TABLE, y, "binomial", k=2) for y in (ranked, np.asarray(ranked))],
            classes,
        ),
        "responses": (
            [
                xdecomp.fsa(TABLE, np.array(list(names))[thirds], "multinomial", k=2)
                for names in ("abc", "bxy")
            ],
            lambda fit: fit.decomp.predict(TABLE, type="response"),
        ),
        "offset": (
            [xdecomp.fsa(table, Y, k=2, variables=NAMES, offset=offset) for offset in (None, "base")],
            lambda fit: fit.decomp.predict(table),
        ),
        "family": (
            [xdecomp.fsa(TABLE, np.round(np.abs(Y)), family, k=2) for family in ("gaussian", "poisson")],
            lambda fit: fit.decomp.predict(TABLE, type="response"),
        ),
        "sizes": (
            [xdecomp.fsa(TABLE, Y, k=k) for k in ([3, 1], [4, 2])],
            lambda fit: fit.decomp.predict(TABLE).sortby("k"),
        ),
        "missing": (
            [xdecomp.cur(TABLE, 3, missing=missing) for missing in ("drop", "mean")],
            lambda fit: fit.decomp.transform(gappy),
        ),
        "features": (
            [xdecomp.gpower(TABLE, 2, n_nonzero=3, variables=names) for names in (NAMES[:8], NAMES[3:])],
            lambda fit: fit.decomp.transform(TABLE),
        ),
        "weights and rank": (
            [
                xdecomp.gpower(TABLE, k, n_nonzero=3, feature_weights=w)
                for k, w in ((2, None), (3, np.arange(12)))
            ],
            lambda fit: fit.decomp.reconstruct(TABLE),
        ),
        "covariates": (
            [
                xdecomp.supsvd(TABLE, pd.DataFrame({name: y, "age": Y}), 2)
                for name, y in (("z", ranked), ("b", Y**2))
            ],
            lambda fit: fit.decomp.predict({"z": "sick", "b": 2.0, "age": 1.0}),
        ),
    }


@pytest.fixture(scope="module")
def joinable():
    return pairs()


@pytest.mark.parametrize("join", JOINS)
@pytest.mark.parametrize("order", [1, -1])
def test_each_fit_comes_back_out_of_a_join(tmp_path, joinable, join, order):
    for name, (fits, answer) in joinable.items():
        both = xr.concat(fits[::order], "run", **JOINS[join])
        for run, fit in enumerate(fits[::order]):
            found, expected = np.asarray(answer(both.isel(run=run))), np.asarray(answer(fit))
            (assert_array_equal if found.dtype == object else assert_allclose)(found, expected, err_msg=name)
            assert (
                str(both.isel(run=run).decomp.summary()).splitlines()[0]
                == str(fit.decomp.summary()).splitlines()[0]
            )
        with pytest.raises(ValueError, match="several fits along 'run'"):
            answer(both)


def test_a_join_can_be_saved(tmp_path, joinable):
    fits, classes = joinable["classes"]
    opened = round_trip(xr.concat(fits, "run", **JOINS["different"]), tmp_path, "nc")
    assert_array_equal(classes(opened.isel(run=1)), classes(fits[1]))
    assert_array_equal(classes(fits[0].isel(classes=[1, 0])), classes(fits[0]))


def edit_array(data):
    data[:, 0] += 50 * X[::-1, 5]


EDITS = {
    "array": (X.copy, edit_array),
    "strided": (lambda: np.repeat(X, 2, axis=1)[:, ::2], edit_array),
    "dataarray": (lambda: xr.DataArray(X.copy()), edit_array),
    "sparse": (lambda: sp.csr_array(X), lambda data: data.data[:12].fill(80)),
    "wrapped sparse": (
        lambda: xdecomp.as_dataarray(sp.csr_array(X)),
        lambda data: data.data.data[:12].fill(80),
    ),
    "table": (TABLE.copy, lambda data: data.__setitem__("a", 50 * X[::-1, 5])),
    "dataset": (lambda: TABLE.copy().to_xarray(), lambda data: data["a"].values.__imul__(50)),
    "dask": (lambda: xr.DataArray(X).chunk(), lambda data: data.__setitem__(0, 80.0)),
    "anndata": (lambda: anndata.AnnData(X.copy()), lambda data: edit_array(data.X)),
}


@pytest.mark.parametrize("kind", EDITS)
def test_reuse_notices_an_edit_of_the_data(kind):
    make, edit = EDITS[kind]
    data = make()
    with xdecomp.Reuse():
        before = xdecomp.cur(data, 3)
        edit(data)
        after = xdecomp.cur(data, 3)
    assert_same_answer("cur", after, xdecomp.cur(data, 3))
    assert abs(after.relative_error - before.relative_error) > 1e-3


@pytest.mark.parametrize(
    "make", [np.asarray, lambda w: pd.Series(w, NAMES), lambda w: xr.DataArray(w, dims="variable")]
)
def test_reuse_notices_an_edit_of_the_weights(make):
    weights = make(np.ones(12))
    with xdecomp.Reuse():
        xdecomp.cur(TABLE, 3, feature_weights=weights)
        weights[5:6] = 100
        assert xdecomp.cur(TABLE, 3, feature_weights=weights).decomp.selected().index.isin([NAMES[5]]).any()
        after = xdecomp.cur(TABLE, 3, feature_weights=weights)
    assert after.feature_weights[5] == 100


@pytest.mark.parametrize("method", ["cur", "gpower", "supsvd", "fsa"])
def test_editing_a_result_leaves_later_fits_alone(method):
    expected = METHODS[method](TABLE, Y, standardize=True)
    with xdecomp.Reuse():
        fit = METHODS[method](TABLE, Y, standardize=True)
        for variable in fit.data_vars.values():
            if variable.dtype.kind == "f" and variable.ndim:
                variable.values[...] *= 2
        xr.testing.assert_allclose(METHODS[method](TABLE, Y, standardize=True), expected)


AWKWARD = ["site name", "CD4/CD8", "%mito", ".hidden", "tab\tname", "end "]


@pytest.mark.filterwarnings("ignore:coordinate .* has a space")
@pytest.mark.parametrize(
    ("name", "kind"), [*((name, "nc") for name in AWKWARD), *((name, "zarr") for name in AWKWARD[:3])]
)
def test_any_name_can_be_saved(tmp_path, name, kind):
    columns = pd.MultiIndex.from_product([["x", "y"], range(6)], names=[name, "item"])
    cells = pd.DataFrame({name: Y, "CD4_CD8": -Y}, [f"c{i}" for i in range(60)])
    for number, data in enumerate(
        (TABLE.set_axis(columns, axis=1), TABLE.rename_axis(columns=name), anndata.AnnData(X, cells))
    ):
        fit = METHODS["cur"](data, Y)
        (tmp_path / str(number)).mkdir()
        opened = round_trip(fit, tmp_path / str(number), kind)
        assert set(opened.variables) == set(fit.variables)
        pd.testing.assert_frame_equal(opened.decomp.selected(), fit.decomp.selected())
        xr.testing.assert_allclose(opened.decomp.predict(data), fit.decomp.predict(data))
        assert number == 2 or opened.decomp.selected().index.names[0] == name
    assert_allclose(xdecomp.labels.restored(opened)[name], Y)


def test_predictions_keep_their_units(tmp_path):
    field = xr.DataArray(X, dims=("row", "cell"), name="sst", attrs={"units": "K"})
    fit = round_trip(xdecomp.cur(field, 3), tmp_path, "nc")
    for answer in (
        fit.decomp.predict(X),
        fit.decomp.transform(field),
        xdecomp.supsvd(field, Y, 1).decomp.predict(Y),
    ):
        assert answer.attrs["units"] == "K"
    data = xr.Dataset({"sst": field, "wind": (field**2).assign_attrs(units="m/s")})
    assert xdecomp.cur(data, 3).decomp.predict(data)["units"].values.tolist() == ["K", "m/s"]


def test_a_result_is_still_a_dataset_of_numbers():
    fit = METHODS["gpower"](TABLE, Y)
    assert_allclose(fit.astype("float32").decomp.transform(TABLE), fit.scores, atol=1e-4)
    assert abs(fit).mean("component").where(fit.center < 1e9).weights.min() == 0


def test_entries_that_have_no_labels_cannot_be_cut_or_swapped():
    times = np.exp(-Y / 8)
    first, second = (xdecomp.fsa(TABLE, scale * times, "cox", event=np.ones(60), k=1) for scale in (1, 2))
    joined = xr.concat([first, second], "run", **JOINS["different"]).isel(run=1)
    assert_allclose(*(fit.decomp.predict(TABLE, type="survival", times=1) for fit in (joined, second)))
    for spoiled in (
        first.isel(baseline=slice(5)),
        xr.concat([first, second], "run", **JOINS["minimal"]).isel(run=1),
        xdecomp.fsa(TABLE, Y > 0, "binomial", k=1).isel(classes=[1]),
    ):
        with pytest.raises(ValueError, match=r"cut along '(baseline|classes)'"):
            spoiled.decomp.predict(TABLE)


def test_cur_cut_to_its_selected_rows_gives_the_same_answers():
    fit = xdecomp.cur(TABLE, 3, noise=0.5)
    cut = fit.sel(observation=fit.decomp.selected("rows").index)
    for verb in ("reconstruct", "predict"):
        assert_allclose(getattr(cut.decomp, verb)(TABLE), getattr(fit.decomp, verb)(TABLE))
