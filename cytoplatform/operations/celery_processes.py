"""Celery's worker and scheduler, each run in the calling process until a signal stops it."""

import os
import socket
import sys
import warnings
from collections.abc import Sequence

from celery.apps.beat import Beat
from celery.apps.worker import Worker
from celery.exceptions import SecurityWarning
from django.db import connections

from cytoplatform.celery import app

LONG_WORK_NICENESS = 10  # on a shared host, pages and predictions get the cores first
MOST_PROCESSES = 16  # each takes two of the database's connections


def run_worker(queues: Sequence[str], processes: int | None = None) -> None:
    _prepare()
    if "short" not in queues:
        os.nice(LONG_WORK_NICENESS)
    worker = Worker(
        app=app,
        hostname=f"{'-'.join(queues)}-{os.getpid()}@{socket.gethostname()}",
        queues=list(queues),
        concurrency=processes or _half_the_cores(),
        quiet=True,
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
    )
    worker.start()
    sys.exit(worker.exitcode)


def run_scheduler() -> None:
    _prepare()
    # The schedule is kept in memory: a file of last runs could only be corrupted by a crash.
    Beat(app=app, scheduler="celery.beat:Scheduler", quiet=True).run()


def _half_the_cores() -> int:
    """A part runs threads of its own."""
    from joblib import cpu_count  # it knows a container's limit

    return min(max(cpu_count() // 2, 2), MOST_PROCESSES)


def _prepare() -> None:
    os.environ["CELERY_SKIP_CHECKS"] = "1"  # Django's checks would load every page's code
    warnings.simplefilter("ignore", SecurityWarning)  # about root, and meant for workers that accept pickles
    connections.close_all()
