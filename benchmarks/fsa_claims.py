"""What the default `cv_fsa` claims, and what its models score on other rows, beside a peer.

python -m benchmarks.fsa_claims [--splits N] [name ...]
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import ElasticNetCV, MultiTaskElasticNet
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold

import xdecomp

from . import fsa_real_data
from .fsa_real_data import Study, splits
from .harness import DATA, read_table

_FOLDS, _L1_RATIO = 5, 0.5


def _arrays(name: str, family: str, prefix: str = "", repeats: int = 10) -> Study:
    arrays = np.load(DATA / f"{name}.npz")
    return Study(family, *(arrays[prefix + part].astype(float) for part in "Xy"), repeats=repeats)


def _concrete() -> Study:
    values = read_table("concrete").to_numpy(float)
    return Study("gaussian", values[:, :-1], values[:, -1])


def _net(study: Study) -> tuple[Any, np.ndarray]:
    """An elastic net, and the target in the form that it takes."""
    import skglm
    from skglm import datafits, penalties, solvers

    if study.family == "mgaussian":
        return MultiTaskElasticNet(l1_ratio=_L1_RATIO, warm_start=True), study.y
    if study.family == "cox":
        model = skglm.CoxEstimator(l1_ratio=_L1_RATIO, method="breslow", tol=1e-3)
        return model, np.column_stack([study.y, study.event])
    is_binomial = study.family == "binomial"
    model = skglm.GeneralizedLinearEstimator(
        datafits.Logistic() if is_binomial else datafits.Poisson(),
        penalties.L1_plus_L2(1.0, _L1_RATIO),
        solvers.ProxNewton(warm_start=True, tol=1e-3),
    )
    return model, 2.0 * study.y - 1 if is_binomial else study.y.astype(float)


def elastic_net(train: Study, test: Study) -> float:
    """With half of each penalty, at the best of 15 strengths by five folds."""
    if train.family == "gaussian":
        return test.deviance(ElasticNetCV(l1_ratio=_L1_RATIO).fit(train.X, train.y).predict(test.X))
    if train.family == "cox":
        at_risk = train.y >= train.y[:, None]
        residuals = train.event - (train.event / at_risk.sum(axis=1)) @ at_risk
    else:
        residuals = train.y - train.y.mean(axis=0)
    slopes = np.linalg.norm((train.X.T @ residuals).reshape(train.X.shape[1], -1), axis=1) / len(train.X)
    # As in glmnet, the penalty of a wide design stops at a hundredth of the largest. Cox's, at a tenth.
    least = 0.1 if train.family == "cox" else 1e-2 if len(train.X) < train.X.shape[1] else 1e-3
    alphas = slopes.max() / _L1_RATIO * np.geomspace(1, least, 15)

    def links(fitted: Study, X: np.ndarray) -> list[np.ndarray]:
        model, target = _net(fitted)
        design, found = np.asfortranarray(fitted.X), []
        for alpha in alphas:
            getattr(model, "penalty", model).alpha = alpha
            model.fit(design, target)
            found.append(X @ np.squeeze(model.coef_.T) + model.intercept_)
        return found

    kind = {"binomial": train.y, "cox": train.event}.get(train.family)
    folds = (KFold if kind is None else StratifiedKFold)(_FOLDS).split(train.X, kind)
    errors = [[train.rows(b).deviance(link) for link in links(train.rows(a), train.X[b])] for a, b in folds]
    return test.deviance(links(train, test.X)[np.argmin(np.mean(errors, axis=0))])


def pls(train: Study, test: Study) -> float:
    """With up to 20 components, by five folds."""
    search = GridSearchCV(PLSRegression(), {"n_components": range(1, 21)}, scoring="neg_mean_squared_error")
    return test.deviance(search.fit(train.X, train.y).predict(test.X))


STUDIES: dict[str, tuple[Callable[[], Study], Callable[[Study, Study], float]]] = {
    "allaml": (partial(_arrays, "allaml", "binomial", repeats=14), elastic_net),
    "leukemia": (partial(_arrays, "leukemia", "binomial"), elastic_net),
    "corn": (partial(_arrays, "nir", "gaussian", "corn_"), pls),
    "gas": (partial(_arrays, "nir", "gaussian", "gas_"), pls),
    "concrete": (_concrete, elastic_net),
} | {
    name: (fsa_real_data.STUDIES[name], elastic_net) for name in ("prostate", "sorlie", "yeast", "physician")
}


def compare(train: Study, test: Study, peer: Callable[[Study, Study], float]) -> dict[str, float]:
    fit = xdecomp.cv_fsa(train.X, train.y, train.family, event=train.event)
    scores = {k: test.deviance(fit.decomp.predict(test.X, k=k).values) for k in ("min", "1se", 0)}
    scores["peer"] = peer(train, test)
    claim = float(fit.cv_mean.sel(k=fit.k_min))
    if train.family == "cox":
        # The textbook's deviance grows with the number of test rows. `score` adds the constant that undoes that.
        shift = float(fit.decomp.score(test.X, test.y, k=0, event=test.event)["deviance"]) - scores[0]
        scores = {name: value + shift for name, value in scores.items()}
    elif train.family == "mgaussian":
        claim /= train.y.shape[1]
    return {
        "claimed": claim,
        **{str(k): v for k, v in scores.items()},
        "k_min": fit.k_min,
        "k_1se": fit.k_1se,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(STUDIES))
    parser.add_argument("--splits", type=int, help="10, and 14 for allaml")
    args = parser.parse_args()
    print("Means, with their standard errors.")
    print(
        "| data | claimed | at k_min | at k_1se | no feature | peer | k_min | k_1se | k_min less the peer |"
    )
    for name in args.names:
        load, peer = STUDIES[name]
        study = load()
        runs = [compare(*pair, peer) for pair in splits(replace(study, repeats=args.splits or study.repeats))]
        table = np.array([[*run.values(), run["min"] - run["peer"]] for run in runs], float)
        cells = zip(table.mean(axis=0), table.std(axis=0, ddof=1) / np.sqrt(len(runs)), strict=True)
        print(
            f"| {name} |", " | ".join(f"{mean:.4g} ± {error:.2g}" for mean, error in cells), "|", flush=True
        )
