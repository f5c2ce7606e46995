"""Tubes as files. Originals and their names are for managers; everyone else gets fresh FCS files."""

import io
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from django.core.files.storage import default_storage
from django.db.models import QuerySet
from django.http import FileResponse, HttpResponse, StreamingHttpResponse

from apps.core.renderers import attachment
from apps.flow.models import Tube
from apps.flow.services import read_tube
from apps.projects.models import Action, User, require
from cytocore.errors import InputError
from cytocore.panels.names import Kind
from cytocore.panels.panel import as_resolved

MOST_FILES_IN_A_ZIP = 10_000


def deidentified_file(tube: Tube) -> HttpResponse:
    return attachment(_name(tube), _deidentified(tube))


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

    def write(self, content: Any) -> int:
        self.pieces.append(bytes(content))
        return len(content)

    def drain(self) -> bytes:
        content, self.pieces = b"".join(self.pieces), []
        return content


def _zipped(tubes: list[Tube]) -> Iterator[bytes]:
    from cytocore.tables.writing import to_csv

    outlet = _Outlet()
    rows = [[_name(tube), tube.sample.patient.code, tube.sample.code, tube.panel_tube.name] for tube in tubes]
    with zipfile.ZipFile(outlet, "w") as archive:
        archive.writestr("sheet.csv", to_csv(["file", "patient", "sample", "tube"], rows))
        for tube in tubes:
            archive.writestr(_name(tube), _deidentified(tube))
            yield outlet.drain()
    yield outlet.drain()


def _name(tube: Tube) -> str:
    return f"tube-{tube.pk}.fcs"


def _deidentified(tube: Tube) -> bytes:
    """The same events with none but technical keywords, and with the markers that the panel knows."""
    from cytocore.flow.acquisition import Acquisition
    from cytocore.flow.fcs_writer import write_deidentified

    acquisition, _, _ = read_tube(tube)
    metadata, values = acquisition.metadata, acquisition.values
    channels = list(as_resolved(tube.panel_tube.definition, tube.layout.definition))
    if metadata.format == "table":  # its further columns may number patients or files
        kept = [column for column, detector in enumerate(metadata.detectors) if detector.kind != "other"]
        metadata = replace(metadata, detectors=tuple(metadata.detectors[column] for column in kept))
        values, channels = values[:, kept], [channels[column] for column in kept]
    markers = {f"$P{number}S": each.label for number, each in enumerate(channels, 1) if each.kind is Kind.MARKER}
    content = io.BytesIO()
    write_deidentified(Acquisition(replace(metadata, keywords={**metadata.keywords, **markers}), values), content)
    return content.getvalue()
