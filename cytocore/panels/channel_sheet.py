"""A sheet that names the markers of files that name none: for each file, for each tube, or for all files."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from cytocore.errors import InputError
from cytocore.names import name_key
from cytocore.panels.assignment import tube_name
from cytocore.panels.file_names import words
from cytocore.panels.names import WrittenChannel
from cytocore.tables.sheets import file_stem
from cytocore.tables.values import is_missing

MARKER_COLUMNS = ("marker", "antigen", "antibody", "target", "stain", "pns", "desc", "description", "markername")
DETECTOR_COLUMNS = ("detector", "channel", "channelname", "parameter", "pnn", "fcscolname", "fluorochrome")
FILE_COLUMNS = ("file", "filename", "fcsfile", "fcsfilename", "fcsname", "sample", "sampleid")
CLASS_COLUMNS = ("markerclass", "class", "markertype")
TUBE_COLUMNS = ("tube", "tubenumber", "tubeno", "tubename")

Scope = tuple[str, ...]  # ("file", *words), ("tube", name), or empty for all files


@dataclass(frozen=True)
class ChannelSheet:
    markers: dict[Scope, dict[str, str]]  # by the name key of the detector
    states: frozenset[str] = frozenset()  # the detectors whose markers it classes as of a cell's state

    def is_state(self, detector: str) -> bool:
        return not self.states.isdisjoint(_keys(detector))

    def describe(self, channels: Sequence[WrittenChannel], file: str, tube: str = "") -> list[WrittenChannel]:
        """A file's channels with the sheet's markers. A row for the file wins over one for its tube, or for all."""
        stated: dict[str, str] = {}
        for scope in (), _tube_scope(tube), _file_scope(file):
            stated |= self.markers.get(scope, {})
        return [
            (detector, next((stated[key] for key in _keys(detector) if key in stated), own), kind)
            for detector, own, kind in channels
        ]

    def omits(self, file: str, tube: str = "") -> bool:
        """Whether the sheet speaks of single files or tubes, and of neither of these."""
        own = {_tube_scope(tube), _file_scope(file)} - {()}
        return any(self.markers) and own.isdisjoint(self.markers)


def is_channel_sheet(columns: Sequence[str]) -> bool:
    """Whether its headings alone say so. "name" and "desc" are what R's flowCore calls the two."""
    headers = set(map(name_key, columns))
    return {"name", "desc"} <= headers or not (
        headers.isdisjoint(MARKER_COLUMNS) or headers.isdisjoint(DETECTOR_COLUMNS)
    )


def read_channel_sheet(
    columns: Sequence[str], rows: Sequence[Sequence[str]], detectors: Collection[str]
) -> ChannelSheet | None:
    """None unless the table gives markers for the files' `detectors`, in a list or in a grid of tubes and detectors."""
    headers = [name_key(column) for column in columns]
    marker, file, tube = (
        next((headers.index(name) for name in names if name in headers), None)
        for names in (MARKER_COLUMNS, FILE_COLUMNS, TUBE_COLUMNS)
    )

    def scope(row: Sequence[str]) -> Scope:
        if file is not None and row[file]:
            return _file_scope(row[file])
        if tube is not None and not is_missing(row[tube]):
            return _tube_scope(row[tube])
        return ()

    known = {key for detector in detectors for key in _keys(detector)} - {""}
    hits = {
        column: sum(name_key(row[column]) in known for row in rows)
        for column in range(len(columns))
        if column not in (marker, file, tube)
    }
    detector = max(hits, key=lambda column: hits[column]) if any(hits.values()) else None
    if detector is not None and marker is not None:
        classes = [column for column, header in enumerate(headers) if header in CLASS_COLUMNS]
        states = (row[detector] for row in rows for at in classes if name_key(row[at]) in ("state", "functional"))
        sheet = _gather((scope(row), row[detector], row[marker]) for row in rows)
        return replace(sheet, states=frozenset(map(name_key, states)))
    tubes = [column for column, name in enumerate(columns) if re.fullmatch(r"T\d+", tube_name(name))]
    if detector is not None and tubes:
        return _gather((_tube_scope(columns[at]), row[detector], row[at]) for row in rows for at in tubes)
    across = [column for column, header in enumerate(headers) if header in known]
    names_markers = any(re.match(r"(?i)cd ?\d", row[at]) for row in rows for at in across)
    if len(across) > 1 and names_markers:
        return _gather((scope(row), columns[at], row[at]) for row in rows for at in across)
    return None


def _gather(statements: Iterable[tuple[Scope, str, str]]) -> ChannelSheet:
    markers: dict[Scope, dict[str, str]] = defaultdict(dict)
    for scope, detector, marker in statements:
        if not (detector and name_key(marker)) or is_missing(marker):
            continue
        earlier = markers[scope].setdefault(name_key(detector), marker)
        if name_key(earlier) != name_key(marker):
            raise InputError(
                f'{detector} is "{earlier}" in one row and "{marker}" in another. '
                "Correct one, or add a column that says which file or tube each row is for."
            )
    return ChannelSheet(dict(markers))


def _keys(detector: str) -> tuple[str, str]:
    """People write FITC for FITC-A, and FL1 for FL1 Log."""
    return name_key(detector), name_key(re.sub(r"(?i)([-_. ](a|h|int|lin|log))+$", "", detector))


def _file_scope(name: str) -> Scope:
    return ("file", *words(file_stem(name)))


def _tube_scope(tube: str) -> Scope:
    return ("tube", tube_name(tube).casefold()) if tube else ()
