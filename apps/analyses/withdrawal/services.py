"""A patient's withdrawal: their files and values are erased everywhere, and the results that used them are marked."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from django.db import transaction
from django.db.models import Model, Q, QuerySet

from apps.analyses.datasets import Member
from apps.analyses.models import Snapshot
from apps.audit import services as trail
from apps.cohorts.deletion import deleted_with
from apps.cohorts.models import Patient
from apps.files import services as files
from apps.files.cache import clear_after_withdrawals
from apps.files.models import StoredFile
from apps.imports.withdrawn import mark_withdrawn
from apps.jobs import services as jobs
from apps.jobs.artifacts import delete_artifacts
from apps.jobs.kinds import kind_of, result_of
from apps.jobs.models import Artifact, Job, Status
from apps.projects.models import Action, User, lock_project, require

STOPPED = "A patient of this job has withdrawn. Start it anew."


@dataclass
class Withdrawal:
    patient: Patient
    sample_ids: set[int]  # also those that were deleted earlier
    copies: bool  # whether their files go too where they lie under other people's ids
    files: set[int] = field(default_factory=set)
    marked: set[int] = field(default_factory=set)  # the jobs that had used them

    def discard(self, stored: Iterable[StoredFile]) -> None:
        """Have these deleted after the commit, if no row points to them then."""
        self.files |= {file.pk for file in stored}

    def erase_from_analyses(self, snapshots: QuerySet[Snapshot], is_theirs: Callable[[Member], bool]) -> None:
        """Take the members that are theirs out of these snapshots, and out of the snapshots' jobs."""
        for job_id in snapshots.order_by("job").values_list("job", flat=True):
            snapshot = Snapshot.objects.get(job=job_id)
            gone = {member.sample_id for member in snapshot.frozen.members if is_theirs(member)}
            gone |= self.sample_ids.intersection(snapshot.sample_ids)
            if gone:
                _erase_from_job(snapshot, gone)
                self.marked.add(job_id)


Eraser = Callable[[Withdrawal], None]
ERASERS: list[Eraser] = []


def on_withdrawal(eraser: Eraser) -> None:
    """Registers an app's share. It runs in the transaction, while the patient and their samples still exist.

    Rows that cascade from a patient or a sample need none: they go by themselves, with their stored files.
    """
    ERASERS.insert(0, eraser)  # later apps first: their rows point to those of earlier ones


def withdraw(*, user: User, patient: Patient, copies: bool = False) -> int:
    """Erase the patient. Gives the number of results that had used them."""
    require(user, Action.CURATE, patient.project_id)
    with transaction.atomic():
        lock_project(patient.project_id, alone=True)
        return _erase(user, Patient.objects.get(pk=patient.pk), copies)


def identities_of(patient: Patient) -> trail.Identities:
    living = trail.Identities({patient.pk: patient.code}, dict(patient.samples.values_list("pk", "code")))
    return trail.with_deleted_rows(patient.project_id, patient.study_id, living)


def rows_of(patient: Patient) -> list[Model]:
    """The patient, their samples, and all that cascades from these."""
    return deleted_with([patient]) + deleted_with(list(patient.samples.all()))


def snapshots_naming(project_id: int, person: trail.Identities) -> QuerySet[Snapshot]:
    """By the patient too, since a sample may have been given to another since it was frozen."""
    named = Q(sample_ids__overlap=list(person.samples)) | Q(patient_ids__overlap=list(person.patients))
    return Snapshot.objects.filter(named, project=project_id)


def _erase(user: User, patient: Patient, copies: bool) -> int:
    project_id, person = patient.project_id, identities_of(patient)
    since = trail.latest_change(project_id)
    trail.record_withdrawal(user=user, project_id=project_id, patient_id=patient.pk)
    own_files = files.files_of(rows_of(patient))
    withdrawal = Withdrawal(patient, set(person.samples), copies, files=set(own_files))

    withdrawal.erase_from_analyses(
        snapshots_naming(project_id, person), lambda each: each.patient_id in person.patients
    )
    for eraser in ERASERS:
        eraser(withdrawal)
    patient.samples.all().delete()
    patient.delete()
    files.release(withdrawal.files)

    gone_files = StoredFile.objects.filter(pk__in=own_files).exclude(
        pk__in=files.wanted_files().filter(pk__in=own_files)
    )
    mark_withdrawn(
        patient.study,
        patients=person.patients.values(),
        samples=person.samples.values(),
        sha256s=gone_files.values_list("sha256", flat=True),
    )
    trail.erase_values(project_id, person, file_ids=withdrawal.files, deleted_since=since)
    transaction.on_commit(clear_after_withdrawals, robust=True)
    return len(withdrawal.marked)


def _erase_from_job(snapshot: Snapshot, gone: Collection[int]) -> None:
    if running := jobs.lock(snapshot.job_id):
        jobs.end(running, Status.FAILED)
    job = Job.objects.select_for_update(no_key=True).get(pk=snapshot.job_id)
    if result := result_of(job):  # while the snapshot is whole, since upgrading an old result may read it
        jobs.set_result(job, result.without(gone))
    if job.status == Status.FAILED:  # its message may name the sample that it is about
        job.error = STOPPED
    entries = snapshot.frozen.content["samples"]
    kind_of(job).forget(job, [entry for entry in entries if entry["sample_id"] in gone])
    job.idempotency_key = job.request_digest = ""  # a script may have made them of the patient's id
    job.save(update_fields=["params", "result", "headline", "error", "idempotency_key", "request_digest"])
    delete_artifacts(Artifact.objects.filter(job=job, sample_ids__overlap=list(gone)))

    kept = [entry for entry in entries if entry["sample_id"] not in gone]
    snapshot.frozen.content["samples"] = kept
    snapshot.withdrawn += len(entries) - len(kept)
    snapshot.sample_ids = [sample for sample in snapshot.sample_ids if sample not in gone]
    snapshot.patient_ids = sorted({entry["patient_id"] for entry in kept})
    snapshot.save(update_fields=[*Snapshot.BULKY, "withdrawn"])
