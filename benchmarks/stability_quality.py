"""Power and false discoveries of `stability("fsa", fdr=0.1)`, beside ipss.

python -m benchmarks.stability_quality
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter1d
from sklearn.preprocessing import scale

import xdecomp
from xdecomp.datasets import make_correlated

from .harness import DATA, read_table

FDR = 0.1
# The rule's constants were set on seeds below this.
FIRST_SEED = 1000
# The data, the arguments that give its target, and the true features.
Run = tuple[Any, dict[str, Any], set[int]]


def _planted(X: Any, rng: np.random.Generator, k: int, snr: float | None) -> Run:
    """Coefficients of 0.5 to 1 and either sign. With no `snr`, log-odds with a deviation of 4."""
    true = rng.choice(X.shape[1], k, replace=False)
    signal = X[:, true] @ (rng.uniform(0.5, 1, k) * rng.choice([-1, 1], k))
    signal /= signal.std()
    if snr is None:
        return X, {"y": (4 * signal + rng.logistic(size=len(X)) > 0) * 1, "family": "binomial"}, set(true)
    return X, {"y": signal + rng.standard_normal(len(X)) / snr**0.5}, set(true)


def simulated(n: int, correlation: float, k: int, snr: float | None, rng: np.random.Generator) -> Run:
    data = make_correlated(n, 1000, k=1, correlation=correlation, random_state=int(rng.integers(2**31)))
    return _planted(data.X.values, rng, k, snr)


@cache
def _prostate() -> np.ndarray:
    return scale(read_table("prostate").to_numpy()[:, 1:])


def _prostate_columns(rng: np.random.Generator) -> Run:
    return _planted(_prostate()[:, rng.choice(6033, 1000, replace=False)], rng, 5, 4)


@cache
def _study(name: str) -> tuple[np.ndarray, np.ndarray]:
    """The standardised genes, and the real labels."""
    if name == "prostate":
        return _prostate(), read_table(name).to_numpy()[:, 0]
    with np.load(DATA / f"{name}.npz") as study:
        return scale(study["X"].astype(float)), study["y"].ravel()


def _on_genes(name: str, k: int, snr: float | None, rng: np.random.Generator) -> Run:
    return _planted(_study(name)[0], rng, k, snr)


def _noise_on_genes(name: str, rng: np.random.Generator) -> Run:
    X, labels = _study(name)
    return X, {"y": rng.permutation(labels), "family": "binomial"}, set()


def _rainfall(k: int, rng: np.random.Generator) -> Run:
    """Lognormal features, and noise that is 0 in four rows of five."""
    X = np.exp(rng.standard_normal((200, 1000)))
    noise = (rng.random(200) < 0.2) * rng.gamma(0.7, 2, 200)
    return X, {"y": scale(X)[:, :k] @ np.resize([0.5, -0.5], k) + noise}, set(range(k))


def _overdispersed(k: int, rng: np.random.Generator) -> Run:
    X = rng.standard_normal((200, 1000))
    means = np.exp(2 + X[:, :k] @ np.resize([0.4, -0.4], k)) * rng.gamma(2, 0.5, 200)
    return X, {"y": rng.poisson(means), "family": "poisson"}, set(range(k))


def _no_signal(family: str, rng: np.random.Generator) -> Run:
    X, _, _ = simulated(200, 0.5, 1, 1, rng)
    targets = {
        "gaussian": {"y": rng.standard_normal(200)},
        "binomial": {"y": rng.integers(2, size=200)},
        "poisson": {"y": rng.poisson(3, 200)},
        "multinomial": {"y": rng.integers(3, size=200)},
        "20 classes": {"y": np.arange(200) % 20, "family": "multinomial"},
        "cox": {"y": rng.exponential(size=200), "event": rng.random(200) < 0.7},
    }
    return X, {"family": family} | targets[family], set()


def _smooth(rng: np.random.Generator) -> Run:
    series = gaussian_filter1d(rng.standard_normal((300, 501)), 8, axis=0)
    time = xr.date_range("2000-01", periods=300, freq="MS")
    return xr.DataArray(series[:, 1:], {"time": time}, ("time", "cell")), {"y": series[:, 0]}, set()


PLANTED: dict[str, Callable[[np.random.Generator], Run]] = {
    "correlation 0.5, 300 rows, 15 true, signal-to-noise 2": partial(simulated, 300, 0.5, 15, 2),
    "correlation 0.9, 300 rows, 15 true, signal-to-noise 3": partial(simulated, 300, 0.9, 15, 3),
    "correlation 0.5, 500 rows, 10 true, logistic": partial(simulated, 500, 0.5, 10, None),
    "prostate's columns, 102 rows, 5 true, signal-to-noise 4": _prostate_columns,
    "lognormal features, skewed noise, 200 rows, 5 true": partial(_rainfall, 5),
    "negative binomial counts, 200 rows, 5 true": partial(_overdispersed, 5),
}
NO_SIGNAL: dict[str, Callable[[np.random.Generator], Run]] = {
    **{name: partial(_no_signal, name) for name in ("gaussian", "binomial", "poisson", "multinomial", "cox")},
    "20 classes": partial(_no_signal, "20 classes"),
    "a smooth field and a smooth target": _smooth,
    "lognormal features, skewed noise": partial(_rainfall, 0),
    "negative binomial counts": partial(_overdispersed, 0),
    **{f"{name}, shuffled labels": partial(_noise_on_genes, name) for name in ("prostate", "allaml")},
}
ON_GENES: dict[str, Callable[[np.random.Generator], Run]] = {
    f"{name}, {k} true, {f'signal-to-noise {snr}' if snr else 'logistic'}": partial(_on_genes, name, k, snr)
    for name in ("prostate", "allaml")
    for k, snr in ((5, 4), (3, 2), (2, None))
}


def ours(X: Any, target: dict[str, Any]) -> set[int]:
    return set(np.flatnonzero(xdecomp.stability(X, "fsa", fdr=FDR, **target).support))


def ipss(X: Any, target: dict[str, Any]) -> set[int]:
    import ipss

    return set(ipss.ipss(X, target["y"], selector="l1", target_fdr=FDR)["selected_features"])


def outcome(select: Callable[..., set[int]], design: Callable[..., Run], run: int) -> tuple[float, float]:
    """The shares of the true features that are found, and of those found that are false."""
    X, target, true = design(np.random.default_rng(FIRST_SEED + run))
    found = select(X, target)
    return len(found & true) / max(len(true), 1), len(found - true) / max(len(found), 1)


def sets_of(result: xr.Dataset) -> list[set[int]]:
    numbers = result["credible_set"].values
    return [set(np.flatnonzero(numbers == number).tolist()) for number in range(1, numbers.max() + 1)]


def set_counts(design: Callable[..., Run], run: int) -> list[int]:
    """The true features; those found singly, and in sets; the sets, those that hold one, and their members."""
    X, target, true = design(np.random.default_rng(FIRST_SEED + run))
    result = xdecomp.stability(X, "fsa", fdr=FDR, **target)
    single, sets = set(np.flatnonzero(result.support)), sets_of(result)
    members = set().union(*sets)
    right = sum(bool(own & true) for own in sets)
    return [len(true), len(single & true), len(members & true), len(sets), right, len(members), len(single)]


def credible_sets(runs: int = 30) -> None:
    print(
        "| design | found singly | in sets | sets | that hold a true feature | mean size |\n|" + " --- |" * 6
    )
    for name, design in ON_GENES.items():
        true, single, found, sets, right, members, _ = np.sum(
            [set_counts(design, run) for run in range(runs)], 0
        )
        shares = f"{single / true:.2f} | {found / true:.2f} | {sets} | {right} | {members / max(sets, 1):.1f}"
        print(f"| {name} | {shares} |", flush=True)
    for name in ("prostate", "allaml", "leukemia"):
        X, labels = _study(name)
        print(
            name,
            xdecomp.stability(X, "fsa", y=labels, family="binomial", fdr=FDR).decomp.selected(),
            sep="\n",
        )


def main() -> None:
    print("| design | power | false share | ipss: power | false share |\n|" + " --- |" * 5)
    for name, design in PLANTED.items():
        runs, peer_runs = (
            (200, 10) if name.startswith("correlation") else (50, 50 if "prostate" in name else 10)
        )
        means = [
            np.mean([outcome(select, design, run) for run in range(count)], axis=0)
            for select, count in ((ours, runs), (ipss, peer_runs))
        ]
        print(f"| {name} |", " | ".join(f"{share:.3f}" for share in np.ravel(means)), "|", flush=True)
    print("\n| no signal | runs that give no feature and no set |\n| --- | --- |")
    for name, design in NO_SIGNAL.items():
        empty = sum(not any(set_counts(design, run)) for run in range(20))
        print(f"| {name} | {empty} of 20 |", flush=True)
    credible_sets()


if __name__ == "__main__":
    main()
