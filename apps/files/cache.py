"""Each host's cache of derived data, and the sweeper that bounds it and clears it after a withdrawal."""

import logging
import os
import shutil
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import IO

from django.conf import settings
from django.core.cache import cache
from django.db import Error, connection
from django.utils import timezone

from apps.audit.services import latest_withdrawals
from apps.files.models import StoredFile
from apps.files.storage import COPIES, sweep_partial_files

logger = logging.getLogger(__name__)

# Requests that began before a withdrawal may still write what they had read.
STRAGGLERS = timedelta(minutes=3)
EVICTED_TO = 0.8  # of the limit, so that not every sweep has to evict
IN_USE_SECONDS = 60  # a file this new is about to be opened


def folder(project_id: int) -> Path:
    """For whatever can be computed again. Any file in it may vanish at any time."""
    return settings.CACHE_ROOT / str(project_id)


def cached_bytes(path: Path, compute: Callable[[], bytes]) -> bytes:
    with suppress(OSError):
        return path.read_bytes()
    content = compute()
    keep(path, lambda file: file.write(content))
    return content


def keep(path: Path, write: Callable[[IO[bytes]], object]) -> None:
    """Readers see the whole file or none. A full disk only makes the next reader slower."""
    draft = path.with_name(f"tmp{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with draft.open("wb") as file:
            write(file)
        draft.replace(path)
    except OSError:
        with suppress(OSError):
            draft.unlink()


def clear_after_withdrawals() -> None:
    """Empty the folder of each project that has had one: at once, and again when no straggler can write to it."""
    for project_id, withdrawn in latest_withdrawals().items():
        is_late = timezone.now() > withdrawn + STRAGGLERS
        sweep = "late" if is_late else "soon"
        done = settings.CACHE_ROOT / "swept" / f"{project_id}-{withdrawn.timestamp()}-{sweep}"
        if not done.exists():
            clear(project_id)
            done.parent.mkdir(parents=True, exist_ok=True)
            done.touch()


def clear(project_id: int) -> None:
    shutil.rmtree(folder(project_id), ignore_errors=True)


def delete_stale_copies() -> None:
    """The host that deletes a file cannot reach the copies that other hosts have made of it."""
    for top in (path for name in COPIES for path in settings.CACHE_ROOT.glob(f"*/{name}")):
        copies = {path.name: path for path in top.glob("*/*")}
        stored = set(StoredFile.objects.filter(project=int(top.parent.name)).values_list("sha256", flat=True))
        for name in copies.keys() - stored:
            with suppress(FileNotFoundError):
                is_arriving = name.startswith("tmp") and time.time() - copies[name].stat().st_mtime < IN_USE_SECONDS
                if not is_arriving:
                    copies[name].unlink()


def evict() -> None:
    """Over the limit, delete the files that were used longest ago."""
    files = []
    for parent, _, names in os.walk(settings.CACHE_ROOT):
        for path in (Path(parent, name) for name in names):
            with suppress(FileNotFoundError):
                status = path.stat()
                files.append((max(status.st_atime, status.st_mtime), status.st_size, path))
    total = sum(size for _, size, _ in files)
    if total <= settings.CACHE_MAX_BYTES:
        return
    for used, size, path in sorted(files):
        if total <= EVICTED_TO * settings.CACHE_MAX_BYTES or time.time() - used < IN_USE_SECONDS:
            return
        if size:  # the marks of finished sweeps are empty, and stay
            path.unlink(missing_ok=True)
            total -= size


def keep_sweeping() -> None:
    """For every long-lived process that writes to the cache."""

    def sweep() -> None:
        known: dict[int, datetime] = {}
        while True:
            try:
                clear_after_withdrawals()
                sweep_partial_files()
                if (latest := latest_withdrawals()) != known:
                    cache.clear()  # this process's summaries and overviews
                    known = latest
                if _is_time_to_evict():
                    delete_stale_copies()
                    evict()
            except (Error, OSError) as error:
                logger.warning("Could not sweep the cache (%s).", type(error).__name__)
            connection.close()
            time.sleep(settings.SWEEP_INTERVAL.total_seconds())

    threading.Thread(target=sweep, daemon=True).start()


def _is_time_to_evict() -> bool:
    """A host's processes take turns, since each would walk the same files."""
    mark = settings.CACHE_ROOT / "evicted"
    if mark.exists() and time.time() - mark.stat().st_mtime < settings.JOB_LEASE.total_seconds():
        return False
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()
    return True
