"""Training and held-out rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..matrix import Array


class Split(NamedTuple):
    """Positions among the matrix's rows. Some rows may be in neither part."""

    train: Array
    test: Array

    def training_weights(self, weights: Array) -> Array:
        own = np.zeros(len(weights))
        own[self.train] = weights[self.train]
        return own


class Splits(Sequence[Split]):
    """Splits of `n_rows` rows. `kind` says in words how they were made, as in "by groups".

    The training rows are kept as bits, since leave-one-out would otherwise hold n² positions.
    """

    def __init__(self, splits: Iterable[Split] = (), n_rows: int = 0, kind: str = "as given") -> None:
        self.n_rows, self.kind = n_rows, kind
        self._parts = [
            (np.packbits(np.bincount(train, minlength=n_rows) > 0), test) for train, test in splits
        ]

    @classmethod
    def of_folds(cls, folds: Array, kind: str = "as given") -> Splits:
        """Each fold, numbered from 0, held out in turn."""
        masks = (folds == number for number in range(folds.max() + 1))
        return cls((Split(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks), len(folds), kind)

    def __len__(self) -> int:
        return len(self._parts)

    def __getitem__(self, index: Any) -> Any:
        """One split, or for a slice or a list of positions, some of them."""
        if isinstance(index, int | np.integer):
            train, test = self._parts[index]
            return Split(np.flatnonzero(np.unpackbits(train).view(bool)), test)
        return Splits((self[number] for number in np.arange(len(self))[index]), self.n_rows, self.kind)

    def training_weights(self, weights: Array) -> Sequence[Array]:
        """Each split's, made only when they are asked for."""
        return _TrainingWeights(self, weights)

    @property
    def tests(self) -> list[Array]:
        return [test for _, test in self._parts]

    @property
    def repeats(self) -> float:
        """How often a held-out row is held out: 1 for plain folds, and r for r repeats of them."""
        times = np.bincount(np.concatenate(self.tests))
        return float(times @ times / times.sum())

    @property
    def record(self) -> dict[str, str]:
        """The attribute by which a result says how it was checked, and which `summary` prints."""
        return {"folds": f"{len(self):,}, {self.kind}"} if self else {}


@dataclass(frozen=True)
class _TrainingWeights(Sequence[Array]):
    splits: Splits
    weights: Array

    def __len__(self) -> int:
        return len(self.splits)

    def __getitem__(self, index: Any) -> Any:
        return self.splits[index].training_weights(self.weights)
