"""What each file of an import is: events of which sample, a sheet, or nothing that can be used."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cache

from apps.flow.importing import SKIP_ADVICE
from apps.flow.importing.options import FlowOptions
from apps.flow.importing.reading import Part, Reading, read_part
from apps.flow.importing.recipe_choice import check_scales
from apps.flow.importing.sheets import (
    SPREADSHEET,
    Sheets,
    WorkspaceFile,
    find_workspace,
    is_workspace,
    may_be_sheet,
    sort_sheets,
)
from apps.flow.panels import marker_aliases
from apps.imports.models import Import, ImportFile
from apps.imports.reading import read_sheet
from apps.imports.withdrawn import Withdrawn
from apps.jobs.kinds import Work
from cytocore.errors import InputError
from cytocore.flow.flowjo import WorkspaceSample
from cytocore.panels.file_names import names_a_control, natural_order
from cytocore.panels.names import parse_channels
from cytocore.panels.panel import Layout
from cytocore.tables.matching import Matches, match_files
from cytocore.tables.sheets import Sheet, SheetRow, file_stem

EVENT_FILE = re.compile(r"(?i)\.(fcs|lmd|mqd|parquet|pq)(\.gz)?$")
FCS_FILE = re.compile(r"(?i)\.(fcs|lmd)$")
ARCHIVE = re.compile(r"(?i)\.(tar|tar\.\w+|tgz|7z|rar)$")
MOST_PROBLEMS_SHOWN = 10
GATES_OF_A_CONTROL = 3  # its size, its positive and its negative


@dataclass(eq=False)
class Entry:
    """A file on its way to an outcome."""

    file: ImportFile
    reading: Reading
    row: SheetRow | None = None
    layout: Layout = ()
    undescribed: bool = False  # there is a channel sheet, and it names neither this file nor its tube
    states: frozenset[str] = frozenset()  # the labels of the markers that it classes as of a cell's state
    in_workspace: WorkspaceSample | None = None
    sample: str = ""
    sample_stated: bool = False
    tube: str = ""
    outcome: str = ""
    note: str = ""
    stored_as: int = 0  # the id of its Tube, once it has one

    @property
    def stated_tube(self) -> str:
        return self.row.tube if self.row else ""

    def settle(self, outcome: str, note: str = "") -> None:
        self.outcome, self.note = outcome, note


@dataclass
class Plan:
    part: Part
    entries: list[Entry]  # those without an outcome hold events to import
    sheet: Sheet
    absent: list[SheetRow] = field(default_factory=list)
    workspace: WorkspaceFile | None = None
    withdrawn: int = 0  # files of withdrawn patients, which are in none of the above
    passed_over: set[str] = field(default_factory=set)  # see `Sheets`


def make_plan(draft: Import, work: Work) -> Plan:
    parts = work.earlier_as(Part)
    if not parts:  # a few files have no stage of reading
        parts = [read_part(draft, None, work.progress)]
    readings = {reading.file: reading for part in parts for reading in part.readings}
    files = sorted(draft.files.select_related("stored"), key=lambda file: natural_order(file.name))
    entries = [Entry(file, readings.get(file.pk) or Reading(file.pk, "")) for file in files]
    data = [entry for entry in entries if not entry.file.is_sheet]
    for entry in data:
        if ARCHIVE.search(entry.file.name):
            entry.reading.problem = "Of archives, only zips are unpacked."
        elif FCS_FILE.search(entry.file.name) and not entry.reading.format:
            entry.reading.problem = "This is not an FCS file, or its start is damaged. Copy or export it again."
    events = _holding_events(data)
    if not events:
        _refuse(data, "None of the files holds events that can be read.")

    loose = [entry.file for entry in data if entry not in events]
    detectors = {name for channels in {entry.reading.channels for entry in events} for name, _, _ in channels}
    sheets = sort_sheets(draft, loose, [entry.file.name for entry in events], detectors)
    for entry in entries:
        entry.outcome = sheets.uses.get(entry.file.name, "")
    workspace = _use_workspace(draft, entries, events)
    data = [entry for entry in data if not entry.outcome]
    sheet = read_sheet(draft, sheets.samples) if sheets.samples else Sheet()
    options = draft.options_as(FlowOptions)
    if not sheets.samples and options.columns:
        raise InputError("Columns were named, and there is no sample sheet. Add it.")
    matches = _match(sheet, data, events) if sheets.samples else Matches({}, [], [])
    endings = {_ending(entry) for entry in events}
    for entry in data:
        entry.row = matches.rows.get(entry.file.name)
        wanted = entry.row or not sheets.samples or options.include_unlisted
        if entry not in events and not _was_meant_as_events(entry, endings):
            entry.settle("not used", "It holds no events, and is no sheet in use.")
        elif not wanted:
            entry.settle("not in the sheet", entry.reading.problem)
        elif entry not in events or entry.reading.problem:
            entry.settle("damaged", entry.reading.problem or "It holds no events.")
    entries, absent, withdrawn = _without_withdrawn(draft, entries, matches.absent, sheet)
    kept = set(entries)
    data = [entry for entry in data if entry in kept]
    damaged = [entry for entry in data if entry.outcome == "damaged"]
    if damaged and (not options.skip_damaged or all(entry.outcome for entry in data)):
        _refuse(damaged, f"Nothing was imported. {SKIP_ADVICE}.")

    if not options.include_unlisted:
        _leave_out_controls([entry for entry in data if not entry.outcome])
    ready = [entry for entry in data if not entry.outcome]
    _refuse_mixed_formats(draft, ready)
    scales = [(entry.file.name, entry.reading.format, entry.reading.value_scale) for entry in ready]
    check_scales(draft, parts[0].choice.recipe, scales)
    _name_channels(ready, sheets, marker_aliases(draft.project_id))
    return Plan(parts[0], entries, sheet, absent, workspace, withdrawn, sheets.passed_over)


def _without_withdrawn(
    draft: Import, entries: list[Entry], absent: list[SheetRow], sheet: Sheet
) -> tuple[list[Entry], list[SheetRow], int]:
    """The result of an import is stored, so it counts these patients' files and names none."""
    marks, options = Withdrawn(draft), draft.options_as(FlowOptions)

    def is_withdrawn(entry: Entry) -> bool:
        row = entry.row or SheetRow()
        sample = row.sample_id or options.one_sample or file_stem(entry.file.name)
        return marks.has_file(entry.file.stored.sha256) or marks.has_ids(
            sample=sample, patient=row.patient_id or sample
        )

    gone = dict.fromkeys(entry for entry in entries if entry.reading.format and is_withdrawn(entry))
    kept = [entry for entry in entries if entry not in gone]
    if gone and all(entry.outcome for entry in kept):
        raise InputError("All of these files are of patients who have withdrawn. Nothing was imported.")
    sheet.notes = [note for note in sheet.notes if not any(file_stem(entry.file.name) in note for entry in gone)]
    return kept, [row for row in absent if not marks.has_ids(sample=row.sample_id, patient=row.patient_id)], len(gone)


def _use_workspace(draft: Import, entries: list[Entry], events: dict[Entry, None]) -> WorkspaceFile | None:
    found = find_workspace(draft)
    for entry in (entry for entry in entries if is_workspace(entry.file)):
        is_used = found and found.file.stored_id == entry.file.stored_id  # by content: it may also be given as a sheet
        entry.settle("workspace" if is_used else "unused workspace")
    samples = found.workspace.match({entry.file.name: entry.reading.events for entry in events}) if found else {}
    for entry in events:
        entry.in_workspace = samples.get(entry.file.name)
    return found


def _holding_events(entries: list[Entry]) -> dict[Entry, None]:
    """A sheet of numbers can be read as events. Its columns give it away, and that no other file has them."""
    read = [entry for entry in entries if entry.reading.channels]
    alike = Counter(entry.reading.channels for entry in read)

    def is_events(reading: Reading) -> bool:
        if reading.format == "fcs" or alike[reading.channels] > 1:
            return True
        return reading.events > len(reading.channels) and not may_be_sheet(reading.channels)

    return dict.fromkeys([entry for entry in read if is_events(entry.reading)] or read)


def _match(sheet: Sheet, data: list[Entry], events: dict[Entry, None]) -> Matches:
    """A row names a file of events rather than its namesakes, such as the PDF of its plots."""
    endings = {_ending(entry) for entry in events}
    names = [entry.file.name for entry in data if entry in events or _was_meant_as_events(entry, endings)]
    return match_files(sheet, names)


def _ending(entry: Entry) -> str:
    found = SPREADSHEET.search(entry.file.name)
    return found[0].lower() if found else ""


def _was_meant_as_events(entry: Entry, table_endings: set[str]) -> bool:
    reading = entry.reading
    is_table = bool(reading.problem) and not reading.channels and _ending(entry) in table_endings - {""}
    return reading.format == "fcs" or is_table or EVENT_FILE.search(entry.file.name) is not None


def _refuse(entries: list[Entry], advice: str) -> None:
    lines = [f"{entry.file.name}: {entry.note or entry.reading.problem}" for entry in entries[:MOST_PROBLEMS_SHOWN]]
    more = [f"There are {len(entries) - len(lines):,} more."] if len(entries) > len(lines) else []
    raise InputError("\n".join([*lines, *more, advice]))


def _leave_out_controls(entries: list[Entry]) -> None:
    """They carry the markers of the stained tube, and would be pooled with it."""
    unlisted = (entry for entry in entries if not (entry.row and (entry.row.file or entry.row.tube)))
    controls = [entry for entry in unlisted if _is_control(entry)]
    if len(controls) == len(entries):  # then they are what is wanted
        return
    for entry in controls:
        entry.settle("control", "To import it, list it in a sheet's file column.")


def _is_control(entry: Entry) -> bool:
    """FlowJo takes every file whose name has "comp" in it for a control, so one that was analysed further is none."""
    sample = entry.in_workspace
    if sample and sample.is_control and len(sample.gates.gates) <= GATES_OF_A_CONTROL and not sample.groups:
        return True
    return names_a_control(file_stem(entry.file.name))


def _refuse_mixed_formats(draft: Import, entries: list[Entry]) -> None:
    examples = {entry.reading.format: entry.file.name for entry in reversed(entries)}
    if len(examples) > 1 and not draft.options_as(FlowOptions).chooses_recipe:
        raise InputError(
            f"There are both FCS files ({examples['fcs']}) and tables of events ({examples['table']}), which may be "
            "transformed already. Import only one kind, or choose the preset that suits both."
        )


def _name_channels(entries: list[Entry], sheets: Sheets, aliases: dict[str, str]) -> None:
    parse = cache(lambda written: tuple(parse_channels(written, aliases)))
    for entry in entries:
        written = entry.reading.channels
        for sheet in sheets.channels:
            written = tuple(sheet.describe(written, entry.file.name, entry.stated_tube))
        entry.layout = parse(written)
        entry.states = frozenset(
            each.label for sheet in sheets.channels for each in entry.layout if sheet.is_state(each.detector)
        )
        omitted = [sheet.omits(entry.file.name, entry.stated_tube) for sheet in sheets.channels]
        entry.undescribed = bool(omitted) and all(omitted)
