"""Celery's workers and scheduler, forked from the supervisor so that what it has loaded serves them all."""

import logging
import os
from functools import partial

from cytoplatform.embedded.home import Home
from cytoplatform.embedded.service import Service


def worker(home: Home, queue: str) -> Service:
    return Service(partial(_work, queue), home.logs / f"worker-{queue}.log", home.path)


def scheduler(home: Home) -> Service:
    from cytoplatform.operations.celery_processes import run_scheduler

    return Service(run_scheduler, home.logs / "scheduler.log", home.path)


def _work(queue: str) -> None:
    from celery.signals import worker_init

    from cytoplatform.operations.celery_processes import run_worker
    from tasks.jobs import warm_up

    # The supervisor warms up for a site. A single command is quicker loading only what its own job uses.
    worker_init.disconnect(warm_up)
    logging.getLogger().setLevel(os.environ.get("CYTOPLATFORM_LOG_LEVEL", "INFO").upper())
    run_worker([queue], 1 if queue == "short" else None)
