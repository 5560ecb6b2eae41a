"""Additive FSA with pairs, beside interpret's EBM."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pandas as pd

import xdecomp

from ..additive_peers import Study, best_of_ebm, fit_ebm, mean_of
from ..additive_quality import curved, error
from ..harness import Row, case, compare


@case("fsa-additive")
def additive() -> Iterator[Row]:
    for family in ("gaussian", "binomial"):
        yield from _beside_ebm(family)


def _beside_ebm(family: str) -> Iterator[Row]:
    samples = (curved(seed, (10_000, 100), family, pair=True) for seed in (0, 1))
    train, test = (Study(family, pd.DataFrame(X).add_prefix("x"), y, 10) for X, y in samples)

    def ebm() -> tuple[Any, Any]:
        columns = best_of_ebm(train)
        return fit_ebm(train, columns, pairs=5), columns

    def quality(ours: Any, theirs: Any) -> str:
        model, columns = theirs
        return f"held-out error {error(ours, test):.3f}, against {test.error(mean_of(model, test.X[columns])):.3f}"

    yield from compare(
        f"additive `fsa` with five pairs, 10,000 × 100, {family}, k=10",
        lambda: xdecomp.fsa(train.X, train.y, family, k=10, additive=True, interactions=5),
        {"EBM with one bag, refitted on its best ten": (ebm, 5)},
        quality,
    )
