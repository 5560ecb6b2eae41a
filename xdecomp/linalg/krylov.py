"""Leading eigenpairs of ``A.T @ A`` by block Lanczos, with full reorthogonalisation and thick restarts."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..matrix import Array, Matrix
from ..matrix.planner import block_width, gram_svd_cost, leaves_cores_idle, pass_cost
from ..runtime import blas_threads, check_fits, report
from .goal import ANGLE_TOLERANCE, Goal
from .orthogonal import orthonormalize
from .symmetric import eigenpairs

# Where eigenvalues are equal there is no gap, and any basis of their space is right.
_RESIDUAL_FLOOR = 1e-11
_MAX_PASSES = 5000


class GramIsCheaper(Exception):
    """The iteration would cost more than the Gram route."""


def leading_eigenpairs(
    matrix: Matrix,
    times: Callable[[Array], Array],
    goal: Goal,
    locked: Array,
    rng: np.random.Generator,
    width: int | None = None,
) -> tuple[Array, Array]:
    """The eigenvalues that `goal` takes from one solve, and their vectors, orthogonal to `locked`.

    ``times(rows)`` multiplies by ``A.T @ A``, or by a deflation of it.
    """
    side = matrix.shape[1]
    by_count = goal.energy == np.inf
    width = width or block_width(matrix, goal.count if by_count else None)
    # Vectors are rows here, so that the basis grows and shrinks as one contiguous slice.
    basis, size, projected = np.empty((0, side)), 0, np.empty((0, 0))
    block = _next_block(rng.standard_normal((width, side)), basis, locked.T, rng)
    spent, expected = 0.0, goal.count if by_count else width
    for passes in range(1, _MAX_PASSES + 1):
        if size + width > len(basis):
            capacity = max(3 * expected + 6 * width, size + width)
            _check_affordable(matrix, expected, capacity + locked.shape[1] + width)
            basis = np.concatenate([basis[:size], np.empty((capacity - size, side))])
        basis[size : size + width] = block
        size += width
        image = times(block)
        with blas_threads(leaves_cores_idle(matrix)):
            coupling = basis[:size] @ image.T
            remainder = image - coupling.T @ basis[:size]
        remainder -= (remainder @ locked) @ locked.T
        projected = np.block([[projected, coupling[:-width]], [coupling.T]])
        values, ritz = eigenpairs(projected, size)
        # Lanczos: every residual lies in the span of the remainder.
        tails = ritz[-width:]
        # In units of the largest eigenvalue, since squares of squares soon leave the floating-point range.
        unit = values[0] if values[0] > 0 else 1.0
        remainder /= unit
        residuals = unit * np.sqrt(np.abs(np.einsum("ij,ij->j", tails, (remainder @ remainder.T) @ tails)))
        wanted = goal.wanted(values)
        report("singular vectors", passes, residual=float(residuals[:wanted].max(initial=0)))

        if passes > 1 and wanted < size and _converged(values, residuals, wanted):
            if width <= wanted and _repeats(values[:wanted], width):
                return leading_eigenpairs(matrix, times, goal, locked, rng, wanted + 1)
            # One free power step clears the vectors of the null space.
            vectors = (
                ritz[:, :wanted].T @ basis[:size]
                + (tails[:, :wanted] * (unit / values[:wanted])).T @ remainder
            )
            return values[:wanted], orthonormalize(vectors.T)
        if not by_count:
            expected = _expected_count(values, residuals, goal, wanted)
            _check_affordable(matrix, expected, 3 * expected)
        spent += pass_cost(matrix, width) + 8 * size * width * side + 12 * size**3
        if spent > _gram_cost(matrix):
            raise GramIsCheaper
        with blas_threads(leaves_cores_idle(matrix)):
            block = _next_block(remainder, basis[:size], locked.T, rng)
            if size + width > len(basis) >= 2 * max(wanted, expected) + 3 * width:
                kept = (size + wanted) // 2 - width
                basis[:kept] = ritz[:, :kept].T @ basis[:size]
                size, projected = kept, np.diag(values[:kept])
    raise ValueError(
        f"The leading singular vectors did not converge in {_MAX_PASSES} passes, because the singular "
        "values are almost equal there. Choose another k."
    )


def _next_block(vectors: Array, basis: Array, locked: Array, rng: np.random.Generator) -> Array:
    """Orthonormal rows that span `vectors` and are orthogonal to the rest; random where those run out."""
    for _ in range(5):
        vectors = orthonormalize(vectors.T).T
        for others in (basis, locked):
            vectors = vectors - (vectors @ others.T) @ others
        lengths, directions = np.linalg.eigh(vectors @ vectors.T)
        vectors = directions.T @ vectors
        if lengths[0] > 0.25:
            break
        lost = lengths < 1e-12
        vectors[lost] = rng.standard_normal((np.count_nonzero(lost), vectors.shape[1]))
    return vectors / np.sqrt(lengths)[:, None]


def _converged(values: Array, residuals: Array, wanted: int) -> bool:
    gaps = values[:wanted] - values[1 : wanted + 1]
    return bool(np.all(residuals[:wanted] <= ANGLE_TOLERANCE * gaps + _RESIDUAL_FLOOR * values[:wanted]))


def _repeats(values: Array, width: int) -> bool:
    """A block finds at most its width of equal eigenvalues, so that many may hide more."""
    return bool(np.any(values[width - 1 :] > (1 - 1e-6) * values[: len(values) - width + 1]))


def _expected_count(values: Array, residuals: Array, goal: Goal, wanted: int) -> int:
    """A low estimate of the rank that reaches the energy: no later eigenvalue exceeds a settled one."""
    settled = int(np.argmax(np.append(residuals[:wanted] > 0.02 * values[:wanted], True)))
    if not settled:
        return 1
    shortfall = max(goal.energy - values[:settled].sum(), 0)
    if wanted < len(values) and values[:wanted].sum() < goal.energy:
        return wanted
    return int(min(settled + shortfall / values[settled - 1], goal.count))


def _gram_cost(matrix: Matrix) -> float:
    """The Gram route is priced on the shorter side, which is of no use to a deflation of wide data."""
    return gram_svd_cost(matrix) if matrix.shape[0] >= matrix.shape[1] else np.inf


def _check_affordable(matrix: Matrix, count: int, basis_size: int) -> None:
    length, side = matrix.shape
    if basis_size >= side or (6 * count > side and _gram_cost(matrix) < np.inf):
        raise GramIsCheaper
    check_fits(
        8 * max(side * basis_size, length * count),
        f"Finding {count} or more singular vectors of a matrix with sides {length} and {side}",
        "Pass a smaller k, as a count",
    )
