"""The base of the commands that work in a project and follow jobs."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import InterfaceError, OperationalError, connection
from django.db.models.signals import post_save

from apps.audit.actors import acting
from apps.audit.models import Via
from apps.core.errors import Conflict, refusal_of
from apps.jobs import services
from apps.jobs.models import Job, Status
from apps.jobs.reports.blocks import Report
from apps.jobs.reports.terminal import print_report
from apps.jobs.waiting import wait
from apps.projects.models import Project, User
from apps.projects.services import DEFAULT_PROJECT, ensure_default_owner, find_project

DATABASE_PATIENCE_SECONDS = 60


class ProjectCommand(BaseCommand):
    """Subclasses write `work`, where `self.user` and `self.project` are set."""

    requires_system_checks: list[str] = []
    creates_project = False  # whether --project may name a new one
    user: User
    project: Project

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--project", default=DEFAULT_PROJECT, help="its name or id (default: %(default)s)")
        parser.add_argument("--user", help="the user to act as (default: admin)")

    def handle(self, *, project: str, user: str | None, **options: Any) -> None:
        found = User.objects.filter(username=user, is_active=True).first() if user else ensure_default_owner()
        if found is None:
            raise CommandError(f'There is no active user "{user}".')
        self.user = found
        try:
            with acting(lambda: self.user.pk, Via.COMMAND), _cancelling_at_ctrl_c():
                self.project = find_project(self.user, project, create=self.creates_project)
                self.work(**options)
        except Exception as error:
            if reason := refusal_of(error):
                raise CommandError(reason) from None
            raise

    def work(self, **options: Any) -> None:
        raise NotImplementedError

    def follow(self, job: Job) -> Job:
        return follow(job)

    def show(self, report: Report) -> None:
        print_report(report, self.stdout._out)


def follow(job: Job) -> Job:
    """Draw the job's progress until it succeeds."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(job.title, total=1)
        activity = ""
        while job.is_active:
            job = _wait_through_outage(job)
            bar.update(task, completed=job.progress)
            if job.status == Status.RUNNING and job.activity != activity and not bar.console.is_terminal:
                print(activity := job.activity, file=sys.stderr)
    if job.status != Status.SUCCEEDED:
        raise CommandError(job.error or "The job was cancelled.")
    return job


@contextmanager
def _cancelling_at_ctrl_c() -> Iterator[None]:
    """Each job is noted as it is stored, since Ctrl-C may come before the service that queues it has returned."""
    queued: list[Job] = []

    def note(instance: Job, created: bool, **_: object) -> None:
        if created:
            queued.append(instance)

    post_save.connect(note, Job)
    try:
        yield
    except KeyboardInterrupt:
        connection.close()  # it may have been interrupted in mid-sentence
        for job in queued:
            with suppress(Conflict):
                services.cancel(user=job.user, job=job)
        raise
    finally:
        post_save.disconnect(note, Job)


def _wait_through_outage(job: Job) -> Job:
    deadline = time.monotonic() + DATABASE_PATIENCE_SECONDS
    while True:
        try:
            return wait(job, 0.25)
        except (OperationalError, InterfaceError):
            if time.monotonic() > deadline:
                raise
            connection.close()
            time.sleep(1)
