"""CUR and dynamic CUR, and the time that importing takes."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse as sp
import xarray as xr
from threadpoolctl import threadpool_limits

import xdecomp
from xdecomp.datasets import make_spectral

from ..harness import Row, case, compare, read_table, timed

SIZES = {"k": 20, "n_columns": 50, "n_rows": 200}
# The peers compute the SVD alone, and this is the method that needs no more.
LARGE = SIZES | {"method": "leverage"}


def _aasp() -> tuple[xr.Dataset, np.ndarray]:
    table = read_table("aasp").loc[:, "hoessem":"notabachillerato"]
    return xr.Dataset.from_dataframe(table), ((table - table.mean()) / table.std()).to_numpy()


def _leverage_gap(fit: xr.Dataset, components: Any) -> str:
    theirs = (np.asarray(components)[: int(fit.k)] ** 2).mean(axis=0)
    gap = np.abs(fit.column_leverage.values - theirs).max()
    return f"error {float(fit.relative_error):.4f}; leverages within {gap:.0e}"


def _pca(values: Any, **options: Any) -> np.ndarray:
    from sklearn.decomposition import PCA

    return PCA(20, random_state=0, **options).fit(values).components_


def _eof(data: xr.DataArray) -> np.ndarray:
    import xeofs

    return (
        xeofs.single.EOF(n_modes=20, random_state=0)
        .fit(data, "observation")
        .components()
        .transpose("mode", ...)
        .values
    )


@case("cur-tall")
def tall() -> Iterator[Row]:
    from sklearn.utils.extmath import randomized_svd

    data = make_spectral(100_000, 1000).X
    peers = {
        "scikit-learn `PCA`": (lambda: _pca(data.values), 1.2),
        "`randomized_svd`": (lambda: randomized_svd(data.values, 20, random_state=0)[2], None),
        "xeofs `EOF`": (lambda: _eof(data), None),
    }
    yield from compare(
        "`cur`, spectral 100,000 × 1,000", lambda: data.decomp.cur(**LARGE), peers, _leverage_gap, data.nbytes
    )


@case("cur-dask")
def chunked() -> Iterator[Row]:
    import dask.array as da

    data = make_spectral(100_000, 1000).X.chunk(observation=10_000)

    def compressed() -> np.ndarray:
        return da.linalg.svd_compressed(data.data, 20, n_power_iter=4, iterator="QR", seed=0)[2].compute()

    def streamed() -> xr.Dataset:
        with xdecomp.set_options(memory_budget="512MB"):
            return data.decomp.cur(**LARGE)

    work, peers = "`cur`, the same as 10 dask chunks", {"`svd_compressed`": (compressed, 2)}
    eof = {"xeofs `EOF`": (lambda: _eof(data), 5)}
    yield from compare(work, lambda: data.decomp.cur(**LARGE), peers | eof, _leverage_gap, data.nbytes)
    yield from compare(f"{work}, streamed under 512 MB", streamed, peers, _leverage_gap, data.nbytes)


def _beside_pca(rows: int, columns: int) -> Iterator[Row]:
    data = make_spectral(rows, columns).X
    peers = {"scikit-learn `PCA`": (lambda: _pca(data.values), 3 if columns > rows else 2)}
    work = f"`cur`, spectral {rows:,} × {columns:,}"
    return compare(work, lambda: data.decomp.cur(**LARGE), peers, _leverage_gap, data.nbytes)


@case("cur-square")
def square() -> Iterator[Row]:
    return _beside_pca(20_000, 5000)


@case("cur-wide")
def wide() -> Iterator[Row]:
    return _beside_pca(1000, 100_000)


def _sparse() -> dict[str, Any]:
    rng = np.random.default_rng(0)
    uniform = sp.random_array((200_000, 20_000), density=0.002, format="csr", rng=rng)
    return {"uniform": uniform, "uneven columns": (uniform * rng.lognormal(0, 0.5, 20_000)).tocsr()}


@case("cur-sparse")
def sparse() -> Iterator[Row]:
    for kind, values in _sparse().items():
        data = xdecomp.as_dataarray(values)
        yield from compare(
            f"`cur`, sparse 200,000 × 20,000, 8M values, {kind}, centred",
            lambda data=data: data.decomp.cur(**LARGE),
            {"scikit-learn `PCA` (arpack)": (lambda values=values: _pca(values, svd_solver="arpack"), 3)},
            _leverage_gap,
            data.nbytes,
        )


@case("cur-greedy")
def greedy() -> Iterator[Row]:
    from skmatter.feature_selection import CUR

    data = make_spectral(5000, 1000).X
    values = data.values - data.values.mean(axis=0)

    def error(columns: np.ndarray) -> float:
        basis = np.linalg.qr(values[:, columns])[0]
        return np.linalg.norm(values - basis @ (basis.T @ values)) / np.linalg.norm(values)

    yield from compare(
        "the default `cur`, spectral 5,000 × 1,000, 50 columns",
        lambda: data.decomp.cur(n_columns=50, rows=1),
        {"skmatter `CUR`": (lambda: CUR(n_to_select=50).fit(values).selected_idx_, 20)},
        lambda fit, theirs: f"error {float(fit.relative_error):.4f} against {error(theirs):.4f}",
        data.nbytes,
    )


@case("cur-default")
def default() -> Iterator[Row]:
    shapes = ((100_000, 1000), (20_000, 5000), (1000, 100_000), None)
    for shape in shapes:
        data = xdecomp.as_dataarray(_sparse()["uneven columns"]) if shape is None else make_spectral(*shape).X
        yield from compare(
            "the default `cur`, {} {:,} × {:,}".format("spectral" if shape else "sparse", *data.shape),
            partial(xdecomp.cur, data, **SIZES),
            {'`method="leverage"`': (partial(xdecomp.cur, data, **LARGE), 1 / 1.5)},
            lambda ours, theirs: f"held-out error {ours.cv_error[-1]:.4f} against {theirs.cv_error[-1]:.4f}",
            data.nbytes,
        )


@case("cur-constraints")
def constraints() -> Iterator[Row]:
    rng, values = np.random.default_rng(0), make_spectral(50_000, 1000).X.values
    gappy = np.where(rng.random(values.shape) < 0.05, np.nan, values)
    plain = timed(partial(xdecomp.cur, values, n_columns=20))[0]
    for name, options in {
        "`include`, `exclude`": {"include": [1, 2, 3], "exclude": np.arange(1000) > 700},
        "`cost`, `max_cost`": {"cost": rng.uniform(1, 5, 1000), "max_cost": 30},
        "`per_group`": {"feature_groups": np.arange(1000) % 10, "per_group": 2},
        "`noise`": {"noise": 0.1},
        "`weights`": {"weights": rng.uniform(1, 5, 50_000)},
        "`target`, 100 of the columns": {"target": np.arange(1000) < 100},
        "`target`, 40 other columns": {"target": values[:, :40] + rng.normal(size=(50_000, 40))},
        "`together`, 20 sites of 4": {"together": np.arange(1000) // 4},
        "`adjust`, 12 levels": {"adjust": (np.arange(50_000) % 12).astype(str)},
        '`missing="pairwise"`, 5% gaps': {"data": gappy, "missing": "pairwise"},
    }.items():
        seconds = timed(partial(xdecomp.cur, **{"data": values, "n_columns": 20} | options), most=2)[0]
        most = 4 if "missing" in options else 1.5
        yield Row(f"`cur`, 50,000 × 1,000, 20 columns, {name}", seconds, "the plain call", plain, 1 / most)


@case("cur-resamples", long=True)
def resamples() -> Iterator[Row]:
    for shape in ((100_000, 1000), (400, 20_000)):
        data = make_spectral(*shape).X
        one = timed(partial(xdecomp.cur, data, n_columns=20))[0]
        seconds = timed(partial(xdecomp.stability, data, "cur", n_columns=20), most=1)[0]
        yield Row(
            "100 resamples of `cur`, {:,} × {:,}, 20 columns".format(*shape), seconds, "one fit", one, 1 / 15
        )


@case("cur-wide-resamples")
def wide_resamples() -> Iterator[Row]:
    data = make_spectral(200, 20_000).X
    call = partial(xdecomp.stability, data, "cur", n_columns=20)
    seconds = timed(call, most=2)[0]
    with threadpool_limits(1):
        alone = timed(call, most=2)[0]
    yield Row("100 resamples of `cur`, 200 × 20,000, 20 columns", seconds, "one thread", alone, 1.5)


@case("dcur-aasp")
def dynamic() -> Iterator[Row]:
    (data, values), columns, rows = _aasp(), [2, 22, 43, 50], [7, 71, 134, 160]

    def loop() -> np.ndarray:
        left, _, right = np.linalg.svd(values, full_matrices=False)
        errors = []
        for k, c, r in product(range(1, 16), columns, rows):
            C = values[:, np.argsort(-(right[:k] ** 2).sum(axis=0), kind="stable")[:c]]
            R = values[np.argsort(-(left[:, :k] ** 2).sum(axis=1), kind="stable")[:r]]
            U = np.linalg.pinv(C, 1.5e-8) @ values @ np.linalg.pinv(R, 1.5e-8)
            errors.append(np.linalg.norm(values - C @ U @ R) / np.linalg.norm(values))
        return np.array(errors)

    yield from compare(
        "`dcur`, AASP, 240 stages",
        lambda: data.decomp.dcur(15, n_columns=columns, n_rows=rows, standardize=True),
        {"a NumPy loop with `pinv`": (loop, None)},
        lambda stages, theirs: (
            f"errors within {np.abs(stages.relative_error.values.ravel() - theirs).max():.0e}"
        ),
    )


@case("import")
def importing() -> Iterator[Row]:
    def start(name: str) -> float:
        return timed(lambda: subprocess.run([sys.executable, "-c", f"import {name}"], check=True), most=1)[0]

    # In turn, since the difference is smaller than the machine's drift.
    ours, theirs = np.min([(start("xdecomp"), start("xarray")) for _ in range(8)], axis=0)
    yield Row(
        "`import xdecomp`",
        ours,
        "`import xarray`",
        theirs,
        theirs / (theirs + 0.1),
        f"{ours - theirs:+.3f} s",
    )
