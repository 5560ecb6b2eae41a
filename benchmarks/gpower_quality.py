"""GPower's quality on real data: ``python -m benchmarks.gpower_quality [traits] [pitprops] [prostate] ...``."""

from __future__ import annotations

import itertools
import sys
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

import xdecomp

from .harness import DATA, read_table

K = 5


def load(name: str) -> np.ndarray:
    """The same plain array for every library. OSTIA is its sea cells."""
    if name == "ostia":
        field = xr.load_dataset(DATA / "ostia_monthly.nc")["surface_temperature"].values.astype(float)
        values = field.reshape(len(field), -1)
        return np.ascontiguousarray(values[:, ~np.isnan(values).any(axis=0)])
    return np.ascontiguousarray(read_table(name).drop(columns="label", errors="ignore"), dtype=float)


def explained(values: np.ndarray, weights: np.ndarray) -> float:
    """One definition for all: the share of variance in the regression of the centred data on its scores."""
    centred = values - values.mean(axis=0)
    scores = centred @ weights.T
    fitted = scores @ np.linalg.lstsq(scores, centred)[0]
    return float((fitted**2).sum() / (centred**2).sum())


def counts_of(weights: np.ndarray) -> list[int]:
    """The non-zero counts, largest first, without empty components."""
    return sorted((int(count) for count in np.count_nonzero(weights, axis=1) if count), reverse=True)


def sklearn_weights(values: np.ndarray, alpha: float = 1) -> np.ndarray:
    from sklearn.decomposition import SparsePCA

    return SparsePCA(K, alpha=alpha, random_state=0).fit(values).components_


def xeofs_weights(values: np.ndarray, alpha: float = 1e-3) -> np.ndarray:
    from xeofs.single import SparsePCA

    data = xr.DataArray(values, {"row": np.arange(len(values)), "column": np.arange(values.shape[1])})
    with warnings.catch_warnings(action="ignore"):
        model = SparsePCA(K, alpha=alpha, random_state=0).fit(data, "row")
    return model.components().transpose("mode", "column").values


PEERS: dict[str, Callable[..., np.ndarray]] = {"scikit-learn": sklearn_weights, "xeofs": xeofs_weights}
# Each peer's default penalty, and its neighbours.
ALPHAS = {"scikit-learn": (1, 4), "xeofs": (1e-4, 1e-3, 1e-2)}


def variance(name: str) -> None:
    values = load(name)
    print("| data | peer | non-zero weights | peer | single unit | block |\n|" + " --- |" * 6)
    for peer, fit in PEERS.items():
        for alpha in ALPHAS[peer]:
            theirs = fit(values, alpha)
            counts = counts_of(theirs)
            ours = [
                xdecomp.gpower(values, len(counts), n_nonzero=counts, block=block) for block in (False, True)
            ]
            shares = (
                explained(values, weights) for weights in (theirs, *(own.weights.values for own in ours))
            )
            print(
                f"| {name} | {peer}, alpha={alpha:g} | {counts} |",
                " | ".join(f"{s:.4f}" for s in shares),
                "|",
            )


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
    root = np.linalg.cholesky(gram).T
    for size in range(1, len(gram) + 1):
        subsets = itertools.combinations(range(len(gram)), size)
        best = max(np.linalg.eigvalsh(gram[np.ix_(subset, subset)])[-1] for subset in subsets)
        weights = xdecomp.gpower(root, 1, n_nonzero=size, center=False).weights.values[0]
        print(f"{size:2} weights: variance {weights @ gram @ weights:.6f}, exhaustive search {best:.6f}")


STUDIES = {"traits": traits, "pitprops": pitprops} | {
    name: partial(variance, name) for name in ("big5", "prostate", "ostia")
}

if __name__ == "__main__":
    for study in sys.argv[1:] or STUDIES:
        STUDIES[study]()
