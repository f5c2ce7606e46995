"""Celery's worker and scheduler, each run in the calling process until a signal stops it."""

import os
import warnings
from collections.abc import Sequence

from celery.exceptions import SecurityWarning
from django.db import connections

from cytoplatform.celery import app


def run_worker(queues: Sequence[str], processes: int | None = None) -> None:
    processes = processes or max(2, (os.cpu_count() or 1) // 2)  # a part runs threads of its own
    name = f"{'-'.join(queues)}-{os.getpid()}@%h"
    _run(
        "worker",
        f"--queues={','.join(queues)}",
        f"--hostname={name}",
        f"--concurrency={processes}",
        "--without-mingle",
        "--without-gossip",
        "--without-heartbeat",
    )


def run_scheduler() -> None:
    # The schedule is kept in memory: a file of last runs could only be corrupted by a crash.
    _run("beat", "--scheduler=celery.beat:Scheduler")


def _run(*arguments: str) -> None:
    os.environ["CELERY_SKIP_CHECKS"] = "1"  # Django's checks would load every page's code
    warnings.simplefilter("ignore", SecurityWarning)  # about root, and meant for workers that accept pickles
    connections.close_all()
    app.start(["--quiet", *arguments])
