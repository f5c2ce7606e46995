"""A sheet that names the markers of files that name none: one row for each detector of a file, a tube or all files."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from cytocore.errors import InputError
from cytocore.panels.assignment import tube_name
from cytocore.panels.file_names import words
from cytocore.panels.names import WrittenChannel
from cytocore.panels.vocabulary import spelling_key
from cytocore.tables.sheets import file_stem

MARKER_COLUMNS = ("marker", "antigen", "antibody", "target", "stain", "pns", "desc", "description", "markername")
DETECTOR_COLUMNS = ("detector", "channel", "channelname", "parameter", "pnn", "fcscolname")
FILE_COLUMNS = ("file", "filename", "fcsfile", "fcsfilename", "fcsname", "sample", "sampleid")
TUBE_COLUMNS = ("tube", "tubenumber", "tubeno", "tubename")

Scope = tuple[str, ...]  # ("file", *words), ("tube", name), or empty for all files


@dataclass(frozen=True)
class ChannelSheet:
    markers: dict[Scope, dict[str, str]]  # by the spelling key of the detector

    def describe(self, channels: Sequence[WrittenChannel], file: str, tube: str = "") -> list[WrittenChannel]:
        """A file's channels with the sheet's markers. A row for the file wins over one for its tube, or for all."""
        stated: dict[str, str] = {}
        for scope in (), _tube_scope(tube), _file_scope(file):
            stated |= self.markers.get(scope, {})
        return [(detector, stated.get(spelling_key(detector), own), kind) for detector, own, kind in channels]


def is_channel_sheet(columns: Sequence[str]) -> bool:
    """Whether its headings alone say so. "name" and "desc" are what R's flowCore calls the two."""
    headers = set(map(spelling_key, columns))
    return {"name", "desc"} <= headers or not (
        headers.isdisjoint(MARKER_COLUMNS) or headers.isdisjoint(DETECTOR_COLUMNS)
    )


def read_channel_sheet(
    columns: Sequence[str], rows: Sequence[Sequence[str]], detectors: Collection[str]
) -> ChannelSheet | None:
    """None if the table is no channel sheet: it needs a marker column, and one that holds the files' `detectors`."""
    headers = [spelling_key(column) for column in columns]
    marker, file, tube = (
        next((headers.index(name) for name in names if name in headers), None)
        for names in (MARKER_COLUMNS, FILE_COLUMNS, TUBE_COLUMNS)
    )
    known = {spelling_key(detector) for detector in detectors} - {""}
    hits = {
        column: sum(spelling_key(row[column]) in known for row in rows)
        for column in range(len(columns))
        if column not in (marker, file, tube)
    }
    detector = max(hits, key=hits.__getitem__, default=None)
    if marker is None or detector is None or not hits[detector]:
        return None
    markers: dict[Scope, dict[str, str]] = defaultdict(dict)
    for row in filter(lambda row: row[marker] and row[detector], rows):
        scope = _tube_scope(row[tube]) if tube is not None else ()
        scope = _file_scope(row[file]) if file is not None and row[file] else scope
        earlier = markers[scope].setdefault(spelling_key(row[detector]), row[marker])
        if spelling_key(earlier) != spelling_key(row[marker]):
            raise InputError(
                f'{row[detector]} is "{earlier}" in one row and "{row[marker]}" in another. '
                "Correct one, or add a column that says which file or tube each row is for."
            )
    return ChannelSheet(dict(markers))


def _file_scope(name: str) -> Scope:
    return ("file", *words(file_stem(name)))


def _tube_scope(tube: str) -> Scope:
    return ("tube", tube_name(tube).casefold()) if tube else ()
