"""Sheets that were laid out for the eye: ids written once, a column for each tube, file names that need a folder."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from cytocore.errors import InputError
from cytocore.names import fold
from cytocore.tables import roles as names
from cytocore.tables.columns import Column, Value, read_ids
from cytocore.tables.reading import Table


@dataclass(slots=True)
class SheetRow:
    file: str = ""
    patient: str = ""
    sample: str = ""
    tube: str = ""
    values: dict[str, Value] = field(default_factory=dict)  # the same in all rows of a sample
    place: str = ""  # "sheet.xlsx, row 41"
    position: int = 0  # among the rows of its table

    @property
    def sample_id(self) -> str:
        return self.sample or self.patient

    @property
    def patient_id(self) -> str:
        return self.patient or self.sample


def read_id_rows(table: Table, columns: Sequence[Column]) -> tuple[list[SheetRow], list[str]]:
    """The ids of each file that the table lists, or else of each of its rows; and notes on how they were read."""
    rows = [SheetRow(place=table.place(position), position=position) for position in range(len(table.rows))]
    for position, column in enumerate(columns):
        if column.role in names.ID_ROLES:
            for row, value in zip(rows, read_ids(table, position, column.role), strict=True):
                setattr(row, column.role, value)
    notes = [note for role in ("patient", "sample") if (note := _fill_down(table, rows, role))]
    files = [position for position, column in enumerate(columns) if column.role == "file"]
    if len(files) > 1:
        rows = _row_for_each_file(table, files, rows)
    _add_folders(table, rows)
    return rows, notes


def _fill_down(table: Table, rows: list[SheetRow], role: str) -> str:
    """An id that is written only beside the first of its files."""
    blocks: list[list[SheetRow]] = []
    for row in rows:
        if getattr(row, role):
            blocks.append([row])
        elif blocks and (row.file or row.tube):
            blocks[-1].append(row)
    ids = {(block[0].patient, getattr(block[0], role)) for block in blocks}
    if not 1 < len(blocks) == len(ids) or sum(len(block) > 1 for block in blocks) < 0.75 * len(blocks):
        return ""
    sizes = Counter(map(len, blocks))
    usual = min(sizes, key=lambda size: (-sizes[size], size))
    for first, *rest in blocks:
        if len(rest) >= usual:  # controls are often listed below the last patient
            raise InputError(
                f'{table.place(rest[-1].position)} names no {role}, and "{getattr(first, role)}" above it would have '
                f"more files than the others. Write the {role} in every row, and remove those that have none."
            )
        for row in rest:
            setattr(row, role, getattr(first, role))
    return f"{table.name}: rows without a {role} belong to the one above them."


def _row_for_each_file(table: Table, files: list[int], rows: list[SheetRow]) -> list[SheetRow]:
    """A column of files for each tube. Its heading names the tube, unless it merely counts: "File 2"."""
    tubes = ["" if names.names_files(table.columns[position]) else table.columns[position] for position in files]
    columns = [read_ids(table, position, "file") for position in files]
    return [
        replace(row, file=cells[row.position], tube=row.tube or tube, values={})
        for row in rows
        for tube, cells in zip(tubes, columns, strict=True)
        if cells[row.position]
    ]


def _add_folders(table: Table, rows: list[SheetRow]) -> None:
    """Instruments call every sample's files `Tube_001.fcs` and so on. Only its folder tells such a file from others."""
    listed = [row for row in rows if row.file and (row.sample or row.patient)]
    owners = defaultdict(set)
    for row in listed:
        owners[fold(row.file)].add((row.patient, row.sample))
    # One shared name among many is a slip, which is reported as a conflict.
    if len(listed) > 3 and sum(len(owners[fold(row.file)]) > 1 for row in listed) > len(listed) / 2:
        folders = next((table.cells(at) for at, name in enumerate(table.columns) if names.names_folders(name)), None)
        for row in listed:
            row.file = f"{folders[row.position] if folders else row.sample or row.patient}/{row.file}"
