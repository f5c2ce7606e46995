"""What a cohort or a project holds, counted once after each change so that pages do not grow with it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from django.core.cache import cache
from django.db import connection
from django.db.models import Count, Q

from apps.audit.services import latest_change
from apps.cohorts.models import AnnotationKind, Cohort, Patient, Sample
from cytocore.tables.roles import is_label
from cytocore.tables.values import fold

Value = TypeVar("Value")

# A sample's own value wins over its patient's. Only classes are counted apart: other values may all differ.
_COUNTS = """
    WITH chosen (id, patient_id) AS ({samples})
    SELECT name, kind, CASE kind WHEN 'category' THEN value END, count(*) FROM (
        SELECT name, kind, value FROM cohorts_annotation own JOIN chosen ON own.sample_id = chosen.id
        UNION ALL
        SELECT name, kind, value FROM cohorts_annotation shared JOIN chosen USING (patient_id)
        WHERE NOT EXISTS (SELECT FROM cohorts_annotation WHERE sample_id = chosen.id AND name = shared.name)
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


def remembered(project_id: int, key: str, compute: Callable[[], Value]) -> Value:
    # A slow transaction can commit an earlier entry of the trail unnoticed, so the value also expires.
    value: Any = cache.get_or_set(f"{key}:{project_id}:{latest_change(project_id)}", compute, timeout=300)
    return value


def cohort_summary(cohort: Cohort) -> CohortSummary:
    def summarise() -> CohortSummary:
        counts = cohort.samples.aggregate(
            samples=Count("pk"),
            patients=Count("patient", distinct=True),
            assumed_patients=Count("patient", distinct=True, filter=Q(patient__assumed=True)),
        )
        return CohortSummary(**counts, annotations=_annotations(cohort.samples.all()))

    return remembered(cohort.project_id, f"cohort-summary:{cohort.pk}", summarise)


def cohort_sizes(project_id: int) -> dict[int, int]:
    members = Cohort.samples.through.objects.filter(cohort__project=project_id)
    return remembered(project_id, "cohort-sizes", lambda: dict(members.values_list("cohort").annotate(Count("pk"))))


def study_sizes(project_id: int) -> dict[int, int]:
    patients = Patient.objects.filter(project=project_id).order_by()
    return remembered(project_id, "study-sizes", lambda: dict(patients.values_list("study").annotate(Count("pk"))))


def project_annotations(project_id: int) -> list[AnnotationSummary]:
    return remembered(project_id, "annotations", lambda: _annotations(Sample.objects.filter(project=project_id)))


def _annotations(samples: Any) -> list[AnnotationSummary]:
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
