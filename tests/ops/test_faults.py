"""Real processes are killed, frozen and restarted under a job. It ends once, with an undisturbed run's numbers."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import psycopg
import pytest
import redis
from celery import Celery

from benchmarks.harness.installation import PROGRAM, Client, Installation, until

TRAINING = {"label": "label", "method": "mean_lasso", "folds": 3, "repeats": 2}
PROCESSES = 2


class Lab(Installation):
    def open(self, held_worker, table):
        self.held_worker, self.gate = held_worker, self.folder / "gate"
        (self.gate / "held").mkdir(parents=True)
        self.hold_servers()
        self.start("scheduler")
        self.worker = self.start_worker()
        self.client = Client(self.serve("--processes=1"), *self.tokens())
        self.run("import_features", table, "--cohort=table")
        self.valkey = redis.Redis(unix_socket_path=str(self.home.server_sockets / "valkey.sock"))
        self.undisturbed = self.numbers(self.train())

    def start_worker(self):
        return self.start("worker", f"--processes={PROCESSES}", program=self.held_worker, GATE=str(self.gate))

    def train(self):
        return self.client.queue("train", 1, **TRAINING)

    @contextmanager
    def holding(self, moment="before commit"):
        for mark in (self.gate / "held").iterdir():
            mark.unlink(missing_ok=True)
        (self.gate / moment).touch()
        try:
            yield
        finally:
            (self.gate / moment).unlink()

    def held(self):
        return {int(mark.name) for mark in (self.gate / "held").iterdir()}

    def wait_until_held(self, count=PROCESSES):
        return until(lambda: len(held := self.held()) >= count and held)

    def numbers(self, job):
        result = self.client.result(job)
        return {key: result[key] for key in ("coefficients", "path", "validation")}

    def count(self, table):
        return self.sql(f"SELECT count(*) FROM {table}")[0][0]

    def assert_ends_once_and_right(self, job):
        assert self.numbers(job) == self.undisturbed
        until(lambda: not self.sql("SELECT 1 FROM jobs_part WHERE job_id = %s", job))
        assert self.count("diagnosis_trainedmodel") == self.count(
            "jobs_job WHERE kind = 'train' AND result IS NOT NULL"
        )


@pytest.fixture(scope="module")
def lab(tmp_path_factory, held_worker, table):
    settings = {"CYTOPLATFORM_LEASE_SECONDS": "2", "CYTOPLATFORM_EMBEDDED_WORKERS": "false"}
    with Lab(tmp_path_factory.mktemp("faults"), **settings) as lab:
        lab.open(held_worker, table)
        yield lab


@pytest.mark.parametrize("moment", ["before commit", "in commit"])
def test_the_workers_child_is_killed(lab, moment):
    with lab.holding(moment):
        job = lab.train()
        os.kill(lab.wait_until_held(1).pop(), signal.SIGKILL)
    lab.assert_ends_once_and_right(job)


def test_a_frozen_worker_loses_its_lease_and_its_late_answer_is_dropped(lab):
    frozen = lab.worker
    with lab.holding():
        job = lab.train()
        lab.wait_until_held()
        frozen.signal_all(signal.SIGSTOP)
    lab.worker = lab.start_worker()
    with lab.holding("in commit"):
        until(lambda: lab.sql("SELECT 1 FROM jobs_part WHERE job_id = %s AND attempt = 2", job))
        lab.wait_until_held(1)
        frozen.signal_all(signal.SIGCONT)
    lab.assert_ends_once_and_right(job)
    frozen.terminate()  # it first finishes what it holds
    assert frozen.wait(60) == 0
    lab.assert_ends_once_and_right(job)


def test_the_whole_worker_is_killed(lab):
    with lab.holding():
        job = lab.train()
        lab.wait_until_held()
        lab.worker.stop()
    lab.worker = lab.start_worker()
    lab.assert_ends_once_and_right(job)


def test_by_default_a_killed_workers_part_is_published_again_within_half_a_minute(settings):
    assert (settings.JOB_LEASE + settings.CELERY_BEAT_SCHEDULE["recover"]["schedule"]).total_seconds() <= 30


def test_a_part_that_always_kills_its_worker_fails_its_job_visibly(lab):
    with lab.holding("before commit"):
        job, killed = lab.client.queue("train", 1, **TRAINING | {"repeats": 0}), set()
        while not lab.client.api("GET", f"jobs/{job}/?wait=0.2")["finished"]:
            for child in lab.held() - killed:
                os.kill(child, signal.SIGKILL)
                killed.add(child)
    assert "died or fell silent 3 times" in lab.client.ended(job)["error"]
    assert len(killed) == 3


@pytest.mark.parametrize("fault", ["flushed", "killed"])
def test_redis_loses_its_messages(lab, fault):
    with lab.holding():
        running = lab.train()
        lab.wait_until_held()
        waiting = lab.train()
        assert lab.valkey.llen("long") > 0
        if fault == "flushed":
            lab.valkey.flushall()
        else:
            os.kill(lab.valkey.info("server")["process_id"], signal.SIGKILL)
        meanwhile = lab.train()
    for job in running, waiting, meanwhile:
        lab.assert_ends_once_and_right(job)


@pytest.mark.parametrize("moment", ["before commit", "in commit"])
def test_postgresql_crashes_and_restarts(lab, moment):
    def started():
        with suppress(psycopg.OperationalError):
            return lab.sql("SELECT pg_postmaster_start_time()")

    first = started()
    with lab.holding(moment):
        job = lab.train()
        lab.wait_until_held(1)
        os.kill(int((lab.home.database / "postmaster.pid").read_text().split()[0]), signal.SIGQUIT)
        until(lambda: started() not in (None, first))
    lab.assert_ends_once_and_right(job)


def test_a_message_is_delivered_twice(lab):
    with lab.holding(), Celery(broker=lab.environment["REDIS_URL"], set_as_current=False) as app:
        running = lab.train()
        lab.wait_until_held()
        waiting = lab.train()
        for part, queue in lab.sql("SELECT id, queue FROM jobs_part"):
            app.send_task("jobs.run_part", [part], queue=queue)
    for job in running, waiting:
        lab.assert_ends_once_and_right(job)


def test_an_import_that_is_killed_as_it_commits_shows_nothing_and_then_arrives_whole(lab, table):
    before = lab.count("cohorts_patient")
    with lab.holding("in commit"):
        command = lab.start("import_features", table, "--cohort=second")
        os.kill(lab.wait_until_held(1).pop(), signal.SIGKILL)
        command.stop()
        assert lab.count("cohorts_patient") == before
    [(job,)] = lab.sql("SELECT max(id) FROM jobs_job")
    assert "40 patients" in lab.client.result(job)["headline"]
    assert lab.count("cohorts_patient") == before + 40


def on_a_small_disk(folder):
    """Runs a command for which the folder is a file system of 16 kB."""
    mount = 'mount -t tmpfs -o size=16k tmpfs "$0" && exec "$@"'
    prefix = ["unshare", "--map-root-user"] if os.geteuid() else ["unshare"]
    prefix += ["--mount", "sh", "-c", mount, str(folder)]
    folder.mkdir(exist_ok=True)
    if subprocess.run(["env", *prefix, "true"], capture_output=True).returncode:
        pytest.skip("this system lets no process mount a file system of its own")
    return prefix


def test_a_full_disk_stops_an_import_with_its_cause_and_nothing_is_left(lab, table):
    large = lab.folder / "large.csv"
    header, *rows = table.read_text().splitlines()
    large.write_text("\n".join([header, *(f"{copy}{row}" for copy in range(20) for row in rows)]))
    tables = ["cohorts_patient", "cohorts_storedfile", "cohorts_import"]
    before = list(map(lab.count, tables))

    # Servers that are named in full need no supervisor, so the command can be another user in its namespace.
    servers = {"CYTOPLATFORM_HOME": str(lab.folder / "small")}
    program = [*on_a_small_disk(lab.folder / "small"), *PROGRAM]
    failed = lab.attempt("import_features", large, "--cohort=large", program=program, **servers)

    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert "The disk is full" in failed.stderr
    assert list(map(lab.count, tables)) == before
