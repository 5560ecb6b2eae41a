"""Time each feature through each interface, on the shapes of ordinary studies.

    python -m benchmarks.interfaces [--shapes SHAPE ...] [--only PATTERN] [--function-only]

Each cell is in seconds. An explorer's time runs from its creation to its result, with the plots built.
"""

from __future__ import annotations

import argparse
import fnmatch
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

import xdecomp
from xdecomp import sklearn as estimators

from .harness import timed

SHAPES = {"survey": (1500, 60), "genes": (160, 12_000), "cohort": (40_000, 300)}


class Feature(NamedTuple):
    """A call, the estimator that makes the same fit, if any, and verbs that take the data or nothing."""

    title: str
    method: str
    arguments: dict[str, Any]
    estimator: Any = None
    verbs: tuple[str, ...] = ()


def study(rows: int, columns: int) -> tuple[xr.DataArray, np.ndarray]:
    """Eight factors over unit noise, and a signal in six columns: one is curved, and two interact."""
    rng = np.random.default_rng(5)
    loadings = rng.normal(size=(8, columns)) * (rng.random((8, columns)) < 0.2)
    X = rng.normal(size=(rows, 8)) @ loadings + rng.normal(size=(rows, columns))
    Z = X[:, :6] / X[:, :6].std(axis=0)
    signal = Z[:, :5] @ [1.0, -1, 0.8, -0.8, 0.6] + np.abs(Z[:, 5]) + Z[:, 0] * Z[:, 1] / 2
    names = {"item": [f"item {j}" for j in range(columns)]}
    return xr.DataArray(X, names, ("sample", "item")), signal - signal.mean()


def features(data: xr.DataArray, signal: np.ndarray) -> Iterator[Feature]:
    rng, (n, p) = np.random.default_rng(6), data.shape
    y, label = signal + rng.normal(size=n), signal + rng.logistic(size=n) > 0
    counts, grade = rng.negative_binomial(3, 3 / (3 + np.exp(signal / 2))), np.digitize(y, [-1.5, 0, 1.5])
    time, event = rng.exponential(np.exp(-signal / 2)), rng.random(n) < 0.7
    batch, outcome = (np.arange(n) % 6).astype(str), np.column_stack([time, event])
    regressor, classifier = estimators.FSARegressor, estimators.FSAClassifier

    def fitting(estimator: Any, target: Any = None) -> Callable[[Any], Any]:
        return partial(estimator.fit, y=target)

    yield Feature("cur", "cur", {"n_columns": 12}, fitting(estimators.CURSelector(12)), ("predict", "score"))
    yield Feature("cur, adjust", "cur", {"n_columns": 12, "adjust": batch})
    yield Feature("cur, target", "cur", {"n_columns": 12, "target": np.arange(p) < 20})
    yield Feature("cur, together", "cur", {"n_columns": 5, "together": np.arange(p) // 3})
    yield Feature("dcur", "dcur", {})
    yield Feature("var_exp", "var_exp", {})
    yield Feature("gpower", "gpower", {"k": 4}, fitting(estimators.GPowerPCA(4)), ("score",))
    yield Feature("gpower, adjust", "gpower", {"k": 4, "n_nonzero": 10, "adjust": batch})
    yield Feature("supsvd", "supsvd", {"y": y, "k": 3}, fitting(estimators.SupSVD(3), y), ("score",))
    for family, target, estimator in (
        ("gaussian", {"y": y}, lambda k: fitting(regressor(k), y)),
        ("binomial", {"y": label}, lambda k: fitting(classifier(k), label)),
        ("multinomial", {"y": grade}, lambda k: fitting(classifier(k), grade)),
        ("ordinal", {"y": grade}, lambda k: fitting(classifier(k, family="ordinal"), grade)),
        ("poisson", {"y": counts}, lambda k: fitting(regressor(k, family="poisson"), counts)),
        ("negbin", {"y": counts}, lambda k: fitting(regressor(k, family="negbin"), counts)),
        ("cox", {"y": time, "event": event}, lambda k: fitting(estimators.FSASurvival(k), outcome)),
    ):
        given = target | {"family": family}
        yield Feature(f"fsa, {family}", "fsa", given | {"k": 6}, estimator(6), ("predict", "score"))
        yield Feature(f"cv_fsa, {family}", "cv_fsa", given, estimator(None))
        yield Feature(
            f"fsa, {family}, holdout", "fsa", given | {"k": 6, "holdout": 0.4}, None, ("estimates",)
        )
        curves = given | {"k": 6, "additive": True, "interactions": 2}
        yield Feature(f"fsa, {family}, additive", "fsa", curves, None, ("effects", "predict"))
        yield Feature(f"stability, {family}, fdr", "stability", {"method": "fsa", "fdr": 0.1} | given)
    yield Feature(
        "cv_fsa, additive", "cv_fsa", {"y": y, "additive": True}, fitting(regressor(additive=True), y)
    )
    yield Feature("stability, additive", "stability", {"method": "fsa", "y": y, "fdr": 0.1, "additive": True})
    yield Feature("stability, cur", "stability", {"method": "cur", "n_columns": 12})
    yield Feature("stability, gpower", "stability", {"method": "gpower", "k": 4, "n_nonzero": 10})


def explored(data: xr.DataArray, method: str, arguments: dict[str, Any]) -> Any:
    explorer = data.decomp.explore(method, **arguments)
    try:
        assert explorer.result is not None, explorer.status.value
    finally:
        explorer.close()


def cells(data: xr.DataArray, feature: Feature, function_only: bool) -> list[str]:
    def seconds(call: Callable[[], Any] | None) -> str:
        return "" if call is None or function_only else f"{timed(call, 0.2, 2)[0]:.2f}"

    method, arguments = feature.method, feature.arguments
    alone, fit = timed(partial(getattr(xdecomp, method), data.values, **arguments), 0.2, 2)
    is_explored = method in ("cur", "dcur", "gpower", "supsvd", "fsa")
    target = {name: arguments[name] for name in ("y", "event") if name in arguments}
    given = {"predict": ([data.values], {}), "score": ([data.values], target if method == "fsa" else {})}
    verbs = [
        f"`{verb}` {timed(partial(getattr(fit.decomp, verb), *first, **rest), 0.1, 2)[0]:.2f}"
        for verb in feature.verbs
        for first, rest in [given.get(verb, ([], {}))]
    ]
    return [
        f"{alone:.2f}",
        seconds(partial(getattr(data.decomp, method), **arguments)),
        seconds(feature.estimator and partial(feature.estimator, data.to_pandas())),
        seconds(partial(explored, data, method, arguments) if is_explored else None),
        ", ".join(verbs),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--only", default="*", help="a pattern for the features, such as 'cv_fsa*'")
    parser.add_argument("--function-only", action="store_true")
    options = parser.parse_args()
    xdecomp.set_options(progress=False)
    warnings.simplefilter("ignore", UserWarning)
    print(f"| shape | feature | function | accessor | estimator | explorer | verbs |\n|{' --- |' * 7}")
    for shape in options.shapes:
        data, signal = study(*SHAPES[shape])
        for feature in features(data, signal):
            if fnmatch.fnmatch(feature.title, options.only):
                row = cells(data, feature, options.function_only)
                print(f"| {shape} | {feature.title} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
