"""Which rows are held out together: folds, a holdout and subsamples that respect groups, time and classes."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arguments import check_count, gives_splits
from ..matrix import Array
from .dependence import autocorrelation
from .splits import Split, Splits

# Subsamples of a time axis are made of this many blocks: long ones, yet enough for many different subsamples.
_TIME_BLOCKS = 12
# Above this many rows or groups, subsamples are made of random blocks of them, whose sums they can share.
_MOST_UNITS, _RANDOM_BLOCKS = 2000, 30
FEWEST_UNITS = 5


@dataclass(frozen=True)
class Sampling:
    """What ties the matrix's rows together. Each array has a code from 0 for each row.

    `time` ranks the rows in time. `strata` holds classes, or events, to spread evenly.
    `order` lists the rows in the order in which random folds are dealt. `places` gives each of the user's
    observations its row, or -1 if it was dropped. `gap` counts the times on either side of a held-out block that
    its fold does not train on.
    """

    count: int
    groups: Array | None = None
    time: Array | None = None
    strata: Array | None = None
    order: Array | None = None
    places: Array | None = None
    gap: int = 0

    def ordered_by(self, key: Array) -> Sampling:
        """With folds that follow a number from each row's own values, so that the rows' order does not matter."""
        # Single precision hides the rounding that differs between kinds of storage.
        scaled = (key / (np.abs(key).max() or 1)).astype(np.float32)
        return replace(self, order=np.argsort(scaled, kind="stable"))

    def spaced_for(self, series: Array) -> Sampling:
        """With a gap that outlasts the memory of these series, (series, rows), which count by their variance.

        The times next to a held-out block resemble it, and would hide both the error and the need for a ridge.
        Smooth series can be extrapolated beyond the lag at which their correlation fades, so the gap is twice that.
        """
        return self if self.time is None else replace(self, gap=2 * len(autocorrelation(series, self.time)))

    def within(self, rows: Array) -> Sampling:
        """The same for some of the rows, which are numbered anew."""
        groups, time, strata = (
            None if codes is None else np.unique(codes[rows], return_inverse=True)[1]
            for codes in (self.groups, self.time, self.strata)
        )
        order = None if self.order is None else np.argsort(np.argsort(self.order)[rows])
        # The extra last entry serves the observations that were dropped before.
        numbers = np.full(self.count + 1, -1)
        numbers[rows] = np.arange(len(rows))
        places = numbers[:-1] if self.places is None else numbers[self.places]
        return Sampling(len(rows), groups, time, strata, order, places, self.gap)

    @property
    def units(self) -> Array:
        """For each row, the code of what is never split: its group, its time, or itself."""
        if self.groups is not None:
            return self.groups
        return np.arange(self.count) if self.time is None else self.time

    @property
    def n_units(self) -> int:
        return int(self.units.max()) + 1

    @property
    def kind(self) -> str:
        """How the rows are parted, in words."""
        if self.groups is not None:
            return "by groups"
        return "random" if self.time is None else "blocks of time"

    def _unit_name(self) -> str:
        return "groups" if self.groups is not None else "observations" if self.time is None else "times"

    def _ranks_in_time(self) -> Array | None:
        """Of the units. Groups that all run side by side, as the subjects of a panel do, have none."""
        if self.time is None:
            return None
        units, (first, last) = self.units, np.full((2, self.n_units), [[self.count], [0]])
        np.minimum.at(first, units, self.time)
        np.maximum.at(last, units, self.time)
        if first.max() <= last.min():
            return None
        return np.argsort(np.argsort(np.bincount(units, self.time) / np.bincount(units), kind="stable"))

    def splits(self, cv: Any, seed: int, argument: str = "cv", default: int = 5, repeats: int = 1) -> Splits:
        """`cv` is a number of folds, a scikit-learn splitter, or (train, test) positions.

        None means `default` folds, or as many as there can be; data that cannot be split gives none.
        Random folds are dealt `repeats` times over.
        """
        if gives_splits(cv):
            is_fixed = hasattr(cv, "test_fold") or not hasattr(cv, "split")
            return self._as_given(cv) if is_fixed else self._by_splitter(cv)
        if cv is None and self.n_units < 2:
            return Splits()
        hint = "Or pass a scikit-learn splitter as cv."
        count = min(default, self.n_units) if cv is None else check_count(argument, cv, least=2, hint=hint)
        if count > self.n_units:
            raise ValueError(
                f"{argument}={count} is above the {self.n_units:,} {self._unit_name()}. "
                f"Pass at most {self.n_units:,}{', or time=False' * (self._unit_name() == 'times')}."
            )
        if self._ranks_in_time() is not None:
            return self._spaced(Splits.of_folds(self.folds(count, seed)))
        repeats = 1 if count == self.n_units else repeats
        deals = (
            split for turn in range(repeats) for split in Splits.of_folds(self.folds(count, seed + turn))
        )
        return Splits(deals, self.count, self.kind + f" ({repeats} repeats)" * (repeats > 1))

    def _spaced(self, blocks: Splits) -> Splits:
        time, gaps = self.time, []
        assert time is not None

        def spaced(train: Array, test: Array) -> Split:
            distances = np.maximum(time[test].min() - time[train], time[train] - time[test].max())
            # Half of the training rows always stay. Groups that overlap in time have no gap to widen.
            gaps.append(min(self.gap, int(np.median(distances)) - 1) if distances.min() > 0 else 0)
            return Split(train[distances > gaps[-1]] if gaps[-1] else train, test)

        splits = Splits((spaced(*split) for split in blocks), self.count)
        least, most = min(gaps), max(gaps)
        gap = f"a gap of {f'{least:,} to ' * (least < most)}{most:,}" if most else "no gap"
        splits.kind = f"{'by groups, in ' * (self.groups is not None)}blocks of time with {gap}"
        return splits

    def folds(self, count: int, seed: int) -> Array:
        """Each row's fold: contiguous blocks along time, and otherwise random ones, stratified where possible."""
        if (ranks := self._ranks_in_time()) is not None:
            return (ranks * count // len(ranks))[self.units]
        from sklearn import model_selection

        strata = None if self.strata is None or np.bincount(self.strata).max() < count else self.strata
        kind = ("" if strata is None else "Stratified") + ("" if self.groups is None else "Group") + "KFold"
        splitter = getattr(model_selection, kind)(count, shuffle=True, random_state=seed % 2**32)
        folds = np.empty(self.count, np.intp)
        with _rare_classes_allowed():
            for number, split in enumerate(self._run(splitter, self.order, strata)):
                folds[split.test] = number
        return np.unique(folds, return_inverse=True)[1]

    def _as_given(self, cv: Any) -> Splits:
        """Splits that are fixed beforehand count the user's observations as given, dropped ones included."""
        places = np.arange(self.count) if self.places is None else self.places

        def placed() -> Iterator[Split]:
            try:
                if len(getattr(cv, "test_fold", places)) != len(places):
                    raise IndexError
                for train, test in cv.split() if hasattr(cv, "split") else cv:
                    yield Split(*(np.sort(rows[rows >= 0]) for rows in (places[train], places[test])))
            except (IndexError, TypeError, ValueError):
                raise ValueError(
                    f"cv must give pairs of training and test positions among the {len(places):,} observations."
                ) from None

        return self._checked((split for split in placed() if len(split.test)), "cv", "as given")

    def _by_splitter(self, splitter: Any) -> Splits:
        # TimeSeriesSplit and its like take the rows to be in the order of time.
        order = None if self.time is None else np.argsort(self.time, kind="stable")
        with _rare_classes_allowed():
            splits = self._run(splitter, order, self.strata)
            return self._checked(splits, f"cv={splitter!r}", f"by {type(splitter).__name__}")

    def _run(self, splitter: Any, order: Array | None, strata: Array | None) -> Iterator[Split]:
        rows = np.arange(self.count) if order is None else order
        y = None if strata is None else strata[rows]
        groups = None if self.groups is None else _by_first_appearance(self.groups[rows])
        for train, test in splitter.split(rows[:, None], y, groups):
            yield Split(np.sort(rows[train]), np.sort(rows[test]))

    def _checked(self, given: Iterable[Split], what: str, kind: str) -> Splits:
        splits = Splits(given, self.count, kind)
        if not splits or not all(len(train) > 1 and len(test) for train, test in splits):
            raise ValueError(f"{what} must give splits with at least two training rows and a test row.")
        return splits

    def holdout(self, share: float, seed: int) -> Splits:
        """One split, which holds out about this share of the units: the latest ones, or some of every stratum."""
        if not 1 <= round(share * self.n_units) < self.n_units:
            raise ValueError(
                f"holdout={share:g} of the {self.n_units:,} {self._unit_name()} leaves none on one side. "
                "Pass a share nearer to a half."
            )
        if (ranks := self._ranks_in_time()) is not None:
            is_held = ranks >= len(ranks) - round(share * len(ranks))
            return self._spaced(Splits.of_folds(is_held[self.units].astype(np.intp))[1:])
        units, rng = self._dealt_units(), np.random.default_rng(seed)
        # Evenly spaced along the strata in turn, so that each has its share and the total is exact.
        turn = np.lexsort([rng.random(self.n_units), self._rarest_strata(units)])
        is_held = np.empty(self.n_units, np.intp)
        is_held[turn] = np.diff(np.linspace(0, round(share * self.n_units), self.n_units + 1).round())
        return Splits.of_folds(is_held[units], self.kind)[1:]

    def subsamples(self, count: int, share: float, seed: int) -> Array:
        """A mask (count, rows) of subsamples that each keep about this share of every stratum, in whole units."""
        if self.n_units < FEWEST_UNITS:
            raise ValueError(
                f"Resampling needs at least {FEWEST_UNITS} {self._unit_name()}, but there are {self.n_units}."
            )
        if self.time is not None and self.groups is None:
            units = self.folds(min(_TIME_BLOCKS, self.n_units), seed)
        else:
            units = self.folds(_RANDOM_BLOCKS, seed) if self.n_units > _MOST_UNITS else self._dealt_units()
        rng, kinds = np.random.default_rng(seed), self._rarest_strata(units)
        kept = np.zeros((count, len(kinds)), bool)
        for kind in np.unique(kinds):
            members = np.flatnonzero(kinds == kind)
            # Rounded at random, so that the share holds on average in a small stratum too.
            sizes = np.maximum(np.floor(share * len(members) + rng.random((count, 1))), 1)
            kept[:, members] = rng.permuted(np.tile(np.arange(len(members)), (count, 1)), axis=1) < sizes
        return kept[:, units]

    def _dealt_units(self) -> Array:
        """`units`, numbered in the order of the deal."""
        if self.order is None:
            return self.units
        return _by_first_appearance(self.units[self.order])[np.argsort(self.order)]

    def _rarest_strata(self, units: Array) -> Array:
        """For each unit, the rank in size of the rarest stratum that it holds."""
        kinds = np.zeros(units.max() + 1, np.intp)
        if self.strata is not None:
            rarity = np.argsort(np.argsort(-np.bincount(self.strata), kind="stable"))
            np.maximum.at(kinds, units, rarity[self.strata])
        return kinds


def _by_first_appearance(codes: Array) -> Array:
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


@contextmanager
def _rare_classes_allowed() -> Iterator[None]:
    """A class with fewer members than folds is missing from some held-out parts, which does no harm."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        yield
