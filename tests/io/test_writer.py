import gzip
import shutil
from pathlib import Path

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pint
import pytest
import scipy.sparse as sp
import sparse
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from xdecomp.io import open_sparse, read_svmlight, to_sparse_zarr


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.zarr"


def loaded(path):
    return open_sparse(path).compute().as_numpy()


def failing(values, error):
    def fail_late(block, block_id=None):
        if block_id[0] == 3:
            raise error
        return block

    return da.from_array(values, chunks=(10, -1)).map_blocks(fail_late, meta=values[:0])


INPUTS = {
    "csr": lambda m: m,
    "csc_matrix": sp.csc_matrix,
    "ndarray": lambda m: np.asfortranarray(m.toarray()),
    "coo": sparse.COO.from_scipy_sparse,
    "frame": lambda m: pd.DataFrame(m.toarray()),
    "anndata": anndata.AnnData,
    "dataset": lambda m: xr.Dataset({f"v{i}": ("row", column) for i, column in enumerate(m.T.toarray())}),
    "scipy_chunks": lambda m: da.from_array(m.toarray(), chunks=(7, 25)).map_blocks(sp.csr_matrix),
    "one_chunk": lambda m: da.from_array(m.toarray(), chunks=-1),
    "column_chunks": lambda m: da.from_array(m.toarray(), chunks=(-1, 9)),
}


@pytest.mark.filterwarnings("ignore:Transforming to str index")
@pytest.mark.parametrize("kind", INPUTS)
def test_every_input_comes_back_and_anndata_opens_it(matrix, path, kind):
    to_sparse_zarr(INPUTS[kind](matrix), path)
    np.testing.assert_array_equal(loaded(path), matrix.toarray())
    theirs = anndata.read_zarr(path).X
    assert theirs.format == ("csc" if kind == "column_chunks" else "csr")
    np.testing.assert_array_equal(theirs.toarray(), matrix.toarray())
    assert [entry.name for entry in path.parent.iterdir()] == ["m.zarr"]


lengths = st.lists(st.integers(0, 9), min_size=1, max_size=4).map(tuple)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(lengths, lengths, st.sampled_from(["f8", "f4", "i8", "?"]), st.integers(1, 2000), st.integers(4, 40))
def test_any_chunking_round_trips(tmp_path_factory, rows, columns, dtype, block_size, chunk_length):
    values = np.random.default_rng(block_size).poisson(0.6, (sum(rows), sum(columns))).astype(dtype)
    path = tmp_path_factory.mktemp("store")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("xdecomp.io.containers.ArrayWriter.CHUNK_LENGTH", chunk_length)
        to_sparse_zarr(da.from_array(values, chunks=(rows, columns)), path)
    opened = open_sparse(path, block_size=block_size)
    assert not opened.coords
    np.testing.assert_array_equal(opened.compute().data.todense(), values, strict=True)


def test_labels_round_trip_and_reach_anndata(path):
    days = pd.date_range("2020-03-28", periods=3)
    original = xr.DataArray(
        [[1.0, 0], [0, np.nan], [3, 0]],
        dims=("patient", "gene"),
        coords={
            "patient": ["Zoë", "李", "Zoë"],
            "gene": ("gene", ["a/b", ""], {"source": "panel"}),
            "age": ("patient", [31, 0, 47], {"units": "years"}),
            "Age": ("patient", [0.5, np.nan, 0]),
            "mg/l": ("patient", [False, False, False]),
            "_index": ("gene", [7, 8]),
            "site": ("patient", np.array(["x", np.nan, "x"], object)),
            "seen": ("patient", days.insert(0, pd.NaT)[:3]),
            "stay": ("patient", days - days[0]),
            "model_day": ("patient", xr.date_range("2000-02-29", periods=3, calendar="360_day").values),
            "depth": 5.0,
            "study": "pilot",
            "start": days[0],
        },
        name="counts",
        attrs={"note": "<b>", "range": np.array([0, 3]), "scale": np.float32(2)},
    )
    to_sparse_zarr(original, path)
    xr.testing.assert_identical(loaded(path), original)
    with pytest.warns(UserWarning, match="not unique"):
        theirs = anndata.read_zarr(path)
    assert (list(theirs.obs_names), list(theirs.var_names)) == (["Zoë", "李", "Zoë"], ["a/b", ""])
    assert theirs.obs["age"].tolist() == [31, 0, 47]


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(10, 4, -2),
        pd.Index([5, 3, 9]),
        pd.Index(["a", "b", "c"], dtype="string"),
        pd.CategoricalIndex(["b", "a", "b"]),
        pd.date_range("2020-03-28", periods=3, tz="Europe/Paris"),
    ],
    ids=lambda index: str(index.dtype),
)
def test_kinds_of_index(path, index):
    to_sparse_zarr(xr.DataArray(np.eye(3), dims=("row", "column"), coords={"row": index}), path)
    assert open_sparse(path).indexes["row"].tolist() == index.tolist()


def test_stacked_dimensions_unstack_again(path):
    coords = {"time": [1, 2], "lat": ("lat", [30.0, 10.0], {"units": "degrees_north"}), "lon": [0, 5, 10]}
    field = xr.DataArray(np.arange(12.0).reshape(2, 2, 3), coords, dims=list(coords))
    to_sparse_zarr(field.stack(cell=("lat", "lon")), path)
    xr.testing.assert_identical(loaded(path).unstack(), field)


def test_indices_past_two_to_the_31(tmp_path, path):
    (tmp_path / "wide.svm").write_text("1 3:1 2147483649:2\n0 5000000000:3\n")
    to_sparse_zarr(read_svmlight(tmp_path / "wide.svm", 5_000_000_000, block_size=1), path)
    opened = open_sparse(path, block_size=30)
    assert opened.data.numblocks == (2, 1)
    assert opened.shape == (2, 5_000_000_000)
    labels = [opened.indexes["variable"][int(index)] for index in opened.data.compute().indices]
    assert labels == [3, 2**31 + 1, 5_000_000_000]
    assert opened.target.values.tolist() == [1, 0]


def test_each_chunk_is_computed_once(path):
    computed = []

    def count(block):
        computed.append(block.shape)
        return block

    values = da.ones((40, 6), chunks=(5, 3)).map_blocks(count, meta=np.empty((0, 0)))
    to_sparse_zarr(values / values.sum(axis=0), path)
    assert len(computed) == 16
    np.testing.assert_allclose(loaded(path), 1 / 40)


@pytest.mark.parametrize("error", [OSError("disk full"), KeyboardInterrupt()])
def test_a_failed_write_leaves_nothing_and_a_failed_replacement_leaves_the_old(matrix, path, error):
    broken = failing(2 * matrix.toarray(), error)
    with pytest.raises(type(error)):
        to_sparse_zarr(broken, path)
    assert not path.exists()
    to_sparse_zarr(matrix, path)
    with pytest.raises(type(error)):
        to_sparse_zarr(broken, path, overwrite=True)
    np.testing.assert_array_equal(loaded(path), matrix.toarray())


def test_the_old_store_is_put_back_if_the_last_move_fails(matrix, path, monkeypatch):
    to_sparse_zarr(matrix, path)
    rename = Path.rename

    def refuse_new(source, target):
        if source.name == "new":
            raise OSError("busy")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", refuse_new)
    with pytest.raises(OSError, match="busy"):
        to_sparse_zarr(2 * matrix, path, overwrite=True)
    np.testing.assert_array_equal(loaded(path), matrix.toarray())
    assert list(path.parent.iterdir()) == [path]


def test_what_a_killed_write_leaves_does_not_open(matrix, path, monkeypatch):
    monkeypatch.setattr(shutil, "rmtree", lambda *args, **kwargs: None)
    with pytest.raises(OSError, match="killed"):
        to_sparse_zarr(failing(matrix.toarray(), OSError("killed")), path)
    (leftover,) = path.parent.glob(".m.zarr.*.partial/new")
    with pytest.raises(ValueError, match="interrupted"):
        open_sparse(leftover)


def test_only_a_store_is_replaced_and_only_on_request(matrix, path, tmp_path):
    to_sparse_zarr(matrix, path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        to_sparse_zarr(matrix, path)
    to_sparse_zarr(open_sparse(path, block_size=2000) * 2, path, overwrite=True)
    np.testing.assert_array_equal(loaded(path), 2 * matrix.toarray())
    (tmp_path / "thesis.txt").write_text("mine")
    for target in (tmp_path, tmp_path / "thesis.txt"):
        with pytest.raises(FileExistsError, match="not a zarr store"):
            to_sparse_zarr(matrix, target, overwrite=True)
    assert (tmp_path / "thesis.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (xr.DataArray(np.ones((2, 2, 2))), "two dimensions"),
        (xr.DataArray([["a"]]), "must hold numbers"),
        (sparse.COO.from_numpy(np.eye(2)) + 1, "fill_value"),
        (xr.DataArray(np.eye(2), attrs={"model": object()}), "Attribute 'model'"),
        (xr.DataArray(np.eye(2), dims=("a", "b"), coords={"area": (("a", "b"), np.eye(2))}), "drop_vars"),
        (
            xr.DataArray(np.eye(2), dims=("a", "b"), coords={"a": np.array([1, "x"], object)}),
            "Coordinate 'a'",
        ),
    ],
)
def test_what_cannot_be_stored_is_named(path, data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        to_sparse_zarr(data, path)
    assert not list(path.parent.iterdir())


def test_reading_and_writing_on_worker_processes(matrix, tmp_path, path):
    from distributed import Client, LocalCluster

    lines = (
        " ".join(["1", *(f"{j}:{value!r}" for j, value in enumerate(row) if value)])
        for row in matrix.toarray().tolist()
    )
    (tmp_path / "m.svm.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster):
        to_sparse_zarr(read_svmlight(tmp_path / "m.svm.gz", block_size=2000), path)
        np.testing.assert_array_equal(
            open_sparse(path, block_size=2000).compute().as_numpy(), matrix.toarray()
        )


def test_a_datasets_other_variables_become_coordinates(path):
    others = {"site": ("row", ["a", "b"]), "length": ("gene", np.array([5, 6, 7], ">i4")), "depth": 2.0}
    data = xr.Dataset({"counts": (("row", "gene"), np.eye(2, 3)), **others})
    to_sparse_zarr(data, path)
    xr.testing.assert_identical(loaded(path), data.set_coords(others).counts)
    with pytest.raises(ValueError, match=r"drop_vars\(\['price'\]\)"):
        to_sparse_zarr(data.assign(price=("kit", [1, 2])), path, overwrite=True)


def test_units_and_masks_are_kept(path):
    to_sparse_zarr(xr.DataArray(pint.Quantity(np.eye(2), "km")), path)
    xr.testing.assert_identical(loaded(path), xr.DataArray(np.eye(2), attrs={"units": "kilometer"}))
    masked = np.ma.masked_equal([[1, -9], [0, 2]], -9)
    to_sparse_zarr(anndata.AnnData(np.eye(2), layers={"masked": masked}), path, overwrite=True)
    np.testing.assert_array_equal(open_sparse(path, layer="masked").as_numpy(), [[1, np.nan], [0, 2]])
