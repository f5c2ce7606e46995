"""A patient's withdrawal: their files and values are erased everywhere, and the results that used them are marked."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction

from apps.analyses.models import Snapshot
from apps.audit import services as trail
from apps.cohorts.models import Patient
from apps.core.encoding import encode
from apps.files import services as files
from apps.files.cache import sweep_caches
from apps.files.models import StoredFile
from apps.jobs import services as jobs
from apps.jobs.kinds import kind_of
from apps.jobs.models import Job, Status
from apps.projects.models import Action, User, require


@dataclass
class Withdrawal:
    patient: Patient
    sample_ids: set[int]
    files: set[int] = field(default_factory=set)
    marked: set[int] = field(default_factory=set)  # the jobs that had used them

    def discard(self, stored: Iterable[StoredFile]) -> None:
        """Have these deleted after the commit, if no row points to them then."""
        self.files |= {file.pk for file in stored}

    def erase_from_analyses(self, pattern: str) -> None:
        """Take each sample whose JSON matches out of its snapshot and that snapshot's job."""
        snapshots = Snapshot.objects.filter(project=self.patient.project_id, content__regex=pattern)
        for job_id in snapshots.order_by("job").values_list("job", flat=True):
            if running := jobs.lock(job_id):
                jobs.end(running, Status.FAILED)
            job = Job.objects.select_for_update(no_key=True).get(pk=job_id)
            snapshot = job.snapshot
            gone = [each for each in snapshot.content["samples"] if re.search(pattern, encode(each).decode())]
            gone_ids = {each["sample_id"] for each in gone}
            snapshot.content, snapshot.withdrawn = _without(snapshot.content, gone_ids), snapshot.withdrawn + len(gone)
            snapshot.save(update_fields=["content", "withdrawn"])
            job.result = _without(job.result, gone_ids)
            if job.status == Status.FAILED:  # its message may name the sample that it is about
                job.error = "A patient of this job has withdrawn. Start it anew."
            kind_of(job).forget(job, gone)
            job.save(update_fields=["params", "result", "error"])
            self.marked.add(job_id)


Eraser = Callable[[Withdrawal], None]
ERASERS: list[Eraser] = []


def on_withdrawal(eraser: Eraser) -> None:
    """Registers an app's share. It runs in the transaction, while the patient and their samples still exist."""
    ERASERS.insert(0, eraser)  # later apps first: their rows point to those of earlier ones


@transaction.atomic
def withdraw(*, user: User, patient: Patient) -> int:
    """Erase the patient. Gives the number of results that had used them."""
    require(user, Action.CURATE, patient.project_id)
    patient = Patient.objects.select_for_update().get(pk=patient.pk)
    withdrawal = Withdrawal(patient, set(patient.samples.values_list("pk", flat=True)))
    since = trail.latest_change(patient.project_id)

    # A snapshot also names the patient where a sample was given to another since.
    of_samples = rf'"sample_id":({"|".join(map(str, withdrawal.sample_ids))})[,}}]'
    withdrawal.erase_from_analyses(f'{of_samples}|"patient_id":{patient.pk},')
    results = Job.objects.filter(project=patient.project_id, result__regex=of_samples)  # such as of other results
    for job in results.select_for_update(no_key=True).iterator(1):
        job.result = _without(job.result, withdrawal.sample_ids)
        job.save(update_fields=["result"])
    for eraser in ERASERS:
        eraser(withdrawal)
    patient.samples.all().delete()
    patient.delete()
    files.release(withdrawal.files)
    trail.erase_values(patient.project_id, study_id=patient.study_id, code=patient.code, deleted_since=since)

    transaction.on_commit(sweep_caches)
    return len(withdrawal.marked)


def _without(document: Any, sample_ids: Collection[int]) -> Any:
    """The JSON without the entries of lists that carry one of these `sample_id`s."""
    if isinstance(document, dict):
        return {key: _without(value, sample_ids) for key, value in document.items()}
    if isinstance(document, list):
        return [_without(entry, sample_ids) for entry in document if _sample_id(entry) not in sample_ids]
    return document


def _sample_id(entry: Any) -> int | None:
    return entry["sample_id"] if isinstance(entry, dict) and isinstance(entry.get("sample_id"), int) else None
