"""Whether the servers that the platform depends on answer."""

from django.conf import settings
from django.db import Error, connection
from kombu import Connection
from kombu.exceptions import OperationalError
from redis import RedisError


def database_fault() -> str | None:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error as error:
        connection.close()
        return f"PostgreSQL (DATABASE_URL) does not answer: {_first_line(error)}"
    return None


def queue_fault() -> str | None:
    try:
        with Connection(settings.CELERY_BROKER_URL, transport_options={"socket_connect_timeout": 5}) as broker:
            broker.ensure_connection(max_retries=0)
    except (OperationalError, RedisError) as error:
        return f"Redis (REDIS_URL) does not answer: {_first_line(error)}"
    return None


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
