"""Uploading files into an import, and taking up an upload that was interrupted."""

import hashlib
import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from requests_toolbelt import MultipartEncoder, MultipartEncoderMonitor

from cytocore.client.answers import UploadedFile
from cytocore.client.connection import Connection
from cytocore.errors import InputError

FILES_IN_A_REQUEST = 100  # the site's limit
BYTES_IN_A_REQUEST = 64 * 2**20  # what an interruption costs at most, unless one file is larger


@dataclass
class LocalFile:
    name: str  # with the folders that it lies in
    path: Path
    is_sheet: bool

    @cached_property
    def size(self) -> int:
        return self.path.stat().st_size

    @cached_property
    def sha256(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def find_files(data: Path | None, sheets: Sequence[Path]) -> list[LocalFile]:
    """A sheet that lies among the data is a sheet only."""
    for path in filter(None, [data, *sheets]):
        if not path.exists():
            raise InputError(f"{path} does not exist.")
    named = {sheet.resolve() for sheet in sheets}
    files = [LocalFile(_name(sheet.name), sheet, is_sheet=True) for sheet in sheets]
    if data and data.is_dir():
        paths = (Path(folder, name) for folder, _, names in os.walk(data, followlinks=True) for name in names)
        below = [path for path in sorted(paths) if path.resolve() not in named]
        files += [LocalFile(_name(path.relative_to(data).as_posix()), path, is_sheet=False) for path in below]
    elif data:
        files.append(LocalFile(_name(data.name), data, is_sheet=False))
    return files


def missing_from(connection: Connection, draft: int, files: Sequence[LocalFile]) -> list[LocalFile] | None:
    """What the import still lacks, or None if it is not an upload of these very files."""
    ours = {file.name: file for file in files}
    there = list(connection.rows(f"imports/{draft}/files/", UploadedFile))
    if not there or any(each.name not in ours or ours[each.name].sha256 != each.sha256 for each in there):
        return None
    uploaded = {each.name for each in there}
    return [file for file in files if file.name not in uploaded]


def upload(connection: Connection, draft: int, files: Sequence[LocalFile], report: Callable[[int], None]) -> None:
    """`report` is told how many bytes have been sent."""
    sent = 0
    for batch in _batches(files):
        _send(connection, draft, batch, report, sent)
        sent += sum(file.size for file in batch)


def _send(connection: Connection, draft: int, batch: list[LocalFile], report: Callable[[int], None], sent: int) -> None:
    with ExitStack() as opened:
        fields: list[tuple[str, object]] = [("path", file.name) for file in batch if not file.is_sheet]
        for file in batch:
            content = opened.enter_context(file.path.open("rb"))
            fields.append(("sheet" if file.is_sheet else "data", (Path(file.name).name, content)))
        body = MultipartEncoderMonitor(MultipartEncoder(fields), lambda body: report(sent + body.bytes_read))
        connection.send("POST", f"imports/{draft}/files/", files=body)


def _batches(files: Sequence[LocalFile]) -> Iterator[list[LocalFile]]:
    batch: list[LocalFile] = []
    for file in files:
        batch.append(file)
        if len(batch) == FILES_IN_A_REQUEST or sum(each.size for each in batch) >= BYTES_IN_A_REQUEST:
            yield batch
            batch = []
    if batch:
        yield batch


def _name(text: str) -> str:
    return unicodedata.normalize("NFC", text)  # as the site lists it
