"""The import of flow-cytometry files as a job. Its stages load the numerical stack only when they run."""

import math
from typing import TYPE_CHECKING

from django.db.models import QuerySet

from apps.cohorts.models import Sample
from apps.flow.importing.options import FlowOptions
from apps.flow.models import Panel, Recipe, Tube
from apps.imports.importer import Importer, draft_of
from apps.imports.models import Import, ImportFile
from apps.jobs.forms import Choices
from apps.jobs.kinds import Stage, Work
from apps.jobs.models import Job

if TYPE_CHECKING:
    from apps.flow.importing.planning import Plan
    from apps.flow.importing.reading import Part
    from apps.imports.destination import Destination
    from cytocore.tables.columns import Column
    from cytocore.tables.reading import Table

FILES_IN_A_PART, BYTES_IN_A_PART = 360, 500 * 2**20
# So little is read at once on the short queue: a new patient does not wait behind long jobs.
FEW_FILES, FEW_BYTES = 40, 500 * 2**20


def _split(job: Job) -> list[list[int]]:
    files = list(draft_of(job).files.filter(is_sheet=False).values_list("pk", "stored__size"))
    if len(files) <= FEW_FILES and sum(size for _, size in files) <= FEW_BYTES:
        return []
    loads = max(len(files) / FILES_IN_A_PART, sum(size for _, size in files) / BYTES_IN_A_PART)
    parts = 2 * math.ceil(loads / 2)  # an even number keeps two workers busy to the end
    return [[pk for pk, _ in files[start::parts]] for start in range(min(parts, len(files)))]


def _read(work: Work) -> "Part":
    from apps.flow.importing.reading import read_part

    return read_part(draft_of(work.job), work.input_as(list[int]), work.progress)


class FlowImport(Importer):
    name = "import_flow"
    title = "Flow-cytometry files"
    description = "FCS or LMD files, or tables of events, with the sheets and any FlowJo workspace that describe them."
    data_hint = "FCS, LMD, CSV, TSV or Parquet files, a folder of them, or a zip; and any FlowJo workspace"
    options = FlowOptions
    options_that_name_people = Importer.options_that_name_people | {"one_sample": ""}
    reading = (Stage("Reading the files", _read, _split, weight=4),)

    def plan(self, draft: Import, work: Work) -> "Plan":
        from apps.flow.importing.planning import make_plan

        return make_plan(draft, work)

    def apply(self, destination: "Destination", plan: "Plan") -> str:
        from apps.flow.importing.writing import write

        return write(destination, plan)

    def choices(self, draft: Import) -> dict[str, Choices]:
        return {
            "recipe": list(Recipe.objects.filter(project=draft.project_id).values_list("pk", "name")),
            "panel": list(Panel.objects.filter(project=draft.project_id).values_list("pk", "name")),
        }

    def sheet_files(self, draft: Import) -> list[ImportFile]:
        from apps.flow.importing.sheets import is_workspace

        return [file for file in draft.sheet_files() if not is_workspace(file)]

    def columns(self, file: ImportFile, table: "Table", roles: dict[str, str]) -> list["Column"]:
        from apps.flow.importing.sheets import describes_channels

        return [] if describes_channels(file, table) else super().columns(file, table, roles)

    def samples_by_file(self, samples: QuerySet[Sample]) -> dict[str, int]:
        return dict(Tube.objects.filter(sample__in=samples).values_list("file_name", "sample"))

    def warm_up(self) -> None:
        from apps.flow.importing import planning, writing  # noqa: F401

        super().warm_up()
