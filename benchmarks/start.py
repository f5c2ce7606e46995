"""What a user waits for before any work is done. Libraries and servers are already installed."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness.installation import Client, Installation, simulated_table
from benchmarks.harness.timing import Comparison, timed


def run(quick: bool) -> Iterator[Comparison]:
    with TemporaryDirectory() as folder, Installation(Path(folder)) as site:
        yield _help(site)
        # With no compiled kernel on the disk, as after installing.
        cold = {} if quick else {"NUMBA_CACHE_DIR": str(Path(folder, "kernels"))}
        first, address = timed(lambda: site.serve(**cold))
        compiled = _kernels(site)
        yield _first_job(site, Client(address, *site.tokens()))
        _stop(site)
        later, address = timed(lambda: site.serve(**cold))
        ready = Client(address, "").get(f"{address}/readyz").ok
        _stop(site)
        yield Comparison(
            "Starting the site with its servers and warm workers",
            "its first start, which makes the database" + ("" if quick else " and compiles the kernels"),
            later,
            first,
            None,
            agrees=ready,
            check="/readyz answers 200" if ready else "/readyz fails",
        )
        if not quick:
            yield _demo(site, cold, compiled)


def _help(site: Installation) -> Comparison:
    ours, shown = timed(lambda: site.run("--help"), 3)
    stack = "import matplotlib.figure, numba, pandas, sklearn.base"
    theirs, _ = timed(lambda: site.run("-c", stack, program=[sys.executable]), 3)
    return Comparison(
        "`--help`", "importing the numerical stack", ours, theirs, 1, "demo" in shown, "lists the commands"
    )


def _first_job(site: Installation, client: Client) -> Comparison:
    def cross_validate() -> object:
        return client.result(client.queue("cross_validate", 1, label="label", methods=["mean_lasso"]))["methods"]

    (site.folder / "table.csv").write_text(simulated_table(359, 49))
    site.run("import_features", "table.csv", "--cohort=table")
    first, first_result = timed(cross_validate)
    later, later_result = timed(cross_validate, 2)
    same = first_result == later_result
    check = "the same numbers" if same else "the numbers differ"
    return Comparison("The first cross-validation of a new site", "a later one", first, later, 1 / 1.5, same, check)


def _demo(site: Installation, settings: dict[str, str], compiled: set[Path]) -> Comparison:
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        site.start("demo", "--port=0", **settings).says("Password")
        seconds.append(time.perf_counter() - start)
        [(failed,)] = site.sql("SELECT count(*) FROM jobs_job WHERE status <> 'succeeded'")
        _stop(site)
    late = _kernels(site) - compiled
    return Comparison(
        "The demo, started again",
        "its first run, which simulates and analyses",
        seconds[1],
        seconds[0],
        None,
        agrees=not failed and not late,
        check=f"{failed} jobs failed; {len(late)} kernels were compiled after the site had started",
    )


def _kernels(site: Installation) -> set[Path]:
    return set(site.folder.glob("kernels/*/*.nbc"))


def _stop(site: Installation) -> None:
    site.started[-1].terminate()
    site.started[-1].wait()
