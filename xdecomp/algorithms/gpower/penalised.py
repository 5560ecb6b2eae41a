"""The paper's four methods (Journée, Nesterov, Richtárik and Sepulchre 2010): l1 or l0, single unit or block."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...linalg import Covariance
from ...linalg.nystrom import nystrom, principal_rows
from ...linalg.selection import best_first, first_best, near_largest
from ...linalg.varimax import varimax
from ...matrix import Array
from ...runtime.caching import cached_property
from .iteration import (
    SHRINKAGE,
    TYPICAL_PRODUCTS,
    Ascent,
    Iteration,
    hard_threshold,
    on_pattern,
    project,
    soft_threshold,
)
from .request import Request, Solution, Unsolvable, above_rank

# Working sets begin at this size. Below it the steps are the paper's, one for one.
_MANY_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Penalised:
    """Fits of k components to one covariance, which share their starts."""

    covariance: Covariance
    n_rows: float
    k: int

    def single_unit(self, request: Request, known: Array) -> Solution:
        """One component after another, with ``A ← A − (A z) zᵀ`` between. `known` holds the first few weights."""
        assert request.rho is not None
        covariance, weights, traces, converged = self.covariance, list[Array](), [], True
        for j in range(self.k):
            if weights:
                covariance = covariance.projected(weights[-1], covariance.times(weights[-1]))
            if not covariance.squares.any():
                raise above_rank(self.k, j)
            if j < len(known):
                weights.append(known[j])
                traces.append([float(known[j] @ covariance.times(known[j]))])
                continue
            own = replace(request, rho=request.rho[j : j + 1])
            able, part, iteration = self._iteration(covariance, own, f"component {j + 1}")
            start = able == self._largest_column(covariance, weights)
            ascent = iteration.run(part, project(part, start[None, None] * 1.0))
            if not ascent.directions.any():
                raise Unsolvable(
                    f"rho={request.rho[j]} leaves component {j + 1} empty. Pass a rho further below 1, or "
                    "choose the number of weights with n_nonzero."
                )
            weights.append(self._spread(_final_weights(part, ascent.directions[0], own), able)[0])
            traces += ascent.traces
            converged &= bool(ascent.converged[0])
        return Solution(np.array(weights), traces, converged)

    def block(self, request: Request) -> Solution:
        """All components at once. The best of several starts wins, among those that leave none empty."""
        able, part, ascent = self._block_ascent(request)
        complete = ~ascent.empty.any(axis=1)
        if not complete.any():
            raise self._empty_block(request, ascent)
        best = first_best(np.where(complete, [trace[-1] for trace in ascent.traces], -np.inf))
        weights = self._spread(_final_weights(part, ascent.directions[best], request), able)
        return Solution(weights, [ascent.traces[best]], bool(ascent.converged[best]))

    def _iteration(
        self, covariance: Covariance, request: Request, stage: str
    ) -> tuple[Array, Covariance, Iteration]:
        """The features that can be active, their covariance, and the iteration for these penalties."""
        assert request.rho is not None
        size, is_l1 = covariance.size, request.reg == "l1"
        # The paper's μ multiplies both a projection and its threshold, so it cancels here.
        thresholds = np.sqrt(covariance.squares.max()) * (request.rho if is_l1 else np.sqrt(request.rho))
        # A column no longer than the threshold can never be active.
        able = np.flatnonzero(covariance.squares > thresholds.min() ** 2)
        if not able.size or SHRINKAGE * len(able) > size:
            able = np.arange(size)
        part = (
            covariance
            if len(able) == size
            else covariance.restricted(able, len(thresholds) * TYPICAL_PRODUCTS)
        )
        return (
            able,
            part,
            Iteration(
                partial(soft_threshold if is_l1 else hard_threshold, thresholds=thresholds),
                np.ones(1) if request.mu is None else request.mu**2,
                request.non_negative,
                request.max_iter,
                request.tol,
                stage,
                working_sets=size * self.n_rows > _MANY_CELLS,
            ),
        )

    def _spread(self, values: Array, columns: Array) -> Array:
        whole = np.zeros((len(values), self.covariance.size))
        whole[:, columns] = values
        return whole

    @cached_property
    def _modes(self) -> Array:
        values, vectors = self.covariance.leading(self.k)
        return (vectors * np.sqrt(values)).T

    def _largest_column(self, deflated: Covariance, earlier: list[Array]) -> int:
        """Equal columns, as in standardised data, are ranked by the leading mode of what is left."""
        if np.count_nonzero(tied := near_largest(deflated.squares)) == 1:
            return int(tied.argmax())
        factor = self._modes
        for weights in earlier:
            factor = factor - np.outer(factor @ weights, weights)
        return first_best(np.where(tied, np.abs(principal_rows(factor)[:1]).sum(axis=0), -1))

    @cached_property
    def _block_starts(self) -> Array:
        """Pivoted columns, columns that stand for the leading modes, those modes, and their varimax rotation."""
        factor, k = nystrom(self.covariance, self.k), self.k
        if len(factor) < k:
            raise above_rank(k, len(factor))
        modes, pivots = factor[:k].copy(), np.stack([_pivots(factor, k), _pivots(factor[:k], k)])
        del factor
        columns = project(self.covariance, 1.0 * (pivots[..., None] == np.arange(self.covariance.size)))
        return np.stack([*columns, modes, varimax(modes) @ modes])

    def _block_ascent(self, request: Request) -> tuple[Array, Covariance, Ascent]:
        assert request.mu is not None
        # The component with the largest μ starts at the strongest direction.
        able, part, iteration = self._iteration(self.covariance, request, "block")
        starts = self._block_starts[:, np.argsort(best_first(request.mu))[:, None], able]
        if request.non_negative:
            starts *= np.where(np.vecdot(starts, np.abs(starts)) < 0, -1, 1)[..., None]
        return able, part, iteration.run(part, starts)

    def _empty_block(self, request: Request, ascent: Ascent) -> Unsolvable:
        assert request.rho is not None
        empty = ascent.empty
        numbers = (np.flatnonzero(empty[empty.sum(axis=1).argmin()]) + 1).tolist()
        given = request.rho[0] if np.ptp(request.rho) == 0 else request.rho.tolist()
        return Unsolvable(
            f"rho={given} leaves component{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))} empty, "
            "because the block method measures every component against the largest feature. "
            f"rho={self._workable_rho(request):g} works here. Or pass a smaller k, standardize=True or "
            "block=False, or choose the number of weights with n_nonzero."
        )

    def _workable_rho(self, request: Request) -> float:
        """A lower penalty that fills every component. Only a trial can tell, as components take from each other."""
        assert request.rho is not None
        power = 1 if request.reg == "l1" else 2
        reach = np.abs(self._block_starts).max(axis=2).min(axis=1).max()
        level = min(reach / np.sqrt(self.covariance.squares.max()), request.rho.max() ** (1 / power))
        for share in 0.7 ** np.arange(1, 7).cumsum():
            rho = float(f"{(share * level) ** power:.2g}")
            if not self._block_ascent(replace(request, rho=np.full(self.k, rho)))[2].empty.any(axis=1).all():
                return rho
        return 0


def _final_weights(covariance: Covariance, directions: Array, request: Request) -> Array:
    """Unit weights. The l1 penalty has shrunk them, so there it only sets the pattern, and they are refitted."""
    weights = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    if request.reg == "l0":
        return weights
    support = np.flatnonzero(weights.any(axis=0))
    part, kept = covariance.restricted(support), weights[:, support]
    if request.mu is None and not request.non_negative:
        weights[0, support] = part.leading(1, request.seed)[1][:, 0]
        return weights
    mu, rule = np.ones(1) if request.mu is None else request.mu, partial(on_pattern, pattern=kept != 0)
    refit = Iteration(rule, mu, request.non_negative, request.max_iter, request.tol / 100, "refit")
    weights[:, support] = refit.run(part, project(part, kept[None] * mu[:, None])).directions[0]
    return weights


def _pivots(factor: Array, k: int) -> Array:
    """k columns of the factor, each the longest once the earlier ones are regressed out."""
    basis, pivots, remaining = (
        np.zeros((k, len(factor))),
        np.zeros(k, int),
        np.einsum("ij,ij->j", factor, factor),
    )
    for j in range(k):
        pivots[j] = first_best(np.where(near_largest(remaining), np.abs(factor[0]), -1))
        column = factor[:, pivots[j]] - (basis @ factor[:, pivots[j]]) @ basis
        basis[j] = column / (np.linalg.norm(column) or 1)
        remaining = remaining - (basis[j] @ factor) ** 2
    return pivots
