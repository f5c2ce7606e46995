"""Messages to the workers. Each says only that its queue has a part waiting, and losing one loses nothing."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import transaction
from django.utils.module_loading import import_string

from apps.jobs.models import Part

if TYPE_CHECKING:
    from celery import Celery

logger = logging.getLogger(__name__)


def publish_on_commit(parts: Sequence[Part]) -> None:
    transaction.on_commit(lambda: _publish(parts))


def waiting_messages(queue: str) -> int:
    with _app().connection_for_write() as connection:
        return int(connection.default_channel.queue_declare(queue).message_count)


def _publish(parts: Sequence[Part]) -> None:
    try:
        for part in parts:
            _app().send_task("jobs.run_next", [part.queue], queue=part.queue, ignore_result=True, retry=False)
    except Exception as error:  # the job is safely stored, so no fault of the broker may fail the request
        logger.warning("Could not publish parts (%s); recovery will.", type(error).__name__)


def _app() -> "Celery":
    return import_string(settings.JOB_PUBLISHER)
