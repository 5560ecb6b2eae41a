"""Data on a device stays there, and gives the host's answers as NumPy."""

import importlib
import sys
import threading
import types
from unittest.mock import MagicMock

import array_api_strict
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import xdecomp
from tests.methods import METHODS, assert_same_answer, problem
from tests.storage import DEVICE_STORAGES, DEVICES, stored
from xdecomp.matrix import Matrix, device, kernels, planner
from xdecomp.runtime import limited

VALUES, TARGET = problem(600, 30)


def is_numpy(result):
    return all(isinstance(variable.data, np.ndarray) for variable in result.variables.values())


@pytest.mark.parametrize("storage", DEVICE_STORAGES)
@pytest.mark.parametrize("method", METHODS)
def test_every_method(method, storage, streamed):
    found = METHODS[method](stored(VALUES, storage), stored(TARGET, storage.removeprefix("dask_")))
    assert_same_answer(method, found, METHODS[method](VALUES, TARGET))
    assert is_numpy(found)


@pytest.mark.parametrize("storage", DEVICE_STORAGES)
@pytest.mark.parametrize("method", ["var_exp", "cur", "gpower", "supsvd", "fsa"])
def test_wide_single_precision_data_with_gaps(method, storage):
    values, target = problem(40, 500)
    values = (values + 300).astype(np.float32)
    values[3, 7] = values[:, 20] = np.nan
    found, expected = (METHODS[method](x, target, missing="mean") for x in (stored(values, storage), values))
    assert_same_answer(method, found, expected)


@pytest.mark.parametrize("move", DEVICES.values(), ids=DEVICES)
@pytest.mark.parametrize("method", ["cur", "gpower", "fsa"])
def test_in_a_dataarray_and_a_dataset(method, move):
    def forms(move):
        grid = VALUES.reshape(600, 5, 6).transpose(1, 0, 2).copy()
        yield xr.DataArray(move(grid), dims=("y", "time", "x"))
        yield xr.Dataset({"a": (("time", "x"), move(VALUES[:, :15])), "b": (("time", "x"), VALUES[:, 15:])})

    for on_device, on_host in zip(forms(move), forms(np.asarray), strict=True):
        found, expected = (METHODS[method](data, TARGET, dim="time") for data in (on_device, on_host))
        assert_same_answer(method, found, expected)


@pytest.mark.parametrize("storage", DEVICE_STORAGES)
@pytest.mark.parametrize("method", ["cur", "gpower", "supsvd", "fsa", "cv_fsa"])
def test_every_verb_that_takes_data(method, storage):
    verbs = METHODS[method](VALUES, TARGET).decomp
    offered = importlib.import_module(f"xdecomp.results.{method.removeprefix('cv_')}").__all__
    # SupSVD predicts from covariates.
    for name in {"transform", "reconstruct", "score", "predict" * (method != "supsvd")} & set(offered):
        target = (TARGET,) if name == "score" and method in ("fsa", "cv_fsa", "supsvd") else ()
        found, expected = (getattr(verbs, name)(data, *target) for data in (stored(VALUES, storage), VALUES))
        assert_allclose(np.asarray(found), expected, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("move", DEVICES.values(), ids=DEVICES)
@pytest.mark.parametrize(
    ("method", "arguments", "answer"),
    [
        ("fsa", {"y": TARGET, "k": 3, "additive": True, "interactions": 1}, "fitted"),
        ("fsa", {"y": TARGET, "k": 3, "missing": "indicator"}, "fitted"),
        ("cur", {"n_columns": 3, "adjust": TARGET}, "column_order"),
        ("cur", {"n_columns": 3, "target": np.arange(30) < 5}, "column_order"),
        ("gpower", {"k": 2}, "weights"),
    ],
)
def test_arguments_that_derive_columns_or_hold_rows_out(method, arguments, answer, move):
    values = VALUES.copy()
    if "missing" in arguments:
        values[::7, 1] = np.nan
    found, expected = (getattr(xdecomp, method)(data, **arguments) for data in (move(values), values))
    assert_allclose(found[answer], expected[answer], atol=1e-6)


def with_side_arrays(move):
    """Calls in which what goes with the data is on the device too."""
    rows, columns = np.arange(600), np.arange(30)
    covariates, weights = np.column_stack([TARGET, VALUES[:, 0]]), move(1 + rows / 600)
    target = xr.DataArray(move(TARGET), dims="time")
    data = xr.DataArray(move(VALUES), dims=("time", "x"), coords={"depth": ("x", move(columns * 2.0))})
    yield data.decomp.fsa(target, k=2, weights=weights, offset=weights, adjust=weights).coef
    yield data.assign_coords(y=target).decomp.fsa("y", k=2).decomp.score(data, target)["mse"]
    yield xr.Dataset({"X": data, "y": target}).decomp.cv_fsa("y", k=[2], groups=move(rows // 50)).cv_mean
    picks = data.decomp.cur(n_columns=2, exclude=move(columns < 9), cost=move(1.0 + columns))
    yield picks.decomp.reconstruct(data)
    verbs = xdecomp.supsvd(move(VALUES), move(covariates), 2).decomp
    for values in (move(covariates), xr.DataArray(move(covariates), dims=("observation", "component"))):
        yield verbs.inverse_transform(values)
    yield verbs.predict(move(covariates))


@pytest.mark.parametrize("move", DEVICES.values(), ids=DEVICES)
def test_targets_coordinates_masks_and_scores_on_the_device(move):
    for found, expected in zip(with_side_arrays(move), with_side_arrays(np.asarray), strict=True):
        assert_allclose(np.asarray(found), expected, atol=1e-8)


@pytest.mark.parametrize("move", DEVICES.values(), ids=DEVICES)
def test_reuse_sees_an_edit_on_the_device(move):
    data, edited = move(VALUES.copy()), VALUES.copy()
    with xdecomp.Reuse():
        METHODS["var_exp"](data, None)
        data[3, 4] = edited[3, 4] = 100.0
        assert_same_answer("var_exp", METHODS["var_exp"](data, None), METHODS["var_exp"](edited, None))


@pytest.mark.parametrize("move", DEVICES.values(), ids=DEVICES)
@pytest.mark.parametrize("method", METHODS)
def test_the_data_never_comes_to_the_host(method, move, monkeypatch):
    values, target = problem(4000, 300)
    moved, to_host = [], device.to_host
    monkeypatch.setattr(planner, "TILE_CELLS", 2**14)
    monkeypatch.setattr("xdecomp.algorithms.fsa.screen.design.HELD_CELLS", 2**14)
    for module in [module for name, module in sys.modules.items() if name.startswith("xdecomp.")]:
        if vars(module).get("to_host") is to_host:
            monkeypatch.setattr(
                module, "to_host", lambda x: moved.append(x.size * device.on_device(x)) or to_host(x)
            )
    with xdecomp.Reuse():
        METHODS[method](move(values), target)
    assert 0 < max(moved) <= values.size / 8


@pytest.fixture
def second_gpu(monkeypatch):
    """As in CuPy, arithmetic fails unless its thread has entered the array's device."""
    current = threading.local()

    def enter(change):
        return lambda *_: setattr(current, "depth", getattr(current, "depth", 0) + change)

    def guarded(operation):
        def run(*arguments, **options):
            assert getattr(current, "depth", 0), f"{operation.__name__} ran outside the device"
            return operation(*arguments, **options)

        return run

    array = stored(VALUES, "strict")
    monkeypatch.setattr(type(array.device), "__enter__", enter(1), raising=False)
    monkeypatch.setattr(type(array.device), "__exit__", enter(-1), raising=False)
    for name in ("__matmul__", "__mul__", "__sub__", "__pow__"):
        monkeypatch.setattr(type(array), name, guarded(getattr(type(array), name)))
    for name in ("astype", "concat", "isnan", "reshape", "subtract", "take"):
        monkeypatch.setattr(array_api_strict, name, guarded(getattr(array_api_strict, name)))


@pytest.mark.parametrize("storage", ["strict", "dask_strict"])
@pytest.mark.parametrize("method", ["cur", "gpower", "supsvd", "cv_fsa"])
def test_every_thread_enters_the_device(method, storage, second_gpu):
    values = VALUES.astype(np.float32)
    with xdecomp.Reuse():
        assert_same_answer(
            method, METHODS[method](stored(values, storage), TARGET), METHODS[method](values, TARGET)
        )


@pytest.mark.parametrize("move", DEVICES.values(), ids=DEVICES)
@pytest.mark.parametrize("edit", [1e-9, np.nan, np.inf])
def test_a_checksum_on_the_device_sees_any_edit(move, edit):
    values = VALUES.copy()
    values[0, 0], values[5, 1], values[6, 2] = 1e200, np.nan, -np.inf
    before = np.concatenate(device.checksum(move(values)))
    assert np.array_equal(before, np.concatenate(device.checksum(move(values))))
    assert before.size < values.size / 10
    for row, column in ((0, 3), (9, 0), (599, 29), (5, 7)):
        edited = values.copy()
        edited[row, column] += edit
        assert not np.array_equal(before, np.concatenate(device.checksum(move(edited))))


def test_the_budget_follows_the_free_memory_of_the_device(monkeypatch):
    pool = types.SimpleNamespace(free_bytes=lambda: 10**9)
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(get_default_memory_pool=lambda: pool))
    monkeypatch.setattr(device.compat, "is_cupy_array", lambda array: True)
    array = types.SimpleNamespace(device=MagicMock(mem_info=(7 * 10**9, 80 * 10**9)))
    assert device.budget_beside(array) == 2 * 10**9
    with xdecomp.set_options(memory_budget=1000), limited(1, 100):
        assert device.budget_beside(array) == 100


def test_running_out_of_device_memory_is_explained(monkeypatch):
    def fail(*_):
        raise MemoryError("Out of memory allocating 1 byte")

    monkeypatch.setattr(kernels, "times", fail)
    with pytest.raises(MemoryError, match=r"device.*memory_budget"):
        Matrix.of(stored(VALUES, "strict")) @ np.ones(30)


def test_sparse_matrices_on_a_gpu_are_refused():
    like_cupy = type("csr_matrix", (), {"__module__": "cupyx.scipy.sparse._csr", "shape": (3, 3), "ndim": 2})
    with pytest.raises(TypeError, match=r"Sparse matrices on a GPU.*\.get\(\)"):
        xdecomp.var_exp(like_cupy(), 1)


@pytest.mark.parametrize("storage", DEVICE_STORAGES)
@pytest.mark.parametrize(
    ("method", "arguments"),
    [("fsa", {"y": TARGET, "k": 2}), ("cur", {"n_columns": 3}), ("gpower", {"k": 2, "n_nonzero": 3})],
)
def test_stability(method, arguments, storage):
    found, expected = (
        xdecomp.stability(data, method, n_resamples=4, **arguments)
        for data in (stored(VALUES, storage), VALUES)
    )
    assert_allclose(found.frequency, expected.frequency)
    assert_allclose(found.frequency_with_substitutes, expected.frequency_with_substitutes)
    assert is_numpy(found)


@pytest.mark.parametrize("move", DEVICES.values(), ids=DEVICES)
def test_pairwise_covariances(move):
    values = np.where(np.random.default_rng(0).random(VALUES.shape) < 0.1, np.nan, VALUES)
    found, expected = (METHODS["var_exp"](x, None, missing="pairwise") for x in (move(values), values))
    assert_same_answer("var_exp", found, expected)
