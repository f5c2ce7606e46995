from django.db.models import QuerySet
from django.http import HttpResponse
from django_filters import rest_framework as filters
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request

from apps.audit.export import COLUMNS, export
from apps.audit.models import Entry
from apps.audit.pagination import LongListPagination
from apps.core.filters import FilterSet, IdFilter
from apps.projects.viewsets import ReadViewSet


class EntrySerializer(serializers.ModelSerializer):
    user = serializers.CharField(source="user.username", allow_null=True, read_only=True)
    before = serializers.DictField(allow_null=True, read_only=True)
    after = serializers.DictField(allow_null=True, read_only=True)

    class Meta:
        model = Entry
        fields = COLUMNS


class EntryFilters(FilterSet):
    user = filters.CharFilter("user__username")
    row = IdFilter("rows", method="filter_row", help_text="The id of a record; give `model` too.")
    since = filters.IsoDateTimeFilter("time", "gte")
    until = filters.IsoDateTimeFilter("time", "lt")

    class Meta:
        model = Entry
        fields = ["project", "via", "action", "model"]

    def filter_row(self, entries: QuerySet[Entry], name: str, value: int) -> QuerySet[Entry]:
        return entries.filter(rows__contains=[value])


class EntryViewSet(ReadViewSet[Entry]):
    """Who changed, read or downloaded what, in the projects that you own."""

    queryset = Entry.objects.select_related("user")
    serializer_class = EntrySerializer
    pagination_class = LongListPagination
    filterset_class = EntryFilters
    search_fields = ["action", "subject", "before", "after", "route"]

    @extend_schema(responses={(200, "text/csv"): OpenApiTypes.STR}, filters=True)
    @action(detail=False)
    def export(self, request: Request) -> HttpResponse:
        return export(self.filter_queryset(self.get_queryset()))


routes = [("audit", EntryViewSet)]
