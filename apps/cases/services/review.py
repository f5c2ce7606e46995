"""Signing a case, amending its report, and handing reports out."""

import io
import zipfile
from datetime import date

from django.db import transaction
from django.utils import timezone
from django.utils.text import slugify

from apps.cases.models import Case, CaseStatus, Decision, SignedReport
from apps.core.errors import Conflict
from apps.files import services as files
from apps.files.storage import read_bytes
from apps.projects.models import Action, User, require
from cytocore.errors import InputError
from cytocore.names import fold


@transaction.atomic
def sign(
    *, user: User, case: Case, conclusion: str = "", comment: str = "", amends: int = 0, prediction: int | None = None
) -> SignedReport:
    """With no `conclusion`, agree with the call. `amends` and `prediction` say what the reviewer has seen."""
    from apps.cases.reports.pdf import case_pdf

    require(user, Action.ANALYSE, case.project_id)
    case = Case.objects.select_for_update(no_key=True).get(pk=case.pk)
    if not (case.scored and case.sample):
        raise Conflict("This case has not been scored, so there is nothing to sign.")
    if prediction not in (None, case.prediction_id):
        raise Conflict("This case was scored again after you opened it. Nothing was signed. Review it anew.")
    latest = case.reports.order_by("version").last()
    if amends != (latest.version if latest else 0):
        signed = f"Version {latest.version} is signed" if latest else "No version is signed"
        raise Conflict(f"{signed}. Nothing was changed. An amendment must name the latest version.")

    conclusion, comment = _conclusion(case, conclusion), comment.strip()
    decision = _decision(case, conclusion)
    if not comment and (need := _need_for_comment(case, decision)):
        raise InputError(f"Say in a comment {need}.", field="comment")
    report = SignedReport(
        project_id=case.project_id,
        case=case,
        sample=case.sample,
        version=amends + 1,
        decision=decision,
        conclusion=conclusion,
        comment=comment,
        signed_by=user,
        signed=timezone.now(),
    )
    report.file = files.store(case.project_id, case_pdf(case, report))
    report.save()
    case.status, case.conclusion = CaseStatus.SIGNED, conclusion
    case.save(update_fields=["status", "conclusion"])
    return report


def file_name(report: SignedReport) -> str:
    return f"{slugify(report.case.code, allow_unicode=True)[:60]}-case-{report.case_id}-v{report.version}.pdf"


def reports_of_a_day(user: User, day: date, project: int | None = None) -> bytes:
    """A zip of every version that was signed on that day, in the site's time zone."""
    reports = SignedReport.objects.restrict(user).filter(signed__date=day).order_by("pk")
    reports = reports.filter(project=project) if project else reports
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for report in reports.select_related("case", "file").defer(*(f"case__{name}" for name in Case.BULKY)):
            archive.writestr(file_name(report), read_bytes(report.file.key))
        if not archive.namelist():
            raise InputError(f"No report was signed on {day:%Y-%m-%d}.", field="day")
    return content.getvalue()


def _conclusion(case: Case, typed: str) -> str:
    if not typed and case.call:
        return case.call
    for known in case.conclusions:
        if fold(known) == fold(typed):
            return known
    raise InputError(f"Conclude one of: {', '.join(case.conclusions)}.", field="conclusion")


def _decision(case: Case, conclusion: str) -> Decision:
    if case.is_withheld:
        return Decision.CONCLUDE
    return Decision.AGREE if conclusion == case.call else Decision.OVERRULE


def _need_for_comment(case: Case, decision: Decision) -> str:
    if case.status == CaseStatus.SIGNED:
        return "why the report is amended"
    if decision == Decision.OVERRULE:
        return "why you overrule the call"
    if case.status == CaseStatus.HELD:
        return "how you judged what holds this case"
    return ""
