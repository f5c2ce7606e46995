"""The kernel that splits lines into cells, and reads those that are plain numbers."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit, uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from cytocore.arrays import BoolArray, FloatArray, IntArray

_POWERS = 10.0 ** np.arange(-99, 100)
_ONE = 99  # its place among the powers
_QUOTE, _PLUS, _MINUS, _E, _SPACE, _NEWLINE = b'"+-e \n'
_LOWER_CASE = 32  # the bit that makes a letter so
_MISSING = tuple(int.from_bytes(word, "big") for word in (b"", b"na", b"nan", b"null"))
_UNCOUNTED: dict[str, Any] = {"_nrt": False}  # counting references to arrays would cost more than the reading

LARGEST = 1e30  # float32 holds little more


class Scan(NamedTuple):
    values: FloatArray  # lines × numeric columns: NaN where one is missing, +∞ where it is no plain number
    spans: IntArray  # lines × other columns × (start, end)
    counts: IntArray  # of each line's cells, trailing empty ones past the header aside
    odd: BoolArray  # whether a line has a cell that is no plain number


def scan(text: bytes, lines: int, is_numeric: BoolArray, delimiter: str, decimal: str) -> Scan:
    """`text` is so many lines, each ending in a newline, then eight more bytes."""
    numeric = int(is_numeric.sum())
    found = Scan(
        np.empty((lines, numeric), np.float32),
        np.zeros((lines, len(is_numeric) - numeric, 2), np.int64),
        np.empty(lines, np.int64),
        np.zeros(lines, bool),
    )
    words = np.ndarray(len(text) - 7, "<u8", text, strides=(1,))  # the eight bytes from each position
    _scan(np.frombuffer(text, np.uint8), words, ord(delimiter), ord(decimal), is_numeric, *found)
    return found


@njit(cache=True, nogil=True, **_UNCOUNTED)
def _scan(
    text: IntArray,
    words: IntArray,
    delimiter: int,
    decimal: int,
    is_numeric: BoolArray,
    values: FloatArray,
    spans: IntArray,
    counts: IntArray,
    odd: BoolArray,
) -> None:
    at, width = 0, len(is_numeric)
    for line in range(len(counts)):
        row, cell, filled, last = values[line], 0, 0, delimiter
        while last != _NEWLINE:
            start = at
            value, at = _digits(words, at, 0.0)
            last = text[uint64(at)]
            if last != delimiter or not 0 < at - start < 30:  # most cells of counts need no more
                value, at = _cell(text, words, start, at, value, delimiter, decimal)
                last = text[uint64(at)]
            if cell < width and is_numeric[uint64(cell)]:
                row[uint64(filled)] = value
                filled += 1
                if value == np.inf:
                    odd[line] = True
            elif cell < width:
                spans[line, cell - filled, 0], spans[line, cell - filled, 1] = start, at
            cell += 1
            if cell <= width or at > start:
                count = cell
            at += 1
        counts[line] = count
        for position in range(filled, len(row)):
            row[position] = np.nan


@njit(inline="always")
def _cell(
    text: IntArray, words: IntArray, start: int, at: int, value: float, delimiter: int, decimal: int
) -> tuple[float, int]:
    """The value and the end of a cell whose leading digits, up to `at`, spell `value`."""
    first, quoted, negative, exponent = start, False, False, 0
    if at == start:
        quoted = text[at] == _QUOTE
        negative = text[at + quoted] == _MINUS
        first = at + quoted + negative
        value, at = _digits(words, first, 0.0)
    digits = at - first
    if text[uint64(at)] == decimal and (quoted or decimal != delimiter):
        point = at + 1
        value, at = _digits(words, point, value)
        digits, exponent = digits + at - point, point - at
    if text[uint64(at)] | _LOWER_CASE == _E and (text[at + 1] == _MINUS or text[at + 1] == _PLUS):
        power, end = _digits(words, at + 2, 0.0)
        if 0 < end - at - 2 < 4:
            exponent, at = exponent + int(-power if text[at + 1] == _MINUS else power), end
    if quoted and text[at] == _QUOTE:
        at, quoted = at + 1, False
    ends = text[uint64(at)] == delimiter or text[uint64(at)] == _NEWLINE
    if ends and not quoted and 0 < digits < 99 and abs(exponent) <= _ONE:
        value *= _POWERS[uint64(_ONE + exponent)]
        return np.inf if value > LARGEST else -value if negative else value, at
    bare, word = at == start, 0
    while text[at] != _NEWLINE and (quoted or text[at] != delimiter):
        if text[at] == _QUOTE and (text[start] == _QUOTE or text[start] == _SPACE):
            quoted = not quoted
        word = word << 8 | text[at] | _LOWER_CASE
        at += 1
    return np.nan if bare and at - start <= 4 and word in _MISSING else np.inf, at


@njit(**_UNCOUNTED)
def _digits(words: IntArray, at: int, value: float) -> tuple[float, int]:
    """Appends the digits at `at` to `value`, eight at a time: a branch for each digit would often be mispredicted."""
    count = 8
    while count == 8:
        word = words[uint64(at)] ^ uint64(0x3030303030303030)
        others = (word + uint64(0x7676767676767676) | word) & uint64(0x8080808080808080)
        count = np.int64(trailing_zeros(others)) >> 3  # type: ignore[assignment, call-arg]
        word = word << uint64(32 - 4 * count) << uint64(32 - 4 * count)
        word = word * uint64(10 << 8 | 1) >> uint64(8) & uint64(0x00FF00FF00FF00FF)
        word = word * uint64(100 << 16 | 1) >> uint64(16) & uint64(0x0000FFFF0000FFFF)
        value = value * _POWERS[uint64(_ONE + count)] + np.int64(word * uint64(10000 << 32 | 1) >> uint64(32))
        at += count
    return value, at


def warm_up() -> None:
    scan(b"1\n" + bytes(8), 1, np.ones(1, bool), "\t", ".")
