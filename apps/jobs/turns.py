"""Which waiting part runs next. Projects take turns, and so do a project's jobs."""

from collections import Counter
from datetime import UTC, datetime

from django.db.models import Count, Max, Min, Q
from django.db.models.functions import Now

from apps.jobs.models import Part, Status, Turn

CLAIM = """
    UPDATE jobs_part SET status = 'running', attempt = attempt + 1, renewed = now()
    WHERE id = %s AND status = 'queued' RETURNING *
"""
NEVER = datetime.min.replace(tzinfo=UTC)


def claim(part_id: int) -> Part | None:
    """The part, now this worker's, unless another worker was quicker."""
    return next(iter(Part.objects.raw(CLAIM, [part_id])), None)


def claim_next(queue: str) -> Part | None:
    while chosen := _choose(queue):
        project_id, part_id = chosen
        if part := claim(part_id):
            turn = Turn(project_id=project_id, queue=queue, time=Now())
            Turn.objects.bulk_create(
                [turn], update_conflicts=True, unique_fields=["project", "queue"], update_fields=["time"]
            )
            return part
    return None


def _choose(queue: str) -> tuple[int, int] | None:
    """The project that holds the fewest workers and has waited longest, and the part of its longest-waiting job."""
    jobs = list(
        Part.objects.filter(queue=queue)
        .order_by()
        .values("job", "job__project")
        .annotate(
            next_part=Min("pk", filter=Q(status=Status.QUEUED)),
            running=Count("pk", filter=Q(status=Status.RUNNING)),
            last_active=Max("renewed"),
        )
    )
    workers_held: Counter[int] = Counter()
    for job in jobs:
        workers_held[job["job__project"]] += job["running"]
    last_turn = dict(Turn.objects.filter(queue=queue, project__in=workers_held).values_list("project", "time"))

    waiting = [job for job in jobs if job["next_part"]]
    if not waiting:
        return None
    project = min({job["job__project"] for job in waiting}, key=lambda pk: (workers_held[pk], last_turn.get(pk, NEVER)))
    own = [job for job in waiting if job["job__project"] == project]
    return project, min(own, key=lambda job: (job["running"], job["last_active"]))["next_part"]
