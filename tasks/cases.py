from celery import shared_task

from apps.cases.services import progress


@shared_task(name="cases.advance")
def advance() -> None:
    progress.advance_due()
