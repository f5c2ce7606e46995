"""Base classes that put every endpoint and every foreign key under the access rule."""

import copy
import hashlib
from collections.abc import Mapping
from typing import Any, TypeVar

from django.db import models, transaction
from django.db.models import QuerySet
from rest_framework import mixins, serializers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from apps.core.encoding import encode
from apps.core.errors import StaleEdit
from apps.core.serializers import StrictModelSerializer, check_constraints
from apps.projects.documents import DocumentField
from apps.projects.models import ProjectOwned, Restricted, RestrictedQuerySet, User, require
from apps.projects.requests import ApiRequest

Row = TypeVar("Row", bound=Restricted)


def context_user(context: Mapping[str, Any]) -> User:
    return context["user"] if "user" in context else context["request"].user


class RestrictedRelatedField(serializers.PrimaryKeyRelatedField):
    """An id that names only what the user can see, and only in the context's project if there is one.

    Within a project, as in a job's parameters, a row's name serves too.
    """

    default_error_messages = {"does_not_exist": "There is no record with the id {pk_value} that you can use here."}

    def get_queryset(self) -> QuerySet:
        rows = super().get_queryset()
        assert rows is not None
        if isinstance(rows, RestrictedQuerySet):
            rows = rows.restrict(context_user(self.context))
            if issubclass(rows.model, ProjectOwned) and "project" in self.context:
                rows = rows.filter(project=self.context["project"])
        return rows

    def to_internal_value(self, data: object) -> models.Model:
        rows = self.get_queryset()
        takes_names = "project" in self.context and hasattr(rows.model, "name")
        if not (takes_names and isinstance(data, str) and not data.isdecimal() and data.isprintable()):
            return super().to_internal_value(data)
        found = list(rows.filter(name__iexact=data.strip())[:10])
        if not found:
            known = ", ".join(rows.values_list("name", flat=True)[:30]) or "none"
            raise serializers.ValidationError(f'There is none named "{data}". There are: {known}.', "does_not_exist")
        if len(found) > 1:
            ids = ", ".join(str(row.pk) for row in found)
            raise serializers.ValidationError(f'Several are named "{data}". Give one of their ids: {ids}.')
        return found[0]


def version_of(shown: object) -> str:
    """An ETag that covers all that a client saw, such as a sample's annotations."""
    return hashlib.sha256(encode(shown)).hexdigest()[:16]


def expected_version(request: Request) -> str:
    """The ETag in `If-Match`, if any. A proxy that compresses may have made it `W/"…"` or `"…-gzip"`."""
    return request.headers.get("If-Match", "").removeprefix("W/").strip('"*').partition("-")[0]


class RestrictedSerializer(StrictModelSerializer):
    """Runs the model's own `clean`, and keeps a row and all that it names in one project."""

    serializer_related_field = RestrictedRelatedField
    serializer_field_mapping = {
        **serializers.ModelSerializer.serializer_field_mapping,
        DocumentField: serializers.JSONField,
    }

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        model: type[Restricted] = self.Meta.model
        row = copy.copy(self.instance) if isinstance(self.instance, Restricted) else model()
        project_before = row.project_id
        for field in row._meta.concrete_fields:
            if field.name in attrs:
                setattr(row, field.name, attrs[field.name])
        if project_before not in (None, row.project_id):
            raise serializers.ValidationError({"project": "A record cannot move to another project."})
        row.clean()
        if isinstance(row, ProjectOwned):
            for field in row._meta.many_to_many:
                row.check_same_project(field.name, attrs.get(field.name, ()))
            require(context_user(self.context), row.write_action, row.project_id)
            check_constraints(row)
            attrs["project"] = row.project
        return attrs


class RestrictedViewSet(viewsets.GenericViewSet[Row]):
    lookup_value_regex = r"\d+"
    ordering_fields = ["id"]
    request: ApiRequest

    @property
    def user(self) -> User:
        return self.request.user

    def get_queryset(self) -> QuerySet[Row]:
        rows = super().get_queryset()
        assert isinstance(rows, RestrictedQuerySet)
        return rows.restrict(self.user)

    def get_writable_object(self) -> Row:
        row = self.get_object()
        require(self.user, row.write_action, row.project_id)
        return row

    def lock_unchanged_object(self) -> Row:
        row = self.get_writable_object()
        row.refresh_from_db(from_queryset=type(row).objects.select_for_update(no_key=True))
        if (expected := expected_version(self.request)) and expected != version_of(self.get_serializer(row).data):
            raise StaleEdit
        return row


def _versioned(shown: object) -> Response:
    return Response(shown, headers={"ETag": f'"{version_of(shown)}"'})


class ReadViewSet(mixins.ListModelMixin, RestrictedViewSet[Row]):
    def retrieve(self, request: Request, *args: str, **kwargs: str) -> Response:
        return _versioned(self.get_serializer(self.get_object()).data)


class UpdateMixin(RestrictedViewSet[Row]):
    @transaction.atomic
    def partial_update(self, request: Request, *args: str, **kwargs: str) -> Response:
        serializer = self.get_serializer(self.lock_unchanged_object(), data=request.data, partial=True)
        serializer.is_valid(raise_exception=True)
        self.perform_update(serializer)
        return _versioned(serializer.data)

    def perform_update(self, serializer: BaseSerializer[Row]) -> None:
        serializer.save()


class DestroyMixin(RestrictedViewSet[Row]):
    @transaction.atomic
    def destroy(self, request: Request, *args: str, **kwargs: str) -> Response:
        self.perform_destroy(self.lock_unchanged_object())
        return Response(status=204)

    def perform_destroy(self, row: Row) -> None:
        row.delete()


class WriteViewSet(mixins.CreateModelMixin, UpdateMixin[Row], DestroyMixin[Row], ReadViewSet[Row]):
    @transaction.atomic
    def create(self, request: Request, *args: str, **kwargs: str) -> Response:
        return super().create(request, *args, **kwargs)
