"""Orthonormal bases of dense arrays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from ..matrix import Array

# Up to this condition number of a Gram matrix, one Cholesky pass is orthogonal to about 1e-10.
_GRAM_CONDITION = 3e6
_DEPENDENT_SHARE = 1e-11
_WINDOW = 64


def _well_conditioned_factor(gram: Array, limit: float = _GRAM_CONDITION) -> Array | None:
    """R for ``gram = R.T @ R``, or None unless the Gram matrix's condition number is under the limit."""
    factor, failed = lapack.dpotrf(gram.T)
    if failed or not len(gram):
        return None
    return factor if lapack.dpocon(factor, np.abs(gram).sum(axis=0).max())[0] * limit > 1 else None


def orthonormalize(columns: Array) -> Array:
    """Q of the QR factorisation, with R's diagonal positive. Cholesky is many times faster on tall arrays."""
    gram = columns.T @ columns
    norms = np.sqrt(gram.diagonal())
    if norms.size and norms.min() > 0:
        factor = _well_conditioned_factor(gram / norms / norms[:, None], 1e10)
        if factor is not None:
            inverse = lapack.dtrtri(factor, overwrite_c=True)[0]
            basis = columns @ (inverse / norms[:, None])
            # One pass leaves an error of eps times the squared condition number.
            return basis if np.abs(inverse).max() < 4 else orthonormalize(basis)
    basis, triangle = np.linalg.qr(columns)
    return basis * np.where(triangle.diagonal() < 0, -1, 1)


class NestedBasis(NamedTuple):
    """Orthonormal vectors whose first ``sizes[i]`` span the prefix that stage ``stages[i]`` asked for.

    They are ``columns @ inv(triangle)``, or without a triangle the columns themselves.
    """

    columns: Array
    triangle: Array | None
    sizes: Array
    stages: Array

    def onto(self, operand: Array) -> Array:
        """The coordinates of the operand's columns."""
        products = (operand.T @ self.columns).T
        return products if self.triangle is None else blas.dtrsm(1.0, self.triangle, products, trans_a=True)

    def combined(self, coordinates: Array) -> Array:
        """The vectors that have these coordinates."""
        return self.columns @ (
            coordinates if self.triangle is None else blas.dtrsm(1.0, self.triangle, coordinates)
        )


def nested_bases(columns: Array, counts: Array, cutoff: float) -> list[NestedBasis]:
    """Bases of the first `counts` columns, without directions under `cutoff` times the largest.

    One ordered orthogonalisation serves every prefix whose rank is clear. A prefix with a singular
    value anywhere near the cutoff gets an SVD of its own, so that it agrees with a pseudo-inverse.
    """
    stages = np.arange(len(counts))
    squares = np.einsum("ij,ij->j", columns, columns)
    floors = _DEPENDENT_SHARE * np.sqrt(np.maximum.accumulate(squares))
    if (quick := _by_cholesky(columns, counts, floors)) is not None:
        return [quick]
    basis, kept = _skipping_dependent(columns, floors)
    sizes = np.searchsorted(kept, counts)
    inverse = lapack.dtrtri(np.triu(basis.T @ columns[:, kept]))[0] if kept.size else np.empty((0, 0))
    with np.errstate(over="ignore"):
        bounds = np.cumsum(squares)[counts - 1] * np.append(0, np.cumsum((inverse**2).sum(axis=0)))[sizes]
    clear = bounds < (0.1 / cutoff) ** 2
    bases = [NestedBasis(basis, None, sizes[clear], stages[clear])] if clear.any() else []
    for stage in stages[~clear]:
        vectors, values, _ = np.linalg.svd(columns[:, : counts[stage]], full_matrices=False)
        size = np.count_nonzero(values > cutoff * values[0])
        bases.append(NestedBasis(vectors[:, :size], None, np.array([size]), np.array([stage])))
    return bases


def _by_cholesky(columns: Array, counts: Array, floors: Array) -> NestedBasis | None:
    """One basis for all stages, if the columns that add to the span are well conditioned and the rest add nothing."""
    if columns.shape[1] > 2 * len(columns):
        return None
    gram, stages = columns.T @ columns, np.arange(len(counts))
    if (triangle := _well_conditioned_factor(gram)) is not None:
        return NestedBasis(columns, triangle, counts, stages)
    # A slight ridge carries the factorisation past dependent columns, whose pivots then give them away.
    factor, failed = lapack.dpotrf(gram + np.diag(1e-12 * gram.diagonal()))
    adds = factor.diagonal() ** 2 > 1e-8 * gram.diagonal()
    kept, skipped = np.flatnonzero(adds), np.flatnonzero(~adds)
    if failed or (triangle := _well_conditioned_factor(gram[kept][:, kept])) is None:
        return None
    basis = NestedBasis(columns[:, kept], triangle, np.searchsorted(kept, counts), stages)
    others = columns[:, skipped]
    residuals = others - basis.combined(basis.onto(others) * (kept[:, None] < skipped))
    return basis if np.all(np.einsum("ij,ij->j", residuals, residuals) <= floors[skipped] ** 2) else None


def _skipping_dependent(columns: Array, floors: Array) -> tuple[Array, Array]:
    """Blocked Gram-Schmidt, in order. A column whose residual is under its floor adds nothing."""
    dimension, count = columns.shape
    basis, kept, start = np.empty((min(dimension, count), dimension)), list[int](), 0
    while start < count and len(kept) < dimension:
        known, window = basis[: len(kept)], columns[:, start : start + _WINDOW]
        stop = start + window.shape[1]
        residuals = window - known.T @ (known @ window)
        fresh = np.flatnonzero(np.linalg.norm(residuals, axis=0) > floors[start:stop])[
            : dimension - len(kept)
        ]
        if not fresh.size:
            start = stop
            continue
        vectors, triangle = np.linalg.qr(residuals[:, fresh])
        good = max(int(np.argmin(np.append(np.abs(triangle.diagonal()) > floors[start + fresh], False))), 1)
        vectors = vectors[:, :good]
        basis[len(kept) : len(kept) + good] = (
            orthonormalize(vectors - known.T @ (known @ vectors)).T if kept else vectors.T
        )
        kept += (start + fresh[:good]).tolist()
        start = kept[-1] + 1
    return basis[: len(kept)].T, np.array(kept, dtype=np.intp)
