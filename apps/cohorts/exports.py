"""Tables for download, laid out so that they can be edited and imported again."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import date
from functools import cache
from typing import Any

from django.http import Http404, HttpResponse

from apps.cohorts.features.source import read_values
from apps.cohorts.models import Annotation, AnnotationKind, FeatureSet, Snapshot
from apps.jobs.reports.blocks import Table
from apps.projects.renderers import attachment
from cytocore.tables.values import fold


def download(table: Table, extension: str) -> HttpResponse:
    if extension not in table.formats:
        raise Http404("A table downloads as csv or xlsx.")
    return attachment(f"{table.key}.{extension}", table.content(extension))


def list_table(key: str, view: Any, omit: Collection[str] = ()) -> Table:
    """All that a list endpoint's filters choose, with a column for each of its fields."""
    rows = view.get_serializer(view.filter_queryset(view.get_queryset()), many=True)
    for name in omit:
        del rows.child.fields[name]
    return Table(key, key, list(rows.child.fields), [[*map(_cell, row.values())] for row in rows.data])


def _cell(value: Any) -> Any:
    """A list, such as a tube's flags, is given by its codes."""
    return " ".join(each["code"] for each in value) if isinstance(value, list) else value


def sample_table(samples: Any) -> Table:
    rows = list(samples.select_related("patient", "study").prefetch_related(None))  # as models, for the audit trail
    names, values = _annotations(samples)
    several = len({row.study_id for row in rows}) > 1
    return Table(
        "samples",
        "Samples",
        ["sample", "patient", *(["study"] if several else []), *names],
        [
            [row.code, row.patient.code, *([row.study.name] if several else []), *values(row.pk, row.patient_id)]
            for row in rows
        ],
    )


def patient_table(patients: Any) -> Table:
    names, own = _values(Annotation.objects.filter(patient__in=patients.values("pk")), "patient")
    rows = patients.select_related("study").prefetch_related(None)
    cells = [[row.code, row.study.name, *(own[row.pk].get(key) for key in names)] for row in rows]
    return Table("patients", "Patients", ["patient", "study", *names.values()], cells)


def feature_table(table: FeatureSet, samples: Any) -> Table:
    """The table's rows for these samples, with their ids and annotations."""
    chosen = samples.filter(feature_rows__table=table, feature_rows__current=True)
    people = sample_table(chosen.order_by("pk"))
    rows = table.rows.filter(sample__in=chosen.values("pk"), current=True).order_by("sample_id")
    values = read_values(table.project_id, list(rows.values_list("pk", flat=True)), table.width).tolist()
    cells = [[*person, *own] for person, own in zip(people.all_rows(), values, strict=True)]
    return Table("features", table.name, [*people.columns, *table.features], cells)


def snapshot_table(snapshot: Snapshot) -> Table:
    frozen = snapshot.frozen
    names = list(frozen.annotations)
    rows = [[each.sample, each.patient, *map(each.annotations.get, names)] for each in frozen.members]
    return Table(f"snapshot-{snapshot.digest[:12]}", "Samples", ["sample", "patient", *names], rows, wide=True)


def _annotations(samples: Any) -> tuple[Iterable[str], Any]:
    shared, of_patients = _values(Annotation.objects.filter(patient__in=samples.values("patient")), "patient")
    own, of_samples = _values(Annotation.objects.filter(sample__in=samples.values("pk")), "sample")
    names = shared | own
    return names.values(), lambda sample, patient: map((of_patients[patient] | of_samples[sample]).get, names)


def _values(annotations: Any, owner: str) -> tuple[dict[str, str], dict[int, dict[str, Any]]]:
    """The annotations' names by key, and each owner's values by key, typed as a spreadsheet should hold them."""
    names: dict[str, str] = {}
    values: dict[int, dict[str, Any]] = defaultdict(dict)
    key = cache(fold)
    for owner_id, name, kind, value in annotations.values_list(owner, "name", "kind", "value"):
        names.setdefault(key(name), name)
        values[owner_id][key(name)] = _READERS.get(kind, str)(value)
    return names, values


def _number(text: str) -> float:
    return int(text) if text.lstrip("-").isdecimal() else float(text)


_READERS: dict[str, Any] = {AnnotationKind.NUMBER: _number, AnnotationKind.DATE: date.fromisoformat}
