"""The columns of a selected model on new rows, and the terms that they form."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...labels import observation_values
from ...labels.reading.dummy_coding import SOURCE
from ...labels.reading.values import label_text
from ...matrix import Array, Matrix
from .new_rows import NewRows
from .terms import fitted_shapes


class _Column(NamedTuple):
    values: Array
    name: Any
    #: Columns with the same term are tested together. The first entry tells features from covariates.
    term: tuple[Any, Any]
    #: A level, or a feature of two values, is reported by its own step and never per standard deviation.
    is_level: bool = False
    is_curve: bool = False
    is_shown: bool = True


@dataclass(frozen=True)
class Design:
    """`columns` is (m, rows), and `terms` numbers the term of each. A curve or a pair shows only its first column."""

    columns: Array
    names: pd.Index
    terms: Array
    term_names: Array
    are_levels: Array
    are_curves: Array
    shown: Array

    @classmethod
    def of(cls, new: NewRows) -> Design:
        columns = [*_features(new), *_covariates(new)]
        terms, keys = pd.factorize(_objects([column.term for column in columns]))
        columns, terms = [columns[place] for place in np.argsort(terms, kind="stable")], np.sort(terms)
        flags = np.array([column[3:] for column in columns], bool).reshape(-1, 3).T
        return cls(
            np.array([column.values for column in columns]).reshape(-1, len(new.rows)),
            pd.Index(_objects([column.name for column in columns]), name="term", tupleize_cols=False),
            terms,
            _objects([name for _, name in keys]),
            *flags,
        )


def _objects(values: list[Any]) -> Array:
    return np.fromiter(values, object, len(values))


def _features(new: NewRows) -> list[_Column]:
    models, store = new.predictor.models, new.predictor.new.store
    if not len(used := models.used):
        return []
    fitted, values = models.fitted, Matrix(store).select(new.rows).to_dense()
    names = fitted.features.labels(used).tolist()
    sources = fitted.features.flat_coord(SOURCE)[used] if fitted.layout.coding else names
    terms = [(code, name) for code, name in zip(models.groups.tolist(), models.group_names(), strict=True)]
    fills = np.full(len(used), np.nan) if fitted.imputed is None else fitted.imputed[used]
    columns = [
        _Column(column, name, term, source in fitted.layout.coding or _is_binary(column, fill))
        for column, name, term, source, fill in zip(values.T, names, terms, sources, fills, strict=True)
    ]
    gaps = np.zeros(values.shape)
    if fitted.imputed is not None:
        gaps = np.asarray(new.predictor.new.project_gaps(np.eye(len(used))))[new.rows]
    for source in fitted.layout.coding.keys() & set(sources):
        # A level that the fit did not see has the shares of the others as its dummies.
        first = list(sources).index(source)
        if (unseen := (values[:, first] % 1 > 0) & (gaps[:, first] == 0)).any():
            columns = _with_level(columns, unseen, source, "unseen", terms[first])
    if "gap_share" in fitted.result.variables:
        places = np.flatnonzero(fitted.by_feature("gap_share")[used] > 0)
        columns += [
            _Column(gaps[:, place], f"{sources[place]} missing", terms[place], True) for place in places
        ]
    for sides, shapes in fitted_shapes(models, values):
        if len(sides) == 1:
            columns[sides[0][0]] = own = columns[sides[0][0]]._replace(is_curve=True)
            columns += [own._replace(values=shape, is_shown=False) for shape in shapes.T]
        else:
            name = " × ".join(str(sources[side[0]]) for side in sides)
            columns += [
                _Column(shape, name, ("pair", name), False, True, not n) for n, shape in enumerate(shapes.T)
            ]
    return columns


def _covariates(new: NewRows) -> list[_Column]:
    if new.covariates is None:
        return []
    coding = new.predictor.coding()
    fills = dict(zip(coding.names, coding.means or (), strict=False))
    columns = [
        _Column(values, name, ("covariate", owner), name != owner or _is_binary(values, fills.get(name)))
        for values, name, owner in zip(new.covariates[new.rows].T, coding.names, coding.owners, strict=True)
    ]
    given = coding.pick(observation_values(new.predictor.new.table, new.argument("adjust"), "adjust")).iloc[
        new.rows
    ]
    for (owner, levels), (_, own) in zip(coding.levels.items(), given.items(), strict=True):
        codes, found = pd.factorize(own) if levels else (np.zeros(0), [])
        for code, level in enumerate(map(label_text, found)):
            if level not in (levels or ()):
                columns = _with_level(columns, codes == code, owner, level, ("covariate", owner))
    return columns


def _with_level(
    columns: list[_Column], rows: Array, source: str, level: str, term: tuple[Any, Any]
) -> list[_Column]:
    """With a dummy for rows of a level that the fit did not see, such as a new batch."""
    return [
        *(
            column._replace(values=column.values * ~rows)
            if str(column.name).startswith(f"{source}=")
            else column
            for column in columns
        ),
        _Column(rows * 1.0, f"{source}={level}", term, True),
    ]


def _is_binary(values: Array, fill: float | None) -> bool:
    return len(np.unique(values[values != fill])) <= 2
