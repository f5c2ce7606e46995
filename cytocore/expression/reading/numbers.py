"""Lines of text into rows of numbers, whether a line holds ten cells or 100,000."""

import math
from collections.abc import Sequence

import numpy as np
from numba import njit

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.tables.values import decimal_mark, is_missing, parse_number, tidy

LARGEST = 1e30  # float32 holds little more
_POWERS = 10.0 ** np.arange(-64, 65)
_QUOTE, _PLUS, _MINUS, _ZERO, _E, _SPACE = b'"+-0e '
_LOWER_CASE = 32  # the bit that makes a letter so
_MISSING = tuple(int.from_bytes(word, "big") for word in (b"", b"na", b"nan", b"null"))


class RowParser:
    """Reads one line after another. The kernel takes plain numbers; any other cell gets the careful reading."""

    def __init__(self, header: list[str], value_columns: IntArray, delimiter: str, decimal: str) -> None:
        self.header, self.value_columns, self.delimiter, self.decimal = header, value_columns, delimiter, decimal
        self._ends = np.empty(len(header), np.int64)
        self._odd = np.empty(len(header), np.int64)
        self._wanted = np.zeros(len(header), bool)
        self._wanted[value_columns] = True
        self._line, self._count = b"", 0

    def parse(self, text: str, out: FloatArray) -> int:
        """Fills `out` with the line's values, and gives the number of its cells. Those that it lacks are missing."""
        self._line = text.encode()
        self._count, odd = _scan(
            np.frombuffer(self._line, np.uint8),
            ord(self.delimiter),
            ord(self.decimal),
            self._wanted,
            out,
            self._ends,
            self._odd,
        )
        for position in self._odd[:odd] if odd else ():
            column = self.value_columns[position]
            out[position] = read_cell(self.text(column), self.decimal, self.header[column])
        return self._count

    def text(self, column: int) -> str:
        if column >= self._count:
            return ""
        start = self._ends[column - 1] + 1 if column else 0
        return tidy(tidy(self._line[start : self._ends[column]].decode()).strip('"'))


def read_cell(cell: str, decimal: str, column: str = "") -> float:
    if cell.lower() in ("-inf", "-infinity"):  # the logarithm of zero
        return -math.inf
    if _is_blank(cell):
        return math.nan
    number = parse_number(cell, decimal)
    if number is None or abs(number) > LARGEST:
        place = f' in column "{column[:60]}"' if column else ""
        raise InputError(f'"{cell[:40]}"{place} is not a number. Correct the cell, or empty it.')
    return number


def decimal_of(cells: Sequence[str], delimiter: str) -> str:
    """Where no cell tells the decimal mark, `1,234` has two readings.

    So has `1.234` among semicolons, or among many whole numbers: rounding would also leave fewer decimals.
    """
    if decimal := decimal_mark(cells):
        return decimal
    whole, pointed = sum(cell.isdecimal() and cell != "0" for cell in cells), sum("." in cell for cell in cells)
    marks = ".," if delimiter == ";" or min(whole, pointed) >= 10 else ","
    for cell in cells:
        if any(mark in cell for mark in marks) and parse_number(cell) is not None:
            raise InputError(
                f'"{cell}" could have a decimal mark or a thousands separator. '
                "Save the table without thousands separators, or as xlsx."
            )
    return "."


def mostly_numbers(cells: Sequence[str], least: float = 0.5) -> bool:
    present = [cell for cell in cells if not _is_blank(cell)]
    return not present or sum(map(is_number, present)) > least * len(present)


def is_number(cell: str) -> bool:
    return cell.isdecimal() or cell.lower() == "-inf" or any(parse_number(cell, mark) is not None for mark in ".,")


def _is_blank(cell: str) -> bool:
    return is_missing(cell) or cell in "-−–—"


@njit(cache=True, nogil=True)
def _scan(
    line: IntArray, delimiter: int, decimal: int, wanted: BoolArray, out: FloatArray, ends: IntArray, odd: IntArray
) -> tuple[int, int]:
    """The number of cells, trailing empty ones past the header aside, and of wanted cells that are no plain number."""
    size, at, cell, filled, odd_count, count = len(line), 0, 0, 0, 0, 0
    while at <= size:
        start = at
        quoted = at < size and line[at] == _QUOTE
        at += quoted
        negative = at < size and line[at] == _MINUS
        at += negative
        first, whole, exponent = at, 0, 0
        while at < size and np.uint8(line[at] - _ZERO) < 10:
            whole = whole * 10 + (line[at] - _ZERO)
            at += 1
        digits = at - first
        if at < size and line[at] == decimal and (quoted or decimal != delimiter):
            at += 1
            while at < size and np.uint8(line[at] - _ZERO) < 10:
                if whole < 10**17:
                    whole = whole * 10 + (line[at] - _ZERO)
                    exponent -= 1
                digits += digits == 0
                at += 1
        if at + 2 < size and line[at] | _LOWER_CASE == _E and (line[at + 1] == _MINUS or line[at + 1] == _PLUS):
            sign, power = -1 if line[at + 1] == _MINUS else 1, 0
            at += 2
            while at < size and np.uint8(line[at] - _ZERO) < 10 and power < 99:
                power = power * 10 + (line[at] - _ZERO)
                at += 1
            exponent += sign * power
        if quoted and at < size and line[at] == _QUOTE:
            at, quoted = at + 1, False
        value = np.nan
        if (at == size or line[at] == delimiter) and not quoted and 0 < digits < 18 and -64 <= exponent <= 12:
            value, plain = (-whole if negative else whole) * _POWERS[exponent + 64], True
        else:
            bare, word = at == start, 0
            while at < size and (quoted or line[at] != delimiter):
                if line[at] == _QUOTE and (line[start] == _QUOTE or line[start] == _SPACE):
                    quoted = not quoted
                word = word << 8 | line[at] | _LOWER_CASE
                at += 1
            plain = bare and at - start <= 4 and word in _MISSING
        if cell < len(wanted):
            ends[cell] = at
            if wanted[cell]:
                out[filled] = value
                if not plain:
                    odd[odd_count] = filled
                    odd_count += 1
                filled += 1
        cell += 1
        if cell <= len(wanted) or at > start:
            count = cell
        at += 1
    for position in range(filled, len(out)):
        out[position] = np.nan
    return count, odd_count


def warm_up() -> None:
    RowParser(["value"], np.zeros(1, int), "\t", ".").parse("1", np.empty(1, np.float32))
