"""Maximum likelihood by subspace iteration: solve exactly in a small basis, then add the gradient to it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...linalg.orthogonal import orthonormalize
from ...linalg.rounding import GRAM_ROUNDING
from ...matrix import Array
from ...runtime import report
from .likelihood import Estimate, Likelihood
from .statistics import Statistics

# The ends of the model's range, PCA and reduced-rank regression, each have an optimum near them.
_STARTS = (1.0, 1e-3)
_STEPS_PER_BASIS = 8
# The basis may always hold this many vectors, so narrow data is searched whole.
_WHOLE_SPACE = 48
# The rounding of a total of 1, and the share of its length that a vector must add to the basis.
_EPSILON, _NEW_SHARE = 1e-15, 1e-8
# Enough for a start, or for a fold.
ROUGH_TOL = 1e-4


@dataclass(frozen=True)
class Optimum:
    """`loadings` span the estimate's axes Q, and `projected` is ``Q.T @ S @ Q``.

    The trace holds the estimate's value at the start and after each step.
    """

    estimate: Estimate
    loadings: Array
    projected: Array
    trace: list[float]
    converged: bool

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(np.linalg.eigvalsh(self.projected) > GRAM_ROUNDING))


def _basis_limit(k: int) -> int:
    return max(9 * k, _WHOLE_SPACE)


def basis_bytes(size: int, k: int) -> int:
    """The search's vectors and their images."""
    return 16 * size * min(_basis_limit(k), size)


class _Basis:
    """Orthonormal vectors, S times them, and the likelihood within their span."""

    def __init__(self, statistics: Statistics, vectors: Array, images: Array) -> None:
        self.statistics, self.vectors, self.images = statistics, vectors, images
        self.likelihood = statistics.within(vectors, images)
        self.total = self.likelihood.total

    def extended(self, candidates: Array) -> _Basis:
        """With the part of these vectors that is new: one product with the data."""
        fresh = _beyond(self.vectors, candidates)
        if not fresh.size:
            return self
        images = np.hstack([self.images, self.statistics.times(fresh)])
        return _Basis(self.statistics, np.hstack([self.vectors, fresh]), images)

    def gradients(self, estimate: Estimate, principal: Array) -> Array:
        """Where the loadings want to go, and where the principal directions do."""
        axes = estimate.loadings
        gradient = self.statistics.gradient(self.vectors @ axes, self.images @ axes, estimate.reliability)
        return np.hstack([gradient, self.images @ principal])


def _beyond(known: Array, candidates: Array) -> Array:
    """An orthonormal basis of what these vectors add, without the parts so small that rounding sets them."""
    floors = np.maximum(_NEW_SHARE * np.sqrt(np.einsum("ij,ij->j", candidates, candidates)), 10 * _EPSILON)
    candidates = candidates - known @ (known.T @ candidates)
    gram = candidates.T @ candidates
    lengths = np.sqrt(gram.diagonal())
    inverse = 1 / np.where(lengths > floors, lengths, np.inf)
    values, rotation = np.linalg.eigh(gram * inverse * inverse[:, None])
    kept = np.flatnonzero(values > 1e-6)[::-1][: len(known) - known.shape[1]]
    fresh = candidates @ (inverse[:, None] * rotation[:, kept] / np.sqrt(values[kept]))
    return orthonormalize(fresh - known @ (known.T @ fresh)) if kept.size else fresh


def maximise(statistics: Statistics, k: int, max_iter: int, tol: float) -> Optimum:
    """Stop once a new basis raises the log-likelihood per observation by less than `tol`."""
    size = statistics.covariance.size
    if not k:
        none = np.empty((size, 0))
        estimate = statistics.within(none, none).at(none[:0])
        return Optimum(replace(estimate, loadings=none), none, none[:0], [estimate.value], True)
    basis, trace = _first_basis(statistics, k), list[float]()
    estimate = max(
        (basis.likelihood.at(basis.likelihood.directions(start)[:, :k]) for start in _STARTS),
        key=lambda candidate: round(candidate.value, 7),
    )
    trace.append(estimate.value)
    previous, converged, captured = estimate.loadings, False, -np.inf
    while len(trace) <= max_iter:
        before, captured_before = estimate.value, captured
        # Rounding in the noise variance bounds what can be resolved.
        least = max(tol, _EPSILON / estimate.noise_variance)
        estimate = _climb(
            basis.likelihood, estimate, least, min(_STEPS_PER_BASIS, max_iter + 1 - len(trace)), trace
        )
        report(f"rank {k}", len(trace) - 1, gain=estimate.value - before)
        principal = basis.likelihood.directions(1)
        captured = np.vdot(principal[:, :k], basis.total @ principal[:, :k])
        # An optimum near the regression settles at once, before the basis can show one near PCA.
        is_explored = captured - captured_before <= max(least, ROUGH_TOL) * estimate.noise_variance
        if is_explored and estimate.value - before <= least:
            rival = _best_restart(basis.likelihood, k, least)
            if converged := rival.value <= estimate.value + 100 * least:
                break
            estimate = rival
            trace[-1] = estimate.value
        candidates, loadings = basis.gradients(estimate, principal[:, :k]), estimate.loadings
        if len(basis.total) + 2 * k > _basis_limit(k) and len(basis.total) < len(basis.vectors):
            keep = [previous, principal[:, : 2 * k], basis.likelihood.directions(_STARTS[1])[:, :k]]
            kept = np.hstack([loadings, _beyond(loadings, np.hstack(keep))])
            basis, loadings = _Basis(statistics, basis.vectors @ kept, basis.images @ kept), kept.T @ loadings
        basis = basis.extended(candidates)
        previous = np.vstack([loadings, np.zeros((len(basis.total) - len(loadings), k))])
        estimate = replace(estimate, loadings=previous)
    loadings = estimate.loadings
    projected = loadings.T @ basis.total @ loadings
    loadings = basis.vectors @ loadings
    return Optimum(replace(estimate, loadings=loadings), loadings, projected, trace, converged)


def _first_basis(statistics: Statistics, k: int) -> _Basis:
    size, cross = len(statistics.cross), statistics.cross
    if size <= _basis_limit(k):
        return _Basis(statistics, np.eye(size), statistics.times(np.eye(size)))
    values, rotation = np.linalg.eigh(cross.T @ cross)
    regression = cross @ rotation[:, values > GRAM_ROUNDING][:, ::-1][:, :k]
    # A search over ranks may pass the one that the probes were drawn for. Their images then make up the number.
    vectors = orthonormalize(np.hstack([regression, statistics.probes[:, : k + 2]]))
    while (lacking := k + 2 - vectors.shape[1]) > 0:
        vectors = orthonormalize(np.hstack([vectors, statistics.times(vectors[:, -lacking:])]))
    return _Basis(statistics, vectors, statistics.times(vectors))


def _climb(
    likelihood: Likelihood, estimate: Estimate, least: float, steps: int, trace: list[float]
) -> Estimate:
    """Step until the gain is small beside what this basis has already given."""
    first = estimate.value
    for _ in range(steps):
        following = likelihood.step(estimate)
        gain = following.value - estimate.value
        if gain > -least:
            # A loss this small is rounding, and the step has still brought the loadings closer.
            estimate = replace(following, value=max(following.value, estimate.value))
        trace.append(estimate.value)
        if gain <= max(least / 100, 1e-2 * (estimate.value - first)):
            break
    return estimate


def _best_restart(likelihood: Likelihood, k: int, least: float) -> Estimate:
    firsts = (likelihood.at(likelihood.directions(start)[:, :k]) for start in _STARTS)
    return max(
        (_climb(likelihood, first, least, _STEPS_PER_BASIS, []) for first in firsts), key=lambda e: e.value
    )
