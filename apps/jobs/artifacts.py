"""The parts of a result that are too large for the database."""

from collections.abc import Collection
from pathlib import Path

from django.db import transaction
from django.db.models import QuerySet

from apps.files import services as files
from apps.files.storage import local_path
from apps.jobs.models import ACTIVE, Artifact, Job
from apps.projects.models import lock_project
from cytocore.errors import InputError


@transaction.atomic
def save_artifact(job: Job, name: str, content: bytes | Path, sample_ids: Collection[int]) -> None:
    """Call it from any stage. It replaces an artifact of its name, so the stage may run again.

    `sample_ids` are those whose own values it holds. It is deleted when one of them is withdrawn, so keep one artifact
    for each sample where the result should outlive that.
    """
    lock_project(job.project_id)
    if not Job.objects.select_for_update(no_key=True).filter(pk=job.pk, status__in=ACTIVE).values_list("pk"):
        raise InputError("The job has ended.")
    delete_artifacts(Artifact.objects.filter(job=job, name=name))
    stored = files.store(job.project_id, content)
    Artifact.objects.create(project_id=job.project_id, job=job, name=name, file=stored, sample_ids=sorted(sample_ids))


def artifact_paths(job: Job, prefix: str = "") -> dict[str, Path]:
    """The job's artifacts on this host's disk, by name. Those of withdrawn samples are not among them."""
    artifacts = Artifact.objects.filter(job=job, name__startswith=prefix).select_related("file").defer("sample_ids")
    return {artifact.name: local_path(artifact.file.key) for artifact in artifacts}


def delete_artifacts(artifacts: QuerySet[Artifact]) -> None:
    if file_ids := list(artifacts.values_list("file", flat=True)):
        artifacts.delete()
        files.release(file_ids)
