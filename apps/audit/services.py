from collections import defaultdict
from collections.abc import Collection

from django.db.models import Count, Q

from apps.audit.models import CHANGES_TO_DATA, DELETED_PATIENTS, Deed, Entry


def latest_change(project_id: int) -> int:
    """A number that grows whenever the project's data changes, to key caches by."""
    return Entry.objects.filter(CHANGES_TO_DATA, project=project_id).values_list("pk", flat=True).first() or 0


def deleted_patients() -> dict[int, int]:
    """How many have gone from each project."""
    return dict(Entry.objects.filter(DELETED_PATIENTS).order_by().values_list("project").annotate(Count("pk")))


def erase_values(project_id: int, patient_id: int, sample_ids: Collection[int], *, deleted_since: int) -> None:
    """Erase what the trail knows of a patient and of the rows deleted with them. Who, when and which field stay."""
    entries = Entry.objects.filter(project=project_id)
    deleted: dict[str, list[int]] = defaultdict(list)
    for model, rows in entries.filter(pk__gt=deleted_since, action=Deed.DELETE).values_list("model", "rows"):
        deleted[model] += rows
    theirs = Q(patient_id=patient_id) | Q(sample_id__in=sample_ids)
    for model, rows in deleted.items():
        theirs |= Q(model=model, rows__overlap=rows)
    entries.filter(theirs).update(before=None, after=None)
