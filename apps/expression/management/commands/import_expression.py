from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from apps.expression.options import DUPLICATES, ORIENTATIONS, SCALES
from apps.imports.commands import ImportCommand
from apps.imports.staging import clean_name


class Command(ImportCommand):
    help = "Import an expression matrix, or a folder or zip with one file for each sample."
    kind = "import_expression"
    metavar = "MATRIX"

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--scale", choices=dict(SCALES), help="needed where the values leave a doubt")
        parser.add_argument("--platform", type=Path, metavar="FILE", help="the table that gives each probe's gene")
        parser.add_argument(
            "--duplicates", choices=dict(DUPLICATES), help="of one gene (default: sum for counts, else highest)"
        )
        parser.add_argument("--genes-in", choices=dict(ORIENTATIONS), help="(default: recognised)")
        parser.add_argument("--dataset", metavar="NAME", help="the matrix's name (default: its file's)")

    def work(self, **options: Any) -> None:
        super().work(**options | {"sheet": [*options["sheet"], *filter(None, [options["platform"]])]})

    def import_options(self, options: dict[str, Any]) -> dict[str, object]:
        platform = options["platform"] and clean_name(Path(options["platform"]).name)
        return {name: options[name] for name in ("scale", "duplicates", "genes_in", "dataset")} | {"platform": platform}
