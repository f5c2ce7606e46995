"""How a request names many samples, or a file to download."""

from collections.abc import Callable, Sequence
from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.decorators import action

from apps.cohorts import selection
from apps.cohorts.models import Cohort, Sample, Study
from apps.core.serializers import StrictSerializer
from apps.projects.models import User
from apps.projects.viewsets import RestrictedRelatedField

MAX_ROWS = 50_000
View = Callable[..., HttpResponseBase]


def id_field(**kwargs: Any) -> serializers.IntegerField:
    return serializers.IntegerField(min_value=1, max_value=2**63 - 1, **kwargs)


class SelectionSerializer(StrictSerializer):
    """The samples that meet all that is given. A misspelled key is refused, since it would choose too many."""

    samples = serializers.ListField(child=id_field(), required=False, max_length=MAX_ROWS)
    cohort = RestrictedRelatedField(queryset=Cohort.objects.all(), required=False)
    study = RestrictedRelatedField(queryset=Study.objects.all(), required=False)
    where = serializers.ListField(child=serializers.CharField(), required=False, help_text=selection.SYNTAX)

    def validate(self, attrs: dict[str, object]) -> dict[str, object]:
        if "samples" not in attrs and not any(attrs.values()):
            raise serializers.ValidationError("Name samples, a cohort, a study or a condition.")
        return attrs


class ChangedSerializer(serializers.Serializer):
    changed = serializers.IntegerField()


def selected(user: User, project_id: int, asked: dict[str, Any]) -> QuerySet[Sample]:
    named = {key: value for key, value in asked.items() if key != "where"}
    return selection.select(user=user, project_id=project_id, conditions=asked.get("where", ()), **named)


def download_action(
    *,
    detail: bool,
    extensions: tuple[str, ...] = ("csv", "xlsx"),
    parameters: Sequence[type[serializers.Serializer]] = (),
) -> Callable[[View], View]:
    """Routes a method to `<its name>/<extension>/`."""

    def decorate(method: View) -> View:
        extension = OpenApiParameter("extension", str, OpenApiParameter.PATH, enum=extensions)
        schema = extend_schema(
            parameters=[extension, *parameters], responses={(200, "*/*"): OpenApiTypes.BINARY}, filters=not detail
        )
        return schema(action(detail=detail, url_path=rf"{method.__name__}/(?P<extension>\w+)")(method))

    return decorate
