"""Brings back the parts that a dead worker or a restarted Redis lost."""

import logging
import threading
import time

from django.conf import settings
from django.db import connection, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from apps.audit.actors import acting
from apps.audit.models import Via
from apps.jobs import broker, services
from apps.jobs.models import Part, Status

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 3


def keep_recovering() -> None:
    def watch() -> None:
        while True:
            time.sleep(settings.SWEEP_INTERVAL.total_seconds())
            try:
                recover()
            except Exception as error:  # the database or Redis may be restarting, and this thread must outlive that
                logger.warning("Could not recover parts (%s).", type(error).__name__)
                connection.close()

    threading.Thread(target=watch, daemon=True).start()


def recover() -> None:
    with acting(lambda: None, Via.WORKER):
        for job_id in set(_overdue(Status.RUNNING).values_list("job", flat=True)):
            _reclaim(job_id)
    _republish_lost()


def _overdue(status: Status) -> QuerySet[Part]:
    return Part.objects.filter(status=status, renewed__lt=Now() - settings.JOB_LEASE).defer("input", "output")


@transaction.atomic
def _reclaim(job_id: int) -> None:
    job = services.lock(job_id, skip_locked=True)  # a locked job is being committed, by a worker that lives
    if job is None:
        return
    parts = list(_overdue(Status.RUNNING).filter(job=job).select_for_update())
    if any(part.attempt >= MAX_ATTEMPTS for part in parts):
        cause = f"Workers died or fell silent {MAX_ATTEMPTS} times on this job. It may need more memory than they have."
        services.end(job, Status.FAILED, error=cause)
    else:
        _requeue(parts)


def _republish_lost() -> None:
    """A long wait in a busy queue is no fault. A queue that holds fewer messages than parts wait has lost some."""
    for queue in Part.objects.order_by().values_list("queue", flat=True).distinct():
        if _overdue(Status.QUEUED).filter(queue=queue).exists():
            waiting = list(Part.objects.filter(status=Status.QUEUED, queue=queue).only("queue"))
            broker.publish_on_commit(waiting[broker.waiting_messages(queue) :])


def _requeue(parts: list[Part]) -> None:
    Part.objects.filter(pk__in=[part.pk for part in parts]).update(status=Status.QUEUED, renewed=Now(), progress=0)
    broker.publish_on_commit(parts)
