"""Whether the servers that the platform depends on answer. Each check gives a message for a fault, or None."""

import os

import psycopg
from django.conf import settings
from django.db import connection
from kombu import Connection
from kombu.exceptions import OperationalError
from redis import RedisError

TIMEOUT_SECONDS = 3


def database_fault() -> str | None:
    """By a connection of its own, since the web server's pool would wait for the database to come back."""
    try:
        psycopg.connect(**{"connect_timeout": TIMEOUT_SECONDS, **connection.get_connection_params()}).close()
    except psycopg.Error as error:
        return f"PostgreSQL (DATABASE_URL) does not answer: {_first_line(error)}"
    return None


def queue_fault() -> str | None:
    timeouts = dict.fromkeys(["socket_connect_timeout", "socket_timeout"], TIMEOUT_SECONDS)
    try:
        with Connection(settings.CELERY_BROKER_URL, transport_options=timeouts) as broker:
            broker.ensure_connection(max_retries=0)
    except (OperationalError, RedisError) as error:
        return f"Redis (REDIS_URL) does not answer: {_first_line(error)}"
    return None


def storage_fault() -> str | None:
    if not settings.S3_BUCKET:
        folder = settings.MEDIA_ROOT if settings.MEDIA_ROOT.exists() else settings.HOME
        return None if os.access(folder, os.W_OK) else f"{folder} cannot be written."

    from botocore.exceptions import BotoCoreError, ClientError
    from django.core.files.storage import default_storage

    try:
        default_storage.bucket.meta.client.head_bucket(Bucket=settings.S3_BUCKET)  # type: ignore[attr-defined]
    except (BotoCoreError, ClientError) as error:
        return f"Storage (CYTOPLATFORM_S3_BUCKET) does not answer: {_first_line(error)}"
    return None


CHECKS = {"database": database_fault, "queue": queue_fault, "storage": storage_fault}


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
