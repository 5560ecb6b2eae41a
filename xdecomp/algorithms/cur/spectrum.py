"""The singular vectors that a method works on, and the sequential methods on data too large to search whole."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ...linalg import Covariance, Svd, truncated_svd
from ...linalg.roots import gram_root, whitening
from ...linalg.selection import TIE, best_first
from ...matrix import Array, Matrix
from .constraints import turns
from .folds import strips
from .selection import Rule, Selection, leverage_scores

# Every rule here changes the answer, so it follows the shape alone.
# The entries of the array that a sequential method searches: 1 MB, which stay in cache.
SEARCHED_CELLS = 2**17
# The most columns in a pool, unless the count needs more.
_POOL = 8192
# Past this shorter side, each further singular vector costs passes over the data.
_CHEAP_SIDE = 1500
# The most singular vectors that are found without being asked for.
MOST_VECTORS = 256
# Past this count, picks are not made again: neither within a shortlist, nor in each fold.
MOST_REPICKED = 200


def vectors_needed(method: str, shape: tuple[int, int], count: int) -> int:
    """How many singular vectors a method wants for this many columns, if that is more than k."""
    side, affordable = min(shape), SEARCHED_CELLS // shape[1]
    if method == "deim":
        return min(count, MOST_VECTORS, side)
    if method != "greedy" or side > _CHEAP_SIDE:
        return 0
    # All the vectors make the search exact, which is worth more cells. A handful would add nothing to k.
    if side <= min(6 * affordable, MOST_VECTORS):
        return side
    return min(affordable, MOST_VECTORS // 2) if affordable >= 16 else 0


@dataclass(frozen=True)
class Spectrum:
    """What the methods use of a matrix A with n rows: its leading right singular vectors and values.

    `squares` is the diagonal of AᵀA, and ``cross(columns)`` reads ``A.T @ A[:, columns]``. `is_whole` tells that
    the vectors reach the rank.
    """

    n: int
    k: int
    vectors: Array
    values: Array
    is_whole: bool
    squares: Array
    cross: Callable[[Array], Array]

    @classmethod
    def of(cls, matrix: Matrix, n: int, rank: float, needed: int, seed: int) -> tuple[Spectrum, Svd]:
        """`rank` is k, or the share of the variance that sets it. k comes back no larger than the matrix's rank."""
        squares, asked = matrix.column_squares(), max(needed, int(rank))
        svd = truncated_svd(matrix, asked or rank, random_state=seed)
        if asked and rank < 1 and _reaching(svd.values**2, rank * squares.sum()) > svd.rank:
            svd = truncated_svd(matrix, rank, random_state=seed)
        return cls._from(n, svd.right, svd.values, rank, asked, squares, matrix.gram_columns), svd

    @classmethod
    def of_covariance(cls, covariance: Covariance, n: int, rank: float, needed: int, seed: int) -> Spectrum:
        """The same from AᵀA, which resamples of one matrix can share."""
        asked = count = max(needed, int(rank))
        while True:
            energies, vectors = covariance.leading(count or 1, seed)
            reaching = _reaching(energies, rank * covariance.squares.sum()) if rank < 1 else 0
            if reaching <= len(energies) or len(energies) < count:
                break
            count = 4 * len(energies)

        def cross(columns: Array) -> Array:
            return covariance.times((columns[:, None] == np.arange(covariance.size)).astype(float)).T

        kept = slice(max(asked, reaching))
        return cls._from(n, vectors[:, kept], np.sqrt(energies[kept]), rank, asked, covariance.squares, cross)

    @classmethod
    def _from(
        cls, n: int, vectors: Array, values: Array, rank: float, asked: int, squares: Array, cross: Callable
    ) -> Spectrum:
        found = len(values)
        k = min(int(rank) if rank >= 1 else _reaching(values**2, rank * squares.sum()), found)
        return cls(n, k, vectors, values, found < asked or found >= min(n, len(squares)), squares, cross)

    @property
    def mean_square(self) -> float:
        return float(self.squares.mean() / self.n)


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
    allowed, size = np.flatnonzero(constraints.allowed), max(min(SEARCHED_CELLS // length, _POOL), 4 * count)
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
