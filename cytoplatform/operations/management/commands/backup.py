from pathlib import Path

from django.core.management import BaseCommand, CommandError, CommandParser


class Command(BaseCommand):
    help = "Write the database and every original file into one tar file. People can go on working meanwhile."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="the file to create")

    def handle(self, *, file: Path, **options: object) -> None:
        from cytoplatform.operations.backups import write_backup

        manifest = write_backup(file)
        self.stdout.write(f"Wrote the database and {manifest.files} files to {file}. It is not encrypted.")
        if manifest.damaged:
            raise CommandError("\n".join(["The backup lacks these stored files:", *manifest.damaged]))
