"""Newton's step: the inverse Hessian times the gradient. Dependent columns share their effect evenly."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from ....linalg.rounding import DATA_ROUNDING, GRAM_ROUNDING
from ....matrix import Array
from ..families.base import Product

# A Gram matrix resolves a column to 8 digits, if the others leave this share of its variance.
_RESOLVED_SHARE = 1e-8


def inverse(gram: Array, ridge: Array, times: Product | None = None) -> Product:
    """The pseudo-inverse of H = ``gram + diag(ridge)``, as a function of row vectors.

    `times` multiplies rows by `gram` through the data. With it, columns that nearly cancel, such as the start
    and the end of short intervals, keep the small difference that `gram` has lost.
    """
    hessian = gram.copy()
    diagonal = hessian.reshape(-1)[:: len(gram) + 1]
    diagonal += ridge
    # A column with no curvature, such as an absent intercept, has no gradient either.
    diagonal[diagonal <= 0] = 1
    factor, failed = dpotrf(hessian.T, lower=True, clean=False)
    if not failed and (factor.diagonal() ** 2 / diagonal).min() > _RESOLVED_SHARE:
        return lambda rows: dpotrs(factor, rows.T, lower=True)[0].T
    scale = 1 / np.sqrt(diagonal)
    values, vectors = np.linalg.eigh(hessian * scale * scale[:, None])
    basis, strong = vectors.T * scale, values > (GRAM_ROUNDING if times is None else _RESOLVED_SHARE)
    root = basis[strong] / np.sqrt(values[strong, None])
    if times is not None and not strong.all():
        weak = basis[~strong]
        image = times(weak) + weak * ridge
        cross = image @ root.T
        values, vectors = np.linalg.eigh(image @ weak.T - cross @ cross.T)
        real = values > DATA_ROUNDING
        root = np.vstack([root, (vectors[:, real] / np.sqrt(values[real])).T @ (weak - cross @ root)])
    return lambda rows: rows @ root.T @ root


def class_inverse(classes: Array, gram: Array, ridge: Array) -> Product:
    """The same for ``classes ⊗ gram``, on coefficients that sum to 0 over the classes."""
    values, vectors = contrasts(classes)
    inverses = [inverse(value * gram, ridge) for value in values]
    return lambda rows: (
        vectors.T @ np.array([f(row) for f, row in zip(inverses, vectors @ rows, strict=True)])
    )


def contrasts(classes: Array) -> tuple[Array, Array]:
    """The eigenvalues, and the eigenvectors as rows, less the shift of every class, which changes nothing."""
    values, vectors = np.linalg.eigh(classes + 2 * classes.trace() / len(classes) + 1)
    return np.maximum(values[:-1], 1e-9), vectors.T[:-1]


@cache
def _pair_products(count: int) -> tuple[Array, Array]:
    """A basis of the contrasts, and in it (eₐ − e_b)(eₐ − e_b)ᵀ for each pair, flat, as columns."""
    basis, (first, second) = contrasts(np.eye(count))[1], np.triu_indices(count, 1)
    differences = basis[:, first] - basis[:, second]
    return basis, (differences[:, None] * differences).reshape(-1, len(first))


def pair_inverse(grams: Array, ridge: Array, count: int, times: Product | None) -> Product:
    """The same for the exact Hessian of `count` classes, from the Gram matrices of `Family.pair_curvature`."""
    (basis, products), width = _pair_products(count), len(ridge)
    hessian = (products @ grams.reshape(len(grams), -1)).reshape(count - 1, -1, width, width).swapaxes(1, 2)

    def flat_times(rows: Array) -> Array:
        assert times is not None
        return (basis @ times(basis.T @ rows.reshape(len(rows), -1, width))).reshape(rows.shape)

    flat = inverse(hessian.reshape(len(basis) * width, -1), np.tile(ridge, len(basis)), times and flat_times)
    return lambda rows: basis.T @ flat((basis @ rows).ravel()).reshape(-1, width)


def conjugate_gradients(times: Product, precondition: Product, gradient: Array) -> Array:
    """H⁻¹·gradient: roughly while the optimum is far, and ever more closely as it nears."""
    step, residual = np.zeros_like(gradient), gradient
    direction = precondition(residual)
    size = np.vdot(residual, direction)
    goal = size * np.clip(size**0.5 if size > 0 else 0, 1e-6, 0.03)
    for _ in range(100):
        image = times(direction)
        curvature = np.vdot(direction, image)
        if not curvature > 0:
            break
        step += size / curvature * direction
        residual = residual - size / curvature * image
        preconditioned = precondition(residual)
        previous, size = size, np.vdot(residual, preconditioned)
        if size <= goal:
            break
        direction = preconditioned + size / previous * direction
    return step


def within_signs(
    step: Array, coef: Array, gradient: Array, hessian: Callable[[], Array], signs: Array
) -> Array:
    """The best step of the quadratic model after which ``coef − step`` has these signs: bounded least squares."""
    if ((coef - step) * signs >= 0).all():
        return step
    from scipy.optimize import nnls

    full = hessian()
    scale = np.where(signs, signs, 1) / np.sqrt(np.where(full.diagonal() > 0, full.diagonal(), 1))
    values, vectors = np.linalg.eigh(full * scale * scale[:, None])
    roots = np.sqrt(values[values > GRAM_ROUNDING])[:, None]
    vectors = vectors.T[values > GRAM_ROUNDING]
    factor, free = roots * vectors, signs == 0
    targets = np.atleast_2d((coef / scale) @ factor.T - (gradient * scale) @ (vectors / roots).T)
    # The free coefficients are projected out, and follow from the others.
    regression = np.linalg.pinv(factor[:, free])
    residual = np.eye(len(factor)) - factor[:, free] @ regression
    solved = np.zeros((len(targets), len(signs)))
    solved[:, ~free] = [nnls(residual @ factor[:, ~free], residual @ target)[0] for target in targets]
    solved[:, free] = (targets - solved @ factor.T) @ regression.T
    return coef - (solved * scale).reshape(coef.shape)
