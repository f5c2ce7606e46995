"""All unfinished jobs, for an operator: who runs what kind of job, and nothing of its data."""

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.jobs import services
from apps.jobs.models import ACTIVE, Job, with_progress
from apps.projects.models import User
from apps.projects.pages import render_page
from apps.projects.requests import ApiRequest, UserRequest


def unfinished_jobs() -> QuerySet[Job]:
    return with_progress(Job.objects.filter(status__in=ACTIVE).select_related("user").defer("params", "result"))


def _require_operator(user: User) -> None:
    if not user.manages_installation:
        raise PermissionDenied("This needs a superuser, with a token that is not limited to a project.")


def queue_view(request: UserRequest) -> HttpResponse:
    _require_operator(request.user)
    if (chosen := request.POST.get("cancel", "")).isdecimal():
        services.cancel(user=request.user, job=get_object_or_404(Job.objects.defer("result"), pk=chosen))
        messages.success(request, f"Job {chosen} is cancelled.")
        return redirect("admin:queue")
    return render_page(request, "jobs/queue.html", "Queue", jobs=unfinished_jobs())


class QueuedJobSerializer(serializers.ModelSerializer):
    user = serializers.CharField(source="user.username")
    progress = serializers.FloatField()
    seconds_left = serializers.FloatField(allow_null=True)

    class Meta:
        model = Job
        fields = ["id", "project", "kind", "user", "status", "progress", "seconds_left", "created", "started"]
        read_only_fields = fields


class QueueViewSet(mixins.ListModelMixin, viewsets.GenericViewSet):
    """The unfinished jobs of all projects, without their data. For superusers."""

    queryset = unfinished_jobs()
    serializer_class = QueuedJobSerializer
    lookup_value_regex = r"\d+"
    ordering_fields = ["id"]
    request: ApiRequest

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        _require_operator(self.request.user)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: ApiRequest, pk: str) -> Response:
        return Response(self.get_serializer(services.cancel(user=request.user, job=self.get_object())).data)
