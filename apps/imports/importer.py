"""What every kind of import shares: unpack, read, and then apply in one transaction, which a preview rolls back."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

import msgspec
from django.db import transaction
from django.db.models import QuerySet
from django.urls import reverse_lazy
from django.utils import timezone

from apps.cohorts.models import Sample
from apps.core import locks
from apps.imports import staging
from apps.imports.models import Import, ImportFile
from apps.imports.options import ImportOptions
from apps.imports.results import ImportResult
from apps.imports.withdrawn import data_hash
from apps.jobs.forms import Choices
from apps.jobs.kinds import KINDS, JobKind, Stage, Work
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Button, Facts, Report, Table
from apps.projects.models import Action
from cytocore.errors import InputError
from cytocore.progress import portion

if TYPE_CHECKING:
    from apps.imports.destination import Destination
    from cytocore.tables.columns import Column
    from cytocore.tables.reading import Table as SheetTable

Plan = TypeVar("Plan")


class ImportParams(msgspec.Struct, rename={"draft": "import"}):
    """Of the job. What a user chooses is in the import's own options."""

    draft: int
    commit: bool  # else it is a preview


class Importer(JobKind[ImportResult], Generic[Plan]):
    result_type = ImportResult
    visible_to = Action.CURATE
    options: type[ImportOptions] = ImportOptions
    data_hint = ""  # what to drop; an importer without one takes only sheets
    reading: Sequence[Stage] = ()
    options_that_name_people: dict[str, object] = {"corrections": []}  # with what a committed import keeps of them

    def plan(self, draft: Import, work: Work) -> Plan:
        """All that `apply` needs and that takes time to find. It writes nothing."""
        raise NotImplementedError

    def apply(self, destination: "Destination", plan: Plan) -> str:
        """Write everything, and say what in a few words: "29 tubes"."""
        raise NotImplementedError

    def choices(self, draft: Import) -> dict[str, Choices]:
        """What the form offers for each option."""
        return {}

    def sheet_files(self, draft: Import) -> list[ImportFile]:
        """The tables whose columns and cells a manager can set on the import's page."""
        return draft.sheet_files()

    def columns(self, file: ImportFile, table: "SheetTable", roles: dict[str, str]) -> list["Column"]:
        """The roles that the import would give the columns of one of `sheet_files`."""
        from cytocore.tables.columns import assign_roles
        from cytocore.tables.sheets import read_sheet

        return read_sheet(table, assign_roles(table, roles)).columns

    def samples_by_file(self, samples: QuerySet[Sample]) -> dict[str, int]:
        """Among these samples, the one that each imported file belongs to, by its original name."""
        return {}

    @cached_property
    def stages(self) -> Sequence[Stage]:  # type: ignore[override]
        return [
            Stage("Unpacking", _unpack, split=_has_zips, weight=0.3),
            *self.reading,
            Stage("Matching samples", self._plan, commit=self._finish),
        ]

    def present(self, job: Job) -> Report:
        result = self.result(job)
        tables = [
            Table(
                each.key, each.title, each.columns, each.rows, wide=each.title != "Classes", in_summary=each.in_summary
            )
            for each in result.tables
        ]
        tables.sort(key=lambda table: table.wide)
        summary = Facts("Summary" if result.cohort else "Summary, once imported", result.counts)
        # Lazy, because a command shows no button, and would wait for every page's code to load.
        if result.cohort:
            url = reverse_lazy("admin:cohorts_cohort_change", args=[result.cohort])
            button = Button("Open the cohort", url, primary=True)
        else:
            url = reverse_lazy("admin:imports_import_change", args=[params_of(job).draft])
            button = Button("Open the import", url)
        return Report(job.headline, [summary, *tables], result.warnings, [button])

    def provenance(self, job: Job) -> dict[str, str]:
        return {name: value for name, value in super().provenance(job).items() if name != "Parameters"}

    def warm_up(self) -> None:
        import cytocore.tables.numbers  # noqa: F401
        from cytocore.tables.reading import read_table

        read_table(b"patient,label\nP1,AML")  # loads the models that tell a text's encoding

    def _plan(self, work: Work) -> Plan:
        return self.plan(draft_of(work.job), work)

    def _finish(self, job: Job, plan: Plan) -> ImportResult:
        from apps.imports.destination import Destination

        locks.take("import", job.project_id)  # two imports may bring the same patient
        draft = draft_of(job)
        with transaction.atomic():
            destination = Destination(draft, job.user, is_preview=not params_of(job).commit)
            result = destination.result(self.apply(destination, plan))
            transaction.set_rollback(destination.is_preview)
        if not destination.is_preview:
            draft.committed, draft.cohort = timezone.now(), destination.cohort
            draft.data_hash = data_hash(draft)
            draft.options |= self.options_that_name_people
            draft.save()
            staging.remove(draft.files.all())
        return result


def importers() -> dict[str, Importer]:
    return {name: kind for name, kind in KINDS.items() if isinstance(kind, Importer)}


def importer_of(draft: Import) -> Importer:
    return importers()[draft.kind]


def params_of(job: Job) -> ImportParams:
    return msgspec.convert(job.params, ImportParams)


def draft_of(job: Job) -> Import:
    draft = Import.objects.filter(pk=params_of(job).draft).first()
    if draft is None:
        raise InputError("The import was discarded.")
    return draft


def _zips(job: Job) -> list[ImportFile]:
    return list(draft_of(job).files.filter(name__iendswith=".zip").select_related("stored"))


def _has_zips(job: Job) -> list[None]:
    return [None] if _zips(job) else []


def _unpack(work: Work) -> None:
    """This stage writes as it goes, which is safe to repeat: a zip goes only once its files are in."""
    draft, zips = draft_of(work.job), _zips(work.job)
    for position, file in enumerate(zips):
        with staging.in_zip(file) as members:
            staging.stage(draft, members, portion(work.progress, position / len(zips), (position + 1) / len(zips)))
        staging.remove(draft.files.filter(pk=file.pk))
