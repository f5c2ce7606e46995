"""Celery's workers and scheduler, forked from the supervisor so that Django is loaded once for them all."""

import os
from functools import partial

from cytoplatform.embedded.home import Home
from cytoplatform.embedded.service import Service


def worker(home: Home, queue: str) -> Service:
    processes = max(2, (os.cpu_count() or 1) // 2) if queue == "long" else 1
    arguments = ["worker", f"--queues={queue}", f"--hostname={queue}-{os.getpid()}@%h", f"--concurrency={processes}"]
    arguments += ["--without-mingle", "--without-gossip", "--without-heartbeat"]
    return Service(partial(_celery, arguments), home.logs / f"worker-{queue}.log", home.path)


def scheduler(home: Home) -> Service:
    # The schedule is kept in memory: a file of last runs could only be corrupted by a crash.
    arguments = ["beat", "--scheduler=celery.beat:Scheduler"]
    return Service(partial(_celery, arguments), home.logs / "scheduler.log", home.path)


def _celery(arguments: list[str]) -> None:
    from cytoplatform.celery import app

    os.environ["CELERY_SKIP_CHECKS"] = "1"  # the command that asked for workers runs Django's checks
    app.start(["--quiet", *arguments, "--loglevel=INFO"])
