"""The compiled scanner of svmlight text. It reports positions, and leaves messages to its caller."""

import math

import numba
import numpy as np

from xdecomp.matrix.blocks import Array

_TAB, _LINE_FEED, _RETURN, _SPACE, _HASH, _PLUS, _MINUS, _POINT, _ZERO, _NINE, _COLON = b"\t\n\r #+-.09:"
_LOWER_E, _UPPER_E, _Q, _I, _D = b"eEqid"

_MOST_DIGITS = 18
_LARGEST_EXPONENT = 280
_EXACT_POWERS = np.array([float(10**exponent) for exponent in range(23)])

NO_QID = -1

# Nothing here allocates, and counting references to the text would take two thirds of the time.
_compiled = numba.njit(nogil=True, cache=True, _nrt=False)
_inlined = numba.njit(forceinline=True, _nrt=False)


def _power_of_ten(exponent: int) -> tuple[int, int]:
    """The leading 63 bits of 10**exponent, and the power of two that they are multiplied by."""
    headroom = 4 * _LARGEST_EXPONENT
    scaled = (10 ** max(exponent, 0) << headroom) // 10 ** max(-exponent, 0)
    excess = scaled.bit_length() - 63
    return scaled >> excess, excess - headroom


_POWERS = np.array([_power_of_ten(power) for power in range(-_LARGEST_EXPONENT, _LARGEST_EXPONENT + 1)])


@_inlined
def _ends_word(byte: int) -> bool:
    return byte in (_SPACE, _LINE_FEED, _RETURN, _TAB, _HASH)


@_inlined
def _digits(text: Array, at: int, number: int) -> tuple[int, int]:
    """Append a run of digits to `number`. Callers catch overflow from the run's length."""
    while _ZERO <= text[np.uint64(at)] <= _NINE:
        number = number * 10 + (text[np.uint64(at)] - _ZERO)
        at += 1
    return number, at


@_compiled
def _nearest_double(digits: int, exponent: int) -> float:
    """digits · 10**exponent, correctly rounded, or NaN where 64 bits cannot decide the rounding."""
    if abs(exponent) > _LARGEST_EXPONENT:
        return np.nan
    power, binary_exponent = _POWERS[exponent + _LARGEST_EXPONENT]
    shift = 63 - math.frexp(float(digits))[1]
    half, low = np.uint64(32), np.uint64(2**32 - 1)
    left, right = np.uint64(digits << shift) << np.uint64(1), np.uint64(power) << np.uint64(1)
    # The top half of the 128-bit product, short of the true value by less than 5.
    top = (left >> half) * (right >> half)
    top += ((left >> half) * (right & low) >> half) + ((left & low) * (right >> half) >> half)
    if top > np.uint64(2**64 - 6) or float(top) != float(top + np.uint64(5)):
        return np.nan
    return math.ldexp(float(top), binary_exponent - shift + 62)


@_inlined
def _number(text: Array, start: int) -> tuple[float, int]:
    """The decimal number at `start` and the end of its word. NaN leaves the word to Python's float."""
    first = start + (text[start] == _MINUS or text[start] == _PLUS)
    digits, at = _digits(text, first, 0)
    length, exponent = at - first, 0
    if text[at] == _POINT:
        fraction = at = at + 1
        if length == 1 and digits == 0:
            while text[at] == _ZERO:
                at += 1
        length -= at
        digits, at = _digits(text, at, digits)
        length, exponent = length + at, fraction - at
    # One more digit cannot wrap around twice, so a negative sum shows the overflow.
    usable = 0 < length <= _MOST_DIGITS + 1 and 0 <= digits < 9 * 10**_MOST_DIGITS
    if text[at] == _LOWER_E or text[at] == _UPPER_E:
        negative = text[at + 1] == _MINUS
        first = at + 1 + (negative or text[at + 1] == _PLUS)
        written, at = _digits(text, first, 0)
        usable &= 0 < at - first <= 4
        exponent += -written if negative else written
    while not _ends_word(text[at]):
        usable, at = False, at + 1
    if not usable:
        return np.nan, at
    if digits == 0:
        value = 0.0
    elif digits < 2**53 and abs(exponent) < len(_EXACT_POWERS):
        value = digits * _EXACT_POWERS[exponent] if exponent >= 0 else digits / _EXACT_POWERS[-exponent]
    else:
        value = _nearest_double(digits, exponent)
    return (-value if text[start] == _MINUS else value), at


@_compiled
def count_marks(text: Array) -> tuple[int, int]:
    """Upper bounds on the lines and on the entries."""
    lines = entries = 0
    for at in range(len(text)):
        lines += (text[at] == _LINE_FEED) | (text[at] == _RETURN)
        entries += text[at] == _COLON
    return lines, entries


@_compiled
def tokenize(
    text: Array, rows: Array, targets: Array, indices: Array, values: Array, deferred: Array
) -> tuple[int, int, int, int, int]:
    """Scan text that ends in a line feed, filling the other arrays.

    Each row of `rows` gets the line's position, its end in `indices`, its qid, and 1 if it has a target. Each
    row of `deferred` gets a number's position and its slot: in `values`, or ``~slot`` in `targets`.

    Returns the counts of rows, entries and deferred numbers, then the positions of the first blank line and
    of the word that stopped the scan, each -1 if there is none.
    """
    at = n_rows = n_entries = n_deferred = 0
    first_blank = -1
    while at < len(text):
        line, line_entries, qid, has_target, n_words = at, n_entries, NO_QID, False, 0
        while True:
            while text[at] == _SPACE or text[at] == _TAB:
                at += 1
            if _ends_word(text[at]):
                break
            word = at
            n_words += 1
            index, at = _digits(text, word, 0)
            is_entry = text[at] == _COLON and 0 < at - word <= _MOST_DIGITS
            if not is_entry:
                if (
                    text[word] == _Q
                    and text[word + 1] == _I
                    and text[word + 2] == _D
                    and text[word + 3] == _COLON
                ):
                    is_first = qid == NO_QID and n_entries == line_entries
                    qid, at = _digits(text, word + 4, 0)
                    if is_first and _ends_word(text[at]) and 0 < at - word - 4 <= _MOST_DIGITS:
                        continue
                    return n_rows, n_entries, n_deferred, first_blank, word
                if n_words > 1:
                    return n_rows, n_entries, n_deferred, first_blank, word
            value, at = _number(text, at + 1 if is_entry else word)
            if np.isnan(value):
                deferred[n_deferred, 0], deferred[n_deferred, 1] = word, n_entries if is_entry else ~n_rows
                n_deferred += 1
            if is_entry:
                indices[n_entries], values[n_entries] = index, value
                n_entries += 1
            else:
                targets[n_rows], has_target = value, True
        if n_words:
            rows[n_rows, 0], rows[n_rows, 1] = line, n_entries
            rows[n_rows, 2], rows[n_rows, 3] = qid, has_target
            n_rows += 1
        elif text[at] != _HASH and first_blank < 0:
            first_blank = line
        while text[at] != _LINE_FEED and text[at] != _RETURN:
            at += 1
        at += 2 if text[at] == _RETURN and text[at + 1] == _LINE_FEED else 1
    return n_rows, n_entries, n_deferred, first_blank, -1
