"""Writes the patients and samples of a sheet in bulk, and finds where it differs from what is stored."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from apps.cohorts.models import Annotation, Patient, Sample, Study
from apps.core import bulk
from cytocore.errors import InputError
from cytocore.names import id_key
from cytocore.tables.columns import MAX_ID_LENGTH
from cytocore.tables.sheets import SheetRow, group_by


@dataclass
class Changes:
    replace: bool
    counts: Counter[str] = field(default_factory=Counter)
    conflicts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def stored_spellings(codes: Collection[str], stored: Collection[str]) -> dict[str, str]:
    """The stored id that each id means: itself, or the only one that differs in case, zeros or separators alone."""
    found = {code: code for code in codes if code in stored}
    if stored and len(found) < len(codes):
        free = group_by((code for code in stored if code not in found), id_key)
        for key, spellings in group_by((code for code in codes if code not in found), id_key).items():
            if len(spellings) == len(free.get(key, [])) == 1:
                found[spellings[0]] = free[key][0]
    return found


def store_samples(study: Study, rows: list[SheetRow], changes: Changes) -> dict[str, int]:
    for row in rows:
        if not 0 < len(row.sample_id) <= MAX_ID_LENGTH:
            raise InputError(f"{row.place or 'A row'}: a sample's id needs 1 to {MAX_ID_LENGTH} characters.")
    stored = dict(study.samples.values_list("code", "pk"))
    spellings = stored_spellings([row.sample_id for row in rows], stored)
    _note_respelled(spellings, changes)
    samples = {code: stored[spelling] for code, spelling in spellings.items()}
    new = [row for row in rows if row.sample_id not in samples]
    patients = _store_patients(study, new, changes)
    created = bulk.insert(
        Sample,
        project_id=study.project_id,
        study_id=study.pk,
        patient_id=[patients[row.patient_id] for row in new],
        code=[row.sample_id for row in new],
    )
    move_to_patients({samples[row.sample_id]: row for row in rows if row.sample_id in samples}, changes)
    changes.counts["New samples"] += len(new)
    return samples | {row.sample_id: pk for row, pk in zip(new, created, strict=True)}


def move_to_patients(rows: dict[int, SheetRow], changes: Changes) -> None:
    """Give stored samples the patients that the rows name, where none was known."""
    named = Sample.objects.filter(pk__in=[pk for pk, row in rows.items() if row.patient])
    moving = []
    for sample in named.select_related("patient", "study"):
        row, patient = rows[sample.pk], sample.patient
        differs = id_key(row.patient) != id_key(patient.code)
        if differs and not patient.assumed:
            if not row.sample:  # the row's one id was the sample's
                continue
            changes.conflicts.append(difference(row, f"the patient of sample {sample}", row.patient, patient.code))
        is_named = patient.assumed and row.patient != row.sample  # an export gives a stand-in the sample's id
        if is_named or (differs and changes.replace):
            moving.append(sample)
    stand_ins = {sample.patient_id: sample for sample in moving if sample.patient.assumed}
    for samples in group_by(moving, lambda sample: str(sample.study_id)).values():
        patients = _store_patients(samples[0].study, [rows[sample.pk] for sample in samples], changes)
        for sample in samples:
            sample.patient_id = patients[rows[sample.pk].patient]
    bulk.update(Sample, moving, ["patient_id"])
    left = Patient.objects.filter(pk__in=stand_ins, assumed=True, samples=None)
    _hand_over_annotations({pk: stand_ins[pk] for pk in left.values_list("pk", flat=True)})
    left.delete()


def _hand_over_annotations(samples: dict[int, Sample]) -> None:
    """From each stand-in to the patient that its sample has now."""
    theirs = Annotation.objects.filter(patient__in={sample.patient_id for sample in samples.values()})
    known = {(row.patient_id, row.name): row.value for row in theirs}
    moving = []
    for row in Annotation.objects.filter(patient__in=samples):
        assert row.patient_id
        sample = samples[row.patient_id]
        row.patient_id = sample.patient_id
        if (row.patient_id, row.name) not in known:
            moving.append(row)
        if (other := known.setdefault((row.patient_id, row.name), row.value)) != row.value:
            raise InputError(
                f'The {row.name} of sample {sample} is "{row.value}", and that of its patient here is '
                f'"{other}". Nothing was imported. Correct the patient\'s id, or one of the values.'
            )
    bulk.update(Annotation, moving, ["patient_id"])


def _store_patients(study: Study, rows: list[SheetRow], changes: Changes) -> dict[str, int]:
    named = {row.patient for row in rows if row.patient}
    codes = list(dict.fromkeys(row.patient_id for row in rows))
    stored = dict(study.patients.values_list("code", "pk")) if codes else {}
    patients = {code: stored[spelling] for code, spelling in stored_spellings(codes, stored).items()}
    study.patients.filter(pk__in=[patients[code] for code in named & set(patients)], assumed=True).update(assumed=False)
    new = [code for code in codes if code not in patients]
    assumed = [code not in named for code in new]
    created = bulk.insert(Patient, project_id=study.project_id, study_id=study.pk, code=new, assumed=assumed)
    changes.counts["New patients"] += len(new)
    return patients | dict(zip(new, created, strict=True))


def _note_respelled(spellings: dict[str, str], changes: Changes) -> None:
    if respelled := [(code, stored) for code, stored in spellings.items() if code != stored]:
        code, stored = respelled[0]
        changes.notes.append(
            f'Ids spelled unlike those stored were matched ({len(respelled)}): "{code}" is "{stored}".'
        )


def difference(row: SheetRow, what: str, here: str, stored: str) -> str:
    return f'{row.place or "This import"}: {what} is "{here}" here, and "{stored}" is stored.'
