from django.core.management import BaseCommand, CommandError

from apps.files.services import wanted_files
from apps.imports.models import ImportFile
from cytoplatform.operations.progress import with_bar
from cytoplatform.operations.stored_files import faults_of


class Command(BaseCommand):
    help = "Check every stored file against its SHA-256."
    requires_system_checks: list[str] = []

    def handle(self, **options: object) -> None:
        files = list(wanted_files(besides=ImportFile))  # an upload may still be arriving
        faults = [fault for fault in with_bar(faults_of(files), "Reading files", len(files)) if fault]
        if faults:
            summary = f"{len(faults)} of {len(files)} stored files are damaged. Copy them from a backup's files/."
            raise CommandError("\n".join([summary, *faults]))
        self.stdout.write(f"All {len(files)} stored files match their hashes.")
