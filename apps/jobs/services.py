"""A job's life. Every change of its state is made under its row lock."""

from collections.abc import Callable, Mapping

import msgspec
from django.conf import settings
from django.db import transaction
from django.utils import timezone
from rest_framework.exceptions import Throttled

from apps.core.encoding import encode
from apps.core.errors import Conflict
from apps.jobs.artifacts import delete_artifacts
from apps.jobs.broker import publish_on_commit
from apps.jobs.kinds import JobKind, kind_of
from apps.jobs.models import ACTIVE, Job, Part, Status
from apps.jobs.results import Result
from apps.jobs.waiting import announce_end
from apps.projects.models import Action, Project, User, require
from cytocore import __version__


@transaction.atomic
def enqueue(
    kind: JobKind,
    *,
    user: User,
    project: Project,
    subject: str,
    params: Mapping[str, object],
    attach: Callable[[Job], object] = lambda job: None,
    idempotency_key: str = "",
    request_digest: str = "",
) -> Job:
    """Queue a job. `attach` stores the rows that point to it, before its first stage is split."""
    require(user, max(Action.ANALYSE, kind.visible_to), project.pk)
    lock_user(user)
    if Job.objects.filter(user=user, status__in=ACTIVE).count() >= settings.JOBS_PER_USER:
        raise Throttled(
            detail=f"You have {settings.JOBS_PER_USER} jobs waiting or running. Let one end, or cancel one."
        )
    job = Job.objects.create(
        project=project,
        kind=kind.name,
        title=kind.title,
        params=dict(params),
        subject=subject[:200],
        user=user,
        visible_to=kind.visible_to,
        version=__version__,
        idempotency_key=idempotency_key,
        request_digest=request_digest,
    )
    attach(job)
    open_stage(job, 0)
    return job


def lock_user(user: User) -> None:
    """Make this user's other requests to queue a job wait until the transaction ends."""
    User.objects.select_for_update(no_key=True).get(pk=user.pk)


def lock(job_id: int, *, skip_locked: bool = False) -> Job | None:
    """The job, locked, if it has not ended."""
    jobs = Job.objects.select_for_update(no_key=True, skip_locked=skip_locked)
    return jobs.filter(pk=job_id, status__in=ACTIVE).first()


def open_stage(job: Job, position: int) -> None:
    """Queue the first stage from `position` on that has any work."""
    stages = kind_of(job).stages
    for place in range(position, len(stages)):
        stage = stages[place]
        job.stage = place
        if inputs := stage.split(job):
            break
    if position:
        job.stage_start += job.stage_share
    job.stage_share = (1 - job.stage_start) * stage.weight / sum(each.weight for each in stages[place:])
    job.stage_title = stage.title
    job.save(update_fields=["stage", "stage_title", "stage_start", "stage_share"])
    parts = [Part(job=job, stage=place, queue=stage.queue, input=msgspec.to_builtins(each)) for each in inputs]
    publish_on_commit(Part.objects.bulk_create(parts))


def end(job: Job, status: Status, *, result: object = None, error: str = "") -> None:
    if status != Status.SUCCEEDED:
        delete_artifacts(job.artifacts.all())
    job.status, job.error, job.finished = status, error, timezone.now()
    if status == Status.SUCCEEDED:
        kind = kind_of(job)
        opened = msgspec.json.decode(encode(result), type=kind.result_type)  # as a page will, so a misfit fails now
        set_result(job, kind.settle(job, opened))
    job.save(update_fields=["status", "result", "error", "finished", "headline"])
    job.parts.all().delete()
    announce_end(job)


def set_result(job: Job, result: Result) -> None:
    job.result, job.headline = msgspec.to_builtins(result), result.headline


@transaction.atomic
def cancel(*, user: User, job: Job) -> Job:
    """An operator may cancel any job, though they may not see it."""
    if not user.manages_installation:
        require(user, job.managing_action(user), job.project_id)
    active = lock(job.pk)
    if active is None:
        raise Conflict("This job has already ended.")
    end(active, Status.CANCELLED)
    return active


@transaction.atomic
def delete_job(*, user: User, job: Job) -> None:
    """With its result, its snapshot and its artifacts."""
    require(user, job.managing_action(user), job.project_id)
    if lock(job.pk):
        raise Conflict("This job has not ended. Cancel it first.")
    if dependants := kind_of(job).dependants(job):
        numbers = ", ".join(str(each.pk) for each in dependants)
        raise Conflict(f"Other jobs rest on this result. Delete them first: no. {numbers}.")
    delete_artifacts(job.artifacts.all())
    job.delete()


@transaction.atomic
def run_again(*, user: User, job: Job) -> Job:
    require(user, Action.ANALYSE, job.project_id)
    return kind_of(job).run_again(job, user)
