import os

from django.conf import settings
from django.core.management import BaseCommand, CommandParser

from cytoplatform.operations.arguments import positive


class Command(BaseCommand):
    help = "Serve the site and the API, with workers for their jobs."
    needs = ("warm_up", "workers", "scheduler")
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        host = os.environ.get("CYTOPLATFORM_HOST", "127.0.0.1")
        port = os.environ.get("CYTOPLATFORM_PORT", "8000")
        parser.add_argument("--port", type=int, default=port, help="0 picks a free one (default: %(default)s)")
        parser.add_argument("--host", default=host, help="the address to listen on (default: %(default)s)")
        processes = min(os.cpu_count() or 1, 4)
        parser.add_argument("--processes", type=positive, default=processes, help="(default: %(default)s)")

    def preflight(self, *, host: str, port: int, **options: object) -> None:
        from cytoplatform.operations import web

        self.listener = web.listen(host, port)

    def handle(self, *, processes: int, **options: object) -> None:
        from cytoplatform.operations import web
        from cytoplatform.operations.first_login import describe_login

        lines = [f"Cytoplatform is at {web.address_of(self.listener)}/"]
        if not settings.SITE_URL:  # production's output goes to shared logs
            lines += [describe_login(), "Ctrl-C stops it."]
        web.serve(self.listener, processes, lambda: print("\n".join(lines), flush=True))
