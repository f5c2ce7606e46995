"""PostgreSQL's advisory locks, for what no row stands for. A lock is a name and a number, such as a project's id."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from django.db import connection

_holds_a_lock = ContextVar("holds a lock", default=False)


def take(name: str, number: int = 0, *, shared: bool = False) -> None:
    """Wait for the lock, and hold it until the transaction ends."""
    _call("pg_advisory_xact_lock", name, number, shared)


def try_to_take(name: str, number: int = 0) -> bool:
    return _call("pg_try_advisory_xact_lock", name, number, shared=False)


@contextmanager
def held(name: str, number: int = 0, *, shared: bool = False) -> Iterator[None]:
    """Hold the lock across transactions."""
    _call("pg_advisory_lock", name, number, shared)
    before = _holds_a_lock.set(True)
    try:
        yield
    finally:
        _holds_a_lock.reset(before)
        _call("pg_advisory_unlock", name, number, shared)


def is_holding() -> bool:
    """Whether this is within `held`. Its lock belongs to the connection, which must then not go back to a pool."""
    return _holds_a_lock.get()


def _call(function: str, name: str, number: int, shared: bool) -> bool:
    variant = f"{function}_shared" if shared else function
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {variant}(hashtext(%s), %s::int)", [name, number])
        return bool(cursor.fetchone()[0])
