"""Who is acting. Each writing statement is signed with a comment that the database's triggers read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# The user is looked up late, because the API learns its user only inside the view.
_actor: ContextVar[tuple[Callable[[], int | None], str]] = ContextVar("actor", default=(lambda: None, "command"))


@contextmanager
def acting(user_id: Callable[[], int | None], via: str) -> Iterator[None]:
    previous = _actor.set((user_id, via))
    try:
        yield
    finally:
        _actor.reset(previous)


def current_via() -> str:
    return _actor.get()[1]


def signed(statement: str) -> str:
    """A comment needs no round trip and, unlike a session variable, survives a rollback and a connection pool."""
    user_id, via = _actor.get()
    return f"/*{via} {user_id() or ''}*/{statement}"


def sign_writes(execute: Callable[..., object], statement: object, *arguments: object) -> object:
    if isinstance(statement, str) and not statement.startswith("SELECT"):
        statement = signed(statement)
    return execute(statement, *arguments)
