"""What a cohort or a project holds, counted once after each change so that pages do not grow with it."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from django.db import connection
from django.db.models import Count, Model, Q, QuerySet

from apps.audit import remembering
from apps.cohorts.models import Annotation, AnnotationKind, Cohort, Patient, Sample
from cytocore.names import fold
from cytocore.tables.roles import is_label

Value = TypeVar("Value")
Member = Cohort.samples.through

# Only classes are counted apart: other values may all differ.
_COUNTS = """
    WITH chosen (id, patient_id) AS NOT MATERIALIZED ({samples})
    SELECT name, kind, CASE kind WHEN 'category' THEN value END, count(*) FROM (
        SELECT name, kind, value FROM cohorts_annotation own JOIN chosen ON own.sample_id = chosen.id
        UNION ALL
        SELECT name, kind, value FROM cohorts_annotation shared JOIN chosen USING (patient_id)
        WHERE shared.patient_id IS NOT NULL
    ) found GROUP BY 1, 2, 3 ORDER BY 4 DESC, 1, 3
"""


@dataclass
class AnnotationSummary:
    name: str
    kind: str
    samples: int = 0  # that have a value
    classes: Counter[str] = field(default_factory=Counter)


@dataclass
class CohortSummary:
    samples: int
    patients: int
    assumed_patients: int
    annotations: list[AnnotationSummary]


def remembered(
    project_id: int,
    key: str,
    compute: Callable[[], Value],
    reads: Collection[type[Model]] = (),
    columns: Collection[str] = (),
) -> Value:
    return remembering.remembered([project_id], key, compute, reads, columns)


def cohort_summary(cohort: Cohort) -> CohortSummary:
    count_people = partial(
        cohort.samples.aggregate,
        samples=Count("pk"),
        patients=Count("patient", distinct=True),
        assumed_patients=Count("patient", distinct=True, filter=Q(patient__assumed=True)),
    )
    people = remembered(cohort.project_id, f"cohort-people:{cohort.pk}", count_people, [Member, Sample, Patient])
    count_values = partial(_annotations, cohort.samples.all())
    values = remembered(cohort.project_id, f"cohort-values:{cohort.pk}", count_values, [Member, Sample, Annotation])
    return CohortSummary(**people, annotations=values)


def cohort_sizes(project_id: int) -> dict[int, int]:
    sizes = Member.objects.filter(cohort__project=project_id).values_list("cohort").annotate(Count("pk"))
    return remembered(project_id, "cohort-sizes", lambda: dict(sizes), [Member, Cohort])


def study_sizes(project_id: int) -> dict[int, int]:
    sizes = Patient.objects.filter(project=project_id).order_by().values_list("study").annotate(Count("pk"))
    return remembered(project_id, "study-sizes", lambda: dict(sizes), [Patient])


def project_annotations(project_id: int) -> list[AnnotationSummary]:
    count_values = partial(_annotations, Sample.objects.filter(project=project_id))
    return remembered(project_id, "annotations", count_values, [Sample, Annotation])


def _annotations(samples: QuerySet[Sample]) -> list[AnnotationSummary]:
    """Likely labels come first, then other classes."""
    query, params = samples.order_by().values("pk", "patient").query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT * FROM ({_COUNTS.format(samples=query)}) counts", params)
        rows = cursor.fetchall()
    found: dict[str, AnnotationSummary] = {}
    spellings: dict[tuple[str, str], str] = {}
    for name, kind, value, count in rows:
        summary = found.setdefault(fold(name), AnnotationSummary(name, kind))
        summary.samples += count
        if value is not None:
            summary.classes[spellings.setdefault((summary.name, fold(value)), value)] += count
    return sorted(
        found.values(),
        key=lambda each: (
            len(each.classes) < 2,
            not is_label(each.name),
            each.kind == AnnotationKind.TEXT,
            len(each.classes),
            fold(each.name),
        ),
    )
