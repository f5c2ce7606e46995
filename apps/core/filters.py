"""Lists refuse a query that they do not understand: ignoring it would hand a script the wrong rows."""

from typing import Any

from django import forms
from django.db import models
from django_filters import rest_framework as filters
from rest_framework import serializers
from rest_framework.filters import OrderingFilter, SearchFilter
from rest_framework.pagination import PageNumberPagination

COMMON_PARAMETERS = {"ordering", "page", "page_size"}


class IdFilter(filters.NumberFilter):
    field_class = forms.IntegerField

    def get_max_validator(self) -> None:
        return None


class YesOrNoField(forms.NullBooleanField):
    def to_python(self, value: Any) -> Any:
        if value and value.lower() not in ("true", "false", "1", "0"):
            raise forms.ValidationError("Give true or false.", "invalid")
        return super().to_python(value and value.lower())


class BooleanFilter(filters.BooleanFilter):
    field_class = YesOrNoField

    def __init__(self, *args: Any, **kwargs: Any) -> None:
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

    def filter_queryset(self, request: Any, queryset: Any, view: Any) -> Any:
        known = COMMON_PARAMETERS.union(getattr(self.get_filterset_class(view, queryset), "base_filters", ()))
        known |= {"search"} if hasattr(view, "search_fields") else set()
        if not view.detail and (unknown := request.query_params.keys() - known):
            message = f"There is no such parameter. Use {', '.join(sorted(known))}."
            raise serializers.ValidationError(dict.fromkeys(unknown, message), "unknown")
        return super().filter_queryset(request, queryset, view)


class Search(SearchFilter):
    def get_schema_operation_parameters(self, view: Any) -> list[Any]:
        fields = ", ".join(getattr(view, "search_fields", ())).replace("__", "'s ")
        parameters = super().get_schema_operation_parameters(view) if fields else []
        return [each | {"description": f"Words to find in: {fields}."} for each in parameters]


class Ordering(OrderingFilter):
    def remove_invalid_fields(self, queryset: Any, fields: Any, view: Any, request: Any) -> list[str]:
        if super().remove_invalid_fields(queryset, fields, view, request) != list(fields):
            raise serializers.ValidationError({"ordering": f"Order by {', '.join(view.ordering_fields)}."})
        return [*fields, "pk"]  # rows that tie must not change places between pages


class PageSerializer(serializers.Serializer):
    page_size = serializers.IntegerField(min_value=1, default=100)


class Pagination(PageNumberPagination):
    page_size_query_param = "page_size"
    max_page_size = 1000

    def get_page_size(self, request: Any) -> int:
        asked = PageSerializer(data=request.query_params)
        asked.is_valid(raise_exception=True)
        return min(asked.validated_data["page_size"], self.max_page_size)

    def get_schema_operation_parameters(self, view: Any) -> list[Any]:
        return [
            each | {"schema": {"type": "integer", "minimum": 1}}
            for each in super().get_schema_operation_parameters(view)
        ]
