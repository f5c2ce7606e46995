from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime

from django.db import connection
from django.db.models import JSONField, Max, Q, QuerySet, Value

from apps.audit.actors import current_via
from apps.audit.models import CHANGES_TO_DATA, WITHDRAWALS, Act, Entry
from apps.projects.models import User

# The lowest of the positions that open transactions announced before their first entry. See triggers.sql.
_EARLIEST_WRITER = """
    SELECT least(%s, min(classid::bigint << 32 | objid::bigint)) FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = 1 AND mode = 'ShareLock'
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


def latest_change(project_id: int, ignoring: Collection[str] = ()) -> int:
    """A number that grows whenever the project's data changes, to key caches by. `ignoring` names models."""
    changes = Entry.objects.filter(CHANGES_TO_DATA, project=project_id).exclude(model__in=ignoring)
    return changes.values_list("pk", flat=True).first() or 0


def settled_position() -> int:
    """An id of the trail up to which every entry is committed, or never will be.

    Transactions do not commit in the order of their entries. Any change that a later query misses has a higher id.
    """
    latest = Entry.objects.values_list("pk", flat=True).first() or 0
    with connection.cursor() as cursor:
        cursor.execute(_EARLIEST_WRITER, [latest])
        return int(cursor.fetchone()[0])


@dataclass
class Edited:
    """Whose rows were added, changed or deleted."""

    samples: set[int]
    patients: set[int]
    other_rows: bool = False  # that belong to nobody, such as a panel's


def edited_since(project_id: int, position: int, ignoring: Collection[str] = ()) -> Edited | None:
    """A row that was moved counts for both its owners. None if a withdrawal has erased who the first one was."""
    entries = Entry.objects.filter(CHANGES_TO_DATA, project=project_id, pk__gt=position).exclude(model__in=ignoring)
    owners = entries.order_by().values_list("sample_id", "patient_id", "before__sample_id", "before__patient_id")
    is_erased = Q(before__isnull=True, fields__overlap=["sample_id", "patient_id"])
    edited = Edited(set(), set())
    for sample, patient, former_sample, former_patient, erased in owners.annotate(erased=is_erased).distinct():
        if erased:
            return None
        if sample is None and patient is None:
            edited.other_rows = True
        edited.samples.update({sample, former_sample} - {None})
        edited.patients.update({patient, former_patient} - {None})
    return edited


def record_withdrawal(*, user: User, project_id: int, patient_id: int) -> None:
    Entry.objects.create(
        project_id=project_id,
        user=user,
        via=current_via(),
        action=Act.WITHDRAW,
        model="cohorts.patient",
        rows=[patient_id],
    )


def latest_withdrawals() -> dict[int, datetime]:
    """By project."""
    return dict(Entry.objects.filter(WITHDRAWALS).order_by().values_list("project").annotate(Max("time")))


@dataclass
class Identities:
    """The rows that have stood for one person, each with the id that people knew it by."""

    patients: dict[int, str]
    samples: dict[int, str]


def with_deleted_rows(project_id: int, study_id: int, living: Identities) -> Identities:
    """Adds the person's rows that were deleted earlier, as when a wrong import was undone."""
    entries = Entry.objects.filter(project=project_id)
    deleted = entries.filter(action=Act.DELETE, before__study_id=study_id)
    deleted_patients, deleted_samples = deleted.filter(model="cohorts.patient"), deleted.filter(model="cohorts.sample")

    codes = [Value(code, JSONField()) for code in living.patients.values()]
    patients = _codes(deleted_patients.filter(before__code__in=codes)) | living.patients
    samples = _codes(deleted_samples.filter(patient_id__in=patients)) | living.samples
    # A sample stood for its own patient until a sheet named the real one.
    of_samples = entries.filter(model="cohorts.sample", sample_id__in=samples)
    stand_ins = deleted_patients.filter(before__assumed=True, patient_id__in=of_samples.values("patient_id"))
    return Identities(_codes(stand_ins) | patients, samples)


def erase_values(project_id: int, person: Identities, *, file_ids: Iterable[int], deleted_since: int) -> None:
    """Erase what the trail knows of a person and of the rows deleted with them. Who, when and which field stay."""
    ids: dict[str, list[int]] = defaultdict(list, {"files.storedfile": list(file_ids)})
    deletions = Entry.objects.filter(project=project_id, action=Act.DELETE, pk__gt=deleted_since)
    for model, rows in deletions.values_list("model", "rows"):
        ids[model] += rows
    theirs = Q(patient_id__in=person.patients) | Q(sample_id__in=person.samples)
    for model, own in ids.items():
        theirs |= Q(model=model, rows__overlap=own)
    entries = Entry.objects.filter(theirs, project=project_id)
    entries.filter(Q(before__isnull=False) | Q(after__isnull=False)).update(before=None, after=None)


def _codes(deletions: QuerySet[Entry]) -> dict[int, str]:
    return {entry.rows[0]: entry.before["code"] for entry in deletions if entry.before}
