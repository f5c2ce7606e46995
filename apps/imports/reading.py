"""An import's tables, with the manager's corrections and choices of columns."""

from collections.abc import Sequence

from apps.files.storage import local_path
from apps.imports.models import Import, ImportFile
from cytocore.errors import InputError
from cytocore.tables.reading import Table, read_table
from cytocore.tables.sheets import Sheet, read_sheets
from cytocore.tables.values import tidy


def read_tables(draft: Import, files: Sequence[ImportFile]) -> list[Table]:
    tables = [read_table(local_path(file.stored.key), file.name) for file in files]
    for table in tables:
        for correction in draft.options.get("corrections", []):
            if correction["file"] == table.name:
                _correct(table, correction["row"], correction["column"], correction["value"])
    return tables


def read_sheet(draft: Import, tables: Sequence[Table]) -> Sheet:
    return read_sheets(tables, draft.options.get("columns"))


def _correct(table: Table, row: int, column: str, value: str) -> None:
    if row not in table.row_numbers or column not in table.columns:
        raise InputError(f'{table.name} has no row {row} in column "{column}" to correct. Remove that correction.')
    table.rows[table.row_numbers.index(row)][table.columns.index(column)] = tidy(value)
    table.notes.append(f'{table.name}, row {row}: "{column}" was corrected by hand to "{value}".')
