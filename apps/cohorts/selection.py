"""Choosing samples by their annotations, with conditions such as `diagnosis = AML` or `age >= 60`."""

import re
from collections.abc import Collection, Iterable

from django.db.models import Case, Exists, FloatField, Func, OuterRef, Q, QuerySet, TextField, Value, When
from django.db.models.functions import Cast

from apps.cohorts.models import Annotation, AnnotationKind, Cohort, Sample, Study
from apps.projects.models import User
from cytocore.errors import InputError
from cytocore.tables.values import date_readings, parse_number, tidy

MAX_CONDITIONS = 20
SYNTAX = "Such as `label = AML`, `FAB = M3 | M4`, `site != Ulm`, `age >= 60`, or `label =` for those without a value."
_CONDITION = re.compile(r"(.+?)\s*(!=|<=|>=|=|<|>)\s*(.*)")
_NUMBER = r"^([<>]=?)?-?[0-9]{1,99}(\.[0-9]{1,99})?(e[+-]?[0-9]{1,2})?$"
_COMPARISONS = {"<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}


def where(user: User, samples: QuerySet[Sample], conditions: Iterable[str]) -> QuerySet[Sample]:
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


def members_of(cohort_id: int) -> QuerySet:
    """The ids of a cohort's samples, as a subquery that spares a join with the samples themselves."""
    return Cohort.samples.through.objects.filter(cohort=cohort_id).values("sample")


def with_value(samples: QuerySet[Sample], name: str, value: str) -> QuerySet[Sample]:
    """The samples of one class, whatever signs its name holds."""
    named = Annotation.objects.filter(name__iexact=name)
    return samples.filter(_has(named, Q(value__iexact=value)))


def select(
    *,
    user: User,
    project_id: int,
    samples: Collection[int] | None = None,
    cohort: Cohort | None = None,
    study: Study | None = None,
    conditions: Iterable[str] = (),
) -> QuerySet[Sample]:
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


def _meets(named: QuerySet[Annotation], sign: str, value: str) -> Q:
    if not value and sign in ("=", "!="):
        return ~_has(named) if sign == "=" else _has(named)
    # By the value and not by its kind, so that classes such as the stages 1 to 4 can be compared too.
    limit = Func("value", Value("<>="), function="ltrim", output_field=TextField())
    named = named.alias(number=Case(When(value__regex=_NUMBER, then=Cast(limit, FloatField()))))
    if sign in _COMPARISONS:
        if (number := parse_number(value)) is not None:
            return _has(named, _certainly(sign, number))
        if len(dates := date_readings([value])) == 1:
            return _has(named, Q(kind=AnnotationKind.DATE, **{f"value__{_COMPARISONS[sign]}": dates[0][value]}))
        raise InputError(f'"{value}" is neither a number nor a date such as 2024-01-31.', field="where")
    equal = Q()
    for choice in map(str.strip, value.split("|")):
        equal |= Q(value__iexact=choice)
        if (number := parse_number(choice)) is not None:
            equal |= Q(kind=AnnotationKind.NUMBER, number=number) & ~Q(value__regex="^[<>]")
    return _has(named, equal if sign == "=" else ~equal)


def _certainly(sign: str, number: float) -> Q:
    """`>89` is certainly above 60 and above 89, but neither above 95 nor below it."""
    towards, away = ("<", ">") if sign.startswith("<") else (">", "<")
    is_beyond = Q(**{f"number__{_COMPARISONS[sign]}": number}) & ~Q(value__startswith=away)
    return is_beyond | Q(number=number, value__regex=f"^{towards}[^=]")


def _has(named: QuerySet[Annotation], condition: Q | None = None) -> Q:
    """Whether the sample or its patient has such a value."""
    named = named.filter(condition or Q())
    inherited = named.filter(patient=OuterRef("patient"), patient__isnull=False)  # so an index skips the samples' rows
    return Q(Exists(named.filter(sample=OuterRef("pk")))) | Q(Exists(inherited))
