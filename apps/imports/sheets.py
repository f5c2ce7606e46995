"""Labels that come later: which stored samples the rows of a sheet speak of."""

from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from django.db.models import QuerySet

from apps.cohorts.models import Sample
from apps.imports import people
from apps.imports.destination import Destination
from apps.imports.importer import importers
from cytocore.errors import InputError
from cytocore.expression.barcodes import NORMAL_TISSUE, without_tumour_labels
from cytocore.tables.matching import NoMatch, match_files, match_ids
from cytocore.tables.sheets import Sheet, SheetRow, group_by
from cytocore.tables.values import few


class _StoredSample(NamedTuple):
    pk: int
    sample: str
    patient: str
    study: int


def apply_sheet(destination: Destination, sheet: Sheet) -> None:
    samples = destination.cohort.samples.all()
    if destination.study_name:
        samples = samples.filter(study__name__iexact=destination.study_name)
    if not samples.exists():
        raise InputError(f'Cohort "{destination.cohort}" has no samples to annotate. Import its data first.')
    rows = _match(sheet, samples)
    if not rows:
        first = sheet.rows[0]
        raise InputError(
            f'No row names a sample of this cohort. {first.place} names "{first.sample_id or first.file}", and the '
            f'first sample is "{samples.first()}". Check the cohort, and the columns of ids.'
        )
    _spare_normal_tissue(destination, rows, dict(samples.values_list("pk", "code")))
    changes = people.Changes(replace=destination.conflicts == "replace")
    people.move_to_patients(rows, changes)
    destination.annotate(sheet, rows, changes)
    matched = {row.sample_id or row.file for row in rows.values()}
    if absent := {name: row.place for row in sheet.rows if (name := row.sample_id or row.file) not in matched}:
        destination.warn(f"Ids in the sheet that the cohort lacks: {len(absent)}. Their rows were left out.")
        destination.table("absent", "Rows without a sample", ["Id", "Place"], absent.items())


def _spare_normal_tissue(destination: Destination, rows: dict[int, SheetRow], codes: dict[int, str]) -> None:
    spared = {pk: row for pk, said in rows.items() if (row := without_tumour_labels(codes[pk], said)) is not said}
    rows |= spared
    if spared:
        destination.warn(NORMAL_TISSUE.format(few([codes[pk] for pk in spared])))


def _match(sheet: Sheet, samples: QuerySet[Sample]) -> dict[int, SheetRow]:
    """By file where the sheet and the samples have files, then by the sample's id, then by the patient's."""
    rows: dict[int, SheetRow] = {}
    files = {name: pk for kind in importers().values() for name, pk in kind.samples_by_file(samples).items()}
    if sheet.has("file") and files:
        with suppress(NoMatch):
            for name, row in match_files(sheet, list(files)).rows.items():
                first = rows.setdefault(files[name], row)
                if first.values != row.values or first.sample_id != row.sample_id:
                    raise InputError(
                        f"{row.place} and {first.place} disagree, but their files belong to one stored sample. "
                        "Nothing was imported. Correct one of the rows."
                    )
    stored = [_StoredSample(*row) for row in samples.values_list("pk", "code", "patient__code", "study")]
    levels = ["sample", "patient"] if sheet.has("sample") or not sheet.has("patient") else ["patient", "sample"]
    for level in levels:
        taken = {row.sample_id or row.file for row in rows.values()}
        free = [row for row in sheet.rows if (row.sample_id or row.file) not in taken]
        groups = group_by((each for each in stored if each.pk not in rows), attrgetter(level))
        with suppress(NoMatch):
            for code, row in match_ids(replace(sheet, rows=free), list(groups)).rows.items():
                if len({each.study for each in groups[code]}) > 1:
                    raise InputError(f'{row.place}: several studies of this cohort have a "{code}". Name the study.')
                if level == "sample" or not row.sample or (len(groups[code]) == 1 and not row.patient):
                    rows |= {each.pk: row for each in groups[code]}
    return rows
