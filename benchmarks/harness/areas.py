import sys
import traceback
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context

from benchmarks.harness.timing import Comparison


def run_areas(names: Iterable[str], quick: bool) -> tuple[list[Comparison], list[str]]:
    """The comparisons, and the areas that failed. Each has a process, so none inherits caches, memory or settings."""
    comparisons, failed = [], []
    for name in names:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            try:
                comparisons += process.submit(_run_area, name, quick).result()
            except Exception:
                traceback.print_exc()
                failed.append(name)
    return comparisons, failed


def _run_area(name: str, quick: bool) -> list[Comparison]:
    comparisons = []
    for comparison in import_module(f"benchmarks.{name}").run(quick):
        print(f"{name}: {comparison.work}: {comparison.ratio:.3g}", file=sys.stderr)
        comparisons.append(comparison)
    return comparisons
