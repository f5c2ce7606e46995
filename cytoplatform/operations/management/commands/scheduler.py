from django.core.management import BaseCommand


class Command(BaseCommand):
    help = "Have lost and abandoned work published again. One is needed beside separate workers."
    requires_system_checks: list[str] = []

    def handle(self, **options: object) -> None:
        from cytoplatform.operations import celery_processes

        celery_processes.run_scheduler()
