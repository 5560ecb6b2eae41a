"""Covariates as numbers: dummy coding that a result can record, and repeat on new observations."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg
import xarray as xr

from ...matrix import Array
from ...matrix.device import to_host
from ...runtime import check_fits
from ..axis import Axis, listing
from ..reading.dataframes import as_pandas
from ..reading.frame import frame_of, frame_of_indexes
from ..reading.levels import (
    dummies,
    dummy_names,
    level_codes,
    level_counts,
    levels_of,
    unseen_levels,
    warn_of_unseen,
)
from ..reading.values import is_real, label_text, native, plain_values
from .alignment import aligned
from .targets import numeric_values
from .units import in_units, joined, recorded_units, with_units

# The share of a covariate's spread that others must leave unexplained. Single precision rounds below it.
_INDEPENDENT_SHARE = 1e-6
# The values of `missing` under which covariates may have gaps.
FILLING = ("mean", "indicator")


@dataclass(frozen=True)
class Coding:
    """Each covariate's levels, the baseline first; None for a number. `sources` are the variables named as y."""

    levels: Mapping[str, Sequence[str] | None]
    sources: Sequence[str]
    #: The argument that errors name.
    argument: str = "y"
    #: How many fitted rows had each level. A result that lacks these counts its levels alike.
    counts: Mapping[str, Sequence[int]] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    #: Where gaps are filled, the mean of each number and dummy.
    means: Sequence[float] | None = None
    #: The covariates whose gaps have a column of their own. Those come last.
    indicated: Sequence[str] = ()

    @classmethod
    def learn(
        cls,
        values: pd.DataFrame,
        sources: Sequence[Any],
        any_number: bool = False,
        argument: str = "y",
    ) -> Coding:
        """With `any_number`, the covariates may outnumber the observations, unless one just names them."""
        names = [label_text(name) for name in values.columns]
        if not names:
            raise ValueError(f"{argument} holds no covariates. Pass at least one.")
        _check_distinct(names, argument)
        others = (j for j, dtype in enumerate(values.dtypes) if not is_real(dtype))
        columns, levels = {names[j]: values.iloc[:, j] for j in others}, dict.fromkeys(names)
        levels |= {name: levels_of(own, f"The covariate {name!r}", argument) for name, own in columns.items()}
        coding = cls(
            levels,
            [name for name in sources if isinstance(name, str)],
            argument,
            {name: level_counts(level_codes(columns[name], own), own) for name, own in levels.items() if own},
            recorded_units(values),
        )
        _check_distinct(coding.names, argument)
        coding._check_size(len(values), any_number)
        return coding

    def filling(self, values: pd.DataFrame, axis: Axis, missing: str, weights: Array | None = None) -> Coding:
        """The coding that treats gaps as `missing` says, learnt from these rows."""
        if missing not in FILLING:
            return self
        covariates = np.ma.masked_invalid(self.encode(values, axis))
        if (empty := np.flatnonzero(covariates.count(axis=0) == 0)).size:
            raise ValueError(
                f"{self.names[empty[0]]!r} in {self.argument} is missing throughout. Leave it out."
            )
        # Rounded, so that fits of the same rows in another order record the same.
        means = [float(f"{mean:.13g}") for mean in np.ma.average(covariates, axis=0, weights=weights)]
        if missing == "mean":
            return replace(self, means=means)
        gaps = values.isna().to_numpy()
        indicated = _independent(gaps, np.where(np.ma.getmaskarray(covariates), means, covariates.data))
        return replace(self, means=means, indicated=[list(self.levels)[j] for j in indicated])

    def _check_size(self, n: int, any_number: bool) -> None:
        count = len(self.names)
        name, levels = max(self.levels.items(), key=lambda item: len(item[1] or ()))
        cause = f" {name!r} holds text or categories, and has {len(levels):,} levels." if levels else ""
        if count >= n and not (any_number and len(levels or ()) < n):
            raise ValueError(
                f"{self.argument} has {count:,} covariates, but {n:,} observations allow at most {n - 1:,}.{cause} "
                "Pass fewer covariates, or their leading principal components."
            )
        if count > len(self.levels):
            check_fits(
                24 * n * count, f"Dummy-coding {name!r}, with {len(levels or ()):,} levels,", "Merge levels"
            )

    @property
    def names(self) -> list[str]:
        return [
            label
            for name, levels in self.levels.items()
            for label in ([name] if levels is None else dummy_names(name, levels))
        ] + [f"{name} missing" for name in self.indicated]

    @property
    def owners(self) -> list[str]:
        """The covariate that each of `names` comes from."""
        widths = [1 if own is None else len(dummy_names(name, own)) for name, own in self.levels.items()]
        return [*np.repeat(list(self.levels), widths).tolist(), *self.indicated]

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Coding:
        return cls(**json.loads(text))

    def encode(self, values: pd.DataFrame, axis: Axis, quiet: bool = False) -> Array:
        """One column for each of `names`, from columns in the order of `levels`. Unfilled gaps give NaN."""
        values = in_units(values, [self.units.get(name) for name in self.levels], self.argument)
        covariates = self._coded(values, axis)
        if not quiet:
            places = {name: j for j, (name, levels) in enumerate(self.levels.items()) if levels}
            warn_of_unseen(
                {n: unseen_levels(values.iloc[:, j], self.levels[n] or (), None) for n, j in places.items()}
            )
        if self.means is None:
            return covariates
        gaps = values.iloc[:, [list(self.levels).index(name) for name in self.indicated]].isna()
        return np.hstack([np.where(np.isnan(covariates), self.means, covariates), gaps.to_numpy(dtype=float)])

    def _coded(self, values: pd.DataFrame, axis: Axis) -> Array:
        numeric = [j for j, levels in enumerate(self.levels.values()) if levels is None]
        numbers = (
            numeric_values(values.iloc[:, numeric], axis, self.argument) if numeric else np.empty((0, 0))
        )
        if len(numeric) == len(self.levels):
            return numbers
        columns, coded = iter(numbers.T), []
        for j, (name, levels) in enumerate(self.levels.items()):
            if levels is None:
                coded.append(next(columns))
            else:
                coded.append(dummies(values.iloc[:, j], levels, self.counts.get(name)))
        return np.column_stack(coded)

    def refuse_gaps(self, covariates: Array, observations: Axis) -> None:
        """In the encoded covariates of new observations."""
        if (gaps := np.isnan(covariates)).any():
            names = dict.fromkeys(np.array(self.owners)[gaps.any(axis=0)].tolist())
            raise ValueError(
                f"{self.argument} has missing values (NaN) in {listing(names)}, at "
                f"{observations.describe(np.flatnonzero(gaps.any(axis=1)))}. Fill them in, or fit with "
                "missing='drop' to get NaN for those observations."
            )

    def covariates_in(self, y: xr.Dataset, axis: Axis) -> Array:
        """The fitted covariates of these observations, found in `y` by name."""
        values = joined([aligned(array, axis, "y") for array in self._arrays_in(y)])
        return self.encode(self.pick(values), axis)

    def pick(self, values: pd.DataFrame) -> pd.DataFrame:
        """The fitted covariates among these columns, by name. Unnamed ones go by position."""
        wanted, found = list(self.levels), [label_text(name) for name in values.columns]
        places = {name: j for j, name in enumerate(found)}
        if lacking := [name for name in wanted if name not in places]:
            # These are the names that `aligned` gives to a plain array's columns.
            unnamed = [str(j) for j in range(len(found))], [self.argument]
            if len(found) == len(wanted) and (found in unnamed or wanted in unnamed):
                return values
            raise ValueError(
                f"{self.argument} lacks {len(lacking):,} of the fitted covariates: {listing(lacking)}. "
                f"It has {listing(found)}."
            )
        _check_distinct([name for name in found if name in self.levels], self.argument)
        return values.iloc[:, [places[name] for name in wanted]]

    def _arrays_in(self, y: xr.Dataset) -> list[xr.DataArray]:
        for names in (self.levels, self.sources):
            if names and all(name in y.variables for name in names):
                return [y[name] for name in names]
        if not y.data_vars or self.sources:
            lacking = [name for name in self.sources or self.levels if name not in y.variables]
            raise ValueError(f"y lacks {len(lacking):,} of the fitted covariates: {listing(lacking)}.")
        return list(y.data_vars.values())

    def standalone(self, y: Any, dims: Sequence[str]) -> tuple[Axis, Array]:
        """The observations that `y` itself describes, and their covariates. `dims` were the fit's."""
        y = as_pandas(y)
        if isinstance(y, Mapping) and not isinstance(y, xr.Dataset):
            y = {
                name: to_host(plain_values(own, self.units.get(label_text(name)))) for name, own in y.items()
            }
            y = pd.DataFrame(y if any(map(np.ndim, y.values())) else [y])
        if isinstance(y, xr.Dataset | xr.DataArray):
            arrays = self._arrays_in(y) if isinstance(y, xr.Dataset) else [y]
            own = dict.fromkeys(dim for array in arrays for dim in self._observation_dims(array, dims))
            axis = frame_of(y).axis(list(own))
            # Without their labels, which may repeat, the observations match by position.
            bare = Axis(axis.dims, axis.shape, {}, {})
            parts = [_columns_of(array, bare) for array in arrays]
            return axis, self.encode(self.pick(joined(parts)), axis)
        if (
            isinstance(y, pd.Series)
            and set(self.levels) <= set(map(label_text, y.index))
            and len(self.levels) > 1
        ):
            y = y.to_frame().T.infer_objects()
        if not isinstance(y, pd.Series | pd.DataFrame):
            given, y = y, to_host(plain_values(y))
            y = native(np.asarray(y, dtype=None if isinstance(y, np.ndarray) else object))
            if y.ndim > 2:
                raise ValueError(f"y must have a row for each observation, but its shape is {y.shape}.")
            y = pd.DataFrame(y.reshape(-1, 1) if y.ndim < 2 and len(self.levels) == 1 else np.atleast_2d(y))
            y = with_units(y, given, {})
        values = y.to_frame("y" if y.name is None else y.name) if isinstance(y, pd.Series) else y
        index = (
            values.index.rename(dims[0]) if len(dims) == 1 and values.index.names == [None] else values.index
        )
        frame = frame_of_indexes(index)
        axis = frame.axis(list(frame.sizes))
        return axis, self.encode(self.pick(values), axis)

    def _observation_dims(self, array: xr.DataArray, fitted: Sequence[str]) -> list[Any]:
        """All of an array's dimensions, less one that lists covariates, or a field's grid."""
        if label_text(array.name) in self.levels or (len(self.levels) == 1 and array.ndim < 2):
            return list(array.dims)
        others = [dim for dim in array.dims if dim not in fitted]
        if array.name in self.sources and len(others) > 1:
            return [dim for dim in array.dims if dim in fitted]
        named = [
            dim for dim in others if dim in array.coords and label_text(array[dim].values[0]) in self.levels
        ]
        return [dim for dim in array.dims if dim not in (named or others)[-1:]]


def _columns_of(array: xr.DataArray, axis: Axis) -> pd.DataFrame:
    others = {dim: array[dim].variable for dim in array.dims if dim not in axis.dims and dim in array.coords}
    bare = xr.DataArray(array.variable.to_base_variable(), coords=others, name=array.name)
    if not axis.dims:
        return aligned(bare.expand_dims("observation"), Axis(("observation",), (1,), {}, {}), "y")
    lacking = {dim: size for dim, size in zip(axis.dims, axis.shape, strict=True) if dim not in bare.dims}
    return aligned(bare.expand_dims(lacking), axis, "y")


def _independent(candidates: Array, covariates: Array) -> list[int]:
    """The candidates that add to the covariates and to each other. Two covariates may share all their gaps."""
    kept, basis = (
        [],
        scipy.linalg.orth(np.column_stack([np.ones(len(covariates)), _unit_columns(covariates)])),
    )
    for j in np.flatnonzero(candidates.any(axis=0)).tolist():
        rest = candidates[:, j] - basis @ (basis.T @ candidates[:, j])
        if (length := np.linalg.norm(rest)) > _INDEPENDENT_SHARE * np.linalg.norm(candidates[:, j] * 1.0):
            kept.append(j)
            basis = np.column_stack([basis, rest / length])
    return kept


def _unit_columns(values: Array) -> Array:
    return (values - values.mean(axis=0)) / np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1)


def _check_distinct(names: Sequence[str], argument: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{argument} holds {listing(repeated)} more than once. Drop or rename the repeats.")


def centred(covariates: Array, names: Sequence[str], argument: str = "y") -> tuple[Array, Array, Array]:
    """The means, the covariates less those, and their lengths. Constant ones are an error."""
    means = covariates.mean(axis=0)
    # The second pass removes what rounding left of a mean that dwarfs the spread.
    values = np.subtract(covariates, means, order="F")
    values -= values.mean(axis=0)
    lengths = np.sqrt(np.einsum("ij,ij->j", values, values))
    if (flat := np.flatnonzero(lengths <= 1e-15 * np.abs(means) * np.sqrt(len(values)))).size:
        raise ValueError(
            f"{argument} has constant covariates: {listing(names[j] for j in flat.tolist())}. Leave them out; "
            "the fit needs no column for an intercept."
        )
    return means, values, lengths


def factorised(covariates: Array, names: Sequence[str], argument: str = "y") -> tuple[Array, Array, Array]:
    """The means, and Q and R of the centred covariates. Constant and dependent ones are errors."""
    means, values, lengths = centred(covariates, names, argument)
    basis, triangle = scipy.linalg.qr(values, overwrite_a=True, mode="economic", check_finite=False)
    unit = triangle / lengths
    if (dependent := np.flatnonzero(np.abs(unit.diagonal()) < _INDEPENDENT_SHARE)).size:
        raise ValueError(_describe_dependence(unit, names, int(dependent[0]), argument))
    return means, basis, triangle


def _describe_dependence(unit: Array, names: Sequence[str], first: int, argument: str) -> str:
    combination = np.abs(np.linalg.solve(unit[:first, :first], unit[:first, first]))
    partners = [names[j] for j in np.flatnonzero(combination > 1e-5 * combination.max()).tolist()]
    basis, redundant = np.empty((len(unit), 0)), []
    for name, column in zip(names, unit.T, strict=True):
        for _ in range(2):
            column = column - basis @ (basis.T @ column)
        if (length := np.linalg.norm(column)) < _INDEPENDENT_SHARE:
            redundant.append(name)
        else:
            basis = np.column_stack([basis, column / length])
    return (
        f"The covariates are linearly dependent: after centring, {names[first]!r} is a combination of "
        f"{listing(partners, most=10)}. Leave {listing(redundant, most=20)} out of {argument}."
    )
