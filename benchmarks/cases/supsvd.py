"""The supervised SVD beside PCA, which ignores the covariates."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr

import xdecomp
from xdecomp.datasets import make_ocean_field, make_spectral, make_supervised

from ..harness import Row, beside_plain, case, compare

K, COVARIATES = 5, 10


def _beside_pca(title: str, data: xr.Dataset, target: float | None = None) -> Iterator[Row]:
    from sklearn.decomposition import PCA

    values = data.X.values
    yield from compare(
        f"`supsvd`, {title} {values.shape[0]:,} × {values.shape[1]:,}, {COVARIATES} covariates, k={K}",
        lambda: data.decomp.supsvd("covariates", K),
        {"scikit-learn `PCA`": (lambda: PCA(K, random_state=0).fit(values), target)},
        lambda fit, pca: (
            f"{'converged' if fit.converged else 'not converged'}; variance "
            f"{float(fit.explained_variance_ratio.sum()):.4f} against {pca.explained_variance_ratio_.sum():.4f}"
        ),
        values.nbytes,
    )


def _spectral(n: int, p: int) -> xr.Dataset:
    """Its first features, which share its signal, serve as the covariates."""
    values = make_spectral(n, p + COVARIATES).X.values
    covariates = ("observation", "covariate"), values[:, :COVARIATES].copy()
    return xr.Dataset(
        {"X": (("observation", "variable"), values[:, COVARIATES:].copy())}, {"covariates": covariates}
    )


@case("supsvd")
def medium() -> Iterator[Row]:
    yield from _beside_pca("simulated", make_supervised(5000, 1000, n_covariates=COVARIATES, k=K), 1 / 1.5)
    yield from _beside_pca("spectral", _spectral(5000, 1000), 1 / 1.5)


@case("supsvd-large")
def large() -> Iterator[Row]:
    for shape in ((200_000, 500), (200, 200_000)):
        yield from _beside_pca("spectral", _spectral(*shape))


@case("supsvd-options")
def options() -> Iterator[Row]:
    rng, data = np.random.default_rng(0), _spectral(100_000, 500)
    fit = partial(data.decomp.supsvd, "covariates", K)
    calls = {
        "`cv=0`": partial(fit, cv=0),
        "`weights`": partial(fit, weights=rng.random(100_000)),
        "`n_nonzero=50`": partial(fit, n_nonzero=50),
        "`score`": partial(fit().decomp.score, data, "covariates"),
    }
    yield from beside_plain("supsvd", "spectral 100,000 × 500", fit, calls)
    values = make_spectral(1000, 52_000).X.values
    X, Y = values[:, 2000:].copy(), values[:, :2000]
    fit = partial(xdecomp.supsvd, X, k=K)
    calls = {
        "2,000 covariates": partial(fit, Y),
        "`n_nonzero=50`": partial(fit, Y[:, :COVARIATES], n_nonzero=50),
    }
    yield from beside_plain("supsvd", "spectral 1,000 × 50,000", partial(fit, Y[:, :COVARIATES]), calls)


@case("fields")
def fields() -> Iterator[Row]:
    """A masked field as y, beside its cells as a plain array."""
    sst = make_ocean_field(300, 20, 40).sst
    data, field = sst.isel(lon=slice(20)), sst.isel(lon=slice(20, None))
    cells = field.values[:, field[0].notnull().values]
    for name, fit in (
        ("supsvd", partial(xdecomp.supsvd, data, k=K)),
        ("fsa", partial(xdecomp.fsa, data, family="mgaussian", k=K)),
    ):
        calls = {"a masked field as `y`": partial(fit, field)}
        yield from beside_plain(name, "300 × 400 cells", partial(fit, cells), calls, 1.5)
