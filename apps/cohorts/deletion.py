"""Undoing a wrong import. Nothing that a result depends on can be deleted; only a withdrawal reaches that."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from django.contrib.admin.utils import NestedObjects
from django.db import transaction
from django.db.models import Model

from apps.cohorts.models import Patient, Sample
from apps.core.errors import Conflict
from apps.files import services as files
from apps.jobs.models import Job
from apps.projects.models import Action, ProjectOwned, User, require

Row = TypeVar("Row", bound=Model)
JobFinder = Callable[[Sequence[Row]], list[Job]]
_FINDERS: dict[type[Model], JobFinder] = {}
_ERASERS: list[Callable[[int, set[int]], None]] = []


def protect(model: type[Row], find_jobs: JobFinder[Row]) -> None:
    """Say how to find some of the jobs that have used rows of this model."""
    _FINDERS[model] = find_jobs


def on_deleting_samples(erase: Callable[[int, set[int]], None]) -> None:
    """Have values erased that lie in shared files. `erase` takes a project's id, and the ids of its doomed samples."""
    _ERASERS.append(erase)


def jobs_using(rows: Sequence[Model]) -> list[Job]:
    return _FINDERS[type(rows[0])](rows) if rows else []


def check_deletable(user: User, rows: Sequence[ProjectOwned]) -> None:
    for project_id in {row.project_id for row in rows}:
        require(user, Action.CURATE, project_id)
    if jobs := jobs_using(rows):
        raise Conflict(f'The result "{jobs[0]}" depends on this, so it cannot be deleted.')


@transaction.atomic
def delete_samples(*, user: User, samples: Sequence[Sample]) -> None:
    """The samples go with their measurements and files, and so do patients who are left with none."""
    check_deletable(user, samples)
    theirs = files.files_of(deleted_with(samples))
    for project_id in {sample.project_id for sample in samples}:
        for erase in _ERASERS:
            erase(project_id, {sample.pk for sample in samples})
    Sample.objects.filter(pk__in=[sample.pk for sample in samples]).delete()
    Patient.objects.filter(pk__in={sample.patient_id for sample in samples}, samples=None).delete()
    files.release(theirs)


def deleted_with(rows: Sequence[Model]) -> list[Model]:
    """These rows, and all that deleting them would delete."""
    doomed = NestedObjects(using="default")
    doomed.collect(list(rows))
    return [row for of_a_model in doomed.data.values() for row in of_a_model]
