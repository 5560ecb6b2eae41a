"""Which observations are held out together: folds and subsamples that respect groups, time and classes."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ...arguments import check_count, gives_splits
from ...matrix import Array
from ..axis import Axis
from ..conventions import is_time
from ..matching.targets import known_names, numeric_values, observation_values
from ..table import Table

# Subsamples of a time axis are made of this many blocks: long ones, yet enough for many different subsamples.
_TIME_BLOCKS = 12
# Above this many rows or groups, subsamples are made of random blocks of them, whose sums they can share.
_MOST_UNITS, _RANDOM_BLOCKS = 2000, 30
_FEWEST_UNITS = 5


class Split(NamedTuple):
    """Positions among the matrix's rows. Some rows may be in neither part."""

    train: Array
    test: Array

    def training_weights(self, weights: Array) -> Array:
        own = np.zeros(len(weights))
        own[self.train] = weights[self.train]
        return own


def single_column(table: Table, spec: Any, argument: str) -> pd.DataFrame:
    """One value for each flat observation. A name may be one of xarray's virtual ones, such as "time.year"."""
    base, _, field = spec.rpartition(".") if isinstance(spec, str) else ("", "", "")
    if base and spec not in (known := known_names(table)) and base in known:
        dates = observation_values(table, base, argument).iloc[:, 0]
        # Zoned times keep their local clock.
        dates = dates.dt.tz_localize(None) if isinstance(dates.dtype, pd.DatetimeTZDtype) else dates
        parts = getattr(xr.DataArray(dates.to_numpy()), "dt", None)
        if not hasattr(parts, field):
            remedy = f"{base!r} holds no dates" if parts is None else f"Try '{base}.year'"
            raise ValueError(f"{argument}={spec!r} is no part of a date. {remedy}.")
        return pd.DataFrame({spec: getattr(parts, field).values})
    values = observation_values(table, spec, argument)
    if values.shape[1] != 1:
        raise ValueError(f"{argument} must have one value for each observation, not {values.shape[1]}.")
    return values


def observation_weights(table: Table, spec: Any) -> Array | None:
    """The argument `weights`, for each flat observation, with NaN for its gaps."""
    if spec is None:
        return None
    observations = table.layout.observations
    weights = numeric_values(single_column(table, spec, "weights"), observations, "weights")[:, 0]
    if (negative := np.flatnonzero(weights < 0)).size:
        raise ValueError(
            f"weights is negative at {observations.describe(negative)}. Pass weights of 0 or more."
        )
    if not (weights > 0).any():
        raise ValueError("weights is zero throughout. At least two observations need a positive weight.")
    return weights


@dataclass(frozen=True)
class Sampling:
    """What ties the matrix's rows together. Each array has a code from 0 for each row.

    `time` ranks the rows along a time dimension. `strata` holds classes, or events, to spread evenly.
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

    @classmethod
    def of(cls, table: Table, observations: Axis, groups: Any = None) -> Sampling:
        """`observations` is the prepared axis, which knows the rows that were kept."""
        rows, codes = observations.positions, None
        if groups is not None:
            codes = pd.factorize(single_column(table, groups, "groups").iloc[rows, 0])[0]
            if (gaps := rows[codes < 0]).size:
                raise ValueError(
                    f"groups has {len(gaps):,} missing values, at {observations.describe(gaps)}. Give each a group."
                )
        names = [name for dim in observations.dims for name in observations.key_names(dim)]
        clock = next((name for name in names if is_time(observations.coords[name])), None)
        places, time = np.full(observations.size, -1), None
        places[rows] = np.arange(len(rows))
        if clock is not None:
            time = pd.factorize(observations.flat_keys(rows)[clock], sort=True, use_na_sentinel=False)[0]
        return cls(len(rows), codes, time, places=places)

    def ordered_by(self, key: Array) -> Sampling:
        """With folds that follow a number from each row's own values, so that the rows' order does not matter."""
        # Single precision hides the rounding that differs between kinds of storage.
        scaled = (key / (np.abs(key).max() or 1)).astype(np.float32)
        return replace(self, order=np.argsort(scaled, kind="stable"))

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

    def _unit_name(self) -> str:
        return "groups" if self.groups is not None else "observations" if self.time is None else "times"

    def splits(self, cv: Any, seed: int, argument: str = "cv", default: int = 5) -> list[Split]:
        """`cv` is a number of folds, a scikit-learn splitter, or a list of (train, test) positions.

        None means `default` folds, or as many as there can be; data that cannot be split gives an empty list.
        """
        if cv is None:
            count = min(default, self.n_units)
            return self._spaced(self.folds(count, seed)) if count > 1 else []
        if gives_splits(cv):
            is_fixed = hasattr(cv, "test_fold") or not hasattr(cv, "split")
            return self._as_given(cv) if is_fixed else self._by_splitter(cv)
        count = check_count(argument, cv, least=2, hint="Or pass a scikit-learn splitter as cv.")
        if count > self.n_units:
            raise ValueError(
                f"{argument}={count} is above the {self.n_units:,} {self._unit_name()}. "
                f"Pass at most {self.n_units:,}."
            )
        return self._spaced(self.folds(count, seed))

    def _spaced(self, folds: Array) -> list[Split]:
        splits = splits_of(folds)
        if self.time is None or not self.gap:
            return splits
        spaced = []
        for train, test in splits:
            times, first, last = self.time[train], self.time[test].min(), self.time[test].max()
            distances = np.maximum(first - times, times - last)
            # Half of the training rows always stay. Groups that run side by side in time have no gap to widen.
            gap = min(self.gap, np.median(distances) - 1) if distances.min() > 0 else -np.inf
            spaced.append(Split(train[distances > gap], test))
        return spaced

    def folds(self, count: int, seed: int) -> Array:
        """Each row's fold: contiguous blocks along time, and otherwise random ones, stratified where possible."""
        if self.time is not None:
            units = self.units
            ranks = np.bincount(units, self.time) / np.bincount(units)
            return (np.argsort(np.argsort(ranks, kind="stable")) * count // len(ranks))[units]
        from sklearn import model_selection

        strata = None if self.strata is None or np.bincount(self.strata).max() < count else self.strata
        kind = ("" if strata is None else "Stratified") + ("" if self.groups is None else "Group") + "KFold"
        splitter = getattr(model_selection, kind)(count, shuffle=True, random_state=seed % 2**32)
        folds = np.empty(self.count, np.intp)
        for number, split in enumerate(self._run(splitter, self.order, strata)):
            folds[split.test] = number
        return np.unique(folds, return_inverse=True)[1]

    def _as_given(self, cv: Any) -> list[Split]:
        """Splits that are fixed beforehand count the user's observations as given, dropped ones included."""
        places = np.arange(self.count) if self.places is None else self.places
        try:
            if len(getattr(cv, "test_fold", places)) != len(places):
                raise IndexError
            parts = [
                (places[train], places[test]) for train, test in (cv.split() if hasattr(cv, "split") else cv)
            ]
        except (IndexError, TypeError, ValueError):
            raise ValueError(
                f"cv must give pairs of training and test positions among the {len(places):,} observations."
            ) from None
        splits = [Split(*(np.sort(rows[rows >= 0]) for rows in part)) for part in parts]
        return _checked([split for split in splits if len(split.test)], "cv")

    def _by_splitter(self, splitter: Any) -> list[Split]:
        # TimeSeriesSplit and its like take the rows to be in the order of time.
        order = None if self.time is None else np.argsort(self.time, kind="stable")
        return _checked(self._run(splitter, order, self.strata), f"cv={splitter!r}")

    def _run(self, splitter: Any, order: Array | None, strata: Array | None) -> list[Split]:
        rows = np.arange(self.count) if order is None else order
        y = None if strata is None else strata[rows]
        groups = None if self.groups is None else pd.factorize(self.groups[rows])[0]
        with warnings.catch_warnings():
            # A class with fewer members than folds is missing from some held-out parts, which does no harm.
            warnings.filterwarnings("ignore", "The least populated class")
            parts = list(splitter.split(rows[:, None], y, groups))
        return [Split(np.sort(rows[train]), np.sort(rows[test])) for train, test in parts]

    def subsamples(self, count: int, share: float, seed: int) -> Array:
        """A mask (count, rows) of subsamples that each keep about this share of every stratum, in whole units."""
        if self.n_units < _FEWEST_UNITS:
            raise ValueError(
                f"Resampling needs at least {_FEWEST_UNITS} {self._unit_name()}, but there are {self.n_units}."
            )
        units = self.units
        if self.time is not None and self.groups is None:
            units = self.folds(min(_TIME_BLOCKS, self.n_units), seed)
        elif self.n_units > _MOST_UNITS:
            units = self.folds(_RANDOM_BLOCKS, seed)
        elif self.order is not None:
            units = pd.factorize(units[self.order])[0][np.argsort(self.order)]
        rng, kinds = np.random.default_rng(seed), self._rarest_strata(units)
        kept = np.zeros((count, len(kinds)), bool)
        for kind in np.unique(kinds):
            members = np.flatnonzero(kinds == kind)
            # Rounded at random, so that the share holds on average in a small stratum too.
            sizes = np.maximum(np.floor(share * len(members) + rng.random((count, 1))), 1)
            kept[:, members] = rng.permuted(np.tile(np.arange(len(members)), (count, 1)), axis=1) < sizes
        return kept[:, units]

    def _rarest_strata(self, units: Array) -> Array:
        """For each unit, the rank in size of the rarest stratum that it holds."""
        kinds = np.zeros(units.max() + 1, np.intp)
        if self.strata is not None:
            rarity = np.argsort(np.argsort(-np.bincount(self.strata), kind="stable"))
            np.maximum.at(kinds, units, rarity[self.strata])
        return kinds


def _checked(splits: list[Split], what: str) -> list[Split]:
    if not splits or not all(len(split.train) > 1 and len(split.test) for split in splits):
        raise ValueError(f"{what} must give splits with at least two training rows and a test row.")
    return splits


def splits_of(folds: Array) -> list[Split]:
    """Each fold, numbered from 0, held out in turn."""
    return [Split(np.flatnonzero(folds != n), np.flatnonzero(folds == n)) for n in range(folds.max() + 1)]
