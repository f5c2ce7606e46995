"""Imports: create one, upload its files, preview it, commit it."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.files.uploadedfile import TemporaryUploadedFile, UploadedFile
from django.shortcuts import get_object_or_404
from django.urls import reverse
from drf_spectacular.extensions import OpenApiSerializerFieldExtension
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import Direction, OpenApiParameter, extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.exceptions import APIException, Throttled
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.serializers import StrictModelSerializer, StrictSerializer, valid_body, valid_query
from apps.files.storage import Opener, opener
from apps.imports import services, staging
from apps.imports.importer import importers
from apps.imports.models import Import, ImportFile
from apps.jobs.api import WaitSerializer
from apps.jobs.waiting import wait
from apps.projects.viewsets import DestroyMixin, ReadViewSet, RestrictedRelatedField, UpdateMixin, context_user

STATES = ["draft", "running", "previewed", "failed", "imported"]


class TooLarge(APIException):
    status_code = 413
    default_code = "too_large"


class OptionsField(serializers.DictField):
    pass


class OptionsSchema(OpenApiSerializerFieldExtension):
    """One alternative for each kind of import."""

    target_class = OptionsField

    def map_serializer_field(self, auto_schema: AutoSchema, direction: Direction) -> dict[str, object]:
        kinds = importers().items()
        return {
            "anyOf": [
                auto_schema._map_serializer(kind.options.serializer(), "request") | {"title": name}
                for name, kind in kinds
            ]
        }


class ImportSerializer(StrictModelSerializer):
    serializer_related_field = RestrictedRelatedField

    kind = serializers.ChoiceField(list(importers()))
    options = OptionsField(required=False, help_text="A change sets those that it names, and leaves the others.")
    state = serializers.ChoiceField(STATES, read_only=True)
    headline = serializers.CharField(source="job.headline", default="", read_only=True)
    error = serializers.CharField(source="job.error", default="", read_only=True)

    class Meta:
        model = Import
        fields = [
            "id", "project", "kind", "cohort_name", "study_name", "options", "state", "headline", "error", "job",
            "cohort", "created", "committed",
        ]  # fmt: skip

    def create(self, attrs: dict[str, Any]) -> Import:
        return services.create_import(user=context_user(self.context), **attrs)

    def update(self, draft: Import, attrs: dict[str, Any]) -> Import:
        for fixed in ("project", "kind"):
            if attrs.pop(fixed, getattr(draft, fixed)) != getattr(draft, fixed):
                raise serializers.ValidationError({fixed: "This cannot change. Start another import."})
        return services.change_import(user=context_user(self.context), draft=draft, **attrs)


class ImportFileSerializer(serializers.ModelSerializer):
    size = serializers.IntegerField(source="stored.size")
    sha256 = serializers.CharField(source="stored.sha256")

    class Meta:
        model = ImportFile
        fields = ["id", "name", "is_sheet", "size", "sha256"]


class UploadSerializer(StrictSerializer):
    data = serializers.ListField(  # type: ignore[assignment]
        child=serializers.FileField(allow_empty_file=True), default=list, help_text="Data files, or zips of them."
    )
    sheet = serializers.ListField(child=serializers.FileField(allow_empty_file=True), default=list)
    path = serializers.ListField(
        child=serializers.CharField(), default=list, help_text="For each data file, its name with its folders."
    )

    def validate(self, attrs: dict[str, Any]) -> list[staging.Incoming]:
        data, sheets = attrs["data"], attrs["sheet"]
        if not data and not sheets:
            raise serializers.ValidationError({"data": "Send files as multipart fields named data or sheet."})
        if len(attrs["path"]) not in (0, len(data)):
            raise serializers.ValidationError({"path": "Give one path for each data file, or none."})
        names = [*(attrs["path"] or [file.name for file in data]), *(file.name for file in sheets)]
        if len(set(names)) < len(names):
            raise serializers.ValidationError({"path": "Two files have the same name. Give their folders in path."})
        return [
            staging.Incoming(staging.clean_name(name), file.size, _opener(file), is_sheet=position >= len(data))
            for position, (name, file) in enumerate(zip(names, [*data, *sheets], strict=True))
        ]


def _opener(file: UploadedFile) -> Opener:
    """Django has streamed a large upload to disk, and holds only a small one in memory."""
    return opener(Path(file.temporary_file_path()) if isinstance(file, TemporaryUploadedFile) else file.read())


class ImportViewSet(mixins.CreateModelMixin, UpdateMixin, DestroyMixin, ReadViewSet):
    """Create an import, post its files, preview it, and commit it. The job's result has the details."""

    queryset = Import.objects.select_related("job").defer("job__result")
    serializer_class = ImportSerializer
    filterset_fields = ["project", "kind", "cohort"]
    search_fields = ["cohort_name", "study_name"]
    ordering_fields = ["id", "created"]

    def initial(self, request: Request, *args: str, **kwargs: str) -> None:
        length = request.headers.get("Content-Length", "")
        if length.isdecimal() and int(length) > settings.IMPORT_MAX_BYTES:  # before any of it is written to disk
            raise TooLarge(f"An import takes {settings.IMPORT_MAX_BYTES / 1e9:g} GB at most.")
        super().initial(request, *args, **kwargs)

    def perform_destroy(self, draft: Import) -> None:
        services.discard_import(user=self.user, draft=draft)

    @extend_schema(responses=ImportFileSerializer(many=True), filters=False)
    @action(detail=True)
    def files(self, request: Request, pk: str) -> Response:
        """The files that wait to be imported. After an interruption, upload only those that are not listed."""
        page = self.paginate_queryset(self.get_object().files.select_related("stored"))
        return self.get_paginated_response(ImportFileSerializer(page, many=True).data)

    @extend_schema(request={"multipart/form-data": UploadSerializer}, responses=ImportSerializer)
    @files.mapping.post
    def upload(self, request: Request, pk: str) -> Response:
        """Add up to 100 files of any size. One replaces an earlier file of its name."""
        draft = self.get_writable_object()
        services.add_files(user=self.user, draft=draft, files=valid_body(UploadSerializer, request))
        return Response(self.get_serializer(self.get_object()).data)

    @extend_schema(parameters=[OpenApiParameter("file", int, OpenApiParameter.PATH)], responses={204: None})
    @action(detail=True, methods=["delete"], url_path=r"files/(?P<file>\d+)")
    def remove_file(self, request: Request, pk: str, file: str) -> Response:
        draft = self.get_writable_object()
        files = draft.files.filter(pk=get_object_or_404(draft.files, pk=file).pk)
        services.remove_files(user=self.user, draft=draft, files=files)
        return Response(status=204)

    @extend_schema(request=None, parameters=[WaitSerializer], responses={202: ImportSerializer})
    @action(detail=True, methods=["post"])
    def preview(self, request: Request, pk: str) -> Response:
        """Queue a job that says what the import would do, and changes nothing."""
        return self._start(commit=False)

    @extend_schema(request=None, parameters=[WaitSerializer], responses={202: ImportSerializer})
    @action(detail=True, methods=["post"])
    def commit(self, request: Request, pk: str) -> Response:
        """Queue the import. It is applied whole or not at all."""
        return self._start(commit=True)

    def _start(self, *, commit: bool) -> Response:
        draft = self.get_writable_object()
        seconds = valid_query(WaitSerializer, self.request)["wait"]
        job = services.start_import(user=self.user, draft=draft, commit=commit)
        if seconds:
            with suppress(Throttled):  # too many are waiting, but the job is queued
                wait(job, seconds)
        location = self.request.build_absolute_uri(reverse("api:jobs-detail", args=[job.pk]))
        return Response(self.get_serializer(self.get_object()).data, status=202, headers={"Location": location})
