"""A worker's side of a part: claim it, keep its lease, and commit its output exactly once."""

import errno
import logging
import threading
import traceback

from django.conf import settings
from django.db import Error, InterfaceError, OperationalError, connection, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now
from psycopg.errors import DiskFull

from apps.audit.actors import acting
from apps.audit.models import Via
from apps.audit.services import latest_withdrawals
from apps.files import cache
from apps.jobs import services, turns
from apps.jobs.kinds import KINDS, Work, kind_of
from apps.jobs.models import Job, Part, Status
from apps.projects.models import lock_project
from cytocore.errors import InputError

logger = logging.getLogger(__name__)

REPORT_SECONDS = 0.5


class Superseded(BaseException):
    """The job was cancelled, or the part given to another worker. No handler of errors may swallow it."""


class Heartbeat(threading.Thread):
    """Renews a part's lease and stores its progress, beside a kernel that may not report for minutes."""

    def __init__(self, part: Part) -> None:
        super().__init__(daemon=True)
        self.part = part
        self.done = 0.0
        self.superseded = False
        self.stopped = threading.Event()

    def report(self, done: float) -> None:
        if self.superseded:
            raise Superseded
        self.done = float(done)

    def run(self) -> None:
        while not self.stopped.wait(min(REPORT_SECONDS, settings.JOB_LEASE.total_seconds() / 4)):
            try:
                self.superseded = not _attempt(self.part).update(renewed=Now(), progress=self.done)
            except Error:
                connection.close()
        connection.close()


def run_next(queue: str) -> None:
    if part := turns.claim_next(queue):
        run_part(part)


def run_part(part: Part) -> None:
    """Run a part that this worker has claimed."""
    heartbeat = Heartbeat(part)
    heartbeat.start()
    try:
        with acting(lambda: part.job.user_id, Via.WORKER):
            _run(part, heartbeat)
    except Superseded:
        withdrawn = latest_withdrawals().get(part.job.project_id)
        if withdrawn and withdrawn > part.job.created:  # the part may have cached the patient's values since
            cache.clear(part.job.project_id)
    except Job.DoesNotExist:  # cancelled and deleted since the claim
        pass
    except (OperationalError, InterfaceError) as error:
        logger.warning("Lost the database in %s (%s); its lease will lapse.", part, type(error).__name__)
        connection.close()
    finally:
        heartbeat.stopped.set()


def warm_up() -> None:
    for kind in KINDS.values():
        kind.warm_up()


def _run(part: Part, heartbeat: Heartbeat) -> None:
    job = part.job
    if job.status == Status.QUEUED:
        Job.objects.filter(pk=job.pk, status=Status.QUEUED).update(status=Status.RUNNING, started=Now())
    try:
        _complete(part, kind_of(job).stages[part.stage].run(Work(job, part.input, heartbeat.report)))
    except Exception as error:
        if isinstance(error, OperationalError | InterfaceError) and not isinstance(error.__cause__, DiskFull):
            raise
        with transaction.atomic():
            services.end(_lock(part), Status.FAILED, error=_explain(part, error))


@transaction.atomic
def _complete(part: Part, output: object) -> None:
    job = _lock(part)
    stages = kind_of(job).stages
    output = stages[part.stage].commit(job, output)
    if part.stage == len(stages) - 1:
        services.end(job, Status.SUCCEEDED, result=output)
        return
    _attempt(part).update(status=Status.SUCCEEDED, progress=1, output=output)
    if not job.parts.exclude(status=Status.SUCCEEDED).exists():
        services.open_stage(job, part.stage + 1)


def _lock(part: Part) -> Job:
    with connection.cursor() as cursor:  # a worker that freezes here must not hold the job for ever
        cursor.execute("SET LOCAL idle_in_transaction_session_timeout = '5min'")
    lock_project(part.job.project_id)
    job = services.lock(part.job_id)
    if job is None or not _attempt(part).exists():
        raise Superseded
    return job


def _attempt(part: Part) -> QuerySet[Part]:
    return Part.objects.filter(pk=part.pk, attempt=part.attempt, status=Status.RUNNING)


def _explain(part: Part, error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    # The exception's own text may quote a patient's values, so only its type and place are logged.
    logger.error("%s in %s\n%s", type(error).__name__, part, "".join(traceback.format_tb(error.__traceback__)))
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "The worker's disk is full. Ask an administrator to free space, then run the job again."
    if isinstance(error.__cause__, DiskFull):
        return "The database's disk is full. Ask an administrator to free space, then run the job again."
    if isinstance(error, MemoryError):
        return "The worker ran out of memory."
    return f"The job met an unexpected fault ({type(error).__name__}). The worker's log has the details."
