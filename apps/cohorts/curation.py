"""Edits by hand and in bulk: annotations, and who is in a cohort."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.db.models.signals import m2m_changed

from apps.cohorts.models import Annotation, AnnotationKind, Cohort, Patient, Sample
from apps.core import bulk
from apps.projects.models import Action, Project, User, require
from cytocore.errors import InputError
from cytocore.tables.roles import holds_classes
from cytocore.tables.values import class_key, date_readings, fold, is_missing, parse_number, tidy


class Spellings:
    """How some studies already spell their annotations and classes, so that `aml` joins `AML`."""

    def __init__(self, project_id: int, studies: Any, ignoring: Collection[int] = ()) -> None:
        self.stored = Annotation.objects.filter(
            Q(sample__study__in=studies) | Q(patient__study__in=studies), project=project_id
        ).order_by()
        self.stored = self.stored.exclude(pk__in=ignoring)
        self.kinds = dict(self.stored.values_list("name", "kind").distinct())
        self.names = {fold(name): name for name in self.kinds}
        self.classes: dict[str, dict[str, str]] = {}
        self.name = cache(self._name)
        self.value = cache(self._value)

    def settle(self, name: str, kind: str, text: str) -> tuple[str, str, str]:
        """The name, kind and value to store for what somebody typed. Without a kind, the annotation keeps its own."""
        name, text = self.name(tidy(name)), tidy(text)
        if not 0 < len(name) <= 200:
            raise InputError("An annotation's name needs 1 to 200 characters.", field="name")
        if is_missing(text):
            raise InputError(f'"{text}" means that there is no value. Delete the annotation instead.', field="value")
        kind = kind or self.kinds.setdefault(name, _likely_kind(name, text))
        return name, kind, self.value(name, text) if kind == AnnotationKind.CATEGORY else _typed(name, kind, text)

    def _name(self, name: str) -> str:
        return self.names.setdefault(fold(name), name)

    def _value(self, name: str, value: str) -> str:
        if name not in self.classes:
            values = self.stored.filter(name=name, kind=AnnotationKind.CATEGORY).values_list("value", flat=True)
            self.classes[name] = {class_key(each): each for each in values.distinct()}
        return self.classes[name].setdefault(class_key(value), value)


def _likely_kind(name: str, text: str) -> str:
    if parse_number(text) is not None and not holds_classes(name):
        return AnnotationKind.NUMBER
    return AnnotationKind.DATE if len(date_readings([text])) == 1 else AnnotationKind.CATEGORY


def _typed(name: str, kind: str, text: str) -> str:
    if kind == AnnotationKind.NUMBER:
        readings = {parse_number(text, mark) for mark in (".," if "," in text else ".")} - {None}
        if len(readings) != 1 or not math.isfinite(number := readings.pop() or 0.0):
            raise InputError(
                f'{name} holds numbers, and "{text}" is no certain one. Write it like 1234.5.', field="value"
            )
        return repr(number).removesuffix(".0")
    if kind == AnnotationKind.DATE:
        if len(dates := date_readings([text])) != 1:
            raise InputError(
                f'{name} holds dates, and "{text}" is no certain one. Write it like 2024-01-31.', field="value"
            )
        return dates[0][text]
    return text


def settle_annotation(
    owner: Patient | Sample, name: str, kind: str, text: str, *, replacing: int | None
) -> dict[str, str]:
    spellings = Spellings(owner.project_id, [owner.study_id], ignoring=[replacing] if replacing else [])
    return dict(zip(("name", "kind", "value"), spellings.settle(name, kind, text), strict=True))


@dataclass(frozen=True)
class Edit:
    name: str
    value: str | None  # nothing removes the annotation
    sample: int | None = None
    patient: int | None = None
    kind: str = ""


class RefusedEdit(InputError):
    """Says which of several edits is at fault."""

    def __init__(self, error: InputError, edit: Edit) -> None:
        super().__init__(str(error), field=error.field)
        self.edit = edit


@transaction.atomic
def annotate(*, user: User, project_id: int, edits: Sequence[Edit]) -> int:
    """Set or remove values, all or none. Gives how many changed."""
    require(user, Action.CURATE, project_id)
    samples, patients = {edit.sample for edit in edits} - {None}, {edit.patient for edit in edits} - {None}
    studies = _studies_of(Sample, samples, project_id) | _studies_of(Patient, patients, project_id)
    rows = Annotation.objects.filter(Q(sample__in=samples) | Q(patient__in=patients)).select_for_update(no_key=True)
    key = cache(fold)
    stored = {(row.sample_id, row.patient_id, key(row.name)): row for row in rows}
    wanted = {(edit.sample, edit.patient, key(edit.name)): edit for edit in edits}
    # Values about to be replaced have no say in the spelling, or a class could never be respelled.
    spellings = Spellings(project_id, studies, ignoring=[stored[place].pk for place in wanted if place in stored])
    settle = cache(spellings.settle)
    new, changed, removed = [], [], []
    for place, edit in wanted.items():
        row = stored.get(place)
        try:
            if edit.value is None or is_missing(edit.value):
                removed += [row.pk] if row else []
            elif row is None:
                new.append((edit.sample, edit.patient, *settle(edit.name, edit.kind, edit.value)))
            elif (settled := settle(row.name, edit.kind or row.kind, edit.value)) != (row.name, row.kind, row.value):
                row.name, row.kind, row.value = settled
                changed.append(row)
        except InputError as error:
            raise RefusedEdit(error, edit) from None
    Annotation.objects.filter(pk__in=removed).delete()
    bulk.update(Annotation, changed, ["name", "kind", "value"])
    columns = ("sample_id", "patient_id", "name", "kind", "value")
    bulk.insert(
        Annotation, project_id=project_id, **{name: [row[at] for row in new] for at, name in enumerate(columns)}
    )
    return len(new) + len(changed) + len(removed)


def annotate_samples(*, user: User, project_id: int, samples: Any, name: str, value: str | None, kind: str = "") -> int:
    edits = [Edit(name, value, sample=pk, kind=kind) for pk in samples.values_list("pk", flat=True)]
    return annotate(user=user, project_id=project_id, edits=edits)


def _studies_of(model: Any, ids: Collection[Any], project_id: int) -> set[int]:
    studies = dict(model.objects.filter(project=project_id, pk__in=ids).values_list("pk", "study"))
    if unknown := set(ids) - set(studies):
        name = model._meta.model_name
        raise InputError(f"The project has no {name} with the id {min(unknown)}.", field=name)
    return set(studies.values())


def add_samples(cohort: Cohort, sample_ids: Iterable[int]) -> int:
    """Gives how many were not in it before."""
    Cohort.objects.select_for_update(no_key=True).get(pk=cohort.pk)
    members = Cohort.samples.through
    new = sorted(set(sample_ids) - set(members.objects.filter(cohort=cohort).values_list("sample", flat=True)))
    return len(bulk.insert(members, cohort_id=cohort.pk, sample_id=new))


@transaction.atomic
def add_to_cohort(*, user: User, cohort: Cohort, samples: Any) -> int:
    require(user, Action.CURATE, cohort.project_id)
    added = add_samples(cohort, samples.filter(project=cohort.project_id).values_list("pk", flat=True))
    m2m_changed.send(Cohort.samples.through, instance=cohort, action="post_add")  # a bulk insert sends none
    return added


def remove_from_cohort(*, user: User, cohort: Cohort, samples: Any) -> int:
    require(user, Action.CURATE, cohort.project_id)
    return Cohort.samples.through.objects.filter(cohort=cohort, sample__in=samples.values("pk")).delete()[0]


def find_or_create_cohort(*, user: User, project: Project, name: str) -> Cohort:
    require(user, Action.CURATE, project.pk)
    return Cohort.objects.get_or_create(project=project, name__iexact=name, defaults={"name": name})[0]
