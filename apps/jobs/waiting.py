"""Waiting for a job's end. One connection in each process listens, and wakes the threads that wait."""

import os
import threading
import time
from contextlib import suppress
from functools import cache

import psycopg
from django.db import connection

from apps.core.waiting import release_connection, waiting
from apps.jobs.models import ACTIVE, Job, with_progress

CHANNEL = "job_ended"

_waiters: set[tuple[int, threading.Event]] = set()


def announce_end(job: Job) -> None:
    """It is heard when the transaction commits."""
    with connection.cursor() as cursor:
        cursor.execute(f"NOTIFY {CHANNEL}, '{job.pk:d}'")


def wait(job: Job, seconds: float) -> Job:
    """The job as it is when it ends, or after `seconds`."""
    deadline, woken = time.monotonic() + seconds, threading.Event()
    _start_listening(os.getpid())
    _waiters.add((job.pk, woken))
    try:
        with waiting():
            while Job.objects.filter(pk=job.pk, status__in=ACTIVE).exists():
                release_connection()
                if not woken.wait(deadline - time.monotonic()):
                    break
                woken.clear()
    finally:
        _waiters.remove((job.pk, woken))
    return with_progress(Job.objects.filter(pk=job.pk)).get()


@cache
def _start_listening(process_id: int) -> None:
    threading.Thread(target=_listen, daemon=True).start()


def _listen() -> None:
    while True:
        with (
            suppress(psycopg.Error),
            psycopg.connect(**connection.get_connection_params(), autocommit=True) as listener,
        ):
            listener.execute(f"LISTEN {CHANNEL}")
            _wake(None)  # any job may have ended while nobody listened
            for notice in listener.notifies():
                _wake(int(notice.payload))
        time.sleep(1)


def _wake(job_id: int | None) -> None:
    for waits_for, woken in _waiters.copy():
        if job_id in (None, waits_for):
            woken.set()
