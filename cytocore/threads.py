from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` over the cores that this process may use. It pays when `work` releases the GIL."""
    with ThreadPoolExecutor(cpu_count()) as pool:
        yield from pool.map(work, items)
