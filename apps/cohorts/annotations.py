"""What holds for an annotation throughout a study: one spelling, one type, and one level, the patient or the sample."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from django.db import connection
from django.db.models import BooleanField, ExpressionWrapper, Q, QuerySet

from apps.cohorts.models import Annotation, AnnotationKind, Study
from apps.core import locks
from cytocore.errors import InputError
from cytocore.names import fold
from cytocore.tables.roles import holds_classes
from cytocore.tables.values import class_key, date_readings, standard_number, tidy

MAX_NAME_LENGTH = 200
_PLURALS = {"category": "classes", "number": "numbers", "date": "dates", "text": "text"}


@dataclass(eq=False)
class Definition:
    name: str
    kind: str
    of_patients: bool
    is_stored: bool = False
    is_percent: bool = False  # whether some numbers came with a percent sign
    classes: dict[str, str] | None = field(default=None, repr=False)  # their spellings, by `class_key`


class Definitions:
    """Of some annotations of a study. They follow from the stored values, so the first value of a name decides."""

    def __init__(self, study: Study, names: Iterable[str], replaced: Collection[int] = ()) -> None:
        """Values that are about to be `replaced` have no say, or a class could never be respelled."""
        self.study, self.replaced = study, replaced
        keys = {fold(tidy(name)) for name in names}
        self._known = self._read(keys)
        if keys - set(self._known):
            locks.take("new annotations", study.pk)  # or two people could define one name differently
            self._known = self._read(keys)

    def stored(self, names: Iterable[str] | None = None) -> QuerySet[Annotation]:
        """The study's values of these names, or of all that were asked for."""
        names = [each.name for each in self._known.values() if each.is_stored] if names is None else list(names)
        of_study = Q(sample__study=self.study) | Q(patient__study=self.study)
        return Annotation.objects.filter(of_study, project=self.study.project_id, name__in=names).order_by()

    def find(self, name: str, kind: str, *, of_patients: bool) -> Definition:
        """The annotation of this name; a new one takes this kind and level."""
        name = tidy(name)
        if not 0 < len(name) <= MAX_NAME_LENGTH:
            raise InputError(f"An annotation's name needs 1 to {MAX_NAME_LENGTH} characters.", field="name")
        return self._known.setdefault(fold(name), Definition(name, kind, of_patients))

    def change_kind(self, definition: Definition, kind: str) -> None:
        if kind and kind != definition.kind:
            if not definition.is_stored or self.stored([definition.name]).exclude(pk__in=self.replaced).exists():
                raise InputError(
                    f"{definition.name} holds {_PLURALS[definition.kind]} throughout study {self.study}. "
                    "To change its type, set all its values at once.",
                    field="kind",
                )
            definition.kind, definition.is_stored = kind, False

    def settle(self, definition: Definition, text: str) -> str:
        """The value as it is stored. A class takes the spelling that the study has: `aml` joins `AML`."""
        if definition.kind != AnnotationKind.CATEGORY:
            return typed_value(definition.name, definition.kind, text)
        if definition.classes is None:
            definition.classes = {class_key(each): each for each in self._classes(definition)}
        return definition.classes.setdefault(class_key(text), text)

    def insert(self, definition: Definition, values: Mapping[int, str], *, is_percent: bool = False) -> None:
        """New values, by the id of their patient or sample."""
        owner = "patient_id" if definition.of_patients else "sample_id"
        shared = self.study.project_id, definition.name, definition.kind, is_percent
        with connection.cursor() as cursor:
            cursor.execute(
                f"INSERT INTO cohorts_annotation (project_id, name, kind, is_percent, {owner}, value) "
                "SELECT %s, %s, %s, %s, * FROM unnest(%s::bigint[], %s::text[])",
                [*shared, list(values), list(values.values())],
            )

    def _classes(self, definition: Definition) -> Iterable[str]:
        if not definition.is_stored:
            return []
        return self.stored([definition.name]).exclude(pk__in=self.replaced).values_list("value", flat=True).distinct()

    def _read(self, keys: set[str]) -> dict[str, Definition]:
        names = Annotation.objects.filter(project=self.study.project_id).order_by().values_list("name", flat=True)
        rows = self.stored(name for name in names.distinct() if fold(name) in keys).exclude(pk__in=self.replaced)
        rows = rows.annotate(of_patients=ExpressionWrapper(Q(sample=None), BooleanField()))
        known: dict[str, Definition] = {}
        levels = rows.values_list("name", "kind", "of_patients", "is_percent").distinct().order_by("of_patients")
        for name, kind, of_patients, is_percent in levels:
            definition = known.setdefault(fold(name), Definition(name, kind, of_patients, is_stored=True))
            definition.is_percent |= is_percent
        return known


@lru_cache(maxsize=1024)
def likely_kind(name: str, text: str) -> str:
    if standard_number(text) and not holds_classes(name):
        return AnnotationKind.NUMBER
    return AnnotationKind.DATE if len(date_readings([text])) == 1 else AnnotationKind.CATEGORY


def typed_value(name: str, kind: str, text: str) -> str:
    if kind == AnnotationKind.NUMBER:
        if number := standard_number(text):
            return number
        advice = "Write it like 1234.5, or a bound like >89."
    elif kind == AnnotationKind.DATE:
        if len(dates := date_readings([text])) == 1:
            return dates[0][text]
        advice = "Write it like 2024-01-31."
    else:
        return text
    raise InputError(f'{name} holds {_PLURALS[kind]}, and "{text[:60]}" is no certain one. {advice}', field="value")
