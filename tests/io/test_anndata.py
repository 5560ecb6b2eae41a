"""An AnnData goes into a store whole, and categories keep their type and order."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.storage import categorical
from xdecomp.io import open_sparse, to_sparse_zarr

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:anndata", "ignore::UserWarning:zarr")


@pytest.fixture
def adata(matrix):
    obs = pd.DataFrame(
        {
            "total": np.arange(60.0),
            "%mito": np.linspace(0, 1, 60),
            "batch": pd.Categorical([3, 1, 2] * 20, [3, 2, 1, 9]),
            "state": pd.Categorical(["control", "case", None] * 20, ["control", "case"], ordered=True),
            "age": pd.array([2**60 + 1, None] * 30, "Int64"),
            "passed": pd.array([True, None, False] * 20, "boolean"),
        },
        index=pd.Index([f"c{i}" for i in range(60)], name="barcode"),
    )
    var = pd.DataFrame({"total": np.arange(40)}, index=[f"g{i}" for i in range(40)])
    whole = anndata.AnnData(matrix, obs=obs, var=var, varm={"loadings": np.ones((40, 2))})
    whole.raw = whole
    adata = whole[:, 5:].copy()
    adata.layers = {"counts": sp.csc_array(3 * adata.X), "scaled": adata.X.toarray() - 1}
    adata.obsm = {"X_pca": np.arange(120.0).reshape(60, 2), "table": obs[["batch"]]}
    adata.obsp["neighbours"] = sp.eye_array(60, format="csr")
    adata.uns = {"study": "pilot", "pca": {"variance": np.array([2.0, 1.0]), "centred": True}, "none": []}
    return adata


@pytest.mark.parametrize("backed", [False, True])
def test_every_part_of_an_anndata_is_kept(adata, tmp_path, backed):
    adata.write_h5ad(tmp_path / "cells.h5ad")
    to_sparse_zarr(
        anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r") if backed else adata, tmp_path / "m.zarr"
    )
    back = anndata.read_zarr(tmp_path / "m.zarr")
    for ours, theirs in [
        (back.obs, adata.obs),
        (back.var, adata.var),
        (back.raw.var, adata.raw.var),
        (back.obsm["table"], adata.obsm["table"]),
    ]:
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    for part in (
        lambda a: a.X,
        lambda a: a.raw.X,
        lambda a: a.layers["counts"],
        lambda a: a.obsp["neighbours"],
    ):
        np.testing.assert_array_equal(part(back).toarray(), part(adata).toarray())
    for part in (
        lambda a: a.layers["scaled"],
        lambda a: a.obsm["X_pca"],
        lambda a: a.varm["loadings"],
        lambda a: a.raw.varm["loadings"],
        lambda a: a.uns["pca"]["variance"],
    ):
        np.testing.assert_array_equal(part(back), part(adata), strict=True)
    assert (back.uns["study"], back.uns["pca"]["centred"]) == ("pilot", True)

    opened = open_sparse(tmp_path / "m.zarr", layer="scaled")
    assert opened.dims == ("barcode", "variable")
    np.testing.assert_array_equal(opened.values, adata.layers["scaled"])
    np.testing.assert_array_equal(opened.total, adata.obs["total"])
    np.testing.assert_array_equal(opened.var_total, adata.var["total"])
    assert open_sparse(tmp_path / "m.zarr", layer="raw").indexes["variable"].equals(adata.raw.var_names)


def test_a_lost_chunk_of_a_dense_layer_is_an_error(adata, tmp_path):
    to_sparse_zarr(adata, tmp_path / "m.zarr")
    (tmp_path / "m.zarr/layers/scaled/c/0/0").unlink()
    with pytest.raises(ValueError, match="layers/scaled/c/0/0 is missing"):
        open_sparse(tmp_path / "m.zarr", layer="scaled")


def test_what_anndata_cannot_store_is_named(adata, tmp_path):
    adata.uns["model"] = object()
    with pytest.raises(TypeError, match=r"'uns'.*as_dataarray"):
        to_sparse_zarr(adata, tmp_path / "m.zarr")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["cells.h5ad", "cells.zarr", "ours.zarr"])
def test_categories_open_with_their_type_and_order(adata, tmp_path, name):
    write = {"cells.h5ad": adata.write_h5ad, "cells.zarr": adata.write_zarr}
    write.get(name, lambda path: to_sparse_zarr(adata, path))(tmp_path / name)
    opened = open_sparse(tmp_path / name)
    for column in ("batch", "state"):
        pd.testing.assert_extension_array_equal(categorical(opened[column]), adata.obs[column].array)


_CATEGORIES = [["b", "", "a"], [3, 1, 2], [0.5, -1.0], [True, False], pd.date_range("2020", periods=3)[::-1]]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.sampled_from(_CATEGORIES), st.lists(st.integers(-1, 1), min_size=1, max_size=5), st.booleans())
def test_any_categorical_coordinate_round_trips(tmp_path_factory, categories, codes, ordered):
    column, path = pd.Categorical.from_codes(codes, categories, ordered), tmp_path_factory.mktemp("store")
    to_sparse_zarr(xr.DataArray(np.ones((len(codes), 2)), {"kind": ("row", column)}, ("row", "column")), path)
    pd.testing.assert_extension_array_equal(categorical(open_sparse(path).kind), column)


def test_bins_keep_their_order(tmp_path):
    bins = pd.cut([50, 5, 500], [0, 9, 99, 999])
    to_sparse_zarr(xr.DataArray(np.eye(3), {"age": ("row", bins)}, ("row", "column")), tmp_path)
    back = categorical(open_sparse(tmp_path).age)
    assert (back.categories.tolist(), back.ordered) == (["(0, 9]", "(9, 99]", "(99, 999]"], True)
    assert back.codes.tolist() == [1, 0, 2]


def test_a_fit_from_a_store_reads_categories_as_the_table_does(tmp_path):
    rng = np.random.default_rng(0)
    batch, is_case = np.tile([1, 2, 3], 20), rng.random(60) < 0.5
    values = rng.normal(size=(60, 6)) + 5 * (batch == 2)[:, None]
    values[:, 0] = rng.normal(size=60) + 2 * is_case
    state = pd.Categorical.from_codes(is_case.astype(int), ["control", "case"], ordered=True)
    obs = pd.DataFrame({"batch": pd.Categorical(batch), "state": state}, map(str, range(60)))
    to_sparse_zarr(anndata.AnnData(values, obs=obs), tmp_path / "first.zarr")
    to_sparse_zarr(open_sparse(tmp_path / "first.zarr"), tmp_path / "second.zarr")
    opened = open_sparse(tmp_path / "second.zarr").decomp
    # As one number, the batch would explain nothing: its effect is in the middle level.
    assert opened.supsvd("batch", k=1)["supervised_ratio"].item() > 0.9
    assert opened.fsa("state", "binomial", k=1)["coef"].sel(variable="0") > 0
