from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

from cytoplatform.operations.arguments import positive


class Command(BaseCommand):
    help = "Run jobs, on any host that reaches PostgreSQL, Redis and the storage."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--queue", choices=settings.JOB_QUEUES, action="append", help="(default: both)")
        parser.add_argument(
            "--processes", type=positive, help="parts to run at once (default: half the cores, 2 to 16)"
        )

    def handle(self, *, queue: list[str] | None, processes: int | None, **options: object) -> None:
        from cytoplatform.operations import celery_processes
        from cytoplatform.operations.health import storage_fault

        if fault := storage_fault():  # it would fail every job that it took
            raise CommandError(fault)
        celery_processes.run_worker(queue or settings.JOB_QUEUES, processes)
