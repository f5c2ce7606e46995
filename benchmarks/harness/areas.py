"""Runs each area in a process of its own, so that none inherits caches, memory or settings."""

import pickle
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import peers
from benchmarks.harness.timing import Comparison


def run_area(name: str, quick: bool) -> tuple[list[Comparison], set[str], bool]:
    """The area's comparisons, the peers that it ran, and whether it finished. One that dies keeps its rows so far."""
    with TemporaryDirectory() as folder:
        rows = Path(folder, "rows")
        rows.write_bytes(pickle.dumps(([], set())))
        command = [sys.executable, "-m", __name__, name, "quick" if quick else "full", rows]
        status = subprocess.call(command, stdout=sys.stderr)  # standard output is for the table alone
        return *pickle.loads(rows.read_bytes()), status == 0


if __name__ == "__main__":
    name, size, rows = sys.argv[1:]
    comparisons = []
    for comparison in import_module(f"benchmarks.{name}").run(size == "quick"):
        print(f"{name}: {comparison.work}: {comparison.ratio:.3g}", flush=True)
        comparisons.append(comparison)
        Path(rows).write_bytes(pickle.dumps((comparisons, peers.used)))
