"""Edits by hand and in bulk: annotations, and who is in a cohort."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from django.db.models import Q

from apps.cohorts import bulk
from apps.cohorts.models import Annotation, AnnotationKind, Cohort
from cytocore.tables.values import fold


class Spellings:
    """How some studies already spell their annotations and classes, so that `aml` joins `AML`."""

    def __init__(self, project_id: int, studies: Any) -> None:
        self.stored = Annotation.objects.filter(
            Q(sample__study__in=studies) | Q(patient__study__in=studies), project=project_id
        ).order_by()
        self.names = {fold(name): name for name in self.stored.values_list("name", flat=True).distinct()}
        self.classes: dict[str, dict[str, str]] = {}
        self.name = cache(self._name)
        self.value = cache(self._value)

    def _name(self, name: str) -> str:
        return self.names.setdefault(fold(name), name)

    def _value(self, name: str, value: str) -> str:
        if name not in self.classes:
            values = self.stored.filter(name=name, kind=AnnotationKind.CATEGORY).values_list("value", flat=True)
            self.classes[name] = {fold(each): each for each in values.distinct()}
        return self.classes[name].setdefault(fold(value), value)


def add_samples(cohort: Cohort, sample_ids: Iterable[int]) -> int:
    """Gives how many were not in it before."""
    members = Cohort.samples.through
    new = sorted(set(sample_ids) - set(members.objects.filter(cohort=cohort).values_list("sample", flat=True)))
    return len(bulk.insert(members, cohort_id=cohort.pk, sample_id=new))
