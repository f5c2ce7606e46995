from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def with_bar(items: Iterable[Item], title: str, total: int) -> Iterable[Item]:
    """The items, while their progress is drawn on standard error."""
    from rich.console import Console
    from rich.progress import track

    return track(items, title, total, console=Console(stderr=True), disable=not total)
