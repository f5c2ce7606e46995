from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from apps.flow.importing import SKIP_ADVICE
from apps.flow.importing.options import PRESETS
from apps.flow.models import Panel, Recipe
from apps.imports.commands import ImportCommand
from cytocore.errors import InputError

OPTIONS = ("preset", "data_set", "one_sample", "include_unlisted", "skip_damaged", "folders_as_label", "mixed_scales")


class Command(ImportCommand):
    help = "Import a folder or zip of FCS files or event tables into a cohort."
    kind = "import_flow"

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        add = parser.add_argument
        add("--preset", choices=list(PRESETS), help="the preprocessing (default: the cohort's, or what the files need)")
        add("--recipe", metavar="NAME", help="one of the project's recipes, in place of a preset")
        add("--panel", metavar="NAME", help="one of the project's panels (default: the cohort's, or inferred)")
        add("--channels", type=Path, action="append", dest="sheet", metavar="FILE", help="a sheet that names markers")
        add("--matrix", type=Path, metavar="FILE", help="a spillover matrix, in place of the files' own")
        add("--workspace", type=Path, metavar="FILE", help="a FlowJo 10 workspace (.wsp) with the files' gates")
        add("--folders-as-label", action="store_true", help="the folders that the files lie in are their classes")
        add("--mixed-scales", action="store_true", help="import even if the files' values seem to lie on two scales")
        add("--data-set", type=int, default=1, metavar="N", help="which to read, of files with several (default: 1)")
        add("--one-sample", default="", metavar="ID", help="all files are tubes of this one sample")
        add("--include-unlisted", action="store_true", help="also import files that the sheet does not list")
        add("--skip-damaged", action="store_true", help="import the rest if some files cannot be read")

    def work(self, **options: Any) -> None:
        if matrix := options["matrix"]:
            from cytocore.flow.matrix_files import read_matrix

            if matrix.is_file():
                read_matrix(matrix.read_bytes())  # the import would take a faulty one for a sample sheet
            options["sheet"] = [*options["sheet"], matrix]
        if workspace := options["workspace"]:
            if Path(workspace).suffix.lower() != ".wsp":
                raise InputError(f"{workspace} is not a FlowJo 10 workspace, whose name ends in .wsp.")
            options["sheet"] = [*options["sheet"], workspace]
        try:
            super().work(**options)
        except CommandError as error:
            error.args = (str(error).replace(SKIP_ADVICE, f"{SKIP_ADVICE} (--skip-damaged)"),)
            raise

    def import_options(self, options: dict[str, Any]) -> dict[str, Any]:
        chosen = {name: options[name] for name in OPTIONS}
        return chosen | {"recipe": self._find(Recipe, options["recipe"]), "panel": self._find(Panel, options["panel"])}

    def _find(self, model: type[Recipe] | type[Panel], name: str | None) -> int | None:
        rows = model.objects.filter(project=self.project)
        if not name:
            return None
        if row := rows.filter(name__iexact=name).first():
            return row.pk
        known = ", ".join(rows.values_list("name", flat=True)[:30]) or "none"
        raise InputError(f'The project has no {model._meta.verbose_name} "{name}". It has: {known}.')
