"""Which jobs people look for. The several jobs that each case runs would bury a lab's analyses within a day."""

from django.db.models import Exists, QuerySet

from apps.jobs.models import Job

_ROUTINE: list[Exists] = []


def add_routine(jobs: Exists) -> None:
    """Keep the jobs that meet this condition off the lists of analyses."""
    _ROUTINE.append(jobs)


def analyses_among(jobs: QuerySet[Job]) -> QuerySet[Job]:
    return jobs.filter(*(~routine for routine in _ROUTINE), snapshot__isnull=False)
