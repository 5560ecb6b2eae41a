"""What the quadratic model of the loss forecasts for each swap, with the other coefficients fitted again."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from ...matrix import Array
from .design import SmallDesign
from .hessian import contrasts
from .losses import Gaussian
from .model import Model
from .objective import Quadratic

# This share of the curvature is added to it, so that duplicated features can be priced.
_JITTER = 1e-9


class Expansion(NamedTuple):
    """The loss to second order at a fit, over all the candidates. `coef` and `gradient` have a row a response.

    `cross` holds the Hessian's rows for the support, at `inside`, and `diagonal` its diagonal. The classes of a
    multinomial model share one Hessian: `coef` and `gradient` are rotated and scaled to make that so.
    """

    inside: Array
    coef: Array
    gradient: Array
    cross: Array
    diagonal: Array

    @classmethod
    def of(cls, candidates: Model, fit: Model) -> Expansion:
        inside, objective, loss = candidates.index_of(fit.columns.positions), candidates.objective, fit.loss
        if isinstance(objective, Quadratic):
            gradient = objective.at(candidates.starting_at(fit.columns.positions, fit.coef).coef).gradient
            cross, diagonal, classes = objective.gram[inside], objective.gram.diagonal(), objective.classes
        else:
            design, own = objective.design, fit.objective.exact.design
            assert isinstance(own, SmallDesign)
            eta = own.predict(fit.coef)
            curvature, classes = loss.curvature(eta), loss.class_curvature(eta)
            products = design.products(np.vstack([own.values * curvature, loss.slope(eta)]))[0]
            cross, gradient = np.split(products, [len(inside)])
            # The columns have unit mean square under the least-squares weights.
            diagonal = np.ones(design.width) if isinstance(loss, Gaussian) else design.squares(curvature)
        coef, gradient = np.atleast_2d(fit.coef, gradient)
        if classes is not None:
            values, vectors = contrasts(classes)
            roots = np.sqrt(values)[:, None]
            coef, gradient = roots * (vectors @ coef), vectors @ gradient / roots
        return cls(inside, coef, gradient, cross, diagonal)

    def conditioned(self, ridge: Array) -> tuple[Array, Array, Array]:
        """C, the inverse of the support's Hessian; B = C·cross; and d, what the support leaves of the diagonal."""
        jitter = _JITTER * self.diagonal.max() + 1e-300
        hessian = self.cross[:, self.inside] + np.diag(ridge[self.inside] + jitter)
        factor, failed = dpotrf(hessian)
        upper = np.triu(np.linalg.pinv(hessian, hermitian=True)) if failed else dpotri(factor)[0]
        inverse = upper + np.triu(upper, 1).T
        regression = inverse @ self.cross
        unexplained = self.diagonal + ridge - np.einsum("ij,ij->j", regression, self.cross)
        return inverse, regression, np.maximum(unexplained, jitter)


def feature_swaps(local: Expansion, ridge: Array, signs: Array | None) -> tuple[Array, Array]:
    """The change in the objective when ``inside[i]`` leaves and j enters, at [i, j]; and when it only leaves.

    They are (d_j·|β_i|² + 2·B_ij·β_i·g_j − C_ii·|g_j|²) / 2(C_ii·d_j + B_ij²), and |β_i|² / 2·C_ii.
    """
    inverse, regression, unexplained = local.conditioned(ridge)
    coef, gradient, variances = local.coef, local.gradient, np.maximum(inverse.diagonal(), 1e-300)
    sizes = (coef * coef).sum(axis=0)
    changes = (coef.T @ gradient) * regression
    changes += np.column_stack([sizes, -variances]) / 2 @ [unexplained, (gradient * gradient).sum(axis=0)]
    changes /= regression * regression + variances[:, None] * unexplained
    if signs is not None:
        # The newcomer's coefficient has the sign of B_ij·β_i / C_ii − g_j.
        entering = regression * (coef / variances)[:, :, None] - gradient[:, None]
        changes[(entering * signs < 0).all(axis=0)] = np.inf
    return changes, sizes / variances / 2


def group_swaps(local: Expansion, ridge: Array, gram: Array, codes: Array) -> tuple[Array, Array]:
    """The same for groups, numbered by `codes`: the rows are those of the support, and the columns all of them.

    A group G is worth β_Gᵀ·(C_GG)⁻¹·β_G / 2. One that enters gains g_Hᵀ·(D_HH)⁻¹·g_H / 2, where g is the
    gradient and D the Hessian, given the support less G.
    """
    inverse, regression, _ = local.conditioned(ridge)
    own, jitter = codes[local.inside], _JITTER * local.diagonal.max()
    belongs = 1.0 * (own == np.unique(own)[:, None])
    # With each group's block of C whitened, what its leaving changes is a sum over its members.
    blocks = inverse * (belongs.T @ belongs + _JITTER * np.eye(len(own)))
    whitening = np.linalg.inv(np.linalg.cholesky(blocks))
    coef, whitened = whitening @ local.coef.T, whitening @ regression
    worth, gains = belongs @ (coef * coef).sum(axis=1) / 2, np.zeros((len(belongs), codes.max() + 1))
    for group in np.setdiff1d(codes, own):
        members = np.flatnonzero(codes == group)
        given = gram[np.ix_(members, members)] - local.cross[:, members].T @ regression[:, members]
        released = whitened[:, members].T * belongs[:, None]
        hessians = given + np.diag(ridge[members] + jitter) + released @ whitened[:, members]
        gradients = local.gradient[:, members].T - released @ coef
        gains[:, group] = (gradients * np.linalg.solve(hessians, gradients)).sum(axis=(1, 2)) / 2
    return worth[:, None] - gains, worth
