"""CSV, TSV and workbooks as people save them, read into a table of text."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import IO

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.names import fold
from cytocore.tables import values
from cytocore.tables.layout import NumberedRow, find_header
from cytocore.tables.lines import Lines, is_workbook, open_lines
from cytocore.tables.margins import split_header, trim
from cytocore.tables.values import LARGEST, Notation, decimal_mark, is_ditto, is_no_number, mostly_numbers, tidy_row
from cytocore.tables.writing import unescape

MAX_BYTES = 256 * 1024**2
MAX_CELLS = 10_000_000
MAX_COLUMNS = 100_000


@dataclass
class Table:
    name: str
    columns: list[str]  # distinct; one without a name is called "Column 3"
    rows: list[list[str]]  # each as long as `columns`
    row_numbers: list[int]  # as a spreadsheet shows them
    delimiter: str = ""  # none in a workbook
    notes: list[str] = field(default_factory=list)
    verbatim: set[str] = field(default_factory=set)  # columns known to hold text, whatever it looks like
    row_word: str = "row"  # "column" once a table on its side has been turned

    @property
    def file(self) -> str:
        """Its name without the worksheet."""
        return self.name.rpartition(" [")[0] if self.name.endswith("]") else self.name

    def cells(self, column: int) -> Sequence[str]:
        return self._by_column[column] if self.rows else ()

    def of_rows(self, rows: Sequence[int]) -> "Table":
        return replace(self, rows=[self.rows[row] for row in rows], row_numbers=[self.row_numbers[row] for row in rows])

    def place(self, row: int) -> str:
        return f"{self.name}, {self.row_word} {self.row_numbers[row]}"

    def is_unnamed(self, column: int) -> bool:
        return self.columns[column] == f"Column {column + 1}"

    def is_numeric(self, column: int) -> bool:
        """Whether most of the column's values are numbers, so that any other is a slip."""
        present = list(islice((cell for cell in self.cells(column) if not is_no_number(cell)), 25))
        return bool(present) and mostly_numbers(present)

    def has_percent_signs(self, column: int) -> bool:
        return "%\n" in "\n".join([*self.cells(column), ""])

    def numbers(self, column: int, *, bounds: bool = False) -> FloatArray:
        """The column as numbers, NaN where one is missing. With `bounds`, `>89` gives 89."""
        cells = [values.split_bound(cell)[1] for cell in self.cells(column)] if bounds else self.cells(column)
        whole, notation = "".join(cells), Notation.of(cells, self.delimiter, self._decimal)
        if "_" not in whole and (notation.points_are_decimal or "." not in whole):  # Python would accept "1_2"
            with suppress(ValueError):
                numbers = np.fromiter(map(float, cells), float, len(cells))
                if (np.abs(numbers) <= LARGEST).all():
                    return numbers
        readings = {}
        for cell in dict.fromkeys(cells):
            try:
                readings[cell] = notation.read(cell)
            except InputError as error:
                place = f'{self.place(cells.index(cell))}: "{cell[:40]}" in column "{self.columns[column]}"'
                raise InputError(f"{place} {error}") from error
        numbers = np.array([readings[cell] for cell in cells], float)
        has_sign = np.array([cell.endswith("%") for cell in cells])
        if "%" in whole and values.are_fractions_beside(numbers[~has_sign], numbers[has_sign]):
            row = int(np.argmax(~has_sign & (numbers > 0)))
            raise InputError(
                f'{self.place(row)}: {numbers[row]:g} in column "{self.columns[column]}" could be {numbers[row]:g}% or '
                f"{100 * numbers[row]:g}%, as other cells have a percent sign. Write all of them alike."
            )
        return np.where(np.isfinite(numbers), numbers, np.nan)

    @cached_property
    def _by_column(self) -> list[tuple[str, ...]]:
        return list(zip(*self.rows, strict=True))

    @cached_property
    def _decimal(self) -> str | None:
        return decimal_mark(islice(chain.from_iterable(self.rows), 20_000))


def read_table(source: Path | bytes, name: str | None = None, worksheet: str = "") -> Table:
    """Of a workbook, the named worksheet or else the likeliest."""
    name = name or ("The table" if isinstance(source, bytes) else Path(source).name)
    name = f"{name} [{worksheet}]" if worksheet else name
    with _opened(source, name, worksheet) as lines:
        return table_of(_rows(lines), name, lines)


def read_rows(source: Path | bytes, name: str) -> list[NumberedRow]:
    """Every row that is not empty, with no thought of a header."""
    with _opened(source, name) as lines:
        return _rows(lines)


def worksheets(source: Path | bytes) -> list[str]:
    """The names of the worksheets that hold anything; none if this is no workbook that can be read."""
    from cytocore.tables.workbooks import Workbook

    with suppress(InputError), _file(source) as file:
        return Workbook(file).filled() if is_workbook(file) else []
    return []


def table_of(rows: Sequence[NumberedRow], name: str, lines: Lines) -> Table:
    """The table among the rows: without titles above it, and without notes and summaries below."""
    if not rows:
        raise InputError("The file is empty.")
    header, body = split_header(rows, position := find_header(rows))
    body, left_out = trim(header, body)
    notes, delimiter = [*lines.notes, *left_out], "" if lines.in_workbook else lines.delimiter
    if position:
        notes.append(f"The header is in row {rows[position][0]}, and the rows above it were not read as data.")
    if not body:
        raise InputError("There are no rows below the header.")
    if delimiter and all(len(cells) == len(header) + 1 for _, cells in body) and _has_row_names(body):
        header = ["", *header]
    width = max(len(header), *(len(cells) for _, cells in body))
    _check_width(width, len(header), body, delimiter)
    padded = [[unescape(cell) for cell in cells] if "'" in "".join(cells) else cells for _, cells in body]
    for cells in padded:
        cells += [""] * (width - len(cells))
    columns = distinct_names([unescape(cell) for cell in header] + [""] * (width - len(header)))
    if _repeat_ditto_marks(padded):
        notes.append("A ditto mark was read as the value above it.")
    return Table(name, columns, padded, [row for row, _ in body], delimiter, [f"{name}: {note}" for note in notes])


@contextmanager
def _opened(source: Path | bytes, name: str, worksheet: str = "") -> Iterator[Lines]:
    try:
        with _file(source) as file, open_lines(file, worksheet=worksheet, is_sheet=True, head_bytes=MAX_BYTES) as lines:
            yield lines
    except OSError as error:
        raise InputError(f"{name}: The file cannot be read: {error.strerror or error}.") from error
    except InputError as error:
        raise InputError(f"{name}: {error}", field=error.field) from error


def _file(source: Path | bytes) -> IO[bytes]:
    return io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb")


def _rows(lines: Lines) -> list[NumberedRow]:
    """Numbered as a spreadsheet shows them, where a cell may hold line breaks."""
    rows: list[NumberedRow] = []
    own: list[int] = []  # the numbers of the lines of the row that is being read
    breaks = cells = size = 0

    def texts() -> Iterator[str]:
        nonlocal size
        for number, text in lines:
            own.append(number)
            if (size := size + len(text)) > MAX_BYTES:
                raise InputError(f"A table may hold {MAX_BYTES >> 20} MB at most. Split it.")
            yield text + "\n"

    try:
        # Strict, because a quote that is never closed would otherwise swallow the rest of the file without a word.
        for row in csv.reader(texts(), delimiter=lines.delimiter, skipinitialspace=True, strict=True):
            _check_cells(cells := cells + len(row))
            if row := tidy_row(row):
                rows.append((own[0] - breaks, row))
            breaks += own[-1] - own[0]
            own.clear()
    except csv.Error as error:
        raise InputError(f"Row {own[0] - breaks} cannot be read ({error}). Look for a stray quotation mark.") from error
    return rows


def _repeat_ditto_marks(rows: list[list[str]]) -> bool:
    marks = set(filter(is_ditto, set(chain.from_iterable(rows[1:]))))
    if not marks:
        return False
    for above, cells in pairwise(rows):
        cells[:] = [upper if cell in marks else cell for upper, cell in zip(above, cells, strict=True)]
    return True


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


def distinct_names(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    columns = []
    for position, name in enumerate(names, 1):
        name = name or f"Column {position}"
        seen[fold(name)] += 1
        columns.append(name if seen[fold(name)] == 1 else f"{name} ({seen[fold(name)]})")
    return columns
