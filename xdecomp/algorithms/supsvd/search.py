"""Maximum likelihood by subspace iteration: solve exactly in a small basis, then add the gradient to it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...linalg.orthogonal import orthonormalize
from ...matrix import Array
from ...runtime import report
from .likelihood import NOISE_FLOOR, Estimate, Likelihood

# The ends of the model's range, PCA and reduced-rank regression, each have an optimum near them.
_STARTS = (1.0, 1e-3)
_STEPS_PER_BASIS = 8
_WHOLE_SPACE = 48
_ROUNDING = 1e-15
_NEW_SHARE = 1e-8
_EXPLORED = 1e-4


@dataclass(frozen=True)
class Moments:
    """The data's covariance S as a product, scaled to a trace of 1, and ``H = cross @ cross.T``.

    `probes` are random combinations of the observations, from which the search finds what Y does not show.
    """

    times: Callable[[Array], Array]
    cross: Array
    probes: Array
    n_features: int


@dataclass(frozen=True)
class Optimum:
    """`projected` is ``V.T @ S @ V``. The trace holds the estimate's value at the start and after each step."""

    estimate: Estimate
    projected: Array
    trace: list[float]
    converged: bool


def basis_limit(k: int) -> int:
    return max(9 * k, _WHOLE_SPACE)


class _Basis:
    """Orthonormal vectors, S times them, and the likelihood within their span."""

    def __init__(self, moments: Moments, vectors: Array, images: Array) -> None:
        self.moments, self.vectors, self.images = moments, vectors, images
        self.cross, total = vectors.T @ moments.cross, vectors.T @ images
        self.total, supervised = (total + total.T) / 2, self.cross @ self.cross.T
        self.likelihood = Likelihood(supervised, self.total - supervised, moments.n_features)

    def extended(self, candidates: Array) -> _Basis:
        """With the part of these vectors that is new: one product with the data."""
        fresh = _beyond(self.vectors, candidates)
        if not fresh.size:
            return self
        images = np.hstack([self.images, self.moments.times(fresh)])
        return _Basis(self.moments, np.hstack([self.vectors, fresh]), images)

    def gradients(self, estimate: Estimate, principal: Array) -> Array:
        """Where the loadings want to go, and where the principal directions do."""
        loadings, reliability = estimate.loadings, estimate.reliability
        supervised = self.moments.cross @ (self.cross.T @ loadings)
        images = self.images @ np.hstack([loadings * reliability, principal])
        images[:, : len(reliability)] += supervised * (1 - reliability)
        return images


def _beyond(known: Array, candidates: Array) -> Array:
    """An orthonormal basis of what these vectors add, without the parts so small that rounding sets them."""
    floors = np.maximum(_NEW_SHARE * np.sqrt(np.einsum("ij,ij->j", candidates, candidates)), 10 * _ROUNDING)
    candidates = candidates - known @ (known.T @ candidates)
    gram = candidates.T @ candidates
    lengths = np.sqrt(gram.diagonal())
    inverse = 1 / np.where(lengths > floors, lengths, np.inf)
    values, rotation = np.linalg.eigh(gram * inverse * inverse[:, None])
    kept = np.flatnonzero(values > 1e-6)[::-1][: len(known) - known.shape[1]]
    fresh = candidates @ (inverse[:, None] * rotation[:, kept] / np.sqrt(values[kept]))
    return orthonormalize(fresh - known @ (known.T @ fresh)) if kept.size else fresh


def maximise(moments: Moments, k: int, max_iter: int, tol: float) -> Optimum:
    """Stop once a new basis raises the log-likelihood per observation by less than `tol`."""
    basis, trace = _first_basis(moments, k), list[float]()
    estimate = max(
        (basis.likelihood.at(basis.likelihood.directions(start)[:, :k]) for start in _STARTS),
        key=lambda candidate: round(candidate.value, 7),
    )
    trace.append(estimate.value)
    previous, converged, captured = estimate.loadings, False, -np.inf
    while len(trace) <= max_iter:
        before, captured_before = estimate.value, captured
        # Rounding in the noise variance bounds what can be resolved.
        least = max(tol, _ROUNDING / estimate.noise_variance)
        estimate = _climb(
            basis.likelihood, estimate, least, min(_STEPS_PER_BASIS, max_iter + 1 - len(trace)), trace
        )
        report(f"rank {k}", len(trace) - 1, gain=estimate.value - before)
        principal = basis.likelihood.directions(1)
        captured = np.vdot(principal[:, :k], basis.total @ principal[:, :k])
        # An optimum near the regression settles at once, before the basis can show one near PCA.
        is_explored = captured - captured_before <= max(least, _EXPLORED) * estimate.noise_variance
        if is_explored and estimate.value - before <= least:
            rival = _best_restart(basis.likelihood, k, least)
            if converged := rival.value <= estimate.value + 100 * least:
                break
            estimate = rival
            trace[-1] = estimate.value
        candidates, loadings = basis.gradients(estimate, principal[:, :k]), estimate.loadings
        if len(basis.total) + 2 * k > basis_limit(k) and len(basis.total) < len(basis.vectors):
            keep = [previous, principal[:, : 2 * k], basis.likelihood.directions(_STARTS[1])[:, :k]]
            kept = np.hstack([loadings, _beyond(loadings, np.hstack(keep))])
            basis, loadings = _Basis(moments, basis.vectors @ kept, basis.images @ kept), kept.T @ loadings
        basis = basis.extended(candidates)
        previous = np.vstack([loadings, np.zeros((len(basis.total) - len(loadings), k))])
        estimate = replace(estimate, loadings=previous)
    loadings = estimate.loadings
    projected = loadings.T @ basis.total @ loadings
    return Optimum(replace(estimate, loadings=basis.vectors @ loadings), projected, trace, converged)


def _first_basis(moments: Moments, k: int) -> _Basis:
    size, cross = len(moments.cross), moments.cross
    if size <= basis_limit(k):
        return _Basis(moments, np.eye(size), moments.times(np.eye(size)))
    values, rotation = np.linalg.eigh(cross.T @ cross)
    regression = cross @ rotation[:, values > NOISE_FLOOR][:, ::-1][:, :k]
    vectors = orthonormalize(np.hstack([regression, moments.probes[:, : k + 2]]))
    return _Basis(moments, vectors, moments.times(vectors))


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
