from celery import shared_task
from django.core.management import call_command

from apps.projects.submissions import forget_old_submissions


@shared_task(name="logins.forget_ended")
def forget_ended() -> None:
    call_command("clearsessions")


@shared_task(name="logins.forget_submissions")
def forget_submissions() -> None:
    forget_old_submissions()
