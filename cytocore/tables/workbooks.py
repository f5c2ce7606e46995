"""The worksheets of an Excel or OpenDocument workbook, as tab-separated text of what their cells show."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time
from itertools import islice, pairwise
from typing import IO

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError, SheetVisibleEnum

from cytocore.errors import InputError
from cytocore.tables.layout import HEAD_ROWS, find_header
from cytocore.tables.roles import names_an_id
from cytocore.tables.values import few, tidy_row

MAX_BYTES = 512 * 1024**2  # unpacked
MAX_AREA = 8_000_000  # cells of a worksheet's rectangle, empty ones included: the reader holds them all
_SMALL_AREA = 200_000
_WIDEST_GAP = 200  # empty rows or columns within a table
_MOST_STRAYS = 1000
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"[^>/]*>')  # cells that only have a style close themselves


class Workbook:
    """Only one worksheet is held at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        if file.seek(0, io.SEEK_END) > MAX_BYTES // 2:
            raise InputError(f"A workbook may hold {(MAX_BYTES // 2) >> 20} MB at most. Save it as CSV.")
        file.seek(0)
        self._notes: list[str] = []
        with _explained():
            content = file.read()
            content = self._without_strays(content) if content.startswith(b"PK") else content
            self._book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        self._visible = [each.name for each in self._book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        if hidden := [name for name in self._book.sheet_names if name not in self._visible]:
            self._notes.append(f"Hidden worksheets were not read: {few(hidden)}.")

    def filled(self) -> list[str]:
        """The names of the worksheets that hold anything."""
        return [name for name in self._visible if self._worksheet(name).height]

    def read(self, name: str, *, prefers_ids: bool) -> tuple[Iterator[str], list[str]]:
        """The lines of this worksheet, or else of the first with ids or the largest; and notes on what was left out."""
        names = self.filled() if len(self._visible) > 1 else self._visible
        if not names or (name and name not in names):
            raise InputError(f'There is no worksheet "{name}".' if name else "The file is empty.")
        if not name and len(names) > 1:
            name = max(names, key=lambda each: _merit(self._worksheet(each), prefers_ids))
            others = few([f'"{other}"' for other in names if other != name])
            self._notes.append(f'Worksheet "{name}" was read, and not {others}. To change that, choose the worksheets.')
        return _text(self._worksheet(name or names[0])), self._notes

    def _worksheet(self, name: str) -> CalamineSheet:
        with _explained():
            return self._book.get_sheet_by_name(name, load_merged_cells=True)

    def _without_strays(self, content: bytes) -> bytes:
        """One cell far from the table would cost the memory of all the empty cells between them."""
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(f"The workbook unpacks to more than {MAX_BYTES >> 20} MB. Save it as CSV.")
            worksheets = [name for name in archive.namelist() if "worksheets/" in name and name.endswith(".xml")]
            strays = {name: found for name in worksheets if (found := _strays(archive, name))}
            if not strays:
                return content
            with zipfile.ZipFile(copy := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as cleaned:
                for name in archive.namelist():
                    cells = rb'(?s)<(\w+:)?c [^>]*?\br="(%b)"[^>/]*>.*?</(\w+:)?c>' % b"|".join(strays.get(name, []))
                    with cleaned.open(name, "w") as member:
                        member.writelines(re.sub(cells, b"", part) for part in _parts(archive, name))
        places = few([cell.decode() for found in strays.values() for cell in found])
        self._notes.append(f"Cells far outside the table were left out: {places}.")
        return copy.getvalue()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except PasswordError as error:
        raise InputError("The workbook has a password. Save a copy without one.") from error
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError("This is not a workbook, or it is damaged. Save it again as xlsx or CSV.") from error


def _parts(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """A member in parts that end with a worksheet's rows."""
    with archive.open(name) as member:
        rest = b""
        while chunk := member.read(4 * 1024**2):
            whole, end, rest = (rest + chunk).rpartition(b"row>")
            yield whole + end
        yield rest


def _strays(archive: zipfile.ZipFile, name: str) -> list[bytes]:
    """The cells that lie beyond a wide gap, in a worksheet whose rectangle is large."""

    def cells() -> Iterator[tuple[bytes, bytes]]:
        return (cell for part in _parts(archive, name) for cell in _FILLED_CELL.findall(part))

    letters, digits = set(), set()
    for column, row in cells():
        letters.add(column)
        digits.add(row)
    columns = {each: sum((code - 64) * 26**place for place, code in enumerate(each[::-1])) for each in letters}
    rows = sorted(map(int, digits))
    if not rows or rows[-1] * max(columns.values()) <= _SMALL_AREA:
        return []
    last_row, last_column = _end_before_a_gap(rows), _end_before_a_gap(sorted(columns.values()))
    if (last_row - rows[0] + 1) * (last_column - min(columns.values()) + 1) > MAX_AREA:
        raise InputError(f"A worksheet may span {MAX_AREA:,} cells at most. Save it as CSV.")
    if (last_row, last_column) == (rows[-1], max(columns.values())):
        return []
    outside = (column + row for column, row in cells() if int(row) > last_row or columns[column] > last_column)
    if len(strays := list(islice(outside, _MOST_STRAYS))) == _MOST_STRAYS:
        raise InputError(f"A worksheet has many cells far outside its table, such as {strays[0].decode()}. Move them.")
    return strays


def _end_before_a_gap(places: list[int]) -> int:
    return next((place for place, following in pairwise(places) if following - place > _WIDEST_GAP), places[-1])


def _merit(sheet: CalamineSheet, prefers_ids: bool) -> tuple[int, int]:
    """Any worksheet with a column of ids outranks the largest without.

    Ids mostly have digits. A worksheet that explains the columns has their names too, and words below them.
    """
    rows = (tidy_row(list(map(_shown, row[:HEAD_ROWS]))) for row in sheet.to_python(nrows=HEAD_ROWS))
    head = [(number, cells) for number, cells in enumerate(rows) if cells]
    header, *body = [cells for _, cells in head[find_header(head) :]] if head else [[]]
    ids = [column for column, name in enumerate(header) if names_an_id([name])]
    has_digits = any(re.search(r"\d", cells[column]) for cells in body for column in ids if column < len(cells))
    if prefers_ids and ids:
        return 1, has_digits
    return 0, sheet.height * sheet.width


def _text(sheet: CalamineSheet) -> Iterator[str]:
    """Its lines. A value that is merged over several rows holds for each."""
    top, left = sheet.start or (0, 0)
    merged = {(row, column - left): last for (row, column), (last, _) in sheet.merged_cell_ranges or []}
    merged_until: dict[int, int] = {}  # the last row, by column
    above: list[str] = []
    yield "\n" * top
    for number, row in enumerate(islice(sheet.iter_rows(), top, None) if sheet.height else (), top):
        cells = list(map(_shown, row))
        for column in range(len(cells)) if merged else ():
            if number <= merged_until.get(column, -1):
                cells[column] = above[column]
            elif (number, column) in merged:
                merged_until[column] = merged[number, column]
        above = cells.copy()
        quoted = ('"' + cell.replace('"', '""') + '"' if '"' in cell else cell for cell in tidy_row(cells))
        yield "\t".join(quoted) + "\n"


def _shown(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value)
