"""CSV, TSV and workbooks as people save them, read into a table of text."""

import gzip
import io
import math
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.tables.layout import NumberedRow, detect_delimiter, detect_encoding, find_header, split_rows
from cytocore.tables.margins import split_header, trim
from cytocore.tables.values import decimal_mark, fold, is_no_number, is_number, parse_number
from cytocore.tables.writing import unescape

MAX_BYTES = 256 * 1024**2
MAX_CELLS = 10_000_000
MAX_COLUMNS = 100_000

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_GROUPED_BY_POINT = re.compile(r"(?:^|\n)[+-]?[1-9]\d{0,2}\.\d{3}(?:\n|$)")


@dataclass
class Table:
    name: str
    columns: list[str]  # distinct; one without a name is called "Column 3"
    rows: list[list[str]]  # each as long as `columns`
    row_numbers: list[int]  # as a spreadsheet shows them
    delimiter: str = ""  # none in a workbook
    notes: list[str] = field(default_factory=list)

    def cells(self, column: int) -> Sequence[str]:
        return self._by_column[column] if self.rows else ()

    def place(self, row: int) -> str:
        return f"{self.name}, row {self.row_numbers[row]}"

    def is_unnamed(self, column: int) -> bool:
        return self.columns[column] == f"Column {column + 1}"

    def is_numeric(self, column: int) -> bool:
        """Whether most of the column's values are numbers, so that any other is a slip."""
        cells = self.cells(column)
        present = list(islice((cell for cell in cells if not is_no_number(cell)), 25))
        return sum(map(is_number, present)) > len(present) / 2

    def numbers(self, column: int) -> FloatArray:
        """The column as numbers, NaN where one is missing."""
        cells = self.cells(column)
        whole = "\n".join(cells)
        # Python's own reading is right unless a point may separate thousands, and it accepts "1_2".
        if "_" not in whole and (self._decimal == "." or not _GROUPED_BY_POINT.search(whole)):
            with suppress(ValueError):
                numbers = np.fromiter(map(float, cells), float, len(cells))
                return np.where(np.isfinite(numbers), numbers, np.nan)
        decimal = decimal_mark(cells) or self._decimal
        numbers = np.array([self._number(row, column, decimal) for row in range(len(cells))], float)
        if "%" in whole:
            self._refuse_fractions(column, numbers)
        return numbers

    def _refuse_fractions(self, column: int, numbers: FloatArray) -> None:
        """A spreadsheet stores 45% as 0.45, but not in the cells that it took for text."""
        has_sign = np.array([cell.endswith("%") for cell in self.cells(column)])
        bare = np.flatnonzero(~has_sign & (numbers > 0))
        if bare.size and (numbers[bare] <= 1).all() and (numbers[has_sign] > 1).any():
            number = numbers[bare[0]]
            raise InputError(
                f'{self.place(bare[0])}: {number:g} in column "{self.columns[column]}" could be {number:g}% or '
                f"{100 * number:g}%, as other cells have a percent sign. Write all of them alike."
            )

    def _number(self, row: int, column: int, decimal: str | None) -> float:
        cell = self.rows[row][column]
        readings = {mark: number for mark in ".," if (number := parse_number(cell, mark)) is not None}
        if "." in readings and "," not in cell and (not self.delimiter or (not decimal and self.delimiter != ";")):
            decimal = "."
        if decimal in readings or len(set(readings.values())) == 1:
            number = readings.get(decimal or "", next(iter(readings.values())))
            return number if math.isfinite(number) else math.nan
        if is_no_number(cell):
            return math.nan
        place = f'{self.place(row)}: "{cell[:40]}" in column "{self.columns[column]}"'
        if readings:
            low, high = sorted(readings.values())
            raise InputError(f"{place} could be {low:g} or {high:g}. Save it without thousands separators, or as xlsx.")
        raise InputError(f"{place} is not a number. Correct the cell, or empty it.")

    @cached_property
    def _by_column(self) -> list[tuple[str, ...]]:
        return list(zip(*self.rows, strict=True))

    @cached_property
    def _decimal(self) -> str | None:
        return decimal_mark(islice(chain.from_iterable(self.rows), 20_000))


def read_table(source: Path | bytes, name: str | None = None) -> Table:
    name = _name(source, name)
    with _naming(name):
        rows, delimiter, notes = _read(source)
        header, body = split_header(rows, find_header(rows))
        body, left_out = trim(header, body)
        notes += left_out
        if not body:
            raise InputError("There are no rows below the header.")
        if delimiter and all(len(cells) == len(header) + 1 for _, cells in body) and _has_row_names(body):
            header = ["", *header]
        width = max(len(header), *(len(cells) for _, cells in body))
        _check_width(width, len(header), body, delimiter)
    padded = [[unescape(cell) for cell in cells] if "'" in "".join(cells) else cells for _, cells in body]
    for cells in padded:
        cells += [""] * (width - len(cells))
    columns = _distinct([unescape(cell) for cell in header] + [""] * (width - len(header)))
    numbers = [number for number, _ in body]
    return Table(name, columns, padded, numbers, delimiter, [f"{name}: {note}" for note in notes])


def read_rows(source: Path | bytes, name: str | None = None) -> list[NumberedRow]:
    """Every row that is not empty, with no thought of a header."""
    with _naming(_name(source, name)):
        return _read(source)[0]


def _read(source: Path | bytes) -> tuple[list[NumberedRow], str, list[str]]:
    content = _load(source)
    if content.startswith(_WORKBOOK_SIGNATURES):
        from cytocore.tables.workbooks import read_workbook

        (rows, notes), delimiter = read_workbook(content), ""
        _check_cells(sum(len(cells) for _, cells in rows))
    else:
        text = content.decode(detect_encoding(content), "replace")
        if re.match(r"(?i)\s*<(!doctype|\?xml|html|table)", text):  # as laboratory systems export under the name .xls
            raise InputError("This is a web page or XML, not a table. Open it in a spreadsheet and save it as xlsx.")
        delimiter = detect_delimiter(text)
        _check_cells(text.count(delimiter) + max(text.count("\n"), text.count("\r")))
        rows, notes = list(split_rows(text, delimiter)), []
    if not rows:
        raise InputError("The file is empty.")
    return rows, delimiter, notes


def _load(source: Path | bytes) -> bytes:
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if content.startswith(b"\x1f\x8b"):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"The file cannot be read: {getattr(error, 'strerror', None) or error}.") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"A table may hold {MAX_BYTES >> 20} MB at most. Split it.")
    return content


def _check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(f"A table may hold {MAX_CELLS:,} cells at most. Split it, or remove columns.")


def _check_width(width: int, header_width: int, body: list[NumberedRow], delimiter: str) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"A table may have {MAX_COLUMNS:,} columns at most.")
    _check_cells(width * len(body))
    # In a workbook these are remarks in the margin. In a text file, an unquoted separator has shifted the row.
    if delimiter and width > header_width:
        number, cells = next(row for row in body if len(row[1]) > header_width)
        raise InputError(
            f"Row {number} has {len(cells)} cells, and the header has {header_width}. "
            f"Give every column a name, and put values that contain {delimiter!r} in quotation marks."
        )


def _has_row_names(body: list[NumberedRow]) -> bool:
    """As R writes them, unless the extra cell is the half of a number that a decimal comma split off."""
    return len({cells[0] for _, cells in body}) == len(body) and (
        not all(cells[-1].isdigit() and cells[-2].lstrip("-").isdigit() for _, cells in body)
    )


def _distinct(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    columns = []
    for position, name in enumerate(names, 1):
        name = name or f"Column {position}"
        seen[fold(name)] += 1
        columns.append(name if seen[fold(name)] == 1 else f"{name} ({seen[fold(name)]})")
    return columns


def _name(source: Path | bytes, name: str | None) -> str:
    return name or ("The table" if isinstance(source, bytes) else Path(source).name)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
