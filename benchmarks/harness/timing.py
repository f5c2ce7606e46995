import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from threadpoolctl import threadpool_limits

Result = TypeVar("Result")


@dataclass(frozen=True)
class Comparison:
    """One row of the table. Less is better on both sides, and the ratio is theirs over ours."""

    work: str
    peer: str
    ours: float
    theirs: float
    target: float | None  # the least ratio that we aim for: 2 is twice as fast, 1 / 1.2 at most 1.2 times as slow
    agrees: bool
    check: str  # what was compared, with the figures
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours if self.ours else float("inf")


def timed(work: Callable[[], Result], repeats: int = 1) -> tuple[float, Result]:
    """The least wall-clock seconds of `repeats` calls, and the last call's result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


@contextmanager
def one_core() -> Iterator[None]:
    """Hold this thread, and the threads and peers that it starts, to one core. Only Linux can."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        with threadpool_limits(1):
            yield
    finally:
        os.sched_setaffinity(0, cores)
