"""Brings files, folders and zips into storage for an import, within the limits."""

import errno
import lzma
import os
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn

from django.conf import settings
from django.db import transaction
from django.db.models import Count, QuerySet, Sum

from apps.core import bulk
from apps.files import services as stored_files
from apps.files import storage
from apps.files.models import StoredFile
from apps.imports.models import Import, ImportFile
from cytocore.errors import InputError
from cytocore.progress import Progress, unreported

MAX_NAME_LENGTH = 1000
MAX_EXPANSION = 200  # of a zip; event tables shrink tenfold at best
FREE_EXPANSION = 1024**3  # bytes to which any zip may unpack
_FILES_AT_ONCE = 250
_THREADS = 4
# What operating systems and office programs leave beside people's files.
_LITTER = re.compile(r"(^|/)(\.|~\$|__MACOSX/|Thumbs\.db$|desktop\.ini$)", re.IGNORECASE)


@dataclass(frozen=True)
class Incoming:
    name: str
    size: int
    open: storage.Opener
    is_sheet: bool = False


def clean_name(name: str) -> str:
    """A relative path that is only ever shown and matched: no file is written under it."""
    text = "".join(letter if letter.isprintable() else "_" for letter in unicodedata.normalize("NFC", name))
    text = "/".join(part for part in re.split(r"[/\\]", text) if part not in ("", ".", ".."))
    if not 0 < len(text) <= MAX_NAME_LENGTH:
        raise InputError(f"A file's name needs 1 to {MAX_NAME_LENGTH} characters, its folders included.")
    return text


def is_litter(name: str) -> bool:
    return _LITTER.search(name) is not None


def is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def on_disk(path: Path, *, is_sheet: bool = False) -> Iterator[Incoming]:
    """The file, or all files below the folder."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not path.is_dir():
        yield Incoming(clean_name(path.name), path.stat().st_size, storage.opener(path), is_sheet)
        return
    for folder, folders, names in os.walk(path, onerror=_refuse, followlinks=True):
        here = Path(folder)
        folders[:] = sorted(name for name in folders if not here.resolve().is_relative_to((here / name).resolve()))
        for name in sorted(names):
            file = here / name
            if not file.is_file():
                raise InputError(f"{file} is a broken link, or not an ordinary file. Remove it from the folder.")
            yield Incoming(clean_name(str(file.relative_to(path))), file.stat().st_size, storage.opener(file), is_sheet)


@contextmanager
def in_zip(file: ImportFile) -> Iterator[list[Incoming]]:
    try:
        with zipfile.ZipFile(storage.local_path(file.stored.key)) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            # The reader gives no more than a member's stated size, so these sizes bound the work.
            if sum(member.file_size for member in members) > max(MAX_EXPANSION * file.stored.size, FREE_EXPANSION):
                raise InputError(f"{file.name} unpacks to more than {MAX_EXPANSION} times its size. Upload its files.")
            if any(member.flag_bits & 1 for member in members):
                raise InputError(f"{file.name} has a password. Zip the files again without one.")
            # A zip counts as a folder of its name, so that the files of two zips never replace each other.
            folder = file.name[: -len(".zip")]
            if all(member.filename.startswith((f"{Path(folder).name}/", "__MACOSX/")) for member in members):
                folder = str(Path(folder).parent)
            incoming = [
                Incoming(
                    clean_name(f"{folder}/{member.filename}"),
                    member.file_size,
                    partial(archive.open, member),
                    file.is_sheet,
                )
                for member in members
            ]
            if any(is_zip(member.name) and not is_litter(member.name) for member in incoming):
                raise InputError(f"{file.name} holds another zip. Unpack it, and upload the inner ones side by side.")
            yield incoming
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError) as error:
        raise InputError(f"{file.name} is damaged, or packed in an unusual way. Zip the files again.") from error


def stage(draft: Import, incoming: Sequence[Incoming], progress: Progress = unreported) -> None:
    """Add the files, in place of any of their names. After an interruption, only what is missing is copied again."""
    files = list({file.name: file for file in incoming if not is_litter(file.name)}.values())
    _check_limits(draft, files)
    with ThreadPoolExecutor(_THREADS) as readers:

        def measure(start: int) -> Iterator[tuple[str, int]]:
            return readers.map(storage.measure, [file.open for file in files[start : start + _FILES_AT_ONCE]])

        coming = measure(0)
        for start in range(0, len(files), _FILES_AT_ONCE):
            chunk = files[start : start + _FILES_AT_ONCE]
            try:
                # The next files are hashed while these wait for the database and the disk.
                measures, coming = list(coming), measure(start + _FILES_AT_ONCE)
                stored = _record(draft, chunk, measures)
                try:
                    stored_files.write_recorded(stored, [file.open for file in chunk])
                except BaseException:
                    readers.shutdown(cancel_futures=True)
                    remove(draft.files.filter(name__in=[file.name for file in chunk]))
                    raise
            except OSError as error:
                _refuse(error)
            progress((start + len(chunk)) / len(files))


@transaction.atomic
def remove(files: QuerySet[ImportFile]) -> None:
    """The import is done with these. Those that its data points to are kept for good, and the others deleted."""
    stored = list(files.values_list("stored", flat=True))
    if stored:
        files.delete()
        stored_files.keep_if_used(stored, besides=ImportFile)
        stored_files.sweep_on_commit()


@transaction.atomic
def _record(draft: Import, files: Sequence[Incoming], measures: Sequence[tuple[str, int]]) -> list[StoredFile]:
    if not Import.objects.select_for_update(no_key=True).filter(pk=draft.pk, committed=None).exists():
        raise InputError("This import was committed or discarded meanwhile. Start another.")
    stored = stored_files.record(draft.project_id, measures, keep=False)
    names = [file.name for file in files]
    remove(draft.files.filter(name__in=names))
    bulk.insert(
        ImportFile,
        project_id=draft.project_id,
        draft_id=draft.pk,
        name=names,
        stored_id=[row.pk for row in stored],
        is_sheet=[file.is_sheet for file in files],
    )
    return stored


def _check_limits(draft: Import, files: Sequence[Incoming]) -> None:
    present = draft.files.aggregate(count=Count("pk"), size=Sum("stored__size", default=0))
    if present["count"] + len(files) > settings.IMPORT_MAX_FILES:
        raise InputError(f"An import takes {settings.IMPORT_MAX_FILES:,} files at most. Import them in parts.")
    if present["size"] + sum(file.size for file in files) > settings.IMPORT_MAX_BYTES:
        raise InputError(f"An import takes {settings.IMPORT_MAX_BYTES / 1e9:g} GB at most. Import the files in parts.")


def _refuse(error: OSError) -> NoReturn:
    if error.args == ("Invalid data stream",):  # bzip2 has no exception of its own
        raise zipfile.BadZipFile from error
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        raise InputError("The disk is full. Ask an administrator to free space, then import again.") from error
    name = Path(error.filename).name if error.filename else "A file"
    raise InputError(f"{name} cannot be copied: {error.strerror or type(error).__name__}.") from error
