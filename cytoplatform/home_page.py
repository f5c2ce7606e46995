from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.utils import timezone

from apps.cohorts.models import Cohort
from apps.jobs.models import ACTIVE, Job, Status, with_progress
from apps.jobs.reports.blocks import Link
from apps.projects.models import Action, Project, User

ROWS = 8
RECENT = timedelta(days=7)


def context(request: Any, page: dict[str, Any]) -> dict[str, Any]:
    user = request.user
    jobs = Job.objects.restrict(user).defer("result")
    return page | {
        "projects": [(project, user.roles[project.pk]) for project in Project.objects.restrict(user)],
        "cohorts": Cohort.objects.restrict(user).select_related("project").order_by("-pk")[:ROWS],
        "running": with_progress(jobs.filter(status__in=ACTIVE))[:ROWS],
        "results": jobs.filter(status=Status.SUCCEEDED, snapshot__isnull=False)[:ROWS],
        "attention": list(_needs_attention(user)),
        "may_curate": bool(user.project_ids(Action.CURATE)),
    }


def _needs_attention(user: User) -> Iterator[tuple[Link, str]]:
    failed = Job.objects.restrict(user).filter(user=user, status=Status.FAILED, finished__gt=timezone.now() - RECENT)
    for job in failed.defer("result")[:3]:
        yield Link(f"{job} failed", job.get_absolute_url()), job.error
