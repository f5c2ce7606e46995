import hashlib
import json
from collections.abc import Collection
from dataclasses import replace

from django.db import transaction
from rest_framework.exceptions import ValidationError

from apps.analyses.analysis import Analysis, analyses
from apps.analyses.content import SnapshotContent
from apps.analyses.models import Snapshot
from apps.analyses.params import AnalysisParams
from apps.analyses.snapshots import freeze, freeze_and_note
from apps.cohorts.models import Cohort
from apps.core.errors import Conflict
from apps.jobs.models import Job
from apps.jobs.params import Params
from apps.jobs.services import lock_user
from apps.projects.models import Action, Project, User, require
from cytocore.errors import InputError


@transaction.atomic
def queue_analysis(
    *,
    user: User,
    cohort: Cohort,
    kind: str,
    params: object,
    idempotency_key: str = "",
    sample_ids: Collection[int] | None = None,
) -> Job:
    """With `sample_ids`, only these samples of the cohort are frozen."""
    require(user, Action.ANALYSE, cohort.project_id)
    analysis = analyses().get(kind)
    if analysis is None:
        raise InputError(f'There is no job "{kind}". There are: {", ".join(analyses())}.', field="kind")
    request_digest = hashlib.sha256(json.dumps([kind, cohort.pk, params], sort_keys=True).encode()).hexdigest()
    if idempotency_key and (earlier := _queued_before(user, idempotency_key, request_digest)):
        return earlier

    checked = analysis.params.serializer(params, user=user, project=cohort.project)
    if not checked.is_valid():
        raise ValidationError({"params": checked.errors})
    frozen = freeze_and_note(cohort) if sample_ids is None else freeze(cohort, sample_ids)
    try:
        settled = analysis.check(frozen, _spelled_as_in(frozen, analysis, analysis.params.from_json(checked.data)))
    except InputError as error:
        raise InputError(str(error), field=f"params.{error.field}" if error.field else "cohort") from None

    snapshot = Snapshot(
        project=cohort.project,
        cohort=cohort,
        content=frozen.content,
        digest=frozen.digest,
        size=len(frozen.members),
        is_partial=sample_ids is not None,
    )
    return analysis.start(
        user=user, snapshot=snapshot, params=settled, idempotency_key=idempotency_key, request_digest=request_digest
    )


def run_anew(*, user: User, job: Job) -> Job:
    """The same settings, on the cohort as it is today."""
    snapshot = Snapshot.objects.filter(job=job).defer("content").first()
    if snapshot is None:
        raise InputError("This kind of job is started again from where it was first started.")
    sample_ids = snapshot.sample_ids if snapshot.is_partial else None
    params = analyses()[job.kind].repeated(job).to_json()
    return queue_analysis(user=user, cohort=snapshot.cohort, kind=job.kind, params=params, sample_ids=sample_ids)


def find_cohort(user: User, project: Project, name: str) -> Cohort:
    cohorts = Cohort.objects.restrict(user).filter(project=project)
    if cohort := cohorts.filter(name__iexact=name.strip()).first():
        return cohort
    known = ", ".join(cohorts.values_list("name", flat=True)[:30]) or "none"
    raise InputError(f'Project {project} has no cohort "{name}". Its cohorts: {known}.', field="cohort")


def _queued_before(user: User, idempotency_key: str, request_digest: str) -> Job | None:
    lock_user(user)
    earlier = Job.objects.filter(user=user, idempotency_key=idempotency_key).first()
    if earlier and earlier.request_digest != request_digest:
        raise Conflict("This Idempotency-Key was already used for a different request.")
    return earlier


def _spelled_as_in(frozen: SnapshotContent, analysis: Analysis, params: Params) -> Params:
    if analysis.reads and isinstance(params, AnalysisParams):
        params = replace(params, dataset=frozen.dataset(params.dataset, analysis.reads).name)
    spelled = {}
    for name in analysis.annotation_params():
        given = getattr(params, name)
        if isinstance(given, list):
            given = [frozen.annotation(each, field=name) for each in given]
        elif given:
            given = frozen.annotation(given, field=name)
        spelled[name] = given
    return replace(params, **spelled)
