"""The rows of an Excel or OpenDocument workbook, as the text that its cells show."""

import io
import re
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError, SheetVisibleEnum

from cytocore.errors import InputError
from cytocore.tables.layout import HEAD_ROWS, NumberedRow, find_header, tidy_row
from cytocore.tables.roles import names_an_id

MAX_UNPACKED_BYTES = 1024**3
MAX_AREA = 50_000_000  # cells from A1 to the last one used, empty ones included: the reader holds them all


def read_workbook(content: bytes) -> tuple[list[NumberedRow], list[str]]:
    """The rows of the first worksheet with a column of ids, or else of the largest; and a note on the others."""
    if not (sheets := _worksheets(content)):
        return [], []
    chosen = max(sheets, key=_rank)
    return _rows(chosen), _notes(chosen, sheets)


def largest_worksheet(content: bytes) -> tuple[Iterator[NumberedRow], list[str]]:
    """Its rows one by one, for a matrix too large to hold as text; and a note on the others."""
    if not (sheets := _worksheets(content)):
        return iter(()), []
    chosen = max(sheets, key=_cells)
    rows = (tidy_row(list(map(_text, row))) for row in chosen.iter_rows())
    return ((number, cells) for number, cells in enumerate(rows, 1) if cells), _notes(chosen, sheets)


def _worksheets(content: bytes) -> list[CalamineSheet]:
    try:
        if content.startswith(b"PK"):
            _check_size(content)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        return [sheet for name in names if (sheet := workbook.get_sheet_by_name(name, load_merged_cells=True)).height]
    except PasswordError as error:
        raise InputError("The workbook has a password. Save a copy without one.") from error
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError("This is not a workbook, or it is damaged. Save it again as xlsx or CSV.") from error


def _cells(sheet: CalamineSheet) -> int:
    return sheet.height * sheet.width


def _notes(chosen: CalamineSheet, sheets: list[CalamineSheet]) -> list[str]:
    others = ", ".join(f'"{sheet.name}"' for sheet in sheets if sheet is not chosen)
    return [f'Worksheet "{chosen.name}" was read, and not {others}.'] if others else []


def _check_size(content: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"The workbook unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB. Save it as CSV.")
        for name in archive.namelist():
            if "worksheets/" in name and name.endswith(".xml") and _area(archive.read(name)) > MAX_AREA:
                raise InputError("A worksheet has cells far outside its table. Delete them, or save it as CSV.")


def _area(worksheet: bytes) -> int:
    """Rows times columns up to the last cell with content. Cells that only have a style close themselves."""
    rows, columns = 0, set()
    for cell in re.finditer(rb' r="([A-Z]{1,3})(\d{1,9})"[^>/]*>', worksheet):
        columns.add(cell[1])
        rows = max(rows, int(cell[2]))
    numbers = (sum((letter - 64) * 26**place for place, letter in enumerate(column[::-1])) for column in columns)
    return rows * max(numbers, default=0)


def _rank(sheet: CalamineSheet) -> tuple[bool, bool, int]:
    """Ids mostly have digits. A worksheet that explains the columns has their names too, and words below them."""
    rows = (tidy_row(list(map(_text, row[:HEAD_ROWS]))) for row in sheet.to_python(nrows=HEAD_ROWS))
    head = [(number, cells) for number, cells in enumerate(rows) if cells]
    header, *body = [cells for _, cells in head[find_header(head) :]] if head else [[]]
    ids = [column for column, name in enumerate(header) if names_an_id([name])]
    has_digits = any(re.search(r"\d", cells[column]) for cells in body for column in ids if column < len(cells))
    return has_digits, bool(ids), 0 if ids else _cells(sheet)


def _rows(sheet: CalamineSheet) -> list[NumberedRow]:
    grid = [[_text(value) for value in row] for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:  # a value merged over rows holds for each
        if top < len(grid) and left < len(grid[top]):
            for row in grid[top + 1 : bottom + 1]:
                row[left] = grid[top][left]
    return [(number, cells) for number, row in enumerate(grid, 1) if (cells := tidy_row(row))]


def _text(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value)
