"""Files in storage, under their project and hash. A row exists before its file does, so none is unaccounted for."""

import hashlib
import io
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from django.conf import settings
from django.core.files import File
from django.core.files.storage import FileSystemStorage, default_storage
from django.db import transaction
from django.db.models import Exists, OuterRef, Q

from apps.cohorts.models import ImportFile, StoredFile

Opener = Callable[[], IO[bytes]]
_BLOCK = 1024**2
_ABANDONED_SECONDS = 3600


def opener(content: bytes | Path) -> Opener:
    return lambda: io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


def measure(open_file: Opener) -> tuple[str, int]:
    """The file's SHA-256 and size."""
    with open_file() as file:
        digest, size = hashlib.sha256(), 0
        while block := file.read(_BLOCK):
            digest.update(block)
            size += len(block)
    return digest.hexdigest(), size


def record(project_id: int, measures: Sequence[tuple[str, int]], *, staged: bool) -> list[StoredFile]:
    """A row for each hash and size. The rows stay locked for the transaction, so that `release` cannot take them."""
    rows = {
        sha256: StoredFile(project_id=project_id, sha256=sha256, size=size, staged=staged)
        for sha256, size in sorted(measures)
    }
    StoredFile.objects.bulk_create(
        rows.values(),
        update_conflicts=True,
        unique_fields=["project", "sha256"],
        update_fields=["size"] if staged else ["staged"],
    )
    return [rows[sha256] for sha256, _ in measures]


def write(stored: StoredFile, open_file: Opener) -> None:
    """Put the file in storage unless it is there. No reader sees it half written."""
    _put(stored, open_file)
    _flush_folders([stored])


def write_all(stored: Sequence[StoredFile], openers: Sequence[Opener], pool: Executor) -> None:
    """As `write` for each. Flushing the folders afterwards spares the disk half of its waits."""
    list(pool.map(_put, stored, openers))
    _flush_folders(stored)


def _flush_folders(stored: Sequence[StoredFile]) -> None:
    if isinstance(default_storage, FileSystemStorage):
        for folder in {Path(default_storage.path(file.key)).parent for file in stored}:
            _flush(folder)


def _put(stored: StoredFile, open_file: Opener) -> None:
    key = stored.key
    if default_storage.exists(key):
        if default_storage.size(key) == stored.size:
            return
        default_storage.delete(key)  # importing a file again repairs a damaged copy
    with open_file() as source:
        if isinstance(default_storage, FileSystemStorage):
            _copy(source, Path(default_storage.path(key)), _partial_folder())
        else:
            default_storage.save(key, File(source))


def adopt(stored: StoredFile, scratch: Path) -> None:
    """As `write`, for a scratch file that will not change again. On storage's own disk it needs no copy."""
    if isinstance(default_storage, FileSystemStorage):
        path = Path(default_storage.path(stored.key))
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _flush(scratch)
        with suppress(OSError):
            path.hardlink_to(scratch)
    write(stored, opener(scratch))


def local_path(key: str) -> Path:
    """The file on this host's disk: in storage itself, or fetched into its project's cache."""
    if isinstance(default_storage, FileSystemStorage):
        return Path(default_storage.path(key))
    path = _fetched(key)
    if not path.exists():
        with default_storage.open(key) as source:
            _copy(source, path, path.parent)
    return path


def read_bytes(key: str) -> bytes:
    with default_storage.open(key) as file:
        return file.read()


@transaction.atomic
def release(file_ids: Collection[int]) -> None:
    """An import is done with these. Those that its data points to are kept for good, and the others deleted."""
    staged = StoredFile.objects.filter(pk__in=file_ids, staged=True)
    list(staged.select_for_update().order_by("sha256").values_list("pk"))
    used = Q(pk__in=[])
    relations: Any = StoredFile._meta.get_fields(include_hidden=True)
    for relation in relations:
        if (relation.one_to_many or relation.one_to_one) and relation.related_model is not ImportFile:
            used |= Q(Exists(relation.related_model.objects.filter(**{relation.field.name: OuterRef("pk")})))
    staged.filter(used).update(staged=False)
    unused = staged.filter(import_files=None)
    keys = [file.key for file in unused]
    unused.delete()
    for key in keys:
        default_storage.delete(key)
        _fetched(key).unlink(missing_ok=True)


def _fetched(key: str) -> Path:
    project, _, name = key.partition("/")
    return settings.CACHE_ROOT / project / "originals" / name


def sweep_partial_files() -> None:
    """Delete what killed processes left half written."""
    for path in _partial_folder().glob("*"):
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                path.unlink()


def _partial_folder() -> Path:
    return Path(settings.MEDIA_ROOT) / ".partial"


def _copy(source: IO[bytes], path: Path, scratch: Path) -> None:
    for folder in (scratch, path.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, partial = tempfile.mkstemp(dir=scratch)
    try:
        with os.fdopen(descriptor, "wb") as target:
            shutil.copyfileobj(source, target, _BLOCK)
        _flush(Path(partial))
        Path(partial).replace(path)
    except BaseException:
        Path(partial).unlink(missing_ok=True)
        raise


def _flush(path: Path) -> None:
    """People delete their copies once an import has ended, so ours must outlast a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
