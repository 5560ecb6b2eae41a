"""Adding, dropping and swapping groups of columns on ``c − ⟨b, β⟩ + ⟨β, β H⟩ / 2``, by the sweep operator.

The support S is ``slots[:k]``, and C = H[S, S]⁻¹. ``table[:k]`` is C·H[S] in the columns outside S, and −C in those
of S. ``coef[:k]`` is C·b[:, S]ᵀ, the optimum. H is `gram` with `ridge` added to its diagonal.
"""

from __future__ import annotations

import numpy as np

from ....matrix import Array
from ....runtime.compiling import kernel

# The gains of duplicates differ by less than this share. The later one leaves, and the earlier one enters.
_TIE = 1e-4
# The squared correlation from which one feature is a close substitute for another.
_SUBSTITUTE = 0.5

#: (gram, ridge, moments), and (table, coef, slots, slot_of), where the last is −1 outside the support.
Model = tuple[Array, Array, Array]
State = tuple[Array, Array, Array, Array]


@kernel
def _enter(model: Model, state: State, k: int, j: int) -> None:
    (gram, ridge, moments), (table, coef, slots, slot_of) = model, state
    width = len(gram)
    row = np.empty(width)
    for i in range(width):
        row[i] = gram[j, i]
    for a in range(k):
        factor = gram[j, slots[a]]
        for i in range(width):
            row[i] -= factor * table[a, i]
    for a in range(k):
        row[slots[a]] = table[a, j]
    pivot = max(row[j], 0.0) + ridge[j]
    for r in range(len(moments)):
        total = moments[r, j]
        for a in range(k):
            total -= gram[j, slots[a]] * coef[a, r]
        coef[k, r] = total / pivot
        for a in range(k):
            coef[a, r] -= table[a, j] * coef[k, r]
    for a in range(k):
        factor = table[a, j] / pivot
        for i in range(width):
            table[a, i] -= factor * row[i]
        table[a, j] = factor
    for i in range(width):
        table[k, i] = row[i] / pivot
    table[k, j], slots[k], slot_of[j] = -1 / pivot, j, k


@kernel
def _leave(state: State, k: int, j: int) -> None:
    table, coef, slots, slot_of = state
    slot, width = slot_of[j], table.shape[1]
    row = np.empty(width)
    for i in range(width):
        row[i] = table[slot, i]
    for a in range(k):
        if a != slot:
            factor = table[a, j] / row[j]
            for i in range(width):
                table[a, i] -= factor * row[i]
            for r in range(coef.shape[1]):
                coef[a, r] -= factor * coef[slot, r]
            table[a, j] = -factor
    for i in range(width):
        table[slot, i] = table[k - 1, i]
    for r in range(coef.shape[1]):
        coef[slot, r] = coef[k - 1, r]
    slots[slot], slot_of[slots[k - 1]] = slots[k - 1], slot
    slot_of[j] = -1


@kernel
def _residuals(model: Model, state: State, k: int, slopes: Array, band: Array) -> None:
    """What the support leaves of b, and of H: ``band[t, j]`` is the entry (j, j + t) of the Schur complement."""
    (gram, ridge, moments), (table, coef, slots, _) = model, state
    width = len(gram)
    for r in range(len(moments)):
        for i in range(width):
            slopes[r, i] = moments[r, i]
        for a in range(k):
            j, factor = slots[a], coef[a, r]
            for i in range(width):
                slopes[r, i] -= factor * gram[j, i]
    for t in range(len(band)):
        for i in range(width - t):
            band[t, i] = gram[i, i + t]
        for a in range(k):
            j = slots[a]
            for i in range(width - t):
                band[t, i] -= gram[j, i] * table[a, np.uint64(i + t)]
    for i in range(width):
        band[0, i] = max(band[0, i], 0.0) + ridge[i]


@kernel
def _release(state: State, first: int, count: int, released: Array, slopes: Array, moved: Array) -> float:
    """What the support loses without its columns G, from `first` on: β_Gᵀ·(C_GG)⁻¹·β_G / 2.

    With C_GG = L·Lᵀ, `released` gets V = L⁻¹·[table, coef][G]. The Schur complement then grows by VᵀV.
    """
    table, coef, _, slot_of = state
    width, worth = table.shape[1], 0.0
    for r in range(len(slopes)):
        for i in range(width):
            moved[r, i] = slopes[r, i]
    for t in range(count):
        slot = slot_of[first + t]
        for i in range(width):
            released[t, i] = table[slot, i]
        for r in range(len(slopes)):
            released[t, width + r] = coef[slot, r]
        for e in range(t):
            factor = released[e, first + t]
            for i in range(released.shape[1]):
                released[t, i] += factor * released[e, i]
        scale = 1 / np.sqrt(max(-released[t, first + t], 1e-300))
        for i in range(released.shape[1]):
            released[t, i] *= scale
        for r in range(len(slopes)):
            factor = released[t, width + r]
            worth += factor * factor / 2
            for i in range(width):
                moved[r, i] += factor * released[t, i]
    return worth


@kernel
def _gains(slopes: Array, band: Array, released: Array, count: int, starts: Array, gains: Array) -> None:
    """gᵀ·D⁻¹·g / 2 for each group, at its first column. D is its block of `band`, plus that of VᵀV."""
    width = len(gains)
    curvatures = np.empty(width)
    for i in range(width):
        gains[i], curvatures[i] = 0.0, band[0, i]
    for t in range(count):
        for i in range(width):
            curvatures[i] += released[t, i] ** 2
    for r in range(len(slopes)):
        for i in range(width):
            gains[i] += slopes[r, i] ** 2 / (2 * curvatures[i])
    if len(band) == 1:
        return
    block = np.empty((len(band), len(band) + len(slopes)))
    for group in range(len(starts) - 1):
        first, size = starts[group], starts[group + 1] - starts[group]
        gains[first] = 0.0
        # Gaussian elimination of [D, g].
        for a in range(size):
            for b in range(a, size):
                block[a, b] = band[b - a, first + a]
                for t in range(count):
                    block[a, b] += released[t, first + a] * released[t, first + b]
            for r in range(len(slopes)):
                block[a, size + r] = slopes[r, first + a]
            for e in range(a):
                factor = block[e, a] / block[e, e]
                for b in range(a, size + len(slopes)):
                    block[a, b] -= factor * block[e, b]
            block[a, a] = max(block[a, a], 1e-10 * curvatures[first + a])
            for r in range(len(slopes)):
                gains[first] += block[a, size + r] ** 2 / (2 * block[a, a])


@kernel
def exchange(
    model: Model,
    constant: float,
    inside: Array,
    groups: tuple[Array, Array, Array],
    size: int,
    bars: tuple[float, float, float, float, float],
    most: int,
    optimum: Array,
) -> tuple[int, float, float, float]:
    """Add the best group, or drop the worst, until there are `size`. Then make the best swap that clears its bar,
    `most` times.

    `inside` marks the support, and `optimum` gets its coefficients. `groups` holds where each starts, and each
    column's sign and whether it must stay. The bars are those of `exchange.Bars`. Gives the number of swaps, the
    least value, the sum of the bars that the swaps cleared, and what one more group would gain.
    """
    (gram, _, moments), (starts, signs, kept), (share, least_unit, to_enter, to_gain, rounding) = (
        model,
        groups,
        bars,
    )
    (n_responses, width), widest, k, members = moments.shape, 1, np.int64(0), 0
    for group in range(len(starts) - 1):
        widest, members = max(widest, starts[group + 1] - starts[group]), members + inside[starts[group]]
    room = min(max(size, members) * widest, width)
    table, coef = np.empty((room, width)), np.empty((room, n_responses))
    slots, slot_of = np.empty(room, np.int64), np.empty(width, np.int64)
    slopes, moved, gains = np.empty(moments.shape), np.empty(moments.shape), np.empty(width)
    band, released = np.empty((widest, width)), np.empty((widest, width + n_responses))
    state, n_swaps, cleared = (table, coef, slots, slot_of), 0, 0.0
    for j in range(width):
        slot_of[j] = -1
    while True:
        for j in range(width):
            if slot_of[j] >= 0 and not inside[j]:
                _leave(state, k, j)
                k -= 1
        for j in range(width):
            if slot_of[j] < 0 and inside[j]:
                _enter(model, state, k, j)
                k += 1
        value = constant
        for a in range(k):
            for r in range(n_responses):
                value -= coef[a, r] * moments[r, slots[a]] / 2
        is_adding, unit = members < size, max(share * value, least_unit)
        if members <= size:
            _residuals(model, state, k, slopes, band)
        if n_swaps == most and members == size:
            break
        best, best_bar, leaver, newcomer = 0.0 if members == size else -np.inf, 0.0, -1, -1
        for group in range(0 if is_adding else len(starts) - 2, -1, -1):
            first, count = starts[group], (starts[group + 1] - starts[group]) * (not is_adding)
            if count and (kept[first] or not inside[first]):
                continue
            worth = _release(state, first, count, released, slopes, moved)
            # A member of the wrong sign is worth nothing.
            worth *= not (count == 1 and coef[slot_of[first], 0] * signs[first] < 0)
            if members > size:
                merit = count * n_responses * unit / 2 - worth
                if merit > best:
                    best, leaver = merit + _TIE * abs(merit), group
                continue
            floor = (
                -np.inf if is_adding else max(to_enter * unit - worth, 0.01 * unit, 1e-4 * value, rounding)
            )
            _gains(moved, band, released, count, starts, gains)
            for other in range(len(starts) - 1):
                j, length = starts[other], starts[other + 1] - starts[other]
                # Each coefficient gains half a unit by chance.
                surplus, bar = (length - count) * n_responses * unit / 2, max(floor, 0.0)
                if gains[j] - worth - surplus - bar <= best or inside[j]:
                    continue
                if count == 1 and length == 1:
                    likeness = gram[first, j] ** 2 / (gram[first, first] * gram[j, j] + 1e-300)
                    bar = max(bar, to_gain * unit * (1 - likeness / _SUBSTITUTE))
                merit = gains[j] - worth - surplus - bar
                if length == 1 and moved[0, j] * signs[j] < 0:
                    merit = -1e300
                if merit > best:
                    best, best_bar, leaver, newcomer = merit + _TIE * abs(merit), bar + surplus, group, other
        if newcomer < 0 and leaver < 0:
            break
        if members == size:
            n_swaps, cleared = n_swaps + 1, cleared + best_bar
        if members <= size:
            for j in range(starts[newcomer], starts[newcomer + 1]):
                inside[j] = True
        if members >= size:
            for j in range(starts[leaver], starts[leaver + 1]):
                inside[j] = False
        members += (members < size) - (members > size)
    for a in range(k):
        for r in range(n_responses):
            optimum[r, slots[a]] = coef[a, r]
    # For a literal 0, numba would compile it a second time.
    _gains(slopes, band, released, np.int64(0), starts, gains)
    next_gain = 0.0
    for group in range(len(starts) - 1):
        next_gain = max(next_gain, 0.0 if inside[starts[group]] else gains[starts[group]])
    return n_swaps, value, cleared, next_gain
