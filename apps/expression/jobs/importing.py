from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from apps.expression.options import MatrixOptions
from apps.imports.importer import Importer
from apps.imports.models import Import, ImportFile
from apps.jobs.forms import Choices
from apps.jobs.kinds import Stage, Work

if TYPE_CHECKING:
    from apps.expression.importing import Plan
    from apps.imports.destination import Destination


class ImportExpression(Importer["Plan"]):
    name = "import_expression"
    title = "Expression matrix"
    description = "Genes × samples from RNA-Seq or a microarray. For probes, add the platform table as a sheet."
    data_hint = "A matrix (CSV, TSV, xlsx, GEO, GCT, cBioPortal, Firehose), or a folder or zip of GDC or RSEM files"
    options = MatrixOptions

    @cached_property
    def stages(self) -> Sequence[Stage]:  # type: ignore[override]
        *first, last = super().stages
        return [*first, replace(last, title="Reading the matrix", weight=5, queue="long")]

    def plan(self, draft: Import, work: Work) -> "Plan":
        from apps.expression.importing import plan

        return plan(draft, work.progress)

    def apply(self, destination: "Destination", plan: "Plan") -> str:
        from apps.expression.importing import apply

        return apply(destination, plan)

    def choices(self, draft: Import) -> dict[str, Choices]:
        return {
            "platform": [(name, name) for name in draft.files.order_by("-is_sheet").values_list("name", flat=True)[:20]]
        }

    def sheet_files(self, draft: Import) -> list[ImportFile]:
        from apps.expression.importing import platform_file

        platform = platform_file(draft)
        return [file for file in draft.sheet_files() if file != platform]

    def warm_up(self) -> None:
        import apps.expression.importing  # noqa: F401

        super().warm_up()
