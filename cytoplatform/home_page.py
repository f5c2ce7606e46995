from collections.abc import Iterator
from datetime import timedelta

from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone

from apps.cases.models import Case, CaseStatus
from apps.cohorts.models import Cohort
from apps.diagnosis.models import ModelStatus, TrainedModel
from apps.flow.models import Tube
from apps.imports.models import Import
from apps.jobs.kinds import mark_outdated
from apps.jobs.models import ACTIVE, Job, Status, with_progress
from apps.jobs.reports.blocks import Link
from apps.jobs.routine import analyses_among
from apps.projects.models import Action, Project, User
from apps.projects.requests import UserRequest

ROWS = 8
MANY = 100
RECENT = timedelta(days=7)


def context(request: UserRequest, page: dict[str, object]) -> dict[str, object]:
    user = request.user
    jobs = Job.objects.restrict(user).defer("result")
    results = list(analyses_among(jobs).filter(status=Status.SUCCEEDED)[:ROWS])
    mark_outdated(results)
    return page | {
        "projects": [(project, user.roles[project.pk]) for project in Project.objects.restrict(user)],
        "cohorts": Cohort.objects.restrict(user).select_related("project").order_by("-pk")[:ROWS],
        "running": with_progress(jobs.filter(status__in=ACTIVE))[:ROWS],
        "results": results,
        "attention": list(_needs_attention(user)),
        "may_curate": bool(user.project_ids(Action.CURATE)),
    }


def _needs_attention(user: User) -> Iterator[tuple[Link, str]]:
    cases = Case.objects.restrict(user, Action.ANALYSE)
    for status, thing, advice in [
        (CaseStatus.HELD, "held case", "Each one's page says why it is held."),
        (CaseStatus.TO_REVIEW, "unsigned case", "Look at the cells, then agree or overrule, and sign."),
    ]:
        if count := cases.filter(status=status)[: MANY + 1].count():
            address = reverse("admin:cases_case_changelist", query={"status__exact": status})
            yield Link(_count(count, thing), address), advice

    failed = Job.objects.restrict(user).filter(user=user, status=Status.FAILED, finished__gt=timezone.now() - RECENT)
    for job in failed.defer("result")[:3]:
        yield Link(f"{job} failed", job.get_absolute_url()), job.error

    curated = user.project_ids(Action.CURATE)
    for draft in Import.objects.filter(project__in=curated, committed=None, job__status=Status.SUCCEEDED)[:3]:
        yield Link(str(draft), draft.get_absolute_url()), "Previewed, and not imported yet."
    if flagged := Tube.objects.filter(project__in=curated, flagged=True, exclusion="")[: MANY + 1].count():
        address = reverse("admin:flow_tube_changelist", query={"state": "flagged"})
        yield Link(f"{_count(flagged, 'flagged tube')} in use", address), "Look at each, and exclude what is unsound."
    if drafts := TrainedModel.objects.filter(project__in=curated, status=ModelStatus.DRAFT)[: MANY + 1].count():
        address = reverse("admin:diagnosis_trainedmodel_changelist", query={"status__exact": ModelStatus.DRAFT})
        yield Link(_count(drafts, "draft model"), address), "Read each card, then approve or retire the model."


def _count(number: int, thing: str) -> str:
    return f"Over {MANY} {thing}s" if number > MANY else f"{number} {thing}{pluralize(number)}"
