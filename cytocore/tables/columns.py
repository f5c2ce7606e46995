"""Fixes the role of each column of a table, and the type of each annotation."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import TypeAlias

from cytocore.errors import InputError
from cytocore.names import fold
from cytocore.tables import roles as names
from cytocore.tables.reading import Table
from cytocore.tables.roles import ID_ROLES, ROLES
from cytocore.tables.values import date_readings, is_missing, mostly_numbers, shown, split_bound, usual_spellings

Value: TypeAlias = str | float  # dates are ISO text, and bounds text such as >89

MAX_CLASSES = 50  # more distinct words than this are free text
MAX_ID_LENGTH = 200
_FILE_NAME = re.compile(r".+\.(fcs|lmd|csv|tsv|txt|parquet|cel)(\.gz)?", re.IGNORECASE)
_PERSON = re.compile(r"[^\W\d_]{2,}(?:[-'’][^\W\d_]+)*(?:(?:, ?| |\^)[^\W\d_]{2,}(?:[-'’][^\W\d_]+)*){1,3}")
_CODE_OF_DIGITS = re.compile(r"(?m)^(0\d+|\d{16,})$")
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_BY_HAND = "set by hand"
BY_CONTENT = "holds file names"


@dataclass
class Column:
    sheet: str
    name: str
    role: str  # one of ROLES
    kind: str = ""  # of an annotation: "category", "number", "date" or "text"
    reason: str = ""

    @property
    def by_hand(self) -> bool:
        return self.reason == _BY_HAND


def check_roles(tables: Sequence[Table], roles: Mapping[str, str]) -> None:
    known = {fold(name): name for table in tables for name in table.columns}
    for name, role in roles.items():
        if role not in ROLES:
            raise InputError(f'"{role}" is not a role for column "{name}". Choose from: {", ".join(ROLES)}.')
        if fold(name) not in known:
            raise InputError(f'There is no column "{name}". The columns are: {_listed(list(known.values()))}.')


def assign_roles(table: Table, roles: Mapping[str, str]) -> list[Column]:
    """Ids by hand, then by their usual names, then by their look. The rest are annotations, unless they are unsafe."""
    chosen = {fold(name): role for name, role in roles.items()}
    columns = [Column(table.name, name, chosen.get(fold(name), ""), reason=_BY_HAND) for name in table.columns]
    for role in ID_ROLES:
        if len(twice := [column.name for column in columns if column.role == role]) > 1:
            raise InputError(f"{table.name}: {_listed(twice)} are both set as the {role} column. Choose one.")
    _find_usual_ids(table, columns)
    if not any(column.role == "file" for column in columns):
        _find_files(table, columns)
    if not any(column.role in ("file", "patient", "sample") for column in columns):
        _find_unusual_id(table, columns)
    for position, column in enumerate(columns):
        if column.role in ("file", "sample") and not column.by_hand and _is_like_its_cells(table, position):
            raise InputError(
                f'{table.name} seems to have no header: "{column.name}" is like the ids below it. Add one.'
            )
        if not column.role:
            column.reason = _reason_to_skip(table, position)
            column.role = "skip" if column.reason else "annotation"
    return columns


def _find_usual_ids(table: Table, columns: list[Column]) -> None:
    usual = [(found, position) for position, name in enumerate(table.columns) if (found := names.usual_role(name))]
    for (role, _), position in sorted(usual):
        column, cells = columns[position], [cell for cell in table.cells(position) if not is_missing(cell)]
        if column.role or not cells or names.is_personal(column.name):
            continue
        if role != "tube" and _are_classes(cells, column.name):
            continue
        if role == "sample" and are_file_names(cells):  # as gating programs export them
            role = "file"
        if any(other.role == role for other in columns):
            continue
        if role == "patient" and _are_peoples_names(cells):
            raise InputError(
                f'{table.name}: column "{column.name}" seems to hold people\'s names, and every member of the project '
                "sees ids. Replace them with pseudonyms or, if they are no names, set it as the patient column."
            )
        column.role, column.reason = role, "recognised by its name"


def _find_files(table: Table, columns: list[Column]) -> None:
    """Beside a patient or a sample there may be a column of files for each tube."""
    found = [column for at, column in enumerate(columns) if not column.role and are_file_names(table.cells(at))]
    has_owner = any(column.role in ("patient", "sample") for column in columns)
    for column in found if has_owner else found[:1]:
        column.role, column.reason = "file", BY_CONTENT


def _is_like_its_cells(table: Table, position: int) -> bool:
    name, first = table.columns[position], table.cells(position)[0]
    shapes = {re.sub(r"\d+", "0", text) for text in (name, first)}
    return bool(_FILE_NAME.fullmatch(name)) or (len(shapes) == 1 and "0" in shapes.pop())


def are_file_names(cells: Sequence[str]) -> bool:
    present = (cell for cell in cells if not is_missing(cell) and cell != "-")
    return bool(_FILE_NAME.fullmatch(next(present, ""))) and all(map(_FILE_NAME.fullmatch, present))


def _are_peoples_names(cells: Sequence[str]) -> bool:
    return 2 * sum(_PERSON.fullmatch(cell) is not None for cell in cells) > len(cells)


def _are_classes(cells: list[str], name: str) -> bool:
    """A column "Case" may hold yes and no, and "Specimen" blood and marrow."""
    distinct = {fold(cell) for cell in cells}
    if distinct == {"0", "1"}:
        return len(cells) > 2 and names.words(name) in ("case", "patient")
    is_bare = names.words(name) in ("case", "patient", "sample", "specimen")
    return is_bare and len(distinct) <= min(4, len(cells) / 2) and not re.search(r"\d|\b\w\b", " ".join(distinct))


def _find_unusual_id(table: Table, columns: list[Column]) -> None:
    free = [position for position, column in enumerate(columns) if not column.role]

    def rank(position: int) -> tuple[bool, ...]:
        name = table.columns[position]
        counts_rows = names.words(name) in ("no", "nr", "number", "index", "row")
        return not (names.is_numbering(name) or _may_recur(table, position)), counts_rows, table.is_unnamed(position)

    for position in sorted(free, key=rank):
        column, cells = columns[position], [cell for cell in table.cells(position) if cell]
        is_first = position == 0 and not names.holds_classes(column.name)
        if not cells or not (is_first or names.is_numbering(column.name)) or _are_peoples_names(cells):
            continue
        is_coded = all(re.search(r"\d", cell) for cell in cells)  # unlike people's names
        is_safe = not names.is_personal(column.name) or (names.words(column.name) == "name" and is_coded)
        is_measured = any(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in cells)
        if is_safe and not is_measured and (_may_recur(table, position) or len(set(cells)) == len(cells)):
            column.role, column.reason = "sample", "looks like an id"
            return
    raise InputError(
        f"{table.name}: no column names the file, the patient or the sample. "
        f"Say which one does. The columns are: {_listed(table.columns)}."
    )


def _may_recur(table: Table, position: int) -> bool:
    """Whether the heading is an id's even where its values repeat. Kaluza's tables start with the "Data Set"."""
    name = names.words(table.columns[position])
    return name == "id" or (name == "data set" and position == 0)


def _reason_to_skip(table: Table, position: int) -> str:
    name = table.columns[position]
    if names.is_personal(name) or (names.is_about_patient(name) and _are_peoples_names(table.cells(position))):
        return "may identify a person"
    if names.names_files(name) or names.names_folders(name) or are_file_names(table.cells(position)):
        return "file names may identify a person"
    if all(map(is_missing, table.cells(position))):
        return "empty"
    return "has no name" if table.is_unnamed(position) else ""


def read_ids(table: Table, position: int, role: str) -> list[str]:
    """Ids stay text. Only the `.0` that a program added to a number, and slips of letter case, are undone."""
    cells = ["" if is_missing(cell) else cell for cell in table.cells(position)]
    if not any(re.fullmatch(r"\d+\.(?!0$)\d+", cell) for cell in cells):  # beside 5.1, 5.0 is meant as written
        cells = [re.sub(r"^(\d+)\.0$", r"\1", cell) for cell in cells]
    if role == "file":  # FlowJo 9 numbers them: "1: a.fcs"
        return ["" if cell == "-" else re.sub(r"^\d+: ", "", cell) for cell in cells]
    for row, cell in enumerate(cells):
        if len(cell) > MAX_ID_LENGTH:
            raise InputError(f"{table.place(row)}: the {role} is longer than {MAX_ID_LENGTH} characters. Shorten it.")
    usual = usual_spellings(cells)
    return [usual[cell] for cell in cells]


def read_annotation(table: Table, position: int) -> tuple[str, list[Value | None], str]:
    """The column's kind, its values, and why it is text if it nearly had another kind."""
    name = table.columns[position]
    cells = [None if is_missing(cell) else cell for cell in table.cells(position)]
    present = {cell for cell in cells if cell}
    if name in table.verbatim:
        return "text", list(cells), ""
    doubt = ""
    bounds = {cell for cell in present if cell[0] in "<>≤≥"}
    is_numeric = table.is_numeric(position)
    if bounds:  # alone, or under a name such as "Stage", they are classes
        is_numeric = present > bounds and mostly_numbers(present - bounds) and not names.holds_classes(name)
    is_ticked = present == {"1", "-"}
    if is_numeric and not is_ticked and not _CODE_OF_DIGITS.search("\n".join(present)):
        try:
            numbers = table.numbers(position, bounds=bool(bounds)).tolist()
        except InputError as error:
            doubt = str(error)
        else:
            known: list[float | None] = [None if math.isnan(number) else number for number in numbers]
            if not bounds:
                return *_type_numbers(name, known), ""
            values = [
                split_bound(cell)[0] + shown(number) if cell in bounds and number is not None else number
                for cell, number in zip(table.cells(position), known, strict=True)
            ]
            return "number", values, ""
    readings = date_readings(present) if present else []
    if len(readings) == 1:
        return "date", [cell and readings[0][cell] for cell in cells], ""
    if readings:
        doubt = f'{table.name}: the dates in "{name}" may have the day or the month first. Write them as 2024-01-31.'
        return "text", list(cells), doubt
    classes = len({fold(cell) for cell in present})
    values_repeat = classes <= (len(cells) - cells.count(None)) / 5
    if classes <= MAX_CLASSES and (not doubt or values_repeat or names.holds_classes(name)):
        return "category", list(cells), ""
    return "text", list(cells), doubt


def _type_numbers(name: str, numbers: list[float | None]) -> tuple[str, list[Value | None]]:
    distinct = {number for number in numbers if number is not None}
    if all(number.is_integer() for number in distinct):
        if names.holds_dates(name) and all(20_000 < number < 80_000 for number in distinct):
            return "date", [day and (_SPREADSHEET_EPOCH + timedelta(day)).isoformat() for day in numbers]
        if distinct == {0, 1} or (names.holds_classes(name) and len(distinct) <= MAX_CLASSES):
            return "category", [None if number is None else str(int(number)) for number in numbers]
    return "number", list(numbers)


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(f'"{name[:60]}"' for name in columns[:20]) + (", …" if len(columns) > 20 else "")
