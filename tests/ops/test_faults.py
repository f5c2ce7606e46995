"""Real processes are killed, frozen and restarted under a job. It ends once, with an undisturbed run's numbers.

Workers have the default lease, so a busy machine does not make them lose it. To spare its 20 seconds, a test moves
back the clock of the parts that it struck, once they have fallen silent. Only the frozen worker's lease is waited out.
"""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import psycopg
import pytest
import redis
from celery import Celery

from benchmarks.harness.installation import PROGRAM, Client, Installation, simulated_table, until

TRAINING = {"label": "label", "method": "mean_lasso", "folds": 3, "repeats": 2}
PROCESSES = 2
AGE = """
    UPDATE jobs_part SET renewed = now() - interval '1 hour'
    WHERE renewed BETWEEN now() - interval '1 minute' AND now() - interval '0.6 seconds'
    AND (status = 'queued' OR ARRAY[id, attempt]::text = ANY(%s)) RETURNING id
"""


class Lab(Installation):
    def open(self, held_worker, table):
        self.held_worker, self.gate = held_worker, self.folder / "gate"
        (self.gate / "held").mkdir(parents=True)
        self.hold_servers()
        self.start("scheduler", CYTOPLATFORM_LEASE_SECONDS="1")  # of the lease it knows only how often to look
        self.worker = self.start_worker()
        self.client = Client(self.serve("--processes=1"), *self.tokens())
        self.run("import_features", table, "--cohort=table")
        self.valkey = redis.Redis(unix_socket_path=str(self.home.server_sockets / "valkey.sock"))
        self.undisturbed = self.numbers(self.train())

    def start_worker(self, **settings):
        processes = f"--processes={PROCESSES}"
        return self.start("worker", processes, program=self.held_worker, GATE=str(self.gate), **settings)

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

    def running(self):
        attempts = self.sql("SELECT ARRAY[id, attempt]::text FROM jobs_part WHERE status = 'running'")
        return [attempt for (attempt,) in attempts]

    def let_time_pass(self, struck, job):
        """Gives whether the job has ended."""
        self.sql(AGE, struck)
        return self.sql("SELECT 1 FROM jobs_job WHERE id = %s AND finished IS NOT NULL", job)

    def numbers(self, job):
        result = self.client.result(job)
        return {key: result[key] for key in ("coefficients", "path", "validation")}

    def count(self, table):
        return self.sql(f"SELECT count(*) FROM {table}")[0][0]

    def assert_ends_once_and_right(self, job, struck=()):
        until(lambda: self.let_time_pass(list(struck), job))
        assert self.numbers(job) == self.undisturbed
        assert self.count(f"jobs_part WHERE job_id = {job}") == 0
        assert self.count(f"diagnosis_trainedmodel WHERE job_id = {job}") == 1


@pytest.fixture(scope="module")
def lab(tmp_path_factory, held_worker, table):
    with Lab(tmp_path_factory.mktemp("faults"), CYTOPLATFORM_EMBEDDED_WORKERS="false") as lab:
        lab.open(held_worker, table)
        yield lab


@pytest.mark.parametrize("moment", ["before commit", "in commit"])
def test_the_workers_child_is_killed(lab, moment):
    with lab.holding(moment):
        job = lab.train()
        child, struck = lab.wait_until_held(1).pop(), lab.running()
        os.kill(child, signal.SIGKILL)
    lab.assert_ends_once_and_right(job, struck)


def test_a_frozen_worker_loses_its_lease_and_its_late_answer_is_dropped(lab):
    with lab.holding():
        job = lab.train()
        lab.wait_until_held()
        lab.worker.signal_all(signal.SIGSTOP)
    with lab.holding("in commit"):
        relief = lab.start_worker(CYTOPLATFORM_LEASE_SECONDS="3")
        lab.wait_until_held(1)  # it has done the frozen parts again, and the last part too
        assert lab.count("jobs_part WHERE status = 'succeeded' AND attempt > 1") == PROCESSES
        lab.worker.signal_all(signal.SIGCONT)
        until(lambda: lab.count("pg_stat_activity WHERE wait_event_type = 'Lock'") >= PROCESSES)  # the late answers
        relief.terminate()  # it first finishes what it holds
    assert relief.wait(120) == 0
    until(lambda: not lab.count("pg_stat_activity WHERE wait_event_type = 'Lock' OR state = 'idle in transaction'"))
    lab.assert_ends_once_and_right(job)


def test_the_whole_worker_is_killed(lab):
    with lab.holding():
        job = lab.train()
        lab.wait_until_held()
        struck = lab.running()
        lab.worker.stop()
    lab.worker = lab.start_worker()
    lab.assert_ends_once_and_right(job, struck)


def test_by_default_a_killed_workers_part_is_published_again_within_half_a_minute(settings):
    assert (settings.JOB_LEASE + settings.SWEEP_INTERVAL).total_seconds() <= 30


def test_a_part_that_always_kills_its_worker_fails_its_job_visibly(lab):
    killed, struck = set(), []

    def kill_whoever_has_it():
        for child in lab.held() - killed:
            struck.extend(lab.running())
            os.kill(child, signal.SIGKILL)
            killed.add(child)
        return lab.let_time_pass(struck, job)

    with lab.holding():
        job = lab.client.queue("train", 1, **TRAINING | {"repeats": 0})
        until(kill_whoever_has_it)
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
        lab.wait_until_held(PROCESSES if moment == "before commit" else 1)
        struck = lab.running()
        os.kill(int((lab.home.database / "postmaster.pid").read_text().split()[0]), signal.SIGQUIT)
        until(lambda: started() not in (None, first))
    lab.assert_ends_once_and_right(job, struck)


def test_a_message_is_delivered_twice(lab):
    with lab.holding(), Celery(broker=lab.environment["REDIS_URL"], set_as_current=False) as app:
        running = lab.train()
        lab.wait_until_held()
        waiting = lab.train()
        for (queue,) in lab.sql("SELECT queue FROM jobs_part"):
            app.send_task("jobs.run_next", [queue], queue=queue)
    for job in running, waiting:
        lab.assert_ends_once_and_right(job)


def test_an_import_that_is_killed_as_it_commits_shows_nothing_and_then_arrives_whole(lab, table):
    before = lab.count("cohorts_patient")
    with lab.holding("in commit"):
        command = lab.start("import_features", table, "--cohort=second")
        child, struck = lab.wait_until_held(1).pop(), lab.running()
        os.kill(child, signal.SIGKILL)
        command.stop()
        assert lab.count("cohorts_patient") == before
    [(job,)] = lab.sql("SELECT max(id) FROM jobs_job")
    until(lambda: lab.let_time_pass(struck, job))
    assert "40 patients" in lab.client.result(job)["headline"]
    assert lab.count("cohorts_patient") == before + 40


def ways_to_run_out_of_room():
    """Each runs a command whose home takes 16 kB, and says what the user must be told.

    Most containers may mount nothing. There, the kernel's limit on a file's size has to make the write fail alone.
    """
    yield pytest.param(["sh", "-c", 'ulimit -f 32 && exec "$@"', "sh"], "File too large", id="size limit")
    mount = 'mount -t tmpfs -o size=16k tmpfs "$CYTOPLATFORM_HOME" && exec "$@"'
    mounting = ["unshare", *["--map-root-user"] * bool(os.geteuid()), "--mount", "sh", "-c", mount, "sh"]
    if not subprocess.run(["env", "CYTOPLATFORM_HOME=/tmp", *mounting, "true"], capture_output=True).returncode:
        yield pytest.param(mounting, "The disk is full", id="small file system")


@pytest.mark.parametrize(("cramped", "cause"), list(ways_to_run_out_of_room()))
def test_a_full_disk_stops_an_import_with_its_cause_and_nothing_is_left(lab, tmp_path, cramped, cause):
    (large := lab.folder / "large.csv").write_text(simulated_table(800, 6))
    tables = ["cohorts_patient", "files_storedfile", "imports_import"]
    before = list(map(lab.count, tables))

    # In a home of its own the command needs no supervisor, so it can be another user in its namespace.
    settings = {"CYTOPLATFORM_HOME": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    failed = lab.attempt("import_features", large, "--cohort=large", program=[*cramped, *PROGRAM], **settings)

    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert cause in failed.stderr
    assert list(map(lab.count, tables)) == before
    assert not any(path.is_file() for path in tmp_path.rglob("*"))
