"""The units of targets, covariates and offsets, which travel with their aligned values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..reading.values import is_quantity, label_text, units_of

_UNITS = "xdecomp_units"


class _Units(dict[str, Any]):
    """In a table's `attrs`, by column: a pint quantity in its units, or a `units` attribute, which is only text."""

    def __deepcopy__(self, memo: Any) -> _Units:
        # pandas copies `attrs` for every column that it hands out, and this is never changed.
        return self


def with_units(values: pd.DataFrame, given: Any, attrs: Mapping[Any, Any]) -> pd.DataFrame:
    """The values, remembering the units of the array that they came from."""
    if (units := type(given)(1, given.units) if is_quantity(given) else units_of(given, attrs)) is not None:
        values.attrs[_UNITS] = _Units.fromkeys(map(label_text, values.columns), units)
    return values


def joined(parts: Sequence[pd.DataFrame | pd.Series]) -> pd.DataFrame:
    """Columns side by side, with their units."""
    values = pd.concat(parts, axis=1)
    units = {name: unit for part in parts for name, unit in part.attrs.get(_UNITS, {}).items()}
    values.attrs = {_UNITS: _Units(units)} if units else {}
    return values


def column_units(values: pd.DataFrame) -> list[str | None]:
    units = values.attrs.get(_UNITS, {})
    return [units_of(units.get(name), {"units": units.get(name)}) for name in map(label_text, values.columns)]


def in_units(values: pd.DataFrame, wanted: Sequence[str | None], argument: str) -> pd.DataFrame:
    """With each column that was a pint quantity converted to the units wanted for it, if any."""
    units, numbers = values.attrs.get(_UNITS, {}), {}
    names = [label_text(name) for name in values.columns]
    for place, (name, target) in enumerate(zip(names, wanted, strict=True)):
        if target is None or not is_quantity(own := units.get(name)) or str(own.units) == target:
            continue
        try:
            numbers[place] = type(own)(np.asarray(values.iloc[:, place], float), own.units).to(target)
        except (TypeError, AttributeError) as error:
            raise ValueError(
                f"{argument} has {name!r} in {own.units}, which cannot be converted to {target}."
            ) from error
    if not numbers:
        return values
    values = values.copy(deep=False)
    values.isetitem(list(numbers), np.column_stack([own.magnitude for own in numbers.values()]))
    values.attrs[_UNITS] = _Units(
        units | {names[place]: type(own)(1, own.units) for place, own in numbers.items()}
    )
    return values


def recorded_units(values: pd.DataFrame) -> dict[str, str]:
    names = map(label_text, values.columns)
    return {name: units for name, units in zip(names, column_units(values), strict=True) if units}


def as_recorded(values: pd.DataFrame, recorded: Mapping[str, str], argument: str) -> pd.DataFrame:
    """In the units that `recorded_units` gave for the columns of the same names or, failing that, the same places."""
    if not recorded:
        return values
    names = [label_text(name) for name in values.columns]
    by_place = len(names) == len(recorded) and not recorded.keys() & set(names)
    return in_units(values, list(recorded.values()) if by_place else [*map(recorded.get, names)], argument)


def in_target_units(
    values: Mapping[str, pd.DataFrame], arguments: Sequence[str]
) -> tuple[dict[str, pd.DataFrame], dict[str, dict[str, str]]]:
    """The values, with these arguments in the units of "y"; and the units in which new values must come."""
    target, values = recorded_units(values["y"]), dict(values)
    for name in values.keys() & arguments:
        values[name] = as_recorded(values[name], target, name)
    own = {name: recorded_units(values[name]) for name in ("y", "offset", "start") if name in values}
    units = own | {name: target for name in arguments if target}
    return values, {name: columns for name, columns in units.items() if columns}
