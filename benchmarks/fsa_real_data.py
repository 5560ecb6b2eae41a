"""Held-out quality on real data, beside abess: python -m benchmarks.fsa_real_data [name ...]."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import xlogy

import xdecomp
from xdecomp.algorithms.fsa.measures import concordance

from .fsa_peers import dexter, fit_abess
from .harness import read_table

Line = tuple[str, str, float, float]


def _error(predicted: Any, truth: Any) -> float:
    return 100 * float(np.mean(np.asarray(predicted) != truth))


def _splits(rows: int, repeats: int, share: float = 0.7) -> Iterator[list[np.ndarray]]:
    for seed in range(repeats):
        yield np.split(np.random.default_rng(seed).permutation(rows), [round(share * rows)])


def dexter_fixed() -> Iterator[Line]:
    (X, y), (new, truth) = dexter("train"), dexter("valid")
    X, y = sp.vstack([X, new]).tocsr(), np.append(y, truth)

    def errors(train: Any, test: Any) -> tuple[float, float]:
        ours = xdecomp.fsa(X[train], y[train], "binomial", k=20).decomp.predict(X[test], type="class")
        theirs = fit_abess("binomial", X[train], y[train], [20]).predict(X[test].toarray())
        return _error(ours, y[test]), _error(theirs, y[test])

    yield "Dexter, k=20", "validation error, %", *errors(np.arange(300), np.arange(300, 600))
    yield (
        "Dexter, k=20, 30 other splits",
        "error, %",
        *np.mean([errors(*split) for split in _splits(600, 30, 0.5)], 0),
    )


def dexter_tuned() -> Iterator[Line]:
    (X, y), (new, truth) = dexter("train"), dexter("valid")
    sizes, ridges = [280, 200, 140, 100, 70, 50, 35, 20], [0.001, 0.01, 0.1, 1]
    peer = fit_abess("binomial", X, y, sizes, folds=np.arange(300) % 10, alpha=ridges)
    theirs = _error(peer.predict(new.toarray()), truth)
    for measure, sign in (("class", 1), ("auc", -1)):
        fits = [
            xdecomp.cv_fsa(X, y, "binomial", k=sizes, s=ridges, loss=loss, measure=measure)
            for loss in ("logistic", "lorenz", "svm", "hinge")
        ]
        best = fits[np.argmin([(sign * fit.cv_mean).min() for fit in fits])]
        title = (
            f"Dexter, chosen by {measure}: k={int(best.k_min)}, s={float(best.s_min):g}, {best.loss.item()}"
        )
        yield title, "validation error, %", _error(best.decomp.predict(new, type="class"), truth), theirs


def _held_out(
    name: str, family: str, X: Any, y: Any, sizes: list[int], repeats: int, event: Any = None
) -> Iterator[Line]:
    def score(link: np.ndarray, rows: np.ndarray) -> float:
        if family == "cox":
            return concordance(y[rows], event[rows] > 0, link, np.ones(len(rows)))
        if family == "poisson":
            return 2 * np.mean(xlogy(y[rows], y[rows]) - y[rows] * (link + 1) + np.exp(link))
        return (
            _error(link.argmax(axis=1), y[rows])
            if family == "multinomial"
            else np.mean((link - y[rows]) ** 2)
        )

    measure = {
        "cox": "C",
        "poisson": "mean deviance",
        "multinomial": "error, %",
        "mgaussian": "mean squared error",
    }
    for k in sizes:
        scores = []
        for train, test in _splits(len(X), repeats):
            status = None if event is None else event[train]
            ours = xdecomp.fsa(X[train], y[train], family, k=k, event=status).decomp.predict(X[test]).values
            peer = fit_abess(family, X[train], y[train], [k], status)
            scores.append([score(ours, test), score(X[test] @ peer.coef_ + peer.intercept_, test)])
        yield f"{name}, {family}, k={k}, {repeats} splits", measure[family], *np.mean(scores, axis=0)


def sorlie() -> Iterator[Line]:
    values = read_table("sorlie").to_numpy(float)
    return _held_out("sorlie", "cox", values[:, 2:], values[:, 0], [2, 5, 10], 50, values[:, 1])


def physician() -> Iterator[Line]:
    values = read_table("physician").to_numpy(float)
    return _held_out("physician", "poisson", values[:, 1:], values[:, 0], [5, 10], 20)


def zipcode() -> Iterator[Line]:
    values = read_table("zipcode").to_numpy(float)
    return _held_out("zipcode", "multinomial", values[:, 1:], values[:, 0].astype(int), [20, 50], 3)


def yeast() -> Iterator[Line]:
    X, y = (
        read_table(f"yeast_{name}").drop(columns="gene").to_numpy() for name in ("tf_binding", "expression")
    )
    return _held_out("yeast", "mgaussian", X, y, [5, 20], 20)


STUDIES = {study.__name__: study for study in (dexter_fixed, dexter_tuned, sorlie, physician, zipcode, yeast)}

if __name__ == "__main__":
    xdecomp.set_options(progress=False)
    print("| data | measure | xdecomp | abess |\n|" + " --- |" * 4)
    for name in sys.argv[1:] or STUDIES:
        for title, measure, ours, theirs in STUDIES[name]():
            print(f"| {title} | {measure} | {ours:.4g} | {theirs:.4g} |", flush=True)
