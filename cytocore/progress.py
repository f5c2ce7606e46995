"""Reports of the share of a task that is done, from 0 to 1. A callback runs in the caller's thread, and may raise."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias, TypeVar

Item = TypeVar("Item")
Progress: TypeAlias = Callable[[float], None]


def unreported(done: float) -> None:
    pass


def portion(progress: Progress, start: float, stop: float) -> Progress:
    """The callback of a step that takes its task from `start` to `stop`."""
    return lambda done: progress(start + done * (stop - start))


def counted(items: Iterable[Item], total: int, progress: Progress) -> Iterator[Item]:
    for done, item in enumerate(items, start=1):
        progress(done / total)
        yield item
