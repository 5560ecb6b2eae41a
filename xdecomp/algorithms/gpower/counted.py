"""A given number of weights in each component, chosen for the variance that the scores explain in all features.

This is our addition to the paper, whose objective is the variance of the scores themselves. The data enters as a
factor model: each feature is ``F.T @ z``, for r latent variables z of unit variance, plus noise of variance λ.
Weights W (k, features) give scores with ``T = F @ W.T``, which explain

    trace((T.T @ T + λ W @ W.T)⁻¹ @ T.T @ K @ T),     K = F @ diag(relevance) @ F.T.

For a fixed target ``x.T @ z``, the best weights on a support are a ridge regression, and for fixed weights the
best target is ``K @ F @ w``. The two alternate while the support shrinks.

F comes from `nystrom`, and `_relevance` keeps chance correlations from hiding a sparse component. Each component starts
at one of the k leading modes, after a varimax rotation. Backward elimination brings it to its count, and exchanges
follow for as long as they gain.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from ...linalg.rounding import GRAM_ROUNDING
from ...linalg.selection import first_best, largest
from ...linalg.varimax import varimax
from ...matrix import Array
from ...runtime import report
from ...runtime.caching import cached_property
from .request import Request, Solution, above_rank

# Latent variables beyond k. More of them gained nothing on held-out rows.
_EXTRA_FACTORS = 35
# λ is the mean variance outside the model, plus this share of what k modes leave, for the sample's own error.
_RIDGE = 0.1
_ELIMINATION_STEPS = 16
# Each component eliminates among so many features. A quarter as many lose variance on fields, with few weights.
_LEAST_CANDIDATES = 4096
# So few chance correlations do no harm, however short the data.
_FEW_FEATURES = 50


@dataclass(frozen=True, eq=False)
class FactorModel:
    """`factor` is Fᵀ (features, r), `importance` is K (r, r), and `ridge` is λ."""

    factor: Array
    importance: Array
    ridge: float
    non_negative: bool

    @cached_property
    def deviations(self) -> Array:
        return np.sqrt(np.vecdot(self.factor, self.factor) + self.ridge)

    def explained(self, weights: Array) -> float:
        scores = weights @ self.factor
        covariance = scores @ scores.T + self.ridge * weights @ weights.T
        return float(np.trace(np.linalg.lstsq(covariance, scores @ self.importance @ scores.T)[0]))

    def regression(self, part: Array, targets: Array) -> Array:
        """``(F_S.T @ F_S + λ I)⁻¹ @ F_S.T @ targets`` for these rows of `factor`, solved on the shorter side."""
        is_short = len(part) < part.shape[1]
        gram = part @ part.T if is_short else part.T @ part
        gram.reshape(-1)[:: len(gram) + 1] += self.ridge
        # NumPy's `solve` spends longer on its checks than on so small a system.
        solved = lapack.dgesv(gram.T, part @ targets if is_short else targets, overwrite_a=True)[2]
        return solved if is_short else part @ solved

    def given(self, weights: Array) -> FactorModel:
        """What is left after the regression on these scores."""
        basis = np.linalg.qr((weights @ self.factor).T)[0]
        rest = np.eye(len(basis)) - basis @ basis.T
        factor = self.factor - (self.factor @ basis) @ basis.T
        return replace(self, factor=factor, importance=rest @ self.importance @ rest)

    def levelled(self, count: int) -> FactorModel:
        """With the `count` leading modes made equal. They will all be fitted, in whichever rotation is sparsest."""
        values, vectors = np.linalg.eigh(self.importance)
        return replace(self, importance=(vectors * np.minimum(values, values[-count])) @ vectors.T)

    def merits(self, values: Array) -> Array:
        return values if self.non_negative else np.abs(values)


def counted(squares: Array, factor: Array, n_rows: float, allowed: Array, request: Request) -> Solution:
    """From a covariance's diagonal and its `nystrom` factor. Only the features in `allowed` get weights."""
    assert request.counts is not None
    unit, counts = squares.max(), request.counts.tolist()
    model = _factor_model(squares, factor, n_rows, request)
    candidates = _screened(model, allowed, request.k, max(_LEAST_CANDIDATES, 4 * sum(counts)))
    model = replace(model, factor=model.factor[candidates])
    solution = _in_turn(model, counts, request)
    if request.mu is not None:
        solution = _together(model, solution.weights, counts, request)
    weights = np.zeros((request.k, len(squares)))
    weights[:, candidates] = solution.weights
    traces = [[value * unit for value in trace] for trace in solution.traces]
    return Solution(weights, traces, solution.converged)


def _in_turn(model: FactorModel, counts: list[int], request: Request) -> Solution:
    """Each component starts at one of the rotated leading modes, and explains what the earlier ones leave."""
    k, (size, r) = request.k, model.factor.shape
    if request.mu is not None and np.ptp(request.mu):
        targets = np.eye(r)[np.argsort(np.argsort(-request.mu, kind="stable"))]
    else:
        targets = varimax(model.factor[:, :k].T) @ np.eye(k, r)
    weights, traces, converged = np.zeros((k, size)), [], True
    for j, (target, count) in enumerate(zip(targets, counts, strict=True)):
        rest = model.given(weights[:j]).levelled(k - j)
        starts = [
            _eliminate(rest, np.arange(size), sign * target, count, _ELIMINATION_STEPS)
            for sign in ((1, -1) if model.non_negative else (1,))
        ]
        values = np.array([rest.explained(start[None]) for start in starts])
        weights[j], trace = starts[first_best(values)], [values.max()]
        for step, value in zip(
            range(1, request.max_iter + 1), _exchanges(rest, weights[j], count), strict=False
        ):
            trace.append(value)
            report(f"component {j + 1}", step, objective=value)
            if _has_settled(trace, request.tol):
                break
        traces.append(trace)
        converged &= _has_settled(trace, request.tol)
    return Solution(weights, traces, converged)


def _together(model: FactorModel, weights: Array, counts: list[int], request: Request) -> Solution:
    """Revise each component in the light of all the others, for as long as the whole gains."""
    trace = [model.explained(weights)]
    for sweep in range(1, request.max_iter + 1):
        best = trace[-1]
        for j, count in enumerate(counts):
            revised = weights.copy()
            next(_exchanges(model.given(np.delete(weights, j, axis=0)), revised[j], count))
            if (value := model.explained(revised)) > best:
                weights, best = revised, value
        trace.append(best)
        report("block", sweep, objective=best)
        if _has_settled(trace, request.tol):
            break
    return Solution(weights, [trace], _has_settled(trace, request.tol))


def _has_settled(trace: list[float], tol: float) -> bool:
    return trace[-1] - trace[-2] <= tol * trace[-2]


def _eliminate(model: FactorModel, support: Array, target: Array, count: int, steps: int) -> Array:
    """Backward elimination: regress, drop the smallest weights, and aim again, until `count` are left."""
    weights = np.zeros(len(model.factor))
    sizes = iter(np.geomspace(len(support), min(count, len(support)), steps + 1)[1:].round().astype(int))
    while support.size:
        own = model.regression(part := model.factor.take(support, axis=0), target)
        merits = model.merits(own) * model.deviations[support]
        kept = largest(merits, next(sizes, count)) & (merits > GRAM_ROUNDING * np.abs(merits).max())
        if kept.all() and len(support) <= count:
            weights[support] = own / np.linalg.norm(own)
            break
        target = model.importance @ (own @ part)
        support, target = support[kept], target / (np.linalg.norm(target) or 1)
    return weights


def _exchanges(model: FactorModel, weights: Array, count: int) -> Iterator[float]:
    """Add the features that best fit the residual, and eliminate again. `weights` takes each change that gains."""
    best = model.explained(weights[None])
    while True:
        support, target = np.flatnonzero(weights), model.importance @ (weights @ model.factor)
        part = model.factor[support]
        residual = target - model.regression(part, target) @ part if support.size else target
        merits = model.merits(model.factor @ residual) / model.deviations
        merits[support] = np.inf
        wider = np.flatnonzero(largest(merits, count + max(count // 4, 2)))
        rival = _eliminate(model, wider, target, count, 3)
        if (value := model.explained(rival[None])) > best:
            weights[:], best = rival, value
        yield best


def _factor_model(squares: Array, factor: Array, n_rows: float, request: Request) -> FactorModel:
    """In units of the largest column, and in the coordinates where K is diagonal and descending."""
    k, unit = request.k, squares.max()
    modes, squares = np.vecdot(factor, factor) / unit, squares / unit
    if len(modes) < k:
        raise above_rank(k, len(modes))

    def importance(relevance: Array) -> tuple[Array, Array]:
        """K's eigenpairs, descending. F's rows are orthogonal, so only features above the floor add work."""
        above = np.flatnonzero(relevance > (floor := relevance.min()))
        part = factor[:, above] * np.sqrt((relevance[above] - floor) / unit)
        values, vectors = np.linalg.eigh(part @ part.T + np.diag(floor * modes))
        return values[::-1], vectors.T[::-1] / np.sqrt(unit)

    # Sparse components that chance hides from the leading modes still show in the largest columns.
    assert request.counts is not None
    place = -min(request.counts.sum() + 1, len(squares))
    is_large = squares > np.partition(squares, place)[place] * (1 + 1e-6)
    relevance = np.maximum(_relevance(factor[:k] / np.sqrt(unit), squares, n_rows), is_large)
    for _ in range(2):
        relevance = _relevance(importance(relevance)[1][:k] @ factor, squares, n_rows)
    values, rotation = (part[: k + _EXTRA_FACTORS] for part in importance(relevance))
    factor, total = factor.T @ rotation.T, squares.sum()
    # Data of rank k leaves nothing, and the regressions still need a ridge.
    noise = max(total - np.vdot(factor, factor), 0) + _RIDGE * max(
        total - modes[:k].sum(), 1e-3 * modes[k - 1]
    )
    return FactorModel(factor, np.diag(values), noise / np.count_nonzero(squares), request.non_negative)


def _relevance(modes: Array, squares: Array, n_rows: float) -> Array:
    """The share of what k modes explain in each feature that is beyond chance, ``(1 − (k + log p) / χ²)₊``.

    With far more features than rows, chance correlations would otherwise outweigh a sparse component. Where
    most features are beyond chance, or the rows are as many, the floor rises to 1 and all count alike.
    """
    size, k = np.count_nonzero(squares), len(modes)
    explained = np.einsum("ij,ij->j", modes, modes)
    chance = (k + np.log(size)) * np.maximum(squares - explained, 0) / max(n_rows - k, 1)
    shares = np.maximum(explained - chance, 0) / np.where(explained > 0, explained, 1)
    harmless = max(int(np.count_nonzero(shares)), n_rows, _FEW_FEATURES)
    return np.maximum(shares, np.clip((harmless / size) ** 2, 1e-3, 1))


def _screened(model: FactorModel, columns: Array, k: int, size: int) -> Array:
    """Backward elimination for all k modes at once, which spares each component its widest steps."""
    modes = np.eye(model.factor.shape[1], k)
    while len(columns) > size:
        weights = model.regression(
            model.factor if len(columns) == len(model.factor) else model.factor[columns], modes
        )
        merits = (weights**2 @ (1 / np.einsum("ij,ij->j", weights, weights))) * model.deviations[columns] ** 2
        columns = columns[largest(merits, max(len(columns) // 2, size))]
    return columns
