"""FSA in memory, beside abess and skglm."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import xdecomp
from xdecomp.datasets import make_correlated

from .. import stability_quality as quality
from ..fsa_peers import FAMILIES, dexter, fit_abess, lasso_path, planted, planted_groups, support
from ..harness import Row, case, compare, timed

# The default path on data of this size.
SIZES = [100, 60, 36, 22, 13, 8, 5, 3, 2, 1]


def _found(true: set[int], fit: Any, peer: Any) -> str:
    return f"true features found: {len(support(fit.coef) & true)}, against {len(support(peer.coef_) & true)}"


def _large(family: str) -> Iterator[Row]:
    task = "regression" if family == "gaussian" else "classification"
    data = make_correlated(10_000, 10_000, k=50, task=task)
    X, y, work = data.X.values, data.y.values, f"correlated 10,000 × 10,000, {family}, k=50"
    fit = partial(data.decomp.fsa, "y", family, k=50)
    (row,) = compare(
        f"`fsa(s=0)`, {work}",
        partial(fit, s=0),
        {"abess": (lambda: fit_abess(family, X, y, [50]), 12)},
        partial(_found, support(data.true_coef)),
        X.nbytes,
    )
    yield row
    yield _default(work, fit, row.seconds)


def _default(work: str, fit: Callable[..., Any], plain_seconds: float) -> Row:
    seconds, outcome = timed(fit)
    ridge = float(outcome.s)
    return Row(
        f"default `fsa`, {work}", seconds, "`s=0`", plain_seconds, 1 / (3 if ridge else 1.1), f"s={ridge:.2g}"
    )


@case("fsa-default")
def defaults() -> Iterator[Row]:
    for n, p, k in ((1000, 20_000, 50), (200, 10_000, 20), (200_000, 1000, 20)):
        X, y, _, _ = planted("binomial", n, p)
        fit = partial(xdecomp.fsa, X, y, "binomial", k=k)
        yield _default(f"correlated {n:,} × {p:,}, binomial, k={k}", fit, timed(partial(fit, s=0))[0])


@case("fsa-dexter")
def dexter_words() -> Iterator[Row]:
    (X, y), (new, truth) = dexter("train"), dexter("valid")

    def errors(fit: Any, peer: Any) -> str:
        ours, theirs = fit.decomp.predict(new, type="class").values, peer.predict(new.toarray())
        return f"validation error {np.mean(ours != truth):.1%}, against {np.mean(theirs != truth):.1%}"

    peers = {"abess": (lambda: fit_abess("binomial", X, y, [20]), 5)}
    return compare(
        "`fsa(s=0)`, Dexter, k=20", lambda: xdecomp.fsa(X, y, "binomial", k=20, s=0), peers, errors
    )


def _path(family: str) -> Iterator[Row]:
    X, y, event, true = planted(family)
    work = f"`fsa(s=0)`, path of 10 sizes, 1,000 × 1,000, {family}"
    seconds, path = timed(lambda: xdecomp.fsa(X, y, family, event=event, k=SIZES, s=0))
    found = f"at k=13, {len(support(path.coef.sel(k=13)) & true)} of 10 true features"
    theirs = len(support(fit_abess(family, X, y, [13], event).coef_) & true)
    peer_seconds, _ = timed(lambda: fit_abess(family, X, y, SIZES, event))
    yield Row(work, seconds, "abess", peer_seconds, None, f"{found}, against {theirs}")
    if family != "multinomial":
        lasso_seconds, supports = timed(lasso_path(family, X, y, event, SIZES[0]))
        nearest = min(supports, key=lambda found: abs(len(found) - 13))
        quality = f"{found}, against {len(nearest & true)} among {len(nearest)}"
        yield Row(work, seconds, "skglm's lasso path", lasso_seconds, None, quality)


def _cross_validation(family: str, n: int, p: int) -> Iterator[Row]:
    X, y, event, true = planted(family, n, p)
    folds = np.arange(n) % 10

    def found(fit: Any, peer: Any) -> str:
        ours, theirs = support(fit.coef.sel(k=fit.k_min)), support(peer.coef_)
        return f"{len(ours & true)} true features among {len(ours)}, against {len(theirs & true)} among {len(theirs)}"

    fit, work = (
        partial(xdecomp.cv_fsa, X, y, family, k=SIZES, event=event, foldid=folds),
        f"{n:,} × {p:,}, {family}",
    )
    (row,) = compare(
        f"`cv_fsa(s=0)`, 10 sizes, 10 folds, {work}",
        partial(fit, s=0),
        {"abess, on all cores": (lambda: fit_abess(family, X, y, SIZES, event, folds), 2)},
        found,
    )
    yield row
    with threadpool_limits(1):
        alone = timed(partial(fit, s=0), 0.5)[0]
    yield Row("the same", row.seconds, "on one thread", alone, 1.5)
    yield Row("the same with the default ridge", timed(fit, 0.5)[0], "`s=0`", row.seconds, 0.5)


@case("fsa-wide-resamples")
def wide_resamples() -> Iterator[Row]:
    X, y, _, _ = planted("binomial", 200, 20_000)
    call = partial(xdecomp.stability, X, "fsa", y=y, family="binomial", k=10)
    with threadpool_limits(1):
        alone = timed(call, 1)[0]
    yield Row(
        '`stability("fsa", k=10)`, 200 × 20,000, binomial', timed(call, 1)[0], "on one thread", alone, 1.5
    )


@case("fsa-first-call")
def first_call() -> Iterator[Row]:
    code = """
import time, numpy as np, xdecomp
fsa, X, times = xdecomp.fsa, np.random.default_rng(0).normal(size=(100, 400)), []
for _ in range(2):
    start = time.perf_counter()
    fsa(X, X[:, 0] + X[:, 1], k=3, s=0)
    times.append(time.perf_counter() - start)
print(times[0] - times[1])
"""
    with TemporaryDirectory() as folder:
        for work, limit in (("compiling the loops, once", 8), ("loading them, in each later process", 0.6)):
            environment = os.environ | {"NUMBA_CACHE_DIR": folder}
            yield Row(
                work,
                float(subprocess.check_output([sys.executable, "-c", code], env=environment)),
                "the aim",
                limit,
                1,
            )


@case("fsa-groups")
def groups() -> Iterator[Row]:
    for family in ("gaussian", "binomial"):
        X, y, codes, true = planted_groups(family, 5000, 10_000, 20, np.random.default_rng(0))
        yield from compare(
            f"`fsa(s=0)`, 20 of 2,000 groups, 5,000 × 10,000, {family}",
            partial(xdecomp.fsa, X, y, family, k=20, feature_groups=codes, s=0),
            {"abess": (partial(fit_abess, family, X, y, [20], group=codes), 2)},
            partial(_found, true),
        )


@case("fsa-constraints")
def constraints() -> Iterator[Row]:
    (X, time, event, _), rng = planted("cox", 20_000, 2000), np.random.default_rng(0)
    labels, survival = (
        {"y": time < np.median(time), "family": "binomial"},
        {"y": time, "family": "cox", "event": event},
    )
    for target, options in (
        (labels, {"adjust": rng.standard_normal((len(X), 5))}),
        (labels, {"sign": 1}),
        (labels, {"feature_groups": np.arange(2000) // 2}),
        (survival, {"strata": rng.integers(20, size=len(X))}),
        (survival, {"start": time * rng.random(len(X))}),
        (labels, {"y": rng.binomial(5, np.exp(-time)) / 5}),
    ):
        name = "proportions" if "y" in options else f"`{next(iter(options))}`"
        plain, seconds = (
            timed(partial(xdecomp.fsa, X, k=20, s=0, **target | more))[0] for more in ({}, options)
        )
        yield Row(
            f"`fsa(s=0)` with {name}, 20,000 × 2,000, {target['family']}", seconds, "without", plain, 0.5
        )


@case("stability-fdr")
def false_discoveries() -> Iterator[Row]:
    X, target, true = quality.simulated(500, 0.5, 10, None, np.random.default_rng(0))
    return compare(
        '`stability("fsa", fdr=0.1)`, 500 × 1,000, binomial',
        partial(quality.ours, X, target),
        {'ipss, `"l1"`': (partial(quality.ipss, X, target), 10)},
        lambda ours, theirs: (
            f"{len(ours & true)} true among {len(ours)}, against {len(theirs & true)} among {len(theirs)}"
        ),
    )


for _family in FAMILIES:
    case(f"fsa-path-{_family}")(partial(_path, _family))
    # abess takes minutes over the folds of a Cox model.
    case(f"fsa-cv-square-{_family}", long=_family == "cox")(partial(_cross_validation, _family, 1000, 1000))
    case(f"fsa-cv-wide-{_family}", long=_family == "cox")(partial(_cross_validation, _family, 200, 10_000))
for _family in ("gaussian", "binomial"):
    case(f"fsa-large-{_family}")(partial(_large, _family))
