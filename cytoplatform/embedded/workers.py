"""Celery's workers and scheduler, forked from the supervisor so that what it has loaded serves them all."""

import logging
import os
from functools import partial
from importlib import import_module

from cytoplatform.embedded.home import Home
from cytoplatform.embedded.service import Service


def warm_up_all() -> None:
    from apps.jobs import runner

    runner.warm_up()


def warm_up(kind: str | None) -> None:
    from apps.jobs.kinds import KINDS

    import_module("cytoplatform.operations.celery_processes")
    if kind in KINDS:
        KINDS[kind].warm_up()


def worker(home: Home, queue: str) -> Service:
    return Service(partial(_work, queue), home.logs / f"worker-{queue}.log", home.path)


def scheduler(home: Home) -> Service:
    from cytoplatform.operations.celery_processes import run_scheduler

    return Service(run_scheduler, home.logs / "scheduler.log", home.path)


def _work(queue: str) -> None:
    from celery.signals import worker_init

    from cytoplatform.operations.celery_processes import run_worker
    from tasks import jobs

    worker_init.disconnect(jobs.warm_up)  # the supervisor has loaded what its client needs
    logging.getLogger().setLevel(os.environ.get("CYTOPLATFORM_LOG_LEVEL", "INFO").upper())
    run_worker([queue], 1 if queue == "short" else None)
