"""A backup is one tar file: `database.dump`, each original under `files/`, and `manifest.json`."""

import io
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import msgspec
from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone
from psycopg.conninfo import make_conninfo

from apps.cohorts.models import Cohort, Patient
from apps.files.models import StoredFile
from apps.files.services import no_deletions, sweep_on_commit, wanted_files
from apps.jobs.models import Job
from apps.projects.models import User
from cytocore import __version__
from cytocore.errors import InputError
from cytoplatform.embedded.programs import SERVERS, program_folder
from cytoplatform.embedded.schema import migrate_if_needed
from cytoplatform.operations.progress import with_bar
from cytoplatform.operations.stored_files import Damaged, open_verified, sha256_of

FORMAT = 1
FILE_NAME = re.compile(r"files/(?P<key>\d+/[0-9a-f]{2}/(?P<sha256>[0-9a-f]{64}))")


class Manifest(msgspec.Struct):
    format: int
    version: str  # of Cytoplatform
    created: str
    migrations: list[tuple[str, str]]
    database_sha256: str = ""
    files: int = 0
    damaged: list[str] = []  # a sentence for each file that was left out


def write_backup(path: Path) -> Manifest:
    """Gives the manifest. Damaged files are left out and named in it: they are no reason to have no backup."""
    if path.exists():
        raise InputError(f"{path} exists. Name a new file.")
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent}.")
    with TemporaryDirectory(dir=path.parent, prefix=f"{path.name}.unfinished-") as folder, no_deletions():
        draft, dump = Path(folder, "backup"), Path(folder, "dump")
        draft.touch(0o600)
        manifest, files = _dump_database(dump)
        with draft.open("wb") as output:
            with tarfile.open(fileobj=output, mode="w") as archive, dump.open("rb") as content:
                manifest.database_sha256 = sha256_of(content)
                _add(archive, "database.dump", content, dump.stat().st_size)
                manifest.files, manifest.damaged = _add_files(archive, files)
                text = msgspec.json.format(msgspec.json.encode(manifest))
                _add(archive, "manifest.json", io.BytesIO(text), len(text))
            output.flush()
            os.fsync(output)
        draft.rename(path)
    sweep_on_commit()  # what was given up meanwhile; the backup stands even if this fails
    return manifest


def restore_backup(path: Path) -> Manifest:
    """Fill this empty installation from a backup, wholly or not at all. Gives the manifest."""
    _require_empty()
    saved: list[str] = []
    try:
        with tarfile.open(path, "r:") as archive, TemporaryDirectory(dir=settings.HOME) as folder:
            manifest = _read_manifest(archive, path)
            members = [(member, name) for member in archive if (name := FILE_NAME.fullmatch(member.name))]
            if len(members) != manifest.files:
                raise Damaged(f"it holds {len(members)} of its {manifest.files} files")
            for member, name in with_bar(members, "Restoring files", len(members)):
                content = _extract(archive, member, name["sha256"])
                default_storage.delete(name["key"])  # what an interrupted restore left
                saved.append(default_storage.save(name["key"], File(content)))
            _load_database(_extract(archive, "database.dump", manifest.database_sha256), Path(folder))
    except Exception as error:
        for key in saved:
            default_storage.delete(key)
        if isinstance(error, tarfile.TarError | KeyError | msgspec.DecodeError):
            raise InputError(f"{path} is not a whole backup of Cytoplatform. Nothing was restored.") from error
        if isinstance(error, Damaged):
            raise InputError(f"{path} is damaged: {error}. Nothing was restored.") from error
        raise
    migrate_if_needed()
    return manifest


@transaction.atomic
def _dump_database(dump: Path) -> tuple[Manifest, list[StoredFile]]:
    """The dump and the list of files come from one moment, so people can go on working."""
    with connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        cursor.execute("SELECT pg_export_snapshot()")
        (snapshot,) = cursor.fetchone()
    options = ["--format=custom", f"--snapshot={snapshot}", "--exclude-table-data=django_session"]
    _run("pg_dump", _database(), *options, f"--file={dump}")
    manifest = Manifest(
        format=FORMAT,
        version=__version__,
        created=timezone.now().isoformat(timespec="seconds"),
        migrations=sorted(MigrationRecorder(connection).applied_migrations()),
    )
    return manifest, list(wanted_files())


def _add_files(archive: tarfile.TarFile, files: list[StoredFile]) -> tuple[int, list[str]]:
    added = 0
    damaged = []
    for file in with_bar(files, "Copying files", len(files)):
        try:
            with open_verified(file) as content:
                _add(archive, f"files/{file.key}", content, file.size)
            added += 1
        except Damaged as damage:
            if not file.unwanted:  # an upload's row comes before its file
                damaged.append(str(damage))
    return added, damaged


def _add(archive: tarfile.TarFile, name: str, content: IO[bytes], size: int) -> None:
    member = tarfile.TarInfo(name)
    member.size = size
    member.mode = 0o600
    member.mtime = int(timezone.now().timestamp())
    archive.addfile(member, content)


def _require_empty() -> None:
    if any(model.objects.exists() for model in (Cohort, Job, Patient, StoredFile)) or User.objects.count() > 1:
        raise InputError("This installation holds data. Restore into a new CYTOPLATFORM_HOME, or a new database.")
    tables = connection.introspection
    if foreign := {*tables.table_names(include_views=True)} - {*tables.django_table_names(), "django_migrations"}:
        raise InputError(f"The database holds another program's table, {min(foreign)}. Restore into a new database.")


def _read_manifest(archive: tarfile.TarFile, path: Path) -> Manifest:
    manifest = msgspec.json.decode(_extract(archive, "manifest.json").read(), type=Manifest)
    known = MigrationLoader(None).graph.nodes
    if manifest.format > FORMAT or any(migration not in known for migration in manifest.migrations):
        raise InputError(f"{path} was written by Cytoplatform {manifest.version}. Upgrade to restore it.")
    return manifest


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo | str, sha256: str | None = None) -> IO[bytes]:
    content = archive.extractfile(member)
    if content is None or (sha256 and sha256_of(content) != sha256):
        raise Damaged(f"{getattr(member, 'name', member)} has changed")
    return content


def _load_database(content: IO[bytes], folder: Path) -> None:
    with (folder / "dump").open("wb") as dump:
        shutil.copyfileobj(content, dump)
    _run("pg_restore", "--no-owner", "--no-privileges", f"--file={folder / 'sql'}", str(folder / "dump"))
    connection.close()
    # Unlike pg_restore, psql can drop this version's empty tables in the transaction that loads the backup's.
    options = ["--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse"]
    empty = "--command=SET client_min_messages = error; DROP SCHEMA public CASCADE; CREATE SCHEMA public"
    _run("psql", _database(), *options, empty, f"--file={folder / 'sql'}")


def _database() -> str:
    given = connection.get_connection_params()
    plain = {name: str(value) for name, value in given.items() if isinstance(value, str | int) and name != "password"}
    return "--dbname=" + make_conninfo(**plain)


def _run(program: str, *arguments: str) -> None:
    # Other users can read a process's arguments, but not its environment.
    environment = dict(os.environ)
    if password := connection.settings_dict["PASSWORD"]:
        environment["PGPASSWORD"] = password
    done = subprocess.run(
        [program_folder(*SERVERS) / program, *arguments], env=environment, capture_output=True, text=True
    )
    if done.returncode:
        raise InputError(f"{program} failed: {done.stderr.strip()}")
