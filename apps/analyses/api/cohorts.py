"""A cohort's summary and overview, and its snapshots."""

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.analyses.models import Snapshot
from apps.analyses.overview import FORMATS, overview_file
from apps.analyses.snapshots import dataset_kinds, snapshot_table
from apps.cohorts import exports
from apps.cohorts.api.choosing import download_action
from apps.cohorts.models import Cohort
from apps.cohorts.summaries import cohort_summary
from apps.core.serializers import valid_query
from apps.projects.viewsets import ReadViewSet, RestrictedViewSet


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


class CohortViewSet(RestrictedViewSet[Cohort]):
    queryset = Cohort.objects.all()

    @extend_schema(responses=SummarySerializer)
    @action(detail=True)
    def summary(self, request: Request, pk: str) -> Response:
        """Its size, its classes and its data sets."""
        cohort = self.get_object()
        return Response(SummarySerializer(vars(cohort_summary(cohort)) | {"datasets": dataset_kinds(cohort)}).data)

    @download_action(detail=True, extensions=FORMATS, parameters=[OverviewSerializer])
    def overview(self, request: Request, pk: str, extension: str) -> HttpResponse:
        """Its samples on their first two principal components."""
        asked = valid_query(OverviewSerializer, request)
        return overview_file(self.get_object(), extension=extension, **asked)


class SnapshotSerializer(serializers.ModelSerializer):
    class Meta:
        model = Snapshot
        fields = ["id", "project", "cohort", "job", "digest", "size", "withdrawn"]
        read_only_fields = fields


class SnapshotViewSet(ReadViewSet[Snapshot]):
    """Cohorts as they were when a job was queued."""

    queryset = Snapshot.objects.defer(*Snapshot.BULKY)
    serializer_class = SnapshotSerializer
    filterset_fields = ["project", "cohort", "job", "digest"]
    ordering_fields = ["id", "size"]

    @download_action(detail=True)
    def export(self, request: Request, pk: str, extension: str) -> HttpResponse:
        """Its samples with the annotations that they had."""
        return exports.download(snapshot_table(self.get_object()), extension)
