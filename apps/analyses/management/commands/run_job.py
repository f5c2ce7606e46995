import json
from typing import Any

from django.core.management import CommandError, CommandParser

from apps.analyses.analysis import analyses
from apps.analyses.services import find_cohort, queue_analysis
from apps.core.encoding import encode
from apps.jobs.commands import ProjectCommand
from apps.jobs.kinds import report_of, result_of


class Command(ProjectCommand):
    help = "Run an analysis on a cohort and print its result. The job goes through the queue to a worker."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("kind", metavar="KIND", help=", ".join(analyses()))
        parser.add_argument("--cohort", required=True, metavar="NAME")
        parser.add_argument("--params", default="{}", metavar="JSON", help="""such as '{"label": "diagnosis"}'""")
        parser.add_argument("--json", action="store_true", help="print the result as the API gives it")
        super().add_arguments(parser)

    def work(self, **options: Any) -> None:
        try:
            params = json.loads(options["params"])
        except (ValueError, RecursionError) as error:
            raise CommandError(f"--params is not JSON: {error}.") from None
        cohort = find_cohort(self.user, self.project, options["cohort"])
        job = self.follow(queue_analysis(user=self.user, cohort=cohort, kind=options["kind"], params=params))
        if options["json"]:
            self.stdout.write(encode(result_of(job)).decode())
        else:
            self.show(report_of(job))
