"""Data on a GPU, beside the same call on this machine's CPUs. The case exists only where CuPy is installed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import xdecomp

from ..harness import Row, case, timed
from .threads import planted

CALLS: dict[str, Callable[[Any, np.ndarray], Any]] = {
    "cur": lambda X, y: xdecomp.cur(X, 20, n_columns=50),
    'cur(method="leverage")': lambda X, y: xdecomp.cur(X, 20, n_columns=50, method="leverage"),
    "gpower": lambda X, y: xdecomp.gpower(X, 5, n_nonzero=100),
    "supsvd": lambda X, y: xdecomp.supsvd(X, y, 5),
    "fsa": lambda X, y: xdecomp.fsa(X, y > 0, "binomial", k=20),
    "cv_fsa": lambda X, y: xdecomp.cv_fsa(X, y > 0, "binomial", k=[40, 20, 10]),
}


def _torch_pca(data: Any) -> None:
    import torch

    torch.pca_lowrank(torch.from_dlpack(data), q=30, niter=7)
    torch.cuda.synchronize()


def on_a_gpu() -> Iterator[Row]:
    """Results are NumPy arrays, so each call has waited for the device."""
    import cupy

    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    for rows, columns in ((200_000, 1000), (20_000, 10_000)):
        X, y = planted(rows, columns, 20)
        data = cupy.asarray(X)
        if find_spec("torch"):
            # Its import is so slow that the first call would not be repeated.
            _torch_pca(data)
        for method, call in CALLS.items():
            work = f"`{method}`, {rows:,} × {columns:,}, on {card}"
            (seconds, found), (on_cpu, expected) = (timed(partial(call, x, y)) for x in (data, X))
            same = set(found.decomp.selected().index) == set(expected.decomp.selected().index)
            yield Row(work, seconds, "the same on the CPUs", on_cpu, 10, f"the same selection: {same}")
            if method.startswith("cur") and find_spec("torch"):
                yield Row(work, seconds, "`torch.pca_lowrank`", timed(partial(_torch_pca, data))[0], 1)


if find_spec("cupy"):
    case("gpu", long=True)(on_a_gpu)
