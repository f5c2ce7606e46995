"""Tables for download, laid out so that they can be edited and imported again."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import date
from functools import cache
from typing import Any

from django.http import Http404, HttpResponse

from apps.cohorts.models import Annotation, AnnotationKind
from apps.core.renderers import attachment
from apps.jobs.reports.blocks import Table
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
