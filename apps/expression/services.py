from collections import defaultdict
from collections.abc import Sequence

from django.db import transaction
from django.db.models import QuerySet

from apps.analyses.models import Snapshot
from apps.cohorts.models import Sample
from apps.core.errors import Conflict
from apps.expression.models import ExpressionAnalysis, Matrix
from apps.files import services as files
from apps.jobs.models import Job
from apps.projects.models import Action, User, require
from cytocore.errors import InputError
from cytocore.names import fold
from cytocore.tables.values import tidy


def name_subgroups(*, user: User, analysis: ExpressionAnalysis, names: Sequence[str]) -> None:
    """One name for each subgroup, in their order. An empty one leaves its subgroup numbered."""
    require(user, analysis.naming_action(user), analysis.project_id)
    count = len(analysis.result.clusters)
    if len(names) != count:
        raise InputError(f"Give {count} names, one for each subgroup.", field="names")
    analysis.names = [tidy(name) for name in names]
    for together in analysis.group_names(), analysis.subgroup_names():
        if len(set(map(fold, together))) < len(together):
            raise InputError("Two groups would have one name. Give each its own.", field="names")
    analysis.save(update_fields=["names"])


@transaction.atomic
def save_as_annotation(
    *, user: User, analysis: ExpressionAnalysis, annotation: str, replace: bool = False, other_samples: bool = False
) -> int:
    """Give each sample its subgroup's name or, where it was held fixed, its group's. Gives the number of samples."""
    from apps.imports.annotating import store_annotations
    from apps.imports.people import Changes
    from cytocore.tables.sheets import SheetRow

    require(user, Action.CURATE, analysis.project_id)
    groups, subgroups = analysis.group_names(), analysis.subgroup_names()
    names = {
        each.sample_id: groups[each.group] if each.cluster is None else subgroups[each.cluster]
        for each in analysis.result.samples
    }
    patients = dict(Sample.objects.filter(pk__in=names).values_list("pk", "patient"))
    rows = {sample: SheetRow(values={annotation: names[sample]}) for sample in patients}
    if other_samples:
        of_patients = defaultdict(set)
        for sample, patient in patients.items():
            of_patients[patient].add(names[sample])
        agreed = {patient: own.pop() for patient, own in of_patients.items() if len(own) == 1}
        for sample, patient in Sample.objects.filter(patient__in=agreed).values_list("pk", "patient"):
            rows[sample] = SheetRow(values={annotation: agreed[patient]})
    changes = Changes(replace)
    store_annotations({annotation: "category"}, rows, changes)
    if changes.conflicts and not replace:
        raise InputError(
            f'{len(changes.conflicts)} of the samples have another value of "{annotation}". Nothing was saved. '
            "Choose another name, or have their values replaced.",
            field="annotation",
        )
    return len(rows)


def sequels_of(analysis: Job) -> QuerySet[Job]:
    """The comparisons and the panel checks that start from this analysis."""
    jobs = Job.objects.filter(project=analysis.project_id, kind__in=["compare_analyses", "bridge_panel"])
    ids = [
        pk
        for pk, params in jobs.values_list("pk", "params")
        if analysis.pk in (params["analysis"], params.get("other"))
    ]
    return Job.objects.filter(pk__in=ids)


def is_in_use(matrix: Matrix) -> bool:
    snapshots = Snapshot.objects.filter(project=matrix.project_id)
    return matrix.analyses.exists() or snapshots.filter(content__regex=matrix.sha256).exists()


@transaction.atomic
def delete_matrix(*, user: User, matrix: Matrix) -> None:
    """Its samples and their annotations stay."""
    require(user, Action.CURATE, matrix.project_id)
    # Its file is replaced when a patient withdraws or a sample is deleted, perhaps since it was loaded.
    matrix = Matrix.objects.select_for_update().get(pk=matrix.pk)
    if is_in_use(matrix):
        raise Conflict("Results depend on this matrix, so it cannot be deleted.")
    matrix.delete()
    files.release([matrix.file_id])
