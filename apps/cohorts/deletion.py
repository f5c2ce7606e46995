"""Undoing a wrong import. Nothing that a result depends on can be deleted; only a withdrawal reaches that."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from django.contrib.admin.utils import NestedObjects
from django.db import transaction

from apps.cohorts import storage
from apps.cohorts.models import FeatureSet, Patient, Sample, Snapshot, StoredFile
from apps.jobs.models import Job
from apps.projects.errors import Conflict
from apps.projects.models import Action, User, require


def jobs_using_samples(samples: Sequence[Sample]) -> list[Job]:
    ids = {sample.pk for sample in samples}
    return _jobs_using(samples, lambda content: any(each["sample_id"] in ids for each in content["samples"]))


def jobs_using_tables(tables: Sequence[FeatureSet]) -> list[Job]:
    ids = {table.pk for table in tables}
    return _jobs_using(tables, lambda content: any(each["id"] in ids for each in content["parts"].get("features", [])))


@transaction.atomic
def delete_samples(*, user: User, samples: Sequence[Sample]) -> None:
    """The samples go with their measurements and files, and so do patients who are left with none."""
    _check(user, samples, jobs_using_samples(samples))
    doomed = NestedObjects(using="default")
    doomed.collect(list(samples))
    files = {
        getattr(row, field.attname)
        for rows in doomed.data.values()
        for row in rows
        for field in row._meta.concrete_fields
        if field.related_model is StoredFile
    }
    Sample.objects.filter(pk__in=[sample.pk for sample in samples]).delete()
    Patient.objects.filter(pk__in={sample.patient_id for sample in samples}, samples=None).delete()
    StoredFile.objects.filter(pk__in=files).update(staged=True)
    transaction.on_commit(lambda: storage.release(files))


def delete_feature_table(*, user: User, table: FeatureSet) -> None:
    _check(user, [table], jobs_using_tables([table]))
    table.delete()


def _jobs_using(rows: Sequence[Any], holds: Any) -> list[Job]:
    """The first few, one for each different snapshot."""
    snapshots = Snapshot.objects.filter(project__in={row.project_id for row in rows}).order_by("digest", "pk")
    contents = snapshots.distinct("digest").values_list("job", "content").iterator(chunk_size=10)
    return list(
        Job.objects.defer("result").filter(pk__in=list(islice((job for job, content in contents if holds(content)), 5)))
    )


def _check(user: User, rows: Sequence[Any], jobs: list[Job]) -> None:
    for project_id in {row.project_id for row in rows}:
        require(user, Action.CURATE, project_id)
    if jobs:
        raise Conflict(f'The result "{jobs[0]}" depends on this, so it cannot be deleted.')
