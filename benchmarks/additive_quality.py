"""The tables of docs/quality/additive.md.

python -m benchmarks.additive_quality [tables] [wide] [planted] [fdr]
"""

from __future__ import annotations

import json
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import xdecomp

from .additive_peers import BAGS, PAIRS, STORED, STUDIES, Study, mean_of
from .harness import DATA, read_table

Line = list[Any]


def fit(study: Study, **options: Any) -> Any:
    return xdecomp.fsa(study.X, study.y, study.family, **{"k": study.k, "missing": "indicator"} | options)


def error(model: Any, test: Study) -> float:
    return test.error(model.decomp.predict(test.X, type="response").values)


def boosted(model: Any, train: Study, test: Study) -> float:
    """scikit-learn's gradient boosting, with its defaults, on the features of this model."""
    columns = [name for name in model.decomp.effects() if not isinstance(name, tuple)]
    both = pd.concat([train.X[columns], test.X[columns]])
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    loss = "poisson" if train.family == "poisson" else "squared_error"
    peer = (
        HistGradientBoostingClassifier()
        if train.family == "binomial"
        else HistGradientBoostingRegressor(loss)
    )
    return test.error(mean_of(peer.fit(both[: len(train.y)], train.y), both[len(train.y) :]))


def tables() -> Iterator[Line]:
    peers = ["EBM, one bag", "EBM, 14 bags"]
    yield ["data", "k", "null model", "linear", "additive", *peers, "with five pairs", *peers, "boosting"]
    stored = json.loads(STORED.read_text())
    for name, load in STUDIES.items():
        study, errors = load(), []
        for train, test in study.splits():
            models = [
                fit(train, k=0),
                fit(train),
                *(fit(train, additive=True, interactions=n) for n in PAIRS),
            ]
            errors.append([*(error(model, test) for model in models), boosted(models[-1], train, test)])
        null, linear, additive, paired, boosting = np.mean(errors, axis=0)
        ebm = [[np.mean(stored[name][f"{bags} bags, {pairs} pairs"]) for bags in BAGS] for pairs in PAIRS]
        yield [name, study.k, null, linear, additive, *ebm[0], paired, *ebm[1], boosting]
        theirs = np.array([stored[name][f"{bags} bags, {pairs} pairs"] for pairs in PAIRS for bags in BAGS]).T
        worst = (np.array(errors)[:, [2, 2, 3, 3]] / theirs).max(axis=0)
        yield ["its worst split, over EBM's", *[""] * 4, *worst[:2], "", *worst[2:], ""]


def wide() -> Iterator[Line]:
    yield ["data", "k", "null model", "linear", "additive", "with five pairs"]
    rng, prostate, allaml = np.random.default_rng(0), read_table("prostate"), np.load(DATA / "allaml.npz")
    noise = rng.normal(size=(215, 2000))
    studies = {
        "prostate": ("binomial", prostate.drop(columns="label").to_numpy(), prostate["label"].to_numpy()),
        "allaml": ("binomial", allaml["X"], np.unique(allaml["y"].ravel(), return_inverse=True)[1]),
        "ten straight effects in 2,000": (
            "gaussian",
            noise,
            noise[:, :10].sum(axis=1) + rng.normal(size=215),
        ),
        "noise, classes": ("binomial", noise, rng.integers(2, size=215)),
        "noise, numbers": ("gaussian", noise, rng.normal(size=215)),
    }
    choices = {"k": 0}, {}, {"additive": True}, {"additive": True, "interactions": 5}
    for name, (family, X, y) in studies.items():
        splits = Study(family, pd.DataFrame(X), y, 10).splits()
        yield [
            name,
            10,
            *np.mean([[error(fit(train, **own), test) for own in choices] for train, test in splits], 0),
        ]


def curved(
    seed: int, shape: tuple[int, int] = (500, 100), family: str = "gaussian", pair: bool = False
) -> Any:
    """x₀ + x₁² + 2·cos 2x₂ + 2·|x₃|, perhaps plus x₀·x₃, with unit noise or as the log odds."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=shape)
    signal = X[:, 0] + X[:, 1] ** 2 + 2 * np.cos(2 * X[:, 2]) + 2 * np.abs(X[:, 3]) + pair * X[:, 0] * X[:, 3]
    if family == "binomial":
        return X, (rng.random(len(X)) < expit(signal - signal.mean())).astype(int)
    return X, signal + rng.normal(size=len(X))


def is_straight(effect: Any) -> bool:
    slopes = np.diff(effect.values) / np.diff(effect[effect.dims[0]].values)
    return bool(np.allclose(slopes, slopes[0], rtol=1e-6))


def planted(runs: int = 20) -> Iterator[Line]:
    yield [
        "family",
        "x₀·x₃",
        "linear: features found",
        "additive",
        "all four",
        "x₀ is straight",
        "x₀·x₃ is first",
        "other pairs",
    ]
    for family, pair in (("gaussian", False), ("gaussian", True), ("binomial", False), ("binomial", True)):
        rows = []
        for seed in range(1000, 1000 + runs):
            X, y = curved(seed, family=family, pair=pair)
            linear, model = (
                xdecomp.fsa(X, y, family, k=4, **own) for own in ({}, {"additive": True, "interactions": 2})
            )
            effects, found = model.decomp.effects(), int(model.support[:4].sum())
            pairs = [set(name) for name in effects if isinstance(name, tuple)]
            is_first, others = pairs[:1] == [{0, 3}], sum(own != {0, 3} for own in pairs)
            rows.append(
                [
                    int(linear.support[:4].sum()),
                    found,
                    found == 4,
                    0 in effects and is_straight(effects[0]),
                    is_first,
                    others,
                ]
            )
        yield [family, "added" if pair else "absent", *np.mean(rows, axis=0)]


def fdr(runs: int = 20) -> Iterator[Line]:
    yield ["design", "true features found", "false discovery rate"]
    for name, family, pair in (
        ("numbers", "gaussian", False),
        ("with x₀·x₃", "gaussian", True),
        ("classes", "binomial", False),
        ("no signal", "gaussian", False),
    ):
        rows, true = [], 0 if name == "no signal" else 4
        for seed in range(2000, 2000 + runs):
            X, y = curved(seed, family=family, pair=pair)
            y = y if true else np.random.default_rng(seed).permutation(y)
            support = xdecomp.stability(X, "fsa", y=y, family=family, additive=True, fdr=0.1).support.values
            rows.append([support[:true].sum(), support[true:].sum() / max(support.sum(), 1)])
        yield [name, *np.mean(rows, axis=0)]


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*levels that the fit did not see")
    xdecomp.set_options(progress=False)
    for name in sys.argv[1:] or ("tables", "wide", "planted", "fdr"):
        for number, line in enumerate(
            {"tables": tables, "wide": wide, "planted": planted, "fdr": fdr}[name]()
        ):
            print(
                "|",
                " | ".join(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in line),
                "|",
                flush=True,
            )
            print(("|" + " --- |" * len(line) + "\n") * (not number), end="")
        print()
