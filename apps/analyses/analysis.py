"""Jobs that run on a snapshot of a cohort."""

from collections.abc import Sequence
from typing import Generic, TypeVar
from urllib.parse import urlencode

from django.urls import reverse

from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import DataKind
from apps.analyses.models import Snapshot
from apps.analyses.params import AnnotationField
from apps.analyses.snapshots import changed_snapshots, cohort_changed
from apps.cohorts.models import Sample
from apps.core.wording import plural
from apps.jobs import services as jobs
from apps.jobs.forms import Choices
from apps.jobs.kinds import KINDS, JobKind, ResultType
from apps.jobs.models import Job
from apps.jobs.params import Params
from apps.jobs.reports.blocks import Button, Link
from apps.jobs.results import sample_rows
from apps.projects.models import User
from cytocore.errors import InputError

ParamsType = TypeVar("ParamsType", bound=Params)


class Analysis(JobKind[ResultType], Generic[ParamsType, ResultType]):
    """Stages read `job.snapshot.frozen` and `params_of(job, …)`, never the living cohort."""

    params: type[ParamsType]
    reads: tuple[DataKind, ...] = ("events", "features")
    place = 1  # on the cohort's page, lower ones come first

    def check(self, frozen: SnapshotContent, params: ParamsType) -> ParamsType:
        """Refuse what cannot work, before it is queued, and settle what was left open. Loads no measurements."""
        return params

    def attach(self, job: Job) -> None:
        """Store rows that tie the new job to others, such as a foreign key that protects the model it uses."""

    def choices(self, frozen: SnapshotContent) -> dict[str, Choices]:
        """What the form offers for each parameter."""
        datasets = [(each.name, each.name) for each in frozen.datasets if each.kind in self.reads]
        annotations = [(name, name) for name in frozen.categorical]
        return {"dataset": datasets, **dict.fromkeys(self.annotation_params(), annotations)}

    def initial(self, frozen: SnapshotContent) -> dict[str, object]:
        """What the form proposes, where the parameters' own defaults do not suit this cohort."""
        return {}

    def annotation_params(self) -> list[str]:
        fields = self.params.fields().items()
        return [name for name, field in fields if isinstance(getattr(field, "child", field), AnnotationField)]

    def repeated(self, job: Job) -> ParamsType:
        """The parameters with which to run a job again."""
        return params_of(job, self.params)

    def start(
        self,
        *,
        user: User,
        snapshot: Snapshot,
        params: ParamsType,
        idempotency_key: str = "",
        request_digest: str = "",
    ) -> Job:
        def attach(job: Job) -> None:
            snapshot.job = job
            snapshot.sample_ids = [member.sample_id for member in snapshot.frozen.members]
            snapshot.patient_ids = sorted({member.patient_id for member in snapshot.frozen.members})
            snapshot.save()
            self.attach(job)

        project, subject = snapshot.cohort.project, snapshot.cohort.name
        return jobs.enqueue(
            self,
            user=user,
            project=project,
            subject=subject,
            params=params.to_json(),
            attach=attach,
            idempotency_key=idempotency_key,
            request_digest=request_digest,
        )

    def run_again(self, job: Job, user: User) -> Job:
        """On the same snapshot, to the same numbers."""
        copy = Snapshot.objects.get(job=job)
        if copy.withdrawn:
            raise InputError("A patient of this snapshot has withdrawn. Start a new job from the cohort.")
        copy.pk, copy._state.adding = None, True
        return self.start(user=user, snapshot=copy, params=self.check(copy.frozen, self.repeated(job)))

    def settle(self, job: Job, result: ResultType) -> ResultType:
        """A result may name samples beyond its snapshot, such as another result's. Withdrawal must find those too."""
        own = Snapshot.objects.values_list("sample_ids", flat=True).get(job=job)
        beyond = {row.sample_id for row in sample_rows(result)} - set(own)
        if not beyond:
            return result
        living = set(Sample.objects.filter(pk__in=beyond).values_list("pk", flat=True))
        Snapshot.objects.filter(job=job).update(sample_ids=[*own, *living])
        gone = beyond - living
        return result.without(gone) if gone else result

    def provenance(self, job: Job) -> dict[str, str]:
        snapshot = summary_of(job)
        return {
            "Cohort": Link(snapshot.cohort, snapshot.cohort.get_absolute_url()),
            "Snapshot": f"{snapshot.digest[:12]}, of {plural(snapshot.size, 'sample')}",
            **super().provenance(job),
        }

    def outdated(self, jobs: Sequence[Job]) -> set[int]:
        snapshots = Snapshot.objects.filter(job__in=jobs).defer(*Snapshot.BULKY).select_related("cohort")
        return {snapshot.job_id for snapshot in changed_snapshots(snapshots)}

    def buttons(self, job: Job) -> list[Button]:
        if not self.outdated([job]):
            return []
        return [Button("Run on today's cohort", reverse("admin:jobs_job_anew", args=[job.pk]), post=True)]

    def cautions(self, job: Job) -> list[str]:
        snapshot = summary_of(job)
        if snapshot.withdrawn:
            return [f"Since this job ran, {snapshot.withdrawn} of its samples were withdrawn. Start a new one."]
        if not job.is_active and cohort_changed(snapshot):
            return ["The cohort has changed since this job ran. The result describes it as it was."]
        return []


def analyses() -> dict[str, Analysis]:
    return {name: kind for name, kind in KINDS.items() if isinstance(kind, Analysis)}


def analysis_url(cohort_id: int, kind: str, **params: object) -> str:
    """The form of a job, filled in with those parameters that are set."""
    query = urlencode({name: value for name, value in params.items() if value}, doseq=True)
    url = reverse("admin:cohorts_cohort_analyse", args=[cohort_id, kind])
    return f"{url}?{query}" if query else url


def params_of(job: Job, expected: type[ParamsType]) -> ParamsType:
    """A job's settled parameters. `expected` is their class, or a base that several kinds share."""
    params = analyses()[job.kind].params.from_json(job.params)
    assert isinstance(params, expected)
    return params


def summary_of(job: Job) -> Snapshot:
    """The job's snapshot without its content, which is as large as the cohort."""
    return Snapshot.objects.defer(*Snapshot.BULKY).select_related("cohort").get(job=job)
