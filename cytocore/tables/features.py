"""Feature tables: statistics exported from a gating program, with the ids and labels that lie beside them."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.names import fold, id_key, name_key
from cytocore.tables import roles as names
from cytocore.tables.columns import Column, are_file_names, assign_roles, check_roles
from cytocore.tables.matching import match_files
from cytocore.tables.reading import Table, distinct_names
from cytocore.tables.sheets import Sheet, SheetRow, file_stem, group_by, join_sheets, read_sheet, share_ids
from cytocore.tables.values import few, parse_number

MOST_MISSING = 0.2  # of a feature's values; with more, keeping it would cost too many samples
# Headings of columns that say what was measured. Of two that say the same, the earlier one names the features.
_MARKER_COLUMNS = (
    "marker", "antibody", "feature", "population", "gate", "cell type", "subset", "cluster", "metacluster", "parent",
    "channel", "parameter", "statistic", "input gate", "x parameter", "y parameter",
    "pop", "filter", "meta", "som", "antigen", "reagent", "variable", "var",
)  # fmt: skip
# CD12 alone may be a person.
_MEASUREMENT = re.compile(
    r"(?i)\bcd ?[1-9]\d*[a-z]*[-+ :/](?!\d)|\b(fsc|ssc|mfi|median|freq|cells?|\w*cytes?|(meta)?cluster[ _]?\d*)\b"
)
_CLUSTER = re.compile(r"(?i)(mc|meta|pop|f?som)[ _]?\d+")


@dataclass
class Features:
    sheet: Sheet  # with one row for each row of `values`
    names: list[str]
    values: FloatArray  # samples × features, NaN where missing
    percentages: list[str]  # the features whose cells have a percent sign


def read_features(table: Table, roles: Mapping[str, str] | None = None, sheets: Sequence[Table] = ()) -> Features:
    """A table with one row for each sample, or for each of its tubes or markers; `sheets` may add to what it says."""
    roles = roles or {}
    check_roles([table, *sheets], roles)
    if labels := _feature_labels(table, roles, sheets):
        table = _turned(table, labels, roles)
    columns = _first_roles(table, roles)
    markers = _marker_columns(table, columns)
    numbers = _fix_features(table, columns, markers)
    ids = {column.role: column.by_hand for column in columns if column.role in ("patient", "sample", "tube")}
    # Repeated ids may be a slip or a long table. Whoever names only the patient column by hand expects them.
    own = read_sheet(table, columns, with_features=True, rows_are_draws=ids == {"patient": True} and not markers)
    values = np.column_stack(list(numbers.values()))
    is_measured = np.count_nonzero(~np.isnan(values), axis=1) > 0
    if blank := [str(table.row_numbers[row.position]) for row in own.rows if not is_measured[row.position]]:
        own.notes.append(f"{table.name}: rows without any feature were left out: {few(blank)}.")
    own.rows = rows = [row for row in own.rows if is_measured[row.position]]
    if not rows:
        raise InputError(f"{table.name}: no row has both an id and a feature.")
    others = [read_sheet(other, assign_roles(other, roles)) for other in sheets]
    if others and not any(share_ids(own, other) for other in others):
        others = [_link_by_name(own, join_sheets(others))]
    sheet = join_sheets([own, *others])
    for row in rows:
        row.sample = row.sample or ("" if row.patient else file_stem(row.file))
    samples = group_by(rows, lambda row: row.sample_id)
    feature_names, values = _one_row_each(table, samples, markers, list(numbers), values)
    sheet.rows = [group[0] for group in samples.values()]
    if gaps := [sample for sample, row in zip(samples, values, strict=True) if np.isnan(row).any()]:
        sheet.notes.append(f"Analyses that use a feature leave out the samples that lack it: {few(gaps)}.")
    signed = [name for name in numbers if table.has_percent_signs(table.columns.index(name))]
    percentages = [name for name in feature_names if name in signed or name.rpartition(":")[2] in signed]
    return Features(sheet, feature_names, values, percentages)


def feature_columns(table: Table, roles: Mapping[str, str]) -> list[Column]:
    """The role that `read_features` gives each column."""
    if labels := _feature_labels(table, roles, ()):
        return [
            Column(table.name, name, "skip" if at in labels else "feature") for at, name in enumerate(table.columns)
        ]
    columns = _first_roles(table, roles)
    _fix_features(table, columns, _marker_columns(table, columns))
    return columns


def _link_by_name(own: Sheet, other: Sheet) -> Sheet:
    """Exports name a row after its file, as `Specimen_001_P03_003`, and the sheet knows only the `P03` in it."""
    for row in own.rows:
        row.sample = row.sample_id or file_stem(row.file)
    matches = match_files(other, list(dict.fromkeys(row.sample for row in own.rows)))
    # Several names with one id are at least one patient's, and must stay on one side of a cross-validation.
    uses = Counter(row.sample_id for row in matches.rows.values())
    rows = [
        replace(row, file="", tube="", sample=name, patient=row.patient_id if uses[row.sample_id] > 1 else row.patient)
        for name, row in matches.rows.items()
    ]
    own.implied.add("sample")
    notes = [f"No row of the sheet names {few(matches.unlisted)}."] if matches.unlisted else []
    return replace(other, rows=rows, implied={"sample"}, notes=other.notes + notes)


def _first_roles(table: Table, roles: Mapping[str, str]) -> list[Column]:
    """A row stays one row, however many files its features were measured in."""
    columns = assign_roles(table, roles)
    for column in [column for column in columns if column.role == "file"][1:]:
        column.role = "skip"
    return columns


def _feature_labels(table: Table, roles: Mapping[str, str], sheets: Sequence[Table]) -> list[int]:
    """Of a table that lies on its side, with a column for each sample: the columns that name its rows' features."""
    by_hand = {fold(name) for name, role in roles.items() if role in names.ID_ROLES}
    if any(fold(name) in by_hand for name in table.columns) or any(map(names.usual_role, table.columns)):
        return []
    headed = list(_marker_headings(table))
    labels = [
        at for at in range(len(table.columns)) if at in headed or table.is_unnamed(at) or not table.is_numeric(at)
    ]
    samples = {name: at for at, name in enumerate(table.columns) if at not in labels}
    ids = {id_key(cell) for sheet in sheets for row in sheet.rows for cell in row}

    def mostly(test: Callable[[str], object], texts: Collection[str]) -> bool:
        return 2 * sum(bool(test(text)) for text in texts) > len(texts)

    def is_listed(name: str) -> bool:
        return id_key(file_stem(name)) in ids

    def is_a_whole(name: str) -> bool:
        total = sum(parse_number(cell) or 0 for cell in table.cells(samples[name]))
        return abs(total - 100) < 0.1 or abs(total - 1) < 0.001

    if not (labels and samples) or mostly(_MEASUREMENT.search, samples):
        return []
    first = table.cells(labels[0])
    holds_samples = mostly(is_listed, samples) or are_file_names(list(samples))
    # A sheet has the numbers of clusters too, as visits or patients.
    are_numbered = holds_samples and mostly(str.isdecimal, first) and not mostly(str.isdecimal, samples)
    if (mostly(is_listed, first) and not are_numbered) or are_file_names(first):
        return []
    is_headed = any(at == 0 or (at == 1 and table.cells(1) == first) for at in headed)  # after R's row names
    names_clusters = mostly(_CLUSTER.fullmatch, first) and not any(map(names.is_label, table.columns))
    names_features = is_headed or names_clusters or mostly(_MEASUREMENT.search, first)
    holds_shares = len(samples) > 2 and all(map(is_a_whole, samples))
    return labels if names_features or holds_samples or holds_shares else []


def _turned(table: Table, labels: list[int], roles: Mapping[str, str]) -> Table:
    """Features take their names from the last column that tells them apart: a cluster's name follows its number."""
    telling = [at for at in labels if all(table.cells(at)) and len(set(table.cells(at))) == len(table.rows)]
    features = [" ".join(row[at] for at in telling[-1:] or labels).strip() for row in table.rows]
    left_out = {fold(name) for name, role in roles.items() if role == "skip"}
    summaries = [at for at, name in enumerate(table.columns) if names.OVER_SAMPLES.fullmatch(name_key(name))]
    samples = [
        at for at, name in enumerate(table.columns) if at not in labels + summaries and fold(name) not in left_out
    ]
    rows = [[table.columns[at], *table.cells(at)] for at in samples]
    notes = [
        f"{table.name} has a row for each feature, so each column was read as a sample. "
        f'If "{table.columns[labels[0]]}" does name samples, set it as the sample column.'
    ]
    if unused := [table.columns[at] for at in labels + summaries if at not in (telling[-1:] or labels)]:
        notes.append(f"{table.name}: these columns describe features, and were left out: {few(unused)}.")
    columns = distinct_names(["Sample", *features])
    return Table(
        table.name, columns, rows, [at + 1 for at in samples], table.delimiter, table.notes + notes, row_word="column"
    )


def _marker_headings(table: Table) -> dict[int, str]:
    """By column, those that say what was measured. `%Parent` is a statistic, and so are `meta1` to `meta20`."""
    endings = r"( (id|name|label|number)|s)$|(?<=parent) population"
    if sum(bool(re.fullmatch(r"(?i)(meta|som|var)\d+", name)) for name in table.columns) <= 2:
        endings += r"|(?<=meta)\d+$|(?<=som|var)\d+$"
    headings = {at: re.sub(endings, "", names.words(name)) for at, name in enumerate(table.columns) if "%" not in name}
    return {at: heading for at, heading in headings.items() if heading in _MARKER_COLUMNS}


def _marker_columns(table: Table, columns: list[Column]) -> list[int]:
    """In a long table, the columns that say what each row measured: as many as it takes to tell the rows apart."""
    ids = [position for position, column in enumerate(columns) if column.role in names.ID_ROLES]
    if {"Var1", "Var2", "Freq"} <= set(table.columns) and all(map(table.is_unnamed, ids)):  # R's table(), in long form
        raise InputError(f'{table.name}: either "Var1" or "Var2" may name the samples. Set one as the sample column.')

    def distinct(positions: list[int]) -> int:
        return len(set(zip(*map(table.cells, ids + positions), strict=True)))

    def is_measured(at: int) -> bool:
        """Unlike the numbers of clusters, which recur in each sample."""
        return table.is_numeric(at) and distinct([]) > 1 and 2 * len(set(table.cells(at))) > len(table.rows)

    headings = _marker_headings(table)
    found = [at for at in headings if columns[at].role == "annotation" and not (columns[at].by_hand or is_measured(at))]
    found.sort(key=lambda at: (names.is_numbering(table.columns[at]), _MARKER_COLUMNS.index(headings[at])))
    telling: list[int] = []
    for position in found:
        if distinct([*telling, position]) > distinct(telling):
            telling.append(position)
    if telling:
        for position in found:
            columns[position].role, columns[position].reason = "skip", "says what each row measured"
    return telling


def _fix_features(table: Table, columns: list[Column], markers: list[int]) -> dict[str, FloatArray]:
    numbers = {}
    # A row without any number, such as a footnote, counts as no column's gap.
    numeric = {
        position
        for position, column in enumerate(columns)
        if column.role not in names.ID_ROLES and table.is_numeric(position)
    }
    is_measured = np.array([any(row[position] for position in numeric) for row in table.rows])
    blocks = _blocks(table, columns, markers)
    for position, column in enumerate(columns):
        if column.role == "feature":
            numbers[column.name] = table.numbers(position)
        elif column.role == "annotation" and not column.by_hand and position in numeric:
            counts_events = bool(markers) and names.words(column.name) == "number"
            if names.describes_samples(column.name) and not counts_events:
                column.reason = "named like a label, an id or a clinical fact"
                continue
            values = table.numbers(position)
            is_expected = is_measured & (np.bincount(blocks, ~np.isnan(values)) > 0)[blocks]
            column.role, column.reason = _role_of_numbers(column.name, values, int(is_expected.sum()))
            if column.role == "feature":
                numbers[column.name] = values
    if not numbers:
        raise InputError(f"{table.name}: no column holds measurements. To import only labels, import it as a sheet.")
    return numbers


def _blocks(table: Table, columns: list[Column], markers: list[int]) -> IntArray:
    """A number for each row's tube or gate. A statistic that only some of them have is no gap in the others."""
    telling = markers + [position for position, column in enumerate(columns) if column.role == "tube"]
    kinds, blocks = np.unique(["\t".join(row[at] for at in telling) for row in table.rows], return_inverse=True)
    return blocks if 2 * len(kinds) <= len(blocks) else np.zeros_like(blocks)


def _role_of_numbers(name: str, values: FloatArray, rows: int) -> tuple[str, str]:
    present = values[~np.isnan(values)]
    if rows - len(present) > max(MOST_MISSING * rows, 1):
        return "skip", f"empty in {rows - len(present)} of {rows} rows"
    if ":" not in name and (present == np.round(present)).all():
        distinct = np.unique(present)
        if len(present) >= 5 and (np.diff(present) == 1).all():
            return "skip", "numbers the rows"
        if 2 <= len(distinct) <= min(6, len(present) / 2) and np.ptp(distinct) <= len(distinct):
            return "annotation", "holds a few whole numbers, like a label"
    return "feature", ""


def _one_row_each(
    table: Table, samples: dict[str, list[SheetRow]], markers: list[int], statistics: list[str], values: FloatArray
) -> tuple[list[str], FloatArray]:
    """Lay the rows of each sample side by side, under names such as `T4:CD16-PC5:sd`."""
    is_long = any(len(rows) > 1 for rows in samples.values())
    parents = [at for at, heading in _marker_headings(table).items() if heading == "parent"]
    blocks: dict[str, dict[int, SheetRow]] = {}
    for number, (sample, rows) in enumerate(samples.items()):
        for row in rows:
            tube = f"T{row.tube}" if row.tube.isdecimal() else row.tube
            cells = table.rows[row.position]
            measured = " ".join(f"of {cells[at]}" if at in parents else cells[at] for at in markers if cells[at])
            parts = [tube, measured] if is_long else []
            first = blocks.setdefault("".join(f"{part}:" for part in parts if part), {}).setdefault(number, row)
            if first is not row:
                raise InputError(
                    f"{row.place}: {sample} is also in row {table.row_numbers[first.position]}. Nothing was imported. "
                    "Remove one of the rows or, if they are separate draws, add a column of sample ids "
                    "or set this one as the patient column."
                )
    if len(blocks) * len(samples) > 4 * len(values):
        raise InputError(f"{table.name}: few samples share the same tubes or markers. Check those columns.")
    wide = np.full((len(samples), len(blocks), len(statistics)), np.nan)
    for block, found in enumerate(blocks.values()):
        wide[list(found), block] = values[[row.position for row in found.values()]]
    is_empty = np.isnan(wide).all(axis=0).ravel()
    is_used = ~is_empty if is_long else np.ones_like(is_empty)
    every_name = [prefix + statistic for prefix in blocks for statistic in statistics]
    return list(compress(every_name, is_used)), wide.reshape(len(samples), -1)[:, is_used]
