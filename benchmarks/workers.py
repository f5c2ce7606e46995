"""One large job on two workers of one core each, beside one such worker."""

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.harness.installation import PROGRAM, Client, Installation, simulated_table
from benchmarks.harness.timing import Comparison, timed


def run(quick: bool) -> Iterator[Comparison]:
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        raise SystemExit("Two workers need two cores.")
    patients, features, repeats = (200, 40, 4) if quick else (1000, 100, 10)
    with (
        TemporaryDirectory() as folder,
        Installation(Path(folder), CYTOPLATFORM_EMBEDDED_WORKERS="false") as site,
    ):
        site.hold_servers()
        client = Client(site.serve("--processes=1"), *site.tokens())
        Path(folder, "table.csv").write_text(simulated_table(patients, features))

        def add_worker(core: int) -> None:
            program = ["taskset", "--cpu-list", str(core), *PROGRAM]
            host = {"CYTOPLATFORM_CACHE": f"cache-{core}", "CYTOPLATFORM_LOG_LEVEL": "info"}
            site.start("worker", "--processes=1", program=program, **host).says("worker ready")

        def cross_validate(**size: int) -> dict[str, Any]:
            job = client.queue("cross_validate", 1, label="label", methods=["mean_lasso"], **size)
            return client.result(job)["methods"]

        def measure() -> tuple[float, dict[str, Any]]:
            cross_validate(repeats=2, folds=2)  # so that neither side pays for a process's first job
            return timed(lambda: cross_validate(repeats=repeats), 1 if quick else 2)

        add_worker(cores[0])
        site.run("import_features", "table.csv", "--cohort=table")
        one, alone = measure()
        add_worker(cores[1])
        two, shared = measure()
    yield Comparison(
        f"Cross-validation of {patients:,} × {features}, {repeats} × 10 folds, on two single-core workers",
        "one such worker",
        two,
        one,
        1.8,
        agrees=shared == alone,
        check="every number of the two results is the same" if shared == alone else "the results differ",
    )
