"""The singular vectors that a method works on, and the sequential methods on data too large to search whole."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import call
from typing import Any, NamedTuple

import numpy as np

from ...linalg import Covariance, Svd, truncated_svd
from ...linalg.nystrom import principal_rows
from ...linalg.roots import gram_root, whitening
from ...linalg.selection import TIE, best_first
from ...matrix import Array, Matrix, planner, side_by_side
from .constraints import turns
from .folds import SAMPLE, strips
from .selection import Rule, Selection, leverage_scores

# Every rule here changes the answer, so it follows the shape alone.
# The entries of the array that a sequential method searches: 1 MB, which stay in cache.
SEARCHED_CELLS = 2**17
# Up to this many rows, wide data has its singular vectors from AAᵀ, and more of them cost no read.
_FEW_ROWS = 1500
# The most singular vectors that are found without being asked for.
MOST_VECTORS = 256
# Past this count, picks are not made again: neither within a shortlist, nor in each fold.
MOST_REPICKED = 200


class Wanted(NamedTuple):
    """k, or the share of the variance that sets it; more singular vectors, if any; and the width of a sketch."""

    rank: float
    vectors: int = 0
    sketch: int = 0

    @property
    def directions(self) -> float:
        """The rank to plan the SVD's route for. A sketch costs nothing once the Gram matrix is known."""
        return int(self.rank) + self.sketch if self.sketch else max(self.rank, self.vectors)

    @classmethod
    def of(cls, method: str, shape: tuple[int, int], rank: float, count: int) -> Wanted:
        """A sequential method needs about as many directions as it makes picks, whatever k is."""
        (n, p), side, count = shape, min(shape), min(count, MOST_VECTORS)
        if method == "deim":
            return cls(rank, min(count, side))
        if method != "greedy":
            return cls(rank)
        # All the vectors make the search exact, which is worth more cells.
        if side <= MOST_VECTORS and side * p <= 6 * SEARCHED_CELLS:
            return cls(rank, side)
        if n <= min(p, _FEW_ROWS):
            return cls(rank, min(max(count, min(SEARCHED_CELLS // p, MOST_VECTORS // 2)), side))
        return cls(rank, 0, min(count + 10 - int(rank), side) if rank < count else 0)


@dataclass(frozen=True)
class Spectrum:
    """What the methods use of a matrix A with n rows: its leading right singular vectors and values.

    After those that were asked for, there may be rough ones from a sketch. `is_whole` tells that the vectors
    reach the rank. `squares` is the diagonal of AᵀA, and ``cross(columns)`` reads ``A.T @ A[:, columns]``.
    """

    n: int
    k: int
    vectors: Array
    values: Array
    is_whole: bool
    squares: Array
    cross: Callable[[Array], Array]

    @classmethod
    def of(cls, matrix: Matrix, n: int, wanted: Wanted, seed: int) -> tuple[Spectrum, Svd]:
        """k comes back no larger than the matrix's rank."""
        squares, rank, asked = matrix.column_squares(), wanted.rank, max(wanted.vectors, int(wanted.rank))

        def solve() -> Svd:
            svd = truncated_svd(matrix, asked or rank, random_state=seed)
            is_short = asked and rank < 1 and _reaching(svd.values**2, rank * squares.sum()) > svd.rank
            return truncated_svd(matrix, rank, random_state=seed) if is_short else svd

        steps: list[Callable[[], Any]] = [
            solve,
            lambda: _sketch(Covariance.of(matrix, 0), wanted.sketch, seed),
        ]
        svd, sketch = sharing_reads(steps, matrix) if wanted.sketch else (solve(), None)
        return cls._from(n, svd.right, svd.values, wanted, squares, matrix.gram_columns, sketch), svd

    @classmethod
    def of_covariance(cls, covariance: Covariance, n: int, wanted: Wanted, seed: int) -> Spectrum:
        """The same from AᵀA, which resamples of one matrix can share."""
        asked = count = max(wanted.vectors, int(wanted.rank))
        while True:
            energies, vectors = covariance.leading(count or 1, seed)
            reaching = _reaching(energies, wanted.rank * covariance.squares.sum()) if wanted.rank < 1 else 0
            if reaching <= len(energies) or len(energies) < count:
                break
            count = 4 * len(energies)

        def cross(columns: Array) -> Array:
            return covariance.times((columns[:, None] == np.arange(covariance.size)).astype(float)).T

        kept, sketch = (
            slice(max(asked, reaching)),
            _sketch(covariance, wanted.sketch, seed) if wanted.sketch else None,
        )
        return cls._from(
            n, vectors[:, kept], np.sqrt(energies[kept]), wanted, covariance.squares, cross, sketch
        )

    @classmethod
    def _from(
        cls,
        n: int,
        vectors: Array,
        values: Array,
        wanted: Wanted,
        squares: Array,
        cross: Callable,
        sketch: Any,
    ) -> Spectrum:
        found, rank = len(values), wanted.rank
        k = min(int(rank) if rank >= 1 else _reaching(values**2, rank * squares.sum()), found)
        is_whole = found < max(wanted.vectors, int(rank)) or found >= min(n, len(squares))
        if sketch is not None and not is_whole:
            vectors, values = _extended(vectors, values, *sketch)
        return cls(n, k, vectors, values, is_whole, squares, cross)

    @property
    def mean_square(self) -> float:
        return float(self.squares.mean() / self.n)


def sharing_reads(steps: Sequence[Callable[[], Any]], matrix: Matrix) -> list[Any]:
    """The steps' outcomes. They run in turn, each on every core, unless a read costs more than that gains."""
    return (
        side_by_side(call, steps, matrix) if planner.reads_are_costly(matrix) else [step() for step in steps]
    )


def _sketch(covariance: Covariance, width: int, seed: int) -> tuple[Array, Array]:
    """Random probes Ω, as rows, and Ω·AᵀA. The draws are dealt by each column's sum in AᵀA, not by its position."""
    places = np.argsort(np.argsort(covariance.times(np.ones(covariance.size))))
    probes = np.random.default_rng(seed).standard_normal((covariance.size, width))[places].T
    return probes, covariance.times(probes)


def _extended(vectors: Array, values: Array, probes: Array, images: Array) -> tuple[Array, Array]:
    """With the Nyström approximation of what the singular vectors leave of AᵀA, which never exceeds it."""
    images -= (probes @ vectors * values**2) @ vectors.T
    energies, rotation = np.linalg.eigh(images @ probes.T)
    # Under this, the difference is mostly the error of the singular vectors.
    new = energies > TIE * values[0] ** 2
    rows = principal_rows((rotation[:, new] / np.sqrt(energies[new])).T @ images)
    lengths = np.linalg.norm(rows, axis=1)
    return np.hstack([vectors, rows.T / lengths]), np.append(values, lengths)


def _reaching(energies: Array, total: float) -> int:
    """How many of these add up to the total; one more than there are, if they fall short."""
    # The margin keeps rounding from deciding a proportion that is met exactly.
    return int(np.count_nonzero(np.cumsum(energies) < total * (1 - 1e-13))) + 1


def pool(rule: Rule, vectors: Array, scores: Array, length: int, count: int) -> Array:
    """The allowed columns, ascending; of too many to search at this length, strong ones that differ.

    Columns that share the signs of their leading singular vectors are alike. Each such kind, and each group,
    gives its best column before any gives its second best.
    """
    constraints = rule.constraints
    allowed, size = np.flatnonzero(constraints.allowed), max(min(SEARCHED_CELLS // length, SAMPLE), 4 * count)
    if len(allowed) <= size:
        return allowed
    kinds = np.zeros(len(scores), np.int32)
    for vector in vectors.T[: int(np.log2(size)) - 2]:
        kinds = 3 * kinds + (vector > TIE) - (vector < -TIE)
    order = allowed[best_first((scores * rule.boost / constraints.prices)[allowed])]
    order = order[np.argsort(turns(kinds[order]), kind="stable")]
    if constraints.groups is not None:
        order = order[np.argsort(turns(constraints.groups[order]), kind="stable")]
    return np.union1d(order[:size], constraints.include)


def column_pool(rule: Rule, spectrum: Spectrum, length: int, count: int) -> Array:
    scores = leverage_scores(spectrum.vectors) + spectrum.squares / spectrum.squares.sum()
    return pool(rule, spectrum.vectors, scores, length, count)


@dataclass(frozen=True)
class Search:
    """Greedy picks, the ascending `candidates` that they came from, and ``A.T @ A[:, picks]`` if it was read."""

    picks: list[int]
    candidates: Array
    cross: Array | None = None


def greedy_columns(rule: Rule, spectrum: Spectrum, count: int, ridge: float) -> Search:
    """Greedy on the singular vectors. Where they leave out part of A, that gives only a shortlist.

    One read then gives the shortlist's exact products with every column, and greedy chooses again within it.
    """
    search = _on_singular_vectors(rule, spectrum, count, ridge)
    if spectrum.is_whole or not 0 < len(search.picks) <= MOST_REPICKED:
        return search
    shortlist = search.candidates
    cross = spectrum.cross(shortlist)
    basis = whitening(cross[shortlist])
    projected = (basis @ cross[strip].T for strip in strips(len(cross)))
    X, Y = basis @ cross[shortlist], gram_root(reduce(np.add, (part @ part.T for part in projected))).T
    picks = rule.within(shortlist).greedy_picks(X, Y, spectrum.n, ridge, count)
    return Search(shortlist[picks].tolist(), shortlist, cross[:, picks])


def _on_singular_vectors(rule: Rule, spectrum: Spectrum, count: int, ridge: float) -> Search:
    """The picks, and half as many again as candidates."""
    n, values, spare = spectrum.n, spectrum.values, count + min(count, MOST_REPICKED) // 2 + 10
    columns = column_pool(rule, spectrum, 1 if spectrum.is_whole else len(values), spare)
    own, X, Y = rule.within(columns), (spectrum.vectors[columns] * values).T, np.diag(values)
    tails = (
        0.0 if spectrum.is_whole else np.maximum(spectrum.squares[columns] - np.einsum("ij,ij->j", X, X), 0)
    )
    longer = replace(own, constraints=own.constraints.doubled()).greedy_picks(X, Y, n, ridge, spare, tails)
    is_bound = own.constraints.groups is not None or own.constraints.max_cost < np.inf
    picks = own.greedy_picks(X, Y, n, ridge, count, tails) if is_bound else longer[:count]
    return Search(columns[picks].tolist(), columns[np.unique(np.array([*picks, *longer], np.intp))])


def select_columns(rule: Rule, spectrum: Spectrum, k: int, counts: Array, search: Search | None) -> Selection:
    """`search` holds the greedy picks, which are the same for every k."""
    picks = None if search is None else search.picks
    if rule.method == "deim":
        picks = rule.deim_picks(spectrum.vectors, k, int(counts.max()))
    return rule.select(spectrum.vectors[:, :k], counts, picks)


def select_rows(
    rule: Rule, vectors: Array, values: Array, total: float, ranks: range, counts: Array
) -> list[Selection]:
    """A selection for each k, from left singular vectors of a matrix whose sum of squares is `total`."""
    n, count = len(vectors), int(counts.max())
    # With every row kept their order changes nothing, and there may be millions.
    if rule.method not in ("deim", "greedy") or counts.min() == n:
        return [rule.select(vectors[:, :k], counts) for k in ranks]
    rows = pool(rule, vectors, leverage_scores(vectors), len(values), count)
    own, part = rule.within(rows), vectors[rows]
    if rule.method == "deim":
        picks = [own.deim_picks(part[:, :k], k, count) for k in ranks]
    else:
        # What the vectors leave out of a row acts as noise in its reading of them.
        left_out = total - values @ values
        noise = left_out / n if left_out > TIE**1.5 * total else 0.0
        picks = [own.greedy_picks((part * values).T, np.diag(values), 1, noise, count)] * len(ranks)
    return [rule.select(vectors[:, :k], counts, rows[p].tolist()) for k, p in zip(ranks, picks, strict=True)]
