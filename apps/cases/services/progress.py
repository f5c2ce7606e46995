"""Moves a case from its files to the worklist: import, predict, describe.

The case's row says how far it has come, and each step is taken under its lock. So any process may call `advance` at
any time, and a crash only leaves the step to the next caller.
"""

import csv
import io
import logging
import traceback
from collections.abc import Sequence

import msgspec
from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone
from rest_framework.exceptions import Throttled

from apps.analyses.services import queue_analysis
from apps.audit.actors import acting
from apps.audit.models import Via
from apps.cases.models import Arrival, Case, CaseStatus, Outcome
from apps.cases.training import expected_tubes
from apps.cohorts.models import Cohort
from apps.core.errors import Conflict, refusal_of
from apps.diagnosis.models import ModelStatus, TrainedModel
from apps.files import storage
from apps.flow.models import Tube
from apps.imports import services as imports
from apps.imports.models import Import
from apps.imports.staging import Incoming
from apps.jobs import services as jobs
from apps.jobs.kinds import KINDS
from apps.jobs.models import ACTIVE, Job, Status
from apps.jobs.waiting import announce, wait_while
from apps.projects.models import Action, User, lock_project, require
from cytocore.errors import InputError

logger = logging.getLogger(__name__)

IMPORT, PREDICT, DESCRIBE = "import_flow", "predict", "describe_case"
CASES_AT_ONCE = 8  # of a cohort; a backlog must not use up all the jobs that its user may queue
FILES_WITH_PROBLEMS = "One of its files has a problem. See the list of files."
_ID_ROLES = {"(file)": "file", "(sample)": "sample", "(patient)": "patient", "(tube)": "tube"}


def require_approved(model: TrainedModel) -> None:
    if model.status != ModelStatus.APPROVED:
        raise InputError(
            f"Cases are scored only by approved models, and model {model.pk} is {model.status}. A manager approves a "
            "model on its page.",
            field="model",
        )
    if not model.definition:
        raise InputError(f"Model {model.pk} reads a table, and cases need one that reads files.", field="model")


def case_id_of(describing: Job) -> int:
    return msgspec.convert(describing.params["case"], int)


def advance_due(cohort: Cohort | None = None) -> None:
    due = Case.objects.filter(next_step__lte=timezone.now()).order_by("pk")
    cohort_ids = {cohort.pk} if cohort else set(due.values_list("cohort", flat=True))
    for cohort_id in cohort_ids:
        busy = Case.objects.filter(cohort=cohort_id, job__status__in=ACTIVE, next_step__isnull=False)
        for case_id in due.filter(cohort=cohort_id).exclude(job__status__in=ACTIVE).values_list("pk", flat=True):
            if busy.count() >= min(CASES_AT_ONCE, settings.JOBS_PER_USER):
                break
            advance(case_id)


def advance_after_job(instance: Job, **_: object) -> None:
    """Spares a case the wait for the scheduler's next round."""
    if instance.kind in (IMPORT, PREDICT, DESCRIBE) and instance.status == Status.SUCCEEDED:
        for cohort in Cohort.objects.filter(cases__job=instance, cases__next_step__isnull=False):
            transaction.on_commit(lambda cohort=cohort: advance_due(cohort), robust=True)  # type: ignore[misc]


@transaction.atomic
def advance(case_id: int) -> None:
    for project_id in Case.objects.filter(pk=case_id).values_list("project", flat=True):
        lock_project(project_id)
    cases = Case.objects.select_for_update(skip_locked=True, no_key=True).defer(*Case.BULKY)
    case = cases.filter(pk=case_id, next_step__isnull=False).first()
    if case is None or (case.job and case.job.is_active):
        return
    with acting(lambda: case.user_id, Via.WORKER):
        try:
            with transaction.atomic():
                _step(case)
        except Throttled:
            return
        except (OperationalError, InterfaceError):
            raise
        except Exception as error:  # one case must not hold up those behind it
            case.refresh_from_db()
            reason = str(error) if isinstance(error, PermissionDenied) else refusal_of(error)
            _stop(case, reason or _logged(error, case))
        case.save()
    announce_step(case)


def announce_step(case: Case) -> None:
    announce(f"case {case.pk}")


def wait_until_scored(case: Case, seconds: float) -> None:
    """Or until it is held, or lacks tubes."""
    is_due = Q(status=CaseStatus.INCOMPLETE, next_step__lte=Now())
    under_way = Case.objects.filter(Q(status=CaseStatus.SCORING) | is_due, pk=case.pk)
    wait_while(under_way, f"case {case.pk}", seconds)


def hold_for_files(case: Case) -> None:
    """A case that is still being scored is held when that ends."""
    if case.status in (CaseStatus.TO_REVIEW, CaseStatus.HELD) and FILES_WITH_PROBLEMS not in case.reasons:
        case.status, case.reasons = CaseStatus.HELD, [*case.reasons, FILES_WITH_PROBLEMS]
        case.save(update_fields=["status", "reasons"])


@transaction.atomic
def start_over(*, user: User, case: Case, model: TrainedModel | None = None) -> Case:
    """Score an unsigned case anew, once what held it is mended."""
    require(user, Action.CURATE, case.project_id)
    case = Case.objects.select_for_update(no_key=True).get(pk=case.pk)
    if case.status == CaseStatus.SIGNED:
        raise Conflict("This case is signed. Add the new files under a sample id of their own.")
    if case.job and case.job.is_active:
        raise Conflict("This case is being worked on. Try again in a moment.")
    if model:
        if model.project_id != case.project_id:
            raise InputError("This model is in another project.", field="model")
        require_approved(model)
    case.arrivals.filter(outcome=Outcome.FAILED).update(outcome=Outcome.WAITING, problem="")
    case.user, case.model = user, model or case.model
    case.status, case.reasons, case.call, case.shifts = CaseStatus.INCOMPLETE, [], "", {}
    case.scoring = case.prediction = case.scored = case.abnormal_percent = case.stored_findings = None
    if case.job and (case.job.kind != IMPORT or case.job.status != Status.SUCCEEDED):
        case.job = None
    case.waits_until = case.next_step = timezone.now()
    case.save()
    transaction.on_commit(lambda: advance(case.pk), robust=True)
    return case


def _step(case: Case) -> None:
    if case.job and not _take_result(case, case.job):
        return
    case.job, case.next_step = None, timezone.now()
    waiting = list(case.arrivals.filter(outcome=Outcome.WAITING).select_related("file"))
    if case.status == CaseStatus.SCORING and case.prediction_id:
        case.job = jobs.enqueue(
            KINDS[DESCRIBE], user=case.user, project=case.project, subject=f"Case {case.pk}", params={"case": case.pk}
        )
    elif waiting:
        _import_when_ready(case, waiting)
    elif case.status in (CaseStatus.INCOMPLETE, CaseStatus.SCORING) and case.sample:
        _score_when_complete(case)
    else:
        case.next_step = None


def _take_result(case: Case, job: Job) -> bool:
    """Whether the case can go on."""
    if job.kind == IMPORT:
        return _take_import(case, job)
    if job.status != Status.SUCCEEDED:
        _stop(case, f"It could not be scored. {job.error or 'Its job was cancelled.'}")
        return False
    if job.kind == PREDICT:
        case.scoring, case.prediction = job, job.predictions.get(sample=case.sample_id)
    return True


def _take_import(case: Case, job: Job) -> bool:
    draft = Import.objects.filter(pk=msgspec.convert(job.params["import"], int)).first()
    sent = case.arrivals.filter(pk__in=msgspec.convert(job.params["arrivals"], list[int]), outcome=Outcome.WAITING)
    if job.status != Status.SUCCEEDED:
        if draft is None:  # another patient's withdrawal discards the imports that are under way
            return True
        imports.discard(draft)
        sent.update(outcome=Outcome.FAILED, problem="It could not be imported. Its case's page says why.")
        _stop(case, "Some of its files could not be imported.")
        return False
    tubes = Tube.objects.filter(sample__cohorts=case.cohort_id, file__in=sent.values("file"))
    samples = dict(tubes.values_list("file", "sample"))
    case.sample_id = case.sample_id or next(iter(samples.values()), None)
    taken = [file for file, sample in samples.items() if sample == case.sample_id]
    sent.filter(file__in=taken).update(outcome=Outcome.IMPORTED)
    if sent.update(outcome=Outcome.FAILED, problem="The import left it out, or has it under another sample."):
        case.reasons = ["Some of its files could not be imported."]
        if case.sample_id is None:
            case.status = CaseStatus.HELD
    return True


def _logged(error: Exception, case: Case) -> str:
    """The exception's own text may quote a patient's values, so only its type and place are logged."""
    kind = type(error).__name__
    logger.error("%s in case %s\n%s", kind, case.pk, "".join(traceback.format_tb(error.__traceback__)))
    return f"It met an unexpected fault ({kind}). The log has the details."


def _stop(case: Case, reason: str) -> None:
    case.next_step = None
    if case.status != CaseStatus.SIGNED:
        case.status, case.reasons = CaseStatus.HELD, [*(case.reasons if case.scored else []), reason]


def _import_when_ready(case: Case, waiting: Sequence[Arrival]) -> None:
    arrived = case.arrivals.filter(outcome__in=[Outcome.WAITING, Outcome.IMPORTED]).count()
    expected = expected_tubes(case.model)
    if case.status == CaseStatus.INCOMPLETE and arrived < expected and timezone.now() < case.waits_until:
        case.reasons, case.next_step = [f"{arrived} of {expected} tubes have arrived."], case.waits_until
        return
    rows = [{"(file)": each.name, **each.row, "(sample)": case.code} for each in waiting]
    columns = {name: _ID_ROLES.get(name, "annotation") for row in rows for name in row}
    sheet = io.StringIO()
    writer = csv.DictWriter(sheet, list(columns))
    writer.writeheader()
    writer.writerows(rows)
    content = sheet.getvalue().encode()
    incoming = [
        Incoming(each.name, each.file.size, storage.opener(storage.local_path(each.file.key)))
        for each in waiting
        if each.file
    ]
    draft = imports.create_import(
        user=case.user,
        project=case.project,
        kind=IMPORT,
        cohort_name=case.cohort.name,
        options={"columns": columns, "conflicts": "keep"},
    )
    incoming.append(Incoming("case.csv", len(content), storage.opener(content), is_sheet=True))
    imports.add_files(user=case.user, draft=draft, files=incoming)
    case.job = imports.start_import(user=case.user, draft=draft, commit=True)
    case.job.params["arrivals"] = [each.pk for each in waiting]
    case.job.save(update_fields=["params"])
    if case.status == CaseStatus.INCOMPLETE:
        case.status, case.reasons = CaseStatus.SCORING, []


def _score_when_complete(case: Case) -> None:
    require_approved(case.model)
    tubes = Tube.objects.filter(sample=case.sample_id or 0, exclusion="", panel_tube__set_aside=False)
    present, expected = tubes.values("panel_tube").distinct().count(), expected_tubes(case.model)
    if present < expected and timezone.now() < case.waits_until:
        case.status = CaseStatus.INCOMPLETE
        case.reasons, case.next_step = [f"{present} of {expected} tubes have arrived."], case.waits_until
        return
    params, only = {"model": case.model_id}, [case.sample_id or 0]
    try:
        case.job = queue_analysis(user=case.user, cohort=case.cohort, kind=PREDICT, params=params, sample_ids=only)
    except InputError as error:  # it lacks something that the model reads
        case.status, case.reasons, case.next_step = CaseStatus.INCOMPLETE, [str(error)], None
    else:
        case.status, case.reasons = CaseStatus.SCORING, []
