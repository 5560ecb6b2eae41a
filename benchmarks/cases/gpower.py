"""GPower beside SparsePCA on real data, and beside dense PCA on data too large for SparsePCA."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

import xdecomp
from xdecomp.datasets import make_spectral

from ..gpower_quality import PEERS, K, counts_of, explained, load
from ..harness import Row, beside_plain, case, peak_bytes, timed

TARGETS = {"scikit-learn": 50, "xeofs": None}


def _at_the_peers_counts(name: str, title: str, peer: str) -> Iterator[Row]:
    import sklearn.decomposition  # noqa: F401  # The peers' imports are no part of their time.
    import xeofs  # noqa: F401

    values = load(name)
    peer_seconds, theirs = timed(partial(PEERS[peer], values))
    counts = counts_of(theirs)
    seconds, fit = timed(partial(xdecomp.gpower, values, len(counts), n_nonzero=counts))
    quality = f"variance {explained(values, fit.weights.values):.4f} against {explained(values, theirs):.4f}"
    work = f"`gpower`, {title}, k={K}, {sum(counts):,} weights"
    yield Row(work, seconds, f"{peer} `SparsePCA`", peer_seconds, TARGETS[peer], quality)


@case("gpower-big5")
def big5() -> Iterator[Row]:
    for peer in PEERS:
        yield from _at_the_peers_counts("big5", "Big Five", peer)


@case("gpower-prostate-xeofs")
def prostate_xeofs() -> Iterator[Row]:
    return _at_the_peers_counts("prostate", "prostate", "xeofs")


@case("gpower-prostate-sklearn")
def prostate_sklearn() -> Iterator[Row]:
    return _at_the_peers_counts("prostate", "prostate", "scikit-learn")


def _beside_pca(title: str, values: Any, rho: float) -> Iterator[Row]:
    from sklearn.decomposition import PCA

    data = xdecomp.as_dataarray(values)
    peer_seconds, pca = timed(partial(PCA(K, random_state=0).fit, values), 0.5)
    for call in ({"n_nonzero": 50}, {"n_nonzero": 50, "block": True}, {"rho": rho}):
        settings = ", ".join(f"{name}={value}" for name, value in call.items())
        seconds, fit = timed(fitting := partial(data.decomp.gpower, K, **call), 0.5)
        quality = (
            f"variance {float(fit.explained_variance_ratio.sum()):.4f} with {int(fit.n_nonzero.sum()):,} weights, "
            f"against {pca.explained_variance_ratio_.sum():.4f}"
        )
        work, peer = f"`gpower({settings})`, {title}", "scikit-learn `PCA`, which is not sparse"
        yield Row(work, seconds, peer, peer_seconds, None, quality, peak_bytes(fitting), data.nbytes)


@case("gpower-tall")
def tall() -> Iterator[Row]:
    return _beside_pca("spectral 200,000 × 500", make_spectral(200_000, 500).X.values, 0.5)


@case("gpower-wide")
def wide() -> Iterator[Row]:
    return _beside_pca("spectral 200 × 200,000", make_spectral(200, 200_000).X.values, 0.5)


@case("gpower-sparse")
def sparse() -> Iterator[Row]:
    # Like word counts: each row draws three in ten of its values from one of twenty topics.
    rng, n, p, size = np.random.default_rng(0), 200_000, 20_000, 8_000_000
    rows = rng.integers(n, size=size, dtype=np.int32)
    topical = rows % 20 * 1000 + rng.integers(200, size=size, dtype=np.int32)
    columns = np.where(
        rng.random(size) < 0.3 + rows % 20 / 200, topical, rng.integers(p, size=size, dtype=np.int32)
    )
    values = sp.csr_array((rng.random(size) + 0.5, (rows, columns)), shape=(n, p))
    return _beside_pca("sparse 200,000 × 20,000, 8M values", values, 0.03)


@case("gpower-options")
def options() -> Iterator[Row]:
    rng, values = np.random.default_rng(0), make_spectral(100_000, 500).X.values
    fit, gappy = (
        partial(xdecomp.gpower, k=K, n_nonzero=50),
        np.where(rng.random(values.shape) < 0.1, np.nan, values),
    )
    fitted = fit(values)
    calls = {
        "`weights`": partial(fit, values, weights=rng.random(len(values))),
        "`adjust`, 12 batches": partial(fit, values, adjust=np.resize(list("abcdefghijkl"), len(values))),
        "`exclude`": partial(fit, values, exclude=np.arange(500) < 250),
        "`sign=1`": partial(fit, values, sign=1),
        '`missing="pairwise"`, 10% gaps': partial(fit, gappy, missing="pairwise"),
        "`score`": partial(fitted.decomp.score, values),
        "`inverse_transform`": partial(fitted.decomp.inverse_transform, fitted.scores),
    }
    return beside_plain("gpower", "spectral 100,000 × 500", partial(fit, values), calls)


@case("gpower-resamples")
def resamples() -> Iterator[Row]:
    for shape in ((200_000, 1000), (5000, 4000)):
        values, call = make_spectral(*shape).X.values, {"k": K, "n_nonzero": 50}
        yield from beside_plain(
            "gpower",
            f"spectral {shape[0]:,} × {shape[1]:,}",
            partial(xdecomp.gpower, values, **call),
            {"100 resamples": partial(xdecomp.stability, values, "gpower", **call)},
            15,
        )


@case("gpower-wide-resamples")
def wide_resamples() -> Iterator[Row]:
    values, call = make_spectral(200, 20_000).X.values, {"k": K, "n_nonzero": 50}
    calls = {"100 resamples": partial(xdecomp.stability, values, "gpower", **call)}
    return beside_plain("gpower", "spectral 200 × 20,000", partial(xdecomp.gpower, values, **call), calls, 50)


@case("gpower-chosen-count")
def chosen_count() -> Iterator[Row]:
    """Five folds of a dozen counts would cost sixty fits if they shared nothing."""
    for shape in ((100_000, 500), (200, 20_000)):
        fit = partial(xdecomp.gpower, make_spectral(*shape).X.values, K)
        title = f"spectral {shape[0]:,} × {shape[1]:,}"
        yield from beside_plain("gpower", title, partial(fit, n_nonzero=50), {"the count chosen": fit}, 30)
