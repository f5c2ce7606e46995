"""Cohorts, their snapshots, and feature tables."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

from django.db import transaction
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.cohorts import curation, deletion, exports
from apps.cohorts.api.choosing import (
    ChangedSerializer,
    SelectionSerializer,
    download_action,
    id_field,
    selected,
    validated,
)
from apps.cohorts.models import Cohort, FeatureSet, Sample, Snapshot
from apps.cohorts.overview import FORMATS, overview_file
from apps.cohorts.summaries import cohort_sizes, cohort_summary
from apps.projects.filters import FilterSet, IdFilter
from apps.projects.viewsets import (
    DestroyMixin,
    ReadViewSet,
    RestrictedSerializer,
    UpdateMixin,
    WriteViewSet,
    context_user,
)


class CohortSerializer(RestrictedSerializer):
    size = serializers.SerializerMethodField(help_text="The number of samples. `/samples/?cohort=` lists them.")
    selection = SelectionSerializer(write_only=True, required=False, help_text="Samples to add.")

    class Meta:
        model = Cohort
        fields = ["id", "project", "name", "description", "size", "created", "selection"]

    def get_size(self, cohort: Cohort) -> int:
        return self._sizes_in(cohort.project_id).get(cohort.pk, 0)

    @cached_property
    def _sizes_in(self) -> Callable[[int], dict[int, int]]:
        return cache(cohort_sizes)

    @transaction.atomic
    def save(self, **kwargs: Any) -> Cohort:
        asked = self.validated_data.pop("selection", None)
        cohort, user = super().save(**kwargs), context_user(self.context)
        if asked is not None:
            curation.add_to_cohort(user=user, cohort=cohort, samples=selected(user, cohort.project_id, asked))
        return cohort


class AnnotationSummarySerializer(serializers.Serializer):
    name = serializers.CharField()
    kind = serializers.CharField()
    samples = serializers.IntegerField(help_text="How many have a value.")
    classes = serializers.DictField(child=serializers.IntegerField())


class SummarySerializer(serializers.Serializer):
    samples = serializers.IntegerField()
    patients = serializers.IntegerField()
    assumed_patients = serializers.IntegerField(help_text="Samples that stand for a patient, since none was named.")
    annotations = AnnotationSummarySerializer(many=True)
    datasets = serializers.DictField(child=serializers.CharField(), help_text="The kind of each, by name.")


class OverviewSerializer(serializers.Serializer):
    dataset = serializers.CharField(default=None, help_text="Needed when the cohort has several.")
    colour = serializers.CharField(default=None, help_text="An annotation.")


class CohortViewSet(WriteViewSet):
    """Editable sets of samples."""

    queryset = Cohort.objects.all()
    serializer_class = CohortSerializer
    filterset_fields = ["project", "name"]
    search_fields = ["name", "description"]
    ordering_fields = ["id", "name", "created"]

    @extend_schema(responses=SummarySerializer)
    @action(detail=True)
    def summary(self, request: Request, pk: str) -> Response:
        """Its size, its classes and its data sets."""
        return Response(SummarySerializer(cohort_summary(self.get_object())).data)

    @extend_schema(request=SelectionSerializer, responses=ChangedSerializer)
    @action(detail=True, methods=["post"])
    def add(self, request: Request, pk: str) -> Response:
        return self._change_members(curation.add_to_cohort)

    @extend_schema(request=SelectionSerializer, responses=ChangedSerializer)
    @action(detail=True, methods=["post"])
    def remove(self, request: Request, pk: str) -> Response:
        """The samples leave the cohort, and stay in their study."""
        return self._change_members(curation.remove_from_cohort)

    @download_action(detail=True)
    def export(self, request: Request, pk: str, extension: str) -> HttpResponse:
        """Its samples with their annotations."""
        return exports.download(exports.sample_table(self.get_object().samples.all()), extension)

    @download_action(detail=True, extensions=FORMATS, parameters=[OverviewSerializer])
    def overview(self, request: Request, pk: str, extension: str) -> HttpResponse:
        """Its samples on their first two principal components."""
        asked = OverviewSerializer(data=request.query_params)
        asked.is_valid(raise_exception=True)
        return overview_file(self.get_object(), extension=extension, **asked.validated_data)

    def _change_members(self, service: Any) -> Response:
        cohort = self.get_writable_object()
        samples = selected(self.user, cohort.project_id, validated(SelectionSerializer, self.request))
        return Response({"changed": service(user=self.user, cohort=cohort, samples=samples)})


class SnapshotSerializer(serializers.ModelSerializer):
    class Meta:
        model = Snapshot
        fields = ["id", "project", "cohort", "job", "digest", "size", "withdrawn"]
        read_only_fields = fields


class SnapshotViewSet(ReadViewSet):
    """Cohorts as they were when a job was queued."""

    queryset = Snapshot.objects.defer("content")
    serializer_class = SnapshotSerializer
    filterset_fields = ["project", "cohort", "job", "digest"]
    ordering_fields = ["id", "size"]

    @download_action(detail=True)
    def export(self, request: Request, pk: str, extension: str) -> HttpResponse:
        """Its samples with the annotations that they had."""
        return exports.download(exports.snapshot_table(self.get_object()), extension)


class FeatureSetSerializer(RestrictedSerializer):
    class Meta:
        model = FeatureSet
        fields = ["id", "project", "name", "width", "created"]
        read_only_fields = ["project"]


class FeatureSetDetailSerializer(FeatureSetSerializer):
    features = serializers.ListField(child=serializers.CharField(), read_only=True)

    class Meta(FeatureSetSerializer.Meta):
        fields = [*FeatureSetSerializer.Meta.fields, "features"]


class FeatureSetFilters(FilterSet):
    cohort = IdFilter("rows__sample__cohorts", distinct=True)

    class Meta:
        model = FeatureSet
        fields = ["project", "name"]


class OfCohortSerializer(serializers.Serializer):
    cohort = id_field(required=False, help_text="Only this cohort's samples.")


class FeatureSetViewSet(UpdateMixin, DestroyMixin, ReadViewSet):
    """Imported tables of features. Their names are what a job's `dataset` takes."""

    queryset = FeatureSet.objects.all()
    filterset_class = FeatureSetFilters
    search_fields = ["name"]
    ordering_fields = ["id", "name", "created"]

    def get_queryset(self) -> Any:
        return super().get_queryset().defer("features") if self.action == "list" else super().get_queryset()

    def get_serializer_class(self) -> Any:
        return FeatureSetSerializer if self.action == "list" else FeatureSetDetailSerializer

    def perform_destroy(self, table: FeatureSet) -> None:
        deletion.delete_feature_table(user=self.user, table=table)

    @download_action(detail=True, parameters=[OfCohortSerializer])
    def export(self, request: Request, pk: str, extension: str) -> HttpResponse:
        """Its values, with the samples' ids and annotations."""
        table, asked = self.get_object(), OfCohortSerializer(data=request.query_params)
        asked.is_valid(raise_exception=True)
        cohort = asked.validated_data.get("cohort")
        samples = Sample.objects.filter(cohorts=cohort) if cohort else Sample.objects.all()
        return exports.download(exports.feature_table(table, samples), extension)
