from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import transaction

from apps.jobs import services
from apps.jobs.models import Status
from apps.jobs.queue import unfinished_jobs
from apps.jobs.reports.blocks import Report, Table
from apps.jobs.reports.terminal import print_report


class Command(BaseCommand):
    help = "List the unfinished jobs of all projects, without their data, or cancel one."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--cancel", type=int, metavar="JOB", help="a job's number")

    def handle(self, *, cancel: int | None, **options: object) -> None:
        if cancel is not None:
            _cancel(cancel)
        columns = ["Job", "Kind", "Project no.", "User", "Status", "Done"]
        rows = [
            [job.pk, job.title, job.project_id, job.user, job.activity, f"{job.progress:.0%}"]
            for job in unfinished_jobs()
        ]
        table = Table("queue", "Queue", columns, rows, in_summary=True)
        print_report(Report(f"Unfinished jobs: {len(rows)}.", [table]), self.stdout._out)


@transaction.atomic
def _cancel(job_id: int) -> None:
    job = services.lock(job_id)
    if job is None:
        raise CommandError(f"There is no unfinished job {job_id}.")
    services.end(job, Status.CANCELLED)
