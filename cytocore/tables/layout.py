"""How a text table is written, and where in it the header lies."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median_high
from typing import TypeAlias

from cytocore.errors import InputError
from cytocore.tables.roles import names_an_id
from cytocore.tables.values import decimal_mark, is_number, parse_number, shape, tidy

NumberedRow: TypeAlias = tuple[int, list[str]]

HEAD_ROWS = 200  # the header is looked for among these
_DIALECT_LINES = 40
_DIALECT_CHARACTERS = 8192
_DELIMITERS = [",", ";", "\t", "|"]
# What office software writes. Among all that the detector knows, one "é" is too little to choose by.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1251", "cp932", "gb18030", "cp949"]


@dataclass(frozen=True)
class Layout:
    encoding: str
    delimiter: str
    decimal: str
    skip_lines: int  # lines above the header
    columns: list[str]


def sniff(head: bytes) -> Layout:
    """The layout of a file too large to read whole, from its first bytes."""
    encoding = detect_encoding(head)
    text = head.decode(encoding, "replace")
    delimiter = detect_delimiter(text)
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    rows, line = [], 0
    try:
        for cells in islice(reader, HEAD_ROWS):
            if cells := tidy_row(cells):
                rows.append((line, cells))
            line = reader.line_num
    except csv.Error as error:
        raise InputError(f"This is not a table: {error}.") from error
    if not rows:
        raise InputError("The file is empty.")
    position = find_header(rows)
    decimal = decimal_mark(cell for _, cells in rows[position + 1 :] for cell in cells[:HEAD_ROWS])
    return Layout(encoding, delimiter, decimal or ".", *rows[position])


def detect_encoding(content: bytes) -> str:
    import chardet

    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS, compat_names=False)
    if not found["encoding"]:
        raise InputError("This is not a table. Save it as CSV, TSV, xlsx or xls.")
    return found["encoding"]


def detect_delimiter(text: str) -> str:
    from clevercsv import Sniffer

    lines = re.split(r"[\r\n]+", text[:_DIALECT_CHARACTERS].replace("\0", ""))[:_DIALECT_LINES]
    dialect = Sniffer().sniff("\n".join(lines[:-1] if len(lines) > 5 else lines).strip() or ",", _DELIMITERS)
    return (dialect and dialect.delimiter) or ","


def split_rows(text: str, delimiter: str) -> Iterator[NumberedRow]:
    """The rows that are not empty, numbered as a spreadsheet shows them."""
    # Strict, because a quote that is never closed would otherwise swallow the rest of the file without a word.
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            if cells := tidy_row(cells):
                yield number, cells
    except csv.Error as error:
        raise InputError(f"Row {number + 1} cannot be read ({error}). Look for a stray quotation mark.") from error


def tidy_row(cells: list[str]) -> list[str]:
    whole = "".join(cells)
    if " " in whole or not (whole.isascii() and whole.isprintable()):  # rows of plain numbers need nothing
        cells = [tidy(cell) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def find_header(rows: Sequence[NumberedRow]) -> int:
    """The position of the first row that is as wide as the data, titles, comments and export details aside."""
    head = rows[:HEAD_ROWS]
    filled = [len(cells) - cells.count("") for _, cells in head]
    width = max(median_high(filled[len(head) // 2 :]), min(max(filled), 2))
    # A table with row names has no name for that column: its cell is empty or, as R writes it, absent.
    wide = [
        position
        for position, (_, cells) in enumerate(head)
        if filled[position] >= width
        or (filled[position] == width - 1 and (not cells[0] or _heads_row_names(head, position)))
    ]
    comments = [position for position in wide if head[position][1][0].startswith("#")]
    if comments[:2] == wide[:2]:  # one such row is a header, as in "#SampleID"
        wide = [position for position in wide if position not in comments] or wide
    # A column without a name, or a heading over several, leaves the header narrower than its rows.
    if _starts_rows_of_ids(head, wide[0]):
        for position in range(max(wide[0] - 2, 0), wide[0]):
            if filled[position] > 1 and names_an_id(head[position][1]):
                return position
    if not names_an_id(head[wide[0]][1]) or head[wide[0]][1][0].endswith(":"):
        for position in wide[1:15]:
            follows_gap = head[position][0] > head[position - 1][0] + 1
            if (follows_gap and names_an_id(head[position][1])) or _heads_first_ids(head, position):
                return position
    return wide[0]


def _starts_rows_of_ids(rows: Sequence[NumberedRow], position: int) -> bool:
    shapes = [shape(next(filter(None, cells))) for _, cells in rows[position : position + 2]]
    return len(shapes) == 2 and shapes[0] == shapes[1] and "0" in shapes[0]


def _heads_first_ids(rows: Sequence[NumberedRow], position: int) -> bool:
    """Whether ids start right below this row, and those above it are details such as "Operator, JS"."""
    cells = rows[position][1]
    is_header = names_an_id(cells[:1]) and not any(map(is_number, cells))
    follows_ids = any("0" in shape(above[0]) for _, above in rows[:position])
    return is_header and not follows_ids and _starts_rows_of_ids(rows, position + 1)


def _heads_row_names(rows: Sequence[NumberedRow], position: int) -> bool:
    header, below = rows[position][1], rows[position + 1 : position + 2]
    return (
        bool(below)
        and all(parse_number(cell) is None for cell in header)
        and any(parse_number(cell) is not None for cell in below[0][1])
        and len(header) > 1
    )
