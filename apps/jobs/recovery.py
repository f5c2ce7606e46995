"""Brings back the parts that a dead worker or a restarted Redis lost."""

from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Count
from django.db.models.functions import Now

from apps.audit.actors import acting
from apps.audit.models import Via
from apps.jobs import broker, services
from apps.jobs.models import Part, Status

MAX_ATTEMPTS = 3


def recover() -> None:
    with acting(lambda: None, Via.WORKER):
        for job_id in set(_overdue(Status.RUNNING).values_list("job", flat=True)):
            _reclaim(job_id)
    _republish_lost()


def _overdue(status: Status) -> Any:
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
    for queue, waiting in (
        Part.objects.filter(status=Status.QUEUED).order_by().values_list("queue").annotate(Count("pk"))
    ):
        overdue = _overdue(Status.QUEUED).filter(queue=queue)
        if overdue.exists() and broker.waiting_messages(queue) < waiting:
            with transaction.atomic():
                _requeue(list(overdue.select_for_update(skip_locked=True)))


def _requeue(parts: list[Part]) -> None:
    Part.objects.filter(pk__in=[part.pk for part in parts]).update(status=Status.QUEUED, renewed=Now(), progress=0)
    broker.publish_on_commit(parts)
