"""A patient's withdrawal: their files and values are erased everywhere, and the results that used them are marked."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from django.core.files.storage import default_storage
from django.db import transaction

from apps.audit import services as trail
from apps.cohorts.models import Patient, Snapshot, StoredFile
from apps.cohorts.withdrawal.caches import sweep_caches
from apps.jobs import services as jobs
from apps.jobs.models import Job, Status
from apps.projects.models import Action, User, require


@dataclass
class Withdrawal:
    patient: Patient
    sample_ids: set[int]
    files: dict[int, StoredFile] = field(default_factory=dict)

    def erased(self, document: Any) -> Any:
        """The JSON without the entries of lists that carry one of the patient's `sample_id`s."""
        if isinstance(document, dict):
            return {key: self.erased(value) for key, value in document.items()}
        if isinstance(document, list):
            return [self.erased(entry) for entry in document if not self._is_theirs(entry)]
        return document

    def erase_in(self, rows: Any, column: str) -> dict[int, Any]:
        """Apply `erased` to a document column of the project's rows. Gives what changed, by id."""
        pattern = rf'"sample_id":({"|".join(map(str, self.sample_ids))})[,}}]'
        found = rows.filter(project=self.patient.project_id).filter(**{f"{column}__regex": pattern})
        changed = {}
        for pk in found.values_list("pk", flat=True):
            row = rows.filter(pk=pk)
            changed[pk] = self.erased(row.select_for_update(no_key=True).values_list(column, flat=True).get())
            row.update(**{column: changed[pk]})
        return changed

    def discard(self, files: Iterable[StoredFile]) -> None:
        """Have these deleted at the end, when nothing may point to them any more."""
        self.files |= {file.pk: file for file in files}

    def _is_theirs(self, entry: Any) -> bool:
        return (
            isinstance(entry, dict)
            and isinstance(entry.get("sample_id"), int)
            and entry["sample_id"] in self.sample_ids
        )


Eraser = Callable[[Withdrawal], None]
ERASERS: list[Eraser] = []


def on_withdrawal(eraser: Eraser) -> Eraser:
    """Registers an app's share. It runs in the transaction, while the patient and their samples still exist."""
    ERASERS.insert(0, eraser)  # later apps first: their rows point to those of earlier ones
    return eraser


@transaction.atomic
def withdraw(*, user: User, patient: Patient) -> int:
    """Erase the patient. Gives the number of results that had used them."""
    require(user, Action.CURATE, patient.project_id)
    patient = Patient.objects.select_for_update().get(pk=patient.pk)
    withdrawal = Withdrawal(patient, set(patient.samples.values_list("pk", flat=True)))
    patient_id, since = patient.pk, trail.latest_change(patient.project_id)

    marked = _mark_snapshots(withdrawal)
    withdrawal.erase_in(Job.objects.all(), "result")
    for eraser in ERASERS:
        eraser(withdrawal)
    patient.samples.all().delete()
    patient.delete()
    StoredFile.objects.filter(pk__in=withdrawal.files).delete()
    trail.erase_values(patient.project_id, patient_id, withdrawal.sample_ids, deleted_since=since)

    # Before the commit, so that a fault leaves a patient who can be withdrawn again, and never a file without one.
    for file in withdrawal.files.values():
        default_storage.delete(file.key)
    transaction.on_commit(sweep_caches)
    return marked


def _mark_snapshots(withdrawal: Withdrawal) -> int:
    changed = withdrawal.erase_in(Snapshot.objects.all(), "content")
    for snapshot in Snapshot.objects.filter(pk__in=changed).defer("content"):
        snapshot.withdrawn = snapshot.size - len(changed[snapshot.pk]["samples"])
        snapshot.save(update_fields=["withdrawn"])
        if running := jobs.lock(snapshot.job_id):
            jobs.end(running, Status.FAILED)
        # A message may name the sample that it is about.
        Job.objects.filter(pk=snapshot.job_id, status=Status.FAILED).update(
            error="A patient of this job has withdrawn. Start it anew."
        )
    return len(changed)
