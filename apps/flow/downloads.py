"""Tubes as files. Originals and their names are for managers; everyone else gets fresh FCS files."""

import io
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, TYPE_CHECKING

from django.core.files.storage import default_storage
from django.db.models import QuerySet
from django.http import FileResponse, HttpResponseBase, StreamingHttpResponse

from apps.core.renderers import attachment
from apps.core.waiting import heavy_work
from apps.flow.models import Tube
from apps.projects.models import Action, User, require
from cytocore.errors import InputError
from cytocore.panels.names import Kind
from cytocore.panels.panel import Layout

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    from cytocore.flow.acquisition import Acquisition

MOST_FILES_IN_A_ZIP = 10_000
IN_MEMORY_BYTES = 16 * 2**20


def deidentified_file(tube: Tube) -> HttpResponseBase:
    content = _written(tube)
    most_bytes = tube.events * len(tube.layout.content) * 8  # if each value is a double
    if most_bytes > IN_MEMORY_BYTES:
        return FileResponse(content, as_attachment=True, filename=_name(tube), content_type="application/octet-stream")
    with content:
        return attachment(_name(tube), content.read())


def original_file(*, user: User, tube: Tube) -> FileResponse:
    require(user, Action.CURATE, tube.project_id)
    return FileResponse(
        default_storage.open(tube.file.key),
        as_attachment=True,
        filename=tube.file_name.rpartition("/")[2],
        content_type="application/octet-stream",
    )


def deidentified_archive(tubes: QuerySet[Tube]) -> StreamingHttpResponse:
    """A zip that is written as it is sent. Its sheet lets it be imported elsewhere."""
    related = ("sample__patient", "panel_tube__channels", "layout", "file")
    chosen = list(tubes.defer("sketch").prefetch_related(*related)[: MOST_FILES_IN_A_ZIP + 1])
    if not 0 < len(chosen) <= MOST_FILES_IN_A_ZIP:
        raise InputError(f"A zip holds 1 to {MOST_FILES_IN_A_ZIP:,} tubes. Choose others.")
    headers = {"Content-Disposition": 'attachment; filename="tubes.zip"'}
    return StreamingHttpResponse(_zipped(chosen), content_type="application/zip", headers=headers)


class _Outlet(io.RawIOBase):
    """Holds what the zip has written until it is sent."""

    def __init__(self) -> None:
        self.pieces: list[bytes] = []

    def write(self, content: "ReadableBuffer") -> int:
        self.pieces.append(bytes(content))
        return len(self.pieces[-1])

    def drain(self) -> bytes:
        content = b"".join(self.pieces)
        self.pieces.clear()
        return content


def _zipped(tubes: list[Tube]) -> Iterator[bytes]:
    from cytocore.tables.writing import to_csv

    outlet = _Outlet()
    rows = [[_name(tube), tube.sample.patient.code, tube.sample.code, tube.panel_tube.name] for tube in tubes]
    with zipfile.ZipFile(outlet, "w") as archive:
        archive.writestr("sheet.csv", to_csv(["file", "patient", "sample", "tube"], rows))
        for tube in tubes:
            with _written(tube) as content, archive.open(_name(tube), "w", force_zip64=True) as member:
                while piece := content.read(2**20):
                    member.write(piece)
                    yield outlet.drain()
    yield outlet.drain()


def _name(tube: Tube) -> str:
    return f"tube-{tube.pk}.fcs"


def _pieces(tube: Tube) -> Iterator[bytes]:
    from apps.flow.tube_files import TubeFile
    from cytocore.flow.fcs_writer import deidentified_pieces

    file = TubeFile(tube)
    return deidentified_pieces(lambda: (deidentified(part, file.channels) for part in file.parts()))


def _written(tube: Tube) -> IO[bytes]:
    """The file on disk, if it is large: a slow client must not keep its events in memory, nor others waiting."""
    content = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
    with heavy_work():
        for piece in _pieces(tube):
            content.write(piece)
    content.seek(0)
    return content


def deidentified(acquisition: "Acquisition", channels: Layout) -> "Acquisition":
    """The same events without columns that may name people, and with the markers that the panel knows."""
    metadata, values = acquisition.metadata, acquisition.values
    if metadata.format == "table":  # its further columns may number patients or files
        kept = [column for column, detector in enumerate(metadata.detectors) if detector.kind != "other"]
        metadata = replace(metadata, detectors=tuple(metadata.detectors[column] for column in kept))
        values = values[:, kept]
        channels = tuple(channels[column] for column in kept)
    markers = {f"$P{number}S": each.label for number, each in enumerate(channels, 1) if each.kind is Kind.MARKER}
    return replace(acquisition, metadata=replace(metadata, keywords={**metadata.keywords, **markers}), values=values)
