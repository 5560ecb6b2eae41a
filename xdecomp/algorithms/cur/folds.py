"""The folds of a cross-validation, as a few hundred rows that stand in for the data.

Regressions on some candidate columns see a block of rows only through its projection on those columns, and
through the squares that are left. So each block that the folds treat alike shrinks to about as many rows as
there are candidates, and the folds then cost no read.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial, reduce
from itertools import compress

import numpy as np

from ...linalg.pairwise import Pairwise
from ...linalg.roots import gram_root, signed_root, whitening
from ...matrix import Array, Matrix, Response, side_by_side
from ...matrix.view import Known
from ...runtime import check_fits, memory_budget, reusable
from ...runtime.caching import cached_property

# With up to this many rows, each fold can afford to pick among thousands of columns.
SHORT_RECORD = 512
# Of more rows or columns than this, a random sample is enough to measure a long record's error to about 1%.
SAMPLE = 8192

Splits = Sequence[tuple[Array, Array]]


@dataclass(frozen=True)
class Fold:
    """Positions among the stand-in rows, and the weights of the real rows that each part stands for.

    `ones` is the constant column, with which to centre on the training rows. A test row's square counts with
    its sign in `signs`.
    """

    train: Array
    test: Array
    n_train: float
    n_test: float
    signs: Array
    ones: Array | None = None

    def parts(self, rows: Array) -> tuple[Array, Array]:
        train, test = rows[self.train], rows[self.test]
        if self.ones is not None:
            mean = self.ones[self.train] @ train / self.n_train
            train -= np.outer(self.ones[self.train], mean)
            test -= np.outer(self.ones[self.test], mean)
        return train, test


@dataclass(frozen=True)
class Folds:
    """`X` holds the `candidates` over the stand-in rows. ``slabs()`` gives all the columns, some at a time.

    Each slab comes with its positions. Where all this stands for a sample of the data, `sample_weight` is the
    weight of its rows.
    """

    folds: list[Fold]
    candidates: Array
    X: Array
    slabs: Callable[[], Iterator[tuple[Array, Array]]]
    n_columns: int
    sample_weight: float | None = None
    row_gram: Array | None = None

    @cached_property
    def Y(self) -> Array:
        """All the columns, or no more than there are rows, with the same YYᵀ."""
        if self.row_gram is not None:
            return gram_root(self.row_gram).T
        slabs = (slab for _, slab in self.slabs())
        if self.n_columns <= len(self.X):
            return np.hstack(list(slabs))
        return gram_root(reduce(np.add, (slab @ slab.T for slab in slabs))).T


@reusable
def with_row_gram(matrix: Matrix) -> Matrix:
    """A short, wide matrix that keeps its AAᵀ, since the SVD and the folds both need it."""
    if not matrix.shape[0] <= min(SHORT_RECORD, matrix.shape[1] - 1):
        return matrix
    gram = matrix.T.gram()
    return replace(matrix, known_of_rows=Known(gram.diagonal(), gram))


def strips(size: int) -> list[slice]:
    """Few enough columns at a time that their copies stay in cache."""
    return [slice(start, start + 512) for start in range(0, size, 512)]


def _folds(splits: Splits, ones: Array, center: bool) -> list[Fold]:
    sizes = [[float(ones[part] @ ones[part]) for part in split] for split in splits]
    return [
        Fold(train, test, n_train, n_test, np.ones(len(test)), ones if center else None)
        for (train, test), (n_train, n_test) in zip(splits, sizes, strict=True)
    ]


def _blocks(splits: Splits, n: int, most: int, seed: int) -> tuple[list[Array], Array]:
    """The sets of rows that every split treats alike, and for each (split, block), whether it trains and tests."""
    rows = np.arange(n)
    if n > most:
        firsts = [part[0] for split in splits for part in split]
        rows = np.union1d(np.random.default_rng(seed).choice(n, most, replace=False), firsts)
    roles = np.array([np.isin(rows, part, kind="table") for split in splits for part in split])
    _, first, codes = np.unique(np.packbits(roles, axis=0), axis=1, return_index=True, return_inverse=True)
    blocks = [rows[codes.ravel() == code] for code in range(len(first))]
    return blocks, roles[:, first].reshape(len(splits), 2, -1)


def folds_of_rows(
    matrix: Matrix, ones: Array, splits: Splits, center: bool, seed: int, candidates: Array
) -> Folds:
    """The folds of these (train, test) splits. Each row of `matrix`, and of `ones`, is times the root of its weight."""
    (n, p), own = matrix.shape, candidates
    blocks, roles = _blocks(splits, n, max(SAMPLE, 50 * len(candidates)), seed)
    if n > SHORT_RECORD and p > SAMPLE:
        drawn, chances = sample_of_columns(matrix, candidates, seed)
        # Scaled so that sums of squares stay unbiased.
        matrix, own = matrix.select(columns=drawn).scaled(chances**-0.5), np.searchsorted(drawn, candidates)
    width, height = matrix.shape[1], min(sum(min(len(block), len(own) + 1) + 1 for block in blocks), n)
    if height > 2 * SHORT_RECORD:
        what = f"Cross-validating {len(own):,} columns over {len(splits):,} splits"
        check_fits(8 * 4 * height * min(height, width), what, "Pass fewer folds as cv, or cv=0")
    # A slab is held twice while it is put together, beside the totals of the pass.
    groups = np.array_split(np.arange(width), 8 * 3 * height * width // memory_budget() + 1)
    if height == n:
        X, gram = matrix.select(columns=own).to_dense(), matrix.T.gram() if n < width else None

        def slab(number: int) -> Array:
            return (
                X
                if len(own) == len(groups[number]) == width
                else matrix.select(columns=groups[number]).to_dense()
            )

    else:
        read = lru_cache(maxsize=1)(partial(_projected, matrix, ones, blocks, own, groups, {}))
        known, _, heights = read(0)
        ones, X, gram, roles = known[:, 0], known[:, 1:], None, np.repeat(roles, heights, axis=2)
        splits = [(np.flatnonzero(train), np.flatnonzero(test)) for train, test in roles]

        def slab(number: int) -> Array:
            return read(number)[1]

    def slabs() -> Iterator[tuple[Array, Array]]:
        return ((group, slab(number)) for number, group in enumerate(groups))

    is_sample = width < p or (height < n and sum(map(len, blocks)) < n)
    sample_weight = float(ones @ ones) if is_sample else None
    return Folds(_folds(splits, ones, center), candidates, X, slabs, width, sample_weight, gram)


def sample_of_columns(matrix: Matrix, candidates: Array, seed: int) -> tuple[Array, Array]:
    """The candidates and other columns, drawn by their squares, with the chance that each had."""
    squares = matrix.column_squares()
    chances = np.minimum(SAMPLE / 4 * (squares / squares.sum() + 1 / len(squares)), 1)
    chances[candidates] = 1
    drawn = np.flatnonzero(np.random.default_rng(seed).random(len(chances)) < chances)
    return drawn, chances[drawn]


def _projected(
    matrix: Matrix,
    ones: Array,
    blocks: list[Array],
    candidates: Array,
    groups: list[Array],
    bases: dict[int, Array],
    number: int,
) -> tuple[Array, Array, list[int]]:
    """The stand-in rows of the constant and the candidates, those of one group of columns, and each block's count.

    It takes one read. `bases` keeps each block's basis, which must be the same for every group.
    """
    columns = np.union1d(candidates, groups[number])
    own, wanted = np.searchsorted(columns, candidates), np.searchsorted(columns, groups[number])
    view = matrix if len(groups) == 1 else matrix.select(columns=columns)
    units = (columns[:, None] == candidates).astype(np.float64)

    def project(block: int) -> tuple[Array, Array]:
        rows = blocks[block]
        response = view.select(rows=rows).sweep(units, _with_constant, ones[rows])
        gram = np.vstack([np.append(ones[rows] @ ones[rows], response.back[own, 0]), response.back[own]])
        # A last row holds what lies outside the basis.
        basis = bases.setdefault(block, np.pad(whitening(gram), ((0, 1), (0, 0))))
        inside = basis @ response.back.T
        inside[-1] = np.sqrt(np.maximum(response.squares[:, 0] - np.einsum("ij,ij->j", inside, inside), 0))
        inside[-1, own] = 0
        return basis @ gram, inside if len(groups) == 1 else inside[:, wanted]

    state = 8 * 3 * units.size
    known, others = zip(*side_by_side(project, range(len(blocks)), matrix, state), strict=True)
    return np.vstack(known), np.vstack(others), [len(part) for part in known]


def _with_constant(candidates: Array, ones: Array) -> Response:
    return Response(np.column_stack([ones, candidates]), squares=np.ones((len(ones), 1)))


def folds_of_pairs(pairwise: Pairwise, splits: Splits, seed: int, candidates: Array) -> Folds:
    """The same for pairwise covariances, whose square roots stand in for each fold's training and test rows.

    A test matrix keeps its negative eigenvalues, since dropping them would overstate the error.
    """
    blocks, roles = _blocks(splits, len(pairwise.weights), max(SAMPLE, 10 * len(pairwise.shift)), seed)
    sums, parts, folds, start = np.array(pairwise.sums(blocks)), list[Array](), [], 0
    for role in roles:
        rows = [np.concatenate(list(compress(blocks, part))) for part in role]
        train_gram, test_gram, n_train, n_test = pairwise.split(
            sums[role[0]].sum(0), sums[role[1]].sum(0), *rows
        )
        train, (test, signs) = gram_root(train_gram), signed_root(test_gram)
        own = start + np.arange(len(train) + len(test))
        folds.append(Fold(own[: len(train)], own[len(train) :], n_train, n_test, signs))
        parts, start = [*parts, train, test], start + len(own)
    Y = np.vstack(parts)
    return Folds(folds, candidates, Y[:, candidates], lambda: iter([(np.arange(Y.shape[1]), Y)]), Y.shape[1])
