"""Feature tables."""

from django.db.models import QuerySet
from django.http import HttpResponse
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.serializers import BaseSerializer

from apps.cohorts import exports
from apps.cohorts.api.choosing import download_action, id_field
from apps.cohorts.models import Sample
from apps.core.filters import FilterSet, IdFilter
from apps.core.serializers import valid_query
from apps.imports import feature_tables
from apps.imports.models import FeatureSet
from apps.projects.viewsets import DestroyMixin, ReadViewSet, RestrictedSerializer, UpdateMixin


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


class FeatureSetViewSet(UpdateMixin[FeatureSet], DestroyMixin[FeatureSet], ReadViewSet[FeatureSet]):
    """Imported tables of features. Their names are what a job's `dataset` takes."""

    queryset = FeatureSet.objects.all()
    filterset_class = FeatureSetFilters
    search_fields = ["name"]
    ordering_fields = ["id", "name", "created"]

    def get_queryset(self) -> QuerySet[FeatureSet]:
        return super().get_queryset().defer("features") if self.action == "list" else super().get_queryset()

    def get_serializer_class(self) -> type[BaseSerializer]:
        return FeatureSetSerializer if self.action == "list" else FeatureSetDetailSerializer

    def perform_destroy(self, table: FeatureSet) -> None:
        feature_tables.delete_table(user=self.user, table=table)

    @download_action(detail=True, parameters=[OfCohortSerializer])
    def export(self, request: Request, pk: str, extension: str) -> HttpResponse:
        """Its values, with the samples' ids and annotations."""
        table = self.get_object()
        cohort = valid_query(OfCohortSerializer, request).get("cohort")
        samples = Sample.objects.filter(cohorts=cohort) if cohort else Sample.objects.all()
        return exports.download(feature_tables.export(table, samples), extension)
