from typing import Any

from django.core.management import CommandParser

from apps.imports.commands import ImportCommand


class Command(ImportCommand):
    help = "Import a table of features, such as a gating program's statistics, with a row for each sample."
    kind = "import_features"
    metavar = "TABLE"
    repeatable_roles = ("feature", *ImportCommand.repeatable_roles)

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--dataset", metavar="NAME", help="the table's name (default: the file's)")

    def import_options(self, options: dict[str, Any]) -> dict[str, object]:
        return {"dataset": options["dataset"]}
