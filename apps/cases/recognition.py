"""What a new file is, and whose. A file is judged alone, since its sample's other tubes may come minutes later."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from apps.flow.importing.planning import EVENT_FILE
from apps.flow.importing.sheets import SPREADSHEET, may_be_sheet
from apps.flow.quality import written_channels
from cytocore.errors import InputError
from cytocore.flow.acquisition import Metadata
from cytocore.flow.fcs_text import is_fcs
from cytocore.flow.files import read_events
from cytocore.panels.file_names import names_a_control
from cytocore.panels.grouping import TUBE_SUFFIX
from cytocore.tables.matching import NoMatch, match_files
from cytocore.tables.reading import read_table
from cytocore.tables.sheets import Sheet, SheetRow, file_stem, read_sheets, shown

LAST_EVENTS = 32
_NUMBERED_TUBE = re.compile(r"(?i)(^|[-_ .]+)(tube[-_ ]?|t)\d{1,3}([-_ ]\d{3})?$")  # "_T4", "_Tube_002_017"


def recognise(name: str, content: bytes) -> Metadata | Sheet:
    """A whole file of events, or a sample sheet. Anything else is refused, in words that do not repeat its name."""
    if name.lower().endswith(".zip"):
        raise InputError("Zips are not unpacked here. Add the files themselves.")
    try:
        file = read_events(content)
    except InputError:
        if is_fcs(content[:64]) or EVENT_FILE.search(name):
            raise
        if not SPREADSHEET.search(name):
            raise InputError("It is neither a file of events nor a sample sheet.") from None
    else:
        if file.metadata.format == "fcs" or not may_be_sheet(written_channels(file.metadata)):
            # Windows gives a copy its full length at once, and fills it afterwards.
            if len(file.values) >= LAST_EVENTS and not file.values[-LAST_EVENTS:].any():
                raise InputError("Its last events are all zero, as in a copy that has not finished.")
            return file.metadata
    return read_sheets([read_table(content, "The sheet")])


def is_control_file(name: str) -> bool:
    return names_a_control(file_stem(name))


def rows_by_file(sheets: Iterable[Sheet], names: Sequence[str]) -> dict[str, SheetRow]:
    """Sheets of other days lie in the folder too, so each speaks only of the files that it lists."""
    rows: dict[str, SheetRow] = {}
    for sheet in sheets:
        with suppress(NoMatch):
            rows |= match_files(sheet, names).rows
    return rows


def as_stored(row: SheetRow | None) -> dict[str, str]:
    """A row of a sheet that the import can read again. Ids have headings that no annotation has."""
    if row is None:
        return {}
    ids = {"(sample)": row.sample_id, "(patient)": row.patient, "(tube)": row.tube}
    return {name: value for name, value in ids.items() if value} | {name: shown(v) for name, v in row.values.items()}


def sample_path(name: str, tubes: int) -> list[str]:
    """What the names of a sample's files have in common, with their folders: `day 3/P12` of `day 3/P12_T4.fcs`."""
    *folders, _ = name.split("/")
    stem = file_stem(name)
    start = _NUMBERED_TUBE.sub("", stem)
    if start == stem and tubes > 1:  # where a sample is one file, its last word may be the patient's number
        start = TUBE_SUFFIX.sub("", stem)
        if start == stem or not re.search(r"\d", start):
            return folders or [stem]
    return [*folders, start] if start else folders or [stem]
