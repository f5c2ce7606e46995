from celery import shared_task

from apps.imports import services


@shared_task(name="imports.discard_stale")
def discard_stale() -> None:
    services.discard_stale()
