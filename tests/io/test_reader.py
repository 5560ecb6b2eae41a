import json
import os
import pickle
import shutil
import tracemalloc
from pathlib import Path

import anndata
import h5py
import numcodecs
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sparse
import xarray as xr
import zarr
from zarr.codecs import BytesCodec, GzipCodec, ZstdCodec

from tests.storage import categorical
from xdecomp.io import open_sparse, to_sparse_zarr
from xdecomp.io.containers import read
from xdecomp.io.lazy import block_bytes
from xdecomp.runtime import memory_budget, set_options

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:anndata", "ignore::UserWarning:zarr")

CONTAINERS = ["h5ad", "zarr", "zarr2", "zarr3", "sharded", "zip", "zipped_folder"]


def dense(array):
    return array.compute().data.todense()


def save(adata, folder, container):
    if container == "h5ad":
        adata.write_h5ad(folder / "cells.h5ad", compression="gzip")
        return folder / "cells.h5ad"
    if container.startswith("zip"):
        store = save(adata, folder, "zarr")
        inside = (store, ".") if container == "zip" else (folder, store.name)
        return Path(shutil.make_archive(str(store), "zip", *inside))
    if container == "zarr":
        adata.write_zarr(folder / "cells.zarr")
    else:
        group = zarr.create_group(folder / "cells.zarr", zarr_format=2 if container == "zarr2" else 3)
        anndata.io.write_elem(group, "/", adata)
        if container == "sharded":
            anndata.io.write_elem(group, "X", adata.X, dataset_kwargs={"chunks": (16,), "shards": (64,)})
    return folder / "cells.zarr"


def save_in_chunks(matrix, path):
    group = zarr.create_group(path, zarr_format=2)
    anndata.io.write_elem(group, "X", matrix, dataset_kwargs={"chunks": (16,)})
    return path


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("container", CONTAINERS)
def test_opens_what_anndata_writes(matrix, tmp_path, container, layout):
    obs = pd.DataFrame(
        {
            "kind": pd.Categorical(["β", "α", None] * 20),
            "total": np.arange(60.0),
            "batch": pd.array([1, None] * 30, dtype="Int64"),
            "doublet": np.zeros(60, bool),
        },
        index=pd.Index([f"célula {i}" for i in range(60)], name="barcode"),
    )
    var = pd.DataFrame({"total": np.arange(40)}, index=[f"g{i}" for i in range(40)])
    adata = anndata.AnnData(matrix.asformat(layout), obs=obs, var=var, layers={"counts": 2 * matrix})
    path = save(adata, tmp_path, container)

    opened = open_sparse(path, block_size=1000)

    assert (opened.dims, opened.name) == (("observation", "variable"), None)
    assert [len(sizes) > 1 for sizes in opened.chunks] == [layout == "csr", layout == "csc"]
    np.testing.assert_array_equal(dense(opened), matrix.toarray())
    assert opened.indexes["observation"].tolist() == obs.index.tolist()
    assert opened.indexes["variable"].tolist() == var.index.tolist()
    pd.testing.assert_extension_array_equal(categorical(opened.kind), obs["kind"].array)
    np.testing.assert_array_equal(opened.batch, [1, np.nan] * 30)
    assert not opened.doublet.any()
    assert (opened.total.dims, opened.var_total.dims) == (("observation",), ("variable",))
    np.testing.assert_array_equal(dense(open_sparse(path, layer="counts")), 2 * matrix.toarray())
    with pytest.raises(ValueError, match=r"no layer 'raw'.*\['counts'\]"):
        open_sparse(path, layer="raw")


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_xarray_operations_match_dense_ones(matrix, tmp_path, layout):
    opened = open_sparse(save(anndata.AnnData(matrix.asformat(layout)), tmp_path, "h5ad"), block_size=3000)
    plain = opened.copy(data=matrix.toarray())
    assert isinstance(opened.data.blocks[0, 0].compute(), sparse.GCXS)
    for operation in (
        lambda x: x * x,
        lambda x: x.sum("variable"),
        lambda x: x.mean(),
        lambda x: x.std("observation"),
        lambda x: x.mean("variable", skipna=False),
        lambda x: np.log1p(2 * x).T.mean("observation"),
        lambda x: x.isel(observation=slice(3, 58), variable=slice(2, 39)).mean(),
        lambda x: x.chunk(observation=45, variable=25).astype("f4").var("observation"),
        lambda x: xr.concat([x, x], "variable").expand_dims("run").mean(["run", "observation"]),
        lambda x: x.sel(observation="7"),
        lambda x: x.isel(variable=[9, 2], observation=slice(5, 50)).T,
    ):
        xr.testing.assert_allclose(operation(opened).compute().as_numpy(), operation(plain))


def test_unsorted_repeated_and_narrow_indices(tmp_path):
    messy = sp.csr_array(([1, 2, 4, 8], [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    with h5py.File(tmp_path / "m.h5ad", "w") as file:
        group = file.create_group("X")
        group.attrs.update({"encoding-type": "csr_matrix", "shape": (2, 3)})
        group.update(
            data=messy.data.astype(">f2"),
            indices=messy.indices.astype("u1"),
            indptr=messy.indptr.astype("u8"),
        )
    np.testing.assert_array_equal(dense(open_sparse(tmp_path / "m.h5ad")), [[2, 0, 5], [0, 8, 0]])


@pytest.mark.parametrize(
    "storage",
    [
        {"zarr_format": 2, "dtype": ">i4", "compressors": None},
        {"zarr_format": 2, "dtype": "<f8", "filters": [numcodecs.Delta("<f8")]},
        {"dtype": "i4", "serializer": BytesCodec(endian="big")},
        {"dtype": "u1", "compressors": [ZstdCodec(checksum=True)]},
        {"dtype": "f4", "compressors": [GzipCodec()]},
        {"dtype": "f4", "shards": (20,)},
    ],
)
def test_any_stretch_of_any_zarr_encoding(tmp_path, storage):
    array = zarr.create_array(tmp_path, name="values", shape=(47,), chunks=(10,), **storage)
    array[:] = np.arange(47)
    for start, stop in [(0, 47), (3, 7), (10, 30), (9, 41), (15, 15), (47, 47)]:
        assert read(array, start, stop, complete=True).tolist() == list(range(start, stop))


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_any_stretch_of_text(tmp_path, zarr_format):
    words = [f"é{number}" for number in range(47)]
    array = zarr.create_array(tmp_path, shape=(47,), chunks=(10,), dtype=str, zarr_format=zarr_format)
    array[:] = np.array(words, object)
    for start, stop in [(0, 47), (9, 41), (47, 47)]:
        assert read(array, start, stop, complete=True).tolist() == words[start:stop]


def test_chunks_that_anndata_leaves_out_for_being_zero(tmp_path):
    column = sp.csr_array(np.r_[np.zeros(40), np.arange(1, 41)][:, None])
    path = save_in_chunks(column, tmp_path / "m.zarr")
    assert not (path / "X/indices/0").exists()
    np.testing.assert_array_equal(dense(open_sparse(path)), column.toarray())
    np.testing.assert_array_equal(dense(open_sparse(path / "X")), column.toarray())


def test_blocks_are_bounded_by_stored_values_and_follow_the_budget(tmp_path):
    rng = np.random.default_rng(0)
    skewed = sp.vstack(
        [sp.random_array((500, 400), density=density, rng=rng) for density in (0.001, 0.9, 0.01)]
    )
    to_sparse_zarr(skewed, tmp_path / "m.zarr")
    with set_options(memory_budget=16 * 100_000):
        opened = open_sparse(tmp_path / "m.zarr")
    sizes = [block.compute().nbytes for block in opened.data.blocks]
    assert 80_000 < min(sizes) <= max(sizes) < 110_000


def test_a_pass_holds_a_few_blocks_only(tmp_path, monkeypatch):
    monkeypatch.setattr("xdecomp.io.containers.ArrayWriter.CHUNK_LENGTH", 2**14)
    to_sparse_zarr(np.ones((4000, 1000)), tmp_path / "m.zarr")
    counts = open_sparse(tmp_path / "m.zarr", block_size="1MB").data.map_blocks(
        lambda block: np.array([[block.nnz]]), chunks=(1, 1), meta=np.empty((0, 0), int)
    )
    counts.blocks[0].compute()
    tracemalloc.start()
    total = counts.sum().compute(num_workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 4_000_000
    assert peak < 12 * total / 5


@pytest.mark.parametrize("container", ["h5ad", "zarr3"])
def test_graph_pickles_and_survives_a_change_of_directory(matrix, tmp_path, monkeypatch, container):
    monkeypatch.chdir(tmp_path)
    opened = open_sparse(save(anndata.AnnData(matrix), Path(), container))
    monkeypatch.chdir(tmp_path.parent)
    np.testing.assert_array_equal(dense(pickle.loads(pickle.dumps(opened))), matrix.toarray())


@pytest.mark.parametrize("damage", ["delete", "halve", "trim", "empty", "flip"])
def test_damage_to_any_file_of_our_store_is_an_error(matrix, tmp_path, damage, monkeypatch):
    monkeypatch.setattr("xdecomp.io.containers.ArrayWriter.CHUNK_LENGTH", 256)
    path = tmp_path / "m.zarr"
    coords = {"cell": np.arange(60), "gene": [f"g{i}" for i in range(40)], "age": ("cell", np.arange(60))}
    to_sparse_zarr(xr.DataArray(matrix.toarray(), dims=("cell", "gene"), coords=coords), path)
    files = [file for file in path.rglob("*") if file.is_file() and file.parent.name != "uns"]
    assert len(files) > 15
    for file in files:
        content = file.read_bytes()
        if damage == "delete":
            file.unlink()
        elif damage == "flip":
            file.write_bytes(content[:20] + bytes([content[20] ^ 0xFF]) + content[21:])
        else:
            file.write_bytes(content[: {"halve": len(content) // 2, "trim": -1, "empty": 0}[damage]])
        with pytest.raises(ValueError, match=r"Cannot read .*m\.zarr"):
            open_sparse(path).compute()
        file.write_bytes(content)


@pytest.mark.parametrize("chunk", ["data/3", "indices/3", "indptr/0", "indptr/1", "indptr/3"])
@pytest.mark.parametrize("cause", ["missing", "truncated"])
def test_lost_chunks_of_anndata_stores_are_not_read_as_zeros(matrix, tmp_path, chunk, cause):
    file = save_in_chunks(matrix, tmp_path / "m.zarr") / "X" / chunk
    if cause == "missing":
        file.unlink()
    else:
        file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(ValueError, match=rf"m\.zarr.*{cause}"):
        open_sparse(tmp_path / "m.zarr").compute()


@pytest.mark.parametrize("chunk", ["indices/1", "indptr/0"])
def test_a_lost_chunk_is_found_where_zeros_would_make_a_valid_matrix(tmp_path, chunk):
    path = save_in_chunks(sp.eye_array(40, format="csr"), tmp_path / "m.zarr")
    (path / "X" / chunk).unlink()
    with pytest.raises(ValueError, match=f"X/{chunk} is missing"):
        open_sparse(path)


@pytest.mark.parametrize("categories", [["a", "b"], [3, 7]])
def test_lost_categories_are_an_error(matrix, tmp_path, categories):
    obs = pd.DataFrame({"kind": categories * 30, "batch": 0}, map(str, range(60)), dtype="category")
    path = save(anndata.AnnData(matrix, obs=obs), tmp_path, "zarr2")
    assert open_sparse(path).batch.values.tolist() == [0] * 60
    stored = path / "obs/kind/categories"
    (stored / "values/0" if (stored / "values").exists() else stored / "0").unlink()
    with pytest.raises(ValueError, match=r"obs/kind/categories/.* is missing"):
        open_sparse(path)


@pytest.mark.parametrize(
    ("size", "expected"),
    [(np.int64(2000), 2000), (2e3, 2000), (2e20, 2 * 10**20), ("2 kB", 2000), ("1.5KiB", 1536)],
)
def test_block_sizes_and_budgets_are_written_alike(size, expected):
    with set_options(memory_budget=size):
        assert block_bytes(size) == memory_budget() == expected


@pytest.mark.parametrize("size", ["", "GB", "2 cats", "-1MB", 0, 0.5, np.nan, np.inf, True, [1]])
def test_block_sizes_and_budgets_are_refused_alike(size):
    with pytest.raises((TypeError, ValueError), match="block_size must be"):
        block_bytes(size)
    with (
        pytest.raises((TypeError, ValueError), match="memory_budget must be"),
        set_options(memory_budget=size),
    ):
        pass


def test_lost_names_are_an_error(matrix, tmp_path):
    path = save(anndata.AnnData(matrix), tmp_path, "zarr2")
    # With pandas 3, anndata writes names as a group of values and a mask.
    names = "var/_index/values" if (path / "var/_index/values").exists() else "var/_index"
    (path / names / "0").unlink()
    with pytest.raises(ValueError, match=f"{names}/0 is missing"):
        open_sparse(path)
    shutil.rmtree(path / "obs")
    with pytest.raises(ValueError, match="obs is missing"):
        open_sparse(path)


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("X/indices", lambda old: np.r_[old[:-1], 40], "holds 40, but the matrix has 40 columns"),
        ("X/indices", lambda old: np.r_[-1, old[1:]], "holds -1"),
        ("X/indices", lambda old: np.r_[2**32 + 1, old[1:].astype("i8")], "holds 4294967297"),
        ("X/indices", lambda old: old + 0.5, "cannot have type float64"),
        ("X/indices", lambda old: old[:-1], "but indices has"),
        ("X/data", lambda old: old[:-1], "and data has"),
        ("X/indptr", lambda old: old[:-1], "indptr has 60 entries"),
        ("X/indptr", lambda old: np.r_[old[:9], 10**6, old[10:]], "indptr decreases"),
        ("X/indptr", lambda old: np.r_[-3, old[1:]], "runs from -3"),
        ("obs/_index", lambda old: old[:-1], "obs has 59 values"),
    ],
)
def test_inconsistent_stores(matrix, tmp_path, key, change, message):
    path = save(anndata.AnnData(matrix), tmp_path, "h5ad")
    with h5py.File(path, "r+") as file:
        for name in [f"{key}/{part}" for part in file[key]] if isinstance(file[key], h5py.Group) else [key]:
            changed = change(file[name][:])
            del file[name]
            file[name] = changed
    with pytest.raises(ValueError, match=rf"cells\.h5ad.*{message}"):
        open_sparse(path).compute()


def test_other_files(matrix, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nothing\.zarr"):
        open_sparse(tmp_path / "nothing.zarr")
    with pytest.raises(ValueError, match="not a zarr group"):
        open_sparse(tmp_path)
    path = save(anndata.AnnData(matrix.toarray()), tmp_path, "h5ad")
    with pytest.raises(ValueError, match="/raw/X is missing"):
        open_sparse(path / "raw/X")
    with pytest.raises(ValueError, match=r"block_size .* not 'large'"):
        open_sparse(path, block_size="large")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match=r"cells\.h5ad.*truncated"):
        open_sparse(path)


def test_pickled_chunks_are_refused(matrix, tmp_path):
    description = save_in_chunks(matrix, tmp_path / "m.zarr") / "X/data/.zarray"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"compressor": {"id": "pickle"}}))
    with pytest.raises(ValueError, match=r"m\.zarr: .*pickle"):
        open_sparse(tmp_path / "m.zarr")


def test_a_store_that_changes_after_opening_is_not_misread(matrix, tmp_path):
    to_sparse_zarr(matrix, tmp_path / "m.zarr")
    before = open_sparse(tmp_path / "m.zarr")
    to_sparse_zarr(2 * matrix, tmp_path / "m.zarr", overwrite=True)
    assert before.data.name != open_sparse(tmp_path / "m.zarr").data.name
    with pytest.raises(ValueError, match="changed since it was opened"):
        before.compute()


@pytest.mark.parametrize("container", ["h5ad", "zarr2", "zarr3", "sharded"])
@pytest.mark.parametrize("is_dense", [False, True])
def test_values_rewritten_in_place_get_another_dask_name(matrix, tmp_path, container, is_dense):
    is_dense &= container != "sharded"
    path = save(anndata.AnnData(matrix.toarray() if is_dense else matrix), tmp_path, container)
    before = open_sparse(path)
    assert open_sparse(path).data.name == before.data.name
    # Files' times are coarser than this test is quick.
    for file in [path, *path.rglob("*")]:
        os.utime(file, (0, 0))
    before = open_sparse(path)
    root = h5py.File(path, "r+") if container == "h5ad" else zarr.open_group(path, use_consolidated=False)
    values = root["X" if is_dense else "X/data"]
    values[:] = -values[:]
    if container == "h5ad":
        root.close()
    after = open_sparse(path)
    assert after.data.name != before.data.name
    np.testing.assert_array_equal(after.compute().as_numpy(), -matrix.toarray())
    with pytest.raises(ValueError, match="changed since it was opened"):
        before.compute()


@pytest.mark.parametrize("container", ["h5ad", "zarr2", "zarr3", "zip"])
def test_dense_matrices_and_raw(matrix, tmp_path, container):
    adata = anndata.AnnData(matrix, var=pd.DataFrame({"length": range(40)}, [f"g{i}" for i in range(40)]))
    adata.raw = adata
    adata = adata[:, 10:].copy()
    adata.X = adata.X.toarray()
    path = save(adata, tmp_path, container)
    opened, raw = open_sparse(path, block_size=2000), open_sparse(path, layer="raw")
    assert opened.data.numblocks[0] > 1
    np.testing.assert_array_equal(opened.values, adata.X, strict=True)
    np.testing.assert_array_equal(opened.length, range(10, 40))
    np.testing.assert_array_equal(dense(raw), matrix.toarray())
    np.testing.assert_array_equal(raw.length.sel(variable=["g0", "g39"]), [0, 39])
    np.testing.assert_array_equal(dense(open_sparse(path / "raw/X")), matrix.toarray())
    picks = [
        data.decomp.cur(k=2, n_columns=3).decomp.selected().index.tolist()
        for data in (opened, opened.compute())
    ]
    assert picks[0] == picks[1]


@pytest.mark.parametrize("container", ["h5ad", "zarr", "zarr2", "zarr3", "ours"])
def test_text_that_is_empty_throughout(matrix, tmp_path, container):
    columns = {"note": [""] * 60, "kind": pd.Categorical([""] * 60), "gaps": pd.Categorical([None] * 60)}
    adata = anndata.AnnData(matrix, obs=pd.DataFrame(columns, index=map(str, range(60))))
    if container == "ours":
        to_sparse_zarr(adata, path := tmp_path / "m.zarr")
    opened = open_sparse(path if container == "ours" else save(adata, tmp_path, container))
    assert opened.note.values.tolist() == opened.kind.values.tolist() == [""] * 60
    assert opened.gaps.isnull().all()


@pytest.mark.parametrize("as_vectors", [False, True])
def test_text_of_fixed_length_as_r_and_julia_write_it(matrix, tmp_path, as_vectors):
    obs = pd.DataFrame({"état": pd.Categorical(["b", "a"] * 30, ["b", "a"], True)}, map(str, range(60)))
    path = save(anndata.AnnData(matrix, obs=obs), tmp_path, "h5ad")

    def fix_length(name, element):
        for key, value in element.attrs.items():
            if isinstance(value, str) or np.asarray(value).dtype == object:
                fixed = np.strings.encode(np.asarray(value, str), "utf-8")
                element.attrs[key] = np.atleast_1d(fixed) if as_vectors else fixed

    with h5py.File(path, "r+") as file:
        fix_length("", file)
        file.visititems(fix_length)
        file["var"].attrs["column-order"] = h5py.Empty("S1")
    opened = open_sparse(path)
    np.testing.assert_array_equal(dense(opened), matrix.toarray())
    pd.testing.assert_extension_array_equal(categorical(opened["état"]), obs["état"].array)
    assert opened.indexes["observation"].tolist() == obs.index.tolist()


def test_a_zip_file_of_something_else_or_with_a_lost_chunk(matrix, tmp_path):
    (save_in_chunks(matrix, tmp_path / "in/m.zarr") / "X/data/3").unlink()
    with pytest.raises(ValueError, match=r"one\.zip: .*X/data/3 is missing"):
        open_sparse(shutil.make_archive(tmp_path / "one", "zip", tmp_path / "in"))
    save_in_chunks(matrix, tmp_path / "in/other.zarr")
    with pytest.raises(ValueError, match="exactly one zarr store"):
        open_sparse(shutil.make_archive(tmp_path / "two", "zip", tmp_path / "in"))
