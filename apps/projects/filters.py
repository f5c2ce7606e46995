from django import forms
from django.db import models
from django_filters import rest_framework as filters
from rest_framework.pagination import PageNumberPagination


class IdFilter(filters.NumberFilter):
    field_class = forms.IntegerField

    def get_max_validator(self) -> None:
        return None


class FilterSet(filters.FilterSet):
    """Filters relations by plain id: a list of choices would tell which ids exist in other projects."""

    @classmethod
    def filter_for_lookup(cls, field: models.Field, lookup_type: str) -> tuple[type, dict]:
        if field.is_relation and lookup_type == "exact":
            return IdFilter, {}
        return super().filter_for_lookup(field, lookup_type)


class FilterBackend(filters.DjangoFilterBackend):
    filterset_base = FilterSet


class Pagination(PageNumberPagination):
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = 1000
