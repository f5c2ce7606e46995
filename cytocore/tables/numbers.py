"""Numbers in bulk, whether a line holds ten or 100,000. Arrow reads the plain ones, and `Notation` all others."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.tables.lines import Lines, Text
from cytocore.tables.values import LARGEST, Notation, tidy

_NEWLINE, _ZERO = b"\n0"
_QUOTED_DELIMITER = "\x1f"  # stands in for a separator between quotation marks
_REMARK = re.compile(r"#|\S+ [^\W\d]\S* \S")  # a comment or a footnote; one word may be what is left of a row


class Rows(NamedTuple):
    numbers: Sequence[int]  # as a spreadsheet shows them
    values: FloatArray  # rows × columns, NaN where one is missing
    texts: list[list[str]]  # a list for each column of texts


@dataclass
class NumberReader:
    """Reads the blocks of `lines`. Blank lines, remarks and repeats of the header are passed over."""

    lines: Lines
    header: Sequence[str]
    head: Sequence[Sequence[str]]  # the first rows, which tell how numbers are written
    columns: Sequence[int]  # of numbers, ascending
    text_columns: Sequence[int]
    dtype: type[np.floating] = np.float32
    header_line: str = ""

    def __post_init__(self) -> None:
        self._delimiter = self.lines.delimiter
        cells = [row[column] for row in self.head for column in self.columns[:500] if column < len(row)]
        self._notation = Notation.of(cells, "" if self.lines.in_workbook else self._delimiter)
        # Arrow reads counts nearly twice as fast as decimals, but is slow to find that they are none.
        self._types: list[type[np.number]] = [np.uint64, self.dtype] if "".join(cells).isdecimal() else [self.dtype]
        self.passed_over: list[int] = []  # the numbers of rows
        self._is_value = np.zeros(len(self.header), bool)
        self._is_value[self.columns] = True
        self._quoted = re.compile(rf'"(?<![^\n {self._delimiter}]")([^"\n]*(?:""[^"\n]*)*)"')

    def read(self, block: Text) -> Rows:
        text = self._unquoted(block.text)
        cells = _Cells(text, self._delimiter)
        numbers: Sequence[int] = range(block.number, block.number + cells.line_count)
        if not cells.is_grid(len(self.header)) or (self.header_line and self._unquoted(self.header_line) in text):
            rows = [row for line in Text(block.number, text).lines() if (row := self._as_row(line))]
            if not rows:
                return Rows([], np.empty((0, len(self.columns)), self.dtype), [[] for _ in self.text_columns])
            numbers, cells = [row.number for row in rows], _Cells("\n".join(row.text for row in rows), self._delimiter)
        values = self._values(cells, numbers).reshape(len(numbers), -1)
        texts = [self._tidy(cells.column(column, len(self.header))) for column in self.text_columns]
        first, last = self.columns[0], self.columns[-1]
        is_range = last - first + 1 == len(self.columns)
        return Rows(numbers, values[:, first : last + 1] if is_range else values[:, self._is_value], texts)

    def _unquoted(self, text: str) -> str:
        if '"' not in text:
            return text
        return self._quoted.sub(lambda cell: cell[1].replace(self._delimiter, _QUOTED_DELIMITER), text)

    def _tidy(self, cells: list[str]) -> list[str]:
        whole = "".join(cells)
        if whole.isascii() and whole.isprintable() and " " not in whole:
            return cells
        return [tidy(cell.replace(_QUOTED_DELIMITER, self._delimiter)) for cell in cells]

    def _as_row(self, line: Text) -> Text | None:
        """The line with as many cells as the header has, unless it is no row."""
        delimiter, width = self._delimiter, len(self.header)
        text = line.text.rstrip(delimiter + " ")
        if line.text == self._unquoted(self.header_line) or (delimiter not in text and _REMARK.match(text)):
            self.passed_over.append(line.number)
            return None
        count = line.text.count(delimiter) + 1
        if text.count(delimiter) >= width or (count <= self.columns[-1] and not self.lines.in_workbook):
            raise InputError(
                f"Row {line.number} has {count} cells, and the header has {width}. "
                "Check that the file is complete, and that no cell holds the separator or a line break."
            )
        return Text(line.number, text + delimiter * (width - 1 - text.count(delimiter)))

    def _values(self, cells: "_Cells", numbers: Sequence[int]) -> FloatArray:
        """Of all cells; those of other columns hold anything."""
        others = np.tile(self._is_value, len(numbers))
        plain = others & cells.end_in_digits()
        values = np.empty(len(others), self.dtype)
        for dtype in self._types:
            with suppress(pa.ArrowInvalid):
                values[:] = cells.numbers(plain, "." if dtype is np.uint64 else self._notation.plain_mark, dtype)
                others &= ~plain | (np.abs(values) > LARGEST)
                break
            self._types = [self.dtype]
        if others.any():
            distinct, kinds = cells.distinct(others)
            readings = []
            for kind, cell in enumerate(self._tidy(distinct)):
                try:
                    readings.append(self._notation.read(cell))
                except InputError as error:
                    row, column = divmod(int(np.flatnonzero(others)[np.argmax(kinds == kind)]), len(self.header))
                    place = f'Row {numbers[row]}: "{cell[:40]}" in column "{self.header[column][:60]}"'
                    raise InputError(f"{place} {error}") from error
            values[others] = np.array(readings)[kinds]
        return values


class _Cells:
    """All cells of some lines as one array of strings, so that a wide table costs no more than a narrow one.

    The text is not copied: each separator is a null after its cell. Arrays pass to and from Arrow as buffers, because
    its own conversions import pandas, which takes as long as reading a hundred tubes.
    """

    def __init__(self, text: str, delimiter: str) -> None:
        self._content = f"{text}\n".encode()
        self._bytes = np.frombuffer(self._content, np.uint8)
        is_end = self._bytes == _NEWLINE
        self.line_count = int(np.count_nonzero(is_end))
        is_end |= self._bytes == ord(delimiter)
        self._ends = np.flatnonzero(is_end)
        self._offsets = np.empty(2 * len(self._ends) + 1, np.int32)
        self._offsets[0], self._offsets[1::2] = 0, self._ends
        np.add(self._offsets[1::2], 1, out=self._offsets[2::2])

    def is_grid(self, width: int) -> bool:
        """Whether each line has so many cells, and something in one that is not its first."""
        if len(self._ends) != self.line_count * width:
            return False
        first, last = self._ends[::width], self._ends[width - 1 :: width]
        return bool((self._bytes[last] == _NEWLINE).all() and (last - first >= width).all())

    def end_in_digits(self) -> BoolArray:
        return self._bytes.take(self._ends - 1) - _ZERO < 10

    def column(self, column: int, width: int) -> list[str]:
        starts, ends = self._offsets[2 * column : -1 : 2 * width].tolist(), self._ends[column::width].tolist()
        return [self._content[start:end].decode() for start, end in zip(starts, ends, strict=True)]

    def numbers(self, chosen: BoolArray, decimal: str, dtype: type[np.number]) -> FloatArray:
        """Raises ArrowInvalid if a chosen cell is no plain number with this decimal mark, or without any."""
        content = self._content
        if decimal != ".":
            content = content.translate(bytes.maketrans(b".,", b"?." if decimal else b"??"))
        strings = self._strings(chosen, content)
        if b" " in content:
            strings = pc.ascii_ltrim_whitespace(strings)
        return np.frombuffer(strings.cast(pa.from_numpy_dtype(dtype)).buffers()[1], dtype, len(strings))[::2]

    def distinct(self, chosen: BoolArray) -> tuple[list[str], IntArray]:
        """The different texts of the chosen cells, and which of them each holds."""
        encoded = self._strings(chosen, self._content).dictionary_encode()
        kinds = np.frombuffer(encoded.indices.buffers()[1], np.int32, len(encoded))[::2]
        return encoded.dictionary.to_pylist(), kinds[chosen]

    def _strings(self, chosen: BoolArray, content: bytes) -> pa.Array:
        is_valid = chosen.astype("<u2").view(bool)  # each flag, and a False behind it
        buffers = self._offsets, content, np.packbits(is_valid, bitorder="little")
        return pa.StringArray.from_buffers(len(is_valid), *map(pa.py_buffer, buffers))
