"""The supervised SVD beside PCA, which ignores the covariates."""

from __future__ import annotations

from collections.abc import Iterator

import xarray as xr

from xdecomp.datasets import make_spectral, make_supervised

from ..harness import Row, case, compare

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
