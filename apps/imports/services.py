"""An import's life: create it, add files, preview, commit or discard."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from pathlib import Path

import msgspec
from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from rest_framework.exceptions import ValidationError

from apps.core.errors import Conflict
from apps.imports import staging
from apps.imports.importer import ImportParams, importer_of, importers
from apps.imports.models import Import, ImportFile
from apps.imports.options import ImportOptions
from apps.jobs import services as jobs
from apps.jobs.models import ACTIVE, Job, Status
from apps.projects.models import Action, Project, User, require
from cytocore.errors import InputError
from cytocore.progress import Progress, unreported

DRAFT_LIFE = timedelta(days=14)
MAX_NAME_LENGTH = 200


def create_import(
    *,
    user: User,
    project: Project,
    kind: str,
    cohort_name: str,
    study_name: str = "",
    options: Mapping[str, object] | None = None,
    by_command: bool = False,
) -> Import:
    require(user, Action.CURATE, project.pk)
    if kind not in importers():
        raise InputError(f'There is no import "{kind}". There are: {", ".join(importers())}.', field="kind")
    draft = Import(
        project=project, kind=kind, user=user, by_command=by_command, cohort_name=cohort_name, study_name=study_name
    )
    _settle(draft, options or {})
    return draft


@transaction.atomic
def change_import(
    *,
    user: User,
    draft: Import,
    cohort_name: str | None = None,
    study_name: str | None = None,
    options: Mapping[str, object] | None = None,
) -> Import:
    """Change its cohort, its study or some of its options. The preview no longer holds, and is dropped."""
    draft = _open(user, draft)
    draft.job = None
    if cohort_name is not None:
        draft.cohort_name = cohort_name
    if study_name is not None:
        draft.study_name = study_name
    _settle(draft, options or {})
    return draft


def add_files(*, user: User, draft: Import, files: Sequence[staging.Incoming], progress: Progress = unreported) -> None:
    with transaction.atomic():
        draft = _open(user, draft)
        if not importer_of(draft).data_hint:
            files = [replace(file, is_sheet=True) for file in files]
        # Corrections were made for the file that is now replaced.
        names = {file.name for file in files}
        corrections = draft.options_as(ImportOptions).corrections
        draft.options["corrections"] = [each for each in corrections if not _is_of(each["file"], names)]
        draft.job = None
        draft.save(update_fields=["job", "options"])
    staging.stage(draft, files, progress)


@transaction.atomic
def remove_files(*, user: User, draft: Import, files: QuerySet[ImportFile]) -> None:
    draft = change_import(user=user, draft=draft)
    staging.remove(files.filter(draft=draft))


@transaction.atomic
def start_import(*, user: User, draft: Import, commit: bool) -> Job:
    """Queue the preview or the import itself."""
    draft = _open(user, draft)
    takes_data = bool(importer_of(draft).data_hint)
    if not draft.files.filter(is_sheet=not takes_data).exists():
        raise InputError(f"There is no {'data file' if takes_data else 'sheet'} to import.", field="files")
    params = msgspec.to_builtins(ImportParams(draft.pk, commit))
    draft.job = jobs.enqueue(
        importer_of(draft), user=user, project=draft.project, subject=draft.cohort_name, params=params
    )
    draft.save(update_fields=["job"])
    return draft.job


def import_paths(
    *,
    user: User,
    project: Project,
    kind: str,
    cohort: str,
    paths: Sequence[Path],
    sheets: Sequence[Path] = (),
    study: str = "",
    options: Mapping[str, object] | None = None,
    commit: bool = True,
    progress: Progress = unreported,
) -> Job:
    """Store files and folders of this host, and queue their import."""
    files = _list_files(paths, sheets)
    draft = create_import(
        user=user, project=project, kind=kind, cohort_name=cohort, study_name=study, options=options, by_command=True
    )
    try:
        add_files(user=user, draft=draft, files=files, progress=progress)
        job = start_import(user=user, draft=draft, commit=commit)
    except InputError:
        discard(draft)
        raise
    # Runs that were interrupted have done their duty: this one found their files in storage.
    earlier = Import.objects.filter(
        project=project, user=user, kind=kind, cohort_name=draft.cohort_name, pk__lt=draft.pk
    )
    for interrupted in earlier.filter(by_command=True, committed=None, job__isnull=False).exclude(
        job__status__in=ACTIVE
    ):
        discard(interrupted)
    return job


@transaction.atomic
def discard_import(*, user: User, draft: Import) -> None:
    require(user, Action.CURATE, draft.project_id)
    if draft.committed:
        raise Conflict("This import is committed, and stays as the record of what arrived.")
    discard(draft)


@transaction.atomic
def discard(draft: Import) -> None:
    if running := draft.job_id and jobs.lock(draft.job_id):
        jobs.end(running, Status.CANCELLED)
    if Import.objects.select_for_update().filter(pk=draft.pk, committed=None).exists():
        staging.remove(draft.files.all())
        draft.delete()


def discard_stale() -> None:
    """Uploads that nobody committed do not lie in storage for ever."""
    for draft in Import.objects.filter(committed=None, created__lt=timezone.now() - DRAFT_LIFE):
        discard(draft)


def _is_of(table: str, files: set[str]) -> bool:
    """A worksheet's table is named `file [worksheet]`."""
    return table in files or table.rpartition(" [")[0] in files


def _open(user: User, draft: Import) -> Import:
    require(user, Action.CURATE, draft.project_id)
    draft = Import.objects.select_for_update(no_key=True).get(pk=draft.pk)
    if draft.committed:
        raise Conflict("This import is already committed. Start another.")
    if Job.objects.filter(pk=draft.job_id or 0, status__in=ACTIVE).exists():
        raise Conflict("This import is running. Wait for it, or cancel it.")
    return draft


def _settle(draft: Import, changed_options: Mapping[str, object]) -> None:
    for field in ("cohort_name", "study_name"):
        name = " ".join(getattr(draft, field).split())
        if len(name) > MAX_NAME_LENGTH or not name.isprintable() or (field == "cohort_name" and not name):
            raise InputError(f"A name needs 1 to {MAX_NAME_LENGTH} printable characters.", field=field)
        setattr(draft, field, name)
    given = {**draft.options, **changed_options}
    options = importer_of(draft).options.serializer(given, user=draft.user, project=draft.project)
    if not options.is_valid():
        raise ValidationError({"options": options.errors})
    draft.options = dict(options.data)
    draft.save()


def _list_files(paths: Sequence[Path], sheets: Sequence[Path]) -> list[staging.Incoming]:
    data = [file for path in paths for file in islice(staging.on_disk(path), settings.IMPORT_MAX_FILES + 1)]
    files = {file.name: file for file in data}
    for sheet in sheets:
        for folder in paths:  # a sheet that lies among the data is a sheet only
            if folder.is_dir() and sheet.resolve().is_relative_to(folder.resolve()):
                files.pop(staging.clean_name(str(sheet.resolve().relative_to(folder.resolve()))), None)
        for file in staging.on_disk(sheet, is_sheet=True):
            name = staging.clean_name(str(sheet.resolve())) if file.name in files else file.name
            files[name] = replace(file, name=name)
    return list(files.values())
