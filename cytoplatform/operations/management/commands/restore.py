from pathlib import Path

from django.core.management import BaseCommand, CommandParser


class Command(BaseCommand):
    help = "Fill an empty installation from a backup."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="a file that `backup` wrote")

    def handle(self, *, file: Path, **options: object) -> None:
        from cytoplatform.operations.backups import restore_backup

        manifest = restore_backup(file)
        self.stdout.write(f"Restored the database and {manifest.files} files as they were at {manifest.created}.")
        for damage in manifest.damaged:
            self.stderr.write(f"Not in the backup: {damage}.")
