"""The paper's step, and a run of such steps on a quadratic, as compiled loops.

Coefficients have the shape (responses, columns). `alive[:count]` lists the columns that are left, in their order.
"""

from __future__ import annotations

import numpy as np

from ....linalg.selection import TIE
from ....matrix import Array
from ....runtime.compiling import kernel

_POWER_ROUNDS = 4


@kernel
def _ranked(values: Array, count: int, rank: int) -> float:
    """The value of this rank, from 0 for the largest, among the first `count`: Hoare's selection, in place."""
    low, high = 0, count - 1
    while low < high:
        pivot, i, j = values[rank], low, high
        while i <= j:
            while values[i] > pivot:
                i += 1
            while values[j] < pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        low, high = (i if j < rank else low), (j if rank < i else high)
    return values[rank]


@kernel
def step(
    coef: Array,
    velocity: Array,
    gradient: Array,
    alive: Array,
    count: int,
    columns: tuple[Array, Array, Array, Array],
    rate: float,
    mom: float,
    size: int,
) -> int:
    """``β ← β − η·∇L(β)`` with momentum; then keep the `size` groups of the largest mean β². Gives the new count.

    A coefficient of a forbidden sign counts against its group, and becomes 0. In a tie the earlier group stays.
    """
    units, signs, kept, codes = columns
    merits, spare, groups, members = np.empty(count), np.empty(count), np.int64(0), 0
    for i in range(count):
        j, merit = alive[i], 0.0
        for r in range(len(coef)):
            velocity[r, j] = mom * velocity[r, j] - rate * units[j] ** 2 * gradient[r, j]
            coef[r, j] += velocity[r, j]
            if coef[r, j] * signs[j] < 0:
                merit -= (coef[r, j] / units[j]) ** 2
                coef[r, j] = velocity[r, j] = 0.0
            else:
                merit += (coef[r, j] / units[j]) ** 2
        if i == 0 or codes[j] != codes[alive[i - 1]]:
            merits[groups], groups, members = 0.0, groups + 1, 0
        members += 1
        mean = merits[groups - 1] + (merit - merits[groups - 1]) / members
        merits[groups - 1] = spare[groups - 1] = 2e300 if kept[j] else mean if abs(mean) < 1e300 else -1e300
    if groups <= size:
        return count
    edge = _ranked(spare, groups, size - 1)
    above, lowest, places = edge + TIE * abs(edge), edge - TIE * abs(edge), size
    for group in range(groups):
        places -= merits[group] > above
    left, group, code, stays = 0, -1, 0, False
    for i in range(count):
        j = alive[i]
        if i == 0 or codes[j] != code:
            group, code = group + 1, codes[j]
            stays = merits[group] > above
            if not stays and merits[group] >= lowest and places > 0:
                stays, places = True, places - 1
        if stays:
            alive[left], left = j, left + 1
        else:
            for r in range(len(coef)):
                coef[r, j] = velocity[r, j] = 0.0
    return left


@kernel
def _times(
    gram: Array, packed: Array, width: int, vector: Array, alive: Array, count: int, out: Array
) -> None:
    """``out[alive] = (H @ vector)[alive]``, where ``gram[:width, :width]`` holds H on the columns `packed`."""
    values, i = np.empty(width), 0
    for a in range(width):
        values[a] = vector[packed[a]]
    for a in range(width):
        if i < count and packed[a] == alive[i]:
            total = 0.0
            for b in range(width):
                total += gram[a, b] * values[b]
            out[alive[i]], i = total, i + 1


@kernel
def anneal(
    model: tuple[Array, Array, Array, Array],
    coef: Array,
    velocity: Array,
    alive: Array,
    count: int,
    columns: tuple[Array, Array, Array, Array],
    sizes: Array,
    steering: tuple[float, float, float, float, float],
    trace: Array,
    rates: Array,
) -> int:
    """A `step` to each of the `sizes`, on ``⟨β, C β H⟩ / 2 − ⟨b, β⟩ + Σ ridge·β² / 2``, for the model (H, C, b, ridge).

    An empty C stands for the identity. `steering` is (mom, the share of it to look ahead by, η, reach, ‖C‖). The
    step length is min(η, reach / L), and goes into `rates`. If `trace` has room, it gets what each step leaves.
    """
    (gram, classes, moments, ridge), (mom, ahead, eta, reach, spread), units = model, steering, columns[0]
    (n_responses, width), due, rate = coef.shape, 2 * count, 0.0
    point, images, gradient = np.empty(coef.shape), np.empty(coef.shape), np.empty(coef.shape)
    packed, places, own = np.empty(width, np.int64), np.empty(width, np.int64), np.empty(gram.shape)
    vector, scaled = np.empty(width), np.empty(width)
    n_kept = 0
    for j in range(width):
        packed[j], vector[j] = j, units[j] * (moments[0, j] + 1e-300)
        n_kept += columns[2][j]
    for number in range(len(sizes)):
        if 4 * count <= 3 * width:
            i = 0
            for a in range(width):
                if i < count and packed[a] == alive[i]:
                    places[i], packed[i], i = a, alive[i], i + 1
            for a in range(count):
                for b in range(count):
                    own[a, b] = gram[places[a], places[b]]
            gram, width = own, count
        if 2 * (count - n_kept) <= due:
            # L, by power iteration, is at least the largest entry of the diagonal.
            due, least, norm = count - n_kept, 1e-300, 0.0
            for a in range(width):
                scaled[packed[a]] = 0.0
                least = max(least, units[packed[a]] ** 2 * (spread * gram[a, a] + ridge[packed[a]]))
            for _ in range(_POWER_ROUNDS * (1 + 3 * (ahead > 0 or mom < 0.5))):
                before = after = largest = 1e-300
                for i in range(count):
                    largest = max(largest, abs(vector[alive[i]]))
                for i in range(count):
                    scaled[alive[i]] = units[alive[i]] * vector[alive[i]] / largest
                    before += (vector[alive[i]] / largest) ** 2
                _times(gram, packed, width, scaled, alive, count, vector)
                for i in range(count):
                    j = alive[i]
                    vector[j] = units[j] * (spread * vector[j] + ridge[j] * scaled[j])
                    after += (vector[j] / least) ** 2
                norm = least * np.sqrt(after / before)
            rate = min(eta, reach / max(norm, least))
        for r in range(n_responses):
            for a in range(width):
                point[r, packed[a]] = coef[r, packed[a]] + ahead * velocity[r, packed[a]]
            _times(gram, packed, width, point[r], alive, count, images[r])
        for r in range(n_responses):
            for i in range(count):
                j = alive[i]
                gradient[r, j] = ridge[j] * point[r, j] - moments[r, j] + images[r, j] * (len(classes) == 0)
                for q in range(len(classes)):
                    gradient[r, j] += classes[r, q] * images[q, j]
        count = step(coef, velocity, gradient, alive, count, columns, rate, mom, sizes[number])
        rates[number] = rate
        for r in range(n_responses * (len(trace) > 0)):
            for i in range(count):
                trace[number, r, alive[i]] = coef[r, alive[i]]
    return count
