"""Tables for download, laid out so that they can be edited and imported again."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import date
from functools import cache

from django.db.models import QuerySet
from django.http import Http404, HttpResponse
from rest_framework.generics import GenericAPIView
from rest_framework.serializers import Serializer

from apps.cohorts.models import Annotation, AnnotationKind, Patient, Sample
from apps.core.renderers import attachment
from apps.jobs.reports.blocks import Table
from cytocore.names import fold

Cell = str | float | date


def download(table: Table, extension: str) -> HttpResponse:
    if extension not in table.formats:
        raise Http404("A table downloads as csv or xlsx.")
    return attachment(f"{table.key}.{extension}", table.content(extension))


def list_table(key: str, view: GenericAPIView, omit: Collection[str] = ()) -> Table:
    """All that a list endpoint's filters choose, with a column for each of its fields."""
    serializer = view.get_serializer()
    assert isinstance(serializer, Serializer)
    for name in omit:
        del serializer.fields[name]
    rows = map(serializer.to_representation, view.filter_queryset(view.get_queryset()))
    return Table(key, key, list(serializer.fields), [[*map(_cell, row.values())] for row in rows])


def _cell(value: object) -> object:
    """A list, such as a tube's flags, is given by its codes."""
    return " ".join(each["code"] for each in value) if isinstance(value, list) else value


def sample_table(samples: QuerySet[Sample]) -> Table:
    rows = list(samples.select_related("patient", "study").prefetch_related(None))  # as models, for the audit trail
    values = _Values(samples.values("patient"), samples.values("pk"))
    if len({row.study_id for row in rows}) > 1:
        ids = ["sample", "patient", "study"]
        cells = [[row.code, row.patient.code, row.study.name, *values.of(row.patient_id, row.pk)] for row in rows]
    else:
        ids = ["sample", "patient"]
        cells = [[row.code, row.patient.code, *values.of(row.patient_id, row.pk)] for row in rows]
    return Table("samples", "Samples", [*ids, *values.names.values()], cells)


def patient_table(patients: QuerySet[Patient]) -> Table:
    """With their samples' annotations. Where one row for a patient cannot say it all, each sample has a row."""
    samples = Sample.objects.filter(patient__in=patients.values("pk"))
    values = _Values(patients.values("pk"), samples.values("pk"))
    theirs: dict[int, list[tuple[int | None, str]]] = defaultdict(list)
    for pk, patient_id, code in samples.values_list("pk", "patient", "code"):
        theirs[patient_id].append((pk, code))
    people = list(patients.select_related("study").prefetch_related(None))
    rows = [
        (patient.code, patient.study.name, code, *values.of(patient.pk, pk))
        for patient in people
        for pk, code in theirs[patient.pk] or [(None, "")]
    ]
    without_samples = list(dict.fromkeys((patient, study, *own) for patient, study, _, *own in rows))
    if len(without_samples) == len(people) and not any(patient.assumed for patient in people):
        return Table("patients", "Patients", ["patient", "study", *values.names.values()], without_samples)
    return Table("patients", "Patients", ["patient", "study", "sample", *values.names.values()], rows)


class _Values:
    """The annotations of some patients and samples, typed as a spreadsheet should hold them."""

    def __init__(self, patient_ids: Iterable[object], sample_ids: Iterable[object]) -> None:
        self.names: dict[str, str] = {}  # by key, as studies may spell one differently
        self._values: dict[tuple[str, int | None], dict[str, Cell]] = defaultdict(dict)
        key = cache(fold)
        for level, ids in (("patient", patient_ids), ("sample", sample_ids)):
            rows = Annotation.objects.filter(**{f"{level}__in": ids})
            for owner, name, kind, value in rows.values_list(level, "name", "kind", "value"):
                self.names.setdefault(key(name), name)
                self._values[level, owner][key(name)] = _typed(kind, value)

    def of(self, patient: int, sample: int | None) -> list[Cell | None]:
        own = self._values["patient", patient] | self._values["sample", sample]
        return [own.get(key) for key in self.names]


def _typed(kind: str, text: str) -> Cell:
    if kind == AnnotationKind.NUMBER and text[0] not in "<>":
        return int(text) if text.lstrip("-").isdecimal() else float(text)
    return date.fromisoformat(text) if kind == AnnotationKind.DATE else text
