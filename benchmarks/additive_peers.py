"""The tables on which additive models are judged, and the errors of interpret's EBM on them.

python -m benchmarks.additive_peers [name ...]

EBM is slow, so its errors are kept in additive_peers.json, which this command writes.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from xdecomp.datasets import load_diabetes

from .harness import read_table

STORED = Path(__file__).with_suffix(".json")
# 14 bags is EBM's default.
BAGS, PAIRS, SEEDS = (1, 14), (0, 5), range(100, 105)


@dataclass(frozen=True)
class Study:
    family: str
    X: pd.DataFrame
    y: np.ndarray
    k: int

    def splits(self) -> Iterator[tuple[Study, Study]]:
        """70% of the rows, and the rest."""
        for seed in SEEDS:
            order = np.random.default_rng(seed).permutation(len(self.y))
            train, test = np.split(order, [round(0.7 * len(order))])
            yield self._rows(train), self._rows(test)

    def _rows(self, rows: np.ndarray) -> Study:
        return Study(self.family, self.X.iloc[rows].reset_index(drop=True), self.y[rows], self.k)

    def error(self, mean: np.ndarray) -> float:
        """The root mean squared error, or the deviance per row, from the textbook's formulas."""
        y = self.y
        if self.family == "binomial":
            return -2 * np.mean(xlogy(y, mean) + xlogy(1 - y, 1 - mean))
        if self.family == "poisson":
            return 2 * np.mean(xlogy(y, y / mean) - y + mean)
        return np.sqrt(np.mean((mean - y) ** 2))


def _concrete() -> Study:
    table = read_table("concrete")
    return Study("gaussian", table, table.pop("compressive_strength").to_numpy(), 6)


def _ames() -> Study:
    table = read_table("ames").drop(columns=["Order", "PID"])
    return Study("gaussian", table, np.log(table.pop("price").to_numpy()), 10)


def _physician() -> Study:
    table = read_table("physician")
    return Study("poisson", table, table.pop("ofp").to_numpy(), 8)


def _pbc() -> Study:
    """Death within four years, of those who were followed that long. EBM has no model of survival."""
    table = read_table("pbc").query("time >= 1461 or status == 2")
    return Study(
        "binomial", table.drop(columns=["id", "time", "status"]), (table.time < 1461).to_numpy(int), 6
    )


def _diabetes() -> Study:
    table = load_diabetes().to_dataframe()
    return Study("gaussian", table, table.pop("progression").to_numpy(), 6)


STUDIES: dict[str, Callable[[], Study]] = {
    "concrete": _concrete,
    "ames": _ames,
    "physician": _physician,
    "pbc": _pbc,
    "diabetes": _diabetes,
}


def fit_ebm(study: Study, columns: Any, pairs: int, bags: int = 1) -> Any:
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    options = {"interactions": pairs, "outer_bags": bags, "n_jobs": 1}
    if study.family == "binomial":
        return ExplainableBoostingClassifier(**options).fit(study.X[columns], study.y)
    objective = "poisson_deviance" if study.family == "poisson" else "rmse"
    return ExplainableBoostingRegressor(objective=objective, **options).fit(study.X[columns], study.y)


def best_of_ebm(study: Study) -> list[Any]:
    """The k most important features of a fit on all of them."""
    importance = fit_ebm(study, study.X.columns, 0).term_importances()
    return study.X.columns[np.argsort(-importance)[: study.k]].tolist()


def mean_of(model: Any, X: pd.DataFrame) -> np.ndarray:
    return model.predict_proba(X)[:, 1] if hasattr(model, "predict_proba") else model.predict(X)


def ebm_errors(study: Study) -> dict[str, list[float]]:
    """For each number of bags and of pairs, the error on each split."""
    errors: dict[str, list[float]] = {}
    for train, test in study.splits():
        columns = best_of_ebm(train)
        for bags, pairs in product(BAGS, PAIRS):
            error = test.error(mean_of(fit_ebm(train, columns, pairs, bags), test.X[columns]))
            errors.setdefault(f"{bags} bags, {pairs} pairs", []).append(round(float(error), 5))
    return errors


if __name__ == "__main__":
    stored = json.loads(STORED.read_text()) if STORED.exists() else {}
    for name in sys.argv[1:] or STUDIES:
        stored[name] = ebm_errors(STUDIES[name]())
        print(name, stored[name], flush=True)
        STORED.write_text(json.dumps(stored) + "\n")
