"""GPower's quality on real data: ``python -m benchmarks.gpower_quality [claims] [modes] [traits] [prostate] ...``."""

from __future__ import annotations

import itertools
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.signal
import xarray as xr

import xdecomp

from .harness import DATA, read_table

K = 5
GRIDS = {
    "ostia": ("ostia_monthly.nc", "surface_temperature"),
    "sst": ("sst_ndjfm_anom.nc", "sst"),
    "a1b": ("A1B_north_america.nc", "air_temperature"),
}


def load(name: str) -> np.ndarray:
    """The same plain array for every library: a grid's cells without land, or a table's complete rows."""
    if name in GRIDS:
        file, variable = GRIDS[name]
        field = xr.load_dataset(DATA / file, decode_times=False)[variable].values.astype(float)
        values = field.reshape(len(field), -1)
        return np.ascontiguousarray(values[:, ~np.isnan(values).any(axis=0)])
    table = read_table(name).drop(columns="label", errors="ignore")
    return np.ascontiguousarray((table.loc[:, "A1":"O5"] if name == "bfi" else table).dropna(), dtype=float)


def split(values: np.ndarray, name: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """70% of the rows and the rest, less the means of the former. A grid's split 0 holds out its last times."""
    rows = (
        np.arange(len(values))
        if name in GRIDS and not seed
        else np.random.default_rng(seed).permutation(len(values))
    )
    train, test = np.split(values[rows], [round(0.7 * len(values))])
    return train - train.mean(axis=0), test - train.mean(axis=0)


def held_out(train: np.ndarray, test: np.ndarray, weights: np.ndarray) -> float:
    """One definition for all: the share of variance that the scores explain, with loadings from `train`."""
    loadings = np.linalg.lstsq(train @ weights.T, train)[0]
    return float(1 - ((test - test @ weights.T @ loadings) ** 2).sum() / (test**2).sum())


def explained(values: np.ndarray, weights: np.ndarray) -> float:
    centred = values - values.mean(axis=0)
    return held_out(centred, centred, weights)


def counts_of(weights: np.ndarray) -> list[int]:
    """The non-zero counts, largest first, without empty components."""
    return sorted((int(count) for count in np.count_nonzero(weights, axis=1) if count), reverse=True)


def sklearn_weights(values: np.ndarray, alpha: float = 1, **options: object) -> np.ndarray:
    from sklearn.decomposition import SparsePCA

    return SparsePCA(K, alpha=alpha, random_state=0, **options).fit(values).components_


def xeofs_weights(values: np.ndarray, alpha: float = 1e-3) -> np.ndarray:
    from xeofs.single import SparsePCA

    data = xr.DataArray(values, {"row": np.arange(len(values)), "column": np.arange(values.shape[1])})
    with warnings.catch_warnings(action="ignore"):
        model = SparsePCA(K, alpha=alpha, random_state=0).fit(data, "row")
    return model.components().transpose("mode", "column").values


def varimax_weights(centred: np.ndarray, counts: list[int], scaled: bool = True) -> np.ndarray:
    """The largest entries of the varimax-rotated principal axes, which may be scaled by their singular values."""
    _, singular, right = np.linalg.svd(centred, full_matrices=False)
    axes = rotated = right[: len(counts)].T * singular[: len(counts)] ** scaled
    for _ in range(100):
        left, _, back = np.linalg.svd(axes.T @ (rotated * (rotated**2 - (rotated**2).mean(axis=0))))
        rotated = axes @ left @ back
    rows = rotated.T / np.linalg.norm(rotated, axis=0)[:, None]
    rows = rows[np.argsort(-((centred @ rows.T) ** 2).sum(axis=0))]
    return rows * ((-np.abs(rows)).argsort(axis=1).argsort(axis=1) < np.array(counts)[:, None])


PEERS: dict[str, Callable[..., np.ndarray]] = {"scikit-learn": sklearn_weights, "xeofs": xeofs_weights}


def _peers(train: np.ndarray, test: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    for alpha in (1e-4, 1e-3, 4e-3, 1e-2):
        yield f"xeofs, alpha={alpha:g}", xeofs_weights(train, alpha)
    for share in (0.15, 0.45):
        # Its default solver takes minutes on these. The penalty is in the units of a column's length.
        alpha = share * float(np.median(np.linalg.norm(train, axis=0)))
        yield f"scikit-learn, {share}", sklearn_weights(train, alpha, method="cd", tol=1e-5, max_iter=30)
    p = train.shape[1]
    for title, count in {"3": 3, "10": 10, "p/10": p // 10, "p/3": p // 3}.items():
        both = (varimax_weights(train, [count] * K, scaled) for scaled in (False, True))
        yield f"varimax, {title}", max(both, key=partial(held_out, train, test))


def variance(name: str) -> None:
    """Held-out variance at each peer's counts, as the mean of two splits."""
    rows = []
    for seed in range(2):
        train, test = split(load(name), name, seed)
        for peer, theirs in _peers(train, test):
            if counts := counts_of(theirs):
                fit = partial(xdecomp.gpower, train, len(counts), n_nonzero=counts)
                every = theirs, fit().weights.values, fit(block=True).weights.values
                rows.append([peer, sum(counts), *(held_out(train, test, weights) for weights in every)])
    table = pd.DataFrame(rows, columns=[name, "weights", "peer", "single unit", "block"])
    print(table.groupby(name, sort=False).mean().round(4).to_string(), end="\n\n", flush=True)


def traits() -> None:
    answers, trait = read_table("big5"), read_table("big5_items").set_index("item")["trait"]
    for block in (False, True):
        fit = xdecomp.gpower(answers, K, n_nonzero=48, block=block)
        chosen = (fit.weights != 0).to_pandas().T
        table = pd.DataFrame(chosen.groupby(trait).sum().T)
        print(f"block={block}: {table.max(axis=1).sum()} of 240 items are in their component's main trait")
        print(f"explained variance {float(fit.explained_variance_ratio.sum()):.4f}\n{table.to_string()}\n")


def pitprops() -> None:
    gram = read_table("pitprops").set_index("variable").to_numpy()
    root, square = np.linalg.cholesky(gram).T, gram @ gram
    for size in range(1, len(gram) + 1):
        parts = (np.ix_(subset, subset) for subset in itertools.combinations(range(len(gram)), size))
        best = max(scipy.linalg.eigvalsh(square[part], gram[part])[-1] for part in parts) / len(gram)
        ours = xdecomp.gpower(root, 1, n_nonzero=size, center=False).explained_variance_ratio.item()
        print(f"{size:2} weights: explained variance {ours:.4f}, exhaustive search {best:.4f}")


def _real_sets() -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Each with the arguments that its users would pass. Records in time are DataArrays."""
    for name, (file, variable) in GRIDS.items():
        yield name, (field := xr.load_dataset(DATA / file)[variable]), {}
        if name == "ostia":
            yield "ostia, adjusted", field, {"adjust": "time.month"}
    stations = xr.load_dataset(DATA / "colorado_monthly.nc")["tmax"][-360:]
    stations = stations[:, stations.notnull().mean("time") > 0.7]
    for missing in ("mean", "pairwise"):
        yield f"colorado, adjusted, {missing}", stations, {"adjust": "time.month", "missing": missing}
    yield "bfi, pairwise", read_table("bfi").loc[:, "A1":"O5"].to_numpy(), {"missing": "pairwise"}
    for name in ("big5", "prostate"):
        yield name, load(name), {}
    yield (
        "aasp, standardised",
        read_table("aasp").loc[:, "hoessem":"notabachillerato"].to_numpy(),
        {"standardize": True},
    )
    yield "zipcode", read_table("zipcode").iloc[:, 1:].to_numpy(float), {}
    yield "stt", read_table("stt").drop(columns="ID").to_numpy().T, {}
    yield "allaml, standardised", np.load(DATA / "allaml.npz")["X"], {"standardize": True}
    yield "citeseq, log counts", np.log1p(np.load(DATA / "citeseq.npz")["X"], dtype=float), {}
    yield "corn", np.load(DATA / "nir.npz")["corn_X"], {}


def claims() -> None:
    """The default count on 70% of the rows, and its claim beside the other rows, over four splits.

    A record's other rows are a block at its start, at its end, and at two places between.
    """
    rows = []
    for name, data, options in _real_sets():
        n = len(data)
        for turn in range(4):
            order = (
                np.arange(n) if isinstance(data, xr.DataArray) else np.random.default_rng(turn).permutation(n)
            )
            held = np.isin(np.arange(n), order[round(0.7 * n * turn / 3) :][: round(0.3 * n)])
            fit, dense = (xdecomp.gpower(data[~held], K, rho, **options) for rho in (None, 0))
            claim = fit.sel(n_selected=fit.cv_count)
            (error, null), (least, _) = (one.decomp.score(data[held]) for one in (fit, dense))
            shares = float(claim.cv_explained), 1 - (error / null) ** 2, 1 - (least / null) ** 2
            rows.append([name, n - held.sum(), int(fit.cv_count), *shares, float(claim.cv_error), error])
    columns = ["data", "rows", "count", "claimed", "found", "dense PCA", "cv_error", "rmse"]
    table = pd.DataFrame(rows, columns=columns).groupby("data", sort=False)
    means = table.mean().assign(count=table["count"].median())
    print(means.assign(ratio=means["cv_error"] / means["rmse"]).round(3).to_string(), end="\n\n")


def modes() -> None:
    """How often a mode of pure noise passes its chance level, and how often three planted ones do, in 40 runs."""
    rng = np.random.default_rng(2)

    def red(n: int, p: int, memory: float) -> np.ndarray:
        noise = rng.normal(size=(n + 200, p))
        return scipy.signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)[200:]

    def count(values: np.ndarray, time: bool) -> int:
        fit = xdecomp.var_exp(values, 6, time=time, chance_level=True)
        return int(np.append(fit.explained_variance_ratio > fit.chance_level, False).argmin())

    for (n, p), memory in itertools.product([(200, 40), (50, 1000)], (0, 0.5, 0.9)):
        noise = [red(n, p, memory) for _ in range(40)]
        planted = [one + red(n, 3, memory) @ rng.normal(size=(3, p)) for one in noise]
        false, blind = (sum(count(one, time) > 0 for one in noise) for time in (True, False))
        found = sum(count(one, True) == 3 for one in planted)
        print(f"{n} × {p}, memory {memory}: noise {false}, or {blind} with time=False; exactly three {found}")


STUDIES = {"claims": claims, "modes": modes, "traits": traits, "pitprops": pitprops} | {
    name: partial(variance, name) for name in (*GRIDS, "big5", "bfi", "prostate")
}

if __name__ == "__main__":
    for study in sys.argv[1:] or STUDIES:
        STUDIES[study]()
