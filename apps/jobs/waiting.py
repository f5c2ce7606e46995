"""Waiting for work to end. One connection in each process listens, and wakes the threads that wait."""

import os
import threading
import time
from contextlib import suppress
from functools import cache

import psycopg
from django.db import connection
from django.db.models import QuerySet

from apps.core.waiting import release_connection, waiting
from apps.jobs.models import ACTIVE, Job, with_progress

CHANNEL = "job_ended"

_waiters: set[tuple[str, threading.Event]] = set()


def announce_end(job: Job) -> None:
    announce(f"job {job.pk}")


def wait(job: Job, seconds: float) -> Job:
    """The job as it is when it ends, or after `seconds`."""
    wait_while(Job.objects.filter(pk=job.pk, status__in=ACTIVE), f"job {job.pk}", seconds)
    return with_progress(Job.objects.filter(pk=job.pk)).defer("result").get()


def announce(topic: str) -> None:
    """It is heard when the transaction commits."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_notify(%s, %s)", [CHANNEL, topic])


def wait_while(rows: QuerySet, topic: str, seconds: float) -> None:
    """Until there are no such rows, or `seconds` have passed. It looks again whenever the topic is announced."""
    deadline, woken = time.monotonic() + seconds, threading.Event()
    _start_listening(os.getpid())
    _waiters.add((topic, woken))
    try:
        with waiting():
            while rows.exists():
                release_connection()
                if not woken.wait(deadline - time.monotonic()):
                    break
                woken.clear()
    finally:
        _waiters.remove((topic, woken))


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
            _wake(None)  # anything may have been announced while nobody listened
            for notice in listener.notifies():
                _wake(notice.payload)
        time.sleep(1)


def _wake(topic: str | None) -> None:
    for waits_for, woken in _waiters.copy():
        if topic in (None, waits_for):
            woken.set()
