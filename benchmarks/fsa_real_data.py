"""Held-out deviance of the default `fsa` on real data, beside its peers.

python -m benchmarks.fsa_real_data [--splits N] [--columns NAME ...] [--] [name ...]
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import log_softmax, logsumexp, xlogy
from sklearn.preprocessing import StandardScaler

import xdecomp

from .fsa_peers import dexter, fit_abess, l0learn_fits, lasso_fits, support
from .harness import DATA, read_table

SIZES = (5, 20, 50)
# abess adds its penalty to the summed loss, not the mean.
RIDGES = [0.001, 0.01, 0.1, 1, 10, 100, 1000]


@dataclass(frozen=True)
class Study:
    family: str
    X: Any
    y: Any
    event: Any = None
    repeats: int = 10

    def rows(self, rows: np.ndarray) -> Study:
        return Study(
            self.family, self.X[rows], self.y[rows], None if self.event is None else self.event[rows]
        )

    def deviance(self, link: np.ndarray) -> float:
        """Per row, from the textbook's formulas."""
        y = self.y
        if self.family == "binomial":
            return 2 * np.mean(np.logaddexp(0, link) - y * link)
        if self.family == "multinomial":
            return -2 * np.mean(log_softmax(link, axis=1)[np.arange(len(y)), y])
        if self.family == "poisson":
            return 2 * np.mean(xlogy(y, y) - y * (link + 1) + np.exp(link))
        if self.family == "cox":
            return 2 * np.mean(self.event * (logsumexp(link[None], axis=1, b=y >= y[:, None]) - link))
        return np.mean((link - y) ** 2)


def _table(name: str, family: str, repeats: int) -> Study:
    values = read_table(name).to_numpy(float)
    return Study(family, values[:, 1:], values[:, 0].astype(int), repeats=repeats)


def _dexter() -> Study:
    (X, y), (new, truth) = dexter("train"), dexter("valid")
    return Study("binomial", sp.vstack([X, new]).toarray(), np.append(y, truth))


def _gisette() -> Study:
    X, y = (np.loadtxt(DATA / f"gisette/gisette_valid.{part}.gz") for part in ("data", "labels"))
    return Study("binomial", X, (y > 0).astype(int))


def _sorlie() -> Study:
    values = read_table("sorlie").to_numpy(float)
    return Study("cox", values[:, 2:], values[:, 0], values[:, 1])


def _yeast() -> Study:
    X, y = (read_table(f"yeast_{name}").drop(columns="gene") for name in ("tf_binding", "expression"))
    return Study("mgaussian", X.to_numpy(), y.to_numpy())


def _noise() -> Study:
    rng = np.random.default_rng(0)
    return Study("binomial", rng.standard_normal((215, 2000)), rng.integers(2, size=215))


STUDIES: dict[str, Callable[[], Study]] = {
    "prostate": lambda: _table("prostate", "binomial", 10),
    "Dexter": _dexter,
    "Gisette": _gisette,
    "zipcode": lambda: _table("zipcode", "multinomial", 1),
    "sorlie": _sorlie,
    "yeast": _yeast,
    "physician": lambda: _table("physician", "poisson", 10),
    "noise": _noise,
}


def splits(study: Study) -> Iterator[tuple[Study, Study]]:
    """70% of the rows and the rest, standardised on the first, because the peers' penalties need that."""
    for seed in range(100, 100 + study.repeats):
        train, test = np.split(
            np.random.default_rng(seed).permutation(len(study.X)), [round(0.7 * len(study.X))]
        )
        X = study.X[:, np.ptp(study.X[train], axis=0) > 0]
        scaled = Study(study.family, StandardScaler().fit(X[train]).transform(X), study.y, study.event)
        yield scaled.rows(train), scaled.rows(test)


def ours(train: Study, test: Study, sizes: list[int], **options: Any) -> list[float]:
    fits = (xdecomp.fsa(train.X, train.y, train.family, k=k, event=train.event, **options) for k in sizes)
    return [test.deviance(fit.decomp.predict(test.X).values) for fit in fits]


def lasso(train: Study, test: Study, sizes: list[int]) -> list[float]:
    """At the least penalty that leaves no more features than each size."""
    largest = {"poisson": 3.0, "mgaussian": 1.0}.get(train.family, 0.5)
    # As in glmnet, the penalty of a wide design stops at a hundredth of the largest.
    scores, steps = {}, 44 if len(train.X) < train.X.shape[1] else 70
    for coef, intercept in lasso_fits(
        train.family, train.X, train.y, train.event, largest * 0.9 ** np.arange(steps)
    ):
        if (size := len(support(coef))) > max(sizes):
            break
        scores |= {k: test.deviance(test.X @ coef + intercept) for k in sizes if size <= k}
    return [scores[k] for k in sizes]


def abess(train: Study, test: Study, sizes: list[int]) -> list[float]:
    """With its ridge chosen by five folds, or by a smaller search where that takes many minutes."""
    count, ridges = (2, [0.1, 10]) if train.family == "multinomial" else (5, RIDGES)
    folds = np.arange(len(train.X)) % count
    fits = (fit_abess(train.family, train.X, train.y, [k], train.event, folds, alpha=ridges) for k in sizes)
    return [test.deviance(test.X @ fit.coef_ + fit.intercept_) for fit in fits]


def l0learn(train: Study, test: Study, sizes: list[int]) -> list[float]:
    """The best by five folds of its models with at most each size, along four ridges."""
    if train.family not in ("gaussian", "binomial"):
        return [np.nan] * len(sizes)
    fits = list(l0learn_fits(train.family, train.X, train.y, max(sizes), (0.1, 1e-4, 4), folds=5))
    best = (min((fit for fit in fits if len(support(fit[0])) <= k), key=lambda fit: fit[2]) for k in sizes)
    return [test.deviance(test.X @ coef + intercept) for coef, intercept, _ in best]


def sizes_of(study: Study) -> list[int]:
    return [k for k in SIZES if k <= study.X.shape[1]]


COLUMNS: dict[str, Callable[[Study, Study, list[int]], list[float]]] = {
    "null": lambda train, test, sizes: ours(train, test, [0]) * len(sizes),
    "xdecomp": ours,
    "s=0": partial(ours, s=0),
    "lasso": lasso,
    "abess": abess,
    "L0Learn": l0learn,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(STUDIES))
    parser.add_argument("--splits", type=int, help="10, and 1 for zipcode")
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=list(COLUMNS))
    args = parser.parse_args()
    print("| data | k |", " | ".join(args.columns), "|")
    for name in args.names:
        study = STUDIES[name]()
        study, sizes = replace(study, repeats=args.splits or study.repeats), sizes_of(study)
        scores = [[COLUMNS[column](*pair, sizes) for column in args.columns] for pair in splits(study)]
        for k, means in zip(sizes, np.mean(scores, axis=0).T, strict=True):
            print(f"| {name}, {study.family} | {k} |", " | ".join(f"{v:.4g}" for v in means), "|", flush=True)
