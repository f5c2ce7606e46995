from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` over the cores that this process may use. It pays when `work` releases the GIL."""
    with ThreadPoolExecutor(cpu_count()) as pool:
        yield from pool.map(work, items)


def one_blas_thread() -> AbstractContextManager[object]:
    """For work that `thread_map` spreads over the cores already."""
    return _libraries().limit(limits=1)


@cache
def _libraries() -> ThreadpoolController:
    """Finding them takes longer than fitting a small model."""
    return ThreadpoolController()
