"""How rough each term may be: the prior variances of its coefficients that make the data likeliest.

It sees only the log-likelihood's quadratic model, ``Σ bᵀβ − βᵀHβ / 2`` over the responses. Each term in turn gets
its best variances given the others (Tipping and Faul's update, for a block), or none unless it earns them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from ...matrix import Array

# A term's variances are scale · shape^power + floor, as multiples of its best-known coefficient's error variance.
# A power of 1 is a spline, and 0.5 a random walk. The floor lets repeated values have effects of their own.
_SCALES, _POWERS, _FLOORS = (
    10 ** np.arange(-1, 8.1, 1 / 3),
    (0.5, 0.75, 1, 1.5),
    np.array([0, 0.15, 0.5, 1.5, 5]),
)
# In log-likelihood, what a floor must gain.
_FLOOR_COST = 2.0
# A coefficient that would be shrunk to under this share of its estimate is left out.
_LEAST_SHARE = 0.05
_JITTER = 1e-10


class Prior(NamedTuple):
    """`gain` is the log of the Bayes factor over leaving the term out."""

    gain: float
    variances: Array


def best_prior(scores: Array, information: Array, shape: Array, freedom: int) -> Prior:
    """For independent coefficients, with squared `scores` summed over `freedom` responses.

    With r = variance · information, the gain is ``Σ (score · r / (1 + r) / information − freedom · log(1 + r)) / 2``.
    """
    if not (top := information.max()) > 0:
        return Prior(0.0, 0 * shape)
    smooth = np.concatenate([np.outer(_SCALES, shape**power) for power in _POWERS])
    variances = (smooth[:, None] + _FLOORS[:, None]) / top
    ratios = variances * information
    gains = ((variances / (1 + ratios)) @ scores - freedom * np.log1p(ratios).sum(axis=2)) / 2
    gains[:, 1:] -= _FLOOR_COST
    best = np.unravel_index(gains.argmax(), gains.shape)
    return Prior(float(gains[best]), variances[best] * (ratios[best] > _LEAST_SHARE / freedom))


class Evidence:
    """`precisions` are those of the columns' priors: 0 for a free coefficient, and infinite for one left out."""

    def __init__(self, hessian: Array, moments: Array, precisions: Array, freedom: int) -> None:
        self.hessian, self.moments, self.precisions, self.freedom = hessian, moments, precisions, freedom
        self._factored: tuple[Array, Array, Array] | None = None

    def prior(self, columns: Array, shape: Array) -> Prior:
        """The best for these columns, given all the others."""
        is_other = np.isfinite(self.precisions)
        is_other[columns] = False
        others, factor, whitened = self._factor(np.flatnonzero(is_other))
        cross = solve_triangular(
            factor, self.hessian[np.ix_(others, columns)], lower=True, check_finite=False
        )
        own = self.hessian[np.ix_(columns, columns)]
        # Made independent in their order, from smooth to rough, the columns keep nearly the priors that they had.
        root = _root(own - cross.T @ cross, own.diagonal().max())
        scores = solve_triangular(
            root, self.moments[:, columns].T - cross.T @ whitened, lower=True, check_finite=False
        )
        return best_prior(
            (scores**2).sum(axis=1) * root.diagonal() ** 2, root.diagonal() ** 2, shape, self.freedom
        )

    def set(self, columns: Array, variances: Array) -> None:
        self.precisions[columns] = np.divide(
            1, variances, out=np.full(len(columns), np.inf), where=variances > 0
        )
        self._factored = None if variances.any() else self._factored

    def n_effective(self) -> float:
        """The effective number of coefficients for each response: the trace of the hat matrix."""
        kept, factor, _ = self._factor(np.flatnonzero(np.isfinite(self.precisions)))
        inverse = solve_triangular(
            factor, np.diag(np.sqrt(self.precisions[kept])), lower=True, check_finite=False
        )
        return len(kept) - float(np.sum(inverse**2))

    def _factor(self, kept: Array) -> tuple[Array, Array, Array]:
        if self._factored is None or not np.array_equal(kept, self._factored[0]):
            hessian = self.hessian[np.ix_(kept, kept)] + np.diag(self.precisions[kept])
            factor = _root(hessian, hessian.diagonal())
            self._factored = (
                kept,
                factor,
                solve_triangular(factor, self.moments[:, kept].T, lower=True, check_finite=False),
            )
        return self._factored


def _root(hessian: Array, size: Array) -> Array:
    """Cholesky's factor, of a matrix that may be singular, or a little indefinite by rounding beside this size."""
    ridge = np.where(size > 0, size, 1) * np.eye(len(hessian))
    for jitter in _JITTER * 1e3 ** np.arange(3):
        try:
            return cholesky(hessian + jitter * ridge, lower=True, check_finite=False)
        except np.linalg.LinAlgError:
            continue
    return cholesky(hessian + len(hessian) * ridge, lower=True)
