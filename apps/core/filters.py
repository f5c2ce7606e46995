"""Lists refuse a query that they do not understand: ignoring it would hand a script the wrong rows."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from django import forms
from django.db import models
from django.db.models import QuerySet
from django_filters import rest_framework as filters
from rest_framework import serializers
from rest_framework.filters import OrderingFilter, SearchFilter
from rest_framework.pagination import PageNumberPagination
from rest_framework.request import Request

from apps.core.serializers import valid_query

if TYPE_CHECKING:  # DRF's views import the settings that name this module
    from rest_framework.views import APIView
    from rest_framework.viewsets import GenericViewSet

COMMON_PARAMETERS = {"ordering", "page", "page_size"}


class IdFilter(filters.NumberFilter):
    field_class = forms.IntegerField

    def get_max_validator(self) -> None:
        return None


class YesOrNoField(forms.Field):
    def to_python(self, value: str | None) -> bool | None:
        if not value:
            return None
        if value.lower() not in ("true", "false", "1", "0"):
            raise forms.ValidationError("Give true or false.", "invalid")
        return value.lower() in ("true", "1")


class BooleanFilter(filters.BooleanFilter):
    field_class = YesOrNoField

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(*args, **kwargs | {"widget": forms.TextInput})


class FilterSet(filters.FilterSet):
    """Filters relations by plain id: a list of choices would tell which ids exist in other projects."""

    @classmethod
    def filter_for_lookup(cls, field: models.Field, lookup_type: str) -> tuple[type, dict]:
        if field.is_relation and lookup_type == "exact":
            return IdFilter, {}
        if isinstance(field, models.BooleanField):
            return BooleanFilter, {}
        return super().filter_for_lookup(field, lookup_type)


class FilterBackend(filters.DjangoFilterBackend):
    filterset_base = FilterSet

    def filter_queryset(self, request: Request, queryset: QuerySet, view: "GenericViewSet") -> QuerySet:
        known = COMMON_PARAMETERS.union(getattr(self.get_filterset_class(view, queryset), "base_filters", ()))
        known |= {"search"} if hasattr(view, "search_fields") else set()
        if not view.detail and (unknown := request.query_params.keys() - known):
            message = f"There is no such parameter. Use {', '.join(sorted(known))}."
            raise serializers.ValidationError(dict.fromkeys(unknown, message), "unknown")
        return super().filter_queryset(request, queryset, view)


class Search(SearchFilter):
    def get_schema_operation_parameters(self, view: "APIView") -> list[dict[str, object]]:
        fields = ", ".join(getattr(view, "search_fields", ())).replace("__", "'s ")
        parameters = super().get_schema_operation_parameters(view) if fields else []
        return [each | {"description": f"Words to find in: {fields}."} for each in parameters]


class Ordering(OrderingFilter):
    def remove_invalid_fields(
        self, queryset: QuerySet, fields: Iterable[str], view: "APIView", request: Request
    ) -> list[str]:
        if super().remove_invalid_fields(queryset, fields, view, request) != list(fields):
            names = [name for name, _ in self.get_valid_fields(queryset, view)]
            raise serializers.ValidationError({"ordering": f"Order by {', '.join(names)}."})
        return [*fields, "pk"]  # rows that tie must not change places between pages


class PageSerializer(serializers.Serializer):
    page_size = serializers.IntegerField(min_value=1, default=100)


class Pagination(PageNumberPagination):
    page_size_query_param = "page_size"
    max_page_size = 1000

    def get_page_size(self, request: Request) -> int:
        return min(valid_query(PageSerializer, request)["page_size"], self.max_page_size)

    def get_schema_operation_parameters(self, view: "APIView") -> list[dict[str, object]]:
        return [
            each | {"schema": {"type": "integer", "minimum": 1}}
            for each in super().get_schema_operation_parameters(view)
        ]
