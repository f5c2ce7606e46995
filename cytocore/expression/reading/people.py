"""Which patient and sample each column of a matrix is, and what the matrix and the sheets say of it."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from cytocore.errors import InputError
from cytocore.expression.barcodes import (
    NORMAL_TISSUE,
    is_normal_tissue,
    patient_barcode,
    sample_barcode,
    sample_ids,
    sample_type,
    without_tumour_labels,
)
from cytocore.expression.reading.matrices import Reading
from cytocore.names import name_key
from cytocore.tables.matching import match_files, match_ids
from cytocore.tables.reading import Table
from cytocore.tables.roles import usual_role
from cytocore.tables.sheets import Sheet, SheetRow, read_sheets
from cytocore.tables.values import few

_ID_COLUMN = "Sample in the matrix"
_SAMPLE_TYPE = "Sample type"


def own_table(reading: Reading, name: str) -> Table | None:
    """The annotations that came with the matrix, as a sheet."""
    columns = list(dict.fromkeys(column for values in reading.annotations.values() for column in values if column))
    rows = [[sample, *(reading.annotations.get(sample, {}).get(c, "") for c in columns)] for sample in reading.samples]
    return Table(name, [_ID_COLUMN, *columns], rows, list(range(1, len(rows) + 1))) if columns else None


def with_standard_barcodes(table: Table) -> Table:
    """Sheets join by their ids, and TCGA's cut a barcode off after the patient, the sample, the vial or the plate."""
    columns, rows = list(table.columns), [list(row) for row in table.rows]
    roles = [(usual_role(name) or ("", 0))[0] for name in columns]
    for column, role in enumerate(roles):
        cells = list(dict.fromkeys(table.cells(column)))
        if role in ("patient", "sample") and all(map(patient_barcode, filter(None, cells))):
            standard = dict(zip(cells, sample_ids(cells), strict=True))
            for row in rows:
                row[column] = standard[row[column]]
    if "sample" in roles and "patient" not in roles:
        patients = list(map(patient_barcode, table.cells(roles.index("sample"))))
        if all(patients) and patients != [row[roles.index("sample")] for row in rows]:
            columns.append("Patient barcode")
            rows = [[*row, patient] for row, patient in zip(rows, patients, strict=True)]
    return replace(table, columns=columns, rows=rows)


def identify(reading: Reading, sheet: Sheet, own: Table | None, roles: Mapping[str, str]) -> list[SheetRow]:
    """A row for each sample, in order. `sheet` gains the matrix's own annotations, and notes on what did not match."""
    listed = _match(reading, sheet) if sheet.rows else {}
    described: dict[str, SheetRow] = {}
    if own:
        inside = read_sheets([own], {c: role for c, role in roles.items() if c in own.columns} | {_ID_COLUMN: "sample"})
        described = {row.sample: row for row in inside.rows}
        sheet.kinds = inside.kinds | sheet.kinds
        sheet.columns += [column for column in inside.columns if column.name != _ID_COLUMN]
        sheet.notes += inside.notes

    # A sheet's id is the sample's, unless several columns are replicates or draws under it.
    uses = Counter(row.sample for row in listed.values())
    own_ids = {name: row.sample for name, row in listed.items() if row.sample and uses[row.sample] == 1}
    names = [own_ids.get(name, name) for name in reading.samples]
    rows = []
    for name, sample in zip(reading.samples, sample_ids(names), strict=True):
        row, said = listed.get(name, SheetRow()), described.get(name, SheetRow())
        patient = row.patient or (row.sample if uses[row.sample] > 1 else "") or said.patient
        patient = patient_barcode(patient or sample) or patient
        row = without_tumour_labels(sample, row)
        rows.append(SheetRow("", patient, sample, "", said.values | row.values, row.place or f"Sample {name}"))
    if repeated := [sample for sample, count in Counter(row.sample for row in rows).items() if count > 1]:
        raise InputError(f'Two columns of the matrix are both sample "{repeated[0]}". Rename or remove one of them.')
    _add_sample_types(sheet, rows)
    return rows


def _add_sample_types(sheet: Sheet, rows: list[SheetRow]) -> None:
    if normal := [row.sample for row in rows if is_normal_tissue(row.sample)]:
        sheet.notes.append(NORMAL_TISSUE.format(few(normal)))
    if name_key(_SAMPLE_TYPE) not in map(name_key, sheet.kinds):
        for row in rows:
            if kind := sample_type(row.sample):
                row.values[_SAMPLE_TYPE], sheet.kinds[_SAMPLE_TYPE] = kind, "category"


def _match(reading: Reading, sheet: Sheet) -> dict[str, SheetRow]:
    files = reading.files if sheet.has("file") else {}
    if all("/" in name and name.endswith(".bam") for name in reading.samples):  # as featureCounts names them
        files = {name: name for name in reading.samples}
    if files:
        matches = match_files(sheet, list(files.values()))
        found = {sample: matches.rows[file] for sample, file in files.items() if file in matches.rows}
    else:
        rows = [replace(row, patient=row.patient or patient_barcode(row.sample)) for row in sheet.rows]
        sides = reading.samples, {row.sample_id for row in rows}
        stay_apart = all(len(set(map(_as_before_r, ids))) == len(set(map(sample_barcode, ids))) for ids in sides)
        matches = match_ids(replace(sheet, rows=rows), reading.samples, _as_before_r if stay_apart else sample_barcode)
        found = matches.rows
    if matches.unlisted:
        sheet.notes.append(f"The sheet has no row for {len(matches.unlisted)} of the samples: {few(matches.unlisted)}.")
    if absent := [row.sample_id or row.file for row in matches.absent]:
        sheet.notes.append(f"The matrix lacks {len(absent)} of the sheet's rows, which were left out: {few(absent)}.")
    return found


def _as_before_r(name: str) -> str:
    """R puts an X before the name of a column that starts with a digit."""
    return sample_barcode(re.sub(r"^X(?=\d)", "", name))


def library_sizes(reading: Reading, rows: list[SheetRow]) -> dict[str, float]:
    return {
        sample: float(value)
        for sample, row in zip(reading.samples, rows, strict=True)
        for name, value in row.values.items()
        if name_key(name) in ("librarysize", "libsize") and str(value).replace(".", "", 1).isdecimal()
    }
