"""The base of the commands that import."""

from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from apps.core.encoding import encode
from apps.imports.importer import draft_of
from apps.imports.options import CONFLICT_CHOICES
from apps.imports.services import discard, import_paths
from apps.jobs.commands import ProjectCommand
from apps.jobs.kinds import report_of, result_of
from cytocore.tables.roles import ID_ROLES


class ImportCommand(ProjectCommand):
    creates_project = True
    kind: str
    metavar = "PATH"
    repeatable_roles: tuple[str, ...] = ("annotation", "skip")

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("path", type=Path, metavar=self.metavar)
        parser.add_argument("--cohort", required=True, metavar="NAME", help="a new cohort, or one to add to")
        parser.add_argument("--study", default="", metavar="NAME", help="where ids are unique (default: the cohort's)")
        parser.add_argument("--sheet", type=Path, action="append", default=[], metavar="FILE", help="may be repeated")
        for role in ID_ROLES:
            parser.add_argument(f"--{role}", metavar="COLUMN", help=f"the column that names the {role}")
        for role in self.repeatable_roles:
            use = "leave out" if role == "skip" else f"use as {role}"
            parser.add_argument(f"--{role}", action="append", default=[], metavar="COLUMN", help=f"a column to {use}")
        parser.add_argument(
            "--worksheet", action="append", default=[], metavar="NAME", help="of a workbook to read; may be repeated"
        )
        parser.add_argument(
            "--conflicts",
            choices=[choice for choice, _ in CONFLICT_CHOICES],
            default="stop",
            help="what to do with values that differ from those stored (default: stop)",
        )
        parser.add_argument("--readmit", action="store_true", help="import withdrawn patients who consented again")
        parser.add_argument("--dry-run", action="store_true", help="show what would be imported, and keep nothing")
        parser.add_argument("--json", action="store_true", help="print the result as the API gives it")
        super().add_arguments(parser)

    def import_options(self, options: dict[str, Any]) -> dict[str, object]:
        """The kind's own options, from the command's own arguments."""
        return {}

    def work(self, **options: Any) -> None:
        from rich.console import Console
        from rich.progress import Progress

        columns = {options[role]: role for role in ID_ROLES if options[role]}
        columns |= {column: role for role in self.repeatable_roles for column in options[role]}
        shared = {"columns": columns, "worksheets": options["worksheet"]}
        shared |= {name: options[name] for name in ("conflicts", "readmit")}
        console = Console(stderr=True)
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("Storing the files", total=1)
            job = import_paths(
                user=self.user,
                project=self.project,
                kind=self.kind,
                cohort=options["cohort"],
                study=options["study"],
                paths=[Path(options["path"])],
                sheets=[Path(sheet) for sheet in options["sheet"]],
                options=shared | self.import_options(options),
                commit=not options["dry_run"],
                progress=lambda done: bar.update(task, completed=done),
            )
        draft = draft_of(job)
        try:
            job = self.follow(job)
        except CommandError:
            discard(draft)
            raise
        if options["dry_run"]:
            discard(draft)
        if options["json"]:
            self.stdout.write(encode(result_of(job)).decode())
        else:
            self.show(report_of(job))
