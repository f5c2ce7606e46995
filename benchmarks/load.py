"""Fifty users browse, upload and queue jobs on loopback while workers are killed at random."""

import os
import random
import re
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import requests

from benchmarks.harness.installation import Client, Installation, Process, simulated_table
from benchmarks.harness.timing import Comparison, timed

JOBS_EACH = 10  # an import, then trainings: each stores a model, so a job that ran twice would show
SECONDS_BETWEEN_KILLS = 3
PAGES = [
    "admin/", "admin/jobs/job/", "admin/cohorts/cohort/", "admin/cohorts/cohort/{cohort}/change/",
    "admin/jobs/job/{job}/change/", "api/v1/jobs/", "api/v1/samples/?cohort={cohort}", "api/v1/models/",
]  # fmt: skip
LOG_IN = """
from django.test import Client
from apps.projects.models import User
for user in User.objects.filter(username__startswith="user").order_by("pk"):
    (client := Client()).force_login(user)
    print(client.cookies["sessionid"].value)
"""


class User:
    def __init__(self, site: str, token: str, session: str) -> None:
        self.client = Client(site, token)
        self.client.cookies["sessionid"] = session
        self.client.hooks["response"].append(lambda response, **_: self.statuses.append(response.status_code))
        self.statuses: list[int] = []
        self.pages: list[str] = []
        self.page_seconds: list[float] = []

    def work(self, name: str, jobs: int) -> list[dict[str, Any]]:
        """Gives the trainings as they ended."""
        draft = self.client.api("POST", "imports/", json={"project": 1, "kind": "import_features", "cohort_name": name})
        place = f"imports/{draft['id']}/"
        self.client.api("POST", f"{place}files/", files={"data": ("table.csv", simulated_table(40, 6))})
        self.client.result(self.client.api("POST", f"{place}commit/")["job"])
        cohort, queued = self.client.api("GET", place)["cohort"], []
        for turn in range(jobs - 1):
            queued.append(self.client.queue("train", cohort, label="label", method="mean_lasso", repeats=0))
            self.pages.append(PAGES[turn % len(PAGES)].format(cohort=cohort, job=queued[-1]))
            self.page_seconds.append(self.visit(self.pages[-1]).elapsed.total_seconds())
        return [self.client.ended(job) for job in queued]

    def visit(self, page: str) -> requests.Response:
        return self.client.get(f"{self.client.site}/{page.lstrip('/')}", allow_redirects=False, timeout=120)

    def browse_again(self) -> list[float]:
        return [self.visit(page).elapsed.total_seconds() for page in self.pages]

    def view_result(self, job: int) -> list[bytes]:
        """The page with its figures, which it gives."""
        page = self.visit(f"admin/jobs/job/{job}/change/").text
        return [self.visit(figure).content for figure in re.findall(r'<img [^>]*src="(/admin/[^"]+)"', page)]


def run(quick: bool) -> Iterator[Comparison]:
    count = 5 if quick else 50
    settings = {"CYTOPLATFORM_EMBEDDED_WORKERS": "false", "CYTOPLATFORM_LEASE_SECONDS": "5"}
    with TemporaryDirectory() as folder, Installation(Path(folder), **settings) as site:
        site.hold_servers()
        site.start("scheduler")
        workers = [site.start("worker", "--processes=2") for _ in range(2)]
        address, tokens = site.serve(), site.tokens(count + 1)
        sessions = site.run("shell", "--no-imports", "-c", LOG_IN).split()
        alone, *users = [User(address, *keys) for keys in zip(tokens, sessions, strict=True)]
        alone.work("warming", 2)
        start = time.perf_counter()
        expected = alone.work("alone", JOBS_EACH)[0]["result"]["coefficients"]
        seconds_alone = time.perf_counter() - start
        validations = [alone.client.queue("cross_validate", 1, methods=["mean_lasso"], seed=seed) for seed in (0, 1)]
        for job in validations:
            alone.client.result(job)
        alone.view_result(validations[0])  # loads the drawing code
        first_view, figures = timed(lambda: alone.view_result(validations[1]))
        later_view, figures_again = timed(lambda: alone.view_result(validations[1]))

        before = _counts(site)
        start = time.perf_counter()
        with ThreadPoolExecutor(count) as pool:
            days = [pool.submit(user.work, f"cohort {number}", JOBS_EACH) for number, user in enumerate(users)]
            kills = _kill_at_random(site, workers, days)
        seconds = time.perf_counter() - start
        made = _counts(site) - before
        with ThreadPoolExecutor(count) as pool:
            without_jobs = [seconds for own in pool.map(User.browse_again, users) for seconds in own]

    right = sum(
        job["status"] == "succeeded" and job["result"]["coefficients"] == expected
        for day in days
        for job in day.result()
    )
    statuses = [status for user in users for status in user.statuses]
    errors = sum(status >= 300 for status in statuses)
    trainings = count * (JOBS_EACH - 1)
    yield Comparison(
        f"{count} users browse, upload and queue {count * JOBS_EACH} jobs while workers are killed",
        f"one undisturbed user's work, times {count}",
        seconds,
        seconds_alone * count,
        None,
        agrees=not errors
        and right == trainings
        and made == Counter(jobs=count * JOBS_EACH, models=trainings, patients=40 * count),
        check=(
            f"{errors} errors in {len(statuses):,} requests; {kills['children']} children and {kills['workers']} whole "
            f"workers killed; {made['jobs']} jobs succeeded; {right} of {trainings} trainings gave the undisturbed "
            f"numbers and left {made['models']} models"
        ),
    )
    yield Comparison(
        f"The median page meanwhile, with {count} users who never pause",
        "the same users and pages with no job running",
        median(each for user in users for each in user.page_seconds),
        median(without_jobs),
        1 / 2,
        agrees=not errors,
        check="every page answers",
    )
    yield Comparison(
        "A cross-validation's page with its figures, seen again",
        "its first view",
        later_view,
        first_view,
        5,
        agrees=bool(figures) and figures == figures_again,
        check=f"the same {len(figures)} figures",
    )


def _kill_at_random(site: Installation, workers: list[Process], days: list[Future[Any]]) -> Counter[str]:
    chance, kills = random.Random(0), Counter[str]()
    while wait(days, SECONDS_BETWEEN_KILLS).not_done:
        pools = {worker: _children(worker) for worker in workers}
        if not (ready := [worker for worker in workers if pools[worker]]):
            continue
        worker = chance.choice(ready)
        if len(ready) > 1 and chance.random() < 0.25:
            worker.stop()
            workers[workers.index(worker)] = site.start("worker", "--processes=2")
            kills["workers"] += 1
        else:
            with suppress(ProcessLookupError):
                os.kill(chance.choice(pools[worker]), signal.SIGKILL)
                kills["children"] += 1
    return kills


def _children(process: Process) -> list[int]:
    return list(map(int, subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True).stdout.split()))


def _counts(site: Installation) -> Counter[str]:
    tables = {
        "jobs": "jobs_job WHERE status = 'succeeded'",
        "models": "diagnosis_trainedmodel",
        "patients": "cohorts_patient",
    }
    return Counter({name: site.sql(f"SELECT count(*) FROM {table}")[0][0] for name, table in tables.items()})
