import signal
import sys
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from django.core.management import CommandError, CommandParser
from django.db import InterfaceError, OperationalError, connection
from django.utils import timezone

from apps.analyses.services import find_cohort
from apps.cases.api import ChosenModel
from apps.cases.models import Arrival, Case, CaseStatus, WatchedFolder
from apps.cases.services import progress
from apps.cases.services.intake import open_intake, stop_waiting
from apps.core.serializers import valid_data
from apps.jobs.commands import ProjectCommand
from apps.jobs.waiting import wait

if TYPE_CHECKING:
    from apps.cases.services.folders import Watcher

SECONDS_BETWEEN_LOOKS = 1
MOST_LOOKS_OF_ONCE = 15  # a file that is still growing then is left for the next run


class Command(ProjectCommand):
    help = "Turn the files that arrive in a folder into scored cases on the worklist. It never changes the folder."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("folder", type=Path)
        add("--cohort", required=True, metavar="NAME", help="a new cohort, or one to add to")
        add("--model", required=True, metavar="ID", help="an approved model, by its id or name")
        add("--normals", metavar="NAME", help="a cohort of normal marrows to draw (default: the model's own)")
        add("--once", action="store_true", help="take what is there, wait until it is scored, and end")
        add("--forget", action="store_true", help="take a folder that is no longer watched off the worklist")
        super().add_arguments(parser)

    def preflight(self, *, folder: Path, forget: bool, **options: object) -> None:
        if not (forget or Path(folder).is_dir()):
            raise CommandError(f"{folder} is not a folder.")

    def work(self, **options: Any) -> None:
        from apps.cases.services.folders import Watcher

        self.preflight(**options)
        folder = Path(options["folder"])
        if options["forget"]:
            cohort = find_cohort(self.user, self.project, options["cohort"])
            WatchedFolder.objects.filter(cohort=cohort, path=str(folder.resolve())).delete()
            return
        asked = ChosenModel(data={"model": options["model"]}, context={"user": self.user, "project": self.project})
        model = valid_data(asked)["model"]
        normals = find_cohort(self.user, self.project, options["normals"]) if options["normals"] else None
        intake = open_intake(
            user=self.user, project=self.project, cohort=options["cohort"], model=model, normals=normals
        )
        watcher = Watcher(intake, folder)
        try:
            if options["once"]:
                self._take_what_is_there(watcher)
            else:
                self._watch(watcher)
        except KeyboardInterrupt:  # unlike other commands it cancels no job: the workers finish what was taken
            sys.exit(128 + signal.SIGINT)

    def _watch(self, watcher: "Watcher") -> None:
        print(f"Watching {watcher.folder}. Ctrl-C ends this, and starting it again loses nothing.", file=sys.stderr)
        while True:
            try:
                self.user.forget_roles()
                watcher.look()
                watcher.report()
                progress.advance_due(watcher.intake.cohort)
            except (OperationalError, InterfaceError):  # the files stay where they are until the database is back
                connection.close()
            time.sleep(SECONDS_BETWEEN_LOOKS)

    def _take_what_is_there(self, watcher: "Watcher") -> None:
        cohort = watcher.intake.cohort
        for _ in range(MOST_LOOKS_OF_ONCE):
            if not watcher.look():
                break
            time.sleep(SECONDS_BETWEEN_LOOKS)
        cases = Case.objects.filter(cohort=cohort).defer(*Case.BULKY)
        stop_waiting(list(cases.filter(scored=None).values_list("pk", flat=True)))
        while unfinished := cases.filter(next_step__lte=timezone.now()).order_by("pk").first():
            progress.advance_due(cohort)
            if unfinished.job and unfinished.job.is_active:
                wait(unfinished.job, SECONDS_BETWEEN_LOOKS)
            else:
                time.sleep(0.02)

        counts = Counter(cases.values_list("status", flat=True))
        states = ", ".join(f"{counts[status]:,} {status}" for status in CaseStatus.values if counts[status])
        self.stdout.write(f'Took {watcher.taken:,} new files. Cases of cohort "{cohort}": {states or "none"}.')
        for name, problem in Arrival.objects.filter(cohort=cohort).exclude(problem="").values_list("name", "problem"):
            self.stdout.write(f"{name}: {problem}")
        if watcher.problems:
            raise CommandError(f"{watcher.folder}: {watcher.problems[0]}")
