"""A request that waits holds a thread, which is cheap, and no database connection, which is not."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from django.db import connection
from rest_framework.exceptions import Throttled

from apps.core import locks

MOST_WAITING = 400  # in one web process, whose other threads stay free for pages
HEAVY_AT_ONCE = 2

_places = threading.Semaphore(MOST_WAITING)
_heavy = threading.Semaphore(HEAVY_AT_ONCE)
_is_heavy = ContextVar("is heavy", default=False)  # or heavy work within heavy work would wait for itself


@contextmanager
def waiting() -> Iterator[None]:
    if not _places.acquire(blocking=False):
        raise Throttled(wait=5, detail="Too many requests are waiting.")
    try:
        yield
    finally:
        _places.release()


def release_connection() -> None:
    """Back to the web server's pool. The next query takes one again."""
    if getattr(connection, "pool", None) and not connection.in_atomic_block and not locks.is_holding():
        connection.close()


@contextmanager
def heavy_work() -> Iterator[None]:
    """Around what takes a web process much time or memory, such as a plot. Only a few run at once."""
    if _is_heavy.get():
        yield
        return
    if not _heavy.acquire(blocking=False):
        with waiting():
            release_connection()
            _heavy.acquire()
    outside = _is_heavy.set(True)
    try:
        yield
    finally:
        _is_heavy.reset(outside)
        _heavy.release()
