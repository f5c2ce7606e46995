"""A withdrawn patient's share of matrices and results."""

from pathlib import Path
from typing import Any

from django.db.models import F

from apps.analyses.withdrawal.services import Withdrawal
from apps.expression.models import Matrix, Profile
from apps.expression.source import StoredMatrix, scratch_file
from apps.files import services as files
from apps.jobs.models import Job, Status


def erase(withdrawal: Withdrawal) -> None:
    from cytocore.expression.storage import copy_without

    theirs = Profile.objects.filter(sample__in=withdrawal.sample_ids)
    matrices = list(Matrix.objects.filter(pk__in=theirs.values("matrix")).select_for_update(no_key=True))
    for matrix in matrices:
        positions = set(theirs.filter(matrix=matrix).values_list("position", flat=True))
        with StoredMatrix(matrix).path.open("rb") as source, scratch_file(matrix.project_id) as copy:
            copy_without(source, copy, positions)
            copy.flush()
            stored = files.store(matrix.project_id, Path(copy.name))
        before = matrix.file
        Matrix.objects.filter(pk=matrix.pk).update(file=stored, samples=F("samples") - len(positions))
        withdrawal.discard([before])
    for job in Job.objects.filter(expression_analysis__matrix__in=matrices, status=Status.SUCCEEDED).iterator(1):
        if _blank_emptied_groups(job.result):
            job.save(update_fields=["result"])


def _blank_emptied_groups(result: dict[str, Any]) -> bool:
    """The mean of a group that held only this patient is the patient's own value."""
    emptied = set(range(len(result["groups"]))) - {sample["group"] for sample in result["samples"]}
    pairs = [position for position, pair in enumerate(result["pairs"]) if emptied & set(pair)]
    for gene in [*result["genes"], *result["other_genes"]]:
        for key, positions in ("means", emptied), ("p_deg", pairs), ("cohens_d", pairs):
            gene[key] = [None if position in positions else value for position, value in enumerate(gene[key])]
    return bool(emptied)
