"""An import's sheets on its page, where a manager sets what a column is and corrects a cell."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from apps.imports.importer import importer_of
from apps.imports.models import Import, ImportFile
from apps.imports.options import Correction, ImportOptions
from apps.imports.reading import read_tables
from cytocore.errors import InputError
from cytocore.names import fold
from cytocore.tables.columns import assign_roles
from cytocore.tables.reading import Table
from cytocore.tables.roles import ROLES

MOST_SHEETS = 8
MOST_ROWS = 50
MOST_COLUMNS = 60
MOST_FEATURES = 20
_FIELD = re.compile(r"(?P<kind>role|cell)-(?P<table>\d+(?:\.\d+)?)-(?P<column>\d{1,6})(?:-(?P<row>\d{1,9}))?")


@dataclass
class Heading:
    position: int
    name: str
    found: str  # the role that it has
    by_hand: str


@dataclass
class Grid:
    name: str
    file: str  # in the names of its fields
    headings: list[Heading]
    # A row's number, whether a problem names it, and each cell's field, column and text.
    rows: list[tuple[int, bool, list[tuple[str, str, str]]]]
    note: str
    roles: list[str]


class SheetEditor:
    def __init__(self, draft: Import, find: str) -> None:
        self.draft, self.find = draft, find
        options = draft.options_as(ImportOptions)
        self.roles, self.corrections = options.columns, options.corrections
        self.problem = draft.job.error if draft.job else ""

    @cached_property
    def tables(self) -> dict[str, tuple[ImportFile, Table]]:
        """By their file's id, which is followed by a number for each further worksheet."""
        tables = {}
        for file in importer_of(self.draft).sheet_files(self.draft)[:MOST_SHEETS]:
            with suppress(InputError):  # the preview says why it cannot be read
                for position, table in enumerate(read_tables(self.draft, [file])):
                    key = f"{file.pk}.{position}" if position else str(file.pk)
                    tables[key] = file, table
        return tables

    @cached_property
    def grids(self) -> list[Grid]:
        return [
            self._grid(key, table, found)
            for key, (file, table) in self.tables.items()
            if (found := self._found_roles(file, table))
        ]

    def changes(self, posted: Mapping[str, str]) -> dict[str, object]:
        """The import's options after the form's changes. The browser sends only the fields that were touched."""
        known = {fold(name) for _, table in self.tables.values() for name in table.columns}
        roles = {fold(name): (name, role) for name, role in self.roles.items() if fold(name) in known}
        corrections = {(each["file"], each["row"], each["column"]): each for each in self.corrections}
        tables = {key: table for key, (_, table) in self.tables.items()}
        for field, value in posted.items():
            found = _FIELD.fullmatch(field)
            table = tables.get(found["table"]) if found else None
            if not found or not table or int(found["column"]) >= len(table.columns):
                continue
            column = table.columns[int(found["column"])]
            if found["kind"] == "role":
                roles[fold(column)] = column, value
            elif found["row"]:
                row = int(found["row"])
                corrections[table.name, row, column] = Correction(file=table.name, row=row, column=column, value=value)
        return {
            "columns": {name: role for name, role in roles.values() if role},
            "corrections": list(corrections.values()),
        }

    def _grid(self, key: str, table: Table, roles_found: list[str]) -> Grid:
        by_hand = {fold(name): role for name, role in self.roles.items()}
        headings = [
            Heading(position, name, found, by_hand.get(fold(name), ""))
            for position, (name, found) in enumerate(zip(table.columns, roles_found, strict=True))
        ]
        plain = [each for each in headings if each.found == "feature" and not each.by_hand]
        hidden = {each.position for each in plain[MOST_FEATURES:]}
        named = {each.position for each in headings if f'"{each.name}"' in self.problem or self._is_sought(each.name)}
        wanted = [each for each in headings if each.position not in hidden or each.position in named]
        shown = [each for rank, each in enumerate(wanted) if rank < MOST_COLUMNS or each.position in named]
        shown = shown[: 2 * MOST_COLUMNS]

        troubled = self._troubled_rows(table)
        positions = [row for row, number in enumerate(table.row_numbers) if number in troubled]
        if self.find and not any(self._is_sought(name) for name in table.columns):
            positions = [row for row, cells in enumerate(table.rows) if self._is_sought("\n".join(cells))]
        if not positions and (named or not self.find):
            positions = list(range(len(table.rows)))
        rows = []
        for row in positions[:MOST_ROWS]:
            number, texts = table.row_numbers[row], table.rows[row]
            cells = [(f"cell-{key}-{each.position}-{number}", each.name, texts[each.position]) for each in shown]
            rows.append((number, number in troubled, cells))
        note = f"{len(rows):,} of {len(table.rows):,} rows, {len(shown):,} of {len(headings):,} columns"
        roles = [role for role in ROLES if role != "feature" or self.draft.kind == "import_features"]
        return Grid(table.name, key, shown, rows, note, roles)

    def _found_roles(self, file: ImportFile, table: Table) -> list[str]:
        """As far as they can be told: the table may be on this page because it cannot be imported yet."""
        with suppress(InputError):
            return [column.role for column in importer_of(self.draft).columns(file, table, self.roles)]
        with suppress(InputError):
            return [column.role for column in assign_roles(table, self.roles)]
        return [""] * len(table.columns)

    def _troubled_rows(self, table: Table) -> set[int]:
        lines = [line for line in self.problem.splitlines() if table.name in line]
        return {int(number) for line in lines for number in re.findall(r"\brow (\d+)", line)}

    def _is_sought(self, text: str) -> bool:
        return bool(self.find) and self.find.casefold() in text.casefold()
