"""The supervised SVD on simulated truth and real fields: ``python -m benchmarks.supsvd_quality [signal] ...``."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import xarray as xr

import xdecomp
from xdecomp.datasets import make_supervised

from .harness import DATA, read_table

RUNS = 100
CASES = ("supervised", "pca", "reduced_rank")
Draw = Callable[[str, int], tuple[np.ndarray, np.ndarray, np.ndarray]]


def simulator(case: str, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """X, Y and the signal from `make_supervised`, whose loadings have unit length: a faint signal."""
    data = make_supervised(case=case, random_state=seed)
    return data.X.values, data.covariates.values, data.true_scores.values @ data.true_loadings.values


def manual(case: str, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same at the settings of the example in SuperPCA's manual, whose loadings are standard normal."""
    rng, root = np.random.default_rng(seed), 1.5**0.5
    Y, coef = rng.standard_normal((100, 4)), np.array([[-1, 1], [1, 1], [-root, -1], [-1, root]])
    scores = Y @ coef * (case != "pca") + rng.standard_normal((100, 2)) * [3, 2] * (case != "reduced_rank")
    signal = scores @ rng.standard_normal((2, 68))
    return signal + rng.normal(0, 3, signal.shape), Y, signal


def truncated(values: np.ndarray) -> np.ndarray:
    right = np.linalg.svd(values, full_matrices=False)[2][:2]
    return values @ right.T @ right


def study(draw: Draw, case: str) -> str:
    every, converged, ranks = [], 0, []
    for seed in range(RUNS):
        X, Y, signal = (values - values.mean(axis=0) for values in draw(case, seed))
        fit = xdecomp.supsvd(X, Y, 2)
        estimates = (
            fit.scores.values @ fit.loadings.values,
            truncated(X),
            truncated(Y @ np.linalg.lstsq(Y, X)[0]),
        )
        every.append([((estimate - signal) ** 2).mean() for estimate in estimates])
        converged += bool(fit.converged)
        ranks.append(int(xdecomp.supsvd(X, Y, "bic", ridge=0, cv=0).k))
    means = " | ".join(f"{error:.4f}" for error in np.mean(every, axis=0))
    best = np.count_nonzero(np.argmin(every, axis=1) == 0)
    return f"| {draw.__name__} | {case} | {means} | {best} | {converged} | {ranks.count(2)} |"


def errors() -> None:
    print("| setting | case | SupSVD | PCA | regression | SupSVD best | converged | BIC finds 2 |")
    for setting in (manual, simulator):
        for name in CASES:
            print(study(setting, name), flush=True)


def planted(
    n: int,
    p: int,
    q: int,
    share: float,
    variance: float,
    seed: int,
    count: int | None = None,
    factors: int = 0,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """X, Y, two loadings, and the mean of X given Y. The scores have `variance` and half of it, over unit noise.

    Y explains `share` of each. With `count`, the loadings have so many non-zeros. With `factors`, the covariates
    are noisy readings of so many causes of the scores.
    """
    rng = np.random.default_rng(seed)
    Y = causes = rng.standard_normal((n, factors or q))
    if factors:
        Y = causes @ rng.standard_normal((factors, q)) + 2 * rng.standard_normal((n, q))
    size = count or p // 2
    loadings, coef = np.zeros((2, p)), np.linalg.qr(rng.standard_normal((causes.shape[1], 2)))[0]
    np.put_along_axis(
        loadings, rng.choice(p, (2, size), replace=False), rng.choice([-1, 1], (2, size)), axis=1
    )
    loadings /= np.sqrt(size)
    scaled = loadings * np.sqrt([[variance], [variance / 2]])
    mean = np.sqrt(share) * causes @ coef @ scaled
    return (
        mean + np.sqrt(1 - share) * rng.standard_normal((n, 2)) @ scaled + rng.standard_normal((n, p)),
        Y,
        loadings,
        mean,
    )


def recovered(weights: np.ndarray, truth: np.ndarray) -> float:
    """The share of each true support that one component holds."""
    return float((((weights != 0) * 1 @ (truth != 0).T).max(axis=0) / np.count_nonzero(truth, axis=1)).mean())


def ratios(runs: int = 20) -> None:
    print("| n | p | q | score variance | true share | held out | least squares in the fitted rows |")
    for n, p, q, variance, share in (
        (50, 450, 10, 100, 0), (60, 200, 40, 100, 0), (50, 450, 10, 0, 0), (200, 100, 4, 20, 0.5),
        (50, 450, 2, 100, 0.5), (200, 100, 4, 20, 1), (200, 100, 4, 3, 0.5),
    ):  # fmt: skip
        draws = [planted(n, p, q, share, variance, seed)[:2] for seed in range(runs)]
        means = (
            np.mean([xdecomp.supsvd(*draw, 2, **own).supervised_ratio for draw in draws])
            for own in ({}, {"cv": 0, "ridge": 0})
        )
        print(f"| {n} | {p} | {q} | {variance} | {share} |", " | ".join(f"{mean:.2f}" for mean in means), "|")


def sparse(runs: int = 20) -> None:
    print("| n | p | score variance | share | sparse SupSVD | GPower | dense SupSVD, thresholded |")
    for n, p, variance, share in (
        (100, 1000, 6, 0.9), (100, 1000, 6, 0.5), (100, 1000, 6, 0), (60, 3000, 12, 0.9), (300, 500, 2, 0.9),
        (100, 1000, 20, 0.5),
    ):  # fmt: skip
        found = []
        for seed in range(runs):
            X, Y, truth, _ = planted(n, p, 3, share, variance, seed, count=10)
            dense = np.abs(xdecomp.supsvd(X, Y, 2, cv=0).loadings.values)
            every = (
                xdecomp.supsvd(X, Y, 2, n_nonzero=10, cv=0).loadings.values,
                xdecomp.gpower(X, 2, n_nonzero=10).weights.values,
                dense >= np.sort(dense)[:, [-10]],
            )
            found.append([recovered(weights, truth) for weights in every])
        print(
            f"| {n} | {p} | {variance} | {share} |",
            " | ".join(f"{s:.2f}" for s in np.mean(found, axis=0)),
            "|",
        )


def ridge(runs: int = 10) -> None:
    """The share of the variance of E[X | Y] that `predict` gets right in new rows."""
    from sklearn.linear_model import RidgeCV

    print("| n | q | covariates | SupSVD | RidgeCV | least squares |")
    for n, q, factors in ((60, 40, 3), (60, 200, 3), (60, 2000, 3), (60, 50, 0), (60, 200, 0)):
        skills = []
        for seed in range(runs):
            X, Y, _, mean = planted(n + 200, 100, q, 0.8, 30, seed, factors=factors)
            X, Y, mean = X - X[:n].mean(axis=0), Y - Y[:n].mean(axis=0), mean[n:] - X[:n].mean(axis=0)
            predictions = (
                xdecomp.supsvd(X[:n], Y[:n], 2).decomp.predict(Y[n:]).values,
                RidgeCV(np.logspace(-1, 6, 30)).fit(Y[:n], X[:n]).predict(Y[n:]),
                Y[n:] @ np.linalg.lstsq(Y[:n], X[:n])[0],
            )
            skills.append([1 - ((own - mean) ** 2).sum() / (mean**2).sum() for own in predictions])
        kind = "correlated" if factors else "independent"
        print(f"| {n} | {q} | {kind} |", " | ".join(f"{s:.2f}" for s in np.mean(skills, axis=0)), "|")


def _cells(name: str) -> np.ndarray:
    field = max(xr.load_dataset(DATA / f"{name}.nc").data_vars.values(), key=np.size)
    values = field.values.reshape(len(field), -1).astype(float)
    return values[:, ~np.isnan(values).any(axis=0)]


def _anomalies(values: np.ndarray, n: int) -> np.ndarray:
    """Less each month's mean in the first n rows."""
    means = np.array([np.nanmean(values[month:n:12], axis=0) for month in range(12)])
    return np.nan_to_num(values - means[np.arange(len(values)) % 12])


def colorado(name: str, path: Path = DATA / "colorado_monthly.nc") -> np.ndarray:
    """The last 35 years' anomalies, from the first 21, at the stations that have 360 of those months."""
    record = xr.load_dataset(path)[name][-420:]
    return _anomalies(record.dropna("station", thresh=360).values.astype(float), 252)


def real() -> None:
    """R² in the rows after the fitted ones, beside ridge regression of every feature."""
    from sklearn.linear_model import RidgeCV

    rain, heat, ocean = colorado("ppt"), colorado("tmax"), _anomalies(_cells("ostia_monthly"), 40)
    winters, air = _cells("sst_ndjfm_anom"), _cells("A1B_north_america")
    genes, factors = (
        read_table(f"yeast_{name}").set_index("gene").sample(frac=1, random_state=0).to_numpy()
        for name in ("expression", "tf_binding")
    )
    tables = {
        "big5": read_table("big5").select_dtypes("number").to_numpy(float),
        "citeseq": np.log1p(np.load(DATA / "citeseq.npz")["X"].astype(float)),
        "prostate": read_table("prostate").drop(columns="label").to_numpy(),
    }
    items, cells, tumours = (np.random.default_rng(0).permutation(own)[:1200] for own in tables.values())
    print("| X from Y | fitted rows | k | q | SupSVD | with ridge=0 | RidgeCV |")
    # The first five are records in time.
    for place, (title, X, Y, n, k, counts) in enumerate(
        (
            ("Colorado's rain from its heat", rain, heat, 252, 5, (3, 25, 26, 126, 127)),
            ("Colorado's heat from the month before", heat[1:], heat[:-1], 252, 5, (3, 126)),
            ("OSTIA's anomalies from the month before", ocean[1:], ocean[:-1], 40, 3, (10, 2000)),
            ("Pacific winters from the winter before", winters[1:], winters[:-1], 35, 3, (17, 200)),
            ("A1B's south from its north", air[:, :600], air[:, 1200:], 180, 5, (3, 90, 600)),
            ("yeast expression from binding", genes, factors, 380, 4, (10, 106)),
            ("half of the Big Five items from the rest", items[:, :120], items[:, 120:], 200, 8, (20, 100)),
            ("half of the CITE-seq genes from the rest", cells[:, :250], cells[:, 250:], 200, 8, (20, 100)),
            ("500 prostate genes from others", tumours[:, :500], tumours[:, 500:], 70, 6, (35, 2000)),
        )
    ):
        for q in counts:
            own = Y[:, np.linspace(0, Y.shape[1] - 1, q).astype(int)]
            own = (own - own[:n].mean(axis=0)) / own[:n].std(axis=0)
            fits = (
                xdecomp.supsvd(X[:n], own[:n], k, ridge=ridge, time=place < 5)
                for ridge in (None, 0)[: 1 + (q < n)]
            )
            predictions = [fit.decomp.predict(own[n:]).values for fit in fits] + [np.nan] * (q >= n)
            predictions.append(RidgeCV(np.logspace(-2, 6, 25)).fit(own[:n], X[:n]).predict(own[n:]))
            null = ((X[n:] - X[:n].mean(axis=0)) ** 2).sum()
            skills = (f"{1 - ((X[n:] - one) ** 2).sum() / null:.2f}" for one in predictions)
            print(f"| {title} | {n} | {k} | {q} |", " | ".join(skills), "|", flush=True)


def ranks() -> None:
    """With a covariate that is noise."""
    rng = np.random.default_rng(0)
    sets = {name: _cells(name) for name in ("sst_ndjfm_anom", "ostia_monthly", "A1B_north_america")}
    sets |= {
        "Colorado's tmax": colorado("tmax"),
        "big5": read_table("big5").select_dtypes("number").to_numpy(),
    }
    print("| data | shape | k | explained |")
    for name, X in sets.items():
        fit = xdecomp.supsvd(X, rng.standard_normal(len(X)), "bic", time=False)
        print(f"| {name} | {X.shape} | {int(fit.k)} | {float(fit.explained_variance_ratio.sum()):.2f} |")


STUDIES: dict[str, Callable[[], None]] = {
    "signal": errors,
    "ratios": ratios,
    "sparse": sparse,
    "ridge": ridge,
    "real": real,
    "ranks": ranks,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or STUDIES:
        STUDIES[name]()
