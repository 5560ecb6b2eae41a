"""The argument `adjust`: covariates by name or as values, with parts of dates as categories and dates as trends."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...matrix import Array
from ...runtime import warn
from ..axis import Axis, listing
from ..fitting.clock import parsed_dates
from ..fitting.folds import single_column
from ..reading.values import label_text
from ..table import Table
from .covariates import Coding, factorised
from .targets import known_names, observation_values
from .units import joined

# The parts of a date that come round again, with their largest values. As numbers they would be one straight line.
_CYCLES = {
    "month": 12,
    "quarter": 4,
    "hour": 24,
    "minute": 60,
    "day": 31,
    "dayofyear": 366,
    "day_of_year": 366,
    "dayofweek": 7,
    "day_of_week": 7,
    "weekday": 7,
}
# What is numbered only to tell its members apart.
_NUMBERED = re.compile(
    r"(?:batch|site|cent(?:er|re)|plate|lab|study|cohort|region|donor|subject|patient)(?:[_. ]?(?:id|no|number))?"
)
_YEAR_LENGTHS = {"360_day": 360, "noleap": 365, "365_day": 365, "all_leap": 366, "366_day": 366}


def covariate_names(table: Table, spec: Any) -> list[str]:
    """The names that `spec` gives, or none if it gives values."""
    names = [spec] if isinstance(spec, str) else list(spec) if isinstance(spec, list | tuple) else []
    if not all(isinstance(name, str) for name in names):
        return []
    if isinstance(spec, str) or len(names) != table.layout.observations.size:
        return names
    # As many strings as observations are labels, unless they are all names.
    known = known_names(table)
    return names if all(name in known or name.rpartition(".")[0] in known for name in names) else []


def covariate_values(table: Table, spec: Any) -> pd.DataFrame:
    """A row for each flat observation. Dates and durations become years."""
    if names := covariate_names(table, spec):
        known = known_names(table)
        parts = [(observation_values if n in known else single_column)(table, n, "adjust") for n in names]
        values = joined(parts)
    else:
        values = observation_values(table, spec, "adjust")
    # Text that labels the observations with dates is their time. In any other column it may name a batch.
    dims = table.layout.observations.dims
    columns = [parsed_dates(column) if name in dims else column for name, column in values.items()]
    return joined([*map(_in_years, columns)]) if values.size else values


def with_cycles(values: pd.DataFrame) -> pd.DataFrame:
    """With a column such as "time.month" or "hour" as a category."""

    def coded(column: pd.Series) -> pd.Series:
        # A plain column called "day" or "minute" is as likely to count from some start.
        name = label_text(column.name).lower()
        largest = None if name in ("day", "minute") else _CYCLES.get(name.rpartition(".")[2])
        is_cycle = largest and column.dtype.kind in "iuf" and column.dropna().isin(range(largest + 1)).all()
        return column.astype("category") if is_cycle else column

    return joined([coded(column) for _, column in values.items()]) if values.size else values


def learn_covariates(
    values: pd.DataFrame, names: Sequence[str], observations: Axis, missing: str, weights: Array | None = None
) -> tuple[Coding, Array]:
    """The coding of these rows of `adjust`, and the columns that it gives them, which must be independent."""
    coding = Coding.learn(with_cycles(values), names, argument="adjust")
    _warn_of_numbered(values)
    coding = coding.filling(values, observations, missing, weights)
    covariates = coding.encode(values, observations)
    factorised(covariates, coding.names, "adjust")
    return coding, covariates


def _warn_of_numbered(values: pd.DataFrame) -> None:
    for name, column in values.items():
        is_suspect = column.dtype.kind in "iuf" and _NUMBERED.fullmatch(label_text(name).lower())
        if is_suspect and (column.dropna() % 1 == 0).all() and (count := column.nunique()) > 2:
            warn(
                f"{name!r} in adjust holds {count:,} whole numbers, so only a straight line through them is taken "
                "out. To give each its own mean, make it text or categorical, as with .astype(str)."
            )


def _in_years(column: pd.Series) -> pd.Series:
    """Since 1970, for dates."""
    present = column.dropna()
    if len(present) and hasattr(first := present.iloc[0], "calendar"):
        import cftime

        days = cftime.date2num(present.to_numpy(), "days since 1970-01-01", first.calendar)
        years = pd.Series(days / _YEAR_LENGTHS.get(first.calendar, 365.25), present.index, name=column.name)
        return years.reindex(column.index)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if column.dtype.kind == "M" or pd.api.types.infer_dtype(present) in ("date", "datetime"):
        column = pd.to_datetime(column, utc=True) - pd.Timestamp("1970-01-01", tz="UTC")
    return column / pd.Timedelta(days=365.25) if column.dtype.kind == "m" else column


@dataclass(frozen=True, eq=False)
class Adjustment:
    """Each feature's baseline is ``center + (covariates - means) @ slopes``, with `slopes` (q, flat features)."""

    coding: Coding
    means: Array
    slopes: Array

    def covariates(self, table: Table, spec: Any, allow_gaps: bool) -> Array:
        """Those of new observations, less their means. Without `spec`, they are found under the fit's names."""
        values, observations = self.coding.pick(self._values(table, spec)), table.layout.observations
        covariates = self.coding.encode(values, observations) - self.means
        if not allow_gaps:
            self.coding.refuse_gaps(covariates, observations)
        return covariates

    def _values(self, table: Table, spec: Any) -> pd.DataFrame:
        if spec is not None:
            return covariate_values(table, spec)
        known, names = known_names(table), self.coding.sources
        if not names or any(name not in known and name.rpartition(".")[0] not in known for name in names):
            cause = "which this data lacks" if names else "which was not given by name"
            raise ValueError(
                f"The fit was adjusted for {listing(self.coding.levels)}, {cause}. Pass its values for these "
                "observations as `adjust`."
            )
        return joined([covariate_values(table, name) for name in names])


@dataclass(frozen=True, eq=False)
class Design:
    """`values` (rows, 1 + q) holds ones, and ``(covariates - origins) / units``. Dummies stay 0 and 1."""

    coding: Coding
    values: Array
    origins: Array
    units: Array

    @classmethod
    def learn(cls, values: pd.DataFrame, names: Sequence[str], observations: Axis, missing: str) -> Design:
        """From the rows that the fit keeps."""
        coding, covariates = learn_covariates(values, names, observations, missing)
        if len(coding.names) + 1 >= len(values):
            raise ValueError(
                f"adjust has {len(coding.names):,} covariates, which explain all of {len(values):,} "
                "observations. Pass fewer covariates, or coarser levels."
            )
        is_number = np.isin(coding.names, list(coding.levels))
        origins, units = covariates.mean(axis=0) * is_number, np.where(is_number, covariates.std(axis=0), 1)
        return cls(
            coding, np.column_stack([np.ones(len(values)), (covariates - origins) / units]), origins, units
        )

    def adjustment(self, coef: Array, weights: Array | None) -> tuple[Array, Adjustment]:
        """Coefficients (features, 1 + q) as each feature's baseline at the mean covariates, and the rest."""
        means = np.average(self.values, axis=0, weights=weights)
        slopes = (coef[:, 1:] / self.units).T
        return coef @ means, Adjustment(self.coding, self.origins + means[1:] * self.units, slopes)
