import os
import shutil
from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from apps.analyses.services import find_cohort, queue_analysis
from apps.jobs.artifacts import artifact_paths
from apps.jobs.commands import ProjectCommand

FORMATS = {".h5ad": "h5ad", ".zip": "fcs"}


class Command(ProjectCommand):
    help = "Write a cohort's cells, each with its population and gates, as AnnData or as a zip of FCS files."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE", help="ends in .h5ad for AnnData, or .zip for FCS files")
        parser.add_argument("--cohort", required=True, metavar="NAME")
        parser.add_argument("--tube", action="append", metavar="NAME", help="only this one; may be repeated")
        parser.add_argument("--populations", metavar="NAME", help="a saved set (default: the newest)")
        super().add_arguments(parser)

    def work(self, **options: Any) -> None:
        file: Path = options["file"]
        if file.suffix.lower() not in FORMATS:
            raise CommandError("Name a file that ends in .h5ad for AnnData, or in .zip for FCS files.")
        if not _can_write(file):
            raise CommandError(f"{file} cannot be written. Check that its folder exists and is yours to write in.")
        cohort = find_cohort(self.user, self.project, options["cohort"])
        params = {
            "format": FORMATS[file.suffix.lower()],
            "tubes": options["tube"],
            "populations": options["populations"],
        }
        job = self.follow(queue_analysis(user=self.user, cohort=cohort, kind="export_cells", params=params))
        try:
            (written,) = artifact_paths(job).values()
            shutil.copyfile(written, file)
        except OSError as error:
            raise CommandError(f"{file} could not be written: {error.strerror}.") from None
        self.stdout.write(f"{job.headline} They are in {file}.")


def _can_write(file: Path) -> bool:
    if file.exists():
        return not file.is_dir() and os.access(file, os.W_OK)
    return file.parent.is_dir() and os.access(file.parent, os.W_OK)
