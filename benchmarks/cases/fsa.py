"""FSA in memory, beside abess and skglm."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import xdecomp
from xdecomp.datasets import make_correlated

from ..fsa_peers import FAMILIES, dexter, fit_abess, lasso_path, planted, support
from ..harness import Row, case, compare, timed

# The default path on data of this size.
SIZES = [100, 60, 36, 22, 13, 8, 5, 3, 2, 1]


def _correlated(family: str, size: int, k: int, target: float) -> Iterator[Row]:
    data = make_correlated(size, size, k=k, task="regression" if family == "gaussian" else "classification")
    X, y, true = data.X.values, data.y.values, support(data.true_coef)
    yield from compare(
        f"`fsa`, correlated {size:,} × {size:,}, {family}, k={k}",
        lambda: data.decomp.fsa("y", family, k=k),
        {"abess": (lambda: fit_abess(family, X, y, [k]), target)},
        lambda fit, peer: (
            f"true features found: {len(support(fit.coef) & true)}, against {len(support(peer.coef_) & true)}"
        ),
        X.nbytes,
    )


@case("fsa-small")
def small() -> Iterator[Row]:
    yield from _correlated("gaussian", 1000, 30, 2)
    yield from _correlated("binomial", 1000, 10, 2)


@case("fsa-large-gaussian")
def large_gaussian() -> Iterator[Row]:
    return _correlated("gaussian", 10_000, 50, 8)


@case("fsa-large-binomial")
def large_binomial() -> Iterator[Row]:
    return _correlated("binomial", 10_000, 50, 8)


@case("fsa-dexter")
def dexter_words() -> Iterator[Row]:
    (X, y), (new, truth) = dexter("train"), dexter("valid")

    def errors(fit: Any, peer: Any) -> str:
        ours, theirs = fit.decomp.predict(new, type="class").values, peer.predict(new.toarray())
        return f"validation error {np.mean(ours != truth):.1%}, against {np.mean(theirs != truth):.1%}"

    peers = {"abess": (lambda: fit_abess("binomial", X, y, [20]), 5)}
    return compare("`fsa`, Dexter, k=20", lambda: xdecomp.fsa(X, y, "binomial", k=20), peers, errors)


def _path(family: str) -> Iterator[Row]:
    X, y, event, true = planted(family)
    work, fit = (
        f"`fsa`, path of 10 sizes, 1,000 × 1,000, {family}",
        partial(xdecomp.fsa, X, y, family, event=event),
    )
    seconds, path = timed(partial(fit, k=SIZES))
    found = f"at k=13, {len(support(path.coef.sel(k=13)) & true)} of 10 true features"
    yield Row(work, seconds, "one fit, at k=100", timed(partial(fit, k=SIZES[0]))[0], 1 / 1.5, found)
    theirs = len(support(fit_abess(family, X, y, [13], event).coef_) & true)
    yield Row(
        work,
        seconds,
        "abess",
        timed(lambda: fit_abess(family, X, y, SIZES, event))[0],
        2,
        f"{found}, against {theirs}",
    )
    if family != "multinomial":
        lasso_seconds, supports = timed(lasso_path(family, X, y, event, SIZES[0]))
        nearest = min(supports, key=lambda found: abs(len(found) - 13))
        quality = f"{found}, against {len(nearest & true)} among {len(nearest)}"
        yield Row(work, seconds, "skglm's lasso path", lasso_seconds, 2, quality)


def _cross_validation(family: str) -> Iterator[Row]:
    X, y, event, true = planted(family)
    folds = np.arange(len(X)) % 10

    def found(fit: Any, peer: Any) -> str:
        ours, theirs = support(fit.coef.sel(k=fit.k_min)), support(peer.coef_)
        return f"{len(ours & true)} true features among {len(ours)}, against {len(theirs & true)} among {len(theirs)}"

    return compare(
        f"`cv_fsa`, 10 sizes, 10 folds, 1,000 × 1,000, {family}",
        lambda: xdecomp.cv_fsa(X, y, family, k=SIZES, event=event, foldid=folds),
        {"abess, on all cores": (lambda: fit_abess(family, X, y, SIZES, event, folds), 2)},
        found,
    )


for _family in FAMILIES:
    case(f"fsa-path-{_family}")(partial(_path, _family))
    # abess takes minutes over the folds of a Cox model.
    case(f"fsa-cv-{_family}", long=_family == "cox")(partial(_cross_validation, _family))
