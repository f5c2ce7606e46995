"""An import's tables, with the manager's corrections and choices of worksheets and columns."""

from collections.abc import Sequence
from typing import NamedTuple

from django.db.models import Q

from apps.cohorts.models import Annotation, AnnotationKind, Sample, Study
from apps.files.storage import local_path
from apps.imports.feature_tables import tables_of
from apps.imports.models import Import, ImportFile
from apps.imports.options import ImportOptions
from cytocore.errors import InputError
from cytocore.tables.reading import Table, read_table, worksheets
from cytocore.tables.sheets import Sheet, group_by, read_sheets
from cytocore.tables.values import tidy

_EXPORT_HEADS = (
    ["sample", "patient", "study"],
    ["sample", "patient"],
    ["patient", "study", "sample"],
    ["patient", "study"],
)


class Part(NamedTuple):
    """The rows of a table that belong to one study."""

    study: str  # empty for the import's own
    table: Table
    roles: dict[str, str]


def read_tables(draft: Import, files: Sequence[ImportFile]) -> list[Table]:
    """A table for each file, or for each chosen worksheet of a workbook."""
    tables = []
    for file in files:
        path = local_path(file.stored.key)
        chosen = chosen_worksheets(draft, file)
        tables += [read_table(path, file.name, name) for name in chosen]
        if not chosen:
            tables.append(read_table(path, file.name))
        elif others := [name for name in worksheets(path) if name not in chosen]:
            tables[-1].notes.append(f"{file.name}: these worksheets were not read: {', '.join(others)}.")
    for table in tables:
        for correction in draft.options_as(ImportOptions).corrections:
            if correction["file"] == table.name:
                _correct(table, correction["row"], correction["column"], correction["value"])
    return tables


def chosen_worksheets(draft: Import, file: ImportFile) -> list[str]:
    asked = draft.options_as(ImportOptions).worksheets
    return [name for name in worksheets(local_path(file.stored.key)) if name in asked] if asked else []


def offered_worksheets(draft: Import) -> list[str]:
    """Those of the workbooks that have several."""
    workbooks = draft.files.filter(name__iregex=r"\.(xls[xmb]?|ods)$").select_related("stored")[:20]
    found = (worksheets(local_path(file.stored.key)) for file in workbooks)
    return list(dict.fromkeys(name for names in found if len(names) > 1 for name in names))


def read_sheet(draft: Import, tables: Sequence[Table]) -> Sheet:
    return read_sheets(tables, draft.options_as(ImportOptions).columns)


def parts_of(draft: Import, table: Table) -> list[Part]:
    """One of our own exports is split by its studies, and its columns keep the roles that they are stored with."""
    ids = next((head for head in _EXPORT_HEADS if table.columns[: len(head)] == head), [])
    cohort, by_hand = draft.existing_cohort(), draft.options_as(ImportOptions).columns
    if not ids:
        return [Part("", table, by_hand)]
    studies = Study.objects.filter(project=draft.project_id)
    of_rows = table.cells(ids.index("study")) if "study" in ids else ()
    has_studies = bool(of_rows) and set(of_rows) <= set(studies.values_list("name", flat=True))
    members = cohort.samples.all() if cohort else Sample.objects.none()
    theirs = Annotation.objects.filter(Q(sample__in=members) | Q(patient__in=members.values("patient")))
    theirs = theirs.filter(project=draft.project_id, name__in=table.columns).order_by()
    kinds = dict(theirs.values_list("name", "kind").distinct())
    stored_tables = tables_of(cohort) if cohort and draft.kind == "import_features" else []
    features = [name for each in stored_tables for name in each.features]
    roles = dict.fromkeys(kinds, "annotation") | dict.fromkeys(set(features) & set(table.columns), "feature")
    roles |= {"study": "skip"} if has_studies else {}
    roles |= by_hand
    table.verbatim = {name for name, kind in kinds.items() if kind in (AnnotationKind.CATEGORY, AnnotationKind.TEXT)}
    if not has_studies or (draft.study_name and len(set(of_rows)) == 1):
        return [Part("", table, roles)]
    groups = group_by(range(len(table.rows)), lambda row: of_rows[row])
    return [Part(study, table.of_rows(rows), roles) for study, rows in groups.items()]


def _correct(table: Table, row: int, column: str, value: str) -> None:
    if row not in table.row_numbers or column not in table.columns:
        raise InputError(f'{table.name} has no row {row} in column "{column}" to correct. Remove that correction.')
    table.rows[table.row_numbers.index(row)][table.columns.index(column)] = tidy(value)
    table.notes.append(f'{table.name}, row {row}: "{column}" was corrected by hand to "{value}".')
