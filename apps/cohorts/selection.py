"""Choosing samples by their annotations, with conditions such as `diagnosis = AML` or `age >= 60`."""

import re
from collections.abc import Iterable
from typing import Any

from django.db.models import Case, Exists, FloatField, OuterRef, Q, When
from django.db.models.functions import Cast

from apps.cohorts.models import Annotation, AnnotationKind, Cohort, Sample
from apps.projects.models import User
from cytocore.errors import InputError
from cytocore.tables.values import date_readings, parse_number, tidy

MAX_CONDITIONS = 20
SYNTAX = "Such as `label = AML`, `FAB = M3 | M4`, `site != Ulm`, `age >= 60`, or `label =` for those without a value."
_CONDITION = re.compile(r"(.+?)\s*(!=|<=|>=|=|<|>)\s*(.*)")
_COMPARISONS = {"<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}


def where(user: User, samples: Any, conditions: Iterable[str]) -> Any:
    """The samples that meet all the conditions. One that lacks a value meets only `name =`."""
    asked = [condition for condition in map(tidy, conditions) if condition]
    if len(asked) > MAX_CONDITIONS:
        raise InputError(f"Use {MAX_CONDITIONS} conditions at most.", field="where")
    for condition in asked:
        parts = _CONDITION.fullmatch(condition)
        if parts is None:
            raise InputError(f'"{condition}" is not a condition. {SYNTAX.replace("`", "")}', field="where")
        name, sign, value = parts.groups()
        named = Annotation.objects.filter(name__iexact=name)
        if not named.restrict(user).exists():
            raise InputError(f'There is no annotation "{name}".', field="where")
        samples = samples.filter(_meets(named, sign, value))
    return samples


def members_of(cohort_id: int) -> Any:
    """The ids of a cohort's samples, as a subquery that spares a join with the samples themselves."""
    return Cohort.samples.through.objects.filter(cohort=cohort_id).values("sample")


def with_value(samples: Any, name: str, value: str) -> Any:
    """The samples of one class, whatever signs its name holds."""
    named = Annotation.objects.filter(name__iexact=name)
    return samples.filter(_has(named, Q(value__iexact=value)))


def select(
    *,
    user: User,
    project_id: int,
    samples: Any = None,
    cohort: Any = None,
    study: Any = None,
    conditions: Iterable[str] = (),
) -> Any:
    """The project's samples that are among `samples`, in the cohort, in the study, and meet the conditions."""
    chosen = Sample.objects.restrict(user).filter(project=project_id)
    if samples is not None:
        chosen = chosen.filter(pk__in=samples)
        if unknown := set(samples) - set(chosen.values_list("pk", flat=True)):
            raise InputError(f"The project has no sample with the id {min(unknown)}.", field="samples")
    if cohort:
        chosen = chosen.filter(cohorts=cohort)
    if study:
        chosen = chosen.filter(study=study)
    return where(user, chosen, conditions)


def _meets(named: Any, sign: str, value: str) -> Q:
    if not value and sign in ("=", "!="):
        return ~_has(named) if sign == "=" else _has(named)
    # The cast is tried only on values that were checked to be numbers.
    named = named.alias(number=Case(When(kind=AnnotationKind.NUMBER, then=Cast("value", FloatField()))))
    if sign in _COMPARISONS:
        if (number := parse_number(value)) is not None:
            return _has(named, Q(**{f"number__{_COMPARISONS[sign]}": number}))
        if len(dates := date_readings([value])) == 1:
            return _has(named, Q(kind=AnnotationKind.DATE, **{f"value__{_COMPARISONS[sign]}": dates[0][value]}))
        raise InputError(f'"{value}" is neither a number nor a date such as 2024-01-31.', field="where")
    equal = Q()
    for choice in map(str.strip, value.split("|")):
        equal |= Q(value__iexact=choice)
        if (number := parse_number(choice)) is not None:
            equal |= Q(kind=AnnotationKind.NUMBER, number=number)
    return _has(named, equal if sign == "=" else ~equal)


def _has(named: Any, condition: Q | None = None) -> Q:
    """A sample's own value wins over its patient's."""
    own = named.filter(sample=OuterRef("pk"))
    inherited = named.filter(patient=OuterRef("patient"), patient__isnull=False)  # so an index skips the samples' rows
    if condition is None:
        return Q(Exists(own)) | Q(Exists(inherited))
    return Q(Exists(own.filter(condition))) | (Q(Exists(inherited.filter(condition))) & ~Q(Exists(own)))
