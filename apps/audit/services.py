from apps.audit.models import CHANGES_TO_DATA, Entry


def latest_change(project_id: int) -> int:
    """A number that grows whenever the project's data changes, to key caches by."""
    return Entry.objects.filter(CHANGES_TO_DATA, project=project_id).values_list("pk", flat=True).first() or 0
