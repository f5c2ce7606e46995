"""Each host keeps a cache of its own, and empties a project's when the trail shows that a patient has gone."""

import logging
import shutil
import threading
import time
from pathlib import Path

from django.conf import settings
from django.core.cache import cache
from django.db import Error, connection

from apps.audit.services import deleted_patients

logger = logging.getLogger(__name__)
SWEEP_SECONDS = 30


def folder(project_id: int) -> Path:
    """For whatever can be computed again. Any file in it may vanish at any time."""
    return settings.CACHE_ROOT / str(project_id)


def sweep_caches() -> None:
    for project_id, deleted in deleted_patients().items():
        mark = settings.CACHE_ROOT / "swept" / f"{project_id}-{deleted}"
        if not mark.exists():
            shutil.rmtree(folder(project_id), ignore_errors=True)
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()


def keep_sweeping() -> None:
    """For every long-lived process that writes to the cache."""

    def sweep() -> None:
        known: dict[int, int] = {}
        while True:
            time.sleep(SWEEP_SECONDS)
            try:
                sweep_caches()
                if known != (known := deleted_patients()):
                    cache.clear()  # this process's summaries and overviews
            except (Error, OSError) as error:
                logger.warning("Could not sweep the cache (%s).", type(error).__name__)
            connection.close()

    threading.Thread(target=sweep, daemon=True).start()
