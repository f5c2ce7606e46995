"""Storing and deleting files. The database decides first, and the files follow.

A transaction only marks a file as unwanted. The sweeper deletes it after the commit, once no row points to it and no
backup is reading. So a rollback loses nothing, and a crash leaves work for the next sweep.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
from django.db import OperationalError, connection, transaction
from django.db.models import Exists, ManyToOneRel, Model, OuterRef, Q, QuerySet

from apps.core import locks
from apps.files import storage
from apps.files.models import PendingWrite, StoredFile

DELETIONS_AT_ONCE = 500


@transaction.atomic
def store(project_id: int, content: bytes | Path, measure: tuple[str, int] | None = None) -> StoredFile:
    """Keep a file that we made. Call it in the transaction that stores the row which points to it.

    A path is a scratch file that will not change again. `measure` is its SHA-256 and size, where these are known.
    """
    sha256, size = measure or storage.measure(storage.opener(content))
    (stored,) = record(project_id, [(sha256, size)], keep=True)
    _note_write(stored)
    if isinstance(content, Path):
        storage.link(stored, content)
    storage.write_all([stored], [storage.opener(content)])
    return stored


def record(project_id: int, measures: Sequence[tuple[str, int]], *, keep: bool) -> list[StoredFile]:
    """A row for each hash and size, locked against the sweeper until the transaction ends.

    Unless `keep`, a new file lasts only while a row points to it.
    """
    rows = {
        sha256: StoredFile(project_id=project_id, sha256=sha256, size=size, unwanted=not keep)
        for sha256, size in sorted(measures)
    }
    StoredFile.objects.bulk_create(
        rows.values(),
        update_conflicts=True,
        unique_fields=["project", "sha256"],
        update_fields=["unwanted"] if keep else ["size"],
    )
    return [rows[sha256] for sha256, _ in measures]


@transaction.atomic
def write_recorded(stored: Sequence[StoredFile], openers: Sequence[storage.Opener]) -> None:
    """Write the files of rows that are committed. One whose row has been swept meanwhile is no longer wanted."""
    present = set(_lock(StoredFile.objects.filter(pk__in=[file.pk for file in stored])))
    places = [place for place, file in enumerate(stored) if file.pk in present]
    storage.write_all([stored[place] for place in places], [openers[place] for place in places])


def keep_if_used(file_ids: Collection[int], besides: type[Model]) -> None:
    """Keep for good those that a row points to, other than a row of `besides`. Snapshots may come to name them."""
    _mark(StoredFile.objects.filter(_is_used(besides), pk__in=file_ids, unwanted=True), unwanted=False)


def release(file_ids: Collection[int]) -> None:
    """Have these deleted after the commit, or as soon afterwards as no row points to them."""
    if file_ids:
        _mark(StoredFile.objects.filter(pk__in=file_ids), unwanted=True)
        sweep_on_commit()


def files_of(rows: Iterable[Model]) -> set[int]:
    """The ids of the stored files that these rows point to."""
    return {
        getattr(row, field.attname)
        for row in rows
        for field in row._meta.concrete_fields
        if field.related_model is StoredFile and getattr(row, field.attname)
    }


def sweep_on_commit() -> None:
    transaction.on_commit(sweep, robust=True)


def sweep() -> None:
    """Delete the files that are unwanted and unused. Whatever is busy is left for the next sweep."""
    for write in PendingWrite.objects.all():
        with suppress(OperationalError):  # its transaction is still open
            _settle(write)
    while _delete_some():
        pass


def wanted_files(besides: type[Model] | None = None) -> QuerySet[StoredFile]:
    """All but those that only wait for the sweeper, or that only rows of `besides` point to."""
    return StoredFile.objects.filter(Q(unwanted=False) | _is_used(besides))


@contextmanager
def no_deletions() -> Iterator[None]:
    """For a backup: every file that the database names within this block stays until its end."""
    with locks.held("deleting files", shared=True):
        yield


@transaction.atomic
def _delete_some() -> bool:
    if not locks.try_to_take("deleting files"):
        return False
    unused = StoredFile.objects.filter(~_is_used(), unwanted=True)
    locked = list(unused.select_for_update(skip_locked=True).values_list("pk", flat=True)[:DELETIONS_AT_ONCE])
    doomed = unused.filter(pk__in=locked)  # asked again: a row may have come to point to one before it was locked
    # The files go first. Should this transaction fail, their rows are still unwanted, and the next sweep ends it.
    for file in doomed:
        storage.delete(file)
    doomed.delete()
    return len(locked) == DELETIONS_AT_ONCE


@transaction.atomic
def _settle(write: PendingWrite) -> None:
    """If the writer rolled back, its file gets the row that it lacks, as an unwanted one."""
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL lock_timeout = '50ms'")
    stray = StoredFile(project_id=write.project_id, sha256=write.sha256, size=write.size, unwanted=True)
    StoredFile.objects.bulk_create([stray], ignore_conflicts=True)
    write.delete()


def _note_write(stored: StoredFile) -> None:
    """On a new connection: the requests that wait for this one may hold all those of the web server's pool."""
    with connection.wrap_database_errors, psycopg.connect(**connection.get_connection_params()) as apart:
        apart.execute(
            "INSERT INTO files_pendingwrite (project_id, sha256, size) VALUES (%s, %s, %s)",
            [stored.project_id, stored.sha256, stored.size],
        )


def _is_used(besides: type[Model] | None = None) -> Q:
    used = Q(pk__in=[])
    for relation in StoredFile._meta.get_fields(include_hidden=True):
        if isinstance(relation, ManyToOneRel) and relation.field.model is not besides:
            pointing = relation.field.model._default_manager.filter(**{relation.field.name: OuterRef("pk")})
            used |= Q(Exists(pointing))
    return used


@transaction.atomic
def _mark(files: QuerySet[StoredFile], *, unwanted: bool) -> None:
    StoredFile.objects.filter(pk__in=_lock(files)).exclude(unwanted=unwanted).update(unwanted=unwanted)


def _lock(files: QuerySet[StoredFile]) -> list[int]:
    """Always in one order, so that two transactions never wait for each other."""
    return list(files.select_for_update(no_key=True).order_by("sha256").values_list("pk", flat=True))
