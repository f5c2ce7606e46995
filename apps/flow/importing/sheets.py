"""Tells apart the documents that come with the files: sample sheets, channel sheets, matrices and workspaces."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import filterfalse

from apps.files.storage import read_bytes
from apps.flow.importing.options import FlowOptions
from apps.imports.models import Import, ImportFile
from apps.imports.reading import read_tables
from cytocore.errors import InputError
from cytocore.flow import flowjo, matrix_files
from cytocore.flow.detectors import Detector
from cytocore.flow.spillover import Spillover
from cytocore.names import name_key
from cytocore.panels.channel_sheet import ChannelSheet, is_channel_sheet, read_channel_sheet
from cytocore.panels.names import WrittenChannel
from cytocore.tables.matching import NoMatch, match_files
from cytocore.tables.reading import Table
from cytocore.tables.roles import ID_ROLES, names_an_id
from cytocore.tables.sheets import read_sheets
from cytocore.tables.values import fold

SPREADSHEET = re.compile(r"(?i)\.(csv|tsv|tab|txt|xlsx?|xlsm)(\.gz)?$")
MATRIX_FILE = re.compile(r"(?i)\.mtx$")
WORKSPACE_FILE = r"\.(wspt?|jo)$"
MOST_LOOSE_SHEETS = 50


@dataclass
class Sheets:
    samples: list[Table] = field(default_factory=list)
    channels: list[ChannelSheet] = field(default_factory=list)
    uses: dict[str, str] = field(default_factory=dict)  # by the file's name
    passed_over: set[str] = field(default_factory=set)  # the files with a column of ids that are in no use


@dataclass
class WorkspaceFile:
    file: ImportFile
    workspace: flowjo.Workspace


def is_workspace(file: ImportFile) -> bool:
    return re.search(WORKSPACE_FILE, file.name, re.IGNORECASE) is not None


def find_workspace(draft: Import) -> WorkspaceFile | None:
    """The one that was given as a sheet, or else the only one that lies among the files, if it describes any."""
    found = list(draft.files.filter(name__iregex=WORKSPACE_FILE).select_related("stored"))
    candidates = [file for file in found if file.is_sheet] or found
    if len(candidates) > 1 and candidates[0].is_sheet:
        raise InputError(f"{candidates[1].name} is a second workspace. Import each with its own files.")
    if len(candidates) != 1:
        return None
    file = candidates[0]
    try:
        flowjo.check_size(file.stored.size)
        workspace = flowjo.read_workspace(read_bytes(file.stored.key))
        if not any(map(workspace.sample_of, draft.files.values_list("name", flat=True))):
            raise InputError(f"It describes none of these files. Its first is {workspace.samples[0].file_name}.")
    except InputError as error:
        if file.is_sheet:
            raise InputError(f"{file.name}: {error}") from None
        return None
    return WorkspaceFile(file, workspace)


def may_be_sheet(channels: Sequence[WrittenChannel]) -> bool:
    """Whether a table of numbers may list files or patients rather than events."""
    names = [name for name, _, _ in channels]
    return names_an_id(names) and not any(Detector(name).kind.endswith("scatter") for name in names)


def find_matrix(file: ImportFile) -> Spillover | None:
    if file.stored.size > matrix_files.MAX_BYTES or is_workspace(file):
        return None
    return _matrix_in(file.stored.key)


@lru_cache(maxsize=16)
def _matrix_in(key: str) -> Spillover | None:
    """Every part of an import asks, and a long sheet of samples is slow to rule out."""
    with suppress(InputError):
        return matrix_files.read_matrix(read_bytes(key))
    return None


def describes_channels(file: ImportFile, table: Table) -> bool:
    return is_channel_sheet(table.columns) or find_matrix(file) is not None


def sort_sheets(draft: Import, loose: Sequence[ImportFile], paths: Sequence[str], detectors: Collection[str]) -> Sheets:
    """The sheets that were given as such, and those that lie `loose` among the files at `paths` and describe them."""
    sheets = Sheets()
    candidates: list[Table] = []
    loose = [file for file in loose if SPREADSHEET.search(file.name) or MATRIX_FILE.search(file.name)]
    for file in [*filterfalse(is_workspace, draft.sheet_files()), *loose[:MOST_LOOSE_SHEETS]]:
        if find_matrix(file):
            if file.is_sheet and "spillover matrix" in sheets.uses.values():
                raise InputError(f"{file.name} is a second spillover matrix. Import each matrix's files separately.")
            sheets.uses[file.name] = "spillover matrix" if file.is_sheet else "unused matrix"
            continue
        if file.is_sheet and MATRIX_FILE.search(file.name):
            _refuse_matrix(file)
        try:
            tables = read_tables(draft, [file])
        except InputError:
            if file.is_sheet:
                raise
            continue
        for table in tables:
            if channels := _as_channel_sheet(table, detectors, stated=file.is_sheet):
                sheets.channels.append(channels)
                sheets.uses[file.name] = "channel sheet"
            elif file.is_sheet and _heads_detectors(table, detectors):
                _refuse_matrix(file)
            else:
                (sheets.samples if file.is_sheet else candidates).append(table)
    if not sheets.samples:
        sheets.samples = _describing(draft, candidates, paths)
        # From now on a manager can set their columns, and correct their cells, on the import's page.
        draft.files.filter(name__in=[table.file for table in sheets.samples]).update(is_sheet=True)
    sheets.uses |= {table.file: "sample sheet" for table in sheets.samples}
    sheets.passed_over = {table.file for table in candidates if names_an_id(table.columns)} - sheets.uses.keys()
    return sheets


def _as_channel_sheet(table: Table, detectors: Collection[str], *, stated: bool) -> ChannelSheet | None:
    try:
        sheet = read_channel_sheet(table.columns, table.rows, detectors)
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from None
    if sheet is None and stated and is_channel_sheet(table.columns):
        raise InputError(f"{table.name} names none of the files' detectors, which are: {', '.join(sorted(detectors))}.")
    return sheet


def _heads_detectors(table: Table, detectors: Collection[str]) -> bool:
    known = {name_key(name) for name in detectors}
    headings = (name_key(Detector(name.partition("::")[0]).plain_name) for name in table.columns)
    return 2 * sum(heading in known for heading in headings) > len(table.columns)


def _refuse_matrix(file: ImportFile) -> None:
    """A matrix with a fault must not pass for a sheet of samples, which would leave the files uncompensated."""
    try:
        matrix_files.read_matrix(read_bytes(file.stored.key))
    except InputError as error:
        raise InputError(f"{file.name}: {error}") from None


def _describing(draft: Import, tables: Sequence[Table], paths: Sequence[str]) -> list[Table]:
    """The tables that name these files, and with them those that add columns by an id."""
    matching, faults, statistics = [], [], []
    by_hand = draft.options_as(FlowOptions).columns
    for table in (table for table in tables if len(table.columns) > 1):
        roles = {name: role for name, role in by_hand.items() if fold(name) in map(fold, table.columns)}
        try:
            sheet = read_sheets([table], roles)
            if set(sheet.kinds.values()) == {"number"} and sum(map(sheet.has, ID_ROLES)) == 1:
                statistics.append(table)  # as a gating program leaves them beside the files
                continue
            match_files(sheet, paths)
            matching.append(table)
        except InputError as error:
            if names_an_id(table.columns) and not isinstance(error, NoMatch):
                faults.append(table)
    if not matching:
        return faults  # so that the fault is reported, and can be corrected
    return [table for table in tables if table in matching or (names_an_id(table.columns) and table not in statistics)]
