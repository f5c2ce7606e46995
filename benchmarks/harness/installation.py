"""A scratch installation, driven from outside as its users and operators would: by commands and over loopback HTTP."""

import os
import random
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import psycopg
import requests

from cytoplatform.embedded.client import Services
from cytoplatform.embedded.home import Home, without_settings
from cytoplatform.embedded.service import stop_with_parent

Found = TypeVar("Found")
CHECKOUT = Path(__file__).parents[2]
PROGRAM = [sys.executable, "-m", "cytoplatform"]
MAKE_USERS = """
from apps.projects.models import Membership, Project, User
from apps.projects.services import ensure_default_owner, issue_token
ensure_default_owner()
for number in range({count}):
    user = User.objects.create(username=f"user{{number}}")
    Membership.objects.create(project=Project.objects.get(name="default"), user=user, role="manager")
    print(issue_token(user=user, name="scratch").secret)
"""


def simulated_table(patients: int, features: int) -> str:
    """A feature table, always the same, in which the first two markers tell the classes apart."""
    chance, shifts = random.Random(0), {0: 2, 1: 1}
    rows = [["patient", "label", *(f"CD{number + 1}" for number in range(features))]]
    for patient in range(patients):
        values = (chance.gauss(shifts.get(number, 0) * (patient % 2)) for number in range(features))
        rows.append([f"P{patient}", "AML" if patient % 2 else "normal", *(f"{value:.5f}" for value in values)])
    return "\n".join(map(",".join, rows))


def until(find: Callable[[], Found | None], seconds: float = 120) -> Found:
    deadline = time.monotonic() + seconds
    while not (found := find()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{find} gave nothing in {seconds} s")
        time.sleep(0.05)
    return found


class Process(subprocess.Popen[bytes]):
    """A program in a process group of its own, with its output in a file. It does not outlive its starter."""

    def __init__(self, command: Sequence[Any], log: Path, **options: Any) -> None:
        self.log = log
        with log.open("w") as output:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            tied = partial(stop_with_parent, signal.SIGKILL)
            super().__init__(list(map(str, command)), start_new_session=True, preexec_fn=tied, **streams, **options)

    def signal_all(self, number: int) -> None:
        os.killpg(self.pid, number)

    def says(self, pattern: str) -> str:
        """Wait for a match in its output, and give the match's last group."""

        def find() -> re.Match[str] | None:
            ended = self.poll() is not None
            match = re.search(pattern, self.log.read_text())
            if ended and not match:
                raise RuntimeError(f"{self.args!r} ended:\n{self.log.read_text()}")
            return match

        match = until(find, 600)
        return match[match.lastindex or 0]

    def stop(self) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                self.signal_all(signal.SIGKILL)
            self.wait()


class Installation:
    """Stops every process that it started when its `with` ends."""

    def __init__(self, folder: Path, **settings: str) -> None:
        self.folder = folder
        self.home = Home(folder.resolve() / "home")
        given = without_settings(os.environ) | {"PYTHONPATH": str(CHECKOUT), "TMPDIR": str(folder)} | settings
        self.environment = given | self.home.environment(given)
        self.started: list[Process] = []
        self.cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self.started):
            process.stop()
        self.cleanup.close()

    def hold_servers(self) -> None:
        """Keep PostgreSQL and Valkey running between commands."""
        self.cleanup.enter_context(Services(self.home, self.environment)).require()

    def attempt(self, *arguments: Any, program: Sequence[Any] = PROGRAM, **settings: str) -> Any:
        command = [*map(str, program), *map(str, arguments)]
        environment = self.environment | settings
        return subprocess.run(command, env=environment, cwd=self.folder, capture_output=True, text=True, timeout=600)

    def run(self, *arguments: Any, **options: Any) -> str:
        done = self.attempt(*arguments, **options)
        if done.returncode:
            raise RuntimeError(f"{arguments} failed:\n{done.stderr}")
        return done.stdout

    def start(self, *arguments: Any, program: Sequence[Any] = PROGRAM, **settings: str) -> Process:
        log = self.folder / f"process-{len(self.started)}.log"
        self.started.append(Process([*program, *arguments], log, env=self.environment | settings, cwd=self.folder))
        return self.started[-1]

    def serve(self, *arguments: str, **settings: str) -> str:
        return self.start("serve", "--port=0", *arguments, **settings).says(r"is at (http\S+)/")

    def tokens(self, count: int = 1) -> list[str]:
        """Each for a new manager of the default project."""
        script = MAKE_USERS.format(count=count)
        return self.run("shell", "--no-imports", "-c", script, CYTOPLATFORM_EMBEDDED_WORKERS="false").split()

    def sql(self, query: str, *values: Any) -> list[Any]:
        with psycopg.connect(self.environment["DATABASE_URL"], autocommit=True) as connection:
            return connection.execute(query, values).fetchall()


class Client(requests.Session):
    def __init__(self, site: str, token: str) -> None:
        super().__init__()
        self.site = site
        self.trust_env = False  # no proxy stands between us and loopback
        self.headers["Authorization"] = f"Token {token}"

    def api(self, method: str, path: str, **options: Any) -> Any:
        response = self.request(method, f"{self.site}/api/v1/{path}", timeout=120, **options)
        if not response.ok:
            raise requests.HTTPError(f"{response.status_code} for {path}: {response.text[:500]}", response=response)
        return response.json()

    def queue(self, kind: str, cohort: int, **params: Any) -> int:
        return self.api("POST", "jobs/", json={"kind": kind, "cohort": cohort, "params": params})["id"]

    def ended(self, job: int, minutes: int = 5) -> dict[str, Any]:
        for _ in range(minutes):
            if (found := self.api("GET", f"jobs/{job}/?wait=60"))["finished"]:
                return found
        raise TimeoutError(f"job {job} is still {found['status']}")

    def result(self, job: int) -> dict[str, Any]:
        found = self.ended(job)
        if found["status"] != "succeeded":
            raise RuntimeError(f"job {job} {found['status']}: {found['error']}")
        return found["result"]
