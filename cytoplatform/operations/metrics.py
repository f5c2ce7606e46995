"""Prometheus metrics. They count; they name no project, user or patient."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TypeVar

from django.conf import settings
from django.db import Error
from django.db.models import Count, F, Max, Q, Sum
from django.db.models.functions import Now
from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from apps.files.models import StoredFile
from apps.jobs.models import Job, Part, Status
from cytoplatform.operations.health import CHECKS

Labels = TypeVar("Labels", bound=tuple[str, ...])

REQUEST_SECONDS = Histogram(
    "cytoplatform_request_seconds",
    "The time taken to answer HTTP requests.",
    ["view", "method", "status"],
    buckets=[0.01, 0.03, 0.1, 0.3, 1, 3, 10, 60],
    registry=None,
)


class Installation(Collector):
    """The state of the whole installation, read when it is asked for, so that any web process gives the same."""

    def collect(self) -> Iterator[GaugeMetricFamily]:
        answers = {name: check() is None for name, check in CHECKS.items()}
        yield _gauge("up", "Whether a server answers.", ["server"], {(name,): up for name, up in answers.items()})
        yield _gauge("home_free_bytes", "Free space in the home.", [], {(): shutil.disk_usage(settings.HOME).free})
        if answers["database"]:
            with suppress(Error):
                yield from _stored_state()


def exposition() -> bytes:
    registry = CollectorRegistry()
    registry.register(Installation())
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(registry)
    else:
        registry.register(REQUEST_SECONDS)
    return generate_latest(registry)


def _stored_state() -> Iterator[GaugeMetricFamily]:
    jobs = Job.objects.order_by().values_list("kind", "status").annotate(Count("pk"))
    job_counts = {(kind, status): count for kind, status, count in jobs}
    yield _gauge("jobs", "Jobs in the database.", ["kind", "status"], job_counts)

    waiting, running = Q(status=Status.QUEUED), Q(status=Status.RUNNING)
    queues = {
        queue: Part.objects.filter(queue=queue).aggregate(
            waiting=Count("pk", filter=waiting),
            running=Count("pk", filter=running),
            lapsed=Count("pk", filter=running & Q(renewed__lt=Now() - settings.JOB_LEASE)),
            longest_wait=Max(Now() - F("renewed"), filter=waiting),
        )
        for queue in settings.JOB_QUEUES
    }
    counts = {(queue, state): row[state] for queue, row in queues.items() for state in ("waiting", "running", "lapsed")}
    yield _gauge("parts", "Parts of unfinished jobs.", ["queue", "state"], counts)
    waits = {(queue,): row["longest_wait"].total_seconds() if row["waiting"] else 0 for queue, row in queues.items()}
    yield _gauge("longest_wait_seconds", "How long the oldest waiting part has been in its queue.", ["queue"], waits)

    stored = StoredFile.objects.aggregate(size=Sum("size", default=0))["size"]
    yield _gauge("stored_bytes", "The size of all original files.", [], {(): stored})


def _gauge(name: str, meaning: str, labels: list[str], values: Mapping[Labels, float]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"cytoplatform_{name}", meaning, labels=labels)
    for key, value in values.items():
        gauge.add_metric(key, float(value))
    return gauge
