"""Reading and writing the files themselves, in a folder or a bucket. `services` decides when."""

import fcntl
import hashlib
import io
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from django.conf import settings
from django.core.files import File
from django.core.files.storage import FileSystemStorage, default_storage

from apps.files.models import StoredFile
from cytocore.errors import InputError

Opener = Callable[[], IO[bytes]]
# The folders, in a project's cache, whose files each stand for a stored file and are deleted with it.
FETCHED = "originals"  # from a bucket
PARSED = "parsed"  # the numbers of a text
COPIES = (FETCHED, PARSED)
_BLOCK = 1024**2
_WRITERS = 4
_LOCKED_WITHIN_SECONDS = 5  # of a scratch folder's making
_STALLED_COPY_SECONDS = 600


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


def write_all(stored: Sequence[StoredFile], openers: Sequence[Opener]) -> None:
    """Put each file in storage unless it is there. No reader sees one half written."""
    pool = ThreadPoolExecutor(_WRITERS)
    try:
        list(pool.map(_put, stored, openers))
        list(pool.map(_flush, _folders(stored)))  # once for all, which spares the disk half of its waits
    finally:
        pool.shutdown(cancel_futures=True)


def link(stored: StoredFile, scratch: Path) -> None:
    """On storage's own disk, a scratch file that will not change again needs no copy."""
    if isinstance(default_storage, FileSystemStorage):
        path = Path(default_storage.path(stored.key))
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _flush(scratch)
        with suppress(OSError):
            path.hardlink_to(scratch)


def delete(stored: StoredFile) -> None:
    default_storage.delete(stored.key)
    for folder in COPIES:
        cached_copy(folder, stored.key).unlink(missing_ok=True)


def _folders(stored: Sequence[StoredFile]) -> set[Path]:
    """All above these files in storage, if that is on disk. Any of them may have gained an entry."""
    if not isinstance(default_storage, FileSystemStorage):
        return set()
    folders = {folder for file in stored for folder in Path(file.key).parents}
    return {Path(default_storage.location, folder) for folder in folders}


def _put(stored: StoredFile, open_file: Opener) -> None:
    key = stored.key
    if default_storage.exists(key):
        if default_storage.size(key) == stored.size:
            return
        delete(stored)  # importing a file again repairs a damaged copy
    with open_file() as source:
        if isinstance(default_storage, FileSystemStorage):
            _copy(source, Path(default_storage.path(key)), _partial_folder())
        else:
            default_storage.save(key, File(source))
    if default_storage.size(key) != stored.size:  # it has grown since it was hashed
        delete(stored)
        raise InputError("A file changed while it was being copied. Wait until all are written, then import again.")


def local_path(key: str) -> Path:
    """The file on this host's disk: in storage itself, or fetched into its project's cache."""
    if isinstance(default_storage, FileSystemStorage):
        return Path(default_storage.path(key))
    path = cached_copy(FETCHED, key)
    if not path.exists():
        with default_storage.open(key) as source:
            _copy(source, path, path.parent)
    return path


def read_bytes(key: str) -> bytes:
    with default_storage.open(key) as file:
        return file.read()


def cached_copy(folder: str, key: str) -> Path:
    """Where the file's copy lies, if it has one in this folder of `COPIES`."""
    project, _, name = key.partition("/")
    return Path(settings.CACHE_ROOT, project, folder, name)


@contextmanager
def scratch_file() -> Iterator[Path]:
    """For a large file on its way into storage. It lies on storage's disk, and is swept if its writer is killed."""
    _partial_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    # The lock is on a file of its own, since HDF5 locks the files that it writes.
    with (
        tempfile.TemporaryDirectory(dir=_partial_folder(), ignore_cleanup_errors=True) as folder,
        Path(folder, "lock").open("w") as lock,
    ):
        fcntl.flock(lock, fcntl.LOCK_EX)
        path = Path(folder, "scratch")
        path.touch(0o600)
        yield path


def sweep_partial_files() -> None:
    """Delete what killed processes left half written on this host, since no withdrawal can find it."""
    for path in _partial_folder().glob("*"):
        with suppress(FileNotFoundError, BlockingIOError):  # finished meanwhile, or its writer lives
            idle_seconds = time.time() - path.stat().st_mtime
            if path.is_dir() and idle_seconds > _LOCKED_WITHIN_SECONDS:
                _delete_unless_locked(path)
            elif idle_seconds > _STALLED_COPY_SECONDS:
                path.unlink()


def _delete_unless_locked(folder: Path) -> None:
    with (folder / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(folder, ignore_errors=True)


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
