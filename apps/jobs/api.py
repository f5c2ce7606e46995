"""The operator's queue, and what the endpoints that start jobs share."""

from rest_framework import serializers

from apps.jobs.queue import QueueViewSet

MAX_WAIT_SECONDS = 60


class WaitSerializer(serializers.Serializer):
    wait = serializers.FloatField(
        min_value=0,
        max_value=MAX_WAIT_SECONDS,
        default=0,
        help_text="Answer when the job ends, or after these seconds.",
    )


routes = [("queue", QueueViewSet)]
