"""What one project waits while another runs an endless job, imports a huge sheet and holds 200 long polls."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import requests

from benchmarks.harness.installation import Client, Installation, simulated_table, until
from benchmarks.harness.timing import Comparison, timed

ANNOTATIONS = 990
POLLS = 200
BUSY = "a site whose cores are only kept busy"


def run(quick: bool) -> Iterator[Comparison]:
    patients = 100 if quick else 1000
    with TemporaryDirectory() as folder, Installation(Path(folder)) as site:
        address = site.serve()
        ours, theirs = (Client(address, token) for token in site.tokens(2))
        other_project = theirs.api("POST", "projects/", json={"name": "other"})["id"]
        cohort = _import(ours, 1, "import_features", simulated_table(40, 6))
        their_cohort = _import(theirs, other_project, "import_features", simulated_table(patients, 6))
        model = ours.result(ours.queue("train", cohort, method="mean_lasso", repeats=0))["model"]
        waits = {
            "A prediction": lambda: ours.result(ours.queue("predict", cohort, model=model)),
            "A page": lambda: ours.api("GET", f"samples/?cohort={cohort}"),
        }

        burners = [site.start("-c", "while True: pass", program=[sys.executable]) for _ in range(os.cpu_count() or 1)]
        busy = {name: _median_seconds(work) for name, work in waits.items()}
        for burner in burners:
            burner.stop()

        endless = theirs.queue("cross_validate", their_cohort, methods=["auto"], permutations=9999)
        part_seconds = _seconds_of_a_part(site, endless)
        for _ in range(POLLS):
            threading.Thread(target=_poll, args=[Client(address, ""), theirs, endless], daemon=True).start()
        small = ours.ended(ours.queue("train", cohort, method="mean_lasso", repeats=0))
        importing = _start_import(theirs, other_project, "import_sheet", _wide_sheet(patients))
        until(lambda: theirs.api("GET", f"jobs/{importing}/")["started"])
        shared = {name: _median_seconds(work) for name, work in waits.items()}
        was_importing = not theirs.api("GET", f"jobs/{importing}/")["finished"]
        was_running = theirs.api("POST", f"jobs/{endless}/cancel/")["status"] == "cancelled"

    beside = f"beside an endless job, a {patients:,} × {ANNOTATIONS} import and {POLLS} long polls"
    for name in waits:
        agrees = was_running and (was_importing or quick)
        check = "the endless job and the import were still running afterwards"
        yield Comparison(f"{name}, {beside}", BUSY, shared[name], busy[name], 1 / 3, agrees, check)
    waited = datetime.fromisoformat(small["started"]) - datetime.fromisoformat(small["created"])
    yield Comparison(
        "A small training starts, beside another project's endless job",
        "one part of that job",
        waited.total_seconds(),
        part_seconds,
        1,
        small["status"] == "succeeded",
        "the training succeeded",
    )


def _median_seconds(work: Callable[[], object]) -> float:
    return median(timed(work)[0] for _ in range(7))


def _seconds_of_a_part(site: Installation, job: int) -> float:
    def count(status: str) -> int:
        return site.sql("SELECT count(*) FROM jobs_part WHERE job_id = %s AND status = %s", job, status)[0][0]

    first = until(lambda: count("succeeded"), 600)
    start = time.perf_counter()
    until(lambda: count("succeeded") >= first + 4, 600)
    return (time.perf_counter() - start) / 4 * until(lambda: count("running"))


def _poll(client: Client, user: Client, job: int) -> None:
    client.headers = user.headers
    with suppress(requests.RequestException):  # the site stops under them
        client.ended(job)


def _wide_sheet(patients: int) -> str:
    rows = [["patient", *(f"fact {number}" for number in range(ANNOTATIONS))]]
    rows += [[f"P{row}", *(str((row * 7 + number) % 97) for number in range(ANNOTATIONS))] for row in range(patients)]
    return "\n".join(map(",".join, rows))


def _start_import(user: Client, project: int, kind: str, text: str) -> int:
    draft = user.api("POST", "imports/", json={"project": project, "kind": kind, "cohort_name": "table"})["id"]
    user.api("POST", f"imports/{draft}/files/", files={"data": ("table.csv", text)})
    return user.api("POST", f"imports/{draft}/commit/")["job"]


def _import(user: Client, project: int, kind: str, text: str) -> int:
    return user.result(_start_import(user, project, kind, text))["cohort"]
