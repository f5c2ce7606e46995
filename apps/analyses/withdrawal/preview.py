"""What a withdrawal would erase, and who else seems to be the same person. It changes nothing."""

from collections import Counter
from dataclasses import dataclass

from django.db.models import Q

from apps.analyses.withdrawal.imports import imports_touching
from apps.analyses.withdrawal.services import identities_of, rows_of, snapshots_naming
from apps.cohorts.models import Patient, Sample
from apps.files.services import files_of
from apps.imports.models import Import
from apps.projects.models import User

MOST_NAMED = 50
_HASH_LOOKUPS: list[str] = []


@dataclass
class Lookalike:
    patient: Patient
    same_id: bool
    same_data: bool


@dataclass
class Preview:
    erased: dict[str, int]  # by the kind of record
    results: int
    discarded_imports: list[Import]  # not yet committed, and perhaps a colleague's
    lookalikes: list[Lookalike]
    copies: list[Sample]  # other people's in this project, that hold one of the patient's measurements


def recognise_by(lookup: str) -> None:
    """Registers the path from a sample to the hashes of a kind of measurement, such as `tubes__file__sha256`."""
    _HASH_LOOKUPS.append(lookup)


def preview(*, user: User, patient: Patient) -> Preview:
    """Looks only in the projects that the user can see."""
    rows = rows_of(patient)
    erased = Counter(str(row._meta.verbose_name_plural) for row in rows if getattr(row, "holds_patient_data", False))
    copies = _holding_the_same(user, patient)
    with_same_data = {sample.patient_id for sample in copies}
    others = Patient.objects.restrict(user).exclude(pk=patient.pk).select_related("study", "project")
    lookalikes = [
        Lookalike(other, other.code.casefold() == patient.code.casefold(), other.pk in with_same_data)
        for other in others.filter(Q(code__iexact=patient.code) | Q(pk__in=with_same_data))[:MOST_NAMED]
    ]
    return Preview(
        erased=dict(erased),
        results=snapshots_naming(patient.project_id, identities_of(patient)).count(),
        discarded_imports=[draft for draft in imports_touching(patient.study, files_of(rows)) if not draft.committed],
        lookalikes=lookalikes,
        copies=[sample for sample in copies if sample.project_id == patient.project_id],
    )


def _holding_the_same(user: User, patient: Patient) -> list[Sample]:
    others = Sample.objects.restrict(user).exclude(patient=patient).select_related("patient", "study")
    found: set[Sample] = set()
    for lookup in _HASH_LOOKUPS:
        hashes = set(patient.samples.values_list(lookup, flat=True)) - {None}
        found.update(others.filter(**{f"{lookup}__in": hashes}))
    return sorted(found, key=lambda sample: sample.pk)
