"""Lines of text into rows of numbers, whether a line holds ten cells or 100,000."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.expression.reading.lines import Line
from cytocore.expression.reading.scanner import LARGEST, scan
from cytocore.tables.values import decimal_mark, is_missing, parse_number, tidy


class Rows(NamedTuple):
    numbers: list[int]  # as a spreadsheet shows them
    values: FloatArray
    texts: list[list[str]]


class RowParser:
    """The kernel takes plain numbers; any other cell gets the careful reading."""

    def __init__(
        self, header: list[str], values: Sequence[int], texts: Sequence[int], delimiter: str, decimal: str
    ) -> None:
        self.header, self.columns, self.delimiter, self.decimal = header, values, delimiter, decimal
        self._is_numeric = np.isin(np.arange(len(header)), values)
        self._texts = np.searchsorted(np.flatnonzero(~self._is_numeric), texts)

    def parse(self, lines: Sequence[Line], *, ragged: bool = False) -> Rows:
        """With `ragged`, the cells that a line lacks are missing values."""
        text = "\n".join([*(line for _, line in lines), " " * 8]).encode()
        values, spans, counts, odd = scan(text, len(lines), self._is_numeric, self.delimiter, self.decimal)
        misshapen = (counts > len(self.header)) | (counts <= (0 if ragged else self.columns[-1]))
        for row in np.flatnonzero(odd | misshapen).tolist():
            if misshapen[row]:
                raise InputError(
                    f"Row {lines[row][0]} has {counts[row]} cells, and the header has {len(self.header)}. "
                    "Check that the file is complete, and that no cell holds the separator or a line break."
                )
            self._read_carefully(lines[row], values[row])
        texts = [[_tidy(text[start:end]) for start, end in row] for row in spans[:, self._texts].tolist()]
        return Rows([number for number, _ in lines], values, texts)

    def _read_carefully(self, line: Line, values: FloatArray) -> None:
        text = f"{line[1]}\n{' ' * 8}".encode()
        (spans,) = scan(text, 1, np.zeros(len(self.header), bool), self.delimiter, self.decimal).spans
        for position in np.flatnonzero(values == np.inf).tolist():
            column = self.columns[position]
            try:
                values[position] = read_cell(_tidy(text[slice(*spans[column])]), self.decimal, self.header[column])
            except InputError as error:
                raise InputError(f"Row {line[0]}: {error}") from error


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


def _tidy(cell: bytes) -> str:
    text = tidy(cell.decode())
    return tidy(text.strip('"')) if '"' in text else text
