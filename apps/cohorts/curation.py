"""Edits by hand and in bulk: annotations, and who is in a cohort."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.signals import m2m_changed

from apps.cohorts.annotations import Definition, Definitions, likely_kind
from apps.cohorts.models import Annotation, Cohort, Patient, Sample, Study
from apps.core import bulk
from apps.projects.models import Action, Project, User, require
from cytocore.errors import InputError
from cytocore.tables.values import class_key, is_missing, tidy


def settle_annotation(
    owner: Patient | Sample, name: str, kind: str, text: str, *, replacing: int | None
) -> dict[str, str]:
    """The name, kind and value to store in one row for what somebody typed."""
    definitions = Definitions(owner.study, [name], [replacing] if replacing else [])
    text = _checked(text)
    definition = definitions.find(name, kind or likely_kind(name, text), of_patients=isinstance(owner, Patient))
    if definition.of_patients != isinstance(owner, Patient):
        level = "patient" if definition.of_patients else "sample"
        raise InputError(f"In this study {definition.name} belongs to the {level}. Set it there.", field="name")
    if owner.annotations.filter(name=definition.name).exclude(pk=replacing or 0).exists():
        raise InputError(f"{owner} has a {definition.name} already. Change that one.", field="name")
    definitions.change_kind(definition, kind)
    return {"name": definition.name, "kind": definition.kind, "value": definitions.settle(definition, text)}


def _checked(text: str) -> str:
    if is_missing(text := tidy(text)):
        raise InputError(
            f'"{text}" is read as no value, so it cannot be one. To have none, remove the value or leave it empty.',
            field="value",
        )
    return text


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


class _Place(NamedTuple):
    sample: int | None
    patient: int | None
    name: str


@transaction.atomic
def annotate(*, user: User, project_id: int, edits: Sequence[Edit]) -> int:
    """Set or remove values, all or none. Gives how many changed."""
    require(user, Action.CURATE, project_id)
    of_samples = _studies_of(Sample, {edit.sample for edit in edits if edit.sample}, project_id)
    of_patients = _studies_of(Patient, {edit.patient for edit in edits if edit.patient}, project_id)
    by_study = defaultdict(list)
    for edit in edits:
        by_study[of_samples[edit.sample] if edit.sample else of_patients[edit.patient or 0]].append(edit)
    studies = Study.objects.filter(pk__in=by_study).order_by("pk")
    return sum(_StudyEdits(study, by_study[study.pk]).apply() for study in studies)


class _StudyEdits:
    """A value goes to the level that its annotation has in the study, unless that overwrites what no edit names."""

    def __init__(self, study: Study, edits: Sequence[Edit]) -> None:
        self.study, self.edits = study, edits
        self.definitions = Definitions(study, {edit.name for edit in edits})
        samples = Sample.objects.filter(pk__in={edit.sample for edit in edits if edit.sample})
        patients = {*samples.values_list("patient", flat=True), *(edit.patient for edit in edits if edit.patient)}
        self.patient_of = dict(Sample.objects.filter(patient__in=patients).values_list("pk", "patient"))
        self.samples_of = defaultdict(list)
        for sample, patient in self.patient_of.items():
            self.samples_of[patient].append(sample)
        rows = self.definitions.stored().filter(Q(sample__in=self.patient_of) | Q(patient__in=patients))
        rows = rows.select_for_update(no_key=True, of=["self"])
        self.stored = {_Place(row.sample_id, row.patient_id, row.name): row for row in rows}
        self.named = {(edit.sample, self._definition(edit).name) for edit in edits}

    def apply(self) -> int:
        wanted: dict[_Place, Edit] = {}
        for edit in self.edits:
            with _refusing(edit):
                for place in self._places(edit):
                    other = wanted.setdefault(place, edit)
                    if class_key(other.value or "") != class_key(edit.value or ""):
                        raise InputError(f'{place.name} is given as "{other.value}" too. Keep one.', field="value")
        self.definitions.replaced = [self.stored[place].pk for place in wanted if place in self.stored]
        new: dict[Definition, dict[int, str]] = defaultdict(dict)
        changed, removed = [], []
        for place, edit in wanted.items():
            row = self.stored.get(place)
            if not (edit.value or "").strip():
                if row:
                    removed.append(row.pk)
                continue
            with _refusing(edit):
                definition = self._definition(edit)
                self.definitions.change_kind(definition, edit.kind)
                value = self.definitions.settle(definition, _checked(edit.value or ""))
            if row is None:
                new[definition][place.sample or place.patient or 0] = value
            elif (row.kind, row.value) != (definition.kind, value):
                row.kind, row.value = definition.kind, value
                changed.append(row)
        Annotation.objects.filter(pk__in=removed).delete()
        bulk.update(Annotation, changed, ["kind", "value"])
        for definition, values in new.items():
            self.definitions.insert(definition, values)
        return sum(map(len, new.values())) + len(changed) + len(removed)

    def _definition(self, edit: Edit) -> Definition:
        with _refusing(edit):
            kind = edit.kind or likely_kind(edit.name, tidy(edit.value or ""))
            return self.definitions.find(edit.name, kind, of_patients=edit.patient is not None)

    def _places(self, edit: Edit) -> list[_Place]:
        definition = self._definition(edit)
        name = definition.name
        if definition.of_patients == (edit.patient is not None):
            return [_Place(edit.sample, edit.patient, name)]
        if edit.sample:
            patient = self.patient_of[edit.sample]
            row = self.stored.get(_Place(None, patient, name))
            is_change = row is not None and class_key(row.value) != class_key(edit.value or "")
            if is_change and any((sample, name) not in self.named for sample in self.samples_of[patient]):
                raise InputError(
                    f"In this study {name} belongs to the patient, who has other samples too. Set it on the patient.",
                    field="name",
                )
            return [_Place(None, patient, name)]
        places = [_Place(sample, None, name) for sample in self.samples_of[edit.patient or 0]]
        values = {self.stored[place].value for place in places if place in self.stored}
        if len(values) > 1 or (edit.value and not places):
            problem = "whose values differ" if places else "and this patient has none yet"
            raise InputError(f"In this study {name} belongs to the samples, {problem}. Set it on them.", field="name")
        return places


@contextmanager
def _refusing(edit: Edit) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise RefusedEdit(error, edit) from None


def annotate_samples(
    *, user: User, project_id: int, samples: QuerySet[Sample], name: str, value: str | None, kind: str = ""
) -> int:
    edits = [Edit(name, value, sample=pk, kind=kind) for pk in samples.values_list("pk", flat=True)]
    return annotate(user=user, project_id=project_id, edits=edits)


def _studies_of(model: type[Patient | Sample], ids: Collection[int], project_id: int) -> dict[int, int]:
    studies = dict(model.objects.filter(project=project_id, pk__in=ids).values_list("pk", "study"))
    if unknown := set(ids) - set(studies):
        name = model._meta.model_name
        raise InputError(f"The project has no {name} with the id {min(unknown)}.", field=name)
    return studies


def add_samples(cohort: Cohort, sample_ids: Iterable[int]) -> int:
    """Gives how many were not in it before."""
    Cohort.objects.select_for_update(no_key=True).get(pk=cohort.pk)
    members = Cohort.samples.through
    new = sorted(set(sample_ids) - set(members.objects.filter(cohort=cohort).values_list("sample", flat=True)))
    return len(bulk.insert(members, cohort_id=cohort.pk, sample_id=new))


@transaction.atomic
def add_to_cohort(*, user: User, cohort: Cohort, samples: QuerySet[Sample]) -> int:
    require(user, Action.CURATE, cohort.project_id)
    added = add_samples(cohort, samples.filter(project=cohort.project_id).values_list("pk", flat=True))
    m2m_changed.send(Cohort.samples.through, instance=cohort, action="post_add")  # a bulk insert sends none
    return added


def remove_from_cohort(*, user: User, cohort: Cohort, samples: QuerySet[Sample]) -> int:
    require(user, Action.CURATE, cohort.project_id)
    return Cohort.samples.through.objects.filter(cohort=cohort, sample__in=samples.values("pk")).delete()[0]


def find_or_create_cohort(*, user: User, project: Project, name: str) -> Cohort:
    require(user, Action.CURATE, project.pk)
    return Cohort.objects.get_or_create(project=project, name__iexact=name, defaults={"name": name})[0]
