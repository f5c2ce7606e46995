from collections.abc import Mapping

from django.db.models import F, QuerySet
from django.urls import reverse
from drf_spectacular.extensions import OpenApiSerializerExtension
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import Direction, OpenApiParameter, extend_schema, extend_schema_field
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.exceptions import Throttled
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from apps.analyses.analysis import analyses
from apps.analyses.services import queue_analysis, run_anew
from apps.cohorts.models import Cohort
from apps.core.errors import Conflict
from apps.core.filters import FilterSet, IdFilter
from apps.core.serializers import StrictSerializer, valid_body, valid_query
from apps.jobs import services
from apps.jobs.api import WaitSerializer
from apps.jobs.kinds import kind_of, report_of, result_of
from apps.jobs.models import Job, Status, with_progress
from apps.jobs.reports.blocks import Report
from apps.jobs.reports.views import ReportEndpoints
from apps.jobs.results import Result
from apps.jobs.schema import ResultSerializer
from apps.jobs.waiting import wait
from apps.projects.viewsets import ReadViewSet, RestrictedRelatedField


class JobSerializer(serializers.ModelSerializer):
    params = serializers.JSONField(help_text="With every default filled in.")
    user = serializers.CharField(source="user.username")
    cohort = serializers.IntegerField(source="cohort_id", allow_null=True)
    snapshot = serializers.IntegerField(source="snapshot_pk", allow_null=True)
    withdrawn = serializers.IntegerField(allow_null=True, help_text="How many of its samples were withdrawn since.")
    activity = serializers.CharField()
    progress = serializers.FloatField(help_text="From 0 to 1.")
    seconds_left = serializers.FloatField(allow_null=True)

    class Meta:
        model = Job
        fields = [
            "id", "project", "kind", "cohort", "snapshot", "subject", "params", "user", "status", "activity",
            "progress", "seconds_left", "headline", "error", "withdrawn", "version", "created", "started", "finished",
        ]  # fmt: skip
        read_only_fields = fields


class JobDetailSerializer(JobSerializer):
    cohort_changed = serializers.SerializerMethodField(help_text="Whether the cohort differs from the snapshot now.")
    result = serializers.SerializerMethodField()

    class Meta(JobSerializer.Meta):
        fields = [*JobSerializer.Meta.fields, "cohort_changed", "result"]

    @extend_schema_field(ResultSerializer(allow_null=True))
    def get_result(self, job: Job) -> Result | None:
        return result_of(job)

    def get_cohort_changed(self, job: Job) -> bool:
        return job.status == Status.SUCCEEDED and job.pk in kind_of(job).outdated([job])


class NewJobSerializer(StrictSerializer):
    kind = serializers.CharField()
    cohort = RestrictedRelatedField(queryset=Cohort.objects.all())
    params = serializers.DictField(default=dict)


class NewJobSchema(OpenApiSerializerExtension):
    """One alternative for each kind, with its own typed parameters."""

    target_class = NewJobSerializer

    def map_serializer(self, auto_schema: AutoSchema, direction: Direction) -> dict[str, object]:
        alternatives = []
        for name, kind in analyses().items():
            params = auto_schema._map_serializer(kind.params.serializer(), direction) | {"additionalProperties": False}
            alternatives.append(
                {
                    "title": name,
                    "description": kind.description,
                    "type": "object",
                    "required": ["kind", "cohort", *(["params"] if params.get("required") else [])],
                    "properties": {
                        "kind": {"type": "string", "enum": [name]},
                        "cohort": {"type": "integer"},
                        "params": params,
                    },
                }
            )
        return {"oneOf": alternatives}


class JobFilters(FilterSet):
    cohort = IdFilter("snapshot__cohort")

    class Meta:
        model = Job
        fields = ["project", "kind", "status"]


class JobViewSet(ReportEndpoints[Job], mixins.DestroyModelMixin, ReadViewSet[Job]):
    """Jobs, with their progress and results."""

    queryset = with_progress(Job.objects.select_related("user")).annotate(
        cohort_id=F("snapshot__cohort"), snapshot_pk=F("snapshot"), withdrawn=F("snapshot__withdrawn")
    )
    filterset_class = JobFilters
    ordering_fields = ["id", "created", "finished"]
    search_fields = ["subject", "headline"]

    def get_queryset(self) -> QuerySet[Job]:
        jobs = super().get_queryset()
        return jobs.defer("result") if self.action in ("list", "retrieve", "result") else jobs  # `_show` loads it

    def present(self, row: Job) -> Report:
        return report_of(row)

    def get_serializer_class(self) -> type[BaseSerializer]:
        return JobSerializer if self.action == "list" else JobDetailSerializer

    @extend_schema(
        request={"application/json": NewJobSerializer},
        responses={202: JobDetailSerializer},
        parameters=[
            WaitSerializer,
            OpenApiParameter(
                "Idempotency-Key", str, OpenApiParameter.HEADER, description="Repeating it gives the same job."
            ),
        ],
    )
    def create(self, request: Request) -> Response:
        """Check the parameters, freeze the cohort and queue the job."""
        asked = valid_body(NewJobSerializer, request)
        seconds = self._seconds_to_wait()
        key = request.headers.get("Idempotency-Key", "")
        if len(key) > 255 or not key.isprintable():
            raise serializers.ValidationError({"Idempotency-Key": "Use at most 255 printable characters."})
        return self._accepted(queue_analysis(user=self.user, idempotency_key=key, **asked), seconds)

    @extend_schema(parameters=[WaitSerializer])
    def retrieve(self, request: Request, *args: str, **kwargs: str) -> Response:
        return Response(self._show(self.get_object(), self._seconds_to_wait()))

    @extend_schema(responses=ResultSerializer, parameters=[WaitSerializer])
    @action(detail=True)
    def result(self, request: Request, pk: str) -> Response:
        """The result alone; 409 unless the job has succeeded."""
        job = self._show(self.get_object(), self._seconds_to_wait())
        if job["status"] != Status.SUCCEEDED:
            raise Conflict(str(job["error"] or f"The job is {job['status']}."))
        return Response(job["result"])

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: str) -> Response:
        return Response(self._show(services.cancel(user=self.user, job=self.get_object())))

    @extend_schema(request=None, responses={202: JobDetailSerializer})
    @action(detail=True, methods=["post"])
    def again(self, request: Request, pk: str) -> Response:
        """Run it again on the same snapshot, with the same parameters."""
        return self._accepted(services.run_again(user=self.user, job=self.get_object()))

    @extend_schema(request=None, responses={202: JobDetailSerializer})
    @action(detail=True, methods=["post"])
    def anew(self, request: Request, pk: str) -> Response:
        """Run the same parameters on the cohort as it is today."""
        return self._accepted(run_anew(user=self.user, job=self.get_object()))

    def perform_destroy(self, job: Job) -> None:
        services.delete_job(user=self.user, job=job)

    def _seconds_to_wait(self) -> float:
        return valid_query(WaitSerializer, self.request)["wait"]

    def _show(self, job: Job, seconds: float = 0) -> Mapping[str, object]:
        if seconds and job.is_active:
            wait(job, seconds)
        return self.get_serializer(self.get_queryset().defer(None).get(pk=job.pk)).data

    def _accepted(self, job: Job, seconds: float = 0) -> Response:
        location = self.request.build_absolute_uri(reverse("api:jobs-detail", args=[job.pk]))
        try:
            shown = self._show(job, seconds)
        except Throttled:  # too many are waiting, but the job is queued, and a refusal would have it sent again
            shown = self._show(job)
        return Response(shown, status=202, headers={"Location": location})
