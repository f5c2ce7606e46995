"""Writes the patients, samples and annotations of a sheet in bulk, and finds where it differs from what is stored."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import filterfalse, product

from django.db.models import Q

from apps.cohorts.curation import Spellings
from apps.cohorts.models import Annotation, Patient, Sample, Study
from apps.core import bulk
from cytocore.errors import InputError
from cytocore.names import id_key
from cytocore.tables.columns import MAX_ID_LENGTH
from cytocore.tables.sheets import SheetRow, group_by, shown
from cytocore.tables.values import class_key

PATIENT_TRAITS = {"sex", "gender", "race", "ethnicity"}  # all else may differ from one draw to the next
_MOST_CLASSES_SHOWN = 12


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
            changes.conflicts.append(_difference(row, f"the patient of sample {sample}", row.patient, patient.code))
        if patient.assumed or (differs and changes.replace):
            moving.append(sample)
    left = [sample.patient_id for sample in moving]
    for samples in group_by(moving, lambda sample: str(sample.study_id)).values():
        patients = _store_patients(samples[0].study, [rows[sample.pk] for sample in samples], changes)
        for sample in samples:
            sample.patient_id = patients[rows[sample.pk].patient]
    bulk.update(Sample, moving, ["patient_id"])
    Patient.objects.filter(pk__in=left, assumed=True, samples=None).delete()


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


def store_annotations(
    project_id: int, kinds: dict[str, str], rows: dict[int, SheetRow], changes: Changes
) -> list[list[str]]:
    """Store the rows' values on their samples. Gives each categorical annotation's classes, with their sizes."""
    samples = {
        pk: (code, patient)
        for pk, code, patient in Sample.objects.filter(pk__in=rows).values_list("pk", "code", "patient")
    }
    patients = {patient for _, patient in samples.values()}
    changes.counts = Counter({"Patients": len(patients), "Samples": len(samples), **changes.counts})
    spellings = Spellings(project_id, Sample.objects.filter(pk__in=rows).values("study"))
    found = Annotation.objects.filter(Q(sample__in=rows) | Q(patient__in=patients))
    stored: dict[tuple[int | None, int | None, str], tuple[int, str]] = {
        (patient, sample, name): (pk, value)
        for pk, patient, sample, name, value in found.values_list("pk", "patient", "sample", "name", "value")
    }
    new: dict[tuple[int | None, int | None, str], tuple[str, str]] = {}
    replaced: dict[int, Annotation] = {}
    classes: dict[str, Counter[str]] = defaultdict(Counter)
    for sample, row in rows.items():
        code, patient = samples[sample]
        for heading, typed in row.values.items():
            name, kind = spellings.name(heading), kinds.get(heading, "category")
            value = spellings.value(name, shown(typed)) if kind == "category" else shown(typed)
            of_sample, of_patient = (None, sample, name), (patient, None, name)
            pk, before = stored.get(of_sample) or stored.get(of_patient) or (None, value)
            if pk is None:
                is_trait = name.lower() in PATIENT_TRAITS and new.get(of_patient, (kind, value)) == (kind, value)
                new[of_patient if is_trait else of_sample] = kind, value
            elif before != value and class_key(before) != class_key(value):
                changes.conflicts.append(_difference(row, f"the {name} of sample {code}", value, before))
                if changes.replace:
                    replaced[pk] = Annotation(pk=pk, kind=kind, value=value)
            if kind == "category":
                classes[name][value if changes.replace else before] += 1
    bulk.insert(
        Annotation,
        project_id=project_id,
        patient_id=[patient for patient, _, _ in new],
        sample_id=[sample for _, sample, _ in new],
        name=[name for _, _, name in new],
        kind=[kind for kind, _ in new.values()],
        value=[value for _, value in new.values()],
    )
    bulk.update(Annotation, list(replaced.values()), ["kind", "value"])
    changes.counts["New annotation values"] += len(new)
    changes.notes += [note for name, counts in classes.items() for note in likely_typos(name, counts)]
    return [[name, _sizes(counts.most_common(), len(rows) - counts.total())] for name, counts in classes.items()]


def likely_typos(name: str, classes: Counter[str]) -> list[str]:
    """A class of one sample that is spelled almost like a common one. Other digits or signs make another class."""
    common = [value for value, count in classes.most_common(_MOST_CLASSES_SHOWN) if count >= 3]
    lone = [value for value, count in classes.items() if count == 1][:_MOST_CLASSES_SHOWN]
    return [
        f'Only one sample has the {name} "{value}", and {classes[usual]:,} have "{usual}". Is it a typing error?'
        for value, usual in product(lone, common)
        if abs(len(value) - len(usual)) <= 1
        and list(filterfalse(str.isalpha, value)) == list(filterfalse(str.isalpha, usual))
        and SequenceMatcher(None, value[:50].casefold(), usual[:50].casefold()).ratio() > 0.82
    ]


def _sizes(classes: list[tuple[str, int]], missing: int) -> str:
    parts: Iterable[str] = [
        *(f"{value}: {count}" for value, count in classes[:_MOST_CLASSES_SHOWN]),
        f"{len(classes) - _MOST_CLASSES_SHOWN} more classes" if len(classes) > _MOST_CLASSES_SHOWN else "",
        f"no value: {missing}" if missing else "",
    ]
    return "; ".join(filter(None, parts))


def _note_respelled(spellings: dict[str, str], changes: Changes) -> None:
    if respelled := [(code, stored) for code, stored in spellings.items() if code != stored]:
        code, stored = respelled[0]
        changes.notes.append(
            f'Ids spelled unlike those stored were matched ({len(respelled)}): "{code}" is "{stored}".'
        )


def _difference(row: SheetRow, what: str, here: str, stored: str) -> str:
    return f'{row.place or "This import"}: {what} is "{here}" here, and "{stored}" is stored.'
