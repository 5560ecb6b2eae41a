"""The simulations of Barbu, She, Ding and Gramajo (2017), and paths on wide designs.

python -m benchmarks.fsa_simulations [recovery] [paths] [--runs N] [--first-seed N] [--columns NAME ...] [--rows N ...]
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import xdecomp
from xdecomp.datasets import make_correlated

from .fsa_peers import fit_abess, l0learn_fits, support

# The title, the task, n, k, the loss, and the percentage that the paper reports.
ROWS = [
    ("regression", "regression", 300, 30, None, 67),
    ("regression", "regression", 1000, 30, None, 100),
    ("separable, logistic", "classification", 300, 10, "logistic", 29),
    ("separable, logistic", "classification", 1000, 10, "logistic", 100),
    ("separable, logistic", "classification", 1000, 30, "logistic", 24),
    ("noisy, logistic", "noisy", 1000, 10, "logistic", 45),
    ("noisy, Lorenz", "noisy", 1000, 10, "lorenz", 86),
]
WIDE = [("regression", 200, 10_000), ("regression", 150, 5000), ("classification", 300, 5000)]


def _family(loss: str | None) -> str:
    return "binomial" if loss else "gaussian"


def ours(X: Any, y: Any, k: int, loss: str | None, exchange: bool = True) -> Any:
    # The default ridge comes after the selection, so s=0 selects the same and saves its folds.
    return xdecomp.fsa(X, y, _family(loss), k=k, loss=loss, s=0, exchange=exchange).coef


def l0learn(X: Any, y: Any, k: int, loss: str | None) -> Any:
    """The model on its path whose size is nearest to k. A slight ridge keeps a fit to separable classes finite."""
    coefs = [coef for coef, *_ in l0learn_fits(_family(loss), X, y, k + 2, (1e-4, 1e-5, 1) if loss else None)]
    return min(coefs[::-1], key=lambda coef: abs(np.count_nonzero(coef) - k))


COLUMNS: dict[str, Callable[[Any, Any, int, str | None], Any]] = {
    "xdecomp": ours,
    "no-exchange": partial(ours, exchange=False),
    "abess": lambda X, y, k, loss: fit_abess(_family(loss), X, y, [k]).coef_,
    "L0Learn": l0learn,
}


def recovery(seeds: range, columns: list[str], rows: list[int]) -> None:
    """The percentage of runs that find exactly the true set."""
    print("| task | n | k | paper |", " | ".join(columns), "|")
    for title, task, n, k, loss, paper in (ROWS[row] for row in rows):
        exact = []
        for seed in seeds:
            data = make_correlated(n, 1000, k=k, task=task, random_state=seed)
            fits = (COLUMNS[name](data.X.values, data.y.values, k, loss) for name in columns)
            exact.append([support(coef) == support(data.true_coef) for coef in fits])
        shares = " | ".join(f"{100 * share:.0f}" for share in np.mean(exact, axis=0))
        print(f"| {title} | {n} | {k} | {paper} | {shares} |", flush=True)


def paths(seeds: range) -> None:
    """How many of ten true features each size of the default path has, and a single fit of that size."""
    print("| task | n | p | k | path | single fit | standard error of the difference |")
    for task, n, p in WIDE:
        family, found = "gaussian" if task == "regression" else "binomial", []
        for seed in seeds:
            data = make_correlated(n, p, k=10, task=task, random_state=seed)
            fit, true = (
                partial(xdecomp.fsa, data.X.values, data.y.values, family, s=0),
                support(data.true_coef),
            )
            path = fit().coef
            sizes = path.k.values.tolist()
            found.append([[len(true & support(c)) for c in (path.sel(k=k), fit(k=k).coef)] for k in sizes])
        for k, (on_path, single) in zip(sizes, np.transpose(found, (1, 2, 0)), strict=True):
            error = np.std(on_path - single, ddof=1) / np.sqrt(len(seeds))
            print(
                f"| {task} | {n} | {p} | {k} | {on_path.mean():.2f} | {single.mean():.2f} | {error:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["recovery", "paths"])
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=list(COLUMNS))
    parser.add_argument("--rows", nargs="+", type=int, default=range(len(ROWS)), help="of recovery, from 0")
    args = parser.parse_args()
    tables = {"recovery": partial(recovery, columns=args.columns, rows=args.rows), "paths": paths}
    for name in args.tables:
        tables[name](range(args.first_seed, args.first_seed + args.runs))
