"""The job that works out what a case's report shows."""

from importlib import import_module
from typing import TYPE_CHECKING

import msgspec
from django.urls import reverse
from django.utils import timezone

from apps.cases.models import Case, CaseStatus
from apps.cases.services.progress import DESCRIBE, FILES_WITH_PROBLEMS, announce_step, case_id_of
from apps.jobs.kinds import JobKind, Stage, Work
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Button, Report
from apps.jobs.results import Result

if TYPE_CHECKING:
    from apps.cases.describing import Description


class DescribedCase(Result, kw_only=True):
    case: int


def _describe(work: Work) -> "Description":
    from apps.cases.describing import describe

    return describe(Case.objects.get(pk=case_id_of(work.job)))


def _put_on_worklist(job: Job, found: "Description") -> DescribedCase:
    case = Case.objects.select_for_update(no_key=True).get(pk=case_id_of(job))
    case.reasons = list(found.holds)
    if case.arrivals.filter(file__isnull=False).exclude(problem="").exists():
        case.reasons.append(FILES_WITH_PROBLEMS)
    case.status = CaseStatus.HELD if case.reasons else CaseStatus.TO_REVIEW
    case.scored, case.call, case.shifts = timezone.now(), found.call, found.shifts
    case.abnormal_percent, case.stored_findings = found.abnormal_percent, msgspec.to_builtins(found.findings)
    case.save()
    announce_step(case)
    return DescribedCase(headline=f"Case {case.pk} is on the worklist.", case=case.pk)


class DescribeCase(JobKind[DescribedCase]):
    name = DESCRIBE
    title = "Plots of a case"
    result_type = DescribedCase
    stages = (Stage("Comparing with normal marrow", _describe, commit=_put_on_worklist, queue="short"),)

    def present(self, job: Job) -> Report:
        url = reverse("admin:cases_case_change", args=[case_id_of(job)])
        return Report(job.headline, buttons=[Button("Open the case", url, primary=True)])

    def warm_up(self) -> None:
        for name in ("apps.cases.describing", "sklearn.cluster"):
            import_module(name)
        import_module("cytocore.gaussians").warm_up()
