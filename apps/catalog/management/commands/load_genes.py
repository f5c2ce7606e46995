from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, BinaryIO, cast

import requests
from django.core.management import BaseCommand, CommandError, CommandParser

from apps.audit.actors import acting
from apps.audit.models import Via
from apps.catalog import services
from apps.projects.services import ensure_default_owner
from cytocore.errors import InputError

HGNC_URL = "https://storage.googleapis.com/public-download-files/hgnc/tsv/tsv/hgnc_complete_set.txt"


class Command(BaseCommand):
    help = "Add all human genes, with their aliases and ids, from HGNC's table."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        source = parser.add_mutually_exclusive_group(required=True)
        source.add_argument("file", nargs="?", type=Path, help="hgnc_complete_set.txt, gzipped or not")
        source.add_argument("--download", nargs="?", const=HGNC_URL, metavar="URL", help="fetch it, from HGNC or URL")

    def handle(self, *, file: Path | None, download: str | None, **options: object) -> None:
        user = ensure_default_owner()
        try:
            with file.open("rb") if file else TemporaryFile() as table, acting(lambda: user.pk, Via.COMMAND):
                if download:
                    _fetch(download, table)
                loaded = services.load_genes(user=user, file=cast(BinaryIO, table))
        except requests.RequestException as error:
            cause = type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"
            advice = "Get hgnc_complete_set.txt from genenames.org, and run load_genes with that file."
            raise CommandError(f"{download} could not be fetched ({cause}). {advice}") from None
        except InputError as error:
            raise CommandError(f"{file or download}: {error}") from None
        except OSError as error:
            raise CommandError(f"{file or download}: {error.strerror or error}") from None
        self.stdout.write(f"Loaded {loaded.genes:,} genes.")


def _fetch(url: str, target: IO[bytes]) -> None:
    with requests.get(url, stream=True, timeout=30) as response:
        response.raise_for_status()
        for chunk in response.iter_content(2**20):
            target.write(chunk)
            if target.tell() > services.MAX_TABLE_BYTES:
                break
