"""Cohorts and their members."""

from collections.abc import Callable
from functools import cache, cached_property

from django.db import transaction
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.cohorts import curation, exports
from apps.cohorts.api.choosing import ChangedSerializer, SelectionSerializer, download_action, selected
from apps.cohorts.models import Cohort
from apps.cohorts.summaries import cohort_sizes
from apps.core.serializers import valid_body
from apps.projects.viewsets import (
    RestrictedSerializer,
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
    def save(self, **kwargs: object) -> Cohort:
        asked = self.validated_data.pop("selection", None)
        cohort, user = super().save(**kwargs), context_user(self.context)
        if asked is not None:
            curation.add_to_cohort(user=user, cohort=cohort, samples=selected(user, cohort.project_id, asked))
        return cohort


class CohortViewSet(WriteViewSet[Cohort]):
    """Editable sets of samples."""

    queryset = Cohort.objects.all()
    serializer_class = CohortSerializer
    filterset_fields = ["project", "name"]
    search_fields = ["name", "description"]
    ordering_fields = ["id", "name", "created"]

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

    def _change_members(self, service: Callable[..., int]) -> Response:
        cohort = self.get_writable_object()
        samples = selected(self.user, cohort.project_id, valid_body(SelectionSerializer, self.request))
        return Response({"changed": service(user=self.user, cohort=cohort, samples=samples)})
