"""Time every public call on many shapes, each also at ten times its size.

    python -m benchmarks.everywhere [SHAPE ...]

Each cell gives the milliseconds at the larger size, and the factor by which that exceeds the smaller.
"""

from __future__ import annotations

import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

import xdecomp
from xdecomp import sklearn as estimators
from xdecomp.datasets import make_spectral


def _spectral(rows: int, columns: int) -> np.ndarray:
    return 3 * make_spectral(rows, columns, rank=12, noise=0.3).X.values


def _sparse(rows: int) -> Any:
    values = sp.random_array((rows, 30_000), density=2e-4, format="csr", rng=0)
    return (values * np.random.default_rng(0).lognormal(0, 0.5, 30_000)).tocsr()


SHAPES: dict[str, Callable[[int], Any]] = {
    "tiny": lambda scale: _spectral(30 * scale, 12),
    "tall": lambda scale: _spectral(30_000 * scale, 70),
    "wide": lambda scale: _spectral(70, 30_000 * scale),
    "square": lambda scale: _spectral(*[round(1200 * scale**0.5)] * 2),
    "sparse": lambda scale: _sparse(15_000 * scale),
    "float32": lambda scale: (_spectral(5000 * scale, 400) + 280).astype(np.float32),
    "fortran": lambda scale: np.asfortranarray(_spectral(5000 * scale, 400)),
    "dataset": lambda scale: xr.Dataset(
        {f"v{j}": ("sample", v) for j, v in enumerate(_spectral(2000 * scale, 300))}
    ),
    "flat": lambda scale: np.random.default_rng(0).normal(size=(1200 * scale, 1500)),
}


def _target(data: Any) -> np.ndarray:
    values = data.to_dataarray().values.T if isinstance(data, xr.Dataset) else data
    signal = values[:, :10] @ np.ones(10)
    return signal + signal.std() * np.random.default_rng(1).normal(size=len(signal)) / 3


def _calls(data: Any, folder: Path) -> Iterator[tuple[str, Callable[[], Any]]]:
    y = _target(data)
    fits = {
        "cur": partial(xdecomp.cur, data, 5, standardize=True),
        "dcur": partial(xdecomp.dcur, data, 5, n_columns=[4, 8], n_rows=[8, 16], center=True),
        "gpower": partial(xdecomp.gpower, data, 3, n_nonzero=8),
        "supsvd": partial(xdecomp.supsvd, data, y, 3),
        "fsa": partial(xdecomp.fsa, data, y, k=8),
        "cv_fsa": partial(xdecomp.cv_fsa, data, y, k=[8, 4], nfolds=3),
    }
    for method, call in fits.items():
        kept: list[xr.Dataset] = []
        yield method, lambda call=call, kept=kept: kept.append(call())
        fit = kept[-1]
        verbs = {"summary": (), "plot": ()} | (
            {} if method == "dcur" else {"selected": (), "transform": (data,)}
        )
        if method in ("cur", "gpower", "supsvd"):
            verbs["reconstruct"] = (data,)
        if method in ("cur", "supsvd", "fsa"):
            verbs["predict"] = (y if method == "supsvd" else data,)
        for verb, arguments in verbs.items():
            yield f"{method}: {verb}", partial(getattr(fit.decomp, verb), *arguments)
        yield f"{method}: to_netcdf", partial(fit.to_netcdf, folder / "fit.nc")
    table = (
        pd.DataFrame(data.to_dataarray().values.T, columns=list(data))
        if isinstance(data, xr.Dataset)
        else data
    )
    for estimator, target in (
        (estimators.CURSelector(5, standardize=True), y),
        (estimators.GPowerPCA(3, n_nonzero=8), y),
        (estimators.SupSVD(3), y),
        (estimators.FSARegressor(8), y),
        (estimators.FSAClassifier(8), y > np.median(y)),
    ):
        name, verb = type(estimator).__name__, "predict" if hasattr(estimator, "predict") else "transform"
        yield f"{name}.fit", partial(estimator.fit, table, target)
        yield f"{name}.{verb}", partial(getattr(estimator, verb), table)


def _time(call: Callable[[], Any]) -> float:
    times: list[float] = []
    while not times or (len(times) < 3 and sum(times) < 0.5):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def _times(data: Any) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        return {name: _time(call) for name, call in _calls(data, Path(folder))}


def main() -> None:
    # A small budget keeps the dense reconstruction of sparse data lazy.
    xdecomp.set_options(progress=False, memory_budget="2GB")
    warnings.simplefilter("ignore", xdecomp.ConvergenceWarning)
    _times(SHAPES["tiny"](1))
    shapes, rows = sys.argv[1:] or list(SHAPES), dict[str, list[str]]()
    for shape in shapes:
        small, large = (_times(SHAPES[shape](scale)) for scale in (1, 10))
        for name, seconds in large.items():
            rows.setdefault(name, []).append(f"{seconds * 1e3:,.0f} ({seconds / small[name]:.0f}x)")
    print(f"| call | {' | '.join(shapes)} |\n|{' --- |' * (len(shapes) + 1)}")
    for name, cells in rows.items():
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
