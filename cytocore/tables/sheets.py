"""Sample sheets: which file, patient, sample and tube each row means, and what is known of them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median_low
from typing import TypeVar

from cytocore.errors import InputError
from cytocore.names import fold, id_key, name_key
from cytocore.tables import roles as names
from cytocore.tables.columns import MAX_ID_LENGTH, Column, Value, assign_roles, check_roles, read_annotation
from cytocore.tables.reading import Table
from cytocore.tables.roles import ID_ROLES
from cytocore.tables.shapes import SheetRow, read_id_rows
from cytocore.tables.values import class_key, few, shown, usual_spellings

Item = TypeVar("Item")

MAX_ANNOTATIONS = 1000
_MOST_CONFLICTS_SHOWN = 10
_EXTENSIONS = re.compile(r"(\.(fcs|lmd|csv|tsv|txt|parquet|cel|mqd|dat|xlsx?|ods))*(\.gz)?$", re.IGNORECASE)


@dataclass
class Sheet:
    rows: list[SheetRow] = field(default_factory=list)
    kinds: dict[str, str] = field(default_factory=dict)  # of the annotations, by name
    columns: list[Column] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    percentages: set[str] = field(default_factory=set)  # the annotations whose cells have a percent sign
    implied: set[str] = field(default_factory=set)  # ids that the rows were given, and that no column holds

    def has(self, role: str) -> bool:
        return role in self.implied or any(column.role == role for column in self.columns)


def read_sheets(tables: Sequence[Table], roles: Mapping[str, str] | None = None) -> Sheet:
    """One sheet from any number: further rows are added, and further columns joined by the ids that they share."""
    check_roles(tables, roles or {})
    sheets = [read_sheet(table, assign_roles(table, roles or {})) for table in tables]
    return join_sheets(
        sorted(sheets, key=lambda sheet: [not sheet.has(role) for role in ("file", "sample", "patient")])
    )


def read_sheet(
    table: Table, columns: list[Column], *, with_features: bool = False, rows_are_draws: bool = False
) -> Sheet:
    rows, notes = read_id_rows(table, columns)
    sheet = Sheet(rows, {}, columns, [*table.notes, *notes])
    if sum(column.role == "annotation" for column in columns) > MAX_ANNOTATIONS:
        raise InputError(f"{table.name} has more than {MAX_ANNOTATIONS} annotations. Is it a table of features?")
    for position, column in enumerate(columns):
        if column.role == "feature" and not with_features:
            raise InputError(f'{table.name}: a sheet holds no features, so "{column.name}" cannot be one.')
        if column.role == "annotation":
            if len(column.name) > MAX_ID_LENGTH:
                raise InputError(f'{table.name}: the name of column "{column.name[:40]}…" is too long. Shorten it.')
            column.kind, values, doubt = read_annotation(table, position)
            sheet.kinds[column.name] = column.kind
            if table.has_percent_signs(position):
                sheet.percentages.add(column.name)
            if doubt:
                sheet.notes.append(f"{doubt} The column is kept as text.")
            for row in rows:
                if (typed := values[row.position]) is not None:
                    row.values[column.name] = typed
    sheet.rows = [row for row in rows if row.file or row.sample_id]
    if nameless := [str(table.row_numbers[row.position]) for row in rows if not (row.file or row.sample_id)]:
        sheet.notes.append(f"{table.name}: rows that name no file, patient or sample were left out: {few(nameless)}.")
    if not sheet.rows:
        raise InputError(f"{table.name}: no row names a file, a patient or a sample.")
    unowned = [str(table.row_numbers[row.position]) for row in sheet.rows if not row.sample_id]
    if 0 < len(unowned) < len(sheet.rows):
        sheet.notes.append(f"{table.name}: rows that name a file, but no patient or sample: {few(unowned)}.")
    _note_similar_ids(table, sheet)
    _unify_spellings([sheet])
    _tell_draws_apart(sheet)
    if sheet.has("file"):
        _tell_batches_apart(sheet)
    if rows_are_draws:
        _number_draws(sheet)
    if with_features or sheet.has("file") or sheet.has("tube"):
        _skip_columns_about_files(sheet)
    return sheet


def join_sheets(sheets: Sequence[Sheet]) -> Sheet:
    """The rows of the first sheet are kept, and completed from the others."""
    joined = Sheet()
    for sheet in sheets:
        _adopt_annotations(joined, sheet)
    _unify_spellings(sheets)
    remarks: list[tuple[SheetRow, SheetRow]] = []
    for sheet in sheets:
        remarks += _join_rows(joined, sheet)
        joined.columns += sheet.columns
        joined.notes += sheet.notes
        joined.percentages |= sheet.percentages
        joined.implied |= sheet.implied
    _settle(joined, remarks)
    return joined


def _note_similar_ids(table: Table, sheet: Sheet) -> None:
    """One patient under two ids would be on both sides of a cross-validation."""
    spellings = group_by(dict.fromkeys(row.patient_id for row in sheet.rows), id_key).values()
    if similar := [" and ".join(f'"{id_}"' for id_ in group) for group in spellings if len(group) > 1]:
        sheet.notes.append(
            f"{table.name}: these are read as different patients: {few(similar)}. If not, write them alike."
        )


def _unify_spellings(sheets: Sequence[Sheet]) -> None:
    rows = [row for sheet in sheets for row in sheet.rows]
    for name in {name for sheet in sheets for name, kind in sheet.kinds.items() if kind == "category"}:
        usual = usual_spellings((str(row.values[name]) for row in rows if name in row.values), class_key)
        for row in rows:
            if name in row.values:
                row.values[name] = usual[str(row.values[name])]


def _tell_draws_apart(sheet: Sheet) -> None:
    """Samples numbered within each patient, or told apart by a visit or tissue, get ids of their own: `P7-2`."""
    rows = [row for row in sheet.rows if row.patient]
    if sheet.has("sample"):
        patients = group_by((row for row in rows if row.sample), lambda row: row.sample).values()
        # One shared id among many is a slip, which is reported as a conflict.
        shared = sum(len(group) for group in patients if len({row.patient for row in group}) > 1)
        if len({row.patient for row in rows}) > 2 and shared > 0.75 * len(rows):
            for row in rows:
                row.sample = row.sample and f"{row.patient}-{row.sample}"
            sheet.notes.append(f'Samples are numbered within each patient, so they are named like "{rows[0].sample}".')
        return
    groups = group_by(rows, lambda row: row.patient).values()
    telling = [name for name in sheet.kinds if names.tells_draws_apart(name) and any(_varies(g, name) for g in groups)]
    if telling:
        for row in rows:
            row.sample = "-".join([row.patient, *(shown(row.values[name]) for name in telling if name in row.values)])
        what = " and ".join(f'"{name}"' for name in telling)
        sheet.notes.append(f'Each {what} of a patient is a sample of its own, named like "{rows[0].sample}".')


def _names_batch(column: str) -> bool:
    return "batch" in name_key(column, " ").split()


def _tell_batches_apart(sheet: Sheet) -> None:
    """A sample that was measured whole in several batches, as a reference is, is a sample of its own in each."""
    batch = next(filter(_names_batch, sheet.kinds), None)
    if batch is None:
        return
    samples = group_by((row for row in sheet.rows if row.sample_id), lambda row: row.sample_id).values()
    runs = [group_by(rows, lambda row: shown(row.values.get(batch, ""))) for rows in samples]
    usual = median_low([len(rows) for rows in samples if not _varies(rows, batch)] or [1])
    repeated = []
    for own in runs:
        tubes = {frozenset(row.tube for row in rows) for rows in own.values()}
        if len(own) > 1 and "" not in own and len(tubes) == 1 and min(map(len, own.values())) >= usual:
            repeated += [(row, value) for value, rows in own.items() for row in rows]
    for row, value in repeated:
        row.patient, row.sample = row.patient_id, f"{row.sample_id}-{value}"
    if repeated:
        example = repeated[0][0].sample
        sheet.notes.append(f'A sample that was measured in several batches is one in each, named like "{example}".')


def _number_draws(sheet: Sheet) -> None:
    patients = group_by((row for row in sheet.rows if row.patient and not row.sample), lambda row: row.patient)
    if repeated := [patient for patient, rows in patients.items() if len(rows) > 1]:
        for patient, rows in patients.items():
            for number, row in enumerate(rows, 1):
                row.sample = f"{patient}-{number}"
        sheet.notes.append(f'Each row of a patient is a sample of its own, named like "{repeated[0]}-2".')


def _skip_columns_about_files(sheet: Sheet) -> None:
    """A column that differs between the files of most samples, such as a count of events, describes no sample."""
    samples = group_by(sheet.rows, lambda row: row.sample_id or row.file)
    several = [group for group in samples.values() if len(group) > 1]
    for column in sheet.columns:
        may_skip = column.role == "annotation" and not column.by_hand and not names.is_label(column.name)
        if may_skip and sum(_varies(group, column.name) for group in several) > len(several) / 2:
            if _names_batch(column.name):
                sheet.notes.append(f'"{column.name}" is left out, because it differs between the rows of a sample.')
            column.role, column.kind, column.reason = "skip", "", "differs between the rows of a sample"
            del sheet.kinds[column.name]
            for row in sheet.rows:
                row.values.pop(column.name, None)


def _adopt_annotations(joined: Sheet, sheet: Sheet) -> None:
    """`Label` and `label` of two sheets are one annotation, and it has one kind."""
    known = {fold(name): name for name in joined.kinds}
    renamed = {name: known.get(fold(name), name) for name in sheet.kinds}
    if any(old != new for old, new in renamed.items()):
        sheet.kinds = {renamed[name]: kind for name, kind in sheet.kinds.items()}
        for row in sheet.rows:
            row.values = {renamed[name]: value for name, value in row.values.items()}
    for name, kind in sheet.kinds.items():
        kinds = {kind, joined.kinds.get(name, kind)}
        if len(kinds) == 1:
            joined.kinds[name] = kind
        else:
            joined.kinds[name] = "category" if "category" in kinds else "text"


def _join_rows(joined: Sheet, sheet: Sheet) -> list[tuple[SheetRow, SheetRow]]:
    """Add the rows that are new. The others are returned, each beside the earlier rows that it speaks of."""
    if not joined.rows:
        joined.rows = list(sheet.rows)
        return []
    key = _shared_key(joined, sheet)
    exact = group_by(joined.rows, key)
    own = set(map(key, sheet.rows))
    loose = group_by((spelling for spelling in exact if spelling and spelling not in own), id_key)
    remarks, strangers = [], []
    for row in sheet.rows:
        spellings = [key(row)] if key(row) in exact else loose.get(id_key(key(row)), [])
        if not key(row) or len(spellings) != 1:
            strangers.append(row)
            continue
        for earlier in exact[spellings[0]]:
            for role in ID_ROLES[1:]:
                if not getattr(earlier, role) and (role != "tube" or (row.file and earlier.file)):
                    setattr(earlier, role, getattr(row, role))
            remarks.append((earlier, row))
    joined.rows += strangers
    if strangers and joined.has("file") and not sheet.has("file"):
        unknown = few(list(dict.fromkeys(row.sample_id for row in strangers)))
        joined.notes.append(f"{sheet.columns[0].sheet}: no file is listed for {unknown}.")
    return remarks


def share_ids(first: Sheet, second: Sheet) -> bool:
    """Whether joining them would complete any row."""
    key = _shared_key(first, second)
    return not {id_key(key(row)) for row in first.rows if key(row)}.isdisjoint(id_key(key(row)) for row in second.rows)


def _shared_key(joined: Sheet, sheet: Sheet) -> Callable[[SheetRow], str]:
    if sheet.has("file") and joined.has("file") and "sample" not in sheet.implied:
        return lambda row: re.sub(r"[^/\\]+$", lambda name: file_stem(name[0]), row.file)
    if sheet.has("sample") and joined.has("sample"):
        # A sheet whose one column of ids names none of the samples may well name their patients.
        samples = {id_key(row.sample) for row in joined.rows}
        if sheet.has("patient") or any(id_key(row.sample) in samples for row in sheet.rows):
            return lambda row: row.sample
    return lambda row: row.patient_id or file_stem(row.file)


def file_stem(path: str) -> str:
    """A file's name without its folders and extensions. Other dots stay: `2024.03.sample1` is a name."""
    name = re.split(r"[/\\]", path)[-1]
    return _EXTENSIONS.sub("", name) or name


def _settle(sheet: Sheet, remarks: list[tuple[SheetRow, SheetRow]]) -> None:
    """Give all rows of a sample the same values, or name every pair of rows that disagree."""
    statements = [(row, row) for row in sheet.rows] + remarks
    conflicts: dict[tuple[str, str], str] = {}
    facts: dict[str, dict[str, Value]] = defaultdict(dict)
    places: dict[tuple[str, str], str] = {}
    ids: dict[tuple[str, str], tuple[str, str]] = {}

    def disagree(subject: str, what: str, here: Value, place: str, there: Value, other: str) -> None:
        sheet_name, _, _ = place.rpartition(", ")
        conflicts.setdefault(
            (subject, what),
            f'{place}: the {what} of {subject} is "{shown(here)}" here and "{shown(there)}" '
            f"in {other.removeprefix(sheet_name + ', ')}.",
        )

    for row, said in statements:
        about_file = [(f"file {row.file}", role) for role in ID_ROLES[1:] if said.file and row.file]
        for subject, role in about_file + ([(f"sample {row.sample}", "patient")] if row.sample else []):
            if here := getattr(said, role):
                there, other = ids.setdefault((subject, role), (here, said.place))
                if here != there and (said is row or id_key(here) != id_key(there)):
                    disagree(subject, role, here, said.place, there, other)
        subject = _subject(row)
        for name, value in said.values.items():
            value = value if sheet.kinds[name] == "number" else shown(value)
            if facts[subject].setdefault(name, value) != value:
                disagree(subject, name, value, said.place, facts[subject][name], places[subject, name])
            places.setdefault((subject, name), said.place)
    if conflicts:
        lines = list(conflicts.values())
        more = [f"There are {len(lines) - _MOST_CONFLICTS_SHOWN} more."] if len(lines) > _MOST_CONFLICTS_SHOWN else []
        draws = "" if sheet.has("sample") else " If they are separate draws, add a column of sample ids."
        advice = f"Nothing was imported. Correct one of the rows.{draws}"
        raise InputError("\n".join([*lines[:_MOST_CONFLICTS_SHOWN], *more, advice]))
    for row in sheet.rows:
        row.values = facts[_subject(row)]


def _subject(row: SheetRow) -> str:
    if row.sample:
        return f"sample {row.sample}"
    return f"patient {row.patient}" if row.patient else f"file {row.file}"


def group_by(items: Iterable[Item], key: Callable[[Item], str]) -> dict[str, list[Item]]:
    groups: dict[str, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _varies(rows: list[SheetRow], name: str) -> bool:
    return len({row.values[name] for row in rows if name in row.values}) > 1
