from collections import defaultdict

from django.db.models import Count, JSONField, Q, Value

from apps.audit.models import CHANGES_TO_DATA, DELETED_PATIENTS, Deed, Entry


def latest_change(project_id: int) -> int:
    """A number that grows whenever the project's data changes, to key caches by."""
    return Entry.objects.filter(CHANGES_TO_DATA, project=project_id).values_list("pk", flat=True).first() or 0


def deleted_patients() -> dict[int, int]:
    """How many have gone from each project."""
    return dict(Entry.objects.filter(DELETED_PATIENTS).order_by().values_list("project").annotate(Count("pk")))


def erase_values(project_id: int, *, study_id: int, code: str, deleted_since: int) -> None:
    """Erase what the trail knows of a deleted patient and of the rows deleted with them. Who, when and field stay.

    Undoing a wrong import deletes samples and patients too, so earlier ones of this id count as the same person.
    """
    entries = Entry.objects.filter(project=project_id)
    deletions = entries.filter(action=Deed.DELETE)
    patients = deletions.filter(
        model="cohorts.patient", before__study_id=study_id, before__code=Value(code, JSONField())
    )
    patient_ids = list(patients.values_list("patient_id", flat=True))
    samples = deletions.filter(model="cohorts.sample", patient_id__in=patient_ids)
    theirs = Q(patient_id__in=patient_ids) | Q(sample_id__in=list(samples.values_list("sample_id", flat=True)))
    deleted: dict[str, list[int]] = defaultdict(list)
    for model, rows in deletions.filter(pk__gt=deleted_since).values_list("model", "rows"):
        deleted[model] += rows
    for model, rows in deleted.items():
        theirs |= Q(model=model, rows__overlap=rows)
    entries.filter(theirs).update(before=None, after=None)
