"""The simulations of Barbu, She, Ding and Gramajo (2017): python -m benchmarks.fsa_simulations [runs [first seed]]."""

from __future__ import annotations

import sys

from xdecomp.datasets import make_correlated

from .fsa_peers import fit_abess, support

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


def main(runs: int = 100, first_seed: int = 0) -> None:
    print("| task | n | k | paper | xdecomp | with `exchange=False` | abess |\n|" + " --- |" * 7)
    for title, task, n, k, loss, paper in ROWS:
        family, exact = "binomial" if loss else "gaussian", [0, 0, 0]
        for seed in range(first_seed, first_seed + runs):
            data = make_correlated(n, 1000, k=k, task=task, random_state=seed)
            fits = [
                data.decomp.fsa("y", family, k=k, loss=loss, exchange=swap).coef for swap in (True, False)
            ]
            fits.append(fit_abess(family, data.X.values, data.y.values, [k]).coef_)
            exact = [
                count + (support(coef) == support(data.true_coef))
                for count, coef in zip(exact, fits, strict=True)
            ]
        shares = " | ".join(f"{100 * count / runs:.0f}" for count in exact)
        print(f"| {title} | {n} | {k} | {paper} | {shares} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
