"""Studies, patients, samples and annotations."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpResponse
from django_filters import rest_framework as filters
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.parsers import JSONParser
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.pagination import LongListPagination
from apps.cohorts import curation, deletion, exports, selection
from apps.cohorts.api.choosing import (
    MAX_ROWS,
    ChangedSerializer,
    SelectionSerializer,
    download_action,
    id_field,
    selected,
)
from apps.cohorts.models import Annotation, AnnotationKind, Patient, Sample, Study
from apps.core.filters import FilterSet, IdFilter
from apps.core.serializers import StrictSerializer, valid_body
from apps.projects.models import Project
from apps.projects.viewsets import RestrictedRelatedField, RestrictedSerializer, WriteViewSet, context_user

MAX_NEW_ROWS = 1000


def value_field(**kwargs: Any) -> serializers.CharField:
    return serializers.CharField(max_length=10_000, allow_null=True, allow_blank=True, **kwargs)


class StudySerializer(RestrictedSerializer):
    class Meta:
        model = Study
        fields = ["id", "project", "name"]


class StudyViewSet(WriteViewSet[Study]):
    """A study is the scope in which the ids of patients and samples are unique."""

    queryset = Study.objects.all()
    serializer_class = StudySerializer
    filterset_fields = ["project", "name"]
    search_fields = ["name"]
    ordering_fields = ["id", "name"]


class ValuesField(serializers.DictField):
    child = value_field()

    def get_attribute(self, row: Patient | Sample) -> dict[str, str]:
        return row.values


class AnnotatedSerializer(RestrictedSerializer):
    annotations = ValuesField(required=False, help_text="By name. Writing sets those given, and null removes one.")

    @transaction.atomic
    def create(self, attrs: dict[str, Any]) -> Patient | Sample:
        values = attrs.pop("annotations", {})
        return self._annotate(super().create(attrs), values)

    def update(self, row: Patient | Sample, attrs: dict[str, Any]) -> Patient | Sample:
        values = attrs.pop("annotations", {})
        return self._annotate(super().update(row, attrs), values)

    def _annotate(self, row: Patient | Sample, values: dict[str, str | None]) -> Patient | Sample:
        sample, patient = (row.pk, None) if isinstance(row, Sample) else (None, row.pk)
        if edits := [curation.Edit(name, value, sample, patient) for name, value in values.items()]:
            try:
                curation.annotate(user=context_user(self.context), project_id=row.project_id, edits=edits)
            except curation.RefusedEdit as error:
                raise serializers.ValidationError({f"annotations.{error.edit.name}": str(error)}) from None
            row.refresh_from_db()
        return row


class PatientSerializer(AnnotatedSerializer):
    class Meta:
        model = Patient
        fields = ["id", "project", "study", "code", "assumed", "annotations"]
        read_only_fields = ["project"]


class SampleSerializer(AnnotatedSerializer):
    patient_code = serializers.CharField(source="patient.code", read_only=True)

    class Meta:
        model = Sample
        fields = ["id", "project", "study", "code", "patient", "patient_code", "annotations"]
        read_only_fields = ["project", "study"]

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        return super().validate(attrs) | ({"study": attrs["patient"].study} if "patient" in attrs else {})


def _refuse_twins(rows: list[dict[str, Any]]) -> None:
    first: dict[tuple[Study, str], int] = {}
    for position, row in enumerate(rows):
        if (twin := first.setdefault((row["study"], row["code"]), position)) != position:
            raise serializers.ValidationError({f"{position}.code": f"Entry {twin} has the same id."}, "unique")


def bulk_creation(serializer: type[AnnotatedSerializer]) -> Callable[..., Response]:
    @extend_schema(request=serializer(many=True), responses={201: serializer(many=True)}, filters=False)
    @action(detail=False, methods=["post"], parser_classes=[JSONParser], pagination_class=None)
    @transaction.atomic
    def bulk(self: WriteViewSet, request: Request) -> Response:
        """Create up to 1,000, all or none."""
        rows = self.get_serializer(data=request.data, many=True, max_length=MAX_NEW_ROWS)
        rows.is_valid(raise_exception=True)
        _refuse_twins(rows.validated_data)
        rows.save()
        return Response(rows.data, status=201)

    return bulk


class PatientFilters(FilterSet):
    cohort = IdFilter(method="filter_cohort")

    class Meta:
        model = Patient
        fields = ["project", "study", "code", "assumed"]

    def filter_cohort(self, patients: QuerySet[Patient], name: str, cohort: int) -> QuerySet[Patient]:
        return patients.filter(pk__in=Sample.objects.filter(cohorts=cohort).values("patient"))


class PatientViewSet(WriteViewSet[Patient]):
    """Patients, by pseudonym. One who has samples cannot be deleted, only withdrawn."""

    queryset = Patient.objects.prefetch_related("annotations")
    serializer_class = PatientSerializer
    pagination_class = LongListPagination
    filterset_class = PatientFilters
    search_fields = ["code"]
    ordering_fields = ["id", "code"]
    bulk = bulk_creation(PatientSerializer)

    @download_action(detail=False)
    def export(self, request: Request, extension: str) -> HttpResponse:
        """All that the filters choose, as one table."""
        return exports.download(exports.patient_table(self.filter_queryset(self.get_queryset())), extension)


class RepeatedField(forms.Field):
    widget = forms.MultipleHiddenInput


@extend_schema_field(serializers.ListField(child=serializers.CharField()))
class WhereFilter(filters.Filter):
    field_class = RepeatedField

    def filter(self, samples: QuerySet[Sample], conditions: list[str] | None) -> QuerySet[Sample]:
        return selection.where(self.parent.request.user, samples, conditions or ())


class SampleFilters(FilterSet):
    cohort = IdFilter("cohorts")
    where = WhereFilter(help_text=f"A condition on an annotation, which may be repeated. {selection.SYNTAX}")

    class Meta:
        model = Sample
        fields = ["project", "study", "patient", "code"]


class AnnotateSerializer(StrictSerializer):
    project = RestrictedRelatedField(queryset=Project.objects.all())
    selection = SelectionSerializer()
    name = serializers.CharField(max_length=200)
    value = value_field(help_text="Null removes the annotation.")
    kind = serializers.ChoiceField(AnnotationKind.choices, required=False)


class SampleViewSet(WriteViewSet[Sample]):
    """Samples, with their own annotations and their patients'."""

    queryset = Sample.objects.prefetch_related("annotations", "patient__annotations")
    serializer_class = SampleSerializer
    pagination_class = LongListPagination
    filterset_class = SampleFilters
    search_fields = ["code", "patient__code"]
    ordering_fields = ["id", "code", "patient"]
    bulk = bulk_creation(SampleSerializer)

    def perform_destroy(self, sample: Sample) -> None:
        deletion.delete_samples(user=self.user, samples=[sample])

    @download_action(detail=False)
    def export(self, request: Request, extension: str) -> HttpResponse:
        """All that the filters choose, as a sheet that can be edited and imported again."""
        return exports.download(exports.sample_table(self.filter_queryset(self.get_queryset())), extension)

    @extend_schema(request=AnnotateSerializer, responses=ChangedSerializer)
    @action(detail=False, methods=["post"])
    def annotate(self, request: Request) -> Response:
        """Give many samples one value."""
        asked = valid_body(AnnotateSerializer, request)
        project_id = asked.pop("project").pk
        samples = selected(self.user, project_id, asked.pop("selection"))
        return Response(
            {"changed": curation.annotate_samples(user=self.user, project_id=project_id, samples=samples, **asked)}
        )


class AnnotationSerializer(RestrictedSerializer):
    kind = serializers.ChoiceField(
        AnnotationKind.choices, required=False, help_text="By default, the kind it has elsewhere."
    )

    class Meta:
        model = Annotation
        fields = ["id", "project", "patient", "sample", "name", "kind", "value"]
        read_only_fields = ["project"]
        extra_kwargs = {"patient": {"required": False}, "sample": {"required": False}}

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        now: dict[str, Any] = {name: attrs.get(name, getattr(self.instance, name, None)) for name in self.Meta.fields}
        if bool(now["patient"]) == bool(now["sample"]):
            raise serializers.ValidationError({"sample": "Name either a patient or a sample."})
        owner = now["sample"] or now["patient"]
        settled = curation.settle_annotation(owner, now["name"], now["kind"], now["value"], replacing=now["id"])
        return super().validate(attrs | settled)


class EditSerializer(StrictSerializer):
    sample = id_field(required=False)
    patient = id_field(required=False)
    name = serializers.CharField(max_length=200)
    value = value_field(help_text="Null removes the annotation.")
    kind = serializers.ChoiceField(AnnotationKind.choices, required=False)

    def validate(self, attrs: dict[str, Any]) -> curation.Edit:
        if ("sample" in attrs) == ("patient" in attrs):
            raise serializers.ValidationError({"sample": "Name either a patient or a sample."})
        return curation.Edit(**attrs)


class EditsSerializer(StrictSerializer):
    project = RestrictedRelatedField(queryset=Project.objects.all())
    edits = serializers.ListField(child=EditSerializer(), max_length=MAX_ROWS)


class AnnotationViewSet(WriteViewSet[Annotation]):
    """Typed values on a patient or a sample."""

    queryset = Annotation.objects.all()
    serializer_class = AnnotationSerializer
    pagination_class = LongListPagination
    filterset_fields = ["project", "patient", "sample", "name", "kind", "value"]
    search_fields = ["name", "value"]
    ordering_fields = ["id", "name", "value"]

    @extend_schema(request=EditsSerializer, responses=ChangedSerializer)
    @action(detail=False, methods=["post"])
    def bulk(self, request: Request) -> Response:
        """Set, replace or remove many values, all or none."""
        asked = valid_body(EditsSerializer, request)
        try:
            changed = curation.annotate(user=self.user, project_id=asked["project"].pk, edits=asked["edits"])
        except curation.RefusedEdit as error:
            field = f"edits.{asked['edits'].index(error.edit)}.{error.field}"
            raise serializers.ValidationError({field: str(error)}) from None
        return Response({"changed": changed})
