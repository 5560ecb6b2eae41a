"""Piecewise-linear functions of a matrix's columns, and products of two of them, as a view of that matrix."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from ..runtime.compiling import kernel
from .blocks import Array, Block, cut, value_positions, with_values
from .derived import Derived
from .store import Store
from .view import Matrix


@dataclass(frozen=True, eq=False)
class Basis:
    """Function f of a value x of the feature ``owners[f]`` is ``interp(x, knots[owners[f]], values[f]) + slopes[f]·x``.

    `knots` (features, m) never fall, so only the slope counts beyond the outer ones. `values` is (functions, m).
    Each column of the basis is the product of the two functions in a column of `factors`, where -1 stands for 1.
    """

    knots: Array
    owners: Array
    values: Array
    slopes: Array
    factors: Array

    def with_columns(self, first: Array, second: Array | None = None) -> Basis:
        return replace(self, factors=np.array([first, np.full(len(first), -1) if second is None else second]))

    def in_units(self, scale: Array, center: Array) -> Basis:
        """The same functions, of ``x * scale + center``."""
        slopes = self.slopes / scale[self.owners]
        values = (self.values.T - slopes * center[self.owners]).T
        return replace(
            self, knots=self.knots * scale[:, None] + center[:, None], values=values, slopes=slopes
        )

    def at(self, x: Array, functions: Array, places: Array) -> Array:
        """Column c is the function ``functions[c]`` of ``x[:, places[c]]``."""
        tables = map(np.ascontiguousarray, (self.knots, self.owners, self.values.T, self.slopes))
        return _interpolate(
            np.array(x, float, order="C"), places.astype(np.intp), functions.astype(np.intp), *tables
        )

    def of(self, matrix: Matrix) -> Matrix:
        """The basis's columns over the rows of a matrix, whose columns are the features."""
        store, scale, offset = matrix_as_stored(matrix)
        basis, (first, second) = self.in_units(1 / scale, offset / scale), self.factors
        if (second >= 0).any():
            return Matrix(
                Derived(store, self.owners[[first, np.where(second < 0, first, second)]], basis._derive)
            )
        if not store.is_sparse:
            return Matrix(Derived(store, self.owners[first][None], basis._derive))
        # Zeros stay zeros, and the view adds back what each function is there.
        functions = np.arange(len(self.owners))
        at_zero = basis.at(np.zeros((1, 1)), functions, 0 * functions)[0]
        anchored = replace(basis, values=(basis.values.T - at_zero).T)
        view = Matrix(Derived(store, self.owners[first][None], anchored._derive))
        return view.minus(np.ones(matrix.shape[0]), -at_zero[first])

    def _derive(self, tile: Block, columns: Array, places: Array) -> Block:
        first, second = self.factors[:, columns]
        if sp.issparse(tile):
            spread = cut(tile, slice(None), places[0])
            functions = first[value_positions(spread, 1)]
            return with_values(spread, self.at(spread.data[None], functions, np.arange(len(functions)))[0])
        values = self.at(tile, first, places[0])
        if (second >= 0).any():
            values *= self.at(tile, second, places[1])
        return values


def matrix_as_stored(matrix: Matrix) -> tuple[Store, Array, Array]:
    """For a view that only centres and scales its columns: the parts of ``store * scale - offset``."""
    assert not matrix.row_axis
    assert matrix.row_scale is None
    count = matrix.shape[1]
    scale = np.ones(count) if matrix.column_scale is None else matrix.column_scale
    offset = np.zeros(count) if matrix.left is None or matrix.right is None else matrix.right @ matrix.left[0]
    return matrix.store, scale, offset


@kernel
def _interpolate(
    x: Array, places: Array, functions: Array, knots: Array, owners: Array, values: Array, slopes: Array
) -> Array:
    """`values` is (m, functions). Neighbouring columns of one feature share the search for its knot."""
    out, starts = np.ones((len(x), len(places))), [0]
    for column in range(1, len(places)):
        before, function = functions[column - 1], functions[column]
        if (
            min(before, function) < 0
            or places[column] != places[column - 1]
            or owners[function] != owners[before]
        ):
            starts.append(column)
    starts.append(len(places))
    for row in range(len(x) if len(places) else 0):
        for run in range(len(starts) - 1):
            if functions[starts[run]] < 0:
                continue
            owner, value, low = owners[functions[starts[run]]], x[row, places[starts[run]]], 0
            for knot in range(1, knots.shape[1] - 1):
                low += value > knots[owner, knot]
            gap = knots[owner, low + 1] - knots[owner, low]
            share = min(max((value - knots[owner, low]) / gap, 0.0), 1.0) if gap > 0 else 0.0
            left, right, line = values[low], values[low + 1], out[row]
            for column in range(starts[run], starts[run + 1]):
                own = np.uintp(functions[column])
                line[np.uintp(column)] = left[own] + share * (right[own] - left[own]) + slopes[own] * value
    return out
