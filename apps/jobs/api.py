"""The operator's queue, and what the endpoints that start jobs share."""

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.jobs import services
from apps.jobs.models import Job
from apps.jobs.queue import require_operator, unfinished_jobs
from apps.projects.requests import ApiRequest

MAX_WAIT_SECONDS = 60


class WaitSerializer(serializers.Serializer):
    wait = serializers.FloatField(
        min_value=0,
        max_value=MAX_WAIT_SECONDS,
        default=0,
        help_text="Answer when the work ends, or after these seconds.",
    )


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
        require_operator(self.request.user)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: ApiRequest, pk: str) -> Response:
        return Response(self.get_serializer(services.cancel(user=request.user, job=self.get_object())).data)


routes = [("queue", QueueViewSet)]
