"""The marginal likelihood of each model of a pool's features, by Laplace's method at that model's own optimum.

A model is a set of the pool's features, or groups, numbered from 0. Their coefficients have a normal prior, and
those of the columns that are always kept have a flat one. A dispersion that the family leaves open is integrated
out, and scales the prior, which for least squares is exact.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import log_ndtr

from ...matrix import Array
from ..fsa.core.hessian import contrasts
from ..fsa.core.model import Model
from ..fsa.core.newton import solve
from ..fsa.core.objective import Quadratic, exact_curvature, padded

Members = frozenset[int]

# Up to this many products for one Gram matrix of the pool, each forecast gets an expansion of its own.
_CHEAP_EXPANSION = 2**26
# Past that, the first expansion is trusted for a model whose predictor differs by a mean square under this.
_TRUSTED_MOVE = 0.01
# The flat prior, as a share of the others' precision; and the least ridge, as a share of the curvature.
_FLAT, _JITTER = 1e-9, 1e-11
# A loss under this share of the null model's counts as that much, so that the least ridge never decides.
_PERFECT = 1e-9


class Evidence:
    """`pool` holds the candidates, with the coefficients of a good model among them.

    `variance` is the prior's at that model's dispersion, and `inflation` rows carry the information of one.
    `groups` numbers each column's feature, or is -1 if it is always kept. `work` counts the fits and forecasts.
    """

    def __init__(self, pool: Model, variance: float, inflation: float) -> None:
        columns, family = pool.columns, pool.family
        self._kept, self._signs = columns.always_kept, columns.signs * ~columns.always_kept
        self.groups = np.full(pool.width, -1)
        self.groups[~self._kept] = np.unique(columns.codes[~self._kept], return_inverse=True)[1]
        sizes = np.bincount(self.groups[~self._kept])
        self.size, self.work = len(sizes), 0
        self.start: Members = frozenset(self.groups[np.atleast_2d(pool.coef).any(axis=0)].tolist()) - {-1}
        # Groups of one size are handled together, as stacks of their columns.
        firsts, own = sizes.cumsum() - sizes, np.flatnonzero(~self._kept)
        self._stacks = [own[firsts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]

        self._pool = pool = replace(pool, columns=replace(columns, signs=0 * columns.signs)).condensed()
        self._first, self._latest = self._expansion(pool.coef), pool.coef.copy()
        self._count = family.count / inflation
        left = max(self._count * (1 - self._kept.sum() / family.count), 1)
        self._freedom, self.floor = left * math.prod(family.responses), _PERFECT * family.null_value
        value = max(self._first.at(pool.coef).value, self.floor)
        precision = family.dispersion(value, len(self._index(self.start))) / self._count / variance
        self._ridge = precision * np.where(self._kept, _FLAT, 1) + _JITTER * self._first.gram.max()
        self._is_local = not family.is_quadratic and pool.width**2 * family.n_rows <= _CHEAP_EXPANSION
        self._fit = cache(self._fit_anew)
        self._shift = self.of(self.start) - self._scan(self._first, self.start)[-1]

    def of(self, members: Members) -> float:
        """The log of the marginal likelihood, up to a constant."""
        return self._fit(members)[0]

    def forecast(self, others: Members) -> Array:
        """About `of` these features with each one more, and last `of` these alone, from a quadratic model."""
        self.work += 1
        if not self._is_local:
            return self._scan(self._first, others) + self._shift
        logs = self._scan(self._expansion(self._coef(others)), others)
        return logs + (self.of(others) - logs[-1])

    def predictors(self, models: Sequence[Members]) -> Array:
        """Each one's at its optimum, from one read."""
        return self._pool.objective.predict(np.array([self._coef(members) for members in models]))

    def _coef(self, members: Members) -> Array:
        return padded(self._fit(members)[1], self._index(members), self._pool.width)

    def _index(self, members: Members) -> Array:
        # The last place is that of the columns which are always kept.
        inside = np.zeros(self.size + 1, bool)
        inside[[*members, -1]] = True
        return np.flatnonzero(inside[self.groups])

    def _expansion(self, coef: Array) -> Quadratic:
        return self._pool.objective.expanded(coef)

    def _dispersion(self, value: Array | float) -> Array | float:
        least = self._pool.family.least_dispersion
        if least is None:
            return 1.0
        return np.maximum(2 * self._count * np.maximum(value, self.floor) / self._freedom, least)

    def _log_likelihood(self, value: Array | float) -> Array:
        """From the loss with its ridge term, at the best dispersion."""
        dispersion = self._dispersion(value)
        return -self._count * value / dispersion - self._freedom / 2 * np.log(dispersion)

    def _log_signs(self, coef: Array, variances: Array, signs: Array, value: Array | float) -> Array:
        """A sign keeps half of the prior, and so much of the posterior. The last axis is summed."""
        errors = np.sqrt(variances * self._dispersion(value) / self._count)
        return ((math.log(2) + log_ndtr(coef * signs / errors)) * (signs != 0)).sum(axis=-1)

    def _fit_anew(self, members: Members) -> tuple[float, Array]:
        """log L(β) − βᵀ·R·β / 2 − log det(I + R⁻¹·H) / 2 at the optimum β, for the prior's precision R; and β."""
        self.work += 1
        index = self._index(members)
        ridge, columns = self._ridge[index], self._pool.columns.take(index)
        coef = self._latest[..., index]
        if not self._is_local:
            local = self._first.take(index)
            fit = solve(Model(local, columns, coef), ridge, rough=0.0) if local.classes is None else None
            if fit is not None and self._is_trusted(index, coef := fit.model.coef):
                return self._laplace(index, coef, fit.value, local.gram), coef
        objective = self._pool.objective.take(index)
        coef = solve(Model(objective, columns, coef), ridge, rough=0.0).model.coef
        self._latest[..., index] = coef
        point = objective.at(coef, exact_curvature)
        value = point.value + float(np.vdot(coef * ridge, coef)) / 2
        hessian = self._class_hessian(point.grams, point.eta) if objective.family.couples_responses else None
        return self._laplace(index, coef, value, point.grams[0] if hessian is None else hessian), coef

    def _is_trusted(self, index: Array, coef: Array) -> bool:
        if self._pool.family.is_quadratic:
            return True
        move, gram = -self._pool.coef, self._first.gram
        move[..., index] += coef
        return bool(np.vdot(move @ gram, move) < _TRUSTED_MOVE * np.median(gram.diagonal()))

    def _class_hessian(self, grams: Array, eta: Array) -> Array:
        """Over the contrasts between the classes, from the Gram matrices of `exact_curvature`."""
        count, width = len(eta), grams.shape[-1]
        first, second = np.triu_indices(count, 1)
        if len(grams) != len(first):
            return np.kron(np.diag(contrasts(self._pool.family.class_curvature(eta))[0]), grams[0])
        basis = contrasts(np.eye(count))[1]
        pairs = basis[:, first] - basis[:, second]
        blocks = np.tensordot(pairs[:, None] * pairs, grams, 1)
        return blocks.swapaxes(1, 2).reshape(-1, (count - 1) * width)

    def _laplace(self, index: Array, coef: Array, value: float, hessian: Array) -> float:
        """`hessian` is over all the contrasts of coupled responses. Others each have the same one."""
        ridge, family = np.resize(self._ridge[index], len(hessian)), self._pool.family
        hessian = hessian + np.diag(ridge)
        repeats = 1 if family.couples_responses else math.prod(family.responses)
        log = (
            self._log_likelihood(value) - repeats * (np.linalg.slogdet(hessian)[1] - np.log(ridge).sum()) / 2
        )
        if (signs := self._signs[index]).any():
            log += self._log_signs(coef, np.linalg.inv(hessian).diagonal(), signs, value).sum()
        return float(log)

    def _scan(self, local: Quadratic, others: Members) -> Array:
        """Laplace's on a quadratic. With gradient g and Hessian D given the others, a group gains gᵀD⁻¹g / 2."""
        moments, gram = np.atleast_2d(local.moments), local.gram
        if local.classes is not None:
            # The contrasts share one ridge, as if they had the same curvature.
            values, vectors = contrasts(local.classes)
            moments = vectors @ moments / np.sqrt(values)[:, None]
        inside, ridge = self._index(others), self._ridge
        cross = gram[inside]
        factor = np.linalg.cholesky(cross[:, inside] + np.diag(ridge[inside]))
        whitening = np.linalg.inv(factor)
        whitened, explained = (whitening @ cross).T, whitening @ moments[:, inside].T
        gradient = moments.T - whitened @ explained
        value = local.constant - float(np.vdot(explained, explained)) / 2
        logs = np.full(self.size + 1, self._log_likelihood(max(value, 0)))
        for stack in self._stacks:
            given = gram[stack[:, :, None], stack[:, None]] - whitened[stack] @ whitened[stack].mT
            values, vectors = _eigh(given)
            values = np.maximum(values, 0) + ridge[stack]
            coef = vectors @ (vectors.mT @ gradient[stack] / values[..., None])
            after = np.maximum(value - (coef * gradient[stack]).sum(axis=(1, 2)) / 2, 0)
            own = self._log_likelihood(after) - len(moments) * np.log(values / ridge[stack]).sum(axis=1) / 2
            if (signs := self._signs[stack]).any():
                variances = (vectors**2 / values[:, None]).sum(axis=-1)
                own += self._log_signs(coef[..., 0], variances, signs, after[:, None])
            logs[self.groups[stack[:, 0]]] = own
        logs[list(others)] = -np.inf
        return logs - len(moments) * np.log(factor.diagonal() / np.sqrt(ridge[inside])).sum()


def _eigh(stack: Array) -> tuple[Array, Array]:
    """LAPACK takes long over hundreds of 1 × 1 matrices."""
    return (stack[:, 0], np.ones_like(stack)) if stack.shape[-1] == 1 else np.linalg.eigh(stack)
